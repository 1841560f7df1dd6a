// A cheap float32 test that settles nearly every candidate, and knows when it has not.
#pragma once

#include "cuda/core/tuning.cuh"
#include "cuda/core/warp.cuh"
#include "cuda/geometry/pair.cuh"

namespace tchn {

// An atom as the filter sees it: three coordinates, in cutoffs, and a tag. Tags that differ do so
// by 2 or more, so as a fourth coordinate they put a candidate out of reach.
using Mark = float4;

// Bounds what rounding does to a distance between `mark` and a mark near it.
__device__ inline float mark_error(Mark mark) {
    return 0x1p-22f * fmaxf(fabsf(mark.x), fmaxf(fabsf(mark.y), fabsf(mark.z)));
}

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

__device__ inline unsigned margin(Mark centre, Mark other, float sure) {
    const float x = other.x - centre.x, y = other.y - centre.y, z = other.z - centre.z;
    const float tag = other.w - centre.w, start = fmaf(tag, tag, -sure);
    return __float_as_uint(fmaf(x, x, fmaf(y, y, fmaf(z, z, start))));
}

// Many centres are tested faster from an origin near them all, as |c|^2 - 2 c.u + |u|^2.
struct Local {
    Vec<float> at;
    float square;

    __device__ static Local of(Mark mark, Mark origin) {
        const Vec<float> at = {mark.x - origin.x, mark.y - origin.y, mark.z - origin.z};
        return {at, fmaf(at.x, at.x, fmaf(at.y, at.y, at.z * at.z))};
    }

    __device__ float4 terms() const { return {-2 * at.x, -2 * at.y, -2 * at.z, square - 1}; }
};

constexpr float kFar = 1e30f;
// Bounds the rounding of that sum, in units of its squares.
constexpr float kSquareError = 0x1p-19f;

// For marks within `error` of their atoms, and centres whose squares are at most `scale`.
__device__ inline float tile_tolerance(float error, float scale) {
    return error < 0.02f ? fmaf(kSquareError, scale + 1, 2.1f * error) : kFar;
}

// Bit k stands for centre k.
struct Verdict {
    unsigned hits, doubts; // the doubts are among the hits
};

// Tests the centres in `members` and some beside them, whose terms must be far.
__device__ inline Verdict sift(const float4* centres, unsigned members, Local candidate,
                               float tolerance) {
    // Margins are raised by the tolerance, so the doubtful ones are the small positive ones. Those
    // are also the smallest as unsigned integers, of which Hopper compares three at once.
    tolerance = fmaf(kSquareError, candidate.square, tolerance);
    const float raised = candidate.square + tolerance;
    const auto margin_of = [&, u = candidate.at](int k) {
        const float4 c = centres[k];
        return __float_as_uint(fmaf(c.x, u.x, fmaf(c.y, u.y, fmaf(c.z, u.z, c.w + raised))));
    };
    const int lowest = (__ffs(members) - 1) & ~3, highest = (31 - __clz(members)) & ~3;
    unsigned hits = 0, closest = ~0u;
    const auto test_four = [&](int first) {
        unsigned margins[4];
#pragma unroll
        for (int k = 3; k >= 0; --k)
            hits = __funnelshift_l(margins[k] = margin_of(first + k), hits, 1);
        closest =
            __vimin3_u32(__vimin3_u32(closest, margins[0], margins[1]), margins[2], margins[3]);
    };
    if (highest - lowest == kTileSize - 4) {
#pragma unroll
        for (int first = kTileSize - 4; first >= 0; first -= 4)
            test_four(first);
    } else {
#pragma unroll 1
        for (int first = highest; first >= lowest; first -= 4)
            test_four(first);
    }
    const unsigned doubtful = __float_as_uint(2 * tolerance);
    unsigned doubts = 0;
    if (closest <= doubtful) {
#pragma unroll 4
        for (int k = 0; k < kTileSize; ++k)
            doubts |= unsigned(margin_of(k) <= doubtful) << k;
    }
    return {hits << lowest | doubts, doubts};
}

// The bits of `mask` that pass `test`.
template <typename Test>
__device__ inline unsigned keep_bits(unsigned mask, Test test) {
#pragma unroll 1
    for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
        if (!test(__ffs(rest) - 1))
            mask ^= rest & -rest;
    }
    return mask;
}

} // namespace tchn
