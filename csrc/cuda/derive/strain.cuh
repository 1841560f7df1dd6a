// Whether a skin's candidates still include every pair. The twin of `src/geometry/skin.rs`, which
// explains the test.
#pragma once

#include "abi/kernels.h"
#include "cuda/core/vector.cuh"

namespace tchn {

constexpr double kMaxSkinLaps = 1 << 17, kMaxSkinShift = 8 * kMaxSkinLaps, kMaxSkinGrowth = 4;
constexpr double kDistanceRounding = 2e-6, kCoordinateRounding = 1e-12;

struct Matrix {
    Vec<double> rows[3];

    __device__ static Vec<double> axis(int a) {
        return {1.0 * (a == 0), 1.0 * (a == 1), 1.0 * (a == 2)};
    }

    // `vector @ this`, and `this @ vector`.
    __device__ Vec<double> after(Vec<double> vector) const {
        return rows[0] * vector.x + rows[1] * vector.y + rows[2] * vector.z;
    }
    __device__ Vec<double> dots(Vec<double> vector) const {
        return {dot(rows[0], vector), dot(rows[1], vector), dot(rows[2], vector)};
    }

    __device__ bool is_zero(int a) const {
        return rows[a].x == 0 && rows[a].y == 0 && rows[a].z == 0;
    }
};

// The rows of open axes are zero, and those of periodic ones never are.
__device__ inline Matrix present_cell(const Input& input, int64_t system) {
    Matrix cell;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        const int64_t row = 3 * (input.cell_per_system ? system : 0) + a;
        const bool is_periodic =
            input.tensors.pbc ? input.tensors.pbc[3 * (input.pbc_per_system ? system : 0) + a]
                              : input.host_pbc[a];
        cell.rows[a] = !input.tensors.cell ? load_row<double>(input.host_cell, a)
                       : input.cells_f64   ? load_row<double>(input.tensors.cell, row)
                                           : load_row<float>(input.tensors.cell, row).as<double>();
        if (!is_periodic)
            cell.rows[a] = {};
        else if (cell.is_zero(a))
            cell.rows[a].x = NAN;
    }
    return cell;
}

// A system's cell when the candidates were found.
struct EarlierCell {
    Matrix cell, duals;

    __device__ explicit EarlierCell(const Matrix& cell) : cell(cell) {
        Vec<double> gram[3];
#pragma unroll
        for (int a = 0; a < 3; ++a)
            gram[a] = cell.is_zero(a) ? Matrix::axis(a) : cell.dots(cell.rows[a]);
        const double per_volume = 1 / dot(gram[0], cross(gram[1], gram[2]));
#pragma unroll
        for (int a = 0; a < 3; ++a)
            duals.rows[a] = cell.after(cross(gram[(a + 1) % 3], gram[(a + 2) % 3]) * per_volume);
    }
};

class Strain {
    const EarlierCell& then;
    Matrix now, moved;
    double leeway;

    __device__ static double sum(Vec<double> row) {
        return fabs(row.x) + fabs(row.y) + fabs(row.z);
    }

    // What `A` adds to a vector.
    __device__ Vec<double> change(Vec<double> vector) const {
        return moved.after(then.duals.dots(vector));
    }

public:
    __device__ Strain(const EarlierCell& then, const Matrix& now, double cutoff, double reach)
        : then(then), now(now) {
#pragma unroll
        for (int a = 0; a < 3; ++a)
            moved.rows[a] = now.rows[a] - then.cell.rows[a];
        double slack = reach * (1 - kDistanceRounding) - cutoff;
        if (!(moved.is_zero(0) && moved.is_zero(1) && moved.is_zero(2))) {
            Matrix map;
#pragma unroll
            for (int k = 0; k < 3; ++k)
                map.rows[k] = Matrix::axis(k) + change(Matrix::axis(k));
            double least = INFINITY, error = 0;
            bool holds = true;
#pragma unroll
            for (int a = 0; a < 3; ++a) {
                const double disc = sum(map.dots(map.rows[a]));
                least = fmin(least, 2 * dot(map.rows[a], map.rows[a]) - disc);
                error += sum(change(then.cell.rows[a]) - moved.rows[a]);
                holds &= disc <= kMaxSkinGrowth && then.cell.is_zero(a) == now.is_zero(a);
            }
            const double shortest = reach * sqrt(least) * (1 - kDistanceRounding);
            slack = holds ? shortest - cutoff - kMaxSkinShift * error : -1;
        }
        leeway = slack / 2;
    }

    // False if the atom has strayed too far. Otherwise sets how it has been wrapped.
    __device__ bool follow(Vec<double> earlier, Vec<double> position, Vec<double>& wrap) const {
        const double room = leeway - kCoordinateRounding * (max_abs(earlier) + max_abs(position));
        const auto is_near = [&](Vec<double> u) { return room >= 0 && dot(u, u) <= room * room; };
        const Vec<double> fractions = then.duals.dots(earlier);
        const Vec<double> strayed = (position - earlier) - moved.after(fractions);
        if (is_near(strayed))
            return max_abs(fractions) <= kMaxSkinLaps;
        const Vec<double> laps = then.duals.dots(strayed);
        wrap = {round(laps.x), round(laps.y), round(laps.z)};
        return is_near(strayed - now.after(wrap)) &&
               max_abs(fractions) + max_abs(wrap) <= kMaxSkinLaps;
    }
};

} // namespace tchn
