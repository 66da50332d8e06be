// NVIDIA's approximations and conversions [PTX 9.7.3, 9.7.9.21].
#include "../common/real.h"

enum { FIRST_WITH_FP8 = 89, FIRST_WITH_FP4 = 100 };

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

static bool has_pairs(const Emitter *e, Element element) {
    (void)e;
    return element == F16 || element == BF16;
}

static LLVMValueRef permute(Emitter *e, LLVMValueRef low, LLVMValueRef high, const LLVMValueRef picks[4]) {
    LLVMValueRef selector = picks[0];
    for (int i = 1; i < 4; i++)
        selector = emit_add(e, selector, emit_mul(e, picks[i], i32_of(e, 1 << 4 * i)));
    return emit_call(e, "llvm.nvvm.prmt", e->i32, ARGS(low, high, selector));
}

// Left to itself, ptxas spends an instruction on each constant.
static LLVMValueRef mask_and_flip(Emitter *e, LLVMValueRef word, uint32_t mask, uint32_t flips) {
    return emit_asm(e, ASM_PURE, e->i32, "lop3.b32 $0, $1, $2, $3, 0x6a;", "=r,r,n,n",
                    ARGS(word, i32_of(e, (int32_t)mask), i32_of(e, (int32_t)flips)));
}

// A pair of 4-bit floats takes a register of 8 bits, which LLVM does not have.
static LLVMValueRef widen_byte(Emitter *e, LLVMValueRef word, int byte, Element to) {
    if (e->target->architecture < FIRST_WITH_FP4 || (to != F16 && to != F32)) return NULL;
    const char *text = arena_printf(
        e->arena, "{ .reg .b8 b<4>; mov.b32 {b0, b1, b2, b3}, $1; cvt.rn.f16x2.e2m1x2 $0, b%d; }", byte);
    LLVMValueRef pair =
        emit_bitcast(e, emit_asm(e, ASM_PURE, e->i32, text, "=r,r", ARGS(word)), LLVMVectorType(e->f16, 2));
    return convert(e, LLVMFPExt, pair, LLVMVectorType(element_type(e, to), 2));
}

static LLVMValueRef narrow_to_byte(Emitter *e, LLVMValueRef low, LLVMValueRef high) {
    if (e->target->architecture < FIRST_WITH_FP4) return NULL;
    return emit_asm(e, ASM_PURE, e->i32,
                    "{ .reg .b8 b; cvt.rn.satfinite.e2m1x2.f32 b, $1, $2; cvt.u32.u8 $0, b; }", "=r,f,f",
                    ARGS(high, low));
}

const ScalarHooks nvptx_scalar_hooks = {approximate, cast,          cast_pair,  has_pairs,
                                        permute,     mask_and_flip, widen_byte, narrow_to_byte};
