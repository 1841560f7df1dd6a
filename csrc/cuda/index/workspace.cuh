// A search's scratch memory.
//
// A system's atoms keep their own range in every array. An index into `sites` and `homes` is a
// place: an atom's number in the order of the bins, or of the tree.
#pragma once

#include <algorithm>

#include "cuda/core/chain.cuh"
#include "cuda/emit/store.cuh"
#include "cuda/geometry/bins.cuh"
#include "cuda/geometry/curve.cuh"
#include "cuda/index/buckets.cuh"
#include "cuda/index/shell_tasks.cuh"

namespace tchn {

struct Counters {
    Tally tally;
    // The first kernel's blocks cannot count on zeroed memory, so each leaves a note of its own.
    Count notes[kMaxPreparingBlocks];
    union {
        Bounds<float> bounds[kMaxPreparingBlocks]; // for the tree
        Count found[kMaxPreparingBlocks];          // of molecules
    };

    struct Zeroed {
        Count metered[2];     // rough totals, found and examined, which only stop a hopeless count
        Count largest_radius; // as its bits, for the tree
        unsigned tiles_counted, tiles_written;
        unsigned deferred_rows, long_chunks, longest_chunks, any_binned;
        unsigned division, counts_ended, writes_ended; // of a walk over half shells
        BlockSums pairs;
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

// Set in a site's atom when it has a wrap, so that most sites need not read one.
constexpr int kWrapped = 1 << 31;

// An atom, with the shift that brings it into its cell.
template <typename T>
struct Site {
    Point<T> point;
    Shift wrap;
};

__device__ inline bool has_own_grids(const Input& input) {
    return input.cell_per_system || input.pbc_per_system;
}

__device__ inline int64_t system_of(const int64_t* batch, int at) {
    return batch ? batch[at] : 0;
}

__device__ inline int64_t grid_index(const Input& input, int atom) {
    return has_own_grids(input) ? system_of(input.tensors.batch, atom) : 0;
}

__device__ inline bool is_active(const Input& input, int atom) {
    return !input.tensors.active || input.tensors.active[atom];
}

__device__ inline bool is_centre(const Input& input, int atom) {
    return is_active(input, atom) && (!input.tensors.centers || input.tensors.centers[atom]);
}

template <typename T>
__device__ inline Point<T> point_of(const Input& input, int atom) {
    return {load_row<T>(input.tensors.positions, atom), atom};
}

template <typename T>
__device__ inline Point<T> centre_of(const Input& input, int row) {
    return {load_row<T>(input.queries ? input.queries : input.tensors.positions, row), row};
}

// A node of the tree has 32 atoms or nodes below it.
constexpr int kLevelBits = 5, kTreeLevels = 5;
static_assert(MAX_ATOMS >> kLevelBits * kTreeLevels < kWarp, "a warp can open the top level");

template <typename T>
struct alignas(16) Box : Bounds<T> {
    int first_atom; // the lowest number in it
};

inline bool seeks_by_leaf(const Input& input) {
    const Settings& options = input.options;
    return options.max_neighbors <= kMostByLeaf && options.tie_tolerance < 0 && !input.queries &&
           !input.per_pair &&
           (input.atoms >= kFewestAtomsByLeaf || options.algorithm == Algorithm::CellList);
}

// Whether a system may be too large, or have too many images, to be searched directly.
__host__ __device__ inline bool may_be_binned(const Input& input, unsigned direct_atoms) {
    return input.atoms > direct_atoms || may_have_lattice(input);
}

template <typename T>
struct Workspace {
    Counters* counters;
    Grid* grids;
    Extent* extents; // atom -> its system; null for one large system
    Shift* wraps;    // by atom; by place once binned, if `is_halved`
    Point<T>* sites;
    Exclusions exclusions;
    unsigned* chunks; // long row -> its first
    Count* ends;      // row -> its pairs; then, where they end within a block's segment

