// Deals the hits of a warp's lanes out again, so that each pair is written by a lane of its own.
#pragma once

#include "cuda/search/half_shell.cuh"

namespace tchn {

template <typename T>
struct QueueMemory {
    unsigned codes[kQueuedPairs + 2 * kWarp]; // the partner's place, above the centre's lane
    Turntable<T> turntable;
    static_assert(MAX_ATOMS <= ~0u / kWarp);
    static_assert(kQueuedPairs >= kWarp * kWarp / 2, "half a chunk must fit");
};

// Pairs are written in rounds of 32. A full list's mirror images follow each round.
template <typename T>
struct PairQueue {
    const Search& search;
    const Workspace<T>& work;
    const Grid& grid;
    QueueMemory<T>& memory;
    const unsigned first_centre;
    const bool has_wraps; // some centre or partner may have one
    int64_t next;         // the slot of the first pair queued
    int queued = 0;
    Shift image = 0; // of this lane's queued pairs

    // Nothing stays queued if this `is_end`.
    __device__ void add(Chunk chunk, bool is_end) {
        bool turns = is_end || __any_sync(kAllLanes, chunk.hits != 0 && chunk.image != image);
#pragma unroll 1
        for (bool goes_on = true; goes_on; turns = false) {
            int total = warp_sum(unsigned(__popc(chunk.hits)));
            if (turns || queued + total > kQueuedPairs)
                write(turns);
            image = turns ? chunk.image : image;
            unsigned hits = chunk.hits;
            if (rarely(goes_on = total > kQueuedPairs)) {
                hits &= lowest_bits(kWarp / 2), chunk.hits ^= hits;
                total = warp_sum(unsigned(__popc(hits)));
            }
            enlist(chunk.first, hits);
            queued += total;
        }
    }

private:
    __device__ void enlist(unsigned first, unsigned hits) {
        const unsigned own = __popc(hits), code = first * kWarp + lane_id();
        unsigned* codes = memory.codes + queued + (inclusive_sum(own) - own);
#pragma unroll 1
        for (int most = warp_max(own); most > 0; most -= 4, codes += 4) {
#pragma unroll
            for (int k = 0; k < 4; ++k) {
                const unsigned bit = highest_bit(hits);
                if (hits != 0)
                    codes[k] = code + bit * kWarp;
                hits &= lowest_bits(bit);
            }
        }
    }

    // Unless it is to write `all`, the pairs that do not fill a round stay.
    __device__ void write(bool all) {
        const bool full = search.input.options.full;
        const bool is_plain = !has_wraps && __all_sync(kAllLanes, image == 0);
        int done = 0;
        __syncwarp();
#pragma unroll 1
        for (;;) {
            // A round is cut short, so that those after it cover whole lines.
            const int lead = unsigned(-(next >> full)) % kWarp, left = queued - done;
            const int whole = lead != 0 ? lead * (left >= lead) : left & -kWarp;
            const int count = whole != 0 || !all ? whole : left;
            if (count == 0)
                break;
            const unsigned* codes = memory.codes + done;
            if (!is_plain || count % kWarp != 0 || next + (count << full) > search.output.slots)
                write_any(codes, count);
            else if (search.output.index64)
                write_plain<long long>(codes, count);
            else
                write_plain<int>(codes, count);
            done += count, next += count << full;
        }
        const unsigned kept = memory.codes[min(done + lane_id(), kQueuedPairs + kWarp)];
        __syncwarp();
        memory.codes[lane_id()] = kept, queued -= done;
        __syncwarp();
    }

    __device__ MarkedPair<T> fetch(unsigned code) const {
        return {plain_site(work, first_centre + code % kWarp), plain_site(work, code / kWarp)};
    }

    __device__ void write_any(const unsigned* codes, int count) const {
        const Output& output = search.output;
        int64_t first = next;
#pragma unroll 1
        for (int done = 0; done < count; done += kWarp) {
            const unsigned code = codes[min(done + lane_id(), count - 1)], lane = code % kWarp;
            const auto [from, to, shift] =
                marked_pair(work, first_centre + lane, code / kWarp, from_lane(image, lane));
            const bool backwards = to.atom < from.atom | to.atom == from.atom & shift < 0;
            Slot<T> slot = Slot<T>::of(from, to, shift, grid.cell, backwards);
            const int pairs = min(count - done, kWarp);
#pragma unroll 1
            for (int side = 0; side <= search.input.options.full; ++side, first += pairs) {
                const InRun at = {unsigned(first + lane_id()), 3 * first + lane_id(), lane_id(),
                                  fitting(output, first, pairs)};
                store_round(output, memory.turntable, at, slot, true);
                slot = slot.mirrored();
            }
        }
    }

    // Whole rounds that fit and have no shift, as nearly all do in a large system.
    template <typename Index>
    __device__ void write_plain(const unsigned* codes, int count) const {
        const Output& output = search.output;
        const bool full = search.input.options.full;
        const int64_t own = next + lane_id(), value = 3 * next + lane_id();
        Index* firsts = static_cast<Index*>(output.pairs) + own;
        Index* seconds = static_cast<Index*>(output.seconds) + own;
        T* distances = static_cast<T*>(output.distances) + own;
        T* deltas = static_cast<T*>(output.deltas) + value;
        const auto store = [&](int ahead, unsigned i, unsigned j, T distance, Vec<T> turned) {
            store_out(firsts + ahead, Index(i)), store_out(seconds + ahead, Index(j));
            store_out(distances + ahead, distance);
            store_out(deltas + 3 * ahead, turned.x);
            store_out(deltas + 3 * ahead + kWarp, turned.y);
            store_out(deltas + 3 * ahead + 2 * kWarp, turned.z);
        };
        const int stride = kWarp << full;
        codes += lane_id();
        MarkedPair<T> pair = fetch(*codes);
#pragma unroll 1
        for (int left = count; left > 0; left -= kWarp) {
            const Slot<T> slot =
                Slot<T>::of(pair.from, pair.to, 0, nullptr, pair.to.atom < pair.from.atom);
            // Asked for now, since a load that follows the stores waits behind them.
            if (left > kWarp)
                pair = fetch(*(codes += kWarp));
            const Vec<T> turned = memory.turntable.turn(slot.delta);
            store(0, slot.i, slot.j, slot.distance, turned);
            if (full)
                store(kWarp, slot.j, slot.i, slot.distance, Vec<T>{} - turned);
            firsts += stride, seconds += stride, distances += stride, deltas += 3 * stride;
        }
        if (int* shifts = output.shifts + value; output.shifts) {
#pragma unroll 1
            for (int left = count << full; left > 0; left -= kWarp, shifts += 3 * kWarp)
                store_out(shifts, 0), store_out(shifts + kWarp, 0),
                    store_out(shifts + 2 * kWarp, 0);
        }
    }
};

} // namespace tchn
