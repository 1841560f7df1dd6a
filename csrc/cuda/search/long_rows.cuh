// Sorts the rows that no single warp could. Each slot of such a row first holds only its key. Warps
// sort chunks of those, the whole grid merges them, and then each key becomes its pair.
#pragma once

#include "cuda/core/bisect.cuh"
#include "cuda/core/launch.cuh"
#include "cuda/core/sort.cuh"
#include "cuda/emit/store.cuh"
#include "cuda/index/workspace.cuh"

namespace tchn {

struct Key {
    Shift shift;
    int atom;

    __device__ bool operator<(Key o) const {
        return atom != o.atom ? atom < o.atom : shift < o.shift;
    }
};

// Every slot has room for two keys, between which merging goes to and fro: one in its delta, and
// one in its indices and distance.
template <typename T>
struct SlotKeys {
    const Output& output;

    __device__ int* word(int side, int64_t slot, int k) const {
        if (side == 0)
            return reinterpret_cast<int*>(static_cast<Vec<T>*>(output.deltas) + slot) + k;
        return k == 2 ? reinterpret_cast<int*>(static_cast<T*>(output.distances) + slot)
                      : static_cast<int*>(output.pairs) +
                            ((k * output.slots + slot) << output.index64);
    }

    __device__ Key get(int side, int64_t slot) const {
        const Count high = unsigned(*word(side, slot, 1)), low = unsigned(*word(side, slot, 2));
        return {Shift(high << 32 | low), *word(side, slot, 0)};
    }

    __device__ void set(int side, int64_t slot, Key key) const {
        *word(side, slot, 0) = key.atom, *word(side, slot, 1) = key.shift >> 32,
                          *word(side, slot, 2) = key.shift;
    }
};

template <typename T>
__device__ inline void store_key(const Search& search, const Workspace<T>& work, int row,
                                 int64_t slot, Key key) {
    const Input& input = search.input;
    store_slot(search.output, slot,
               Slot<T>::of(centre_of<T>(input, row), point_of<T>(input, key.atom), key.shift,
                           work.grid_of_row(input, row).cell));
}

// A warp writes a row, or a part of one, in the order in which it finds it. An unordered list may
// stay so.
template <typename T>
struct LongRow {
    const Search& search;
    const Workspace<T>& work;
    int row;
    int64_t next;

    __device__ bool is_sorted() const { return search.input.format != Format::Unordered; }

    // Lists the whole row's chunks.
    __device__ void enlist(Count length) const {
        if (!is_sorted())
            return;
        const unsigned chunks = (length + kRowQueue - 1) / kRowQueue;
        unsigned first = 0;
        if (lane_id() == 0) {
            work.chunks[row] = first = atomicAdd(&work.counters->zeroed.long_chunks, chunks);
            atomicMax(&work.counters->zeroed.longest_chunks, chunks);
        }
        first = from_lane(first, 0);
        for (unsigned chunk = lane_id(); chunk < chunks; chunk += kWarp)
            search.output.long_chunks[first + chunk] = row;
    }

    __device__ void add(bool is_listed, Key key) {
        const unsigned lanes = __ballot_sync(kAllLanes, is_listed);
        const int64_t slot = next + rank_in(lanes);
        if (is_listed && slot < search.output.slots)
            is_sorted() ? SlotKeys<T>{search.output}.set(0, slot, key)
                        : store_key(search, work, row, slot, key);
        next += __popc(lanes);
    }
};

// Up to a queue's worth of a long row.
struct Chunk {
    int atom;
    int64_t row, length; // the row's first slot, and its slots
    int64_t begin, end;  // within the row

    template <typename T>
    __device__ Chunk(const Search& search, const Workspace<T>& work, unsigned chunk)
        : atom(search.output.long_chunks[chunk]) {
        const int64_t* rows = search.output.rows;
        const bool matrix = search.input.format == Format::Matrix;
        row = matrix ? int64_t{atom} * search.output.width : rows[atom];
        length = matrix ? rows[atom] : rows[atom + 1] - row;
        begin = int64_t{chunk - work.chunks[atom]} * kRowQueue;
        end = min(begin + kRowQueue, length);
    }
};

// Moves one key to its place among the run that is twice as long.
template <typename T>
__device__ inline void merge_key(SlotKeys<T> keys, int side, const Chunk& chunk, int64_t at,
                                 int64_t run) {
    const Key key = keys.get(side, chunk.row + at);
    const int64_t other = min((at & -run) ^ run, chunk.length);
    const int64_t low = partition_point(other, min(other + run, chunk.length), [&](int64_t middle) {
        return keys.get(side, chunk.row + middle) < key;
    });
    keys.set(1 - side, chunk.row + (at & ~run) + low - other, key);
}

// The whole grid takes part.
template <typename T>
__device__ inline void sort_long_rows(const Search& search, const Workspace<T>& work) {
    __shared__ Key of_warps[kBlockWarps][kRowQueue];
    Key* held = of_warps[warp_in_block()];
    static_assert(kRowQueue == kBlockThreads, "a block merges a chunk at a time");
    const unsigned chunks = work.counters->zeroed.long_chunks;
    if (chunks == 0)
        return;
    const SlotKeys<T> keys = {search.output};
    for (unsigned at = warp_in_block() * gridDim.x + blockIdx.x; at < chunks;
         at += kBlockWarps * gridDim.x) {
        const Chunk chunk(search, work, at);
        const unsigned count = chunk.end - chunk.begin;
        for (unsigned k = lane_id(); k < count; k += kWarp)
            held[k] = keys.get(0, chunk.row + chunk.begin + k);
        sort_entries(count, [&](unsigned low, unsigned high) {
            if (const Key a = held[low], b = held[high]; b < a)
                held[low] = b, held[high] = a;
        });
        for (unsigned k = lane_id(); k < count; k += kWarp)
            keys.set(0, chunk.row + chunk.begin + k, held[k]);
        __syncwarp();
    }
    grid_barrier();
    const int merges = 32 - __clz(work.counters->zeroed.longest_chunks - 1);
    for (int merge = 0; merge < merges; ++merge) {
        for (unsigned at = blockIdx.x; at < chunks; at += gridDim.x) {
            const Chunk chunk(search, work, at);
            const int64_t run = int64_t{kRowQueue} << merge;
            if (run < chunk.length && chunk.begin + threadIdx.x < chunk.end)
                merge_key(keys, merge & 1, chunk, chunk.begin + threadIdx.x, run);
        }
        grid_barrier();
    }
    for (unsigned at = blockIdx.x; at < chunks; at += gridDim.x) {
        const Chunk chunk(search, work, at);
        if (chunk.begin + threadIdx.x >= chunk.end)
            continue;
        const int64_t slot = chunk.row + chunk.begin + threadIdx.x;
        const Key key = keys.get((32 - __clz(unsigned((chunk.length - 1) / kRowQueue))) & 1, slot);
        store_key(search, work, chunk.atom, slot, key);
    }
}

} // namespace tchn
