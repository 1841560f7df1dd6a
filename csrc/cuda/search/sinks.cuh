// Where a warp's hits go when their order is free: into a count, or into the outputs.
//
// A sink takes `open` for new centres, `add` for each round of candidates, `flush` before the
// centres change, and `close` at the end. `stopped` turns true once going on is pointless.
#pragma once

#include "cuda/emit/store.cuh"
#include "cuda/index/workspace.cuh"
#include "cuda/search/tile.cuh"

namespace tchn {

template <typename T>
struct SinkBase {
    const Input& input;
    const Output& output;
    const Workspace<T>& work;
    unsigned stopped = false; // a whole register, which is cheaper to test than a bool

    __device__ Tally& tally() const { return work.counters->tally; }
    __device__ void open(const Tile<T>&) {}
    __device__ void flush(const Tile<T>&) {}
    __device__ void close() {}
};

template <typename T>
struct CountingSink : SinkBase<T> {
    struct Shared {};
    static constexpr int kPass = 0;
    static constexpr bool kOwnsRows = false;
    static constexpr unsigned kRoundsPerReport = 256;

    Shared& shared;
    unsigned found = 0, rounds = 0;

    __device__ void add(const Tile<T>&, unsigned hits, Point<T>, Shift) {
        found += __popc(hits);
        if (++rounds == kRoundsPerReport)
            close();
    }

    __device__ void close() {
        const unsigned total = warp_sum(found) << this->input.options.full;
        unsigned long long before = 0;
        if (lane_id() == 0 && total)
            before = atomicAdd(&this->tally().counted, total);
        this->stopped |= from_lane(before, 0) > this->input.stop_count;
        found = rounds = 0;
    }
};

// Queues hits, so that one atomic reserves a long run of slots and every lane then writes one.
template <typename T>
struct WritingSink : SinkBase<T> {
    static constexpr int kPass = 1;
    static constexpr bool kOwnsRows = false;
    static constexpr int kMaxHits = kWarp * kTileSize;
    static constexpr int kCandidateBit = 24;

    struct Shared {
        Point<T> points[kQueuedCandidates];
        Shift shifts[kQueuedCandidates];
        // A candidate above a hit mask whose lowest bit is the centre. Clearing one bit after
        // another is the cheapest way to queue them.
        unsigned codes[kMaxHits];
        T turn[3 * kWarp];
    };

    Shared& shared;
    int candidates = 0, queued = 0;
    unsigned shift_bits = 0; // of the candidates that this lane has queued

    __device__ void add(const Tile<T>& tile, unsigned hits, Point<T> point, Shift shift) {
        const unsigned lanes = __ballot_sync(kAllLanes, hits != 0);
        int own = __popc(hits);
        const int through_own = inclusive_sum(unsigned(own));
        const int total = from_lane(through_own, kWarp - 1);
        if (candidates + __popc(lanes) > kQueuedCandidates || queued + total > kMaxHits)
            flush(tile);
        const int place = candidates + rank_in(lanes);
        if (hits != 0) {
            shared.points[place] = point;
            shared.shifts[place] = shift;
            shift_bits |= unsigned(shift) | unsigned(shift >> 32);
        }
        unsigned code = place << kCandidateBit | hits;
        unsigned* next = shared.codes + queued + through_own - own;
#pragma unroll 1
        for (int most = warp_max(own); most > 0; most -= 4, own -= 4, next += 4) {
#pragma unroll
            for (int k = 0; k < 4; ++k) {
                if (k < own)
                    next[k] = code;
                code &= code - 1;
            }
        }
        candidates += __popc(lanes);
        queued += total;
    }

