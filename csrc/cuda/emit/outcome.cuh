// What a search's tally comes to, and how the host learns of it.
#pragma once

#include "cuda/core/tally.cuh"

namespace tchn {

// `sizing` is true for a pass that only counts, and so has no capacity to pass.
__device__ inline Report conclude(const Input& input, const Output& output, const Tally& tally,
                                  bool sizing) {
    const bool matrix = input.format == Format::Matrix;
    const int64_t found = input.format == Format::Sorted ? output.rows[input.atoms]
                          : matrix || sizing             ? tally.counted
                                                         : tally.reserved;
    const int64_t capacity = sizing ? found : matrix ? output.width : output.slots;
    const int64_t slots = matrix ? capacity * input.atoms : capacity;
    if (tally.fault != kNoFault)
        return {int64_t(tally.fault), 0, capacity, slots};
    if ((matrix && sizing ? slots : found) > input.stop_count)
        return {fault_at(FaultKind::CountStopped, 0), 0, capacity, slots};
    if (found > capacity && !output.truncate) {
        const int64_t fault = matrix ? fault_at(FaultKind::TooManyNeighbors, tally.crowded)
                                     : fault_at(FaultKind::TooManyPairs, 0);
        return {fault, found, capacity, slots};
    }
    return {0, found, capacity, matrix ? slots : min(found, capacity)};
}

// The flag keeps its first fault and largest need, over any number of graph replays. Reading host
// memory is slow, so success only writes.
__device__ inline void publish(Report status, volatile Flag* flag) {
    if (status.fault != 0) {
        if (status.required > flag->required)
            flag->required = status.required;
        if (flag->fault == 0) {
            flag->capacity = status.capacity;
            __threadfence_system();
            flag->fault = status.fault;
        }
        __threadfence_system();
    }
    flag->latest = status.required + 1;
}

} // namespace tchn
