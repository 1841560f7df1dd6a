// A warp takes a tile: a few atoms that follow each other in bin order. Those in one line of bins
// form a group. The group's centres stay in shared memory, and each lane tests one candidate of
// their common shell against them all.
#pragma once

#include "cuda/index/workspace.cuh"

namespace tchn {

template <typename T>
struct TileMemory {
    struct alignas(16) Piece {
        unsigned offset; // candidate number -> place
        unsigned image;  // in `images`
        float tolerance;
    };

    float4 terms[kTileSize];
    Point<T> points[kTileSize];
    Shift wraps[kTileSize];
    Mark origins[kWarp]; // of each occupied piece
    Piece pieces[kWarp];
    Shift images[kWarp];
    Row cell[3];
};

// A lane for each of a strip's pieces, of which a stretch has at most three.
constexpr unsigned kPiecesPerStretch = 3, kStretchesAtOnce = kWarp / kPiecesPerStretch;

// With `Sink::kHalfShell` every pair is met once, and otherwise from both its atoms.
//
// A sink is asked to `admit` a group, or the start of one. It may `fetch` something for each
// candidate, gets each round's hits in `add`, and can end the walk in `goes_on`.
template <typename T, typename Sink>
struct TileWalker {
    const Input& input;
    const Workspace<T>& work;
    TileMemory<T>& memory;
    Sink& sink;
    unsigned first;       // the place of the tile's first atom
    unsigned part = 0;    // of `work.parts`, which take the rounds of candidates in turn
    unsigned members = 0; // a bit for each centre of the group
    float scale = 0;      // the centres' largest square, from the group's origin

    __device__ void walk(unsigned wanted) {
#pragma unroll 1
        for (; wanted != 0 && !sink.is_stopped(); wanted ^= members)
            walk_group(wanted);
    }

private:
    __device__ void walk_group(unsigned wanted) {
        const unsigned leader = first + __ffs(wanted) - 1;
        const unsigned own = wanted >> lane_id() & 1 ? first + lane_id() : leader;
        const Grid& grid = work.grid_at(input, leader);
        const Bin from = work.homes[leader], home = work.homes[own];
        const Mark origin = work.marks[leader], mark = work.marks[own];
        const Site<T> site = work.site(own);
        const Table table(input, grid, work.extent_at(input, leader).atoms());
        const bool joins = own - table.system.first < table.system.count && home.y == from.y &&
                           home.z == from.z &&
                           (table.is_hashed ? (home.x ^ from.x) >> table.chunk_bits == 0
                                            : home.x - from.x < kTileSpan);
        members = sink.admit(wanted & __ballot_sync(kAllLanes, joins));
        const bool is_member = members >> lane_id() & 1;
        const Local centre = Local::of(is_member ? mark : origin, origin);
        __syncwarp();
        if (lane_id() < kTileSize) {
            memory.terms[lane_id()] = is_member ? centre.terms() : float4{0, 0, 0, kFar};
            memory.points[lane_id()] = site.point, memory.wraps[lane_id()] = site.wrap;
        }
        if (lane_id() < 9)
            (&memory.cell[0].x)[lane_id()] = (&grid.cell[0].x)[lane_id()];
        scale = warp_max(centre.square);
        const float error = 2 * warp_max(mark_error(is_member ? mark : origin)) + grid.wrap_error;
        const int span = from_lane(home.x, 31 - __clz(members)) - from.x;

        // Only a shell of many images has more than one stretch to a strip, or more than one pass.
        const int length = span + 2 * table.reach.x + 1;
        const int stretch = table.reach.x > 1 << table.fine ? 2 << table.fine : length;
        const unsigned stretches = stretch == length ? 1 : Segment::length(length, stretch);
        const unsigned middle = table.strips() / 2, end = table.strips() * stretches;
        const unsigned begin = Sink::kHalfShell ? middle * stretches : 0;
#pragma unroll 1
        for (unsigned pass = begin; pass < end; pass += kStretchesAtOnce) {
            const unsigned number = min(pass + lane_id() / kPiecesPerStretch, end - 1);
            const unsigned line = stretches == 1 ? number : number / stretches;
            const bool is_home = Sink::kHalfShell && line == middle;
            const int skipped =
                (number - line * stretches) * stretch + (is_home ? table.reach.x : 0);
            const bool exists = lane_id() < min(end - pass, kStretchesAtOnce) * kPiecesPerStretch;
            Strip strip(table, from, table.start_of(line) + Vec<int>{skipped, 0, 0},
                        exists ? max(min(stretch, length - skipped), 0) : 0);
#pragma unroll 1
            for (int piece = lane_id() % kPiecesPerStretch; piece >= 0; --piece)
                strip.advance(table);
            Range range = work.atoms_in(table, strip);
            // Within the first piece, a pair belongs to its earlier atom.
            const bool halves = Sink::kHalfShell && pass == begin;
            if (halves && lane_id() == 0)
                range = {leader, range.first + range.count - leader};
            const unsigned through = inclusive_sum(range.count), start = through - range.count;
            const unsigned total = from_lane(through, kWarp - 1);
            if (!sink.goes_on(end - begin > kStretchesAtOnce ? ~0u : total))
                break;
            Mark aimed = origin;
            float piece_error = error;
            const Shift image = strip.aim(grid, table, aimed, piece_error);
            const unsigned occupied = __ballot_sync(kAllLanes, range.count != 0);
            const unsigned at = rank_in(occupied);
            const unsigned rank =
                Sink::kRanksImages && table.repeats_atoms() ? rank_of(image, occupied) : at;
            __syncwarp();
            if (range.count != 0) {
                memory.origins[at] = aimed, memory.images[rank] = image;
                memory.pieces[at] = {range.first - start, rank, tile_tolerance(piece_error, scale)};
            }
            __syncwarp();
            if (total > part * kWarp)
                walk_candidates(range.count != 0 ? start : ~0u, total,
                                halves ? from_lane(through, 0) : 0);
        }
        sink.close(members);
    }

