// The trigonometric functions and their inverses, in the manner of math.c.
#include "functions.h"
#include "polynomials.h"

#include <math.h>

static const Constant two_pi = {6.283185307179586, 2.4492935982947064e-16};
static const Constant half_pi = {1.5707963267948966, 6.123233995736766e-17};

// ---- Sine, cosine and tangent
//
// |x| = m 2^k for an integer m, so the fraction of a turn that it makes is that of m times the bits of 1 / (2
// pi) from the k-th on. Integer arithmetic on three times x's width of those is exact enough for every x.

enum { MAX_WINDOW_WORDS = 6 };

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

LLVMValueRef lower_circular(Emitter *e, Opcode code, LLVMValueRef x) {
    bool cosine = code == OP_COS;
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

    LLVMValueRef square = multiply(e, r, r), odd = evaluate_odd(e, p->sin, r);
    LLVMValueRef even = fused(e, evaluate(e, p->cos, square), square, real_like(x, 1));
    LLVMValueRef swaps = convert(e, LLVMTrunc, quarter, e->i1), value = emit_select(e, swaps, even, odd);
    if (code == OP_TAN) value = tame_quotient(e, value, emit_select(e, swaps, odd, even));
    LLVMValueRef flips =
        code == OP_TAN ? swaps : compare_int(e, LLVMIntNE, with_int(e, LLVMAnd, quarter, 2), 0);
    if (!cosine) flips = binary(e, LLVMXor, flips, compare_int(e, LLVMIntSLT, bits_of(e, x), 0));
    return except(e, emit_select(e, flips, negate(e, value), value),
                  compare_real(e, LLVMRealUEQ, size, INFINITY), NAN);
}

// ---- Inverses

// Returns `quarters * pi / 2 + angle`, where `quarters` is a small whole float.
static LLVMValueRef after_quarters(Emitter *e, LLVMValueRef quarters, LLVMValueRef angle) {
    Pair quarter = pair_like(angle, half_pi);
    return fused(e, quarters, quarter.high, fused(e, quarters, quarter.low, angle));
}

// Above 1/2, acos(|x|) = 2 asin(sqrt((1 - |x|) / 2)).
LLVMValueRef lower_arc(Emitter *e, Opcode code, LLVMValueRef x) {
    LLVMValueRef size = magnitude_of(e, x), large = compare_real(e, LLVMRealOGT, size, 0.5),
                 one = real_like(x, 1);
    LLVMValueRef root =
        emit_overloaded(e, "llvm.sqrt", ARGS(fused(e, size, real_like(x, -0.5), real_like(x, 0.5))));
    LLVMValueRef angle = evaluate_odd(e, precision_of(x)->asin, emit_select(e, large, root, size));
    if (code == OP_ASIN)
        return with_sign_of(
            e, emit_select(e, large, after_quarters(e, one, with_real(e, LLVMFMul, angle, -2)), angle), x);
    angle = with_sign_of(e, angle, x);
    LLVMValueRef quarters = emit_select(e, large, subtract(e, one, with_sign_of(e, one, x)), one);
    return after_quarters(e, quarters, emit_select(e, large, add(e, angle, angle), negate(e, angle)));
}

// The special cases are C's.
LLVMValueRef lower_atan2(Emitter *e, LLVMValueRef y, LLVMValueRef x) {
    LLVMValueRef up = magnitude_of(e, y), across = magnitude_of(e, x);
    LLVMValueRef steep = compare_reals(e, LLVMRealOGT, up, across),
                 back = compare_int(e, LLVMIntSLT, bits_of(e, x), 0);
    LLVMValueRef least = emit_select(e, steep, across, up), most = emit_select(e, steep, up, across);
    LLVMValueRef slope =
        except(e, binary(e, LLVMFDiv, least, most), compare_reals(e, LLVMRealOEQ, up, across), 1);
    slope = except(e, slope, compare_real(e, LLVMRealOEQ, add(e, up, across), 0), 0);
    LLVMValueRef angle = evaluate_odd(e, precision_of(x)->atan, slope);
    LLVMValueRef quarters = except(e, except(e, real_like(x, 0), back, 2), steep, 1);
    angle = emit_select(e, binary(e, LLVMXor, steep, back), negate(e, angle), angle);
    return with_sign_of(e, after_quarters(e, quarters, angle), y);
}
