// A cheap float32 test that settles nearly every candidate, and knows when it has not.
#pragma once

#include "cuda/core/warp.cuh"
#include "cuda/geometry/pair.cuh"

namespace tchn {

constexpr float kFar = 1e30f;
// Bounds the rounding of the filter and of the exact test, in units of the squares that they sum.
constexpr float kSquareError = 0x1p-19f;

// A place in cutoffs, from an origin near the centres. A pair's margin is |c|^2 - 2 c.u + |u|^2
// - 1.
struct Local {
    Vec<float> at;
    float square;

    template <typename T>
    __device__ static Local of(const Input& input, Vec<T> from_origin) {
        const Vec<float> exact = (from_origin * T(input.per_cutoff)).template as<float>();
        const Vec<float> at = {bounded(exact.x), bounded(exact.y), bounded(exact.z)};
        return {at, fmaf(at.x, at.x, fmaf(at.y, at.y, at.z * at.z))};
    }

    __device__ float4 terms() const { return {-2 * at.x, -2 * at.y, -2 * at.z, square - 1}; }

    __device__ float tolerance(float of_centres) const {
        return fmaf(kSquareError, square, of_centres);
    }
};

// `raised` is the candidate's square plus the tolerance, so the doubtful margins are the small
// positive ones. Those are also the smallest as unsigned integers, of which Hopper compares three
// at once.
__device__ inline unsigned margin_bits(float4 terms, Vec<float> at, float raised) {
    return __float_as_uint(
        fmaf(terms.x, at.x, fmaf(terms.y, at.y, fmaf(terms.z, at.z, terms.w + raised))));
}

// For places within `error` of their atoms, and centres whose squares are at most `scale`.
__device__ inline float centres_tolerance(float error, float scale) {
    return error < 0.02f ? fmaf(kSquareError, scale + 1, 2.1f * error) : kFar;
}

// For a lane that takes differences itself. A margin is the squared distance less `sure`. A
// negative one is a pair, and one that is larger than `doubtful` as an integer is none. Only the
// exact test can tell for the rest.
struct Tolerance {
    float sure;
    unsigned doubtful;

    // `error` is in cutoffs.
    __device__ static Tolerance of(float error) {
        // The rounding of the filter's own sum, and of the exact test.
        error += 0x1p-20f;
        return error < 0.02f ? Tolerance{1 - 2 * error, __float_as_uint(4.1f * error)}
                             : Tolerance{-1, ~0u >> 1};
    }
};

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

// The `allowed` centres that are near a candidate, a bit for each. They are among `members`, which
// the warp agrees on. `is_near(centre)` settles the doubtful ones.
template <typename IsNear>
__device__ inline unsigned sift(const float4* centres, unsigned members, Local candidate,
                                float tolerance, unsigned allowed, IsNear is_near) {
    constexpr int kAtOnce = 8;
    const float raised = candidate.square + tolerance;
    const auto margin_of = [&, at = candidate.at](int k) {
        return margin_bits(centres[k], at, raised);
    };
    unsigned hits = 0, closest = ~0u;
#pragma unroll
    for (int first = kWarp - kAtOnce; first >= 0; first -= kAtOnce) {
        if (members >> first == 0)
            continue;
#pragma unroll
        for (int k = kAtOnce - 2; k >= 0; k -= 2) {
            const unsigned upper = margin_of(first + k + 1), lower = margin_of(first + k);
            hits = __funnelshift_l(lower, __funnelshift_l(upper, hits, 1), 1);
            closest = __vimin3_u32(closest, upper, lower);
        }
    }
    hits &= allowed;
    if (const unsigned doubtful = __float_as_uint(2 * tolerance); rarely(closest <= doubtful))
        hits |= keep_bits(allowed & ~hits,
                          [&](int k) { return margin_of(k) <= doubtful && is_near(k); });
    return hits;
}

} // namespace tchn
