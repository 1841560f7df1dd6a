// Reads and writes the slots of a given list, one to a lane.
#pragma once

#include "abi/kernels.h"
#include "cuda/core/turntable.cuh"

// The instance of a kernel template for a list's float and index types.
#define TCHN_KERNEL_FOR(kernel, list)                                                              \
    ((list).f64 ? ((list).index64 ? kernel<double, int64_t> : kernel<double, int>)                 \
                : ((list).index64 ? kernel<float, int64_t> : kernel<float, int>))

namespace tchn {

constexpr int kSlotThreads = kBlockThreads;

template <typename T>
__device__ inline bool is_zero(Vec<T> a) {
    return a.x == 0 && a.y == 0 && a.z == 0;
}

template <typename T>
__device__ inline Vec<T> all_of(T value) {
    return {value, value, value};
}

template <typename T>
__device__ inline T value_or_zero(const void* values, int64_t at) {
    return values ? static_cast<const T*>(values)[at] : 0;
}

// A warp's three loads share their cache lines, so each byte is fetched once.
template <typename T>
__device__ inline Vec<T> row_or_zero(const void* rows, int64_t row) {
    return rows ? load_row<T>(rows, row) : Vec<T>{};
}

template <typename T>
__device__ inline Vec<T> load_shift(const GivenPairs& list, int64_t slot) {
    if (!list.shifts)
        return {};
    if (list.shift_type == ShiftType::Int32)
        return load_row<int>(list.shifts, slot).as<T>();
    if (list.shift_type == ShiftType::Int64)
        return load_row<int64_t>(list.shifts, slot).as<T>();
    if (list.shift_type == ShiftType::Float32)
        return load_row<float>(list.shifts, slot).as<T>();
    return load_row<double>(list.shifts, slot).as<T>();
}

// Its indices may be used only if it is `in_range`.
template <typename T>
struct GivenPair {
    int i, j, cell;
    Vec<T> shift;
    bool in_range;

    __device__ bool is_shifted() const { return !is_zero(shift); }
    __device__ bool is_still() const { return i == j && !is_shifted(); }
};

// Waits for its loads, so start the slot's other loads first.
template <typename T, typename Index>
__device__ inline GivenPair<T> load_pair(const GivenPairs& list, int64_t slot) {
    const Index* pairs = static_cast<const Index*>(list.pairs);
    const Index i = pairs[slot], j = pairs[list.slots + slot];
    const Vec<T> shift = load_shift<T>(list, slot);
    const bool atoms_exist = i >= 0 && i < list.atoms && j >= 0 && j < list.atoms;
    const int64_t cell = atoms_exist && list.batch ? list.batch[i] : 0;
    const bool cell_exists = !list.batch || (cell >= 0 && cell < list.cells);
    return {int(i), int(j), int(cell), shift, atoms_exist && cell_exists};
}

__device__ inline bool has_fault(const MeasuredPairs& at) {
    return at.status && at.status->fault != 0;
}

__device__ inline int64_t filled_slots(const MeasuredPairs& at) {
    return at.status ? min(at.status->count, at.list.slots) : at.list.slots;
}

// `shift @ cell`, where `row_of(axis, laps)` is the cell's row.
template <typename T, typename RowOf>
__device__ inline Vec<T> lattice_offset(Vec<T> shift, RowOf row_of) {
    return row_of(0, shift.x) * shift.x + row_of(1, shift.y) * shift.y +
           row_of(2, shift.z) * shift.z;
}

// For kernels with a thread for each slot. Every lane of a warp must take part in a store.
struct OwnSlot {
    int64_t slots;
    int64_t index = int64_t{blockIdx.x} * kSlotThreads + threadIdx.x;

    // Lanes past the end repeat the last slot, and store nothing.
    __device__ int64_t to_read() const { return min(index, slots - 1); }

    template <typename T>
    __device__ void store(void* values, T value) const {
        if (values && index < slots)
            static_cast<T*>(values)[index] = value;
    }

    template <typename T>
    __device__ void store(void* rows, Vec<T> row) const {
        if (!rows)
            return;
        const auto [x, y, z] = own_turntable<T>().turn(row);
        const T turned[3] = {x, y, z};
        const int64_t first = 3 * index - 2 * lane_id();
#pragma unroll
        for (int k = 0; k < 3; ++k) {
            if (first + k * kWarp < 3 * slots)
                static_cast<T*>(rows)[first + k * kWarp] = turned[k];
        }
    }
};

} // namespace tchn
