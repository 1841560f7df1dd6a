// Usage: cpp MODEL cpu|cuda LIBRARY. Prints what the model returns.
#include <dlfcn.h>
#include <iostream>

#include <torch/csrc/jit/serialization/import.h>

int main(int count, char** arguments) try {
    TORCH_CHECK(count == 4, "expected a model, a device and the library");
    TORCH_CHECK(dlopen(arguments[3], RTLD_NOW), dlerror());
    const at::Device device(arguments[2]);
    const at::Tensor forces = torch::jit::load(arguments[1], device).forward({}).toTensor();
    TORCH_CHECK(forces.device().type() == device.type());
    const at::Tensor values = forces.cpu().flatten();
    for (int64_t index = 0; index < values.numel(); ++index)
        std::cout << values[index].item<float>() << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
