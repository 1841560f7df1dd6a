// The candidates of binned atoms. A tile's centres follow each other in bin order. Those in one
// line of bins form a group, whose candidates are the atoms of their common shell.
#pragma once

#include "cuda/core/share.cuh"
#include "cuda/search/panel.cuh"

namespace tchn {

// A lane for each of a strip's pieces, of which a stretch has at most three.
constexpr unsigned kPiecesPerStretch = 3, kStretchesAtOnce = kWarp / kPiecesPerStretch;

// The places of one task, each with a lane. A second group would double a task's time, so where
// lanes are to spare, its ends move on to where a line ends.
struct Tile {
    unsigned first;
    unsigned binned; // a bit for each place

    template <typename T>
    __device__ static Tile of(const Input& input, const Workspace<T>& work, unsigned task) {
        const unsigned size = work.tile_size, spare = min(size, kWarp - size);
        const unsigned place = task * size + lane_id(), own = min(place, input.atoms - 1);
        const bool is_binned = place == own && work.extent_at(input, own).is_binned;
        unsigned begin = 0, end = size;
        if (spare != 0) {
            const Bin home = work.homes[own], before = work.homes[max(own, 1) - 1];
            const unsigned starts = __ballot_sync(
                kAllLanes, is_binned && (place == 0 || home.y != before.y || home.z != before.z));
            begin += max(__ffs(starts & low_bits(spare)), 1) - 1;
            end += max(__ffs(starts >> size & low_bits(spare)), 1) - 1;
        }
        return {task * size + begin,
                (__ballot_sync(kAllLanes, is_binned) & low_bits(end)) >> begin};
    }

    // The places whose pairs are sought.
    template <typename T>
    __device__ unsigned wanted(const Input& input, const Workspace<T>& work) const {
        if (!input.tensors.active && !input.tensors.centers)
            return binned;
        return __ballot_sync(kAllLanes, binned >> lane_id() & 1 &&
                                            is_centre(input, work.atom_at(first + lane_id())));
    }
};

enum class Reach { WholeShell, RankedImages };

// A group's shell, or the start of one with too many images for a warp.
struct ShellMemory {
    struct alignas(16) Piece {
        Shift image;
        unsigned offset; // candidate number -> place
        uint16_t tag, rank;
    };

    Piece pieces[kWarp];    // the occupied ones
    unsigned starts[kWarp]; // the number of each one's first candidate
    Shift images[kWarp];    // by rank
    Vec<float> low, high;   // around the centres
    Range system;
    unsigned total;
    unsigned kept; // by a source that sorts
    bool is_whole;
};

// Where `image` comes among those of `lanes`.
__device__ inline unsigned rank_of(Shift image, unsigned lanes) {
    unsigned rank = 0;
#pragma unroll 1
    for (; lanes != 0; lanes &= lanes - 1) {
        const int lane = __ffs(lanes) - 1;
        const Shift other = from_lane(image, lane);
        rank += other < image || (other == image && lane < lane_id());
    }
    return rank;
}

// One warp finds the first group among `wanted`, and its pieces.
template <Reach kReach, typename T>
__device__ inline void lay_shell(const Input& input, const Workspace<T>& work, Centres<T>& centres,
                                 ShellMemory& shell, unsigned tile, unsigned wanted) {
    const unsigned leader = tile + __ffs(wanted) - 1;
    const unsigned own = wanted >> lane_id() & 1 ? tile + lane_id() : leader;
    const Grid& grid = work.grid_at(input, leader);
    const Bin from = work.homes[leader], home = work.homes[own];
    const Point<T> point = work.sites[own];
    const Table table(input, grid, work.extent_at(input, leader).atoms());
    const bool joins = own - table.system.first < table.system.count &&
                       table.share_line(home, from) && home.x - from.x < kTileSpan;
    const unsigned members = wanted & __ballot_sync(kAllLanes, joins);
    const int length = from_lane(home.x, 31 - __clz(members)) - from.x + 2 * table.reach.x + 1;
    const int stretch = table.reach.x > 1 << table.fine ? 2 << table.fine : length;
    const unsigned stretches = stretch == length ? 1 : Segment::length(length, stretch);
    const unsigned end = table.strips() * stretches, number = lane_id() / kPiecesPerStretch;
    const unsigned line = stretches == 1 ? number : number / stretches;
    const int skipped = (number - line * stretches) * stretch;
    const bool exists = number < end && lane_id() < kStretchesAtOnce * kPiecesPerStretch;
    Strip strip(table, from, table.start_of(line) + Vec<int>{skipped, 0, 0},
                exists ? max(min(stretch, length - skipped), 0) : 0);
#pragma unroll 1
    for (int piece = lane_id() % kPiecesPerStretch; piece >= 0; --piece)
        strip.advance(table);
    const Range range = work.atoms_in(table, strip);
    const Local centre = centres.lay(input, members, work.unwrap(point), grid);
    if (kReach == Reach::RankedImages) {
        const auto most = [](Vec<float> at) {
            return Vec<float>{warp_max(at.x > 0 ? at.x : 0), warp_max(at.y > 0 ? at.y : 0),
                              warp_max(at.z > 0 ? at.z : 0)};
        };
        const Vec<float> low = most(centre.at * -1) * -1, high = most(centre.at);
        if (lane_id() == 0)
            shell.low = low, shell.high = high, shell.kept = 0;
    }
    const unsigned through = inclusive_sum(range.count), start = through - range.count;
    const unsigned occupied = __ballot_sync(kAllLanes, range.count != 0), at = rank_in(occupied);
    const Shift image = strip.image(grid);
    const bool ranks = kReach == Reach::RankedImages && table.repeats_atoms();
    const unsigned rank = ranks ? rank_of(image, occupied) : at;
    if (range.count != 0) {
        shell.pieces[at] = {image, range.first - start, table.tag(strip.bin), uint16_t(rank)};
        shell.starts[at] = start;
        if (kReach == Reach::RankedImages)
            shell.images[rank] = image;
    }
    if (lane_id() >= __popc(occupied))
        shell.starts[lane_id()] = ~0u;
    if (lane_id() == kWarp - 1)
        shell.total = through;
    if (lane_id() == 0)
        shell.system = table.system, shell.is_whole = end <= kStretchesAtOnce;
}

// The shell's atoms as they lie in the bins.
template <typename Panel>
struct ShellSource {
    using T = typename Panel::Real;

