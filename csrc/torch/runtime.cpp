// The few pieces of libtorch's state that tch does not expose.
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/record_function.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>
#include <torch/version.h>

#include "abi/guarded.h"
#include "abi/torch.h"

using namespace tchn;

struct Watch {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    c10::VariableVersion counter;
    int64_t version;
};

// Tensors that stand in for others, and have no memory to read.
constexpr c10::DispatchKeySet kWrappers({c10::DispatchKey::Python, c10::DispatchKey::Functionalize,
                                         c10::DispatchKey::FuncTorchBatched,
                                         c10::DispatchKey::FuncTorchGradWrapper});

// One call instead of seven, and unlike tch's accessors it accepts any tensor at all.
Thrown tchn::tchn_describe(const at::Tensor* tensor, Description* layout) {
    return guarded([&] {
        if (!tensor->defined() || tensor->is_nested() || tensor->layout() != at::kStrided ||
            !tensor->has_storage() || tensor->key_set().has_any(kWrappers)) {
            return;
        }
        layout->strided = true;
        layout->dimensions = tensor->dim();
        std::copy_n(tensor->sizes().begin(), std::min<int64_t>(tensor->dim(), 3), layout->sizes);
        layout->device_index = tensor->device().index();
        layout->scalar_type = static_cast<int32_t>(tensor->scalar_type());
        layout->on_cpu = tensor->is_cpu();
        layout->on_cuda = tensor->is_cuda();
        layout->plain = tensor->is_contiguous() && !tensor->is_neg() && !tensor->_is_zerotensor();
        layout->wants_gradient = tensor->requires_grad() && c10::GradMode::is_enabled();
    });
}

Thrown tchn::tchn_empty_on_gpu(const int64_t* sizes, size_t dimensions, int32_t scalar_type,
                               int32_t device_index, at::Tensor** made) {
    return guarded([&] {
        const c10::Device device(at::kCUDA, device_index);
        const auto dtype = c10::ScalarType(scalar_type);
        // A profiler, or a `CudaGraph` that learns which memory is its own, must see the operator.
        if (at::hasThreadLocalCallbacks()) {
            *made = new at::Tensor(at::empty({sizes, dimensions}, at::device(device).dtype(dtype)));
            return;
        }
        const auto& cuda = at::detail::getCUDAHooks();
        c10::OptionalDeviceGuard guard;
        if (cuda.getCurrentDevice() != device_index)
            guard.reset_device(device);
        *made = new at::Tensor(
            at::detail::empty_generic({sizes, dimensions}, cuda.getCUDADeviceAllocator(),
                                      c10::DispatchKeySet(c10::DispatchKey::CUDA), dtype, {}));
    });
}

void tchn::tchn_hide_last_element(const at::Tensor* vector) {
    vector->unsafeGetTensorImpl()->set_sizes_contiguous({vector->numel() - 1});
}

Thrown tchn::tchn_element_of_storage(const at::Tensor* tensor, int64_t offset, at::Tensor** made) {
    return guarded([&] {
        TORCH_CHECK(uint64_t(offset) < tensor->storage().nbytes() / tensor->itemsize(),
                    "the storage is too short");
        auto own = c10::make_intrusive<c10::TensorImpl>(
            c10::Storage(tensor->storage()),
            c10::DispatchKeySet(tensor->options().computeDispatchKey()), tensor->dtype());
        own->set_sizes_contiguous({}), own->set_storage_offset(offset);
        *made = new at::Tensor(std::move(own));
    });
}

const char* tchn::tchn_scalar_type_name(int32_t type) {
    return c10::toString(static_cast<c10::ScalarType>(type));
}

bool tchn::tchn_deterministic() {
    return at::globalContext().deterministicAlgorithms();
}

void tchn::tchn_set_deterministic(bool on) {
    at::globalContext().setDeterministicAlgorithms(on, false);
}

// Reaches Python's `warnings` inside an operator, and stderr elsewhere.
Thrown tchn::tchn_warn(const char* message) {
    return guarded([&] { TORCH_WARN(message); });
}

bool tchn::tchn_torch_cuda_loaded() {
    return at::detail::getCUDAHooks().hasCUDART();
}

long tchn::tchn_torch_cuda_version() {
    return tchn_torch_cuda_loaded() ? at::detail::getCUDAHooks().versionCUDART() : 0;
}

const char* tchn::tchn_torch_version() {
    return TORCH_VERSION;
}

Thrown tchn::tchn_require_torch_release() {
    const uint64_t loaded = aoti_torch_abi_version();
    const int major = loaded >> 56, minor = loaded >> 48 & 0xff;
    if (major == TORCH_VERSION_MAJOR && minor == TORCH_VERSION_MINOR)
        return nullptr;
    // No class of torch's is safe to use here, not even its exception.
    const std::string release = std::to_string(major) + "." + std::to_string(minor);
    const std::string built = "tch-neighbors was built for libtorch " TORCH_VERSION;
    return strdup((built + ", but libtorch " + release + " is loaded").c_str());
}

const void* tchn::tchn_storage_identity(const at::Tensor* tensor) {
    return tensor->storage().unsafeGetStorageImpl();
}

void* tchn::tchn_watch_new(const at::Tensor* tensor) {
    const c10::VariableVersion& counter = tensor->unsafeGetTensorImpl()->version_counter();
    return new Watch{tensor->storage().getWeakStorageImpl(), counter,
                     counter.enabled() ? int64_t{counter.current_version()} : -1};
}

bool tchn::tchn_watch_expired(const void* watch) {
    return static_cast<const Watch*>(watch)->storage.expired();
}

// An alias that was made below autograd counts its writes by itself.
bool tchn::tchn_watch_unwritten(const void* handle, const at::Tensor* alias) {
    const Watch& watch = *static_cast<const Watch*>(handle);
    const c10::VariableVersion& counter = alias->unsafeGetTensorImpl()->version_counter();
    return watch.counter.enabled() && watch.counter.current_version() == watch.version &&
           counter.enabled() && counter.current_version() <= watch.version;
}

void tchn::tchn_watch_free(void* watch) {
    delete static_cast<Watch*>(watch);
}

void* tchn::tchn_leave_inference_mode() {
    return c10::InferenceMode::is_enabled() ? new c10::InferenceMode(false) : nullptr;
}

void tchn::tchn_restore_inference_mode(void* guard) {
    delete static_cast<c10::InferenceMode*>(guard);
}
