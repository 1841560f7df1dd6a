// Stores to outputs. These are not read again soon, so they leave the nearest cache to what is.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

namespace tchn {

// Never a branch, which the compiler would otherwise put around the address's arithmetic.
template <typename U>
__device__ inline void store_if(bool stores, U* target, U value) {
    std::conditional_t<sizeof(U) == 4, uint32_t, uint64_t> bits;
    memcpy(&bits, &value, sizeof(U));
    if constexpr (sizeof(U) == 4)
        asm volatile(
            "{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.L1::no_allocate.b32 [%0], %1; }" ::
                "l"(target),
            "r"(bits), "r"(unsigned(stores))
            : "memory");
    else
        asm volatile(
            "{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.L1::no_allocate.b64 [%0], %1; }" ::
                "l"(target),
            "l"(bits), "r"(unsigned(stores))
            : "memory");
}

template <typename U>
__device__ inline void store_out(U* target, U value) {
    store_if(true, target, value);
}

} // namespace tchn
