// A cheap float32 test that settles nearly every candidate, and knows when it has not.
// The twin of `src/cpu/filter.rs`, which derives the tolerance.
#pragma once

#include "cuda/core/warp.cuh"
#include "cuda/geometry/pair.cuh"

namespace tchn {

constexpr float kFilterTolerance = 1.0f / (1 << 19);
constexpr float kFar = 1e30f;

// A point relative to a nearby origin, in cutoffs.
struct Local {
    Vec<float> at;
    float square;
    float scale; // bounds the rounding error, in units of kFilterTolerance
};

// `cell_length` is the cell's largest entry, in cutoffs.
template <typename T>
__device__ inline Local to_local(Vec<T> origin, Vec<T> position, Shift shift, const Row* cell,
                                 float cell_length, T per_cutoff) {
    Local local;
    local.scale = 0;
    if (shift != 0) {
        const Vec<int> s = unpack_shift(shift);
        local.scale = float(abs(s.x) + abs(s.y) + abs(s.z)) * cell_length * (3.0f / (1 << 28));
    }
    local.at = (pair_delta(origin, position, shift, cell) * per_cutoff).template as<float>();
    local.square =
        fmaf(local.at.x, local.at.x, fmaf(local.at.y, local.at.y, local.at.z * local.at.z));
    local.scale = fminf(local.scale + local.square, kFar); // also turns NaN into kFar
    return local;
}

__device__ inline float4 centre_terms(Local centre) {
    return {-2 * centre.at.x, -2 * centre.at.y, -2 * centre.at.z, centre.square - 1};
}

struct Verdict {
    unsigned hits; // bit k: centre k is within the cutoff
    bool sure;
};

// `centres` holds `count` terms, and a far one after an odd count.
__device__ inline Verdict filter(const float4* centres, int count, float centre_scale,
                                 Local candidate) {
    // Margins are raised by the tolerance, so the doubtful ones are the small positive ones. Those
    // are also the smallest as unsigned integers, of which Hopper compares three at once.
    const float tolerance = kFilterTolerance * (centre_scale + candidate.scale + 1);
    const float raised = candidate.square + tolerance;
    unsigned hits = 0, closest = ~0u;
    const auto test_two = [&](const float4* two) {
        unsigned margins[2];
#pragma unroll
        for (int k = 1; k >= 0; --k) {
            const float4 c = two[k];
            const Vec<float> u = candidate.at;
            margins[k] =
                __float_as_uint(fmaf(c.x, u.x, fmaf(c.y, u.y, fmaf(c.z, u.z, c.w + raised))));
            hits = __funnelshift_l(margins[k], hits, 1);
        }
        closest = __vimin3_u32(closest, margins[0], margins[1]);
    };
    const float4* next = centres + ((count + 1) & ~3);
    if ((count + 1) & 2)
        test_two(next);
#pragma unroll 1
    for (; next != centres; next -= 4)
        test_two(next - 2), test_two(next - 4);
    return {hits, closest > __float_as_uint(2 * tolerance) && tolerance < kFar * kFilterTolerance};
}

} // namespace tchn
