// The intrinsics of arithmetic.
#include "decoder.h"

#include <math.h>

static Shape first_shape(Decoder *d, LLVMValueRef call) {
    return shape_of_value(d, LLVMGetOperand(call, 0));
}

// Some intrinsics end in a flag that only allows poison.
static int arity_of(Decoder *d, LLVMValueRef call) {
    int count = (int)LLVMGetNumArgOperands(call);
    bool flagged = count > 1 && shape_of_value(d, LLVMGetOperand(call, (unsigned)count - 1)).bits == 1;
    return count - (flagged && first_shape(d, call).bits > 1);
}

static Value map_call(Decoder *d, LLVMValueRef call, Inst inst) {
    return map_elements(d, call, shape_of_value(d, call), arity_of(d, call), inst);
}

// ---- Integers. `a` is a WideOp, and `b` whether it is signed.

static Inst fastest(WideOp op, Shape shape, bool is_signed) {
    if (op != WIDE_MIN && op != WIDE_MAX && op != WIDE_ABS) return wide_inst(op, shape.bits, is_signed);
    return integer_inst(op == WIDE_MIN ? INT_MIN : op == WIDE_MAX ? INT_MAX : INT_ABS, op, shape, is_signed);
}

static Value integer(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    Inst inst = fastest(row->a, first_shape(d, call), row->b);
    inst.target = shape_of_value(d, call).bits;
    if (inst.target > WIDEST_INTEGER) refuse(d, "the result is too wide");
    return map_call(d, call, inst);
}

static Value with_overflow(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    Shape shape = first_shape(d, call), flags = shape_of(d, member_type(LLVMTypeOf(call), 1));
    Value result = map_elements(d, call, shape, 2,
                                wide_inst(WIDE_ADD + (row->a - WIDE_ADD_OVERFLOWS), shape.bits, row->b));
    Inst test = wide_inst(row->a, shape.bits, row->b);
    test.target = 1;
    return joined(d, result, map_elements(d, call, flags, 2, test));
}

static Value fold(Decoder *d, Inst inst, Value start, Value vector, Shape shape, int first) {
    if (shape.bits > WIDEST_INTEGER) refuse(d, "the elements are too wide");
    for (int i = first; i < shape.count; i++)
        start = EMIT(d, inst, shape.stride, start, element(vector, shape, i));
    return start;
}

static Value reduce_integers(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    Shape shape = first_shape(d, call);
    Value vector = operand(d, call, 0);
    return fold(d, fastest(row->a, shape, row->b), element(vector, shape, 0), vector, shape, 1);
}

// ---- Words, by AMD's own instructions

typedef enum { WORD_PERMUTE, WORD_FIELD, WORD_SIGNED_FIELD, WORD_MUL24, WORD_SIGNED_MUL24 } WordOp;

// A selector picks one of eight bytes, the sign of an odd one, zeros or ones [CDNA V_PERM_B32].
static uint32_t permute_bytes(uint64_t bytes, uint32_t selectors) {
    uint32_t result = 0;
    for (int shift = 0; shift < 32; shift += 8) {
        uint8_t pick = (uint8_t)(selectors >> shift);
        uint64_t byte = pick < 8    ? bytes >> 8 * pick
                        : pick < 12 ? -(bytes >> (16 * (pick - 8) + 15) & 1)
                                    : -(uint64_t)(pick > 12);
        result |= (uint32_t)(byte & 0xFF) << shift;
    }
    return result;
}

static uint32_t bit_field(uint32_t word, uint32_t start, uint32_t width, bool is_signed) {
    uint32_t moved = is_signed ? (uint32_t)((int32_t)word >> start) : word >> start;
    return width ? (uint32_t)extend_bits(moved, (int)width, is_signed) : 0;
}

