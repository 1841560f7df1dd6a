// The first step of a search: each system's atoms and grid, and all that a small system needs.
#pragma once

#include "cuda/emit/outcome.cuh"
#include "cuda/index/checks.cuh"

namespace tchn {

// How far a system goes on: before `first` in the warp's lower half, and after `last` in the upper.
// Each probes 16 places at a time, first ever further apart and then ever closer. In range even for
// an invalid batch.
__device__ inline unsigned system_extent(const Input& input, int first, int last) {
    constexpr int kProbes = kWarp / 2;
    const bool ascends = lane_id() >= kProbes;
    const int64_t* batch = input.tensors.batch + (ascends ? last : first);
    const int64_t system = *batch;
    const unsigned most = ascends ? input.atoms - 1 - last : first;
    unsigned extent = 0;
    bool widens = true;
    for (unsigned stride = kProbes; __any_sync(kAllLanes, stride != 0);) {
        const int64_t probe = extent + int64_t{stride} * (lane_id() % kProbes + 1);
        const bool inside = probe <= most && batch[ascends ? probe : -probe] == system;
        const unsigned lanes = __ballot_sync(kAllLanes, inside) >> (lane_id() & kProbes);
        const unsigned steps = __ffs(~lanes | 1 << kProbes) - 1;
        extent += stride * steps, widens &= steps == kProbes;
        stride = widens ? stride * kProbes : stride / kProbes;
    }
    return extent;
}

// The systems of 32 consecutive atoms. Lanes past the last atom repeat it.
__device__ inline Range system_of_lane(const Input& input, int first_atom) {
    const int atom = min(first_atom + lane_id(), input.atoms - 1);
    const int last_atom = from_lane(atom, kWarp - 1);
    const int64_t system = input.tensors.batch[atom];
    const unsigned extent = system_extent(input, first_atom, last_atom);
    const unsigned starts =
        __ballot_sync(kAllLanes, system != __shfl_up_sync(kAllLanes, system, 1));
    const unsigned below = starts & low_bits(lane_id() + 1), above = starts & ~below;
    const unsigned earliest = first_atom - from_lane(extent, 0);
    const unsigned latest = last_atom + from_lane(extent, kWarp - 1);
    const unsigned first = below ? first_atom + 31 - __clz(below) : earliest;
    return {first, (above ? first_atom + __ffs(above) - 1 : latest + 1) - first};
}

// Each block lays the grids that its own segment needs, so a grid may be stored twice, alike.
template <typename T, typename GridOf>
__device__ inline void lay_grids(const Input& input, const Workspace<T>& work, Segment own,
                                 GridOf grid_of) {
    // Stores to one address are served in turn, so a grid that no block needs yet has one writer.
    if (!has_own_grids(input))
        own.end = min(own.begin + (blockIdx.x == 0 || (work.extents && may_have_lattice(input))),
                      own.end);
    const auto opens_system = [&](unsigned atom) {
        const int64_t system = grid_index(input, atom);
        return uint64_t(system) < input.grids &&
               (atom == own.begin || system != system_of(input.tensors.batch, atom - 1));
    };
    // A thread's atoms follow each other, so that it seldom has two grids to lay.
    const unsigned each = Segment::length(own.end - own.begin, blockDim.x);
    unsigned atom = own.begin + threadIdx.x * each;
    for (const unsigned end = min(atom + each, own.end);; ++atom) {
        while (atom < end && !opens_system(atom))
            ++atom;
        if (!__any_sync(kAllLanes, atom < end))
            return;
        if (const int64_t system = atom < end ? grid_index(input, atom) : -1; system >= 0)
            work.grids[system] = grid_of(system);
    }
}

// An atom of a direct system with a lattice gets its wrap and its fractions.
template <typename T>
__device__ inline void place_direct(const Workspace<T>& work, const Grid& grid, int atom,
                                    Row position, const Place& place) {
    const Row wrapped = wrapped_by(grid, position, place.wrap);
    double fractions[3], more[3];
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        fractions[a] = dot(wrapped, grid.box.to_fraction[a]);
        fractions[a] -= more[a] = grid.periodic[a] ? floor(fractions[a]) : 0;
    }
    work.wraps[atom] = pack_shift((place.wrap + Row{more[0], more[1], more[2]}).as<int>());
    work.fractions[atom] = {bounded(fractions[0]), bounded(fractions[1]), bounded(fractions[2]), 0};
}

// Ends with a barrier of the block.
template <typename T>
__device__ inline void find_extents(const Input& input, const Workspace<T>& work, Segment own) {
    Range system = {0, input.tensors.batch ? 0u : input.atoms};
    // From the last warp down, so that in a short segment this goes on beside the grids.
    for (int first = own.begin + (blockDim.x - kWarp) - (threadIdx.x - lane_id()); first < own.end;
         first += blockDim.x) {
        // A large system is looked for once.
        if (__any_sync(kAllLanes, min(first + kWarp, input.atoms) > system.first + system.count))
            system = system_of_lane(input, first);
        if (first + lane_id() < own.end)
            work.extents[first + lane_id()] = {system.first, system.count,
                                               system.count > work.direct_atoms};
    }
    __syncthreads();
}

