// Sorts the rows that no single warp could. Each slot of such a row first holds only its key. Warps
// sort chunks of those, the whole grid merges them, and then each key becomes its pair.
#pragma once

#include "cuda/core/launch.cuh"
#include "cuda/core/sort.cuh"
#include "cuda/emit/store.cuh"
#include "cuda/index/workspace.cuh"

namespace tchn {

struct Key {
    int atom;
    Shift shift;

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
        return {*word(side, slot, 0), Shift(Count(unsigned(*word(side, slot, 1))) << 32 |
                                            unsigned(*word(side, slot, 2)))};
    }

    __device__ void set(int side, int64_t slot, Key key) const {
        *word(side, slot, 0) = key.atom, *word(side, slot, 1) = key.shift >> 32,
                          *word(side, slot, 2) = key.shift;
    }
};

// Lists a row's chunks. The warp takes part.
template <typename T>
__device__ inline void enlist_long_row(const Output& output, const Workspace<T>& work, int atom,
                                       Count length) {
    const unsigned chunks = (length + kRowQueue - 1) / kRowQueue;
    unsigned first = 0;
    if (lane_id() == 0) {
        work.members[atom] = first = atomicAdd(&work.counters->zeroed.long_chunks, chunks);
        atomicMax(&work.counters->zeroed.longest_chunks, chunks);
    }
    first = from_lane(first, 0);
    for (unsigned chunk = lane_id(); chunk < chunks; chunk += kWarp)
        output.long_chunks[first + chunk] = atom;
}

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
        begin = int64_t{chunk - work.members[atom]} * kRowQueue;
        end = min(begin + kRowQueue, length);
    }
};

// Moves one key to its place among the run that is twice as long.
template <typename T>
__device__ inline void merge_key(SlotKeys<T> keys, int side, const Chunk& chunk, int64_t at,
                                 int64_t run) {
    const Key key = keys.get(side, chunk.row + at);
    const int64_t other = min((at & -run) ^ run, chunk.length);
    int64_t low = other, high = min(other + run, chunk.length);
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        keys.get(side, chunk.row + middle) < key ? low = middle + 1 : high = middle;
    }
    keys.set(1 - side, chunk.row + (at & ~run) + low - other, key);
}

// `held` is the warp's shared memory for a chunk. The whole grid takes part.
template <typename T>
__device__ inline void sort_long_rows(const Search& search, const Workspace<T>& work, Key* held) {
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
    const Input& input = search.input;
    for (unsigned at = blockIdx.x; at < chunks; at += gridDim.x) {
        const Chunk chunk(search, work, at);
        if (chunk.begin + threadIdx.x >= chunk.end)
            continue;
        const int64_t slot = chunk.row + chunk.begin + threadIdx.x;
        const Key key = keys.get((32 - __clz(unsigned((chunk.length - 1) / kRowQueue))) & 1, slot);
        const Row* cell = work.grid_at(input, chunk.atom).cell;
        store_slot(search.output, slot,
                   Slot<T>::of(point_of<T>(input, chunk.atom), point_of<T>(input, key.atom),
                               key.shift, cell));
    }
}

} // namespace tchn
