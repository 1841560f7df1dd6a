// A warp takes a tile of binned atoms through the forward half of their shell, so that every pair
// is met once. The centres in one line of bins form a group. Each lane tests two candidates at a
// time against all of them.
#pragma once

#include "cuda/core/share.cuh"
#include "cuda/geometry/filter.cuh"
#include "cuda/index/marks.cuh"

namespace tchn {

static_assert(2 * kShellCentres == kWarp, "a word has the hits of two candidates");

// What a lane has found at two places.
struct Chunk {
    unsigned first;
    unsigned hits; // a bit for each centre: with the first place, and then with the next
    Shift image;
    unsigned leader; // the group's first centre
};

// Where a walk can be taken up again.
struct ShellCursor {
    unsigned centres; // of the groups that are not done
    unsigned batch;   // of 32 pieces
    unsigned number;  // of two places in it

    __device__ static ShellCursor start() { return {~0u, 0, 0}; }
};

struct HalfShellMemory {
    struct alignas(16) Piece {
        Vec<float> origin; // added to a scaled mark, it gives the `Local`
        unsigned offset;   // twice the number of a lane's candidates -> place
        Shift image;
        unsigned end, tag;
    };

    // Only `lay_pieces` needs these, so they leave the registers to the tests.
    struct alignas(16) Line {
        Bin home; // the leader's
        int span; // from there to the last member's, along x
        Vec<float> origin;
        float furthest; // the largest square of a centre
        Share share;
    } line;
    float4 terms[kShellCentres];
    Piece pieces[kWarp]; // the occupied ones
};

// What a warp keeps of the latest system that it has met.
struct alignas(16) KnownSystem {
    Table table;
    float wrap_error;
    const Grid* grid;
    unsigned across, pieces; // of a strip, and of the half shell

    __device__ void forget() { table.system.first = ~0u; }

    __device__ void learn(const Input& input, const Grid& own, Range system) {
        const Table laid(input, own, system);
        table = laid, wrap_error = own.wrap_error, grid = &own, across = 2 * own.reach[0] + 1;
        pieces = (laid.strips() / 2 + 1) * (2 * own.reach[0] + 1);
    }
};

// Which piece of a half shell: in which line of bins, and how many runs of bins past the centres'.
// The lines go down in z, so that the tiles with the most images come first.
struct PieceAt {
    int runs, y, z;

    __device__ PieceAt(const KnownSystem& known, unsigned number) {
        static_assert(MAX_IMAGES / 2 + 2 * MAX_IMAGE_SHIFT + kWarp < kQuicklyDivided);
        const int reach = known.table.reach.y, width = 2 * reach + 1;
        const int line = quick_quotient(number, known.across);
        runs = number - line * known.across - known.across / 2;
        z = -quick_quotient(line + reach, width), y = line + z * width;
    }
};

// Which parts of a tile go to the line with these centres. `lines` has a bit for each line's first.
// The slowest warp decides the time, so those to spare go where the centres are.
__device__ inline Range parts_of_line(Range centres, unsigned lines, unsigned parts) {
    const unsigned count = __popc(lines), one_each = min(parts, count);
    const auto spare_before = [&](unsigned centre) {
        return ((parts - one_each) * centre + kShellCentres / 2) / kShellCentres;
    };
    const unsigned spare = spare_before(centres.first);
    return {quick_quotient(__popc(lines & lowest_bits(centres.first)) * one_each, count) + spare,
            1 + spare_before(centres.first + centres.count) - spare};
}

template <typename T, Wraps kWraps = Wraps::ByPlace>
struct HalfShell {
    const Input& input;
    const Workspace<T>& work;
    HalfShellMemory& memory;
    KnownSystem& known;
    const unsigned tile; // its first place
    // Through a shuffle, or the compiler would convert it again in every round.
    const float scale = from_lane(float(input.per_cutoff), 0);
    const Table& table = known.table;
    int flags = 0; // of all marks seen; any image counts as a wrap