// This also decides whether its system is binned.
template <bool kLattice, typename T>
__device__ inline void check_atom(const Input& input, const Workspace<T>& work, int atom,
                                  Gravest& note) {
    const Row position = load_row<T>(input.tensors.positions, atom).template as<double>();
    Extent extent = work.extents[atom];
    if (!has_valid_batch(input, input.tensors.batch, atom)) {
        note.report(FaultKind::InvalidBatch, atom);
    } else if (!kLattice) {
        if (is_active(input, atom) && !is_finite(position))
            note.report(FaultKind::NonFinitePosition, atom);
    } else {
        const Grid& grid = work.grid_at(input, atom);
        if (!extent.is_binned && Count{extent.count} * grid.box.count > kDirectCandidates)
            extent.is_binned = true, work.extents[atom] = extent;
        Place place;
        if (is_active(input, atom) && place_atom(input, grid, note, atom, position, 0, place) &&
            !extent.is_binned)
            place_direct(work, grid, atom, position, place);
        if (!is_active(input, atom) && !extent.is_binned)
            work.fractions[atom] = {}, work.wraps[atom] = 0;
    }
    if (extent.is_binned)
        note.report(kSomeAreBinned);
}

// Some threads that share out a job.
struct Helpers {
    unsigned rank, count;

    template <typename U>
    __device__ void clear(U* values, unsigned size) const {
#pragma unroll 1
        for (unsigned at = rank; values && at < size; at += count)
            values[at] = {};
    }
};

// For a search's first kernel.
template <typename T>
__device__ inline void clear_workspace(const Input& input, const Workspace<T>& work,
                                       Helpers helpers) {
    Counters& counters = *work.counters;
    if (helpers.rank == 0)
        counters.tally = Tally::empty();
    helpers.clear(reinterpret_cast<Count*>(&counters.zeroed),
                  sizeof(counters.zeroed) / sizeof(Count));
    helpers.clear(work.chain, Chain::words_for(work.chain_tiles));
    if (rarely(input.per_pair)) {
        helpers.clear(work.exclusions.entries, Exclusions::size(input));
        helpers.clear(work.exclusions.partners, input.atoms);
    }
}

// Leaves a box around the block's atoms, for the curve.
template <typename T>
__device__ inline void note_bounds(const Input& input, const Workspace<T>& work, Segment own) {
    __shared__ Bounds<float> of_warps[kBlockWarps];
    Bounds<float> bounds = Bounds<float>::empty();
    for (unsigned atom = own.begin + threadIdx.x; atom < own.end; atom += kBlockThreads) {
        const Vec<float> at = load_row<T>(input.tensors.positions, atom).template as<float>();
        if (is_active(input, atom))
            bounds.widen({at, at});
    }
    bounds.join_warp();
    if (lane_id() == 0)
        of_warps[threadIdx.x / kWarp] = bounds;
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    for (const Bounds<float>& of_warp : of_warps)
        bounds.widen(of_warp);
    work.counters->bounds[blockIdx.x] = bounds;
}

// The usual first kernel. Laying a grid takes many registers, so the later ones have none of that
// code.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    prepare(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    __shared__ Gravest note;
    const Input& input = search.input;
    if (!begins(search))
        return;
    if (threadIdx.x == 0)
        note.fault = work.extents ? kNoFault : kSomeAreBinned;
    __syncthreads();
    const Segment own(input.atoms);
    if (may_be_binned(input, work.direct_atoms))
        lay_grids(input, work, own, [&](int64_t system) {
            return make_grid(input, system, work.fractions != nullptr);
        });
    clear_workspace(input, work, {grid_threads() - 1 - grid_thread(), grid_threads()});
    if (rarely(input.per_pair))
        check_selection(input, note);
    if (rarely(uses_tree(input)))
        note_bounds(input, work, own);
    // The atoms of one large system are checked as the tree is built.
    if (work.extents) {
        find_extents(input, work, own);
        for (int atom = own.begin + threadIdx.x; atom < own.end; atom += kBlockThreads)
            may_have_lattice(input) ? check_atom<true>(input, work, atom, note)
                                    : check_atom<false>(input, work, atom, note);
    }
    __syncthreads();
    if (threadIdx.x == 0)
        work.counters->notes[blockIdx.x] = note.fault;
}

// The gravest note of the first kernel. A fault also goes into the tally.
template <typename T>
__device__ inline Count read_notes(const Input& input, const Workspace<T>& work) {
    __shared__ Gravest gravest;
    Count own = kNoFault;
#pragma unroll 2
    for (unsigned block = threadIdx.x; block < work.preparing_blocks; block += blockDim.x)
        own = min(own, work.counters->notes[block]);
    if (threadIdx.x == 0)
        gravest.fault = kNoFault;
    __syncthreads();
    if (own < kSomeAreBinned)
        atomicMin(&gravest.fault, own);
    const bool some_are_binned = __syncthreads_or(own == kSomeAreBinned);
    if (grid_thread() == 0 && gravest.fault != kNoFault)
        work.counters->tally.gravest.report(gravest.fault);
    return min(gravest.fault, some_are_binned ? kSomeAreBinned : kNoFault);
}

// The whole grid takes part. `note` is what `read_notes` gave.
template <typename T>
__device__ inline void hash_exclusions(const Input& input, const Workspace<T>& work, Count note) {
    for (unsigned number = grid_thread();
         rarely(number < input.exclusion_count) && note >= kSomeAreBinned; number += grid_threads())
        work.exclusions.insert(input, number);
}

} // namespace tchn
