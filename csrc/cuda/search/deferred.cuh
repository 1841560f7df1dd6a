// The rows that a tile could not take: those with very many candidates, images or pairs. Each
// gets a warp of its own or, while they are few, several.
#pragma once

#include "cuda/search/counting.cuh"
#include "cuda/search/row_writer.cuh"

namespace tchn {

struct DeferredTasks {
    unsigned parts, count;

    template <typename T>
    __device__ DeferredTasks(const Input& input, const Workspace<T>& work) {
        const unsigned rows = work.counters->zeroed.deferred_rows;
        parts = wants_nearest(input) ? 1 : max(kDeferredParts / max(rows, 1u), 1u);
        count = rows * parts;
    }
};

struct RowCounter {
    Meter& meter;
    unsigned& examined;

    __device__ bool goes_on() { return meter.look(), !meter.stopped; }
    __device__ void add(bool first_hits, bool second_hits, unsigned, Shift) {
        meter.own += first_hits + second_hits;
    }
};

template <typename T>
__device__ inline void count_deferred_rows(const Input& input, const Workspace<T>& work,
                                           DeferredTasks tasks, Pieces& pieces) {
    Meter meter = {input, *work.counters};
    for (unsigned task = grid_thread() / kWarp; task < tasks.count && !meter.stopped;
         task += grid_threads() / kWarp) {
        const Centre<T> centre(input, work, work.table[task / tasks.parts]);
        RowCounter counter = {meter, meter.examined};
        walk_shell(centre, {task % tasks.parts, tasks.parts}, pieces, counter);
        const Count found = meter.end_task();
        if (lane_id() == 0)
            atomicAdd(work.ends + centre.own.point.atom,
                      wants_nearest(input) ? min(found, Count(input.options.max_neighbors))
                                           : found);
        if (lane_id() == 0 && tasks.parts > 1)
            work.part_pairs[task] = found;
    }
}

template <typename T, bool kNearest>
__device__ inline void write_deferred_part(const Search& search, const Workspace<T>& work,
                                           RowQueue<T>& queue, unsigned task, unsigned parts) {
    const Input& input = search.input;
    const Centre<T> centre(input, work, work.table[task / parts]);
    const Share share = {task % parts, parts};
    const int atom = centre.own.point.atom;
    const Allotment row = Allotment::of(work, atom);
    if (row.pairs == 0)
        return;
    const int64_t first = row.open_row(search, atom, false);
    const bool picks = kNearest && row.pairs == input.options.max_neighbors;
    const bool sorts = input.format != Format::Unordered;
    const bool is_long = sorts && (parts > 1 || row.pairs > (picks ? kNearestAtOnce : kRowQueue));
    if (is_long && share.part == 0)
        enlist_long_row(search.output, work, atom, row.pairs);
    unsigned before = 0;
    for (unsigned earlier = lane_id(); earlier < share.part; earlier += kWarp)
        before += work.part_pairs[task - share.part + earlier];
    RowWriter<T, kNearest> writer = {search.output, centre, queue, first + warp_sum(before),
                                     is_long};
    do {
        writer.wanted = picks ? min(int(first + row.pairs - writer.next), kNearestAtOnce) : 0;
        walk_shell(centre, share, queue.pieces, writer);
        if (picks)
            writer.pick();
        if (sorts && !is_long)
            writer.sort();
        writer.write();
    } while (picks && writer.next < first + row.pairs);
}

template <typename T, bool kNearest>
__global__ void __launch_bounds__(kBlockThreads, kCooperatingBlocksPerSm)
    write_deferred_rows(const __grid_constant__ Search search,
                        const __grid_constant__ Workspace<T> work) {
    __shared__ union {
        RowQueue<T> row;
        Key chunk[kRowQueue];
    } queues[kBlockWarps];
    await_previous_kernel();
    const DeferredTasks tasks(search.input, work);
    if (tasks.count == 0 || conclude(search, final_tally(work)).fault != 0)
        return;
    auto& queue = queues[warp_in_block()];
    for (unsigned task = grid_thread() / kWarp; task < tasks.count; task += grid_threads() / kWarp)
        write_deferred_part<T, kNearest>(search, work, queue.row, task, tasks.parts);
    grid_barrier();
    sort_long_rows(search, work, queue.chunk);
}

} // namespace tchn
