// Casts. Those to and from the narrow floats pass through f32, and still round only once: a value that f32
// cannot hold is rounded *to odd* on the way in, which keeps it on its side of every later tie.
#include "real.h"

typedef struct Minifloat {
    int bits, fraction_bits, bias;
    double largest;
    bool unsigned_zero; // 0x80 is the only NaN
} Minifloat;

static const Minifloat minifloats[ELEMENT_COUNT] = {
    [E4M3] = {8, 3, 7, 448, false},     [E5M2] = {8, 2, 15, 57344, false},
    [E4M3_FNUZ] = {8, 3, 8, 240, true}, [E5M2_FNUZ] = {8, 2, 16, 57344, true},
    [E2M1] = {4, 1, 1, 6, false}, // It has no NaN.
};

enum {
    SINGLE_FRACTION_BITS = 23,
    SINGLE_BIAS = 127,
    TF32_UNUSED_BITS = 13,
    LEAST_POWER_BITS = 1 << 22 /* of 2^-127 */
};

static bool is_narrow_float(Element element) {
    return element_is_float(element) && element != F32 && element != F64;
}

static LLVMValueRef power_of_two(Emitter *e, int exponent) {
    return element_constant(e, F32, (uint64_t)(exponent + SINGLE_BIAS) << SINGLE_FRACTION_BITS);
}

// Drops the low bits, rounding to nearest even.
static LLVMValueRef shift_rounding(Emitter *e, LLVMValueRef bits, int dropped) {
    LLVMValueRef odd = with_int(e, LLVMAnd, with_int(e, LLVMLShr, bits, dropped), 1);
    return with_int(e, LLVMLShr, emit_add(e, with_int(e, LLVMAdd, bits, (1 << (dropped - 1)) - 1), odd),
                    dropped);
}

// ---- Out of f32

static LLVMValueRef encode_minifloat(Emitter *e, LLVMValueRef x, const Minifloat *format) {
    int dropped = SINGLE_FRACTION_BITS - format->fraction_bits;
    LLVMValueRef size = magnitude_of(e, x);
    size = emit_select(e, compare_real(e, LLVMRealOLT, size, format->largest), size,
                       real_like(x, format->largest));
    LLVMValueRef rebiased =
        with_int(e, LLVMSub, bits_of(e, size), (SINGLE_BIAS - format->bias) << SINGLE_FRACTION_BITS);
    // Adding a number whose last place is the smallest subnormal leaves the code in the low bits.
    LLVMValueRef subnormal =
        bits_of(e, binary(e, LLVMFAdd, size, power_of_two(e, 1 - format->bias + dropped)));
    LLVMValueRef is_normal = compare_reals(e, LLVMRealOGE, size, power_of_two(e, 1 - format->bias));
    LLVMValueRef code = emit_select(e, is_normal, shift_rounding(e, rebiased, dropped),
                                    with_int(e, LLVMAnd, subnormal, 0x7f));
    LLVMValueRef sign = with_int(e, LLVMAnd, with_int(e, LLVMLShr, bits_of(e, x), 32 - format->bits),
                                 1 << (format->bits - 1));
    if (format->unsigned_zero) sign = emit_select(e, compare_int(e, LLVMIntEQ, code, 0), code, sign);
    LLVMValueRef nan = i32_of(e, format->bits < 8 ? 0 : format->unsigned_zero ? 0x80 : 0x7f);
    return convert(e, LLVMTrunc, emit_select(e, is_nan(e, x), nan, binary(e, LLVMOr, code, sign)),
                   LLVMIntTypeInContext(e->context, (unsigned)format->bits));
}

// An e8m0 is the exponent of an f32, but for its least value, which is subnormal there.
static LLVMValueRef encode_power(Emitter *e, LLVMValueRef x) {
    LLVMValueRef bits = with_int(e, LLVMAnd, bits_of(e, x), INT32_MAX);
    LLVMValueRef code =
        with_int(e, LLVMLShr, with_int(e, LLVMAdd, bits, 2 * LEAST_POWER_BITS - 1), SINGLE_FRACTION_BITS);
    code = emit_overloaded(e, "llvm.umin", ARGS(code, i32_of(e, UINT8_MAX - 1)));
    code = emit_select(e, compare_int(e, LLVMIntULE, bits, LEAST_POWER_BITS), i32_of(e, 0), code);
    return convert(e, LLVMTrunc, emit_select(e, is_nan(e, x), i32_of(e, UINT8_MAX), code), e->i8);
}

