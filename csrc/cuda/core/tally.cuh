// What a search has found so far: its pairs, and its gravest fault.
#pragma once

#include "abi/kernels.h"
#include "cuda/core/warp.cuh"

namespace tchn {

constexpr unsigned long long kNoFault = ~0ull;

// The least of several faults is the one to report.
__device__ inline int64_t fault_at(FaultKind kind, int64_t index) {
    return int64_t(kind) << 32 | index;
}

// The index of a FaultKind::CountStopped that was not stopped by `stop_count`.
constexpr int kOverExamined = 1;

struct Tally {
    unsigned long long fault;
    unsigned long long counted;  // by a pass that only counts
    unsigned long long reserved; // by a pass that writes; goes on past the capacity
    unsigned long long examined; // pairs within the cutoff, before selection; approximate
    unsigned long long crowded;  // the first atom with more neighbours than a matrix has room for

    // Self-pairs take the first slots of an unordered list.
    __device__ static Tally start(const Input& input) {
        const uint64_t taken =
            input.options.self_pairs && input.format == Format::Unordered ? input.atoms : 0;
        return {kNoFault, taken, taken, 0, kNoFault};
    }

    __device__ void report(FaultKind kind, int64_t index) {
        const unsigned long long code = fault_at(kind, index);
        if (code < *static_cast<volatile unsigned long long*>(&fault))
            atomicMin(&fault, code);
    }
};

__device__ inline int64_t system_of(const Input& input, int atom) {
    return input.tensors.batch ? input.tensors.batch[atom] : 0;
}

__device__ inline int64_t grid_index(const Input& input, int64_t system) {
    return input.cell_per_system || input.pbc_per_system ? system : 0;
}

__device__ inline bool has_valid_batch(const Input& input, int atom) {
    if (!input.tensors.batch)
        return true;
    const int64_t system = input.tensors.batch[atom];
    const bool bounded = input.cell_per_system || input.pbc_per_system;
    return system >= 0 && !(bounded && system >= input.grids) &&
           (atom == 0 || system >= input.tensors.batch[atom - 1]);
}

} // namespace tchn
