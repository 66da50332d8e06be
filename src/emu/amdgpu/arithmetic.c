// Decodes arithmetic, comparisons and casts, an element at a time.
#include "decoder.h"

#include "../core/accuracy.h"

#include <math.h>

enum { SELECT_BYTES = 128 };

static bool is_native(Shape shape) {
    return is_packed(shape) && shape.bits <= 64;
}

static ValueType with_sign(ValueType type, bool is_signed) {
    return type + is_signed;
}

// ---- Instructions

Inst wide_inst(WideOp op, int bits, bool is_signed) {
    return (Inst){.compute = amd_wide_integer,
                  .op = op,
                  .offset = bits,
                  .target = bits,
                  .mode = is_signed ? MODE_SIGNED : 0};
}

Inst integer_inst(IntegerOp op, WideOp wide, Shape shape, bool is_signed) {
    if (!is_native(shape)) return wide_inst(wide, shape.bits, is_signed);
    return (Inst){.compute = emu_integer(op, with_sign(shape.type, is_signed))};
}

static Inst comparison(int relations, ValueType type) {
    Compute compute = type_is_float(type) ? emu_compare_floats : emu_integer(INT_COMPARE, type);
    return (Inst){
        .compute = compute, .op = (uint8_t)relations, .from = type, .count = 1, .flags = INST_STRICT};
}

Inst float_inst(Decoder *d, FloatOp op, ValueType type, uint32_t mode) {
    if (d->flushes_f32 && type == TYPE_F32) mode |= MODE_FLUSH;
    Inst inst = {.op = op, .type = type, .from = type, .count = 1, .mode = mode};
    inst.compute = emu_float(&inst);
    return inst;
}

// The manual's examples, such as rcp(-2) and rsq(4), are all powers of two, and exact.
Inst approximate_inst(Decoder *d, FloatOp op, ValueType type, uint32_t mode, double ulps) {
    Inst inst = float_inst(d, op, type, mode);
    Accuracy accuracy = {.ulps = ulps, .exact_powers = true};
    if (ulps > 0) inst.detail = arena_copy(&d->module->arena, &accuracy, sizeof accuracy);
    inst.compute = emu_float(&inst);
    return inst;
}

// The f32 forms take and give no subnormals, and the f64 forms are no better than they [CDNA V_RCP_F32].
Inst native_inst(Decoder *d, FloatOp op, ValueType type) {
    return approximate_inst(d, op, type, type == TYPE_F32 ? MODE_FLUSH : 0, type == TYPE_F64 ? 0x1p29 : 1);
}

double allowed_ulps(Decoder *d, LLVMValueRef operation) {
    static const char key[] = "fpmath";
    unsigned kind = LLVMGetMDKindIDInContext(LLVMGetModuleContext(d->ir), key, sizeof key - 1);
    LLVMValueRef node = LLVMGetMetadata(operation, kind), ulps;
    if (!node) return 0;
    LLVMGetMDNodeOperands(node, &ulps);
    return LLVMConstRealGetDouble(ulps, &(LLVMBool){0});
}

Inst conversion(ValueType from, ValueType to, Rounding round, uint32_t mode) {
    Inst inst = {.op = FLOAT_CONVERT, .type = to, .from = from, .count = 1, .round = round, .mode = mode};
    inst.compute = emu_float(&inst);
    return inst;
}

Inst formula_inst(const Formula *formula, ValueType from, ValueType to) {
    return (Inst){.compute = amd_apply_formula, .detail = formula, .from = from, .type = to};
}

// ---- Single elements

Value integer_op(Decoder *d, IntegerOp op, ValueType type, Value a, Value b) {
    uint64_t x, y;
    bool known = is_literal(b, &y);
    if (known && (op == INT_ADD || op == INT_MUL) && y == (op == INT_MUL)) return a;
    if (known && (op == INT_ADD || op == INT_MUL) && is_literal(a, &x))
        return literal(d, op == INT_ADD ? x + y : x * y, a.size);
    return EMIT(d, (Inst){.compute = emu_integer(op, type)}, a.size, a, b);
}

Value compare_integers(Decoder *d, int relations, ValueType type, Value a, Value b) {
    return EMIT(d, comparison(relations, type), 4, a, b);
}

Value select_value(Decoder *d, Value condition, Value yes, Value no) {
    Value result = fresh(d, yes.size);
    for (int at = 0; at < yes.size; at += SELECT_BYTES) {
        int size = (int)min_of(SELECT_BYTES, yes.size - at);
        emit_into(d, (Inst){.compute = emu_select}, part(result, at, size),
                  LIST(part(yes, at, size), part(no, at, size), condition));
    }
    return result;
}

