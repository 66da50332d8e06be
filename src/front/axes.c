// The axes of tiles: how they combine, and the broadcasts and masks that make that explicit in the IR.
#include "elaborator.h"

bool same_axis(Axis a, Axis b) {
    return a.width == b.width && a.extent == b.extent;
}

static bool is_unit(Axis axis) {
    return !axis.extent && axis.width == 1;
}

static bool is_free(Axis axis) {
    return axis.extent && axis.extent->free;
}

bool same_axes(const Shape *a, const Shape *b) {
    for (int i = 0; a->rank == b->rank && i < a->rank; i++)
        if (!same_axis(a->axes[i], b->axes[i])) return false;
    return a->rank == b->rank;
}

bool push_axis(Elaborator *e, Shape *shape, Axis axis) {
    if (shape->rank == MAX_RANK) {
        complain(e, "a tile may have at most %d axes", MAX_RANK);
        return false;
    }
    shape->axes[shape->rank++] = axis;
    return true;
}

// ---- Combining

bool combine_axes(Axis a, Axis b, bool stretches, Axis *both) {
    *both = stands_for_runs(a, b) ? b : a;
    if (stretches && (stands_for_runs(a, b) || stands_for_runs(b, a))) return true;
    *both = a.extent || is_unit(b) ? a : b;
    if (same_axis(a, b) || (stretches && (is_unit(a) || is_unit(b)))) return true;
    return a.width == b.width && !(a.extent && b.extent) && !is_free(*both);
}

void advise_on_axes(Elaborator *e, Axis a, Axis b) {
    if ((a.extent && a.extent->run) || (b.extent && b.extent->run)) {
        advise(e, (a.extent && a.extent->run ? a : b).extent->loc,
               "runs combine only with the span that they divide");
    } else if (a.extent && b.extent) {
        advise(e, a.extent->loc, "one axis is made here");
        advise(e, b.extent->loc,
               "the other is made here; two spans never share an axis, even at equal widths");
    } else if (is_free(a) || is_free(b)) {
        advise(e, (a.extent ? a : b).extent->loc, "give it a width, as in 'tiles(r, %d)'",
               (a.extent ? b : a).width);
    }
}

// Gives the position from the right, counting from 1, of the first pair of axes that do not combine; or 0.
static int find_clash(const Shape *a, const Shape *b, Shape *both) {
    *both = a->rank > b->rank ? *a : *b;
    for (int i = 1; i <= a->rank && i <= b->rank; i++)
        if (!combine_axes(a->axes[a->rank - i], b->axes[b->rank - i], true, &both->axes[both->rank - i]))
            return i;
    return 0;
}

static const char *clash_advice(const Shape *a, const Shape *b) {
    Shape both, low = a->rank < b->rank ? *a : *b;
    const Shape *high = a->rank < b->rank ? b : a;
    if (low.rank == 2 && !find_clash(high, &(Shape){2, {low.axes[1], low.axes[0]}}, &both))
        return "; did you mean to transpose one, with '.T'?";
    if (low.rank == high->rank) return "";
    low.axes[low.rank++] = (Axis){1, NULL};
    return find_clash(high, &low, &both)
               ? ""
               : "; axes pair up from the right, so add one with 'x[:, new]' or 'keepdims=true'";
}

static void report_clash(Elaborator *e, const char *opening, const Shape *a, const Shape *b, int position) {
    Axis left = a->axes[a->rank - position], right = b->axes[b->rank - position];
    const char *advice = clash_advice(a, b);
    complain(e, "%s: %s meets %s%s", opening, describe_axis(e, left), describe_axis(e, right), advice);
    if (!*advice) advise_on_axes(e, left, right);
}

bool combine_shapes(Elaborator *e, const Shape *a, const Shape *b, const char *what, Shape *both) {
    Shape combined;
    int clash = find_clash(a, b, &combined);
    if (clash)
        report_clash(e,
                     arena_printf(&e->arena, "'%s' cannot combine %s with %s", what, describe_shape(e, a),
                                  describe_shape(e, b)),
                     a, b, clash);
    *both = combined;
    return !clash;
}

Object fit_shape(Elaborator *e, Object x, const Shape *shape, const char *what) {
    const Shape *own = shape_of(x);
    Shape both;
    int clash = find_clash(own, shape, &both);
    if (!clash && same_axes(&both, shape)) return stretch(e, x, shape);
    const char *opening = arena_printf(&e->arena, "%s %s%s, but the value has the axes %s", what,
                                       shape->rank ? "has the axes " : "is a scalar",
                                       shape->rank ? describe_shape(e, shape) : "", describe_shape(e, own));
    if (clash) {
        report_clash(e, opening, shape, own, clash);
        return POISON;
    }
    if (own->rank > shape->rank) return complain(e, "%s", opening);
    int at = 0;
    while (same_axis(both.axes[at], shape->axes[at])) at++;
    return complain(
        e, "%s: %s cannot become %s%s", opening, describe_axis(e, both.axes[at]),
        describe_axis(e, shape->axes[at]),
        both.axes[at].width == shape->axes[at].width ? "; 'pad(x, fill)' fills the missing elements" : "");
}

