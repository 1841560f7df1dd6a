// The linker drops a library that nothing refers to, and CUDA then seems absent.
#include "abi/torch.h"

namespace at::cuda {
__attribute__((visibility("default"))) int warp_size();
}

const void* tchn::tchn_torch_cuda_anchor() {
    return reinterpret_cast<const void*>(&at::cuda::warp_size);
}
