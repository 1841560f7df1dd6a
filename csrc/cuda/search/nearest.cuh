// Finds how far a query's nearest reach. A warp guesses a radius, and widens it until it holds
// enough. The guess decides the time alone, never the result.
#pragma once

#include "cuda/search/tree_walk.cuh"

namespace tchn {

// The radii that are tried for a query: from the first, doubling, up to the furthest that is
// listed.
template <typename T>
struct Ladder {
    T first, most;

    __device__ static Ladder of(const Input& input, const Workspace<T>& work,
                                const Query<T>& query) {
        const Addresses& tensors = input.tensors;
        double most = input.cutoff;
        if (tensors.radii)
            most = fmin(most, tensors.radii[query.point.atom] +
                                  from_bits(work.counters->zeroed.largest_radius));
        if (tensors.types) {
            const double* row =
                tensors.type_cutoffs + tensors.types[query.point.atom] * input.type_count;
            double longest = 0;
#pragma unroll 1
            for (int type = 0; type < input.type_count; ++type)
                longest = fmax(longest, row[type]);
            most = fmin(most, longest);
        }
        if (!wants_nearest(input) || query.slack == 0)
            return {T(most), T(most)};
        // About twice as many as wanted at the mean density, but no more than the own images need.
        const Spacing& spacing = query.grid->spacing;
        const float wanted = input.options.max_neighbors;
        const double first = fmin(fmin(spacing.mean * (0.8f * cbrtf(wanted / query.system.count)),
                                       spacing.least[0] * (wanted / 2 + 1)),
                                  sqrt(spacing.least[0] * spacing.least[1] * wanted));
        return {T(fmin(fmax(first, 0x1p-120), most)), T(most)};
    }
};

template <typename T>
struct NearestFinder {
    TreeWalker<T>& walker;
    Ladder<T> ladder;
    Held<T> held;

    // False, having reported why, if the radius needs too many images. The count has seen to it
    // that a row's own radius does not.
    __device__ bool may_reach(T radius) const {
        if (!walker.meter.reports || radius < walker.query.clearance)
            return true;
        const Grid& grid = *walker.query.grid;
        const FaultKind fault = images_fault(grid, radius);
        if (fault != kSound) {
            walker.work.counters->tally.gravest.report(fault, &grid - walker.work.grids);
            walker.meter.stopped = true;
        }
        return fault == kSound;
    }

    // Calls `attempt(radius)` for ever wider ones, until it succeeds or nothing is left.
    template <typename Attempt>
    __device__ void widen(T guess, Attempt attempt) {
        T rung = ladder.first;
        bool guesses = guess < rung;
#pragma unroll 1
        while (guesses || may_reach(rung)) {
            if (attempt(guesses ? guess : rung) || walker.meter.stopped)
                return;
            // Doubling would go on to the limit on images, for an atom that no other may pair with.
            if (rarely(walker.input.per_pair) && !guesses && rung > walker.query.grid->spacing.mean)
                ladder.most = fmin(ladder.most, furthest_partner());
            if (!guesses && rung >= ladder.most)
                return;
            rung = guesses ? rung : fmin(2 * rung, ladder.most), guesses = false;
        }
    }

    // How far the selection lets the atoms of the query's system be.
    __device__ T furthest_partner() const {
        const Input& input = walker.input;
        const int own = walker.query.point.atom;
        const Range system = walker.query.system;
        Bits<T> furthest = 0;
#pragma unroll 1
        for (unsigned atom = system.first + lane_id(); atom < system.first + system.count;
             atom += kWarp) {
            if (is_active(input, atom) && !share_group(input.tensors, own, atom) &&
                (input.tensors.exclusion_shifts ||
                 !walker.work.exclusions.has(input, own, atom, 0)))
                furthest = max(furthest, bits_of(fabs(distance_limit<T>(input, own, atom))));
        }
        return from_bits(warp_max(furthest));
    }

    // The bound never rises, or it would let in ties that have been dropped.
    __device__ void keep_least(unsigned wanted) {
        if (const Ranked<T> bound = held.keep_least(wanted); bound < walker.bound)
            walker.bound = bound;
    }

    // A bound that the `wanted` nearest alone are within, or all if there are fewer. If they take
    // no more than half the room, they are then held.
    __device__ Ranked<T> bound_of(unsigned wanted, T guess) {
        Ranked<T> floor, bound;
#pragma unroll 1
        for (unsigned passed = 0; passed < wanted; floor = bound, guess = INFINITY) {
            const unsigned step = min(wanted - passed, held.room / 2);
            widen(guess, [&](T radius) {
                held.clear(), walker.is_tight = radius == guess || walker.query.slack != 0;
                walker.walk(Ranked<T>::through(bits_of(radius)), [&](bool is_hit, Ranked<T> hit) {
                    held.add(is_hit && (passed == 0 || floor < hit), hit);
                    // A loose bound is lowered as soon as it can be.
                    const bool is_loose =
                        !walker.is_tight && walker.bound.distance == bits_of(radius);
                    if (rarely(held.is_full() || (is_loose && held.count > step)))
                        keep_least(step), walker.is_tight = false;
                    return true;
                });
                return held.count >= step;
            });
            if (held.count < step || walker.meter.stopped)
                return walker.bound;
            keep_least(step), bound = walker.bound, passed += step;
        }
        return bound;
    }

    // The bound of a whole row, from that of its nearest. The walk leaves out what is beyond the
    // cutoff.
    __device__ Ranked<T> with_ties(Ranked<T> bound) const {
        const double tolerance = walker.input.options.tie_tolerance;
        if (tolerance < 0)
            return bound;
        const double limit = double(from_bits(bound.distance)) + tolerance;
        const T rounded = fmin(limit, double(ladder.most));
        return Ranked<T>::through(bits_of(rounded) - (rounded > limit));
    }

    __device__ Ranked<T> whole_reach() const { return Ranked<T>::through(bits_of(ladder.most)); }

    // The next query is likely to be close by. Fewer neighbours vary more.
    __device__ T next_guess(Ranked<T> bound) const {
        return from_bits(bound.distance) *
               (1.05f + 0.7f * rsqrtf(walker.input.options.max_neighbors));
    }
};

} // namespace tchn
