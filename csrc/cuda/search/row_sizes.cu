// Counts the rows of a full list over half shells: a pair is met once, and counts for both atoms.
#include "cuda/search/counting.cuh"
#include "cuda/search/half_shell.cuh"
#include "cuda/search/sequence.cuh"

namespace tchn {
namespace {

struct SizingMemory {
    HalfShellMemory shell;
    KnownSystem system;
};

// A size cannot wrap before the meter stops the count: so long a row means many like it.
template <typename T>
__device__ void count_task(const Input& input, const Workspace<T>& work, SizingMemory& memory,
                           ShellTask task, Meter& meter) {
    const unsigned tile = task.tile * kShellCentres;
    HalfShell<T, Wraps::ByAtom> shell = {input, work, memory.shell, memory.system, tile};
    unsigned of_centre = 0;
    shell.walk([&] { return task.share; }, ShellCursor::start(),
               [&](Chunk chunk, ShellCursor) {
                   const unsigned pairs = __popc(chunk.hits);
                   const unsigned of_next = __popc(chunk.hits >> kShellCentres);
                   if (pairs != of_next)
                       atomicAdd(work.sizes + chunk.first, pairs - of_next);
                   if (of_next != 0)
                       atomicAdd(work.sizes + chunk.first + 1, of_next);
                   of_centre += __popc(transposed(chunk.hits));
                   meter.own = 2 * pairs, meter.look();
                   return !meter.stopped;
               });
    of_centre += __shfl_xor_sync(kAllLanes, of_centre, kShellCentres);
    if (lane_id() < kShellCentres && of_centre != 0)
        atomicAdd(work.sizes + tile + lane_id(), of_centre);
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads, 4)
    size_rows(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work,
              const __grid_constant__ ShellTasks tasks) {
    __shared__ SizingMemory memories[kBlockWarps];
    const Input& input = search.input;
    if (!begins(search))
        return;
    Counters::Zeroed& zeroed = work.counters->zeroed;
    if (zeroed.any_binned) {
        const TileParts& parts =
            tasks.divisions[zeroed.division == kDense ? kUsual : zeroed.division];
        SizingMemory& memory = pinned(memories[threadIdx.x / kWarp]);
        if (lane_id() == 0)
            memory.system.forget();
        Meter meter = {input, *work.counters};
        const unsigned warps = gridDim.x * kBlockWarps;
        const unsigned dealt = max(parts.tasks / (2 * warps), 2) * warps;
#pragma unroll 1
        for (unsigned task = warp_in_block() * gridDim.x + blockIdx.x;
             task < parts.tasks && !meter.stopped;) {
            __syncwarp();
            count_task(input, work, memory, parts[task], meter);
            // Too many tickets would queue up, so the first tasks are dealt out in turn.
            task += warps;
            if (task >= dealt && dealt < parts.tasks)
                task = dealt + add_for_warp(&zeroed.tiles_counted, 1u);
        }
        grid_barrier();
#pragma unroll 4
        for (unsigned place = grid_thread(); place < input.atoms; place += grid_threads()) {
            const int atom = work.atom_at(place);
            work.ends[atom] =
                work.sizes[place] + (input.options.self_pairs && is_active(input, atom));
        }
        grid_barrier();
        finish_counts(search, work);
    }
    if (search.pass == Pass::Count) {
        grid_barrier();
        announce(search, final_tally(work));
    }
}

} // namespace

template <typename T>
void Sequence<T>::row_sizes() {
    const ShellTasks tasks(input);
    const int64_t blocks = blocks_for(tasks.divisions[kUsual].tasks, kBlockWarps);
    count<size_rows<T>>(std::max<int64_t>(blocks, kLeastRowBlocks), tasks);
}

template void Sequence<float>::row_sizes();
template void Sequence<double>::row_sizes();

} // namespace tchn
