// Makes views: `A.at[...]`, and the splits and merges of `rearrange`. views.h explains them.
#include "views.h"

static const Part *new_part(Elaborator *e, Part part) {
    part.depth = 1 + (int)max_of(part.outer ? part.outer->depth : 0, part.inner ? part.inner->depth : 0);
    return arena_copy(&e->arena, &part, sizeof part);
}

static const Part *new_axis(Elaborator *e, Object size) {
    return new_part(e, (Part){PART_AXIS, size, .at = UNSET});
}

View view_of_tensor(Elaborator *e, Tensor *tensor) {
    if (tensor->view) return *tensor->view;
    View view = {tensor, &tensor->value, tensor->shape.count, .rank = tensor->shape.count};
    for (int d = 0; d < view.rank; d++)
        view.dimensions[d] = view.axes[d] = new_axis(e, tensor->shape.items[d]);
    return view;
}

Object view_object(Elaborator *e, const View *view) {
    Object sizes[COUNT_OF(view->axes)];
    for (int i = 0; i < view->rank; i++) sizes[i] = view->axes[i]->size;
    for (int d = 0; d < view->base_rank; d++)
        if (view->dimensions[d]->depth > MAX_VIEW_DEPTH)
            return complain(e, "views are nested more than %d deep here", MAX_VIEW_DEPTH);
    Tensor *tensor = NEW(&e->arena, Tensor);
    *tensor = (Tensor){view->owner->param, .shape = tuple_object(e, sizes, view->rank), .is_named = true,
                       .view = arena_copy(&e->arena, view, sizeof *view)};
    return (Object){KIND_TENSOR, view->owner->value->type.element, .tensor = tensor};
}

Tensor *owner_of(Tensor *tensor) {
    return tensor->view ? tensor->view->owner : tensor;
}

// ---- Editing the trees

static const Part *replaced(Elaborator *e, const Part *part, const Part *old, const Part *with) {
    if (!part || part == old) return part ? with : NULL;
    Part copy = *part;
    copy.outer = replaced(e, part->outer, old, with);
    copy.inner = replaced(e, part->inner, old, with);
    return copy.outer == part->outer && copy.inner == part->inner ? part : new_part(e, copy);
}

static void replace_part(Elaborator *e, View *view, const Part *old, const Part *with) {
    for (int d = 0; d < view->base_rank; d++)
        view->dimensions[d] = replaced(e, view->dimensions[d], old, with);
}

static void insert_part(const Part **parts, int *count, int at, const Part *part) {
    for (int i = (*count)++; i > at; i--) parts[i] = parts[i - 1];
    parts[at] = part;
}

static void remove_part(const Part **parts, int *count, int at) {
    for (--*count; at < *count; at++) parts[at] = parts[at + 1];
}

// ---- `.at`

void fix_view_axis(Elaborator *e, View *view, int axis, Object position) {
    const Part *old = view->axes[axis];
    replace_part(e, view, old, new_part(e, (Part){PART_FIXED, old->size, position, .inner = NULL}));
    remove_part(view->axes, &view->rank, axis);
}

// `max(0, hi - lo)`, which saturates. It is `hi` itself where it can be, so that equal sizes stay one value.
static Object range_size(Elaborator *e, Object lo, Object hi) {
    Object zero = i32_object(0);
    const Op *param = hi.kind == KIND_DATA ? defined_by(hi.value, OP_PARAM) : NULL;
    if (same_object(e, lo, zero))
        return param && e->kernel->params.items[param->at.param].kind == PARAM_SIZE
                   ? hi
                   : apply_binary(e, OP_MAX, "..", hi, zero);
    Object size =
        apply_binary(e, OP_MAX, "..", apply_binary(e, OP_SUB, "..", as_i64(e, hi), as_i64(e, lo)), zero);
    return explicit_cast(e, apply_binary(e, OP_MIN, "..", size, integer_object(INT32_MAX)), I32);
}

