// Floating-point arithmetic and conversion. Plain f32 has direct loops. All else goes through one pipeline:
// widen to f64, operate, and round once to the result's type.
#include "accuracy.h"

#include <fenv.h>
#include <math.h>
#include <string.h>

enum { F32_NAN = 0x7FFFFFFF, E8M0_NAN = 0xFF, E8M0_BIAS = 127 };

typedef union Double {
    uint64_t bits;
    double value;
} Double;

static inline float as_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline uint32_t result_bits(float value) {
    return value != value ? F32_NAN : float_bits(value);
}

// ---- Formats

static FloatFormat format_of(ValueType type) {
    static const FloatFormat formats[] = {
        [TYPE_F16] = FLOAT_F16,
        [TYPE_BF16] = FLOAT_BF16,
        [TYPE_F32] = FLOAT_F32,
        [TYPE_TF32] = FLOAT_TF32,
        [TYPE_E4M3] = FLOAT_E4M3,
        [TYPE_E5M2] = FLOAT_E5M2,
        [TYPE_E4M3_FNUZ] = FLOAT_E4M3_FNUZ,
        [TYPE_E5M2_FNUZ] = FLOAT_E5M2_FNUZ,
    };
    return formats[type];
}

static inline float half_value(uint32_t bits) {
    uint32_t magnitude = bits & 0x7FFF;
    uint32_t subnormal = float_bits((float)(int32_t)magnitude * 0x1p-24F);
    uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 0x70000000 : 0x38000000);
    uint32_t tiny = -(uint32_t)(magnitude < 0x400);
    return as_float((subnormal & tiny) | (normal & ~tiny) | (bits & 0x8000) << 16);
}

// The formats of 4 and 6 bits have the usual bias, and no infinities or NaNs [OCP MX 5.3].
static float tiny_value(ValueType type, uint32_t bits) {
    int width = type_bits(type), fraction_bits = type == TYPE_E2M3 ? 3 : type == TYPE_E3M2 ? 2 : 1;
    int exponent_bits = width - 1 - fraction_bits, bias = (1 << (exponent_bits - 1)) - 1;
    int exponent = (int)(bits >> fraction_bits) & ((1 << exponent_bits) - 1);
    int fraction = (int)(bits & ((1U << fraction_bits) - 1)) | (exponent != 0) << fraction_bits;
    float value = ldexpf((float)fraction, (int)max_of(exponent, 1) - bias - fraction_bits);
    return bits >> (width - 1) & 1 ? -value : value;
}

static float byte_value(ValueType type, uint32_t bits) {
    if (type_bits(type) < 8) return tiny_value(type, bits);
    if (type == TYPE_E8M0) return bits == E8M0_NAN ? NAN : ldexpf(1, (int)bits - E8M0_BIAS);
    if (type == TYPE_UE4M3) return bits >> 7 ? NAN : (float)float_decode(FLOAT_E4M3, bits);
    return (float)float_decode(format_of(type), bits);
}

// The emulator's lock guards the tables.
static const float *byte_values(ValueType type) {
    static float tables[TYPE_E2M1 - TYPE_E4M3 + 1][256];
    float *table = tables[type - TYPE_E4M3];
    if (table[1] == 0)
        for (uint32_t bits = 0; bits < 256; bits++) table[bits] = byte_value(type, bits);
    return table;
}

WIDE_VECTORS static void widen(ValueType type, const uint32_t *restrict bits, float *restrict values,
                               int count) {
#define EACH_VALUE(formula)                                \
    for (int i = 0; i < count; i++) values[i] = (formula); \
    return
    switch (type) {
    case TYPE_U8: EACH_VALUE((uint8_t)bits[i]);
    case TYPE_S8: EACH_VALUE((int8_t)bits[i]);
    case TYPE_F16: EACH_VALUE(half_value(bits[i]));
    case TYPE_BF16: EACH_VALUE(as_float(bits[i] << 16));
    case TYPE_TF32: EACH_VALUE(as_float(bits[i] & ~0x1FFFU));
    case TYPE_F32: EACH_VALUE(as_float(bits[i]));
    default: break;
    }
    const float *table = byte_values(type);
    EACH_VALUE(table[bits[i] & 0xFF]);
}

