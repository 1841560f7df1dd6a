// Sinks that meet the whole shell, so that a warp owns its centres' rows. Lane k serves centre k.
#pragma once

#include "cuda/emit/outcome.cuh"
#include "cuda/search/sinks.cuh"

namespace tchn {

// The rows before they are sorted: each slot's `j`, and its shift unless that is zero.
struct RowKeys {
    static constexpr unsigned kHasShift = 1u << 31;
    Shift* shifts;
    unsigned* atoms;

    __device__ RowKeys(const Output& output, int64_t first)
        : shifts(static_cast<Shift*>(output.row_scratch) + first),
          atoms(reinterpret_cast<unsigned*>(shifts - first + output.slots) + first) {}

    __device__ int atom(unsigned at) const { return atoms[at] & ~kHasShift; }
    __device__ Shift shift(unsigned at) const { return atoms[at] & kHasShift ? shifts[at] : 0; }

    __device__ void set(unsigned at, int atom, Shift shift) const {
        atoms[at] = atom | (shift != 0 ? kHasShift : 0);
        if (shift != 0)
            shifts[at] = shift;
    }
};

__device__ inline int64_t row_start(const Input& input, const Output& output, int atom) {
    return input.format == Format::Matrix ? int64_t{atom} * output.width : output.rows[atom];
}

// A half list keeps the hits that point forwards. An atom meets itself only if self-pairs are
// wanted.
template <typename T>
__device__ inline unsigned in_rows(const Input& input, const Tile<T>& tile, unsigned hits,
                                   int other, Shift shift) {
    for (unsigned rest = input.options.full ? 0 : hits; rest != 0; rest &= rest - 1) {
        const int k = __ffs(rest) - 1, centre = tile.centres.points[k].atom;
        if (other < centre || (other == centre && shift < tile.centres.shifts[k]))
            hits ^= 1u << k;
    }
    return hits;
}

template <typename T>
struct RowCountingSink : SinkBase<T> {
    struct Shared {};
    static constexpr int kPass = 0;
    static constexpr bool kOwnsRows = true;

    Shared& shared;
    unsigned long long found = 0;

    __device__ void add(const Tile<T>& tile, unsigned hits, Point<T> other, Shift shift) {
        found += __popc(transposed(in_rows(this->input, tile, hits, other.atom, shift)));
    }

    __device__ void flush(const Tile<T>& tile) {
        const unsigned length = min(found, (unsigned long long)this->input.options.max_neighbors);
        if (found >= INT32_MAX)
            this->tally().report(FaultKind::CountStopped, kOverExamined);
        if (lane_id() < tile.count) {
            const int atom = tile.centres.points[lane_id()].atom;
            this->work.ranks[atom] = length;
            if (this->input.format == Format::Matrix && length > this->output.width) {
                atomicMin(&this->tally().crowded, atom);
            }
        }
        if (this->input.format == Format::Matrix) {
            const unsigned longest = warp_max(length);
            if (lane_id() == 0)
                atomicMax(&this->tally().counted, longest);
        }
        found = 0;
    }
};

// An entry of a row, in the order that `max_neighbors` keeps.
template <typename T>
struct Entry {
    T distance;
    int atom;
    Shift shift;

    __device__ bool operator<(const Entry& o) const {
        return distance != o.distance ? distance < o.distance
               : atom != o.atom       ? atom < o.atom
                                      : shift < o.shift;
    }

    __device__ Entry of_lane(int lane) const {
        return {from_lane(distance, lane), from_lane(atom, lane), from_lane(shift, lane)};
    }
};

template <typename T>
struct RowFillingSink : SinkBase<T> {
    struct Shared {
        uint2 rows[kWarp]; // each centre's next slot, and the lanes that have a pair for it
    };
    static constexpr int kPass = 1;
    static constexpr bool kOwnsRows = true;

    Shared& shared;
    int64_t start = 0;
    unsigned filled = 0;

    __device__ void open(const Tile<T>& tile) {
        const int atom = tile.centres.points[min(lane_id(), tile.count - 1)].atom;
        start = row_start(this->input, this->output, atom);
        filled = 0;
    }

