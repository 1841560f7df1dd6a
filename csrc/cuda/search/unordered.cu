// An unordered list of one large system, in one walk. Each tile meets the forward half of its
// shell, learns from the tiles before it where its run of pairs starts, and writes that.
#include "cuda/core/chain.cuh"
#include "cuda/index/binning.cuh"
#include "cuda/search/sequence.cuh"
#include "cuda/search/shell.cuh"

namespace tchn {
namespace {

template <typename T>
__global__ void __launch_bounds__(kBlockThreads, 4)
    bin_system(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    if (!begins(search))
        return;
    hash_exclusions(search.input, work, read_notes(work));
    if (bin_atoms(search.input, work))
        clear(work.ends, work.tiles);
}

template <typename T, int kWarps>
struct TileWriter {
    using Memory =
        PanelMemory<T, ShellMemory, kWarps == kTeamWarps ? kWritingRounds : kHalfShellRounds>;
    struct Shared {
        Memory memory;
        Turntable<T> turntables[kWarps];
        Count first; // of the tile's pairs, or in a race of the window's
    };

    const Search& search;
    const Workspace<T>& work;
    Shared& shared;
    Team<kWarps>& team;
    Panel<T, Team<kWarps>, Memory>& panel;
    Count next = 0, found = 0; // in pairs met

    // A list that need not be repeatable does not wait for the tiles before.
    __device__ bool races() const { return !search.input.options.repeatable; }

    // The tile's last window is still held once its pairs are counted, and so goes first. Nearly
    // always it is the only one.
    __device__ void take(unsigned task) {
        const Input& input = search.input;
        const Tile tile = Tile::of(input, work, task);
        const unsigned wanted = tile.wanted(input, work);
        const TaskChain chain = {work.ends};
        const bool writes = search.pass != Pass::Count;
        Count pairs = 0;
        unsigned earlier = 0; // windows
        bool is_posted = false;
#pragma unroll 1
        for (bool repeats = false; !repeats || (is_posted && writes && earlier != 0 && !races());
             repeats = true) {
            if (repeats)
                team.sync();
            walk_shells<Reach::HalfShell>(panel, tile.first, wanted, [&](bool is_last_pass) {
                const ShellSource<Panel<T, Team<kWarps>, Memory>, true> source = {panel,
                                                                                  tile.first};
#pragma unroll 1
                for (unsigned first = 0;; first += panel.kWindow) {
                    panel.template sift_window<true>(source, first, true);
                    const RowHits hits = panel.selected_hits();
                    const bool goes_on = first + panel.kWindow < source.total;
                    const bool is_last = is_last_pass && !goes_on;
                    const unsigned held = warp_sum(hits.pairs);
                    if (!repeats) {
                        pairs += held, earlier += !is_last, is_posted = is_last;
                        if (is_last && team.leads() && lane_id() == 0)
                            chain.post(task, pairs);
                        panel.meter.own = team.leads() ? hits.pairs : 0;
                        panel.meter.look();
                    }
                    if (writes && (repeats || is_last || races()))
                        write(hits, !repeats,
                              [&] { return races() ? reserve(held) : chain.before(task, pairs); });
                    if ((repeats && --earlier == 0) || (goes_on && team.any(panel.meter.stopped)))
                        return false;
                    if (!goes_on)
                        return true;
                }
            });
            is_posted &= !repeats;
            if (!repeats && !is_posted && team.thread() == 0)
                chain.post(task, 0);
        }
        found += pairs;
    }

private:
    __device__ Count reserve(unsigned pairs) const {
        return lane_id() == 0 ? atomicAdd(&work.counters->zeroed.reserved, pairs) : 0;
    }

