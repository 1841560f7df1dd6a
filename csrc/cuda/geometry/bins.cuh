// Which bin an atom is in, where that bin's atoms are, and which bins surround it.
#pragma once

#include "cuda/core/share.cuh"
#include "cuda/core/tuning.cuh"
#include "cuda/geometry/pair.cuh"

namespace tchn {

// An open axis is a ring of 2^32 bins, so no bounding box is needed and a stray atom costs nothing.
using Bin = Vec<int>;

struct Place {
    Bin bin;
    Row wrap; // position - wrap @ cell lies in the reduced cell
    Shift packed_wrap;
    bool too_far;
};

__device__ inline Row wrapped_by(const Grid& grid, Row position, Row wrap) {
    return position - lattice_vector(wrap, grid.cell);
}

// Past 2^38 bins a coordinate loses its fraction, so bins follow its bit pattern and widen.
__device__ inline int open_axis_bin(double coordinate) {
    constexpr double linear_end = 0x1p38;
    int64_t bin = __double2ll_rd(coordinate);
    if (rarely(fabs(coordinate) > linear_end)) {
        const int64_t beyond =
            __double_as_longlong(fabs(coordinate)) - __double_as_longlong(linear_end);
        bin = coordinate > 0 ? beyond >> 14 : -(beyond >> 14) - 1;
    }
    return int(bin);
}

// The bins along x are halved `fine` times.
__device__ inline Place locate(const Grid& grid, Row position, int fine) {
    Place place = {};
    int along[3];
    double laps[3];
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        const double coordinate = dot(position, grid.to_grid[a]) + (grid.is_centred ? 0.5 : 0);
        const int bins = grid.bins[a] << (a == 0 ? fine : 0);
        laps[a] = floor(coordinate);
        along[a] = min(int((coordinate - laps[a]) * bins), bins - 1);
    }
    if (min(grid.bins[0], min(grid.bins[1], grid.bins[2])) == 0) {
#pragma unroll
        for (int a = 0; a < 3; ++a) {
            if (grid.bins[a] == 0)
                along[a] = open_axis_bin(dot(position, grid.to_grid[a])), laps[a] = 0;
        }
    }
    place.bin = {along[0], along[1], along[2]};
    // Most atoms lie in their cell.
    if (laps[0] != 0 | laps[1] != 0 | laps[2] != 0) {
#pragma unroll
        for (int a = 0; a < 3; ++a) {
            place.too_far |= !(fabs(laps[a]) <= double(INT32_MAX));
            place.wrap = place.wrap + grid.unimodular[a] * laps[a];
        }
        place.too_far |= max_abs(place.wrap) > MAX_CELLS_AWAY;
        place.packed_wrap = pack_shift(place.wrap.as<int>());
    }
    return place;
}

// A system's part of the table, which has one entry for each atom. Fewer bins are spread evenly
// over it, so that each bucket has its share. More are hashed, in chunks along x, and so may share
// an entry.
struct Table {
    Range system;
    Vec<int> bins, reach;
    int fine;        // finer bins along x let a strip end nearer to the cutoff
    int chunk_bits;  // of x that are not hashed
    unsigned stride; // from one bin's entry to the next one's
    bool is_hashed;

    Table() = default;

    __device__ Table(const Input& input, const Grid& grid, Range system)
        : system(system), is_hashed(grid.bin_count > system.count) {
        const unsigned atoms = is_hashed ? 0 : system.count;
        fine = 0;
#pragma unroll
        for (int times = 1; times <= 4; ++times)
            fine += (atoms >> times) / (times <= 2 ? kFineOccupancy : kFinestOccupancy) >=
                    grid.bin_count;
        bins = {grid.bins[0] << fine, grid.bins[1], grid.bins[2]};
        reach = {grid.reach[0] << fine, grid.reach[1], grid.reach[2]};
        const int bits = highest_bit(system.count);
        chunk_bits = min(bits, max(bits / 2, 4));
        // Inactive atoms have the upper half, if it can be spared. The quotient must not round up.
        const float entries = system.count * (input.tensors.active ? 0.499999f : 0.999999f);
        stride = max(unsigned(rough_ratio(entries, grid.bin_count << fine)), 1);
    }

    // For an atom that has no bin.
    __device__ unsigned spare_entry(unsigned atom) const {
        return system.first + system.count - 1 - (atom - system.first) / 2;
    }

