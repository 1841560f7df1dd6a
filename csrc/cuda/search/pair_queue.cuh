// Deals the hits of a warp's lanes out again, so that each pair has a lane of its own.
#pragma once

#include "cuda/search/half_shell.cuh"

namespace tchn {

// Shifts are counted from the wrap of the tile's first atom, so that most are zero.
template <typename T>
struct QueueMemory {
    static constexpr unsigned kChunks = 2, kPairs = kWarp * 2 * kShellCentres; // any one chunk fits

    Point<T> centres[kShellCentres], partners[kChunks * 2 * kWarp];
    alignas(16) Shift wraps[kShellCentres], shifts[kChunks * 2 * kWarp];
    uint16_t codes[kPairs]; // the partner above the centre
    Turntable<T> turntable;
};

// A copy of the cell that a warp has last needed. A load from global memory would wait behind the
// stores in every round.
struct KnownCell {
    Row rows[3];
    const Grid* grid;

    __device__ void forget() { grid = nullptr; }

    __device__ const Row* of(const Grid& own) {
        if (rarely(grid != &own)) {
            __syncwarp();
            if (lane_id() < 9)
                (&rows[0].x)[lane_id()] = (&own.cell[0].x)[lane_id()];
            if (lane_id() == 0)
                grid = &own;
            __syncwarp();
        }
        return rows;
    }
};

// The two atoms of a lane's chunk, as `plain_site` gives them.
template <typename T>
struct Partners {
    Point<T> points[2];
    Shift image;

    __device__ Partners(const Workspace<T>& work, unsigned first, Shift image)
        : points{plain_site(work, first), plain_site(work, first + 1)}, image(image) {}
};

template <typename T>
struct PairQueue {
    const Search& search;
    const Workspace<T>& work;
    QueueMemory<T>& memory;
    const unsigned tile;  // its first place
    const bool has_wraps; // some atom may have a wrap or an image
    Shift wrap = 0;
    bool centres_are_shifted = false, is_shifted = false;
    unsigned chunks = 0, queued = 0;

    __device__ void open() {
        const unsigned place = min(tile + lane_id() % kShellCentres, search.input.atoms - 1);
        Site<T> site = {plain_site(work, place), 0};
        if (has_wraps) {
            site = whole_site(work, place, site.point), wrap = from_lane(site.wrap, 0);
            is_shifted = centres_are_shifted = __any_sync(kAllLanes, site.wrap != wrap);
        }
        __syncwarp();
        if (lane_id() < kShellCentres)
            memory.centres[lane_id()] = site.point, memory.wraps[lane_id()] = site.wrap - wrap;
    }

    __device__ bool has_room(unsigned hits) const {
        return chunks < memory.kChunks &&
               queued + warp_sum(unsigned(__popc(hits))) <= memory.kPairs;
    }

    __device__ void stage(unsigned first, unsigned hits, const Partners<T>& partners) {
        const unsigned at = 2 * (chunks * kWarp + lane_id());
        memory.partners[at] = partners.points[0], memory.partners[at + 1] = partners.points[1];
        if (!rarely(has_wraps))
            return;
        const Shift common = partners.image + wrap;
        Shift any = 0;
        const bool is_hit[2] = {uint16_t(hits) != 0, hits >> kShellCentres != 0};
        Site<T> sites[2] = {{partners.points[0], common}, {partners.points[1], common}};
#pragma unroll
        for (int k = 0; k < 2; ++k) {
            if (is_hit[k])
                sites[k] = whole_site(work, first + k, partners.points[k]);
        }
#pragma unroll
        for (int k = 0; k < 2; ++k) {
            const Shift shift = common - sites[k].wrap;
            memory.partners[at + k] = sites[k].point, memory.shifts[at + k] = shift, any |= shift;
        }
        is_shifted |= __any_sync(kAllLanes, any != 0);
    }

    // Of the chunk that has just been staged.
    __device__ void enlist(unsigned hits) {
        const unsigned own = __popc(hits), code = (chunks * kWarp + lane_id()) * kWarp;
        uint16_t* codes = memory.codes + (queued + inclusive_sum(own) - own);
        queued += warp_sum(own), ++chunks;
#pragma unroll 1
        for (int most = warp_max(own); most > 0; most -= 4, codes += 4) {
#pragma unroll
            for (int k = 0; k < 4; ++k) {
                const unsigned bit = highest_bit(hits);
                if (hits != 0)
                    codes[k] = code + bit;
                hits &= lowest_bits(bit);
            }
        }
    }

