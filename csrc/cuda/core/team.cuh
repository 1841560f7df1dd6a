// The few warps of a block that works on one task at a time.
#pragma once

#include "cuda/core/grid.cuh"

namespace tchn {

struct Team {
    static constexpr int kWarps = kTeamWarps, kThreads = kWarps * kWarp;

    const unsigned warp = warp_in_block();
    unsigned leader = 0;

    __device__ unsigned rank() const { return warp % kWarps; }
    __device__ unsigned thread() const { return threadIdx.x % kThreads; }

    // Whether this warp does what only one need do.
    __device__ bool leads() const { return rank() == leader; }

    // Each warp has a scheduler of its own, so they take turns to lead.
    __device__ void take_turn(unsigned task) { leader = (task * 0x9E3779B1u >> 24) % kWarps; }

    __device__ void sync() const { __syncthreads(); }

    // Also a `sync`.
    __device__ bool any(bool own) const { return __syncthreads_or(own); }

    // Hands out `tasks` as the teams come free. `take(task)` syncs at least once, and returns
    // whether this warp wants to go on. `taken` starts at zero, and `next` is in shared memory.
    template <typename Take>
    __device__ void share(unsigned tasks, unsigned& taken, unsigned& next, Take take) {
#pragma unroll 1
        for (unsigned task = blockIdx.x; task < tasks; task = gridDim.x + next) {
            // Asked for early, so that the atomic's latency hides behind the work.
            const unsigned ticket = thread() == 0 && tasks > gridDim.x ? atomicAdd(&taken, 1) : 0;
            take_turn(task);
            const bool goes_on = take(task);
            if (thread() == 0)
                next = ticket;
            if (any(!goes_on))
                return;
        }
    }
};

} // namespace tchn
