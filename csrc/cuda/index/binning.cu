// One large system is spread by the search's first kernel, and settled by its second. A batch has
// both steps in the second, once it is known to need bins.
#include "cuda/index/binning.cuh"
#include "cuda/index/settle.cuh"
#include "cuda/index/systems.cuh"

namespace tchn {
namespace {

constexpr size_t kMostSharedBytes = Buckets::kMostWords * sizeof(unsigned);

// Of one large system, in shared memory.
struct SharedLayout {
    Grid grid;
    Table table;
};

// Of one of a batch.
struct Layout {
    const Grid& grid;
    Table table;

    template <typename T>
    __device__ Layout(const Input& input, const Workspace<T>& work, unsigned place)
        : grid(work.grid_at(input, place)), table(input, grid, work.extents[place].atoms()) {}
};

// A thread for each word.
__device__ void copy_word(Grid& to, const Grid& from, unsigned word) {
    if (word < sizeof(Grid) / sizeof(Count))
        reinterpret_cast<Count*>(&to)[word] = reinterpret_cast<const Count*>(&from)[word];
}

// In a box around the origin, seven atoms in eight would have a wrap, which makes a search a tenth
// slower. Half of them lie behind the origin, seen along the cell's diagonal, where none of a box
// within the cell do. The warp samples them.
template <typename T>
__device__ bool seems_centred(const Input& input) {
    // Even steps could fall in with the rows of a crystal.
    constexpr unsigned kGoldenStep = 0x9E3779B9;
    const unsigned atom = __umulhi(lane_id() * kGoldenStep, input.atoms);
    const Vec<T> position = load_row<T>(input.tensors.positions, atom);
    Row row;
    bool periodic;
    read_cell<1>(input, 0, min(lane_id(), 2), &row, &periodic);
    const Row diagonal = from_lane(row, 0) + from_lane(row, 1) + from_lane(row, 2);
    const double along = dot(position.template as<double>(), diagonal);
    const unsigned active = __ballot_sync(kAllLanes, is_active(input, atom));
    return 4 * __popc(active & __ballot_sync(kAllLanes, along < 0)) > __popc(active);
}

// Stands in for `prepare`. Every block lays the grid for itself.
template <typename T, int kThreads>
__global__ void __launch_bounds__(kThreads)
    spread_system(const __grid_constant__ Search search,
                  const __grid_constant__ Workspace<T> work) {
    __shared__ SharedLayout layout;
    __shared__ Gravest note;
    const Input& input = search.input;
    if (!begins(search))
        return;
    const unsigned first = blockIdx.x * work.buckets.stretch;
    const Grid& grid = layout.grid;
    const Table& table = layout.table;
    if (warp_in_block() == 0) {
        make_shared_grid(input, layout.grid);
        if (lane_id() == 0) {
            layout.table = Table(input, grid, {0, unsigned(input.atoms)});
            note.fault = kSomeAreBinned;
        }
    } else {
        const Helpers others = {threadIdx.x - kWarp, blockDim.x - kWarp};
        const unsigned atoms = min(work.buckets.stretch, input.atoms - first);
#pragma unroll 1
        for (unsigned atom = 2 * others.rank; atom < min(atoms, kAtomsAtOnce * blockDim.x);
             atom += 2 * others.count)
            prefetch(static_cast<const Vec<T>*>(input.tensors.positions) + first + atom);
        clear_workspace(input, work,
                        {blockIdx.x * others.count + others.rank, gridDim.x * others.count});
        if (threadIdx.x >= kThreads - kWarp) {
            const bool is_centred = rarely(input.atoms >= kFewestCentredAtoms) &&
                                    may_have_lattice(input) && seems_centred<T>(input);
            if (lane_id() == 0)
                layout.grid.is_centred = is_centred;
        }
    }
    if (rarely(input.per_pair)) {
        __syncthreads();
        check_selection(input, note);
    }
#pragma unroll 1
    for (unsigned number = blockIdx.x; number < work.buckets.stretches; number += gridDim.x) {
        spread_stretch(input, work, number, [&](unsigned atom, Row position) {
            Place place;
            return is_active(input, atom) &&
                           place_atom(input, grid, note, atom, position, table.fine, place)
                       ? table.entry(place.bin)
                       : table.spare_entry(atom);
        });
    }
    copy_word(*work.grids, grid, grid_thread());
    if (threadIdx.x == 0)
        work.counters->notes[blockIdx.x] = note.fault;
}

// Of an atom that has been checked. One that is not binned has its own, so that every system keeps
// its range.
template <typename T>
__device__ unsigned entry_in_batch(const Input& input, const Workspace<T>& work, unsigned atom,
                                   Row position) {
    if (!work.extent_at(input, atom).is_binned)
        return atom;
    const auto [grid, table] = Layout(input, work, atom);
    return is_active(input, atom) ? table.entry(locate(grid, position, table.fine).bin)
                                  : table.spare_entry(atom);
}

// Of the system that starts with this atom, if one does.
template <typename T>
__device__ void note_division(const Input& input, const Workspace<T>& work, unsigned atom) {
    const Extent extent = work.extent_at(input, atom);
    const Division division = division_for(input, work.grid_at(input, atom), extent.count);
    if (extent.first == atom && division > work.counters->zeroed.division)
        atomicMax(&work.counters->zeroed.division, division);
}

template <typename T>
__device__ void note_binned(const Input& input, const Workspace<T>& work) {
    work.counters->zeroed.any_binned = true, work.starts[input.atoms] = input.atoms;
}

// A block for each bucket. One more reads the notes, so that the others need not wait for them.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads, 4)
    settle_system(const __grid_constant__ Search search,
                  const __grid_constant__ Workspace<T> work) {
    __shared__ SharedLayout layout;
    const Input& input = search.input;
    if (!begins(search))
        return;
    if (blockIdx.x == 0 || rarely(input.exclusion_count != 0)) {
        const Count note = read_notes(input, work);
        hash_exclusions(input, work, note);
        if (note == kSomeAreBinned && grid_thread() == 0)
            note_binned(input, work), note_division(input, work, 0);
        if (blockIdx.x == 0)
            return;
    }
    // The first warp has the bucket's runs to find.
    copy_word(layout.grid, *work.grids, kBlockThreads - 1 - threadIdx.x);
    if (threadIdx.x == kWarp)
        layout.table = Table(input, *work.grids, {0, unsigned(input.atoms)});
    const auto layout_at = [&](unsigned) -> const SharedLayout& { return layout; };
    BucketSort<T, decltype(layout_at)>{input, work, layout_at, blockIdx.x - 1}.run();
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads, 4)
    bin_batch(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    const Input& input = search.input;
    const Buckets& buckets = work.buckets;
    if (!begins(search))
        return;
    const Count note = read_notes(input, work);
    hash_exclusions(input, work, note);
    if (note != kSomeAreBinned)
        return;
    if (grid_thread() == 0)
        note_binned(input, work);
    for (unsigned atom = grid_threads() - 1 - grid_thread(); atom < input.atoms;
         atom += grid_threads())
        note_division(input, work, atom);
#pragma unroll 1
    for (unsigned number = blockIdx.x; number < buckets.stretches; number += gridDim.x) {
        spread_stretch(input, work, number, [&](unsigned atom, Row position) {
            return entry_in_batch(input, work, atom, position);
        });
    }
    grid_barrier();
    const auto layout_at = [&](unsigned place) { return Layout(input, work, place); };
#pragma unroll 1
    for (unsigned bucket = blockIdx.x; bucket < buckets.count; bucket += gridDim.x)
        BucketSort<T, decltype(layout_at)>{input, work, layout_at, bucket}.run();
}

template <int kThreads, typename T>
void launch_spread(const Search& search, Workspace<T>& work, Launcher& launch) {
    constexpr auto kKernel = spread_system<T, kThreads>;
    const int resident = launch.resident<kKernel, kThreads, kMostSharedBytes>();
    work.preparing_blocks = std::min({int(work.buckets.stretches), resident, kMaxPreparingBlocks});
    launch.shared_bytes = work.buckets.spreading_words * sizeof(unsigned);
    launch(kKernel, work.preparing_blocks, kThreads, search, work);
}

} // namespace

// Fewer threads leave more registers for the grid.
template <typename T>
void start_binning(const Search& search, Workspace<T>& work, Launcher& launch) {
    work.buckets.stretch <= 2 * kShortestStretch
        ? launch_spread<kShortestStretch>(search, work, launch)
        : launch_spread<2 * kShortestStretch>(search, work, launch);
}

template <typename T>
void finish_binning(const Search& search, const Workspace<T>& work, Launcher& launch) {
    const Buckets& buckets = work.buckets;
    if (work.extents) {
        const int most = launch.most_together<bin_batch<T>, kBlockThreads, kMostSharedBytes>();
        launch.shared_bytes =
            std::max(buckets.spreading_words, buckets.settling_words) * sizeof(unsigned);
        const int64_t blocks = std::max<int64_t>(
            buckets.count, blocks_for(search.input.exclusion_count / 4, kBlockThreads));
        launch.together(bin_batch<T>, std::min<int64_t>(most, blocks), kBlockThreads, search, work);
    } else {
        launch.shared_bytes = buckets.settling_words * sizeof(unsigned);
        // Kernels share a multiprocessor only if they divide its memory alike. With few buckets,
        // there is room for the walk to start beside them.
        if (launch.may_overlap && work.is_halved && buckets.count <= 2 * search.multiprocessors)
            launch.carveout = kShellCarveout;
        launch(settle_system<T>, buckets.count + 1, kBlockThreads, search, work);
    }
}

template void start_binning(const Search&, Workspace<float>&, Launcher&);
template void start_binning(const Search&, Workspace<double>&, Launcher&);
template void finish_binning(const Search&, const Workspace<float>&, Launcher&);
template void finish_binning(const Search&, const Workspace<double>&, Launcher&);

} // namespace tchn
