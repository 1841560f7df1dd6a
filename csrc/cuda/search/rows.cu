// Every list whose rows follow the order of the atoms: sorted lists, matrices and batches. Each
// system is searched directly or through its bins, as the device finds best.
#include "cuda/index/binning.cuh"
#include "cuda/search/direct.cuh"
#include "cuda/search/sequence.cuh"
#include "cuda/search/tile_rows.cuh"

namespace tchn {
namespace {

using CountingTeam = Team<kTeamWarps, kBlockWarps / kTeamWarps>;
using WritingTeam = Team<kTeamWarps>;

// A few atoms can have millions of pairs, which the host cannot foresee.
constexpr int kLeastRowBlocks = 64;

// `kDirect` is false when the host knows that every system is binned.
template <typename T, bool kDirect>
__global__ void __launch_bounds__(kBlockThreads,
                                  blocks_per_sm<T>(kBlockWarps, kDirect ? kWarpsAt128 : kWarpsAt80))
    count_rows(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    __shared__ TileRowCounting<T, CountingTeam> memories[CountingTeam::kInBlock];
    const Input& input = search.input;
    if (!begins(search))
        return;
    const Count note = read_notes(work);
    hash_exclusions(input, work, note);
    // The atoms of one large system are not checked yet, and their faults come before the others.
    const bool bins = note == kSomeAreBinned || !work.extents;
    if ((!bins || bin_atoms(input, work)) && note >= kSomeAreBinned) {
        if (bins || input.exclusion_count != 0)
            grid_barrier();
        const bool is_mixed = kDirect && count_direct_rows(input, work);
        if (bins) {
            CountingTeam team;
            count_tile_rows(input, work, team, memories[team.in_block()]);
            if (grid_thread() == 0)
                work.counters->zeroed.any_binned = true;
            count_deferred_rows(input, work);
        }
        finish_counts(search, work, is_mixed && !bins);
    }
    if (search.pass == Pass::Count) {
        grid_barrier();
        announce(search, final_tally(work));
    }
}

template <typename T, bool kDirect>
__global__ void __launch_bounds__(WritingTeam::kThreads,
                                  blocks_per_sm<T>(kTeamWarps, kDirect ? kWarpsAt128 : kWarpsAt80))
    write_rows(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    __shared__ union {
        DirectQueue<T> direct[kTeamWarps];
        PanelMemory<T, ShellMemory, kWritingRounds> binned;
    } memory;
    __shared__ Turntable<T> turntables[kTeamWarps];
    if (!begins(search))
        return;
    WritingTeam team;
    Turntable<T>& turntable = turntables[team.rank()];
    const bool any_binned = work.counters->zeroed.any_binned;
    const Report report = announce(search, final_tally(work));
    fill_rest(search, turntable, report);
    if (kDirect && report.fault == 0)
        write_direct_rows(search, work, memory.direct[team.rank()], turntable);
    if (any_binned && report.fault == 0) {
        team.sync();
        write_tile_rows(search, work, team, memory.binned, turntable);
    }
}

template <typename T, bool kDirect>
void launch_rows(Sequence<T>& sequence, bool may_be_binned) {
    Workspace<T>& work = sequence.work;
    const int64_t tiles = sequence.lay_tiles(kTeamWarps);
    const int64_t warps = kDirect
                              ? blocks_for(int64_t{sequence.input.atoms} << work.lane_bits, kWarp)
                              : tiles * kTeamWarps;
    sequence.template count<count_rows<T, kDirect>>(
        std::max<int64_t>(blocks_for(warps, kBlockWarps), may_be_binned ? kLeastRowBlocks : 1));
    if (sequence.search.pass == Pass::Count)
        return;
    constexpr int kThreads = WritingTeam::kThreads;
    const int64_t blocks = std::max(blocks_for(warps, kTeamWarps), sequence.for_padding(kThreads));
    sequence.launch(
        write_rows<T, kDirect>,
        std::min<int64_t>(blocks,
                          sequence.launch.template resident<write_rows<T, kDirect>, kThreads>()),
        kThreads, sequence.search, work);
}

} // namespace

template <typename T>
void Sequence<T>::rows() {
    const bool may_be_binned = input.atoms > work.direct_atoms || may_have_lattice(input);
    work.extents&& work.direct_atoms != 0 ? launch_rows<T, true>(*this, may_be_binned)
                                          : launch_rows<T, false>(*this, may_be_binned);
    if (search.pass != Pass::Count && may_be_binned)
        together<write_deferred_rows<T>>(blocks_for(search.output.slots, 4 * kRowQueue));
}

template void Sequence<float>::rows();
template void Sequence<double>::rows();

} // namespace tchn
