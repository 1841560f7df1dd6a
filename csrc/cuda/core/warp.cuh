// Warp-wide building blocks. Every lane must take part in each.
#pragma once

#include <cstdint>

namespace tchn {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

__device__ inline int lane_id() {
    return threadIdx.x % kWarp;
}

// A mask of the lowest `count` bits, for any count.
__device__ inline unsigned low_bits(int count) {
    return __funnelshift_lc(kAllLanes, 0u, max(count, 0));
}

__device__ inline int rank_in(unsigned lanes) {
    return __popc(lanes & low_bits(lane_id()));
}

template <typename T>
__device__ inline T from_lane(T value, int lane) {
    return __shfl_sync(kAllLanes, value, lane);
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

// In each half of the warp, lane k gets bit k of every lane, with lane l's in place l.
__device__ inline unsigned transposed_halves(unsigned bits) {
    unsigned low = 0x00ff;
#pragma unroll
    for (int step = kWarp / 4; step > 0; step /= 2, low = (low ^ low << step) & 0xffff) {
        const unsigned other = __shfl_xor_sync(kAllLanes, bits, step);
        const unsigned kept = lane_id() & step ? low ^ 0xffff : low;
        bits = (bits & kept) |
               (__funnelshift_l(other, other, lane_id() & step ? -step : step) & (kept ^ 0xffff));
    }
    return bits;
}

} // namespace tchn
