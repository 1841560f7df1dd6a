// The one definition of a pair's delta and of whether it is listed. The twin of
// `src/geometry/pair.rs`. Built with --fmad=false, so that both round alike.
#pragma once

#include "cuda/geometry/exclusions.cuh"
#include "cuda/geometry/lattice.cuh"

namespace tchn {

template <typename T>
struct alignas(16) Point {
    Vec<T> position;
    int atom;
};

template <typename T>
__device__ inline Vec<T> pair_delta(Vec<T> from, Vec<T> to, Shift shift, const Row* cell) {
    if (shift == 0)
        return to - from;
    const Row offset = lattice_vector(unpack_shift(shift).as<double>(), cell);
    return ((to.template as<double>() - from.template as<double>()) + offset).template as<T>();
}

// NNPOps' test, in its own rounding.
template <typename T>
__device__ inline bool is_minimum_image(Vec<T> delta, Shift shift, const Row* cell, T cutoff) {
    const auto reduce = [&](T along, Row row, T length) {
        const T laps = length == 0 ? 0 : rint(along / length);
        delta = delta - row.as<T>() * laps;
        return -laps;
    };
    const Vec<int> s = unpack_shift(shift);
    return s.z == reduce(delta.z, cell[2], cell[2].z) &&
           s.y == reduce(delta.y, cell[1], cell[1].y) &&
           s.x == reduce(delta.x, cell[0], cell[0].x) && sqrt(dot(delta, delta)) <= cutoff;
}

__device__ inline bool share_group(const Addresses& tensors, int i, int j) {
    return tensors.groups && tensors.groups[i] >= 0 & tensors.groups[i] == tensors.groups[j];
}

// What the types and radii of two atoms allow.
template <typename T>
__device__ inline T distance_limit(const Input& input, int i, int j) {
    const Addresses& tensors = input.tensors;
    T limit = INFINITY;
    if (tensors.types)
        limit = tensors.type_cutoffs[tensors.types[i] * input.type_count + tensors.types[j]];
    return tensors.radii ? fmin(limit, T(tensors.radii[i] + tensors.radii[j])) : limit;
}

// For a pair within the cutoff. An atom's pair with itself is for `lists_own_image` to decide.
template <typename T>
__device__ inline bool is_selected(const Input& input, Exclusions exclusions, Point<T> from,
                                   Point<T> to, Shift shift, const Row* cell) {
    if (from.atom == to.atom && shift == 0 && !input.queries)
        return true;
    if (input.options.min_cutoff != 0 || input.tensors.types || input.tensors.radii) {
        const Vec<T> delta = pair_delta(from.position, to.position, shift, cell);
        const T distance = sqrt(dot(delta, delta));
        if (distance < T(input.options.min_cutoff) ||
            !(distance < distance_limit<T>(input, from.atom, to.atom)))
            return false;
    }
    return !share_group(input.tensors, from.atom, to.atom) &&
           !exclusions.has(input, from.atom, to.atom, shift) &&
           (input.minimum_image == 0 ||
            is_minimum_image(to.position - from.position, shift, cell, T(input.minimum_image)));
}

// `examined` counts the pairs within the cutoff that a selection had to look at.
template <typename T>
__device__ inline bool is_listed(const Input& input, Exclusions exclusions, Point<T> from,
                                 Point<T> to, Shift shift, const Row* cell, unsigned& examined) {
    const Vec<T> delta = pair_delta(from.position, to.position, shift, cell);
    return dot(delta, delta) < T(input.threshold) &&
           (!input.per_pair || (++examined, is_selected(input, exclusions, from, to, shift, cell)));
}

// The slots that an unordered list keeps, at its start, for each atom's pair with itself.
__host__ __device__ inline int own_pairs(const Input& input) {
    return input.options.self_pairs ? input.atoms : 0;
}

// Whether an atom's own image belongs in its row.
__device__ inline bool lists_own_image(const Input& input, Shift shift) {
    return shift == 0 ? input.options.self_pairs : shift > 0 || input.options.full;
}

} // namespace tchn
