// The search over binned atoms: a warp takes a tile of one bin and walks the shell around it.
#pragma once

#include "cuda/core/launch.cuh"
#include "cuda/emit/outcome.cuh"
#include "cuda/geometry/bins.cuh"
#include "cuda/index/workspace.cuh"
#include "cuda/search/tile.cuh"

namespace tchn {

constexpr unsigned kExaminedPerReport = 1 << 14;

// The occupied ones of up to 32 bins of a shell. Their atoms are numbered in turn as candidates.
struct ShellPart {
    uint64_t keys[kWarp];
    Shift images[kWarp];
    unsigned offsets[kWarp]; // candidate number -> binned atom
};

// The atoms of a tile that share a bin. Several bins can meet in one slot of the table.
struct Group {
    unsigned first; // the tile's first binned atom
    unsigned members;
    uint64_t key;
    int64_t system;
    Shift wrap; // of the first member; all shifts are relative to it
};

struct Candidates {
    unsigned total;   // below 2^32, by the limit on atoms
    unsigned at_home; // how many of the first ones need the rule for the tile's own bin
    unsigned own;     // the tile's first atom, as a candidate
    unsigned start;   // the first in this lane's bin; ~0 if that is empty
};

// `kSimple` promises one system and no test of single pairs, which saves a twentieth of the time.
template <typename T, typename Sink, bool kSimple>
struct Walker {
    struct Shared {
        Centres<T> centres;
        ShellPart shell;
        typename Sink::Shared sink;
    };

    const Input& input;
    const Workspace<T>& work;
    Shared& shared;
    Sink& sink;
    bool metered; // false after a counting pass, which has had the last word
    unsigned examined = 0;

    __device__ bool per_pair() const { return !kSimple && input.per_pair; }
    __device__ int64_t system_of(int atom) const {
        return kSimple ? 0 : tchn::system_of(input, atom);
    }

    // Takes every `parts`-th round of the tile's candidates.
    __device__ void walk_tile(Range range, unsigned part, unsigned parts) {
        const BinnedAtom<T>* own = work.atoms + range.first + min(lane_id(), range.count - 1);
        unsigned rest = low_bits(range.count);
        if (Sink::kOwnsRows && input.tensors.centers) {
            rest &= __ballot_sync(kAllLanes, input.tensors.centers[own->point.atom]);
        }
        while (rest != 0 && !sink.stopped) {
            const BinnedAtom<T> atom = *own;
            const int64_t system = system_of(atom.point.atom);
            const int leader = __ffs(rest) - 1;
            Group group = {range.first, 0, from_lane(atom.key, leader),
                           kSimple ? 0 : from_lane(system, leader), from_lane(atom.wrap, leader)};
            group.members =
                rest & __ballot_sync(kAllLanes, atom.key == group.key && system == group.system);
            rest ^= group.members;

            const Grid& grid = kSimple ? *work.grids : work.grid_of(input, group.system);
            const int half = half_shell_size(grid), shell = Sink::kOwnsRows ? 2 * half - 1 : half;
            // The table is asked first, so that its answer comes while the centres are prepared.
            Lookup lookup = look_up(grid, group, half, 0);
            Tile<T> tile = {shared.centres, grid.length, T(input.per_cutoff)};
            tile.load(group.members, atom.point, group.wrap - atom.wrap, grid.cell);
            sink.open(tile);
            for (int first = 0; !sink.stopped; lookup = look_up(grid, group, half, first)) {
                walk(group, tile, grid.dense, number(group, lookup, first == 0), part, parts);
                if ((first += kWarp) >= shell)
                    break;
            }
            sink.flush(tile);
        }
    }

    struct Lookup {
        Range range;
        uint64_t key;
        Shift image;
    };

    __device__ Lookup look_up(const Grid& grid, const Group& group, int half, int first) const {
        int member = first + lane_id();
        if (member >= (Sink::kOwnsRows ? 2 * half - 1 : half))
            return {};

        if (member >= half)
            member = half - 1 - member;
        const ShellBin around = shell_bin(grid, Bin::from_key(group.key), half, member);
        return {work.table[table_slot(grid, around.bin, group.system, work.table_size)],
                around.bin.key(), around.image + group.wrap};
    }

    __device__ Candidates number(const Group& group, Lookup lookup, bool has_home) {
        // In a half shell a pair within the home bin belongs to its earlier atom.
        const bool halved = has_home && !Sink::kOwnsRows;
        Range range = lookup.range;
        if (halved && lane_id() == 0)
            range = {group.first, range.first + range.count - group.first};
        const unsigned end = inclusive_sum(range.count), start = end - range.count;
        const int place = rank_in(__ballot_sync(kAllLanes, range.count != 0));
        __syncwarp();
        if (range.count != 0) {
            shared.shell.keys[place] = lookup.key;
            shared.shell.images[place] = lookup.image;
            shared.shell.offsets[place] = range.first - start;
        }
        __syncwarp();
        const bool special = halved || (has_home && !input.options.self_pairs);
        return {from_lane(end, kWarp - 1), special ? from_lane(end, 0) : 0,
                Sink::kOwnsRows ? group.first - from_lane(range.first, 0) : 0,
                range.count ? start : ~0u};
    }

