// Moving words between the lanes of a wave, by the cheapest instruction for each pattern [CDNA 12.16, 12.12].
#include "amdgpu.h"

enum { ROW_LANES = 16, EVERY_ROW = 0xf, EVERY_BANK = 0xf, SWIZZLE_KEEP_ALL = 0x1f, SWIZZLE_XOR_SHIFT = 10 };
enum { DPP_FROM_HIGHER = 0x100, DPP_FROM_LOWER = 0x110 }; // plus a distance

LLVMValueRef amdgpu_uniform(Lowering *l, LLVMValueRef word) {
    return LLVMIsConstant(word) ? word : emit_overloaded(l->e, "llvm.amdgcn.readfirstlane", ARGS(word));
}

LLVMValueRef amdgpu_shuffle(Lowering *l, LLVMValueRef word, LLVMValueRef lane) {
    return emit_call(l->e, "llvm.amdgcn.ds.bpermute", l->e->i32,
                     ARGS(index_with(l, LLVMMul, lane, WORD_BYTES), word));
}

// Emits a DPP move in which only `banks`, of four lanes each, take part; the others keep `old`. LLVM folds a
// move of all banks into the instruction that uses it.
static LLVMValueRef permute_row(Emitter *e, LLVMValueRef old, LLVMValueRef word, int control, int banks) {
    return emit_overloaded(e, "llvm.amdgcn.update.dpp",
                           ARGS(old, word, i32_of(e, control), i32_of(e, EVERY_ROW), i32_of(e, banks),
                                i1_of(e, banks == EVERY_BANK)));
}

static LLVMValueRef butterfly_in_row(Emitter *e, LLVMValueRef word, int mask) {
    for (int distance = 4; distance < ROW_LANES; distance *= 2) {
        if (!(mask & distance)) continue;
        int upper_banks = distance == 4 ? 0xa : 0xc;
        LLVMValueRef half = permute_row(e, word, word, DPP_FROM_LOWER + distance, upper_banks);
        word = permute_row(e, half, word, DPP_FROM_HIGHER + distance, EVERY_BANK ^ upper_banks);
        mask ^= distance;
    }
    int quad = 0;
    for (int lane = 0; lane < 4; lane++) quad |= (lane ^ mask) << (2 * lane);
    return mask ? permute_row(e, LLVMGetPoison(e->i32), word, quad, EVERY_BANK) : word;
}

// Exchanges words between lanes `distance` apart. After a swap between two copies of the word, every lane has
// the lower partner's word in one copy and the upper partner's in the other.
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
