// Sorts each row by (j, S) and writes it out, a warp to a row.
#pragma once

#include "cuda/core/launch.cuh"
#include "cuda/search/row_sinks.cuh"

namespace tchn {

constexpr int kRowWarps = 8;
constexpr int kShortRow = 128;

struct ShortRow {
    alignas(16) int atoms[kShortRow];
    unsigned char order[kShortRow];
};

// Ranks by counting. Returns false if an atom comes twice, as with several images.
__device__ inline bool order_short_row(const RowKeys& keys, int length, ShortRow& row) {
    const int lane = lane_id(), padded = (length + 3) & ~3;
    for (int at = lane; at < padded; at += kWarp)
        row.atoms[at] = at < length ? keys.atom(at) : INT32_MAX;
    __syncwarp();
    int ranks[kShortRow / kWarp] = {}, sum = 0;
#pragma unroll
    for (int part = 0; part < kShortRow / kWarp; part += 2) {
        if (part * kWarp >= length)
            break;
        const int at = part * kWarp + lane;
        const int one = at < length ? row.atoms[at] : 0,
                  two = at + kWarp < length ? row.atoms[at + kWarp] : 0;
#pragma unroll 2
        for (int other = 0; other < padded; other += 4) {
            const int4 four = *reinterpret_cast<const int4*>(row.atoms + other);
            const auto below = [&](int own) {
                return (unsigned(four.x - own) >> 31) + (unsigned(four.y - own) >> 31) +
                       (unsigned(four.z - own) >> 31) + (unsigned(four.w - own) >> 31);
            };
            ranks[part] += below(one), ranks[part + 1] += below(two);
        }
        sum += ranks[part] + ranks[part + 1];
    }
    if (warp_sum(sum) != length * (length - 1) / 2)
        return false;
#pragma unroll
    for (int part = 0; part < kShortRow / kWarp; ++part) {
        if (part * kWarp + lane < length)
            row.order[ranks[part]] = part * kWarp + lane;
    }
    return true;
}

// A bitonic network whose comparisons all point one way, so that it serves any length.
__device__ inline void sort_in_place(const RowKeys& keys, unsigned length) {
    for (unsigned half = 1; half < length; half *= 2) {
        for (unsigned step = half; step > 0; step /= 2) {
            for (unsigned pair = lane_id();; pair += kWarp) {
                const unsigned low = (pair & ~(step - 1)) * 2 + (pair & (step - 1));
                const unsigned high = low ^ (step == half ? 2 * step - 1 : step);
                if (low >= length)
                    break;
                if (high >= length)
                    continue;
                const Entry<int> a = {0, keys.atom(low), keys.shift(low)};
                const Entry<int> b = {0, keys.atom(high), keys.shift(high)};
                if (b < a)
                    keys.set(low, b.atom, b.shift), keys.set(high, a.atom, a.shift);
            }
            __syncwarp();
        }
    }
}

template <typename T>
__global__ void __launch_bounds__(kRowWarps* kWarp)
    write_rows(const __grid_constant__ Input input, const __grid_constant__ Output output,
               Workspace<T> work) {
    __shared__ ShortRow short_rows[kRowWarps];
    await_previous_kernel();
    const int atom = blockIdx.x * kRowWarps + threadIdx.x / kWarp;
    if (atom >= input.atoms || conclude(input, output, work.counters->tally, false).fault)
        return;
    const unsigned length = work.ranks[atom];
    const int64_t first = row_start(input, output, atom);
    const RowKeys keys(output, first);
    ShortRow& row = short_rows[threadIdx.x / kWarp];
    const bool ordered = length <= kShortRow && order_short_row(keys, length, row);
    if (!ordered)
        sort_in_place(keys, length);
    __syncwarp();

    const Row* cell = work.grid_of(input, system_of(input, atom)).cell;
    const Vec<T> position = load_row<T>(input.tensors.positions, atom);
    for (unsigned at = lane_id(); at < length; at += kWarp) {
        const unsigned source = ordered ? row.order[at] : at;
        const int other = keys.atom(source);
        const Shift shift = keys.shift(source);
        const Vec<T> delta =
            pair_delta(position, load_row<T>(input.tensors.positions, other), shift, cell);
        store_pair(output, first + at, atom, other, oriented(delta, false), sqrt(dot(delta, delta)),
                   shift);
    }
    if (input.format != Format::Matrix)
        return;
    if (lane_id() == 0)
        output.rows[atom] = length;
    for (unsigned at = length + lane_id(); at < output.width; at += kWarp) {
        store_pair<T>(output, first + at, atom, atom, {T(input.cutoff), 0, 0}, T(input.cutoff), 0);
    }
}

} // namespace tchn
