// The rows of small systems, in one walk. A block keeps its rows' hits on chip, learns from the
// blocks before it where they start, and writes them. The binned rows between, which have been
// counted, get their slots on the way.
#include "cuda/core/chain.cuh"
#include "cuda/core/share.cuh"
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

    __device__ void introduce(const DirectLane<T>& lane) {
        centres[lane_id()] = point_of<T>(lane.input, lane.atom);
        firsts[lane_id()] = lane.system.first, refused[lane_id()] = 0;
        if (may_have_lattice(lane.input) && lane.system.count != 0)
            wraps[lane_id()] = lane.work.wraps[lane.atom],
            grids[lane_id()] = grid_index(lane.input, lane.atom);
    }
};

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

// The warp writes the queue, which holds the pairs `held`. This lane's are `own`, and go from
// `slot` on.
template <typename T>
__device__ void write_queue(const Search& search, const Workspace<T>& work, DirectMemory<T>& memory,
                            Range held, Range own, int64_t slot) {
    const unsigned first = max(own.first, held.first);
    const unsigned end = min(own.first + own.count, held.first + held.count);
    // Lanes whose slots follow each other make one run.
#pragma unroll 1
    for (unsigned waiting = __ballot_sync(kAllLanes, first < end); waiting != 0;) {
        const int64_t offset = from_lane(slot - own.first, __ffs(waiting) - 1);
        const unsigned run = waiting & __ballot_sync(kAllLanes, slot - own.first == offset);
        const unsigned from = from_lane(first, __ffs(run) - 1);
        const unsigned* hits = memory.hits + (from - held.first);
        store_run(search.output, memory.turntable, offset + from,
                  from_lane(end, highest_bit(run)) - from, [&](int at) {
                      const DirectHit hit = {hits[at]};
                      const Partner<T> to(search.input, work, memory, hit);
                      return Slot<T>::of(memory.centres[hit.lane()], to.point, to.shift, to.cell);
                  });
        waiting ^= run;
    }
}

// Joins the lanes' lists into one queue. No hit moves up, so none is overwritten before it is read.
__device__ void close_gaps(unsigned* hits, LaneShare share) {
#pragma unroll 1
    for (unsigned at = lane_id(); at - lane_id() < share.total; at += kWarp) {
        const unsigned owner = share.owner_of(at);
        const unsigned source = owner * kLaneHits + at - from_lane(share.own.first, owner);
        const unsigned hit = hits[min(source, kDirectQueue - 1)];
        __syncwarp();
        hits[at] = hit;
    }
    __syncwarp();
}

// For a warp whose hits did not fit its lanes' lists: each lane walks again for each queue's worth
// that it has a part in. With a negative `slot` this only settles them. It is out of line, so that
// the usual way keeps its registers.
template <typename T>
__device__ __noinline__ void walk_again(const Search& search, DirectLane<T> lane,
                                        DirectMemory<T>& memory, unsigned hit_count,
                                        bool has_doubts, unsigned pair_count, int64_t slot) {
    __builtin_assume(__isShared(&memory));
    const LaneShare hits(hit_count), pairs(pair_count);
    Range held = {0, 0};
#pragma unroll 1
    for (unsigned first = 0; first < hits.total; first += kDirectQueue, held.first += held.count) {
        HitList list = {memory.hits, hits.own.first - first, kDirectQueue};
        __syncwarp();
        if (hits.own.first + hits.own.count > first && hits.own.first < first + kDirectQueue)
            lane.walk(list);
        __syncwarp();
        held.count = min(hits.total - first, kDirectQueue);
        if (has_doubts)
            held.count = settle(search.input, lane.work, memory, held.count);
        if (slot >= 0)
            write_queue(search, lane.work, memory, held, pairs.own, slot);
    }
}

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

template <typename T>
__global__ void __launch_bounds__(kBlockThreads, blocks_per_sm<T>(kBlockWarps, kWarpsAt64))
    walk_direct(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work,
                bool follows_prepare) {
    __shared__ DirectMemory<T> memories[kBlockWarps];
    const Input& input = search.input;
    // The walk needs only what `prepare` wrote, and so goes on beside the kernels between.
    if (follows_prepare)
        await_previous_kernel();
    if (is_skipped(search))
        return await_previous_kernel();
    const unsigned tile =
        search.pass == Pass::Fill ? blockIdx.x : Chain{work.chain, gridDim.x}.take_tile();
    const int row = tile * (kBlockThreads >> work.lane_bits) + (threadIdx.x >> work.lane_bits);
    const int atom = min(row, input.atoms - 1);
    const Extent extent = work.extents[atom];
    const Count note = read_notes(input, work);
    // Half shells have all the systems. Their kernel must still end up waiting for the bins.
    if (note == kSomeAreBinned && work.is_halved) {
        admit_next_kernel();
        return blockIdx.x == 0 ? await_previous_kernel() : void();
    }
    const bool is_faulty = note < kSomeAreBinned;
    const bool has_row = !is_faulty && row == atom && !extent.is_binned && is_centre(input, atom);
    const DirectLane<T> lane = {input, work, atom, {extent.first, has_row ? extent.count : 0u}};
    DirectMemory<T>& memory = memories[warp_in_block()];
    memory.introduce(lane);
    HitList list = {memory.hits + kLaneHits * lane_id(), 0, kLaneHits};
    lane.walk(list);
    __syncwarp();
    const bool has_doubts = __any_sync(kAllLanes, list.doubts != 0);
    const bool fits = __all_sync(kAllLanes, list.at <= kLaneHits);
    if (fits && (has_doubts || search.pass != Pass::Count))
        close_gaps(memory.hits, LaneShare(list.at));

    await_previous_kernel();
    admit_next_kernel();
    // All blocks agree on this, so none waits for one that has left.
    if (is_faulty || (!follows_prepare && work.counters->tally.gravest.latest() != kNoFault))
        return;
    if (has_doubts && fits)
        settle(input, work, memory, warp_sum(list.at));
    if (has_doubts && !fits)
        walk_again(search, lane, memory, list.at, true, 0, -1);
    const unsigned pairs = list.at - memory.refused[lane_id()];
    const RowShare<T> share = {search, work, atom, row == atom, extent.is_binned != 0};
    const int64_t slot = share.allot(tile, pairs, memory.turntable);
    if (search.pass == Pass::Count)
        return;
    if (!fits)
        return walk_again(search, lane, memory, list.at, has_doubts, pairs, slot);
    const LaneShare queued(pairs);
    write_queue(search, work, memory, {0, queued.total}, queued.own, slot);
}

} // namespace

template <typename T>
void Sequence<T>::direct(bool follows_prepare) {
    // Rows are shared until a lane's pairs are likely to fit, and the GPU is full. Before a count,
    // they are taken to be a solid's or a molecule's.
    const int64_t slots = search.output.slots;
    const int64_t pairs = slots != 0 ? slots / input.atoms : may_have_lattice(input) ? 60 : 24;
    int& bits = work.lane_bits;
    // Molecules' rows differ more than solids' do.
    const int usual = may_have_lattice(input) ? kUsualLaneHits : kUsualLaneHits / 2;
    while (bits < 5 && (pairs > usual << bits || int64_t{2} * input.atoms << bits <= kDirectLanes))
        ++bits;
    work.segment = work.counts;
    launch(walk_direct<T>, blocks_for(input.atoms, kBlockThreads >> bits), kBlockThreads, search,
           work, follows_prepare);
}

template void Sequence<float>::direct(bool);
template void Sequence<double>::direct(bool);

} // namespace tchn