static LLVMValueRef narrow_single(Emitter *e, LLVMValueRef x, Element to) {
    if (to == F16 || to == BF16) return convert(e, LLVMFPTrunc, x, element_type(e, to));
    if (to == E8M0) return encode_power(e, x);
    if (to != TF32) return encode_minifloat(e, x, &minifloats[to]);
    LLVMValueRef rounded =
        with_int(e, LLVMShl, shift_rounding(e, bits_of(e, x), TF32_UNUSED_BITS), TF32_UNUSED_BITS);
    return emit_bitcast(e, emit_select(e, is_nan(e, x), i32_of(e, 0x7fffe000), rounded), e->f32);
}

// ---- Into f32

// An e5m2 is the top of an f16. The others' fields are placed in an f32, which a product then rebiases.
static LLVMValueRef decode_minifloat(Emitter *e, LLVMValueRef x, Element from) {
    const Minifloat *format = &minifloats[from];
    LLVMValueRef bits = convert(e, LLVMSExt, x, e->i16);
    if (from == E5M2)
        return convert(e, LLVMFPExt, emit_bitcast(e, with_int(e, LLVMShl, bits, 8), e->f16), e->f32);
    int shift = SINGLE_FRACTION_BITS - format->fraction_bits;
    bits = with_int(e, LLVMAnd, with_int(e, LLVMShl, convert(e, LLVMSExt, x, e->i32), shift),
                    INT32_MIN | ((1 << (format->bits - 1)) - 1) << shift);
    LLVMValueRef value =
        binary(e, LLVMFMul, emit_bitcast(e, bits, e->f32), power_of_two(e, SINGLE_BIAS - format->bias));
    if (format->bits < 8) return value;
    LLVMValueRef nan = format->unsigned_zero ? compare_int(e, LLVMIntEQ, x, 0x80)
                                             : compare_int(e, LLVMIntEQ, with_int(e, LLVMAnd, x, 0x7f), 0x7f);
    return emit_select(e, nan, element_constant(e, F32, INT32_MAX), value);
}

// The code for NaN lands on infinity, and adding 0 times that makes it NaN.
static LLVMValueRef decode_power(Emitter *e, LLVMValueRef x) {
    LLVMValueRef bits = with_int(e, LLVMShl, convert(e, LLVMZExt, x, e->i32), SINGLE_FRACTION_BITS);
    LLVMValueRef value =
        emit_bitcast(e, emit_overloaded(e, "llvm.umax", ARGS(bits, i32_of(e, LEAST_POWER_BITS))), e->f32);
    return fused(e, value, real_like(value, 0), value);
}

static LLVMValueRef widen_to_single(Emitter *e, LLVMValueRef x, Element from) {
    if (from == E8M0) return decode_power(e, x);
    if (from == F16 || from == BF16) return convert(e, LLVMFPExt, x, e->f32);
    if (from != TF32) return decode_minifloat(e, x, from);
    return emit_bitcast(e, with_int(e, LLVMAnd, bits_of(e, x), -(1 << TF32_UNUSED_BITS)), e->f32);
}

static LLVMValueRef double_to_odd_single(Emitter *e, LLVMValueRef x) {
    LLVMValueRef nearest = convert(e, LLVMFPTrunc, x, e->f32), back = convert(e, LLVMFPExt, nearest, e->f64);
    LLVMValueRef grew = compare_reals(e, LLVMRealOGT, magnitude_of(e, back), magnitude_of(e, x));
    LLVMValueRef bits = binary(e, LLVMSub, bits_of(e, nearest), convert(e, LLVMZExt, grew, e->i32));
    LLVMValueRef inexact = convert(e, LLVMZExt, compare_reals(e, LLVMRealONE, back, x), e->i32);
    return emit_bitcast(e, binary(e, LLVMOr, bits, inexact), e->f32);
}

// Converts a 32- or 64-bit integer exactly to the float of its size, first folding the low bits of a large
// one into a sticky bit.
static LLVMValueRef integer_to_odd(Emitter *e, LLVMValueRef x, Element from) {
    bool wide = element_bits(from) == 64, is_signed = element_is_signed(from);
    int64_t low = wide ? 0x7ff : 0xff;
    LLVMValueRef carried = with_int(e, LLVMAdd, with_int(e, LLVMAnd, x, low), low);
    LLVMValueRef odd = with_int(e, LLVMAnd, binary(e, LLVMOr, x, carried), ~low);
    LLVMValueRef size = is_signed ? emit_overloaded(e, "llvm.abs", ARGS(x, i1_of(e, false))) : x;
    x = emit_select(e, compare_int(e, LLVMIntULT, size, (int64_t)1 << (wide ? 53 : 24)), x, odd);
    return convert(e, is_signed ? LLVMSIToFP : LLVMUIToFP, x, wide ? e->f64 : e->f32);
}

