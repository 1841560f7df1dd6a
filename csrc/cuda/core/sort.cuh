// Sorts for a warp and for a team. All are bitonic networks whose comparisons point one way, so
// that any length will do.
#pragma once

#include "cuda/core/team.cuh"

namespace tchn {

// The entries that a comparison of a stage joins. The first stage of a merge mirrors its half.
struct Comparison {
    unsigned low, high;

    __device__ Comparison(unsigned number, unsigned half, unsigned step)
        : low((number & ~(step - 1)) * 2 + (number & (step - 1))),
          high(low ^ (step == half ? 2 * step - 1 : step)) {}
};

// In shared memory. `order(low, high)` swaps two entries if they are out of order.
template <typename Order>
__device__ inline void sort_entries(unsigned length, Order order) {
    __syncwarp();
#pragma unroll 1
    for (unsigned half = 1; half < length; half *= 2) {
#pragma unroll 1
        for (unsigned step = half; step > 0; step /= 2) {
#pragma unroll 1
            for (unsigned number = lane_id();; number += kWarp) {
                const Comparison of(number, half, step);
                if (of.low >= length)
                    break;
                if (of.high < length)
                    order(of.low, of.high);
            }
            __syncwarp();
        }
    }
}

// A lane's share of the keys that a warp sorts in its registers.
struct alignas(16) Quad {
    static constexpr unsigned kInWarp = 4 * kWarp;
    unsigned keys[4];

    // The stages of a merge of two runs of `kHalf`, as far as they stay within the warp.
    template <int kHalf>
    __device__ void merge() {
#pragma unroll
        for (int step = min(kHalf, int(kInWarp) / 2); step > 0; step /= 2) {
            const int partner = step == kHalf ? 2 * step - 1 : step;
            unsigned others[4];
#pragma unroll
            for (int k = 0; k < 4; ++k) {
                others[k] = keys[k ^ partner % 4];
                if (partner >= 4)
                    others[k] = __shfl_xor_sync(kAllLanes, others[k], partner / 4);
            }
#pragma unroll
            for (int k = 0; k < 4; ++k) {
                const bool is_upper = step < 4 ? k & step : lane_id() & step / 4;
                keys[k] = is_upper ? max(keys[k], others[k]) : min(keys[k], others[k]);
            }
        }
    }

    __device__ void sort() {
        merge<1>(), merge<2>(), merge<4>(), merge<8>(), merge<16>(), merge<32>(), merge<64>();
    }
};

// Sorts keys in shared memory, and pads them with ~0 to a multiple of 128. Ends with a `sync`.
__device__ inline void sort_keys(const Team& team, Quad* quads, unsigned length) {
    const unsigned padded = (length + Quad::kInWarp - 1) / Quad::kInWarp * kWarp;
#pragma unroll 1
    for (unsigned at = team.thread(); at < padded; at += Team::kThreads) {
        Quad own = quads[at];
#pragma unroll
        for (int k = 0; k < 4; ++k)
            own.keys[k] = 4 * at + k < length ? own.keys[k] : ~0u;
        own.sort(), quads[at] = own;
    }
    team.sync();
#pragma unroll 1
    for (unsigned half = kWarp; half < padded; half *= 2) {
#pragma unroll 1
        for (unsigned step = half; step >= kWarp; step /= 2) {
#pragma unroll 1
            for (unsigned number = team.thread();; number += Team::kThreads) {
                const Comparison of(number, half, step);
                if (of.low >= padded)
                    break;
                if (of.high >= padded)
                    continue;
                const Quad low = quads[of.low], high = quads[of.high];
                Quad least, most;
#pragma unroll
                for (int k = 0; k < 4; ++k) {
                    least.keys[k] = min(low.keys[k], high.keys[step == half ? 3 - k : k]);
                    most.keys[k] = max(high.keys[k], low.keys[step == half ? 3 - k : k]);
                }
                quads[of.low] = least, quads[of.high] = most;
            }
            team.sync();
        }
#pragma unroll 1
        for (unsigned at = team.thread(); at < padded; at += Team::kThreads) {
            Quad own = quads[at];
            own.merge<Quad::kInWarp>(), quads[at] = own;
        }
        team.sync();
    }
}

} // namespace tchn
