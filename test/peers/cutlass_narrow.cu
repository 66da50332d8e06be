// CUTLASS's GEMMs of narrow elements, for sm_100a or sm_120a. A is [M, K] and B is [N, K], both packed, and D
// is f32. With SCALED, each operand's scales follow it in its allocation, in groups of 512 bytes.
#include "launch.h"

// This comes first, or the shift of e2m1 operands on sm_120a finds the wrong `transform`.
#include <cute/tensor.hpp>

#include <cutlass/cutlass.h>
#include <cutlass/device_kernel.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using namespace cute;
using Row = cutlass::layout::RowMajor;
using Arch = cutlass::arch::ARCH;
using Class =
    conditional_t<SCALED, cutlass::arch::OpClassBlockScaledTensorOp, cutlass::arch::OpClassTensorOp>;
using BlockTile = Shape<Int<TILE_M>, Int<TILE_N>, Int<TILE_K>>;
using Cluster = Shape<Int<CLUSTER_M>, _1, _1>;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Arch, Class, BlockTile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float, void, Row,
    4, float, Row, 4, cutlass::epilogue::EPILOGUE>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Arch, Class, cutlass::LEFT, Row, 128, cutlass::RIGHT, cutlass::layout::ColumnMajor, 128, float, BlockTile,
    Cluster, cutlass::gemm::collective::StageCount<2>, cutlass::gemm::MAINLOOP>::CollectiveOp;
using Kernel = cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int, int>, Mainloop, Epilogue,
                                                    cutlass::gemm::StaticPersistentScheduler>;
template __global__ void cutlass::device_kernel<Kernel>(CUTLASS_GRID_CONSTANT Kernel::Params const);

template <class Element, class Scale>
void place_scales(const Element *matrix, int size, const Scale *&scales) {
    scales = reinterpret_cast<const Scale *>(reinterpret_cast<const char *>(matrix) +
                                             size * sizeof_bits_v<Element> / 8);
}

// `form` is the number of SMs.
extern "C" void prepare(const Gemm *gemm, Launch *launch) {
    Kernel::Arguments arguments{};
    auto &mainloop = arguments.mainloop;
    arguments.mode = cutlass::gemm::GemmUniversalMode::kGemm;
    arguments.problem_shape = {gemm->m, gemm->n, gemm->k, 1};
    mainloop.ptr_A = static_cast<decltype(mainloop.ptr_A)>(gemm->a);
    mainloop.ptr_B = static_cast<decltype(mainloop.ptr_B)>(gemm->b);
    get<0>(mainloop.dA) = get<0>(mainloop.dB) = gemm->k;
#if SCALED
    place_scales(mainloop.ptr_A, gemm->m * gemm->k, mainloop.ptr_SFA);
    place_scales(mainloop.ptr_B, gemm->n * gemm->k, mainloop.ptr_SFB);
    mainloop.layout_SFA = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFA(arguments.problem_shape);
    mainloop.layout_SFB = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFB(arguments.problem_shape);
#endif
    arguments.epilogue.ptr_D = static_cast<float *>(gemm->d);
    get<0>(arguments.epilogue.dD) = gemm->n;
    arguments.hw_info.sm_count = gemm->form;
    arguments.hw_info.max_active_clusters = gemm->form / CLUSTER_M;

    Kernel::Params parameter = Kernel::to_underlying_arguments(arguments, nullptr);
    dim3 grid = Kernel::get_grid_shape(parameter);
    *launch = {
        {grid.x, grid.y, grid.z}, {CLUSTER_M, 1, 1}, Kernel::MaxThreadsPerBlock, Kernel::SharedStorageSize};
    launch->pass(parameter);
}
