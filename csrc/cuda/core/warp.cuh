// Warp-wide building blocks. Every lane must take part in each.
#pragma once

#include <cstdint>

#include "cuda/core/vector.cuh"

namespace tchn {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

// Moves what a branch guards out of the way. Taken branches and cold code are slow to fetch.
__device__ inline bool rarely(bool happens) {
    return __builtin_expect(happens, false);
}

// The same number. The compiler cannot see that, and so cannot undo a cheaper way to use it.
__device__ inline int opaque(int value) {
    asm("" : "+r"(value));
    return value;
}

__device__ inline int lane_id() {
    return threadIdx.x % kWarp;
}

// Of no bit, ~0.
__device__ inline unsigned highest_bit(unsigned bits) {
    unsigned place;
    asm("bfind.u32 %0, %1;" : "=r"(place) : "r"(bits));
    return place;
}

// A mask of the lowest `count` bits, or of all.
__device__ inline unsigned lowest_bits(unsigned count) {
    unsigned bits;
    asm("bmsk.clamp.b32 %0, 0, %1;" : "=r"(bits) : "r"(count));
    return bits;
}

// The same, for a count that may be negative.
__device__ inline unsigned low_bits(int count) {
    return lowest_bits(max(count, 0));
}

__device__ inline int rank_in(unsigned lanes) {
    return __popc(lanes & low_bits(lane_id()));
}

template <typename T>
__device__ inline T from_lane(T value, int lane) {
    return __shfl_sync(kAllLanes, value, lane);
}

template <typename T>
__device__ inline Vec<T> from_lane(Vec<T> row, int lane) {
    return {from_lane(row.x, lane), from_lane(row.y, lane), from_lane(row.z, lane)};
}

// For a condition that all lanes agree on. Unless the compiler can see that, it guards every
// shuffle after a branch on it, which makes a walk a twentieth slower.
__device__ inline bool uniformly(bool holds) {
    return __any_sync(kAllLanes, holds);
}

// Adds once for the warp. The first lane gets what was there, and need not wait for it yet. The
// compiler must not see that the lanes agree on the address, or it would add code to gather their
// values.
template <typename U>
__device__ inline U add_in_first_lane(U* total, U value) {
    unsigned lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane_id() == 0 ? atomicAdd(total + lane, value) : 0;
}

template <typename U>
__device__ inline U add_for_warp(U* total, U value) {
    return from_lane(add_in_first_lane(total, value), 0);
}

template <typename T>
__device__ inline T inclusive_sum(T value) {
#pragma unroll
    for (int step = 1; step < kWarp; step *= 2) {
        const T below = __shfl_up_sync(kAllLanes, value, step);
        if (lane_id() >= step)
            value += below;
    }
    return value;
}

// The shuffle's own predicate halves the instructions of the loop above.
__device__ inline unsigned inclusive_sum(unsigned value) {
#pragma unroll
    for (int step = 1; step < kWarp; step *= 2) {
        asm volatile("{ .reg .pred in_range; .reg .u32 below;"
                     "  shfl.sync.up.b32 below|in_range, %0, %1, 0, 0xffffffff;"
                     "  @in_range add.u32 %0, %0, below; }"
                     : "+r"(value)
                     : "r"(step));
    }
    return value;
}

template <typename T>
__device__ inline T warp_sum(T value) {
#pragma unroll
    for (int step = kWarp / 2; step > 0; step /= 2) {
        value += __shfl_xor_sync(kAllLanes, value, step);
    }
    return value;
}

__device__ inline unsigned warp_sum(unsigned value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(kAllLanes, value);
#else
    return warp_sum<unsigned>(value);
#endif
}

// In three parts, whose sums cannot overflow.
__device__ inline unsigned long long warp_sum(unsigned long long value) {
    const auto part = [&](int bit) {
        return uint64_t{warp_sum(unsigned(value >> bit) % (1 << 22))} << bit;
    };
    return part(0) + part(22) + part(44);
}

__device__ inline unsigned warp_max(unsigned value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(kAllLanes, value);
#else
    for (int step = kWarp / 2; step > 0; step /= 2) {
        value = max(value, __shfl_xor_sync(kAllLanes, value, step));
    }
    return value;
#endif
}

__device__ inline unsigned long long warp_max(unsigned long long value) {
    const unsigned own = value >> 32, high = warp_max(own);
    return uint64_t{high} << 32 | warp_max(own == high ? unsigned(value) : 0u);
}

// Of values that are not negative.
__device__ inline float warp_max(float value) {
    return __uint_as_float(warp_max(__float_as_uint(value)));
}

__device__ inline unsigned warp_or(unsigned value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_or_sync(kAllLanes, value);
#else
    for (int step = kWarp / 2; step > 0; step /= 2) {
        value |= __shfl_xor_sync(kAllLanes, value, step);
    }
    return value;
#endif
}

__device__ inline unsigned warp_min(unsigned value) {
    return ~warp_max(~value);
}

// Lane k gets bit k of every lane, with lane l's in place l.
__device__ inline unsigned transposed(unsigned bits) {
    unsigned low = 0xffff;
#pragma unroll
    for (int step = kWarp / 2; step > 0; step /= 2, low ^= low << step) {
        const unsigned other = __shfl_xor_sync(kAllLanes, bits, step);
        const unsigned kept = lane_id() & step ? ~low : low;
        const unsigned turned = __funnelshift_l(other, other, lane_id() & step ? -step : step);
        bits = (bits & kept) | (turned & ~kept);
    }
    return bits;
}

} // namespace tchn
