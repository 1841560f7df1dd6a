// Usage: calls cpu|cuda [MODEL]. Tests the header, or else the inference example's model.pt or a
// package that checks its own search.
#include <iostream>

#include <ATen/ops/eye.h>
#include <ATen/ops/tensor.h>
#include <tch_neighbors.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
#include <torch/csrc/jit/serialization/import.h>

namespace tn = tch_neighbors;

namespace {

at::Device device = at::kCPU;

at::Tensor floats(std::vector<float> values) {
    return at::tensor(values).to(device);
}

at::Tensor line(std::vector<float> xs) {
    return floats(xs).outer(floats({1, 0, 0}));
}

bool is(const at::Tensor& tensor, std::vector<float> values) {
    return tensor.device().type() == device.type() &&
           tensor.flatten().to(at::kFloat).allclose(floats(values));
}

template <typename Error, typename Body>
Error thrown(Body body) {
    try {
        (void)body();
    } catch (const Error& error) {
        return error;
    }
    throw std::logic_error("expected an error");
}

void test_formats() {
    const at::Tensor positions = line({0, 1, 9.5}).requires_grad_();
    const at::Tensor cell = at::eye(3, device).mul(10);
    const auto list = tn::neighbor_pairs(
        positions, 1.2,
        {.capacity = 5, .cell = cell, .full = true, .shifts = true, .sorted = true});
    const auto [pairs, deltas, distances] = list.tensors();
    TORCH_CHECK(is(pairs.slice(1, 0, 4), {0, 0, 1, 2, 1, 2, 0, 0}));
    TORCH_CHECK(is(deltas.select(1, 0), {1, -0.5, -1, 0.5, 1.2}));
    TORCH_CHECK(is(list.shifts()->select(1, 0), {0, -1, 0, 1, 0}));
    TORCH_CHECK(is(*list.offsets(), {0, 2, 3, 4}) && is(list.reverse(), {2, 3, 0, 1, 4}));
    TORCH_CHECK(is(list.count(), {4}) && is(list.mask(), {1, 1, 1, 1, 0}));
    TORCH_CHECK(is(list.system_offsets(1), {0, 4}));
    distances.sum().backward();
    TORCH_CHECK(is(positions.grad().select(1, 0), {0, 2, -2}));
    const auto [_, again] = tn::pair_vectors(positions, pairs, list.shifts(), cell);
    TORCH_CHECK(is(again.slice(0, 0, 4), {1, 0.5, 1, 0.5}));

    const auto open =
        tn::neighbor_pairs(positions, 1.2, {.cell = cell, .pbc_mask = 6, .index_dtype = at::kInt});
    TORCH_CHECK(is(open.pairs(), {0, 1}) && open.pairs().dtype() == at::kInt && !open.shifts());
    const auto matrix = tn::neighbor_matrix(positions, 1.2, {.width = 2, .cell = cell});
    TORCH_CHECK(is(matrix.neighbors(), {1, 2, 0, 1, 0, 2}) && is(matrix.counts(), {2, 1, 1}));
    TORCH_CHECK(is(tn::cell_list(positions, 1.2, {.cell = cell}).order().sum(), {3}));
}

void test_errors() {
    const at::Tensor positions = line({0, 0.5, 1});
    const auto list = tn::neighbor_pairs(positions, 2, {.capacity = 1});
    auto [tensors, status] = list.defer();
    TORCH_CHECK(is(std::get<2>(tensors).isnan(), {1}));
    const auto overflow = thrown<tn::TooManyPairs>([&] { return list.pairs(); });
    TORCH_CHECK(overflow.required == 3 && overflow.capacity == 1);
    thrown<tn::NeighborError>([&] { return list.deltas(); });
    thrown<tn::TooManyPairs>([&] { return status.poll(); });
    status.reset();
    thrown<tn::TooManyPairs>([&] { return tn::NeighborStatus(status.tensor().clone()).check(); });

    const auto search = [&](const at::Tensor& positions, tn::Options options) {
        return [=] { return tn::neighbor_pairs(positions, 2, options); };
    };
    TORCH_CHECK(thrown<tn::NonFinitePosition>(search(line({0, NAN}), {})).atom == 1);
    const auto limit = thrown<tn::LimitExceeded>(search(positions, {.cell = at::eye(3).mul(1e-4)}));
    TORCH_CHECK(limit.limit == "images" && limit.system == 0 && !limit.atom);
    thrown<c10::ValueError>(search(positions.t().slice(1, 1), {}));
    thrown<c10::TypeError>(search(positions.to(at::kLong), {}));
    thrown<c10::ValueError>(search(positions, {.width = 3}));
    thrown<c10::ValueError>([&] { return tn::neighbor_pairs(positions, 2).reverse(); });

    auto fine = tn::neighbor_pairs(positions, 2, {.capacity = 3}).status();
    TORCH_CHECK(fine.check() && fine.poll());
}

void test_two_sets() {
    const at::Tensor points = line({0, 1, 500});
    const auto nearest =
        tn::cross_pairs(line({400, 0.25}), points, INFINITY, {.capacity = 3, .max_neighbors = 1});
    TORCH_CHECK(is(nearest.pairs().slice(1, 0, 2), {0, 1, 2, 0}) && is(nearest.mask(), {1, 1, 0}));
    TORCH_CHECK(is(nearest.within(1).pairs(), {1, 0}));
    thrown<c10::ValueError>([&] { return nearest.reverse(); });
    const auto search = [&] { return tn::cross_pairs(line({0, NAN}), points, 1); };
    TORCH_CHECK(thrown<tn::NonFiniteQuery>(search).query == 1);
    TORCH_CHECK(thrown<tn::NonFinitePosition>(search).atom == 1);
}

void test_derived_lists() {
    const at::Tensor positions = line({0, 1, 2.5});
    const auto list = tn::neighbor_pairs(positions, 2, {.full = true, .sorted = true});
    TORCH_CHECK(is(list.within(1.2, 3).mask(), {1, 1, 0}) &&
                is(list.within(1.2).reverse(), {1, 0}));
    TORCH_CHECK(is(list.triplets().slots(), {1, 2}) && is(list.triplets(2).mask(), {1, 0}));
    TORCH_CHECK(is(list.triplets(1).defer().first, {1, 2}));
    TORCH_CHECK(thrown<tn::TooManyTriplets>([&] { return list.triplets(0).slots(); }).required ==
                1);
    thrown<c10::ValueError>([&] { return list.within(3); });

    const tn::Options joined{
        .full = true, .sorted = true, .max_neighbors = 1, .symmetrize = "union"};
    TORCH_CHECK(is(tn::neighbor_pairs(positions, 2, joined).reverse(), {1, 0, 3, 2}));
}

void test_list() {
    thrown<c10::ValueError>([] { return tn::NeighborList(1, -1); });
    tn::NeighborList list(1.2, 0.3, 1);
    list.freeze();
    const at::Tensor positions = line({0, 0.5, 1});
    thrown<tn::TooManyPairs>([&] { return list(positions).pairs(); });
    list.reserve(6);
    TORCH_CHECK(list.capacity() >= 6 && is(list(positions, {.full = true}).count(), {6}));
    list.check();
}

// Two soft spheres at half the cutoff of 4 push each other with a force of a half.
void test_model(const std::string& path) {
    const at::Tensor cell = at::eye(3, device).mul(15);
    std::function<at::Tensor(at::Tensor)> forces;
    if (path.ends_with(".pt2")) {
        auto package = std::make_shared<torch::inductor::AOTIModelPackageLoader>(path);
        forces = [=](at::Tensor positions) {
            return package->run({positions, cell, floats({1, 1})})[1];
        };
    } else {
        forces = [=, model = torch::jit::load(path, device)](at::Tensor positions) mutable {
            return model.forward({positions, cell, 9, true}).toTupleRef().elements()[1].toTensor();
        };
    }
    const auto failure = thrown<tn::NonFinitePosition>(
        [&] { return tn::with_typed_errors([&] { return forces(line({0, NAN})); }); });
    TORCH_CHECK(failure.atom == 1 && is(forces(line({0, 2})).select(1, 0), {-0.5, 0.5}));
}

} // namespace

int main(int count, char** arguments) {
    device = at::Device(arguments[1]);
    if (count > 2) {
        test_model(arguments[2]);
    } else {
        test_formats();
        test_errors();
        test_two_sets();
        test_derived_lists();
        test_list();
    }
    std::cout << "passed\n";
}
