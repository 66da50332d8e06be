// One position along an axis of a tile, without that axis: a matrix of a batch. It is computed from the same
// position of the operands, back to the loads, so that each matrix can move by itself.
#include "heddle/rewrite.h"

enum { MAX_TRACED_DEPTH = 6 };

// A width of 0 drops the axis.
static Type cut_type(Type type, int axis, int width) {
    if (width) return with_width(type, axis, width);
    for (type.rank--; axis < type.rank; axis++) type.shape[axis] = type.shape[axis + 1];
    type.shape[type.rank] = 0;
    return type;
}

static Value *as_type(Builder *b, Opcode code, Value *x, Type type) {
    return shape_equal(x->type, type) ? x : build_value(b, code, type, VALUES(x));
}

static IntList without_axis(IntList axes, int axis) {
    for (int i = 0; i < axes.count; i++)
        axes.items[i] = axes.items[i] == axis ? -1 : axes.items[i] - (axes.items[i] > axis);
    return axes;
}

// Makes an access move the part that starts at `offset` along an axis.
static void move_access(Op *access, Kernel *kernel, int axis, int offset, bool drops) {
    Builder b = builder_before(kernel, access);
    int d = 0;
    while (access->at.axes.items[d] != axis) d++;
    Value **index = &access->operands.items[1 + 2 * d];
    if (offset) *index = build_binary(&b, OP_ADD, build_cast(&b, *index, I64), build_int(&b, I64, offset));
    if (drops) access->at.axes = without_axis(access->at.axes, axis);
}

// Renumbers the axes that an op names, once its operands have lost `source` and its result `axis`.
static void renumber_axes(Op *op, int source, int axis) {
    op->at.axis -= op->at.axis > axis;
    if (op->code != OP_TRANSPOSE) return;
    IntList old = without_axis(op->at.axes, source);
    op->at.axes = (IntList){0};
    for (int i = 0; i < old.count; i++)
        if (old.items[i] >= 0) op->at.axes.items[op->at.axes.count++] = old.items[i];
}

// The new load follows the old one directly, so it reads the same values.
static Value *cut_load(Kernel *kernel, Op *load, int axis, int offset, int width) {
    Builder b = builder_after(kernel, load);
    Type type = cut_type(result(load, 0)->type, axis, width);
    Value *part = build_value(&b, OP_LOAD, type, load->operands.count, load->operands.items);
    part->op->at = load->at;
    move_access(part->op, kernel, axis, offset, !width);
    return part;
}

// Returns the operand's axis whose outermost factor is `axis` of a reshape's result, or -1.
static int reshaped_from(Type from, Type to, int axis) {
    for (int i = 0; i < from.rank; i++)
        if (from.shape[i] * type_stride(from, i) == to.shape[axis] * type_stride(to, axis) &&
            from.shape[i] % to.shape[axis] == 0)
            return i;
    return -1;
}

// Returns `width` positions of an axis from `offset` on, or with a width of 0, the one position without the
// axis.
static Value *cut(Builder *b, Value *x, int axis, int offset, int width, int depth) {
    Op *op = x->op;
    Type type = cut_type(x->type, axis, width);
    Opcode code = op && depth++ < MAX_TRACED_DEPTH && type.rank ? op->code : OP_COUNT;
    int source = code == OP_RESHAPE ? reshaped_from(operand(op, 0)->type, x->type, axis) : -1;
    if (code == OP_LOAD && !access_gathers(op)) return cut_load(b->kernel, op, axis, offset, width);
    if (source >= 0) {
        int factor = operand(op, 0)->type.shape[source] / x->type.shape[axis];
        int kept = width ? width * factor : factor > 1 ? factor : 0;
        return as_type(b, OP_RESHAPE, cut(b, operand(op, 0), source, offset * factor, kept, depth), type);
    }
    if (code == OP_BROADCAST) {
        Value *from = operand(op, 0);
        bool stretches = from->type.shape[axis] == 1;
        if (is_tile(from))
            from = cut(b, from, axis, stretches ? 0 : offset, stretches ? width > 0 : width, depth);
        return as_type(b, OP_BROADCAST, from, type);
    }
    if (code != OP_TRANSPOSE && (code != OP_MASK || op->at.axis == axis) &&
        (code == OP_COUNT || !op_is(op, ELEMENTWISE))) {
        Value *part = as_type(b, OP_SLICE, x, with_width(x->type, axis, (int)max_of(width, 1)));
        if (part != x) part->op->at = (Attributes){.axis = axis, .offset = offset};
        return as_type(b, OP_RESHAPE, part, type);
    }
    Value *operands[4];
    source = code == OP_TRANSPOSE ? op->at.axes.items[axis] : axis;
    for (int i = 0; i < op->operands.count; i++)
        operands[i] =
            is_tile(operand(op, i)) ? cut(b, operand(op, i), source, offset, width, depth) : operand(op, i);
    Value *part = build_value(b, code, type, op->operands.count, operands);
    part->op->at = op->at;
    if (!width) renumber_axes(part->op, source, axis);
    return part;
}

Value *build_position(Builder *b, Value *x, int axis, int position) {
    return cut(b, x, axis, position, 0, 0);
}

Op *build_at_position(Builder *b, const Op *op, int position, Value *const *operands) {
    Op *part = clone_op(b, op, &(Map){0});
    for (int i = 0; i < op->operands.count; i++) part->operands.items[i] = operands[i];
    VEC_EACH(value, &part->results) (*value)->type = cut_type((*value)->type, 0, 0);
    if (op->code == OP_STORE)
        move_access(part, b->kernel, 0, position, true);
    else
        renumber_axes(part, 0, 0);
    return part;
}
