// The first half of the sort by bin: a block groups a stretch of atoms by their buckets.
#pragma once

#include "cuda/index/workspace.cuh"

namespace tchn {

// Each thread takes this many atoms at a time, so that it waits for them together.
constexpr int kAtomsAtOnce = 4;

// The block's shared memory.
__device__ inline unsigned* bucket_words() {
    extern __shared__ __align__(16) unsigned words[];
    return words;
}

// Turns counts into their starts, and copies those, raised by `base`. It begins and ends with a
// barrier of the block, whose threads are a power of two.
__device__ inline void start_counters(unsigned* counters, unsigned count, unsigned* copies,
                                      unsigned base) {
    __shared__ unsigned of_warps[kWarp];
    // An odd share spreads a warp's reads over the banks.
    const unsigned share = (((count - 1) >> highest_bit(blockDim.x)) + 1) | 1;
    const unsigned begin = threadIdx.x * share, end = min(begin + share, count);
    const unsigned warp = threadIdx.x / kWarp;
    unsigned own = 0;
    __syncthreads();
#pragma unroll 1
    for (unsigned at = begin; at < end; ++at)
        own += counters[at];
    const unsigned through = inclusive_sum(own);
    if (lane_id() == kWarp - 1)
        of_warps[warp] = through;
    __syncthreads();
    unsigned start = through - own + warp_sum(lane_id() < warp ? of_warps[lane_id()] : 0);
#pragma unroll 1
    for (unsigned at = begin; at < end; ++at) {
        const unsigned own = counters[at];
        counters[at] = start, start += own;
    }
    __syncthreads();
#pragma unroll 1
    for (unsigned at = threadIdx.x; at < count; at += blockDim.x)
        copies[at] = base + counters[at];
    __syncthreads();
}

// `entry_of(atom, position)` is first called after a barrier of the block. This ends with one too.
template <typename T, typename EntryOf>
__device__ inline void spread_stretch(const Input& input, const Workspace<T>& work, unsigned number,
                                      EntryOf entry_of) {
    const Buckets& buckets = work.buckets;
    const unsigned begin = number * buckets.stretch, step = kAtomsAtOnce * blockDim.x;
    const unsigned end = min(begin + buckets.stretch, input.atoms);
    const bool keeps_entries = buckets.stretch <= step;
    const auto each = [&](unsigned atom, auto take) {
#pragma unroll
        for (int k = 0; k < kAtomsAtOnce && atom < end; ++k, atom += blockDim.x)
            take(k, atom);
    };
    unsigned* counters = bucket_words();
#pragma unroll 1
    for (unsigned bucket = threadIdx.x; bucket <= buckets.count; bucket += blockDim.x)
        counters[bucket] = 0;
    __syncthreads();

    unsigned entries[kAtomsAtOnce];
#pragma unroll 1
    for (unsigned first = begin + threadIdx.x; first < end; first += step) {
        Vec<T> positions[kAtomsAtOnce];
        each(first, [&](int k, unsigned atom) {
            positions[k] = load_row<T>(input.tensors.positions, atom);
        });
        each(first, [&](int k, unsigned atom) {
            entries[k] = entry_of(atom, positions[k].template as<double>());
            atomicAdd(counters + (entries[k] >> buckets.bits), 1);
            if (!keeps_entries)
                work.entries[atom] = entries[k];
        });
    }
    start_counters(counters, buckets.count + 1, work.offsets + number * (buckets.count + 1), 0);
    // Stores that fill only part of a sector are slow, so the members are put in order on chip.
    const bool is_on_chip = buckets.spreading_words > buckets.count + 1;
    unsigned* members = is_on_chip ? counters + buckets.count + 1 : work.members + begin;
#pragma unroll 1
    for (unsigned first = begin + threadIdx.x; first < end; first += step) {
        if (!keeps_entries)
            each(first, [&](int k, unsigned atom) { entries[k] = work.entries[atom]; });
        each(first, [&](int k, unsigned atom) {
            members[atomicAdd(counters + (entries[k] >> buckets.bits), 1)] =
                (atom - begin) << Buckets::kEntryBits | (entries[k] & (buckets.width() - 1));
        });
    }
    __syncthreads();
#pragma unroll 1
    for (unsigned at = threadIdx.x; is_on_chip && begin + at < end; at += blockDim.x)
        work.members[begin + at] = members[at];
    __syncthreads();
}

} // namespace tchn
