// Finds the faults of the input. Later kernels do nothing once there is one.
#pragma once

#include "bins.cuh"
#include "launch.cuh"
#include "tally.cuh"

namespace tchn {

// Returns null, having reported why, for an atom that cannot be placed.
__device__ inline const Grid* place_atom(const Input& input, const Grid* grids, Tally& tally,
                                         int atom, Row position, Place& place) {
    if (!has_valid_batch(input, atom))
        return tally.report(kInvalidBatch, atom), nullptr;
    const Grid* grid = grids + grid_index(input, system_of(input, atom));
    if (grid->fault)
        return tally.report(grid->fault, grid - grids), nullptr;
    if (!is_finite(position))
        return tally.report(kNonFinitePosition, atom), nullptr;
    place = locate(*grid, position);
    if (place.too_far)
        return tally.report(kAtomTooFar, atom), nullptr;
    return grid;
}

// All that can be wrong with an atom when no axis is periodic.
template <typename T>
__device__ inline void check_open_atom(const Input& input, Tally& tally, int atom,
                                       Vec<T> position) {
    if (!has_valid_batch(input, atom))
        tally.report(kInvalidBatch, atom);
    if (!is_finite(position))
        tally.report(kNonFinitePosition, atom);
}

// Shared among `threads` threads.
__device__ inline void check_types(const Input& input, Tally& tally, int thread, int threads) {
    const Selection& selection = input.selection;
    if (!selection.types)
        return;
    const int count = selection.type_count;
    for (int entry = thread; entry < count * count; entry += threads) {
        const int row = entry / count, column = entry % count;
        const double cutoff = selection.type_cutoffs[entry];
        if (!(cutoff >= 0 && cutoff <= selection.max_type_cutoff &&
              cutoff == selection.type_cutoffs[column * count + row])) {
            tally.report(kInvalidTypeCutoffs, row << 16 | column);
        }
    }
    for (int atom = thread; atom < input.atoms; atom += threads) {
        if (uint64_t(selection.types[atom]) >= count)
            tally.report(kInvalidType, atom);
    }
}

__global__ void check_all_types(Input input, Tally* tally) {
    await_previous_kernel();
    check_types(input, *tally, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
}

} // namespace tchn
