// How work is divided among warps, and among a warp's lanes.
#pragma once

#include "cuda/core/tally.cuh"
#include "cuda/core/vector.cuh"
#include "cuda/core/warp.cuh"

namespace tchn {

constexpr unsigned kQuicklyDivided = 2'000'000;

// `__fdividef`, less its care for subnormal numbers.
__device__ inline float rough_ratio(float dividend, float divisor) {
    float ratio;
    asm("div.approx.ftz.f32 %0, %1, %2;" : "=f"(ratio) : "f"(dividend), "f"(divisor));
    return ratio;
}

// Exact for a dividend below `kQuicklyDivided`, in a third of the instructions.
__device__ inline int quick_quotient(unsigned dividend, unsigned divisor) {
    return rough_ratio(dividend + 0.5f, divisor);
}

// Which part of some work to take.
struct Share {
    unsigned part, parts;

    __device__ Range of(unsigned items) const {
        const unsigned first = Count{items} * part / parts;
        return {first, unsigned(Count{items} * (part + 1) / parts) - first};
    }

    // Quicker, and less even.
    __device__ Range roughly_of(Range items) const {
        const float each = rough_ratio(items.count, parts);
        const unsigned first = each * part, end = each * (part + 1);
        return {items.first + first, (part + 1 == parts ? items.count : end) - first};
    }

    // Shares out `items`. With more parts than those, what is left of this share is that of one
    // item.
    __device__ Range split(unsigned items) {
        if (parts <= items) {
            const Range own = parts == 1 ? Range{0, items} : of(items);
            return *this = {0, 1}, own;
        }
        const unsigned item = part % items;
        *this = {part / items, (parts - item + items - 1) / items};
        return {item, 1};
    }
};

// A warp's items, which are numbered lane by lane. Every lane must take part.
struct LaneShare {
    Range own;
    unsigned total;

    __device__ explicit LaneShare(unsigned count) {
        const unsigned end = inclusive_sum(count);
        own = {end - count, count}, total = from_lane(end, kWarp - 1);
    }

    __device__ unsigned owner_of(unsigned number) const {
        unsigned owner = 0;
#pragma unroll
        for (int step = kWarp / 2; step > 0; step /= 2)
            owner += from_lane(own.first, owner + step) <= number ? step : 0;
        return owner;
    }
};

// Which piece has a lane's number, in the round of numbers from `first` on. Lanes give the `start`
// of a piece that is not empty, or ~0, and only those pieces count.
__device__ inline unsigned piece_in_round(unsigned start, unsigned first) {
    const unsigned starts = warp_or(start - first < kWarp ? 1u << (start - first) : 0);
    return __popc(__ballot_sync(kAllLanes, start < first)) +
           __popc(starts & lowest_bits(lane_id() + 1)) - 1;
}

} // namespace tchn
