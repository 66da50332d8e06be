// ldmatrix and stmatrix [PTX 9.7.14.5.15].
//
// An instruction moves up to four matrices of eight rows of 16 bytes, one register of each lane for each.
// Eight lanes give the addresses of a matrix's rows. So the addresses form a layout of their own, in which
// the digits that pick a row and a matrix are the lane's.
#include "nvptx.h"

enum { FIRST_WITH_STMATRIX = 90, MAX_MATRICES = 4 };

typedef struct Matrices {
    bool transposed;
    int digits[MAX_DIGITS], word_digits, digit_count; // register digits: those in a word, then the matrices'
    Digit rows[3];
} Matrices;

static bool runs_along(const Digit *digits, int count, int axis, int stride) {
    for (int i = 0; i < count; i++)
        if (digits[i].axis != axis || digits[i].stride != stride << i) return false;
    return true;
}

static bool find_rows(const Transfer *t, const Digit *lanes, Matrices *m) {
    int axis = t->tile->axis, run = elements_in(t->tile->type.element, WORD_BYTES);
    if (run && runs_along(lanes, 2, axis, run) && widest_vector(t->layout, axis, run) == run) {
        for (int stride = 1; stride < run; stride *= 2)
            m->digits[m->word_digits++] = register_digit(t->layout, axis, stride);
        for (int i = 0; i < 3; i++) m->rows[i] = lanes[2 + i];
        return true;
    }
    const Digit *pair = &t->layout->digits[0];
    if (run != 2 || !runs_along(lanes + 2, 3, axis, 1) || pair->level != LEVEL_REGISTER || pair->extent != 2)
        return false;
    *m = (Matrices){.transposed = true, .word_digits = 1, .rows = {*pair, lanes[0], lanes[1]}};
    return true;
}

// Whether every digit that does not move within a row moves by whole rows.
static bool rows_are_whole(const Transfer *t) {
    int row_elements = elements_in(t->tile->type.element, VECTOR_BYTES), within = 0;
    EACH_DIGIT(digit, t->layout) within += digit->axis == t->tile->axis && digit->stride % row_elements;
    return within == floor_log2(row_elements) && aligned_bytes(t) == VECTOR_BYTES;
}

// Takes as many matrices as can go together, and returns the order of the registers, or NULL.
static const int *group_matrices(Lowering *l, const Transfer *t, Matrices *m) {
    m->digit_count = m->word_digits;
    const int *order = register_order(l, t->layout, m->digit_count, m->digits);
    if (!takes_part_together(t, order, 1 << m->digit_count)) return NULL;
    for (int d = 0; t->layout->digits[d].level == LEVEL_REGISTER && m->digit_count < m->word_digits + 2;
         d++) {
        bool free = t->layout->digits[d].extent == 2;
        for (int i = 0; i < m->word_digits; i++) free &= m->digits[i] != d;
        if (!free) continue;
        m->digits[m->digit_count] = d;
        const int *wider = register_order(l, t->layout, m->digit_count + 1, m->digits);
        if (!takes_part_together(t, wider, 2 << m->digit_count)) continue;
        m->digit_count++;
        order = wider;
    }
    return order;
}

static Layout address_layout(const Layout *layout, const Matrices *m) {
    Layout addresses = {0};
    for (int i = 0; i < 5; i++) {
        int picked = m->word_digits + i - 3;
        Digit digit = i < 3                     ? m->rows[i]
                      : picked < m->digit_count ? layout->digits[m->digits[picked]]
                                                : (Digit){.axis = COPIES, .extent = 2};
        digit.level = LEVEL_LANE;
        addresses.digits[addresses.count++] = digit;
    }
    for (int d = 0; d < layout->count; d++)
        if (layout->digits[d].level == LEVEL_WARP) addresses.digits[addresses.count++] = layout->digits[d];
    return addresses;
}

