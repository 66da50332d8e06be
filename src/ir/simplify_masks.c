// Rules for masks and for the bounds of accesses. A mask is dropped if it keeps every element, if the
// elements that it would clear are zero already, or if a load can clear them. Otherwise it moves towards its
// load.
#include "simplify.h"

enum { MAX_TRACED_DEPTH = 8 };

static bool is_zero_sum(const Sum *sum) {
    return !sum->count && !sum->constant;
}

// A number `n` such that, of `width` elements from `start`, element `i` lies below `end` just if `i < n`. The
// end of a span stands for the end of its range, which is what tensors and other spans can be compared with.
static Sum elements_below(Simplifier *s, const Value *start, const Value *end, int width) {
    Sum elements = sum_difference(s->facts, end, start);
    for (int i = 0; i < elements.count && elements.count <= MAX_TERMS; i++) {
        const Op *span = defined_by(elements.terms[i].value, OP_SPAN_END);
        if (!span || span->at.width < width) continue;
        Sum size = sum_difference(s->facts, result(span, 0), operand(span, 0));
        Sum rest = sum_minus(elements, &size);
        if (is_zero_sum(&rest)) return sum_difference(s->facts, operand(span, 1), operand(span, 0));
    }
    return elements;
}

static Sum elements_kept(Simplifier *s, const Op *mask) {
    return elements_below(s, operand(mask, 1), operand(mask, 2), result(mask, 0)->type.shape[mask->at.axis]);
}

static bool no_more_than(Simplifier *s, Sum x, const Sum *y) {
    return sum_at_least(s->facts, sum_minus(*y, &x), 0);
}

static Value *dimension_of(const Op *access, int dimension) {
    return resolved(operand(access_tensor(access), dimension));
}

// ---- Accesses

// Whether `end` cuts off nothing that the tensor's own edge would leave.
static bool end_is_idle(Simplifier *s, const Op *op, int dimension) {
    const Value *index = access_index(op, dimension);
    int width = access_width(op, dimension);
    Sum elements = elements_below(s, index, access_end(op, dimension), width);
    return sum_at_least(s->facts, elements, width) ||
           no_more_than(s, sum_difference(s->facts, dimension_of(op, dimension), index), &elements);
}

bool simplify_access(Simplifier *s, Op *op) {
    bool changed = false;
    for (int d = 0; d < access_rank(op); d++) {
        Value **subscript = &op->operands.items[1 + 2 * d], *edge = dimension_of(op, d);
        if (subscript[1] != edge && end_is_idle(s, op, d)) {
            subscript[1] = edge;
            changed = true;
        }
        if (subscript[1] == edge) op->at.exact &= ~(1 << d);
        for (int i = 0; i < 2; i++) {
            Value *narrow = subscript[i] == edge ? NULL : narrowed(s, subscript[i]);
            if (narrow) subscript[i] = narrow;
            changed |= narrow != NULL;
        }
    }
    s->changed |= changed;
    return changed;
}

// ---- Elements that need no mask

// Asks whether every element from `count` on, along some axis, is `fill`.
typedef struct Query {
    Simplifier *s;
    Sum count;
    bool commits; // whether to mark as exact the loads that the answer relies on
} Query;

static bool is_filled(const Query *q, Value *value, int axis, int fill, int depth);

static bool load_is_zero(const Query *q, Op *load, int axis, int depth) {
    for (int d = 0; d < access_rank(load); d++) {
        Value *index = access_index(load, d), *end = access_end(load, d);
        if (is_tile(index) && is_filled(q, index, axis, -1, depth)) return true;
        if (load->at.axes.items[d] != axis) continue;
        if (no_more_than(q->s, sum_difference(q->s->facts, dimension_of(load, d), index), &q->count))
            return true;
        if (!no_more_than(q->s, elements_below(q->s, index, end, access_width(load, d)), &q->count)) continue;
        if (q->commits) load->at.exact |= 1 << d;
        return true;
    }
    return false;
}

// `fill` is 0 or -1. An e8m0 has no zero, and its least value stands in.
static bool is_fill(const Value *value, int fill) {
    return fill ? is_constant(value, fill) : has_no_bits_set(value);
}

static bool is_filled(const Query *q, Value *value, int axis, int fill, int depth) {
    Op *op = value->op;
    if (is_fill(value, fill)) return true;
    if (!op || axis < 0 || depth++ == MAX_TRACED_DEPTH) return false;
    switch (op->code) {
    case OP_LOAD: return !fill && load_is_zero(q, op, axis, depth);
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_TRANSPOSE: return is_filled(q, operand(op, 0), source_axis(op, axis), fill, depth);
    case OP_CAST:
        if (operand(op, 0)->type.element == E8M0) return false;
        if (fill &&
            !(element_is_signed(operand(op, 0)->type.element) && element_is_signed(value->type.element)))
            return false;
        return is_filled(q, operand(op, 0), axis, fill, depth);
    case OP_MASK:
        if (!is_fill(operand(op, 3), fill)) return false;
        if (op->at.axis == axis && no_more_than(q->s, elements_kept(q->s, op), &q->count)) return true;
        return is_filled(q, operand(op, 0), axis, fill, depth);
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
        return !fill && is_filled(q, operand(op, 0), axis, 0, depth) &&
               is_filled(q, operand(op, 1), axis, 0, depth);
    default: return false;
    }
}

// ---- Masks

// Rewrites `mask(op(x))` as `op(mask(x))`.
static Value *raise_mask(Simplifier *s, const Op *mask, int axis, Value *fill) {
    const Op *op = operand(mask, 0)->op;
    Value *x = operand(op, 0);
    Value *masked = build_value(s->b, OP_MASK, x->type, VALUES(x, operand(mask, 1), operand(mask, 2), fill));
    masked->op->at.axis = axis;
    return rebuild(s, op, result(op, 0)->type, &masked);
}

Value *simplify_mask(Simplifier *s, Op *op) {
    Value *x = operand(op, 0), *fill = operand(op, 3);
    int axis = op->at.axis;
    Query query = {s, elements_kept(s, op), false};
    if (splat_of(x) == fill || sum_at_least(s->facts, query.count, x->type.shape[axis])) return x;
    if (no_more_than(s, query.count, &(Sum){0})) return build_splat(s->b, fill, x->type);
    if (has_no_bits_set(fill) && is_filled(&query, x, axis, 0, 0)) {
        query.commits = true;
        is_filled(&query, x, axis, 0, 0);
        return x;
    }
    const Op *source = x->op;
    if (!source) return NULL;
    if (source->code == OP_MASK && source->at.axis == axis) {
        Sum inner = elements_kept(s, source);
        if (no_more_than(s, query.count, &inner))
            return rebuild(s, op, x->type,
                           (Value *[]){operand(source, 0), operand(op, 1), operand(op, 2), fill});
    }
    if (source->code == OP_TRANSPOSE || source->code == OP_BROADCAST) {
        axis = source_axis(source, axis);
        return axis < 0 ? NULL : raise_mask(s, op, axis, fill);
    }
    if (source->code == OP_CAST && has_no_bits_set(fill) && operand(source, 0)->type.element != E8M0 &&
        has_one_use(s, x))
        return raise_mask(s, op, axis, build_bits(s->b, operand(source, 0)->type.element, 0));
    return NULL;
}
