// Where each system's pairs start, in a list that is grouped by system.
#include "abi/kernels.h"
#include "cuda/core/bisect.cuh"
#include "cuda/core/launch.cuh"

namespace tchn {
namespace {

constexpr int kThreads = 256;

// An atom that `batch` lacks is in system 0. After a failure, the first system takes every slot.
template <typename Index>
__global__ void find_system_offsets(const Found found, const int64_t* batch, int64_t atoms,
                                    int64_t systems, int64_t* offsets) {
    const int64_t system = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (system > systems)
        return;
    const bool failed = found.status->fault != 0;
    const int64_t count =
        failed ? found.slots : max(int64_t(0), min(found.status->count, found.slots));
    const Index* firsts = static_cast<const Index*>(found.pairs);
    const int64_t end = system == 0 ? 0 : count;
    offsets[system] = partition_point(failed || system == systems ? end : 0, end, [&](int64_t at) {
        const int64_t atom = firsts[at];
        return (atom >= 0 && atom < atoms ? batch[atom] : 0) < system;
    });
}

} // namespace

int tchn_system_offsets(const Found* found, const int64_t* batch, int64_t atoms, int64_t systems,
                        int64_t* offsets) {
    Launcher launch{found->stream};
    const auto kernel =
        found->index64 ? find_system_offsets<int64_t> : find_system_offsets<int32_t>;
    launch(kernel, blocks_for(systems + 1, kThreads), kThreads, *found, batch, atoms, systems,
           offsets);
    return launch.error;
}

} // namespace tchn
