// Rules for ops that only move elements. Chains of them shrink, and they sink below elementwise ops: a
// broadcast so that fewer elements are computed, and a transpose so that it ends next to the product that can
// absorb it.
#include "simplify.h"

Value *splat_of(Value *value) {
    if (!is_tile(value)) return value;
    const Op *op = defined_by(value, OP_BROADCAST);
    return op && !is_tile(operand(op, 0)) ? operand(op, 0) : NULL;
}

int source_axis(const Op *op, int axis) {
    Type from = operand(op, 0)->type, to = result(op, 0)->type;
    if (op->code == OP_TRANSPOSE) return op->at.axes.items[axis];
    if (op->code != OP_RESHAPE) return from.rank && from.shape[axis] == to.shape[axis] ? axis : -1;
    for (int i = 0; i < from.rank; i++)
        if (from.shape[i] == to.shape[axis] && type_stride(from, i) == type_stride(to, axis)) return i;
    return -1;
}

static Value *build_shaped(Simplifier *s, Opcode code, Value *x, Type shape) {
    if (shape_equal(x->type, shape)) return x;
    return build_value(s->b, code, with_element(shape, x->type.element), VALUES(x));
}

static Value *build_transpose(Simplifier *s, Value *x, IntList axes) {
    Type type = x->type;
    for (int i = 0; i < axes.count; i++) type.shape[i] = x->type.shape[axes.items[i]];
    Value *value = build_value(s->b, OP_TRANSPOSE, type, VALUES(x));
    value->op->at.axes = axes;
    return value;
}

// Whether the elements stay in row-major order, because only axes of width 1 move.
static bool keeps_order(const Op *transpose) {
    int last = -1;
    for (int i = 0; i < transpose->at.axes.count; i++) {
        if (result(transpose, 0)->type.shape[i] == 1) continue;
        if (transpose->at.axes.items[i] < last) return false;
        last = transpose->at.axes.items[i];
    }
    return true;
}

static Value *simplify_transpose(Simplifier *s, const Op *op) {
    Value *x = operand(op, 0);
    Type type = result(op, 0)->type;
    IntList axes = op->at.axes;
    if (defined_by(x, OP_TRANSPOSE)) {
        for (int i = 0; i < axes.count; i++) axes.items[i] = x->op->at.axes.items[axes.items[i]];
        return build_transpose(s, operand(x->op, 0), axes);
    }
    if (keeps_order(op)) return build_shaped(s, OP_RESHAPE, x, type);
    if (!defined_by(x, OP_BROADCAST)) return NULL;
    return build_shaped(s, OP_BROADCAST, build_transpose(s, operand(x->op, 0), axes), type);
}

static Value *simplify_reshape(Simplifier *s, const Op *op) {
    Value *x = operand(op, 0);
    Type type = result(op, 0)->type, narrow = type;
    if (defined_by(x, OP_RESHAPE)) return build_shaped(s, OP_RESHAPE, operand(x->op, 0), type);
    if (!defined_by(x, OP_BROADCAST)) return NULL;
    Value *source = operand(x->op, 0);
    for (int i = 0; i < type.rank; i++) {
        if (type.shape[i] == 1) continue;
        int axis = source_axis(op, i);
        if (axis < 0) return NULL;
        narrow.shape[i] = source->type.shape[axis];
    }
    return build_shaped(s, OP_BROADCAST, build_shaped(s, OP_RESHAPE, source, narrow), type);
}

static Value *simplify_slice(Simplifier *s, const Op *op) {
    const Op *source = operand(op, 0)->op;
    if (!source || source->at.axis != op->at.axis) return NULL;
    Type type = result(op, 0)->type;
    int axis = op->at.axis, offset = op->at.offset;
    Value *inner = NULL;
    if (source->code == OP_SLICE) {
        inner = operand(source, 0);
        offset += source->at.offset;
    } else if (source->code == OP_CONCAT) {
        int part = 0;
        while (offset >= operand(source, part)->type.shape[axis])
            offset -= operand(source, part++)->type.shape[axis];
        if (offset + type.shape[axis] <= operand(source, part)->type.shape[axis])
            inner = operand(source, part);
    }
    if (!inner) return NULL;
    Value *slice = rebuild(s, op, type, &inner);
    slice->op->at.offset = offset;
    return slice;
}

Value *simplify_shape(Simplifier *s, Op *op) {
    if (op->code == OP_CONCAT && op->operands.count == 1) return operand(op, 0);
    if (op->code != OP_BROADCAST && op->code != OP_RESHAPE && op->code != OP_TRANSPOSE &&
        op->code != OP_SLICE)
        return NULL;
    Value *x = operand(op, 0), *scalar = splat_of(x);
    Type type = result(op, 0)->type;
    if (op->code != OP_TRANSPOSE && shape_equal(x->type, type)) return x;
    if (scalar && (scalar != x || op->code != OP_BROADCAST)) return build_splat(s->b, scalar, type);
    if (op->code == OP_TRANSPOSE) return simplify_transpose(s, op);
    if (op->code == OP_RESHAPE) return simplify_reshape(s, op);
    if (op->code == OP_SLICE) return simplify_slice(s, op);
    return defined_by(x, OP_BROADCAST) ? build_shaped(s, OP_BROADCAST, operand(x->op, 0), type) : NULL;
}

// ---- Sinking

static Value *sink_broadcasts(Simplifier *s, const Op *op) {
    Type type = result(op, 0)->type, joint = scalar_type(type.element);
    VEC_EACH(value, &op->operands) {
        if (!defined_by(*value, OP_BROADCAST)) return NULL;
        Type source = operand((*value)->op, 0)->type;
        joint.rank = (int)max_of(joint.rank, source.rank);
        for (int i = 0; i < source.rank; i++) joint.shape[i] = (int)max_of(joint.shape[i], source.shape[i]);
    }
    if (shape_equal(joint, type)) return NULL;
    Value *sources[3];
    for (int i = 0; i < op->operands.count; i++)
        sources[i] = build_shaped(s, OP_BROADCAST, operand(operand(op, i)->op, 0), joint);
    return build_shaped(s, OP_BROADCAST, rebuild(s, op, joint, sources), type);
}

static Value *sink_transposes(Simplifier *s, const Op *op) {
    const Op *transpose = NULL;
    VEC_EACH(value, &op->operands) {
        if (splat_of(*value)) continue;
        if (!defined_by(*value, OP_TRANSPOSE)) return NULL;
        if (transpose && !attributes_equal(&transpose->at, &(*value)->op->at)) return NULL;
        transpose = (*value)->op;
    }
    if (!transpose) return NULL;
    Type shape = operand(transpose, 0)->type;
    Value *sources[3];
    for (int i = 0; i < op->operands.count; i++) {
        Value *scalar = splat_of(operand(op, i));
        sources[i] = scalar ? build_splat(s->b, scalar, shape) : operand(operand(op, i)->op, 0);
    }
    return build_transpose(s, rebuild(s, op, shape, sources), transpose->at.axes);
}

Value *sink_shape_ops(Simplifier *s, Op *op) {
    if (!is_tile(result(op, 0))) return NULL;
    Value *sunk = sink_broadcasts(s, op);
    return sunk ? sunk : sink_transposes(s, op);
}
