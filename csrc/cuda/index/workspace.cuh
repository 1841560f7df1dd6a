// A search's scratch memory.
//
// A system's atoms keep their own range in every array. If the system is binned, an index into
// `sites`, `marks` and `homes` is a place in bin order; otherwise it is the atom.
#pragma once

#include <algorithm>

#include "cuda/core/tally.cuh"
#include "cuda/geometry/bins.cuh"

namespace tchn {

struct Counters {
    int64_t rebuilds; // first, where the host reads it
    bool bins_hold;   // kept bins still serve
    Tally tally;
    // The first kernel's blocks cannot count on zeroed memory, so each leaves a note of its own.
    Count notes[kMaxPreparingBlocks];

    struct Zeroed {
        Count found, examined; // rough running totals, which only stop a hopeless count
        Count reserved;        // slots, by a list that need not be repeatable
        unsigned tiles_counted, tiles_written;
        unsigned deferred_rows, long_chunks, longest_chunks, any_binned;
        BlockSums<unsigned> atoms;
        BlockSums<Count> pairs;
    } zeroed;
};

// A note that is no fault, and so gives way to any.
constexpr Count kSomeAreBinned = kNoFault - 1;

// The atoms of a system.
struct alignas(8) Extent {
    unsigned first;
    unsigned count : 31;
    unsigned is_binned : 1;

    __device__ Range atoms() const { return {first, count}; }
};

// An atom's entry in the table, and how many atoms claimed that before it.
struct alignas(8) Claim {
    unsigned entry, rank;
};

// Set in a site's atom when it has a wrap, so that most sites need not read one.
constexpr int kWrapped = 1 << 31;

// An atom, with the shift that brings it into its cell.
template <typename T>
struct Site {
    Point<T> point;
    Shift wrap;
};

__host__ __device__ inline bool may_have_lattice(const Input& input) {
    return input.tensors.pbc || input.host_pbc[0] || input.host_pbc[1] || input.host_pbc[2];
}

__host__ __device__ inline bool wants_nearest(const Input& input) {
    return input.options.max_neighbors != INT32_MAX;
}

__device__ inline int64_t system_of(const Input& input, int atom) {
    return input.tensors.batch ? input.tensors.batch[atom] : 0;
}

__device__ inline int64_t grid_index(const Input& input, int atom) {
    return input.cell_per_system || input.pbc_per_system ? system_of(input, atom) : 0;
}

template <typename T>
__device__ inline Point<T> point_of(const Input& input, int atom) {
    return {load_row<T>(input.tensors.positions, atom), atom};
}

template <typename T>
struct Workspace {
    Counters* counters;
    Grid* grids;
    Extent* extents; // atom -> its system; null for one large system
    Mark* marks;
    Shift* wraps; // by atom
    Point<T>* sites;
    Bin* homes;
    unsigned* starts;     // table entry -> its first place
    unsigned* table;      // entry -> its atoms; once binned, the list of deferred rows
    unsigned* members;    // place -> atom, as they arrived; once binned, atom -> its row's
                          // first chunk, or its length before the nearest are picked
    Claim* claims;        // by atom; once binned, this memory is `ends`
    Count* ends;          // task -> its pairs; then, where they end within a block's segment
    uint16_t* lane_pairs; // of each lane that shares a direct row
    unsigned* part_pairs; // of each part of the deferred rows
    int64_t* kept_batch;
    int64_t bytes = 0;

    unsigned direct_atoms; // larger systems are binned
    int lane_bits = 0;     // 2^lane_bits lanes share a direct row
    unsigned tile_size = 1, parts = 1;
    unsigned tasks; // rows, or the parts of the tiles of an unordered list
    unsigned preparing_blocks = 0;
    unsigned segment = 0; // the tasks that one block sums

    // With a null `base`, this only measures.
    Workspace(const Input& input, void* base) : tasks(input.atoms) {
        const Algorithm algorithm = input.options.algorithm;
        const bool bins_all =
            algorithm == Algorithm::CellList || input.keeps_bins || wants_nearest(input);
        direct_atoms = bins_all                           ? 0
                       : algorithm == Algorithm::AllPairs ? kMostDirectAtoms
                       : input.atoms <= kDirectAtoms      ? kDirectAtoms
                                                          : kDirectAtomsInBatch;
        const int64_t atoms = input.format == Format::Bins ? 0 : input.atoms;
        const bool has_extents = input.tensors.batch || atoms <= direct_atoms;
        while (may_have_lattice(input) && lane_bits < 3 && (2 * atoms << lane_bits) <= kUnevenLanes)
            ++lane_bits;
        while (lane_bits < 5 && (2 * atoms << lane_bits) <= kDirectLanes)
            ++lane_bits;
        while (tile_size < kTileSize && atoms >= 2 * tile_size * kLeastTiles)
            tile_size *= 2;
        const auto carve = [&](auto*& part, int64_t count) {
            const uintptr_t address = count != 0 ? reinterpret_cast<uintptr_t>(base) + bytes : 0;
            part = reinterpret_cast<std::remove_reference_t<decltype(part)>>(address);
            bytes += (count * sizeof(*part) + 127) / 128 * 128;
        };
        carve(counters, 1);
        carve(grids, input.grids);
        carve(extents, has_extents ? atoms : 0);
        // Walks read up to two rounds past the end of a piece.
        carve(marks, atoms + 2 * kWarp);
        carve(wraps, atoms);
        carve(sites, atoms);
        carve(homes, atoms);
        carve(starts, atoms + 1);
        carve(table, atoms);
        carve(members, atoms);
        carve(ends, atoms + kWarp);
        carve(lane_pairs, has_extents ? atoms << lane_bits : 0);
        carve(part_pairs, kDeferredParts);
        carve(kept_batch, input.keeps_bins && input.tensors.batch ? atoms : 0);
        claims = reinterpret_cast<Claim*>(ends);
    }

    __device__ Extent extent_at(const Input& input, unsigned place) const {
        return extents ? extents[place] : Extent{0, unsigned(input.atoms), true};
    }

    __device__ const Grid& grid_at(const Input& input, unsigned place) const {
        return grids[grid_index(input, place)];
    }

    __device__ Site<T> unwrap(Point<T> point) const {
        Site<T> site = {point, 0};
        if (point.atom & kWrapped)
            site.wrap = wraps[site.point.atom ^= kWrapped];
        return site;
    }

    __device__ Site<T> site(unsigned place) const { return unwrap(sites[place]); }

    __device__ Range atoms_in(const Table& table, const Strip& strip) const {
        if (strip.bins == 0)
            return {0, 0};
        const unsigned* start = starts + table.entry(strip.bin);
        return {start[0], start[strip.bins] - start[0]};
    }
};

} // namespace tchn
