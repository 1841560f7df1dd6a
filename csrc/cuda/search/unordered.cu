// An unordered list. If any system needs bins, all get them, and one walk over half shells counts
// and writes every pair. Otherwise the direct walk does.
#include "cuda/index/binning.cuh"
#include "cuda/search/sequence.cuh"
#include "cuda/search/shell_walker.cuh"

namespace tchn {
namespace {

constexpr int kShellThreads = kShellWarps * kWarp;

// The whole grid takes part. Only the grids of systems with atoms have been laid.
template <typename T>
__device__ void note_images(const Input& input, const Workspace<T>& work) {
    const unsigned atoms = has_own_grids(input) && work.extents ? input.atoms : 1;
    for (unsigned atom = grid_threads() - 1 - grid_thread(); atom < atoms; atom += grid_threads()) {
        const int* reach = work.grid_at(input, atom).reach;
        if ((2u * reach[0] + 1) * (2u * reach[1] + 1) * (2u * reach[2] + 1) > kManyImages)
            work.counters->zeroed.has_many_images = true;
    }
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads, 4)
    bin_systems(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    const Input& input = search.input;
    if (!begins(search))
        return;
    const Count note = read_notes(input, work);
    hash_exclusions(input, work, note);
    // The atoms of one large system are not checked yet, and their faults come before the others.
    if (note != kSomeAreBinned && work.extents)
        return;
    note_images(input, work);
    if (bin_atoms(input, work) && note == kSomeAreBinned && grid_thread() == 0)
        work.counters->zeroed.any_binned = true;
}

// Waits until every task's faults and stores can be seen. This warp has ended `taken` of them.
__device__ void await_tasks(unsigned& ended, unsigned taken, unsigned tasks) {
    constexpr int kWaitNanoseconds = 1000;
    __threadfence();
    __syncwarp();
    if (lane_id() == 0)
        atomicAdd(&ended, taken);
    while (*static_cast<volatile unsigned*>(&ended) < tasks)
        __nanosleep(kWaitNanoseconds);
    __threadfence();
    __syncwarp();
}

// This also reports and pads, whoever has written the pairs.
template <typename T, typename Index, bool kSelects>
__global__ void __launch_bounds__(kShellThreads, blocks_per_sm<T>(kShellWarps, kWarpsAt96))
    walk_half_shells(const __grid_constant__ Search search,
                     const __grid_constant__ Workspace<T> work, const ShellTasks tasks) {
    __shared__ WalkerMemory<T, kSelects> memories[kShellWarps];
    __shared__ unsigned first_ticket;
    if (is_skipped(search))
        return void(begins(search));
    // The tickets come from `prepare`, so this goes on beside the kernel between.
    Counters::Zeroed& zeroed = work.counters->zeroed;
    unsigned& tickets = search.pass == Pass::Fill ? zeroed.tiles_written : zeroed.tiles_counted;
    if (threadIdx.x == 0)
        first_ticket = atomicAdd(&tickets, kShellWarps);
    __syncthreads();
    begins(search);

    WalkerMemory<T, kSelects>& memory = pinned(memories[threadIdx.x / kWarp]);
    const TileParts parts = zeroed.has_many_images ? tasks.many : tasks.usual;
    Tally tally;
    if (zeroed.any_binned) {
        const Chain chain = {work.chain, tasks.tiles * parts.count};
        ShellWalker<T, Index, kSelects> walker = {search, work, memory, parts, chain};
        const unsigned taken =
            walker.run(from_lane(first_ticket + threadIdx.x / kWarp, 0), tickets);
        tally = with_mirrors(search.input, {{kNoFault}, chain.before(chain.tiles)});
        // Poison must come after the pairs.
        if (rarely(conclude(search, tally).fault != 0)) {
            await_tasks(zeroed.tiles_ended, taken, chain.tiles);
            tally.gravest.fault = work.counters->tally.gravest.latest();
        }
    } else {
        tally = final_tally(work);
    }
    const Report report = announce(search, tally);
    if (search.pass != Pass::Count)
        finish_unordered(search, memory.current.queue.turntable, report);
}

template <typename T, typename Index, bool kSelects>
void launch_walk(Sequence<T>& sequence) {
    constexpr auto kKernel = walk_half_shells<T, Index, kSelects>;
    const ShellTasks tasks(sequence.input);
    const int64_t blocks =
        std::max({blocks_for(tasks.tiles * tasks.usual.count, kShellWarps),
                  sequence.for_padding(kShellThreads), int64_t{kLeastRowBlocks}});
    const int64_t resident = sequence.launch.template resident<kKernel, kShellThreads>();
    sequence.launch(kKernel, std::min(blocks, resident), kShellThreads, sequence.search,
                    sequence.work, tasks);
}

} // namespace

template <typename T>
void Sequence<T>::unordered() {
    if (search.pass != Pass::Fill)
        together<bin_systems<T>>(over(input.atoms));
    if (work.extents && work.direct_atoms != 0)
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
