// Products of one tile with CuTe's atoms, for the forms that Triton lacks: unsigned integers, integers in
// tensor memory, operands with no swizzle, and a pair of blocks with A in tensor memory. A is [M, K] and B is
// [N, K]. FORMS lists instances of the templates below, and `Gemm::form` picks one.
#include "launch.h"

#include <cute/tensor.hpp>

#include <cute/arch/cluster_sm90.hpp>
#include <cute/arch/tmem_allocator_sm100.hpp>
#include <cutlass/arch/barrier.h>

using namespace cute;
constexpr int threads = 128, operand_bytes = 32 * 1024;

template <class T, int Rows, int Columns> __device__ auto matrix(void *data) {
    return make_tensor(make_gmem_ptr(static_cast<T *>(data)),
                       Layout<Shape<Int<Rows>, Int<Columns>>, Stride<Int<Columns>, _1>>{});
}

// A copy of a tensor in one of the two halves of dynamic shared memory.
template <class Source, class SharedLayout>
__device__ auto stage(Source source, int half, SharedLayout layout) {
    extern __shared__ __align__(1024) char memory[];
    using T = typename Source::value_type;
    Tensor staged = make_tensor(make_smem_ptr(reinterpret_cast<T *>(memory + half * operand_bytes)), layout);
#pragma unroll 1
    for (int i = threadIdx.x; i < size(staged); i += threads) staged(i) = source(i);
    return staged;
}

// By mma.sync, whose atom `Warps` warps repeat, or by wgmma.
template <class Op, int Warps, class AtomA, class AtomB> struct InRegisters {
    static constexpr int blocks = 1, m = 64, n = 64, k = 128;

    static __device__ void run(Gemm gemm) {
        TiledMMA mma = make_tiled_mma(Op{}, Layout<Shape<Int<Warps>, _1>>{});
        using Mma = decltype(mma);
        auto thread = mma.get_slice(threadIdx.x);
        Tensor a = stage(matrix<typename Mma::ValTypeA, m, k>(gemm.a), 0,
                         tile_to_shape(AtomA{}, Shape<Int<m>, Int<k>>{}));
        Tensor b = stage(matrix<typename Mma::ValTypeB, n, k>(gemm.b), 1,
                         tile_to_shape(AtomB{}, Shape<Int<n>, Int<k>>{}));
        Tensor d = thread.partition_C(matrix<typename Mma::ValTypeD, m, n>(gemm.d));
        cutlass::arch::fence_view_async_shared();
        __syncthreads();

        Tensor left = thread.partition_fragment_A(a);
        Tensor right = thread.partition_fragment_B(b);
        Tensor total = thread.make_fragment_C(d);
        if constexpr (is_same_v<typename Mma::FrgTypeA, typename Mma::ValTypeA>)
            copy(thread.partition_A(a), left);
        if constexpr (is_same_v<typename Mma::FrgTypeB, typename Mma::ValTypeB>)
            copy(thread.partition_B(b), right);
        clear(total);
        warpgroup_fence_operand(total);
        warpgroup_arrive();
        cute::gemm(mma, left, right, total);
        warpgroup_commit_batch();
        warpgroup_wait<0>();
        warpgroup_fence_operand(total);
        copy(total, d);
    }
};

__device__ inline void synchronize_tensor_memory() {
#ifdef CUTE_ARCH_TCGEN05_TMEM_ENABLED
    asm volatile("tcgen05.fence::before_thread_sync;");
    cluster_sync();
    asm volatile("tcgen05.fence::after_thread_sync;");
#endif
}

