// Writes one slot of the outputs, for kernels whose stores are not their bottleneck.
#pragma once

#include "abi/kernels.h"
#include "cuda/geometry/pair.cuh"

namespace tchn {

// Adding zero makes a zero component positive, whichever atom the delta was taken from.
template <typename T>
__device__ inline Vec<T> oriented(Vec<T> delta, bool reversed) {
    const T sign = reversed ? -1 : 1, zero = 0;
    return {fma(sign, delta.x, zero), fma(sign, delta.y, zero), fma(sign, delta.z, zero)};
}

__device__ inline void store_indices(const Output& output, int64_t slot, int i, int j) {
    if (output.index64) {
        int64_t* pairs = static_cast<int64_t*>(output.pairs);
        pairs[slot] = i, pairs[output.slots + slot] = j;
    } else {
        int* pairs = static_cast<int*>(output.pairs);
        pairs[slot] = i, pairs[output.slots + slot] = j;
    }
}

template <typename T>
__device__ inline void store_pair(const Output& output, int64_t slot, int i, int j, Vec<T> delta,
                                  T distance, Shift shift) {
    store_indices(output, slot, i, j);
    static_cast<Vec<T>*>(output.deltas)[slot] = delta;
    static_cast<T*>(output.distances)[slot] = distance;
    if (output.shifts)
        reinterpret_cast<Vec<int>*>(output.shifts)[slot] = unpack_shift(shift);
}

// A pair of the half list, and in a full list its mirror image. Slots past the last are dropped.
template <typename T>
__device__ inline void store_listed(const Search& search, int64_t slot, int mirror_offset,
                                    Point<T> from, Point<T> to, Shift shift, const Row* cell) {
    const Output& output = search.output;
    const Vec<T> delta = pair_delta(from.position, to.position, shift, cell);
    const T distance = sqrt(dot(delta, delta));
#pragma unroll 1
    for (int mirror = 0; mirror <= search.input.options.full && slot < output.slots; ++mirror) {
        store_pair(output, slot, mirror ? to.atom : from.atom, mirror ? from.atom : to.atom,
                   oriented(delta, mirror), distance, mirror ? -shift : shift);
        slot += mirror_offset;
    }
}

} // namespace tchn
