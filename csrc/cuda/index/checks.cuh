// Finds the faults of the input.
#pragma once

#include "cuda/index/workspace.cuh"

namespace tchn {

__device__ inline bool has_valid_batch(const Input& input, int atom) {
    const int64_t system = system_of(input, atom);
    const bool bounded = input.cell_per_system || input.pbc_per_system;
    return system >= 0 && !(bounded && system >= input.grids) &&
           (atom == 0 || system >= system_of(input, atom - 1));
}

// Returns false, having reported why, for an atom that cannot be placed. Its batch index is valid.
__device__ inline bool place_atom(const Input& input, const Grid& grid, Gravest& gravest, int atom,
                                  Row position, int fine, Place& place) {
    if (grid.fault != kSound)
        return gravest.report(grid.fault, grid_index(input, atom)), false;
    if (!is_finite(position))
        return gravest.report(FaultKind::NonFinitePosition, atom), false;
    place = locate(grid, position, fine);
    if (place.too_far)
        gravest.report(FaultKind::AtomTooFar, atom);
    return !place.too_far;
}

// The whole grid takes part.
__device__ inline void check_types(const Input& input, Gravest& gravest) {
    const int thread = grid_thread(), threads = grid_threads();
    if (!input.tensors.types)
        return;
    const int count = input.type_count;
    for (int entry = thread; entry < count * count; entry += threads) {
        const int row = entry / count, column = entry % count;
        const double cutoff = input.tensors.type_cutoffs[entry];
        if (!(cutoff >= 0 && cutoff <= input.max_type_cutoff &&
              cutoff == input.tensors.type_cutoffs[column * count + row])) {
            gravest.report(FaultKind::InvalidTypeCutoffs, row << 16 | column);
        }
    }
    for (int atom = thread; atom < input.atoms; atom += threads) {
        if (uint64_t(input.tensors.types[atom]) >= count)
            gravest.report(FaultKind::InvalidType, atom);
    }
}

} // namespace tchn
