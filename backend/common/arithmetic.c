// Elementwise ops on one element. LLVM leaves division by zero and long shifts undefined and the language
// does not, so each is guarded unless the facts rule it out.
#include "real.h"

LLVMTypeRef element_type(Emitter *e, Element element) {
    switch (element) {
    case BOOL: return e->i1;
    case F16: return e->f16;
    case BF16: return e->bf16;
    case F32:
    case TF32: return e->f32;
    case F64: return e->f64;
    default: return LLVMIntTypeInContext(e->context, (unsigned)element_bits(element));
    }
}

LLVMValueRef element_constant(Emitter *e, Element element, uint64_t bits) {
    if (element == BOOL) return i1_of(e, bits);
    LLVMTypeRef integer = LLVMIntTypeInContext(e->context, (unsigned)element_bits(element));
    return LLVMConstBitCast(int_of(integer, (int64_t)bits), element_type(e, element));
}

// ---- Integers

typedef struct Integer {
    LLVMValueRef value;
    Facts facts;
    bool is_signed;
} Integer;

static int width_of(LLVMValueRef x) {
    return (int)LLVMGetIntTypeWidth(LLVMTypeOf(x));
}

static bool may_be_negative(Integer x) {
    return x.is_signed && x.facts.min < 0;
}

static LLVMValueRef integer_magnitude(Emitter *e, Integer x) {
    return may_be_negative(x) ? emit_overloaded(e, "llvm.abs", ARGS(x.value, i1_of(e, false))) : x.value;
}

static LLVMValueRef zero_if(Emitter *e, LLVMValueRef condition, LLVMValueRef x) {
    return emit_select(e, condition, int_like(x, 0), x);
}

typedef struct Division {
    LLVMValueRef quotient, remainder;
} Division;

// `divisor` is not 0. With x's bits flipped where it is negative, an unsigned division rounds down.
static LLVMValueRef divide_by_positive(Emitter *e, Integer x, LLVMValueRef divisor) {
    if (!may_be_negative(x)) return binary(e, LLVMUDiv, x.value, divisor);
    LLVMValueRef sign = with_int(e, LLVMAShr, x.value, width_of(x.value) - 1);
    return binary(e, LLVMXor, binary(e, LLVMUDiv, binary(e, LLVMXor, x.value, sign), divisor), sign);
}

// Divides the magnitudes as unsigned numbers, which cannot overflow.
static LLVMValueRef divide_by_signed(Emitter *e, LLVMValueRef x, LLVMValueRef divisor) {
    LLVMValueRef a = emit_overloaded(e, "llvm.abs", ARGS(x, i1_of(e, false)));
    LLVMValueRef b = emit_overloaded(e, "llvm.abs", ARGS(divisor, i1_of(e, false)));
    LLVMValueRef opposite = compare_int(e, LLVMIntSLT, binary(e, LLVMXor, x, divisor), 0);
    LLVMValueRef rounding = emit_select(e, opposite, with_int(e, LLVMSub, b, 1), int_like(x, 0));
    LLVMValueRef quotient = binary(e, LLVMUDiv, binary(e, LLVMAdd, a, rounding), b);
    return emit_select(e, opposite, LLVMBuildNeg(e->builder, quotient, ""), quotient);
}

static Division divide(Emitter *e, Integer x, Integer y) {
    if (y.facts.min == y.facts.max && is_power_of_two(y.facts.min))
        return (Division){
            with_int(e, may_be_negative(x) ? LLVMAShr : LLVMLShr, x.value, floor_log2(y.facts.min)),
            with_int(e, LLVMAnd, x.value, y.facts.min - 1)};
    LLVMValueRef by_zero = y.facts.min > 0 ? i1_of(e, false) : compare_int(e, LLVMIntEQ, y.value, 0);
    LLVMValueRef divisor = emit_select(e, by_zero, int_like(y.value, 1), y.value);
    LLVMValueRef quotient =
        may_be_negative(y) ? divide_by_signed(e, x.value, divisor) : divide_by_positive(e, x, divisor);
    return (Division){zero_if(e, by_zero, quotient),
                      binary(e, LLVMSub, x.value, emit_mul(e, quotient, divisor))};
}

