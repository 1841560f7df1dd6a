// The second half of the sort by bin: a block gathers one bucket's atoms from all the stretches,
// sorts them on chip, and gives them their places.
#pragma once

#include "cuda/index/marks.cuh"
#include "cuda/index/spread.cuh"

namespace tchn {

// More atoms than this in one bin are past the limit on pairs, so their order no longer matters.
constexpr unsigned kMostOrdered = 1 << 19;

// `layout_at(place)` gives the grid and the table of a binned system.
template <typename T, typename LayoutAt>
struct BucketSort {
    static constexpr unsigned kRound = kAtomsAtOnce * kBlockThreads;

    const Input& input;
    const Workspace<T>& work;
    const LayoutAt layout_at;
    const unsigned bucket;
    const Buckets& buckets = work.buckets;
    const unsigned first_entry = bucket * buckets.width();
    const unsigned entries = min(buckets.width(), input.atoms - first_entry);
    // The members are numbered stretch by stretch. Each stretch has a first number, and an offset
    // from its numbers to its members.
    unsigned *const firsts = bucket_words(), *const sources = firsts + buckets.runs;
    // Of each entry's places, once all have arrived. The word before them is zero.
    unsigned* const ends = firsts + Buckets::kLeadingWords + 1;
    Range places;
    unsigned* arrivals; // the atoms, by entry

    __device__ void run() {
#pragma unroll 1
        for (unsigned word = threadIdx.x; word <= entries; word += kBlockThreads)
            (ends - 1)[word] = 0;
        __shared__ Range found;
        if (warp_in_block() == 0)
            find_runs(found);
        __syncthreads();
        places = found;
        arrivals = ends + entries;
        if (arrivals - firsts + places.count > buckets.settling_words)
            arrivals = work.arrivals + places.first;

        Member members[kAtomsAtOnce];
        const auto each_member = [&](bool loads, auto take) {
#pragma unroll 1
            for (unsigned first = 0; first < places.count; first += kRound) {
                if (loads)
                    load(first + threadIdx.x, members);
#pragma unroll
                for (unsigned k = 0; k < kAtomsAtOnce; ++k) {
                    if (first + threadIdx.x + k * kBlockThreads < places.count)
                        take(members[k]);
                }
                // Keeps the rounds in order, which `rank_of` counts on.
                __syncthreads();
            }
        };
        each_member(true, [&](Member member) { atomicAdd(ends + member.entry, 1); });
        start_counters(ends, entries, work.starts + first_entry, places.first);
        each_member(places.count > kRound, [&](Member member) {
            arrivals[atomicAdd(ends + member.entry, 1)] = member.atom;
        });
        settle();
        __syncthreads();
#pragma unroll 1
        for (unsigned at = threadIdx.x; work.sizes && at < places.count; at += kBlockThreads)
            work.sizes[places.first + at] = 0;
    }

private:
    struct Member {
        unsigned atom, entry;
    };

    // For one warp. All that comes before the bucket in a stretch also comes before it in the end.
    __device__ void find_runs(Range& found) const {
        constexpr int kAtOnce = 4;
        unsigned earlier = 0, total = 0;
#pragma unroll 1
        for (unsigned first = kAtOnce * lane_id(); first - kAtOnce * lane_id() < buckets.runs;
             first += kAtOnce * kWarp) {
            unsigned begins[kAtOnce], counts[kAtOnce], own = 0;
#pragma unroll
            for (unsigned k = 0; k < kAtOnce; ++k) {
                const unsigned stretch = min(first + k, buckets.stretches - 1);
                const unsigned* offset = work.offsets + (stretch * (buckets.count + 1) + bucket);
                const unsigned begin = offset[0], end = offset[1];
                begins[k] = stretch == first + k ? begin : 0;
                counts[k] = stretch == first + k ? end - begin : 0;
                earlier += begins[k], own += counts[k];
            }
            const unsigned through = total + inclusive_sum(own);
#pragma unroll
            for (unsigned k = 0, number = through - own; k < kAtOnce; number += counts[k++]) {
                firsts[first + k] = number;
                sources[first + k] = (first + k) * buckets.stretch + begins[k] - number;
            }
            total = from_lane(through, kWarp - 1);
        }
        if (earlier = warp_sum(earlier); lane_id() == 0)
            found = {earlier, total};
    }

