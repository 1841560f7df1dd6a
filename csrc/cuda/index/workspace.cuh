// The cell list's scratch memory.
#pragma once

#include <algorithm>

#include "cuda/core/tally.cuh"
#include "cuda/core/tuning.cuh"
#include "cuda/geometry/pair.cuh"

namespace tchn {

// A run of binned atoms.
struct alignas(8) Range {
    unsigned first, count;
};

template <typename T>
struct alignas(sizeof(T) == 4 ? 32 : 16) BinnedAtom {
    Point<T> point;
    uint64_t key;
    Shift wrap;
};

struct Counters {
    int64_t rebuilds; // first, where the host reads it
    Tally tally;
    unsigned long long binned; // tiles << 32 | atoms
    unsigned next_task[2];     // of the counting and of the filling pass
    bool bins_hold;            // kept bins still serve
};

template <typename T>
struct Workspace {
    Counters* counters;
    Grid* grids;
    Range* table;     // slot -> its atoms
    Range* tiles;     // at most kTileSize atoms of one slot
    unsigned* ranks;  // atom -> its place within its slot; once binned, the length of its row
    int64_t* systems; // atom -> the system it was binned in, when bins are kept
    char* scan_space;
    size_t scan_bytes;
    BinnedAtom<T>* atoms;
    unsigned table_size;
    int64_t bytes;

    // With a null `base`, this only measures.
    Workspace(const Input& input, void* base) : table_size(64), bytes(0) {
        while (2 * int64_t{table_size} < input.atoms)
            table_size *= 2;
        const auto carve = [&](auto*& part, int64_t count) {
            part = reinterpret_cast<std::remove_reference_t<decltype(part)>>(
                reinterpret_cast<uintptr_t>(base) + bytes);
            bytes += (count * sizeof(*part) + 255) / 256 * 256;
        };
        carve(counters, 1);
        carve(grids, input.grids);
        carve(table, table_size);
        carve(tiles, input.atoms / kTileSize + std::min<int64_t>(table_size, input.atoms));
        carve(ranks, input.atoms + 1);
        carve(systems, input.keeps_bins && input.tensors.batch ? input.atoms : 0);
        carve(scan_space,
              scan_bytes = input.format == Format::Sorted ? 65536 + input.atoms / 8 : 0);
        carve(atoms, input.atoms);
    }

    __device__ const Grid& grid_of(const Input& input, int64_t system) const {
        return grids[grid_index(input, system)];
    }
};

} // namespace tchn