    struct Fetched {
        BinnedAtom<T> atom;
        int bin;
    };

    // The lanes that hold bins mark where those start, and each candidate counts the marks below
    // it.
    __device__ Fetched fetch(const Candidates& candidates, unsigned first) const {
        const unsigned marks =
            warp_or(candidates.start - first < kWarp ? 1u << (candidates.start - first) : 0);
        const int earlier = __popc(__ballot_sync(kAllLanes, candidates.start < first));
        const int bin = earlier + __popc(marks << (kWarp - 1 - lane_id())) - 1;
        return {
            work.atoms[shared.shell.offsets[bin] + min(first + lane_id(), candidates.total - 1)],
            bin};
    }

    __device__ void walk(const Group& group, const Tile<T>& tile, bool dense, Candidates candidates,
                         unsigned part, unsigned parts) {
        unsigned first = part * kWarp;
        if (first >= candidates.total)
            return;
        Fetched next = fetch(candidates, first);
#pragma unroll 1
        while (true) {
            const Point<T> other = next.atom.point;
            const unsigned candidate = first + lane_id();
            unsigned allowed = candidate < candidates.total ? tile.all : 0;
            if (first < candidates.at_home) {
                __syncwarp(); // keeps this a branch, which most rounds skip
                const int place = candidate - candidates.own;
                const unsigned earlier = low_bits(__popc(group.members & low_bits(place)));
                const bool is_centre = unsigned(place) < kWarp && group.members >> place & 1;
                if (candidate < candidates.at_home)
                    allowed &= Sink::kOwnsRows ? ~(is_centre ? earlier + 1 : 0) : earlier;
            }
            if (!dense && (next.atom.key != shared.shell.keys[next.bin] ||
                           system_of(other.atom) != group.system)) {
                allowed = 0;
            }
            const Shift shift = shared.shell.images[next.bin] - next.atom.wrap;
            first += parts * kWarp;
            const bool more = first < candidates.total;
            if (more)
                next = fetch(candidates, first);

            const unsigned hits = tile.test(input, per_pair(), other, shift, allowed, examined);
            sink.add(tile, hits, other, shift);
            if (Sink::kOwnsRows && !per_pair())
                examined += __popc(hits);
            if ((Sink::kOwnsRows || per_pair()) && metered)
                meter();
            if (!more || sink.stopped)
                return;
        }
    }

    __device__ void meter() {
        if (!__any_sync(kAllLanes, examined >= kExaminedPerReport))
            return;
        const unsigned total = warp_sum(examined);
        Tally& tally = work.counters->tally;
        examined = 0;
        if (from_lane(lane_id() == 0 && atomicAdd(&tally.examined, total) > MAX_EXAMINED, 0)) {
            tally.report(FaultKind::CountStopped, kOverExamined);
            sink.stopped = true;
        }
    }
};

template <typename T, typename Sink, bool kSimple>
__global__ void __launch_bounds__(kSearchWarps* kWarp, kSearchBlocksPerSm<T>)
    search_bins(const __grid_constant__ Input input, const __grid_constant__ Output output,
                const __grid_constant__ Workspace<T> work, bool metered) {
    __shared__ typename Walker<T, Sink, kSimple>::Shared all_shared[kSearchWarps];
    await_previous_kernel();
    Counters& counters = *work.counters;
    // Rows are filled only if they all fit.
    const bool fills_rows = Sink::kOwnsRows && Sink::kPass == 1;
    const unsigned tiles = counters.binned >> 32, warps = gridDim.x * kSearchWarps;
    if (counters.tally.fault != kNoFault || tiles == 0)
        return;
    if (fills_rows && conclude(input, output, counters.tally, false).fault)
        return;

    const unsigned parts = Sink::kOwnsRows ? 1 : min(max(warps / tiles, 1u), kMaxWarpsPerTile);
    const unsigned tasks = tiles * parts, warp = from_lane(threadIdx.x / kWarp, 0);
    Sink sink{{input, output, work}, all_shared[warp].sink};
    Walker<T, Sink, kSimple> walker{input, work, all_shared[warp], sink, metered};
    for (unsigned task = warp * gridDim.x + blockIdx.x; task < tasks && !sink.stopped;) {
        // Asked for early, so that the atomic's latency hides behind the work.
        unsigned next = 0;
        if (lane_id() == 0 && tasks > warps)
            next = atomicAdd(&counters.next_task[Sink::kPass], 1);
        const unsigned tile = parts == 1 ? task : task / parts;
        walker.walk_tile(work.tiles[tile], task - tile * parts, parts);
        task = warps + from_lane(next, 0);
    }
    sink.close();
}

} // namespace tchn
