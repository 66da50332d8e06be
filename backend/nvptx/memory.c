// Global accesses under a predicate, asynchronous copies, and ldmatrix and stmatrix.
#include "nvptx.h"

enum { FIRST_WITH_STMATRIX = 90, FIRST_WITH_BF16_ATOMICS = 90, MAX_MATRICES = 4 };

static const char *global_operand(Ptx *p, const GlobalAddress *address) {
    GlobalAddress varying = *address;
    varying.bytes = 0;
    const char *pointer = ptx_operand(p, global_pointer(p->l, &varying));
    return arena_printf(p->l->arena, "[%s+%d]", pointer, (int)address->bytes);
}

static const char *vector_suffix(int bytes) {
    static const char *const suffixes[] = {"b8", "b16", "b32", "v2.b32", "v4.b32"};
    return suffixes[floor_log2(bytes)];
}

LLVMValueRef nvptx_load(Lowering *l, const GlobalAddress *from, int bytes, LLVMValueRef when) {
    if (is_always(when)) return load_portably(l, from, bytes, when);
    LLVMValueRef words[VECTOR_BYTES / WORD_BYTES];
    int count = (int)ceil_div(bytes, WORD_BYTES);
    for (int i = 0; i < count; i++) words[i] = int_of(bytes < WORD_BYTES ? l->e->i16 : l->e->i32, 0);
    bool read_only = is_read_only(l, from->access);
    Ptx p = ptx_begin(l);
    const char *out = ptx_updates(&p, count, words), *guard = ptx_guard(&p, when);
    const char *address = global_operand(&p, from);
    ptx_end(&p, read_only ? ASM_PURE : ASM_ORDERED, words, "%sld.global%s.%s %s, %s;", guard,
            read_only ? ".nc" : "", vector_suffix(bytes), out, address);
    return count > 1 ? emit_vector(l->e, count, words)
                     : convert(l->e, LLVMTrunc, words[0], memory_type(l, bytes));
}

// Lanes of a scatter may name one position, which is a race unless their stores are relaxed.
void nvptx_store(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when) {
    LLVMValueRef words[VECTOR_BYTES / WORD_BYTES];
    int bytes = bytes_of(LLVMTypeOf(bits)), count = (int)ceil_div(bytes, WORD_BYTES);
    if (bytes == 1) bits = convert(l->e, LLVMZExt, bits, l->e->i16);
    for (int i = 0; i < count; i++) words[i] = word_of(l, bits, i);
    Ptx p = ptx_begin(l);
    const char *guard = ptx_guard(&p, when), *address = global_operand(&p, to),
               *in = ptx_list(&p, count, words);
    ptx_end(&p, ASM_ORDERED, NULL, "%sst%s.global.%s %s, %s;", guard,
            access_gathers(to->access) ? ".relaxed.gpu" : "", vector_suffix(bytes), address, in);
}

void nvptx_copy_async(Lowering *l, LLVMValueRef to, const GlobalAddress *from, int bytes,
                      LLVMValueRef present, LLVMValueRef when) {
    // All or nothing is a predicate, that of ignoring the source.
    if (LLVMIsASelectInst(present) && LLVMGetOperand(present, 1) == i32_of(l->e, bytes) &&
        LLVMGetOperand(present, 2) == i32_of(l->e, 0))
        present = index_with(l, LLVMXor, LLVMGetOperand(present, 0), 1);
    Ptx p = ptx_begin(l);
    const char *guard = ptx_guard(&p, when), *target = ptx_operand(&p, to),
               *source = global_operand(&p, from), *size = ptx_operand(&p, present);
    ptx_end(&p, ASM_ORDERED, NULL, "%scp.async.%s.shared.global [%s], %s, %d, %s;", guard,
            bytes == VECTOR_BYTES ? "cg" : "ca", target, source, bytes, size);
}

// An update that has no instruction. LLVM's own loop would start from a load that races with other updates,
// and would swap a whole word, half of which may lie outside the tensor. Where the update changes nothing, as
// most of a running maximum's do, the load alone is the atomic.
static LLVMValueRef update_by_swapping(Lowering *l, const char *combine, LLVMValueRef pointer,
                                       LLVMValueRef value) {
    Emitter *e = l->e;
    LLVMTypeRef type = LLVMTypeOf(value), word = memory_type(l, bytes_of(type));
    int bits = 8 * bytes_of(type);
    LLVMValueRef old, seen;
    Ptx load = ptx_begin(l), swap = ptx_begin(l);
    ptx_results(&load, word, 1);
    ptx_operand(&load, pointer);
    ptx_end(&load, ASM_ORDERED, &old, "ld.relaxed.gpu.global.b%d $0, [$1];", bits);
    Loop loop = loop_begin(l, e->i32, 1, &old);
    LLVMValueRef before = emit_bitcast(e, old, type);
    LLVMValueRef after =
        combine ? emit_overloaded(e, combine, ARGS(before, value)) : binary(e, LLVMFAdd, before, value);
    after = emit_bitcast(e, after, word);
    Branch changes = branch_begin(l, emit_compare(e, LLVMIntNE, after, old));
    ptx_results(&swap, word, 1);
    ptx_list(&swap, ARGS(pointer, old, after));
    ptx_end(&swap, ASM_ORDERED, &seen, "atom.relaxed.gpu.global.cas.b%d $0, [$1], $2, $3;", bits);
    branch_else(l, &changes, 1, &seen);
    seen = old;
    branch_end(l, &changes, 1, &seen);
    loop_end(l, &loop, NULL, emit_compare(e, LLVMIntNE, seen, old), 1, &seen);
    return emit_bitcast(e, seen, type);
}

