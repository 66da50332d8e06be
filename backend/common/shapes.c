// The shape ops that move no element between threads.
#include "lower.h"

static void lower_iota(Lowering *l, const Value *out) {
    LLVMValueRef *elements = define(l, out), first = thread_coordinate(l, out->layout, 0);
    int place[MAX_RANK];
    for (int r = 0, count = register_count(out); r < count; r++) {
        layout_place(out->layout, LEVEL_REGISTER, r, place);
        elements[r] = index_with(l, LLVMAdd, first, place[0]);
        if (elements[r] != first && LLVMIsAInstruction(elements[r])) LLVMSetNSW(elements[r], true);
    }
}

// Each register of the result is the operand's at the same place, once axes are renamed and stretched.
static void lower_renaming(Lowering *l, const Op *op) {
    const Value *in = operand(op, 0), *out = result(op, 0);
    LLVMValueRef *elements = define(l, out);
    for (int r = 0, count = register_count(out); r < count; r++) {
        int place[MAX_RANK], from[MAX_RANK] = {0}, source = 0;
        if (is_tile(in)) {
            layout_place(out->layout, LEVEL_REGISTER, r, place);
            for (int axis = 0; axis < out->type.rank; axis++) {
                int old = op->code == OP_TRANSPOSE ? op->at.axes.items[axis] : axis;
                from[old] = in->type.shape[old] == 1 ? 0 : place[axis];
            }
            source = layout_register_at(in->layout, from);
        }
        if (source < 0) internal_error("the layouts of a '%s' do not match", op_table[op->code].text);
        elements[r] = registers_of(l, in)[source];
    }
}

// `end - start`, as an i32 from which a coordinate can be taken.
static LLVMValueRef mask_room(Lowering *l, const Value *start, const Value *end) {
    Facts from = facts_of(l->facts, start), to = facts_of(l->facts, end);
    LLVMValueRef first = scalar_of(l, start), last = scalar_of(l, end);
    bool small = fits_i32(l, start) && fits_i32(l, end);
    if (small && to.min - from.max >= INT32_MIN + 2LL * MAX_ELEMENTS && to.max - from.min <= INT32_MAX)
        return index_op(l, LLVMSub, index_of(l, end, last), index_of(l, start, first));
    LLVMTypeRef type = LLVMTypeOf(first) == LLVMTypeOf(last) ? LLVMTypeOf(first) : l->e->i64;
    LLVMValueRef room =
        emit_overloaded(l->e, "llvm.ssub.sat",
                        ARGS(index_cast(l, LLVMSExt, last, type), index_cast(l, LLVMSExt, first, type)));
    return index_cast(l, LLVMTrunc, index_clamp(l, room, 0, INT32_MAX), l->e->i32);
}

static void lower_mask(Lowering *l, const Op *op) {
    const Value *in = operand(op, 0), *fill = operand(op, 3);
    LLVMValueRef *elements = define(l, result(op, 0));
    LLVMValueRef room = index_op(l, LLVMSub, mask_room(l, operand(op, 1), operand(op, 2)),
                                 thread_coordinate(l, in->layout, op->at.axis));
    int place[MAX_RANK];
    for (int r = 0, count = register_count(in); r < count; r++) {
        layout_place(in->layout, LEVEL_REGISTER, r, place);
        elements[r] = index_select(l, index_test(l, LLVMIntSGT, room, place[op->at.axis]),
                                   registers_of(l, in)[r], registers_of(l, fill)[is_tile(fill) ? r : 0]);
    }
}

void lower_shape_op(Lowering *l, const Op *op) {
    if (op->code == OP_IOTA)
        lower_iota(l, result(op, 0));
    else if (op->code == OP_MASK)
        lower_mask(l, op);
    else
        lower_renaming(l, op);
}
