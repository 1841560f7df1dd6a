// The search's entry points: which way a search goes.
#include "cuda/emit/store.cuh"
#include "cuda/index/binning.cuh"
#include "cuda/index/describe.cuh"
#include "cuda/search/sequence.cuh"

namespace tchn {
namespace {

// The first kernel. A pass that fills launches none, but must know how many notes it has left.
template <typename T>
void start(Sequence<T>& sequence) {
    const Input& input = sequence.input;
    Workspace<T>& work = sequence.work;
    if (work.tile_starts)
        return sequence.start_molecules();
    const bool launches = sequence.search.pass != Pass::Fill;
    if (!work.extents && !uses_tree(input))
        return launches ? start_binning(sequence.search, work, sequence.launch) : void();
    // A block lays its grids in one warp, so short segments lay many at once.
    const int64_t blocks =
        work.extents ? blocks_for(input.atoms, 2 * kWarp) : sequence.over(input.atoms / 4);
    // It takes so many registers that a multiprocessor holds just one.
    work.preparing_blocks =
        std::min<int64_t>({std::max(blocks, sequence.over(input.exclusion_count / 4)),
                           sequence.search.multiprocessors, kMaxPreparingBlocks});
    if (launches)
        sequence.launch(prepare<T>, work.preparing_blocks, kBlockThreads, sequence.search, work);
}

template <typename T>
cudaError_t run(const Search& search) {
    const Input& input = search.input;
    Sequence<T> sequence{search};
    if (input.format == Format::Bins) {
        sequence.template together<describe_bins<T>>(
            sequence.over(std::max(input.atoms, input.grids)));
    } else if (tries_all_pairs(input)) {
        sequence.all_pairs();
    } else {
        start(sequence);
        uses_tree(input)          ? sequence.tree()
        : sequence.work.is_halved ? sequence.unordered()
                                  : sequence.rows();
    }
    return sequence.launch.error;
}

} // namespace

int64_t tchn_scratch_bytes(const Input* input, int64_t slots) {
    if (tries_all_pairs(*input))
        return all_pairs_scratch_bytes(*input, slots);
    return input->positions_f64 ? Workspace<double>(*input, nullptr).bytes
                                : Workspace<float>(*input, nullptr).bytes;
}

int64_t tchn_long_chunks(int64_t atoms, int64_t slots) {
    return std::min(atoms, slots) + slots / kRowQueue;
}

int tchn_search(const Search* search) {
    return search->input.positions_f64 ? run<double>(*search) : run<float>(*search);
}

} // namespace tchn
