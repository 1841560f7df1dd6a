// Usage: engine [cpu|cuda]. A stand-in for a simulation engine. It squeezes a periodic crystal
// until the plug-in's list has overflowed, and compares each step's forces with a plain double
// loop.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>
#include <vector>

#include "pair_style.h"

namespace {

constexpr int kPerSide = 6;

// The owned atoms, then their images within a cutoff of the box.
struct Domain {
    std::vector<Vector> positions;
    std::vector<int64_t> owners;
    int64_t owned = 0;
};

Domain shaken_crystal(double spacing) {
    std::mt19937 random(0);
    std::uniform_real_distribution<double> within_site(0.45, 0.55);
    const auto coordinate = [&](int site) {
        return (site % kPerSide + within_site(random)) * spacing;
    };
    Domain domain;
    for (int atom = 0; atom < kPerSide * kPerSide * kPerSide; ++atom) {
        domain.positions.push_back({coordinate(atom), coordinate(atom / kPerSide),
                                    coordinate(atom / kPerSide / kPerSide)});
        domain.owners.push_back(domain.owned++);
    }
    // One axis after another, so that the ghosts of ghosts fill the edges and corners.
    const double side = kPerSide * spacing;
    for (int axis = 0; axis < 3; ++axis) {
        for (size_t atom = 0, before = domain.positions.size(); atom < before; ++atom) {
            for (const double shift : {-side, side}) {
                Vector image = domain.positions[atom];
                image[axis] += shift;
                if (std::abs(image[axis] - side / 2) < side / 2 + PairStyle::cutoff) {
                    domain.positions.push_back(image);
                    domain.owners.push_back(domain.owners[atom]);
                }
            }
        }
    }
    return domain;
}

Vector expected_force(const Domain& domain, int64_t atom) {
    Vector force{};
    const Vector& here = domain.positions[atom];
    for (const Vector& other : domain.positions) {
        const double r = std::hypot(here[0] - other[0], here[1] - other[1], here[2] - other[2]);
        if (r == 0 || r >= PairStyle::cutoff)
            continue;
        for (int axis = 0; axis < 3; ++axis)
            force[axis] +=
                (48 * std::pow(r, -14) - 24 * std::pow(r, -8)) * (here[axis] - other[axis]);
    }
    return force;
}

// Returns whether the forces are right.
bool step(PairStyle& style, double spacing) {
    const Domain domain = shaken_crystal(spacing);
    std::vector<Vector> forces(domain.positions.size());
    const double energy = style.compute(domain.positions, domain.owned, forces);
    for (size_t ghost = domain.owned; ghost < forces.size(); ++ghost) {
        for (int axis = 0; axis < 3; ++axis)
            forces[domain.owners[ghost]][axis] += forces[ghost][axis];
    }

    double squared_error = 0;
    for (int64_t atom = 0; atom < domain.owned; ++atom) {
        const Vector expected = expected_force(domain, atom);
        for (int axis = 0; axis < 3; ++axis)
            squared_error += std::pow(forces[atom][axis] - expected[axis], 2);
    }
    std::cout << "spacing " << spacing << ": " << domain.owned << " atoms, "
              << forces.size() - domain.owned << " ghosts, energy " << energy << ", forces off by "
              << std::sqrt(squared_error) << '\n';
    return squared_error < 1e-14;
}

} // namespace

int main(int count, char** arguments) try {
    PairStyle style(count > 1 ? arguments[1] : "cpu");
    return std::ranges::all_of(std::array{1.5, 1.48, 1.05, 1.04},
                               [&](double spacing) { return step(style, spacing); })
               ? 0
               : 1;
} catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
}