    // Without the tree.
    float4* fractions = nullptr; // of a direct system's atoms
    Count* chain = nullptr;      // over the tasks of a walk that counts as it writes
    Bin* homes = nullptr;
    Point<float>* marks = nullptr;  // for half shells
    uint8_t* tags = nullptr;        // of the homes
    unsigned* starts = nullptr;     // table entry -> its first place
    unsigned* deferred = nullptr;   // the places of the rows that a team could not take
    unsigned* sizes = nullptr;      // place -> its row's pairs, if half shells count them
    Count* tile_starts = nullptr;   // of molecules, if the first kernel counts those
    unsigned* part_pairs = nullptr; // of each part of the deferred rows

    // While the atoms are sorted by bin. Where they can, these borrow from what is written later.
    Buckets buckets;
    unsigned* entries = nullptr;  // by atom
    unsigned* members = nullptr;  // by stretch and then by bucket
    unsigned* offsets = nullptr;  // of each bucket in each stretch
    unsigned* arrivals = nullptr; // for a bucket that shared memory has no room for

    // With it, a site is where the curve has the atom, with its group for a number. The sort
    // borrows the memory from `sites` to the end.
    CurvePoint<T>* curve = nullptr;
    Box<T>* boxes[kTreeLevels] = {};
    Range* query_systems = nullptr;
    unsigned* written = nullptr; // a bit for each place whose row the short cut has written

    int64_t bytes = 0;
    unsigned direct_atoms; // larger systems are indexed
    bool is_halved;        // if any system needs bins, all get them, and half shells find the pairs
    bool may_be_direct;
    unsigned prefetch_end; // of the places whose tiles fetch ahead
    unsigned tile_size = 1, tiles = 0;
    int lane_bits = 0; // 2^lane_bits lanes share a direct row
    unsigned counts;   // in `ends`
    unsigned preparing_blocks = 0, chain_tiles = 0;
    unsigned segment = 0; // the counts that one block sums

