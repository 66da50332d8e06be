// Floating-point arithmetic, and the comparisons and conversions of all types [PTX 9.7.3 to 9.7.7, 9.7.9.21].
#include "decode.h"

#include "../core/accuracy.h"

#include <math.h>

// ---- Handlers that the core lacks

static void copy_sign(const Inst *inst, const Operands *io) {
    int top = inst->out_count - 1;
    const uint32_t *sign = io->in[top], *magnitude = io->in[inst->in_count - 1];
    if (top) copy_lanes(io->out[0], io->in[2], WARP_LANES);
    EACH_LANE(lane, WARP_LANES)
        io->out[top][lane] = (sign[lane] & 1U << 31) | (magnitude[lane] & ~(1U << 31));
}

enum { CLASS_ZERO = 1, CLASS_SUBNORMAL = 2, CLASS_NORMAL = 4, CLASS_INFINITE = 8, CLASS_NAN = 16 };

static void test_class(const Inst *inst, const Operands *io) {
    double least = type_least_normal(inst->from);
    EACH_LANE(lane, WARP_LANES) {
        double value =
            fabs(emu_decode(inst->from, io->in[0][lane] | (uint64_t)io->in[inst->in_count - 1][lane] << 32));
        int found = isnan(value)     ? CLASS_NAN
                    : isinf(value)   ? CLASS_INFINITE
                    : value >= least ? CLASS_NORMAL
                    : value > 0      ? CLASS_SUBNORMAL
                                     : CLASS_ZERO;
        io->out[0][lane] = (found & inst->op) != 0;
    }
}

// It multiplies by a reciprocal, which is zero for a divisor above 2^126 [PTX 9.7.3.8].
static void divide_roughly(const Inst *inst, const Operands *io) {
    uint32_t divisors[WARP_LANES];
    EACH_LANE(lane, WARP_LANES) {
        uint32_t bits = io->in[1][lane], magnitude = bits & 0x7FFFFFFF;
        divisors[lane] =
            magnitude > 0x7E800000 && magnitude < 0x7F800000 ? bits - magnitude + 0x7F800000 : bits;
    }
    emu_float(inst)(inst, &(Operands){.lanes = WARP_LANES, .in = {io->in[0], divisors}, .out = {io->out[0]}});
}

// ---- Arithmetic

static PtxType float_type(Decoder *d) {
    PtxType type = ptx_type(d);
    if (!type_is_float(type.element) || type.element > TYPE_F64) ptx_wrong_type(d);
    if (type.element == TYPE_F32 && type.count == 2) ptx_need_sm(d, 100);
    d->inst.type = d->inst.from = type.element;
    d->inst.count = (uint8_t)type.count;
    return type;
}

static void take_modes(Decoder *d) {
    static const uint32_t modes[] = {MODE_FLUSH, MODE_SATURATE, MODE_FINITE,  MODE_RELU,
                                     MODE_NAN,   MODE_ABS,      MODE_XOR_SIGN};
    for (int index; (index = ptx_choose(d, "ftz sat satfinite relu NaN abs xorsign")) >= 0;)
        d->inst.mode |= modes[index];
    d->inst.round = (uint8_t)max_of(ptx_choose(d, "rn rz rm rp rna"), ROUND_NEAREST);
}

static void convert(Decoder *d, PtxType to, PtxType from) {
    d->inst.op = FLOAT_CONVERT;
    d->inst.type = to.element;
    d->inst.from = from.element;
    d->inst.count = (uint8_t)to.count;
    ptx_compute(d, emu_float(&d->inst));
}

// In add.f32.f16 and its like, all operands but the last are narrow.
static void widen_operands(Decoder *d, PtxType narrow, int count) {
    Inst main = d->inst;
    Value wide[2];
    ptx_need_sm(d, 100);
    for (int i = 0; i < count; i++) {
        d->inst = d->blank;
        d->inst.flags |= INST_HELPER;
        ptx_read(d, narrow);
        ptx_output(d, wide[i] = ptx_temporary(d, 1));
        convert(d, PTX_TYPE(TYPE_F32), narrow);
    }
    d->inst = main;
    for (int i = 0; i < count; i++) ptx_input(d, wide[i]);
}

