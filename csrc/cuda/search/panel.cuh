// A team takes a group of up to 32 centres. Each lane tests one candidate against them all, and the
// team keeps a window of such candidates, with a bit for each pair, from which it queues the hits.
//
// A source of candidates has their `total`, the `candidate` for each number, and a `row_mask` for
// each centre and round.
#pragma once

#include "cuda/core/sort.cuh"
#include "cuda/core/team.cuh"
#include "cuda/geometry/filter.cuh"
#include "cuda/search/counting.cuh"

namespace tchn {

template <typename T>
struct Candidate {
    Point<T> point;
    Shift shift;      // a centre adds its wrap
    unsigned allowed; // the centres that it may pair with
};

template <typename T>
struct Centres {
    struct alignas(16) Group {
        Shift wrap; // of the origin
        unsigned members;
        float tolerance;
    };

    float4 terms[kWarp];
    Point<T> points[kWarp], origin;
    Group group;
    Shift wraps[kWarp];
    Row cell[3];
    bool has_wraps;

    // Each lane of one warp gives a centre, or a copy of the first.
    __device__ Local lay(const Input& input, unsigned members, Site<T> site, const Grid& grid) {
        const bool is_member = members >> lane_id() & 1;
        const float error = grid.wrap_error;
        points[lane_id()] = site.point, wraps[lane_id()] = site.wrap;
        if (lane_id() == __ffs(members) - 1)
            origin = site.point, group.wrap = site.wrap;
        if (lane_id() < 9)
            (&cell[0].x)[lane_id()] = (&grid.cell[0].x)[lane_id()];
        __syncwarp();
        const Local own = is_member ? local(input, site.point, -site.wrap) : Local{};
        terms[lane_id()] = is_member ? own.terms() : float4{0, 0, 0, 4 * kFar};
        const float tolerance = centres_tolerance(error, warp_max(own.square));
        const bool any_wraps = __any_sync(kAllLanes, site.wrap != 0);
        if (lane_id() == 0)
            group.members = members, group.tolerance = tolerance, has_wraps = any_wraps;
        return own;
    }

    __device__ Local local(const Input& input, Point<T> to, Shift shift) const {
        return Local::of(input, pair_delta(origin.position, to.position, shift + group.wrap, cell));
    }

    // The centres that have the candidate within the cutoff.
    __device__ unsigned hits(const Input& input, const Candidate<T>& candidate) const {
        const Local own = local(input, candidate.point, candidate.shift);
        return sift(terms, group.members, own, own.tolerance(group.tolerance), candidate.allowed,
                    [&](int centre) {
                        const Vec<T> delta =
                            pair_delta(points[centre].position, candidate.point.position,
                                       candidate.shift + wraps[centre], cell);
                        return dot(delta, delta) < T(input.threshold);
                    });
    }
};

// A queued pair: its candidate's place in the window, above its centre.
struct Hit {
    unsigned code;

    __device__ unsigned centre() const { return code % kWarp; }
    __device__ unsigned candidate() const { return code / kWarp; }
};

template <typename T, int kRounds>
struct Window {
    static constexpr unsigned kSize = kRounds * kWarp, kHits = kSize * 16 / 3 / kWarp * kWarp;
    static_assert(kSize * kWarp <= 1 << 16 && kSize <= kHits, "a hit and a row fit the queue");

    unsigned bits[kSize]; // for each round, each centre's
    struct Held {
        Point<T> points[kSize];
        Shift shifts[kSize];
        uint16_t queue[kHits];
    };
    union {
        Held held;
        Quad keys[sizeof(Held) / sizeof(Quad)]; // of a source that sorts, until it has done so
    };
};

// `Shell` is what the sources keep in shared memory.
template <typename T, typename Shell, int kRounds>
struct PanelMemory {
    Centres<T> centres;
    Shell shell;
    Window<T, kRounds> window;
    unsigned next_task;
};

// Of the centre that has this lane's number.
struct RowHits {
    unsigned pairs;   // in the window
    unsigned earlier; // in the rounds before those that this warp queues
};

template <typename T, typename Memory>
struct Panel {
    using Real = T;
    static constexpr unsigned kWindow = decltype(Memory::window)::kSize;

    const Input& input;
    const Workspace<T>& work;
    Team& team;
    Memory& memory;
    Meter meter = {input, *work.counters};
    unsigned rounds = 0;     // in the window
    bool has_shifts = false; // some pair in it may have one

