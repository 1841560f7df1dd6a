// The index for the nearest and for two sets: the atoms along a curve, with a box around every 32
// of them, around every 32 such boxes, and so on. Its boxes follow the density, whatever that is.
#pragma once

#include "cuda/core/launch.cuh"
#include "cuda/index/workspace.cuh"

namespace tchn {

// Atoms this far outside their cell stay there. Wrapped, they could lose much of their precision.
constexpr double kCellMargin = 1.0 / 64;

// Where the tree has an atom that `place_atom` accepts.
struct TreePlace {
    Row at, fractions;
    Shift wrap;

    __device__ TreePlace(const Input& input, const Grid& grid, Row position)
        : at(position), fractions{}, wrap(0) {
        if (!may_have_lattice(input))
            return;
        double along[3];
        Row cells = {};
#pragma unroll
        for (int a = 0; a < 3; ++a) {
            along[a] = grid.periodic[a] ? dot(position, grid.to_grid[a]) : 0;
            if (fabs(along[a] - 0.5) > 0.5 + kCellMargin)
                cells = cells + grid.unimodular[a] * floor(along[a]), along[a] -= floor(along[a]);
        }
        fractions = {along[0], along[1], along[2]};
        if (wrap = pack_shift(cells.as<int>()); wrap != 0)
            at = wrapped_by(grid, position, cells);
    }
};

// The lowest level at which a warp can open all the nodes over the places `first..=last`.
__host__ __device__ inline int top_level(unsigned first, unsigned last) {
    int level = 0;
    while ((last >>= kLevelBits) - (first >>= kLevelBits) >= kWarp)
        ++level;
    return level;
}

// Follows `prepare`.
template <typename T>
void build_tree(const Search& search, const Workspace<T>& work, Launcher& launch);

} // namespace tchn
