// A search counts each task's pairs, sums the counts, and only then writes. So where a pair goes
// follows from the input alone.
#pragma once

#include "cuda/emit/outcome.cuh"
#include "cuda/emit/store.cuh"
#include "cuda/index/workspace.cuh"

namespace tchn {

// One warp's count. Now and then it tells the others, and learns whether going on is pointless.
struct Meter {
    static constexpr unsigned kPairsPerReport = 1 << 16;

    const Input& input;
    Counters& counters;
    bool reports = true;            // false for a walk that repeats a count
    unsigned own = 0, examined = 0; // this lane's, since the last look
    unsigned unreported = 0;
    Count task = 0;
    bool stopped = false;

    // The pairs since the last call.
    __device__ Count end_task() {
        look();
        const Count found = task;
        task = 0;
        return found;
    }

    __device__ void look() {
        const unsigned found = warp_sum(own);
        own = 0, task += found, unreported += found;
        if (reports &&
            (unreported >= kPairsPerReport || __any_sync(kAllLanes, examined >= kPairsPerReport)))
            report();
    }

    // A lane for each of the two totals, whose number is also the index of its fault.
    __device__ void report() {
        const unsigned looked_at = warp_sum(examined), lane = lane_id();
        const Count total =
            lane < 2 ? atomicAdd(counters.zeroed.metered + lane, lane ? looked_at : unreported) : 0;
        const bool is_over = total > (lane ? MAX_EXAMINED : input.stop_count);
        if (is_over)
            atomicMin(&counters.tally.gravest.fault, fault_at(FaultKind::CountStopped, lane));
        stopped = __any_sync(kAllLanes, is_over), unreported = examined = 0;
    }
};

// The warp tells of its lanes' longest rows, and of the first that a matrix has no room for.
template <typename T>
__device__ inline void note_widths(const Search& search, const Workspace<T>& work, unsigned longest,
                                   unsigned crowded) {
    if (search.input.format != Format::Matrix)
        return;
    longest = warp_max(longest), crowded = warp_min(crowded);
    Tally& tally = work.counters->tally;
    if (lane_id() == 0 && longest != 0)
        atomicMax(&tally.longest, longest);
    if (lane_id() == 0 && crowded != ~0u)
        atomicMin(&tally.crowded, crowded);
}

// Turns the block's own counts into ends.
template <typename T>
__device__ inline void finish_counts(const Search& search, const Workspace<T>& work) {
    __syncthreads();
    unsigned longest = 0, crowded = ~0u;
    const Segment own(work.counts, work.segment);
    work.counters->zeroed.pairs.add(scan_in_block<Count>(
        own.begin, own.end, [&](unsigned task) { return work.ends[task]; },
        [&](unsigned task, Count before, Count pairs) {
            work.ends[task] += before;
            longest = max(longest, unsigned(min(pairs, Count{~0u})));
            crowded = min(crowded, pairs > search.output.width ? task : ~0u);
        }));
    note_widths(search, work, longest, crowded);
}

// Once every block has summed.
template <typename T>
__device__ inline Tally final_tally(const Workspace<T>& work) {
    Tally tally = work.counters->tally;
    tally.pairs = work.counters->zeroed.pairs.total();
    return tally;
}

// From the pairs met to the slots needed. Self-pairs take the first ones.
__device__ inline Tally with_mirrors(const Input& input, Tally tally) {
    tally.pairs = (tally.pairs << input.options.full) + own_pairs(input);
    return tally;
}

// Where a task's pairs go, once every block has summed.
struct Allotment {
    int64_t first;
    Count pairs;

    template <typename T>
    __device__ static Allotment of(const Workspace<T>& work, unsigned task) {
        const unsigned block = task / work.segment;
        const Count end = work.ends[task];
        const Count start = task == block * work.segment ? 0 : work.ends[task - 1];
        return {int64_t(work.counters->zeroed.pairs.before(block) + start), end - start};
    }

    // The first slot of `atom`'s row, whose offset or count this lane may be told to store.
    __device__ int64_t open_row(const Search& search, int atom, bool stores) const {
        const bool matrix = search.input.format == Format::Matrix;
        if (search.output.rows && stores)
            search.output.rows[atom + !matrix] = matrix ? pairs : first + pairs;
        return matrix ? int64_t{atom} * search.output.width : first;
    }
};

} // namespace tchn