    // Calls `take(chunk, cursor)` for each chunk of the share from `at` on, until that returns
    // false. `share()` is asked anew for each group, so that it takes no registers meanwhile.
    template <typename ShareOf, typename Take>
    __device__ void walk(ShareOf share, ShellCursor at, Take take) {
#pragma unroll 1
        for (; at.centres != 0; at.batch = 0) {
            Group group;
            if (!gather(share(), group, at.centres))
                return;
#pragma unroll 1
            for (;; ++at.batch, at.number = 0) {
                // Warps take turns with many batches of pieces, and otherwise each has a part of
                // every piece.
                Share part = memory.line.share;
                unsigned first = at.batch * kWarp;
                if (rarely(known.pieces >= part.parts * kWarp))
                    first = first * part.parts + part.part * kWarp, part = {0, 1};
                if (first >= known.pieces)
                    break;
                const Batch batch = lay_pieces(group, part, first + lane_id());
                if (batch.total == 0)
                    continue;
                Fetched next = fetch(batch, at.number);
#pragma unroll 1
                for (; at.number < batch.total; at.number += kWarp) {
                    const Candidates candidates = view(group, batch, at.number, next);
                    next = fetch(batch, at.number + kWarp);
                    // Keeps the compiler from moving those loads behind the tests.
                    __syncwarp();
                    if (!take(sifted(group, batch, candidates), at))
                        return;
                }
            }
            at.centres ^= group.members;
        }
    }

private:
    struct Group {
        unsigned members, leader;
    };

    // The pieces that a warp has looked up. Their places are numbered in twos.
    struct Batch {
        unsigned start;   // the first number of this lane's piece; ~0 if that is empty
        unsigned at_home; // so many of the first are in the centres' own piece
        unsigned total;
        float tolerance;
        bool is_hashed;
    };

    struct Fetched {
        unsigned piece, place;
        Point<float> marks[2];
    };

    struct Candidates {
        unsigned piece, place, allowed;
        Vec<float> at[2];
    };

    __device__ Vec<float> scaled(Vec<float> mark, Vec<float> origin) const {
        return {fmaf(mark.x, scale, origin.x), fmaf(mark.y, scale, origin.y),
                fmaf(mark.z, scale, origin.z)};
    }

    // Finds the first group among `centres`, and leaves only those that are this warp's to do.
    __device__ bool gather(Share share, Group& group, unsigned& centres) {
        const unsigned lane = lane_id();
        const unsigned place = min(tile + lane % kShellCentres, input.atoms - 1);
        const Bin home = work.homes[place];
        const Point<float> mark = load_mark(work.marks + place);
        if (place < work.prefetch_end && lane < kShellCentres)
            prefetch_far(work.homes + place + kPlacesAhead);
        const Range system = work.extent_at(input, place).atoms();
        bool is_wanted = place == tile + lane && lane < kShellCentres;
        if (rarely(input.tensors.active))
            is_wanted &= is_active(input, mark.atom & ~kWrapped);
        // Warps that share a tile divide its lines first, so that each has but one to look up.
        unsigned line = 0; // its first lane
        Range parts = {0, 1};
        if (share.parts > 1) {
            // Lines that hash alike merely share their warps.
            const Count key = Count{system.first} << 32 | (home.y * 0x9E3779B1u ^ home.z);
            const unsigned alike = __match_any_sync(kAllLanes, key) & lowest_bits(kShellCentres);
            line = __ffs(alike) - 1;
            const unsigned lines = __ballot_sync(kAllLanes, line == lane);
            parts = parts_of_line({line, unsigned(__popc(alike))}, lines, share.parts);
            is_wanted &= share.part - parts.first < parts.count;
        }
        if ((centres &= __ballot_sync(kAllLanes, is_wanted)) == 0)
            return false;

        flags |= mark.atom;
        const unsigned leader = group.leader = __ffs(centres) - 1;
        const bool is_known = table.system.first == from_lane(system.first, leader);
        __syncwarp();
        if (rarely(!is_known) && lane == leader)
            known.learn(input, work.grid_at(input, place), system);
        __syncwarp();
        const Bin first = from_lane(home, leader);
        const Vec<float> origin = from_lane(mark.position, leader);
        bool is_member = centres >> lane & 1 & (system.first == table.system.first) &
                         table.share_line(home, first) & (home.x - first.x < kTileSpan);
        if (share.parts > 1) {
            is_member &= line == from_lane(line, leader);
            share = {share.part - from_lane(parts.first, leader), from_lane(parts.count, leader)};
        }
        group.members = __ballot_sync(kAllLanes, is_member);
        const Vec<float> at = scaled(mark.position, origin * -scale);
        const Local local = {at, fmaf(at.x, at.x, fmaf(at.y, at.y, at.z * at.z))};
        if (lane < kShellCentres)
            memory.terms[lane] = is_member ? local.terms() : float4{0, 0, 0, kFar};
        const float furthest = warp_max(is_member ? local.square : 0);
        if (lane == highest_bit(group.members))
            memory.line = {first, home.x - first.x, origin, furthest, share};
        __syncwarp();
        return true;
    }

