// A warp finds one binned atom's row, by going through the whole shell around it.
#pragma once

#include "cuda/index/workspace.cuh"

namespace tchn {

// Which part of a row's candidates to take.
struct Share {
    unsigned part, parts;

    __device__ Range of(unsigned items) const {
        const unsigned first = Count{items} * part / parts;
        return {first, unsigned(Count{items} * (part + 1) / parts) - first};
    }

    // Shares out `items`. With more parts than those, what is left of this share is that of one
    // item.
    __device__ Range split(unsigned items) {
        if (parts <= items) {
            const Range own = parts == 1 ? Range{0, items} : of(items);
            return *this = {0, 1}, own;
        }
        const unsigned item = part % items;
        *this = {part / items, (parts - item + items - 1) / items};
        return {item, 1};
    }
};

template <typename T>
struct Centre {
    const Input& input;
    const Workspace<T>& work;
    unsigned place;
    const Grid& grid;
    Table table;
    Site<T> own;

    __device__ Centre(const Input& input, const Workspace<T>& work, unsigned place)
        : input(input), work(work), place(place), grid(work.grid_at(input, place)),
          table(input, grid, work.extent_at(input, place).atoms()), own(work.site(place)) {}

    __device__ int atom(unsigned source) const { return work.sites[source].atom & ~kWrapped; }

    // For a candidate that the filter has not ruled out.
    __device__ bool lists(unsigned source, Shift image, bool is_sure, unsigned& examined) const {
        const Site<T> other = work.site(source);
        if (!input.options.full && other.point.atom < own.point.atom)
            return false;
        return (is_sure && !input.per_pair) ||
               is_listed(input, own.point, other.point, image + own.wrap - other.wrap, grid.cell,
                         examined);
    }
};

// A warp's shared memory: the occupied pieces of up to 32 strips.
struct Pieces {
    struct alignas(16) Bounds {
        unsigned first, end;
        Tolerance tolerance;
    };
    struct alignas(16) Image {
        Shift image;
        unsigned skipped; // the centre's own place, if this image of it is not to be listed
    };

    Mark centres[kWarp];
    Bounds bounds[kWarp];
    Image images[kWarp];
};

template <typename T, typename Sink>
__device__ inline void walk_pieces(const Centre<T>& centre, const Pieces& pieces, int count,
                                   Sink& sink) {
    const bool is_plain = centre.input.options.full && !centre.input.per_pair;
    const Mark* marks = centre.work.marks + lane_id();
#pragma unroll 1
    for (int at = 0; at < count; ++at) {
        const Mark aimed = pieces.centres[at];
        const Pieces::Bounds bounds = pieces.bounds[at];
        const Pieces::Image image = pieces.images[at];
        unsigned first = bounds.first;
#pragma unroll 1
        do {
            const Mark others[2] = {marks[first], marks[first + kWarp]};
            const unsigned source = first + lane_id();
            unsigned margins[2];
            bool hits[2], doubts = false;
#pragma unroll
            for (int k = 0; k < 2; ++k) {
                const bool counts =
                    source + k * kWarp < bounds.end & source + k * kWarp != image.skipped;
                margins[k] = margin(aimed, others[k], bounds.tolerance.sure);
                hits[k] = counts & (int(margins[k]) < 0 | margins[k] <= bounds.tolerance.doubtful);
                doubts |= margins[k] <= bounds.tolerance.doubtful;
            }
            if (doubts | !is_plain) {
                const unsigned kept = keep_bits(hits[0] | hits[1] << 1, [&](int k) {
                    return marks[first + k * kWarp].w == aimed.w &&
                           centre.lists(source + k * kWarp, image.image,
                                        int(k ? margins[1] : margins[0]) < 0, sink.examined);
                });
                hits[0] = kept & 1, hits[1] = kept & 2;
            }
            sink.add(hits[0], hits[1], source, image.image);
        } while ((first += 2 * kWarp) < bounds.end);
    }
}

// Each lane looks up a strip, and then the warp goes through their pieces. Before that the sink may
// end the walk.
template <typename T, typename Sink>
__device__ inline void walk_shell(const Centre<T>& centre, Share share, Pieces& pieces,
                                  Sink& sink) {
    const Workspace<T>& work = centre.work;
    const Table& table = centre.table;
    const unsigned strips = table.strips();
    const Mark own = work.marks[centre.place];
    const Bin home = work.homes[centre.place];
    const Range batches = share.split(Segment::length(strips, kWarp));
    const Range along = share.split(table.reach.x > 1 << table.fine ? 2 * table.reach.x + 1 : 1);
#pragma unroll 1
    for (unsigned batch = batches.first; batch < batches.first + batches.count; ++batch) {
        const unsigned number = batch * kWarp + lane_id();
        const int length = table.reach.x > 1 << table.fine ? along.count : 2 * table.reach.x + 1;
        Strip strip(table, home,
                    table.start_of(min(number, strips - 1)) + Vec<int>{int(along.first), 0, 0},
                    number < strips ? length : 0);
#pragma unroll 1
        do {
            strip.advance(table);
            Range range = work.atoms_in(table, strip);
            if (share.parts > 1) {
                // Parts are taken in turn, or short pieces would all fall to the last.
                const Range part = Share{(share.part + lane_id()) % share.parts, share.parts}.of(
                    Segment::length(range.count, kWarp));
                const unsigned skipped = min(part.first * kWarp, range.count);
                range = {range.first + skipped, min(part.count * kWarp, range.count - skipped)};
            }
            if (!sink.goes_on())
                return;
            const unsigned occupied = __ballot_sync(kAllLanes, range.count != 0);
            __syncwarp();
            if (range.count != 0) {
                Mark aimed = own;
                float error = mark_error(own) + centre.grid.wrap_error;
                const Shift image = strip.aim(centre.grid, table, aimed, error);
                const int at = rank_in(occupied);
                pieces.centres[at] = aimed;
                pieces.bounds[at] = {range.first, range.first + range.count, Tolerance::of(error)};
                pieces.images[at] = {image,
                                     lists_own_image(centre.input, image) ? ~0u : centre.place};
            }
            __syncwarp();
            walk_pieces(centre, pieces, __popc(occupied), sink);
        } while (__any_sync(kAllLanes, strip.left != 0));
    }
}

} // namespace tchn
