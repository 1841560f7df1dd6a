// A small system needs no bins. A few lanes share each atom's row, and each runs through its
// stretch of the system's atoms and their images, so the hits come in the sorted order.
#pragma once

#include "cuda/geometry/filter.cuh"
#include "cuda/index/workspace.cuh"

namespace tchn {

// A hit in one word: five bits for each lap, the atom within its system, the lane that found it,
// and whether the exact test has yet to see it.
struct DirectHit {
    static constexpr int kLap = 32, kNoLaps = 16 * (kLap * kLap + kLap + 1);
    static constexpr int kAtomBit = 15, kLaneBit = 26;
    static constexpr unsigned kDoubtful = 1u << 31;
    static_assert(kMostDirectAtoms < 1 << (kLaneBit - kAtomBit) && kMostBoxImages < kLap);
    unsigned bits;

    __device__ static unsigned bits_of(unsigned atom) {
        return lane_id() << kLaneBit | atom << kAtomBit | kNoLaps;
    }

    __device__ unsigned lane() const { return bits >> kLaneBit & (kWarp - 1); }
    __device__ unsigned atom() const { return bits >> kAtomBit & 2047; }

    __device__ Shift shift() const {
        return pack_shift({int(bits >> 10 & 31), int(bits >> 5 & 31), int(bits & 31)}) -
               pack_shift({16, 16, 16});
    }
};

// Where a lane puts its hits. Those outside the room are only counted.
struct HitList {
    unsigned* hits;
    unsigned at, room;
    unsigned doubts = 0;
    // The bits that are left out: of the atom itself, and in a half list of its earlier images.
    unsigned skipped = 0, span = 0;

    __device__ void add(bool is_hit, unsigned bits, unsigned doubt) {
        is_hit &= bits - skipped >= span;
        if (is_hit & at < room)
            hits[at] = bits | doubt;
        at += is_hit;
    }
};

// Adding this rounds a float, and leaves the integer in its low bits, at four times the rate of a
// conversion.
constexpr float kRounder = 0x1.8p23f;

// One lane's share of a row.
template <typename T>
struct DirectLane {
    const Input& input;
    const Workspace<T>& work;
    int atom;
    Range system; // empty if the lane has nothing to do

    __device__ unsigned part() const { return threadIdx.x & lowest_bits(work.lane_bits); }

    __device__ void walk(HitList& list) const {
        if (system.count == 0)
            return;
        const unsigned own = DirectHit::bits_of(atom - system.first);
        list.skipped = input.options.full ? own : 0;
        list.span = own + !lists_own_image(input, 0) - list.skipped;
        list.doubts = selection();
        if (!may_have_lattice(input))
            return walk_open(list);
        const ImageBox& box = work.grid_at(input, atom).box;
        const int side = max(box.size[1], box.size[2]);
        side <= 1   ? walk_periodic<1, 1>(box, list)
        : side == 2 ? walk_periodic<2, 2>(box, list)
        : side == 3 ? walk_periodic<3, 3>(box, list)
                    : walk_periodic<1, kWideLine>(box, list);
    }

private:
    static constexpr int kWideLine = 6;

    // A selection is left to the exact test.
    __device__ unsigned selection() const {
        return input.per_pair || input.tensors.active ? DirectHit::kDoubtful : 0;
    }

    __device__ unsigned begin() const { return input.options.full ? system.first : atom; }

    // This lane's stretch, where each candidate is `each` units of work.
    __device__ Range stretch(unsigned each) const {
        const unsigned units = (system.first + system.count - begin()) * each;
        const unsigned first = units * part() >> work.lane_bits;
        return {first, (units * (part() + 1) >> work.lane_bits) - first};
    }

    // Without a lattice the exact distance is as cheap as the filter.
    __device__ void walk_open(HitList& list) const {
        const Vec<T> own = point_of<T>(input, atom).position;
        const Range range = stretch(1);
        const unsigned first = begin() + range.first;
        const T threshold = input.threshold;
        const Vec<T>* next = static_cast<const Vec<T>*>(input.tensors.positions) + first;
        unsigned bits = DirectHit::bits_of(first - system.first);
#pragma unroll 4
        for (unsigned left = range.count; left > 0; --left, bits += 1 << DirectHit::kAtomBit) {
            const Vec<T> delta = *next++ - own;
            list.add(dot(delta, delta) < threshold, bits, selection());
        }
    }