    // The hits of a chunk that a selection keeps.
    __device__ unsigned select(const Chunk& chunk) {
        unsigned* kept = reinterpret_cast<unsigned*>(&memory.turntable);
        const Row* cell = work.grid_at(search.input, tile + chunk.leader).cell;
        kept[lane_id()] = chunk.hits;
        stage(chunk.first, chunk.hits, {work, chunk.first, chunk.image});
        enlist(chunk.hits);
        __syncwarp();
#pragma unroll 1
        for (unsigned done = 0; done < queued; done += kWarp) {
            const unsigned code = memory.codes[min(done + lane_id(), queued - 1)];
            if (!is_selected(search.input, work.exclusions, centre(code), partner(code),
                             is_shifted ? shift(code) : 0, cell))
                atomicAnd(kept + code / kWarp, ~(1u << code % kWarp));
        }
        __syncwarp();
        chunks = queued = 0, is_shifted = centres_are_shifted;
        return kept[lane_id()];
    }

    // Empties the queue into the slots from `next` on, which exists. A full list's mirror images
    // follow each round.
    template <typename Index>
    __device__ void write(unsigned leader, KnownCell& cell, int64_t& next) {
        const unsigned slots = queued << search.input.options.full;
        const unsigned room = min(search.output.slots - next, int64_t{slots});
        __syncwarp();
        if (is_shifted || room != slots)
            write_rounds<Index, false>(next, room,
                                       cell.of(work.grid_at(search.input, tile + leader)));
        else
            write_rounds<Index, true>(next, room, nullptr);
        __syncwarp();
        next += slots, chunks = queued = 0, is_shifted = centres_are_shifted;
    }

private:
    __device__ Point<T> centre(unsigned code) const { return memory.centres[code % kShellCentres]; }
    __device__ Point<T> partner(unsigned code) const {
        return memory.partners[code / kShellCentres];
    }
    __device__ Shift shift(unsigned code) const {
        return memory.shifts[code / kShellCentres] + memory.wraps[code % kShellCentres];
    }

    // `kIsPlain` if the pairs all fit and have no shift, as most do in a large system.
    template <typename Index, bool kIsPlain>
    __device__ void write_rounds(const unsigned first, int room, const Row* cell) const {
        const Output& output = search.output;
        const bool full = search.input.options.full;
        const int lane = lane_id();
        // Shifted so that a lane's slot leads to the first value that it stores of the rows.
        T* const deltas = static_cast<T*>(output.deltas) - 2 * lane;
        int* const shifts = output.shifts - 2 * lane;
        unsigned own = first + lane;
        // The first round is cut short, so that those after it cover whole sectors.
        int left = queued, count = min(left, kWarp - int((first >> full) % kStoreAlignment));
        const uint16_t* codes = memory.codes;
        const bool has_extras = opaque(full || output.shifts);
#pragma unroll 1
        for (; count > 0; codes += count, left -= count, count = min(left, kWarp)) {
            const unsigned code = codes[lane < count ? lane : 0];
            const Point<T> from = centre(code), to = partner(code);
            const Shift laps = !kIsPlain && is_shifted ? shift(code) : 0;
            const bool backwards = to.atom < from.atom | to.atom == from.atom & laps < 0;
            const Slot<T> slot = Slot<T>::of(from, to, laps, cell, backwards);
            int fits, values; // of the round; how far its values go on from this lane's first
            const auto store_rows = [&](auto* rows, auto turned) {
                rows = &reinterpret_cast<decltype(turned)*>(rows)[own].x;
                store_if(values > 0, rows, turned.x);
                store_if(values > kWarp, rows + kWarp, turned.y);
                store_if(values > 2 * kWarp, rows + 2 * kWarp, turned.z);
            };
            const auto store = [&](unsigned i, unsigned j, Vec<T> delta) {
                fits = kIsPlain ? count : min(count, room), values = opaque(3 * fits - lane);
                store_if(lane < fits, static_cast<Index*>(output.pairs) + own, Index{i});
                store_if(lane < fits, static_cast<Index*>(output.seconds) + own, Index{j});
                store_if(lane < fits, static_cast<T*>(output.distances) + own, slot.distance);
                store_rows(deltas, delta);
            };
            const Vec<T> delta = memory.turntable.turn(slot.delta);
            store(slot.i, slot.j, delta);
            if (has_extras) {
                Vec<int> shift = {};
                if (output.shifts) {
                    if (!kIsPlain)
                        shift = memory.turntable.turn(unpack_shift(slot.shift));
                    store_rows(shifts, shift);
                }
                if (full) {
                    own += fits, room -= fits;
                    store(slot.j, slot.i, Vec<T>{} - delta);
                    if (output.shifts)
                        store_rows(shifts, Vec<int>{} - shift);
                }
            }
            own += fits, room -= fits;
        }
    }
};

} // namespace tchn