LLVMValueRef nvptx_atomic(Lowering *l, const Op *op, LLVMValueRef pointer, LLVMValueRef expected,
                          LLVMValueRef value) {
    (void)expected;
    Element element = result(op, 0)->type.element;
    if (element == BF16 && l->target->architecture < FIRST_WITH_BF16_ATOMICS)
        return update_by_swapping(l, NULL, pointer, value);
    if (!element_is_float(element) || op->at.atomic == ATOMIC_ADD) return NULL;
    return update_by_swapping(l, op->at.atomic == ATOMIC_MAX ? "llvm.maximum" : "llvm.minimum", pointer,
                              value);
}

// ---- Matrices [PTX 9.7.14.5.15]
//
// An instruction moves up to four matrices of eight rows of 16 bytes, one register of each lane for each.
// Eight lanes give the addresses of a matrix's rows. So the addresses form a layout of their own, in which
// the digits that pick a row and a matrix are the lane's.

typedef struct Matrices {
    bool transposed;
    int digits[MAX_DIGITS], word_digits, digit_count; // of the registers: those in a word, then the matrices'
    Digit rows[3];
} Matrices;

static bool runs_along(const Digit *digits, int count, int axis, int stride) {
    for (int i = 0; i < count; i++)
        if (digits[i].axis != axis || digits[i].stride != stride << i) return false;
    return true;
}

static bool find_rows(const Transfer *t, const Digit *lanes, Matrices *m) {
    int axis = t->tile->axis, bytes = element_bytes(t->tile->type.element), run = WORD_BYTES / bytes;
    if (run && runs_along(lanes, 2, axis, run) && widest_vector(t->layout, axis, run) == run) {
        for (int stride = 1; stride < run; stride *= 2)
            m->digits[m->word_digits++] = register_digit(t->layout, axis, stride);
        for (int i = 0; i < 3; i++) m->rows[i] = lanes[2 + i];
        return true;
    }
    const Digit *pair = &t->layout->digits[0];
    if (bytes != 2 || !runs_along(lanes + 2, 3, axis, 1) || pair->level != LEVEL_REGISTER ||
        pair->extent != 2)
        return false;
    *m = (Matrices){.transposed = true, .word_digits = 1, .rows = {*pair, lanes[0], lanes[1]}};
    return true;
}

// Whether every digit that does not move within a row moves by whole rows.
static bool rows_are_whole(const Transfer *t) {
    int row_lanes = VECTOR_BYTES / element_bytes(t->tile->type.element), within = 0;
    for (const Digit *digit = t->layout->digits; digit < t->layout->digits + t->layout->count; digit++)
        within += digit->axis == t->tile->axis && digit->stride % row_lanes;
    return within == floor_log2(row_lanes) && aligned_bytes(t) == VECTOR_BYTES;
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
            words[i] = pack_registers(l, t->lanes, run, &numbers[(ptrdiff_t)i * run]);
        const char *to = ptx_operand(&p, address), *in = ptx_list(&p, count, words);
        ptx_end(&p, ASM_ORDERED, NULL, "stmatrix.%s [%s], %s;", form, to, in);
        return;
    }
    const char *out = ptx_results(&p, l->e->i32, count), *from = ptx_operand(&p, address);
    ptx_end(&p, ASM_ORDERED, words, "ldmatrix.%s %s, [%s];", form, out, from);
    for (int i = 0; i < count; i++)
        unpack_registers(l, words[i], t->tile->type.element, t->lanes, run, &numbers[(ptrdiff_t)i * run]);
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
    if (!order) return false;
    Layout addresses = address_layout(t->layout, &m);
    for (int i = 0; i < count; i += 1 << m.digit_count)
        if (!t->when || is_always(t->when[order[i]]))
            move_matrices(l, t, &m, transfer_address(l, t, &addresses, order[i]), order + i);
    return true;
}
