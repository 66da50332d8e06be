// AMD's approximations, conversions and cheaper forms of arithmetic [CDNA 7.3, ch. 12].
#include "amdgpu.h"

enum { UPPER_HALVES = 0x07060302 }; // the `v_perm_b32` selector for the upper halves of two words

// With this much slack LLVM scales the operands and multiplies by `v_rcp_f32`, which keeps the whole range.
static LLVMValueRef approximate_quotient(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    LLVMValueRef quotient = binary(e, LLVMFDiv, x, y), units = LLVMConstReal(e->f32, 2.5);
    if (LLVMIsAInstruction(quotient)) set_metadata(e, quotient, "fpmath", emit_node(e, ARGS(units)));
    return quotient;
}

static LLVMValueRef approximate(Emitter *e, Opcode code, const LLVMValueRef *operands) {
    switch (code) {
    case OP_DIV: return approximate_quotient(e, operands[0], operands[1]);
    case OP_RECIPROCAL: return emit_overloaded(e, "llvm.amdgcn.rcp", 1, operands);
    case OP_SQRT: return emit_overloaded(e, "llvm.amdgcn.sqrt", 1, operands);
    case OP_RSQRT: return emit_overloaded(e, "llvm.amdgcn.rsq", 1, operands);
    case OP_EXP2: return emit_overloaded(e, "llvm.amdgcn.exp2", 1, operands);
    default: return NULL;
    }
}

// The name of an 8-bit float in this GPU's instructions, or NULL. One opcode means fnuz on CDNA3, OCP on
// CDNA4.
static const char *minifloat_name(const Emitter *e, Element element) {
    int architecture = e->target->architecture;
    if (architecture < CDNA3) return NULL;
    if (element == (architecture < CDNA4 ? E4M3_FNUZ : E4M3)) return "fp8";
    return element == (architecture < CDNA4 ? E5M2_FNUZ : E5M2) ? "bf8" : NULL;
}

// Clamps `x` to the range of `to`. The conversions do not saturate, and `v_med3_f32` would turn a NaN into a
// number.
static LLVMValueRef saturated(Emitter *e, LLVMValueRef x, Element to) {
    double largest = bits_to_double(to, bits_from_double(to, 0x1p100));
    LLVMValueRef clipped =
        emit_overloaded(e, "llvm.amdgcn.fmed3", ARGS(x, real_like(x, -largest), real_like(x, largest)));
    return emit_select(e, is_nan(e, x), x, clipped);
}

// Rounds `x` so that its upper half is the bf16. LLVM's own expansion spends one more instruction on a NaN's
// payload.
static LLVMValueRef rounded_for_bf16(Emitter *e, LLVMValueRef x) {
    LLVMValueRef bits = emit_bitcast(e, x, e->i32),
                 odd = with_int(e, LLVMAnd, with_int(e, LLVMLShr, bits, 16), 1);
    return emit_select(e, is_nan(e, x), i32_of(e, -1),
                       with_int(e, LLVMAdd, binary(e, LLVMAdd, bits, odd), 0x7fff));
}

static LLVMValueRef cast_pair(Emitter *e, LLVMValueRef low, LLVMValueRef high, Element from, Element to) {
    LLVMTypeRef pair = LLVMVectorType(element_type(e, to), 2);
    if (from == F32 && (to == F16 || to == BF16) && e->target->architecture >= CDNA4)
        return convert(e, LLVMFPTrunc, emit_vector(e, ARGS(low, high)), pair);
    if (from == F32 && to == BF16) {
        LLVMValueRef first = rounded_for_bf16(e, low), second = rounded_for_bf16(e, high);
        return emit_bitcast(
            e, emit_call(e, "llvm.amdgcn.perm", e->i32, ARGS(second, first, i32_of(e, UPPER_HALVES))), pair);
    }
    if (from == F32 && minifloat_name(e, to)) {
        const char *name = arena_printf(e->arena, "llvm.amdgcn.cvt.pk.%s.f32", minifloat_name(e, to));
        LLVMValueRef word =
            emit_call(e, name, e->i32,
                      ARGS(saturated(e, low, to), saturated(e, high, to), i32_of(e, 0), i1_of(e, false)));
        return emit_bitcast(e, convert(e, LLVMTrunc, word, e->i16), pair);
    }
    if (to != F32 || !minifloat_name(e, from)) return NULL;
    LLVMValueRef word =
        convert(e, LLVMZExt, emit_bitcast(e, emit_vector(e, ARGS(low, high)), e->i16), e->i32);
    return emit_call(e, arena_printf(e->arena, "llvm.amdgcn.cvt.pk.f32.%s", minifloat_name(e, from)), pair,
                     ARGS(word, i1_of(e, false)));
}

