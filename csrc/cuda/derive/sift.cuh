// Keeps some slots of a longer list, in their order and in one pass over it.
//
// A source has `is_idle()`, its `report()`, its `slots()` and `offsets()`, and `stretch(first,
// length)`, which a warp calls together. A stretch numbers its slots from zero. `peek(at)` is the
// first load for a slot, `keeps(at, peeked)` decides, and `pair(at)` gives a kept slot's values.
#pragma once

#include "cuda/core/store_out.cuh"
#include "cuda/core/turntable.cuh"
#include "cuda/derive/errand.cuh"

namespace tchn {

// A warp's stretch has so many rounds of 32 slots: fewer in a short list, to fill the GPU.
constexpr int kLeastSiftRounds = 2, kMostSiftRounds = 16, kSiftBlocksPerSm = 4;

// Sifting waits on gathers, so it needs many warps on each multiprocessor. Turing has threads for
// only four blocks.
template <typename T>
#if __CUDA_ARCH__ == 750
constexpr int kSiftingBlocks = 4;
#else
constexpr int kSiftingBlocks = sizeof(T) == 4 ? 5 : 4;
#endif

template <typename T>
struct KeptPair {
    int i, j;
    Vec<int> shift;
    Vec<T> delta;
    T distance;
};

// Which of 32 slots are kept, and how many were before them.
struct alignas(8) SiftedRound {
    unsigned kept, before;
};

struct Sieve {
    int stretch;
    Chain chain;
    SiftedRound* rounds;
    int64_t bytes;