static LLVMValueRef divide_up(Emitter *e, Integer x, Integer y) {
    Division down = divide(e, x, y);
    LLVMValueRef inexact = compare_int(e, LLVMIntNE, down.remainder, 0);
    return emit_add(e, down.quotient, convert(e, LLVMZExt, inexact, LLVMTypeOf(x.value)));
}

static LLVMValueRef shift(Emitter *e, Opcode code, Integer x, Integer count) {
    int width = width_of(x.value);
    LLVMOpcode how = code == OP_SHL ? LLVMShl : may_be_negative(x) ? LLVMAShr : LLVMLShr;
    if (count.facts.min >= 0 && count.facts.max < width) return binary(e, how, x.value, count.value);
    LLVMValueRef clipped = emit_overloaded(e, "llvm.umin", ARGS(count.value, int_like(x.value, width - 1)));
    LLVMValueRef shifted = binary(e, how, x.value, clipped);
    return how == LLVMAShr ? shifted : zero_if(e, compare_int(e, LLVMIntUGE, count.value, width), shifted);
}

// Computes a power by squaring, over the bits that the exponent can have. A negative exponent gives 0 unless
// the base is 1 or -1.
static LLVMValueRef integer_power(Emitter *e, Integer base, Integer exponent) {
    int bits = exponent.facts.min < 0 ? width_of(base.value) : floor_log2(exponent.facts.max | 1) + 1;
    LLVMValueRef one = int_like(base.value, 1), power = one, square = base.value;
    for (int bit = 0; bit < bits; bit++) {
        LLVMValueRef is_set = convert(e, LLVMTrunc, with_int(e, LLVMLShr, exponent.value, bit), e->i1);
        power = emit_mul(e, power, emit_select(e, is_set, square, one));
        square = emit_mul(e, square, square);
    }
    if (!may_be_negative(exponent)) return power;
    LLVMValueRef shrinks = compare_int(e, LLVMIntUGT, with_int(e, LLVMAdd, base.value, 1), 2);
    return zero_if(e, emit_and(e, compare_int(e, LLVMIntSLT, exponent.value, 0), shrinks), power);
}

// `max(hi - lo, 0)`, which fits when read as unsigned.
static LLVMValueRef range_length(Emitter *e, Integer lo, Integer hi) {
    LLVMValueRef end = hi.value;
    if (hi.facts.min < lo.facts.max) end = emit_overloaded(e, "llvm.smax", ARGS(end, lo.value));
    return binary(e, LLVMSub, end, lo.value);
}

static LLVMValueRef lower_span(Emitter *e, const Op *op, Integer x, Integer y) {
    int width = op->at.width;
    if (op->code == OP_STEP) return emit_add(e, x.value, with_int(e, LLVMMul, y.value, width));
    LLVMValueRef length = range_length(e, x, y);
    if (op->code == OP_SPAN_END)
        return emit_add(e, x.value, emit_overloaded(e, "llvm.umin", ARGS(length, i32_of(e, width))));
    if (y.facts.max - x.facts.min + width - 1 <= UINT32_MAX)
        return with_int(e, LLVMUDiv, with_int(e, LLVMAdd, length, width - 1), width);
    return divide_up(e, (Integer){length, {0, UINT32_MAX, 1}, false},
                     (Integer){i32_of(e, width), {width, width, 1}, false});
}

static Integer integer_operand(FactTable *facts, const Op *op, const LLVMValueRef *operands, int i) {
    return (Integer){operands[i], facts_of(facts, operand(op, i)),
                     element_is_signed(operand(op, i)->type.element)};
}

