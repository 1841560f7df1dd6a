// The pairs of a list that are within a shorter cutoff.
#include "cuda/derive/sift.cuh"

namespace tchn {
namespace {

template <typename T>
struct LongerList {
    Within job;

    __device__ bool is_idle() const { return false; }
    __device__ Report report() const { return *job.list_status; }
    __device__ int64_t slots() const { return job.list.slots; }
    __device__ const int64_t* offsets() const { return job.list.offsets; }

    __device__ int index(int64_t at) const {
        return job.sifted.index64 ? static_cast<const int64_t*>(job.list.pairs)[at]
                                  : static_cast<const int*>(job.list.pairs)[at];
    }

    struct Stretch {
        const LongerList& list;
        int64_t first;
        int first_row, last_row;

        __device__ T peek(int at) const {
            return static_cast<const T*>(list.job.list.distances)[first + at];
        }

        __device__ bool keeps(int, T distance) const {
            return distance < T(list.job.sifted.cutoff);
        }

        // A few offsets in the cache spare a pass over the whole first row of `pairs`.
        __device__ int row_of(int64_t slot) const {
            if (!list.offsets())
                return list.index(slot);
            int low = first_row;
            for (int high = last_row; low < high;) {
                const int middle = (low + high + 1) / 2;
                list.offsets()[middle] <= slot ? low = middle : high = middle - 1;
            }
            return low;
        }

        __device__ KeptPair<T> pair(int at) const {
            const PairColumns& columns = list.job.list;
            const int64_t slot = first + at;
            KeptPair<T> pair = {0, list.index(columns.slots + slot),
                                columns.shifts ? load_row<int>(columns.shifts, slot) : Vec<int>{},
                                load_row<T>(columns.deltas, slot), peek(at)};
            pair.i = row_of(slot);
            return pair;
        }
    };

    __device__ Stretch stretch(int64_t first, int length) const {
        constexpr int kPerLine = 128 / sizeof(T);
        if (const int at = kPerLine * lane_id(); at < length)
            prefetch_far(static_cast<const T*>(job.list.distances) + first + at);
        const auto row = [&](int64_t slot) {
            return offsets() ? max(min(index(slot), job.sifted.atoms - 1), 0) : 0;
        };
        return {*this, first, row(first), row(first + length - 1)};
    }
};

template <typename T>
__global__ void __launch_bounds__(kBlockThreads)
    finish_within(const __grid_constant__ LongerList<T> list, const __grid_constant__ Sieve sieve) {
    await_previous_kernel();
    finish_sifting<T>(list, list.job.sifted, sieve, list.job.errand);
}

template <typename T>
int within(const Within& job) {
    const Sieve sieve(job.list.slots, job.errand.multiprocessors, job.errand.scratch);
    Launcher launch = launcher_for(job.errand);
    start_chain(launch, sieve.chain);
    launch(sift<T, LongerList<T>>, sieve.chain.tiles, kBlockThreads, LongerList<T>{job}, job.sifted,
           sieve);
    launch(finish_within<T>, finishing_blocks(job.sifted, job.errand), kBlockThreads,
           LongerList<T>{job}, sieve);
    return launch.error;
}

} // namespace

int64_t tchn_sift_scratch_bytes(int64_t slots, int multiprocessors) {
    return Sieve(slots, multiprocessors, nullptr).bytes;
}

int tchn_within(const Within* job) {
    return job->sifted.f64 ? within<double>(*job) : within<float>(*job);
}

} // namespace tchn