static void need_supported(Decoder *d, Shape shape) {
    if (shape.bits > WIDEST_INTEGER) refuse(d, "arithmetic on %d bits is not supported", shape.bits);
}

Value resize_integer(Decoder *d, Value value, Shape from, Shape to, bool is_signed) {
    uint64_t bits;
    if (to.bits >= from.bits && (!is_signed || to.bits == from.bits)) return resized(d, value, to.stride);
    if (to.bits < from.bits && to.bits % 8 == 0) return resized(d, part(value, 0, to.bits / 8), to.stride);
    if (to.bits < from.bits && to.bits < 64)
        return integer_op(d, INT_AND, to.type, resized(d, value, to.stride),
                          literal(d, (1ULL << to.bits) - 1, to.stride));
    if (is_native(to) && is_literal(value, &bits))
        return literal(d, extend_bits(bits, from.bits, true), to.stride);
    if (is_native(to) && from.bits == 1)
        return select_value(d, value, literal(d, ~0ULL, to.stride), literal(d, 0, to.stride));
    if (is_native(to) && is_native(from))
        return EMIT(d,
                    ((Inst){.compute = emu_convert_integer,
                            .from = with_sign(from.type, true),
                            .type = with_sign(to.type, true)}),
                    to.stride, value);
    need_supported(d, from);
    need_supported(d, to);
    Inst inst = wide_inst(WIDE_RESIZE, from.bits, is_signed);
    inst.target = to.bits;
    return EMIT(d, inst, to.stride, value);
}

// ---- Whole operations

Value map_elements(Decoder *d, LLVMValueRef operation, Shape shape, int arity, Inst inst) {
    Value result = undefined(d, shape.count * shape.stride), operands[3], elements[3];
    Shape shapes[3];
    for (int j = 0; j < arity; j++) {
        operands[j] = operand(d, operation, j);
        shapes[j] = shape_of_value(d, LLVMGetOperand(operation, (unsigned)j));
        need_supported(d, shapes[j]);
    }
    for (int i = 0; i < shape.count; i++) {
        for (int j = 0; j < arity; j++) elements[j] = element(operands[j], shapes[j], i % shapes[j].count);
        put(result, i * shape.stride, emit_list(d, inst, shape.stride, elements, arity));
    }
    return result;
}

Value splat(Decoder *d, uint64_t bits, Shape shape) {
    Value result = undefined(d, shape.count * shape.stride), one = literal(d, bits, shape.stride);
    for (int i = 0; i < shape.count; i++) put(result, i * shape.stride, one);
    return result;
}

Value bitwise(Decoder *d, IntegerOp op, Value a, Value b) {
    Value result = undefined(d, a.size);
    for (int at = 0; at < a.size; at += 4) {
        int size = (int)min_of(4, a.size - at);
        put(result, at, integer_op(d, op, TYPE_U32, part(a, at, size), part(b, at, size)));
    }
    return result;
}

// A shift of any width by whole bytes only renames them. The core's shifts take the amount as one word.
static Value decode_shift(Decoder *d, LLVMValueRef operation, LLVMOpcode opcode, Shape shape) {
    bool left = opcode == LLVMShl, is_signed = opcode == LLVMAShr;
    Value values = operand(d, operation, 0), amounts = operand(d, operation, 1),
          result = literal(d, 0, values.size);
    for (int i = 0; i < shape.count; i++) {
        Value value = element(values, shape, i), amount = element(amounts, shape, i),
              shifted = element(result, shape, i);
        uint64_t bits;
        if (!is_signed && is_literal(amount, &bits) && (bits | (uint64_t)shape.bits) % 8 == 0 &&
            bits < (uint64_t)shape.bits) {
            int bytes = (int)bits / 8;
            put(shifted, left ? bytes : 0, part(value, left ? 0 : bytes, shape.bits / 8 - bytes));
            continue;
        }
        need_supported(d, shape);
        Inst inst = integer_inst(left ? INT_SHL : INT_SHR, left ? WIDE_SHL : WIDE_SHR, shape, is_signed);
        put(shifted, 0,
            EMIT(d, inst, shape.stride, value, is_native(shape) ? resized(d, amount, 4) : amount));
    }
    return result;
}

