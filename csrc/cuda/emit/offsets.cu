// Where each system's pairs start, in a list that is grouped by system.
#include "abi/kernels.h"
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
    int64_t high = system == 0 ? 0 : count;
    int64_t low = failed || system == systems ? high : 0;
    while (low < high) {
        const int64_t middle = (low + high) / 2, atom = firsts[middle];
        if ((atom >= 0 && atom < atoms ? batch[atom] : 0) < system) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    offsets[system] = low;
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
