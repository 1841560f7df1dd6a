// A warp takes one query down the tree, nearest boxes first. The query is any point: an atom of the
// tree, or one of a second set.
#pragma once

#include "cuda/index/tree.cuh"
#include "cuda/search/counting.cuh"
#include "cuda/search/held.cuh"

namespace tchn {

// The laps of the reduced cell that can bring an atom within a radius.
struct ImageRange {
    Vec<int> low;
    Vec<unsigned> size;

    ImageRange() = default;

    __device__ ImageRange(const Spacing& spacing, Row fractions, double radius) {
        const Row reach = spacing.per_height * (radius * kBinWidth + spacing.wrap_error);
        const auto along = [](double own, double reach, int& low, unsigned& size) {
            const double width = reach + kCellMargin + 0x1p-20;
            low = ceil(own - 1 - width), size = int(floor(own + width)) - low + 1;
            if (reach == 0)
                low = 0, size = 1;
        };
        along(fractions.x, reach.x, low.x, size.x);
        along(fractions.y, reach.y, low.y, size.y);
        along(fractions.z, reach.z, low.z, size.z);
    }

    __device__ unsigned count() const { return size.x * size.y * size.z; }

    __device__ bool has(Vec<int> laps) const {
        const Vec<unsigned> past = (laps - low).as<unsigned>();
        return past.x < size.x && past.y < size.y && past.z < size.z;
    }

    __device__ Shift at(const Grid& grid, unsigned number) const {
        const unsigned line = number / size.z, plane = line / size.y;
        return (low.x + int(plane)) * grid.image[0] +
               (low.y + int(line - plane * size.y)) * grid.image[1] +
               (low.z + int(number - line * size.z)) * grid.image[2];
    }
};

// The fault of a radius that passes the limits on images, if any.
__device__ inline FaultKind images_fault(const Grid& grid, double radius) {
    const Row spans = grid.spacing.per_height * (radius * kBinWidth);
    const Row reach = {ceil(spans.x), ceil(spans.y), ceil(spans.z)};
    if (!((2 * reach.x + 1) * (2 * reach.y + 1) * (2 * reach.z + 1) <= MAX_IMAGES) ||
        max_abs(reach) > MAX_IMAGE_SHIFT)
        return FaultKind::TooManyImages;
    const Row furthest = absolute(grid.unimodular[0]) * reach.x +
                         absolute(grid.unimodular[1]) * reach.y +
                         absolute(grid.unimodular[2]) * reach.z;
    return max_abs(furthest) > MAX_IMAGE_SHIFT ? FaultKind::CellTooSkewed : kSound;
}

template <typename T>
constexpr T kRounding = sizeof(T) == 4 ? 0x1p-20 : 0x1p-49;

template <typename T>
__device__ inline T square_of(Vec<T> a) {
    return fma(a.x, a.x, fma(a.y, a.y, a.z * a.z));
}

// Half of what wrapping can do to a distance of up to `radius`, from a point whose coordinates are
// up to `size`. Without a lattice the tree's positions are exact.
template <typename T>
__device__ inline T tree_slack(T size, T radius, T wrap_error) {
    return wrap_error == 0 ? 0 : (size + radius) * kRounding<T> + wrap_error;
}

// What a walk needs to know of its query. A warp works it out for several at once.
template <typename T>
struct Query {
    Point<T> point;
    Vec<T> at;   // in the tree
    T clearance; // within which it meets no other image of the tree
    T slack;     // bounds what wrapping does to a distance, apart from the float type's rounding
    Range system;
    Shift wrap;
    const Grid* grid;

