// Torch's CUDA graph, which its allocator knows about, made safe to hold from Rust.
#include <mutex>
#include <unordered_map>

#include <ATen/core/CachingHostAllocator.h>
#include <ATen/core/ivalue.h>
#include <ATen/cuda/CUDAGraph.h>
#include <ATen/ops/zeros.h>
#include <ATen/record_function.h>
#include <c10/core/DeviceGuard.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include "abi/guarded.h"
#include "abi/torch.h"

using namespace tchn;

// A replay reads the addresses it saw during capture, so the graph keeps every storage that an
// operator used without having made it.
struct Graph {
    std::unordered_map<c10::StorageImpl*, c10::Storage> borrowed;
    std::unordered_map<c10::StorageImpl*, c10::weak_intrusive_ptr<c10::StorageImpl>> made;
    at::cuda::CUDAGraph graph{/*keep_graph=*/true};
    at::cuda::MempoolId_t pool = at::cuda::graph_pool_handle();
    at::CallbackHandle observer = 0;
    c10::Device device{c10::DeviceType::CUDA};
};

namespace {

// Observers take no context, and also run on autograd's threads. Rust allows one capture at a time.
std::mutex capturing_mutex;
Graph* capturing = nullptr;

void note(const c10::IValue& value, bool is_output) {
    if (value.isList()) {
        for (const c10::IValue& item : value.toListRef())
            note(item, is_output);
    }
    if (!value.isTensor())
        return;
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined() || !tensor.has_storage())
        return;
    c10::StorageImpl* identity = tensor.storage().unsafeGetStorageImpl();
    const std::lock_guard lock(capturing_mutex);
    if (!capturing || capturing->made.count(identity) || capturing->borrowed.count(identity))
        return;
    if (is_output && tensor.is_cuda()) {
        capturing->made.emplace(identity, tensor.storage().getWeakStorageImpl());
    } else {
        capturing->borrowed.emplace(identity, tensor.storage());
    }
}

std::unique_ptr<at::ObserverContext> note_inputs(const at::RecordFunction& call) {
    for (const c10::IValue& input : call.inputs())
        note(input, false);
    return nullptr;
}

void note_outputs(const at::RecordFunction& call, at::ObserverContext*) {
    for (const c10::IValue& output : call.outputs())
        note(output, true);
}

void set_capturing(Graph* graph) {
    const std::lock_guard lock(capturing_mutex);
    capturing = graph;
}

// When CUDA rejects a capture, torch leaves its allocator and random generator in capture mode.
void recover(Graph& failed) {
    free(guarded([&] {
        c10::cuda::CUDACachingAllocator::endAllocateToPool(failed.device.index(), failed.pool);
    }));
    free(guarded(
        [&] { c10::cuda::CUDACachingAllocator::releasePool(failed.device.index(), failed.pool); }));
    free(guarded([&] { at::getHostAllocator(at::kCUDA)->end_allocate_to_pool(failed.pool); }));
    free(guarded([&] {
        // Torch's own runtime still holds the error, and the check below makes it forget.
        free(guarded([] { C10_CUDA_CHECK(cudaErrorStreamCaptureInvalidated); }));
        at::cuda::CUDAGraph clean;
        clean.capture_begin({0, 0}, cudaStreamCaptureModeThreadLocal);
        at::zeros({1}, at::device(failed.device));
        clean.capture_end();
    }));
}

} // namespace

Thrown tchn::tchn_graph_begin(int device, void** out) {
    return guarded([&] {
        const c10::DeviceGuard guard(c10::Device(c10::DeviceType::CUDA, device));
        auto graph = std::make_unique<Graph>();
        graph->device = guard.current_device();
        graph->graph.capture_begin(graph->pool, cudaStreamCaptureModeThreadLocal);
        graph->observer =
            at::addThreadLocalCallback(at::RecordFunctionCallback(note_inputs, note_outputs)
                                           .needsInputs(true)
                                           .needsOutputs(true)
                                           .scopes({at::RecordScope::FUNCTION}));
        set_capturing(graph.get());
        *out = graph.release();
    });
}

Thrown tchn::tchn_graph_end(void* handle, void** raw) {
    Graph* graph = static_cast<Graph*>(handle);
    return guarded([&] {
        const c10::DeviceGuard guard(graph->device);
        at::removeCallback(graph->observer);
        set_capturing(nullptr);
        graph->made.clear();
        try {
            graph->graph.capture_end();
        } catch (...) {
            recover(*graph);
            throw;
        }
        graph->graph.instantiate();
        *raw = graph->graph.raw_cuda_graph();
    });
}

Thrown tchn::tchn_graph_replay(void* graph) {
    return guarded([&] { static_cast<Graph*>(graph)->graph.replay(); });
}

Thrown tchn::tchn_graph_free(void* graph) {
    return guarded([&] { delete static_cast<Graph*>(graph); });
}
