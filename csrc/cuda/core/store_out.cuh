// Stores to outputs. These are not read again soon, so they leave the nearest cache to what is.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

namespace tchn {

template <typename U>
__device__ inline void store_out(U* target, U value) {
    std::conditional_t<sizeof(U) == 4, uint32_t, uint64_t> bits;
    memcpy(&bits, &value, sizeof(U));
    if constexpr (sizeof(U) == 4)
        asm volatile("st.global.L1::no_allocate.b32 [%0], %1;" ::"l"(target), "r"(bits) : "memory");
    else
        asm volatile("st.global.L1::no_allocate.b64 [%0], %1;" ::"l"(target), "l"(bits) : "memory");
}

template <typename U>
__device__ inline void store_if(bool stores, U* target, U value) {
    if (stores)
        store_out(target, value);
}

} // namespace tchn
