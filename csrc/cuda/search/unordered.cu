// An unordered list. If any system needs bins, all get them, and one walk over half shells counts
// and writes every pair. Otherwise the direct walk does, or that of molecules.
#include "cuda/index/binning.cuh"
#include "cuda/search/sequence.cuh"
#include "cuda/search/shell_walker.cuh"

namespace tchn {
namespace {

constexpr int kShellThreads = kShellWarps * kWarp;

// Counts a warp's tasks, once their faults and stores can be seen. Unlike a fence, this leaves the
// cache to the warps that still walk, and unlike `cuda::atomic_ref`, it waits for no answer.
__device__ void end_tasks(unsigned& ended, unsigned taken) {
    __syncwarp();
    if (lane_id() == 0)
        asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(&ended), "r"(taken)
                     : "memory");
}

__device__ void await_tasks(const volatile unsigned& ended, unsigned tasks) {
    constexpr int kWaitNanoseconds = 1000;
    while (ended < tasks)
        __nanosleep(kWaitNanoseconds);
    __threadfence();
    __syncwarp();
}

// This also reports and pads, whoever has written the pairs.
template <typename T, typename Index, bool kSelects>
__global__ void __launch_bounds__(kShellThreads, blocks_per_sm<T>(kShellWarps, kWarpsAt96))
    walk_half_shells(const __grid_constant__ Search search,
                     const __grid_constant__ Workspace<T> work,
                     const __grid_constant__ ShellTasks tasks) {
    __shared__ WalkerMemory<T, kSelects> memories[kShellWarps];
    __shared__ unsigned first_ticket;
    const Input& input = search.input;
    if (is_skipped(search))
        return void(begins(search));
    // The tickets and the grid come from the first kernel, so this goes on beside those between.
    Counters::Zeroed& zeroed = work.counters->zeroed;
    const bool fills = search.pass == Pass::Fill;
    unsigned& tickets = fills ? zeroed.tiles_written : zeroed.tiles_counted;
    const unsigned ticket = threadIdx.x == 0 ? atomicAdd(&tickets, kShellWarps) : 0;
    WalkerMemory<T, kSelects>& memory = pinned(memories[threadIdx.x / kWarp]);
    memory.start(input, work);
    // A lone system's grid and notes already tell what the counters will, which saves a wait.
    const bool foresees = !work.extents && !fills;
    unsigned division = foresees ? division_for(input, *work.grids, input.atoms) : kUsual;
    bool has_fault = false;
#pragma unroll 1
    for (unsigned block = threadIdx.x; foresees && block < work.preparing_blocks;
         block += kShellThreads)
        has_fault |= work.counters->notes[block] != kSomeAreBinned;
    if (threadIdx.x == 0)
        first_ticket = ticket;
    bool is_binned = !__syncthreads_or(has_fault);
    const unsigned first = from_lane(first_ticket + threadIdx.x / kWarp, 0);
    begins(search);
    if (!foresees)
        division = zeroed.division, is_binned = zeroed.any_binned;

    const TileParts& parts = tasks.divisions[from_lane(division, 0)];
    Tally tally;
    Share padders = warp_of_grid();
    if (uniformly(is_binned)) {
        const Chain chain = {work.chain, parts.tasks};
        ShellWalker<T, Index, kSelects> walker = {search, work, memory, parts, chain};
        const unsigned arrival = walker.run(first, tickets);
        unsigned& ended = fills ? zeroed.writes_ended : zeroed.counts_ended;
        end_tasks(ended, walker.taken);
        // The warps that end first report, and start on the padding. If the outputs are small, the
        // last ones leave it to them, and so need not wait for the total.
        const unsigned wanted = search.output.slots / kSlotsPerPadder;
        padders = {arrival, min(max(wanted, padders.parts / 2), padders.parts)};
        if (arrival >= padders.parts)
            return;
        tally = with_mirrors(input, {{kNoFault}, chain.before(chain.tiles)});
        // Poison must come after the pairs.
        if (rarely(conclude(search, tally).fault != 0)) {
            await_tasks(ended, chain.tiles);
            tally.gravest.fault = work.counters->tally.gravest.latest();
        }
    } else {
        tally = final_tally(work);
    }
    const Report report = announce(search, tally, padders.part == 0 && lane_id() == 0);
    if (search.pass != Pass::Count)
        finish_unordered(search, memory.current.queue.turntable, report, padders);
}

template <typename T, typename Index, bool kSelects>
void launch_walk(Sequence<T>& sequence) {
    constexpr auto kKernel = walk_half_shells<T, Index, kSelects>;
    const ShellTasks tasks(sequence.input);
    const int64_t blocks =
        std::max({blocks_for(tasks.divisions[kUsual].tasks, kShellWarps),
                  sequence.for_padding(kShellThreads), int64_t{kLeastRowBlocks}});
    const int64_t resident = sequence.launch.template resident<kKernel, kShellThreads>();
    sequence.launch(kKernel, std::min(blocks, resident), kShellThreads, sequence.search,
                    sequence.work, tasks);
}

} // namespace

template <typename T>
void Sequence<T>::unordered() {
    if (search.pass != Pass::Fill)
        finish_binning(search, work, launch);
    if (work.tile_starts)
        molecules();
    else if (work.may_be_direct)
        direct(false);
    if (search.output.index64)
        input.per_pair ? launch_walk<T, uint64_t, true>(*this)
                       : launch_walk<T, uint64_t, false>(*this);
    else
        input.per_pair ? launch_walk<T, unsigned, true>(*this)
                       : launch_walk<T, unsigned, false>(*this);
}

template void Sequence<float>::unordered();
template void Sequence<double>::unordered();

} // namespace tchn
