// For few atoms in one cell, binning costs more than it saves. Every block places all the atoms,
// sifts its share of the pairs of atoms, and tries the images of those that are left.
#pragma once

#include "cuda/core/tuning.cuh"
#include "cuda/emit/finish.cuh"
#include "cuda/geometry/pair.cuh"
#include "cuda/index/checks.cuh"

namespace tchn {

// All that the blocks share. It starts zeroed.
struct Meeting {
    // The blocks that have ended above the pairs found, so one atomic tells the last block both.
    static constexpr unsigned long long kOneBlock = 1ull << 48;
    unsigned long long found;
    Tally tally; // left by the last block, for a finishing kernel
};

// Atom i meets itself and the half of the others that follow it around a ring.
__host__ __device__ inline unsigned atom_pairs(unsigned atoms) {
    return atoms * (atoms / 2 + 1);
}

// The images of one atom that may lie within the cutoff of another.
struct ImageBox {
    int low[3];
    unsigned size[3];

    __device__ ImageBox(const Grid& grid, const float* from, const float* to) {
#pragma unroll
        for (int a = 0; a < 3; ++a) {
            low[a] = __float2int_ru(from[a] - to[a] - reach(grid, a));
            size[a] = __float2int_rd(from[a] - to[a] + reach(grid, a)) - low[a] + 1;
        }
    }

    // The excess covers the rounding of the fractions.
    __device__ static float reach(const Grid& grid, int axis) {
        return grid.span[axis] + 1.0f / (1 << 21);
    }

    __device__ static bool may_hold_any(const float (&reach)[3], const float* from,
                                        const float* to) {
        bool may = true;
#pragma unroll
        for (int a = 0; a < 3; ++a) {
            const float apart = fabsf(from[a] - to[a]);
            may &= fminf(apart, 1 - apart) <= reach[a];
        }
        return may;
    }

    __device__ unsigned count() const { return size[0] * size[1] * size[2]; }

    __device__ Shift shift(const Grid& grid, unsigned image) const {
        Shift shift = 0;
#pragma unroll
        for (int a = 0; a < 3; ++a) {
            int laps = low[a];
            if (image != 0)
                laps += image % size[a], image /= size[a];
            shift += laps * grid.image[a];
        }
        return shift;
    }
};

// `kLattice` is false when the host knows that no axis is periodic.
template <typename T, bool kLattice>
struct AllPairs {
    static constexpr int kSites = kLattice ? kAllPairsAtoms : 1;

    Tally tally;
    Grid grid;
    unsigned long long found;   // stands in for the meeting when there is one block
    unsigned long long earlier; // the pairs of the blocks that came first
    unsigned kept;
    bool is_last;
    Shift wraps[kSites];
    float fractions[kSites][3];
    unsigned pairs[kPairsPerBlock]; // low atom << 16 | high atom

    __device__ static Point<T> point(const Input& input, int atom) {
        return {load_row<T>(input.tensors.positions, atom), atom};
    }

    __device__ void place(const Input& input) {
        Vec<T> position = load_row<T>(input.tensors.positions, min(threadIdx.x, input.atoms - 1));
        if (threadIdx.x == kWarp)
            tally = Tally::start(input), found = kept = 0;
        if (threadIdx.x == 0) {
            if constexpr (kLattice) {
                grid = make_grid(input, 0, 0);
            } else {
                grid.cell[0] = grid.cell[1] = grid.cell[2] = {0, 0, 0};
            }
        }
        __syncthreads();
        for (int atom = threadIdx.x; atom < input.atoms; atom += kAllPairsThreads) {
            if (atom != threadIdx.x)
                position = load_row<T>(input.tensors.positions, atom);
            if constexpr (kLattice) {
                Place place = {};
                place_atom(input, &grid, tally, atom, position.template as<double>(), place);
                wraps[atom] = place.wrap;
#pragma unroll
                for (int a = 0; a < 3; ++a)
                    fractions[atom][a] = place.fraction[a];
            } else {
                check_open_atom(input, tally, atom, position);
            }
        }
        check_types(input, tally, threadIdx.x, kAllPairsThreads);
        __syncthreads();
    }

    __device__ void sift(const Input& input) {
        const unsigned atoms = input.atoms, total = atom_pairs(atoms);
        const unsigned share = (total + gridDim.x - 1) / gridDim.x;
        const unsigned end = min(total, (blockIdx.x + 1) * share);
        const unsigned more_steps = kAllPairsThreads / atoms, more_atoms = kAllPairsThreads % atoms;
        unsigned item = blockIdx.x * share + threadIdx.x, step = item / atoms, one = item % atoms;
        float reach[3] = {};
#pragma unroll
        for (int a = 0; a < 3 * kLattice; ++a)
            reach[a] = ImageBox::reach(grid, a);
        for (; item - lane_id() < end; item += kAllPairsThreads) {
            const unsigned two = one + step < atoms ? one + step : one + step - atoms;
            bool keep = item < end && (2 * step != atoms || one < two);
            if (keep && input.tensors.batch)
                keep = input.tensors.batch[one] == input.tensors.batch[two];
            if constexpr (kLattice) {
                keep = keep && ImageBox::may_hold_any(reach, fractions[one], fractions[two]);
            } else {
                keep = keep && step != 0 &&
                       is_listed(input, point(input, one), point(input, two), 0, grid.cell);
            }
            const unsigned lanes = __ballot_sync(kAllLanes, keep);
            const unsigned first =
                from_lane(lane_id() == 0 ? atomicAdd(&kept, __popc(lanes)) : 0, 0);
            if (keep)
                pairs[first + rank_in(lanes)] = min(one, two) << 16 | max(one, two);
            step += more_steps, one += more_atoms;
            if (one >= atoms)
                one -= atoms, ++step;
        }
    }

