// A small system needs no bins. A few lanes share each atom's row, and each runs through its
// stretch of the system's atoms and their images, so the hits come in the sorted order.
#pragma once

#include "cuda/geometry/filter.cuh"
#include "cuda/search/counting.cuh"

namespace tchn {

// A hit in one word: five bits for each lap, the atom within its system, and the row's lane.
struct DirectHit {
    static constexpr int kLap = 32, kNoLaps = 16 * (kLap * kLap + kLap + 1);
    static constexpr int kAtomBit = 15, kLaneBit = 26;
    static_assert(kMostDirectAtoms < 1 << (kLaneBit - kAtomBit) && kMostBoxImages < kLap);
    unsigned bits;

    __device__ unsigned lane() const { return bits >> kLaneBit; }
    __device__ unsigned atom() const { return bits >> kAtomBit & 2047; }

    // Ordered as the shifts are.
    __device__ int laps() const { return int(bits & 32767) - kNoLaps; }

    __device__ Shift shift() const {
        return pack_shift({int(bits >> 10 & 31), int(bits >> 5 & 31), int(bits & 31)}) -
               pack_shift({16, 16, 16});
    }
};

// A margin is the squared distance less `sure`. A negative one is a pair, and one that is larger
// than `doubtful` as an integer is none. Only the exact test can tell for the rest.
struct Tolerance {
    float sure;
    unsigned doubtful;

    __device__ static Tolerance of(float error) {
        // The rounding of the filter's own sum, and of the exact test.
        error += 0x1p-20f;
        return error < 0.02f ? Tolerance{1 - 2 * error, __float_as_uint(4.1f * error)}
                             : Tolerance{-1, ~0u >> 1};
    }
};

// One lane's share of a row.
template <typename T>
struct DirectLane {
    const Input& input;
    const Workspace<T>& work;
    int atom;
    Range system; // empty if the lane has nothing to do
    unsigned part;
    int lane_bits;
    unsigned examined = 0;

    // `take(hit, bits)` comes for every candidate, or at least for every hit.
    template <typename Take>
    __device__ void walk(Take take) {
        if (!may_have_lattice(input))
            return walk_open(take);
        if (system.count == 0)
            return;
        const Grid& grid = work.grid_at(input, atom);
        const int side = max(grid.box.size[1], grid.box.size[2]);
        side == 2   ? walk_periodic<2>(grid, take)
        : side == 3 ? walk_periodic<3>(grid, take)
                    : walk_periodic<1>(grid, take);
    }

    __device__ unsigned begin() const { return input.options.full ? system.first : atom; }

    // This lane's stretch, where each candidate is `each` units of work.
    __device__ Range stretch(unsigned each) const {
        const unsigned units =
            system.count == 0 ? 0 : (system.first + system.count - begin()) * each;
        const unsigned first = units * part >> lane_bits;
        return {first, (units * (part + 1) >> lane_bits) - first};
    }

    __device__ unsigned bits_of(unsigned other) const {
        return lane_id() << DirectHit::kLaneBit | (other - system.first) << DirectHit::kAtomBit |
               DirectHit::kNoLaps;
    }

    __device__ bool tests_each() const { return input.per_pair | input.tensors.active != nullptr; }

    __device__ bool lists(unsigned other, Shift shift, const Row* cell) {
        return is_active(input, other) &&
               is_listed(input, work.exclusions, point_of<T>(input, atom),
                         point_of<T>(input, other), shift, cell, examined);
    }