static void compute_word(const Inst *inst, const Operands *io) {
    bool is_signed = inst->op == WORD_SIGNED_FIELD || inst->op == WORD_SIGNED_MUL24;
    EACH_LANE(lane, WAVE_LANES) {
        uint32_t a = io->in[0][lane], b = io->in[1][lane], c = io->in[inst->in_count - 1][lane];
        if (inst->op == WORD_PERMUTE)
            io->out[0][lane] = permute_bytes((uint64_t)a << 32 | b, c);
        else if (inst->op < WORD_MUL24)
            io->out[0][lane] = bit_field(a, b % 32, c % 32, is_signed);
        else
            io->out[0][lane] = bit_field(a, 0, 24, is_signed) * bit_field(b, 0, 24, is_signed);
    }
}

static Value word_op(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    if (shape_of_value(d, call).bits != 32) refuse(d, "only the 32-bit form is supported");
    return map_call(d, call, (Inst){.compute = compute_word, .op = (uint8_t)row->a});
}

// ---- Floats. `a` is a FloatOp and `b` its mode, unless noted.

static Value real(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    return map_call(d, call, float_inst(d, row->a, first_shape(d, call).type, (uint32_t)row->b));
}

static Value native(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    return map_call(d, call, native_inst(d, row->a, first_shape(d, call).type));
}

// `b` is the ulps that LLVM's expansion may lose. It scales subnormals into the range of the hardware's own
// function, unless `afn` lets it use that bare.
static Value expanded(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    ValueType type = first_shape(d, call).type;
    if (LLVMGetFastMathFlags(call) & LLVMFastMathApproxFunc && type != TYPE_F64) return native(d, call, row);
    return map_call(d, call, approximate_inst(d, row->a, type, 0, fmax(allowed_ulps(d, call), row->b)));
}

static Value divide_fast(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    return map_call(d, call, approximate_inst(d, FLOAT_DIV, TYPE_F32, MODE_FLUSH, 2.5));
}

static Value reduce_reals(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    int last = (int)LLVMGetNumArgOperands(call) - 1;
    Shape shape = shape_of_value(d, LLVMGetOperand(call, (unsigned)last));
    Value vector = operand(d, call, last), start = last ? operand(d, call, 0) : element(vector, shape, 0);
    return fold(d, float_inst(d, row->a, shape.type, (uint32_t)row->b), start, vector, shape, !last);
}

// `a` is a Rounding.
static Value round_whole(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    ValueType type = first_shape(d, call).type;
    return map_call(d, call, conversion(type, type, row->a, MODE_INTEGRAL));
}

// `a` is whether the integer is signed.
static Value saturate(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    Shape to = shape_of_value(d, call);
    if (to.bits != 8 * type_bytes(to.type)) refuse(d, "%d bits are not supported", to.bits);
    return map_call(d, call,
                    conversion(first_shape(d, call).type, to.type + row->a, ROUND_ZERO, MODE_INTEGRAL));
}

static Value truncate_pair(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    Inst inst = conversion(TYPE_F32, TYPE_F16, ROUND_ZERO, 0);
    Value low = EMIT(d, inst, 2, operand(d, call, 0));
    return joined(d, low, EMIT(d, inst, 2, operand(d, call, 1)));
}

// fabs and copysign
static Value set_sign(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    Shape shape = first_shape(d, call);
    uint64_t sign = 1ULL << (shape.bits - 1);
    Value magnitude = bitwise(d, INT_AND, operand(d, call, 0), splat(d, sign - 1, shape));
    if (LLVMGetNumArgOperands(call) == 1) return magnitude;
    return bitwise(d, INT_OR, magnitude, bitwise(d, INT_AND, operand(d, call, 1), splat(d, sign, shape)));
}

static Value classify(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    return map_call(d, call, (Inst){.compute = amd_classify, .from = first_shape(d, call).type});
}

// ---- Floats, by the C library

static double exponent_of(double a) {
    int exponent = 0;
    if (isfinite(a)) frexp(a, &exponent);
    return exponent;
}

static double median(double a, double b, double c) {
    if (isnan(a) || isnan(b) || isnan(c)) return fmin(fmin(a, b), c);
    return fmax(fmin(a, b), fmin(fmax(a, b), c));
}

