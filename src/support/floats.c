// Conversions between f64 and the narrower float formats.
#include "heddle/support.h"

#include <math.h>

// Which bit patterns are not numbers.
typedef enum {
    SPECIALS_IEEE,          // the top exponent holds infinities and NaNs
    SPECIALS_ALL_ONES,      // only the largest magnitude is NaN
    SPECIALS_NEGATIVE_ZERO, // only what would be -0 is NaN
    SPECIALS_NONE,
} Specials;

typedef struct {
    int exponent_bits, fraction_bits, bias, padding_bits;
    Specials specials;
} Encoding;

static const Encoding encodings[] = {
    [FLOAT_F32] = {8, 23, 127, 0, SPECIALS_IEEE},
    [FLOAT_TF32] = {8, 10, 127, 13, SPECIALS_IEEE},
    [FLOAT_F16] = {5, 10, 15, 0, SPECIALS_IEEE},
    [FLOAT_BF16] = {8, 7, 127, 0, SPECIALS_IEEE},
    [FLOAT_E4M3] = {4, 3, 7, 0, SPECIALS_ALL_ONES},
    [FLOAT_E5M2] = {5, 2, 15, 0, SPECIALS_IEEE},
    [FLOAT_E4M3_FNUZ] = {4, 3, 8, 0, SPECIALS_NEGATIVE_ZERO},
    [FLOAT_E5M2_FNUZ] = {5, 2, 16, 0, SPECIALS_NEGATIVE_ZERO},
    [FLOAT_E2M1] = {2, 1, 1, 0, SPECIALS_NONE},
    [FLOAT_E8M0] = {8, 0, 127, 0, SPECIALS_ALL_ONES}, // It has neither a sign nor a zero.
};

int float_precision(FloatFormat format) {
    return encodings[format].fraction_bits + 1;
}

static uint32_t sign_bit(const Encoding *e) {
    return 1U << (e->exponent_bits + e->fraction_bits);
}

static uint32_t largest_finite(const Encoding *e) {
    if (e->specials == SPECIALS_IEEE) return sign_bit(e) - (1U << e->fraction_bits) - 1;
    return sign_bit(e) - (e->specials == SPECIALS_ALL_ONES ? 2 : 1);
}

double float_decode(FloatFormat format, uint32_t bits) {
    const Encoding *e = &encodings[format];
    if (format == FLOAT_E8M0) return bits > largest_finite(e) ? NAN : ldexp(1, (int)bits - e->bias);
    bits >>= e->padding_bits;
    uint32_t magnitude = bits & (sign_bit(e) - 1), one = 1U << e->fraction_bits;
    double sign = bits & sign_bit(e) ? -1 : 1;
    if (e->specials == SPECIALS_NEGATIVE_ZERO && sign < 0 && !magnitude) return NAN;
    if (magnitude > largest_finite(e)) return magnitude % one ? copysign(NAN, sign) : sign * INFINITY;
    int exponent = (int)(magnitude >> e->fraction_bits);
    uint32_t significand = magnitude % one + (exponent ? one : 0);
    return sign * ldexp(significand, (exponent ? exponent : 1) - e->bias - e->fraction_bits);
}

// The bits of a magnitude as if the exponent field had no top.
static uint64_t round_magnitude(const Encoding *e, double magnitude) {
    if (isinf(magnitude)) return UINT64_MAX;
    if (magnitude == 0) return 0;
    int exponent = (int)max_of(ilogb(magnitude), 1 - e->bias);
    uint64_t significand = (uint64_t)nearbyint(ldexp(magnitude, e->fraction_bits - exponent));
    return ((uint64_t)(exponent + e->bias - 1) << e->fraction_bits) + significand;
}

static uint32_t round_up_to_power(const Encoding *e, double magnitude) {
    int exponent;
    double fraction = frexp(fmin(fmax(magnitude, ldexp(1, -e->bias)), ldexp(1, e->bias)), &exponent);
    return (uint32_t)(exponent - (fraction == 0.5) + e->bias);
}

uint32_t float_encode(FloatFormat format, double value) {
    const Encoding *e = &encodings[format];
    bool unsigned_zero = e->specials == SPECIALS_NEGATIVE_ZERO;
    if (isnan(value) && e->specials == SPECIALS_NONE) return 0;
    if (isnan(value)) return (unsigned_zero ? sign_bit(e) : sign_bit(e) - 1) << e->padding_bits;
    if (format == FLOAT_E8M0) return round_up_to_power(e, fabs(value));
    bool saturates = sign_bit(e) <= 0x80;
    uint64_t magnitude = round_magnitude(e, fabs(value));
    if (magnitude > largest_finite(e)) magnitude = largest_finite(e) + !saturates;
    bool negative = signbit(value) && (magnitude || !unsigned_zero);
    return ((uint32_t)magnitude | (negative ? sign_bit(e) : 0)) << e->padding_bits;
}
