// mma.sync [PTX 9.7.14.5].
#include "nvptx.h"

enum { B_WORDS = 2, C_WORDS = 4 };

static void pack_words(Lowering *l, const LLVMValueRef *elements, int count, LLVMValueRef *words) {
    int run = WORD_BITS / type_bits(LLVMTypeOf(elements[0]));
    for (int i = 0; i < count; i++, elements += run) words[i] = pack_elements(l, run, elements);
}

void nvptx_multiply(Lowering *l, const MatrixUnit *unit, const LLVMValueRef *a, const LLVMValueRef *b,
                    LLVMValueRef *c) {
    LLVMValueRef left[A_WORDS], right[B_WORDS];
    pack_words(l, a, A_WORDS, left);
    pack_words(l, b, B_WORDS, right);
    Ptx p = ptx_begin(l);
    const char *d = ptx_results(&p, LLVMTypeOf(c[0]), C_WORDS), *x = ptx_list(&p, A_WORDS, left);
    const char *y = ptx_list(&p, B_WORDS, right), *z = ptx_list(&p, C_WORDS, c);
    ptx_end(&p, ASM_ORDERED, c, "mma.sync.aligned.m16n8k%d.row.col.%s %s, %s, %s, %s;", unit->k,
            unit->instruction, d, x, y, z);
}
