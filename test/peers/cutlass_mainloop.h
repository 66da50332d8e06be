// CUTLASS's GEMM for sm_100a on a single tile, in the configurations whose times are published.
// D[M, N] = A[M, K] * B[N, K]^T, with D stored by columns.
#pragma once
#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using namespace cute;
namespace collective = cutlass::gemm::collective;

// A stage count of 0 asks for as many as fit.
template <class Input, int M, int N, int K, int Stages> struct Configuration {
    using Row = cutlass::layout::RowMajor;
    using Column = cutlass::layout::ColumnMajor;
    using BlockTile = Shape<Int<M>, Int<N>, Int<K>>;
    using Cluster = Shape<_1, _1, _1>;
    using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
        cutlass::arch::Sm100, cutlass::arch::OpClassTensorOp, BlockTile, Cluster,
        cutlass::epilogue::collective::EpilogueTileAuto, float, float, void, Column, 8, bfloat16_t, Column, 8,
        cutlass::epilogue::NoSmemWarpSpecialized1Sm>::CollectiveOp;
    using Count = conditional_t<Stages == 0,
                                collective::StageCountAutoCarveout<sizeof(typename Epilogue::SharedStorage)>,
                                collective::StageCount<Stages>>;
    using Mainloop =
        typename collective::CollectiveBuilder<cutlass::arch::Sm100, cutlass::arch::OpClassTensorOp, Input,
                                               Row, 16 / sizeof(Input), Input, Column, 16 / sizeof(Input),
                                               float, BlockTile, Cluster, Count,
                                               cutlass::gemm::KernelTmaWarpSpecialized1SmSm100>::CollectiveOp;
    // The published runs have the default scheduler, which asks clusterlaunchcontrol for a second tile and
    // gets none.
    using Kernel = cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int, int>, Mainloop, Epilogue,
                                                        cutlass::gemm::StaticPersistentScheduler>;
};

// Defines a kernel, and a variable that tells how much shared memory it needs.
#define KERNEL(name, ...)                                                                    \
    using Kernel_##name = Configuration<__VA_ARGS__>::Kernel;                                \
    __device__ int shared_bytes_##name = Kernel_##name::SharedStorageSize;                   \
    extern "C" __global__ __launch_bounds__(Kernel_##name::MaxThreadsPerBlock, 1) void name( \
        __grid_constant__ const Kernel_##name::Params parameter) {                           \
        extern __shared__ char shared[];                                                     \
        Kernel_##name{}(parameter, shared);                                                  \
    }
