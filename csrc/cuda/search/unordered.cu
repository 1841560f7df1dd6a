// An unordered list of one large system, in one walk. A block counts its warps' pairs, learns from
// the blocks before it where they start, and writes them.
#include "cuda/core/chain.cuh"
#include "cuda/index/binning.cuh"
#include "cuda/search/counting.cuh"
#include "cuda/search/half_shell.cuh"
#include "cuda/search/pair_queue.cuh"
#include "cuda/search/sequence.cuh"

namespace tchn {
namespace {

template <typename T>
__global__ void __launch_bounds__(kBlockThreads, 4)
    bin_system(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    if (!begins(search))
        return;
    hash_exclusions(search.input, work, read_notes(work));
    bin_atoms(search.input, work);
}

// How the warps divide 32 places among them. It decides the order, so the capacity has no say.
struct TileParts {
    unsigned strips, stretch_bits = 0;

    explicit TileParts(const Input& input) {
        // A full list has twice the stores to spread.
        const bool is_large = input.atoms >= kLargeAtoms;
        strips = input.options.full           ? (is_large ? 2 : kUsualStrips)
                 : input.atoms < kMediumAtoms ? kUsualStrips
                                              : (is_large ? 1 : 2);
        while (stretch_bits < 2 && blocks_for(input.atoms, kWarp) * count() < kBusyShellWarps)
            ++stretch_bits;
    }

    __host__ __device__ unsigned count() const { return strips << stretch_bits; }

    __device__ ShellShare share(unsigned part) const {
        return {part >> stretch_bits, strips, part & lowest_bits(stretch_bits), stretch_bits};
    }
};

// A lane's chunks, between counting and writing. They are in local memory, where only those in use
// take room from the cache.
struct HeldChunks {
    static constexpr unsigned kHasImage = 1u << 31;
    uint2 found[kHeldChunks];
    Shift images[kHeldChunks];

    __device__ void put(unsigned number, Chunk chunk) {
        found[number] = {chunk.first | (chunk.image != 0 ? kHasImage : 0), chunk.hits};
        if (chunk.image != 0)
            images[number] = chunk.image;
    }

    __device__ Chunk chunk(unsigned number, uint2 found) const {
        const auto [first, hits] = found;
        return {first & ~kHasImage, hits, first & kHasImage ? images[number] : 0};
    }
};

template <typename T, int kWarps, bool kSelects>
__global__ void __launch_bounds__(kBlockThreads, kWarps / kBlockWarps)
    walk_unordered(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work,
                   const TileParts parts) {
    __shared__ QueueMemory<T> memories[kBlockWarps];
    __shared__ ShellPlan plan;
    const Input& input = search.input;
    // The chain and the grid come from `prepare`, so these go on beside the kernel between.
    if (is_skipped(search))
        return void(begins(search));
    const Grid& grid = *work.grids;
    if (threadIdx.x == kWarp)
        plan = ShellPlan::of(input, grid);
    const Chain chain = {work.chain, gridDim.x};
    const bool races = !input.options.repeatable && search.pass == Pass::Whole;
    const unsigned tile = races || search.pass == Pass::Fill ? blockIdx.x : chain.take_tile();
    __syncthreads();
    begins(search);

    const unsigned task = tile * kBlockWarps + warp_in_block();
    const unsigned first_centre = task / parts.count() * kWarp, own = first_centre + lane_id();
    const unsigned place = min(own, input.atoms - 1);
    Tally& tally = work.counters->tally;
    Meter meter = {input, *work.counters, search.pass != Pass::Fill};
    meter.stopped = __any_sync(kAllLanes, tally.gravest.latest() != kNoFault);
    const bool is_centre = own == place && !meter.stopped && is_active_mark(input, work, place);
    HalfShell<T, kSelects> shell = {
        input, work, grid, pinned(plan), parts.share(task % parts.count()), place, is_centre};
    HeldChunks held;
    ShellCursor resumption = shell.start();
    int64_t next = -1;
    // The first walk counts all pairs. Chunks that it has no room for are found again by later
    // ones.
#pragma unroll 1
    for (unsigned chunks = 0;; chunks = 0) {
        if (!meter.stopped)
            shell.walk(resumption, meter.examined, [&](Chunk chunk, ShellCursor at) {
                meter.own += __popc(chunk.hits);
                if (chunks < kHeldChunks) {
                    held.put(chunks, chunk), chunks += __any_sync(kAllLanes, chunk.hits != 0);
                    if (!kSelects)
                        return true;
                } else if (chunks == kHeldChunks) {
                    resumption = at, ++chunks;
                }
                meter.look();
                return !meter.stopped && (next < 0 || chunks <= kHeldChunks);
            });
        if (next < 0) {
            const Count pairs = meter.end_task();
            const Count before = from_lane(!races           ? chain.before_warp(tile, pairs)
                                           : lane_id() == 0 ? atomicAdd(&tally.pairs, pairs)
                                                            : 0,
                                           0);
            if (!races && tile == gridDim.x - 1 && threadIdx.x == blockDim.x - 1)
                tally.pairs = before + pairs;
            next = own_pairs(input) + (before << input.options.full), meter.reports = false;
        }
        if (meter.stopped || chunks == 0 || next >= search.output.slots)
            return;
        const bool has_wraps = __any_sync(kAllLanes, shell.flags & kWrapped);
        PairQueue<T> queue = {search,       work,      grid, pinned(memories[threadIdx.x / kWarp]),
                              first_centre, has_wraps, next};
        const unsigned end = min(chunks, kHeldChunks);
        uint2 ahead = held.found[0];
#pragma unroll 1
        for (unsigned number = 0; number <= end; ++number) {
            const Chunk chunk = held.chunk(number, ahead);
            ahead = number + 1 < end ? held.found[number + 1] : uint2{};
            queue.add(chunk, number == end);
        }
        if (chunks <= kHeldChunks)
            return;
        next = queue.next;
    }
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    finish_walk(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    if (!begins(search))
        return;
    const Report report = announce(search, with_mirrors(search.input, work.counters->tally));
    if (search.pass != Pass::Count)
        finish_unordered(search, own_turntable<T>(), report);
}

} // namespace

template <typename T>
void Sequence<T>::unordered() {
    const TileParts parts(input);
    if (search.pass != Pass::Fill)
        together<bin_system<T>>(over(input.atoms));
    // Fewer warps at once are faster, unless a small system then needs two waves, or each warp has
    // a whole shell, or waits for a selection's tables.
    constexpr int kMore = sizeof(T) == 8 ? kWarpsAt128 : kWarpsAt64;
    constexpr int kFewer = sizeof(T) == 8 ? kWarpsAt128 : kWarpsAt80;
    const bool crowds = input.atoms < kMediumAtoms || parts.count() == 1;
    launch(input.per_pair ? walk_unordered<T, kMore, true>
           : crowds       ? walk_unordered<T, kMore, false>
                          : walk_unordered<T, kFewer, false>,
           blocks_for(blocks_for(input.atoms, kWarp) * parts.count(), kBlockWarps), kBlockThreads,
           search, work, parts);
    if (search.pass != Pass::Fill || own_pairs(input) != 0)
        launch(finish_walk<T>,
               std::min<int64_t>(for_padding(kBlockThreads), 4 * search.multiprocessors),
               kBlockThreads, search, work);
}

template void Sequence<float>::unordered();
template void Sequence<double>::unordered();

} // namespace tchn
