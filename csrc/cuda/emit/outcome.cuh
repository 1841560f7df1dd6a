// What a search's tally comes to, and how the host learns of it.
#pragma once

#include "cuda/core/launch.cuh"
#include "cuda/core/tally.cuh"

namespace tchn {

__device__ inline bool is_skipped(const Search& search) {
    return search.only_if && *search.only_if == 0;
}

// The first thing that most kernels of a sequence do. False if it is to return.
__device__ inline bool begins(const Search& search) {
    await_previous_kernel();
    admit_next_kernel();
    return !is_skipped(search);
}

// A pass that only counts has no capacity to pass.
__device__ inline Report conclude(const Search& search, const Tally& tally) {
    const Output& output = search.output;
    const bool matrix = search.input.format == Format::Matrix, sizing = search.pass == Pass::Count;
    const int64_t found = matrix ? tally.longest : tally.pairs;
    const int64_t capacity = sizing ? found : matrix ? output.width : output.slots;
    const int64_t slots = matrix ? capacity * search.input.atoms : capacity;
    if (tally.gravest.fault != kNoFault)
        return {int64_t(tally.gravest.fault), 0, capacity, slots};
    if ((matrix && sizing ? slots : int64_t(tally.pairs)) > search.input.stop_count)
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

// Every thread gets the report, and one hands it over. A pass that only fills has none to hand.
__device__ inline Report announce(const Search& search, const Tally& tally,
                                  bool hands_over = grid_thread() == grid_threads() - 1) {
    const Report report = conclude(search, tally);
    if (hands_over && search.pass != Pass::Fill) {
        publish(report, search.flag);
        *search.status = report;
        if (search.output.spare_count)
            *search.output.spare_count = report.count;
    }
    return report;
}

} // namespace tchn
