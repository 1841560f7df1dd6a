// Deltas and distances of given pairs.
#include "cuda/core/launch.cuh"
#include "cuda/grad/slots.cuh"

namespace tchn {
namespace {

__device__ Vec<double> cell_row(const Vectors& job, int cell, int axis) {
    if (!job.cells)
        return {job.host_cell[axis][0], job.host_cell[axis][1], job.host_cell[axis][2]};
    const int64_t row = 3 * int64_t{cell} + axis;
    return job.cells_f64 ? load_row<double>(job.cells, row)
                         : load_row<float>(job.cells, row).as<double>();
}

// Rounds as `pair_delta` does, whose packed shift cannot hold every shift that may be given.
template <typename T>
__device__ Vec<T> given_delta(const Vectors& job, const GivenPair<double>& pair) {
    if (!pair.in_range)
        return all_of<T>(NAN);
    const Vec<T> from = load_row<T>(job.positions, pair.i), to = load_row<T>(job.positions, pair.j);
    if (!pair.is_shifted())
        return to - from;
    // The row of an axis that is not periodic may hold anything.
    const Vec<double> offset = lattice_offset(pair.shift, [&](int axis, double laps) {
        return laps == 0 ? Vec<double>{} : cell_row(job, pair.cell, axis);
    });
    return ((to.template as<double>() - from.template as<double>()) + offset).template as<T>();
}

template <typename T, typename Index>
__global__ void __launch_bounds__(kSlotThreads) measure_pairs(Vectors job) {
    const OwnSlot own{job.list.slots};
    const Vec<T> delta = given_delta<T>(job, load_pair<double, Index>(job.list, own.to_read()));
    own.store(job.deltas, delta);
    own.store(job.distances, sqrt(dot(delta, delta)));
}

} // namespace
} // namespace tchn

int tchn::tchn_vectors(const Vectors* job) {
    Launcher launch{job->stream};
    launch(TCHN_KERNEL_FOR(measure_pairs, job->list), blocks_for(job->list.slots, kSlotThreads),
           kSlotThreads, *job);
    return launch.error;
}
