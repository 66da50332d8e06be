// The building blocks of the math functions, which math.c and trigonometry.c share.
#ifndef HEDDLE_BACKEND_FUNCTIONS_H
#define HEDDLE_BACKEND_FUNCTIONS_H

#include "real.h"

typedef struct Polynomial {
    const double *coefficients;
    int count;
} Polynomial;

typedef struct Precision {
    int bits, fraction_bits, bias;
    double erf_limit, erfc_limit,
        exp_limit; // from here on erf rounds to 1, erfc to 0, and exp / 2 to infinity
    Polynomial exp2, atanh, sin, cos, tanh, erf, erfc, expm1, asin, atan, erfcx;
} Precision;

const Precision *precision_of(LLVMValueRef x);

// A constant to twice the precision of f64.
typedef struct Constant {
    double high, low;
} Constant;

// An unevaluated sum, whose `low` is far below its `high`.
typedef struct Pair {
    LLVMValueRef high, low;
} Pair;

static inline LLVMValueRef add(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    return binary(e, LLVMFAdd, x, y);
}

static inline LLVMValueRef subtract(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    return binary(e, LLVMFSub, x, y);
}

static inline LLVMValueRef multiply(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    return binary(e, LLVMFMul, x, y);
}

static inline LLVMValueRef with_sign_of(Emitter *e, LLVMValueRef x, LLVMValueRef sign) {
    return emit_overloaded(e, "llvm.copysign", ARGS(x, sign));
}

static inline LLVMValueRef nearest(Emitter *e, LLVMValueRef x) {
    return emit_overloaded(e, "llvm.rint", ARGS(x));
}

static inline LLVMValueRef reciprocal(Emitter *e, LLVMValueRef x) {
    return lower_math(e, OP_RECIPROCAL, &x);
}

// `x / y`, for a `y` whose reciprocal is a normal number.
static inline LLVMValueRef tame_quotient(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    if (is_double(x)) return binary(e, LLVMFDiv, x, y);
    LLVMValueRef inverse = reciprocal(e, y), guess = multiply(e, x, inverse);
    return fused(e, fused(e, negate(e, guess), y, x), inverse, guess);
}

// Returns `number` if `condition` holds, and `x` otherwise.
static inline LLVMValueRef except(Emitter *e, LLVMValueRef x, LLVMValueRef condition, double number) {
    return emit_select(e, condition, real_like(x, number), x);
}

static inline LLVMValueRef evaluate(Emitter *e, Polynomial p, LLVMValueRef x) {
    LLVMValueRef sum = real_like(x, p.coefficients[p.count - 1]);
    for (int i = p.count - 2; i >= 0; i--) sum = fused(e, sum, x, real_like(x, p.coefficients[i]));
    return sum;
}

// `x + x^3 P(x^2)`
static inline LLVMValueRef evaluate_odd(Emitter *e, Polynomial p, LLVMValueRef x) {
    LLVMValueRef square = multiply(e, x, x);
    return fused(e, multiply(e, evaluate(e, p, square), square), x, x);
}

static inline Pair pair_like(LLVMValueRef x, Constant c) {
    double high = is_double(x) ? c.high : (float)c.high;
    return (Pair){real_like(x, high), real_like(x, c.high - high + c.low)};
}

// `x` must be 0, or no smaller than `y`.
static inline Pair exact_sum(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    LLVMValueRef sum = add(e, x, y);
    return (Pair){sum, subtract(e, y, subtract(e, sum, x))};
}

static inline Pair scaled(Emitter *e, Pair x, LLVMValueRef y) {
    LLVMValueRef product = multiply(e, x.high, y);
    return (Pair){product, fused(e, x.low, y, fused(e, x.high, y, negate(e, product)))};
}

static inline LLVMValueRef biased_exponent(Emitter *e, LLVMValueRef size) {
    return with_int(e, LLVMLShr, bits_of(e, size), precision_of(size)->fraction_bits);
}

static inline LLVMValueRef whole_significand(Emitter *e, LLVMValueRef size) {
    int64_t one = (int64_t)1 << precision_of(size)->fraction_bits;
    LLVMValueRef bits = bits_of(e, size), fraction = with_int(e, LLVMAnd, bits, one - 1);
    return emit_select(e, compare_int(e, LLVMIntULT, bits, one), fraction,
                       with_int(e, LLVMOr, fraction, one));
}

// ---- trigonometry.c

LLVMValueRef lower_circular(Emitter *e, Opcode code, LLVMValueRef x); // sin, cos or tan
LLVMValueRef lower_arc(Emitter *e, Opcode code, LLVMValueRef x);      // asin or acos
LLVMValueRef lower_atan2(Emitter *e, LLVMValueRef y, LLVMValueRef x);

#endif