    __device__ unsigned entry(Bin bin) const {
        if (!is_hashed)
            return system.first + stride * (bin.x + bins.x * (bin.y + bins.y * bin.z));
        // Steps by irrational fractions set nearby chunks evenly apart, where a
        // random hash would make some overlap.
        const unsigned hash = ((bin.x >> chunk_bits) * 0x9E3779B97F4A7C15u +
                               bin.y * 0xC13FA9A902A6328Fu + bin.z * 0x91E10DA5C79E7B1Du) >>
                              32;
        const unsigned last = (1 << chunk_bits) - 1;
        return system.first + __umulhi(hash, system.count - last) + (bin.x & last);
    }

    // Only an axis of one bin can bring two images of an atom within the cutoff.
    __device__ bool repeats_atoms() const {
        return bins.x == 1 << fine || bins.y == 1 || bins.z == 1;
    }

    // The middle strip of a shell holds the home bin, and those after it lie opposite those before.
    __device__ unsigned strips() const { return (2 * reach.y + 1) * (2 * reach.z + 1); }

    __device__ Vec<int> start_of(unsigned strip) const {
        const unsigned width = 2 * reach.y + 1, layer = width == 3 ? strip / 3 : strip / width;
        return {-reach.x, int(strip - layer * width) - reach.y, int(layer) - reach.z};
    }

    // Tells apart the chunks of one shell. Others that share an entry are too far away to matter.
    __device__ uint8_t tag(Bin bin) const {
        return is_hashed ? (bin.x >> chunk_bits & 3) | (bin.y & 3) << 2 | (bin.z & 3) << 4 : 0;
    }

    // The bins along x whose atoms follow each other: how many come before `bin`, and how
    // many there are.
    __device__ Range run_around(Bin bin) const {
        if (!is_hashed)
            return {unsigned(bin.x), unsigned(bins.x)};
        const int chunk = 1 << chunk_bits, before = bin.x & (chunk - 1);
        return {unsigned(before),
                unsigned(bins.x != 0 ? min(chunk, bins.x - bin.x + before) : chunk)};
    }

    // Whether two bins can be the homes of one group, if they are close enough along x.
    __device__ bool share_line(Bin one, Bin two) const {
        return one.y == two.y & one.z == two.z & (!is_hashed | (one.x ^ two.x) >> chunk_bits == 0);
    }
};

// The bins of a shell that share their y and z. They are taken a piece at a time: consecutive bins
// whose atoms are consecutive too, and share an image.
struct Strip {
    Bin bin; // the piece's first
    int bins = 0;
    Vec<int> laps;
    int left; // bins after the piece

    // `length` bins, from `offset` away from `home`.
    __device__ Strip(const Table& table, Bin home, Vec<int> offset, int length)
        : bin{int(unsigned(home.x) + offset.x), int(unsigned(home.y) + offset.y),
              int(unsigned(home.z) + offset.z)},
          laps{lap(bin.x, table.bins.x, table.fine), lap(bin.y, table.bins.y, 0),
               lap(bin.z, table.bins.z, 0)},
          left(length) {
        bin = {bin.x - laps.x * table.bins.x, bin.y - laps.y * table.bins.y,
               bin.z - laps.z * table.bins.z};
    }

    // To the next piece, which is empty once the strip has ended.
    __device__ void advance(const Table& table) {
        bin.x = unsigned(bin.x) + bins;
        if (table.bins.x != 0 && bin.x == table.bins.x)
            bin.x = 0, ++laps.x;
        bins = table.bins.x != 0 ? min(left, table.bins.x - bin.x) : left;
        if (table.is_hashed) {
            const int chunk = 1 << table.chunk_bits;
            bins = min(bins, chunk - (bin.x & (chunk - 1)));
        }
        left -= bins;
    }

    __device__ Shift image(const Grid& grid) const {
        return laps.x * grid.image[0] + laps.y * grid.image[1] + laps.z * grid.image[2];
    }

private:
    // An axis that reaches further than one bin has only one, before halving.
    __device__ static int lap(int along, int bins, int fine) {
        return bins == 1 << fine              ? along >> fine
               : unsigned(along) <= bins - 1u ? 0
                                              : along >> 31 | 1;
    }
};

} // namespace tchn
