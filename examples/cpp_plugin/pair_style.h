// What a simulation engine sees of its plug-in: plain arrays, and nothing of torch.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

using Vector = std::array<double, 3>;

// Lennard-Jones in reduced units, shifted to zero at the cutoff.
class PairStyle {
public:
    static constexpr double cutoff = 2.5;

    // `device` is "cpu", "cuda" or "cuda:N".
    explicit PairStyle(std::string device) : device(std::move(device)) {}

    // The first `owned` positions are this process's atoms, and the rest are ghosts: copies of
    // other processes' atoms, or periodic images. Returns the owned atoms' energy, and writes its
    // force on every atom. The engine adds a ghost's force to its owner's.
    double compute(std::span<const Vector> positions, int64_t owned, std::span<Vector> forces);

private:
    std::string device;
    int64_t capacity = 0;
};
