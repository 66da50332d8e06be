// The host code of every kernel of cutlass_mainloop.h. It is built once, so each kernel needs only nvcc's
// device pass.
#include "cutlass_mainloop.h"
#include "launch.h"

// All configurations lay out Params alike, and on a single tile only the sizes and the tensor maps differ.
using Kernel = Configuration<bfloat16_t, 64, 16, 16, 2>::Kernel;

// A box is as deep as the tile, up to the widest swizzle.
static void encode(const void *map, void *matrix, int rows, int depth, int tile_depth, int element_bytes) {
    int box_bytes = std::min(tile_depth * element_bytes, 128);
    cuuint64_t sizes[] = {cuuint64_t(depth), cuuint64_t(rows), 1},
               strides[] = {cuuint64_t(depth) * element_bytes, 0};
    cuuint32_t box[] = {cuuint32_t(box_bytes / element_bytes), cuuint32_t(rows), 1}, steps[] = {1, 1, 1};
    auto swizzle = box_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                   : box_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                     : CU_TENSOR_MAP_SWIZZLE_32B;
    cuTensorMapEncodeTiled(static_cast<CUtensorMap *>(const_cast<void *>(map)),
                           element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_BFLOAT16
                                              : CU_TENSOR_MAP_DATA_TYPE_UINT8,
                           3, matrix, sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                           CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

// `form` is four times the tile's depth, plus the bytes of an element. The caller knows the shared memory's
// size.
extern "C" void prepare(const Gemm *gemm, Launch *launch) {
    Kernel::Arguments arguments{};
    arguments.mode = cutlass::gemm::GemmUniversalMode::kGemm;
    arguments.problem_shape = {64, 16, 16, 1};
    arguments.mainloop = {
        static_cast<bfloat16_t *>(gemm->a), {16, {}, 0}, static_cast<bfloat16_t *>(gemm->b), {16, {}, 0}};
    arguments.epilogue.ptr_D = static_cast<bfloat16_t *>(gemm->d);
    arguments.epilogue.dD = {{}, gemm->m, 0};
    arguments.hw_info.sm_count = arguments.hw_info.max_active_clusters = 1;

    Kernel::Params parameter = Kernel::to_underlying_arguments(arguments, nullptr);
    parameter.problem_shape = {gemm->m, gemm->n, gemm->k, 1};
    int tile_depth = gemm->form / 4, element_bytes = gemm->form % 4;
    encode(parameter.mainloop.tma_load_a.get_tma_descriptor(), gemm->a, gemm->m, gemm->k, tile_depth,
           element_bytes);
    encode(parameter.mainloop.tma_load_b.get_tma_descriptor(), gemm->b, gemm->n, gemm->k, tile_depth,
           element_bytes);
    *launch = {{1, 1, 1}, {1, 1, 1}, Kernel::MaxThreadsPerBlock, 0};
    launch->pass(parameter);
}