// clang-format off
#define FORMULAS(F)                                                                                          \
    F(EXP, false, exp(a))                                                                                    \
    F(EXP10, false, exp10(a))                                                                                \
    F(LOG, false, log(a))                                                                                    \
    F(LOG10, false, log10(a))                                                                                \
    F(POW, false, pow(a, b))                                                                                 \
    F(LDEXP, true, ldexp(a, (int)b))                                                                         \
    F(MANTISSA, false, ldexp(a, -(int)exponent_of(a)))                                                       \
    F(EXPONENT, false, exponent_of(a))                                                                       \
    F(FRACT, false, a - floor(a) >= 1 - 0x1p-25 ? 1 - 0x1p-24 : a - floor(a))                                \
    F(SIN_TURNS, false, sin(2 * M_PI * remainder(a, 1)))                                                     \
    F(COS_TURNS, false, cos(2 * M_PI * remainder(a, 1)))                                                     \
    F(MEDIAN, false, median(a, b, c))

#define DEFINE(name, integer, formula) \
    static double apply_##name(double a, double b UNUSED, double c UNUSED) { return formula; }
#define NAME(name, integer, formula) FORMULA_##name,
#define ROW(name, integer, formula) {apply_##name, integer},
FORMULAS(DEFINE)
enum { FORMULAS(NAME) };
static const Formula formulas[] = {FORMULAS(ROW)};
// clang-format on

static Value apply(Decoder *d, LLVMValueRef call, int index, Shape result) {
    ValueType type = first_shape(d, call).type;
    if (formulas[index].second_is_integer && shape_of_value(d, LLVMGetOperand(call, 1)).bits != 32)
        refuse(d, "the exponent must be an i32");
    if (index == FORMULA_FRACT && type != TYPE_F32) refuse(d, "only the f32 form is supported");
    if (result.bits != 8 * type_bytes(result.type)) refuse(d, "%d bits are not supported", result.bits);
    return map_elements(d, call, result, arity_of(d, call),
                        formula_inst(&formulas[index], type, result.type));
}

static Value formula(Decoder *d, LLVMValueRef call, const Intrinsic *row) {
    return apply(d, call, row->a, shape_of_value(d, call));
}

static Value split_real(Decoder *d, LLVMValueRef call, const Intrinsic *row UNUSED) {
    Value mantissa = apply(d, call, FORMULA_MANTISSA, first_shape(d, call));
    return joined(d, mantissa,
                  apply(d, call, FORMULA_EXPONENT, shape_of(d, member_type(LLVMTypeOf(call), 1))));
}

// clang-format off
#define BOTH_SIGNS(before, after, decode, op) \
    {before "u" after, decode, op, false}, {before "s" after, decode, op, true}
// clang-format on

