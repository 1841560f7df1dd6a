// An unordered list of one small system, in one launch. Every block places all the atoms. Each warp
// sifts its share of the pairs of atoms, and tries the images of those that are left: once to
// count them, and once to write.
#include "cuda/index/checks.cuh"
#include "cuda/search/counting.cuh"
#include "cuda/search/sequence.cuh"

namespace tchn {
namespace {

constexpr int kMostBlocks = 160;

// Atom i meets itself and the half of the others that follow it around a ring.
__host__ __device__ inline unsigned atom_pairs(unsigned atoms) {
    return atoms * (atoms / 2 + 1);
}

// All that the blocks share.
struct Meeting {
    Count running; // a rough total, which only stops a hopeless count
    Count of_blocks[kMostBlocks];
};

// `kLattice` is false when the host knows that no axis is periodic.
template <typename T, bool kLattice>
struct SmallSystem {
    static constexpr int kSites = kLattice ? kAllPairsAtoms : 1;

    Gravest gravest;
    Grid grid;
    alignas(16) float reach[4]; // of the cutoff, in fractions of the reduced cell
    Shift wraps[kSites];
    alignas(16) float fractions[kSites][4];

    __device__ void place(const Input& input) {
        Vec<T> position = load_row<T>(input.tensors.positions, min(threadIdx.x, input.atoms - 1));
        for (int atom = threadIdx.x + blockDim.x; atom < input.atoms; atom += blockDim.x)
            prefetch(static_cast<const Vec<T>*>(input.tensors.positions) + atom);
        if (threadIdx.x == kWarp)
            gravest.fault = kNoFault, grid.is_centred = false;
        if (kLattice && warp_in_block() == 0)
            make_shared_grid(input, grid);
        if (!kLattice && threadIdx.x < 3)
            grid.cell[threadIdx.x] = {0, 0, 0};
        __syncthreads();
        if (const int a = blockDim.x - 1 - threadIdx.x; kLattice && a < 3) {
            const Row scaled = grid.to_grid[a] * input.cutoff;
            // The excess covers the rounding of the fractions.
            reach[a] = grid.periodic[a]
                           ? float(kBinWidth) * sqrtf(float(dot(scaled, scaled))) + 0x1p-19f
                           : 0;
        }
        for (int atom = threadIdx.x; atom < input.atoms; atom += blockDim.x) {
            if (atom != threadIdx.x)
                position = load_row<T>(input.tensors.positions, atom);
            if constexpr (kLattice) {
                Place place = {};
                place_atom(input, grid, gravest, atom, position.template as<double>(), 0, place);
                wraps[atom] = place.packed_wrap;
#pragma unroll
                for (int a = 0; a < 3; ++a) {
                    const double coordinate = dot(position.template as<double>(), grid.to_grid[a]);
                    fractions[atom][a] = grid.periodic[a] ? coordinate - floor(coordinate) : 0;
                }
            } else if (!is_finite(position)) {
                gravest.report(FaultKind::NonFinitePosition, atom);
            }
        }
        __syncthreads();
    }

    __device__ float most_images() const {
        return kLattice ? (floorf(2 * reach[0]) + 1) * (floorf(2 * reach[1]) + 1) *
                              (floorf(2 * reach[2]) + 1)
                        : 1;
    }

    // Without a lattice this is the exact test.
    __device__ bool may_list(const Input& input, unsigned one, unsigned two) const {
        unsigned examined = 0;
        if constexpr (!kLattice)
            return is_listed(input, {}, point_of<T>(input, one), point_of<T>(input, two), 0,
                             grid.cell, examined);
        const auto load = [](const float* row) { return *reinterpret_cast<const float4*>(row); };
        const auto is_near = [](float from, float to, float reach) {
            return fminf(fabsf(from - to), 1 - fabsf(from - to)) <= reach;
        };
        const float4 from = load(fractions[one]), to = load(fractions[two]), most = load(reach);
        return is_near(from.x, to.x, most.x) & is_near(from.y, to.y, most.y) &
               is_near(from.z, to.z, most.z);
    }
};

// The images of one atom that may lie within the cutoff of another.
struct NearImages {
    int low[3];
    unsigned size[3];

