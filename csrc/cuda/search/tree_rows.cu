// The rows of a search through the tree: for the nearest, or from a second set. A warp takes a few
// queries in turn. Atoms come in the tree's order, so that each is close to the one before.
#include "cuda/search/nearest.cuh"
#include "cuda/search/sequence.cuh"

namespace tchn {
namespace {

// What a warp keeps from one query to the next.
template <typename T>
struct Queries {
    const Input& input;
    const Workspace<T>& work;
    Meter meter;
    unsigned room;
    // This lane's query. Its system is empty if it has no pairs to look for.
    int row = 0;
    Range system = {};
    bool exists = false;
    T guess = INFINITY;

    __device__ Queries(const Search& search, const Workspace<T>& work, unsigned room, bool counts)
        : input(search.input), work(work), meter{input, *work.counters, counts}, room(room) {
        const unsigned tile = grid_thread() / kWarp;
        if (tile >= work.tiles || lane_id() >= work.tile(input, tile).count)
            return;
        const unsigned own = tile * work.tile_size + lane_id();
        exists = true, row = input.queries ? own : work.curve[own].atom & ~kWrapped;
        if (input.options.max_neighbors != 0 && is_centre(input, row))
            system = input.queries ? work.query_systems[own] : work.extent_at(input, own).atoms();
    }