    // A full list's mirror images follow each run.
    template <typename Locate>
    __device__ void write(RowHits hits, bool locates, Locate locate) {
        const Input& input = search.input;
        const auto store = [&](auto has_shifts, int64_t first, unsigned count, bool mirrors) {
            const auto slot_at = [&](int at) {
                const Hit hit = panel.hit(at);
                const Point<T> from = panel.from(hit), to = panel.to(hit);
                const Shift shift = has_shifts.value ? panel.shift(hit) : 0;
                const bool backwards = to.atom < from.atom | to.atom == from.atom & shift < 0;
                return Slot<T>::of(from, to, shift, shared.memory.centres.cell,
                                   backwards != mirrors);
            };
            store_run<kWarps, has_shifts.value>(search.output, shared.turntables[team.rank()],
                                                first, count, slot_at, team.rank());
        };
        panel.queue_hits(
            hits,
            [&](Range entries, unsigned) {
                if (locates && entries.first == 0)
                    next = shared.first;
                int64_t first = own_pairs(input) + (next << input.options.full);
#pragma unroll 1
                for (int mirror = 0; mirror <= input.options.full; ++mirror, first += entries.count)
                    panel.has_shifts ? store(std::true_type{}, first, entries.count, mirror)
                                     : store(std::false_type{}, first, entries.count, mirror);
                next += entries.count;
            },
            [&] {
                if (!locates || !team.leads())
                    return;
                const Count first = locate();
                if (lane_id() == 0)
                    shared.first = first;
            });
    }
};

template <typename T, int kWarps>
__global__ void __launch_bounds__(kWarps* kWarp, blocks_per_sm<T>(kWarps, kWarpsAt96))
    walk_unordered(const __grid_constant__ Search search,
                   const __grid_constant__ Workspace<T> work) {
    __shared__ typename TileWriter<T, kWarps>::Shared shared;
    if (!begins(search))
        return;
    Counters& counters = *work.counters;
    unsigned& taken =
        search.pass == Pass::Count ? counters.zeroed.tiles_counted : counters.zeroed.tiles_written;
    Team<kWarps> team;
    Panel<T, Team<kWarps>, decltype(shared.memory)> panel = {search.input, work, team,
                                                             shared.memory};
    TileWriter<T, kWarps> writer = {search, work, shared, team, panel};
    bool stops = counters.tally.gravest.fault != kNoFault;
#pragma unroll 1
    for (;; stops = panel.meter.stopped) {
        // Every ticket that is taken must be posted.
        const unsigned ticket = threadIdx.x == 0 && !stops ? atomicAdd(&taken, 1) : ~0u;
        team.sync();
        if (threadIdx.x == 0)
            shared.memory.next_task = ticket;
        stops = team.any(stops);
        const unsigned task = shared.memory.next_task;
        if (task < work.tiles && stops && threadIdx.x == 0)
            TaskChain{work.ends}.post(task, 0);
        if (task >= work.tiles || stops)
            break;
        team.take_turn(task);
        writer.take(task);
    }
    if (threadIdx.x == 0 && search.pass != Pass::Fill && writer.found != 0)
        atomicAdd(&counters.tally.pairs, writer.found);
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    finish_walk(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    __shared__ Turntable<T> turntables[kBlockWarps];
    if (!begins(search))
        return;
    const Report report = announce(search, with_mirrors(search.input, work.counters->tally));
    if (search.pass != Pass::Count)
        finish_unordered(search, turntables[warp_in_block()], report);
}

template <typename T, int kWarps>
void launch_unordered(Sequence<T>& sequence) {
    const Search& search = sequence.search;
    constexpr auto kWalk = walk_unordered<T, kWarps>;
    const int64_t tiles = sequence.lay_tiles(kWarps);
    if (search.pass != Pass::Fill)
        sequence.template together<bin_system<T>>(sequence.over(search.input.atoms));
    sequence.launch(
        kWalk, std::min<int64_t>(tiles, sequence.launch.template resident<kWalk, kWarps * kWarp>()),
        kWarps * kWarp, search, sequence.work);
    if (search.pass != Pass::Fill || own_pairs(search.input) != 0)
        sequence.launch(
            finish_walk<T>,
            std::min<int64_t>(sequence.for_padding(kBlockThreads), 4 * search.multiprocessors),
            kBlockThreads, search, sequence.work);
}

} // namespace

template <typename T>
void Sequence<T>::unordered() {
    // Larger teams end sooner, as long as their tiles have lanes to spare.
    input.atoms <= kWarp / 2 * kBusyWarps / kTeamWarps
        ? launch_unordered<T, kTeamWarps>(*this)
        : launch_unordered<T, kHalfShellWarps>(*this);
}

template void Sequence<float>::unordered();
template void Sequence<double>::unordered();

} // namespace tchn
