// A warp's shared memory for turning one row a lane into contiguous stores.
#pragma once

#include "cuda/core/tuning.cuh"
#include "cuda/core/vector.cuh"
#include "cuda/core/warp.cuh"

namespace tchn {

template <typename T>
struct Turntable {
    T values[3 * kWarp];

    // This lane gets values `lane`, `lane + 32` and `lane + 64` of all the lanes' rows.
    template <typename U>
    __device__ Vec<U> turn(Vec<U> row) {
        U* held = reinterpret_cast<U*>(values);
        reinterpret_cast<Vec<U>*>(held)[lane_id()] = row;
        __syncwarp();
        const Vec<U> turned = {held[lane_id()], held[lane_id() + kWarp],
                               held[lane_id() + 2 * kWarp]};
        __syncwarp();
        return turned;
    }

    __device__ Vec<T> turn_back(Vec<T> turned) {
        values[lane_id()] = turned.x, values[lane_id() + kWarp] = turned.y,
        values[lane_id() + 2 * kWarp] = turned.z;
        __syncwarp();
        const Vec<T> row = reinterpret_cast<Vec<T>*>(values)[lane_id()];
        __syncwarp();
        return row;
    }
};

// In a block of up to `kBlockWarps`.
template <typename T>
__device__ inline Turntable<T>& own_turntable() {
    __shared__ Turntable<T> turntables[kBlockWarps];
    return turntables[threadIdx.x / kWarp];
}

} // namespace tchn