    __device__ void add(const Tile<T>& tile, unsigned hits, Point<T> other, Shift other_shift) {
        hits = in_rows(this->input, tile, hits, other.atom, other_shift);
        const unsigned of_centre = transposed(hits);
        if (this->input.options.max_neighbors != INT32_MAX) {
            add_nearest(tile, hits, other, other_shift);
        } else {
            // Slots fit 32 bits, by the limit on pairs.
            const RowKeys keys(this->output, 0);
            __syncwarp();
            shared.rows[lane_id()] = {unsigned(start) + filled, of_centre};
            __syncwarp();
            if (tile.shifted || __any_sync(kAllLanes, other_shift != 0)) {
                append<true>(tile, keys, hits, other.atom, other_shift);
            } else {
                append<false>(tile, keys, hits, other.atom, 0);
            }
        }
        filled += __popc(of_centre);
    }

    // A centre at a time, so that each store goes to one row.
    template <bool kShifts>
    __device__ void append(const Tile<T>& tile, RowKeys keys, unsigned hits, int other,
                           Shift shift) {
        const unsigned below = low_bits(lane_id());
#pragma unroll 1
        for (int four = 0; four < tile.count; four += 4, hits >>= 4) {
#pragma unroll
            for (int k = 0; k < 4; ++k) {
                const uint2 row = shared.rows[four + k];
                if (hits >> k & 1) {
                    keys.set(row.x + __popc(row.y & below), other,
                             kShifts ? shift - tile.centres.shifts[four + k] : 0);
                }
            }
        }
    }

    __device__ void add_nearest(const Tile<T>& tile, unsigned hits, Point<T> other,
                                Shift other_shift) {
        const unsigned most = this->input.options.max_neighbors;
        for (unsigned rest = warp_or(hits); rest != 0; rest &= rest - 1) {
            const int k = __ffs(rest) - 1;
            const Shift shift = other_shift - tile.centres.shifts[k];
            const bool hit = hits >> k & 1;
            const int64_t first = from_lane(start, k);
            const unsigned at = from_lane(filled, k) + rank_in(__ballot_sync(kAllLanes, hit));
            const RowKeys keys(this->output, first);
            // The outputs' distances are free until the rows are written.
            T* distances = static_cast<T*>(this->output.distances) + first;
            const Vec<T> delta = pair_delta(tile.centres.points[k].position, other.position, shift,
                                            tile.centres.cell);
            const Entry<T> own = {sqrt(dot(delta, delta)), other.atom, shift};
            if (hit && at < most)
                keys.set(at, other.atom, shift), distances[at] = own.distance;
            keep_nearest(keys, distances, most, own, __ballot_sync(kAllLanes, hit && at >= most));
        }
    }

    // The entries of the `waiting` lanes displace further ones from a full row.
    __device__ void keep_nearest(RowKeys keys, T* distances, unsigned length, Entry<T> own,
                                 unsigned waiting) {
        while (waiting != 0) {
            __syncwarp();
            Entry<T> furthest = {-1, 0, 0};
            unsigned furthest_at = 0;
            for (unsigned at = lane_id(); at < length; at += kWarp) {
                const Entry<T> entry = {distances[at], keys.atom(at), keys.shift(at)};
                if (furthest < entry)
                    furthest = entry, furthest_at = at;
            }
            // Rounding to float keeps order, so only the lanes that tie need a closer look.
            const unsigned rough = __float_as_uint(float(furthest.distance + 1));
            unsigned tied = __ballot_sync(kAllLanes, rough == warp_max(rough));
            Entry<T> worst = {-1, 0, 0};
            unsigned worst_at = 0;
            for (; tied != 0; tied &= tied - 1) {
                const Entry<T> entry = furthest.of_lane(__ffs(tied) - 1);
                const unsigned at = from_lane(furthest_at, __ffs(tied) - 1);
                if (worst < entry)
                    worst = entry, worst_at = at;
            }
            waiting &= __ballot_sync(kAllLanes, own < worst);
            __syncwarp();
            if (lane_id() == __ffs(waiting) - 1) {
                keys.set(worst_at, own.atom, own.shift);
                distances[worst_at] = own.distance;
            }
            waiting &= waiting - 1;
        }
    }
};

} // namespace tchn
