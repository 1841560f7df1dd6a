// The binning itself, for users who walk it in a kernel of their own.
#pragma once

#include "cuda/index/systems.cuh"

namespace tchn {

// They are given an open axis as a ring of this many bins.
constexpr int kPublishedRing = kMaxNarrowBins;

template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    describe_bins(const __grid_constant__ Search search,
                  const __grid_constant__ Workspace<T> work) {
    const Input& input = search.input;
    Tally& tally = work.counters->tally;
    if (grid_thread() == 0)
        tally = Tally::empty();
    for (int64_t system = grid_thread(); system < input.grids; system += grid_threads()) {
        const Grid& grid = work.grids[system] = make_grid(input, system, false);
        int* table = search.output.grids + 15 * system;
        for (int a = 0; a < 3 && grid.fault == kSound; ++a) {
            table[a] = grid.periodic[a] ? grid.bins[a] : kPublishedRing;
            table[3 + a] = grid.reach[a];
            reinterpret_cast<Vec<int>*>(table)[2 + a] = grid.unimodular[a].template as<int>();
        }
    }
    grid_barrier();
    Vec<int>* places = reinterpret_cast<Vec<int>*>(search.output.bins);
    for (int atom = grid_thread(); atom < input.atoms; atom += grid_threads()) {
        const Row position = load_row<T>(input.tensors.positions, atom).template as<double>();
        Place place;
        if (!has_valid_batch(input, input.tensors.batch, atom)) {
            tally.gravest.report(FaultKind::InvalidBatch, atom);
        } else if (place_atom(input, work.grid_at(input, atom), tally.gravest, atom, position, 0,
                              place)) {
            constexpr int kLast = kPublishedRing - 1;
            places[atom] = {place.bin.x & kLast, place.bin.y & kLast, place.bin.z & kLast};
            places[input.atoms + atom] = place.wrap.as<int>();
        }
    }
    grid_barrier();
    announce(search, tally);
}

} // namespace tchn
