// How a walk over half shells is cut into tasks: each is one part of a tile of places. They decide
// the order of the pairs, so the capacity has no say.
#pragma once

#include "cuda/core/chain.cuh"
#include "cuda/core/launch.cuh"
#include "cuda/core/share.cuh"
#include "cuda/geometry/lattice.cuh"

namespace tchn {

struct ShellTask {
    unsigned tile;
    Share share;
};

// One or two warps take each of the first tiles, and several share each of the rest.
class TileParts {
    static constexpr int kInverseBits = 38;
    uint64_t inverse;
    unsigned head_tasks, head_bits, parts;

public:
    static constexpr unsigned kMost = 1024;
    static_assert(uint64_t{Chain::kMostTiles} * kMost < uint64_t{1} << kInverseBits, "it is exact");
    unsigned tasks;

    TileParts() = default;

    TileParts(unsigned tiles, unsigned parts, unsigned head = 0, bool halves_head = false)
        : inverse((uint64_t{1} << kInverseBits) / parts + 1), head_tasks(head << halves_head),
          head_bits(halves_head), parts(parts), tasks(head_tasks + (tiles - head) * parts) {}

    __device__ ShellTask operator[](unsigned task) const {
        const unsigned head = min(task, head_tasks), tail = (task - head) * inverse >> kInverseBits;
        return {(head >> head_bits) + tail, task < head_tasks
                                                ? Share{task & head_bits, 1 + head_bits}
                                                : Share{task - head - tail * parts, parts}};
    }
};

// What the grids ask for, which only the device can tell. The greatest wins.
enum Division { kUsual, kDense, kManyImaged };

struct ShellTasks {
    TileParts divisions[kManyImaged + 1];

    explicit ShellTasks(const Input& input) {
        const unsigned tiles = blocks_for(input.atoms, kShellCentres), wave = kBusyShellWarps;
        const auto all = [&](unsigned least, unsigned most) {
            return TileParts(
                tiles, std::clamp(wave / tiles, std::min(least, Chain::kMostTiles / tiles), most));
        };
        // The tasks of the last wave are small, so that the warps end together.
        if (const unsigned half = wave / 2; tiles <= half) {
            divisions[kUsual] = all(2, kMostShellParts);
        } else if (tiles < wave) {
            const unsigned parts = std::clamp(half / (tiles - half), 2u, kMostTailParts);
            divisions[kUsual] = {tiles, parts, half, true};
        } else {
            divisions[kUsual] = {tiles, 2, tiles - half};
        }
        divisions[kDense] = all(kDenseShellParts, kMostShellParts);
        // In a batch, one small system can have most of the pairs.
        divisions[kManyImaged] =
            all(input.tensors.batch && may_have_lattice(input) ? kMostShellParts : kDenseShellParts,
                TileParts::kMost);
    }

    unsigned most() const {
        return std::max(
            {divisions[kUsual].tasks, divisions[kDense].tasks, divisions[kManyImaged].tasks});
    }
};

__device__ inline Division division_for(const Input& input, const Grid& grid, unsigned atoms) {
    const int* reach = grid.reach;
    if ((2u * reach[0] + 1) * (2u * reach[1] + 1) * (2u * reach[2] + 1) > kManyImages)
        return kManyImaged;
    return atoms >= kFewestDenseAtoms &&
                   (atoms << input.options.full) / kDenseOccupancy >= grid.bin_count
               ? kDense
               : kUsual;
}

} // namespace tchn