    // Each lane looks up the piece with its `number`.
    __device__ Batch lay_pieces(Group group, Share share, unsigned number) {
        const HalfShellMemory::Line line = memory.line;
        const auto [runs, y, z] = PieceAt(known, number);
        const Range run = table.run_around(line.home);
        const int start = runs * int(run.count) - int(run.first);
        const int begin = max(start, -table.reach.x);
        const int end = min(start + int(run.count), line.span + table.reach.x + 1);
        Strip strip(table, line.home, {begin, y, z}, 0);
        // In its own line, an atom meets only those after it.
        const bool is_home = number == known.across / 2;
        strip.bins = number < known.pieces & number >= known.across / 2 ? max(end - begin, 0) : 0;
        Range range = work.atoms_in(table, strip);
        // A later tile's shell lies much like this one's, and the outputs have evicted it.
        if (tile < work.prefetch_end && range.count != 0) {
            const unsigned last = input.atoms - kShellCentres;
            const Point<float>* marks = work.marks + min(range.first + kPlacesAhead, last);
            prefetch_far(marks), prefetch_far(marks + kShellCentres / 2);
            prefetch_far(work.starts + min(table.entry(strip.bin) + kPlacesAhead, last));
        }
        if (const unsigned next = tile + group.leader + 1; is_home)
            range = {next, range.first + range.count - next};
        if (share.parts > 1)
            range = share.roughly_of(range);

        Vec<float> origin = line.origin * -scale;
        float size = max_abs(origin);
        Shift image = 0;
        if (strip.bins != 0 && (strip.laps.x | strip.laps.y | strip.laps.z) != 0) {
            const Grid& grid = *known.grid;
            image = strip.image(grid), flags |= kWrapped;
            const Row moved =
                pair_delta<double>(line.origin.template as<double>(), {}, image, grid.cell);
            origin = (moved * double(scale)).as<float>();
            size = fmaxf(size, max_abs(origin));
        }
        const LaneShare twos((range.count + 1) / 2);
        const unsigned at = rank_in(__ballot_sync(kAllLanes, range.count != 0));
        __syncwarp();
        if (range.count != 0)
            memory.pieces[at] = {origin, range.first - 2 * twos.own.first, image,
                                 range.first + range.count, table.tag(strip.bin)};
        __syncwarp();
        // A candidate that matters is at most a cutoff further out than a centre.
        const float tolerance = centres_tolerance(
            fmaf(warp_max(size) + 1, 0x1p-21f, known.wrap_error), 3 * line.furthest + 3);
        return {range.count != 0 ? twos.own.first : ~0u, warp_max(is_home ? twos.own.count : 0),
                twos.total, tolerance < 0.05f ? tolerance : INFINITY, table.is_hashed};
    }

