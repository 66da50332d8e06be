// The hand-overs that no GEMM of the peers uses, through CUTLASS's and libcu++'s wrappers: bytes expected apart
// from an arrival, an arrival at a named barrier, and a wait for a bulk store's writes. D = reversed 2 * A, by way of B.
#include "launch.h"

#include <cuda/ptx>
#include <cute/arch/copy_sm90_tma.hpp>
#include <cutlass/arch/barrier.h>

using cutlass::arch::ClusterTransactionBarrier;
using cutlass::arch::NamedBarrier;
constexpr int side = 64, bytes = side * sizeof(int);

extern "C" __global__ void hand_over(Gemm gemm) {
    __shared__ alignas(16) int staged[side];
    __shared__ uint64_t full;
    int thread = threadIdx.x;
    if (thread == 0) ClusterTransactionBarrier::init(&full, 1);
    cutlass::arch::fence_view_async_shared();
    __syncthreads();
    if (thread < side) {
        if (thread == 0) {
            ClusterTransactionBarrier::expect_transaction(&full, bytes);
            cute::SM90_BULK_COPY_G2S::copy(gemm.a, &full, staged, bytes);
            ClusterTransactionBarrier::arrive(&full);
        }
        ClusterTransactionBarrier::wait(&full, 0);
        staged[thread] *= 2;
        cutlass::arch::fence_view_async_shared();
        NamedBarrier::arrive(2 * side, 0);
        return;
    }
    NamedBarrier::sync(2 * side, 0);
    if (thread == side) {
        cute::SM90_BULK_COPY_S2G::copy(staged, gemm.b, bytes);
        cuda::ptx::cp_async_bulk_commit_group();
        cuda::ptx::cp_async_bulk_wait_group(cuda::ptx::n32_t<0>{});
    }
    NamedBarrier::sync(side, 1);
    static_cast<int *>(gemm.d)[thread - side] = static_cast<int *>(gemm.b)[2 * side - 1 - thread];
}

extern "C" void prepare(const Gemm *gemm, Launch *launch) {
    *launch = {{1, 1, 1}, {1, 1, 1}, 2 * side, 0};
    launch->pass(*gemm);
}