// What the notes of each `.approx` and `.full` instruction allow. The gross f64 forms work on the upper word
// alone, and the other f64 form has no stated bound.
static const Accuracy *accuracy_of(const Inst *inst) {
    static const Accuracy of_f32[FLOAT_TANH + 1] = {
        [FLOAT_DIV] = {.ulps = 2},
        [FLOAT_RECIPROCAL] = {.ulps = 1},
        [FLOAT_SQRT] = {.relative = 0x1p-23},
        [FLOAT_RSQRT] = {.relative = 1.2776e-7}, // 2^-22.9
        [FLOAT_EXP2] = {.ulps = 2, .from_rounded = true},
        [FLOAT_LOG2] = {.relative = 0x1p-22, .absolute = 0x1p-22},
        [FLOAT_SIN] = {.absolute = 6.7434e-7, .beyond_a_turn = 3.7571e-5}, // 2^-20.5 and 2^-14.7
        [FLOAT_COS] = {.absolute = 6.7434e-7, .beyond_a_turn = 3.7571e-5},
        [FLOAT_TANH] = {.relative = 0x1p-11},
    };
    static const Accuracy exp2_f16 = {.relative = 1.0466e-3}, exp2_bf16 = {.relative = 0x1p-7}; // 2^-9.9
    static const Accuracy tanh_f16 = {.absolute = 4.927e-4}, tanh_bf16 = {.absolute = 0x1p-8};  // 2^-10.987
    static const Accuracy upper_word = {.ulps = 0x1p32};
    switch (inst->type) {
    case TYPE_F32: return &of_f32[inst->op];
    case TYPE_F16: return inst->op == FLOAT_TANH ? &tanh_f16 : &exp2_f16;
    case TYPE_BF16: return inst->op == FLOAT_TANH ? &tanh_bf16 : &exp2_bf16;
    default: return inst->mode & MODE_FLUSH ? &upper_word : NULL;
    }
}

static void decode_float(Decoder *d, int op) {
    int arity = op == FLOAT_FMA ? 3 : op <= FLOAT_MAX ? 2 : 1;
    enum { EXACT = -1, APPROX, FULL } form = ptx_choose(d, "approx full");
    take_modes(d);
    PtxType type = float_type(d);
    const Term *result = ptx_operand(d);
    bool may_mix = type.element == TYPE_F32 && type.count == 1 && op <= FLOAT_FMA;
    int narrow = may_mix ? ptx_choose(d, "f16 bf16") : -1, widened = narrow < 0 ? 0 : arity - 1;
    if (widened) widen_operands(d, PTX_TYPE(narrow ? TYPE_BF16 : TYPE_F16), widened);
    ptx_output_vector(d, result, type, 1);
    for (int i = widened; i < arity; i++) ptx_read(d, type);
    if (d->operand && (op == FLOAT_MIN || op == FLOAT_MAX)) {
        ptx_need_sm(d, 100);
        ptx_read(d, type);
    }
    if (type.element == TYPE_BF16 && op != FLOAT_FMA && op != FLOAT_MIN && op != FLOAT_MAX)
        ptx_need_sm(d, 90);
    d->inst.op = (uint8_t)op;
    if (form != EXACT) d->inst.detail = accuracy_of(&d->inst);
    bool is_rough = op == FLOAT_DIV && form == APPROX && ptx_bytes(type) == 4 && type.count == 1;
    ptx_compute(d, is_rough ? divide_roughly : emu_float(&d->inst));
}

static void decode_either(Decoder *d, int op) {
    static const IntegerOp integer_ops[] = {
        [FLOAT_ADD] = INT_ADD, [FLOAT_SUB] = INT_SUB, [FLOAT_MUL] = INT_MUL, [FLOAT_FMA] = INT_MAD,
        [FLOAT_DIV] = INT_DIV, [FLOAT_MIN] = INT_MIN, [FLOAT_MAX] = INT_MAX};
    if (ptx_has_float_type(d))
        decode_float(d, op);
    else
        ptx_decode_integer(d, integer_ops[op]);
}

static void decode_sign(Decoder *d, int op) {
    if (!ptx_has_float_type(d)) {
        ptx_decode_integer(d, op);
        return;
    }
    bool flushes = ptx_take(d, "ftz");
    PtxType type = float_type(d);
    int bits = 8 * type_bytes(type.element), slots = slots_for(ptx_bytes(type));
    uint64_t signs = (uint64_t)1 << (bits - 1) | (uint64_t)1 << (bits * type.count - 1);
    ValueType as_bits = slots == 2 ? TYPE_U64 : TYPE_U32;
    IntegerOp change = op == INT_NEG ? INT_XOR : INT_AND;
    ptx_write(d, type);
    Value value = ptx_next_source(d, type), mask = ptx_constant(d, op == INT_NEG ? signs : ~signs, slots);
    if (flushes) value = mask = ptx_helper(d, change, as_bits, value, mask);
    ptx_input(d, value);
    ptx_input(d, mask);
    // The greater of a value and itself is that value, flushed.
    d->inst.op = FLOAT_MAX;
    d->inst.mode = MODE_FLUSH;
    ptx_compute(d, flushes ? emu_float(&d->inst) : emu_integer(change, as_bits));
}