static Inst integer_comparison(LLVMIntPredicate predicate, Shape shape) {
    enum { LESS = COMPARE_LESS, EQUAL = COMPARE_EQUAL, GREATER = COMPARE_GREATER };
    static const uint8_t relations[] = {
        [LLVMIntEQ] = EQUAL,    [LLVMIntNE] = LESS | GREATER,
        [LLVMIntUGT] = GREATER, [LLVMIntUGE] = GREATER | EQUAL,
        [LLVMIntULT] = LESS,    [LLVMIntULE] = LESS | EQUAL,
        [LLVMIntSGT] = GREATER, [LLVMIntSGE] = GREATER | EQUAL,
        [LLVMIntSLT] = LESS,    [LLVMIntSLE] = LESS | EQUAL,
    };
    bool is_signed = predicate >= LLVMIntSGT;
    if (is_native(shape) || (shape.bits < 64 && !is_signed))
        return comparison(relations[predicate], with_sign(shape.type, is_signed));
    Inst inst = wide_inst(WIDE_COMPARE, shape.bits, is_signed);
    inst.count = relations[predicate];
    inst.target = 1;
    return inst;
}

// LLVM's predicates are sets too, of equal, greater, less and unordered.
static Inst float_comparison(Decoder *d, LLVMRealPredicate predicate, ValueType type) {
    int relations = (predicate & 1 ? COMPARE_EQUAL : 0) | (predicate & 2 ? COMPARE_GREATER : 0) |
                    (predicate & 4 ? COMPARE_LESS : 0) | (predicate & 8 ? COMPARE_UNORDERED : 0);
    Inst inst = comparison(relations, type);
    if (d->flushes_f32 && type == TYPE_F32) inst.mode = MODE_FLUSH;
    return inst;
}

static Value decode_select(Decoder *d, LLVMValueRef operation) {
    Value condition = operand(d, operation, 0), yes = operand(d, operation, 1), no = operand(d, operation, 2);
    int count = condition.size / 4, size = yes.size / count;
    Value result = undefined(d, yes.size);
    for (int i = 0; i < count; i++)
        put(result, i * size,
            select_value(d, part(condition, 4 * i, 4), part(yes, i * size, size), part(no, i * size, size)));
    return result;
}

// Under `afn` or `arcp` LLVM multiplies by a reciprocal, which under `afn` is the hardware's own.
static Value decode_division(Decoder *d, LLVMValueRef operation, Shape shape) {
    LLVMFastMathFlags flags = LLVMGetFastMathFlags(operation);
    double ulps = allowed_ulps(d, operation);
    if (!(flags & (LLVMFastMathApproxFunc | LLVMFastMathAllowReciprocal)))
        return map_elements(d, operation, shape, 2, approximate_inst(d, FLOAT_DIV, shape.type, 0, ulps));
    Inst invert = flags & LLVMFastMathApproxFunc && shape.type != TYPE_F64
                      ? native_inst(d, FLOAT_RECIPROCAL, shape.type)
                      : approximate_inst(d, FLOAT_RECIPROCAL, shape.type, 0, fmin(ulps, 1));
    Inst multiply = float_inst(d, FLOAT_MUL, shape.type, 0);
    Value a = operand(d, operation, 0), b = operand(d, operation, 1), result = undefined(d, a.size);
    for (int i = 0; i < shape.count; i++) {
        Value reciprocal = EMIT(d, invert, shape.stride, element(b, shape, i));
        put(result, i * shape.stride, EMIT(d, multiply, shape.stride, element(a, shape, i), reciprocal));
    }
    return result;
}

static double remainder_of(double a, double b, double unused UNUSED) {
    return fmod(a, b);
}

static Inst binary_inst(Decoder *d, LLVMValueRef operation, LLVMOpcode opcode, Shape shape) {
    static const Formula remainder = {remainder_of, false};
    switch (opcode) {
    case LLVMAdd: return integer_inst(INT_ADD, WIDE_ADD, shape, false);
    case LLVMSub: return integer_inst(INT_SUB, WIDE_SUB, shape, false);
    case LLVMMul: return integer_inst(INT_MUL, WIDE_MUL, shape, false);
    case LLVMUDiv:
    case LLVMSDiv: return integer_inst(INT_DIV, WIDE_DIV, shape, opcode == LLVMSDiv);
    case LLVMURem:
    case LLVMSRem: return integer_inst(INT_REM, WIDE_REM, shape, opcode == LLVMSRem);
    case LLVMFAdd: return float_inst(d, FLOAT_ADD, shape.type, 0);
    case LLVMFSub: return float_inst(d, FLOAT_SUB, shape.type, 0);
    case LLVMFMul: return float_inst(d, FLOAT_MUL, shape.type, 0);
    case LLVMFRem: return formula_inst(&remainder, shape.type, shape.type);
    case LLVMICmp: return integer_comparison(LLVMGetICmpPredicate(operation), shape);
    default: return float_comparison(d, LLVMGetFCmpPredicate(operation), shape.type);
    }
}

