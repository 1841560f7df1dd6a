// Writes slots of the outputs.
#pragma once

#include "cuda/core/grid.cuh"
#include "cuda/core/share.cuh"
#include "cuda/core/store_out.cuh"
#include "cuda/core/turntable.cuh"
#include "cuda/geometry/pair.cuh"

namespace tchn {

// The atoms that can be a pair's `i`.
__host__ __device__ inline int row_count(const Input& input) {
    return input.queries ? input.query_count : input.atoms;
}

template <typename T>
struct Slot {
    int i, j;
    Shift shift;
    Vec<T> delta;
    T distance;

    // Adding zero makes a zero component positive, whichever atom the delta was taken from.
    __device__ static Slot of(Point<T> from, Point<T> to, Shift shift, const Row* cell,
                              bool reversed = false) {
        const Vec<T> d = pair_delta(from.position, to.position, shift, cell);
        const T sign = reversed ? -1 : 1, zero = 0;
        return {reversed ? to.atom : from.atom,
                reversed ? from.atom : to.atom,
                reversed ? -shift : shift,
                {fma(sign, d.x, zero), fma(sign, d.y, zero), fma(sign, d.z, zero)},
                sqrt(dot(d, d))};
    }

    __device__ Slot mirrored() const { return {j, i, -shift, Vec<T>{} - delta, distance}; }

    // The indices are valid, so no user's kernel asserts.
    __device__ static Slot filler(int atom, T length, T aside) {
        return {atom, atom, 0, {length, aside, aside}, length};
    }
};

// For kernels whose stores are not their bottleneck.
template <typename T>
__device__ inline void store_slot(const Output& output, int64_t at, const Slot<T>& slot) {
    if (output.index64) {
        int64_t* pairs = static_cast<int64_t*>(output.pairs);
        pairs[at] = slot.i, pairs[output.slots + at] = slot.j;
    } else {
        int* pairs = static_cast<int*>(output.pairs);
        pairs[at] = slot.i, pairs[output.slots + at] = slot.j;
    }
    static_cast<Vec<T>*>(output.deltas)[at] = slot.delta;
    static_cast<T*>(output.distances)[at] = slot.distance;
    if (output.shifts)
        reinterpret_cast<Vec<int>*>(output.shifts)[at] = unpack_shift(slot.shift);
}

// How many of `count` slots from `first` on exist.
__device__ inline int fitting(const Output& output, int64_t first, int count) {
    return max(min(int64_t{count}, output.slots - first), int64_t{0});
}

// Where a lane is in a run of `count` slots.
struct InRun {
    unsigned slot; // fits 32 bits, by the limit on pairs
    int64_t value; // the first that it stores of an output with three to a slot
    int own, count;