static void decode_copy_sign(Decoder *d, int variant UNUSED) {
    PtxType type = PTX_TYPE(ptx_need(d, "f32 f64") ? TYPE_F64 : TYPE_F32);
    ptx_write(d, type);
    ptx_read(d, type);
    ptx_read(d, type);
    ptx_compute(d, copy_sign);
}

static void decode_test(Decoder *d, int variant UNUSED) {
    // The manual counts zero as normal.
    static const uint8_t classes[] = {CLASS_INFINITE - 1,        CLASS_INFINITE, CLASS_NAN - 1, CLASS_NAN,
                                      CLASS_NORMAL | CLASS_ZERO, CLASS_SUBNORMAL};
    d->inst.op = classes[ptx_need(d, "finite infinite number notanumber normal subnormal")];
    d->inst.from = ptx_need(d, "f32 f64") ? TYPE_F64 : TYPE_F32;
    d->inst.flags |= INST_STRICT;
    ptx_write(d, PTX_PREDICATE);
    ptx_read(d, PTX_TYPE(d->inst.from));
    ptx_compute(d, test_class);
}

// ---- Comparisons

// The names stand in the order of the sets of COMPARE_ bits that they mean.
static int take_relation(Decoder *d) {
    static const uint8_t unsigned_names[] = {COMPARE_LESS, COMPARE_LESS | COMPARE_EQUAL, COMPARE_GREATER,
                                             COMPARE_GREATER | COMPARE_EQUAL};
    int index = ptx_choose(d, "lt eq le gt ne ge num nan ltu equ leu gtu neu geu");
    return index >= 0 ? index + 1 : unsigned_names[ptx_need(d, "lo ls hi hs")];
}

// Appends the comparison of two values, with a result for each element.
static void compare(Decoder *d, PtxType type, int relation, Value a, Value b, Value results) {
    bool is_float = type_is_float(type.element);
    if (type.is_predicate || (type.count > 1 && !is_float)) ptx_wrong_type(d);
    ptx_input(d, a);
    ptx_input(d, b);
    ptx_output(d, results);
    d->inst.op = (uint8_t)relation;
    d->inst.type = d->inst.from = type.element;
    d->inst.count = (uint8_t)type.count;
    d->inst.flags |= type.count == 1 ? INST_STRICT : 0;
    if (is_float && ptx_take(d, "ftz")) d->inst.mode = MODE_FLUSH;
    ptx_compute(d, is_float ? emu_compare_floats : emu_integer(INT_COMPARE, type.element));
}

static Value one_of(Value value, int index) {
    return (Value){{value.slots[index]}, 1};
}

// Gives two predicates: one for each element or, for a single element, the relation and its opposite.
static Value compare_and_combine(Decoder *d, PtxType type, int relation, int combine) {
    Value a = ptx_next_source(d, type), b = ptx_next_source(d, type);
    Value results = ptx_temporary(d, type.count);
    compare(d, type, relation, a, b, results);
    if (type.count == 1)
        results.slots[1] = ptx_helper(d, INT_XOR, TYPE_U32, results, ptx_constant(d, 1, 1)).slots[0];
    if (combine < 0) return results;
    Value other = ptx_next_source(d, PTX_PREDICATE);
    for (int i = 0; i < 2; i++)
        results.slots[i] = ptx_helper(d, INT_AND + combine, TYPE_U32, one_of(results, i), other).slots[0];
    return results;
}

static void decode_set_predicate(Decoder *d, int variant UNUSED) {
    int relation = take_relation(d), combine = ptx_choose(d, "and or xor");
    PtxType type = ptx_type(d);
    const Term *result = ptx_operand(d);
    bool is_pair = result->kind == TERM_PAIR;
    if (!is_pair && combine < 0 && type.count == 1) {
        Value a = ptx_next_source(d, type), b = ptx_next_source(d, type);
        compare(d, type, relation, a, b, ptx_destination(d, result, PTX_PREDICATE));
        return;
    }
    Value results = compare_and_combine(d, type, relation, combine);
    results.count = 1 + is_pair;
    ptx_input(d, results);
    ptx_output(d, ptx_destination(d, is_pair ? result->items.first : result, PTX_PREDICATE));
    if (is_pair) ptx_output(d, ptx_destination(d, result->items.last, PTX_PREDICATE));
    ptx_compute(d, emu_move);
}

