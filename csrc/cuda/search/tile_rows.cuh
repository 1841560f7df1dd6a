// The rows of binned atoms, a tile at a time. They are gathered and sorted in shared memory. A row
// that would not fit, or would keep its warp for too long, is deferred.
#pragma once

#include <cstring>

#include "cuda/core/sort.cuh"
#include "cuda/emit/store.cuh"
#include "cuda/search/counting.cuh"
#include "cuda/search/tile.cuh"

namespace tchn {

// A hit in one word, which sorts as its row does: the atom within its system, the rank of its
// image, and whether it has a wrap.
constexpr int kTileKeyBits = 6;

// Lanes k and 16 + k each count half of centre k's candidates.
struct TileRowCounter : Metered {
    static constexpr bool kHalfShell = false, kRanksImages = false;
    struct Fetched {};

    unsigned found = 0, deferred = 0;
    bool gives_up = false;

    __device__ unsigned admit(unsigned members) { return gives_up = false, members; }
    __device__ Fetched fetch(unsigned) const { return {}; }
    __device__ void add(unsigned hits, Fetched, unsigned) {
        found += __popc(transposed_halves(hits));
    }
    __device__ bool goes_on(unsigned candidates) {
        return !(gives_up = candidates > kMostTileCandidates);
    }
    __device__ void close(unsigned members) { deferred |= gives_up ? members : 0; }
};

// One lane's atom of a tile.
struct TileRow {
    int atom;
    bool is_binned;

    template <typename T>
    __device__ TileRow(const Input& input, const Workspace<T>& work, Range atoms) {
        const unsigned place = atoms.first + min(lane_id(), atoms.count - 1);
        is_binned = lane_id() < atoms.count && work.extent_at(input, place).is_binned;
        atom = is_binned ? work.sites[place].atom & ~kWrapped : 0;
    }
};

template <typename T>
__device__ inline void count_tile_rows(const Input& input, const Workspace<T>& work,
                                       TileMemory<T>& memory) {
    Counters::Zeroed& zeroed = work.counters->zeroed;
    TileRowCounter counter = {{{input, *work.counters}}};
    share_tiles(input, work, zeroed.tiles_counted, [&](unsigned, Range atoms, unsigned) {
        const TileRow row(input, work, atoms);
        const unsigned wanted =
            __ballot_sync(kAllLanes, row.is_binned && (!input.tensors.centers ||
                                                       input.tensors.centers[row.atom]));
        const bool defers_all = input.atoms >= 1 << (32 - kTileKeyBits);
        counter.found = 0, counter.deferred = defers_all ? wanted : 0;
        TileWalker<T, TileRowCounter>{input, work, memory, counter, atoms.first}.walk(
            wanted ^ counter.deferred);
        const unsigned found = counter.found + __shfl_xor_sync(kAllLanes, counter.found, kTileSize);
        const unsigned deferred =
            counter.deferred |
            (wanted &
             __ballot_sync(kAllLanes, found > (wants_nearest(input) ? kPickedRow : kTileQueue)));
        const bool is_deferred = deferred >> lane_id() & 1;
        if (row.is_binned)
            work.ends[row.atom] = is_deferred ? kDeferred : min(found, input.options.max_neighbors);
        if (row.is_binned && wants_nearest(input))
            work.members[row.atom] = found;
        if (deferred != 0) {
            const unsigned first = from_lane(
                lane_id() == 0 ? atomicAdd(&zeroed.deferred_rows, __popc(deferred)) : 0, 0);
            if (is_deferred)
                work.table[first + rank_in(deferred)] = atoms.first + lane_id();
        }
        counter.meter.own = row.is_binned && !is_deferred ? found : 0;
        counter.meter.look();
        return !counter.is_stopped();
    });
}

template <typename T>
struct TileRowQueue {
    TileMemory<T> tile;
    alignas(8) unsigned keys[kTileQueue]; // while the nearest are picked, the last hold distances
    Turntable<T> turntable;               // first, a round's keys
};

// Lane k fills centre k's row from its start, and lane 16 + k from its end.
template <typename T>
struct TileRowWriter {
    static constexpr bool kHalfShell = false, kRanksImages = true;
    using Fetched = int;
    // A distance is not negative, so it compares as its bits do.
    using Bits = std::conditional_t<sizeof(T) == 8, Count, unsigned>;
    static constexpr int kKeysBesideDistances = kTileQueue - 2 * kPickedRow;

