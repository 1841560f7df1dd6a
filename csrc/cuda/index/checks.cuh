// Finds the faults of the input. Later kernels do nothing once there is one.
#pragma once

#include "cuda/core/launch.cuh"
#include "cuda/core/tally.cuh"
#include "cuda/geometry/bins.cuh"

namespace tchn {

// Returns null, having reported why, for an atom that cannot be placed.
__device__ inline const Grid* place_atom(const Input& input, const Grid* grids, Tally& tally,
                                         int atom, Row position, Place& place) {
    if (!has_valid_batch(input, atom))
        return tally.report(FaultKind::InvalidBatch, atom), nullptr;
    const Grid* grid = grids + grid_index(input, system_of(input, atom));
    if (grid->fault != kSound)
        return tally.report(grid->fault, grid - grids), nullptr;
    if (!is_finite(position))
        return tally.report(FaultKind::NonFinitePosition, atom), nullptr;
    place = locate(*grid, position);
    if (place.too_far)
        return tally.report(FaultKind::AtomTooFar, atom), nullptr;
    return grid;
}

// All that can be wrong with an atom when no axis is periodic.
template <typename T>
__device__ inline void check_open_atom(const Input& input, Tally& tally, int atom,
                                       Vec<T> position) {
    if (!has_valid_batch(input, atom))
        tally.report(FaultKind::InvalidBatch, atom);
    if (!is_finite(position))
        tally.report(FaultKind::NonFinitePosition, atom);
}

// Shared among `threads` threads.
__device__ inline void check_types(const Input& input, Tally& tally, int thread, int threads) {
    if (!input.tensors.types)
        return;
    const int count = input.type_count;
    for (int entry = thread; entry < count * count; entry += threads) {
        const int row = entry / count, column = entry % count;
        const double cutoff = input.tensors.type_cutoffs[entry];
        if (!(cutoff >= 0 && cutoff <= input.max_type_cutoff &&
              cutoff == input.tensors.type_cutoffs[column * count + row])) {
            tally.report(FaultKind::InvalidTypeCutoffs, row << 16 | column);
        }
    }
    for (int atom = thread; atom < input.atoms; atom += threads) {
        if (uint64_t(input.tensors.types[atom]) >= count)
            tally.report(FaultKind::InvalidType, atom);
    }
}

__global__ void check_all_types(Input input, Tally* tally) {
    await_previous_kernel();
    check_types(input, *tally, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
}

} // namespace tchn
