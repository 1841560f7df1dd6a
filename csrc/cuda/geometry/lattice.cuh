// Lays a grid of bins over a cell. With `basis.cuh` it is the twin of `src/geometry/lattice.rs`,
// which explains the method: a capacity forbids reading the cell on the host.
#pragma once

#include "cuda/core/warp.cuh"
#include "cuda/geometry/basis.cuh"

namespace tchn {

// Bins along a periodic axis. Past the first limit they are twice as wide, because the rounding of
// a far atom's fraction is then a good part of a bin.
constexpr int kMaxNarrowBins = 1 << 21;
constexpr int kMaxBins = 1 << 30;
constexpr double kBinWidth = 1.0 + 1.0 / 4096; // in cutoffs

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
    bool is_centred; // atoms are wrapped into fractions from -1/2 to 1/2, and not from 0 to 1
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

// `dual` and `step` are those of the reduced basis.
__device__ inline void lay_axis(const Input& input, int a, Row dual, Row step, bool periodic,
                                Grid& grid) {
    const double square = dot(dual, dual), height = rsqrt(square);
    // The conversions saturate.
    const unsigned narrow = max(__double2uint_rz(height * (1 / kBinWidth)), 1);
    const unsigned most = input.format == Format::Bins ? kMaxNarrowBins : kMaxBins;
    const int bins = min(max(min(narrow, kMaxNarrowBins), narrow / 2), most);
    const bool is_thin = periodic && bins == 1 && !wants_nearest(input);
    const int laps = __double2int_ru(kBinWidth * square * height);
    grid.reach[a] = is_thin ? min(laps, 2 * int(MAX_IMAGE_SHIFT)) : 1;
    grid.bins[a] = periodic ? bins : 0;
    grid.to_grid[a] = dual * (periodic ? input.per_cutoff : input.per_cutoff * (1 / kBinWidth));
    grid.unimodular[a] = step, grid.image[a] = pack_shift(step.as<int>());
}

// Once every axis has been laid.
__device__ inline FaultKind join_axes(Grid& grid) {
    double images = 1, bin_count = 1;
    int widest = 1;
    Row furthest = {0, 0, 0};
#pragma unroll
    for (int a = 0; a < 3; ++a) {
        bin_count *= grid.bins[a] != 0 ? grid.bins[a] : 0x1p32;
        images *= 2 * grid.reach[a] + 1;
        widest = max(widest, grid.reach[a]);
        furthest = furthest + absolute(grid.unimodular[a]) * double(grid.reach[a]);
    }
    grid.bin_count = __double2uint_rz(bin_count);
    if (images > MAX_IMAGES || widest > MAX_IMAGE_SHIFT)
        return FaultKind::TooManyImages;
    return max_abs(furthest) <= MAX_IMAGE_SHIFT ? kSound : FaultKind::CellTooSkewed;
}

// `largest` is the cell's largest number.
__device__ inline float wrap_error_of(const Input& input, double largest) {
    return bounded(largest * input.per_cutoff) * 0x1p-29f;
}

// Fills in a grid whose `cell` and `periodic` are set, from its reduced basis.
__device__ inline FaultKind lay_axes(const Input& input, const Basis& basis, bool may_be_direct,
                                     Grid& grid) {
#pragma unroll
    for (int a = 0; a < 3; ++a)
        lay_axis(input, a, basis.dual(a), basis.steps[a], basis.periodic[a], grid);
    if (const FaultKind fault = join_axes(grid); fault != kSound)
        return fault;
    const double largest =
        max_abs(Row{max_abs(grid.cell[0]), max_abs(grid.cell[1]), max_abs(grid.cell[2])});
    grid.wrap_error = wrap_error_of(input, largest);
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
    if (basis.is_plain_along(0) & basis.is_plain_along(1) & basis.is_plain_along(2))
        return lay_axes(input, basis, may_be_direct, grid);
    const FaultKind fault = reduce_cell(grid.cell, grid.periodic, input.per_cutoff, basis);
    return fault != kSound ? fault : lay_axes(input, basis, may_be_direct, grid);
}

__device__ inline Grid open_grid(const Input& input) {
    Grid grid = {};
    Basis basis = {};
    basis.complete();
    lay_axes(input, basis, false, grid);
    return grid;
}

// Sets `cell` and `periodic` for `kAxes` axes from `first` on. All their loads start together.
template <int kAxes>
__device__ inline void read_cell(const Input& input, int64_t system, int first, Row* cell,
                                 bool* periodic) {
    const auto each = [&](auto read) {
#pragma unroll
        for (int k = 0; k < kAxes; ++k)
            read(k, first + k);
    };
    const int64_t row = input.cell_per_system ? 3 * system : 0;
    const uint8_t* pbc = input.tensors.pbc + (input.pbc_per_system ? 3 * system : 0);
    uint8_t flags[kAxes];
    each([&](int k, int a) { flags[k] = input.tensors.pbc ? pbc[a] : input.host_pbc[a]; });
    if (!input.tensors.cell)
        each([&](int k, int a) { cell[k] = load_row<double>(input.host_cell, a); });
    else if (input.cells_f64)
        each([&](int k, int a) { cell[k] = load_row<double>(input.tensors.cell, row + a); });
    else
        each([&](int k, int a) {
            cell[k] = load_row<float>(input.tensors.cell, row + a).as<double>();
        });
    each([&](int k, int) { periodic[k] = flags[k], cell[k] = flags[k] ? cell[k] : Row{}; });
}

__device__ inline Grid make_grid(const Input& input, int system, bool may_be_direct) {
    if (!may_have_lattice(input))
        return open_grid(input);
    Grid grid = {};
    read_cell<3>(input, system, 0, grid.cell, grid.periodic);
    grid.fault = lay_grid(input, may_be_direct, grid);
    return grid;
}

// The grid of a lone system, in shared memory and without `is_centred`, `box` or `spacing`. A whole
// search waits for it, so each axis has a lane. The warp takes part.
__device__ inline void make_shared_grid(const Input& input, Grid& grid) {
    const int a = min(lane_id(), 2);
    const bool stores = lane_id() < 3;
    Row row = {}, step = axis_row(a);
    bool periodic = false;
    if (may_have_lattice(input))
        read_cell<1>(input, 0, a, &row, &periodic);
    if (stores)
        grid.cell[a] = row, grid.periodic[a] = periodic;
    __syncwarp();
    // Each lane has its own axis first.
    const auto turned = [&](Row own) {
        return Basis{{own, from_lane(own, (a + 1) % 3), from_lane(own, (a + 2) % 3)}};
    };
    Basis basis = turned(may_have_lattice(input) ? row * input.per_cutoff : step);
    FaultKind fault = kSound;
    if (rarely(!__all_sync(kAllLanes, basis.is_plain_along(0)))) {
        fault = reduce_cell(grid.cell, grid.periodic, input.per_cutoff, basis);
        const auto own = [&](const Row* rows) {
            const Row x = rows[0], y = rows[1], z = rows[2];
            return a == 0 ? Row{x} : a == 1 ? Row{y} : Row{z};
        };
        step = own(basis.steps), basis = turned(own(basis.rows));
    }
    if (stores)
        lay_axis(input, a, basis.dual(0), periodic ? step : Row{}, periodic, grid);
    const float wrap_error = warp_max(wrap_error_of(input, max_abs(row)));
    __syncwarp();
    if (lane_id() == 0) {
        const FaultKind of_axes = join_axes(grid);
        grid.fault = fault != kSound ? fault : of_axes, grid.wrap_error = wrap_error;
    }
}

} // namespace tchn