    // Without a lattice the exact test is as cheap as the filter.
    template <typename Take>
    __device__ void walk_open(Take take) {
        const Row no_cell[3] = {};
        const Point<T> own = point_of<T>(input, atom);
        const Range range = stretch(1);
        const unsigned first = begin() + range.first, end = first + range.count;
        const unsigned skipped = input.options.self_pairs ? ~0u : atom;
        if (tests_each()) {
#pragma unroll 1
            for (unsigned other = first; other < end; ++other)
                take(other != skipped && lists(other, 0, no_cell), bits_of(other));
            return;
        }
        const T threshold = input.threshold;
        const Vec<T>* next = static_cast<const Vec<T>*>(input.tensors.positions) + first;
        unsigned bits = bits_of(first);
#pragma unroll 4
        for (unsigned other = first; other < end; ++other, bits += 1 << DirectHit::kAtomBit) {
            const Vec<T> delta = *next++ - own.position;
            take(dot(delta, delta) < threshold & other != skipped, bits);
        }
    }

    // Tests a square of K by K images at a time. A wider box is taken image by image.
    template <int K, typename Take>
    __device__ void walk_periodic(const Grid& grid, Take take) {
        const ImageBox& box = grid.box;
        const Vec<float> a_step = box.step[0], b_step = box.step[1], c_step = box.step[2];
        const Vec<float> wraps = {float(box.size[0] != 0), float(box.size[1] != 0),
                                  float(box.size[2] != 0)};
        const int planes = max(box.size[0], 1), lines = K > 1 ? K : max(box.size[1], 1),
                  points = K > 1 ? K : max(box.size[2], 1);
        const Vec<float> middle = {0.5f * (1 - planes), 0.5f * (1 - lines) * wraps.y,
                                   0.5f * (1 - points) * wraps.z};
        constexpr unsigned kLine = (1 << K) - 1, kSquare = (1 << K * K) - 1;
        const unsigned present =
            (box.size[1] != 0 ? kSquare : kLine) & (box.size[2] != 0 ? kSquare : kSquare / kLine);
        const float4 own = work.fractions[atom];
        // Along an open axis a fraction is a coordinate, of any size.
        const Tolerance tolerance =
            Tolerance::of(box.error + 0x1p-20f * max_abs(Vec<float>{own.x, own.y, own.z}));

        const Range range = stretch(planes);
        unsigned other = begin() + range.first / planes;
        int plane = range.first % planes;
        float4 next = work.fractions[min(other, input.atoms - 1)];
#pragma unroll 1
        for (int left = range.count; left > 0; ++other, plane = 0) {
            const float4 mark = next;
            next = work.fractions[min(other + 1, input.atoms - 1)];
            const Vec<float> apart = {mark.x - own.x, mark.y - own.y, mark.z - own.z};
            const Vec<float> laps = {rintf(fmaf(-apart.x, wraps.x, middle.x)) + plane,
                                     rintf(fmaf(-apart.y, wraps.y, middle.y)),
                                     rintf(fmaf(-apart.z, wraps.z, middle.z))};
            const Vec<float> n = apart + laps;
            Vec<float> corner = {fmaf(n.x, a_step.x, fmaf(n.y, b_step.x, n.z * c_step.x)),
                                 fmaf(n.x, a_step.y, fmaf(n.y, b_step.y, n.z * c_step.y)),
                                 fmaf(n.x, a_step.z, fmaf(n.y, b_step.z, n.z * c_step.z))};
            unsigned bits = bits_of(other) + int(fmaf(fmaf(laps.x, DirectHit::kLap, laps.y),
                                                      DirectHit::kLap, laps.z));
#pragma unroll 1
            for (; plane < planes && left > 0; ++plane, --left) {
                if (K > 1 || lines * points == 1) {
                    test<K>(grid, tolerance, corner, b_step, c_step, present, other, bits, take);
                } else {
#pragma unroll 1
                    for (int b = 0; b < lines; ++b) {
                        Vec<float> at = corner + b_step * float(b);
#pragma unroll 1
                        for (int c = 0; c < points; ++c, at = at + c_step)
                            test<1>(grid, tolerance, at, b_step, c_step, 1, other,
                                    bits + b * DirectHit::kLap + c, take);
                    }
                }
                corner = corner + a_step, bits += DirectHit::kLap * DirectHit::kLap;
            }
        }
    }

