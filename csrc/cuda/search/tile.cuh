// Tests a few centres, held in shared memory, against candidates held one to a lane.
#pragma once

#include "cuda/core/tuning.cuh"
#include "cuda/geometry/filter.cuh"

namespace tchn {

template <typename T>
struct Centres {
    float4 terms[kTileSize];
    Point<T> points[kTileSize];
    Shift shifts[kTileSize];
    Row cell[3];
};

template <typename T>
struct Tile {
    Centres<T>& centres;
    float cell_length;
    T per_cutoff;
    int count;
    unsigned all; // a bit for each centre
    float scale;
    bool shifted; // some centre has a shift

    // The lanes in `members` each give a centre; the lowest is the origin, with a zero shift.
    __device__ void load(unsigned members, Point<T> point, Shift shift, const Row* cell) {
        const int leader = __ffs(members) - 1;
        const Vec<T> origin = {from_lane(point.position.x, leader),
                               from_lane(point.position.y, leader),
                               from_lane(point.position.z, leader)};
        const bool is_member = members >> lane_id() & 1;
        count = __popc(members);
        all = low_bits(count);
        shifted = __any_sync(kAllLanes, is_member && shift != 0);
        float own_scale = 0;
        __syncwarp();
        if (is_member) {
            const Local local =
                to_local(origin, point.position, shift, cell, cell_length, per_cutoff);
            const int place = rank_in(members);
            centres.terms[place] = centre_terms(local);
            centres.points[place] = point;
            centres.shifts[place] = shift;
            own_scale = local.scale;
        }
        if (lane_id() < 9)
            (&centres.cell[0].x)[lane_id()] = (&cell[0].x)[lane_id()];
        if (lane_id() >= count && lane_id() < kTileSize)
            centres.terms[lane_id()] = {0, 0, 0, kFar};
        scale = __uint_as_float(warp_max(__float_as_uint(own_scale)));
        __syncwarp();
    }

    // Which of the centres in `allowed` form a listed pair with this lane's candidate.
    // `retested` counts the pairs that needed the exact test.
    __device__ unsigned test(const Input& input, bool per_pair, Point<T> other, Shift shift,
                             unsigned allowed, unsigned& retested) const {
        const Local local = to_local(centres.points[0].position, other.position, shift,
                                     centres.cell, cell_length, per_cutoff);
        const Verdict verdict = filter(centres.terms, count, scale, local);
        unsigned hits = verdict.sure ? verdict.hits & allowed : allowed;
        if (!verdict.sure || per_pair) {
            retested += __popc(hits);
            for (unsigned rest = hits; rest != 0; rest &= rest - 1) {
                const int k = __ffs(rest) - 1;
                if (!is_listed(input, centres.points[k], other, shift - centres.shifts[k],
                               centres.cell)) {
                    hits ^= 1u << k;
                }
            }
        }
        return hits;
    }
};

} // namespace tchn
