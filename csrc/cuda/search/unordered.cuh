// An unordered list of one large system. Each tile meets the forward half of its shell, and writes
// its pairs in one run. A full list's mirror images follow the whole half list.
#pragma once

#include "cuda/emit/store.cuh"
#include "cuda/index/binning.cuh"
#include "cuda/search/counting.cuh"
#include "cuda/search/tile.cuh"

namespace tchn {

struct HalfShellCounter : Metered {
    static constexpr bool kHalfShell = true, kRanksImages = false;
    struct Fetched {};

    __device__ unsigned admit(unsigned members) const { return members; }
    __device__ Fetched fetch(unsigned) const { return {}; }
    __device__ void add(unsigned hits, Fetched, unsigned) { meter.own += __popc(hits); }
    __device__ bool goes_on(unsigned) { return meter.look(), !meter.stopped; }
    __device__ void close(unsigned) const {}
};

template <typename T>
struct HalfShellQueue {
    static constexpr int kMostHits = kWarp * kTileSize;

    TileMemory<T> tile;
    Point<T> points[kQueuedCandidates];
    Shift shifts[kQueuedCandidates];
    // A candidate above a mask whose lowest bit is the centre. Clearing one bit after another is
    // the cheapest way to queue them.
    unsigned hits[kMostHits];
    Turntable<T> turntable;
};

// Unless it is `kCounted`, the list need not be repeatable, and warps race for their slots.
template <typename T, bool kCounted>
struct HalfShellWriter : Metered {
    static constexpr bool kHalfShell = true, kRanksImages = false;
    using Fetched = Point<T>;

    const Search& search;
    const Workspace<T>& work;
    HalfShellQueue<T>& queue;
    unsigned to_mirror; // slots from a pair to its mirror image
    int64_t next = 0;
    int candidates = 0, queued = 0;

    __device__ unsigned admit(unsigned members) const { return members; }
    __device__ Fetched fetch(unsigned place) const { return work.sites[place]; }
    __device__ bool is_stopped() const { return !kCounted && meter.stopped; }
    __device__ bool goes_on(unsigned) { return kCounted || (meter.look(), !meter.stopped); }

    __device__ void add(unsigned hits, Point<T> point, unsigned image) {
        const unsigned lanes = __ballot_sync(kAllLanes, hits != 0);
        if (lanes == 0)
            return;
        int own = __popc(hits);
        const int through = inclusive_sum(unsigned(own)), total = from_lane(through, kWarp - 1);
        if (!kCounted)
            meter.own += own;
        if (candidates + __popc(lanes) > kQueuedCandidates || queued + total > queue.kMostHits)
            close(0);
        const int candidate = candidates + rank_in(lanes);
        if (hits != 0) {
            const Site<T> site = work.unwrap(point);
            queue.points[candidate] = site.point;
            queue.shifts[candidate] = queue.tile.images[image] - site.wrap;
        }
        unsigned code = candidate << kTileSize | hits;
        unsigned* place = queue.hits + queued + through - own;
#pragma unroll 1
        for (int most = warp_max(unsigned(own)); most > 0; most -= 4, own -= 4, place += 4) {
#pragma unroll
            for (int k = 0; k < 4; ++k) {
                if (k < own)
                    place[k] = code;
                code &= code - 1;
            }
        }
        candidates += __popc(lanes), queued += total;
    }

    __device__ void close(unsigned) {
        const Input& input = search.input;
        if (queued == 0)
            return;
        if (!kCounted) {
            const Count slots = queued << input.options.full;
            next = from_lane(lane_id() == 0 ? atomicAdd(&work.counters->zeroed.reserved, slots) : 0,
                             0);
            next += input.options.self_pairs ? input.atoms : 0, to_mirror = queued;
        }
        __syncwarp();
#pragma unroll 1
        for (int mirror = 0; mirror <= input.options.full; ++mirror) {
            store_run(search.output, queue.turntable, next + (mirror ? to_mirror : 0), queued,
                      [&](int at) {
                          const unsigned code = queue.hits[at], centre = __ffs(code) - 1;
                          const Point<T> from = queue.tile.points[centre],
                                         to = queue.points[code >> kTileSize];
                          const Shift shift =
                              queue.shifts[code >> kTileSize] + queue.tile.wraps[centre];
                          const bool backwards =
                              to.atom < from.atom | to.atom == from.atom & shift < 0;
                          return Slot<T>::of(from, to, shift, queue.tile.cell, backwards != mirror);
                      });
        }
        __syncwarp();
        next += queued, candidates = queued = 0;
    }
};

__host__ __device__ inline bool races(const Search& search) {
    return search.pass == Pass::Whole && !search.input.options.repeatable;
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads, kCooperatingBlocksPerSm)
    count_unordered(const __grid_constant__ Search search,
                    const __grid_constant__ Workspace<T> work) {
    __shared__ TileMemory<T> tiles[kBlockWarps];
    const Input& input = search.input;
    await_previous_kernel();
    admit_next_kernel();
    read_notes(work);
    if (bin_atoms(input, work) && !races(search)) {
        grid_barrier();
        HalfShellCounter counter = {{{input, *work.counters}}};
        share_tiles(input, work, work.counters->zeroed.tiles_counted,
                    [&](unsigned task, Range atoms, unsigned part) {
                        TileWalker<T, HalfShellCounter>{
                            input, work, tiles[warp_in_block()], counter, atoms.first, part}
                            .walk(low_bits(atoms.count));
                        const Count pairs = counter.meter.end_task();
                        if (lane_id() == 0)
                            work.ends[task] = pairs;
                        return !counter.is_stopped();
                    });
        grid_barrier();
        sum_counts(search, work);
    }
    if (search.pass == Pass::Count) {
        grid_barrier();
        announce(search, with_mirrors(input, final_tally(work)));
    }
}

template <typename T, bool kCounted>
__global__ void __launch_bounds__(kWritingThreads, kWritingBlocksPerSm)
    write_unordered(const __grid_constant__ Search search,
                    const __grid_constant__ Workspace<T> work) {
    __shared__ HalfShellQueue<T> queues[kWritingWarps];
    const Input& input = search.input;
    HalfShellQueue<T>& queue = queues[warp_in_block()];
    await_previous_kernel();
    const Tally half = final_tally(work);
    const Report report = kCounted ? announce(search, with_mirrors(input, half)) : Report{};
    if (kCounted)
        finish_unordered(search, queue.turntable, report);
    // In a race, another warp may stop the count between two lanes' looks.
    if (__any_sync(kAllLanes, report.fault != 0 || half.gravest.fault != kNoFault))
        return;
    HalfShellWriter<T, kCounted> writer = {
        {{input, *work.counters}}, search, work, queue, unsigned(half.pairs)};
    share_tiles(input, work, work.counters->zeroed.tiles_written,
                [&](unsigned task, Range atoms, unsigned part) {
                    if (kCounted)
                        writer.next = Allotment::of(work, task).first +
                                      (input.options.self_pairs ? input.atoms : 0);
                    TileWalker<T, decltype(writer)>{input,  work,        queue.tile,
                                                    writer, atoms.first, part}
                        .walk(low_bits(atoms.count));
                    return !writer.is_stopped();
                });
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    finish_race(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    __shared__ Turntable<T> turntables[kBlockWarps];
    await_previous_kernel();
    Tally tally = with_mirrors(search.input, final_tally(work));
    tally.pairs += work.counters->zeroed.reserved;
    finish_unordered(search, turntables[warp_in_block()], announce(search, tally));
}

} // namespace tchn
