// What a search has found so far: its gravest fault, and sums that no race can change.
#pragma once

#include "abi/kernels.h"
#include "cuda/core/grid.cuh"

namespace tchn {

using Count = unsigned long long;

constexpr Count kNoFault = ~0ull;

// The least of several faults is the one to report.
__device__ inline int64_t fault_at(FaultKind kind, int64_t index) {
    return int64_t(kind) << 32 | index;
}

struct Gravest {
    Count fault;

    __device__ Count latest() const { return *static_cast<const volatile Count*>(&fault); }

    __device__ void report(Count other) {
        if (other < latest())
            atomicMin(&fault, other);
    }

    __device__ void report(FaultKind kind, int64_t index) { report(fault_at(kind, index)); }
};

struct Tally {
    Gravest gravest;
    Count pairs;
    unsigned longest; // of a matrix's rows
    unsigned crowded; // the first atom with more neighbours than a matrix has room for

    __device__ static Tally empty() { return {{kNoFault}, 0, 0, ~0u}; }
};

// The sum of the totals of the blocks before each. It starts zeroed, and every block adds its own
// total to those after it: one by one within its group of 32, and then group by group.
struct BlockSums {
    Count in_group[kMaxSummingBlocks];
    Count groups[kWarp];
    static_assert(kMaxSummingBlocks <= (kWarp - 1) * kWarp, "the last group holds the total");

    __device__ void add(Count of_block) {
        const unsigned group = blockIdx.x / kWarp;
        if (threadIdx.x < kWarp && lane_id() > blockIdx.x % kWarp)
            atomicAdd(in_group + group * kWarp + lane_id(), of_block);
        if (threadIdx.x < kWarp && lane_id() > group)
            atomicAdd(groups + lane_id(), of_block);
    }

    // Instead, when the sums have been made elsewhere, as if by block 0 alone.
    __device__ void set_total(Count total) { groups[kWarp - 1] = total; }

    __device__ Count before(unsigned block) const {
        return in_group[block] + groups[block / kWarp];
    }
    __device__ Count total() const { return groups[kWarp - 1]; }
};

} // namespace tchn
