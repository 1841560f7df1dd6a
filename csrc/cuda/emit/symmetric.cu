// Makes a sorted list of nearest neighbours symmetric.
//
// The first kernel marks each lonely pair with the row that it changes, and the host has those
// marks sorted. The changes are then in the order of the list itself, so a pair's new slot is its
// old one plus or minus the changes before it, which a binary search tells. No slot comes from a
// race.
#include "cuda/core/bisect.cuh"
#include "cuda/core/launch.cuh"
#include "cuda/emit/outcome.cuh"
#include "cuda/emit/store.cuh"

namespace tchn {
namespace {

constexpr int kThreads = 256;
constexpr int kBlocksPerMultiprocessor = 16;

// A pair as its row has it.
struct End {
    int atom;
    Shift shift;

    __device__ bool operator<(End other) const {
        return atom != other.atom ? atom < other.atom : shift < other.shift;
    }
};

// The list before the changes. Only one that has not failed may be read.
struct Nearest {
    const Output& list;

    __device__ int row(int64_t slot) const { return static_cast<const int*>(list.pairs)[slot]; }
    __device__ int atom(int64_t slot) const { return static_cast<const int*>(list.seconds)[slot]; }
    __device__ Shift shift(int64_t slot) const {
        return pack_shift(load_row<int>(list.shifts, slot));
    }
    __device__ End end(int64_t slot) const { return {atom(slot), shift(slot)}; }
    __device__ End mirror(int64_t slot) const { return {row(slot), -shift(slot)}; }

    // The slot of its row that `wanted` has, or would come before.
    __device__ int64_t find(int row, End wanted) const {
        return partition_point(list.rows[row], list.rows[row + 1], [&](int64_t slot) {
            return atom(slot) != wanted.atom ? atom(slot) < wanted.atom
                                             : shift(slot) < wanted.shift;
        });
    }

    __device__ bool is_lonely(int64_t slot) const {
        const int64_t found = find(atom(slot), mirror(slot));
        return found == list.rows[atom(slot) + 1] || mirror(slot) < end(found);
    }

    // Reverses the images of one (i, j), since their mirror images are in the opposite order.
    __device__ int64_t reflected(int64_t slot) const {
        const int i = row(slot), j = atom(slot);
        const int64_t first =
            partition_point(list.rows[i], slot, [&](int64_t at) { return atom(at) < j; });
        const int64_t last =
            partition_point(slot + 1, list.rows[i + 1], [&](int64_t at) { return atom(at) == j; }) -
            1;
        return first + (last - slot);
    }

