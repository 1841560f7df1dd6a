// Checks a cell, and finds short rows that span its lattice.
#pragma once

#include "abi/kernels.h"
#include "cuda/core/vector.cuh"

namespace tchn {

using Row = Vec<double>;

constexpr double kSingularVolume = 1e-14;
constexpr int kMaxReductionRounds = 64;
constexpr FaultKind kSound = {};

// `shift @ cell`, summed in the order that `kernels.h` promises.
__device__ inline Row lattice_vector(Row shift, const Row* cell) {
    return cell[0] * shift.x + cell[1] * shift.y + cell[2] * shift.z;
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

    // Most cells are plain along every axis. They are then finite, far from singular, and left as
    // they are by `reduce`, which takes ten times as long.
    __device__ bool is_plain_along(int a) const {
        const int b = (a + 1) % 3, c = (a + 2) % 3;
        const double aa = dot(rows[a], rows[a]), bb = dot(rows[b], rows[b]),
                     cc = dot(rows[c], rows[c]);
        const double ab = dot(rows[a], rows[b]), ac = dot(rows[a], rows[c]),
                     bc = dot(rows[b], rows[c]);
        return aa > 1e-60 & aa < 1e20 & fabs(bc) <= 0.51 * bb & fabs(bc) <= 0.51 * cc &
               fabs(ab * cc - ac * bc) <= 0.51 * (bb * cc - bc * bc) &
               fabs(ac * bb - ab * bc) <= 0.51 * (bb * cc - bc * bc);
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

// Checks a cell, whose open rows are zero, and gives its reduced basis. Most cells never get here.
__device__ inline FaultKind reduce_cell(const Row* cell, const bool* periodic, double per_cutoff,
                                        Basis& basis) {
    bool invalid = false, large = false, tiny = false;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        basis.rows[a] = cell[a] * per_cutoff, basis.periodic[a] = periodic[a];
        basis.steps[a] = axis_row(a) * double(periodic[a]);
        invalid |= periodic[a] && (!is_finite(cell[a]) || max_abs(cell[a]) == 0);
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

} // namespace tchn
