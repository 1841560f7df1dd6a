// Decides whether kept bins still serve, and brings their atoms up to date. The twin of
// `src/geometry/skin.rs`, which explains the test.
#pragma once

#include "cuda/index/binning.cuh"

namespace tchn {

// Further out, a fresh binning decides, and applies the limit on distance.
constexpr double kMaxKeptLaps = 1 << 17;

// Stretches a kept grid onto its system's present cell.
__device__ inline void refit(const Input& input, int system, Grid& grid) {
    const Grid fresh = make_grid(input, system, false);
    // A faulty cell matters only once an atom is in it.
    if (fresh.fault != kSound || grid.fault != kSound) {
        grid.fault = FaultKind::InvalidCell;
        return;
    }
    Basis basis;
    bool holds = true;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        const Row u = grid.unimodular[a];
        basis.rows[a] =
            (fresh.cell[0] * u.x + fresh.cell[1] * u.y + fresh.cell[2] * u.z) * input.per_bin_width;
        basis.periodic[a] = fresh.periodic[a];
        holds &= grid.periodic[a] == fresh.periodic[a];
    }
    basis.complete();
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        const Row dual = basis.dual(a);
        grid.cell[a] = fresh.cell[a];
        grid.to_grid[a] = dual * (input.per_bin_width * (fresh.periodic[a] ? 1 : 1 / kBinWidth));
        const double per_length = sqrt(dot(grid.to_grid[a], grid.to_grid[a]));
        const double needed =
            kBinWidth * input.cutoff * per_length * (fresh.periodic[a] ? grid.bins[a] : 1);
        grid.leeway[a] = (grid.reach[a] - needed) / 2;
        holds &= grid.leeway[a] >= 0 && fresh.bins[a] <= 2 * grid.bins[a] &&
                 2 * fresh.reach[a] >= grid.reach[a];
    }
    measure(input, basis, grid);
    if (!holds)
        grid.fault = FaultKind::InvalidCell;
}

// False if the atom has strayed too far from its bin; otherwise sets the wrap that keeps it there.
__device__ inline bool follow(const Grid& grid, Row position, Place& place) {
    const int bin[3] = {place.bin.x, place.bin.y, place.bin.z};
    bool holds = true;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        const double bins = grid.periodic[a] ? grid.bins[a] : 1;
        const double from_middle = dot(position, grid.to_grid[a]) * bins - (bin[a] + 0.5);
        const double laps = grid.periodic[a] ? round(from_middle / bins) : 0;
        holds &=
            fabs(from_middle - laps * bins) <= 0.5 + grid.leeway[a] && fabs(laps) <= kMaxKeptLaps;
        place.wrap = place.wrap + grid.unimodular[a] * laps;
    }
    return holds && max_abs(place.wrap) <= kMaxKeptLaps;
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    refit_grids(const __grid_constant__ Input input, const __grid_constant__ Workspace<T> work) {
    if (grid_thread() < input.grids && work.counters->bins_hold)
        refit(input, grid_thread(), work.grids[grid_thread()]);
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    refresh_atoms(const __grid_constant__ Input input, const __grid_constant__ Workspace<T> work) {
    await_previous_kernel();
    const unsigned at = grid_thread();
    if (at >= input.atoms || !work.counters->bins_hold)
        return;
    const Point<T> point = point_of<T>(input, work.sites[at].atom & ~kWrapped);
    Place place = {work.homes[at]};
    const bool is_in_place = !work.kept_batch || work.kept_batch[at] == system_of(input, at);
    const Grid* grid = is_in_place ? &work.grid_at(input, at) : nullptr;
    if (grid && grid->fault == kSound &&
        follow(*grid, point.position.template as<double>(), place)) {
        settle(input, work, *grid, Table(input, *grid, work.extent_at(input, at).atoms()), at,
               point, place);
    } else {
        work.counters->bins_hold = false;
    }
}

} // namespace tchn
