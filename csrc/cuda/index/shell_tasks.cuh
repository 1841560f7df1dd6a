// How a walk over half shells is cut into tasks: each is one part of a tile of places. They decide
// the order of the pairs, so the capacity has no say.
#pragma once

#include "cuda/core/chain.cuh"
#include "cuda/core/launch.cuh"
#include "cuda/geometry/lattice.cuh"

namespace tchn {

// So many warps share a tile.
class TileParts {
    static constexpr int kInverseBits = 38;
    uint64_t inverse;

public:
    static constexpr unsigned kMost = 1024;
    static_assert(uint64_t{Chain::kMostTiles} * kMost < uint64_t{1} << kInverseBits, "it is exact");
    unsigned count;

    explicit TileParts(unsigned count)
        : inverse((uint64_t{1} << kInverseBits) / count + 1), count(count) {}

    __device__ unsigned tile_of(unsigned task) const { return task * inverse >> kInverseBits; }
};

struct ShellTasks {
    unsigned tiles;
    // The second is for inputs with many images, which only the device can tell.
    TileParts usual, many;

    explicit ShellTasks(const Input& input)
        : tiles(blocks_for(input.atoms, kShellCentres)),
          usual(tiles < kBusyShellWarps ? std::clamp(kBusyShellWarps / tiles, 2u, kMostShellParts)
                                        : 1),
          many(std::clamp(kBusyShellWarps / tiles, least_of_many(input), TileParts::kMost)) {}

    unsigned most() const { return tiles * many.count; }

private:
    // In a batch, one small system can have most of the pairs.
    unsigned least_of_many(const Input& input) const {
        return input.tensors.batch && may_have_lattice(input)
                   ? std::min(kMostShellParts, Chain::kMostTiles / tiles)
                   : usual.count;
    }
};

} // namespace tchn
