// Checks a cell and lays a grid of bins over it. The twin of `src/geometry/lattice.rs`, which
// explains the method: a capacity forbids reading the cell on the host.
#pragma once

#include "abi/kernels.h"
#include "cuda/core/tuning.cuh"
#include "cuda/core/vector.cuh"

namespace tchn {

using Row = Vec<double>;

constexpr int kMaxBins = 1 << kDigitBits;
constexpr double kBinWidth = 1.0 + 1.0 / 4096; // in cutoffs
constexpr double kSingularVolume = 1e-14;
constexpr int kMaxReductionRounds = 64;
constexpr FaultKind kSound = {};

struct alignas(16) Grid {
    Row cell[3];       // as given, with non-periodic rows zeroed
    Row to_grid[3];    // position -> fraction of the reduced cell, or bins along an open axis
    Row unimodular[3]; // reduced cell = unimodular @ cell
    Shift image[3];    // the rows of `unimodular`, packed
    double leeway[3];  // how many bins an atom may stray from a kept bin
    float span[3];     // the bin width asked for, as a fraction of the reduced cell
    float length;      // the largest entry of `cell`, in cutoffs
    int bins[3];
    int reach[3];
    bool periodic[3];
    bool dense; // every bin has a slot of its own in the table
    FaultKind fault;
};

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
            plain &= aa > 1e-20 & aa < 1e20 & fabs(bc) <= 0.51 * bb & fabs(bc) <= 0.51 * cc &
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
__device__ __noinline__ inline FaultKind make_reduced(Basis& basis, bool invalid) {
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

// Sparse bins waste warps. Below the lower bound the box is likely a vacuum around a cluster.
__device__ inline float sparse_bin_scale(const Input& input, const Basis& basis,
                                         const Row (&duals)[3]) {
    if (input.tensors.batch || input.keeps_bins || input.format == Format::Bins || basis.rank() < 3)
        return 1;
    float occupancy = input.atoms;
#pragma unroll
    for (int a = 0; a < 3; ++a)
        occupancy *= fminf(__fsqrt_rn(float(dot(duals[a], duals[a]))), 1);
    if (!(occupancy > 0.05f && occupancy < kLeastOccupancy))
        return 1;
    return __powf(fmaxf(occupancy / (1.5f * kLeastOccupancy), 0.25f), 1.0f / 3);
}

// Fills in a grid whose `cell` and `periodic` are set.
__device__ inline FaultKind lay_grid(const Input& input, Grid& grid) {
    const double per_width = input.per_bin_width;
    Basis basis;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        const Row axis = {double(a == 0), double(a == 1), double(a == 2)};
        basis.periodic[a] = grid.periodic[a];
        basis.rows[a] = grid.cell[a] * per_width;
        basis.steps[a] = axis * double(grid.periodic[a]);
        grid.to_grid[a] = axis * (per_width * (1 / kBinWidth));
        grid.bins[a] = kMaxBins, grid.reach[a] = 1;
    }
    if (basis.rank() == 0)
        return kSound;
    if (!basis.is_plainly_reduced()) {
        bool invalid = false;
#pragma unroll
        for (int a = 0; a < 3; ++a) {
            invalid |= grid.periodic[a] && (!is_finite(grid.cell[a]) || max_abs(grid.cell[a]) == 0);
        }
        // A copy, so that the usual path keeps its basis in registers.
        Basis reduced = basis;
        if (const FaultKind fault = make_reduced(reduced, invalid); fault != kSound)
            return fault;
        basis = reduced;
    }

    const Row duals[3] = {basis.dual(0), basis.dual(1), basis.dual(2)};
    const float scale = sparse_bin_scale(input, basis, duals);
    double images = 1, widest = 1;
    Row furthest = {0, 0, 0};
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        double reach = 1;
        if (grid.periodic[a]) {
            const double square = dot(duals[a], duals[a]), height = rsqrt(square);
            const double bin_fraction = kBinWidth * square * height;
            grid.bins[a] = max(min(int(height * (scale * (1 / kBinWidth))), kMaxBins), 1);
            grid.reach[a] = grid.bins[a] > 1 ? 1 : int(reach = ceil(bin_fraction));
            grid.span[a] = float(bin_fraction);
        }
        images *= 2 * reach + 1;
        widest = fmax(widest, reach);
        furthest = furthest + absolute(basis.steps[a]) * reach;
        grid.to_grid[a] = duals[a] * (grid.periodic[a] ? per_width : per_width * (1 / kBinWidth));
        grid.unimodular[a] = basis.steps[a];
        grid.length = fmaxf(grid.length, float(max_abs(grid.cell[a]) * input.per_cutoff));
    }
    if (!(images <= MAX_IMAGES) || widest > MAX_IMAGE_SHIFT)
        return FaultKind::TooManyImages;
    if (!(max_abs(furthest) <= MAX_IMAGE_SHIFT))
        return FaultKind::CellTooSkewed;
#pragma unroll
    for (int a = 0; a < 3; ++a)
        grid.image[a] = pack_shift(basis.steps[a].as<int>());
    return kSound;
}

__device__ inline Grid make_grid(const Input& input, int system, unsigned table_size) {
    Grid grid = {};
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
        if (grid.periodic[a])
            grid.cell[a] = row;
    }
    grid.fault = lay_grid(input, grid);
    grid.dense =
        !input.tensors.batch && double(grid.bins[0]) * grid.bins[1] * grid.bins[2] <= table_size;
    return grid;
}

} // namespace tchn
