// Fast, exact neighbour lists for libtorch's tensors, on CUDA and the CPU. Deltas and distances are
// differentiable. Link the CMake target tch_neighbors::tch_neighbors.
#pragma once

#include "tch_neighbors/list.h"
#include "tch_neighbors/results.h"

namespace tch_neighbors {
namespace detail {

/// A call with a size leaves the check to the first access.
inline torch::jit::Stack search(const Operator& exact, const Operator& padded, bool has_size,
                                torch::jit::Stack leading, Named given) {
    if (has_size)
        given.emplace_back("check", false);
    return (has_size ? padded : exact)(std::move(leading), std::move(given));
}

} // namespace detail

/// Every pair of `[atoms, 3]` positions that is closer than the cutoff.
inline NeighborPairs neighbor_pairs(const at::Tensor& positions, double cutoff,
                                    const Options& options = {}) {
    static const detail::Operator exact("neighbor_pairs"), padded("neighbor_pairs_padded");
    return {detail::search(exact, padded, options.capacity.has_value(), {positions, cutoff},
                           detail::named(options)),
            detail::pairs_layout(options), cutoff, options};
}

/// The full list, with a row for each atom.
inline NeighborMatrix neighbor_matrix(const at::Tensor& positions, double cutoff,
                                      const Options& options = {}) {
    static const detail::Operator exact("neighbor_matrix"), padded("neighbor_matrix_padded");
    return {detail::search(exact, padded, options.width.has_value(), {positions, cutoff},
                           detail::named(options)),
            detail::matrix_layout(options), cutoff, options};
}

/// The binning itself. It takes only the cell, the periodicity and the batch, and never waits.
inline CellList cell_list(const at::Tensor& positions, double cutoff, const Options& options = {}) {
    static const detail::Operator bin("cell_list");
    return {bin({positions, cutoff, false}, detail::named(options)), detail::cells_layout(options),
            cutoff, options};
}

/// The deltas and distances of a list that was made earlier, or elsewhere. Never waits.
inline std::tuple<at::Tensor, at::Tensor>
pair_vectors(const at::Tensor& positions, const at::Tensor& pairs,
             const std::optional<at::Tensor>& shifts = {},
             const std::optional<at::Tensor>& cell = {},
             const std::optional<at::Tensor>& batch = {}) {
    static const detail::Operator measure("pair_vectors");
    const torch::jit::Stack vectors = measure({positions, pairs, shifts, cell, batch});
    return {vectors[0].toTensor(), vectors[1].toTensor()};
}

} // namespace tch_neighbors
