// Tensor memory: its allocation, and moving registers to and from it [PTX 9.7.16.7, 9.7.16.8].
//
// Each access waits for itself, and stands between the two fences that tie it to the barriers around it
// [PTX 9.7.16.6.3]. To the rest of the compiler it is then an ordinary access.
#include "nvptx.h"

enum { LANE_SHIFT = 16, MOST_WORDS = 64 /* in one instruction */ };

int product_blocks(const Lowering *l) {
    return l->launch->at.pair ? 2 : 1;
}

// ---- Allocation

static void meet_fenced(Lowering *l) {
    ptx_plain(l, "tcgen05.fence::before_thread_sync;");
    (l->launch->at.pair ? sync_cluster : sync_block)(l);
    ptx_plain(l, "tcgen05.fence::after_thread_sync;");
}

// The address arrives in the first word of shared memory, which no grid uses yet.
void allocate_tensor_memory(Lowering *l) {
    if (l->launch->at.pair) sync_cluster(l); // The other block must have started [PTX 9.7.16.7.1].
    Branch branch = branch_begin(l, index_test(l, LLVMIntEQ, l->block_warp, 0));
    ptx_do(l, NULL,
           arena_printf(l->arena, "tcgen05.alloc.cta_group::%d.sync.aligned.shared::cta.b32 [?], %d;",
                        product_blocks(l), l->launch->at.columns),
           ARGS(l->shared));
    ptx_plain(l, "tcgen05.relinquish_alloc_permit.cta_group::%d.sync.aligned;", product_blocks(l));
    branch_end(l, &branch, 0, NULL);
    meet_fenced(l);
    l->tensor_memory = l->backend->uniform(l, load_bits(l, l->shared, WORD_BYTES));
    ptx_plain(l, "fence.proxy.async.shared::cta;");
    sync_block(l);
}

void free_tensor_memory(Lowering *l) {
    meet_fenced(l);
    ptx_do(l, index_test(l, LLVMIntEQ, l->block_warp, 0),
           arena_printf(l->arena, "tcgen05.dealloc.cta_group::%d.sync.aligned.b32 ?, %d;", product_blocks(l),
                        l->launch->at.columns),
           ARGS(l->tensor_memory));
}

// ---- Addresses

void lower_tensor_view(Lowering *l, const Op *op) {
    const Op *buffer = operand(op, 0)->op, *channel = operand(buffer, 0)->op;
    LLVMValueRef slot = index_cast(l, LLVMTrunc, scalar_of(l, operand(op, 1)), l->e->i32);
    LLVMValueRef start = index_with(l, LLVMAdd, l->tensor_memory,
                                    (channel->at.offset + buffer->at.offset) / TENSOR_COLUMN_BYTES);
    if (op->operands.count > 2)
        start =
            index_op(l, LLVMAdd, start, index_cast(l, LLVMTrunc, scalar_of(l, operand(op, 2)), l->e->i32));
    *define(l, result(op, 0)) =
        index_op(l, LLVMAdd, start, index_with(l, LLVMMul, slot, channel->at.bytes / TENSOR_COLUMN_BYTES));
}

// Each quarter of the lanes starts with a quarter of a band's rows [PTX 9.7.16.10.5].
int tensor_memory_offset(const Lowering *l, const Value *view, int row, int column) {
    int m = product_unit(l->target, view->op)->m, quarter = m / GROUP_WARPS;
    int lane = row % m / quarter * WARP_SIZE + row % quarter;
    return (lane << LANE_SHIFT) + row / m * view->op->at.width +
           column / elements_in(view->type.element, WORD_BYTES);
}

static LLVMValueRef warp_address(Lowering *l, const Value *view, const Layout *layout) {
    int weights[MAX_DIGITS] = {0};
    for (int d = 0; d < layout->count; d++) {
        const Digit *digit = &layout->digits[d];
        if (digit->level != LEVEL_WARP) continue;
        weights[d] = digit->axis == ROWS ? tensor_memory_offset(l, view, digit->stride, 0)
                                         : tensor_memory_offset(l, view, 0, digit->stride);
    }
    return index_op(l, LLVMAdd, scalar_of(l, view), thread_sum(l, layout, weights));
}

// ---- Loads and stores
//
// The shape 16x256b holds 8 columns of an accumulator as mma.sync does, and 16x128b holds 4 columns of its A
// operand [PTX 9.7.16.2.3.1]. Both repeat along the columns, and the layout's registers come in that order.

typedef struct Strip {
    int first_word, words, offset;
    const char *form;
} Strip;

typedef VEC(Strip) Strips;

// ptxas holds each instruction, with some registers to spare, to those that the launch starts with.
static int words_at_once(const Lowering *l) {
    int registers = l->launch->at.registers;
    return registers && registers < MOST_WORDS + MOST_WORDS / 2 ? MOST_WORDS / 2 : MOST_WORDS;
}

