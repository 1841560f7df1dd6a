// A short cut for the few nearest of many atoms: a lane for each row, and a warp for each leaf. It
// writes only the rows whose pairs its rough order proves, and leaves the rest to `tree_rows.cu`.
#include "cuda/search/leaf_walk.cuh"
#include "cuda/search/sequence.cuh"

namespace tchn {
namespace {

// A warp's shared memory. A row's entries are in a column, padded to spread them over the banks.
template <typename T>
struct LeafRowMemory {
    VisitedLeaves visited;
    union {
        LeafMemory<T> walk;
        unsigned sorted[kMostByLeaf][kWarp + 1]; // an atom, above its entry in `numbers`
    };
    uint16_t numbers[kMostByLeaf + 1][kWarp + 2];
    Site<T> centres[kWarp];
    Turntable<T> turntable;
};

constexpr unsigned kHasWrap = kNumberMask + 1; // in a candidate's number
static_assert(MAX_ATOMS <= 1 << (32 - kLevelBits) && kMostByLeaf <= kWarp);

// One lane's row.
template <typename T>
struct LeafRow {
    const Input& input;
    const Workspace<T>& work;
    LeafRowMemory<T>& memory;
    unsigned leaf, place;
    int atom;
    unsigned pairs;
    bool is_proven = false;

    // The warp seeks the rows of the lanes that are `members`, all in one system.
    __device__ void seek(Range system, bool is_member) {
        const Grid& grid = work.grid_at(input, system.first);
        const double wrap_error = grid.spacing.wrap_error;
        const Point<T> centre = point_of<T>(input, atom);
        const TreePlace own(input, grid, centre.position.template as<double>());
        if (is_member)
            memory.centres[lane_id()] = {centre, own.wrap};
        walker.least.fill(bits_of(fminf(1.01f * float(input.threshold), 1e38f)) & ~kNumberMask);
        const unsigned own_key = walker.visits * kWarp + lane_id();
        ImageRange images = {};
        T furthest = 0;
#pragma unroll 1
        for (int lap = -1; lap < 27; ++lap) {
            const Vec<int> laps = {lap / 9 - 1, lap / 3 % 3 - 1, lap % 3 - 1};
            const bool needs = is_member && (lap < 0 || (lap != 13 && images.has(laps)));
            if (!__any_sync(kAllLanes, needs))
                continue;
            const Shift image =
                lap < 0 ? 0
                        : laps.x * grid.image[0] + laps.y * grid.image[1] + laps.z * grid.image[2];
            const Vec<T> from = lap < 0
                                    ? work.sites[place].position
                                    : pair_delta({}, centre.position, -image - own.wrap, grid.cell);
            furthest = fmax(furthest, needs ? max_abs(from) : 0);
            walker.walk(system, leaf, image, from, needs);
            if (lap >= 0)
                continue;
            // Within less than half the cell, no atom comes twice, or from beyond the next image.
            const double radius = 1.001 * sqrtf(walker.limit()) + 4 * wrap_error;
            is_member &= wrap_error == 0 || 2 * radius < grid.spacing.least[0];
            images = {grid.spacing, own.fractions, is_member ? radius : 0};
            if (!__any_sync(kAllLanes, is_member && images.count() > 1))
                break;
        }
        if (is_member && walker.visits <= kVisitedLeaves)
            keep(own_key, tree_slack(furthest, T(sqrtf(walker.limit())), T(wrap_error)));
    }

    // The warp sorts the proven rows by atom.
    __device__ void sort() {
        const unsigned length = is_proven ? pairs : 0, longest = warp_max(length);
        __syncwarp();
#pragma unroll 4
        for (unsigned entry = 0; entry < length; ++entry) {
            uint16_t& number = memory.numbers[entry][lane_id()];
            const int other = work.curve[memory.visited.place(number)].atom;
            memory.sorted[entry][lane_id()] = unsigned(other) << kLevelBits | entry;
            number |= other & kWrapped ? kHasWrap : 0;
        }
        walker.least.fill(~0u);
#pragma unroll 1
        for (unsigned entry = 0; entry < longest; ++entry)
            walker.least.offer(entry < length ? memory.sorted[entry][lane_id()] : ~0u);
        walker.least.each([&](int rank, unsigned key) {
            if (unsigned(rank) < length)
                memory.sorted[rank][lane_id()] = key;
        });
        __syncwarp();
    }