static LLVMValueRef cast(Emitter *e, LLVMValueRef x, Element from, Element to) {
    LLVMValueRef pair =
        minifloat_name(e, from) || minifloat_name(e, to) ? cast_pair(e, x, x, from, to) : NULL;
    return pair ? emit_extract(e, pair, 0) : NULL;
}

static bool has_pairs(const Emitter *e, Element element) {
    (void)e;
    return element == F16;
}

static LLVMValueRef permute(Emitter *e, LLVMValueRef low, LLVMValueRef high, const LLVMValueRef picks[4]) {
    LLVMValueRef selector = picks[0];
    for (int i = 1; i < 4; i++)
        selector = emit_add(e, selector, emit_mul(e, picks[i], i32_of(e, 1 << 8 * i)));
    return emit_call(e, "llvm.amdgcn.perm", e->i32, ARGS(high, low, selector));
}

static LLVMValueRef widen_byte(Emitter *e, LLVMValueRef word, int byte, Element to) {
    if (e->target->architecture < CDNA4 || (to != F16 && to != BF16 && to != F32)) return NULL;
    // No peer uses the conversion straight to f32, so nothing checks the emulator's reading of it.
    Element half = to == F32 ? BF16 : to;
    LLVMValueRef pair = emit_call(
        e, arena_printf(e->arena, "llvm.amdgcn.cvt.scalef32.pk.%s.fp4", element_name(half)),
        LLVMVectorType(element_type(e, half), 2), ARGS(word, LLVMConstReal(e->f32, 1), i32_of(e, byte)));
    return convert(e, LLVMFPExt, pair, LLVMVectorType(element_type(e, to), 2));
}

static LLVMValueRef narrow_to_byte(Emitter *e, LLVMValueRef low, LLVMValueRef high) {
    if (e->target->architecture < CDNA4) return NULL;
    return emit_call(e, "llvm.amdgcn.cvt.scalef32.pk.fp4.f32", e->i32,
                     ARGS(i32_of(e, 0), low, high, LLVMConstReal(e->f32, 1), i32_of(e, 0)));
}

const ScalarHooks amdgpu_scalar_hooks = {approximate, cast, cast_pair,  has_pairs,
                                         permute,     NULL, widen_byte, narrow_to_byte};

// ---- Whole ops

// One instruction adds or multiplies two f32 elements, if they lie in neighbouring registers.
bool amdgpu_compute_in_pairs(Lowering *l, const Op *op) {
    const Value *out = result(op, 0);
    int count = register_count(out);
    if (out->type.element != F32 || count % 4) return false;
    LLVMValueRef *elements = define(l, out), pairs[2];
    for (int r = 0; r < count; r += 2) {
        for (int i = 0; i < 2; i++) pairs[i] = emit_vector(l->e, 2, registers_of(l, operand(op, i)) + r);
        LLVMValueRef pair = lower_element(l->e, l->facts, op, pairs);
        for (int i = 0; i < 2; i++) elements[r + i] = emit_extract(l->e, pair, i);
    }
    return true;
}

// The scalar unit cannot order 64-bit integers, but it can subtract them.
bool amdgpu_compare_wide_scalars(Lowering *l, const Op *op) {
    if (is_tile(result(op, 0)) || operand(op, 0)->type.element != I64) return false;
    for (int i = 0; i < 2; i++) {
        Facts facts = facts_of(l->facts, operand(op, i));
        if (facts.min < INT64_MIN / 4 || facts.max > INT64_MAX / 4) return false;
    }
    bool less = op->code == OP_LT;
    LLVMValueRef gap =
        binary(l->e, LLVMSub, scalar_of(l, operand(op, !less)), scalar_of(l, operand(op, less)));
    LLVMValueRef high = convert(l->e, LLVMTrunc, with_int(l->e, LLVMLShr, gap, 32), l->e->i32);
    *define(l, result(op, 0)) = compare_int(l->e, less ? LLVMIntSLT : LLVMIntSGE, high, 0);
    return true;
}
