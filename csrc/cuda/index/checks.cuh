// Finds the faults of the input.
#pragma once

#include "cuda/index/workspace.cuh"

namespace tchn {

// For the atoms' batch or the queries'.
__device__ inline bool has_valid_batch(const Input& input, const int64_t* batch, int at) {
    const int64_t system = system_of(batch, at);
    return system >= 0 && !(has_own_grids(input) && system >= input.grids) &&
           (at == 0 || system >= system_of(batch, at - 1));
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
__device__ inline void check_selection(const Input& input, Gravest& gravest) {
    const Addresses& tensors = input.tensors;
    const int thread = grid_thread(), threads = grid_threads();
    const int count = tensors.types ? input.type_count : 0;
    for (int entry = thread; entry < count * count; entry += threads) {
        const int row = entry / count, column = entry % count;
        const double cutoff = tensors.type_cutoffs[entry];
        if (!(cutoff >= 0 && cutoff <= input.max_type_cutoff) ||
            (input.symmetric_types && cutoff != tensors.type_cutoffs[column * count + row]))
            gravest.report(FaultKind::InvalidTypeCutoffs, row << 16 | column);
    }
    for (int atom = thread; (tensors.types || tensors.radii) && atom < input.atoms;
         atom += threads) {
        if (!is_active(input, atom))
            continue;
        if (tensors.types && uint64_t(tensors.types[atom]) >= count)
            gravest.report(FaultKind::InvalidType, atom);
        if (tensors.radii && !(tensors.radii[atom] >= 0 && isfinite(tensors.radii[atom])))
            gravest.report(FaultKind::InvalidRadius, atom);
    }
    for (int number = thread; number < input.exclusion_count; number += threads) {
        if (uint64_t(tensors.exclusions[number]) >= input.atoms ||
            uint64_t(tensors.exclusions[input.exclusion_count + number]) >= input.atoms)
            gravest.report(FaultKind::InvalidExclusion, number);
    }
}

} // namespace tchn
