// Every list whose rows follow the order of the atoms: sorted lists, matrices, and the unordered
// ones that half shells cannot take. Each system is searched directly or through its bins, as the
// device finds best.
#include "cuda/index/binning.cuh"
#include "cuda/search/sequence.cuh"
#include "cuda/search/tile_rows.cuh"

namespace tchn {
namespace {

// Of the binned systems. Where there are others too, the direct walk sums the counts.
template <typename T>
__global__ void __launch_bounds__(Team::kThreads, blocks_per_sm<T>(kTeamWarps, kWarpsAt80))
    count_rows(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    __shared__ TileRowCounting<T> memory;
    const Input& input = search.input;
    // The direct walk needs only what the first kernel wrote, until it has waited.
    admit_next_kernel();
    await_previous_kernel();
    if (is_skipped(search))
        return;
    if (work.counters->zeroed.any_binned) {
        Team team;
        count_tile_rows(input, work, team, memory);
        grid_barrier();
        count_deferred_rows(input, work, true);
        if (!work.chain)
            finish_counts(search, work);
    }
    if (search.pass == Pass::Count && !work.chain) {
        grid_barrier();
        announce(search, final_tally(work));
    }
}

// This also reports and pads, whoever has written the pairs.
template <typename T>
__global__ void __launch_bounds__(Team::kThreads, blocks_per_sm<T>(kTeamWarps, kWarpsAt80))
    write_rows(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    __shared__ PanelMemory<T, ShellMemory, kWritingRounds> memory;
    __shared__ Turntable<T> turntables[kTeamWarps];
    if (!begins(search))
        return;
    Team team;
    Turntable<T>& turntable = turntables[team.rank()];
    const bool any_binned = work.counters->zeroed.any_binned;
    const Report report = announce(search, final_tally(work));
    if (search.pass == Pass::Count)
        return;
    fill_rest(search, turntable, report);
    if (any_binned && report.fault == 0)
        write_tile_rows(search, work, team, memory, turntable);
}

} // namespace

template <typename T>
void Sequence<T>::rows() {
    constexpr int kThreads = Team::kThreads;
    const bool may_bin = may_be_binned(input, work.direct_atoms);
    const int64_t tiles = lay_tiles(kTeamWarps);
    const bool is_all_direct = !may_bin && input.exclusion_count == 0;
    if (!is_all_direct && search.pass != Pass::Fill)
        finish_binning(search, work, launch);
    if (work.sizes)
        row_sizes();
    else if (may_bin)
        count<count_rows<T>, kThreads>(std::max<int64_t>(tiles, kLeastRowBlocks));
    if (work.chain)
        direct(is_all_direct);
    if (search.pass == Pass::Count) {
        if (work.chain)
            launch(write_rows<T>, 1, kThreads, search, work);
        return;
    }
    const int64_t blocks = std::max(may_bin ? tiles : 1, for_padding(kThreads));
    launch(write_rows<T>,
           std::min<int64_t>(blocks, launch.template resident<write_rows<T>, kThreads>()), kThreads,
           search, work);
    if (may_bin)
        together<write_deferred_rows<T>>(blocks_for(search.output.slots, 4 * kRowQueue));
}

template void Sequence<float>::rows();
template void Sequence<double>::rows();

} // namespace tchn
