// Torch's CUDA streams, through the interface of every device, which needs no libtorch_cuda to
// link.
#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "abi/guarded.h"
#include "abi/torch.h"

using namespace tchn;

namespace {

c10::impl::VirtualGuardImpl cuda() {
    return c10::impl::VirtualGuardImpl(c10::DeviceType::CUDA);
}

c10::Device gpu(int index) {
    return {c10::DeviceType::CUDA, c10::DeviceIndex(index)};
}

c10::Stream unpack(int device, int64_t id) {
    return c10::Stream(c10::Stream::UNSAFE, gpu(device), id);
}

void describe(c10::Stream stream, int64_t* id, void** handle) {
    *id = stream.id();
    *handle = cuda().getStreamNativeHandle(stream);
}

} // namespace

Thrown tchn::tchn_stream_current(int device, int64_t* id, void** handle) {
    return guarded([&] { describe(cuda().getStream(gpu(device)), id, handle); });
}

Thrown tchn::tchn_stream_from_pool(int device, int64_t* id, void** handle) {
    return guarded([&] { describe(cuda().getStreamFromGlobalPool(gpu(device)), id, handle); });
}

Thrown tchn::tchn_stream_set_current(int device, int64_t id) {
    return guarded([&] { cuda().exchangeStream(unpack(device, id)); });
}

Thrown tchn::tchn_stream_wait(int device, int64_t waiting, int64_t awaited) {
    return guarded([&] {
        c10::Event event(c10::DeviceType::CUDA);
        event.record(unpack(device, awaited));
        event.block(unpack(device, waiting));
    });
}

Thrown tchn::tchn_stream_synchronize(int device, int64_t id) {
    return guarded([&] { unpack(device, id).synchronize(); });
}
