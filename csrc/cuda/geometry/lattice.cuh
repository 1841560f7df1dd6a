// Checks a cell and lays a grid of bins over it. The twin of `src/geometry/lattice.rs`, which
// explains the method: a capacity forbids reading the cell on the host.
#pragma once

#include "abi/kernels.h"
#include "cuda/core/vector.cuh"
#include "cuda/core/warp.cuh"

namespace tchn {

using Row = Vec<double>;

// Bins along a periodic axis. Past the first limit they are twice as wide, because the rounding of
// a far atom's fraction is then a good part of a bin.
constexpr int kMaxNarrowBins = 1 << 21;
constexpr int kMaxBins = 1 << 30;
constexpr double kBinWidth = 1.0 + 1.0 / 4096; // in cutoffs
constexpr double kSingularVolume = 1e-14;
constexpr int kMaxReductionRounds = 64;
constexpr FaultKind kSound = {};

// Where a direct search looks for images. They are counted in the cell as given, so that they come
// in the sorted order.
struct ImageBox {
    Vec<float> step[3]; // the cell's rows in cutoffs, with unit rows for open axes
    int size[3];        // 0 for an open axis
    float error;        // bounds the filter's rounding, in cutoffs
    unsigned count;     // for a pair of atoms; ~0 for too many
    Row to_fraction[3];
};
constexpr int kMostBoxImages = 25; // along one axis

// What the tree's search needs to bound its radius.
struct Spacing {
    Row per_height;        // of the reduced cell; 0 for an open axis
    double least[2], mean; // of those heights
    double wrap_error;
};

__host__ __device__ inline bool may_have_lattice(const Input& input) {
    return input.tensors.pbc || input.host_pbc[0] || input.host_pbc[1] || input.host_pbc[2];
}

// With `max_neighbors` the cutoff says nothing of the radius that is needed.
__host__ __device__ inline bool wants_nearest(const Input& input) {
    return input.options.max_neighbors != INT32_MAX;
}

__host__ __device__ inline bool uses_tree(const Input& input) {
    return wants_nearest(input) || input.queries;
}

struct alignas(16) Grid {
    Row cell[3];       // as given, with non-periodic rows zeroed
    Row to_grid[3];    // position -> fraction of the reduced cell, or bins along an open axis
    Row unimodular[3]; // reduced cell = unimodular @ cell
    Shift image[3];    // the rows of `unimodular`, packed
    float wrap_error;  // bounds float64's rounding of any wrap, in cutoffs
    int bins[3];       // 0 for an open axis
    int reach[3];
    unsigned bin_count; // in all; ~0 for too many to count
    bool periodic[3];
    FaultKind fault;
    union {
        ImageBox box;
        Spacing spacing;
    };
};

// Keeps float32 squares finite. Long before that, the error sends every pair to the exact test.
__device__ inline float bounded(float value) {
    return fminf(fmaxf(value, -1e9f), 1e9f);
}

__device__ inline Row axis_row(int a) {
    return {double(a == 0), double(a == 1), double(a == 2)};
}

__device__ inline Row unit(Row v) {
    return v * (1.0 / sqrt(dot(v, v)));
}

// A basis in units of the cutoff, with the integer steps that led to it from the cell.
struct Basis {
    Row rows[3];
    Row steps[3];
    bool periodic[3];

    __device__ Row dual(int a) const {
        const double per_volume = 1.0 / dot(rows[0], cross(rows[1], rows[2]));
        return cross(rows[(a + 1) % 3], rows[(a + 2) % 3]) * per_volume;
    }

    __device__ int rank() const { return periodic[0] + periodic[1] + periodic[2]; }

    __device__ bool is_singular() const {
        Row span = {0, 0, 0};
        double lengths = 1;
#pragma unroll
        for (int a = 0; a < 3; ++a) {
            span = span + cross(rows[a], rows[(a + 1) % 3]);
            if (periodic[a])
                lengths *= sqrt(dot(rows[a], rows[a]));
        }
        if (rank() < 2)
            return false;
        const double volume =
            rank() == 2 ? sqrt(dot(span, span)) : fabs(dot(rows[0], cross(rows[1], rows[2])));
        return volume <= kSingularVolume * lengths;
    }

