// The slot of each pair's mirror image, in a full list that is in (i, j, S) order.
//
// No shifts are needed: the images of (j, i) come in the opposite order to those of (i, j). Every
// slot starts as its own mirror and is only ever given another slot, so any pairs stay in range.
#include "abi/kernels.h"
#include "cuda/core/bisect.cuh"
#include "cuda/core/grid.cuh"
#include "cuda/core/launch.cuh"
#include "cuda/core/store_out.cuh"

namespace tchn {
namespace {

constexpr int kThreads = 256;
// Rows that follow each other search much the same rows, which one block finds in its cache.
constexpr int kSlotsPerBlock = 512;

// One row of the pairs. An atom's number fits in an index's low word, which is read as unsigned, so
// that a negative one is merely large.
template <typename Index>
struct Atoms {
    const Index* indices;

    __device__ unsigned operator[](unsigned slot) const {
        return __ldg(reinterpret_cast<const unsigned*>(indices + slot));
    }
};

// The pairs, with i cut into at most 2^bucket_bits buckets, since the host does not know the atoms.
template <typename Index>
struct Rows {
    Atoms<Index> firsts, seconds;
    int64_t count;
    // Zero when each bucket is one row.
    int shift;
    unsigned last_bucket;

    __device__ Rows(const Found& found, int bucket_bits)
        : firsts{static_cast<const Index*>(found.pairs)}, seconds{firsts.indices + found.slots} {
        count = found.status->fault ? 0 : max(int64_t(0), min(found.status->count, found.slots));
        const unsigned highest = count > 0 ? firsts[count - 1] : 0;
        shift = max(32 - __clz(highest) - bucket_bits, 0);
        last_bucket = highest >> shift;
    }

    __device__ unsigned bucket(unsigned atom) const { return atom >> shift; }

    // The sign of the slot's pair less (i, j), for a slot in the bucket of i.
    __device__ int compare(unsigned slot, unsigned i, unsigned j) const {
        const unsigned first = shift == 0 ? i : firsts[slot], second = seconds[slot];
        return first != i ? (first < i ? -1 : 1) : (second > j) - (second < j);
    }
};

// The limit on pairs lets a slot fit in 32 bits, and the end of the last one wrap around.
struct Span {
    unsigned first, length;

    __device__ static Span of(const unsigned* starts, unsigned bucket) {
        return {starts[bucket], starts[bucket + 1] - starts[bucket]};
    }

    __device__ unsigned middle() const { return first + length / 2; }
    __device__ int64_t end() const { return int64_t{first} + length; }
};

template <typename Index>
__global__ void find_buckets(const Found found, unsigned* starts, int bucket_bits,
                             int64_t* reverse) {
    // From the end, so that the next kernel finds the start in the cache.
    const int64_t first = int64_t(gridDim.x - 1 - blockIdx.x) * kSlotsPerBlock;
    const int64_t end = min(first + kSlotsPerBlock, found.slots);
    for (int64_t slot = first + threadIdx.x; slot < end; slot += blockDim.x)
        reverse[slot] = slot;

    const Rows<Index> rows(found, bucket_bits);
    const uint64_t threads = uint64_t(gridDim.x) * blockDim.x;
    for (uint64_t bucket = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x;
         bucket <= rows.last_bucket + 1ull; bucket += threads) {
        starts[bucket] = partition_point(
            0, rows.count, [&](int64_t slot) { return rows.bucket(rows.firsts[slot]) < bucket; });
    }
}

// Scattered reads are the cost. So only the earlier of two mirror images searches, and tells both.
// It stops at the first image of (j, i) that it meets, and a thread has several searches under way.
template <typename Index>
__global__ void __launch_bounds__(kThreads)
    find_mirrors(const Found found, const unsigned* __restrict__ starts, int bucket_bits,
                 int64_t* __restrict__ reverse) {
    constexpr int kAtOnce = kSlotsPerBlock / kThreads;
    const Rows<Index> rows(found, bucket_bits);
    const int64_t own = int64_t(blockIdx.x) * kSlotsPerBlock + threadIdx.x;
    if (own >= rows.count)
        return;
    struct {
        unsigned i, j;
        Span left; // ends empty, and on the image if that `is_met`
        bool is_met;
    } searches[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
        const int64_t slot = min(own + k * kThreads, rows.count - 1);
        searches[k] = {rows.firsts[slot], rows.seconds[slot]};
    }
#pragma unroll
    for (auto& [i, j, left, is_met] : searches) {
        if (i <= j && rows.bucket(j) <= rows.last_bucket)
            left = Span::of(starts, rows.bucket(j));
    }
    for (bool goes_on = true; goes_on;) {
        int signs[kAtOnce];
#pragma unroll
        for (int k = 0; k < kAtOnce; ++k) {
            const auto [i, j, left, is_met] = searches[k];
            signs[k] = left.length != 0 ? rows.compare(left.middle(), j, i) : 1;
        }
        goes_on = false;
#pragma unroll
        for (int k = 0; k < kAtOnce; ++k) {
            auto& [i, j, left, is_met] = searches[k];
            left = signs[k] < 0   ? Span{left.middle() + 1, (left.length - 1) / 2}
                   : signs[k] > 0 ? Span{left.first, left.length / 2}
                                  : Span{left.middle(), 0};
            is_met |= signs[k] == 0, goes_on |= left.length != 0;
        }
    }
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
        const int64_t slot = own + k * kThreads;
        const unsigned i = searches[k].i, j = searches[k].j;
        if (slot >= rows.count || !searches[k].is_met)
            continue;
        int64_t mirror = searches[k].left.first;
        // The last image of (j, i), moved back by one for each earlier image of (i, j).
        if ((slot > 0 && rows.seconds[slot - 1] == j) |
            (slot + 1 < rows.count && rows.seconds[slot + 1] == j)) {
            const auto is_reached = [&](int64_t other) { return rows.compare(other, j, i) <= 0; };
            const auto is_before = [&](int64_t other) { return rows.compare(other, i, j) < 0; };
            const int64_t row = min(int64_t{starts[rows.bucket(i)]}, slot);
            mirror =
                partition_point(mirror + 1, Span::of(starts, rows.bucket(j)).end(), is_reached) - 1;
            mirror -= slot - partition_point(row, slot, is_before);
        }
        if (mirror > slot)
            store_out(reverse + slot, mirror), store_out(reverse + mirror, slot);
    }
}

template <typename Index>
cudaError_t queue_reverse(const Found& found, unsigned* starts, int bucket_bits, int64_t* reverse) {
    Launcher launch{found.stream};
    const int64_t blocks = blocks_for(found.slots, kSlotsPerBlock);
    launch(find_buckets<Index>, blocks, kThreads, found, starts, bucket_bits, reverse);
    launch(find_mirrors<Index>, blocks, kThreads, found, starts, bucket_bits, reverse);
    return launch.error;
}

} // namespace

// `starts` is scratch for 2^bucket_bits + 1 slots, and `bucket_bits` is at least 1.
int tchn_reverse(const Found* found, uint32_t* starts, int bucket_bits, int64_t* reverse) {
    return found->index64 ? queue_reverse<uint64_t>(*found, starts, bucket_bits, reverse)
                          : queue_reverse<uint32_t>(*found, starts, bucket_bits, reverse);
}

} // namespace tchn