// By tcgen05.mma. An AtomA of void puts A in tensor memory.
template <class Op, class AtomA, class AtomB> struct InTensorMemory {
    using Mma = decltype(make_tiled_mma(Op{}));
    static constexpr int blocks = size(typename Mma::AtomThrID{}), k = 128, columns = 512;
    static constexpr int m = size<0>(typename Mma::AtomShape_MNK{}),
                         n = size<1>(typename Mma::AtomShape_MNK{});

    template <class Block, class Source>
    static __device__ auto place_a(Block block, Source a, uint32_t base) {
        auto shape = partition_shape_A(Mma{}, Shape<Int<m>, Int<k>>{});
        if constexpr (is_void_v<AtomA>) {
            Tensor placed = Mma::make_fragment_A(shape);
            placed.data() = base + columns / 2;
            TiledCopy store = make_tmem_copy(SM100_TMEM_STORE_32dp32b8x{}, placed);
            auto thread = store.get_slice(threadIdx.x);
            Tensor values = make_tensor<typename Mma::ValTypeA>(cute::shape(thread.partition_S(a)));
            copy(thread.partition_S(a), values);
            copy(store, values, thread.partition_D(placed));
            cutlass::arch::fence_view_async_tmem_store();
            return placed;
        } else {
            return block.make_fragment_A(stage(a, 0, UMMA::tile_to_mma_shape(AtomA{}, shape)));
        }
    }

    static __device__ void run(Gemm gemm) {
        __shared__ uint64_t done;
        __shared__ uint32_t base;
        conditional_t<blocks == 2, TMEM::Allocator2Sm, TMEM::Allocator1Sm> allocator;
        bool first_warp = threadIdx.x < 32;
        if (threadIdx.x == 0) initialize_barrier(done, 1);
        cutlass::arch::fence_barrier_init();
        cluster_sync();
        if (first_warp) allocator.allocate(columns, &base);
        synchronize_tensor_memory();

        Mma mma;
        auto block = mma.get_slice(block_rank_in_cluster());
        auto layout_b = UMMA::tile_to_mma_shape(AtomB{}, partition_shape_B(mma, Shape<Int<n>, Int<k>>{}));
        Tensor left = place_a(block, block.partition_A(matrix<typename Mma::ValTypeA, m, k>(gemm.a)), base);
        Tensor right = block.make_fragment_B(
            stage(block.partition_B(matrix<typename Mma::ValTypeB, n, k>(gemm.b)), 1, layout_b));
        Tensor d = block.partition_C(matrix<typename Mma::ValTypeD, m, n>(gemm.d));
        Tensor total = block.make_fragment_C(d);
        total.data() = base;
        cutlass::arch::fence_view_async_shared();
        synchronize_tensor_memory();

        if (first_warp && block_rank_in_cluster() == 0) {
            mma.accumulate_ = UMMA::ScaleOut::Zero;
            for (int step = 0; step < size<2>(left); step++) {
                cute::gemm(mma, left(_, _, step), right(_, _, step), total);
                mma.accumulate_ = UMMA::ScaleOut::One;
            }
            if constexpr (blocks == 2)
                cutlass::arch::umma_arrive_multicast_2x1SM(&done, 3);
            else
                cutlass::arch::umma_arrive_multicast(&done, 1);
        }
        wait_barrier(done, 0);
        synchronize_tensor_memory();

        TiledCopy load = make_tmem_copy(SM100_TMEM_LOAD_32dp32b32x{}, total);
        auto thread = load.get_slice(threadIdx.x);
        Tensor values = make_tensor<typename Mma::ValTypeD>(shape(thread.partition_D(d)));
        copy(load, thread.partition_S(total), values);
        cutlass::arch::fence_view_async_tmem_load();
        copy(values, thread.partition_D(d));
        synchronize_tensor_memory();
        if (first_warp) allocator.free(base, columns);
    }
};

template <class... Forms> __global__ void __launch_bounds__(threads) multiply_tile(Gemm gemm) {
    int form = 0;
    ((form++ == gemm.form ? Forms::run(gemm) : void()), ...);
}
template __global__ void multiply_tile<FORMS>(Gemm);

extern "C" void prepare(const Gemm *gemm, Launch *launch) {
    constexpr uint32_t blocks = std::tuple_element_t<0, std::tuple<FORMS>>::blocks;
    *launch = {{blocks, 1, 1}, {blocks, 1, 1}, threads, 2 * operand_bytes};
    launch->pass(*gemm);
}