    __device__ static Query of(const Input& input, const Grid& grid, Point<T> point, Range system) {
        const TreePlace place(input, grid, point.position.template as<double>());
        const Spacing& spacing = grid.spacing;
        const auto to_face = [](double fraction, double per_height) {
            return per_height == 0 ? INFINITY
                                   : (0.5 - 2 * kCellMargin - fabs(fraction - 0.5)) / per_height;
        };
        const double clearance = fmin(to_face(place.fractions.x, spacing.per_height.x),
                                      fmin(to_face(place.fractions.y, spacing.per_height.y),
                                           to_face(place.fractions.z, spacing.per_height.z)));
        return {point,  place.at.as<T>(), T(clearance), T(spacing.wrap_error),
                system, place.wrap,       &grid};
    }
};

// A warp's shared memory.
struct WalkMemory {
    unsigned pending[kTreeLevels][kWarp]; // for each level, how far the unopened nodes are
    unsigned near[3 * kWarp];             // places that the exact test has yet to see
};

template <typename T>
struct TreeWalker {
    static constexpr unsigned kOpened = ~0u;

    const Input& input;
    const Workspace<T>& work;
    Meter& meter;
    WalkMemory& memory;
    const Query<T>& query;
    // Only hits up to this one count. `take` may lower it.
    Ranked<T> bound;
    // The bound is unlikely to fall, so the order of the nodes does not matter.
    bool is_tight = false;
    bool is_done;
    unsigned rounds = 0; // of exact tests

    // `take(is_hit, hit)` comes for the whole warp, and returns whether the walk goes on.
    template <typename Take>
    __device__ void walk(Ranked<T> last, Take take) {
        bound = last, is_done = false;
        // Small systems are tested whole, several images at a time.
        const int lane_bits = min(32 - __clz(query.system.count - 1), kLevelBits);
        const bool is_small = query.system.count <= kWarp;
        // The home image comes first, since it lowers the bound most.
        ImageRange images = {};
        unsigned count = 1;
#pragma unroll 1
        for (int first = is_small ? 0 : -1; first < int(count) && !is_done;
             first += kWarp >> lane_bits) {
            if (first == 0 && !(from_bits(bound.distance) < query.clearance)) {
                const TreePlace place(input, *query.grid,
                                      query.point.position.template as<double>());
                images = {query.grid->spacing, place.fractions, from_bits(bound.distance)};
                count = images.count();
            }
            const unsigned number = first + (lane_id() >> lane_bits);
            const Shift image = first < 0 || count == 1 ? 0 : images.at(*query.grid, number);
            if (is_small) {
                const unsigned own = lane_id() & low_bits(lane_bits);
                const unsigned place = query.system.first + min(own, query.system.count - 1);
                test(place,
                     number < count && own < query.system.count && work.curve[place].group % 2 == 0,
                     image, take);
            } else if (first < 0 || image != 0) {
                descend(image, take);
            }
            if (first % kWarp == 0 && first != 0)
                meter.look(), is_done |= meter.stopped;
        }
    }

private:
    template <typename Take>
    __device__ void test(unsigned place, bool exists, Shift image, Take take) {
        Site<T> site = work.unwrap({{}, work.curve[place].atom});
        site.point = point_of<T>(input, site.point.atom);
        const Shift shift = image + query.wrap - site.wrap;
        const Row* cell = query.grid->cell;
        const Vec<T> delta = pair_delta(query.point.position, site.point.position, shift, cell);
        const T square = dot(delta, delta);
        const Ranked<T> hit = {shift, site.point.atom, bits_of(sqrt(square))};
        bool is_hit = exists && square < T(input.threshold) && !(bound < hit);
        if (!input.queries && site.point.atom == query.point.atom && shift == 0)
            is_hit &= lists_own_image(input, 0);
        meter.examined += is_hit;
        if (rarely(input.per_pair) && is_hit)
            is_hit = is_selected(input, work.exclusions, query.point, site.point, shift, cell);
        is_done = !take(is_hit, hit);
    }

    // Whether a box that is as far as the bound can hold a tie that comes before it. Without a
    // lattice rounding keeps this exact, so few of many equal hits need be seen.
    __device__ bool may_break_tie(const Box<T>& box, Vec<T> from, T slack) const {
        const Vec<T> loose = {slack, slack, slack};
        const Vec<T> gap = gap_to_box(from, box.low - loose, box.high + loose);
        return !(bound < Ranked<T>{INT64_MIN, box.first_atom, bits_of(sqrt(dot(gap, gap)))});
    }