    __device__ void flush(const Tile<T>& tile) {
        if (queued == 0)
            return;
        const Output& output = this->output;
        const bool full = this->input.options.full;
        unsigned long long reserved = 0;
        if (lane_id() == 0)
            reserved = atomicAdd(&this->tally().reserved, queued << full);
        const bool general =
            __any_sync(kAllLanes, shift_bits != 0) || tile.shifted || output.shifts;
        const int64_t first = from_lane(reserved, 0), room = output.slots - first;
        this->stopped |= first > this->input.stop_count;
        const int count = room >= queued << full        ? queued
                          : output.truncate && room > 0 ? int(room)
                                                        : 0;
        __syncwarp();
#pragma unroll 1
        for (int mirror = 0; mirror <= full && count > 0; ++mirror) {
            const int64_t start = first + mirror * count;
            if (output.index64) {
                general ? write<long long, true>(tile, start, count, mirror)
                        : write<long long, false>(tile, start, count, mirror);
            } else {
                general ? write<int, true>(tile, start, count, mirror)
                        : write<int, false>(tile, start, count, mirror);
            }
        }
        candidates = queued = 0;
        shift_bits = 0;
    }

    // Most tiles meet no shift at all, and skip everything to do with them.
    template <typename Index, bool kShifts>
    __device__ void write(const Tile<T>& tile, int64_t first, int count, bool mirror) {
        const Output& output = this->output;
        const int lane = lane_id(), lead = int(first) & (kStoreAlignment - 1);
        Index* firsts = static_cast<Index*>(output.pairs) + (first - lead + lane);
        Index* seconds = firsts + output.slots;
        T* distances = static_cast<T*>(output.distances) + (first - lead + lane);
        T* deltas = static_cast<T*>(output.deltas) + (3 * (first - lead) + lane);
        // `done` is the round's first slot. Only the rounds at the two ends have idle lanes.
        const auto round = [&](int done, bool whole) {
            const bool active = whole || unsigned(done + lane) < unsigned(count);
            const unsigned code = shared.codes[active ? done + lane : 0];
            const int k = __ffs(code) - 1, place = code >> kCandidateBit;
            const Point<T> centre = tile.centres.points[k], other = shared.points[place];
            const Shift shift = kShifts ? shared.shifts[place] - tile.centres.shifts[k] : 0;
            const Vec<T> delta =
                pair_delta(centre.position, other.position, shift, tile.centres.cell);
            const bool reversed =
                mirror != (other.atom < centre.atom || (other.atom == centre.atom && shift < 0));
            if (active) {
                __stcs(firsts, Index(reversed ? other.atom : centre.atom));
                __stcs(seconds, Index(reversed ? centre.atom : other.atom));
                __stcs(distances, sqrt(dot(delta, delta)));
            }
            store_rows(deltas, 3 * done + lane, 3 * count, whole, oriented(delta, reversed));
            if (kShifts && output.shifts) {
                store_rows(output.shifts + 3 * (first + done) + lane, 3 * done + lane, 3 * count,
                           whole, unpack_shift(reversed ? -shift : shift));
            }
            firsts += kWarp, seconds += kWarp, distances += kWarp, deltas += 3 * kWarp;
        };
#pragma unroll 1
        for (int done = -lead; done < count;) {
            round(done, false);
            done += kWarp;
#pragma unroll 1
            for (; !kShifts && done + kWarp <= count; done += kWarp)
                round(done, true);
        }
    }

    // Turns one row a lane through shared memory, so that each store is contiguous. This lane's
    // first value goes to `target`, and is number `own` of the run's `values`.
    template <typename U>
    __device__ void store_rows(U* target, int own, int values, bool whole, Vec<U> row) {
        U* turn = reinterpret_cast<U*>(shared.turn);
        reinterpret_cast<Vec<U>*>(turn)[lane_id()] = row;
        __syncwarp();
        const U turned[3] = {turn[lane_id()], turn[lane_id() + kWarp], turn[lane_id() + 2 * kWarp]};
        __syncwarp();
#pragma unroll
        for (int k = 0; k < 3; ++k) {
            if (whole || unsigned(own + k * kWarp) < unsigned(values))
                __stcs(target + k * kWarp, turned[k]);
        }
    }
};

} // namespace tchn