    // Tests `kLines` lines of `kPoints` images at a time: a whole plane, unless that is wide.
    template <int kLines, int kPoints>
    __device__ void walk_periodic(const ImageBox& box, HitList& list) const {
        constexpr bool kIsWide = kPoints == kWideLine;
        const Vec<float> a_step = box.step[0], b_step = box.step[1], c_step = box.step[2];
        const Vec<float> wraps = {float(box.size[0] != 0), float(box.size[1] != 0),
                                  float(box.size[2] != 0)};
        const int planes = max(box.size[0], 1);
        const int lines = kIsWide || box.size[1] == 0 ? max(box.size[1], 1) : kLines;
        const int points = kIsWide || box.size[2] == 0 ? max(box.size[2], 1) : kPoints;
        const Vec<float> middle = {0.5f * (1 - planes), 0.5f * (1 - lines), 0.5f * (1 - points)};
        const float4 own = work.fractions[atom];
        // Along an open axis a fraction is a coordinate, of any size.
        const Patch<kLines, kPoints> patch = {
            b_step, c_step,
            Tolerance::of(box.error + 0x1p-20f * max_abs(Vec<float>{own.x, own.y, own.z})),
            selection()};
        const unsigned present = patch.mask(lines, points);

        const Range range = stretch(planes);
        const unsigned first = begin() + range.first / planes;
        int plane = range.first % planes;
        // The entry after a system's last is read, and never used.
        const float4* next = work.fractions + first;
        float4 mark = *next;
        unsigned home = DirectHit::bits_of(first - system.first) - __float_as_uint(kRounder);
#pragma unroll 1
        for (int left = range.count; left > 0; plane = 0, home += 1 << DirectHit::kAtomBit) {
            const Vec<float> apart = {mark.x - own.x, mark.y - own.y, mark.z - own.z};
            mark = *++next;
            const auto nearest = [](float value) { return value + kRounder - kRounder; };
            const Vec<float> laps = {nearest(fmaf(-apart.x, wraps.x, middle.x)) + plane,
                                     nearest(fmaf(-apart.y, wraps.y, middle.y)),
                                     nearest(fmaf(-apart.z, wraps.z, middle.z))};
            const Vec<float> n = apart + laps;
            Vec<float> corner = {fmaf(n.x, a_step.x, fmaf(n.y, b_step.x, n.z * c_step.x)),
                                 fmaf(n.x, a_step.y, fmaf(n.y, b_step.y, n.z * c_step.y)),
                                 fmaf(n.x, a_step.z, fmaf(n.y, b_step.z, n.z * c_step.z))};
            unsigned bits = home + __float_as_uint(fmaf(fmaf(laps.x, DirectHit::kLap, laps.y),
                                                        DirectHit::kLap, laps.z + kRounder));
#pragma unroll 1
            for (; plane < planes && left > 0; ++plane, --left) {
                if (!kIsWide)
                    patch.test(corner, present, bits, list);
#pragma unroll 1
                for (int b = 0; kIsWide && b < lines; ++b) {
#pragma unroll 1
                    for (int c = 0; c < points; c += kPoints)
                        patch.test(corner + b_step * float(b) + c_step * float(c),
                                   patch.mask(1, points - c), bits + b * DirectHit::kLap + c, list);
                }
                corner = corner + a_step, bits += DirectHit::kLap * DirectHit::kLap;
            }
        }
    }

    // Some images of one atom. Each has a bit in a mask: a byte a line, from the top down.
    template <int kLines, int kPoints>
    struct Patch {
        Vec<float> b_step, c_step;
        Tolerance tolerance;
        unsigned selection;

        __device__ static unsigned mask(int lines, int points) {
            return ~(~0u >> min(points, kPoints)) / (1 << 24) * 0x01010101u &
                   ~(~0u >> 8 * min(lines, kLines));
        }

        __device__ void test(Vec<float> corner, unsigned present, unsigned bits,
                             HitList& list) const {
            unsigned hits = 0, closest = ~0u;
#pragma unroll
            for (int b = 0; b < kLines; ++b, corner = corner + b_step) {
                Vec<float> at = corner;
#pragma unroll
                for (int c = 0; c < kPoints; ++c, at = at + c_step) {
                    const unsigned margin = __float_as_uint(
                        fmaf(at.x, at.x, fmaf(at.y, at.y, fmaf(at.z, at.z, -tolerance.sure))));
                    hits = __funnelshift_l(margin, hits, 1), closest = min(closest, margin);
                }
                hits <<= (b + 1 < kLines ? 8 : 32 - 8 * b) - kPoints;
            }
            const bool is_close = closest <= tolerance.doubtful;
            const unsigned doubt = is_close ? DirectHit::kDoubtful : selection;
            list.doubts |= doubt;
            hits = is_close ? present : hits & present;
            if (kLines * kPoints == 1)
                list.add(hits != 0, bits, doubt);
#pragma unroll 1
            while (kLines * kPoints > 1 && hits != 0) {
                const unsigned place = highest_bit(hits), number = 31 - place;
                list.add(true, bits + number + number / 8 * (DirectHit::kLap - 8), doubt);
                hits ^= 1u << place;
            }
        }
    };
};

} // namespace tchn