    const Panel& panel;
    unsigned tile;
    const ShellMemory& shell = panel.memory.shell;
    unsigned total = shell.total;

    struct Found {
        Point<T> site;
        unsigned place;
        ShellMemory::Piece piece;
        bool belongs; // to the piece, and not just to its entries of the table
    };

    // The warp's lanes ask for a round of numbers.
    __device__ Found find(unsigned number) const {
        const ShellMemory::Piece piece =
            shell.pieces[piece_in_round(shell.starts[lane_id()], number / kWarp * kWarp)];
        const unsigned place = piece.offset + number;
        return {panel.work.sites[place], place, piece, panel.work.tags[place] == piece.tag};
    }

    __device__ Candidate<T> candidate_of(const Found& found) const {
        const Site<T> site = panel.work.unwrap(found.site);
        return {site.point, found.piece.image - site.wrap,
                found.belongs ? panel.memory.centres.group.members : 0};
    }

    __device__ Candidate<T> candidate(unsigned number, unsigned) const {
        const Found found = find(number);
        Candidate<T> candidate = candidate_of(found);
        const unsigned own = found.place - tile;
        if (own < kWarp && !lists_own_image(panel.input, found.piece.image))
            candidate.allowed &= ~(1u << own);
        if (!panel.input.options.full) {
            unsigned later = 0;
#pragma unroll 8
            for (int k = kWarp - 1; k >= 0; --k)
                later = __funnelshift_l(candidate.point.atom - panel.memory.centres.points[k].atom,
                                        later, 1);
            candidate.allowed &= ~later;
        }
        return candidate;
    }

    __device__ unsigned row_mask(unsigned) const { return ~0u; }
};

// Calls `take()` for each group of `wanted`.
template <Reach kReach, typename Panel, typename Take>
__device__ inline void walk_shells(Panel& panel, unsigned tile, unsigned wanted, Take take) {
#pragma unroll 1
    while (wanted != 0) {
        if (panel.team.leads())
            lay_shell<kReach>(panel.input, panel.work, panel.memory.centres, panel.memory.shell,
                              tile, wanted);
        panel.team.sync();
        wanted ^= panel.memory.centres.group.members;
        take();
        if (wanted != 0 && panel.team.any(panel.meter.stopped))
            return;
    }
}

} // namespace tchn
