// Each two slots of a row. The work is shared out by output, so no row is too long or too short.
#include <cub/block/block_scan.cuh>

#include "cuda/core/store_out.cuh"
#include "cuda/derive/errand.cuh"

namespace tchn {
namespace {

constexpr int kRowsPerThread = 4, kMostRounds = 32;
// With fewer rows than such a block has room for, each sums them for itself, in the only launch.
constexpr int kLoneThreads = 1024, kFewRows = kRowsPerThread * kLoneThreads;

struct Rows {
    Chain chain;
    // `[atoms + 1]`: the triplets before each row.
    int64_t* starts;

    Rows(int atoms, void* scratch)
        : chain{static_cast<Count*>(scratch),
                unsigned(blocks_for(atoms + 1, kRowsPerThread * kBlockThreads))},
          starts(reinterpret_cast<int64_t*>(uintptr_t(scratch) + chain.bytes())) {}
};

struct RowSlots {
    int64_t first, length;

    __device__ static RowSlots of(const Triplets& job, int atom) {
        const auto bounded = [&](int at) {
            return max(int64_t{0}, min(job.offsets[at], job.list_slots));
        };
        return {bounded(atom), max(bounded(atom + 1) - bounded(atom), int64_t{0})};
    }
};

__device__ Count triangle(Count side) {
    return side * (side + 1) / 2;
}

// The largest side whose triangle is at most `area`.
__device__ Count triangle_side(Count area) {
    if (area < 1 << 16)
        return unsigned(__fsqrt_rn(2.0f * unsigned(area) + 0.25f) - 0.5f);
    const Count side = sqrt(2.0 * area + 0.25) - 0.5;
    return side - (triangle(side) > area) + (triangle(side + 1) <= area);
}

// The triplets of one thread's rows.
struct RowCounts {
    int first;
    Count earlier[kRowsPerThread], total = 0;

    __device__ RowCounts(const Triplets& job, int thread) : first(thread * kRowsPerThread) {
        const bool is_sound = job.list_status->fault == 0;
#pragma unroll
        for (int k = 0; k < kRowsPerThread; ++k) {
            const Count length = first + k < job.atoms ? RowSlots::of(job, first + k).length : 0;
            earlier[k] = total;
            total += is_sound ? triangle(length) - length : 0;
        }
    }

