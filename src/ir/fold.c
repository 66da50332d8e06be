// The language's arithmetic on one element, held as bits.
//
// Floats are computed in f64 and rounded to their type. For +, -, *, / and sqrt that equals rounding the
// exact result once, because f64 has more than twice the precision of any narrower type.
#include "heddle/ir.h"

#include <math.h>
#include <string.h>

static uint64_t wrap(Element element, uint64_t number) {
    if (element == BOOL) return number != 0;
    return number & (UINT64_MAX >> (64 - value_bits(element)));
}

int64_t bits_to_int(Element element, uint64_t bits) {
    int unused = element_is_signed(element) ? 64 - value_bits(element) : 0;
    return (int64_t)(bits << unused) >> unused;
}

double bits_to_double(Element element, uint64_t bits) {
    if (element == F64) {
        double number;
        memcpy(&number, &bits, sizeof number);
        return number;
    }
    if (element == F32) {
        float number;
        memcpy(&number, &(uint32_t){(uint32_t)bits}, sizeof number);
        return number;
    }
    if (element_is_float(element)) return float_decode(element_format(element), (uint32_t)bits);
    return element_is_signed(element) ? (double)bits_to_int(element, bits) : (double)bits;
}

static uint64_t saturate(Element element, double number) {
    bool is_signed = element_is_signed(element);
    uint64_t largest = wrap(element, UINT64_MAX) >> is_signed;
    double beyond = ldexp(1, value_bits(element) - is_signed);
    if (isnan(number)) return 0;
    if (number >= beyond) return largest;
    if (!is_signed) return number > 0 ? (uint64_t)number : 0;
    return number <= -beyond ? largest + 1 : wrap(element, (uint64_t)(int64_t)number);
}

uint64_t bits_from_double(Element element, double number) {
    if (element == F64) {
        uint64_t bits;
        memcpy(&bits, &number, sizeof bits);
        return bits;
    }
    if (element == F32 && !isnan(number)) {
        uint32_t bits;
        memcpy(&bits, &(float){(float)number}, sizeof bits);
        return bits;
    }
    if (element_is_float(element)) return float_encode(element_format(element), number);
    return element == BOOL ? number != 0 : saturate(element, number);
}

// Converts `number`, which is read as an i64 if `is_signed`.
static uint64_t convert_integer(Element element, uint64_t number, bool is_signed) {
    if (!element_is_float(element)) return wrap(element, number);
    bool negative = is_signed && (int64_t)number < 0;
    uint64_t magnitude = negative ? -number : number;
    // What f64 would round away is kept as one sticky bit, so that only the last rounding counts.
    const uint64_t low_bits = 0x7ff;
    if (element != F64 && magnitude >> 53 && magnitude & low_bits)
        magnitude = (magnitude & ~low_bits) | (low_bits + 1);
    return bits_from_double(element, negative ? -(double)magnitude : (double)magnitude);
}

uint64_t bits_from_int(Element element, int64_t number) {
    return convert_integer(element, (uint64_t)number, true);
}

static uint64_t fold_cast(Element from, Element to, uint64_t bits) {
    if (from == to) return bits;
    if (element_is_float(from)) return bits_from_double(to, bits_to_double(from, bits));
    return convert_integer(to, (uint64_t)bits_to_int(from, bits), element_is_signed(from));
}

// ---- Integers, extended to 64 bits by their sign

