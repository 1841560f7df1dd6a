// The search's entry points: which kernels run, and with how many blocks.
#include "cuda/index/describe.cuh"
#include "cuda/index/skin.cuh"
#include "cuda/search/all_pairs.cuh"
#include "cuda/search/rows.cuh"
#include "cuda/search/unordered.cuh"

namespace tchn {
namespace {

// A few atoms can have millions of pairs, which the host cannot foresee.
constexpr int kLeastRowBlocks = 64;

// `slots` is 0 for a search that counts first.
bool fits_one_block(const Input& input, int64_t slots) {
    return !may_have_lattice(input) && atom_pairs(input.atoms) <= kPairsPerBlock &&
           slots <= kSlotsPerBlock;
}

template <typename T>
struct Sequence {
    const Search& search;
    const Input& input = search.input;
    Workspace<T> work{input, search.scratch};
    Launcher launch{search.stream, search.overlap_launches, search.multiprocessors};

    cudaError_t run() {
        if (input.format == Format::Bins) {
            together<describe_bins<T>>(over(std::max(input.atoms, input.grids)));
        } else if (tries_all_pairs(input)) {
            may_have_lattice(input) ? all_pairs<search_all_pairs<T, true>>()
                                    : all_pairs<search_all_pairs<T, false>>();
        } else {
            if (search.pass != Pass::Fill)
                start();
            input.format == Format::Unordered && !work.extents ? unordered() : rows();
        }
        return launch.error;
    }

    static int64_t over(int64_t items) { return blocks_for(items, kBlockThreads); }

    // Enough to pad the outputs, which may be far larger than the list.
    int64_t for_padding(int threads) const { return blocks_for(search.output.slots / 16, threads); }

    template <auto kKernel>
    void together(int64_t blocks) {
        blocks = std::min<int64_t>(blocks, launch.most_together<kKernel, kBlockThreads>());
        launch.together(kKernel, blocks, kBlockThreads, search, work);
    }

    // A pass that fills launches nothing, but must know how the counts were summed.
    template <auto kKernel>
    void count(int64_t blocks) {
        blocks = std::min<int64_t>(blocks, launch.most_together<kKernel, kBlockThreads>());
        work.segment = Segment::length(work.tasks, blocks);
        if (search.pass != Pass::Fill)
            together<kKernel>(blocks);
    }

    template <auto kKernel>
    void write(int64_t lanes) {
        const int64_t blocks =
            std::max(blocks_for(lanes, kWritingThreads), for_padding(kWritingThreads));
        if (search.pass != Pass::Count)
            launch(kKernel, std::min<int64_t>(blocks, launch.resident<kKernel, kWritingThreads>()),
                   kWritingThreads, search, work);
    }

    // The blocks decide the order, so the capacity must not decide the blocks. Without a lattice
    // they do not, since the pairs come in the order of their items.
    template <auto kKernel>
    void all_pairs() {
        const int64_t slots = search.pass == Pass::Whole ? search.output.slots : 0;
        const int64_t most = std::min({launch.most_together<kKernel, kAllPairsThreads>(),
                                       search.multiprocessors, kAllPairsThreads});
        const int64_t blocks = fits_one_block(input, slots) ? 1 : most;
        launch.together(kKernel, blocks, kAllPairsThreads, search,
                        static_cast<Meeting*>(search.scratch));
    }

    void start() {
        if (input.keeps_bins) {
            launch(refit_grids<T>, over(input.grids), kBlockThreads, input, work);
            launch(refresh_atoms<T>, over(input.atoms), kBlockThreads, input, work);
        }
        // A block lays its grids in one warp, so short segments lay many at once.
        const int64_t blocks =
            work.extents ? blocks_for(input.atoms, 2 * kWarp) : over(input.atoms / 4);
        const int most =
            work.extents && input.atoms < 1 << 16 ? search.multiprocessors : kMaxPreparingBlocks;
        work.preparing_blocks = std::min<int64_t>({blocks, most, kMaxPreparingBlocks});
        launch(prepare<T>, work.preparing_blocks, kBlockThreads, input, work);
    }

    int64_t tiles() const { return blocks_for(input.atoms, work.tile_size); }

    void unordered() {
        work.tile_size = kTileSize;
        work.parts = std::clamp<int64_t>(2 * kLeastTiles / tiles(), 1, kTileSize);
        work.tasks = tiles() * work.parts;
        const int64_t lanes = int64_t{work.tasks} * kWarp;
        count<count_unordered<T>>(over(races(search) ? input.atoms : lanes));
        if (!races(search))
            return write<write_unordered<T, true>>(lanes);
        write<write_unordered<T, false>>(lanes);
        launch(finish_race<T>,
               std::min<int64_t>(for_padding(kBlockThreads), 4 * search.multiprocessors),
               kBlockThreads, search, work);
    }

    void rows() {
        const bool may_be_direct = work.extents && work.direct_atoms != 0;
        const bool may_be_binned = input.atoms > work.direct_atoms || may_have_lattice(input);
        const int64_t lanes =
            may_be_direct ? int64_t{input.atoms} << work.lane_bits : tiles() * kWarp;
        const int64_t blocks = std::max<int64_t>(over(lanes), may_be_binned ? kLeastRowBlocks : 1);
        may_be_direct ? count<count_rows<T, true>>(blocks) : count<count_rows<T, false>>(blocks);
        may_be_direct ? write<write_rows<T, true>>(lanes) : write<write_rows<T, false>>(lanes);
        if (search.pass == Pass::Count || !may_be_binned)
            return;
        const int64_t deferring = std::max(blocks_for(search.output.slots, 4 * kRowQueue),
                                           wants_nearest(input) ? blocks : 1);
        wants_nearest(input) ? together<write_deferred_rows<T, true>>(deferring)
                             : together<write_deferred_rows<T, false>>(deferring);
    }
};

} // namespace

int64_t tchn_scratch_bytes(const Input* input, int64_t slots) {
    if (tries_all_pairs(*input))
        return fits_one_block(*input, slots) ? 0 : sizeof(Meeting);
    return input->positions_f64 ? Workspace<double>(*input, nullptr).bytes
                                : Workspace<float>(*input, nullptr).bytes;
}

int64_t tchn_long_chunks(int64_t atoms, int64_t slots) {
    return std::min(atoms, slots) + slots / kRowQueue;
}

int tchn_search(const Search* search) {
    return search->input.positions_f64 ? Sequence<double>{*search}.run()
                                       : Sequence<float>{*search}.run();
}

} // namespace tchn
