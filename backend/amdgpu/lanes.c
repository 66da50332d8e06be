// Moving words between the lanes of a wave, by the cheapest instruction for each pattern [CDNA 12.16, 12.12].
#include "amdgpu.h"

enum { ROW_LANES = 16, EVERY_ROW = 0xf, EVERY_BANK = 0xf, SWIZZLE_KEEP_ALL = 0x1f, SWIZZLE_XOR_SHIFT = 10 };
enum { DPP_ROTATE_BY_8 = 0x128, DPP_MIRROR = 0x140, DPP_HALF_MIRROR = 0x141 };

LLVMValueRef amdgpu_uniform(Lowering *l, LLVMValueRef word) {
    return LLVMIsConstant(word) ? word : emit_overloaded(l->e, "llvm.amdgcn.readfirstlane", ARGS(word));
}

LLVMValueRef amdgpu_shuffle(Lowering *l, LLVMValueRef word, LLVMValueRef lane) {
    return emit_call(l->e, "llvm.amdgcn.ds.bpermute", l->e->i32,
                     ARGS(index_with(l, LLVMMul, lane, WORD_BYTES), word));
}

// LLVM folds this move into the instruction that uses it.
static LLVMValueRef permute_row(Emitter *e, LLVMValueRef word, int control) {
    return emit_overloaded(e, "llvm.amdgcn.update.dpp",
                           ARGS(LLVMGetPoison(e->i32), word, i32_of(e, control), i32_of(e, EVERY_ROW),
                                i32_of(e, EVERY_BANK), i1_of(e, true)));
}

static LLVMValueRef butterfly_in_row(Emitter *e, LLVMValueRef word, int mask) {
    if (mask == 8) return permute_row(e, word, DPP_ROTATE_BY_8);
    if (mask > 8) return butterfly_in_row(e, permute_row(e, word, DPP_MIRROR), mask ^ 15);
    if (mask >= 4) return butterfly_in_row(e, permute_row(e, word, DPP_HALF_MIRROR), mask ^ 7);
    int quad = 0;
    for (int lane = 0; lane < 4; lane++) quad |= (lane ^ mask) << (2 * lane);
    return mask ? permute_row(e, word, quad) : word;
}

// Swapping between two copies of a word leaves every lane the lower partner's in one, the upper's in the
// other.
static LLVMValueRef swap_partners(Lowering *l, LLVMValueRef word, int distance) {
    Emitter *e = l->e;
    LLVMTypeRef pair = LLVMStructTypeInContext(e->context, (LLVMTypeRef[]){e->i32, e->i32}, 2, false);
    LLVMValueRef words = emit_call(e, arena_printf(l->arena, "llvm.amdgcn.permlane%d.swap", distance), pair,
                                   ARGS(word, word, i1_of(e, false), i1_of(e, false)));
    LLVMValueRef is_lower = index_test(l, LLVMIntEQ, index_with(l, LLVMAnd, l->lane, distance), 0);
    LLVMValueRef lower = LLVMBuildExtractValue(e->builder, words, 0, "");
    return emit_select(e, is_lower, LLVMBuildExtractValue(e->builder, words, 1, ""), lower);
}

LLVMValueRef amdgpu_butterfly(Lowering *l, LLVMValueRef word, int mask) {
    Emitter *e = l->e;
    if (mask < ROW_LANES) return butterfly_in_row(e, word, mask);
    if (is_power_of_two(mask) && l->target->architecture >= CDNA4) return swap_partners(l, word, mask);
    if (mask >= WAVE_SIZE / 2) return amdgpu_shuffle(l, word, index_with(l, LLVMXor, l->lane, mask));
    return emit_call(e, "llvm.amdgcn.ds.swizzle", e->i32,
                     ARGS(word, i32_of(e, mask << SWIZZLE_XOR_SHIFT | SWIZZLE_KEEP_ALL)));
}