static void move_matrices(Lowering *l, const Transfer *t, const Matrices *m, LLVMValueRef address,
                          const int *numbers) {
    int run = 1 << m->word_digits, count = 1 << (m->digit_count - m->word_digits);
    const char *form =
        arena_printf(l->arena, "sync.aligned.m8n8.x%d%s.shared.b16", count, m->transposed ? ".trans" : "");
    LLVMValueRef words[MAX_MATRICES];
    Ptx p = ptx_begin(l);
    if (t->writes) {
        for (int i = 0; i < count; i++)
            words[i] = pack_registers(l, t->elements, run, &numbers[(ptrdiff_t)i * run]);
        const char *to = ptx_operand(&p, address), *in = ptx_list(&p, count, words);
        ptx_end(&p, ASM_ORDERED, NULL, "stmatrix.%s [%s], %s;", form, to, in);
        return;
    }
    const char *out = ptx_results(&p, l->e->i32, count), *from = ptx_operand(&p, address);
    ptx_end(&p, ASM_ORDERED, words, "ldmatrix.%s %s, [%s];", form, out, from);
    for (int i = 0; i < count; i++)
        unpack_registers(l, words[i], t->tile->type.element, t->elements, run, &numbers[(ptrdiff_t)i * run]);
}

// Where four lanes take the four bytes of each word, as they do of 4-bit operands, each lane reads all of a
// vector and picks its own bytes. The pick costs nothing, since widening needs a permute anyway.
static bool share_words(Lowering *l, const Transfer *t, const Digit *lanes) {
    Element element = t->tile->type.element;
    int axis = t->tile->axis, count = layout_size(t->layout, LEVEL_REGISTER), run = elements_in(element, 1);
    if (t->writes || !run || element == BOOL || !layout_holds_bytes(t->layout, axis, element) ||
        !runs_along(lanes, 2, axis, run) || lanes[0].extent != 2 || lanes[1].extent != 2 ||
        t->layout->count + 2 > MAX_DIGITS)
        return false;
    for (int r = 0; t->when && r < count; r++)
        if (!is_always(t->when[r])) return false;
    Layout words = {2, {{LEVEL_REGISTER, axis, 2, run}, {LEVEL_REGISTER, axis, 2, 2 * run}}};
    EACH_DIGIT(digit, t->layout)
        words.digits[words.count++] =
            digit == lanes || digit == lanes + 1 ? (Digit){LEVEL_LANE, COPIES, 2, 0} : *digit;
    Transfer wide = *t;
    wide.layout = &words;
    wide.when = NULL;
    wide.elements = new_registers(l, WORD_BYTES * count);
    if (transfer_width(&wide) <= WORD_BYTES * run) return false;
    shared_transfer(l, &wide);
    const int *own = vector_order(l, t->layout, axis, run),
              *all = vector_order(l, &words, axis, WORD_BYTES * run);
    for (int i = 0; i < count; i += run, all += (ptrdiff_t)WORD_BYTES * run) {
        LLVMValueRef bytes = emit_bitcast(l->e, pack_registers(l, wide.elements, WORD_BYTES * run, all),
                                          LLVMVectorType(l->e->i8, WORD_BYTES));
        unpack_registers(
            l, LLVMBuildExtractElement(l->e->builder, bytes, index_with(l, LLVMAnd, l->lane, 3), ""), element,
            t->elements, run, own + i);
    }
    return true;
}

bool nvptx_transfer(Lowering *l, const Transfer *t) {
    if (t->writes && l->target->architecture < FIRST_WITH_STMATRIX) return false;
    int count = layout_size(t->layout, LEVEL_REGISTER);
    for (int r = 0; t->when && r < count; r++)
        if (!LLVMIsConstant(t->when[r])) return false;
    const Digit *lanes = t->layout->digits;
    while (lanes->level != LEVEL_LANE) lanes++;
    Matrices m = {0};
    const int *order = find_rows(t, lanes, &m) && rows_are_whole(t) ? group_matrices(l, t, &m) : NULL;
    if (!order) return share_words(l, t, lanes);
    Layout addresses = address_layout(t->layout, &m);
    for (int i = 0; i < count; i += 1 << m.digit_count)
        if (!t->when || is_always(t->when[order[i]]))
            move_matrices(l, t, &m, transfer_address(l, t, &addresses, order[i]), order + i);
    return true;
}
