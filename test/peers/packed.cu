// Work on several elements at a time, as CUDA's and CUTLASS's headers spell it: atomic additions of vectors and of
// pairs, and the widening of packed integers by lop3, prmt and packed arithmetic. `Gemm::form` picks one.
#include "launch.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cutlass/numeric_conversion.h>

constexpr int threads = 64;

// Each of A's `m` rows is added to D, by way of shared memory if `Staged`.
template <class Unit, bool Staged = false> struct Add {
    static __device__ void run(Gemm gemm) {
        __shared__ Unit staged[threads];
        Unit *rows = static_cast<Unit *>(gemm.a), *total = static_cast<Unit *>(gemm.d);
        if (Staged) staged[threadIdx.x] = total[threadIdx.x];
        __syncthreads();
        for (int row = 0; row < gemm.m; row++) {
            int column = (threadIdx.x + 24 * row) % threads;
            atomicAdd(Staged ? &staged[column] : &total[column], rows[row * threads + column]);
        }
        __syncthreads();
        if (Staged) total[threadIdx.x] = staged[threadIdx.x];
    }
};

template <class To, class From> struct Widen {
    static __device__ void run(Gemm gemm) {
        static_cast<cutlass::Array<To, 8> *>(gemm.d)[threadIdx.x] = cutlass::NumericArrayConverter<To, From, 8>{}(
            static_cast<cutlass::Array<From, 8> *>(gemm.a)[threadIdx.x]);
    }
};

template <class... Forms> __global__ void run_form(Gemm gemm) {
    int form = 0;
    ((form++ == gemm.form ? Forms::run(gemm) : void()), ...);
}
template __global__ void run_form<FORMS>(Gemm);

extern "C" void prepare(const Gemm *gemm, Launch *launch) {
    *launch = {{1, 1, 1}, {1, 1, 1}, threads, 0};
    launch->pass(*gemm);
}