static LLVMValueRef lower_integer(Emitter *e, FactTable *facts, const Op *op, const LLVMValueRef *operands) {
    Integer x = integer_operand(facts, op, operands, 0),
            y = integer_operand(facts, op, operands, op->operands.count - 1);
    LLVMValueRef a = x.value, b = y.value;
    bool is_bool = width_of(a) == 1;
    switch (op->code) {
    case OP_ADD: return binary(e, LLVMAdd, a, b);
    case OP_SUB: return binary(e, LLVMSub, a, b);
    case OP_MUL: return binary(e, LLVMMul, a, b);
    case OP_DIV: return divide(e, x, y).quotient;
    case OP_MOD: return divide(e, x, y).remainder;
    case OP_CDIV: return divide_up(e, x, y);
    case OP_AND: return binary(e, LLVMAnd, a, b);
    case OP_OR: return binary(e, LLVMOr, a, b);
    case OP_XOR: return binary(e, LLVMXor, a, b);
    case OP_SHL:
    case OP_SHR: return shift(e, op->code, x, y);
    case OP_MIN:
    case OP_FMIN:
        return is_bool ? binary(e, LLVMAnd, a, b)
                       : emit_overloaded(e, x.is_signed ? "llvm.smin" : "llvm.umin", ARGS(a, b));
    case OP_MAX:
    case OP_FMAX:
        return is_bool ? binary(e, LLVMOr, a, b)
                       : emit_overloaded(e, x.is_signed ? "llvm.smax" : "llvm.umax", ARGS(a, b));
    case OP_POW: return integer_power(e, x, y);
    case OP_EQ: return emit_compare(e, LLVMIntEQ, a, b);
    case OP_NE: return emit_compare(e, LLVMIntNE, a, b);
    case OP_LT: return emit_compare(e, x.is_signed ? LLVMIntSLT : LLVMIntULT, a, b);
    case OP_LE: return emit_compare(e, x.is_signed ? LLVMIntSLE : LLVMIntULE, a, b);
    case OP_NEG: return LLVMBuildNeg(e->builder, a, "");
    case OP_NOT: return LLVMBuildNot(e->builder, a, "");
    case OP_ABS: return integer_magnitude(e, x);
    case OP_POPCOUNT: return emit_overloaded(e, "llvm.ctpop", ARGS(integer_magnitude(e, x)));
    case OP_TRIPS:
    case OP_STEP:
    case OP_SPAN_END: return lower_span(e, op, x, y);
    default: return a; // floor, ceil and rint
    }
}

// ---- How a float is used

enum { MAX_FOLLOWED_USES = 32 };

// Whether the op's result holds elements of its operands, unchanged.
static bool passes_elements_on(const Op *op) {
    switch (op->code) {
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_SLICE:
    case OP_CONCAT:
    case OP_GATHER:
    case OP_CONVERT:
    case OP_MASK:
    case OP_SELECT: return true;
    default: return false;
    }
}

// Returns whether an op that `matches` may compute on the value's elements.
static bool may_reach(const Value *value, bool (*matches)(const Op *), int *budget) {
    VEC_EACH(use, &value->uses) {
        if (--*budget < 0) return true;
        if (passes_elements_on(use->op) ? may_reach(result(use->op, 0), matches, budget) : matches(use->op))
            return true;
    }
    return false;
}

static bool is_half(const Value *value) {
    return value->type.element == F16 || value->type.element == BF16;
}

static bool needs_every_bit(const Op *op) {
    return op->code != OP_CAST || !is_half(result(op, 0));
}

bool must_round_correctly(const Op *op) {
    const Value *value = result(op, 0);
    if ((op->code != OP_DIV && op->code != OP_SQRT) || !element_is_float(value->type.element) ||
        is_half(value))
        return false;
    return value->type.element == F64 || may_reach(value, needs_every_bit, &(int){MAX_FOLLOWED_USES});
}

static bool picks_extreme(const Op *op) {
    if (op->code == OP_REDUCE || op->code == OP_SCAN) {
        EACH_OP(inner, op->regions[0])
            if (picks_extreme(inner)) return true;
    }
    return op->code == OP_MIN || op->code == OP_MAX || op->code == OP_FMIN || op->code == OP_FMAX;
}

// Were the product `x` fused into `x - max(x)`, the largest element would give its rounding error and not 0,
// and a softmax of large numbers would overflow. The product is computed anyway, so nothing is lost.
static bool may_fuse(const Op *product) {
    return !may_reach(result(product, 0), picks_extreme, &(int){MAX_FOLLOWED_USES});
}

