// How a derived list starts and ends.
#pragma once

#include "abi/derive.h"
#include "cuda/core/chain.cuh"
#include "cuda/core/launch.cuh"
#include "cuda/emit/outcome.cuh"

namespace tchn {

inline Launcher launcher_for(const Errand& errand) {
    return {errand.stream, errand.overlap_launches, errand.multiprocessors};
}

static __global__ void __launch_bounds__(kBlockThreads) clear_chain(Chain chain) {
    admit_next_kernel();
    chain.clear();
}

inline void start_chain(Launcher& launch, Chain chain) {
    if (chain.tiles > 1)
        launch(clear_chain, blocks_for(chain.tiles, 4 * kBlockThreads), kBlockThreads, chain);
}

// The pairs of a list, whose status may hold anything. A failed list has none.
__device__ inline int64_t sound_slots(const Report& list, int64_t slots) {
    return list.fault != 0 ? 0 : max(int64_t{0}, min(list.count, slots));
}

// Every thread gets the report, and one hands it over. A failed list passes its fault on.
__device__ inline Report finish_errand(const Errand& errand, const Report& list, int64_t found,
                                       int64_t slots, FaultKind overflow) {
    const int64_t capacity = errand.sizing ? found : slots;
    Report report = {0, found, capacity, found};
    if (list.fault != 0)
        report = {list.fault, list.required, list.capacity, slots};
    else if (found > capacity)
        report = {fault_at(overflow, 0), found, capacity, slots};
    if (grid_thread() == 0 && errand.flag) {
        publish(report, errand.flag);
        *errand.status = report;
    }
    return report;
}

} // namespace tchn
