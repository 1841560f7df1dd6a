// Sums the counts of a launch's tiles within it. Each tile posts its count, and whoever completes a
// group of 32 posts adds that to the level above. So the sum before a tile is one word a lane and
// level, and never waits for another tile to have learnt its own. Tiles are handed out by ticket,
// so that every earlier one is already running.
#pragma once

#include "cuda/core/tally.cuh"

namespace tchn {

struct Chain {
    static constexpr int kLevels = 5, kFanBits = 5;
    static constexpr unsigned kMostTiles = (1 << kLevels * kFanBits) - 1;
    // A word has a sum, which wraps, above the number of posts in it.
    static constexpr Count kOne = 2 * kWarp, kSums = ~Count{0} / kOne + 1;
    // Requests for one line are served in turn, so thousands of waiting warps would hold up the
    // posts. The upper levels are therefore summed apart, and each whole sum is copied for them.
    static constexpr unsigned kCopies = 16, kSumWords = 4;
    // The ticket, the tiles' posts, the copies, and the sums. They start zeroed, unless there is
    // just one tile.
    Count* words;
    unsigned tiles;

    // At least those of all the upper levels.
    __host__ __device__ static unsigned upper_words(unsigned tiles) {
        return tiles / 32 + tiles / 512 + 16;
    }

    __host__ __device__ static unsigned words_for(unsigned tiles) {
        return 1 + tiles + (kCopies + kSumWords) * upper_words(tiles);
    }

    int64_t bytes() const { return words_for(tiles) * sizeof(Count); }

    // The whole grid takes part.
    __device__ void clear() const {
        for (unsigned word = grid_thread(); word < words_for(tiles); word += grid_threads())
            words[word] = 0;
    }

    __device__ unsigned take_tile() const {
        __shared__ unsigned tile;
        if (threadIdx.x == 0)
            tile = tiles == 1 ? 0 : atomicAdd(words, Count{1});
        __syncthreads();
        return tile;
    }

    // Once for each tile. The warp takes part, and agrees on the count.
    __device__ void post(unsigned tile, Count count) const {
        volatile Count* const posts = words + 1;
        Count word = count * kOne + kWarp;
        if (lane_id() == 0)
            posts[tile] = word;
        const unsigned upper = upper_words(tiles);
#pragma unroll 1
        for (unsigned size = tiles / kWarp, start = 0; size != 0;
             start += size + 1, size /= kWarp) {
            tile /= kWarp, word -= kWarp - 1;
            const unsigned at = start + tile;
            word += add_for_warp(words + (1 + tiles + kCopies * upper + kSumWords * at), word);
            if (word % kOne != kWarp)
                return;
            posts[tiles + lane_id() % kCopies * upper + at] = word;
        }
    }

    // Waits for the posts before `tile`, and sums them. The warp takes part.
    __device__ Count before(unsigned tile) const {
        constexpr int kWaitNanoseconds = 100;
        const volatile Count* posts[kLevels];
        Count seen[kLevels];
#pragma unroll
        for (unsigned level = 0, start = 1 + lane_id(); level < kLevels; ++level) {
            const unsigned own = tile >> kFanBits * level;
            posts[level] = words + (start + own / kWarp * kWarp);
            seen[level] = lane_id() < own % kWarp ? 0 : kWarp;
            start += level == 0 ? tiles + blockIdx.x % kCopies * upper_words(tiles)
                                : (tiles >> kFanBits * level) + 1;
        }
#pragma unroll 1
        for (;; __nanosleep(kWaitNanoseconds)) {
            Count sum = 0;
            unsigned whole = kWarp;
#pragma unroll
            for (int level = 0; level < kLevels; ++level) {
                if ((seen[level] & kWarp) == 0)
                    seen[level] = *posts[level];
            }
#pragma unroll
            for (const Count word : seen)
                whole &= word, sum += word - kWarp;
            if (__all_sync(kAllLanes, whole != 0))
                return warp_sum(sum) / kOne;
        }
    }

    // Where a tile is a block: the sum over all earlier warps. Once for each block.
    __device__ Count before_warp(unsigned tile, Count of_warp) const {
        __shared__ Count sums[kBlockWarps], of_earlier_tiles;
        const unsigned warp = warp_in_block();
        if (lane_id() == 0)
            sums[warp] = of_warp;
        __syncthreads();
        // Both wait for memory, so each has a warp.
        if (warp == 0) {
            const Count own = lane_id() < kBlockWarps ? sums[lane_id()] : 0;
            const Count through = inclusive_sum(own);
            if (lane_id() < kBlockWarps)
                sums[lane_id()] = through - own;
            post(tile, from_lane(through, kWarp - 1));
        } else if (warp == 1) {
            const Count earlier = before(tile);
            if (lane_id() == 0)
                of_earlier_tiles = earlier;
        }
        __syncthreads();
        return of_earlier_tiles + sums[warp];
    }
};

} // namespace tchn
