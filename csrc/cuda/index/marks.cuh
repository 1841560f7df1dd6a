// A mark is a site that is wrapped and rounded to float32, for the filter of a half shell. In
// float32 it also stands for the site of an atom without a wrap.
#pragma once

#include "cuda/index/workspace.cuh"

namespace tchn {

// How the wraps are kept. Rows need them by atom, and every site.
enum class Wraps { ByPlace, ByAtom };

// An inactive atom goes where nothing is near it.
template <typename T>
__device__ inline void store_site(const Workspace<T>& work, const Grid& grid, unsigned at,
                                  Point<T> point, const Place& place, bool active) {
    if (!active)
        point.position = {NAN, NAN, NAN};
    Vec<float> rounded = point.position.template as<float>();
    if (place.packed_wrap != 0) {
        rounded =
            wrapped_by(grid, point.position.template as<double>(), place.wrap).template as<float>();
        work.wraps[work.is_halved ? at : point.atom] = place.packed_wrap, point.atom |= kWrapped;
    }
    if (work.marks)
        work.marks[at] = {rounded, point.atom};
    if (work.keeps_site(place.packed_wrap != 0))
        work.sites[at] = point;
}

// In one instruction, even if only the position is used.
__device__ inline Point<float> load_mark(const Point<float>* mark) {
    const float4 all = *reinterpret_cast<const float4*>(mark);
    return {{all.x, all.y, all.z}, __float_as_int(all.w)};
}

// The atom behind a mark, unless this has `kWrapped` set.
template <typename T>
__device__ inline Point<T> plain_site(const Workspace<T>& work, unsigned place) {
    if constexpr (sizeof(T) == 4)
        return load_mark(work.marks + place);
    else
        return work.sites[place];
}

// `point` is the place's `plain_site`.
template <typename T>
__device__ inline Site<T> whole_site(const Workspace<T>& work, unsigned place, Point<T> point) {
    if ((point.atom & kWrapped) == 0)
        return {point, 0};
    const Vec<T> position = sizeof(T) == 4 ? work.sites[place].position : point.position;
    return {{position, point.atom ^ kWrapped}, work.wraps[place]};
}

} // namespace tchn
