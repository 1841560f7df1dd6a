// Every list whose rows follow the order of the atoms: sorted lists, matrices and batches. Each
// system is searched directly or through its bins, as the device finds best.
#pragma once

#include "cuda/index/binning.cuh"
#include "cuda/search/deferred.cuh"
#include "cuda/search/direct.cuh"
#include "cuda/search/tile_rows.cuh"

namespace tchn {

template <typename T>
__device__ inline void count_binned_rows(const Input& input, const Workspace<T>& work) {
    __shared__ union {
        TileMemory<T> tile;
        Pieces pieces;
    } memory[kBlockWarps];
    count_tile_rows(input, work, memory[warp_in_block()].tile);
    if (grid_thread() == 0)
        work.counters->zeroed.any_binned = true;
    grid_barrier();
    if (const DeferredTasks tasks(input, work); tasks.count != 0) {
        count_deferred_rows(input, work, tasks, memory[warp_in_block()].pieces);
        grid_barrier();
    }
}

// `kDirect` is false when the host knows that every system is binned.
template <typename T, bool kDirect>
__global__ void __launch_bounds__(kBlockThreads, kCooperatingBlocksPerSm)
    count_rows(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    const Input& input = search.input;
    await_previous_kernel();
    admit_next_kernel();
    const Count note = read_notes(work);
    const bool kept = input.keeps_bins && work.counters->bins_hold;
    // The atoms of one large system are not checked yet, and their faults come before the types'.
    const bool bins = !kept && (note == kSomeAreBinned || !work.extents);
    if ((!bins || bin_atoms(input, work)) && note >= kSomeAreBinned) {
        if (bins)
            grid_barrier();
        if (kDirect)
            count_direct_rows(input, work);
        if (note == kSomeAreBinned)
            count_binned_rows(input, work);
        sum_counts(search, work);
    }
    if (search.pass == Pass::Count) {
        grid_barrier();
        announce(search, final_tally(work));
    }
}

template <typename T, bool kDirect>
__global__ void __launch_bounds__(kWritingThreads, kWritingBlocksPerSm)
    write_rows(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    __shared__ union {
        DirectQueue<T> direct;
        TileRowQueue<T> binned;
    } queues[kWritingWarps];
    auto& queue = queues[warp_in_block()];
    await_previous_kernel();
    admit_next_kernel();
    const Tally tally = final_tally(work);
    const bool any_binned = work.counters->zeroed.any_binned;
    const Report report = announce(search, tally);
    if (search.input.keeps_bins && grid_thread() == 0)
        work.counters->bins_hold = tally.gravest.fault == kNoFault;
    fill_rest(search, queue.binned.turntable, report);
    __syncwarp();
    if (kDirect && report.fault == 0)
        write_direct_rows(search, work, queue.direct);
    __syncwarp();
    if (any_binned && report.fault == 0)
        write_tile_rows(search, work, queue.binned);
}

} // namespace tchn
