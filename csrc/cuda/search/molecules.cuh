// In a batch without a lattice, small systems are not binned at all: this kernel stands in for
// `count_bins`, and lists their pairs while it is at it. Large systems go on to the cell list.
#pragma once

#include "cuda/emit/store.cuh"
#include "cuda/index/binning.cuh"

namespace tchn {

// The atoms of `atom`'s system if it is small, or else none. In range even for an invalid batch.
__device__ inline Range small_system_of(const Input& input, int atom) {
    const int64_t system = input.tensors.batch[atom];
    int first = atom, last = atom;
#pragma unroll
    for (int step = kSmallSystem; step > 0; step /= 2) {
        if (first >= step && input.tensors.batch[first - step] == system)
            first -= step;
        if (last + step < input.atoms && input.tensors.batch[last + step] == system)
            last += step;
    }
    return {unsigned(first), last - first < kSmallSystem ? unsigned(last - first + 1) : 0};
}

struct Molecules {
    Range systems[kMoleculeAtoms];
    uint16_t pairs[kMoleculeAtoms * kSmallSystem / 2]; // the block's atom << 8 | steps to the other
    Row no_cell[3];
    unsigned long long first_slot;
    unsigned kept;

    // Each atom meets the half of its system that follows it around a ring.
    __device__ static unsigned partner(Range system, unsigned atom, unsigned steps) {
        return atom + steps - (atom + steps < system.first + system.count ? 0 : system.count);
    }
};

template <typename T>
__global__ void __launch_bounds__(kMoleculeThreads)
    search_molecules(const __grid_constant__ Search search,
                     const __grid_constant__ Workspace<T> work) {
    constexpr unsigned kThreadsPerAtom = kMoleculeThreads / kMoleculeAtoms;
    __shared__ Molecules block;
    const Input& input = search.input;
    const auto point = [&](int atom) {
        return Point<T>{load_row<T>(input.tensors.positions, atom), atom};
    };
    const unsigned base = blockIdx.x * kMoleculeAtoms, own = threadIdx.x % kMoleculeAtoms;
    const bool exists = base + own < input.atoms, leads = threadIdx.x < kMoleculeAtoms;
    const Point<T> from = point(exists ? base + own : 0);
    if (leads)
        block.systems[own] = exists ? small_system_of(input, from.atom) : Range{0, 0};
    if (threadIdx.x == kMoleculeAtoms) {
        block.kept = 0;
        block.no_cell[0] = block.no_cell[1] = block.no_cell[2] = {0, 0, 0};
    }
    __syncthreads();

    const Range system = block.systems[own];
    unsigned hits = 0;
    for (unsigned steps = 1 + threadIdx.x / kMoleculeAtoms; 2 * steps <= system.count;
         steps += kThreadsPerAtom) {
        const int other = Molecules::partner(system, from.atom, steps);
        const bool listed = (2 * steps != system.count || from.atom < other) &&
                            is_listed(input, from, point(other), 0, block.no_cell);
        hits |= unsigned(listed) << (steps - 1);
    }
    const unsigned through_own = inclusive_sum(unsigned(__popc(hits)));
    unsigned at = lane_id() == kWarp - 1 ? atomicAdd(&block.kept, through_own) : 0;
    for (at = from_lane(at, kWarp - 1) + through_own; hits != 0; hits &= hits - 1) {
        block.pairs[--at] = own << 8 | __ffs(hits);
    }

    await_previous_kernel();
    admit_next_kernel();
    __syncthreads();
    Tally& tally = work.counters->tally;
    if (threadIdx.x == kMoleculeThreads - 1) {
        block.first_slot = atomicAdd(search.pass == Pass::Count ? &tally.counted : &tally.reserved,
                                     block.kept << input.options.full);
    }
    if (leads && exists && search.pass != Pass::Fill) {
        if (system.count == 0) {
            count_atom(input, work, from.atom, from.position.template as<double>());
        } else {
            work.ranks[from.atom] = kNotBinned;
            check_open_atom(input, tally, from.atom, from.position);
        }
    }
    __syncthreads();
    for (at = threadIdx.x; at < block.kept; at += kMoleculeThreads) {
        const unsigned member = block.pairs[at] >> 8, one = base + member;
        const unsigned two = Molecules::partner(block.systems[member], one, block.pairs[at] & 0xff);
        store_listed(search, block.first_slot + at, block.kept, point(min(one, two)),
                     point(max(one, two)), 0, block.no_cell);
    }
}

} // namespace tchn
