// A warp's sorts. Both are bitonic networks whose comparisons all point one way.
#pragma once

#include "cuda/core/warp.cuh"

namespace tchn {

// In registers. Key k of lane l ends up as number `l * N + k`.
template <int N>
__device__ inline void sort_keys(unsigned (&keys)[N]) {
#pragma unroll
    for (int half = 1; half < N * kWarp; half *= 2) {
#pragma unroll
        for (int step = half; step > 0; step /= 2) {
            const int partner = step == half ? 2 * step - 1 : step;
            unsigned others[N];
#pragma unroll
            for (int k = 0; k < N; ++k) {
                others[k] = keys[k ^ partner % N];
                if (partner >= N)
                    others[k] = __shfl_xor_sync(kAllLanes, others[k], partner / N);
            }
#pragma unroll
            for (int k = 0; k < N; ++k) {
                const bool is_upper = step < N ? k & step : lane_id() & step / N;
                keys[k] = is_upper ? max(keys[k], others[k]) : min(keys[k], others[k]);
            }
        }
    }
}

// In shared memory, for any length. `order(low, high)` swaps two entries if they are out of order.
template <typename Order>
__device__ inline void sort_entries(unsigned length, Order order) {
    __syncwarp();
#pragma unroll 1
    for (unsigned half = 1; half < length; half *= 2) {
#pragma unroll 1
        for (unsigned step = half; step > 0; step /= 2) {
#pragma unroll 1
            for (unsigned pair = lane_id();; pair += kWarp) {
                const unsigned low = (pair & ~(step - 1)) * 2 + (pair & (step - 1));
                const unsigned high = low ^ (step == half ? 2 * step - 1 : step);
                if (low >= length)
                    break;
                if (high < length)
                    order(low, high);
            }
            __syncwarp();
        }
    }
}

template <int N>
__device__ inline void sort_short_row(unsigned* row, unsigned length) {
    unsigned keys[N];
#pragma unroll
    for (int k = 0; k < N; ++k)
        keys[k] = k * kWarp + lane_id() < length ? row[k * kWarp + lane_id()] : ~0u;
    sort_keys(keys);
    __syncwarp();
#pragma unroll
    for (int k = 0; k < N; ++k) {
        if (lane_id() * N + k < length)
            row[lane_id() * N + k] = keys[k];
    }
}

__device__ inline void sort_row(unsigned* row, unsigned length) {
    length <= 2 * kWarp   ? sort_short_row<2>(row, length)
    : length <= 4 * kWarp ? sort_short_row<4>(row, length)
    : length <= 8 * kWarp ? sort_short_row<8>(row, length)
                          : sort_entries(length, [&](unsigned low, unsigned high) {
                                if (const unsigned a = row[low], b = row[high]; b < a)
                                    row[low] = b, row[high] = a;
                            });
    __syncwarp();
}

// Keeps, in their order, the `wanted` entries with the least ranks. Of equal ones, the earlier
// stay.
template <typename Rank>
__device__ inline void keep_least(unsigned* row, const Rank* ranks, unsigned length,
                                  unsigned wanted) {
    // The largest bound with no more than `wanted` ranks below it, bit by bit.
    Rank bound = 0;
    unsigned below = 0;
#pragma unroll 1
    for (Rank bit = ~(~Rank{0} >> 1); bit != 0 && below != wanted; bit >>= 1) {
        unsigned own = 0;
#pragma unroll 1
        for (unsigned at = lane_id(); at < length; at += kWarp)
            own += ranks[at] < (bound | bit);
        if (const unsigned all = warp_sum(own); all <= wanted)
            bound |= bit, below = all;
    }
    int ties = wanted - below, kept = 0;
#pragma unroll 1
    for (unsigned at = lane_id(); at - lane_id() < length; at += kWarp) {
        const Rank rank = at < length ? ranks[at] : ~Rank{0};
        const unsigned entry = at < length ? row[at] : 0,
                       tied = __ballot_sync(kAllLanes, rank == bound);
        const bool stays = rank < bound || (rank == bound && rank_in(tied) < ties);
        const unsigned staying = __ballot_sync(kAllLanes, stays);
        __syncwarp();
        if (stays)
            row[kept + rank_in(staying)] = entry;
        ties -= __popc(tied), kept += __popc(staying);
    }
    __syncwarp();
}

} // namespace tchn
