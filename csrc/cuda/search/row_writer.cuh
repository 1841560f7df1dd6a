// Queues a row's hits, puts them in order or picks the nearest, and writes them.
#pragma once

#include "cuda/search/long_rows.cuh"
#include "cuda/search/shell.cuh"

namespace tchn {

template <typename T>
struct RowQueue {
    Pieces pieces;
    Shift images[kRowQueue];
    unsigned sources[kRowQueue];
    Turntable<T> turntable;
};

// While picking the nearest, half the queue holds distances, and half the rest is kept free.
constexpr int kNearestQueue = kRowQueue / 2, kNearestAtOnce = kNearestQueue / 2;
static_assert(kNearestQueue - kNearestAtOnce >= 2 * kWarp, "two rounds of hits must fit");

// A hit in the order in which `max_neighbors` keeps them. Images of one atom compare as their
// shifts.
template <typename T>
struct Ranked {
    T distance;
    Key key;

    __device__ bool operator<(const Ranked& o) const {
        return distance != o.distance ? distance < o.distance : key < o.key;
    }
};

template <typename T, bool kNearest>
struct RowWriter {
    const Output& output;
    const Centre<T>& centre;
    RowQueue<T>& queue;
    int64_t next;
    bool keys_only; // the row is long, and `sort_long_rows` finishes it
    int wanted = 0; // of the nearest beyond `picked`; 0 when every hit is wanted
    Ranked<T> picked = {-1};
    int queued = 0;
    unsigned examined = 0;

    __device__ bool goes_on() const { return true; }

    // Takes two rounds of candidates: this lane's are `source`, and the one 32 places on.
    __device__ void add(bool first_hits, bool second_hits, unsigned source, const Shift& image) {
        const unsigned first = __ballot_sync(kAllLanes, first_hits),
                       second = __ballot_sync(kAllLanes, second_hits);
        const int hits = __popc(first) + __popc(second);
        if (queued + hits > (kNearest && wanted ? kNearestQueue : kRowQueue))
            kNearest&& wanted ? keep_nearest() : write();
        const int at = queued + rank_in(first), later = queued + __popc(first) + rank_in(second);
        if (first_hits)
            queue.sources[at] = source, queue.images[at] = image;
        if (second_hits)
            queue.sources[later] = source + kWarp, queue.images[later] = image;
        queued += hits;
    }

    __device__ Key key(unsigned at) const {
        return {centre.atom(queue.sources[at]), queue.images[at]};
    }

    __device__ void swap(unsigned a, unsigned b) {
        const unsigned source = queue.sources[a];
        const Shift image = queue.images[a];
        queue.sources[a] = queue.sources[b], queue.images[a] = queue.images[b];
        queue.sources[b] = source, queue.images[b] = image;
    }

    __device__ Slot<T> slot(unsigned at) const {
        const Site<T> other = centre.work.site(queue.sources[at]);
        const Shift shift = queue.images[at] + centre.own.wrap - other.wrap;
        return Slot<T>::of(centre.own.point, other.point, shift, centre.grid.cell);
    }

    __device__ T* distances() const { return reinterpret_cast<T*>(queue.images + kNearestQueue); }

    // Leaves the nearest, in order. Those that an earlier walk picked go last.
    __device__ void keep_nearest() {
        __syncwarp();
        T* distance = distances();
        for (int at = lane_id(); at < queued; at += kWarp) {
            const Ranked<T> hit = {slot(at).distance, key(at)};
            distance[at] = picked < hit ? hit.distance : T(INFINITY);
        }
        sort_entries(queued, [&](unsigned low, unsigned high) {
            const T a = distance[low], b = distance[high];
            if (b < a || (b == a && key(high) < key(low)))
                distance[low] = b, distance[high] = a, swap(low, high);
        });
        queued = min(queued, wanted);
    }

    // Ends one walk for the nearest, so that the next looks beyond these.
    __device__ void pick() {
        keep_nearest();
        picked = {distances()[queued - 1], key(queued - 1)};
    }

    __device__ void sort() {
        sort_entries(queued, [&](unsigned low, unsigned high) {
            if (key(high) < key(low))
                swap(low, high);
        });
    }

    __device__ void write() {
        __syncwarp();
        if (keys_only) {
            for (int at = lane_id(); at < queued; at += kWarp) {
                const Site<T> other = centre.work.site(queue.sources[at]);
                const Shift shift = queue.images[at] + centre.own.wrap - other.wrap;
                SlotKeys<T>{output}.set(0, next + at, {other.point.atom, shift});
            }
        } else {
            store_run(output, queue.turntable, next, queued, [&](int at) { return slot(at); });
        }
        __syncwarp();
        next += queued, queued = 0;
    }
};

} // namespace tchn
