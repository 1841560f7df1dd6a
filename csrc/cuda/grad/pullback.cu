// The first backward, fused: gradients of deltas and distances onto positions and cells.
#include "abi/kernels.h"
#include "cuda/core/launch.cuh"
#include "cuda/core/vector.cuh"
#include "cuda/core/warp.cuh"

namespace tchn {
namespace {

constexpr int kThreads = 256;

template <typename T>
__device__ void add_row(T* row, Vec<T> value) {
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

// A thread's share of one cell's gradient. Kept in registers: all pairs meet in nine numbers.
template <typename T>
struct CellSum {
    T* cells;
    int cell = -1;
    T sums[9] = {};

    __device__ void add(int to_cell, Vec<int> shift, Vec<T> gradient) {
        if (to_cell != cell)
            flush();
        cell = to_cell;
        const int s[3] = {shift.x, shift.y, shift.z};
#pragma unroll
        for (int a = 0; a < 3; ++a) {
            sums[3 * a] += s[a] * gradient.x;
            sums[3 * a + 1] += s[a] * gradient.y;
            sums[3 * a + 2] += s[a] * gradient.z;
        }
    }

    __device__ void flush() {
        if (cell < 0)
            return;
#pragma unroll
        for (int k = 0; k < 9; ++k) {
            atomicAdd(cells + 9 * int64_t{cell} + k, sums[k]);
            sums[k] = 0;
        }
    }

    __device__ void close() {
        const int highest = int(warp_max(cell + 1)) - 1;
        if (highest >= 0 && __all_sync(kAllLanes, cell == highest || cell < 0)) {
#pragma unroll
            for (int k = 0; k < 9; ++k)
                sums[k] = warp_sum(sums[k]);
            cell = lane_id() == 0 ? highest : -1;
        }
        flush();
    }
};

template <typename T>
__device__ Vec<T> delta_gradient(const Pullback& job, int64_t slot) {
    Vec<T> gradient = job.grad_deltas ? load_row<T>(job.grad_deltas, slot) : Vec<T>{0, 0, 0};
    if (job.grad_distances) {
        const T distance = static_cast<const T*>(job.distances)[slot];
        const T outer = static_cast<const T*>(job.grad_distances)[slot];
        const Vec<T> delta = load_row<T>(job.deltas, slot);
        if (distance != 0)
            gradient = gradient + delta * (outer / distance);
    }
    return gradient;
}

template <typename T, typename Index>
__global__ void __launch_bounds__(kThreads) pull_back(Pullback job) {
    T* positions = static_cast<T*>(job.grad_positions);
    CellSum<T> cell_sum{static_cast<T*>(job.grad_cells)};
    const int64_t thread = int64_t{blockIdx.x} * kThreads + threadIdx.x;
    const int64_t threads = int64_t{gridDim.x} * kThreads;
    if (job.status->fault != 0) {
        for (int64_t at = thread; at < 4 * int64_t{job.atoms}; at += threads)
            positions[at] = NAN;
        for (int64_t at = thread; at < 9 * int64_t{job.cells}; at += threads) {
            cell_sum.cells[at] = NAN;
        }
        return;
    }
    const Index* pairs = static_cast<const Index*>(job.pairs);
    const int64_t count = min(job.status->count, job.slots);
    for (int64_t slot = thread; slot < count; slot += threads) {
        const int64_t i = pairs[slot], j = pairs[job.slots + slot];
        const Vec<T> gradient = delta_gradient<T>(job, slot);
        const bool in_range = uint64_t(i) < job.atoms && uint64_t(j) < job.atoms;
        const int64_t cell = in_range && job.batch ? job.batch[i] : 0;
        if (!in_range || (job.cells && uint64_t(cell) >= job.cells)) {
            // Not a list of ours: make that visible.
            add_row<T>(positions, {NAN, NAN, NAN});
            continue;
        }
        if (i != j) {
            add_row(positions + 4 * j, gradient);
            add_row(positions + 4 * i, gradient * T(-1));
        }
        if (job.cells) {
            const Vec<int> shift = load_row<int>(job.shifts, slot);
            if (shift.x | shift.y | shift.z)
                cell_sum.add(int(cell), shift, gradient);
        }
    }
    if (job.cells)
        cell_sum.close();
}

} // namespace
} // namespace tchn

int tchn::tchn_pullback(const Pullback* job) {
    const auto kernel = job->f64
                            ? (job->index64 ? pull_back<double, int64_t> : pull_back<double, int>)
                            : (job->index64 ? pull_back<float, int64_t> : pull_back<float, int>);
    const int64_t blocks = blocks_for(std::max<int64_t>(job->slots, job->atoms), kThreads);
    Launcher launch{job->stream};
    launch(kernel, std::min<int64_t>(blocks, job->multiprocessors * 16), kThreads, *job);
    return launch.error;
}