    const Search& search;
    const Workspace<T>& work;
    TileRowQueue<T>& queue;
    unsigned pairs, first_slot; // of this lane's row; slots fit 32 bits, by the limit on pairs
    unsigned start = 0, cursor = 0, ignored = 0;

    __device__ bool is_stopped() const { return false; }
    __device__ unsigned& examined() { return ignored; }
    __device__ bool goes_on(unsigned) const { return true; }
    __device__ Fetched fetch(unsigned place) const { return work.sites[place].atom; }

    __device__ unsigned admit(unsigned members) {
        const unsigned own = members >> lane_id() & 1 ? pairs : 0, end = inclusive_sum(own);
        const unsigned last = from_lane(end, lane_id() % kTileSize) - 1;
        start = end - own, cursor = lane_id() < kTileSize ? start : last;
        return members &
               __ballot_sync(kAllLanes, end <= (wants_nearest(search.input) ? kKeysBesideDistances
                                                                            : kTileQueue));
    }

    __device__ void add(unsigned hits, int atom, unsigned image) {
        if (!__any_sync(kAllLanes, hits != 0))
            return;
        unsigned* keys = reinterpret_cast<unsigned*>(&queue.turntable);
        keys[lane_id()] = atom << kTileKeyBits | image << 1 | (atom < 0);
        __syncwarp();
        keys += lane_id() & kTileSize;
        const int step = lane_id() < kTileSize ? 1 : -1;
#pragma unroll 1
        for (unsigned own = transposed_halves(hits); own != 0; cursor += step) {
            const int k = 31 - __clz(own);
            own ^= 1u << k;
            queue.keys[cursor] = keys[k];
        }
        __syncwarp();
    }

    __device__ void close(unsigned members) {
#pragma unroll 1
        for (; members != 0; members &= members - 1) {
            const int centre = __ffs(members) - 1;
            unsigned* row = queue.keys + from_lane(start, centre);
            const unsigned length = from_lane(pairs, centre);
            if (search.input.format != Format::Unordered)
                sort_row(row, length);
            const Point<T> from = queue.tile.points[centre];
            const Shift wrap = queue.tile.wraps[centre];
            const auto slot_at = [&](int at) {
                const unsigned key = row[at];
                const Point<T> to = point_of<T>(search.input, key >> kTileKeyBits);
                const Shift shift =
                    queue.tile.images[key >> 1 & 31] + wrap - (key & 1 ? work.wraps[to.atom] : 0);
                return Slot<T>::of(from, to, shift, queue.tile.cell);
            };
            const unsigned wanted = min(length, search.input.options.max_neighbors);
            if (wanted < length) {
                Bits* distances = reinterpret_cast<Bits*>(queue.keys + kKeysBesideDistances);
#pragma unroll 1
                for (unsigned at = lane_id(); at < length; at += kWarp) {
                    const T distance = slot_at(at).distance;
                    memcpy(distances + at, &distance, sizeof(T));
                }
                keep_least(row, distances, length, wanted);
            }
            // With its padding, so that no sector is written twice.
            const int slots = max(int(wanted), search.output.width);
            store_run(search.output, queue.turntable, from_lane(first_slot, centre), slots,
                      [&](int at) {
                          return at < wanted ? slot_at(at)
                                             : Slot<T>::filler(from.atom, search.input.cutoff, 0);
                      });
        }
    }
};

// This also opens and pads the deferred rows.
template <typename T>
__device__ inline void write_tile_rows(const Search& search, const Workspace<T>& work,
                                       TileRowQueue<T>& queue) {
    const Input& input = search.input;
    share_tiles(
        input, work, work.counters->zeroed.tiles_written, [&](unsigned, Range atoms, unsigned) {
            const TileRow row(input, work, atoms);
            const Allotment slots = Allotment::of(work, row.atom);
            const unsigned found =
                wants_nearest(input) && row.is_binned ? work.members[row.atom] : slots.pairs;
            TileRowWriter<T> writer = {search, work, queue, found,
                                       unsigned(slots.open_row(search, row.atom, row.is_binned))};
            const bool is_walked = row.is_binned && !slots.is_deferred && slots.pairs != 0;
            pad_matrix_rows(search, queue.turntable, row.is_binned && !is_walked, row.atom,
                            slots.pairs);
            TileWalker<T, TileRowWriter<T>>{input, work, queue.tile, writer, atoms.first}.walk(
                __ballot_sync(kAllLanes, is_walked));
            return true;
        });
}

} // namespace tchn
