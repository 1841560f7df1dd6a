// A few warps of a block that work on one task.
#pragma once

#include "cuda/core/grid.cuh"

namespace tchn {

template <int kWarpCount, int kTeamsInBlock = 1>
struct Team {
    static constexpr int kWarps = kWarpCount, kThreads = kWarps * kWarp, kInBlock = kTeamsInBlock;
    static_assert(kInBlock <= 2, "each team has a barrier, named by a constant");

    const unsigned warp = warp_in_block();
    unsigned leader = 0;

    __device__ unsigned rank() const { return warp % kWarps; }
    __device__ unsigned thread() const { return threadIdx.x % kThreads; }
    __device__ unsigned in_block() const { return kInBlock == 1 ? 0 : warp / kWarps; }
    __device__ unsigned in_grid() const { return blockIdx.x * kInBlock + in_block(); }
    __device__ static unsigned count() { return gridDim.x * kInBlock; }

    // Whether this warp does what only one need do.
    __device__ bool leads() const { return rank() == leader; }

    // Each warp has a scheduler of its own, so they take turns to lead.
    __device__ void take_turn(unsigned task) { leader = (task * 0x9E3779B1u >> 24) % kWarps; }

    __device__ void sync() const {
        if constexpr (kWarps == 1) {
            __syncwarp();
        } else if constexpr (kInBlock == 1) {
            __syncthreads();
        } else {
            in_block() == 0 ? __barrier_sync_count(1, kThreads) : __barrier_sync_count(2, kThreads);
        }
    }

    // Also a `sync`.
    __device__ bool any(bool own) const {
        if constexpr (kWarps == 1) {
            return __syncwarp(), __any_sync(kAllLanes, own);
        } else if constexpr (kInBlock == 1) {
            return __syncthreads_or(own);
        } else {
            return in_block() == 0 ? any_at<1>(own) : any_at<2>(own);
        }
    }

    // Hands out `tasks` as the teams come free. `take(task)` syncs any other warps, and returns
    // whether this warp wants to go on. `taken` starts at zero, and `next` is in shared memory.
    template <typename Take>
    __device__ void share(unsigned tasks, unsigned& taken, unsigned& next, Take take) {
#pragma unroll 1
        for (unsigned task = in_grid(); task < tasks; task = count() + next) {
            // Asked for early, so that the atomic's latency hides behind the work.
            const unsigned ticket = thread() == 0 && tasks > count() ? atomicAdd(&taken, 1) : 0;
            take_turn(task);
            const bool goes_on = take(task);
            if (kWarps == 1)
                sync();
            if (thread() == 0)
                next = ticket;
            if (any(!goes_on))
                return;
        }
    }

    template <int kBarrier>
    __device__ static bool any_at(bool own) {
        unsigned some;
        asm volatile("{ .reg .pred own; setp.ne.u32 own, %1, 0;"
                     "  barrier.red.or.pred own, %2, %3, own; selp.u32 %0, 1, 0, own; }"
                     : "=r"(some)
                     : "r"(unsigned(own)), "n"(kBarrier), "n"(kThreads)
                     : "memory");
        return some;
    }
};

} // namespace tchn
