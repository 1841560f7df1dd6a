// Builds the tree, and finds the faults of the queries.
#include <cub/device/device_merge_sort.cuh>

#include "cuda/core/bisect.cuh"
#include "cuda/index/systems.cuh"
#include "cuda/index/tree.cuh"

namespace tchn {
namespace {

// Each system keeps its range, with its inactive atoms last.
template <typename T>
__device__ CurvePoint<T> curve_point(const Input& input, const Workspace<T>& work, int atom,
                                     const Bounds<float>& bounds) {
    const Row position = load_row<T>(input.tensors.positions, atom).template as<double>();
    const unsigned group = 2 * work.extent_at(input, atom).first;
    const Grid& grid = work.grid_at(input, atom);
    Place place;
    if (!is_active(input, atom) ||
        !place_atom(input, grid, work.counters->tally.gravest, atom, position, 0, place))
        return {0, group + 1, {}, atom};
    if (input.tensors.radii) {
        Count& largest = work.counters->zeroed.largest_radius;
        if (const Count own = bits_of(fabs(input.tensors.radii[atom])); own > largest)
            atomicMax(&largest, own);
    }
    const TreePlace placed(input, grid, position);
    const Vec<T> at = placed.at.as<T>() + Vec<T>{};
    return {hilbert_index(at.template as<float>(), bounds), group, is_finite(at) ? at : Vec<T>{},
            work.keep_wrap(atom, placed.wrap)};
}

// The points of a query's system.
template <typename T>
__device__ Range place_query(const Input& input, const Workspace<T>& work, int query) {
    Gravest& gravest = work.counters->tally.gravest;
    if (!has_valid_batch(input, input.query_batch, query))
        return gravest.report(FaultKind::InvalidQueryBatch, query), Range{};
    const Row position = load_row<T>(input.queries, query).template as<double>();
    if (!is_finite(position))
        return gravest.report(FaultKind::NonFiniteQuery, query), Range{};
    const int64_t system = system_of(input.query_batch, query), *batch = input.tensors.batch;
    const int first =
        !batch ? 0
               : partition_point(0, input.atoms, [&](int atom) { return batch[atom] < system; });
    if (first == input.atoms || system_of(batch, first) != system)
        return {};
    const Grid& grid = work.grid_at(input, first);
    if (grid.fault == kSound && locate(grid, position, 0).too_far)
        gravest.report(FaultKind::QueryTooFar, query);
    return work.extent_at(input, first).atoms();
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    place_on_curve(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work,
                   CurvePoint<T>* points) {
    const Input& input = search.input;
    const unsigned own = grid_thread();
    // The library's sort runs in any case, and needs numbers that compare.
    const bool runs = begins(search);
    const Count note = runs ? read_notes(input, work) : 0;
    const bool is_placed = note >= kSomeAreBinned || (runs && !work.extents);
    Bounds<float> bounds = Bounds<float>::empty();
    for (unsigned block = lane_id(); runs && block < work.preparing_blocks; block += kWarp)
        bounds.widen(work.counters->bounds[block]);
    bounds.join_warp();
    if (own < input.atoms)
        points[own] = is_placed ? curve_point(input, work, own, bounds) : CurvePoint<T>{};
    if (own < input.query_count && is_placed)
        work.query_systems[own] = place_query(input, work, own);
    hash_exclusions(input, work, note);
}

// Sorts few points in one launch: a warp counts those of its point's system that come before it.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    rank_on_curve(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work,
                  const CurvePoint<T>* points) {
    const unsigned own = grid_thread() / kWarp;
    if (!begins(search) || own >= search.input.atoms)
        return;
    const CurvePoint<T> point = points[own];
    // After a fault the extents may be anything.
    const Range system = work.counters->tally.gravest.fault == kNoFault
                             ? work.extent_at(search.input, own).atoms()
                             : Range{0, unsigned(search.input.atoms)};
    unsigned before = 0;
#pragma unroll 4
    for (unsigned at = system.first + lane_id(); at < system.first + system.count; at += kWarp) {
        const CurvePoint<T> other = points[at];
        before += at < own ? !(point < other) : other < point;
    }
    if (before = warp_sum(before); lane_id() == 0)
        work.curve[system.first + before] = point;
}

// A warp encloses what its lanes hold, for a level's node with the warp's number.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    enclose(const __grid_constant__ Search search, const __grid_constant__ Workspace<T> work,
            int level) {
    const Input& input = search.input;
    const unsigned own = grid_thread(), last = (input.atoms - 1) >> kLevelBits * level;
    if (!begins(search) || own - lane_id() > last)
        return;
    Box<T> box = {Bounds<T>::empty(), INT32_MAX};
    if (level == 0) {
        const CurvePoint<T> point = own <= last ? work.curve[own] : CurvePoint<T>{0, 1};
        work.sites[own] = {point.at, int(point.group)};
        if (point.group % 2 == 0)
            box = {{point.at, point.at}, point.atom & ~kWrapped};
    } else if (own <= last) {
        box = work.boxes[level - 1][own];
    }
    box.join_warp();
    box.first_atom = warp_min(box.first_atom);
    if (lane_id() == 0)
        work.boxes[level][own / kWarp] = box;
}

struct AlongCurve {
    template <typename T>
    __device__ bool operator()(const CurvePoint<T>& one, const CurvePoint<T>& two) const {
        return one < two;
    }
};

} // namespace

template <typename T>
void build_tree(const Search& search, const Workspace<T>& work, Launcher& launch) {
    const Input& input = search.input;
    const int threads = std::max({input.atoms, input.query_count, input.exclusion_count / 8});
    const bool ranks = input.atoms <= kMostRanked;
    CurvePoint<T>* points = ranks ? reinterpret_cast<CurvePoint<T>*>(work.sites) : work.curve;
    launch(place_on_curve<T>, blocks_for(threads, kBlockThreads), kBlockThreads, search, work,
           points);
    if (ranks) {
        launch(rank_on_curve<T>, blocks_for(input.atoms, kBlockWarps), kBlockThreads, search, work,
               points);
    } else {
        launch.library([&](cudaStream_t stream) {
            size_t bytes = curve_sort_bytes<T>(input.atoms);
            // Stable, so that atoms in one place keep their order, by which ties are settled.
            return cub::DeviceMergeSort::StableSortKeys(work.sites, bytes, work.curve, input.atoms,
                                                        AlongCurve{}, stream);
        });
    }
    for (int level = 0; level <= top_level(0, input.atoms - 1); ++level)
        launch(enclose<T>, blocks_for(((input.atoms - 1) >> kLevelBits * level) + 1, kBlockThreads),
               kBlockThreads, search, work, level);
}

template void build_tree(const Search&, const Workspace<float>&, Launcher&);
template void build_tree(const Search&, const Workspace<double>&, Launcher&);

} // namespace tchn
