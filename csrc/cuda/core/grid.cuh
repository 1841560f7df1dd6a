// How the blocks of one kernel share out work, and wait for each other.
#pragma once

#include <cooperative_groups.h>

#include "cuda/core/tuning.cuh"
#include "cuda/core/warp.cuh"

namespace tchn {

__device__ inline unsigned warp_in_block() {
    return from_lane(threadIdx.x / kWarp, 0);
}

// The same object. The compiler cannot see that, and so keeps its address instead of working it out
// again, from a slow special register, in every round of a loop.
template <typename U>
__device__ inline U& pinned(U& in_shared_memory) {
    const unsigned address = __cvta_generic_to_shared(&in_shared_memory);
    return *static_cast<U*>(__cvta_shared_to_generic(from_lane(address, 0)));
}

// Brings what a later load needs into the nearest cache.
__device__ inline void prefetch(const void* in_global_memory) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(in_global_memory));
}

// Into the cache that all multiprocessors share.
__device__ inline void prefetch_far(const void* in_global_memory) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(in_global_memory));
}

__device__ inline unsigned grid_thread() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ inline unsigned grid_threads() {
    return gridDim.x * blockDim.x;
}

// The kernel must have been launched `together`.
__device__ inline void grid_barrier() {
    if (gridDim.x == 1) {
        __syncthreads();
    } else {
        cooperative_groups::this_grid().sync();
    }
}

// One block's stretch of some items.
struct Segment {
    unsigned begin, end;

    __host__ __device__ static unsigned length(unsigned items, unsigned blocks) {
        return (items + blocks - 1) / blocks;
    }

    __device__ Segment(unsigned items, unsigned length)
        : begin(min(blockIdx.x * length, items)), end(min(begin + length, items)) {}

    __device__ explicit Segment(unsigned items) : Segment(items, length(items, gridDim.x)) {}
};

// The sum over the warps before this one of a value that each warp's lanes agree on. Two calls need
// a barrier of the block between them.
template <typename U>
__device__ inline U sum_before_warp(U of_warp, U& of_block) {
    __shared__ U sums[kWarp];
    if (lane_id() == 0)
        sums[threadIdx.x / kWarp] = of_warp;
    __syncthreads();
    const U own = lane_id() < blockDim.x / kWarp ? sums[lane_id()] : 0;
    of_block = warp_sum(own);
    return warp_sum(lane_id() < threadIdx.x / kWarp ? own : 0);
}

// Calls `store(item, sum of the items before it, its value)` for the items from `first` to `end`,
// and returns the total. Two calls need a barrier of the block between them.
template <typename U, typename Load, typename Store>
__device__ inline U scan_in_block(unsigned first, unsigned end, Load load, Store store) {
    const unsigned share = Segment::length(end - first, blockDim.x) * kWarp;
    const unsigned begin = first + threadIdx.x / kWarp * share;
    end = min(begin + share, end);
    U own = 0, total;
    for (unsigned item = begin + lane_id(); item < end; item += kWarp)
        own += load(item);
    U before = sum_before_warp(warp_sum(own), total);
    for (unsigned item = begin + lane_id(); item - lane_id() < end; item += kWarp) {
        const U value = item < end ? load(item) : 0, through = before + inclusive_sum(value);
        if (item < end)
            store(item, through - value, value);
        before = from_lane(through, kWarp - 1);
    }
    return total;
}

} // namespace tchn