static Strips find_strips(Lowering *l, const Value *view, const Layout *layout) {
    bool is_operand = unit_takes(product_unit(l->target, view->op), 0, view->type.element);
    int run = elements_in(view->type.element, WORD_BYTES), atom_words = is_operand ? 2 : 4;
    int row_words = 2 * layout_size(layout, LEVEL_REGISTER) / run, place[MAX_RANK];
    for (int d = 0; layout->digits[d].level == LEVEL_REGISTER; d++)
        if (layout->digits[d].axis == ROWS) row_words /= layout->digits[d].extent;
    Strips strips = {0};
    for (int word = 0, words = 0; word * run < layout_size(layout, LEVEL_REGISTER); word += words) {
        words = 1 << floor_log2(min_of(row_words - word % row_words, words_at_once(l)));
        layout_place(layout, LEVEL_REGISTER, word * run, place);
        const char *form =
            arena_printf(l->arena, "sync.aligned.16x%db.x%d.b32", 64 * atom_words, words / atom_words);
        VEC_PUSH(l->arena, &strips,
                 (Strip){word, words, tensor_memory_offset(l, view, place[ROWS], place[COLUMNS]), form});
    }
    return strips;
}

// The loads and their wait are one asm statement, so that no use of a register can come before the wait.
static void load_strips(Lowering *l, LLVMValueRef address, const Strip *strips, int count, LLVMTypeRef type,
                        LLVMValueRef *words) {
    Ptx p = ptx_begin(l);
    Text text = {.arena = l->arena};
    const char **lists = NEW_ARRAY(l->arena, const char *, count);
    for (int i = 0; i < count; i++) lists[i] = ptx_results(&p, type, strips[i].words);
    const char *from = ptx_operand(&p, address);
    for (int i = 0; i < count; i++)
        text_printf(&text, "tcgen05.ld.%s %s, [%s + %d];\n\t", strips[i].form, lists[i], from,
                    strips[i].offset);
    ptx_end(&p, ASM_ORDERED, words, "%stcgen05.wait::ld.sync.aligned;", text_string(&text));
}

static void store_strip(Lowering *l, LLVMValueRef address, const Strip *strip, const LLVMValueRef *words) {
    Ptx p = ptx_begin(l);
    const char *to = ptx_operand(&p, address), *list = ptx_list(&p, strip->words, words);
    ptx_end(&p, ASM_ORDERED, NULL, "tcgen05.st.%s [%s + %d], %s;", strip->form, to, strip->offset, list);
}

void lower_tensor_access(Lowering *l, const Op *op) {
    const Value *view = operand(op, 0), *data = op->code == OP_PUT ? operand(op, 1) : result(op, 0);
    Layout layout = layout_in_tensor_memory(product_unit(l->target, view->op), view->type, l->warps);
    if (!layout_equal(&layout, data->layout)) internal_error("tensor memory cannot take this layout");
    Strips strips = find_strips(l, view, &layout);
    LLVMValueRef address = warp_address(l, view, &layout);
    ptx_plain(l, "tcgen05.fence::after_thread_sync;");
    if (op->code == OP_GET) {
        load_strips(l, address, strips.items, strips.count, element_type(l->e, data->type.element),
                    define(l, data));
    } else {
        int run = elements_in(data->type.element, WORD_BYTES);
        VEC_EACH(strip, &strips) {
            LLVMValueRef words[MOST_WORDS];
            const LLVMValueRef *elements = registers_of(l, data) + (ptrdiff_t)strip->first_word * run;
            for (int i = 0; i < strip->words; i++, elements += run)
                words[i] = pack_elements(l, run, elements);
            store_strip(l, address, strip, words);
        }
        ptx_plain(l, "tcgen05.wait::st.sync.aligned;");
    }
    ptx_plain(l, "tcgen05.fence::before_thread_sync;");
}

void lower_scale(Lowering *l, const Op *op) {
    Emitter *e = l->e;
    const Value *view = operand(op, 0), *column = operand(op, 1);
    Layout layout = layout_in_tensor_memory(product_unit(l->target, view->op), view->type, l->warps);
    Layout rows = layout_without(&layout, COLUMNS);
    LLVMValueRef changes = i1_of(e, false);
    LLVMValueRef one = LLVMConstReal(e->f32, 1), *exists = elements_exist(l, &rows, column->type);
    for (int f = 1; f < op->operands.count; f++) {
        if (!layout_equal(&rows, operand(op, f)->layout))
            internal_error("tensor memory cannot take this layout");
        for (int r = 0; r < register_count(column); r++) {
            LLVMValueRef factor = emit_select(e, exists[r], registers_of(l, operand(op, f))[r], one);
            changes = binary(e, LLVMOr, changes, LLVMBuildFCmp(e->builder, LLVMRealUNE, factor, one, ""));
        }
    }
    Branch branch =
        branch_begin(l, emit_call(e, "llvm.nvvm.vote.any.sync", e->i1, ARGS(i32_of(e, -1), changes)));
    Strips strips = find_strips(l, view, &layout);
    LLVMValueRef address = warp_address(l, view, &layout), accumulator[MOST_WORDS];
    ptx_plain(l, "tcgen05.fence::after_thread_sync;");
    VEC_EACH(strip, &strips) {
        load_strips(l, address, strip, 1, e->f32, accumulator);
        for (int i = 0, place[MAX_RANK]; i < strip->words; i++) {
            layout_place(&layout, LEVEL_REGISTER, strip->first_word + i, place);
            place[COLUMNS] = 0;
            for (int f = 1; f < op->operands.count; f++)
                accumulator[i] = binary(e, LLVMFMul, accumulator[i],
                                        registers_of(l, operand(op, f))[layout_register_at(&rows, place)]);
        }
        store_strip(l, address, strip, accumulator);
    }
    ptx_plain(l, "tcgen05.wait::st.sync.aligned;\n\ttcgen05.fence::before_thread_sync;");
    branch_end(l, &branch, 0, NULL);
}
