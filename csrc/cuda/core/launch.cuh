// Launches kernels in turn, and keeps the first error.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cuda_runtime.h>

namespace tchn {

inline int64_t blocks_for(int64_t items, int per_block) {
    return std::max<int64_t>((items + per_block - 1) / per_block, 1);
}

// From Hopper on, a kernel may start before the one ahead of it has ended, which hides some of the
// gap between them. Until it has called this, a kernel may read only the search's input, and what
// the kernels before that one wrote. It may write nothing in global memory.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel start. Comes after `await_previous_kernel`, so that at most two overlap.
__device__ inline void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

struct Launcher {
    void* stream;
    bool may_overlap = false;
    bool follows_own_kernel = false;
    cudaError_t error = cudaSuccess;

    template <typename... Params, typename... Args>
    void operator()(void (*kernel)(Params...), int64_t blocks, int threads, const Args&... args) {
        if (error != cudaSuccess)
            return;
        cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
        overlap.val.programmaticStreamSerializationAllowed = 1;
        const cudaLaunchConfig_t config = {dim3(unsigned(blocks)),
                                           dim3(threads),
                                           0,
                                           static_cast<cudaStream_t>(stream),
                                           &overlap,
                                           may_overlap && follows_own_kernel};
        error = cudaLaunchKernelEx(&config, kernel, args...);
        follows_own_kernel = true;
    }

    // For work that is no kernel of ours.
    template <typename Queue>
    void other(Queue queue) {
        // CUB ends by asking for the runtime's last error, which may be of an earlier search.
        cudaGetLastError();
        if (error == cudaSuccess)
            error = queue(static_cast<cudaStream_t>(stream));
        follows_own_kernel = false;
    }
};

} // namespace tchn
