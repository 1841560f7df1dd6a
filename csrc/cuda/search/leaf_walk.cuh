// A warp takes the atoms of one leaf down the tree together, and each lane keeps its own atom's
// nearest in registers. Their order is only as good as the tree's positions and a few bits of a
// squared distance, so the caller has to check that the last one is clear of the next.
#pragma once

#include "cuda/search/tree_walk.cuh"

namespace tchn {

// A key is the upper bits of a squared distance in float32, above the number of a candidate: its
// leaf's among those visited, and its place in that.
constexpr unsigned kVisitedLeaves = 64, kNumberMask = kVisitedLeaves * kWarp - 1;

// The least of the keys offered, in the last `used` registers. Those before them hold zeros.
struct LeastKeys {
    // An atom itself, its neighbours, and the one after.
    static constexpr int kSize = kMostByLeaf + 2;
    unsigned keys[kSize];
    int used;

    __device__ void fill(unsigned key) {
#pragma unroll
        for (int k = 0; k < kSize; ++k)
            keys[k] = k < kSize - used ? 0 : key;
    }

    __device__ void offer(unsigned key) {
#pragma unroll
        for (int k = kSize - 1; k >= 0; --k) {
            keys[k] = max(k == 0 ? 0 : keys[k - 1], min(keys[k], key));
            if (k % 4 == 0 && kSize - k >= used)
                return;
        }
    }

    __device__ unsigned last() const { return keys[kSize - 1]; }

    // Calls `visit(rank, key)` in order. The zeros have negative ranks.
    template <typename Visit>
    __device__ void each(Visit visit) const {
#pragma unroll
        for (int k = 0; k < kSize; ++k)
            visit(k - (kSize - used), keys[k]);
    }
};

// What a warp remembers of the leaves that it has visited.
struct VisitedLeaves {
    Shift images[kVisitedLeaves];
    unsigned leaves[kVisitedLeaves];

    __device__ unsigned place(unsigned number) const {
        return leaves[number / kWarp] * kWarp + number % kWarp;
    }
};

// A warp's shared memory during the walk.
template <typename T>
struct LeafMemory {
    // Candidates are tested four at a time. A lane's keys wait until most lanes have some.
    static constexpr unsigned kAtOnce = 4, kWaiting = 16;
    Point<T> near[kWarp + kAtOnce];
    unsigned waiting[kWaiting][kWarp];
    unsigned pending[kTreeLevels][kWarp]; // for each level, how far the unopened nodes are
};

template <typename T>
struct LeafWalker {
    const Workspace<T>& work;
    LeafMemory<T>& memory;
    VisitedLeaves& visited;
    LeastKeys least;
    unsigned visits = 0; // more than `kVisitedLeaves` once a walk has been cut short

    // The lanes that take part offer the atoms of `system`, as seen `from` where `image` puts them.
    __device__ void walk(Range system, unsigned own_leaf, Shift image, Vec<T> own, bool is_member) {
        from = own, takes_part = is_member;
        around = takes_part ? Bounds<T>{from, from} : Bounds<T>::empty();
        around.join_warp();
        take_waiting();
        const unsigned begin = system.first, last = begin + system.count - 1;
        const int top = top_level(begin, last);
        const unsigned top_first = begin >> kLevelBits * (top + 1);
        int level = top;
        unsigned first = top_first; // of the open nodes
        const auto open = [&] {
            const unsigned node = first + lane_id(), bits = kLevelBits * (level + 1);
            const Box<T> box = work.boxes[level][min(node, last >> bits)];
            const Vec<T> gap = gap_to_box({}, box.low - around.high, box.high - around.low);
            return node >= begin >> bits && node <= last >> bits ? coarse(bits_of(square_of(gap)))
                                                                 : kOpened;
        };
        unsigned square = open(); // of this lane's node
        // The own leaf and the two beside it come first, since they lower the bounds most.
        int seeds = image == 0 ? 3 : 0;
#pragma unroll 1
        while (visits <= kVisitedLeaves) {
            unsigned node = own_leaf + (seeds == 1 ? -1 : 3 - seeds);
            if (seeds > 0) {
                --seeds;
                if (node < begin / kWarp || node > last / kWarp)
                    continue;
            } else {
                const unsigned nearest = warp_min(square);
                if (nearest > coarse(bits_of(widest))) {
                    if (level++ == top)
                        break;
                    first = level == top ? top_first : (first >> kLevelBits) / kWarp * kWarp;
                    square = memory.pending[level][lane_id()];
                    continue;
                }
                const unsigned lane = highest_bit(__ballot_sync(kAllLanes, square == nearest));
                node = first + lane, square = lane_id() == lane ? kOpened : square;
                const Box<T> box = work.boxes[level][node];
                const T gap = square_of(gap_to_box(from, box.low, box.high));
                if (!__any_sync(kAllLanes, takes_part && gap <= T(limit())) ||
                    (level == 0 && image == 0 && node + 1 - own_leaf < 3))
                    continue;
                if (level != 0) {
                    memory.pending[level--][lane_id()] = square;
                    first = node * kWarp, square = open();
                    continue;
                }
            }
            visit(node, 2 * begin, image);
        }
        take_waiting();
    }

    // No squared distance above this would be kept.
    __device__ float limit() const { return from_bits(least.last() | kNumberMask); }

    // Of the walk under way.
    Vec<T> from;
    bool takes_part;
    Bounds<T> around;
    T widest;
    unsigned waiting = 0;

private:
    static constexpr unsigned kOpened = ~0u, kAtOnce = LeafMemory<T>::kAtOnce;

    __device__ void take_waiting() {
        const unsigned rounds = warp_max(waiting);
#pragma unroll 1
        for (unsigned round = 0; round < rounds; ++round)
            least.offer(round < waiting ? memory.waiting[round][lane_id()] : ~0u);
        waiting = 0, widest = warp_max(takes_part ? limit() : 0.0f);
    }

    __device__ void visit(unsigned leaf, int group, Shift image) {
        const Point<T> site = work.sites[leaf * kWarp + lane_id()];
        const bool is_near = site.atom == group && square_of(gap_to_box(site.position, around.low,
                                                                        around.high)) <= widest;
        const unsigned lanes = __ballot_sync(kAllLanes, is_near), count = __popc(lanes);
        const unsigned slot = visits;
        if (count == 0 || ++visits > kVisitedLeaves)
            return;
        __syncwarp();
        if (is_near)
            memory.near[rank_in(lanes)] = {site.position, int(slot * kWarp + lane_id())};
        if (lane_id() < kAtOnce)
            memory.near[count + lane_id()] = {{INFINITY, 0, 0}, 0};
        if (lane_id() == 0)
            visited.leaves[slot] = leaf, visited.images[slot] = image;
        __syncwarp();
#pragma unroll 1
        for (unsigned at = 0; at < count; at += kAtOnce) {
            const unsigned bound = takes_part ? least.last() : 0;
            Point<T> others[kAtOnce];
#pragma unroll
            for (unsigned k = 0; k < kAtOnce; ++k)
                others[k] = memory.near[at + k];
#pragma unroll
            for (const Point<T>& other : others) {
                const unsigned key =
                    (bits_of(float(square_of(other.position - from))) & ~kNumberMask) | other.atom;
                if (key < bound)
                    memory.waiting[waiting++][lane_id()] = key;
            }
            if (__any_sync(kAllLanes, waiting + kAtOnce > memory.kWaiting))
                take_waiting();
        }
    }
};

} // namespace tchn