    // Without a lattice, every pair that is left is listed.
    __device__ void list_pairs(const Search& search, unsigned long long* total) {
        const Input& input = search.input;
        const unsigned long long own = kept << input.options.full;
        int64_t first = tally.reserved;
        if (gridDim.x > 1) {
            if (threadIdx.x == 0)
                earlier = atomicAdd(total, own) % Meeting::kOneBlock;
            __syncthreads();
            first += earlier;
        } else if (threadIdx.x == 0) {
            *total = own;
        }
        for (unsigned at = threadIdx.x; at < kept; at += kAllPairsThreads) {
            store_listed(search, first + at, kept, point(input, pairs[at] >> 16),
                         point(input, pairs[at] & 0xffff), 0, grid.cell);
        }
    }

    __device__ void list_images(const Search& search, unsigned long long* total) {
        const Input& input = search.input;
        // In a small cell, spare threads share the images of a pair.
        const float most_images = (floorf(2 * grid.span[0]) + 1) * (floorf(2 * grid.span[1]) + 1) *
                                  (floorf(2 * grid.span[2]) + 1);
        int share_bits = 0;
        while ((1 << share_bits) < most_images &&
               max(kept, 1u) << share_bits <= kAllPairsThreads / 2)
            ++share_bits;
        const unsigned shares = 1 << share_bits, tasks = kept << share_bits;
#pragma unroll 1
        for (unsigned task = threadIdx.x; task - lane_id() < tasks; task += kAllPairsThreads) {
            const unsigned pair = pairs[min(task, tasks - 1) >> share_bits];
            const Point<T> from = point(input, pair >> 16), to = point(input, pair & 0xffff);
            const ImageBox box(grid, fractions[from.atom], fractions[to.atom]);
            const unsigned images = task < tasks ? box.count() : 0;
#pragma unroll 1
            for (unsigned image = task & (shares - 1); __any_sync(kAllLanes, image < images);
                 image += shares) {
                const Shift shift =
                    image < images ? box.shift(grid, image) + wraps[from.atom] - wraps[to.atom] : 0;
                const bool listed = image < images && (from.atom != to.atom || shift > 0) &&
                                    is_listed(input, from, to, shift, grid.cell);
                const unsigned lanes = __ballot_sync(kAllLanes, listed);
                if (lanes == 0)
                    continue;
                const unsigned long long own = __popc(lanes) << input.options.full;
                const int64_t first =
                    tally.reserved +
                    from_lane(lane_id() == 0 ? atomicAdd(total, own) % Meeting::kOneBlock : 0, 0);
                if (first > input.stop_count)
                    return;
                if (listed)
                    store_listed(search, first + rank_in(lanes), __popc(lanes), from, to, shift,
                                 grid.cell);
            }
        }
    }
};

__global__ void clear_meeting(Meeting* meeting) {
    admit_next_kernel();
    meeting->found = 0;
}

// A lone block needs no `meeting`. With `finishes`, the last block to end also finishes the search.
template <typename T, bool kLattice>
__global__ void __launch_bounds__(kAllPairsThreads)
    search_all_pairs(const __grid_constant__ Search search, Meeting* meeting, bool finishes) {
    __shared__ AllPairs<T, kLattice> block;
    block.place(search.input);
    if (block.tally.fault == kNoFault)
        block.sift(search.input);
    await_previous_kernel();
    __syncthreads();
    unsigned long long* total = gridDim.x > 1 ? &meeting->found : &block.found;
    if constexpr (kLattice) {
        if (block.kept != 0)
            block.list_images(search, total);
    } else {
        block.list_pairs(search, total);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        // The fences put every block's stores before the NaN that an overflow writes over them.
        if (gridDim.x > 1)
            __threadfence();
        const unsigned long long before = atomicAdd(total, Meeting::kOneBlock);
        block.is_last = before / Meeting::kOneBlock == gridDim.x - 1;
        block.tally.counted = block.tally.reserved += before % Meeting::kOneBlock;
        if (block.tally.reserved > search.output.slots)
            __threadfence();
        if (block.is_last && !finishes)
            meeting->tally = block.tally;
    }
    __syncthreads();
    if (block.is_last && finishes)
        finish_search<T>(search, block.tally, threadIdx.x, kAllPairsThreads);
}

} // namespace tchn
