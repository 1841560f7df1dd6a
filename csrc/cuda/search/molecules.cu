// An unordered list of a batch of small systems without cells. Testing a pair is so cheap there
// that the search's first kernel counts them all, and a later one finds them again and writes them.
#include "cuda/index/systems.cuh"
#include "cuda/search/sequence.cuh"

namespace tchn {
namespace {

constexpr int kCountingThreads = 1024, kWritingThreads = 128;

// A few consecutive atoms. A warp's lanes go through the atoms of their systems.
template <typename T>
struct MoleculeTile {
    struct alignas(16) Centre {
        Vec<T> position;
        unsigned end; // of its system; 0 if that is large
    };

    Centre centres[kMoleculeCentres];

    // Calls `take(partner, hits)`, with a bit for each centre. The partners ascend, so the pairs
    // are grouped by system.
    template <typename Take>
    __device__ void walk(const Input& input, const Extent* extents, unsigned first, Take take) {
        const unsigned own = first + lane_id() % kMoleculeCentres;
        const Extent extent = extents[min(own, input.atoms - 1)];
        const auto fetch = [&](unsigned atom) {
            return point_of<T>(input, min(atom, input.atoms - 1));
        };
        Point<T> next = fetch(first + 1 + lane_id());
        const Centre centre = {fetch(own).position, own < input.atoms && !extent.is_binned
                                                        ? extent.first + extent.count
                                                        : 0u};
        __syncwarp();
        if (lane_id() < kMoleculeCentres)
            centres[lane_id()] = centre;
        __syncwarp();
        const T threshold = input.threshold;
#pragma unroll 1
        for (unsigned atom = first + 1 + lane_id(), end = warp_max(centre.end);
             atom - lane_id() < end; atom += kWarp) {
            const Point<T> partner = next;
            next = fetch(atom + kWarp);
            unsigned hits = 0;
#pragma unroll
            for (int k = 0; k < kMoleculeCentres; ++k) {
                const Centre other = centres[k];
                const Vec<T> delta = partner.position - other.position;
                hits |= dot(delta, delta) < threshold & atom < other.end ? 1 << k : 0;
            }
            take(partner, hits & lowest_bits(atom - first));
        }
    }
};

// Stands in for `prepare`. A warp takes `each` tiles, and leaves each one's start within its
// block's segment.
template <typename T>
__global__ void __launch_bounds__(kCountingThreads)
    count_molecules(const __grid_constant__ Search search,
                    const __grid_constant__ Workspace<T> work, unsigned each) {
    __shared__ MoleculeTile<T> tiles[kCountingThreads / kWarp];
    __shared__ Gravest note;
    const Input& input = search.input;
    if (!begins(search))
        return;
    const Segment own(input.atoms, work.segment);
    if (threadIdx.x == 0)
        note.fault = kNoFault;
    lay_grids(input, work, own, [&](int64_t) { return open_grid(input); });
    clear_workspace(input, work, {grid_threads() - 1 - grid_thread(), grid_threads()});
    find_extents(input, work, own);
#pragma unroll 1
    for (unsigned atom = own.begin + (blockDim.x - 1 - threadIdx.x); atom < own.end;
         atom += blockDim.x)
        check_atom<false>(input, work, atom, note);
    const unsigned begin = (grid_thread() / kWarp) * each;
    const unsigned end = min(begin + each, Segment::length(input.atoms, kMoleculeCentres));
    Count found = 0, pairs;
#pragma unroll 1
    for (unsigned tile = begin; tile < end; ++tile) {
        if (lane_id() == 0)
            work.tile_starts[tile] = found;
        unsigned hit_count = 0;
        tiles[warp_in_block()].walk(input, work.extents, tile * kMoleculeCentres,
                                    [&](Point<T>, unsigned hits) { hit_count += __popc(hits); });
        found += warp_sum(hit_count);
    }
    const Count before = sum_before_warp(found, pairs);
#pragma unroll 1
    for (unsigned tile = begin + lane_id(); tile < end; tile += kWarp)
        atomicAdd(work.tile_starts + tile, before);
    if (threadIdx.x == 0)
        work.counters->notes[blockIdx.x] = note.fault, work.counters->found[blockIdx.x] = pairs;
}

template <typename T>
struct MoleculeQueue {
    MoleculeTile<T> tile;
    Point<T> partners[kWarp];
    uint8_t codes[kWarp * kMoleculeCentres]; // the lane above the centre
    Turntable<T> turntable;
    static_assert(kWarp * kMoleculeCentres <= 1 << 8);

