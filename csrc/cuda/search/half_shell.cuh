// Each lane takes one binned atom through the forward half of its shell, so that every pair is met
// once. Atoms that follow each other have much the same candidates, which the cache then holds.
#pragma once

#include "cuda/geometry/filter.cuh"
#include "cuda/index/marks.cuh"

namespace tchn {

// The strips of a half shell, in a cell that is thicker than the cutoff.
constexpr int kUsualStrips = 5;

// One warp's part of the candidates of 32 places.
struct ShellShare {
    unsigned first_strip, strips; // it takes one strip in so many
    unsigned stretch, stretch_bits;

    __device__ Range of(Range piece) const {
        const unsigned first = piece.count * stretch >> stretch_bits;
        return {piece.first + first, (piece.count * (stretch + 1) >> stretch_bits) - first};
    }
};

// What a lane has found among 32 places.
struct Chunk {
    unsigned first;
    unsigned hits; // a bit for each place
    Shift image;
};

// Where a walk can be taken up again.
struct ShellCursor {
    int along;      // from the home bin to the piece's first, along x; past the reach it wraps
    unsigned strip; // from the one through the home bin
    unsigned done;  // of the piece's places
};

// What all of a system's walks have in common.
struct alignas(16) ShellPlan {
    float square;                // of the cutoff
    float error, error_per_size; // in cutoffs, of a difference between marks
    unsigned middle_strip;
    // Among many images a walk starts at home, so that one with too many pairs soon finds that out.
    int first_along, end_along;
    Table table;

    __device__ static ShellPlan of(const Input& input, const Grid& grid) {
        const Table table(grid, {0, unsigned(input.atoms)});
        const float cutoff = input.cutoff;
        const bool is_thin = table.reach.x > 1 << table.fine || table.strips() / 2 >= kUsualStrips;
        const int first = is_thin ? 0 : -table.reach.x;
        return {cutoff * cutoff,
                grid.wrap_error,
                0x1p-21f * float(input.per_cutoff),
                table.strips() / 2,
                first,
                first + 2 * table.reach.x + 1,
                table};
    }
};

// `kSelects` if a selection must look at each pair. Its code would cost the plain walk registers.
template <typename T, bool kSelects>
struct HalfShell {
    const Input& input;
    const Workspace<T>& work;
    const Grid& grid;
    const ShellPlan& plan;
    const ShellShare share;
    const unsigned place;
    const bool is_centre;
    const Table& table = plan.table;
    int flags = 0; // of all marks seen

    __device__ ShellCursor start() const { return {plan.first_along, share.first_strip, 0}; }

    // Calls `take(chunk, cursor)` for each chunk from `at` on, until that returns false. The strips
    // all break into pieces at the same bins, so those make the outer loop.
    template <typename Take>
    __device__ void walk(ShellCursor at, unsigned& examined, Take take) {
        const Bin home = work.homes[place];
        flags |= work.marks[place].atom;
#pragma unroll 1
        for (; __any_sync(kAllLanes, is_centre && at.along < plan.end_along);
             at.strip = share.first_strip) {
            const bool has_wrapped = at.along > table.reach.x;
            const int along = at.along - (has_wrapped ? 2 * table.reach.x + 1 : 0);
            const int left = (has_wrapped ? plan.end_along : table.reach.x + 1) - at.along;
            Strip middle(table, home, {along, 0, 0}, is_centre ? left : 0);
            middle.advance(table);
#pragma unroll 1
            for (; at.strip <= plan.middle_strip; at.strip += share.strips, at.done = 0) {
                const Vec<int> offset = table.start_of(plan.middle_strip + at.strip);
                const Strip strip = middle.aside(table, offset.y, offset.z);
                Range piece = work.atoms_in(table, strip);
                // On its own line, an atom meets only those after it.
                if (at.strip == 0 && along <= 0)
                    piece = {place + 1,
                             along + strip.bins > 0 ? piece.first + piece.count - place - 1 : 0};
                if (share.stretch_bits != 0)
                    piece = share.of(piece);
                const unsigned longest = warp_max(piece.count);
                const View view = view_of(strip);
#pragma unroll 1
                for (; at.done < longest; at.done += kWarp) {
                    const unsigned done = min(at.done, piece.count);
                    Chunk chunk = {piece.first + done, lowest_bits(piece.count - done), view.image};
                    const int places = min(longest - at.done, kWarp);
                    if (table.is_hashed)
                        chunk.hits &= with_tag(chunk.first, places, table.tag(strip.bin));
                    if (!take(sifted(chunk, places, view, examined), at))
                        return;
                }
            }
            at.along += middle.bins;
        }
    }

private:
    // The centre, moved to the image of its candidates.
    struct View {
        Vec<float> from;
        Tolerance tolerance;
        Shift image;