    __device__ bool is_active() const { return unsigned(own) < unsigned(count); }
};

// The warp writes 32 slots, as far as they belong to the run. Without `has_shifts` all are zero.
template <bool kStoresFirsts = true, typename T>
__device__ inline void store_round(const Output& output, Turntable<T>& turntable, InRun at,
                                   const Slot<T>& slot, bool has_shifts) {
    const bool active = at.is_active();
    const auto store = [&, number = 3 * at.own - 2 * lane_id()](auto* values, auto turned) {
        values += at.value;
        store_if(unsigned(number) < 3u * at.count, values, turned.x);
        store_if(unsigned(number + kWarp) < 3u * at.count, values + kWarp, turned.y);
        store_if(unsigned(number + 2 * kWarp) < 3u * at.count, values + 2 * kWarp, turned.z);
    };
    if (output.index64) {
        if (kStoresFirsts)
            store_if(active, static_cast<long long*>(output.pairs) + at.slot,
                     (long long)unsigned(slot.i));
        store_if(active, static_cast<long long*>(output.seconds) + at.slot,
                 (long long)unsigned(slot.j));
    } else {
        if (kStoresFirsts)
            store_if(active, static_cast<int*>(output.pairs) + at.slot, slot.i);
        store_if(active, static_cast<int*>(output.seconds) + at.slot, slot.j);
    }
    store_if(active, static_cast<T*>(output.distances) + at.slot, slot.distance);
    store(static_cast<T*>(output.deltas), turntable.turn(slot.delta));
    if (output.shifts)
        store(output.shifts, has_shifts ? turntable.turn(unpack_shift(slot.shift)) : Vec<int>{});
}

// The warp writes `slot_at(0..count)` from slot `first` on. Slots past the last are dropped.
template <bool kHasShifts = true, bool kStoresFirsts = true, typename T, typename SlotAt>
__device__ inline void store_run(const Output& output, Turntable<T>& turntable, int64_t first,
                                 int count, SlotAt slot_at) {
    count = fitting(output, first, count);
    const int lane = lane_id();
    const int lead = count != 0 ? int(first) & (kStoreAlignment - 1) : 0;
    const unsigned slot = first - lead + lane;
#pragma unroll 1
    for (InRun at = {slot, 3 * (first - lead) + lane, lane - lead, count}; at.own < count + lane;
         at.own += kWarp, at.slot += kWarp, at.value += 3 * kWarp)
        store_round<kStoresFirsts>(output, turntable, at, slot_at(at.is_active() ? at.own : 0),
                                   kHasShifts);
}

// From the last warp down, since the first ones tend to have more pairs to write.
__device__ inline Share warp_of_grid() {
    const unsigned warps = grid_threads() / kWarp;
    return {warps - 1 - grid_thread() / kWarp, warps};
}

// Fills a warp's share of some slots with pairs of an atom and itself, spread over the atoms.
template <typename T>
__device__ inline void fill_slots(const Search& search, Turntable<T>& turntable, Share share,
                                  int64_t first, int64_t end, T length, T aside) {
    // Memory takes long runs faster, and short ones keep more warps busy.
    const int64_t run = (end - first) / (2 * kFillingRun) > share.parts ? kFillingRun : kWarp;
    for (int64_t at = first / kWarp * kWarp + share.part * run; at < end; at += share.parts * run) {
        const int64_t start = max(at, first);
        store_run<false>(search.output, turntable, start, min(at + run, end) - start, [&](int k) {
            const unsigned number = start + k;
            Slot<T> slot = Slot<T>::filler(number % search.input.atoms, length, aside);
            if (search.input.queries)
                slot.i = number % search.input.query_count;
            return slot;
        });
    }
}

// Pads the outputs, or after a failure poisons them. The first row then takes every slot, so that
// reading by rows meets the NaN.
template <typename T>
__device__ inline void fill_rest(const Search& search, Turntable<T>& turntable, Report report,
                                 Share share = warp_of_grid()) {
    const Output& output = search.output;
    const bool failed = report.fault != 0, matrix = search.input.format == Format::Matrix;
    fill_slots<T>(search, turntable, share, failed ? 0 : report.count, output.slots,
                  failed ? NAN : search.input.cutoff, failed ? NAN : 0);
    if (output.rows && !matrix && grid_thread() == 0)
        output.rows[0] = 0;
    for (unsigned atom = grid_thread(); failed && output.rows && atom < row_count(search.input);
         atom += grid_threads())
        output.rows[atom + !matrix] = matrix ? output.width : output.slots;
}

// Fills the slots that have no pair of two atoms.
template <typename T>
__device__ inline void finish_unordered(const Search& search, Turntable<T>& turntable,
                                        Report report, Share share = warp_of_grid()) {
    if (report.fault == 0)
        fill_slots<T>(search, turntable, share, 0, own_pairs(search.input), 0, 0);
    fill_rest(search, turntable, report, share);
}

// The warp pads the row of each lane that `has_row`.
template <typename T>
__device__ inline void pad_matrix_rows(const Search& search, Turntable<T>& turntable, bool has_row,
                                       int own_atom, int own_pairs) {
    const int width = search.output.width;
#pragma unroll 1
    for (unsigned rest = __ballot_sync(kAllLanes, has_row && search.input.format == Format::Matrix);
         rest != 0; rest &= rest - 1) {
        const int atom = from_lane(own_atom, __ffs(rest) - 1),
                  pairs = from_lane(own_pairs, __ffs(rest) - 1);
        store_run<false>(search.output, turntable, int64_t{atom} * width + pairs, width - pairs,
                         [&](int) { return Slot<T>::filler(atom, search.input.cutoff, 0); });
    }
}

} // namespace tchn
