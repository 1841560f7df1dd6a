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

// Lane k gets bit k of every lane, with lane l's in place l.
__device__ inline unsigned transposed(unsigned bits) {
    unsigned low = 0x0000ffff;
#pragma unroll
    for (int step = kWarp / 2; step > 0; step /= 2, low ^= low << step) {
        const unsigned other = __shfl_xor_sync(kAllLanes, bits, step);
        bits = lane_id() & step ? (bits & ~low) | (other >> step & low)
                                : (bits & low) | (other << step & ~low);
    }
    return bits;
}

// Adds the whole block's `own` to `*total` with one atomic, and returns this thread's start.
// `warp_starts` is shared memory with an entry for each warp.
__device__ inline unsigned long long reserve_in_block(unsigned long long own,
                                                      unsigned long long* warp_starts,
                                                      unsigned long long* total) {
    const unsigned long long within_warp = inclusive_sum(own);
    if (lane_id() == kWarp - 1)
        warp_starts[threadIdx.x / kWarp] = within_warp;
    __syncthreads();
    if (threadIdx.x < kWarp) {
        const bool holds_warp = threadIdx.x < blockDim.x / kWarp;
        const unsigned long long of_warp = holds_warp ? warp_starts[threadIdx.x] : 0;
        const unsigned long long within_block = inclusive_sum(of_warp);
        unsigned long long start = 0;
        if (lane_id() == kWarp - 1 && within_block)
            start = atomicAdd(total, within_block);
        start = from_lane(start, kWarp - 1);
        if (holds_warp)
            warp_starts[threadIdx.x] = start + within_block - of_warp;
    }
    __syncthreads();
    return warp_starts[threadIdx.x / kWarp] + within_warp - own;
}

} // namespace tchn
