// NVIDIA's approximations and conversions [PTX 9.7.3, 9.7.9.21].
#include "../common/real.h"

enum { FIRST_WITH_FP8 = 89 };

static LLVMValueRef approximate(Emitter *e, Opcode code, const LLVMValueRef *operands) {
    switch (code) {
    case OP_DIV: return emit_call(e, "llvm.nvvm.div.full", e->f32, 2, operands);
    case OP_RECIPROCAL: return emit_call(e, "llvm.nvvm.rcp.approx.ftz.f", e->f32, 1, operands);
    case OP_SQRT: return emit_call(e, "llvm.nvvm.sqrt.approx.ftz.f", e->f32, 1, operands);
    case OP_RSQRT: return emit_call(e, "llvm.nvvm.rsqrt.approx.ftz.f", e->f32, 1, operands);
    case OP_EXP2: return emit_overloaded(e, "llvm.nvvm.ex2.approx.ftz", 1, operands);
    default: return NULL; // `lg2`, `sin` and `tanh` are too coarse near their zeros
    }
}

static bool converts_minifloat(const Emitter *e, Element element) {
    return (element == E4M3 || element == E5M2) && e->target->architecture >= FIRST_WITH_FP8;
}

static bool is_byte(Element element) {
    return element == I8 || element == U8;
}

// Integer conversions run at an eighth of the rate of additions. So the byte is placed in the low bits of a
// float whose ulp is 1, and that float is then subtracted.
static LLVMValueRef byte_to_float(Emitter *e, LLVMValueRef x, Element from, Element to) {
    uint64_t base = bits_from_double(to, (to == F16 ? 0x1p10 : 0x1p23) + (from == I8 ? 128 : 0));
    LLVMValueRef bits =
        with_int(e, LLVMXor, convert(e, LLVMZExt, x, to == F16 ? e->i16 : e->i32), (int64_t)base);
    return binary(e, LLVMFSub, emit_bitcast(e, bits, element_type(e, to)), element_constant(e, to, base));
}

// A packing `cvt` takes the high half first.
static LLVMValueRef cast_pair(Emitter *e, LLVMValueRef low, LLVMValueRef high, Element from, Element to) {
    LLVMTypeRef pair = LLVMVectorType(element_type(e, to), 2);
    if (is_byte(from) && to == F16)
        return emit_vector(e, ARGS(byte_to_float(e, low, from, to), byte_to_float(e, high, from, to)));
    if (from == F32 && (to == F16 || to == BF16))
        return emit_call(e, to == F16 ? "llvm.nvvm.ff2f16x2.rn" : "llvm.nvvm.ff2bf16x2.rn", pair,
                         ARGS(high, low));
    if (from == F32 && converts_minifloat(e, to)) {
        const char *name = to == E4M3 ? "llvm.nvvm.ff.to.e4m3x2.rn" : "llvm.nvvm.ff.to.e5m2x2.rn";
        return emit_bitcast(e, emit_call(e, name, e->i16, ARGS(high, low)), pair);
    }
    if (!converts_minifloat(e, from) || (to != F16 && to != F32)) return NULL;
    const char *name = from == E4M3 ? "llvm.nvvm.e4m3x2.to.f16x2.rn" : "llvm.nvvm.e5m2x2.to.f16x2.rn";
    LLVMValueRef bytes = emit_bitcast(e, emit_vector(e, ARGS(low, high)), e->i16);
    return convert(e, LLVMFPExt, emit_call(e, name, LLVMVectorType(e->f16, 2), ARGS(bytes)), pair);
}

static LLVMValueRef cast(Emitter *e, LLVMValueRef x, Element from, Element to) {
    if (is_byte(from) && (to == F16 || to == F32)) return byte_to_float(e, x, from, to);
    if (!converts_minifloat(e, from) && !converts_minifloat(e, to)) return NULL;
    LLVMValueRef pair = cast_pair(e, x, x, from, to);
    return pair ? emit_extract(e, pair, 0) : NULL;
}

const ScalarHooks nvptx_scalar_hooks = {.approximate = approximate, .cast = cast, .cast_pair = cast_pair};