    Sieve(int64_t slots, int multiprocessors, void* scratch) {
        const int64_t filling = slots / (multiprocessors * kSiftBlocksPerSm * kBlockThreads);
        stretch = kWarp * std::clamp<int64_t>(filling + 1, kLeastSiftRounds, kMostSiftRounds);
        chain = {static_cast<Count*>(scratch), unsigned(blocks_for(slots, stretch * kBlockWarps))};
        rounds = reinterpret_cast<SiftedRound*>(uintptr_t(scratch) + chain.bytes());
        bytes = chain.bytes() + blocks_for(slots, kWarp) * sizeof(SiftedRound);
    }
};

// Stores a row for each lane. Lane 0's belongs in slot `base`, and is number `at` of a run of
// `count`.
template <typename T, typename U>
__device__ inline void store_turned(U* rows, unsigned base, int at, int count, Vec<U> row) {
    const auto [x, y, z] = own_turntable<T>().turn(row);
    const U turned[3] = {x, y, z};
    U* target = reinterpret_cast<U*>(reinterpret_cast<Vec<U>*>(rows) + base) + lane_id();
#pragma unroll
    for (int k = 0; k < 3; ++k) {
        if (unsigned(3 * at + lane_id() + k * kWarp) < unsigned(3 * count))
            store_out(target + k * kWarp, turned[k]);
    }
}

template <typename Index>
__device__ inline void store_indices(const PairColumns& columns, unsigned slot, int i, int j) {
    store_out(static_cast<Index*>(columns.pairs) + slot, Index{i});
    store_out(static_cast<Index*>(columns.pairs) + columns.slots + slot, Index{j});
}

// A warp writes `pair_at(0..count)` from slot `first` on, each round starting on a whole sector.
template <typename T, typename PairAt, typename OriginAt>
__device__ inline void store_pairs(const Sifted& sifted, int64_t first, int count, PairAt pair_at,
                                   OriginAt origin_at) {
    constexpr int kSector = 8;
    const PairColumns& columns = sifted.columns;
    count = max(min(int64_t{count}, columns.slots - first), int64_t{0});
#pragma unroll 1
    for (int at = count != 0 ? -(int(first) & (kSector - 1)) : 0; at < count; at += kWarp) {
        // Slots fit 32 bits. With 64, the compiler would keep a running pointer for each store.
        const unsigned base = unsigned(first) + at, slot = base + lane_id();
        const int own = at + lane_id();
        const KeptPair<T> pair = pair_at(max(min(own, count - 1), 0));
        if (unsigned(own) < unsigned(count)) {
            sifted.index64 ? store_indices<long long>(columns, slot, pair.i, pair.j)
                           : store_indices<int>(columns, slot, pair.i, pair.j);
            store_out(static_cast<T*>(columns.distances) + slot, pair.distance);
            if (sifted.origins)
                sifted.origins[slot] = origin_at(own);
        }
        store_turned<T>(static_cast<T*>(columns.deltas), base, at, count, pair.delta);
        if (columns.shifts)
            store_turned<T>(columns.shifts, base, at, count, pair.shift);
    }
}

template <typename T, typename Source>
__global__ void __launch_bounds__(kBlockThreads, kSiftingBlocks<T>)
    sift(const __grid_constant__ Source source, const __grid_constant__ Sifted sifted,
         const __grid_constant__ Sieve sieve) {
    __shared__ unsigned short queues[kBlockWarps][kMostSiftRounds * kWarp];
    await_previous_kernel();
    admit_next_kernel();
    if (source.is_idle())
        return;
    const int64_t count = sound_slots(source.report(), source.slots());
    const unsigned tile = sieve.chain.take_tile(), warp = warp_in_block();
    if (int64_t{tile} * kBlockWarps * sieve.stretch >= count)
        return;
    const int64_t first = (int64_t{tile} * kBlockWarps + warp) * sieve.stretch;
    const int length = max(min(int64_t{sieve.stretch}, count - first), int64_t{0});
    // A warp past the end keeps nothing, but must have something to read.
    const auto stretch = source.stretch(length != 0 ? first : 0, max(length, 1));

    unsigned short* queue = queues[warp];
    const int lane = lane_id(), last = max(length - 1, 0);
    SiftedRound own = {};
    unsigned kept = 0;
    auto next = stretch.peek(min(lane, last));
#pragma unroll 1
    for (int round = 0, at = lane; at < length + lane; ++round, at += kWarp) {
        const auto peeked = next;
        next = stretch.peek(min(at + kWarp, last));
        const bool keeps = at < length && stretch.keeps(at, peeked);
        const unsigned keeping = __ballot_sync(kAllLanes, keeps);
        if (keeps)
            queue[kept + rank_in(keeping)] = at;
        if (lane == round)
            own = {keeping, kept};
        kept += __popc(keeping);
    }
    const int64_t before = sieve.chain.before_warp(tile, kept);
    if (sifted.columns.offsets && lane * kWarp < length)
        sieve.rounds[first / kWarp + lane] = {own.kept, unsigned(before) + own.before};
    store_pairs<T>(
        sifted, before, kept, [&](int k) { return stretch.pair(queue[k]); },
        [&](int k) { return first + queue[k]; });
}

// Reports, gives the rows their offsets, and pads or poisons. The whole grid takes part.
template <typename T, typename Source>
__device__ inline void finish_sifting(const Source& source, const Sifted& sifted,
                                      const Sieve& sieve, const Errand& errand) {
    const PairColumns& columns = sifted.columns;
    const int64_t count = sound_slots(source.report(), source.slots());
    const int64_t found = sieve.chain.before(
        count == 0 ? 0 : unsigned(count - 1) / (kBlockWarps * sieve.stretch) + 1);
    const bool failed =
        finish_errand(errand, source.report(), found, columns.slots, FaultKind::TooManyPairs).fault;

    for (unsigned atom = grid_thread(); columns.offsets && atom <= sifted.atoms;
         atom += grid_threads()) {
        // After a failure the first row takes every slot, so that reading by rows meets the NaN.
        int64_t offset = atom == 0 ? 0 : columns.slots;
        if (!failed) {
            const uint64_t slot = source.offsets()[atom];
            const SiftedRound round = slot < count ? sieve.rounds[slot / kWarp] : SiftedRound{};
            offset =
                slot < count ? round.before + __popc(round.kept & low_bits(slot % kWarp)) : found;
        }
        columns.offsets[atom] = offset;
    }

    const int64_t start = failed ? 0 : found;
    const T length = failed ? NAN : sifted.cutoff, aside = failed ? NAN : 0;
    for (int64_t at = start / kWarp * kWarp + (grid_thread() - lane_id()); at < columns.slots;
         at += grid_threads()) {
        const int64_t first = max(at, start);
        const auto padding = [&](int k) {
            const unsigned slot = first + k;
            return KeptPair<T>{int(slot % unsigned(sifted.atoms)),
                               int(slot % unsigned(sifted.points)),
                               {},
                               {length, aside, aside},
                               length};
        };
        store_pairs<T>(sifted, first, at + kWarp - first, padding,
                       [&](int) { return source.slots(); });
    }
}

inline int64_t finishing_blocks(const Sifted& sifted, const Errand& errand) {
    const int64_t items = std::max<int64_t>(sifted.columns.slots / 16, sifted.atoms);
    return std::min<int64_t>(blocks_for(items, kBlockThreads), 8 * errand.multiprocessors);
}

} // namespace tchn
