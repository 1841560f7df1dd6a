// The slot of each pair's mirror image, in a full list that is in (i, j, S) order.
//
// No shifts are needed: the images of (j, i) come in the opposite order to those of (i, j). Every
// slot starts as its own mirror and is only ever given another slot, so any pairs stay in range.
#include "abi/kernels.h"
#include "cuda/core/bisect.cuh"
#include "cuda/core/launch.cuh"

namespace tchn {
namespace {

constexpr int kThreads = 256;
// Rows that follow each other search much the same rows, which one block finds in its cache.
constexpr int kSlotsPerBlock = 1024;

// The pairs, with i cut into at most 2^bucket_bits buckets, since the host does not know the atoms.
// Indices are read as unsigned, so that a negative one is merely large.
template <typename Index>
struct Rows {
    const Index* firsts;
    const Index* seconds;
    int64_t count;
    // Zero when each bucket is one row.
    int shift;
    uint64_t last_bucket;

    __device__ Rows(const Found& found, int bucket_bits)
        : firsts(static_cast<const Index*>(found.pairs)), seconds(firsts + found.slots) {
        count = found.status->fault ? 0 : max(int64_t(0), min(found.status->count, found.slots));
        const uint64_t highest = count > 0 ? firsts[count - 1] : 0;
        shift = max(64 - __clzll(highest) - bucket_bits, 0);
        last_bucket = highest >> shift;
    }

    __device__ uint64_t bucket(Index atom) const { return uint64_t(atom) >> shift; }

    // The sign of the slot's pair less (i, j), for a slot in the bucket of i.
    __device__ int compare(int64_t slot, Index i, Index j) const {
        const Index first = shift == 0 ? i : __ldg(firsts + slot), second = __ldg(seconds + slot);
        return first != i ? (first < i ? -1 : 1) : (second > j) - (second < j);
    }
};

template <typename Index>
__global__ void find_buckets(const Found found, int64_t* starts, int bucket_bits,
                             int64_t* reverse) {
    const int64_t first = int64_t(blockIdx.x) * kSlotsPerBlock;
    const int64_t end = min(first + kSlotsPerBlock, found.slots);
    for (int64_t slot = first + threadIdx.x; slot < end; slot += blockDim.x)
        reverse[slot] = slot;

    const Rows<Index> rows(found, bucket_bits);
    const uint64_t threads = uint64_t(gridDim.x) * blockDim.x;
    for (uint64_t bucket = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x;
         bucket <= rows.last_bucket + 1; bucket += threads) {
        starts[bucket] = partition_point(
            0, rows.count, [&](int64_t slot) { return rows.bucket(rows.firsts[slot]) < bucket; });
    }
}

// Scattered reads are the cost, so only the earlier of two mirror images searches, and tells both.
template <typename Index>
__global__ void find_mirrors(const Found found, const int64_t* __restrict__ starts, int bucket_bits,
                             int64_t* __restrict__ reverse) {
    const Rows<Index> rows(found, bucket_bits);
    const int64_t first = int64_t(blockIdx.x) * kSlotsPerBlock;
    const int64_t end = min(first + kSlotsPerBlock, rows.count);
    for (int64_t slot = first + threadIdx.x; slot < end; slot += blockDim.x) {
        const Index i = __ldcs(rows.firsts + slot), j = __ldg(rows.seconds + slot);
        const uint64_t bucket = rows.bucket(j);
        if (i > j || bucket > rows.last_bucket)
            continue;
        bool is_listed = false;
        int64_t mirror = partition_point(starts[bucket], starts[bucket + 1],
                                         [&](int64_t other) {
                                             const int sign = rows.compare(other, j, i);
                                             is_listed |= sign == 0;
                                             return sign <= 0;
                                         }) -
                         1;
        // That is the last image of (j, i), and each earlier image of (i, j) moves it back by one.
        if (slot > 0 && rows.compare(slot - 1, i, j) == 0) {
            const auto is_before = [&](int64_t other) { return rows.compare(other, i, j) < 0; };
            mirror -= slot - partition_point(min(starts[rows.bucket(i)], slot), slot, is_before);
        }
        if (is_listed && mirror > slot) {
            reverse[slot] = mirror;
            reverse[mirror] = slot;
        }
    }
}

template <typename Index>
cudaError_t queue_reverse(const Found& found, int64_t* starts, int bucket_bits, int64_t* reverse) {
    Launcher launch{found.stream};
    const int64_t blocks = blocks_for(found.slots, kSlotsPerBlock);
    launch(find_buckets<Index>, blocks, kThreads, found, starts, bucket_bits, reverse);
    launch(find_mirrors<Index>, blocks, kThreads, found, starts, bucket_bits, reverse);
    return launch.error;
}

} // namespace

// `starts` is scratch for 2^bucket_bits + 1 slots, and `bucket_bits` is at least 1.
int tchn_reverse(const Found* found, int64_t* starts, int bucket_bits, int64_t* reverse) {
    return found->index64 ? queue_reverse<uint64_t>(*found, starts, bucket_bits, reverse)
                          : queue_reverse<uint32_t>(*found, starts, bucket_bits, reverse);
}

} // namespace tchn