    template <typename T>
    __device__ Slot<T> read(int64_t slot) const {
        return {row(slot), atom(slot), shift(slot), load_row<T>(list.deltas, slot),
                static_cast<const T*>(list.distances)[slot]};
    }
};

// The scratch: a tally, and then for each row and one more the number of changes before it.
constexpr int64_t kTallyBytes = 64;
static_assert(sizeof(Tally) <= kTallyBytes);

__device__ Tally& tally_of(const Symmetry& job) {
    return *static_cast<Tally*>(job.search.scratch);
}

__device__ int64_t* changes_before(const Symmetry& job) {
    return reinterpret_cast<int64_t*>(static_cast<char*>(job.search.scratch) + kTallyBytes);
}

// Where a row starts in the symmetric list.
__device__ int64_t start_of(const Symmetry& job, int row, int64_t changes) {
    return job.nearest.rows[row] + (job.adds ? changes : -changes);
}

// A first search that ran out of room had more than the outputs have, so they overflow too.
__device__ Tally first_tally(Report nearest, int atoms) {
    Tally tally = Tally::empty();
    if (nearest.fault == fault_at(FaultKind::TooManyPairs, 0)) {
        tally.pairs = nearest.required, tally.crowded = 0;
        tally.longest = unsigned((nearest.required + atoms - 1) / atoms);
    } else if (nearest.fault != 0) {
        tally.gravest.fault = nearest.fault;
    }
    return tally;
}

__global__ void mark_lonely(const __grid_constant__ Symmetry job) {
    const Report status = *job.nearest_status;
    const Nearest nearest{job.nearest};
    const int atoms = job.search.input.atoms;
    if (grid_thread() == 0)
        tally_of(job) = first_tally(status, atoms);
    for (int64_t slot = grid_thread(); slot < job.nearest.slots; slot += grid_threads()) {
        int changed = atoms;
        if (status.fault == 0 && slot < status.count &&
            nearest.is_lonely(job.adds ? nearest.reflected(slot) : slot)) {
            changed = job.adds ? nearest.atom(slot) : nearest.row(slot);
        }
        job.changed_rows[slot] = changed;
    }
}

__global__ void count_changes(const __grid_constant__ Symmetry job) {
    if (job.nearest_status->fault != 0)
        return;
    const int atoms = job.search.input.atoms;
    Tally& tally = tally_of(job);
    const auto count_before = [&](int row, int64_t least) {
        return partition_point(least, job.nearest.slots,
                               [&](int64_t change) { return job.changed_rows[change] < row; });
    };
    for (int row = grid_thread(); row <= atoms; row += grid_threads()) {
        const int64_t changes = changes_before(job)[row] = count_before(row, 0);
        const int64_t start = start_of(job, row, changes);
        if (row == atoms) {
            tally.pairs = start;
        } else if (job.search.input.format == Format::Matrix) {
            const unsigned length = start_of(job, row + 1, count_before(row + 1, changes)) - start;
            atomicMax(&tally.longest, length);
            if (length > unsigned(job.search.output.width))
                atomicMin(&tally.crowded, unsigned(row));
        }
    }
}

// `place` is the pair's slot if the outputs are a list.
template <typename T>
__device__ void store_pair(const Symmetry& job, int64_t place, const Slot<T>& pair) {
    const Output& output = job.search.output;
    if (job.search.input.format == Format::Matrix)
        place +=
            int64_t{pair.i} * output.width - start_of(job, pair.i, changes_before(job)[pair.i]);
    store_slot(output, place, pair);
}

template <typename T>
__device__ void store_pairs(const Symmetry& job) {
    const Nearest nearest{job.nearest};
    const int64_t* before = changes_before(job);
    const auto source_of = [&](int64_t change) { return nearest.reflected(job.order[change]); };
    for (int64_t slot = grid_thread(); slot < job.nearest_status->count; slot += grid_threads()) {
        const Slot<T> pair = nearest.read<T>(slot);
        const int64_t first = before[pair.i], end = before[pair.i + 1];
        const int64_t changes = partition_point(first, end, [&](int64_t change) {
            return job.adds ? nearest.mirror(source_of(change)) < nearest.end(slot)
                            : job.order[change] < slot;
        });
        if (job.adds || changes == end || job.order[changes] != slot)
            store_pair(job, job.adds ? slot + changes : slot - changes, pair);
    }
    const int64_t added = job.adds ? before[job.search.input.atoms] : 0;
    for (int64_t change = grid_thread(); change < added; change += grid_threads()) {
        const int64_t source = source_of(change);
        const Slot<T> pair = nearest.read<T>(source);
        // Subtracting from zero keeps a zero positive.
        const Slot<T> mirror = {pair.j, pair.i, -pair.shift, Vec<T>{} - pair.delta, pair.distance};
        store_pair(job, nearest.find(pair.j, nearest.mirror(source)) + change, mirror);
    }
}

// A list's offsets, or a matrix's counts and padding.
template <typename T>
__device__ void store_rows(const Symmetry& job) {
    const Output& output = job.search.output;
    const bool matrix = job.search.input.format == Format::Matrix;
    const auto start = [&](int row) { return start_of(job, row, changes_before(job)[row]); };
    for (int row = grid_thread(); row < job.search.input.atoms; row += grid_threads())
        output.rows[row + !matrix] = start(row + 1) - (matrix ? start(row) : 0);
    const T cutoff = job.search.input.cutoff;
    for (int64_t slot = grid_thread(); matrix && slot < output.slots; slot += grid_threads()) {
        const int row = slot / output.width;
        if (slot % output.width >= start(row + 1) - start(row))
            store_slot(output, slot, Slot<T>{row, row, 0, {cutoff, 0, 0}, cutoff});
    }
}

template <typename T>
__global__ void merge_changes(const __grid_constant__ Symmetry job) {
    __shared__ Turntable<T> turntables[kThreads / kWarp];
    const Report report = announce(job.search, tally_of(job));
    if (job.search.pass == Pass::Count)
        return;
    fill_rest(job.search, turntables[threadIdx.x / kWarp], report);
    if (report.fault == 0) {
        store_pairs<T>(job);
        store_rows<T>(job);
    }
}

int64_t blocks_over(const Symmetry& job, int64_t items) {
    const int64_t most = int64_t{job.search.multiprocessors} * kBlocksPerMultiprocessor;
    return std::min(blocks_for(items, kThreads), most);
}

} // namespace

int64_t tchn_symmetry_bytes(int64_t atoms) {
    return kTallyBytes + (atoms + 1) * sizeof(int64_t);
}

int tchn_mark_lonely(const Symmetry* job) {
    Launcher launch{job->search.stream};
    launch(mark_lonely, blocks_over(*job, job->nearest.slots), kThreads, *job);
    return launch.error;
}

int tchn_merge_lonely(const Symmetry* job) {
    const Search& search = job->search;
    Launcher launch{search.stream};
    if (search.pass != Pass::Fill)
        launch(count_changes, blocks_over(*job, search.input.atoms + 1), kThreads, *job);
    const int64_t items =
        std::max({job->nearest.slots, search.output.slots, int64_t{search.input.atoms}});
    launch(search.input.positions_f64 ? merge_changes<double> : merge_changes<float>,
           search.pass == Pass::Count ? 1 : blocks_over(*job, items), kThreads, *job);
    return launch.error;
}

} // namespace tchn