    template <typename Take>
    __device__ void descend(Shift image, Take take) {
        Vec<T> from = query.at;
        if (image != 0)
            from = pair_delta({}, query.point.position, -image - query.wrap, query.grid->cell);
        const T slack = tree_slack(max_abs(from), from_bits(bound.distance), query.slack);
        // The least addend stands for what squares lose when they underflow.
        const auto reach = [&] {
            const T radius = from_bits(bound.distance) * (1 + kRounding<T>)+2 * slack;
            return fma(radius, radius, T(sizeof(T) == 4 ? 0x1p-140 : 0x1p-1060));
        };
        const unsigned begin = query.system.first, last = begin + query.system.count - 1;
        const int top = top_level(begin, last);
        const unsigned top_first = begin >> kLevelBits * (top + 1);
        int level = top;
        unsigned first = top_first, near = 0; // of the open nodes; in `memory.near`
        T limit = reach();
        const auto open = [&] {
            const unsigned node = first + lane_id(), bits = kLevelBits * (level + 1);
            const Box<T> box = work.boxes[level][min(node, last >> bits)];
            return node >= begin >> bits && node <= last >> bits
                       ? coarse(bits_of(square_of(gap_to_box(from, box.low, box.high))))
                       : kOpened;
        };
        unsigned square = open(); // of this lane's node
#pragma unroll 1
        for (bool has_ended = false; !is_done;) {
            // Nodes are taken until a round of places is near.
#pragma unroll 1
            while (near < kWarp && !has_ended) {
                unsigned within = __ballot_sync(kAllLanes, square <= coarse(bits_of(limit)));
                if (within == 0) {
                    if ((has_ended = level++ == top))
                        break;
                    first = level == top ? top_first : (first >> kLevelBits) / kWarp * kWarp;
                    square = memory.pending[level][lane_id()];
                    continue;
                }
                if (!is_tight) {
                    const unsigned nearest = __ballot_sync(kAllLanes, square == warp_min(square));
                    within = nearest & -nearest;
                    if (rarely(bound.atom != INT32_MAX) &&
                        !may_break_tie(work.boxes[level][first + highest_bit(within)], from,
                                       slack)) {
                        square = within >> lane_id() & 1 ? kOpened : square;
                        continue;
                    }
                }
                if (level != 0) {
                    const unsigned lane = highest_bit(within);
                    memory.pending[level--][lane_id()] = lane_id() == lane ? kOpened : square;
                    first = (first + lane) * kWarp, square = open();
                    continue;
                }
                // Two leaves at a time, so that their loads overlap.
                unsigned rest = within;
#pragma unroll 1
                do {
                    const unsigned one = highest_bit(rest);
                    rest &= lowest_bits(one);
                    const bool has_two = rest != 0;
                    const unsigned two = has_two ? highest_bit(rest) : one;
                    rest &= lowest_bits(two);
                    const unsigned places[2] = {(first + one) * kWarp + lane_id(),
                                                (first + two) * kWarp + lane_id()};
                    const Point<T> sites[2] = {work.sites[places[0]], work.sites[places[1]]};
#pragma unroll
                    for (int k = 0; k < 2; ++k) {
                        const bool is_near = square_of(sites[k].position - from) <= limit &
                                             sites[k].atom == 2 * begin & (k == 0 | has_two);
                        const unsigned lanes = __ballot_sync(kAllLanes, is_near);
                        if (is_near)
                            memory.near[near + rank_in(lanes)] = places[k];
                        near += __popc(lanes);
                    }
                } while (rest != 0 && near < kWarp);
                square = (within ^ rest) >> lane_id() & 1 ? kOpened : square;
            }
            if (near == 0)
                return;
            __syncwarp();
            // The last round, so that the rest can stay where they are.
            const unsigned kept = near - min(near, kWarp);
            test(memory.near[min(kept + lane_id(), near - 1)], kept + lane_id() < near, image,
                 take);
            near = kept, limit = reach();
            __syncwarp();
            if (meter.reports && ++rounds % kWarp == 0)
                meter.look(), is_done |= meter.stopped;
        }
    }
};

} // namespace tchn
