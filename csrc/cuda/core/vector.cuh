// Three-vectors, and lattice shifts packed into one integer.
#pragma once

#include <cstdint>

namespace tchn {

template <typename T>
struct Vec {
    T x, y, z;

    template <typename U>
    __device__ Vec<U> as() const {
        return {U(x), U(y), U(z)};
    }
    __device__ Vec operator+(Vec o) const { return {x + o.x, y + o.y, z + o.z}; }
    __device__ Vec operator-(Vec o) const { return {x - o.x, y - o.y, z - o.z}; }
    __device__ Vec operator*(T s) const { return {x * s, y * s, z * s}; }
};

template <typename T>
__device__ inline T dot(Vec<T> a, Vec<T> b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

template <typename T>
__device__ inline Vec<T> cross(Vec<T> a, Vec<T> b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

template <typename T>
__device__ inline Vec<T> absolute(Vec<T> a) {
    return {fabs(a.x), fabs(a.y), fabs(a.z)};
}

template <typename T>
__device__ inline T max_abs(Vec<T> a) {
    return fmax(fabs(a.x), fmax(fabs(a.y), fabs(a.z)));
}

// How far `at` is from a box along each axis.
template <typename T>
__device__ inline Vec<T> gap_to_box(Vec<T> at, Vec<T> low, Vec<T> high) {
    const Vec<T> below = low - at, above = at - high;
    return {fmax(fmax(below.x, above.x), T(0)), fmax(fmax(below.y, above.y), T(0)),
            fmax(fmax(below.z, above.z), T(0))};
}

template <typename T>
__device__ inline bool is_finite(Vec<T> a) {
    return isfinite(a.x) && isfinite(a.y) && isfinite(a.z);
}

template <typename T>
__device__ inline Vec<T> load_row(const void* rows, int64_t row) {
    const T* first = static_cast<const T*>(rows) + 3 * row;
    return {first[0], first[1], first[2]};
}

// A run of atoms.
struct alignas(8) Range {
    unsigned first, count;
};

// Three signed 21-bit digits, so shifts add and negate as integers, and the sign is that of the
// first non-zero component.
using Shift = int64_t;
constexpr int kDigitBits = 21;

__device__ inline Shift pack_shift(Vec<int> s) {
    return s.x * (Shift{1} << 2 * kDigitBits) + s.y * (Shift{1} << kDigitBits) + s.z;
}

__device__ inline Vec<int> unpack_shift(Shift shift) {
    constexpr int half = 1 << (kDigitBits - 1);
    constexpr int digit = (1 << kDigitBits) - 1;
    const uint64_t biased = shift + pack_shift({half, half, half});
    return {int(biased >> 2 * kDigitBits) - half, int(biased >> kDigitBits & digit) - half,
            int(biased & digit) - half};
}

} // namespace tchn
