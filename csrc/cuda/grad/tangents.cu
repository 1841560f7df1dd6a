// The forward derivative and the second backward, fused.
#include "cuda/core/launch.cuh"
#include "cuda/grad/slots.cuh"

namespace tchn {
namespace {

template <typename T>
__device__ Vec<T> delta_tangent(const Tangents& job, const GivenPair<T>& pair) {
    const Vec<T> moved = row_or_zero<T>(job.tangent_positions, pair.j) -
                         row_or_zero<T>(job.tangent_positions, pair.i);
    if (!job.tangent_cells || !pair.is_shifted())
        return moved;
    return moved + lattice_offset(pair.shift, [&](int axis, T) {
               return load_row<T>(job.tangent_cells, 3 * int64_t{pair.cell} + axis);
           });
}

template <typename T, typename Index>
__global__ void __launch_bounds__(kSlotThreads) push_forward(Tangents job) {
    const OwnSlot own{job.at.list.slots};
    const int64_t slot = own.to_read();
    const T distance = static_cast<const T*>(job.at.distances)[slot];
    const T grad_distance = value_or_zero<T>(job.grad_distances, slot);
    const Vec<T> delta =
        row_or_zero<T>(job.stretched || job.to_distances ? job.at.deltas : nullptr, slot);
    const GivenPair<T> pair = load_pair<T, Index>(job.at.list, slot);

    const bool failed = has_fault(job.at) || !pair.in_range || isnan(distance);
    Vec<T> moved = all_of<T>(failed ? NAN : 0), to_delta = moved;
    T stretched = moved.x, to_distance = moved.x;
    if (!failed && !pair.is_still() && slot < filled_slots(job.at)) {
        const T inverse = distance == 0 ? 0 : 1 / distance;
        const T weight = grad_distance * inverse;
        moved = delta_tangent(job, pair);
        stretched = dot(moved, delta) * inverse;
        to_delta = moved * weight;
        to_distance = -stretched * weight;
    }
    own.store(job.moved, moved);
    own.store(job.stretched, stretched);
    own.store(job.to_deltas, to_delta);
    own.store(job.to_distances, to_distance);
}

} // namespace
} // namespace tchn

int tchn::tchn_tangents(const Tangents* job) {
    const GivenPairs& list = job->at.list;
    Launcher launch{job->stream};
    launch(TCHN_KERNEL_FOR(push_forward, list), blocks_for(list.slots, kSlotThreads), kSlotThreads,
           *job);
    return launch.error;
}
