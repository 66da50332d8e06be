// CUTLASS's persistent, warp-specialized GEMM with clusters and multicast, for sm_90a or sm_100a.
// With no -D, it is the bf16 kernel that the benchmarks measure: A is [M, K] and B is [N, K].
#include "launch.h"

#include <cutlass/cutlass.h>
#include <cutlass/device_kernel.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#ifndef ARCH
#define ARCH Sm90
#define MAINLOOP KernelTmaWarpSpecializedCooperative
#define EPILOGUE TmaWarpSpecializedCooperative
#define TILE_M 128
#define TILE_N 256
#define CLUSTER_M 2
#define CLUSTER_N 1
#define INPUT bfloat16_t
#define TOTAL float
#define OUTPUT bfloat16_t
#define B_ORDER ColumnMajor
#endif

using namespace cute;
using Row = cutlass::layout::RowMajor;
using BlockTile = Shape<Int<TILE_M>, Int<TILE_N>, Int<128 / sizeof(INPUT)>>;
using Cluster = Shape<Int<CLUSTER_M>, Int<CLUSTER_N>, _1>;
constexpr int input_run = 16 / sizeof(INPUT), output_run = 16 / sizeof(OUTPUT);

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    cutlass::arch::ARCH, cutlass::arch::OpClassTensorOp, BlockTile, Cluster,
    cutlass::epilogue::collective::EpilogueTileAuto, TOTAL, TOTAL, void, Row, output_run, OUTPUT, Row,
    output_run, cutlass::epilogue::EPILOGUE>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    cutlass::arch::ARCH, cutlass::arch::OpClassTensorOp, INPUT, Row, input_run, INPUT,
    cutlass::layout::B_ORDER, input_run, TOTAL, BlockTile, Cluster,
    cutlass::gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    cutlass::gemm::MAINLOOP>::CollectiveOp;
// The default scheduler of sm_100a steals blocks through clusterlaunchcontrol.
using Scheduler = conditional_t<is_same_v<cutlass::arch::ARCH, cutlass::arch::Sm90>,
                                cutlass::gemm::PersistentScheduler, cutlass::gemm::StaticPersistentScheduler>;
using Kernel = cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int, int>, Mainloop, Epilogue, Scheduler>;
template __global__ void cutlass::device_kernel<Kernel>(CUTLASS_GRID_CONSTANT Kernel::Params const);

// The strides of a dense [rows, columns] matrix whose unit stride the type has already fixed.
template <class Stride> Stride dense(int rows, int columns) {
    Stride stride{};
    if constexpr (is_static_v<decltype(get<0>(stride))>)
        get<1>(stride) = rows;
    else
        get<0>(stride) = columns;
    return stride;
}

// `form` is the number of SMs.
extern "C" void prepare(const Gemm *gemm, Launch *launch) {
    Kernel::Arguments arguments{};
    arguments.mode = cutlass::gemm::GemmUniversalMode::kGemm;
    arguments.problem_shape = {gemm->m, gemm->n, gemm->k, 1};
    arguments.mainloop.ptr_A = static_cast<INPUT *>(gemm->a);
    arguments.mainloop.dA = dense<Kernel::StrideA>(gemm->m, gemm->k);
    arguments.mainloop.ptr_B = static_cast<INPUT *>(gemm->b);
    arguments.mainloop.dB = dense<Kernel::StrideB>(gemm->n, gemm->k);
    arguments.epilogue.ptr_D = static_cast<OUTPUT *>(gemm->d);
    arguments.epilogue.dD = dense<Kernel::StrideD>(gemm->m, gemm->n);
    // Given these, CUTLASS asks the CUDA runtime nothing.
    arguments.hw_info.sm_count = gemm->form;
    arguments.hw_info.max_active_clusters = gemm->form / (CLUSTER_M * CLUSTER_N);
    arguments.scheduler.max_swizzle_size = 8;

    Kernel::Params parameter = Kernel::to_underlying_arguments(arguments, nullptr);
    dim3 grid = Kernel::get_grid_shape(parameter);
    *launch = {{grid.x, grid.y, grid.z},
               {CLUSTER_M, CLUSTER_N, 1},
               Kernel::MaxThreadsPerBlock,
               Kernel::SharedStorageSize};
    launch->pass(parameter);
}
