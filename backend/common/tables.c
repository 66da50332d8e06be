// Tables in shared memory that collect a role's additions to the start of a tensor: see `store` in ops.def.
#include "lower.h"

static LLVMValueRef table_word(Lowering *l, const Op *store, LLVMValueRef offset) {
    return offset_pointer(l, shared_pointer(l, store->at.offset), offset);
}

static LLVMValueRef tensor_start(const Lowering *l, const Op *store) {
    return l->tensors[operand(store, 0)->id].pointer;
}

static void clear_word(Lowering *l, const Op *store, LLVMValueRef offset) {
    store_bits(l, table_word(l, store, offset), i32_of(l->e, 0));
}

// Only a position inside the tensor can have a sum that is not 0.
static void flush_word(Lowering *l, const Op *store, LLVMValueRef offset) {
    LLVMValueRef sum = load_bits(l, table_word(l, store, offset), WORD_BYTES), none = i64_of(l->e, 0);
    GlobalAddress to = {tensor_start(l, store), convert(l->e, LLVMZExt, offset, l->e->i64), none,
                        .access = store};
    add_to_tensor(l, &to, sum, compare_int(l->e, LLVMIntNE, sum, 0));
}

static void visit_words(Lowering *l, void (*visit)(Lowering *l, const Op *store, LLVMValueRef offset)) {
    int step = l->warps * l->target->warp_size * WORD_BYTES;
    EACH_OP_DEEP(op, l->role->regions[0]) {
        if (!has_table(op)) continue;
        LLVMValueRef thread =
            index_op(l, LLVMAdd, index_with(l, LLVMMul, l->warp, l->target->warp_size), l->lane);
        Loop loop = loop_begin(l, l->e->i32, 0, NULL);
        LLVMValueRef offset = index_op(l, LLVMAdd, index_with(l, LLVMMul, thread, WORD_BYTES),
                                       index_with(l, LLVMMul, loop.trip, step));
        Branch inside = branch_begin(l, index_test(l, LLVMIntULT, offset, op->at.bytes));
        visit(l, op, offset);
        branch_end(l, &inside, 0, NULL);
        loop_end(l, &loop, i32_of(l->e, ceil_div(op->at.bytes, step)), i1_of(l->e, true), 0, NULL);
    }
}

static void sync_tables(Lowering *l) {
    bool any = false;
    EACH_OP_DEEP(op, l->role->regions[0]) any |= has_table(op);
    if (any) sync_role(l);
}

void clear_tables(Lowering *l) {
    visit_words(l, clear_word);
    sync_tables(l);
}

void flush_tables(Lowering *l) {
    sync_tables(l);
    visit_words(l, flush_word);
}

static bool covers_tensor(Lowering *l, const Op *store) {
    int64_t bytes = WORD_BYTES;
    VEC_EACH(dimension, &access_owner(store)->op->operands)
        bytes = min_of(bytes * min_of(facts_of(l->facts, *dimension).max, INT32_MAX), INT32_MAX);
    return bytes <= store->at.bytes && !l->kernel->params.items[access_tensor(store)->at.param].strided;
}

void add_to_table(Lowering *l, const GlobalAddress *to, LLVMValueRef value, LLVMValueRef when) {
    const Op *store = to->access;
    LLVMValueRef offset = index_with(l, LLVMAdd, index_op(l, LLVMAdd, to->thread, to->step), to->bytes);
    if (to->base != tensor_start(l, store)) {
        LLVMValueRef start = index_op(l, LLVMSub, index_cast(l, LLVMPtrToInt, to->base, l->e->i64),
                                      index_cast(l, LLVMPtrToInt, tensor_start(l, store), l->e->i64));
        offset = index_op(l, LLVMAdd, offset, start);
    }
    LLVMValueRef caught =
        covers_tensor(l, store) ? i1_of(l->e, true) : index_test(l, LLVMIntULT, offset, store->at.bytes);
    Branch branch = branch_begin(l, both(l, when, caught));
    device_atomic(l, LLVMAtomicRMWBinOpAdd, table_word(l, store, index_cast(l, LLVMTrunc, offset, l->e->i32)),
                  value);
    branch_end(l, &branch, 0, NULL);
    if (!is_always(caught)) add_to_tensor(l, to, value, both(l, when, index_with(l, LLVMXor, caught, 1)));
}