void emu_widen(ValueType type, const uint32_t *bits, float *values, int count) {
    widen(type, bits, values, count);
}

double emu_decode(ValueType type, uint64_t bits) {
    if (type == TYPE_F64) return (Double){.bits = bits}.value;
    float value;
    emu_widen(type, &(uint32_t){(uint32_t)bits}, &value, 1);
    return value;
}

// Rounds to odd, which keeps enough to round once more to any narrower format.
static inline uint32_t sticky_f32(double value) {
    float near = (float)value;
    uint32_t bits = float_bits(near);
    return (bits - (fabs((double)near) > fabs(value))) | ((double)near != value);
}

static inline uint32_t round_to_bf16(uint32_t bits) {
    return (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

static inline uint32_t round_to_f16(uint32_t bits) {
    uint32_t magnitude = bits & 0x7FFFFFFF;
    // Adding a half lets the f32 adder round a subnormal result.
    uint32_t subnormal = float_bits(as_float(magnitude) + 0.5F) - float_bits(0.5F);
    uint32_t normal = (magnitude - 0x38000000 + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    uint32_t tiny = -(uint32_t)(magnitude < 0x38800000);
    uint32_t rounded = (subnormal & tiny) | ((normal < 0x7C00 ? normal : 0x7C00) & ~tiny);
    return magnitude > 0x7F800000 ? 0x7FFF : rounded | (bits >> 16 & 0x8000);
}

// Climbs past each midpoint below the value, and past one that it equals if that gives an even code.
static uint32_t round_to_tiny(ValueType type, double value) {
    const float *values = byte_values(type);
    uint32_t sign = 1U << (type_bits(type) - 1), code = 0;
    if (isnan(value)) return sign - 1;
    for (; code < sign - 1; code++) {
        double midpoint = (values[code] + values[code + 1]) / 2;
        if (fabs(value) < midpoint || (fabs(value) == midpoint && code % 2 == 0)) break;
    }
    return signbit(value) ? code | sign : code;
}

// The magnitude rounds up or towards zero. What is too large becomes NaN.
static uint32_t round_to_e8m0(double value, Rounding round) {
    if (!isfinite(value)) return E8M0_NAN;
    int exponent;
    bool is_power = frexp(fmax(fabs(value), 0x1p-127), &exponent) == 0.5;
    return (uint32_t)min_of(exponent - (is_power || round != ROUND_UP) + E8M0_BIAS, E8M0_NAN);
}

uint64_t emu_encode(ValueType type, double value) {
    switch (type) {
    case TYPE_E2M3:
    case TYPE_E3M2:
    case TYPE_E2M1: return round_to_tiny(type, value);
    case TYPE_E8M0: return round_to_e8m0(isinf(value) ? 0x1p127 : value, ROUND_ZERO);
    case TYPE_F64: return (Double){.value = value}.bits;
    case TYPE_F32: return result_bits((float)value);
    case TYPE_F16: return round_to_f16(sticky_f32(value));
    case TYPE_BF16: return round_to_bf16(sticky_f32(value));
    default: return float_encode(format_of(type), value);
    }
}

// The difference between the bits of neighbouring values.
static uint64_t last_place(ValueType type) {
    return type == TYPE_TF32 ? 1 << 13 : 1;
}

// Rounds to nearest, then steps to the neighbour where the mode wants that one.
static uint64_t encode_directed(ValueType type, double value, Rounding round) {
    if (type == TYPE_E8M0) return round_to_e8m0(value, round);
    uint64_t bits = emu_encode(type, value), step = last_place(type);
    if (round == ROUND_NEAREST || type == TYPE_F64 || !isfinite(value)) return bits;
    double near = fabs(emu_decode(type, bits)), exact = fabs(value);
    if (round == ROUND_AWAY)
        return near < exact && fabs(emu_decode(type, bits + step)) - exact == exact - near ? bits + step
                                                                                           : bits;
    bool outwards = round == (value < 0 ? ROUND_DOWN : ROUND_UP);
    if (outwards) return near < exact ? bits + step : bits;
    return near > exact ? bits - step : bits;
}

// An 8-bit format encodes infinity as its largest value.
static double largest_finite(ValueType type) {
    return emu_decode(type, emu_encode(type, INFINITY) - (type_bytes(type) == 1 ? 0 : last_place(type)));
}

// ---- The pipeline

typedef double Column[MAX_LANES];

// In a conversion, flushing concerns only the f32 side.
static bool flushes(const Inst *inst, ValueType type) {
    return inst->mode & MODE_FLUSH &&
           (inst->op != FLOAT_CONVERT || inst->compute == emu_compare_floats || type == TYPE_F32);
}

static void flush(Column values, ValueType type, int lanes) {
    double least = type_least_normal(type);
    EACH_LANE(lane, lanes)
        values[lane] = fabs(values[lane]) < least ? copysign(0, values[lane]) : values[lane];
}

// Keeps a sticky bit where f64 is too short and is not the last stop, so that the value rounds only once.
static double integer_value(uint64_t bits, ValueType type, ValueType to) {
    bits = extend_bits(bits, 8 * type_bytes(type), type_is_signed(type));
    uint64_t magnitude = type_is_signed(type) && (int64_t)bits < 0 ? -bits : bits;
    if (to != TYPE_F64 && magnitude >> 53 && bits & 0xFFF) bits = (bits & ~0xFFFULL) | 0x800;
    return type_is_signed(type) ? (double)(int64_t)bits : (double)bits;
}

static void load_column(const Inst *inst, const Operands *io, int operand, int element, Column values) {
    ValueType type = inst->from;
    int bytes = type_bytes(type), lanes = io->lanes, start = element * type_stride_bits(type);
    const uint32_t *const *in = io->in + operand * slots_for(bytes * inst->count) + start / 32;
    if (bytes == 8 || !type_is_float(type)) {
        EACH_LANE(lane, lanes) {
            uint64_t bits = (in[0][lane] | (uint64_t)in[bytes == 8][lane] << 32) >> start % 32;
            values[lane] = type == TYPE_F64 ? emu_decode(type, bits) : integer_value(bits, type, inst->type);
        }
    } else {
        uint32_t bits[MAX_LANES] = {0};
        float narrow[MAX_LANES];
        EACH_LANE(lane, lanes) bits[lane] = in[0][lane] >> start % 32;
        emu_widen(type, bits, narrow, lanes);
        EACH_LANE(lane, lanes) values[lane] = narrow[lane];
    }
    if (flushes(inst, type)) flush(values, type, lanes);
}

static double round_integral(double value, Rounding round) {
    switch (round) {
    case ROUND_ZERO: return trunc(value);
    case ROUND_DOWN: return floor(value);
    case ROUND_UP: return ceil(value);
    case ROUND_AWAY: return __builtin_round(value);
    default: return nearbyint(value);
    }
}

static uint64_t to_integer(const Inst *inst, double value) {
    int bits = 8 * type_bytes(inst->type);
    bool is_signed = type_is_signed(inst->type);
    uint64_t top = (uint64_t)1 << (bits - 1), most = is_signed ? top - 1 : top - 1 + top;
    if (isnan(value)) return inst->mode & MODE_NAN_IS_MIN ? (is_signed ? ~most : top) : 0;
    if (value >= (double)top * (is_signed ? 1 : 2)) return most;
    if (!is_signed) return value > 0 ? (uint64_t)value : 0;
    return value <= -(double)top ? ~most : (uint64_t)(int64_t)value;
}

static void clamp_column(const Inst *inst, Column values, int lanes) {
    if (inst->mode & MODE_SATURATE)
        EACH_LANE(lane, lanes) values[lane] = values[lane] > 0 ? fmin(values[lane], 1) : 0;
    if (inst->mode & MODE_RELU)
        EACH_LANE(lane, lanes) values[lane] = values[lane] <= 0 ? 0 : values[lane];
    if (inst->mode & MODE_FINITE) {
        double most = largest_finite(inst->type);
        EACH_LANE(lane, lanes)
            values[lane] = fabs(values[lane]) > most ? copysign(most, values[lane]) : values[lane];
    }
    if (flushes(inst, inst->type)) flush(values, inst->type, lanes);
}

WIDE_VECTORS static void encode_column(const Inst *inst, Column values, uint64_t *restrict bits, int lanes) {
    ValueType type = inst->type;
    if (!type_is_float(type)) {
        EACH_LANE(lane, lanes) bits[lane] = to_integer(inst, values[lane]);
        return;
    }
    clamp_column(inst, values, lanes);
    bool nearest = inst->round == ROUND_NEAREST;
    if (nearest && type == TYPE_F32)
        EACH_LANE(lane, lanes) bits[lane] = result_bits((float)values[lane]);
    else if (nearest && type == TYPE_F16)
        EACH_LANE(lane, lanes) bits[lane] = round_to_f16(sticky_f32(values[lane]));
    else if (nearest && type == TYPE_BF16)
        EACH_LANE(lane, lanes) bits[lane] = round_to_bf16(sticky_f32(values[lane]));
    else
        EACH_LANE(lane, lanes) bits[lane] = encode_directed(type, values[lane], inst->round);
}

static void store_column(const Inst *inst, const Operands *io, int element, const uint64_t *bits) {
    int bytes = type_bytes(inst->type), start = element * type_stride_bits(inst->type), shift = start % 32,
        lanes = io->lanes;
    uint32_t *restrict out = io->out[start / 32], below = (1U << shift) - 1;
    EACH_LANE(lane, lanes) out[lane] = (out[lane] & below) | (uint32_t)bits[lane] << shift;
    if (bytes < 8 && (inst->count > 1 || inst->out_count == 1)) return;
    EACH_LANE(lane, lanes) io->out[element * 2 + 1][lane] = (uint32_t)(bits[lane] >> 32);
}

// +0 counts as greater than -0.
static inline double extreme(bool greatest, uint32_t mode, double a, double b) {
    if (a != a || b != b) return mode & MODE_NAN ? NAN : a != a ? b : a;
    bool less = a < b || (a == b && signbit(a));
    return less == greatest ? b : a;
}

static void take_extremes(const Inst *inst, Column *x, int operands, int lanes) {
    EACH_LANE(lane, lanes) {
        bool negative = !signbit(x[0][lane]) != !signbit(x[1][lane]);
        for (int i = 0; inst->mode & MODE_ABS && i < operands; i++) x[i][lane] = fabs(x[i][lane]);
        for (int i = 1; i < operands; i++)
            x[0][lane] = extreme(inst->op == FLOAT_MAX, inst->mode, x[0][lane], x[i][lane]);
        if (inst->mode & MODE_XOR_SIGN && negative) x[0][lane] = -x[0][lane];
    }
}

// Not inlined, so that the arithmetic stays between the changes of rounding mode.
WIDE_VECTORS static __attribute__((noinline)) void operate(const Inst *inst, Column *x, int operands,
                                                           int lanes) {
#define EACH_RESULT(formula)    \
    EACH_LANE(lane, lanes) {    \
        double a = x[0][lane];  \
        x[0][lane] = (formula); \
    }                           \
    break
    switch ((FloatOp)inst->op) {
    case FLOAT_CONVERT: break;
    case FLOAT_ADD: EACH_RESULT(a + x[1][lane]);
    case FLOAT_SUB: EACH_RESULT(a - x[1][lane]);
    case FLOAT_MUL: EACH_RESULT(a * x[1][lane]);
    case FLOAT_FMA:
        if (inst->type == TYPE_F32) {
            EACH_RESULT(fmaf((float)a, (float)x[1][lane], (float)x[2][lane]));
        }
        EACH_RESULT(fma(a, x[1][lane], x[2][lane]));
    case FLOAT_DIV: EACH_RESULT(a / x[1][lane]);
    case FLOAT_MIN:
    case FLOAT_MAX: take_extremes(inst, x, operands, lanes); break;
    case FLOAT_RECIPROCAL: EACH_RESULT(1 / a);
    case FLOAT_SQRT: EACH_RESULT(sqrt(a));
    case FLOAT_RSQRT: EACH_RESULT(1 / sqrt(a));
    case FLOAT_EXP2: EACH_RESULT(exp2(a));
    case FLOAT_LOG2: EACH_RESULT(log2(a));
    case FLOAT_SIN: EACH_RESULT(sin(a));
    case FLOAT_COS: EACH_RESULT(cos(a));
    case FLOAT_TANH: EACH_RESULT(tanh(a));
    }
}

static void run_pipeline(const Inst *inst, const Operands *io) {
    static const int host_modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
    int operands =
        inst->op == FLOAT_CONVERT ? 1 : inst->in_count / slots_for(type_bytes(inst->from) * inst->count);
    bool integral = inst->mode & MODE_INTEGRAL, directed = inst->round != ROUND_NEAREST && !integral;
    for (int element = 0; element < inst->count; element++) {
        Column x[3], first;
        uint64_t bits[MAX_LANES];
        if (directed) fesetround(host_modes[inst->round]);
        for (int i = 0; i < operands; i++) load_column(inst, io, i, element, x[i]);
        if (inst->detail) memcpy(first, x[0], sizeof(double) * (size_t)io->lanes);
        operate(inst, x, operands, io->lanes);
        if (inst->detail) emu_err(inst, first, operands > 1 ? x[1] : first, x[0], io->lanes);
        if (directed) fesetround(FE_TONEAREST);
        if (integral)
            EACH_LANE(lane, io->lanes) x[0][lane] = round_integral(x[0][lane], inst->round);
        encode_column(inst, x[0], bits, io->lanes);
        store_column(inst, io, element, bits);
    }
}

void emu_compare_floats(const Inst *inst, const Operands *io) {
    for (int element = 0; element < inst->count; element++) {
        Column a, b;
        load_column(inst, io, 0, element, a);
        load_column(inst, io, 1, element, b);
        uint32_t *restrict out = io->out[element];
        int wanted = inst->op, lanes = io->lanes;
        EACH_LANE(lane, lanes) {
            int found = (a[lane] < b[lane]) * COMPARE_LESS | (a[lane] == b[lane]) * COMPARE_EQUAL |
                        (a[lane] > b[lane]) * COMPARE_GREATER;
            out[lane] = ((found ? found : COMPARE_UNORDERED) & wanted) != 0;
        }
    }
}

// ---- Direct loops

#define DEFINE_DIRECT(name, operands, formula)                                    \
    WIDE_VECTORS static void name(const Inst *inst, const Operands *io) {         \
        for (int i = 0, count = inst->count, lanes = io->lanes; i < count; i++) { \
            uint32_t *restrict out = io->out[i];                                  \
            const uint32_t *first = io->in[i], *second = io->in[count + i];       \
            const uint32_t *third = io->in[(operands - 1) * count + i];           \
            EACH_LANE(lane, lanes) {                                              \
                float a = as_float(first[lane]), b = as_float(second[lane]),      \
                      c UNUSED = as_float(third[lane]);                           \
                out[lane] = result_bits(formula);                                 \
            }                                                                     \
        }                                                                         \
    }

DEFINE_DIRECT(add_f32, 2, a + b)
DEFINE_DIRECT(sub_f32, 2, a - b)
DEFINE_DIRECT(mul_f32, 2, (a * b))
DEFINE_DIRECT(div_f32, 2, a / b)
DEFINE_DIRECT(fma_f32, 3, fmaf(a, b, c))

Compute emu_float(const Inst *inst) {
    static const Compute direct[FLOAT_TANH + 1] = {[FLOAT_ADD] = add_f32,
                                                   [FLOAT_SUB] = sub_f32,
                                                   [FLOAT_MUL] = mul_f32,
                                                   [FLOAT_DIV] = div_f32,
                                                   [FLOAT_FMA] = fma_f32};
    bool plain = inst->type == TYPE_F32 && inst->from == TYPE_F32 && inst->round == ROUND_NEAREST &&
                 !inst->mode && !inst->detail;
    return plain && direct[inst->op] ? direct[inst->op] : run_pipeline;
}