// ---- Floats

static LLVMValueRef fusable(Emitter *e, LLVMOpcode code, LLVMValueRef x, LLVMValueRef y) {
    LLVMValueRef value = binary(e, code, x, y);
    if (LLVMIsAInstruction(value)) LLVMSetFastMathFlags(value, LLVMFastMathAllowContract);
    return value;
}

// Lowers the ops that LLVM has for every float type. Returns NULL for the others.
static LLVMValueRef lower_basic(Emitter *e, const Op *op, LLVMValueRef x, LLVMValueRef y) {
    switch (op->code) {
    case OP_ADD: return fusable(e, LLVMFAdd, x, y);
    case OP_SUB: return fusable(e, LLVMFSub, x, y);
    case OP_MUL: return may_fuse(op) ? fusable(e, LLVMFMul, x, y) : binary(e, LLVMFMul, x, y);
    case OP_NEG: return LLVMBuildFNeg(e->builder, x, "");
    case OP_ABS: return magnitude_of(e, x);
    case OP_COPYSIGN: return emit_overloaded(e, "llvm.copysign", ARGS(x, y));
    case OP_EQ: return compare_reals(e, LLVMRealOEQ, x, y);
    case OP_NE: return compare_reals(e, LLVMRealUNE, x, y);
    case OP_LT: return compare_reals(e, LLVMRealOLT, x, y);
    case OP_LE: return compare_reals(e, LLVMRealOLE, x, y);
    default: return NULL;
    }
}

static LLVMValueRef lower_wide(Emitter *e, Opcode code, LLVMValueRef x, LLVMValueRef y) {
    switch (code) {
    case OP_MIN: return emit_overloaded(e, "llvm.minimum", ARGS(x, y));
    case OP_MAX: return emit_overloaded(e, "llvm.maximum", ARGS(x, y));
    case OP_FMIN: return emit_overloaded(e, "llvm.minimumnum", ARGS(x, y));
    case OP_FMAX: return emit_overloaded(e, "llvm.maximumnum", ARGS(x, y));
    case OP_FLOOR: return emit_overloaded(e, "llvm.floor", ARGS(x));
    case OP_CEIL: return emit_overloaded(e, "llvm.ceil", ARGS(x));
    case OP_RINT: return emit_overloaded(e, "llvm.rint", ARGS(x));
    default: return lower_math(e, code, (LLVMValueRef[]){x, y});
    }
}

static LLVMValueRef lower_float(Emitter *e, const Op *op, const LLVMValueRef *operands) {
    LLVMValueRef x = operands[0], y = operands[op->operands.count - 1], value = lower_basic(e, op, x, y);
    if (value) return value;
    if (must_round_correctly(op))
        return op->code == OP_DIV ? binary(e, LLVMFDiv, x, y) : emit_overloaded(e, "llvm.sqrt", ARGS(x));
    Element element = result(op, 0)->type.element, wide = element == F64 ? F64 : F32;
    x = element_cast(e, x, element, wide);
    y = element_cast(e, y, element, wide);
    value = op->code == OP_FMA ? fused(e, x, element_cast(e, operands[1], element, wide), y)
                               : lower_wide(e, op->code, x, y);
    return element_cast(e, value, wide, element);
}

LLVMValueRef lower_element(Emitter *e, FactTable *facts, const Op *op, const LLVMValueRef *operands) {
    Element from = operand(op, 0)->type.element, to = result(op, 0)->type.element;
    if (op->code == OP_SELECT) return emit_select(e, operands[0], operands[1], operands[2]);
    if (op->code == OP_CAST) return element_cast(e, operands[0], from, to);
    if (op->code == OP_BITCAST && (from == BOOL || to == BOOL))
        return element_cast(e, operands[0], from == BOOL ? BOOL : U8, to == BOOL ? BOOL : U8);
    if (op->code == OP_BITCAST) return emit_bitcast(e, operands[0], element_type(e, to));
    return element_is_float(from) ? lower_float(e, op, operands) : lower_integer(e, facts, op, operands);
}
