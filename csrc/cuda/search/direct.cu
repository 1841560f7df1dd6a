// The rows of small systems, in one walk. A block keeps its rows' hits on chip, learns from the
// blocks before it where they start, and writes them. The binned rows between, which have been
// counted, get their slots on the way.
#include "cuda/core/chain.cuh"
#include "cuda/index/systems.cuh"
#include "cuda/search/counting.cuh"
#include "cuda/search/direct_walk.cuh"
#include "cuda/search/sequence.cuh"

namespace tchn {
namespace {

constexpr unsigned kDirectQueue = kLaneHits * kWarp;

// A warp's shared memory. All but the hits are by lane.
template <typename T>
struct DirectMemory {
    Point<T> centres[kWarp];
    Shift wraps[kWarp];
    unsigned firsts[kWarp], grids[kWarp];
    unsigned refused[kWarp];
    unsigned hits[kDirectQueue];
    Turntable<T> turntable;
};

// Out of line, so that the usual way keeps its registers.
template <typename T>
__device__ __noinline__ void walk_again(DirectLane<T> lane, unsigned* hits, unsigned at) {
    HitList list = {hits, at, kDirectQueue};
    lane.walk(list);
}

template <typename T>
struct Partner {
    Point<T> point;
    Shift shift;
    const Row* cell;

    __device__ Partner(const Input& input, const Workspace<T>& work, const DirectMemory<T>& memory,
                       DirectHit hit)
        : point(point_of<T>(input, memory.firsts[hit.lane()] + hit.atom())) {
        const bool lattice = may_have_lattice(input);
        shift = lattice ? hit.shift() + memory.wraps[hit.lane()] - work.wraps[point.atom] : 0;
        cell = work.grids[lattice ? memory.grids[hit.lane()] : 0].cell;
    }
};

// The warp gives the doubtful hits the exact test, and returns how many hits remain.
template <typename T>
__device__ unsigned settle(const Input& input, const Workspace<T>& work, DirectMemory<T>& memory,
                           unsigned count) {
    unsigned kept = 0;
#pragma unroll 1
    for (unsigned at = lane_id(); at - lane_id() < count; at += kWarp) {
        const DirectHit hit = {memory.hits[min(at, count - 1)]};
        bool keeps = at < count;
        if (keeps && hit.bits >= DirectHit::kDoubtful) {
            const Partner<T> to(input, work, memory, hit);
            unsigned examined = 0;
            keeps = is_active(input, to.point.atom) &&
                    is_listed(input, work.exclusions, memory.centres[hit.lane()], to.point,
                              to.shift, to.cell, examined);
            if (!keeps)
                atomicAdd(memory.refused + hit.lane(), 1);
        }
        const unsigned keeping = __ballot_sync(kAllLanes, keeps);
        __syncwarp();
        if (keeps)
            memory.hits[kept + rank_in(keeping)] = hit.bits;
        kept += __popc(keeping);
    }
    __syncwarp();
    return kept;
}

template <typename T>
struct DirectWarp {
    const Search& search;
    DirectLane<T> lane;
    DirectMemory<T>& memory;
    Range marked;   // this lane's among the warp's hits, before the exact test
    unsigned total; // of those
    bool has_doubts;
    bool is_queued; // all of them
    unsigned held;  // in the queue

    // Returns this lane's pairs, unless there are doubts.
    __device__ unsigned walk() {
        const Input& input = search.input;
        memory.centres[lane_id()] = point_of<T>(input, lane.atom);
        memory.firsts[lane_id()] = lane.system.first, memory.refused[lane_id()] = 0;
        if (may_have_lattice(input) && lane.system.count != 0)
            memory.wraps[lane_id()] = lane.work.wraps[lane.atom],
            memory.grids[lane_id()] = grid_index(input, lane.atom);
        HitList own = {memory.hits + kLaneHits * lane_id(), 0, kLaneHits};
        lane.walk(own);
        __syncwarp();
        const unsigned end = inclusive_sum(own.at);
        marked = {end - own.at, own.at}, held = total = from_lane(end, kWarp - 1);
        has_doubts = __any_sync(kAllLanes, own.doubts != 0);
        is_queued = __all_sync(kAllLanes, own.at <= kLaneHits);
        if (is_queued && (has_doubts || search.pass != Pass::Count))
            close_gaps();
        return own.at;
    }

    // Queues the pairs among the hits from number `first` on, as many as fit.
    __device__ void queue(unsigned first) {
        if (!is_queued) {
            __syncwarp();
            if (marked.first + marked.count > first && marked.first < first + kDirectQueue)
                walk_again(lane, memory.hits, marked.first - first);
            __syncwarp();
            held = min(total - first, kDirectQueue), is_queued = total <= kDirectQueue;
        }
        if (has_doubts)
            held = settle(search.input, lane.work, memory, held), has_doubts = !is_queued;
    }

