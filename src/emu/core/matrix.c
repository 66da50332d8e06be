// The arithmetic of matrix instructions, on dense operands that a vendor's handler has gathered.
#include "program.h"

enum { STRIP = 8 };

// Four rows at a time give the adder independent chains.
WIDE_VECTORS static void multiply(int m, int n, int k, const float *restrict a, const float *restrict b,
                                  float *restrict d) {
    typedef float Strip
        __attribute__((vector_size(STRIP * sizeof(float)), aligned(sizeof(float)), may_alias));
    for (int row = 0; row < m; row += 4) {
        for (int column = 0; column < n; column += STRIP) {
            Strip sums[4] = {0};
            for (int i = 0; i < k; i++) {
                Strip factors = *(const Strip *)&b[i * n + column];
#pragma GCC unroll 4
                for (int j = 0; j < 4; j++) sums[j] += a[(row + j) * k + i] * factors;
            }
            for (int j = 0; j < 4; j++) *(Strip *)&d[(row + j) * n + column] += sums[j];
        }
    }
}

void emu_multiply(int m, int n, int k, const float *a, const float *b, float *d) {
    multiply(m, n, k, a, b, d);
}

uint32_t emu_accumulate_integer(uint32_t accumulator, float sum, bool saturate) {
    int64_t total = (int64_t)(int32_t)accumulator + (int64_t)sum;
    return (uint32_t)(saturate ? max_of(min_of(total, INT32_MAX), INT32_MIN) : total);
}