    __device__ static unsigned rank_of(Shift image, unsigned lanes) {
        unsigned rank = 0;
#pragma unroll 1
        for (; lanes != 0; lanes &= lanes - 1) {
            const int lane = __ffs(lanes) - 1;
            const Shift other = from_lane(image, lane);
            rank += other < image || (other == image && lane < lane_id());
        }
        return rank;
    }

    struct Candidate {
        Mark mark;
        typename Sink::Fetched fetched;
        unsigned place, piece;
    };

    // The lanes that hold pieces mark where those start, and each candidate counts the marks below
    // it.
    __device__ Candidate fetch(unsigned start, unsigned total, unsigned round) const {
        const unsigned starts = warp_or(start - round < kWarp ? 1u << (start - round) : 0);
        const unsigned piece = __popc(__ballot_sync(kAllLanes, start < round)) +
                               __popc(starts << (kWarp - 1 - lane_id())) - 1;
        const unsigned place = memory.pieces[piece].offset + min(round + lane_id(), total - 1);
        return {work.marks[place], sink.fetch(place), place, piece};
    }

    // `start` is the number of the first candidate in this lane's piece.
    __device__ void walk_candidates(unsigned start, unsigned total, unsigned halved) {
        Candidate next = fetch(start, total, part * kWarp);
#pragma unroll 1
        for (unsigned round = part * kWarp, done = 1;; ++done) {
            const Candidate own = next;
            const Mark origin = memory.origins[own.piece];
            const auto piece = memory.pieces[own.piece];
            const Local local = Local::of(own.mark, origin);
            unsigned allowed = round + lane_id() < total & own.mark.w == origin.w ? members : 0;
            const unsigned within = own.place - first;
            if (Sink::kHalfShell && round + lane_id() < halved)
                allowed &= low_bits(within);
            if (!Sink::kHalfShell && within < kTileSize &&
                !lists_own_image(input, memory.images[piece.image]))
                allowed &= ~(1u << within);
            const bool is_last = (round += work.parts * kWarp) >= total;
            if (!is_last)
                next = fetch(start, total, round);
            const Verdict verdict = sift(memory.terms, members, local, piece.tolerance);
            unsigned hits = verdict.hits & allowed;
            const bool tests_all = input.per_pair | (!Sink::kHalfShell & !input.options.full);
            if (const unsigned retested = tests_all ? hits : hits & verdict.doubts)
                hits ^= retested ^
                        retest(retested, verdict.doubts, own.place, memory.images[piece.image]);
            sink.add(hits, own.fetched, piece.image);
            if (is_last || (done % kWarp == 0 && !sink.goes_on(total)))
                return;
        }
    }

    __device__ unsigned retest(unsigned hits, unsigned doubts, unsigned place, Shift image) {
        const Site<T> other = work.site(place);
        return keep_bits(hits, [&](int k) {
            const Point<T> centre = memory.points[k];
            if (!Sink::kHalfShell && !input.options.full && other.point.atom < centre.atom)
                return false;
            return (!(doubts >> k & 1) && !input.per_pair) ||
                   is_listed(input, centre, other.point, image + memory.wraps[k] - other.wrap,
                             memory.cell, sink.examined());
        });
    }
};

// Hands a kernel's tasks to its warps, as they come free: `take(task, its tile's places, its
// part)`.
template <typename T, typename Take>
__device__ inline void share_tiles(const Input& input, const Workspace<T>& work, unsigned& taken,
                                   Take take) {
    const unsigned tasks = Segment::length(input.atoms, work.tile_size) * work.parts,
                   warps = grid_threads() / kWarp;
#pragma unroll 1
    for (unsigned task = warp_in_block() * gridDim.x + blockIdx.x; task < tasks;) {
        // Asked for early, so that the atomic's latency hides behind the work.
        const unsigned next = lane_id() == 0 && tasks > warps ? atomicAdd(&taken, 1) : 0;
        const unsigned tile = work.parts == 1 ? task : task / work.parts,
                       first = tile * work.tile_size;
        if (!take(task, Range{first, min(work.tile_size, input.atoms - first)},
                  task - tile * work.parts))
            return;
        task = warps + from_lane(next, 0);
    }
}

} // namespace tchn