    __device__ void store(const Triplets& job, int64_t* starts, Count before) const {
#pragma unroll
        for (int k = 0; k < kRowsPerThread; ++k) {
            if (first + k <= job.atoms)
                starts[first + k] = (before + earlier[k]) % Chain::kSums;
        }
    }
};

__global__ void __launch_bounds__(kBlockThreads) count_triplets(Triplets job, Rows rows) {
    await_previous_kernel();
    admit_next_kernel();
    const unsigned tile = rows.chain.take_tile();
    const RowCounts own(job, tile * kBlockThreads + threadIdx.x);
    const Count through = inclusive_sum(own.total);
    const Count before = rows.chain.before_warp(tile, from_lane(through, kWarp - 1));
    own.store(job, rows.starts, before + through - own.total);
}

// The warp finds the row of a triplet, 32 places at a time.
__device__ int find_row(const int64_t* starts, int atoms, int64_t triplet) {
    int low = 0;
    for (int span = atoms; span > 1;) {
        span = (span + kWarp - 1) / kWarp;
        const int probe = low + span * lane_id();
        const bool is_before = probe < atoms && starts[probe] <= triplet;
        low += span * (31 - __clz(__ballot_sync(kAllLanes, is_before) | 1));
    }
    return low;
}

// The row of a triplet, which is mostly `row` or just after it.
__device__ int gallop(const int64_t* starts, int atoms, int row, int64_t triplet) {
    const auto reaches = [&](int step) {
        return row + step < atoms && starts[row + step] <= triplet;
    };
    int step = 1;
    for (; reaches(step); step *= 2)
        row += step;
    for (step /= 2; step > 0; step /= 2)
        row += reaches(step) ? step : 0;
    return row;
}

// Each warp writes so many `rounds`. The whole grid takes part.
__device__ void write_rounds(const Triplets& job, const int64_t* starts, int rounds) {
    const Report list = *job.list_status;
    const Report report =
        finish_errand(job.errand, list, starts[job.atoms], job.slots, FaultKind::TooManyTriplets);
    const int64_t count = report.fault != 0 ? 0 : min(report.count, job.slots);
    const int64_t first = (int64_t{blockIdx.x} * blockDim.x + warp_in_block() * kWarp) * rounds;
    const int64_t end = min(first + rounds * kWarp, job.slots);
    const auto store = [&](int64_t at, int64_t a, int64_t b) {
        store_out(job.triplets + at, a), store_out(job.triplets + job.slots + at, b);
    };

    int64_t at = first + lane_id(), row_end = 0, last = 0;
    int row = first < count ? find_row(starts, job.atoms, first) : 0;
    for (; at < min(end, count); at += kWarp) {
        if (at >= row_end) {
            row = gallop(starts, job.atoms, row, at);
            const RowSlots slots = RowSlots::of(job, row);
            row_end = starts[row + 1], last = max(slots.first + slots.length - 1, int64_t{0});
        }
        // From the row's end, the triplets of each `a` make the lines of a triangle.
        const Count from_end = row_end - 1 - at, line = triangle_side(from_end);
        store(at, last - min(line + 1, Count(last)),
              last - min(from_end - triangle(line), Count(last)));
    }
    // The list's own padding is harmless, if it has any.
    const int64_t pairs = sound_slots(list, job.list_slots);
    const int64_t spare = pairs < job.list_slots ? pairs : 0;
    const unsigned choices = min(job.list_slots - spare, int64_t{~0u});
    for (; at < end; at += kWarp)
        store(at, spare + unsigned(at) % choices, spare + unsigned(at) % choices);
}

__global__ void __launch_bounds__(kBlockThreads)
    write_triplets(Triplets job, Rows rows, int rounds) {
    await_previous_kernel();
    write_rounds(job, rows.starts, rounds);
}

__global__ void __launch_bounds__(kLoneThreads) count_and_write_triplets(Triplets job, int rounds) {
    using Scan = cub::BlockScan<Count, kLoneThreads, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ Scan::TempStorage memory;
    __shared__ int64_t starts[kFewRows];
    const RowCounts own(job, threadIdx.x);
    Count before;
    Scan(memory).ExclusiveSum(own.total, before);
    own.store(job, starts, before);
    __syncthreads();
    write_rounds(job, starts, rounds);
}

} // namespace

int64_t tchn_triplet_scratch_bytes(int atoms) {
    return Rows(atoms, nullptr).chain.bytes() + (int64_t{atoms} + 1) * sizeof(int64_t);
}

int tchn_triplets(const Triplets* job) {
    Launcher launch = launcher_for(job->errand);
    const int64_t filling = job->slots / (job->errand.multiprocessors * kLoneThreads);
    const int rounds = std::min<int64_t>(filling + 1, kMostRounds);
    if (job->atoms < kFewRows) {
        launch(count_and_write_triplets, blocks_for(job->slots, rounds * kLoneThreads),
               kLoneThreads, *job, rounds);
        return launch.error;
    }
    const Rows rows(job->atoms, job->errand.scratch);
    // A pass that only fills has the sums of the one that counted.
    if (job->errand.flag) {
        start_chain(launch, rows.chain);
        launch(count_triplets, rows.chain.tiles, kBlockThreads, *job, rows);
    }
    launch(write_triplets, blocks_for(job->slots, rounds * kBlockThreads), kBlockThreads, *job,
           rows, rounds);
    return launch.error;
}

} // namespace tchn
