// The rows of binned atoms, a tile at a time.
#pragma once

#include "cuda/search/deferred.cuh"
#include "cuda/search/sorted_shell.cuh"

namespace tchn {

// One lane's row of a tile.
struct TileRow {
    Tile tile;
    bool exists;
    int atom;

    template <typename T>
    __device__ TileRow(const Input& input, const Workspace<T>& work, unsigned task)
        : tile(Tile::of(input, work, task)), exists(tile.binned >> lane_id() & 1),
          atom(exists ? work.atom_at(tile.first + lane_id()) : 0) {}
};

template <typename T>
struct TileRowCounting {
    PanelMemory<T, ShellMemory, kCountingRounds> panel;
    unsigned of_warps[Team::kWarps][kWarp];
};

template <typename T>
__device__ inline void count_tile_rows(const Input& input, const Workspace<T>& work, Team& team,
                                       TileRowCounting<T>& memory) {
    Panel<T, decltype(memory.panel)> panel = {input, work, team, memory.panel};
    const ShellMemory& shell = memory.panel.shell;
    unsigned& taken = work.counters->zeroed.tiles_counted;
    team.share(work.tiles, taken, memory.panel.next_task, [&](unsigned task) {
        const TileRow row(input, work, task);
        const unsigned first = row.tile.first;
        unsigned found = 0, deferred = 0;
        walk_shells<Reach::WholeShell>(panel, first, row.tile.wanted(input, work), [&] {
            if (!can_sort(shell))
                return void(deferred |= memory.panel.centres.group.members);
            const ShellSource<decltype(panel)> source = {panel, first};
#pragma unroll 1
            for (unsigned at = 0; at < source.total; at += panel.kWindow) {
                const unsigned sifted = panel.sift_window(source, at, input.per_pair);
                if (input.per_pair) {
                    const unsigned selected = panel.selected_hits().pairs;
                    found += team.leads() ? selected : 0;
                    team.sync();
                } else {
                    found += sifted;
                }
            }
        });
        memory.of_warps[team.rank()][lane_id()] = found;
        team.sync();
        if (team.leads()) {
            unsigned pairs = 0;
            for (const auto& of_warp : memory.of_warps)
                pairs += of_warp[lane_id()];
            if (row.exists)
                work.ends[row.atom] = pairs;
            defer_rows(work, first, deferred);
        }
        panel.meter.own = found, panel.meter.look();
        return !panel.meter.stopped;
    });
}

// The warps take a window's rows in turn. `next` is the slot where this lane's row goes on, and
// `padding` follows it.
template <typename Panel, typename T>
__device__ inline void write_window(const Search& search, Panel& panel, Turntable<T>& turntable,
                                    unsigned& next, unsigned padding) {
    const RowHits hits = panel.selected_hits();
    const unsigned length = hits.pairs + padding;
    unsigned waiting =
        __ballot_sync(kAllLanes, length != 0 && lane_id() % Team::kWarps == panel.team.rank());
    panel.queue_hits(hits, [&](Range, unsigned start) {
        const unsigned queued =
            __ballot_sync(kAllLanes, int(start + hits.pairs) <= int(panel.memory.window.kHits));
#pragma unroll 1
        for (; (waiting & queued) != 0; waiting &= waiting - 1) {
            const unsigned centre = __ffs(waiting) - 1;
            const unsigned first = from_lane(start, centre), pairs = from_lane(hits.pairs, centre);
            const Point<T> from = panel.from({centre});
            const auto store = [&](auto has_shifts) {
                const auto slot_at = [&](int at) {
                    if (at >= pairs)
                        return Slot<T>::filler(from.atom, search.input.cutoff, 0);
                    const Hit hit = panel.hit(first + at);
                    return Slot<T>::of(from, panel.to(hit), has_shifts.value ? panel.shift(hit) : 0,
                                       panel.memory.centres.cell);
                };
                store_run<has_shifts.value, false>(search.output, turntable,
                                                   from_lane(next, centre),
                                                   from_lane(length, centre), slot_at);
            };
            panel.has_shifts ? store(std::true_type{}) : store(std::false_type{});
        }
    });
    next += hits.pairs;
}

// The offsets and each pair's first atom follow from the counts alone. They are written in the
// order of the atoms, since the rows of a tile lie scattered, where each store costs far more.
template <typename T>
__device__ inline void open_rows(const Search& search, const Workspace<T>& work, const Team& team,
                                 Range atoms) {
    const Output& output = search.output;
    const unsigned atom = atoms.first + min(lane_id(), atoms.count - 1);
    const bool is_own = lane_id() < atoms.count && work.extent_at(search.input, atom).is_binned;
    const Allotment row = Allotment::of(work, atom);
    const int64_t first = row.open_row(search, atom, is_own && team.leads());
    // A longer row has been deferred, and is written whole.
    const int length = search.input.format == Format::Matrix ? output.width
                       : row.pairs <= kMostSortedCandidates  ? row.pairs
                                                             : 0;
    const unsigned count = is_own ? fitting(output, first, length) : 0;
#pragma unroll 1
    for (unsigned k = atoms.count * team.rank() / Team::kWarps;
         k < atoms.count * (team.rank() + 1) / Team::kWarps; ++k) {
        const unsigned start = from_lane(unsigned(first), k), end = from_lane(count, k);
#pragma unroll 1
        for (unsigned at = lane_id(); at < end; at += kWarp) {
            if (output.index64)
                store_out(static_cast<uint64_t*>(output.pairs) + (start + at),
                          uint64_t{atoms.first + k});
            else
                store_out(static_cast<unsigned*>(output.pairs) + (start + at), atoms.first + k);
        }
    }
}

// This also opens and pads the deferred rows.
template <typename T, typename Memory>
__device__ inline void write_tile_rows(const Search& search, const Workspace<T>& work, Team& team,
                                       Memory& memory, Turntable<T>& turntable) {
    const Input& input = search.input;
    Panel<T, Memory> panel = {input, work, team, memory};
    team.share(work.tiles, work.counters->zeroed.tiles_written, memory.next_task,
               [&](unsigned task) {
                   const TileRow row(input, work, task);
                   const Allotment slots = Allotment::of(work, row.atom);
                   const bool is_own = row.exists && lane_id() % Team::kWarps == team.rank();
                   // Slots fit 32 bits, by the limit on pairs.
                   unsigned next = slots.open_row(search, row.atom, false);
                   const unsigned pairs = row.exists ? slots.pairs : 0, first = row.tile.first;
                   const unsigned wanted = row.tile.wanted(input, work);
                   unsigned padded = 0, deferred = 0;
                   if (wanted == 0)
                       team.sync();
                   walk_shells<Reach::RankedImages>(panel, first, wanted, [&] {
                       const unsigned members = memory.centres.group.members;
                       const bool is_member = members >> lane_id() & 1;
                       if (!can_sort(memory.shell))
                           return void(deferred |= members);
                       if (!__any_sync(kAllLanes, is_member && pairs != 0))
                           return;
                       SortedShellSource<decltype(panel)> source = {panel, first};
#pragma unroll 1
                       for (unsigned at = 0;; at += panel.kWindow) {
                           source.stage(at);
                           panel.sift_window(source, at, true);
                           const bool is_last = at + panel.kWindow >= source.total;
                           // With its padding, so that no sector is written twice.
                           const bool pads = is_last && is_member && input.format == Format::Matrix;
                           write_window(search, panel, turntable, next,
                                        pads ? search.output.width - pairs : 0);
                           if (is_last)
                               return void(padded |= members);
                           team.sync();
                       }
                   });
                   // A count over half shells has not come upon them.
                   if (work.sizes && team.leads())
                       defer_rows(work, first, deferred);
                   pad_matrix_rows(search, turntable, is_own && !(padded >> lane_id() & 1),
                                   row.atom, pairs);
                   open_rows(search, work, team, work.tile(input, task));
                   return true;
               });
}

} // namespace tchn