    // True for most cells, which are then finite, far from singular, and left as they are by
    // `reduce`. It takes a tenth of the time.
    __device__ bool is_plainly_reduced() const {
        bool plain = true;
#pragma unroll
        for (int a = 0; a < 3; ++a) {
            const int b = (a + 1) % 3, c = (a + 2) % 3;
            const double aa = dot(rows[a], rows[a]), bb = dot(rows[b], rows[b]),
                         cc = dot(rows[c], rows[c]);
            const double ab = dot(rows[a], rows[b]), ac = dot(rows[a], rows[c]),
                         bc = dot(rows[b], rows[c]);
            plain &= aa > 1e-60 & aa < 1e20 & fabs(bc) <= 0.51 * bb & fabs(bc) <= 0.51 * cc &
                     fabs(ab * cc - ac * bc) <= 0.51 * (bb * cc - bc * bc) &
                     fabs(ac * bb - ab * bc) <= 0.51 * (bb * cc - bc * bc);
        }
        return plain;
    }

    __device__ bool shorten_by_one(int a, int b) {
        const double overlap = dot(rows[a], rows[b]), length = dot(rows[b], rows[b]);
        if (!(fabs(overlap) > 0.51 * length))
            return false;
        const double times = round(overlap / length);
        rows[a] = rows[a] - rows[b] * times;
        steps[a] = steps[a] - steps[b] * times;
        return true;
    }

    __device__ bool shorten_by_two(int a, int b, int c) {
        const double bb = dot(rows[b], rows[b]), cc = dot(rows[c], rows[c]);
        const double ab = dot(rows[a], rows[b]), ac = dot(rows[a], rows[c]);
        const double bc = dot(rows[b], rows[c]), area = bb * cc - bc * bc;
        const double along_b = ab * cc - ac * bc, along_c = ac * bb - ab * bc;
        if (!(fmax(fabs(along_b), fabs(along_c)) > 0.51 * area))
            return false;
        const double times_b = round(along_b / area), times_c = round(along_c / area);
        const Row shorter = rows[a] - rows[b] * times_b - rows[c] * times_c;
        if (!(dot(shorter, shorter) < 0.98 * dot(rows[a], rows[a])))
            return false;
        rows[a] = shorter;
        steps[a] = steps[a] - steps[b] * times_b - steps[c] * times_c;
        return true;
    }

    __device__ void reduce() {
#pragma unroll 1
        for (int round = 0; round < kMaxReductionRounds; ++round) {
            bool changed = false;
#pragma unroll
            for (int a = 0; a < 3; ++a) {
                changed |= shorten_by_one(a, (a + 1) % 3);
                changed |= shorten_by_one(a, (a + 2) % 3);
            }
#pragma unroll
            for (int a = 0; a < 3; ++a) {
                if (!changed)
                    changed = shorten_by_two(a, (a + 1) % 3, (a + 2) % 3);
            }
            if (!changed)
                return;
        }
    }