// ---- Recording broadcasts and masks

static Object recorded_as(Elaborator *e, Opcode code, Object x, const Shape *shape) {
    x = typed(e, x);
    if (is_poison(x) || (!rank_of(x) && !shape->rank)) return x;
    Value *value = value_of(e, x);
    Type type = shaped_type(x.element, shape);
    if (!rank_of(x) || code == OP_BROADCAST) return data_object(e, build_repeat(&e->b, value, type), shape);
    return data_object(e, shape_equal(value->type, type) ? value : record_value(e, code, type, VALUES(value)),
                       shape);
}

Object reshaped(Elaborator *e, Object x, const Shape *shape) {
    return recorded_as(e, OP_RESHAPE, x, shape);
}

Object align_axes(Elaborator *e, Object x, int first, int rank) {
    if (!rank_of(x)) return x;
    Shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++)
        shape.axes[i] = i >= first && i < first + x.shape->rank ? x.shape->axes[i - first] : (Axis){1, NULL};
    return reshaped(e, x, &shape);
}

Object stretch(Elaborator *e, Object x, const Shape *shape) {
    if (rank_of(x) < shape->rank) x = align_axes(e, x, shape->rank - rank_of(x), shape->rank);
    return recorded_as(e, OP_BROADCAST, x, shape);
}

Object mask_axes(Elaborator *e, Object x, unsigned axes, Object fill) {
    if (is_poison(fill)) return fill;
    for (int i = 0; i < rank_of(x); i++) {
        const Extent *extent = x.shape->axes[i].extent;
        if (!extent || !(axes >> i & 1)) continue;
        x.value = record_value(e, OP_MASK, x.value->type,
                               VALUES(x.value, extent->start, extent->hi, value_of(e, fill)));
        x.value->op->at.axis = i;
    }
    return x;
}

Object axis_size(Elaborator *e, Axis axis) {
    if (!axis.extent) return i32_object(axis.width);
    Value *end = record_span_op(e, OP_SPAN_END, axis.extent->start, axis.extent->hi, axis.width);
    return scalar_object(record_binary(e, OP_SUB, end, axis.extent->start));
}

Object element_indices(Elaborator *e, Axis axis) {
    Shape shape = {1, {axis}};
    return data_object(e, record_value(e, OP_IOTA, shaped_type(I32, &shape), 0, NULL), &shape);
}

// ---- Shapes and axes as values

bool may_show_width(Elaborator *e, Axis axis, const char *what) {
    if (!is_free(axis)) return true;
    complain(e, "'%s' would show a width that the compiler picks", what);
    advise(e, axis.extent->loc, "give it one, as in 'tiles(r, 256)'");
    return false;
}

bool has_probe_width(const Elaborator *e, const Shape *shape) {
    for (int i = 0; i < shape->rank && !e->widths; i++)
        if (is_free(shape->axes[i])) return true;
    return false;
}

static bool need_shape_item(Elaborator *e, Object x, Axis *axis) {
    *axis = (Axis){0};
    if (may_be_span(x)) {
        Span span;
        if (!need_span(e, x, "a shape", &span)) return false;
        *axis = span.axis;
        return true;
    }
    if (x.kind != KIND_DATA) return need_integer(e, x, "a width", 1, MAX_SOURCE_ELEMENTS, &axis->width);
    complain(
        e,
        "a shape holds spans and compile-time widths, not %s; 'span(n, W)' makes an axis of n elements, at "
        "most W",
        describe(e, x));
    return false;
}

bool need_shape(Elaborator *e, Object x, Shape *shape) {
    const Object *items = x.kind == KIND_TUPLE ? x.items : &x;
    shape->rank = 0;
    for (int i = 0; i < (x.kind == KIND_TUPLE ? x.count : 1); i++) {
        Axis axis;
        if (!need_shape_item(e, items[i], &axis) || !push_axis(e, shape, axis)) return false;
    }
    return true;
}

bool need_axis(Elaborator *e, Object x, int rank, const char *what, int *axis) {
    Integer number;
    if (!integer_in(x, &number)) {
        complain_of(e, x, what, "an axis, as an integer known at compile time");
        return false;
    }
    if (number < -rank || number >= rank) {
        complain(e, "'%s' has no axis %s here: there %s %d", what, integer_text(&e->arena, number),
                 plural(rank, "is", "are"), rank);
        return false;
    }
    *axis = (int)(number < 0 ? number + rank : number);
    return true;
}

Object shape_tuple(Elaborator *e, const Shape *shape) {
    Object items[MAX_RANK];
    for (int i = 0; i < shape->rank; i++)
        items[i] = shape->axes[i].extent ? span_object(e, shape->axes[i], NULL)
                                         : integer_object(shape->axes[i].width);
    return tuple_object(e, items, shape->rank);
}
