// Binary search.
#pragma once

#include <cstdint>

namespace tchn {

// The first of [low, high) that is not before, or `high`.
template <typename IsBefore>
__device__ inline int64_t partition_point(int64_t low, int64_t high, IsBefore is_before) {
    while (low < high) {
        const int64_t middle = (low + high) >> 1;
        if (is_before(middle)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

} // namespace tchn