Value decode_arithmetic(Decoder *d, LLVMValueRef operation, LLVMOpcode opcode) {
    if (opcode == LLVMSelect) return decode_select(d, operation);
    Shape shape = shape_of_value(d, LLVMGetOperand(operation, 0));
    switch (opcode) {
    case LLVMShl:
    case LLVMLShr:
    case LLVMAShr: return decode_shift(d, operation, opcode, shape);
    case LLVMFDiv: return decode_division(d, operation, shape);
    case LLVMFNeg:
        return bitwise(d, INT_XOR, operand(d, operation, 0), splat(d, 1ULL << (shape.bits - 1), shape));
    case LLVMAnd:
    case LLVMOr:
    case LLVMXor: {
        Value a = operand(d, operation, 0), b = operand(d, operation, 1);
        return bitwise(d, opcode == LLVMAnd ? INT_AND : opcode == LLVMOr ? INT_OR : INT_XOR, a, b);
    }
    default:
        return map_elements(d, operation, shape_of_value(d, operation), 2,
                            binary_inst(d, operation, opcode, shape));
    }
}

// ---- Casts

static Value cast_address(Decoder *d, LLVMValueRef operation, Value address, Shape to) {
    unsigned from = address_space(LLVMGetOperand(operation, 0));
    if (address.size > 8 || to.stride > 8) refuse(d, "buffer pointers are not supported");
    if (to.stride == 8 && (from == IR_LDS || from == IR_PRIVATE))
        return flat_address(d, from == IR_LDS ? SPACE_SHARED : SPACE_LOCAL, address);
    return resized(d, address, to.stride);
}

static double clamped_to_f16(double a, double b UNUSED, double c UNUSED) {
    return isfinite(a) && fabs(a) > 65504 ? copysign(65504, a) : a;
}

// An integer of an odd width converts by way of 64 bits.
static Value convert(Decoder *d, Value value, Shape from, Shape to, bool is_signed) {
    static const Shape wide = {1, 64, 8, TYPE_U64};
    if (from.bits > 64 || to.bits > 64) refuse(d, "the integer is too wide");
    if (!is_native(from))
        return convert(d, resize_integer(d, value, from, wide, is_signed), wide, to, is_signed);
    if (!is_native(to)) return resize_integer(d, convert(d, value, from, wide, is_signed), wide, to, false);
    if (from.type == TYPE_BF16 && to.type == TYPE_F32) return joined(d, literal(d, 0, 2), value);
    static const Formula clamp = {clamped_to_f16, false};
    if (d->clamps_overflow && from.type == TYPE_F32 && to.type == TYPE_F16)
        return EMIT(d, formula_inst(&clamp, from.type, to.type), to.stride, value);
    uint32_t flush = d->flushes_f32 ? MODE_FLUSH : 0;
    if (!type_is_float(to.type))
        return EMIT(d, conversion(from.type, with_sign(to.type, is_signed), ROUND_ZERO, MODE_INTEGRAL),
                    to.stride, value);
    return EMIT(d, conversion(with_sign(from.type, is_signed), to.type, ROUND_NEAREST, flush), to.stride,
                value);
}

Value decode_cast(Decoder *d, LLVMValueRef operation, LLVMOpcode opcode) {
    Shape from = shape_of_value(d, LLVMGetOperand(operation, 0)), to = shape_of_value(d, operation);
    Value values = operand(d, operation, 0), result = undefined(d, to.count * to.stride);
    bool is_signed = opcode == LLVMSExt || opcode == LLVMFPToSI || opcode == LLVMSIToFP;
    for (int i = 0; i < to.count; i++) {
        Value value = element(values, from, i);
        if (opcode == LLVMAddrSpaceCast)
            value = cast_address(d, operation, value, to);
        else if (type_is_float(from.type) || type_is_float(to.type))
            value = convert(d, value, from, to, is_signed);
        else
            value = resize_integer(d, value, from, to, is_signed);
        put(result, i * to.stride, value);
    }
    return result;
}
