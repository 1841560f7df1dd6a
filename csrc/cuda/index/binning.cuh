// Sorts atoms by bin, in four kernels. They do nothing while kept bins still hold.
#pragma once

#include "cuda/index/checks.cuh"
#include "cuda/index/workspace.cuh"

namespace tchn {

constexpr int kBinningThreads = 256;
// The rank of an atom whose pairs are found without bins.
constexpr unsigned kNotBinned = ~0u;

__device__ inline unsigned binning_thread() {
    return blockIdx.x * kBinningThreads + threadIdx.x;
}

template <typename T>
__device__ inline bool bins_hold(const Input& input, const Workspace<T>& work) {
    return input.keeps_bins && work.counters->bins_hold;
}

template <typename T>
__global__ void __launch_bounds__(kBinningThreads) prepare(Input input, Workspace<T> work) {
    await_previous_kernel();
    admit_next_kernel();
    const unsigned thread = binning_thread();
    Counters& counters = *work.counters;
    if (thread == 0) {
        counters.tally = Tally::start(input);
        counters.next_task[0] = counters.next_task[1] = 0;
    }
    if (bins_hold(input, work))
        return;
    if (thread == 0) {
        counters.binned = 0;
        if (input.keeps_bins)
            ++counters.rebuilds;
    }
    if (thread < work.table_size)
        work.table[thread] = {0, 0};
    // Across the blocks first: one multiprocessor is slow to store many grids.
    const unsigned system = threadIdx.x * gridDim.x + blockIdx.x;
    if (system < input.grids)
        work.grids[system] = make_grid(input, system, work.table_size);
}

template <typename T>
__device__ inline void count_atom(const Input& input, const Workspace<T>& work, int atom,
                                  Row position) {
    Place place;
    if (const Grid* grid =
            place_atom(input, work.grids, work.counters->tally, atom, position, place)) {
        const unsigned slot = table_slot(*grid, place.bin, system_of(input, atom), work.table_size);
        work.ranks[atom] = atomicAdd(&work.table[slot].count, 1);
    }
}

template <typename T>
__global__ void __launch_bounds__(kBinningThreads) count_bins(Input input, Workspace<T> work) {
    const int atom = min(binning_thread(), input.atoms - 1);
    const Row position = load_row<T>(input.tensors.positions, atom).template as<double>();
    await_previous_kernel();
    admit_next_kernel();
    if (atom == binning_thread() && !bins_hold(input, work))
        count_atom(input, work, atom, position);
}

// Slots need disjoint ranges but no order, so one atomic a block replaces a device-wide scan.
template <typename T>
__global__ void __launch_bounds__(kBinningThreads) allot_ranges(Input input, Workspace<T> work) {
    __shared__ unsigned long long warp_starts[kBinningThreads / kWarp];
    await_previous_kernel();
    admit_next_kernel();
    if (bins_hold(input, work))
        return;
    const unsigned slot = binning_thread();
    const unsigned count = slot < work.table_size ? work.table[slot].count : 0;
    unsigned tiles = (count + kTileSize - 1) / kTileSize;
    const unsigned long long own = uint64_t{tiles} << 32 | count;
    const unsigned long long start = reserve_in_block(own, warp_starts, &work.counters->binned);
    if (count == 0)
        return;
    work.table[slot].first = unsigned(start);
    Range* tile = work.tiles + (start >> 32);
    for (unsigned done = 0; done < count; --tiles) {
        const unsigned size = tiles == 1 ? count - done : (count - done) / tiles;
        *tile++ = {unsigned(start) + done, size};
        done += size;
    }
}

// Neighbouring lanes swap halves, so that each store fills whole sectors.
__device__ inline void store_binned(BinnedAtom<float>* atoms, int at, BinnedAtom<float> atom) {
    const bool odd = lane_id() & 1;
    const Vec<float> r = atom.point.position;
    const int4 front = {__float_as_int(r.x), __float_as_int(r.y), __float_as_int(r.z),
                        atom.point.atom};
    const int4 back = {int(atom.key), int(atom.key >> 32), int(atom.wrap), int(atom.wrap >> 32)};
    const auto swapped = [](int word) { return __shfl_xor_sync(kAllLanes, word, 1); };
    const int4 given = odd ? front : back;
    const int4 taken = {swapped(given.x), swapped(given.y), swapped(given.z), swapped(given.w)};
    const int other_at = swapped(at), even_at = odd ? other_at : at, odd_at = odd ? at : other_at;
    if (even_at >= 0)
        reinterpret_cast<int4*>(atoms + even_at)[odd] = odd ? taken : front;
    if (odd_at >= 0)
        reinterpret_cast<int4*>(atoms + odd_at)[odd] = odd ? back : taken;
}

__device__ inline void store_binned(BinnedAtom<double>* atoms, int at, BinnedAtom<double> atom) {
    if (at >= 0)
        atoms[at] = atom;
}

template <typename T>
__global__ void __launch_bounds__(kBinningThreads) fill_bins(Input input, Workspace<T> work) {
    const int atom = min(binning_thread(), input.atoms - 1);
    const Vec<T> position = load_row<T>(input.tensors.positions, atom);
    const unsigned rank = work.ranks[atom];
    const int64_t system = system_of(input, atom);
    if (work.counters->tally.fault != kNoFault || bins_hold(input, work))
        return await_previous_kernel();
    const Grid& grid = work.grid_of(input, system);
    const Place place = locate(grid, position.template as<double>());
    const unsigned slot = table_slot(grid, place.bin, system, work.table_size);
    await_previous_kernel();
    admit_next_kernel();
    const bool binned = atom == binning_thread() && rank != kNotBinned;
    store_binned(work.atoms, binned ? int(work.table[slot].first + rank) : -1,
                 {{position, atom}, place.bin.key(), place.wrap});
    if (input.keeps_bins && input.tensors.batch)
        work.systems[atom] = system;
}

// The binning itself, for users who walk it in a kernel of their own.
template <typename T>
__global__ void __launch_bounds__(kBinningThreads)
    describe_bins(Input input, Output output, Workspace<T> work) {
    await_previous_kernel();
    const int64_t thread = binning_thread();
    Vec<int>* bins = reinterpret_cast<Vec<int>*>(output.bins);
    Vec<int>* grids = reinterpret_cast<Vec<int>*>(output.grids);
    const auto row = [](const int (&values)[3]) {
        return Vec<int>{values[0], values[1], values[2]};
    };
    if (thread < input.grids && work.grids[thread].fault == kSound) {
        const Grid& grid = work.grids[thread];
        grids[5 * thread] = row(grid.bins), grids[5 * thread + 1] = row(grid.reach);
        for (int a = 0; a < 3; ++a)
            grids[5 * thread + 2 + a] = grid.unimodular[a].template as<int>();
    }
    if (thread >= input.atoms)
        return;
    const Row position = load_row<T>(input.tensors.positions, thread).template as<double>();
    Place place;
    if (place_atom(input, work.grids, work.counters->tally, thread, position, place)) {
        bins[thread] = row(place.bin.along);
        bins[input.atoms + thread] = unpack_shift(place.wrap);
    }
}

} // namespace tchn
