// The entry points that need no search: a status into a flag, and what the runtime says of itself.
#include "cuda/core/launch.cuh"
#include "cuda/emit/outcome.cuh"

namespace tchn {

static __global__ void publish_status(const Report* status, Flag* flag) {
    publish(*status, flag);
}

int tchn_publish(const Report* status, Flag* flag, void* stream) {
    Launcher launch{stream};
    launch(publish_status, 1, 1, status, flag);
    return launch.error;
}

int tchn_probe_kernel(int* compiled_for) {
    cudaFuncAttributes attributes = {};
    const cudaError_t error = cudaFuncGetAttributes(&attributes, publish_status);
    *compiled_for = attributes.ptxVersion;
    return error;
}

const char* tchn_error_name(int code) {
    return cudaGetErrorString(cudaError_t(code));
}

} // namespace tchn