    template <int K, typename Take>
    __device__ void test(const Grid& grid, Tolerance tolerance, Vec<float> corner,
                         Vec<float> b_step, Vec<float> c_step, unsigned present, unsigned other,
                         unsigned bits, Take take) {
        const auto hit_at = [&](int k) {
            return DirectHit{bits + k / K * DirectHit::kLap + k % K};
        };
        unsigned hits = 0, closest = ~0u, margins[K * K];
#pragma unroll
        for (int b = 0; b < K; ++b, corner = corner + b_step) {
            Vec<float> at = corner;
#pragma unroll
            for (int c = 0; c < K; ++c, at = at + c_step) {
                const unsigned apart = __float_as_uint(
                    fmaf(at.x, at.x, fmaf(at.y, at.y, fmaf(at.z, at.z, -tolerance.sure))));
                hits = __funnelshift_l(apart, hits, 1),
                closest = min(closest, margins[b * K + c] = apart);
            }
        }
        hits = __brev(hits) >> (32 - K * K);
        unsigned doubts = 0;
        if (rarely(closest <= tolerance.doubtful)) {
#pragma unroll
            for (int k = 0; k < K * K; ++k)
                doubts |= unsigned(margins[k] <= tolerance.doubtful) << k;
        }
        hits = (hits | doubts) & present;
        if (rarely(other == atom | doubts != 0 | tests_each())) {
            hits = keep_bits(hits, [&](int k) {
                if (other == atom && !lists_own_image(input, hit_at(k).laps()))
                    return false;
                return (!(doubts >> k & 1) && !tests_each()) ||
                       lists(other, hit_at(k).shift() + work.wraps[atom] - work.wraps[other],
                             grid.cell);
            });
        }
#pragma unroll
        for (int k = 0; k < K * K; ++k)
            take(hits >> k & 1, hit_at(k).bits);
    }