    __device__ Fetched fetch(const Batch& batch, unsigned first) const {
        const unsigned piece = piece_in_round(batch.start, first);
        const unsigned place =
            memory.pieces[piece].offset + 2 * min(first + lane_id(), batch.total - 1);
        const Point<float>* marks = work.marks + place;
        return {piece, place, {load_mark(marks), load_mark(marks + 1)}};
    }

    __device__ Candidates view(const Group& group, const Batch& batch, unsigned first,
                               const Fetched& fetched) {
        const HalfShellMemory::Piece& piece = memory.pieces[fetched.piece];
        const unsigned place = fetched.place;
        unsigned allowed =
            group.members | (place + 1 < piece.end ? group.members << kShellCentres : 0);
        allowed = first + lane_id() < batch.total ? allowed : 0;
        const auto both = [](unsigned one, unsigned two) { return __byte_perm(one, two, 0x5410); };
        if (first + lane_id() < batch.at_home)
            allowed &= both(lowest_bits(place - tile), lowest_bits(place + 1 - tile));
        if (rarely(batch.is_hashed))
            allowed &= both(-(work.tags[place] == piece.tag), -(work.tags[place + 1] == piece.tag));
        const auto [one, two] = fetched.marks;
        flags |= one.atom | two.atom;
        return {fetched.piece,
                place,
                allowed,
                {scaled(one.position, piece.origin), scaled(two.position, piece.origin)}};
    }

    // Without a finite tolerance, all margins are doubtful.
    __device__ Chunk sifted(const Group& group, const Batch& batch,
                            const Candidates& candidates) const {
        const auto raised = [&](Vec<float> u) {
            return fmaf(u.x, u.x, fmaf(u.y, u.y, fmaf(u.z, u.z, batch.tolerance)));
        };
        const Vec<float> one = candidates.at[0], two = candidates.at[1];
        const float of_one = raised(one), of_two = raised(two);
        unsigned lower = 0, upper = 0, closest = ~0u;
#pragma unroll
        for (int centre = kShellCentres - 1; centre >= 0; --centre) {
            const float4 c = memory.terms[centre];
            const unsigned a = margin_bits(c, one, of_one), b = margin_bits(c, two, of_two);
            lower = __funnelshift_l(a, lower, 1), upper = __funnelshift_l(b, upper, 1);
            closest = __vimin3_u32(closest, a, b);
        }
        Chunk chunk = {candidates.place, (lower | upper << kShellCentres) & candidates.allowed,
                       memory.pieces[candidates.piece].image, group.leader};
        const unsigned doubtful =
            batch.tolerance < INFINITY ? __float_as_uint(2 * batch.tolerance) : ~0u >> 1;
        // The warp gives each doubtful lane's pairs the exact test, a pair a lane.
#pragma unroll 1
        for (unsigned lanes = __ballot_sync(kAllLanes, closest <= doubtful); rarely(lanes != 0);
             lanes &= lanes - 1) {
            const unsigned lane = lane_id(), doubter = __ffs(lanes) - 1;
            const unsigned place = from_lane(chunk.first, doubter) + lane / kShellCentres;
            const Shift image = from_lane(chunk.image, doubter);
            const bool is_allowed = from_lane(candidates.allowed, doubter) >> lane & 1;
            const unsigned hits = __ballot_sync(
                kAllLanes, is_allowed && is_near(tile + lane % kShellCentres, place, image));
            chunk.hits = lane == doubter ? hits : chunk.hits;
        }
        return chunk;
    }

    __device__ bool is_near(unsigned centre, unsigned candidate, Shift image) const {
        const auto site_at = [&](unsigned place) {
            return kWraps == Wraps::ByAtom ? work.unwrap(work.sites[place])
                                           : whole_site(work, place, plain_site(work, place));
        };
        const Site<T> from = site_at(centre), to = site_at(candidate);
        const Vec<T> delta = pair_delta(from.point.position, to.point.position,
                                        image + from.wrap - to.wrap, known.grid->cell);
        return dot(delta, delta) < T(input.threshold);
    }
};

} // namespace tchn
