// D = A, through CuTe's TMA load. On sm_120a that names the block's own shared memory, and not the cluster's.
#include "launch.h"

#include <cute/tensor.hpp>

#include <cutlass/arch/barrier.h>

using namespace cute;
using cutlass::arch::ClusterTransactionBarrier;
constexpr int side = 64, threads = 128, bytes = side * side * sizeof(int);
using Square = Layout<Shape<Int<side>, Int<side>>, Stride<Int<side>, _1>>;
using Staged = decltype(tile_to_shape(GMMA::Layout_K_SW128_Atom<int>{}, Square{}.shape()));

static auto load_of(void *data) {
    return make_tma_copy(SM90_TMA_LOAD{}, make_tensor(make_gmem_ptr(static_cast<int *>(data)), Square{}),
                         Staged{});
}

struct Parameter {
    decltype(load_of(nullptr)) load;
    int *d;
};

extern "C" __global__ void copy_square(const __grid_constant__ Parameter parameter) {
    extern __shared__ __align__(1024) int memory[];
    uint64_t *full = reinterpret_cast<uint64_t *>(memory + side * side);
    Tensor staged = make_tensor(make_smem_ptr(memory), Staged{});
    if (threadIdx.x == 0) ClusterTransactionBarrier::init(full, 1);
    cutlass::arch::fence_view_async_shared();
    __syncthreads();
    if (threadIdx.x == 0) {
        auto block = parameter.load.get_slice(0);
        ClusterTransactionBarrier::arrive_and_expect_tx(full, bytes);
        copy(parameter.load.with(*full), block.partition_S(parameter.load.get_tma_tensor(Square{}.shape())),
             block.partition_D(staged));
    }
    ClusterTransactionBarrier::wait(full, 0);
    for (int i = threadIdx.x; i < side * side; i += threads) parameter.d[i] = staged(i / side, i % side);
}

extern "C" void prepare(const Gemm *gemm, Launch *launch) {
    *launch = {{1, 1, 1}, {1, 1, 1}, threads, bytes + sizeof(uint64_t)};
    launch->pass(Parameter{load_of(gemm->a), static_cast<int *>(gemm->d)});
}
