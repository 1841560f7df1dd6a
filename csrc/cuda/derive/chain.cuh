// A running sum over the blocks of one launch, in a single pass. Blocks take their tiles by ticket,
// so a block waits only for tiles that have started, in whatever order CUDA schedules them.
#pragma once

#include "abi/derive.h"
#include "cuda/core/launch.cuh"
#include "cuda/core/tally.cuh"

namespace tchn {

struct Chain {
    // The ticket, and then a word for each tile. They start zeroed, unless there is just one tile.
    Count* words;
    unsigned tiles;

    static constexpr Count kOwn = 1ull << 62, kRunning = 2ull << 62, kValue = kOwn - 1;

    int64_t bytes() const { return (int64_t{tiles} + 1) * sizeof(Count); }

    // The whole grid takes part.
    __device__ void clear() const {
        for (unsigned word = grid_thread(); word <= tiles; word += grid_threads())
            words[word] = 0;
    }

    __device__ unsigned take_tile() const {
        __shared__ unsigned tile;
        if (threadIdx.x == 0)
            tile = tiles == 1 ? 0 : atomicAdd(words, Count{1});
        __syncthreads();
        return tile;
    }

    // The sum over all earlier warps, of this tile and of those before it. Once for each block.
    __device__ Count before_warp(unsigned tile, Count of_warp) const {
        __shared__ Count sums[kBlockWarps];
        const unsigned warp = threadIdx.x / kWarp;
        if (lane_id() == 0)
            sums[warp] = of_warp;
        __syncthreads();
        if (warp == 0) {
            const Count own = lane_id() < kBlockWarps ? sums[lane_id()] : 0;
            const Count through = inclusive_sum(own);
            const Count before = look_back(tile, from_lane(through, kWarp - 1));
            if (lane_id() < kBlockWarps)
                sums[lane_id()] = before + through - own;
        }
        __syncthreads();
        return sums[warp];
    }

    // For a later kernel.
    __device__ Count through(unsigned tile) const { return words[1 + tile] & kValue; }

private:
    __device__ Count look_back(unsigned tile, Count own) const {
        volatile Count* sums = words + 1;
        if (lane_id() == 0 && tile != 0)
            sums[tile] = kOwn | (own & kValue);
        Count before = 0;
        unsigned running = 0;
        for (int at = int(tile) - 1 - lane_id(); running == 0; at -= kWarp) {
            Count word = at < 0 ? kRunning : 0;
            while (word == 0)
                word = sums[at];
            running = __ballot_sync(kAllLanes, word >= kRunning);
            before += running == 0 || lane_id() < __ffs(running) ? word & kValue : 0;
        }
        before = warp_sum(before);
        if (lane_id() == 0)
            sums[tile] = kRunning | ((before + own) & kValue);
        return before;
    }
};

static __global__ void __launch_bounds__(kBlockThreads) clear_chain(Chain chain) {
    admit_next_kernel();
    chain.clear();
}

inline void start_chain(Launcher& launch, Chain chain) {
    if (chain.tiles > 1)
        launch(clear_chain, blocks_for(chain.tiles, 4 * kBlockThreads), kBlockThreads, chain);
}

} // namespace tchn