static bool narrow_axis(Elaborator *e, View *view, int axis, Object subscript) {
    Object lo = may_be_span(subscript) ? span_member(e, subscript, "start") : UNSET;
    if (lo.kind == KIND_UNSET) {
        complain_of(e, subscript, "a subscript of '.at'", "an integer scalar, a range, a span or ':'");
        return false;
    }
    Object size = subscript.kind == KIND_SPAN ? span_member(e, subscript, "size")
                                              : range_size(e, lo, span_member(e, subscript, "end"));
    if (subscript.kind == KIND_SPAN && subscript.span->offset) { // Its start may not fit an i32.
        const Extent *extent = subscript.span->axis.extent;
        lo = apply_binary(e, OP_ADD, "+", scalar_object(subscript.span->offset),
                          extent ? scalar_object(extent->start) : i32_object(0));
    }
    const Part *old = view->axes[axis];
    if (same_object(e, lo, i32_object(0)) && same_object(e, size, old->size)) return true;
    view->axes[axis] = new_axis(e, size);
    replace_part(e, view, old, new_part(e, (Part){PART_RANGE, old->size, lo, .inner = view->axes[axis]}));
    return true;
}

Object view_at(Elaborator *e, Tensor *tensor, const Object *subscripts, int count) {
    View view = view_of_tensor(e, tensor);
    if (count > view.rank)
        return complain(e, "'.at' has %d %s, but this tensor has only %d %s", count,
                        plural(count, "subscript", "subscripts"), view.rank,
                        plural(view.rank, "dimension", "dimensions"));
    for (int i = count - 1; i >= 0; i--) {
        if (subscripts[i].kind == KIND_COLON) continue;
        if (is_integer_number(subscripts[i]) && !rank_of(subscripts[i]))
            fix_view_axis(e, &view, i, tame_index(e, subscripts[i]));
        else if (!narrow_axis(e, &view, i, subscripts[i]))
            return POISON;
    }
    return view_object(e, &view);
}

// ---- Splitting and merging

// Returns the dimension of a dense base that is this axis, or a range of it; or -1.
static int dense_dimension(const Elaborator *e, const View *view, const Part *axis) {
    for (int d = 0; d < view->base_rank && !e->kernel->params.items[view->owner->param].strided; d++) {
        const Part *part = view->dimensions[d];
        while (part->kind == PART_RANGE) part = part->inner;
        if (part == axis) return d;
    }
    return -1;
}

static bool is_launch_value(const Elaborator *e, Object x) {
    return x.kind != KIND_DATA || known_at_launch(e, x.value);
}

static bool provably_divides(Elaborator *e, Object divisor, Object x) {
    Integer by, number;
    if (!integer_in(divisor, &by) || by <= 0) return false;
    if (integer_in(x, &number)) return number % by == 0;
    if (by == 1) return true;
    return is_launch_value(e, x) && spend(e, e->kernel->op_count) &&
           facts_of(facts_new(e->kernel), x.value).multiple % by == 0;
}

// Whether each range in a chain of them, and what it is a range of, consists of whole runs of `inner`.
static bool splits_evenly(Elaborator *e, const Part *part, Object inner) {
    for (; part->kind == PART_RANGE; part = part->inner)
        if (!provably_divides(e, inner, part->size) || !provably_divides(e, inner, part->at)) return false;
    return true;
}

// Multiplies or divides a chain of ranges by `factor`, and ends it in `axis`.
static const Part *rescaled(Elaborator *e, const Part *part, Opcode code, Object factor, const Part *axis) {
    if (part->kind == PART_AXIS) return axis;
    return new_part(e, (Part){PART_RANGE, apply_binary(e, code, "rearrange", part->size, factor),
                              apply_binary(e, code, "rearrange", as_i64(e, tame_index(e, part->at)), factor),
                              .inner = rescaled(e, part->inner, code, factor, axis)});
}

