// One warp's products of narrow elements with CuTe's atoms for sm_120a, and CUDA's own conversions. A is
// [16, 32] and B is [8, 32], with an element in the low bits of each byte, and then a scale for each row.
// FORMS lists instances of the templates below, and `Gemm::form` picks one.
#include "launch.h"

#include <cute/tensor.hpp>

#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>
#include <cute/atom/mma_traits_sm120.hpp>

using namespace cute;
constexpr int row_bytes = 32;

// The layout gives each of a thread's values its place in a column-major matrix.
template <int Rows, class ThreadLayout> __device__ auto fragment(void *matrix, ThreadLayout layout) {
    Tensor values = make_tensor<uint8_t>(size<1>(layout));
    for (int i = 0; i < size(values); i++) {
        int at = layout(threadIdx.x, i);
        values(i) = static_cast<uint8_t *>(matrix)[at % Rows * row_bytes + at / Rows];
    }
    return values;
}

template <int Rows, class ThreadLayout> __device__ uint8_t scale(void *matrix, ThreadLayout layout) {
    return static_cast<uint8_t *>(matrix)[Rows * row_bytes + layout(threadIdx.x, 0) % Rows];
}

template <class A, class B, bool Scaled> struct Multiply {
    using Op = conditional_t<Scaled, SM120::BLOCKSCALED::SM120_16x8x32_TN_VS<A, B, float, float_ue8m0_t, 32>,
                             SM120_16x8x32_TN<A, B, float>>;
    using Traits = MMA_Traits<Op>;

    static __device__ void run(Gemm gemm) {
        Tensor left = fragment<16>(gemm.a, typename Traits::ALayout{});
        Tensor right = fragment<8>(gemm.b, typename Traits::BLayout{});
        fp4_shift_A(Op{}, left);
        fp4_shift_B(Op{}, right);
        Tensor a = recast<uint32_t>(left);
        Tensor b = recast<uint32_t>(right);
        float d[4];
        if constexpr (Scaled)
            Op::fma(d[0], d[1], d[2], d[3], a(0), a(1), a(2), a(3), b(0), b(1), 0, 0, 0, 0,
                    scale<16>(gemm.a, typename Traits::SFALayout{}), scale<8>(gemm.b, typename Traits::SFBLayout{}));
        else
            Op::fma(d[0], d[1], d[2], d[3], a(0), a(1), a(2), a(3), b(0), b(1), 0, 0, 0, 0);
        for (int i = 0; i < 4; i++) {
            int at = typename Traits::CLayout{}(threadIdx.x, i);
            static_cast<float *>(gemm.d)[at % 16 * 8 + at / 16] = d[i];
        }
    }
};

// D gets the `m` pairs of A after a trip through a narrow type.
template <class Pair> struct Round {
    static __device__ void run(Gemm gemm) {
        for (int i = threadIdx.x; i < gemm.m; i += 32)
            static_cast<float2 *>(gemm.d)[i] = float2(Pair(static_cast<float2 *>(gemm.a)[i]));
    }
};

template <class... Forms> __global__ void run_form(Gemm gemm) {
    int form = 0;
    ((form++ == gemm.form ? Forms::run(gemm) : void()), ...);
}
template __global__ void run_form<FORMS>(Gemm);

extern "C" void prepare(const Gemm *gemm, Launch *launch) {
    *launch = {{1, 1, 1}, {1, 1, 1}, 32, 0};
    launch->pass(*gemm);
}
