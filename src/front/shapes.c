// Making tiles and moving their elements: subscripts, transposes, reshapes and joins.
#include "elaborator.h"

static bool need_tile(Elaborator *e, Object x, const char *what) {
    if (!rank_of(x)) complain_of(e, x, what, "a tile");
    return rank_of(x);
}

// ---- Making tiles

Object builtin_broadcast_to(Elaborator *e, const Builtin *self, const Object *args) {
    Shape shape;
    if (!is_number(args[0])) return complain_of(e, args[0], self->name, "a number");
    return need_shape(e, args[1], &shape) ? fit_shape(e, args[0], &shape, "the shape") : POISON;
}

Object builtin_full(Elaborator *e, const Builtin *self, const Object *args) {
    Object x = args[1];
    if (args[2].kind == KIND_INTEGER || args[2].kind == KIND_SPAN)
        return complain(e, "'dtype' cannot be %s; a shape is one tuple, as in 'zeros((m, n))'",
                        describe(e, args[2]));
    if (args[2].kind != KIND_UNSET) {
        if (!need_type(e, args[2], "dtype")) return POISON;
        bool checks = is_literal(x) && args[2].element != BOOL;
        x = checks ? implicit_cast(e, x, args[2].element, true, "the tile")
                   : explicit_cast(e, x, args[2].element);
    }
    return with_quotient_of(builtin_broadcast_to(e, self, (Object[]){x, args[0]}), x, x);
}

Object builtin_pad(Elaborator *e, const Builtin *self, const Object *args) {
    Object x = typed(e, args[0]);
    if (!is_number(x)) return complain_of(e, x, self->name, "a tile");
    if (rank_of(args[1])) return complain_of(e, args[1], self->name, "a scalar to fill with");
    Shape full = *shape_of(x);
    for (int i = 0; i < full.rank; i++) {
        if (!may_show_width(e, full.axes[i], self->name)) return POISON;
        full.axes[i].extent = NULL;
    }
    return reshaped(e, mask_axes(e, x, ~0U, implicit_cast(e, args[1], x.element, false, "the padded tile")),
                    &full);
}

// ---- Subscripts

// Keeps the elements of `subscript`, which is an integer or a range, on a full axis.
static Object slice_axis(Elaborator *e, Object x, int axis, Object subscript) {
    Shape shape = *x.shape;
    int lo, hi, width = shape.axes[axis].width;
    Integer position;
    if (subscript.kind == KIND_DATA && element_is_integer(subscript.element))
        return complain(e, "a tile's subscript must be known at compile time; 'take(x, i, axis)' picks an "
                           "element at run time");
    if (!integer_in(subscript, &position) && !fixed_range(subscript, &lo, &hi))
        return complain_of(e, subscript, "a tile's subscript",
                           "':', 'new', or a compile-time integer or range");
    if (shape.axes[axis].extent)
        return complain(
            e,
            "%s takes only ':', since its elements may not exist; use 'take(x, i, axis)', or 'pad' it first",
            describe_axis(e, shape.axes[axis]));
    if (subscript.kind != KIND_SEQUENCE) {
        if (position < -width || position >= width)
            return complain(e, "index %s is outside an axis of width %d", integer_text(&e->arena, position),
                            width);
        lo = (int)(position < 0 ? position + width : position);
        hi = lo + 1;
    }
    if (lo < 0 || hi > width || hi <= lo)
        return complain(e, "the range %d..%d %s an axis of width %d", lo, hi,
                        hi <= lo ? "takes no element of" : "leaves", width);
    if (hi - lo == width) return x;
    shape.axes[axis].width = hi - lo;
    Value *part = record_value(e, OP_SLICE, shaped_type(x.element, &shape), VALUES(x.value));
    part->op->at.axis = axis;
    part->op->at.offset = lo;
    return data_object(e, part, &shape);
}

