// Sorts the atoms of large systems by bin: a counting sort, in four steps with barriers between.
#pragma once

#include "cuda/index/marks.cuh"
#include "cuda/index/systems.cuh"

namespace tchn {

// More atoms than this in one bin are past the limit on pairs, so their order no longer matters.
constexpr unsigned kMostOrdered = 1 << 19;

// Each thread takes this many atoms at a time, so that it waits for them together.
constexpr int kAtomsAtOnce = 4;

template <typename T>
__device__ inline void claim_entries(const Input& input, const Workspace<T>& work) {
    for (unsigned first = grid_thread(); first < input.atoms;
         first += kAtomsAtOnce * grid_threads()) {
        Vec<T> positions[kAtomsAtOnce];
        Claim claims[kAtomsAtOnce];
#pragma unroll
        for (unsigned k = 0, atom = first; k < kAtomsAtOnce && atom < input.atoms;
             ++k, atom += grid_threads())
            positions[k] = load_row<T>(input.tensors.positions, atom);
#pragma unroll
        for (unsigned k = 0, atom = first; k < kAtomsAtOnce && atom < input.atoms;
             ++k, atom += grid_threads()) {
            const Extent extent = work.extent_at(input, atom);
            const Grid& grid = work.grid_at(input, atom);
            const Table table(grid, extent.atoms());
            Place place;
            // An inactive atom takes the entry that has its number, so that those spread out.
            claims[k] = {extent.is_binned && !is_active(input, atom) ? atom : ~0u, 0};
            if (extent.is_binned && is_active(input, atom) &&
                place_atom(input, grid, work.counters->tally.gravest, atom,
                           positions[k].template as<double>(), table.fine, place))
                claims[k].entry = table.entry(place.bin);
            if (claims[k].entry != ~0u)
                claims[k].rank = atomicAdd(work.table + claims[k].entry, 1);
        }
#pragma unroll
        for (unsigned k = 0, atom = first; k < kAtomsAtOnce && atom < input.atoms;
             ++k, atom += grid_threads())
            work.claims[atom] = claims[k];
    }
}

// The table holds each entry's start within its block's segment.
template <typename T>
__device__ inline void list_members(const Input& input, const Workspace<T>& work) {
    const BlockSums<unsigned>& sums = work.counters->zeroed.atoms;
    const unsigned segment = Segment::length(input.atoms, gridDim.x);
    for (unsigned first = grid_thread(); first < input.atoms;
         first += kAtomsAtOnce * grid_threads()) {
        unsigned arrivals[kAtomsAtOnce], starts[kAtomsAtOnce];
#pragma unroll
        for (unsigned k = 0; k < kAtomsAtOnce; ++k) {
            const unsigned own = min(first + k * grid_threads(), input.atoms - 1u);
            const Claim claim = work.claims[own];
            const unsigned entry = claim.entry == ~0u ? own : claim.entry;
            arrivals[k] = sums.before(entry / segment) + work.table[entry] + claim.rank;
            starts[k] = sums.before(own / segment) + work.table[own];
        }
#pragma unroll
        for (unsigned k = 0, own = first; k < kAtomsAtOnce && own < input.atoms;
             ++k, own += grid_threads())
            work.members[arrivals[k]] = own, work.starts[own] = starts[k];
    }
    if (grid_thread() == 0)
        work.starts[input.atoms] = input.atoms;
}

// A repeatable unordered list follows the order within the bins, which is then made that of the
// atoms. Otherwise it is left to the race of their claims.
template <typename T>
__device__ inline void settle_members(const Input& input, const Workspace<T>& work) {
    const bool orders = input.format == Format::Unordered && input.options.repeatable;
    const auto member = [&](unsigned arrival) {
        return point_of<T>(input, work.members[min(arrival, input.atoms - 1u)]);
    };
    Point<T> next = member(grid_thread());
    for (unsigned arrival = grid_thread(); arrival < input.atoms; arrival += grid_threads()) {
        Point<T> point = next;
        next = member(arrival + grid_threads());
        const Extent extent = work.extent_at(input, arrival);
        if (!extent.is_binned)
            continue;
        const Grid& grid = work.grid_at(input, arrival);
        const Table table(grid, extent.atoms());
        const bool active = is_active(input, point.atom);
        const Place place =
            active ? locate(grid, point.position.template as<double>(), table.fine) : Place{};
        const unsigned* start = work.starts + (active ? table.entry(place.bin) : point.atom);
        unsigned at = arrival;
        if (orders && start[1] - start[0] <= kMostOrdered) {
            at = start[0];
#pragma unroll 4
            for (unsigned other = start[0], end = start[1]; other < end; ++other)
                at += work.members[other] < point.atom;
        }
        if (work.marks)
            mark(work, grid, at, point, place, active);
        else
            work.sites[at] = work.site_of(point, place.packed_wrap(), active);
        work.homes[at] = place.bin, work.tags[at] = table.tag(place.bin);
    }
}

// Returns false at a fault. The caller adds the last barrier, if its kernel goes on.
template <typename T>
__device__ inline bool bin_atoms(const Input& input, const Workspace<T>& work) {
    claim_entries(input, work);
    grid_barrier();
    const Count fault = work.counters->tally.gravest.fault;
    work.counters->zeroed.atoms.add(scan_segment<unsigned>(
        Segment(input.atoms), [&](unsigned entry) { return work.table[entry]; },
        [&](unsigned entry, unsigned before, unsigned) { work.table[entry] = before; }));
    if (fault != kNoFault)
        return false;
    grid_barrier();
    list_members(input, work);
    grid_barrier();
    settle_members(input, work);
    return true;
}

} // namespace tchn
