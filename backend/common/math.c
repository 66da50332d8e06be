// The math functions of f32 and f64, as straight-line code that needs no vendor's library. Each reduces its
// argument to a short interval and evaluates a polynomial there; the two precisions differ only in tables.
#include "functions.h"
#include "polynomials.h"

#include <math.h>

#define POLYNOMIAL(table) {table, COUNT_OF(table)}

#define POLYNOMIALS(T)                                                                          \
    POLYNOMIAL(exp2_##T), POLYNOMIAL(atanh_##T), POLYNOMIAL(sin_##T), POLYNOMIAL(cos_##T),      \
        POLYNOMIAL(tanh_##T), POLYNOMIAL(erf_##T), POLYNOMIAL(erfc_##T), POLYNOMIAL(expm1_##T), \
        POLYNOMIAL(asin_##T), POLYNOMIAL(atan_##T), POLYNOMIAL(erfcx_##T)

static const Precision single = {32, 23, 127, 4, 10.1, 89.5, POLYNOMIALS(f32)},
                       twice = {64, 52, 1023, 6, 27.3, 710.6, POLYNOMIALS(f64)};

static const Constant ln_2 = {0.6931471805599453, 2.3190468138462996e-17};
static const Constant log10_2 = {0.3010299956639812, -2.8037281277851704e-18};
static const Constant log10_e = {0.4342944819032518, 1.098319650216765e-17};
static const Constant log2_e = {1.4426950408889634, 2.0355273740931033e-17};

const Precision *precision_of(LLVMValueRef x) {
    return is_double(x) ? &twice : &single;
}

static LLVMValueRef from_biased_exponent(Emitter *e, LLVMValueRef exponent, LLVMValueRef like) {
    return emit_bitcast(e, with_int(e, LLVMShl, exponent, precision_of(like)->fraction_bits),
                        LLVMTypeOf(like));
}

// ---- Exponentials and logarithms

static LLVMValueRef exp2_of_pair(Emitter *e, Pair x) {
    const Precision *p = precision_of(x.high);
    double limit = 2 * (p->bias - 2), shifter = ldexp(1.5, p->fraction_bits);
    LLVMValueRef outside = compare_real(e, LLVMRealOGT, magnitude_of(e, x.high), limit);
    LLVMValueRef high = emit_select(e, outside, with_sign_of(e, real_like(x.high, limit), x.high), x.high);
    // Adding the shifter rounds to an integer, and leaves that in the low bits.
    LLVMValueRef shifted = with_real(e, LLVMFAdd, high, shifter);
    LLVMValueRef whole = binary(e, LLVMSub, bits_of(e, shifted), bits_of(e, real_like(high, shifter)));
    LLVMValueRef f =
        add(e, subtract(e, high, with_real(e, LLVMFSub, shifted, shifter)), except(e, x.low, outside, 0));
    LLVMValueRef power = fused(e, evaluate(e, p->exp2, f), f, real_like(f, 1));
    // The power of two is applied in two halves, so that the multiplication produces overflow and subnormals.
    LLVMValueRef half = with_int(e, LLVMAShr, whole, 1), rest = binary(e, LLVMSub, whole, half);
    power = multiply(e, power, from_biased_exponent(e, with_int(e, LLVMAdd, half, p->bias), f));
    return multiply(e, power, from_biased_exponent(e, with_int(e, LLVMAdd, rest, p->bias), f));
}

static LLVMValueRef lower_exp(Emitter *e, LLVMValueRef x) {
    if (is_double(x)) return exp2_of_pair(e, scaled(e, pair_like(x, log2_e), x));
    return lower_math(e, OP_EXP2, (LLVMValueRef[]){with_real(e, LLVMFMul, x, log2_e.high)});
}

// (e^x - 1) / 4, which stays finite for as long as sinh does. With x = k ln(2) + r, that is 2^(k - 2) e^r -
// 1/4.
static LLVMValueRef quarter_expm1(Emitter *e, LLVMValueRef x) {
    const Precision *p = precision_of(x);
    x = except(e, x, compare_real(e, LLVMRealOGT, x, p->exp_limit), p->exp_limit);
    x = except(e, x, compare_real(e, LLVMRealOLT, x, -p->bits), -p->bits);
    LLVMValueRef shifter = real_like(x, ldexp(1.5, p->fraction_bits));
    LLVMValueRef shifted = fused(e, x, real_like(x, log2_e.high), shifter),
                 minus_k = subtract(e, shifter, shifted);
    Pair factor = pair_like(x, ln_2);
    LLVMValueRef r = fused(e, minus_k, factor.low, fused(e, minus_k, factor.high, x));
    LLVMValueRef k = binary(e, LLVMSub, bits_of(e, shifted), bits_of(e, shifter));
    LLVMValueRef power = from_biased_exponent(e, with_int(e, LLVMAdd, k, p->bias - 2), x);
    return fused(e, fused(e, multiply(e, evaluate(e, p->expm1, r), r), r, r), power,
                 with_real(e, LLVMFSub, power, 0.25));
}

// Returns `x` itself where it is so small that a function with the slope 1 at 0 rounds to that.
static LLVMValueRef unless_tiny(Emitter *e, LLVMValueRef value, LLVMValueRef x) {
    return emit_select(e, compare_real(e, LLVMRealOLT, magnitude_of(e, x), 0x1p-60), x, value);
}

static LLVMValueRef lower_hyperbolic(Emitter *e, Opcode code, LLVMValueRef x) {
    LLVMValueRef u = quarter_expm1(e, magnitude_of(e, x)), w = with_real(e, LLVMFAdd, u, 0.25),
                 two = real_like(x, 2);
    if (code == OP_COSH) return fused(e, w, two, with_real(e, LLVMFMul, reciprocal(e, w), 0.125));
    LLVMValueRef rest = with_real(e, LLVMFMul, tame_quotient(e, u, w), 0.5);
    return unless_tiny(e, with_sign_of(e, fused(e, u, two, rest), x), x);
}

// The logarithm of a positive finite x = 2^exponent * m, with m near 1.
typedef struct Logarithm {
    LLVMValueRef exponent;
    Pair ln_m;
} Logarithm;

// ln(m) = 2 atanh(s), where s = (m - 1) / (m + 1).
static Logarithm split_logarithm(Emitter *e, LLVMValueRef x) {
    const Precision *p = precision_of(x);
    LLVMValueRef tiny = compare_real(e, LLVMRealOLT, x, ldexp(1, 1 - p->bias));
    LLVMValueRef bits = bits_of(e, emit_select(e, tiny, with_real(e, LLVMFMul, x, ldexp(1, p->bits)), x));
    LLVMValueRef above = binary(e, LLVMSub, bits, bits_of(e, real_like(x, M_SQRT1_2)));
    LLVMValueRef k = with_int(e, LLVMAShr, above, p->fraction_bits);
    LLVMValueRef m =
        emit_bitcast(e, binary(e, LLVMSub, bits, with_int(e, LLVMShl, k, p->fraction_bits)), LLVMTypeOf(x));
    k = binary(e, LLVMSub, convert(e, LLVMTrunc, k, e->i32),
               emit_select(e, tiny, i32_of(e, p->bits), i32_of(e, 0)));

    LLVMValueRef f = with_real(e, LLVMFSub, m, 1), inverse = reciprocal(e, with_real(e, LLVMFAdd, m, 1));
    LLVMValueRef s = multiply(e, f, inverse), square = multiply(e, s, s);
    LLVMValueRef residue = fused(e, negate(e, s), f, fused(e, s, real_like(x, -2), f)); // f - s (2 + f)
    LLVMValueRef s_low = multiply(e, residue, inverse);
    LLVMValueRef tail =
        fused(e, multiply(e, evaluate(e, p->atanh, square), square), s, fused(e, s_low, square, s_low));
    return (Logarithm){convert(e, LLVMSIToFP, k, LLVMTypeOf(x)),
                       exact_sum(e, add(e, s, s), add(e, tail, tail))};
}

static Pair binary_logarithm(Emitter *e, LLVMValueRef x) {
    Logarithm parts = split_logarithm(e, x);
    Pair factor = pair_like(x, log2_e), fraction = scaled(e, factor, parts.ln_m.high);
    Pair sum = exact_sum(e, parts.exponent, fraction.high);
    return (Pair){sum.high, add(e, sum.low, fused(e, parts.ln_m.low, factor.high, fraction.low))};
}

// Returns `value`, or the logarithm's special result if `x` is not positive and finite.
static LLVMValueRef with_logarithm_edges(Emitter *e, LLVMValueRef value, LLVMValueRef x) {
    value = except(e, value, compare_real(e, LLVMRealOEQ, x, INFINITY), INFINITY);
    value = except(e, value, compare_real(e, LLVMRealOEQ, x, 0), -INFINITY);
    return except(e, value, compare_real(e, LLVMRealULT, x, 0), NAN);
}

static LLVMValueRef lower_log2(Emitter *e, LLVMValueRef x) {
    Pair sum = binary_logarithm(e, x);
    return with_logarithm_edges(e, add(e, sum.high, sum.low), x);
}

static LLVMValueRef lower_log10(Emitter *e, LLVMValueRef x) {
    Logarithm parts = split_logarithm(e, x);
    Pair factor = pair_like(x, log10_e), fraction = scaled(e, factor, parts.ln_m.high);
    Pair whole = scaled(e, pair_like(x, log10_2), parts.exponent),
         sum = exact_sum(e, whole.high, fraction.high);
    LLVMValueRef low =
        add(e, add(e, sum.low, whole.low), fused(e, parts.ln_m.low, factor.high, fraction.low));
    return with_logarithm_edges(e, add(e, sum.high, low), x);
}

// ln(x) + `correction`, which is tiny.
static LLVMValueRef natural_logarithm(Emitter *e, LLVMValueRef x, LLVMValueRef correction) {
    Logarithm parts = split_logarithm(e, x);
    Pair factor = pair_like(x, ln_2);
    LLVMValueRef small = fused(e, parts.exponent, factor.low, add(e, parts.ln_m.low, correction));
    return with_logarithm_edges(e, fused(e, parts.exponent, factor.high, add(e, parts.ln_m.high, small)), x);
}

static LLVMValueRef lower_log1p(Emitter *e, LLVMValueRef x) {
    Pair sum = exact_sum(e, real_like(x, 1), x);
    LLVMValueRef value = natural_logarithm(e, sum.high, multiply(e, sum.low, reciprocal(e, sum.high)));
    return emit_select(e, compare_real(e, LLVMRealOEQ, sum.high, 1), x, value);
}

static LLVMValueRef is_whole(Emitter *e, LLVMValueRef x) {
    return compare_reals(e, LLVMRealOEQ, nearest(e, x), x);
}

// The special cases are C's.
static LLVMValueRef lower_pow(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    LLVMValueRef size = magnitude_of(e, x);
    Pair logarithm = binary_logarithm(e, size);
    logarithm = exact_sum(e, logarithm.high, logarithm.low);
    logarithm.high = with_logarithm_edges(e, logarithm.high, size);
    LLVMValueRef power = exp2_of_pair(e, scaled(e, logarithm, y));
    LLVMValueRef unit =
        emit_and(e, compare_real(e, LLVMRealOEQ, size, 1), compare_real(e, LLVMRealORD, y, 0));
    power = except(e, power, unit, 1);

    LLVMValueRef whole = is_whole(e, y), even = is_whole(e, with_real(e, LLVMFMul, y, 0.5));
    LLVMValueRef odd = emit_and(e, whole, LLVMBuildNot(e->builder, even, ""));
    power = emit_select(e, odd, with_sign_of(e, power, x), power);
    LLVMValueRef negative =
        emit_and(e, compare_real(e, LLVMRealOLT, x, 0), compare_real(e, LLVMRealOGT, x, -INFINITY));
    power = except(e, power, emit_and(e, negative, LLVMBuildNot(e->builder, whole, "")), NAN);
    return except(e, power,
                  binary(e, LLVMOr, compare_real(e, LLVMRealOEQ, x, 1), compare_real(e, LLVMRealOEQ, y, 0)),
                  1);
}

static LLVMValueRef lower_tanh(Emitter *e, LLVMValueRef x) {
    LLVMValueRef size = magnitude_of(e, x), one = real_like(x, 1);
    LLVMValueRef growth =
        lower_math(e, OP_EXP2, (LLVMValueRef[]){with_real(e, LLVMFMul, size, 2 * log2_e.high)});
    LLVMValueRef large = fused(e, reciprocal(e, add(e, growth, one)), real_like(x, -2), one);
    LLVMValueRef small = evaluate_odd(e, precision_of(x)->tanh, size);
    return with_sign_of(e, emit_select(e, compare_real(e, LLVMRealOLT, size, 0.625), small, large), x);
}

static LLVMValueRef lower_erf(Emitter *e, LLVMValueRef x) {
    const Precision *p = precision_of(x);
    LLVMValueRef size = magnitude_of(e, x);
    LLVMValueRef clipped = emit_overloaded(e, "llvm.minimumnum", ARGS(size, real_like(x, p->erf_limit)));
    LLVMValueRef exponent = evaluate(e, p->erfc, with_real(e, LLVMFSub, clipped, 1));
    LLVMValueRef large = with_sign_of(e, subtract(e, real_like(x, 1), lower_math(e, OP_EXP2, &exponent)), x);
    LLVMValueRef small = fused(e, evaluate(e, p->erf, multiply(e, x, x)), x, x);
    return emit_select(e, compare_real(e, LLVMRealOGE, size, 1), large, small);
}

// The exponent is kept to twice the precision, since its error would grow with x^2.
static LLVMValueRef lower_erfc(Emitter *e, LLVMValueRef x) {
    const Precision *p = precision_of(x);
    LLVMValueRef size = magnitude_of(e, x), one = real_like(x, 1);
    size = except(e, size, compare_real(e, LLVMRealOGT, size, p->erfc_limit), p->erfc_limit);
    LLVMValueRef t =
        fused(e, tame_quotient(e, size, with_real(e, LLVMFAdd, size, 4)), real_like(x, 2), negate(e, one));
    LLVMValueRef factor =
        tame_quotient(e, add(e, evaluate(e, p->erfcx, t), one), fused(e, size, real_like(x, 2), one));
    LLVMValueRef power = exp2_of_pair(e, scaled(e, scaled(e, pair_like(x, log2_e), size), negate(e, size)));
    LLVMValueRef tail = multiply(e, power, factor);
    return emit_select(e, compare_real(e, LLVMRealOLT, x, 0), subtract(e, real_like(x, 2), tail), tail);
}

// ---- Remainders
//
// With |x| = a 2^(k + d) and |y| = m 2^k, the remainder is (a 2^d mod m) 2^k, and 2^d mod m comes by
// squaring.

typedef struct Modulus {
    LLVMValueRef integer, inverse;
} Modulus;

// Returns `x y` modulo m, within about m / 2 of 0. Floats estimate the quotient, and wrapping integers
// subtract its multiple of m. The first estimate may miss by a few.
static LLVMValueRef multiply_modulo(Emitter *e, LLVMValueRef x, LLVMValueRef y, Modulus m) {
    LLVMTypeRef real = LLVMTypeOf(m.inverse);
    LLVMValueRef rest = binary(e, LLVMMul, x, y);
    LLVMValueRef estimate = multiply(e, convert(e, LLVMSIToFP, x, real), convert(e, LLVMSIToFP, y, real));
    for (int guess = 0; guess < 2; guess++) {
        LLVMValueRef times =
            convert(e, LLVMFPToSI, nearest(e, multiply(e, estimate, m.inverse)), LLVMTypeOf(x));
        rest = binary(e, LLVMSub, rest, binary(e, LLVMMul, times, m.integer));
        estimate = convert(e, LLVMSIToFP, rest, real);
    }
    return rest;
}

// Returns the exact remainder of finite magnitudes with 0 < y <= x.
static LLVMValueRef remainder_of_magnitudes(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    const Precision *p = precision_of(x);
    Modulus m = {.integer = whole_significand(e, y)};
    m.inverse = reciprocal(e, convert(e, LLVMSIToFP, m.integer, LLVMTypeOf(x)));
    LLVMValueRef one = int_like(m.integer, 1),
                 k = emit_overloaded(e, "llvm.umax", ARGS(biased_exponent(e, y), one));
    LLVMValueRef d = binary(e, LLVMSub, emit_overloaded(e, "llvm.umax", ARGS(biased_exponent(e, x), one)), k);
    int squarings = is_double(x) ? 6 : 4; // a shift takes care of d's higher bits
    LLVMValueRef power =
        multiply_modulo(e, binary(e, LLVMShl, one, with_int(e, LLVMLShr, d, squarings)), one, m);
    for (int bit = squarings - 1; bit >= 0; bit--) {
        LLVMValueRef doubles = with_int(e, LLVMAnd, with_int(e, LLVMLShr, d, bit), 1);
        power = multiply_modulo(e, power, binary(e, LLVMShl, power, doubles), m);
    }
    LLVMValueRef rest = multiply_modulo(e, whole_significand(e, x), power, m);
    rest = emit_select(e, compare_int(e, LLVMIntSLT, rest, 0), emit_add(e, rest, m.integer), rest);
    LLVMValueRef fraction =
        with_real(e, LLVMFMul, convert(e, LLVMSIToFP, rest, LLVMTypeOf(x)), ldexp(1, -p->fraction_bits));
    return multiply(e, fraction, from_biased_exponent(e, k, x));
}

// The result takes the divisor's sign, as in NumPy.
static LLVMValueRef lower_mod(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    LLVMValueRef a = magnitude_of(e, x), b = magnitude_of(e, y);
    LLVMValueRef rest =
        emit_select(e, compare_reals(e, LLVMRealOLT, a, b), a, remainder_of_magnitudes(e, a, b));
    LLVMValueRef opposite = compare_int(e, LLVMIntSLT, binary(e, LLVMXor, bits_of(e, x), bits_of(e, y)), 0);
    rest = emit_select(e, emit_and(e, opposite, compare_real(e, LLVMRealONE, rest, 0)), subtract(e, b, rest),
                       rest);
    LLVMValueRef undefined =
        binary(e, LLVMOr, compare_real(e, LLVMRealUEQ, a, INFINITY), compare_real(e, LLVMRealUEQ, b, 0));
    return except(e, with_sign_of(e, rest, y), undefined, NAN);
}

LLVMValueRef lower_math(Emitter *e, Opcode code, const LLVMValueRef *operands) {
    LLVMValueRef x = operands[0];
    LLVMValueRef value =
        !is_double(x) && e->scalar->approximate ? e->scalar->approximate(e, code, operands) : NULL;
    if (value) return value;
    switch (code) {
    case OP_DIV: return binary(e, LLVMFDiv, x, operands[1]);
    case OP_MOD: return lower_mod(e, x, operands[1]);
    case OP_POW: return lower_pow(e, x, operands[1]);
    case OP_RECIPROCAL: return binary(e, LLVMFDiv, real_like(x, 1), x);
    case OP_SQRT: return emit_overloaded(e, "llvm.sqrt", ARGS(x));
    case OP_RSQRT: return reciprocal(e, lower_math(e, OP_SQRT, operands));
    case OP_EXP: return lower_exp(e, x);
    case OP_EXP2: return exp2_of_pair(e, (Pair){x, real_like(x, -0.0)});
    case OP_EXPM1: return unless_tiny(e, with_real(e, LLVMFMul, quarter_expm1(e, x), 4), x);
    case OP_LOG10: return lower_log10(e, x);
    case OP_LOG: return natural_logarithm(e, x, real_like(x, -0.0));
    case OP_LOG2: return lower_log2(e, x);
    case OP_LOG1P: return lower_log1p(e, x);
    case OP_SIN:
    case OP_COS:
    case OP_TAN: return lower_circular(e, code, x);
    case OP_ASIN:
    case OP_ACOS: return lower_arc(e, code, x);
    case OP_ATAN2: return lower_atan2(e, x, operands[1]);
    case OP_SINH:
    case OP_COSH: return lower_hyperbolic(e, code, x);
    case OP_TANH: return lower_tanh(e, x);
    case OP_ERF: return lower_erf(e, x);
    case OP_ERFC: return lower_erfc(e, x);
    default: internal_error("'%s' does not take floats", op_table[code].text);
    }
}