    // Returns the hits of this lane's centre in this warp's rounds.
    template <typename Source>
    __device__ unsigned sift_window(const Source& source, unsigned first, bool keeps) {
        const unsigned count = min(source.total - first, kWindow);
        rounds = Segment::length(count, kWarp), has_shifts = memory.centres.has_wraps;
        unsigned found = 0;
#pragma unroll 1
        for (unsigned at = team.thread(); at < rounds * kWarp; at += Team::kThreads) {
            Candidate<T> candidate = source.candidate(first + min(at, count - 1), at);
            candidate.allowed = at < count ? candidate.allowed : 0;
            if (keeps) {
                memory.window.held.points[at] = candidate.point;
                memory.window.held.shifts[at] = candidate.shift;
                has_shifts |= candidate.shift != 0;
            }
            const unsigned hits = transposed(memory.centres.hits(input, candidate)) &
                                  source.row_mask(first + at - lane_id());
            if (keeps)
                memory.window.bits[at] = hits;
            found += __popc(hits);
        }
        return found;
    }

    // Follows a `sift_window` that keeps. Each hit gets a lane of its own for the selection.
    __device__ RowHits selected_hits() {
        has_shifts = team.any(has_shifts);
        if (rarely(input.per_pair)) {
            queue_hits(row_hits(), [&](Range entries, unsigned) {
#pragma unroll 1
                for (unsigned at = team.thread(); at < entries.count; at += Team::kThreads)
                    select(hit(at));
            });
            team.sync();
        }
        return row_hits();
    }

    // Queues as many whole rows at a time as fit, and calls `use(entries, start)`, with this
    // lane's row's start in the queue.
    template <typename Use>
    __device__ void queue_hits(RowHits hits, Use use) {
        const unsigned end = inclusive_sum(hits.pairs), total = from_lane(end, kWarp - 1);
        unsigned first = 0;
#pragma unroll 1
        do {
            const bool fits = (end > first || first == 0) && end - first <= memory.window.kHits;
            const unsigned start = end - hits.pairs - first;
            queue_rows(fits, start + hits.earlier);
            const unsigned stop = warp_max(fits ? end : 0);
            team.sync();
            use(Range{first, stop - first}, start);
            if ((first = stop) < total)
                team.sync();
        } while (first < total);
    }

    __device__ Hit hit(unsigned at) const { return {memory.window.held.queue[at]}; }

    __device__ Point<T> from(Hit hit) const { return memory.centres.points[hit.centre()]; }
    __device__ Point<T> to(Hit hit) const { return memory.window.held.points[hit.candidate()]; }

    __device__ Shift shift(Hit hit) const {
        return memory.window.held.shifts[hit.candidate()] + memory.centres.wraps[hit.centre()];
    }

private:
    __device__ unsigned first_round(unsigned rank) const { return rounds * rank / Team::kWarps; }

    __device__ RowHits row_hits() const {
        const auto sum = [&](unsigned round, unsigned end) {
            unsigned pairs = 0;
#pragma unroll 2
            for (; round < end; ++round)
                pairs += __popc(memory.window.bits[round * kWarp + lane_id()]);
            return pairs;
        };
        const unsigned earlier = sum(0, first_round(team.rank()));
        return {earlier + sum(first_round(team.rank()), rounds), earlier};
    }

    __device__ void queue_rows(bool fits, unsigned start) {
        uint16_t* next = memory.window.held.queue + start;
        const unsigned end = fits ? first_round(team.rank() + 1) : 0;
#pragma unroll 1
        for (unsigned round = first_round(team.rank()); round < end; ++round) {
            unsigned bits = memory.window.bits[round * kWarp + lane_id()];
            const unsigned code = round * kWarp * kWarp + lane_id();
            // From the last, since the highest bit is the cheapest to find.
            uint16_t* last = next += __popc(bits);
#pragma unroll 1
            for (; bits != 0; last -= 4) {
#pragma unroll
                for (int k = 1; k <= 4; ++k) {
                    const unsigned place = highest_bit(bits);
                    if (bits != 0)
                        last[-k] = code + place * kWarp;
                    bits &= lowest_bits(place);
                }
            }
        }
        __syncwarp();
    }

    __device__ void select(Hit hit) {
        ++meter.examined;
        if (!is_selected(input, work.exclusions, from(hit), to(hit), has_shifts ? shift(hit) : 0,
                         memory.centres.cell))
            atomicAnd(memory.window.bits + hit.candidate() / kWarp * kWarp + hit.centre(),
                      ~(1u << hit.candidate() % kWarp));
    }
};

} // namespace tchn
