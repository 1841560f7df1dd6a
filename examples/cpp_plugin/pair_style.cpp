#include "pair_style.h"

#include <cmath>
#include <iostream>

#include <ATen/ops/arange.h>
#include <ATen/ops/from_blob.h>
#include <tch_neighbors.h>

namespace tn = tch_neighbors;

namespace {

at::Tensor view(std::span<const Vector> rows) {
    return at::from_blob(const_cast<Vector*>(rows.data()), {std::ssize(rows), 3}, at::kDouble);
}

// Zero at the cutoff, where padding lies, so the list needs no mask.
at::Tensor pair_energies(const at::Tensor& distances) {
    const double at_cutoff = std::pow(PairStyle::cutoff, -12) - std::pow(PairStyle::cutoff, -6);
    return distances.pow(-12).sub(distances.pow(-6)).sub(at_cutoff).mul(4);
}

} // namespace

double PairStyle::compute(std::span<const Vector> atoms, int64_t owned, std::span<Vector> forces) {
    const at::Tensor positions = view(atoms).to(at::Device(device)).requires_grad_();
    const at::Tensor is_owned = at::arange(std::ssize(atoms), positions.device()).lt(owned);
    while (true) {
        // The ghosts stand for the periodic images, so there is no cell.
        const tn::Options options{.capacity = capacity, .full = true, .centers = is_owned};
        const auto [list, status] = tn::neighbor_pairs(positions, cutoff, options).defer_all();

        // The model is queued behind the search. Only then does the host wait, for the search
        // alone.
        const at::Tensor energy = pair_energies(list.distances()).sum().div(2);
        positions.mutable_grad().reset();
        energy.backward();
        try {
            status.check();
        } catch (const tn::TooManyPairs& error) {
            std::cout << "found " << error.required << " pairs for " << error.capacity
                      << " slots: growing\n";
            capacity = error.required + error.required / 4;
            continue;
        }
        view(forces).copy_(positions.grad().neg());
        return energy.item<double>();
    }
}
