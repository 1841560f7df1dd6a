// The first backward, fused: gradients of deltas and distances onto positions and cells.
#include "cuda/core/launch.cuh"
#include "cuda/grad/sums.cuh"

namespace tchn {
namespace {

constexpr int kBlocksPerMultiprocessor = 4;
constexpr int kMaxRounds = 8;
// Blocks take turns among copies of a few cells' sums, since atomics on one cache line queue up.
constexpr int kCellCopies = 8;
constexpr int kFewCells = 256;

// The scratch: the atoms' sums, the copies of the cells' sums, and a flag. All start as zero.
struct Layout {
    int copies;
    int64_t per_copy, cells_at, flag_at, bytes;

    explicit Layout(const GivenPairs& list) {
        constexpr int kPerLine = 128 / sizeof(double);
        copies = list.cells <= kFewCells ? kCellCopies : 1;
        per_copy = blocks_for(kCellValues * int64_t{list.cells}, kPerLine) * kPerLine;
        cells_at = int64_t{list.atoms} * kAtomStride * (list.f64 ? sizeof(double) : sizeof(float));
        flag_at = cells_at + copies * per_copy * sizeof(double);
        bytes = flag_at + sizeof(int4);
    }

    __device__ double* cell_sums(void* scratch, int copy) const {
        return reinterpret_cast<double*>(static_cast<char*>(scratch) + cells_at) + copy * per_copy;
    }

    __device__ int* out_of_range(void* scratch) const {
        return reinterpret_cast<int*>(static_cast<char*>(scratch) + flag_at);
    }
};

// Unlike a memset, this can overlap the next kernel's start.
__global__ void __launch_bounds__(kSlotThreads) clear_sums(int4* words, int64_t count) {
    admit_next_kernel();
    const int64_t at = int64_t{blockIdx.x} * kSlotThreads + threadIdx.x;
    if (at < count)
        words[at] = {};
}

template <typename T>
__device__ Vec<T> delta_gradient(Vec<T> grad_delta, T grad_distance, Vec<T> delta, T distance) {
    // A NaN distance gives NaN even when `grad_distance` and `delta` stand in as zeros.
    return distance == 0 ? grad_delta : grad_delta + delta * (grad_distance / distance);
}

// Each warp takes `rounds` times 32 slots in a row, which mostly share their cell.
template <typename T, typename Index>
__global__ void __launch_bounds__(kSlotThreads, sizeof(T) == 4 ? kBlocksPerMultiprocessor : 2)
    pull_back(Pullback job, Layout layout, int rounds) {
    const GivenPairs& list = job.at.list;
    const int64_t count = has_fault(job.at) ? 0 : filled_slots(job.at);
    int64_t first = (int64_t{blockIdx.x} * kSlotThreads + threadIdx.x - lane_id()) * rounds;
    CellSum<T> cell_sum{layout.cell_sums(job.scratch, blockIdx.x % layout.copies)};
    await_previous_kernel();
    admit_next_kernel();
    for (int round = 0; round < rounds && first < count; ++round, first += kWarp) {
        const bool filled = first + lane_id() < count;
        const int64_t slot = filled ? first + lane_id() : first;
        const Vec<T> grad_delta = row_or_zero<T>(job.grad_deltas, slot);
        const T grad_distance = value_or_zero<T>(job.grad_distances, slot);
        const Vec<T> delta = row_or_zero<T>(job.grad_distances ? job.at.deltas : nullptr, slot);
        const T distance = static_cast<const T*>(job.at.distances)[slot];
        const GivenPair<T> pair = load_pair<T, Index>(list, slot);
        const Vec<T> gradient = delta_gradient(grad_delta, grad_distance, delta, distance);
        if (!pair.in_range)
            atomicOr(layout.out_of_range(job.scratch), 1);
        const bool counts = filled && pair.in_range, moves = counts && pair.i != pair.j;
        add_to_pair(static_cast<T*>(job.scratch), moves ? pair.i : kNobody,
                    moves ? pair.j : kNobody, gradient);
        if (list.cells)
            cell_sum.add(counts && pair.is_shifted() ? pair.cell : kNobody, pair.shift, gradient);
    }
    if (list.cells)
        cell_sum.close();
}

// A thread for each value of the two outputs.
template <typename T>
__global__ void __launch_bounds__(kSlotThreads) write_gradients(Pullback job, Layout layout) {
    const int64_t at = int64_t{blockIdx.x} * kSlotThreads + threadIdx.x;
    const int64_t in_cells = at - 3 * int64_t{job.at.list.atoms};
    const bool fault = has_fault(job.at);
    await_previous_kernel();
    const bool failed = *layout.out_of_range(job.scratch) || fault;
    if (in_cells < 0) {
        const T sum = static_cast<const T*>(job.scratch)[at / 3 * kAtomStride + at % 3];
        static_cast<T*>(job.grad_positions)[at] = failed ? T(NAN) : sum;
    } else if (in_cells < kCellValues * int64_t{job.at.list.cells}) {
        double sum = 0;
#pragma unroll
        for (int copy = 0; copy < kCellCopies; ++copy)
            sum += copy < layout.copies ? layout.cell_sums(job.scratch, copy)[in_cells] : 0;
        static_cast<T*>(job.grad_cells)[in_cells] = failed ? T(NAN) : T(sum);
    }
}

} // namespace
} // namespace tchn

int64_t tchn::tchn_pullback_scratch_bytes(const Pullback* job) {
    return Layout(job->at.list).bytes;
}

int tchn::tchn_pullback(const Pullback* job) {
    const GivenPairs& list = job->at.list;
    const Layout layout(list);
    const int64_t words = layout.bytes / sizeof(int4);
    const int64_t values = 3 * int64_t{list.atoms} + kCellValues * int64_t{list.cells};
    const int resident = job->multiprocessors * kBlocksPerMultiprocessor * kSlotThreads;
    const int rounds = int(std::min<int64_t>(blocks_for(list.slots, resident), kMaxRounds));
    Launcher launch{job->stream, job->overlap_launches};
    launch(clear_sums, blocks_for(words, kSlotThreads), kSlotThreads,
           static_cast<int4*>(job->scratch), words);
    launch(TCHN_KERNEL_FOR(pull_back, list), blocks_for(list.slots, rounds * kSlotThreads),
           kSlotThreads, *job, layout, rounds);
    launch(list.f64 ? write_gradients<double> : write_gradients<float>,
           blocks_for(values, kSlotThreads), kSlotThreads, *job, layout);
    return launch.error;
}
