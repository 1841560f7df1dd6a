// Torch's loader of AOTInductor packages, which tch lacks.
#include <c10/core/DeviceGuard.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include "abi/guarded.h"
#include "abi/torch.h"

using namespace tchn;

namespace {

struct Package {
    const c10::Device device;
    torch::inductor::AOTIModelPackageLoader loader;

    // Rust runs one call at a time. Torch's pool of runners would use events, which forbid capture.
    Package(const char* path, c10::Device device)
        : device(device), loader(path, "model", /*run_single_threaded=*/true, 1, device.index()) {}
};

} // namespace

Thrown tchn::tchn_package_load(const char* path, int32_t gpu, void** package) {
    return guarded([&] {
        const c10::Device device(gpu < 0 ? c10::kCPU : c10::kCUDA, c10::DeviceIndex(gpu));
        const c10::DeviceGuard guard(device);
        *package = new Package(path, device);
    });
}

Thrown tchn::tchn_package_run(void* handle, const at::Tensor* const* inputs, size_t count,
                              void* outputs, void (*take)(void*, at::Tensor*)) {
    return guarded([&] {
        Package& package = *static_cast<Package*>(handle);
        const c10::DeviceGuard guard(package.device);
        std::vector<at::Tensor> plain;
        for (const at::Tensor* input : c10::ArrayRef(inputs, count))
            plain.push_back(input->detach().resolve_conj().resolve_neg().contiguous());
        for (at::Tensor& output : package.loader.run(plain))
            take(outputs, &output);
    });
}

Thrown tchn::tchn_package_free(void* package) {
    return guarded([&] { delete static_cast<Package*>(package); });
}
