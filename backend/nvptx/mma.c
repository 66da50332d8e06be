// mma.sync [PTX 9.7.14.5], and its scaled forms [PTX 9.7.14.3].
#include "nvptx.h"

enum { B_WORDS = 2, C_WORDS = 4, SPREAD_DEPTH = 32 };

const char *ptx_type(Element element) {
    static const char *const names[ELEMENT_COUNT] = {
        [F16] = "f16", [BF16] = "bf16", [TF32] = "tf32", [F32] = "f32",   [I8] = "s8",
        [U8] = "u8",   [I32] = "s32",   [E4M3] = "e4m3", [E5M2] = "e5m2", [E2M1] = "e2m1"};
    return names[element];
}

// Beside 8-bit floats, a 4-bit one takes bits 2 to 5 of a byte. Each word of eight then fills two.
static void spread_words(Lowering *l, const LLVMValueRef *elements, int count, LLVMValueRef *words) {
    enum { KEPT = 0x3c3c3c3c, LOWER_BYTES = 0x5140, UPPER_BYTES = 0x7362 };
    for (int i = 0, half = count / 2; i < half; i++) {
        LLVMValueRef eight[2 * WORD_BYTES];
        for (int j = 0; j < COUNT_OF(eight); j++)
            eight[j] = elements[(i + j / WORD_BYTES * half) * WORD_BYTES + j % WORD_BYTES];
        LLVMValueRef word = pack_elements(l, COUNT_OF(eight), eight);
        LLVMValueRef even = index_with(l, LLVMAnd, index_with(l, LLVMShl, word, 2), KEPT);
        LLVMValueRef odd = index_with(l, LLVMAnd, index_with(l, LLVMLShr, word, 2), KEPT);
        for (int upper = 0; upper < 2; upper++)
            words[i + upper * half] =
                emit_call(l->e, "llvm.nvvm.prmt", l->e->i32,
                          ARGS(even, odd, i32_of(l->e, upper ? UPPER_BYTES : LOWER_BYTES)));
    }
}

static const char *name_words(Ptx *p, const MatrixUnit *unit, const Fragment *x, int count) {
    LLVMValueRef words[A_WORDS];
    int run = elements_in(x->element, WORD_BYTES);
    if (x->element == E2M1 && unit->k == SPREAD_DEPTH)
        spread_words(p->l, x->elements, count, words);
    else
        for (int i = 0; i < count; i++) words[i] = pack_elements(p->l, run, x->elements + (ptrdiff_t)i * run);
    return ptx_list(p, count, words);
}

// The bit that would be an e4m3's sign must be 0.
static const char *name_scales(Ptx *p, const MatrixUnit *unit, const Fragment *x) {
    if (!x->scales) return "";
    LLVMValueRef scales = unit->scale == E4M3 ? index_with(p->l, LLVMAnd, x->scales, 0x7f7f7f7f) : x->scales;
    return arena_printf(p->l->arena, ", %s, {0, 0}", ptx_register(p, scales));
}

void nvptx_multiply(Lowering *l, const MatrixUnit *unit, const Fragment *a, const Fragment *b,
                    LLVMValueRef *c) {
    Ptx p = ptx_begin(l);
    const char *d = ptx_results(&p, LLVMTypeOf(c[0]), C_WORDS), *x = name_words(&p, unit, a, A_WORDS);
    const char *y = name_words(&p, unit, b, B_WORDS), *z = ptx_list(&p, C_WORDS, c);
    const char *left = name_scales(&p, unit, a), *right = name_scales(&p, unit, b);
    const char *sum = ptx_type(element_is_float(a->element) ? F32 : I32);
    ptx_end(&p, ASM_ORDERED, c, "mma.sync.aligned.m16n8k%d.row.col%s.%s.%s.%s.%s%s %s, %s, %s, %s%s%s;",
            unit->k, unit->instruction, sum, ptx_type(a->element), ptx_type(b->element), sum,
            !unit->run            ? ""
            : unit->scale == E4M3 ? ".ue4m3"
                                  : ".ue8m0",
            d, x, y, z, left, right);
}