Object subscript_tile(Elaborator *e, Object x, const Object *subscripts, int count) {
    Shape shape = {0};
    int axis = 0, rank = rank_of(x);
    for (int i = 0; i < count || axis < rank; i++) {
        Object subscript = i < count ? subscripts[i] : (Object){.kind = KIND_COLON};
        if (subscript.kind == KIND_NEW) {
            if (!push_axis(e, &shape, (Axis){1, NULL})) return POISON;
            continue;
        }
        if (axis == rank) return complain(e, "too many subscripts for %s", describe(e, x));
        if (subscript.kind != KIND_COLON && is_poison(x = slice_axis(e, x, axis, subscript))) return x;
        if (!is_number(subscript) && !push_axis(e, &shape, x.shape->axes[axis])) return POISON;
        axis++;
    }
    return reshaped(e, x, &shape);
}

// ---- Transposes and reshapes

Object permuted(Elaborator *e, Object x, IntList order) {
    bool moves = false;
    for (int i = 0; i < order.count; i++) moves |= order.items[i] != i;
    if (!moves || !rank_of(x)) return x;
    Shape shape = {.rank = order.count};
    for (int i = 0; i < order.count; i++) shape.axes[i] = x.shape->axes[order.items[i]];
    Value *value = record_value(e, OP_TRANSPOSE, shaped_type(x.element, &shape), VALUES(x.value));
    value->op->at.axes = order;
    return data_object(e, value, &shape);
}

Object transposed(Elaborator *e, Object x, Object axes) {
    if (!is_number(x)) return complain_of(e, x, "transpose", "a tile");
    int rank = rank_of(x);
    if (axes.kind != KIND_UNSET && (axes.kind != KIND_TUPLE || axes.count != rank))
        return complain_of(e, axes, "transpose", "a tuple that names each axis once");
    IntList order = {.count = rank};
    unsigned seen = 0;
    for (int i = 0; i < rank; i++) {
        order.items[i] = rank - 1 - i;
        if (axes.kind == KIND_TUPLE && !need_axis(e, axes.items[i], rank, "transpose", &order.items[i]))
            return POISON;
        if (seen >> order.items[i] & 1) return complain(e, "'transpose' names axis %d twice", order.items[i]);
        seen |= 1U << order.items[i];
    }
    return permuted(e, x, order);
}

Object builtin_transpose(Elaborator *e, const Builtin *self, const Object *args) {
    (void)self;
    return transposed(e, args[0], args[1]);
}

// Multiplies the widths of the full axes from `*at` up to the next span's axis, and advances `*at` to there.
static double run_of_full_axes(const Shape *shape, int *at) {
    double elements = 1;
    for (; *at < shape->rank && !shape->axes[*at].extent; ++*at) elements *= shape->axes[*at].width;
    return elements;
}

static bool keeps_runs(const Shape *a, const Shape *b) {
    for (int i = 0, j = 0;; i++, j++) {
        if (run_of_full_axes(a, &i) != run_of_full_axes(b, &j)) return false;
        if (i == a->rank || j == b->rank) return i == a->rank && j == b->rank;
        if (a->axes[i].extent != b->axes[j].extent) return false;
    }
}

static double full_elements(const Shape *shape) {
    double elements = 1;
    for (int at = 0; at < shape->rank; at++) elements *= run_of_full_axes(shape, &at);
    return elements;
}

Object builtin_reshape(Elaborator *e, const Builtin *self, const Object *args) {
    if (!is_number(args[0])) return complain_of(e, args[0], self->name, "a tile");
    Object wanted = args[1].kind == KIND_TUPLE ? tuple_object(e, args[1].items, args[1].count)
                                               : tuple_object(e, args + 1, 1);
    int inferred = -1; // the axis that is given as -1
    for (int i = 0; wanted.kind == KIND_TUPLE && i < wanted.count && inferred < 0; i++) {
        Integer width;
        if (integer_in(wanted.items[i], &width) && width == -1)
            wanted.items[inferred = i] = integer_object(1);
    }
    const Shape *own = shape_of(args[0]);
    Shape shape;
    if (!need_shape(e, wanted, &shape)) return POISON;
    if (inferred >= 0)
        shape.axes[inferred].width = (int)max_of((int64_t)(full_elements(own) / full_elements(&shape)), 1);
    if (keeps_runs(own, &shape)) return reshaped(e, args[0], &shape);
    return complain(e,
                    "cannot reshape %s to %s; it must keep each span's axis, and the product of the full "
                    "axes around them",
                    describe_shape(e, own), describe_shape(e, &shape));
}

