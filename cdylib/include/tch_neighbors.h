// Fast, exact neighbour lists for libtorch's tensors, on CUDA and the CPU. Deltas and distances are
// differentiable. Link the CMake target tch_neighbors::tch_neighbors.
#pragma once

#include "tch_neighbors/list.h"
#include "tch_neighbors/results.h"

namespace tch_neighbors {

/// Every pair of `[atoms, 3]` positions that is closer than the cutoff.
inline NeighborPairs neighbor_pairs(const at::Tensor& positions, double cutoff,
                                    const Options& options = {}) {
    static const detail::Sized search("neighbor_pairs");
    return {search({positions, cutoff}, detail::named(options)),
            detail::pairs_layout(options),
            {cutoff, options, positions.size(0)}};
}

/// The pairs between two sets: `i` indexes `queries`, and `j` indexes `points`.
inline NeighborPairs cross_pairs(const at::Tensor& queries, const at::Tensor& points, double cutoff,
                                 Options options = {},
                                 const std::optional<at::Tensor>& query_batch = {}) {
    static const detail::Sized search("cross_pairs");
    detail::Named named = detail::named(options);
    named.emplace_back("query_batch", query_batch);
    // The list is grouped by the queries' systems.
    options.batch = query_batch;
    return {search({queries, points, cutoff}, std::move(named)),
            detail::pairs_layout(options),
            {cutoff, options, queries.size(0), points.size(0)}};
}

/// The full list, with a row for each atom.
inline NeighborMatrix neighbor_matrix(const at::Tensor& positions, double cutoff,
                                      const Options& options = {}) {
    static const detail::Sized search("neighbor_matrix", "width");
    return {search({positions, cutoff}, detail::named(options)),
            detail::matrix_layout(options),
            {cutoff, options, positions.size(0)}};
}

/// The binning itself. It takes only the cell, the periodicity and the batch, and never waits.
inline CellList cell_list(const at::Tensor& positions, double cutoff, const Options& options = {}) {
    static const detail::Operator bin("cell_list");
    return {bin({positions, cutoff, false}, detail::named(options)),
            detail::cells_layout(options),
            {cutoff, options, positions.size(0)}};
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
