// The C++ in docs/, line for line, in a folder with the models that embedding.md saves.
#include <iostream>

#include <ATen/ops/eye.h>
#include <ATen/ops/rand.h>
#include <tch_neighbors.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

namespace tn = tch_neighbors;

int main() {
    const at::Tensor positions = at::rand({200, 3}).mul(15), cell = at::eye(3).mul(15);

    const auto list = tn::neighbor_pairs(positions, 5.0, {.capacity = 40'000, .cell = cell});
    const auto [pairs, deltas, distances] = list.tensors(); // first access: waits, checks

    auto [tensors, status] = list.defer(); // or: queue the model first
    try {
        status.check(); // also poll() and reset()
    } catch (const tn::TooManyPairs& error) {
        // repeat with error.required slots or more
        return 1;
    }

    torch::inductor::AOTIModelPackageLoader package("potential.pt2"); // or torch::jit::load
    const auto outputs = tn::with_typed_errors([&] { return package.run({positions, cell}); });
    tn::NeighborStatus(outputs[3]).check();

    if (pairs.size(1) != 40'000 || outputs[1].sizes() != positions.sizes())
        return 1;
    std::cout << "passed\n";
}
