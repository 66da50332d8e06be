// The arithmetic of matrix instructions, on dense operands that a vendor's handler has gathered.
#include "program.h"

enum { STRIP = 8 };

typedef float Strip __attribute__((vector_size(STRIP * sizeof(float)), aligned(sizeof(float)), may_alias));

// Four rows at a time give the adder independent chains. Only the depths from `first` up to `end` count.
static inline __attribute__((always_inline)) void sum_strips(int n, int k, int first, int end, const float *a,
                                                             const float *b, Strip *sums) {
    for (int i = first; i < end; i++) {
        Strip factors = *(const Strip *)&b[i * n];
#pragma GCC unroll 4
        for (int j = 0; j < 4; j++) sums[j] += a[j * k + i] * factors;
    }
}

WIDE_VECTORS static void multiply(int m, int n, int k, const float *restrict a, const float *restrict b,
                                  float *restrict d) {
    for (int row = 0; row < m; row += 4) {
        for (int column = 0; column < n; column += STRIP) {
            Strip sums[4] = {0};
            sum_strips(n, k, 0, k, a + row * k, b + column, sums);
            for (int j = 0; j < 4; j++) *(Strip *)&d[(row + j) * n + column] += sums[j];
        }
    }
}

WIDE_VECTORS static void multiply_run(int m, int n, int k, const float *restrict a, const float *restrict b,
                                      Scales scales, int run, float *restrict d) {
    typedef double WideStrip __attribute__((vector_size(STRIP * sizeof(double))));
    int length = k / scales.runs;
    for (int row = 0; row < m; row += 4) {
        for (int column = 0; column < n; column += STRIP) {
            Strip sums[4] = {0};
            sum_strips(n, k, run * length, (run + 1) * length, a + row * k, b + column, sums);
            WideStrip of_b = __builtin_convertvector(*(const Strip *)&scales.b[run * n + column], WideStrip);
            for (int j = 0; j < 4; j++) {
                WideStrip scale = of_b * (double)scales.a[(row + j) * scales.runs + run];
                *(Strip *)&d[(row + j) * n + column] +=
                    __builtin_convertvector(__builtin_convertvector(sums[j], WideStrip) * scale, Strip);
            }
        }
    }
}

void emu_multiply(int m, int n, int k, const float *a, const float *b, float *d) {
    multiply(m, n, k, a, b, d);
}

void emu_multiply_scaled(int m, int n, int k, const float *a, const float *b, Scales scales, float *d) {
    if (!scales.runs) multiply(m, n, k, a, b, d);
    for (int run = 0; run < scales.runs; run++) multiply_run(m, n, k, a, b, scales, run, d);
}

uint32_t emu_accumulate_integer(uint32_t accumulator, float sum, bool saturate) {
    int64_t total = (int64_t)(int32_t)accumulator + (int64_t)sum;
    return (uint32_t)(saturate ? max_of(min_of(total, INT32_MAX), INT32_MIN) : total);
}
