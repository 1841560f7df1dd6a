// How the operators call Rust. `src/ffi/operators.rs` mirrors it.
#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

namespace tchn {

// A null tensor is an absent one.
using In = const at::Tensor*;

// Receives what Rust returns, through the `tchn_reply_*` functions.
struct Reply {
    std::vector<at::Tensor> tensors;
    std::string text;
    int64_t number = 0;
    enum Outcome : int32_t { kFine, kValueError, kTypeError, kOutOfMemory, kError } outcome = kFine;
};

struct SearchCall {
    enum Size : int32_t { kExact, kPadded, kList };
    enum Format : int32_t { kPairs, kMatrix, kCells };
    In positions, cell, pbc, batch, types, type_cutoffs, centers;
    double cutoff, min_cutoff;
    int64_t capacity_or_list;
    int64_t pbc_mask;
    int64_t max_neighbors;
    Size size;
    Format format;
    int32_t index_dtype;
    bool check, full, shifts, sorted, self_pairs, has_max_neighbors;
};

struct PullbackCall {
    In grad_deltas, grad_distances, pairs, deltas, distances, status, shifts, batch;
    int64_t atoms, cells;
};

struct ReverseCall {
    In pairs, status;
};

struct NnpopsCall {
    In positions, box_vectors;
    double cutoff;
    int64_t max_num_pairs;
    bool check_errors;
};

struct ControlCall {
    const char* action;
    In status;
    int64_t list;
    double value;
};

struct Callbacks {
    void (*search)(const SearchCall*, Reply*);
    void (*pull_back)(const PullbackCall*, Reply*);
    void (*reverse)(const ReverseCall*, Reply*);
    void (*nnpops)(const NnpopsCall*, Reply*);
    void (*control)(const ControlCall*, Reply*);
};

// A list, as the backward needs it. `shifts` is needed only for the cell's gradient.
struct PairList {
    at::Tensor pairs, deltas, distances, status, shifts;
};

bool wants_gradient(const at::Tensor& tensor);

// Makes the list's deltas and distances depend on `positions` and `cell`, where those want it.
void attach(const at::Tensor& positions, const at::Tensor& cell, const at::Tensor& batch,
            PairList& list);

using MaybeTensor = std::optional<at::Tensor>;

std::tuple<at::Tensor, at::Tensor> pair_gradients_autograd(
    const MaybeTensor& grad_deltas, const MaybeTensor& grad_distances, const at::Tensor& pairs,
    const at::Tensor& deltas, const at::Tensor& distances, const at::Tensor& status,
    const MaybeTensor& shifts, const MaybeTensor& batch, c10::SymInt atoms, c10::SymInt cells);

at::Tensor checked_autograd(const at::Tensor& value, const at::Tensor& status);

} // namespace tchn
