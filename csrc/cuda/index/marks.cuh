// A mark is a site that is wrapped and rounded to float32, for the filter of a half shell. In
// float32 it also stands for the site of an atom without a wrap.
#pragma once

#include "cuda/index/workspace.cuh"

namespace tchn {

template <typename T>
__device__ inline void mark(const Workspace<T>& work, unsigned at, Point<T> point,
                            const Place& place, bool active) {
    if (!active)
        point.position = {NAN, NAN, NAN};
    Vec<float> rounded = point.position.template as<float>();
    const Shift wrap = place.packed_wrap();
    if (wrap != 0) {
        const Row wrapped = place.wrapped(*work.grids, point.position.template as<double>());
        rounded = wrapped.as<float>(), point.atom |= kWrapped, work.wraps[at] = wrap;
    }
    work.marks[at] = {rounded, point.atom};
    if (sizeof(T) == 8 || wrap != 0)
        work.sites[at] = point;
}

// In one instruction, even if only the position is used.
__device__ inline Point<float> load_mark(const Point<float>* mark) {
    const float4 all = *reinterpret_cast<const float4*>(mark);
    return {{all.x, all.y, all.z}, __float_as_int(all.w)};
}

// Without a mask it does not wait for the mark.
template <typename T>
__device__ inline bool is_active_mark(const Input& input, const Workspace<T>& work,
                                      unsigned place) {
    return !input.tensors.active || is_active(input, work.marks[place].atom & ~kWrapped);
}

// The atom behind a mark, unless this has `kWrapped` set.
template <typename T>
__device__ inline Point<T> plain_site(const Workspace<T>& work, unsigned place) {
    if constexpr (sizeof(T) == 4)
        return load_mark(work.marks + place);
    else
        return work.sites[place];
}

template <typename T>
struct MarkedPair {
    Point<T> from, to;
    Shift shift;
};

// The atoms behind two marks, of which the second is taken in `image`.
template <typename T>
__device__ inline MarkedPair<T> marked_pair(const Workspace<T>& work, unsigned one, unsigned two,
                                            Shift image) {
    MarkedPair<T> pair = {plain_site(work, one), plain_site(work, two), image};
    if (((pair.from.atom | pair.to.atom) & kWrapped) == 0)
        return pair;
    if (pair.from.atom & kWrapped)
        pair.from = work.sites[one], pair.from.atom ^= kWrapped, pair.shift += work.wraps[one];
    if (pair.to.atom & kWrapped)
        pair.to = work.sites[two], pair.to.atom ^= kWrapped, pair.shift -= work.wraps[two];
    return pair;
}

} // namespace tchn