    __device__ NearImages(const float* reach, const float* from, const float* to) {
#pragma unroll
        for (int a = 0; a < 3; ++a) {
            low[a] = ceilf(from[a] - to[a] - reach[a]);
            size[a] = int(floorf(from[a] - to[a] + reach[a])) - low[a] + 1;
        }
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

// One warp's share. Where pairs are few and images many, 2^share_bits items share each pair.
template <typename T, bool kLattice>
struct PairShare {
    const Input& input;
    const SmallSystem<T, kLattice>& system;
    unsigned* kept; // the share above two atoms of 11 bits
    int share_bits = 0;
    int run_bits = 0;
    // Without a lattice, an atom has nothing to gain from meeting itself.
    static constexpr unsigned kFirstStep = !kLattice;
    unsigned items, length, end, count = 0;
    bool holds_all = false; // the last sifting kept the whole share

    __device__ PairShare(const Input& input, const SmallSystem<T, kLattice>& system, unsigned* kept)
        : input(input), system(system), kept(kept) {
        const unsigned pairs = atom_pairs(input.atoms) - kFirstStep * input.atoms;
        while (share_bits < 10 && (1 << share_bits) < system.most_images() &&
               pairs << share_bits <= grid_threads() / 2)
            ++share_bits;
        items = pairs << share_bits, length = Segment::length(items, grid_threads() / kWarp);
        if (kLattice)
            run_bits = min(highest_bit(length / 4 | 1), 5);
        end = length = (length + lowest_bits(run_bits)) >> run_bits << run_bits;
    }

    // Neighbouring items tend to cost alike, so with a lattice the warps take short runs of them in
    // turn. A run's lanes read different banks.
    __device__ unsigned item_at(unsigned own) const {
        const unsigned warps = grid_threads() / kWarp, warp = grid_thread() / kWarp;
        return kLattice
                   ? ((own >> run_bits) * warps + warp) << run_bits | (own & lowest_bits(run_bits))
                   : warp * length + own;
    }

    // Keeps what it can of the items from `first` on, and returns where it stopped.
    __device__ unsigned sift(unsigned first) {
        const unsigned atoms = input.atoms;
        const float per_atom = 1.0f / atoms;
        __syncwarp();
#pragma unroll 1
        for (count = 0; first < end && count <= kKeptPairs - kWarp; first += kWarp) {
            const unsigned own = first + lane_id(), item = item_at(own);
            const unsigned pair = (min(item, items - 1) >> share_bits) + kFirstStep * atoms;
            const unsigned step = (pair + 0.5f) * per_atom, one = pair - step * atoms;
            const unsigned two = one + step < atoms ? one + step : one + step - atoms;
            const bool keeps = own < end & item < items & (2 * step != atoms | one < two) &
                               system.may_list(input, one, two);
            const unsigned lanes = __ballot_sync(kAllLanes, keeps);
            if (keeps)
                kept[count + rank_in(lanes)] =
                    (item & low_bits(share_bits)) << 22 | min(one, two) << 11 | max(one, two);
            count += __popc(lanes);
        }
        __syncwarp();
        return first;
    }

    // `take(is_listed, from, to, shift)` comes for the whole warp, and may end the walk.
    template <typename Take>
    __device__ void walk(Take take) {
#pragma unroll 1
        for (unsigned first = 0; first < end;) {
            const unsigned stop = holds_all ? end : sift(first);
            holds_all = first == 0 && stop >= end, first = stop;
#pragma unroll 1
            for (unsigned at = lane_id(); at - lane_id() < count; at += kWarp) {
                const unsigned pair = kept[min(at, count - 1)];
                const Point<T> from = point_of<T>(input, pair >> 11 & 2047),
                               to = point_of<T>(input, pair & 2047);
                if (!(kLattice ? walk_images(from, to, at < count ? pair >> 22 : ~0u >> 1, take)
                               : take(at < count, from, to, 0)))
                    return;
            }
        }
    }

    template <typename Take>
    __device__ bool walk_images(Point<T> from, Point<T> to, unsigned image, Take take) const {
        const NearImages near(system.reach, system.fractions[from.atom], system.fractions[to.atom]);
        unsigned examined = 0;
#pragma unroll 1
        for (; __any_sync(kAllLanes, image < near.count()); image += 1 << share_bits) {
            const bool exists = image < near.count();
            const Shift shift = exists ? near.shift(system.grid, image) + system.wraps[from.atom] -
                                             system.wraps[to.atom]
                                       : 0;
            if (!take(exists && (from.atom != to.atom || shift > 0) &&
                          is_listed(input, {}, from, to, shift, system.grid.cell, examined),
                      from, to, shift))
                return false;
        }
        return true;
    }
};

// A lone block without a lattice needs no `meeting`.
template <typename T, bool kLattice>
__global__ void __launch_bounds__(kAllPairsThreads)
    search_all_pairs(const __grid_constant__ Search search, Meeting* meeting) {
    constexpr int kWarps = kAllPairsThreads / kWarp;
    constexpr Count kPairsPerReport = 1 << 14;
    __shared__ SmallSystem<T, kLattice> system;
    __shared__ union {
        unsigned kept[kKeptPairs];
        Turntable<T> turntable;
    } memory[kWarps];
    const Input& input = search.input;
    if (is_skipped(search))
        return;
    system.place(input);
    const bool is_sound = system.gravest.fault == kNoFault;
    const bool is_metered =
        kLattice && is_sound && system.most_images() * atom_pairs(input.atoms) > 0x1p28f;
    if (is_metered) {
        if (grid_thread() == 0)
            meeting->running = 0;
        grid_barrier();
    }
    PairShare<T, kLattice> share(input, system, memory[warp_in_block()].kept);
    share.end = is_sound ? share.end : 0;
    Count found = 0, reported = 0;
    share.walk([&](bool is_listed, Point<T>, Point<T>, Shift) {
        found += __popc(__ballot_sync(kAllLanes, is_listed));
        if (!is_metered || found - reported < kPairsPerReport)
            return true;
        const Count running = add_for_warp(&meeting->running, found - reported);
        reported = found;
        return running << input.options.full <= input.stop_count;
    });
    Count total, before = sum_before_warp(found, total);
    if (gridDim.x > 1) {
        if (threadIdx.x == 0)
            meeting->of_blocks[blockIdx.x] = total;
        grid_barrier();
        Count earlier = total = 0;
#pragma unroll
        for (unsigned first = 0; first < kMostBlocks; first += kWarp) {
            const unsigned block = first + lane_id();
            const Count of_block = block < gridDim.x ? meeting->of_blocks[block] : 0;
            total += of_block, earlier += block < blockIdx.x ? of_block : 0;
        }
        before += warp_sum(earlier), total = warp_sum(total);
    }
    const Report report = announce(search, with_mirrors(input, {system.gravest, total}));
    if (search.pass == Pass::Count)
        return;
    int64_t next = own_pairs(input) + before;
    share.end = report.fault == 0 ? share.end : 0;
    share.walk([&](bool is_listed, Point<T> from, Point<T> to, Shift shift) {
        const unsigned lanes = __ballot_sync(kAllLanes, is_listed);
        int64_t at = next + rank_in(lanes);
        next += __popc(lanes);
#pragma unroll 1
        for (int mirror = 0; is_listed && mirror <= input.options.full && at < search.output.slots;
             ++mirror, at += total)
            store_slot(search.output, at, Slot<T>::of(from, to, shift, system.grid.cell, mirror));
        return next < search.output.slots;
    });
    __syncwarp();
    // From the first warp on, since the last has had to report.
    finish_unordered(search, memory[warp_in_block()].turntable, report,
                     {grid_thread() / kWarp, grid_threads() / kWarp});
}

bool fits_one_block(const Input& input, int64_t slots) {
    return !may_have_lattice(input) && atom_pairs(input.atoms) <= kPairsPerBlock &&
           slots <= kSlotsPerBlock;
}

// The blocks decide the order, so the capacity must not decide the blocks. Without a lattice they
// do not, since the pairs come in the order of their items.
template <auto kKernel>
void launch_all_pairs(const Search& search, Launcher& launch) {
    const int64_t slots = search.pass == Pass::Whole ? search.output.slots : 0;
    const int64_t most = std::min(
        {launch.most_together<kKernel, kAllPairsThreads>(), search.multiprocessors, kMostBlocks});
    const int threads =
        search.input.atoms > kFewAllPairsThreads ? kAllPairsThreads : kFewAllPairsThreads;
    launch.together(kKernel, fits_one_block(search.input, slots) ? 1 : most, threads, search,
                    static_cast<Meeting*>(search.scratch));
}

} // namespace

int64_t all_pairs_scratch_bytes(const Input& input, int64_t slots) {
    return fits_one_block(input, slots) ? 0 : sizeof(Meeting);
}

template <typename T>
void Sequence<T>::all_pairs() {
    may_have_lattice(input) ? launch_all_pairs<search_all_pairs<T, true>>(search, launch)
                            : launch_all_pairs<search_all_pairs<T, false>>(search, launch);
}

template void Sequence<float>::all_pairs();
template void Sequence<double>::all_pairs();

} // namespace tchn