        __device__ unsigned margin(Vec<float> to) const {
            const Vec<float> d = to - from;
            return __float_as_uint(fmaf(d.x, d.x, fmaf(d.y, d.y, fmaf(d.z, d.z, -tolerance.sure))));
        }
    };

    __device__ View view_of(const Strip& strip) const {
        Vec<float> from = load_mark(work.marks + place).position;
        float size = max_abs(from);
        Shift image = 0;
        if ((strip.laps.x | strip.laps.y | strip.laps.z) != 0) {
            image = strip.image(grid);
            from = pair_delta<double>({}, from.as<double>(), -image, grid.cell).as<float>();
            size = fmaxf(size, max_abs(from));
        }
        return {from, Tolerance::of(fmaf(size, plan.error_per_size, plan.error), plan.square),
                image};
    }

    // Keeps the hits that are pairs. A lane with fewer than `places` reads on past its own.
    __device__ Chunk sifted(Chunk chunk, int places, const View& view, unsigned& examined) {
        constexpr int kAtOnce = 4;
        const Point<float>* marks = work.marks + chunk.first;
        unsigned near = 0, closest = ~0u;
        int left = (places - 1) & -kAtOnce;
#pragma unroll 1
        for (const Point<float>* next = marks + left; left >= 0; left -= kAtOnce, next -= kAtOnce) {
#pragma unroll
            for (int k = kAtOnce - 2; k >= 0; k -= 2) {
                const Point<float> one = load_mark(next + k + 1), two = load_mark(next + k);
                const unsigned upper = view.margin(one.position), lower = view.margin(two.position);
                flags |= one.atom | two.atom;
                near = __funnelshift_l(lower, __funnelshift_l(upper, near, 1), 1);
                closest = __vimin3_u32(closest, upper, lower);
            }
        }
        if (rarely(closest <= view.tolerance.doubtful))
            near |= keep_bits(chunk.hits & ~near, [&](int k) {
                if (view.margin(marks[k].position) > view.tolerance.doubtful)
                    return false;
                const auto [from, to, shift] =
                    marked_pair(work, place, chunk.first + k, chunk.image);
                const Vec<T> delta = pair_delta(from.position, to.position, shift, grid.cell);
                return dot(delta, delta) < T(input.threshold);
            });
        chunk.hits &= near;
        if (kSelects) {
            examined += __popc(chunk.hits);
            chunk.hits = keep_bits_together(chunk.hits, [&](unsigned lane, unsigned k) {
                const auto [from, to, shift] =
                    marked_pair(work, from_lane(place, lane), from_lane(chunk.first, lane) + k,
                                from_lane(chunk.image, lane));
                return is_selected(input, work.exclusions, from, to, shift, grid.cell);
            });
        }
        return chunk;
    }

    // Which places belong to the piece, and not just to its entries of the table.
    __device__ unsigned with_tag(unsigned first, int places, unsigned tag) const {
        const uint8_t* tags = work.tags + first;
        unsigned bits = 0;
#pragma unroll 1
        for (int left = (places - 1) & -4; left >= 0; left -= 4) {
#pragma unroll
            for (int k = 3; k >= 0; --k)
                bits = __funnelshift_l((tags[left + k] ^ tag) - 1, bits, 1);
        }
        return bits;
    }
};

} // namespace tchn