    // With a null `base`, this only measures.
    Workspace(const Input& input, void* base) : buckets(input.atoms), counts(row_count(input)) {
        const Algorithm algorithm = input.options.algorithm;
        direct_atoms = algorithm == Algorithm::CellList || uses_tree(input) ? 0
                       : algorithm == Algorithm::AllPairs                   ? kMostDirectAtoms
                       : input.atoms <= kDirectAtoms                        ? kDirectAtoms
                                                                            : kDirectAtomsInBatch;
        const int64_t atoms = input.format == Format::Bins ? 0 : input.atoms;
        const int64_t rows = input.queries ? input.query_count : atoms;
        const bool has_extents = input.tensors.batch || atoms <= direct_atoms;
        // Half shells leave the first slots to every atom's own pair. An inactive one has none, and
        // a batch's belong with their systems.
        is_halved = input.format == Format::Unordered && !uses_tree(input) &&
                    may_be_binned(input, direct_atoms) &&
                    !((input.tensors.active || has_extents) && own_pairs(input) != 0);
        may_be_direct = has_extents && direct_atoms != 0;
        const bool has_sizes = !is_halved && !has_extents && !uses_tree(input) &&
                               input.options.full && !input.per_pair && !input.tensors.centers;
        const bool has_molecules = is_halved && may_be_direct && !may_have_lattice(input) &&
                                   !input.per_pair && !input.tensors.active;
        prefetch_end = atoms > kMostCachedAtoms ? atoms - kPlacesAhead : 0;
        const auto carve = [&](auto*& part, int64_t count) {
            const uintptr_t address = count != 0 ? reinterpret_cast<uintptr_t>(base) + bytes : 0;
            part = reinterpret_cast<std::remove_reference_t<decltype(part)>>(address);
            bytes += (count * sizeof(*part) + 127) / 128 * 128;
        };
        carve(counters, 1);
        carve(grids, input.grids);
        carve(extents, has_extents ? atoms : 0);
        carve(wraps, may_have_lattice(input) ? atoms : 0);
        carve(exclusions.entries, Exclusions::size(input));
        carve(exclusions.partners, input.exclusion_count != 0 ? atoms : 0);
        if (uses_tree(input)) {
            carve(curve, atoms);
            carve(query_systems, input.query_count);
            carve(written, seeks_by_leaf(input) ? atoms / kWarp + 1 : 0);
        } else {
            // A block of the direct walk has at least a row for each warp.
            chain_tiles = std::max<unsigned>(may_be_direct ? atoms / kBlockWarps + 1 : 0,
                                             is_halved ? ShellTasks(input).most() : 0);
            carve(chain, chain_tiles != 0 ? Chain::words_for(chain_tiles) : 0);
            carve(homes, atoms);
            carve(marks, is_halved || has_sizes ? atoms + 2 : 0);
            const bool has_fractions = may_be_direct && may_have_lattice(input);
            carve(fractions, has_fractions && !is_halved ? atoms + 2 : 0);
            if (has_fractions && is_halved)
                fractions = reinterpret_cast<float4*>(marks);
            carve(tags, atoms + kWarp);
            carve(starts, atoms + 1);
            carve(offsets,
                  std::max(is_halved || has_sizes ? 0 : atoms, atoms != 0 ? buckets.offsets() : 0));
            deferred = has_sizes ? reinterpret_cast<unsigned*>(marks) : offsets;
            carve(part_pairs, is_halved ? 0 : kDeferredParts);
        }
        const int64_t lent = bytes;
        // The tree reads whole leaves.
        carve(sites, keeps_site(may_have_lattice(input)) ? (atoms + kWarp - 1) / kWarp * kWarp : 0);
        carve(chunks, rows);
        entries = arrivals = chunks;
        // Where half shells may walk, rows are counted only if no atom has a home.
        if (is_halved)
            carve(members, atoms), ends = reinterpret_cast<Count*>(homes);
        else
            carve(ends, rows), members = reinterpret_cast<unsigned*>(ends);
        sizes = has_sizes ? chunks : nullptr, tile_starts = has_molecules ? ends : nullptr;
        for (int level = 0; level < kTreeLevels && uses_tree(input); ++level)
            carve(boxes[level], (atoms >> kLevelBits * (level + 1)) + 1);
        if (uses_tree(input))
            bytes = std::max(bytes, lent + curve_sort_bytes<T>(atoms));
    }

    // Otherwise the atom's mark stands for its site.
    __host__ __device__ bool keeps_site(bool has_wrap) const {
        return sizeof(T) == 8 || has_wrap || !is_halved;
    }

    __device__ Range tile(const Input& input, unsigned number) const {
        return {number * tile_size, min(tile_size, row_count(input) - number * tile_size)};
    }

    __device__ Extent extent_at(const Input& input, unsigned place) const {
        Extent extent = extents ? extents[place] : Extent{0, unsigned(input.atoms), true};
        extent.is_binned |= is_halved;
        return extent;
    }

    __device__ const Grid& grid_at(const Input& input, unsigned place) const {
        return grids[grid_index(input, place)];
    }

    __device__ const Grid& grid_of_row(const Input& input, int row) const {
        const int64_t* batch = input.queries ? input.query_batch : input.tensors.batch;
        return grids[has_own_grids(input) ? system_of(batch, row) : 0];
    }

    // Returns the atom's number as a site has it.
    __device__ int keep_wrap(int atom, Shift wrap) const {
        if (wrap == 0)
            return atom;
        wraps[atom] = wrap;
        return atom | kWrapped;
    }

    __device__ Site<T> unwrap(Point<T> point) const {
        Site<T> site = {point, 0};
        if (point.atom & kWrapped)
            site.wrap = wraps[site.point.atom ^= kWrapped];
        return site;
    }

    __device__ int atom_at(unsigned place) const { return sites[place].atom & ~kWrapped; }

    __device__ Range atoms_in(const Table& table, const Strip& strip) const {
        if (strip.bins == 0)
            return {0, 0};
        const unsigned* start = starts + table.entry(strip.bin);
        return {start[0], start[strip.bins * table.stride] - start[0]};
    }
};

} // namespace tchn