    // The warp writes the proven rows, this lane's from slot `first` on.
    __device__ void write(const Output& output, unsigned first) {
        const unsigned grid = grid_index(input, place);
#pragma unroll 1
        for (unsigned rest = __ballot_sync(kAllLanes, is_proven); rest != 0; rest &= rest - 1) {
            const int row = __ffs(rest) - 1;
            const Site<T> from = memory.centres[row];
            const Row* cell = work.grids[from_lane(grid, row)].cell;
            store_run(output, memory.turntable, from_lane(first, row), from_lane(pairs, row),
                      [&](int at) {
                          const unsigned key = memory.sorted[at][row], other = key >> kLevelBits;
                          const unsigned number = memory.numbers[key % kWarp][row];
                          const Shift shift = memory.visited.images[number % kHasWrap / kWarp] +
                                              from.wrap -
                                              (number >= kHasWrap ? work.wraps[other] : 0);
                          return Slot<T>::of(from.point, point_of<T>(input, other), shift, cell);
                      });
        }
    }

    LeafWalker<T> walker = {
        work, memory.walk, memory.visited, {{}, int(input.options.max_neighbors) + 2}};

private:
    // The row is proven if the next atom is further than its last one, however either was rounded.
    __device__ void keep(unsigned own_key, T slack) {
        const bool lists_itself = lists_own_image(input, 0);
        const int wanted = pairs + !lists_itself;
        unsigned last = 0, next = 0, entry = 0;
        walker.least.each([&](int rank, unsigned key) {
            if (rank >= 0 && rank < wanted && (lists_itself || key != own_key))
                memory.numbers[entry++][lane_id()] = key & kNumberMask;
            last = rank == wanted - 1 ? key : last, next = rank == wanted ? key : next;
        });
        // One step of a key covers the rounding of both distances, in the float type or in float32.
        const float above = from_bits((last | kNumberMask) + kNumberMask + 1);
        is_proven = sqrtf(from_bits(next & ~kNumberMask)) > sqrtf(above) + 4 * float(slack);
    }
};

template <typename T>
__global__ void __launch_bounds__(kTreeWarps* kWarp, blocks_per_sm<T>(kTreeWarps, kWarpsAt96))
    write_leaf_rows(const __grid_constant__ Search search,
                    const __grid_constant__ Workspace<T> work) {
    __shared__ LeafRowMemory<T> memories[kTreeWarps];
    const Input& input = search.input;
    const unsigned leaf = blockIdx.x * kTreeWarps + warp_in_block();
    if (!begins(search) || leaf * kWarp >= input.atoms ||
        conclude(search, final_tally(work)).fault != 0)
        return;
    const unsigned place = min(leaf * kWarp + lane_id(), input.atoms - 1u);
    const int atom = work.curve[place].atom & ~kWrapped;
    const Allotment slots = Allotment::of(work, atom);
    const Range system = work.extent_at(input, place).atoms();
    // In a smaller system with a lattice, the nearest would reach past half the cell.
    const bool is_large = system.count >= 4 * input.options.max_neighbors ||
                          work.grid_at(input, place).spacing.wrap_error == 0;
    const bool exists = place == leaf * kWarp + lane_id() && is_large && slots.pairs != 0;
    LeafRow<T> row = {input, work, memories[warp_in_block()], leaf,
                      place, atom, unsigned(slots.pairs)};
#pragma unroll 1
    for (unsigned rest = __ballot_sync(kAllLanes, exists); rest != 0;) {
        const int leader = __ffs(rest) - 1;
        const Range of_leader = {from_lane(system.first, leader), from_lane(system.count, leader)};
        const bool is_member = exists && system.first == of_leader.first;
        row.seek(of_leader, is_member);
        rest ^= __ballot_sync(kAllLanes, is_member);
    }
    const unsigned proven = __ballot_sync(kAllLanes, row.is_proven);
    if (lane_id() == 0)
        work.written[leaf] = proven;
    row.sort();
    row.write(search.output, slots.open_row(search, atom, false));
}

} // namespace

template <typename T>
void Sequence<T>::leaf_rows() {
    launch(write_leaf_rows<T>, blocks_for(input.atoms, kTreeWarps * kWarp), kTreeWarps * kWarp,
           search, work);
}

template void Sequence<float>::leaf_rows();
template void Sequence<double>::leaf_rows();

} // namespace tchn