    // The queue starts at pair `first`. This lane's are `own`, and go from `slot` on.
    __device__ void write(unsigned first, Range own, int64_t slot) {
        const unsigned end = own.first + own.count;
        const bool reaches = own.count != 0 && end > first && own.first < first + held;
        // Lanes whose slots follow each other make one run.
#pragma unroll 1
        for (unsigned waiting = __ballot_sync(kAllLanes, reaches); waiting != 0;) {
            const int64_t offset = from_lane(slot - own.first, __ffs(waiting) - 1);
            const unsigned run = waiting & __ballot_sync(kAllLanes, slot - own.first == offset);
            const unsigned from = max(from_lane(own.first, __ffs(run) - 1), first);
            const unsigned to = min(from_lane(end, highest_bit(run)), first + held);
            const unsigned* hits = memory.hits + (from - first);
            store_run(search.output, memory.turntable, offset + from, to - from, [&](int at) {
                const DirectHit hit = {hits[at]};
                const Partner<T> to(search.input, lane.work, memory, hit);
                return Slot<T>::of(memory.centres[hit.lane()], to.point, to.shift, to.cell);
            });
            waiting ^= run;
        }
    }

private:
    // No hit moves up, so none is overwritten before it has been read.
    __device__ void close_gaps() {
#pragma unroll 1
        for (unsigned at = lane_id(); at - lane_id() < total; at += kWarp) {
            unsigned owner = 0;
#pragma unroll
            for (int step = kWarp / 2; step > 0; step /= 2)
                owner += from_lane(marked.first, owner + step) <= at ? step : 0;
            const unsigned source = owner * kLaneHits + at - from_lane(marked.first, owner);
            const unsigned hit = memory.hits[min(source, kDirectQueue - 1)];
            __syncwarp();
            memory.hits[at] = hit;
        }
        __syncwarp();
    }
};

// One lane's place in its row. A pass that only fills has the ends of the one that counted.
template <typename T>
struct RowShare {
    const Search& search;
    const Workspace<T>& work;
    int atom;
    bool exists, is_binned;

    __device__ unsigned part() const { return threadIdx.x & lowest_bits(work.lane_bits); }
    __device__ bool leads() const { return exists && part() == 0; }
    __device__ Count start() const { return atom == 0 ? 0 : work.ends[atom - 1]; }

    // The whole block takes part. Returns the lane's first slot, and pads a matrix's row.
    __device__ int64_t allot(unsigned tile, Count own, Turntable<T>& turntable) const {
        const bool counts = search.pass != Pass::Fill;
        if (leads() && is_binned && counts)
            own = work.ends[atom];
        const Count through = inclusive_sum(own);
        const int leader = lane_id() - part();
        const Count earlier = from_lane(through - own, leader);
        const Count pairs = from_lane(through, leader + lowest_bits(work.lane_bits)) - earlier;
        const Count first =
            counts ? Chain{work.chain, gridDim.x}.before_warp(tile, from_lane(through, kWarp - 1)) +
                         earlier
                   : start();
        if (counts && leads()) {
            work.ends[atom] = first + pairs;
            if (atom == search.input.atoms - 1)
                work.counters->zeroed.pairs.set_total(first + pairs);
        }
        if (counts)
            note_widths(search, work, min(pairs, Count{~0u}),
                        pairs > search.output.width ? atom : ~0u);
        if (search.pass == Pass::Count)
            return 0;
        const int64_t slot =
            Allotment{int64_t(first), pairs}.open_row(search, atom, leads() && !is_binned);
        pad_matrix_rows(search, turntable, leads() && !is_binned, atom, pairs);
        return slot + (through - own - earlier);
    }
};

template <typename T, int kW>
__global__ void __launch_bounds__(kBlockThreads, blocks_per_sm<T>(kBlockWarps, kW))
    walk_direct(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work) {
    __shared__ DirectMemory<T> memories[kBlockWarps];
    const Input& input = search.input;
    if (!begins(search))
        return;
    // Nothing here reports a fault of its own, so all blocks agree.
    const Count fault = work.counters->tally.gravest.fault;
    const unsigned tile =
        search.pass == Pass::Fill ? blockIdx.x : Chain{work.chain, gridDim.x}.take_tile();
    if (work.reads_notes ? read_notes(work) < kSomeAreBinned : fault != kNoFault)
        return;
    const int row = tile * (kBlockThreads >> work.lane_bits) + (threadIdx.x >> work.lane_bits);
    const int atom = min(row, input.atoms - 1);
    const Extent extent = work.extents[atom];
    const bool has_row = row == atom && !extent.is_binned && is_centre(input, atom);
    DirectWarp<T> warp = {search,
                          {input, work, atom, {extent.first, has_row ? extent.count : 0u}},
                          memories[warp_in_block()]};
    Range own = {0, warp.walk()};
    int64_t slot = 0;
#pragma unroll 1
    for (bool writes = false;; writes = true) {
        const bool goes_through = writes || warp.has_doubts;
#pragma unroll 1
        for (unsigned first = 0, queued = 0; goes_through && first < warp.total;
             first += kDirectQueue, queued += warp.held) {
            warp.queue(first);
            if (writes)
                warp.write(queued, own, slot);
        }
        if (writes)
            return;
        own.count -= warp.memory.refused[lane_id()];
        own.first = inclusive_sum(own.count) - own.count;
        const RowShare<T> share = {search, work, atom, row == atom, extent.is_binned != 0};
        slot = share.allot(tile, own.count, warp.memory.turntable);
        if (search.pass == Pass::Count)
            return;
    }
}

} // namespace

template <typename T>
void Sequence<T>::direct() {
    // Rows are shared until a lane's pairs are likely to fit, and the GPU is full. Before a count,
    // they are taken to be a solid's or a molecule's.
    const int64_t slots = search.output.slots;
    const int64_t pairs = slots != 0 ? slots / input.atoms : may_have_lattice(input) ? 60 : 24;
    int& bits = work.lane_bits;
    const auto env = [](const char* name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; };
    const int usual = env("TCHN_HITS", kUsualLaneHits), lanes = env("TCHN_LANES", kDirectLanes);
    while (bits < 5 && (pairs > usual << bits || int64_t{2} * input.atoms << bits <= lanes))
        ++bits;
    work.segment = work.counts;
    launch(env("TCHN_W", 32) == 32 ? walk_direct<T, 32> : walk_direct<T, 24>, blocks_for(input.atoms, kBlockThreads >> bits), kBlockThreads, search, work);
}

template void Sequence<float>::direct();
template void Sequence<double>::direct();

} // namespace tchn
