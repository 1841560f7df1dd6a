// Decides whether kept bins still serve, and brings their atoms up to date. The twin of
// `src/geometry/skin.rs`, which explains the test.
#pragma once

#include "cuda/index/binning.cuh"

namespace tchn {

// Further out, a fresh binning decides, and applies the limit on distance.
constexpr double kMaxKeptLaps = 1 << 17;

// Stretches each kept grid onto its system's present cell.
template <typename T>
__global__ void __launch_bounds__(kBinningThreads) refit_grids(Input input, Workspace<T> work) {
    await_previous_kernel();
    const unsigned system = binning_thread();
    if (system >= input.grids || !work.counters->bins_hold)
        return;
    const Grid fresh = make_grid(input, system, work.table_size);
    Grid& grid = work.grids[system];
    // A faulty cell matters only once an atom is in it, which `refresh_atoms` sees.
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
    grid.length = fresh.length;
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
    if (!holds)
        grid.fault = FaultKind::InvalidCell;
}

// False if the atom has strayed too far from `bin`; otherwise sets the wrap that keeps it there.
__device__ inline bool follow(const Grid& grid, Bin bin, Row position, Shift& packed_wrap) {
    Row wrap = {0, 0, 0};
    bool holds = true;
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        const double along = dot(position, grid.to_grid[a]) * (grid.periodic[a] ? grid.bins[a] : 1);
        const double from_middle = along - (bin.along[a] + 0.5);
        const double laps = round(from_middle / grid.bins[a]);
        holds &= fabs(from_middle - laps * grid.bins[a]) <= 0.5 + grid.leeway[a] &&
                 fabs(laps) <= kMaxKeptLaps;
        wrap = wrap + grid.unimodular[a] * laps;
    }
    if (!holds || !(max_abs(wrap) <= kMaxKeptLaps))
        return false;
    packed_wrap = pack_shift(wrap.as<int>());
    return true;
}

template <typename T>
__global__ void __launch_bounds__(kBinningThreads) refresh_atoms(Input input, Workspace<T> work) {
    await_previous_kernel();
    const int at = binning_thread();
    if (at >= input.atoms || !work.counters->bins_hold)
        return;
    BinnedAtom<T> binned = work.atoms[at];
    const int atom = binned.point.atom;
    const int64_t system = input.tensors.batch ? work.systems[atom] : 0;
    const Grid& grid = work.grid_of(input, system);
    binned.point.position = load_row<T>(input.tensors.positions, atom);
    const Row position = binned.point.position.template as<double>();
    if (system_of(input, atom) == system && grid.fault == kSound &&
        follow(grid, Bin::from_key(binned.key), position, binned.wrap)) {
        work.atoms[at] = binned;
    } else {
        work.counters->bins_hold = false;
    }
}

} // namespace tchn
