// Launches kernels in turn, and keeps the first error.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cuda_runtime.h>
#include <utility>

#include "cuda/core/tuning.cuh"

namespace tchn {

inline int64_t blocks_for(int64_t items, int per_block) {
    return std::max<int64_t>((items + per_block - 1) / per_block, 1);
}

// From Hopper on, a kernel may start before those ahead of it have ended, which hides some of the
// gap between them. Until it has called this, a kernel may read only the search's input, and what
// was written before some kernel ahead of it had waited. It may write only what those do not use.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel start. After `await_previous_kernel`, at most two overlap.
__device__ inline void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

struct Launcher {
    void* stream;
    bool may_overlap = false;
    int multiprocessors = 0;
    bool follows_own_kernel = false;
    cudaError_t error = cudaSuccess;
    // For the next launch alone. Without a carveout, the driver chooses one.
    size_t shared_bytes = 0;
    unsigned carveout = 0;

    template <typename Kernel, typename... Args>
    void operator()(Kernel kernel, int64_t blocks, int threads, const Args&... args) {
        launch(kernel, blocks, threads, false, args...);
    }

    // For a kernel whose blocks wait for each other. CUDA runs them all at once, or refuses.
    template <typename Kernel, typename... Args>
    void together(Kernel kernel, int64_t blocks, int threads, const Args&... args) {
        launch(kernel, blocks, threads, blocks > 1, args...);
    }

    // `queue(stream)` launches a library's kernels.
    template <typename Queue>
    void library(Queue queue) {
        if (error != cudaSuccess)
            return;
        // CUB would return the error of any earlier launch that was refused.
        cudaGetLastError();
        error = queue(static_cast<cudaStream_t>(stream));
        follows_own_kernel = false;
    }

    // The blocks of a kernel that this GPU holds at once. From then on, it may be launched with
    // `kSharedBytes`.
    template <auto kKernel, int kThreads, size_t kSharedBytes = 0>
    int resident() {
        // Torch numbers its devices with an int8.
        static std::atomic<int> known[128];
        int device = 0;
        keep(cudaGetDevice(&device));
        int per_sm = known[device].load(std::memory_order_relaxed);
        if (per_sm == 0) {
            if (kSharedBytes != 0)
                keep(cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          kSharedBytes));
            keep(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, kKernel, kThreads,
                                                               kSharedBytes));
            known[device].store(per_sm, std::memory_order_relaxed);
        }
        return std::max(per_sm * multiprocessors, 1);
    }

    // The most blocks to launch `together`. A quarter of the GPU is left over, so that they need
    // not wait for a kernel on another stream, such as a collective's, to end.
    template <auto kKernel, int kThreads, size_t kSharedBytes = 0>
    int most_together() {
        return std::clamp(resident<kKernel, kThreads, kSharedBytes>() * 3 / 4, 1,
                          kMaxSummingBlocks);
    }

private:
    void keep(cudaError_t latest) { error = error == cudaSuccess ? latest : error; }

    template <typename Kernel, typename... Args>
    void launch(Kernel kernel, int64_t blocks, int threads, bool cooperative, const Args&... args) {
        if (error != cudaSuccess)
            return;
        cudaLaunchAttribute attributes[3] = {{cudaLaunchAttributeCooperative},
                                             {cudaLaunchAttributeProgrammaticStreamSerialization}};
        attributes[0].val.cooperative = cooperative;
        attributes[1].val.programmaticStreamSerializationAllowed =
            may_overlap && follows_own_kernel;
        unsigned count = 2;
#if CUDART_VERSION >= 12080
        attributes[2].id = cudaLaunchAttributePreferredSharedMemoryCarveout;
        attributes[2].val.sharedMemCarveout = carveout;
        count += std::exchange(carveout, 0) != 0;
#endif
        const cudaLaunchConfig_t config = {dim3(unsigned(blocks)),
                                           dim3(threads),
                                           std::exchange(shared_bytes, 0),
                                           static_cast<cudaStream_t>(stream),
                                           attributes,
                                           count};
        follows_own_kernel = true;
        error = cudaLaunchKernelEx(&config, kernel, args...);
    }
};

} // namespace tchn