    __device__ unsigned count() {
        unsigned pairs = 0;
        walk([&](bool hit, unsigned) { pairs += hit; });
        return pairs;
    }
};

// The lane with this number among all that share the direct rows.
template <typename T>
__device__ inline DirectLane<T> direct_lane(const Input& input, const Workspace<T>& work,
                                            unsigned number, unsigned end_atom) {
    const int atom = min(number >> work.lane_bits, end_atom - 1);
    const Extent extent = work.extents[atom];
    const bool has_row =
        atom == number >> work.lane_bits && !extent.is_binned && is_centre(input, atom);
    return {input,
            work,
            atom,
            {extent.first, has_row ? extent.count : 0u},
            number & low_bits(work.lane_bits),
            work.lane_bits};
}

// A block that can count its own segment at once needs no other's counts. Otherwise the warps take
// turns, since the systems differ, and true is returned.
template <typename T>
__device__ inline bool count_direct_rows(const Input& input, const Workspace<T>& work) {
    const bool takes_turns = work.segment << work.lane_bits > kBlockThreads;
    const Segment segment(input.atoms, work.segment);
    const unsigned end = takes_turns ? input.atoms : segment.end;
    Meter meter = {input, *work.counters};
    for (unsigned number = takes_turns
                               ? (warp_in_block() * gridDim.x + blockIdx.x) * kWarp + lane_id()
                               : (segment.begin << work.lane_bits) + threadIdx.x;
         number - lane_id() < end << work.lane_bits && !meter.stopped; number += grid_threads()) {
        DirectLane<T> lane = direct_lane(input, work, number, end);
        unsigned pairs = lane.count();
        const bool exists = number < end << work.lane_bits;
        if (exists)
            work.lane_pairs[number] = pairs;
        meter.own = pairs, meter.examined += lane.examined;
        for (int step = 1; step < 1 << work.lane_bits; step *= 2)
            pairs += __shfl_xor_sync(kAllLanes, pairs, step);
        if (exists && lane.part == 0 && !work.extents[lane.atom].is_binned)
            work.ends[lane.atom] = pairs;
        meter.end_task();
    }
    return takes_turns;
}

template <typename T>
struct DirectQueue {
    Point<T> centres[kWarp];
    Shift wraps[kWarp];
    unsigned firsts[kWarp], grids[kWarp];
    unsigned hits[kDirectQueue];
};

// The warp writes its lanes' `pairs`, each from its `slot` on.
template <typename T>
__device__ inline void write_direct_lanes(const Search& search, DirectLane<T> lane, unsigned pairs,
                                          int64_t slot, DirectQueue<T>& queue,
                                          Turntable<T>& turntable) {
    const Input& input = search.input;
    const Workspace<T>& work = lane.work;
    const bool lattice = may_have_lattice(input);
    __syncwarp();
    queue.centres[lane_id()] = point_of<T>(input, lane.atom),
    queue.firsts[lane_id()] = lane.system.first;
    if (lattice && pairs != 0)
        queue.wraps[lane_id()] = work.wraps[lane.atom],
        queue.grids[lane_id()] = grid_index(input, lane.atom);
    const unsigned end = inclusive_sum(pairs), start = end - pairs,
                   total = from_lane(end, kWarp - 1);
    const unsigned atoms = lane.system.count;
    // The hits are queued a window at a time. A lane walks again for each window that it reaches.
#pragma unroll 1
    for (unsigned window = 0; window < total; window += kDirectQueue) {
        const bool reaches = pairs != 0 && end > window && start < window + kDirectQueue;
        unsigned at = start - window;
        lane.system.count = reaches ? atoms : 0;
        lane.walk([&](bool hit, unsigned bits) {
            if (hit & at < kDirectQueue)
                queue.hits[at] = bits;
            at += hit;
        });
        __syncwarp();
        // Lanes whose slots follow each other make one run.
#pragma unroll 1
        for (unsigned waiting = __ballot_sync(kAllLanes, reaches); waiting != 0;) {
            const int64_t offset = from_lane(slot - start, __ffs(waiting) - 1);
            const unsigned run = waiting & __ballot_sync(kAllLanes, slot - start == offset);
            const unsigned from = max(from_lane(start, __ffs(run) - 1), window);
            const unsigned to = min(from_lane(end, 31 - __clz(run)), window + kDirectQueue);
            store_run(search.output, turntable, offset + from, to - from, [&](int k) {
                const DirectHit hit = {queue.hits[from - window + k]};
                const Point<T> other = point_of<T>(input, queue.firsts[hit.lane()] + hit.atom());
                const Shift shift =
                    lattice ? hit.shift() + queue.wraps[hit.lane()] - work.wraps[other.atom] : 0;
                const Row* cell = work.grids[lattice ? queue.grids[hit.lane()] : 0].cell;
                return Slot<T>::of(queue.centres[hit.lane()], other, shift, cell);
            });
            waiting ^= run;
        }
        __syncwarp();
    }
}

template <typename T>
__device__ inline void write_direct_rows(const Search& search, const Workspace<T>& work,
                                         DirectQueue<T>& queue, Turntable<T>& turntable) {
    const Input& input = search.input;
    const unsigned lanes = input.atoms << work.lane_bits;
    for (unsigned first = (warp_in_block() * gridDim.x + blockIdx.x) * kWarp; first < lanes;
         first += grid_threads()) {
        const unsigned number = first + lane_id();
        const DirectLane<T> lane = direct_lane(input, work, number, input.atoms);
        const unsigned pairs = number < lanes ? work.lane_pairs[number] : 0;
        const bool leads = number < lanes && lane.part == 0 && !work.extents[lane.atom].is_binned;
        const Allotment row = Allotment::of(work, lane.atom);
        const unsigned before = inclusive_sum(pairs) - pairs;
        const int64_t slot = row.open_row(search, lane.atom, leads) + before -
                             from_lane(before, lane_id() - lane.part);
        write_direct_lanes(search, lane, pairs, slot, queue, turntable);
        pad_matrix_rows(search, turntable, leads, lane.atom, row.pairs);
    }
}

} // namespace tchn