static uint64_t floor_quotient(bool is_signed, uint64_t x, uint64_t y) {
    if (!y) return 0;
    if (!is_signed) return x / y;
    int64_t a = (int64_t)x, b = (int64_t)y;
    if (b == -1) return -x; // the one quotient that can overflow
    return (uint64_t)(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}

static uint64_t floor_remainder(bool is_signed, uint64_t x, uint64_t y) {
    return y ? x - floor_quotient(is_signed, x, y) * y : 0;
}

static uint64_t integer_power(bool is_signed, uint64_t base, uint64_t exponent) {
    if (is_signed && (int64_t)exponent < 0 && base != 1 && base != UINT64_MAX) return 0;
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

static uint64_t shift_right(Element element, uint64_t x, uint64_t count) {
    if (element_is_signed(element)) return (uint64_t)((int64_t)x >> (count < 63 ? count : 63));
    return count < 64 ? x >> count : 0;
}

static uint64_t fold_integer(Opcode code, Element element, uint64_t x, uint64_t y) {
    bool is_signed = element_is_signed(element);
    bool less = is_signed ? (int64_t)x < (int64_t)y : x < y;
    switch (code) {
    case OP_ADD: return x + y;
    case OP_SUB: return x - y;
    case OP_MUL: return x * y;
    case OP_DIV: return floor_quotient(is_signed, x, y);
    case OP_MOD: return floor_remainder(is_signed, x, y);
    case OP_CDIV: return floor_quotient(is_signed, x, y) + (floor_remainder(is_signed, x, y) != 0);
    case OP_AND: return x & y;
    case OP_OR: return x | y;
    case OP_XOR: return x ^ y;
    case OP_SHL: return y < 64 ? x << y : 0;
    case OP_SHR: return shift_right(element, x, y);
    case OP_MIN:
    case OP_FMIN: return less ? x : y;
    case OP_MAX:
    case OP_FMAX: return less ? y : x;
    case OP_POW: return integer_power(is_signed, x, y);
    case OP_EQ: return x == y;
    case OP_NE: return x != y;
    case OP_LT: return less;
    case OP_LE: return less || x == y;
    case OP_NEG: return -x;
    case OP_NOT: return element == BOOL ? !x : ~x;
    case OP_ABS: return is_signed && (int64_t)x < 0 ? -x : x;
    case OP_POPCOUNT: return (uint64_t)__builtin_popcountll(fold_integer(OP_ABS, element, x, y));
    case OP_FLOOR:
    case OP_CEIL:
    case OP_RINT: return x;
    default: internal_error("'%s' does not take %s", op_table[code].text, element_name(element));
    }
}

static int64_t fold_span(Opcode code, int64_t width, int64_t x, int64_t y) {
    if (code == OP_TRIPS) return y > x ? ceil_div(y - x, width) : 0;
    if (code == OP_STEP) return x + y * width;
    return min_of(max_of(y, x), x + width);
}

// ---- Floats

static double float_remainder(double x, double y) {
    double rest = fmod(x, y);
    if (rest == 0) return copysign(0, y);
    return (rest < 0) != (y < 0) ? rest + y : rest;
}

// Passes NaN on, and counts -0 as less than +0, so that the order of the operands never matters.
static double float_minimum(double x, double y) {
    if (isnan(x) || isnan(y)) return NAN;
    return x < y || (x == y && signbit(x)) ? x : y;
}

static double number_minimum(double x, double y) {
    return float_minimum(isnan(x) ? y : x, isnan(y) ? x : y);
}

static double fold_float(Opcode code, double x, double y) {
    switch (code) {
    case OP_ADD: return x + y;
    case OP_SUB: return x - y;
    case OP_MUL: return x * y;
    case OP_DIV: return x / y;
    case OP_MOD: return float_remainder(x, y);
    case OP_MIN: return float_minimum(x, y);
    case OP_MAX: return -float_minimum(-x, -y);
    case OP_FMIN: return number_minimum(x, y);
    case OP_FMAX: return -number_minimum(-x, -y);
    case OP_POW: return pow(x, y);
    case OP_EQ: return x == y;
    case OP_NE: return x != y;
    case OP_LT: return x < y;
    case OP_LE: return x <= y;
    case OP_NEG: return -x;
    case OP_ABS: return fabs(x);
    case OP_FLOOR: return floor(x);
    case OP_CEIL: return ceil(x);
    case OP_RINT: return nearbyint(x);
    case OP_RECIPROCAL: return 1 / x;
    case OP_SQRT: return sqrt(x);
    case OP_RSQRT: return 1 / sqrt(x);
    case OP_EXP: return exp(x);
    case OP_EXP2: return exp2(x);
    case OP_LOG: return log(x);
    case OP_LOG2: return log2(x);
    case OP_LOG1P: return log1p(x);
    case OP_SIN: return sin(x);
    case OP_COS: return cos(x);
    case OP_TANH: return tanh(x);
    case OP_ERF: return erf(x);
    case OP_ERFC: return erfc(x);
    case OP_EXPM1: return expm1(x);
    case OP_LOG10: return log10(x);
    case OP_SINH: return sinh(x);
    case OP_COSH: return cosh(x);
    case OP_TAN: return tan(x);
    case OP_ASIN: return asin(x);
    case OP_ACOS: return acos(x);
    case OP_ATAN2: return atan2(x, y);
    default: internal_error("'%s' does not take floats", op_table[code].text);
    }
}

// 16-bit floats are computed in f32.
static uint64_t fold_fma(Element element, const uint64_t *operands) {
    double x = bits_to_double(element, operands[0]), y = bits_to_double(element, operands[1]),
           z = bits_to_double(element, operands[2]);
    return bits_from_double(element, element == F64 ? fma(x, y, z) : fmaf((float)x, (float)y, (float)z));
}

// Works on the bits, since a NaN has a sign too.
static uint64_t fold_copysign(Element element, uint64_t x, uint64_t y) {
    uint64_t sign = (uint64_t)1 << (element_bits(element) - 1);
    return (x & ~sign) | (y & sign);
}

uint64_t fold_element(Opcode code, Element from, Element to, int width, const uint64_t *operands) {
    uint64_t x = operands[0], y = op_table[code].operands[1] ? operands[1] : 0;
    switch (code) {
    case OP_SELECT: return x ? y : operands[2];
    case OP_FMA: return fold_fma(to, operands);
    case OP_COPYSIGN: return fold_copysign(to, x, y);
    case OP_CAST: return fold_cast(from, to, x);
    case OP_BITCAST: return wrap(to, x);
    case OP_TRIPS:
    case OP_STEP:
    case OP_SPAN_END:
        return wrap(I32, (uint64_t)fold_span(code, width, bits_to_int(I32, x), bits_to_int(I32, y)));
    default: break;
    }
    if (element_is_float(from))
        return bits_from_double(to, fold_float(code, bits_to_double(from, x), bits_to_double(from, y)));
    return wrap(to, fold_integer(code, from, (uint64_t)bits_to_int(from, x), (uint64_t)bits_to_int(from, y)));
}
