// The excluded pairs as a hash set, so that they need no sorting.
#pragma once

#include "abi/kernels.h"
#include "cuda/core/vector.cuh"

namespace tchn {

// A pair, turned so that it equals its mirror image. Without `exclusion_shifts` its shift is zero.
struct Excluded {
    int low, high;
    Vec<unsigned> shift;

    __device__ Excluded(int i, int j, Vec<int> s) : low(min(i, j)), high(max(i, j)) {
        const bool turns = i != j ? j < i : s.x != 0 ? s.x < 0 : s.y != 0 ? s.y < 0 : s.z < 0;
        shift = s.as<unsigned>() * (turns ? ~0u : 1u);
    }

    __device__ static Excluded given(const Input& input, unsigned number) {
        const int32_t* shifts = input.tensors.exclusion_shifts;
        return {int(input.tensors.exclusions[number]),
                int(input.tensors.exclusions[input.exclusion_count + number]),
                shifts ? load_row<int>(shifts, number) : Vec<int>{}};
    }

    __device__ bool operator==(const Excluded& o) const {
        return low == o.low && high == o.high && shift.x == o.shift.x && shift.y == o.shift.y &&
               shift.z == o.shift.z;
    }

    __device__ unsigned hash() const {
        const unsigned words[] = {unsigned(low), unsigned(high), shift.x, shift.y, shift.z, 0};
        unsigned hash = 0;
#pragma unroll
        for (const unsigned word : words)
            hash = (hash ^ hash >> 15 ^ word) * 0x9E3779B1u;
        return hash;
    }
};

// Both arrays start zeroed.
struct Exclusions {
    // Bonded atoms are numbered closely, so this settles most pairs without the hash set.
    struct alignas(8) Partners {
        unsigned next; // a bit for each of the 32 atoms from this one on
        unsigned span; // the furthest that the number of any other is
    };

    unsigned* entries; // 1 + an exclusion's number
    Partners* partners;

    __host__ __device__ static unsigned size(const Input& input) {
        return input.exclusion_count == 0 ? 0 : 2u * input.exclusion_count + 1;
    }

    // Whether `pair` is there. `visit(entry)` gives an entry's value.
    template <typename Visit>
    __device__ bool find(const Input& input, Excluded pair, Visit visit) const {
#pragma unroll 1
        for (unsigned at = __umulhi(pair.hash(), size(input));; at = ++at < size(input) ? at : 0) {
            const unsigned held = visit(entries + at);
            if (held == 0 || Excluded::given(input, held - 1) == pair)
                return held != 0;
        }
    }

    // Its atoms are in range.
    __device__ void insert(const Input& input, unsigned number) const {
        const Excluded pair = Excluded::given(input, number);
        const unsigned apart = pair.high - pair.low;
        if (apart < 32) {
            atomicOr(&partners[pair.low].next, 1u << apart);
        } else {
            atomicMax(&partners[pair.low].span, apart), atomicMax(&partners[pair.high].span, apart);
        }
        if (apart >= 32 || input.tensors.exclusion_shifts)
            find(input, pair, [&](unsigned* entry) { return atomicCAS(entry, 0, number + 1); });
    }

    __device__ bool has(const Input& input, int i, int j, Shift shift) const {
        if (input.exclusion_count == 0)
            return false;
        const unsigned apart = abs(j - i);
        const Partners own = partners[apart < 32 ? min(i, j) : i];
        const bool may_have = apart < 32 ? own.next >> apart & 1 : apart <= own.span;
        if (!may_have || (apart < 32 && !input.tensors.exclusion_shifts))
            return may_have;
        return find(input, {i, j, unpack_shift(input.tensors.exclusion_shifts ? shift : 0)},
                    [](const unsigned* entry) { return *entry; });
    }
};

} // namespace tchn
