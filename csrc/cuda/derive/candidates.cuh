// What a skin keeps between calls, and its candidates as a source to sift.
#pragma once

#include "cuda/derive/sift.cuh"
#include "cuda/derive/strain.cuh"
#include "cuda/geometry/pair.cuh"

namespace tchn {

// An atom as it is now.
template <typename T>
struct alignas(16) Mover {
    Vec<T> position;
    // `Entry::kShifted` if it has been wrapped since the candidates were found.
    unsigned mark;
};

// Four bytes say all of most candidates. They take the place of the wider search's `j`.
struct Entry {
    static constexpr int kAtomBits = 27;
    // The shift was not zero, and has to be read.
    static constexpr unsigned kShifted = 1 << kAtomBits;
    // The top bits say how far `i` is past that of the round's first slot. At most, it has to be
    // read.
    static constexpr unsigned kFar = ~0u >> (kAtomBits + 1);
    static_assert(MAX_ATOMS <= kShifted);

    unsigned bits;
    int first_row;

    __device__ static unsigned pack(int j, bool is_shifted, unsigned rows_on) {
        return j | (is_shifted ? kShifted : 0) | min(rows_on, kFar) << (kAtomBits + 1);
    }
    __device__ int j() const { return bits & (kShifted - 1); }
    __device__ unsigned rows_on() const { return bits >> (kAtomBits + 1); }
};

template <typename T>
struct SkinMemory {
    Mover<T>* movers;
    Shift* wraps;
    Matrix* cells;
    EarlierCell* earlier_cells;
    Vec<T>* earlier_positions;
    int* first_rows;
    int64_t bytes = 0;

    SkinMemory(const Input& input, int64_t room, void* memory) {
        const auto take = [&](auto*& array, int64_t length) {
            array = reinterpret_cast<std::remove_reference_t<decltype(array)>>(uintptr_t(memory) +
                                                                               bytes);
            bytes += blocks_for(length * sizeof(*array), 256) * 256;
        };
        take(movers, input.atoms), take(wraps, input.atoms), take(earlier_positions, input.atoms);
        take(cells, input.grids), take(earlier_cells, input.grids);
        take(first_rows, blocks_for(room, kWarp));
    }
};

__device__ inline int64_t cell_index(const Input& input, int atom) {
    const bool has_own = input.tensors.batch && (input.cell_per_system || input.pbc_per_system);
    return has_own ? input.tensors.batch[atom] : 0;
}

// The bits of a distance, which order as it does.
template <typename T>
using Key = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;
template <typename T>
constexpr Key<T> kUnlisted = ~Key<T>{0};

// `kSelects` if there is a `min_cutoff`, types, radii or `max_neighbors`.
template <typename T, bool kSelects>
struct Candidates {
    Skin job;
    SkinMemory<T> memory;
    unsigned* entries = static_cast<unsigned*>(job.candidates.pairs) + job.candidates.slots;

    __device__ bool is_idle() const { return job.control->afresh; }
    __device__ Report report() const { return job.control->report; }
    __device__ int64_t slots() const { return job.candidates.slots; }
    __device__ const int64_t* offsets() const { return job.candidates.offsets; }
    __device__ const int* firsts() const { return static_cast<const int*>(job.candidates.pairs); }
    __device__ Key<T>* keys() const { return static_cast<Key<T>*>(job.keys); }

    // Slots fit 32 bits, by the limit on pairs.
    __device__ Entry entry(unsigned slot) const {
        return {entries[slot], memory.first_rows[slot / kWarp]};
    }

    // All but the distance. Wrapping moves all images of a pair alike, and so keeps their order.
    __device__ KeptPair<T> pair(unsigned slot, Entry entry) const {
        const int i =
            entry.rows_on() == Entry::kFar ? firsts()[slot] : entry.first_row + entry.rows_on();
        const int j = entry.j();
        const Mover<T> from = memory.movers[i], to = memory.movers[j];
        if (((entry.bits | from.mark | to.mark) & Entry::kShifted) == 0)
            return {i, j, {}, to.position - from.position};
        Shift shift = pack_shift(load_row<int>(job.candidates.shifts, slot));
        if (from.mark | to.mark)
            shift += memory.wraps[i] - memory.wraps[j];
        const Vec<double>* cell = memory.cells[cell_index(job.input, i)].rows;
        return {i, j, unpack_shift(shift), pair_delta(from.position, to.position, shift, cell)};
    }

    // But for `max_neighbors`.
    __device__ bool is_listed(const KeptPair<T>& pair) const {
        const T square = dot(pair.delta, pair.delta);
        if (!kSelects || !(square < T(job.input.threshold)))
            return square < T(job.input.threshold);
        const auto [i, j, shift, delta, unset] = pair;
        if (i == j && (shift.x | shift.y | shift.z) == 0)
            return true;
        const Addresses& given = job.input.tensors;
        const T distance = sqrt(square);
        return distance >= T(job.input.options.min_cutoff) &&
               (!given.radii || distance < T(given.radii[i] + given.radii[j])) &&
               (!given.types ||
                distance <
                    T(given.type_cutoffs[given.types[i] * job.input.type_count + given.types[j]]));
    }

    // A stretch's entries. Both passes read them, and each gather would first wait for its own.
    struct Staged {
        unsigned entries[kMostSiftRounds * kWarp];
        int first_rows[kMostSiftRounds];
    };

    struct Stretch {
        const Candidates& all;
        const Staged& staged;
        unsigned first;

        __device__ Entry peek(unsigned at) const {
            return {staged.entries[at], staged.first_rows[at / kWarp]};
        }

        __device__ bool keeps(int at, Entry entry) const {
            if (kSelects && all.keys())
                return all.keys()[first + at] != kUnlisted<T>;
            return all.is_listed(all.pair(first + at, entry));
        }

        // A zero component is positive, as in a search.
        __device__ KeptPair<T> pair(int at) const {
            KeptPair<T> pair = all.pair(first + at, peek(at));
            pair.delta = pair.delta + Vec<T>{};
            pair.distance = sqrt(dot(pair.delta, pair.delta));
            return pair;
        }
    };

    __device__ Stretch stretch(int64_t first, int length) const {
        __shared__ Staged of_warps[kBlockWarps];
        Staged& staged = of_warps[warp_in_block()];
        // All loads are under way before the first is used.
        unsigned bits[kMostSiftRounds];
#pragma unroll
        for (int round = 0, at = lane_id(); round < kMostSiftRounds; ++round, at += kWarp)
            bits[round] = at < length ? __ldcs(entries + first + at) : 0;
        if (lane_id() * kWarp < length)
            staged.first_rows[lane_id()] = memory.first_rows[first / kWarp + lane_id()];
#pragma unroll
        for (int round = 0, at = lane_id(); round < kMostSiftRounds; ++round, at += kWarp) {
            staged.entries[at] = bits[round];
            if (bits[round] & Entry::kShifted)
                prefetch_far(job.candidates.shifts + 3 * (first + at));
        }
        __syncwarp();
        return {*this, staged, unsigned(first)};
    }
};

} // namespace tchn
