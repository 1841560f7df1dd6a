// Which bin an atom is in, and which bins surround it. The twin of `src/geometry/bins.rs`.
#pragma once

#include "cuda/geometry/lattice.cuh"

namespace tchn {

// Odd, and large enough to spread consecutive systems over the blocks that allot ranges.
constexpr unsigned kSystemStride = 17;

struct Bin {
    int along[3];

    __device__ uint64_t key() const {
        return uint64_t(along[2]) << 2 * kDigitBits | uint64_t(along[1]) << kDigitBits | along[0];
    }

    __device__ static Bin from_key(uint64_t key) {
        constexpr int digit = kMaxBins - 1;
        return {{int(key & digit), int(key >> kDigitBits & digit), int(key >> 2 * kDigitBits)}};
    }
};

struct Place {
    Bin bin;
    float fraction[3]; // of the reduced cell, along periodic axes
    Shift wrap;        // position - wrap @ cell lies in the reduced cell
    bool too_far;
};

// Past 2^38 bins a coordinate loses its fraction, so bins follow its bit pattern and widen.
__device__ inline int open_axis_bin(double coordinate) {
    constexpr double linear_end = double(int64_t{1} << 38);
    int64_t bin = __double2ll_rd(coordinate);
    if (fabs(coordinate) > linear_end) {
        const int64_t beyond =
            __double_as_longlong(fabs(coordinate)) - __double_as_longlong(linear_end);
        bin = coordinate > 0 ? beyond >> 14 : -(beyond >> 14) - 1;
    }
    return int(bin & (kMaxBins - 1));
}

__device__ inline Place locate(const Grid& grid, Row position) {
    Place place = {};
    Row wrap = {0, 0, 0};
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        const double coordinate = dot(position, grid.to_grid[a]);
        if (grid.periodic[a]) {
            const double whole = floor(coordinate);
            place.too_far |= !(fabs(whole) <= double(INT32_MAX));
            place.bin.along[a] = min(int((coordinate - whole) * grid.bins[a]), grid.bins[a] - 1);
            place.fraction[a] = float(coordinate - whole);
            wrap = wrap + grid.unimodular[a] * whole;
        } else {
            place.bin.along[a] = open_axis_bin(coordinate);
        }
    }
    place.too_far |= max_abs(wrap) > MAX_CELLS_AWAY;
    place.wrap = place.too_far ? 0 : pack_shift(wrap.as<int>());
    return place;
}

// Bins may share a slot, so readers compare keys. Rows of bins stay adjacent, for the cache.
__device__ inline unsigned table_slot(const Grid& grid, Bin bin, int64_t system, unsigned size) {
    if (grid.dense) {
        return bin.along[0] + grid.bins[0] * (bin.along[1] + grid.bins[1] * bin.along[2]);
    }
    // Consecutive systems of one bin each never collide.
    const unsigned folded = unsigned(system ^ system >> 32);
    if (grid.bins[0] + grid.bins[1] + grid.bins[2] == 3)
        return folded * kSystemStride & (size - 1);
    unsigned row = bin.along[1] * 0x9E3779B1u + bin.along[2] * 0x85EBCA77u + folded * 0xC2B2AE3Du;
    row = (row ^ row >> 15) * 0x2C1B3C6Du;
    return ((row ^ row >> 13) + bin.along[0]) & (size - 1);
}

// A bin itself and the forward half of the bins around it: each pair of bins meets once.
__device__ inline int half_shell_size(const Grid& grid) {
    return (2 * grid.reach[0] + 1) * (2 * grid.reach[1] + 1) * (2 * grid.reach[2] + 1) / 2 + 1;
}

struct ShellBin {
    Bin bin;
    Shift image;
};

// Member 0 is `home` itself, and member -m lies opposite member m.
__device__ inline ShellBin shell_bin(const Grid& grid, Bin home, int shell_size, int member) {
    const unsigned code = shell_size - 1 + member;
    int offset[3] = {int(code % 3) - 1, int(code / 3 % 3) - 1, int(code / 9) - 1};
    if (shell_size != 14) {
        const unsigned width = 2 * grid.reach[0] + 1, depth = 2 * grid.reach[1] + 1;
        offset[0] = int(code % width) - grid.reach[0];
        offset[1] = int(code / width % depth) - grid.reach[1];
        offset[2] = int(code / width / depth) - grid.reach[2];
    }
    ShellBin result = {home, 0};
    int all_laps[3];
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        // An axis that reaches further than one bin has only one.
        const int bins = grid.bins[a], unwrapped = home.along[a] + offset[a];
        const int laps = bins == 1 ? unwrapped : (unwrapped >= bins) - (unwrapped < 0);
        result.bin.along[a] = unwrapped - laps * bins;
        all_laps[a] = laps;
    }
    if (all_laps[0] | all_laps[1] | all_laps[2]) {
        result.image =
            all_laps[0] * grid.image[0] + all_laps[1] * grid.image[1] + all_laps[2] * grid.image[2];
    }
    return result;
}

} // namespace tchn