    // From slot `next` on. In a full list each pair is followed by its mirror image.
    __device__ void write(const Search& search, const Extent* extents, unsigned first,
                          int64_t next) {
        tile.walk(search.input, extents, first, [&](Point<T> partner, unsigned hits) {
            const unsigned through = inclusive_sum(unsigned(__popc(hits)));
            const int full = search.input.options.full;
            const int slots = from_lane(through, kWarp - 1) << full;
            __syncwarp();
            partners[lane_id()] = partner;
            uint8_t* code = codes + through;
#pragma unroll
            for (int k = 0; k < kMoleculeCentres; ++k) {
                if (hits >> k & 1)
                    *--code = lane_id() * kMoleculeCentres + k;
            }
            __syncwarp();
            store_run<false>(search.output, turntable, next, slots, [&](int at) {
                const unsigned code = codes[at >> full];
                const unsigned centre = code % kMoleculeCentres;
                return Slot<T>::of({tile.centres[centre].position, int(first + centre)},
                                   partners[code / kMoleculeCentres], 0, nullptr, at & full);
            });
            next += slots;
        });
    }
};

// It needs only what `count_molecules` wrote, and so goes on beside the kernel between.
template <typename T>
__global__ void __launch_bounds__(kWritingThreads)
    write_molecules(const __grid_constant__ Search search,
                    const __grid_constant__ Workspace<T> work) {
    __shared__ MoleculeQueue<T> queues[kWritingThreads / kWarp];
    const Input& input = search.input;
    // The kernel after this one needs only what the first wrote too, until it has waited.
    admit_next_kernel();
    if (is_skipped(search))
        return await_previous_kernel();
    const unsigned tile = grid_thread() / kWarp, first = tile * kMoleculeCentres;
    const bool writes = first < input.atoms && search.pass != Pass::Count;
    const Count start = writes ? work.tile_starts[tile] : 0;
    Count before = 0, total = 0;
    bool is_noted = false;
#pragma unroll 5
    for (unsigned block = lane_id(); block < work.preparing_blocks; block += kWarp) {
        const Count found = work.counters->found[block];
        total += found, before += (block + 1) * work.segment <= first ? found : 0;
        is_noted |= work.counters->notes[block] != kNoFault;
    }
    // Otherwise half shells have all the systems, or there is a fault.
    if (!__any_sync(kAllLanes, is_noted)) {
        if (total = warp_sum(total); grid_thread() == 0)
            work.counters->zeroed.pairs.set_total(total << input.options.full);
        if (before = warp_sum(before); writes)
            queues[warp_in_block()].write(search, work.extents, first,
                                          (before + start) << input.options.full);
    }
    if (blockIdx.x == 0)
        await_previous_kernel();
}

} // namespace

template <typename T>
void Sequence<T>::start_molecules() {
    const int64_t tiles = blocks_for(input.atoms, kMoleculeCentres);
    const int64_t blocks = std::min(search.multiprocessors, kMaxPreparingBlocks);
    const int64_t each = blocks_for(tiles, blocks * kCountingThreads / kWarp);
    const int64_t warps = std::max<int64_t>(blocks_for(tiles, blocks * each), kBlockWarps);
    work.segment = warps * each * kMoleculeCentres;
    work.preparing_blocks = blocks_for(input.atoms, work.segment);
    if (search.pass != Pass::Fill)
        launch(count_molecules<T>, work.preparing_blocks, warps * kWarp, search, work,
               unsigned(each));
}

template <typename T>
void Sequence<T>::molecules() {
    const int64_t blocks = blocks_for(input.atoms, kWritingThreads / kWarp * kMoleculeCentres);
    launch(write_molecules<T>, search.pass == Pass::Count ? 1 : blocks, kWritingThreads, search,
           work);
}

template void Sequence<float>::start_molecules();
template void Sequence<double>::start_molecules();
template void Sequence<float>::molecules();
template void Sequence<double>::molecules();

} // namespace tchn
