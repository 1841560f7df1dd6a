// Orders points along a Hilbert curve through their bounding box, and within one of its cells along
// a Z curve. That one is laid over the floats themselves, so far outliers cannot make it coarse.
#pragma once

#include "cuda/core/vector.cuh"
#include "cuda/core/warp.cuh"

namespace tchn {

// A float's bits. Those of one that is not negative compare as it does.
__device__ inline unsigned bits_of(float value) {
    return __float_as_uint(value);
}

__device__ inline unsigned long long bits_of(double value) {
    return __double_as_longlong(value);
}

__device__ inline float from_bits(unsigned bits) {
    return __uint_as_float(bits);
}

__device__ inline double from_bits(unsigned long long bits) {
    return __longlong_as_double(bits);
}

template <typename T>
using Bits = decltype(bits_of(T{}));

template <typename T>
struct Bounds {
    Vec<T> low, high;

    __device__ static Bounds empty() {
        return {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
    }

    __device__ void widen(const Bounds& o) {
        low = {fmin(low.x, o.low.x), fmin(low.y, o.low.y), fmin(low.z, o.low.z)};
        high = {fmax(high.x, o.high.x), fmax(high.y, o.high.y), fmax(high.z, o.high.z)};
    }

    __device__ void join_warp() {
#pragma unroll
        for (int step = kWarp / 2; step > 0; step /= 2) {
            const auto other = [&](Vec<T> own) {
                return Vec<T>{__shfl_xor_sync(kAllLanes, own.x, step),
                              __shfl_xor_sync(kAllLanes, own.y, step),
                              __shfl_xor_sync(kAllLanes, own.z, step)};
            };
            widen({other(low), other(high)});
        }
    }
};

constexpr int kHilbertBits = 10; // for each axis

// The curve repeats beyond its cube. Each octant is entered turned and mirrored, so that the curve
// goes on from where it left the one before.
__device__ inline unsigned hilbert_index(Vec<float> at, const Bounds<float>& bounds) {
    const Vec<float> cell =
        (at - bounds.low) * (0.999f * (1 << kHilbertBits) / max_abs(bounds.high - bounds.low));
    unsigned along[3] = {unsigned(__float2int_rd(cell.x)), unsigned(__float2int_rd(cell.y)),
                         unsigned(__float2int_rd(cell.z))};
    unsigned index = 0, parity = 0;
#pragma unroll 1
    for (int bit = kHilbertBits - 1; bit >= 0; --bit) {
#pragma unroll
        for (int a = 0; a < 3; ++a) {
            const unsigned is_upper = along[a] >> bit & 1;
            const unsigned change = (is_upper ? ~0u : along[0] ^ along[a]) & low_bits(bit);
            along[0] ^= change;
            if (!is_upper && a != 0)
                along[a] ^= change;
            index = index << 1 | (parity ^= is_upper);
        }
    }
    return index;
}

// Finite, and never a negative zero.
template <typename T>
struct alignas(8) CurvePoint {
    unsigned index, group; // groups keep apart
    Vec<T> at;
    int atom;

    __device__ bool operator<(const CurvePoint& o) const {
        const uint64_t own = uint64_t{group} << 32 | index,
                       other = uint64_t{o.group} << 32 | o.index;
        if (own != other)
            return own < other;
        const Bits<T> x = parting(at.x, o.at.x), y = parting(at.y, o.at.y),
                      z = parting(at.z, o.at.z);
        return z >= x && z >= y ? at.z < o.at.z : y >= x ? at.y < o.at.y : at.x < o.at.x;
    }

private:
    // Grows with the highest binary place in which two numbers differ.
    __device__ static Bits<T> parting(T one, T two) {
        constexpr int kFraction = sizeof(T) == 4 ? 23 : 52, kWidth = 8 * sizeof(T);
        const Bits<T> a = bits_of(one), b = bits_of(two), apart = a ^ b;
        const Bits<T> exponent = max(a << 1, b << 1) >> (kFraction + 1);
        const int place = sizeof(T) == 4 ? 32 - __clz(apart) : 64 - __clzll(apart);
        return apart == 0        ? 0
               : place == kWidth ? ~Bits<T>{0}
                                 : max(exponent, Bits<T>{1}) + min(place, kFraction + 1);
    }
};

// Bounds what sorting them needs: a second copy, and a few words for each block.
template <typename T>
int64_t curve_sort_bytes(int64_t points) {
    return points * sizeof(CurvePoint<T>) + points / 8 + 4096;
}

} // namespace tchn
