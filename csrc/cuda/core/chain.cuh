// Sums the counts of a launch's blocks within it. Each takes a tile, posts its count, and then
// looks back to the nearest tile that knows its sum. Tiles are handed out by ticket, so that every
// earlier one is already running.
#pragma once

#include "cuda/core/tally.cuh"

namespace tchn {

struct Chain {
    static constexpr Count kPosted = 1ull << 62, kSummed = 1ull << 63;
    // The ticket, and then a word for each tile. They start zeroed, unless there is just one tile.
    Count* words;
    unsigned tiles;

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
            const Count through = inclusive_sum(own), total = from_lane(through, kWarp - 1);
            const Count before = look_back(tile, total);
            if (lane_id() < kBlockWarps)
                sums[lane_id()] = before + through - own;
        }
        __syncthreads();
        return sums[warp];
    }

    // For a later kernel.
    __device__ Count through(unsigned tile) const { return words[1 + tile] % kPosted; }

private:
    // Posts the tile's own count, and returns the sum of those before. The warp takes part.
    __device__ Count look_back(unsigned tile, Count own) const {
        volatile Count* posts = words + 1;
        if (lane_id() == 0)
            posts[tile] = kPosted | own % kPosted;
        // One round at a time would fall behind the tiles.
        constexpr int kRounds = 4, kWaitNanoseconds = 150;
        Count sum = 0;
#pragma unroll 1
        for (int at = tile - 1 - lane_id();;) {
            Count seen[kRounds];
#pragma unroll
            for (int k = 0; k < kRounds; ++k)
                seen[k] = at - k * kWarp >= 0 ? Count{posts[at - k * kWarp]} : Count{kSummed};
#pragma unroll
            for (const Count word : seen) {
                const unsigned summed = __ballot_sync(kAllLanes, word >= kSummed);
                const unsigned needed = summed ^ (summed - 1);
                if (__ballot_sync(kAllLanes, word == 0) & needed) {
                    __nanosleep(kWaitNanoseconds);
                    break;
                }
                sum += needed >> lane_id() & 1 ? word % kPosted : 0, at -= kWarp;
                if (summed != 0) {
                    sum = warp_sum(sum);
                    if (lane_id() == 0)
                        posts[tile] = kSummed | (sum + own) % kPosted;
                    return sum;
                }
            }
        }
    }
};

} // namespace tchn