    // Gives open axes unit rows, at right angles to all others.
    __device__ void complete() {
        if (rank() == 0) {
            rows[0] = {1, 0, 0}, rows[1] = {0, 1, 0}, rows[2] = {0, 0, 1};
            return;
        }
#pragma unroll
        for (int a = 0; a < 3; ++a) {
            const int b = (a + 1) % 3, c = (a + 2) % 3;
            if (rank() == 2 && !periodic[a])
                rows[a] = unit(cross(rows[b], rows[c]));
            if (rank() == 1 && periodic[a]) {
                const Row size = absolute(rows[a]);
                const Row aside = size.x <= size.y && size.x <= size.z ? Row{1, 0, 0}
                                  : size.y <= size.z                   ? Row{0, 1, 0}
                                                                       : Row{0, 0, 1};
                rows[b] = unit(cross(rows[a], aside));
                rows[c] = unit(cross(rows[a], rows[b]));
            }
        }
    }
};

// Checks and reduces a basis. Most cells never get here.
__device__ inline FaultKind make_reduced(Basis& basis, bool invalid) {
    bool large = false, tiny = false;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        large |= basis.periodic[a] && max_abs(basis.rows[a]) > MAX_CELL_LENGTH;
        tiny |= basis.periodic[a] && max_abs(basis.rows[a]) < 1 / MAX_CELL_LENGTH;
    }
    if (invalid)
        return FaultKind::InvalidCell;
    if (large)
        return FaultKind::CellTooLarge;
    if (tiny)
        return FaultKind::TooManyImages;
    if (basis.is_singular())
        return FaultKind::InvalidCell;
    basis.reduce();
    basis.complete();
    return kSound;
}

__device__ inline void lay_image_box(const Input& input, Basis basis, Grid& grid) {
#pragma unroll
    for (int a = 0; a < 3; ++a)
        basis.rows[a] = grid.periodic[a] ? grid.cell[a] * input.per_cutoff : basis.rows[a];
    ImageBox& box = grid.box;
    int widest = 3;
    box.count = 1;
    Vec<float> extent = {};
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        const Row dual = basis.dual(a);
        const Vec<float> step = basis.rows[a].as<float>();
        box.step[a] = {bounded(step.x), bounded(step.y), bounded(step.z)};
        extent = extent + absolute(box.step[a]);
        box.to_fraction[a] = dual * input.per_cutoff;
        const float span = (float(kBinWidth) + 2 * grid.wrap_error) * sqrtf(float(dot(dual, dual)));
        box.size[a] = grid.periodic[a] ? int(fminf(2 * span, kMostBoxImages)) + 1 : 0;
        box.count *= max(box.size[a], 1), widest = max(widest, box.size[a]);
    }
    box.count = widest > kMostBoxImages ? ~0u : box.count;
    box.error = max_abs(extent) * 0x1p-22f * (2 + 4 * widest) + grid.wrap_error;
}

__device__ inline void lay_spacing(double largest, int rank, Grid& grid) {
    double per_height[3], product = 1;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        per_height[a] = grid.periodic[a] ? sqrt(dot(grid.to_grid[a], grid.to_grid[a])) : 0;
        product *= grid.periodic[a] ? per_height[a] : 1;
    }
    const auto [x, y, z] = per_height;
    const double middle = fmax(fmin(x, y), fmin(fmax(x, y), z));
    const double mean = rank == 3 ? cbrt(product) : rank == 2 ? sqrt(product) : product;
    grid.spacing = {{x, y, z},
                    {1 / fmax(x, fmax(y, z)), 1 / middle},
                    rank == 0 ? INFINITY : 1 / mean,
                    largest * 0x1p-29};
}

// Fills in a grid whose `cell` and `periodic` are set, from its reduced basis.
__device__ inline FaultKind lay_axes(const Input& input, const Basis& basis, bool may_be_direct,
                                     Grid& grid) {
    const double per_width = input.per_cutoff;
    const Row duals[3] = {basis.dual(0), basis.dual(1), basis.dual(2)};
    const double squares[3] = {dot(duals[0], duals[0]), dot(duals[1], duals[1]),
                               dot(duals[2], duals[2])};
    const double heights[3] = {rsqrt(squares[0]), rsqrt(squares[1]), rsqrt(squares[2])};
    double images = 1, bin_count = 1;
    int widest = 1;
    Row furthest = {0, 0, 0};
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        // The conversions saturate.
        const unsigned narrow = max(__double2uint_rz(heights[a] * (1 / kBinWidth)), 1);
        const unsigned most = input.format == Format::Bins ? kMaxNarrowBins : kMaxBins;
        const int bins = min(max(min(narrow, kMaxNarrowBins), narrow / 2), most);
        const bool is_thin = basis.periodic[a] && bins == 1 && !wants_nearest(input);
        const int laps = __double2int_ru(kBinWidth * squares[a] * heights[a]);
        const int reach = grid.reach[a] = is_thin ? min(laps, 2 * int(MAX_IMAGE_SHIFT)) : 1;
        grid.bins[a] = basis.periodic[a] ? bins : 0;
        bin_count *= basis.periodic[a] ? bins : 0x1p32;
        images *= 2 * reach + 1;
        widest = max(widest, reach);
        furthest = furthest + absolute(basis.steps[a]) * double(reach);
        grid.to_grid[a] = duals[a] * (basis.periodic[a] ? per_width : per_width * (1 / kBinWidth));
        grid.unimodular[a] = basis.steps[a];
    }
    if (images > MAX_IMAGES || widest > MAX_IMAGE_SHIFT)
        return FaultKind::TooManyImages;
    if (!(max_abs(furthest) <= MAX_IMAGE_SHIFT))
        return FaultKind::CellTooSkewed;
