// A warp finds one binned atom's row, by testing the whole shell around it exactly.
#pragma once

#include "cuda/core/share.cuh"
#include "cuda/search/counting.cuh"

namespace tchn {

// Each lane looks up a strip, and then the warp goes through their pieces.
// `take(is_listed, point, shift)` comes for the whole warp. The meter may end the walk.
template <typename T, typename Take>
__device__ inline void walk_row(const Input& input, const Workspace<T>& work, unsigned place,
                                Share share, Meter& meter, Take take) {
    const Grid& grid = work.grid_at(input, place);
    const Table table(input, grid, work.extent_at(input, place).atoms());
    const Site<T> own = work.unwrap(work.sites[place]);
    const Bin home = work.homes[place];
    const auto test = [&](bool exists, unsigned source, Shift image, unsigned tag) {
        const Site<T> other = work.unwrap(work.sites[exists ? source : place]);
        const Shift shift = image + own.wrap - other.wrap;
        take(exists && work.tags[source] == tag &&
                 (source == place ? lists_own_image(input, shift)
                                  : input.options.full || own.point.atom < other.point.atom) &&
                 is_listed(input, work.exclusions, own.point, other.point, shift, grid.cell,
                           meter.examined),
             other.point, shift);
    };
    const bool is_long = table.reach.x > 1 << table.fine;
    const Range batches = share.split(Segment::length(table.strips(), kWarp));
    const Range along = share.split(is_long ? 2 * table.reach.x + 1 : 1);
#pragma unroll 1
    for (unsigned batch = batches.first; batch < batches.first + batches.count; ++batch) {
        const unsigned number = batch * kWarp + lane_id();
        Strip strip(table, home, table.start_of(number) + Vec<int>{int(along.first), 0, 0},
                    number >= table.strips() ? 0
                    : is_long                ? along.count
                                             : 2 * table.reach.x + 1);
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
            if (meter.look(), meter.stopped)
                return;
            const LaneShare pieces(range.count);
            const unsigned total = pieces.total, offset = range.first - pieces.own.first;
            const Shift image = strip.image(grid);
            const unsigned tag = table.tag(strip.bin);
#pragma unroll 1
            for (unsigned at = lane_id(); at - lane_id() < total; at += kWarp) {
                const unsigned piece = pieces.owner_of(at);
                test(at < total, from_lane(offset, piece) + at, from_lane(image, piece),
                     from_lane(tag, piece));
            }
        } while (__any_sync(kAllLanes, strip.left != 0));
    }
}

} // namespace tchn