void split_view_axis(Elaborator *e, View *view, int axis, Object outer_size, Object inner_size,
                     int most_rank) {
    const Part *old = view->axes[axis], *outer = new_axis(e, outer_size), *inner = new_axis(e, inner_size);
    view->axes[axis] = outer;
    insert_part(view->axes, &view->rank, axis + 1, inner);
    int d = dense_dimension(e, view, old);
    Object least = i32_object(d == view->base_rank - 1 ? least_elements(view->owner->value->type.element)
                                                       : 1); // Rows are whole bytes.
    if (d < 0 || view->base_rank >= most_rank || !provably_divides(e, least, inner_size) ||
        !is_launch_value(e, old->size) || !splits_evenly(e, view->dimensions[d], inner_size)) {
        replace_part(e, view, old, new_part(e, (Part){PART_SPLIT, old->size, UNSET, outer, .inner = inner}));
        return;
    }
    view->dimensions[d] = rescaled(e, view->dimensions[d], OP_DIV, inner_size, outer);
    insert_part(view->dimensions, &view->base_rank, d + 1, inner);
    view->base = NEW(&e->arena, Value *);
}

// Returns the part with `merged` in place of two axes that were split from it side by side, or else NULL.
static const Part *rejoined(Elaborator *e, const Part *part, const Part *outer, const Part *inner,
                            const Part *merged) {
    if (!part) return NULL;
    Part copy = *part;
    if (part->kind == PART_SPLIT) {
        const Part *left = part->outer, *right = part->inner;
        if (left == outer && right == inner) return merged;
        if (left->kind == PART_SPLIT && left->inner == outer && right == inner)
            return new_part(e, (Part){PART_SPLIT, part->size, UNSET, left->outer, .inner = merged});
        if (right->kind == PART_SPLIT && left == outer && right->outer == inner)
            return new_part(e, (Part){PART_SPLIT, part->size, UNSET, merged, .inner = right->inner});
    }
    if ((copy.outer = rejoined(e, part->outer, outer, inner, merged))) return new_part(e, copy);
    copy.outer = part->outer;
    return (copy.inner = rejoined(e, part->inner, outer, inner, merged)) ? new_part(e, copy) : NULL;
}

// A range whose size is known only at run time saturates instead.
static Object merged_size(Elaborator *e, Object outer, Object inner) {
    Object size = apply_binary(e, OP_MUL, "rearrange", as_i64(e, outer), inner),
           most = integer_object(INT32_MAX);
    if (!is_launch_value(e, size)) return tame_index(e, size);
    require_always(e, apply_binary(e, OP_LE, "rearrange", size, most),
                   "the axes that 'rearrange' merges must have fewer than 2^31 elements");
    return explicit_cast(e, size, I32);
}

bool merge_view_axes(Elaborator *e, View *view, int axis) {
    const Part *outer = view->axes[axis], *inner = view->axes[axis + 1];
    view->axes[axis] = new_axis(e, merged_size(e, outer->size, inner->size));
    remove_part(view->axes, &view->rank, axis + 1);
    for (int d = 0; d < view->base_rank; d++) {
        const Part *whole = rejoined(e, view->dimensions[d], outer, inner, view->axes[axis]);
        if (!whole) continue;
        view->dimensions[d] = whole;
        return true;
    }
    int d = dense_dimension(e, view, outer);
    if (d < 0 || d + 1 == view->base_rank || view->dimensions[d + 1] != inner) return false;
    for (const Part *part = view->dimensions[d]; part != outer; part = part->inner)
        merged_size(e, part->size, inner->size);
    view->dimensions[d] = rescaled(e, view->dimensions[d], OP_MUL, inner->size, view->axes[axis]);
    remove_part(view->dimensions, &view->base_rank, d + 1);
    view->base = NEW(&e->arena, Value *);
    return true;
}