#pragma unroll
    for (int a = 0; a < 3; ++a)
        grid.image[a] = pack_shift(basis.steps[a].as<int>());
    grid.bin_count = __double2uint_rz(bin_count);
    const double largest =
        max_abs(Row{max_abs(grid.cell[0]), max_abs(grid.cell[1]), max_abs(grid.cell[2])});
    grid.wrap_error = bounded(largest * input.per_cutoff) * 0x1p-29f;
    if (rarely(uses_tree(input)))
        lay_spacing(largest, basis.rank(), grid);
    if (may_be_direct)
        lay_image_box(input, basis, grid);
    return kSound;
}

// The usual cells each have their own copy of the code, most of which the compiler then works out.
__device__ inline FaultKind lay_grid(const Input& input, bool may_be_direct, Grid& grid) {
    Basis basis;
#pragma unroll
    for (int a = 0; a < 3; ++a)
        basis.rows[a] = grid.cell[a] * input.per_cutoff, basis.steps[a] = axis_row(a),
        basis.periodic[a] = true;
    if (basis.is_plainly_reduced())
        return lay_axes(input, basis, may_be_direct, grid);
    bool invalid = false;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        basis.periodic[a] = grid.periodic[a],
        basis.steps[a] = axis_row(a) * double(grid.periodic[a]);
        invalid |= grid.periodic[a] && (!is_finite(grid.cell[a]) || max_abs(grid.cell[a]) == 0);
    }
    const FaultKind fault = make_reduced(basis, invalid);
    return fault != kSound ? fault : lay_axes(input, basis, may_be_direct, grid);
}

__device__ inline Grid open_grid(const Input& input) {
    Grid grid = {};
    Basis basis = {};
    basis.complete();
    lay_axes(input, basis, false, grid);
    return grid;
}

// A grid in shared memory is laid in place, which takes far fewer registers.
__device__ inline void make_grid(const Input& input, int system, bool may_be_direct, Grid& grid) {
    if (!may_have_lattice(input))
        return void(grid = open_grid(input));
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        const int64_t pbc_row = input.pbc_per_system ? 3 * int64_t{system} + a : a;
        const int64_t cell_row = input.cell_per_system ? 3 * int64_t{system} + a : a;
        grid.periodic[a] = input.tensors.pbc ? input.tensors.pbc[pbc_row] : input.host_pbc[a];
        const Row row =
            !input.tensors.cell
                ? Row{input.host_cell[a][0], input.host_cell[a][1], input.host_cell[a][2]}
            : input.cells_f64 ? load_row<double>(input.tensors.cell, cell_row)
                              : load_row<float>(input.tensors.cell, cell_row).as<double>();
        grid.cell[a] = grid.periodic[a] ? row : Row{}, grid.bins[a] = 0;
    }
    grid.fault = lay_grid(input, may_be_direct, grid);
}

__device__ inline Grid make_grid(const Input& input, int system, bool may_be_direct) {
    Grid grid = {};
    make_grid(input, system, may_be_direct, grid);
    return grid;
}

} // namespace tchn
