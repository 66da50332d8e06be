// The math functions of f32 and f64, as straight-line code that needs no vendor's library. Each reduces its
// argument to a short interval and evaluates a polynomial there; the two precisions differ only in tables.
#include "polynomials.h"
#include "real.h"

#include <math.h>

typedef struct Polynomial {
    const double *coefficients;
    int count;
} Polynomial;

#define POLYNOMIAL(table) {table, COUNT_OF(table)}

typedef struct Precision {
    int bits, fraction_bits, bias;
    double erf_limit; // from here on erf rounds to 1
    Polynomial exp2, atanh, sin, cos, tanh, erf, erfc;
} Precision;

#define POLYNOMIALS(T)                                                                     \
    POLYNOMIAL(exp2_##T), POLYNOMIAL(atanh_##T), POLYNOMIAL(sin_##T), POLYNOMIAL(cos_##T), \
        POLYNOMIAL(tanh_##T), POLYNOMIAL(erf_##T), POLYNOMIAL(erfc_##T)

static const Precision single = {32, 23, 127, 4, POLYNOMIALS(f32)},
                       twice = {64, 52, 1023, 6, POLYNOMIALS(f64)};

// A constant to twice the precision of f64.
typedef struct Constant {
    double high, low;
} Constant;

static const Constant ln_2 = {0.6931471805599453, 2.3190468138462996e-17};
static const Constant log2_e = {1.4426950408889634, 2.0355273740931033e-17};
static const Constant two_pi = {6.283185307179586, 2.4492935982947064e-16};

// An unevaluated sum, whose `low` is far below its `high`.
typedef struct Pair {
    LLVMValueRef high, low;
} Pair;

// ---- Building blocks

static const Precision *precision_of(LLVMValueRef x) {
    return is_double(x) ? &twice : &single;
}

static LLVMValueRef add(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    return binary(e, LLVMFAdd, x, y);
}

static LLVMValueRef subtract(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    return binary(e, LLVMFSub, x, y);
}

static LLVMValueRef multiply(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    return binary(e, LLVMFMul, x, y);
}

static LLVMValueRef with_sign_of(Emitter *e, LLVMValueRef x, LLVMValueRef sign) {
    return emit_overloaded(e, "llvm.copysign", ARGS(x, sign));
}

static LLVMValueRef nearest(Emitter *e, LLVMValueRef x) {
    return emit_overloaded(e, "llvm.rint", ARGS(x));
}

static LLVMValueRef reciprocal(Emitter *e, LLVMValueRef x) {
    return lower_math(e, OP_RECIPROCAL, &x);
}

// Returns `number` if `condition` holds, and `x` otherwise.
static LLVMValueRef except(Emitter *e, LLVMValueRef x, LLVMValueRef condition, double number) {
    return emit_select(e, condition, real_like(x, number), x);
}

static LLVMValueRef evaluate(Emitter *e, Polynomial p, LLVMValueRef x) {
    LLVMValueRef sum = real_like(x, p.coefficients[p.count - 1]);
    for (int i = p.count - 2; i >= 0; i--) sum = fused(e, sum, x, real_like(x, p.coefficients[i]));
    return sum;
}

// `x + x^3 P(x^2)`
static LLVMValueRef evaluate_odd(Emitter *e, Polynomial p, LLVMValueRef x) {
    LLVMValueRef square = multiply(e, x, x);
    return fused(e, multiply(e, evaluate(e, p, square), square), x, x);
}

static Pair pair_like(LLVMValueRef x, Constant c) {
    double high = is_double(x) ? c.high : (float)c.high;
    return (Pair){real_like(x, high), real_like(x, c.high - high + c.low)};
}

// `x` must be 0, or no smaller than `y`.
static Pair exact_sum(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    LLVMValueRef sum = add(e, x, y);
    return (Pair){sum, subtract(e, y, subtract(e, sum, x))};
}

static Pair scaled(Emitter *e, Pair x, LLVMValueRef y) {
    LLVMValueRef product = multiply(e, x.high, y);
    return (Pair){product, fused(e, x.low, y, fused(e, x.high, y, negate(e, product)))};
}

static LLVMValueRef biased_exponent(Emitter *e, LLVMValueRef size) {
    return with_int(e, LLVMLShr, bits_of(e, size), precision_of(size)->fraction_bits);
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

// ---- Sine and cosine
//
// |x| = m 2^k for an integer m, so the fraction of a turn that it makes is that of m times the bits of 1 / (2
// pi) from the k-th on. Integer arithmetic on three times x's width of those is exact enough for every x.

enum { MAX_WINDOW_WORDS = 6 };

static LLVMValueRef whole_significand(Emitter *e, LLVMValueRef size) {
    int64_t one = (int64_t)1 << precision_of(size)->fraction_bits;
    LLVMValueRef bits = bits_of(e, size), fraction = with_int(e, LLVMAnd, bits, one - 1);
    return emit_select(e, compare_int(e, LLVMIntULT, bits, one), fraction,
                       with_int(e, LLVMOr, fraction, one));
}

// Extracts `count` words of the table from bit `position`, by a barrel shifter so that no memory is needed.
static void turn_window(Emitter *e, LLVMValueRef position, int last_position, int count,
                        LLVMValueRef *window) {
    enum { ROOM = 2 * COUNT_OF(turns_per_radian) };
    LLVMValueRef words[ROOM];
    for (int i = 0; i < ROOM; i++)
        words[i] = i32_of(e, i < COUNT_OF(turns_per_radian) ? turns_per_radian[i] : 0);
    for (int step = 1 << floor_log2(last_position / 32); step; step /= 2) {
        LLVMValueRef moves = compare_int(e, LLVMIntNE, with_int(e, LLVMAnd, position, (int64_t)32 * step), 0);
        for (int i = 0; i < count + step; i++) words[i] = emit_select(e, moves, words[i + step], words[i]);
    }
    for (int i = 0; i < count; i++)
        window[i] = emit_overloaded(e, "llvm.fshl", ARGS(words[i], words[i + 1], position));
}

// Adds `factor * window`, moved up by `shift` words, to `sum`, and drops what overflows. The first word is
// the highest.
static void multiply_words(Emitter *e, LLVMValueRef factor, const LLVMValueRef *window, int count, int shift,
                           LLVMValueRef *sum) {
    LLVMValueRef carry = i64_of(e, 0);
    for (int i = count - 1; i >= shift; i--) {
        LLVMValueRef product = emit_mul(e, factor, convert(e, LLVMZExt, window[i], e->i64));
        LLVMValueRef total = emit_add(e, emit_add(e, product, carry), sum[i - shift]);
        sum[i - shift] = with_int(e, LLVMAnd, total, UINT32_MAX);
        carry = with_int(e, LLVMLShr, total, 32);
    }
}

// The fraction of a turn in fixed point, as two integers of x's width.
static Pair fraction_of_turn(Emitter *e, LLVMValueRef size) {
    const Precision *p = precision_of(size);
    int limbs = p->bits / 32, count = 3 * limbs, offset = 64 - p->bias - p->fraction_bits;
    LLVMValueRef window[MAX_WINDOW_WORDS], sum[MAX_WINDOW_WORDS];
    LLVMValueRef position =
        with_int(e, LLVMAdd, convert(e, LLVMTrunc, biased_exponent(e, size), e->i32), offset);
    turn_window(e, position, 2 * p->bias + offset, count, window);
    for (int i = 0; i < MAX_WINDOW_WORDS; i++) sum[i] = i64_of(e, 0);
    LLVMValueRef m = convert(e, LLVMZExt, whole_significand(e, size), e->i64);
    for (int i = 0; i < limbs; i++)
        multiply_words(e, with_int(e, LLVMAnd, with_int(e, LLVMLShr, m, (int64_t)32 * i), UINT32_MAX), window,
                       count, i, sum);
    if (limbs == 1)
        return (Pair){convert(e, LLVMTrunc, sum[0], e->i32), convert(e, LLVMTrunc, sum[1], e->i32)};
    return (Pair){binary(e, LLVMOr, with_int(e, LLVMShl, sum[0], 32), sum[1]),
                  binary(e, LLVMOr, with_int(e, LLVMShl, sum[2], 32), sum[3])};
}

static LLVMValueRef lower_sine(Emitter *e, LLVMValueRef x, bool cosine) {
    const Precision *p = precision_of(x);
    LLVMValueRef size = magnitude_of(e, x), small = compare_real(e, LLVMRealOLT, size, M_PI_4);
    Pair turn = fraction_of_turn(e, size);
    // Both words are read as signed, around the nearest quarter of a turn.
    LLVMValueRef high = emit_add(e, turn.high, with_int(e, LLVMLShr, turn.low, p->bits - 1));
    LLVMValueRef rest = with_int(e, LLVMAShr, with_int(e, LLVMShl, high, 2), 2);
    LLVMValueRef quarter =
        convert(e, LLVMTrunc, with_int(e, LLVMLShr, binary(e, LLVMSub, high, rest), p->bits - 2), e->i32);
    double unit = ldexp(1, -p->bits);
    LLVMValueRef units = fused(e, convert(e, LLVMSIToFP, turn.low, LLVMTypeOf(x)), real_like(x, unit),
                               convert(e, LLVMSIToFP, rest, LLVMTypeOf(x)));
    Pair radians = pair_like(x, (Constant){two_pi.high * unit, two_pi.low * unit});
    LLVMValueRef r =
        emit_select(e, small, size, fused(e, units, radians.high, multiply(e, units, radians.low)));
    quarter = with_int(e, LLVMAdd, emit_select(e, small, i32_of(e, 0), quarter), cosine);

    LLVMValueRef square = multiply(e, r, r),
                 even = fused(e, evaluate(e, p->cos, square), square, real_like(x, 1));
    LLVMValueRef value =
        emit_select(e, convert(e, LLVMTrunc, quarter, e->i1), even, evaluate_odd(e, p->sin, r));
    LLVMValueRef flips = compare_int(e, LLVMIntNE, with_int(e, LLVMAnd, quarter, 2), 0);
    if (!cosine) flips = binary(e, LLVMXor, flips, compare_int(e, LLVMIntSLT, bits_of(e, x), 0));
    return except(e, emit_select(e, flips, negate(e, value), value),
                  compare_real(e, LLVMRealUEQ, size, INFINITY), NAN);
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
    case OP_LOG: return natural_logarithm(e, x, real_like(x, -0.0));
    case OP_LOG2: return lower_log2(e, x);
    case OP_LOG1P: return lower_log1p(e, x);
    case OP_SIN:
    case OP_COS: return lower_sine(e, x, code == OP_COS);
    case OP_TANH: return lower_tanh(e, x);
    case OP_ERF: return lower_erf(e, x);
    default: internal_error("'%s' does not take floats", op_table[code].text);
    }
}
