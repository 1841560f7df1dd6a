// Torch's CUDA streams. Using them also keeps libtorch_cuda in the link.
#include <c10/core/Event.h>
#include <c10/cuda/CUDAStream.h>

#include "abi/guarded.h"
#include "abi/torch.h"

namespace at::cuda {
TORCH_CUDA_CPP_API int warp_size();
}

using c10::cuda::CUDAStream;
using namespace tchn;

namespace {

CUDAStream unpack(int device, int64_t id) {
    return CUDAStream::unpack3(id, c10::DeviceIndex(device), c10::DeviceType::CUDA);
}

} // namespace

// The linker drops a library that nothing refers to, and CUDA then seems absent.
const void* tchn::tchn_torch_cuda_anchor() {
    return reinterpret_cast<const void*>(&at::cuda::warp_size);
}

Thrown tchn::tchn_stream_current(int device, int64_t* id, void** handle) {
    return guarded([&] {
        const CUDAStream stream = c10::cuda::getCurrentCUDAStream(device);
        *id = stream.id();
        *handle = stream.stream();
    });
}

Thrown tchn::tchn_stream_from_pool(int device, int64_t* id, void** handle) {
    return guarded([&] {
        const CUDAStream stream = c10::cuda::getStreamFromPool(false, device);
        *id = stream.id();
        *handle = stream.stream();
    });
}

Thrown tchn::tchn_stream_set_current(int device, int64_t id) {
    return guarded([&] { c10::cuda::setCurrentCUDAStream(unpack(device, id)); });
}

Thrown tchn::tchn_stream_wait(int device, int64_t waiting, int64_t awaited) {
    return guarded([&] {
        c10::Event event(c10::DeviceType::CUDA);
        event.record(unpack(device, awaited));
        event.block(unpack(device, waiting));
    });
}

Thrown tchn::tchn_stream_synchronize(int device, int64_t id) {
    return guarded([&] { unpack(device, id).unwrap().synchronize(); });
}
