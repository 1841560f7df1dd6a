// Ends a search: reports its status, and pads the outputs or poisons them.
#pragma once

#include "cuda/core/launch.cuh"
#include "cuda/emit/outcome.cuh"
#include "cuda/emit/store.cuh"

namespace tchn {

constexpr int kFinishThreads = 256;

// Fills slots with pairs of an atom and itself. The indices are valid, so no user's kernel asserts.
template <typename T>
__device__ inline void fill_slots(const Input& input, const Output& output, int64_t first,
                                  int64_t end, T length, T aside, unsigned thread,
                                  unsigned threads) {
    // Warps start on whole lines.
    const int64_t aligned = first / kWarp * kWarp;
    for (int64_t slot = aligned + thread; slot < end; slot += threads) {
        if (slot < first)
            continue;
        const int atom = unsigned(slot) % unsigned(input.atoms);
        store_indices(output, slot, atom, atom);
        static_cast<T*>(output.distances)[slot] = length;
    }
    const unsigned step = threads % 3;
    unsigned axis = thread % 3;
    for (int64_t at = 3 * aligned + thread; at < 3 * end; at += threads) {
        if (at >= 3 * first) {
            static_cast<T*>(output.deltas)[at] = axis == 0 ? length : aside;
            if (output.shifts)
                output.shifts[at] = 0;
        }
        axis = axis + step >= 3 ? axis + step - 3 : axis + step;
    }
}

// Shared among `threads` threads.
template <typename T>
__device__ inline void finish_search(const Search& search, const Tally& tally, unsigned thread,
                                     unsigned threads) {
    const Input& input = search.input;
    const Output& output = search.output;
    const Report status = conclude(input, output, tally, search.pass == Pass::Count);
    if (thread == 0 && search.pass != Pass::Fill) {
        publish(status, search.flag);
        *search.status = status;
    }
    if (search.pass == Pass::Count)
        return;
    if (status.fault == 0) {
        if (input.options.self_pairs && input.format == Format::Unordered) {
            fill_slots<T>(input, output, 0, input.atoms, 0, 0, thread, threads);
        }
        return fill_slots<T>(input, output, status.count, output.slots, input.cutoff, 0, thread,
                             threads);
    }
    fill_slots<T>(input, output, 0, output.slots, NAN, NAN, thread, threads);
}

template <typename T>
__global__ void __launch_bounds__(kFinishThreads)
    finish(const __grid_constant__ Search search, const Tally* tally, bool* bins_hold) {
    await_previous_kernel();
    const unsigned thread = blockIdx.x * kFinishThreads + threadIdx.x;
    if (thread == 0 && bins_hold)
        *bins_hold = tally->fault == kNoFault;
    finish_search<T>(search, *tally, thread, gridDim.x * kFinishThreads);
}

// After a failure the first row takes every slot, so that reading by rows meets the NaN. This comes
// last, because the outcome is read from the offsets.
__global__ void __launch_bounds__(kFinishThreads)
    poison_rows(const __grid_constant__ Search search) {
    await_previous_kernel();
    const int atom = blockIdx.x * kFinishThreads + threadIdx.x;
    if (atom >= search.input.atoms || search.status->fault == 0)
        return;
    if (search.input.format == Format::Matrix) {
        search.output.rows[atom] = search.output.width;
    } else {
        search.output.rows[atom + 1] = search.output.slots;
    }
}

} // namespace tchn
