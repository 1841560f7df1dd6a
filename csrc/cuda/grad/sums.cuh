// Sums gradients onto atoms and cells with few atomics. Every lane must take part in each call.
#pragma once

#include "cuda/grad/slots.cuh"

namespace tchn {

constexpr int kNobody = -1;
// Padded, so that one atomic adds a whole row of floats.
constexpr int kAtomStride = 4;
constexpr int kCellValues = 9;

template <typename T>
__device__ inline void add_to_atom(T* sums, int atom, Vec<T> value) {
    if (atom == kNobody)
        return;
    T* row = sums + kAtomStride * int64_t{atom};
#if __CUDA_ARCH__ >= 900
    if constexpr (sizeof(T) == 4) {
        atomicAdd(reinterpret_cast<float4*>(row), float4{value.x, value.y, value.z, 0});
        return;
    }
#endif
    atomicAdd(row, value.x);
    atomicAdd(row + 1, value.y);
    atomicAdd(row + 2, value.z);
}

template <typename T>
__device__ inline Vec<T> row_from_lane(Vec<T> row, int lane) {
    return {from_lane(row.x, lane), from_lane(row.y, lane), from_lane(row.z, lane)};
}

// One atomic for each run of lanes with the same atom.
template <typename T>
__device__ inline void add_by_runs(T* sums, int atom, Vec<T> value) {
    const int lane = lane_id();
    const bool starts = from_lane(atom, lane - 1) != atom || lane == 0;
    const unsigned later_starts = __ballot_sync(kAllLanes, starts) & ~low_bits(lane + 1);
    const int end = later_starts ? __ffs(later_starts) - 1 : kWarp;
#pragma unroll
    for (int step = 1; step < kWarp; step *= 2) {
        const Vec<T> above = row_from_lane(value, lane + step);
        if (lane + step < end)
            value = value + above;
    }
    add_to_atom(sums, starts ? atom : kNobody, value);
}

// One atomic for each atom, wherever its lanes are.
template <typename T>
__device__ inline void add_by_atoms(T* sums, int atom, Vec<T> value) {
    const unsigned peers = __match_any_sync(kAllLanes, atom);
    const int rank = rank_in(peers);
    unsigned later = atom == kNobody ? 0 : peers & ~low_bits(lane_id() + 1);
    for (int bit = 1; __any_sync(kAllLanes, later != 0); bit *= 2) {
        const Vec<T> next = row_from_lane(value, __ffs(later) - 1);
        if (later)
            value = value + next;
        later &= __ballot_sync(kAllLanes, !(rank & bit));
    }
    add_to_atom(sums, rank == 0 ? atom : kNobody, value);
}

// Adds `gradient` to atom `j` and takes it from atom `i`. Neighbouring slots tend to share an atom:
// `i` in a sorted list, and either one in an unordered list, whose other atoms recur out of order.
template <typename T>
__device__ inline void add_to_pair(T* sums, int i, int j, Vec<T> gradient) {
    int lead_of_j = 0;
#pragma unroll
    for (int side = -1; side <= 1; side += 2) {
        const int near_i = from_lane(i, lane_id() + side), near_j = from_lane(j, lane_id() + side);
        lead_of_j += (j == near_i || j == near_j) - (i == near_i || i == near_j);
    }
    const bool shares_j = lead_of_j > 0;
    const Vec<T> to_shared = gradient * T(shares_j ? 1 : -1);
    add_by_runs(sums, shares_j ? j : i, to_shared);
    add_by_atoms(sums, shares_j ? i : j, to_shared * T(-1));
}

// A warp's share of one cell's gradient. Kept in registers: all pairs meet in nine numbers.
template <typename T>
struct CellSum {
    // Of cell, in one call. Past that the list is shuffled, and each lane adds its own terms.
    static constexpr int kMaxChanges = 4;

    double* totals;
    int cell = kNobody; // the same in every lane
    T sums[kCellValues] = {};

    __device__ void add(int to_cell, Vec<T> shift, Vec<T> gradient) {
        bool pending = to_cell != kNobody;
        if (!__any_sync(kAllLanes, pending))
            return;
        const Vec<T> rows[3] = {gradient * shift.x, gradient * shift.y, gradient * shift.z};
        const T terms[kCellValues] = {rows[0].x, rows[0].y, rows[0].z, rows[1].x, rows[1].y,
                                      rows[1].z, rows[2].x, rows[2].y, rows[2].z};
#pragma unroll 1
        for (int changes = 0;; ++changes) {
            if (pending && to_cell == cell) {
#pragma unroll
                for (int k = 0; k < kCellValues; ++k)
                    sums[k] += terms[k];
                pending = false;
            }
            const unsigned others = __ballot_sync(kAllLanes, pending);
            if (!others || changes == kMaxChanges)
                break;
            add_total(cell, lane_id(), take());
            cell = from_lane(to_cell, __ffs(others) - 1);
        }
        if (pending) {
#pragma unroll
            for (int k = 0; k < kCellValues; ++k)
                add_total(to_cell, k, terms[k]);
        }
    }

    // For the whole block, whose warps mostly end in the same cell.
    __device__ void close() {
        constexpr int kWarps = kSlotThreads / kWarp;
        __shared__ T shares[kWarps][kCellValues];
        __shared__ int cells[kWarps];
        const T share = take();
        if (lane_id() < kCellValues)
            shares[threadIdx.x / kWarp][lane_id()] = share;
        if (lane_id() == 0)
            cells[threadIdx.x / kWarp] = cell;
        __syncthreads();
        if (threadIdx.x >= kCellValues)
            return;
        int current = kNobody;
        double sum = 0;
        for (int warp = 0; warp < kWarps; ++warp) {
            if (cells[warp] != kNobody && cells[warp] != current) {
                add_total(current, threadIdx.x, sum);
                current = cells[warp], sum = 0;
            }
            sum += shares[warp][threadIdx.x];
        }
        add_total(current, threadIdx.x, sum);
    }

    // Empties the sums. Lane k gets the warp's value k.
    __device__ T take() {
        T own = 0;
        if (cell == kNobody)
            return own;
#pragma unroll
        for (int k = 0; k < kCellValues; ++k) {
            const T sum = warp_sum(sums[k]);
            own = lane_id() == k ? sum : own;
            sums[k] = 0;
        }
        return own;
    }

    __device__ void add_total(int to_cell, int k, double value) const {
        if (to_cell != kNobody && k < kCellValues)
            atomicAdd(totals + kCellValues * int64_t{to_cell} + k, value);
    }
};

} // namespace tchn