static void decode_set(Decoder *d, int variant UNUSED) {
    int relation = take_relation(d), combine = ptx_choose(d, "and or xor");
    PtxType to = ptx_type(d), type = ptx_type(d);
    if (ptx_bytes(to) > 4) ptx_wrong_type(d);
    Value result = ptx_destination(d, ptx_operand(d), to),
          results = compare_and_combine(d, type, relation, combine);
    uint64_t truth = type_is_float(to.element) ? emu_encode(to.element, 1)
                     : type.count == 2         ? UINT16_MAX
                                               : UINT32_MAX;
    Value high = ptx_constant(d, type.count == 2 ? truth << 16 : 0, 1);
    ptx_input(d, one_of(results, 0));
    ptx_input(d, ptx_constant(d, truth, 1));
    ptx_input(d, ptx_helper(d, INT_MUL, TYPE_U32, one_of(results, 1), high));
    ptx_output(d, one_of(result, 0));
    ptx_compute(d, emu_integer(INT_MAD, TYPE_U32));
}

// ---- Conversions

// A packing conversion's first operand goes to the high half.
static void read_converted(Decoder *d, PtxType to, PtxType from) {
    Value first = ptx_next_source(d, from);
    if (to.count > from.count && from.element == TYPE_F32)
        ptx_read(d, from);
    else if (to.count != from.count)
        ptx_fail(d, "the types have different numbers of elements");
    ptx_input(d, first);
}

static void check_block_format(Decoder *d, PtxType to, PtxType from) {
    bool narrows = to.element >= TYPE_E8M0, is_scale = (narrows ? to : from).element == TYPE_E8M0;
    ValueType wide = (narrows ? from : to).element;
    Rounding round = d->inst.round;
    bool valid = narrows ? wide == TYPE_F32 || wide == TYPE_BF16 || (wide == TYPE_F16 && !is_scale)
                         : wide == (is_scale ? TYPE_BF16 : TYPE_F16);
    valid &= narrows && is_scale ? round == ROUND_ZERO || round == ROUND_UP : round == ROUND_NEAREST;
    if (!valid || (narrows && !is_scale && !(d->inst.mode & MODE_FINITE)))
        ptx_fail(d, "there is no such conversion");
    ptx_need_blackwell(d);
}

static void decode_convert(Decoder *d, int variant UNUSED) {
    take_modes(d);
    int integral = ptx_choose(d, "rni rzi rmi rpi");
    PtxType to = ptx_type(d), from = ptx_type(d);
    bool from_float = type_is_float(from.element), to_float = type_is_float(to.element);
    if (to.is_predicate || from.is_predicate || (to.count > 1 && !(to_float && from_float)) ||
        (from_float && !to_float && integral < 0))
        ptx_fail(d, "there is no such conversion");
    if (to.element >= TYPE_E4M3 || from.element >= TYPE_E4M3) ptx_need_sm(d, 89);
    if (to.element >= TYPE_E8M0 || from.element >= TYPE_E8M0) check_block_format(d, to, from);
    Value result = ptx_destination(d, ptx_operand(d), to);
    result.count = (int)min_of(result.count, to_float ? slots_for(ptx_bytes(to)) : 2);
    read_converted(d, to, from);
    ptx_output(d, result);
    if (integral >= 0) {
        d->inst.round = (uint8_t)integral;
        d->inst.mode |= MODE_INTEGRAL;
    }
    if (ptx_bytes(to) == 8 || ptx_bytes(from) == 8) d->inst.mode |= to_float ? 0 : MODE_NAN_IS_MIN;
    if (from_float || to_float) {
        convert(d, to, from);
        return;
    }
    d->inst.type = to.element;
    d->inst.from = from.element;
    ptx_compute(d, emu_convert_integer);
}

const Opcode ptx_float_opcodes[] = {
    {"add", decode_either, FLOAT_ADD, 0},
    {"sub", decode_either, FLOAT_SUB, 0},
    {"mul", decode_either, FLOAT_MUL, 0},
    {"mad", decode_either, FLOAT_FMA, 0},
    {"div", decode_either, FLOAT_DIV, 0},
    {"min", decode_either, FLOAT_MIN, 0},
    {"max", decode_either, FLOAT_MAX, 0},
    {"abs", decode_sign, INT_ABS, 0},
    {"neg", decode_sign, INT_NEG, 0},
    {"fma", decode_float, FLOAT_FMA, 0},
    {"rcp", decode_float, FLOAT_RECIPROCAL, 0},
    {"sqrt", decode_float, FLOAT_SQRT, 0},
    {"rsqrt", decode_float, FLOAT_RSQRT, 0},
    {"ex2", decode_float, FLOAT_EXP2, 0},
    {"lg2", decode_float, FLOAT_LOG2, 0},
    {"sin", decode_float, FLOAT_SIN, 0},
    {"cos", decode_float, FLOAT_COS, 0},
    {"tanh", decode_float, FLOAT_TANH, 75},
    {"copysign", decode_copy_sign, 0, 0},
    {"testp", decode_test, 0, 0},
    {"setp", decode_set_predicate, 0, 0},
    {"set", decode_set, 0, 0},
    {"cvt", decode_convert, 0, 0},
    {0},
};
