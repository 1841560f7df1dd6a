// The rows that a team could not take: those with very many candidates or images. Each gets a warp
// of its own or, while they are few, several.
#pragma once

#include "cuda/search/long_rows.cuh"
#include "cuda/search/row_walk.cuh"

namespace tchn {

// One warp lists the places `first + k`, for each bit k of `deferred`.
template <typename T>
__device__ inline void defer_rows(const Workspace<T>& work, unsigned first, unsigned deferred) {
    if (deferred == 0)
        return;
    unsigned& rows = work.counters->zeroed.deferred_rows;
    const unsigned at = add_for_warp<unsigned>(&rows, __popc(deferred));
    if (deferred >> lane_id() & 1)
        work.deferred[at + rank_in(deferred)] = first + lane_id();
}

struct DeferredTasks {
    unsigned parts, count;

    template <typename T>
    __device__ explicit DeferredTasks(const Workspace<T>& work) {
        const unsigned rows = work.counters->zeroed.deferred_rows;
        parts = max(kDeferredParts / max(rows, 1u), 1u), count = rows * parts;
    }
};

// The whole grid takes part, and then sees the counts. Unless `are_new`, only the parts need them.
template <typename T>
__device__ inline void count_deferred_rows(const Input& input, const Workspace<T>& work,
                                           bool are_new) {
    const DeferredTasks tasks(work);
    if (tasks.count == 0 || (!are_new && tasks.parts == 1))
        return;
    Meter meter = {input, *work.counters, are_new};
    for (unsigned task = grid_thread() / kWarp; task < tasks.count && !meter.stopped;
         task += grid_threads() / kWarp) {
        const unsigned place = work.deferred[task / tasks.parts];
        walk_row(input, work, place, {task % tasks.parts, tasks.parts}, meter,
                 [&](bool is_listed, Point<T>, Shift) { meter.own += is_listed; });
        const Count found = meter.end_task();
        if (lane_id() == 0 && are_new)
            atomicAdd(work.ends + work.atom_at(place), found);
        if (lane_id() == 0 && tasks.parts > 1)
            work.part_pairs[task] = found;
    }
    grid_barrier();
}

template <typename T>
__device__ inline void write_deferred_part(const Search& search, const Workspace<T>& work,
                                           unsigned task, unsigned parts) {
    const unsigned place = work.deferred[task / parts];
    const Share share = {task % parts, parts};
    const int atom = work.atom_at(place);
    const Allotment row = Allotment::of(work, atom);
    if (row.pairs == 0)
        return;
    unsigned before = 0;
    for (unsigned earlier = lane_id(); earlier < share.part; earlier += kWarp)
        before += work.part_pairs[task - share.part + earlier];
    LongRow<T> writer = {search, work, atom, row.open_row(search, atom, false) + warp_sum(before)};
    if (share.part == 0)
        writer.enlist(row.pairs);
    Meter unread = {search.input, *work.counters, false};
    walk_row(
        search.input, work, place, share, unread,
        [&](bool is_listed, Point<T> to, Shift shift) { writer.add(is_listed, {shift, to.atom}); });
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads, 2)
    write_deferred_rows(const __grid_constant__ Search search,
                        const __grid_constant__ Workspace<T> work) {
    if (!begins(search))
        return;
    const DeferredTasks tasks(work);
    if (tasks.count == 0 || conclude(search, final_tally(work)).fault != 0)
        return;
    if (work.sizes)
        count_deferred_rows(search.input, work, false);
    for (unsigned task = grid_thread() / kWarp; task < tasks.count; task += grid_threads() / kWarp)
        write_deferred_part(search, work, task, tasks.parts);
    grid_barrier();
    sort_long_rows(search, work);
}

} // namespace tchn