const Intrinsic math_intrinsics[] = {
    BOTH_SIGNS("", "min", integer, WIDE_MIN),
    BOTH_SIGNS("", "max", integer, WIDE_MAX),
    BOTH_SIGNS("", "cmp", integer, WIDE_THREE_WAY),
    BOTH_SIGNS("", "add.sat", integer, WIDE_ADD_SATURATED),
    BOTH_SIGNS("", "sub.sat", integer, WIDE_SUB_SATURATED),
    BOTH_SIGNS("", "add.with.overflow", with_overflow, WIDE_ADD_OVERFLOWS),
    BOTH_SIGNS("", "sub.with.overflow", with_overflow, WIDE_SUB_OVERFLOWS),
    BOTH_SIGNS("", "mul.with.overflow", with_overflow, WIDE_MUL_OVERFLOWS),
    BOTH_SIGNS("vector.reduce.", "min", reduce_integers, WIDE_MIN),
    BOTH_SIGNS("vector.reduce.", "max", reduce_integers, WIDE_MAX),
    {"abs", integer, WIDE_ABS, true},
    {"fshl", integer, WIDE_FUNNEL_LEFT},
    {"fshr", integer, WIDE_FUNNEL_RIGHT},
    {"ctpop", integer, WIDE_POPCOUNT},
    {"ctlz", integer, WIDE_LEADING_ZEROS},
    {"cttz", integer, WIDE_TRAILING_ZEROS},
    {"bitreverse", integer, WIDE_REVERSE_BITS},
    {"bswap", integer, WIDE_REVERSE_BYTES},
    {"vector.reduce.add", reduce_integers, WIDE_ADD},
    {"vector.reduce.mul", reduce_integers, WIDE_MUL},
    {"vector.reduce.and", reduce_integers, WIDE_AND},
    {"vector.reduce.or", reduce_integers, WIDE_OR},
    {"vector.reduce.xor", reduce_integers, WIDE_XOR},
    {"amdgcn.perm", word_op, WORD_PERMUTE},
    {"amdgcn.ubfe", word_op, WORD_FIELD},
    {"amdgcn.sbfe", word_op, WORD_SIGNED_FIELD},
    {"amdgcn.mul.u24", word_op, WORD_MUL24},
    {"amdgcn.mul.i24", word_op, WORD_SIGNED_MUL24},

    {"fma", real, FLOAT_FMA},
    {"fmuladd", real, FLOAT_FMA},
    {"sqrt", expanded, FLOAT_SQRT, 0},
    {"exp2", expanded, FLOAT_EXP2, 1},
    {"log2", expanded, FLOAT_LOG2, 1},
    {"sin", real, FLOAT_SIN},
    {"cos", real, FLOAT_COS},
    {"canonicalize", real, FLOAT_CONVERT},
    {"minnum", real, FLOAT_MIN},
    {"maxnum", real, FLOAT_MAX},
    {"minimumnum", real, FLOAT_MIN},
    {"maximumnum", real, FLOAT_MAX},
    {"minimum", real, FLOAT_MIN, MODE_NAN},
    {"maximum", real, FLOAT_MAX, MODE_NAN},
    {"amdgcn.rcp", native, FLOAT_RECIPROCAL},
    {"amdgcn.rsq", native, FLOAT_RSQRT},
    {"amdgcn.sqrt", native, FLOAT_SQRT},
    {"amdgcn.exp2", native, FLOAT_EXP2},
    {"amdgcn.log", native, FLOAT_LOG2},
    {"amdgcn.fdiv.fast", divide_fast},
    {"vector.reduce.fadd", reduce_reals, FLOAT_ADD},
    {"vector.reduce.fmul", reduce_reals, FLOAT_MUL},
    {"vector.reduce.fmin", reduce_reals, FLOAT_MIN},
    {"vector.reduce.fmax", reduce_reals, FLOAT_MAX},
    {"vector.reduce.fminimum", reduce_reals, FLOAT_MIN, MODE_NAN},
    {"vector.reduce.fmaximum", reduce_reals, FLOAT_MAX, MODE_NAN},
    {"floor", round_whole, ROUND_DOWN},
    {"ceil", round_whole, ROUND_UP},
    {"trunc", round_whole, ROUND_ZERO},
    {"round", round_whole, ROUND_AWAY},
    {"rint", round_whole, ROUND_NEAREST},
    {"nearbyint", round_whole, ROUND_NEAREST},
    {"roundeven", round_whole, ROUND_NEAREST},
    {"fptoui.sat", saturate, false},
    {"fptosi.sat", saturate, true},
    {"amdgcn.cvt.pkrtz", truncate_pair},
    {"fabs", set_sign},
    {"copysign", set_sign},
    {"is.fpclass", classify},
    {"amdgcn.class", classify},
    {"exp", formula, FORMULA_EXP},
    {"exp10", formula, FORMULA_EXP10},
    {"log", formula, FORMULA_LOG},
    {"log10", formula, FORMULA_LOG10},
    {"pow", formula, FORMULA_POW},
    {"ldexp", formula, FORMULA_LDEXP},
    {"frexp", split_real},
    {"amdgcn.frexp.mant", formula, FORMULA_MANTISSA},
    {"amdgcn.frexp.exp", formula, FORMULA_EXPONENT},
    {"amdgcn.fract", formula, FORMULA_FRACT},
    {"amdgcn.sin", formula, FORMULA_SIN_TURNS},
    {"amdgcn.cos", formula, FORMULA_COS_TURNS},
    {"amdgcn.fmed3", formula, FORMULA_MEDIAN},
    {0},
};
