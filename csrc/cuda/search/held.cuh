// The hits that a warp holds in shared memory, while it picks the nearest.
#pragma once

#include "cuda/search/long_rows.cuh"

namespace tchn {

// A hit in the order in which `max_neighbors` keeps them.
template <typename T>
struct alignas(sizeof(T) == 4 ? 16 : 8) Ranked {
    Shift shift;
    int atom;
    Bits<T> distance;

    // After every hit at this distance.
    __device__ static Ranked through(Bits<T> distance) { return {0, INT32_MAX, distance}; }

    __device__ Key key() const { return {shift, atom}; }

    __device__ bool operator<(const Ranked& o) const {
        return distance != o.distance ? distance < o.distance : key() < o.key();
    }
};

// The upper half of a distance's bits at most, which one instruction compares across a warp.
template <typename U>
__device__ inline unsigned coarse(U bits) {
    return bits >> (8 * sizeof(U) - 32);
}

template <typename T>
struct Held {
    Ranked<T>* hits;
    unsigned room, count = 0;

    __device__ bool is_full() const { return count + kWarp > room; }

    __device__ void clear() { __syncwarp(), count = 0; }

    __device__ void add(bool is_hit, Ranked<T> hit) {
        const unsigned lanes = __ballot_sync(kAllLanes, is_hit);
        if (is_hit)
            hits[count + rank_in(lanes)] = hit;
        count += __popc(lanes);
    }

    // Keeps the `wanted` least, of at least so many. Returns a bound that no other held is within.
    __device__ Ranked<T> keep_least(unsigned wanted) {
        __syncwarp();
        // The first two rounds stay in registers, and there are seldom more.
        const auto rank = [&](unsigned at) { return at < count ? coarse(hits[at].distance) : ~0u; };
        const unsigned first = rank(lane_id()), second = rank(lane_id() + kWarp);
        const auto each = [&](auto visit) {
            visit(first), visit(second);
#pragma unroll 1
            for (unsigned round = 2 * kWarp; round < count; round += kWarp)
                visit(rank(round + lane_id()));
        };
        unsigned low = ~0u, high = 0;
        each([&](unsigned own) { low = min(low, own), high = max(high, own + 1); });
        low = warp_min(low), high = warp_max(high) - 1;
        // At least `wanted` are within `high`, and fewer are below `low`.
        unsigned within = count;
#pragma unroll 1
        while (within != wanted && low < high) {
            const unsigned middle = low + (high - low) / 2;
            unsigned own = 0;
            each([&](unsigned rank) { own += rank <= middle; });
            const unsigned all = warp_sum(own);
            all < wanted ? low = middle + 1 : (within = all, high = middle);
        }
        const unsigned before = count;
        count = 0;
        Bits<T> furthest = 0;
#pragma unroll 1
        for (unsigned at = lane_id(); at - lane_id() < before; at += kWarp) {
            const Ranked<T> hit = hits[min(at, before - 1)];
            const bool stays = at < before && coarse(hit.distance) <= high;
            furthest = stays ? max(furthest, hit.distance) : furthest;
            __syncwarp();
            add(stays, hit);
        }
        if (within != wanted) {
            sort([](const Ranked<T>& a, const Ranked<T>& b) { return a < b; });
            return hits[(count = wanted) - 1];
        }
        __syncwarp();
        return Ranked<T>::through(warp_max(furthest));
    }

    template <typename Less>
    __device__ void sort(Less less) {
        if (count > kWarp)
            return sort_entries(count, [&](unsigned low, unsigned high) {
                if (const Ranked<T> a = hits[low], b = hits[high]; less(b, a))
                    hits[low] = b, hits[high] = a;
            });
        __syncwarp();
        const Ranked<T> own = hits[min(lane_id(), count - 1)];
        unsigned place = 0;
#pragma unroll 4
        for (unsigned at = 0; at < count; ++at)
            place += less(hits[at], own);
        __syncwarp();
        if (lane_id() < count)
            hits[place] = own;
        __syncwarp();
    }

    // In a large cell no atom comes twice, and the shifts need no comparing.
    __device__ void sort_as_row() {
        const int atom = lane_id() < count ? hits[lane_id()].atom : ~lane_id();
        count <= kWarp &&
                !__any_sync(kAllLanes, __match_any_sync(kAllLanes, atom) != 1u << lane_id())
            ? sort([](const Ranked<T>& a, const Ranked<T>& b) { return a.atom < b.atom; })
            : sort([](const Ranked<T>& a, const Ranked<T>& b) { return a.key() < b.key(); });
    }
};

} // namespace tchn