    // Calls `take(lane, finder)` for the query of each of `lanes`.
    template <typename Take>
    __device__ void each(unsigned lanes, Take take) {
        extern __shared__ Quad held_by_warps[];
        __shared__ struct {
            WalkMemory walk;
            Query<T> queries[kTreeTile];
            Ladder<T> ladders[kTreeTile];
        } memories[kTreeWarps];
        const unsigned warp = warp_in_block();
        auto& memory = memories[warp];
        if (lanes >> lane_id() & 1) {
            memory.queries[lane_id()] =
                Query<T>::of(input, work.grid_of_row(input, row), centre_of<T>(input, row), system);
            memory.ladders[lane_id()] = Ladder<T>::of(input, work, memory.queries[lane_id()]);
        }
        __syncwarp();
#pragma unroll 1
        for (; lanes != 0 && !meter.stopped; lanes &= lanes - 1) {
            const int lane = __ffs(lanes) - 1;
            TreeWalker<T> walker = {input, work, meter, memory.walk, memory.queries[lane]};
            NearestFinder<T> finder = {
                walker,
                memory.ladders[lane],
                {reinterpret_cast<Ranked<T>*>(held_by_warps) + warp * room, room}};
            __syncwarp();
            take(lane, finder);
        }
    }
};

// Most atoms find enough within the cutoff among the few beside them on the curve.
template <typename T>
__device__ bool has_enough_beside(const Input& input, const Workspace<T>& work, Range system) {
    const unsigned place = grid_thread() / kWarp * work.tile_size + lane_id();
    const unsigned wanted = input.options.max_neighbors, side = wanted + kWarp;
    const Point<T> own = work.sites[place];
    // The sites are wrapped and rounded.
    const T radius = fmax(0.999 * input.cutoff - 0x1p-20 * max_abs(own.position) -
                              work.grid_at(input, place).spacing.wrap_error,
                          0.0);
    const unsigned end = min(place + side, system.first + system.count);
    unsigned within = 0;
    const auto count = [&](unsigned first, unsigned end) {
#pragma unroll 8
        for (unsigned at = first; at < end; ++at) {
            const Point<T> other = work.sites[at];
            const Vec<T> delta = other.position - own.position;
            within += dot(delta, delta) < radius * radius && other.atom == own.atom;
        }
    };
    count(place, end);
    if (within <= wanted)
        count(max(place, system.first + side) - side, place);
    return within > wanted;
}

template <typename T>
__global__ void __launch_bounds__(kTreeWarps* kWarp, blocks_per_sm<T>(kTreeWarps, kWarpsAt96))
    count_tree_rows(const __grid_constant__ Search search,
                    const __grid_constant__ Workspace<T> work, unsigned room) {
    const Input& input = search.input;
    if (!begins(search) || __any_sync(kAllLanes, work.counters->tally.gravest.fault != kNoFault))
        return;
    Queries<T> queries(search, work, room, true);
    Meter& meter = queries.meter;
    const unsigned wanted = input.options.max_neighbors;
    const bool is_capped = wants_nearest(input) && input.options.tie_tolerance < 0;
    const bool has_enough = is_capped && !input.queries && !input.per_pair && wanted <= 4 * kWarp &&
                            queries.system.count != 0 &&
                            has_enough_beside(input, work, queries.system);
    Count pairs = has_enough ? wanted : 0;
    queries.each(__ballot_sync(kAllLanes, queries.system.count != 0 && !has_enough),
                 [&](int lane, NearestFinder<T>& finder) {
                     Count found = 0;
                     const auto count_within = [&](Ranked<T> bound) {
                         found = 0, finder.walker.is_tight = !is_capped;
                         finder.walker.walk(bound, [&](bool is_hit, Ranked<T>) {
                             found += __popc(__ballot_sync(kAllLanes, is_hit));
                             if (!is_capped)
                                 meter.own += is_hit, meter.examined -= is_hit;
                             return !is_capped || found < wanted;
                         });
                         return found >= wanted;
                     };
                     Ranked<T> bound = finder.whole_reach();
                     if (wants_nearest(input) && !is_capped) {
                         bound = finder.bound_of(wanted, queries.guess);
                         queries.guess = finder.next_guess(bound), bound = finder.with_ties(bound);
                     }
                     if (is_capped) {
                         finder.widen(INFINITY, [&](T radius) {
                             return count_within(Ranked<T>::through(bits_of(radius)));
                         });
                     } else if (!meter.stopped && finder.may_reach(from_bits(bound.distance))) {
                         count_within(bound);
                     }
                     if (lane_id() == lane)
                         pairs = is_capped ? min(found, Count{wanted}) : found;
                     meter.look();
                 });
    if (queries.exists)
        work.ends[queries.row] = pairs;
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    sum_tree_rows(const __grid_constant__ Search search,
                  const __grid_constant__ Workspace<T> work) {
    if (!begins(search))
        return;
    if (work.counters->tally.gravest.fault == kNoFault)
        finish_counts(search, work);
    if (search.pass == Pass::Count) {
        grid_barrier();
        announce(search, final_tally(work));
    }
}

// A row is its query's so many nearest, whatever decided its length.
template <typename T>
__global__ void __launch_bounds__(kTreeWarps* kWarp, blocks_per_sm<T>(kTreeWarps, kWarpsAt96))
    write_tree_rows(const __grid_constant__ Search search,
                    const __grid_constant__ Workspace<T> work, unsigned room) {
    __shared__ Turntable<T> turntables[kTreeWarps];
    const Input& input = search.input;
    if (!begins(search))
        return;
    Turntable<T>& turntable = turntables[warp_in_block()];
    const Report report = announce(search, final_tally(work));
    fill_rest(search, turntable, report);
    if (report.fault != 0)
        return;
    Queries<T> queries(search, work, room, false);
    const Allotment slots = queries.exists ? Allotment::of(work, queries.row) : Allotment{};
    // Slots fit 32 bits, by the limit on pairs.
    const unsigned first = slots.open_row(search, queries.row, queries.exists), pairs = slots.pairs;
    pad_matrix_rows(search, turntable, queries.exists, queries.row, pairs);
    const unsigned place = grid_thread() / kWarp * work.tile_size + lane_id();
    const bool is_left =
        pairs != 0 && !(work.written && work.written[place / kWarp] >> place % kWarp & 1);
    queries.each(__ballot_sync(kAllLanes, is_left), [&](int lane, NearestFinder<T>& finder) {
        const unsigned length = from_lane(pairs, lane);
        const Point<T> from = finder.walker.query.point;
        const bool is_long = length > room / 2;
        Ranked<T> bound = finder.whole_reach();
        if (!is_long || wants_nearest(input))
            bound = finder.bound_of(is_long ? input.options.max_neighbors : length, queries.guess);
        if (wants_nearest(input))
            queries.guess = finder.next_guess(bound);
        if (is_long) {
            LongRow<T> row = {search, work, from.atom, from_lane(first, lane)};
            row.enlist(length);
            finder.walker.is_tight = finder.with_ties(bound).atom == INT32_MAX;
            return finder.walker.walk(finder.with_ties(bound), [&](bool is_hit, Ranked<T> hit) {
                return row.add(is_hit, hit.key()), true;
            });
        }
        finder.held.sort_as_row();
        store_run(search.output, turntable, from_lane(first, lane), length, [&](int at) {
            const Ranked<T> hit = finder.held.hits[at];
            return Slot<T>::of(from, point_of<T>(input, hit.atom), hit.shift,
                               finder.walker.query.grid->cell);
        });
    });
}

template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    sort_tree_rows(const __grid_constant__ Search search,
                   const __grid_constant__ Workspace<T> work) {
    if (begins(search))
        sort_long_rows(search, work);
}

} // namespace

template <typename T>
void Sequence<T>::tree() {
    const Settings& options = input.options;
    const bool is_capped = wants_nearest(input) && options.tie_tolerance < 0;
    // Without a cap, rows are as long as a liquid's.
    const int usual = wants_nearest(input) ? options.max_neighbors : kFewestHeld;
    unsigned room = kFewestHeld;
    while (room < 4 * usual && room < kMostHeld)
        room *= 2;
    const int warps = std::min<int>(kTreeWarps, kMostHeld / room);
    const int64_t blocks = blocks_for(lay_tiles(1, kTreeTile), warps);
    const size_t held_bytes = warps * room * sizeof(Ranked<T>);
    if (search.pass != Pass::Fill) {
        build_tree(search, work, launch);
        launch.shared_bytes = wants_nearest(input) && !is_capped ? held_bytes : 0;
        launch(count_tree_rows<T>, blocks, warps * kWarp, search, work, room);
    }
    count<sum_tree_rows<T>>(over(work.counts / 4));
    if (search.pass == Pass::Count)
        return;
    if (work.written)
        leaf_rows();
    launch.shared_bytes = held_bytes;
    launch(
        write_tree_rows<T>,
        std::max(blocks, std::min<int64_t>(for_padding(warps * kWarp), 8 * search.multiprocessors)),
        warps * kWarp, search, work, room);
    if (input.format != Format::Unordered && !(is_capped && usual <= room / 2))
        together<sort_tree_rows<T>>(blocks_for(search.output.slots, 4 * kRowQueue));
}

template void Sequence<float>::tree();
template void Sequence<double>::tree();

} // namespace tchn
