// Sums the counts of tasks within the kernel that makes them. Each task posts its own count, and
// then looks back to the nearest one that knows its sum. Tasks must be handed out in order, by
// ticket, so that every earlier one is already running.
#pragma once

#include "cuda/core/tally.cuh"

namespace tchn {

struct TaskChain {
    static constexpr Count kPosted = 1ull << 62, kSummed = 1ull << 63;
    volatile Count* words; // zeroed

    __device__ void post(unsigned task, Count own) const { words[task] = kPosted | own; }

    // The sum of the tasks before this one, which has posted. The warp takes part.
    __device__ Count before(unsigned task, Count own) const {
        // One round at a time would fall behind the tasks.
        constexpr int kRounds = 4, kWaitNanoseconds = 150;
        Count sum = 0;
#pragma unroll 1
        for (int at = task - 1 - lane_id();;) {
            Count seen[kRounds];
#pragma unroll
            for (int k = 0; k < kRounds; ++k)
                seen[k] = at - k * kWarp >= 0 ? Count{words[at - k * kWarp]} : Count{kSummed};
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
                        words[task] = kSummed | (sum + own);
                    return sum;
                }
            }
        }
    }
};

} // namespace tchn