// Returns an f32 that casts to `to` with the same result as `x`.
static LLVMValueRef stand_in(Emitter *e, LLVMValueRef x, Element from, Element to) {
    if (from == F64) return double_to_odd_single(e, x);
    // Of the narrow floats, only these reach the integers that f32 rounds.
    if (!element_is_integer(from) || element_bits(from) < 32 || (to != BF16 && to != TF32 && to != E8M0))
        return element_cast(e, x, from, F32);
    x = integer_to_odd(e, x, from);
    return is_double(x) ? double_to_odd_single(e, x) : x;
}

// ---- Any to any

// Casts between integers, bool, f32 and f64.
static LLVMValueRef cast_directly(Emitter *e, LLVMValueRef x, Element from, Element to) {
    LLVMTypeRef type = element_type(e, to);
    if (!element_is_float(from)) {
        if (to == BOOL) return compare_int(e, LLVMIntNE, x, 0);
        if (!element_is_float(to)) return LLVMBuildIntCast2(e->builder, x, type, element_is_signed(from), "");
        return convert(e, element_is_signed(from) ? LLVMSIToFP : LLVMUIToFP, x, type);
    }
    if (to == BOOL) return compare_real(e, LLVMRealUNE, x, 0);
    if (element_is_float(to)) return LLVMBuildFPCast(e->builder, x, type, "");
    const char *name = arena_printf(e->arena, "llvm.fpto%ci.sat.i%d.%s", element_is_signed(to) ? 's' : 'u',
                                    element_bits(to), element_name(from));
    return emit_call(e, name, type, ARGS(x));
}

static bool passes_through_single(Element from, Element to) {
    return from != F32 && to != F32 && (is_narrow_float(from) || is_narrow_float(to));
}

LLVMValueRef element_cast(Emitter *e, LLVMValueRef x, Element from, Element to) {
    if (from == to) return x;
    LLVMValueRef value = e->scalar->cast ? e->scalar->cast(e, x, from, to) : NULL;
    if (value) return value;
    if (from == I4 || from == U4)
        return element_cast(e, cast_directly(e, x, from, from == I4 ? I8 : U8), from == I4 ? I8 : U8, to);
    if ((to == I4 || to == U4) && element_is_float(from)) {
        x = emit_overloaded(e, "llvm.smax",
                            ARGS(element_cast(e, x, from, I32), i32_of(e, to == I4 ? -8 : 0)));
        return cast_directly(e, emit_overloaded(e, "llvm.smin", ARGS(x, i32_of(e, to == I4 ? 7 : 15))), I32,
                             to);
    }
    if (passes_through_single(from, to)) return element_cast(e, stand_in(e, x, from, to), F32, to);
    if (is_narrow_float(from)) return widen_to_single(e, x, from);
    return is_narrow_float(to) ? narrow_single(e, x, to) : cast_directly(e, x, from, to);
}

static bool narrow_to_byte(Emitter *e, const LLVMValueRef *x, LLVMValueRef *out) {
    LLVMValueRef numbers[2];
    for (int i = 0; i < 2; i++) numbers[i] = emit_select(e, is_nan(e, x[i]), real_like(x[i], 0), x[i]);
    LLVMValueRef byte = e->scalar->narrow_to_byte(e, numbers[0], numbers[1]);
    for (int i = 0; byte && i < 2; i++)
        out[i] = convert(e, LLVMTrunc, with_int(e, LLVMLShr, byte, (int64_t)i * element_bits(E2M1)),
                         element_type(e, E2M1));
    return byte;
}

static void cast_pair(Emitter *e, const LLVMValueRef *x, Element from, Element to, LLVMValueRef *out) {
    if (from == F32 && to == E2M1 && narrow_to_byte(e, x, out)) return;
    LLVMValueRef pair = widen_fields(e, x, from, to);
    if (!pair && from != to) pair = e->scalar->cast_pair(e, x[0], x[1], from, to);
    if (pair || from == to || !passes_through_single(from, to)) {
        for (int i = 0; i < 2; i++)
            out[i] = pair ? emit_extract(e, pair, i) : element_cast(e, x[i], from, to);
        return;
    }
    LLVMValueRef singles[2];
    if (is_narrow_float(from))
        cast_pair(e, x, from, F32, singles);
    else
        for (int i = 0; i < 2; i++) singles[i] = stand_in(e, x[i], from, to);
    cast_pair(e, singles, F32, to, out);
}

void elements_cast(Emitter *e, int count, const LLVMValueRef *x, Element from, Element to,
                   LLVMValueRef *out) {
    for (int i = 0; i + 1 < count; i += 2) cast_pair(e, x + i, from, to, out + i);
    if (count % 2) out[count - 1] = element_cast(e, x[count - 1], from, to);
}
