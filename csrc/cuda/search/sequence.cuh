// Launches one search's kernels. Each way to search is compiled by itself.
#pragma once

#include "cuda/core/launch.cuh"
#include "cuda/index/workspace.cuh"

namespace tchn {

template <typename T>
struct Sequence {
    const Search& search;
    const Input& input = search.input;
    Workspace<T> work{input, search.scratch};
    Launcher launch{search.stream, search.overlap_launches, search.multiprocessors};

    void all_pairs();
    void start_molecules();
    void molecules();
    void unordered();
    void direct(bool follows_prepare);
    void rows();
    void row_sizes();
    void tree();
    void leaf_rows();

    static int64_t over(int64_t items) { return blocks_for(items, kBlockThreads); }

    // Enough to pad the outputs, which may be far larger than the list.
    int64_t for_padding(int threads) const { return blocks_for(search.output.slots / 16, threads); }

    // Sets the tiles' size, so that a small input too fills the GPU, and returns their number.
    int64_t lay_tiles(int team_warps, int largest = kWarp) {
        const int64_t size = blocks_for(row_count(input), kBusyWarps / team_warps);
        work.tile_size = std::min<int64_t>(size, largest);
        return work.tiles = blocks_for(row_count(input), work.tile_size);
    }

    template <auto kKernel, int kThreads>
    int64_t at_once(int64_t blocks) {
        return std::min<int64_t>(blocks, launch.most_together<kKernel, kThreads>());
    }

    template <auto kKernel, int kThreads = kBlockThreads, typename... More>
    void together(int64_t blocks, const More&... more) {
        launch.together(kKernel, at_once<kKernel, kThreads>(blocks), kThreads, search, work,
                        more...);
    }

    // A pass that fills launches nothing, but must know how the counts were summed.
    template <auto kKernel, int kThreads = kBlockThreads, typename... More>
    void count(int64_t blocks, const More&... more) {
        work.segment = Segment::length(work.counts, at_once<kKernel, kThreads>(blocks));
        if (search.pass != Pass::Fill)
            together<kKernel, kThreads>(blocks, more...);
    }
};

// Selection among many images needs the other searches' limit on the pairs examined, and one by
// atom needs their checks.
inline bool tries_all_pairs(const Input& input) {
    const Addresses& tensors = input.tensors;
    return input.options.algorithm != Algorithm::CellList && input.format == Format::Unordered &&
           input.atoms <= kAllPairsAtoms && !tensors.batch && !tensors.types && !tensors.radii &&
           !tensors.active && !tensors.exclusions && !(input.per_pair && may_have_lattice(input));
}

// `slots` is 0 for a search that counts first.
int64_t all_pairs_scratch_bytes(const Input& input, int64_t slots);

} // namespace tchn