// ---- Joins

// Computes the shape that the parts share apart from `axis`, along which they are joined.
static bool joined_shape(Elaborator *e, const char *what, Object parts, int axis, Shape *shape) {
    int64_t width = 0;
    *shape = *parts.items[0].shape;
    for (int p = 0; p < parts.count; p++) {
        const Shape *own = parts.items[p].shape;
        if (own->axes[axis].extent) {
            complain(e, "'%s' joins along a full axis, not along %s; 'pad' makes it full", what,
                     describe_axis(e, own->axes[axis]));
            return false;
        }
        for (int i = 0; i < shape->rank; i++) {
            Axis before = shape->axes[i];
            if (i == axis || combine_axes(before, own->axes[i], false, &shape->axes[i])) continue;
            complain(e, "'%s' needs tiles whose other axes agree: %s meets %s", what,
                     describe_axis(e, before), describe_axis(e, own->axes[i]));
            return false;
        }
        width += own->axes[axis].width;
    }
    shape->axes[axis].width = (int)min_of(width, INT32_MAX);
    return true;
}

// Gives the parts one element type, and checks that they have one rank.
static Object alike_parts(Elaborator *e, const char *what, Object parts) {
    if (parts.kind != KIND_TUPLE || !parts.count) return complain_of(e, parts, what, "a tuple of tiles");
    Object like = parts.items[0], *items = new_items(e, parts.count);
    for (int p = 0; p < parts.count; p++) {
        Object part = parts.items[p];
        if (!is_number(part)) return complain_of(e, part, what, "tiles");
        if (rank_of(part) != rank_of(parts.items[0]))
            return complain(e, "'%s' needs tiles of one rank, but has %s and %s", what,
                            describe(e, parts.items[0]), describe(e, part));
        if (part.kind == KIND_DATA) part = constant_object(part.element, 0);
        if (like.kind == KIND_DATA) like = part;
        if (!(is_literal(like) && like.kind == part.kind) && !unify_elements(e, &like, &part, what))
            return POISON;
    }
    for (int p = 0; p < parts.count; p++)
        items[p] = implicit_cast(e, parts.items[p], element_of(like), true, "the joined tile");
    return with_items(e, parts, items);
}

Object join_parts(Elaborator *e, const char *what, Object parts, int axis) {
    Shape shape;
    if (is_poison(parts) || !joined_shape(e, what, parts, axis, &shape)) return POISON;
    if (parts.count == 1) return parts.items[0];
    Op *op = build_op(&e->b, OP_CONCAT, 0, NULL);
    op->at.axis = axis;
    for (int p = 0; p < parts.count; p++) add_operand(e->kernel, op, parts.items[p].value);
    return data_object(e, add_result(e->kernel, op, shaped_type(parts.items[0].element, &shape)), &shape);
}

Object builtin_concatenate(Elaborator *e, const Builtin *self, const Object *args) {
    Object parts = alike_parts(e, self->name, args[0]);
    int axis = 0;
    if (is_poison(parts) || !need_tile(e, parts.items[0], self->name)) return POISON;
    if (args[1].kind != KIND_UNSET && !need_axis(e, args[1], rank_of(parts.items[0]), self->name, &axis))
        return POISON;
    return join_parts(e, self->name, parts, axis);
}

Object builtin_stack(Elaborator *e, const Builtin *self, const Object *args) {
    Object parts = alike_parts(e, self->name, args[0]), subscripts[MAX_RANK + 1];
    int axis = 0;
    if (is_poison(parts)) return parts;
    if (args[1].kind != KIND_UNSET && !need_axis(e, args[1], rank_of(parts.items[0]) + 1, self->name, &axis))
        return POISON;
    for (int i = 0; i <= axis; i++) subscripts[i] = (Object){.kind = i < axis ? KIND_COLON : KIND_NEW};
    for (int p = 0; p < parts.count; p++)
        parts.items[p] = spend(e, 1) ? subscript_tile(e, parts.items[p], subscripts, axis + 1) : POISON;
    return join_parts(e, self->name, with_items(e, parts, parts.items), axis);
}