    // The searches for their stretches go on side by side.
    __device__ void load(unsigned first, Member* members) const {
        const auto number = [&](int k) { return min(first + k * kBlockThreads, places.count - 1); };
        unsigned stretches[kAtomsAtOnce] = {};
#pragma unroll 1
        for (unsigned step = buckets.runs / 2; step > 0; step /= 2) {
#pragma unroll
            for (int k = 0; k < kAtomsAtOnce; ++k)
                stretches[k] += firsts[stretches[k] + step] <= number(k) ? step : 0;
        }
#pragma unroll
        for (int k = 0; k < kAtomsAtOnce; ++k) {
            const unsigned word = work.members[sources[stretches[k]] + number(k)];
            members[k] = {stretches[k] * buckets.stretch + (word >> Buckets::kEntryBits),
                          word % (1 << Buckets::kEntryBits)};
        }
    }

    // Atoms arrive stretch by stretch and round by round, so only those nearby can be out of order.
    __device__ unsigned rank_of(unsigned atom, unsigned arrival, unsigned begin,
                                unsigned end) const {
        const unsigned reach = buckets.stretch + 2 * kRound;
        begin = max(begin + reach, arrival) - reach, end = min(end, arrival + reach);
        unsigned rank = begin;
#pragma unroll 4
        for (unsigned other = begin; other < end; ++other)
            rank += arrivals[other] < atom;
        return rank;
    }

    __device__ void settle() const {
        static_assert(kBlockWarps * sizeof(Turntable<T>) <=
                      Buckets::kLeadingWords * sizeof(unsigned));
        // The runs are no longer needed.
        Turntable<T>* turntables = reinterpret_cast<Turntable<T>*>(firsts);
        const unsigned warp = warp_in_block(), last = places.count - 1;
        if (warp * kWarp >= places.count)
            return;
        // A load takes a turn for each line that it touches, so three lanes share an atom.
        const auto fetch = [&](unsigned first) {
            const auto value = [&](unsigned number) {
                const unsigned atom = arrivals[min(first + number / 3, last)];
                return static_cast<const T*>(input.tensors.positions)[3 * atom + number % 3];
            };
            return Vec<T>{value(lane_id()), value(lane_id() + kWarp), value(lane_id() + 2 * kWarp)};
        };
        Vec<T> next = fetch(warp * kWarp);
#pragma unroll 1
        for (unsigned first = warp * kWarp; first < places.count; first += kBlockThreads) {
            const unsigned arrival = first + lane_id();
            const Point<T> point = {turntables[warp].turn_back(next),
                                    int(arrivals[min(arrival, last)])};
            if (first + kBlockThreads < places.count)
                next = fetch(first + kBlockThreads);
            if (arrival <= last && work.extent_at(input, places.first + arrival).is_binned)
                place_arrival(point, arrival);
        }
    }

    // An unordered list follows the order within the bins, which is then made that of the atoms.
    // Otherwise it is left to the race of their arrivals.
    __device__ void place_arrival(Point<T> point, unsigned arrival) const {
        const auto& [grid, table] = layout_at(places.first + arrival);
        const bool active = is_active(input, point.atom);
        const Place place =
            active ? locate(grid, point.position.template as<double>(), table.fine) : Place{};
        const unsigned entry = active ? table.entry(place.bin) : table.spare_entry(point.atom);
        const unsigned* end = ends + (entry - first_entry);
        // A faulty atom has arrived elsewhere.
        if (entry - first_entry >= entries || arrival - end[-1] >= end[0] - end[-1])
            return;
        const bool orders = input.format == Format::Unordered && end[0] - end[-1] <= kMostOrdered;
        const unsigned at =
            places.first + (orders ? rank_of(point.atom, arrival, end[-1], end[0]) : arrival);
        store_site(work, grid, at, point, place, active);
        work.homes[at] = place.bin;
        if (table.is_hashed || !work.is_halved)
            work.tags[at] = table.tag(place.bin);
    }
};

} // namespace tchn
