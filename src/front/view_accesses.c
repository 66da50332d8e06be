// Turns an access to a view into one to its base. Spans stay spans wherever they can, and gather otherwise.
//
// The IR bounds a span only from above. So where one may start before a range, a branch chooses between the
// two ways.
#include "views.h"

enum { MAX_TRACED_DEPTH = 8 };

// Positions along one dimension, as the IR's subscripts have them.
typedef struct Position {
    Object index, end; // `end` is unset if there is none
    int axis;          // of the tile that runs along it from `index`, or -1
    bool exact;        // Elements from `end` on exist, so a load must give 0 for them.
} Position;

typedef struct Translator {
    Elaborator *e;
    const Selection *selection;
    bool gathers;         // Any span that may start too early becomes a gather.
    Object starts_inside; // otherwise, whether none does
} Translator;

static Object compute(const Translator *t, Opcode code, Object x, Object y) {
    return apply_binary(t->e, code, "a subscript", x, y);
}

static Object folded(Value *value) {
    return defined_by(value, OP_CONST) ? constant_object(value->type.element, value->op->at.bits)
                                       : scalar_object(value);
}

// The simplifier proves more, and then removes the branch. This keeps it out of the IR that widths are chosen
// from.
static bool is_plainly_positive(const Value *value, int depth) {
    const Op *op = value->op;
    int64_t number;
    if (constant_int(value, &number)) return number >= 0;
    if (!op || depth++ == MAX_TRACED_DEPTH) return false;
    if (op->code == OP_STEP) return is_plainly_positive(operand(op, 0), depth);
    if (value->type.element != I64) return false;
    if (op->code == OP_CAST) return is_plainly_positive(operand(op, 0), depth);
    return op->code == OP_ADD && is_plainly_positive(operand(op, 0), depth) &&
           is_plainly_positive(operand(op, 1), depth);
}

static bool computed_alike(const Value *x, const Value *y, int depth) {
    const Op *a = x->op, *b = y->op;
    if (x == y) return true;
    if (!a || !b || a->code != b->code || depth++ == MAX_TRACED_DEPTH || !type_equal(x->type, y->type) ||
        !(op_is(a, ELEMENTWISE) || a->code == OP_CONST) || !attributes_equal(&a->at, &b->at))
        return false;
    for (int i = 0; i < a->operands.count; i++)
        if (!computed_alike(operand(a, i), operand(b, i), depth)) return false;
    return true;
}

// Two views with the same range have the same size, though each computed its own.
static bool same_number(Elaborator *e, Object x, Object y) {
    return x.kind == KIND_DATA && y.kind == KIND_DATA ? computed_alike(x.value, y.value, 0)
                                                      : same_object(e, x, y);
}

static Position at_index(Object index) {
    return (Position){index, UNSET, -1, false};
}

static Object unless_outside(const Translator *t, Object inside, Object index) {
    return apply_select(t->e, inside, index, integer_object(-1));
}

static Position gathered(const Translator *t, Position p) {
    if (p.axis < 0) return p;
    const Shape *shape = &t->selection->shape;
    Object lanes = align_axes(t->e, element_indices(t->e, shape->axes[p.axis]), p.axis, shape->rank);
    Object index = compute(t, OP_ADD, as_i64(t->e, p.index), lanes);
    return at_index(p.end.kind == KIND_UNSET ? index
                                             : unless_outside(t, compute(t, OP_LT, index, p.end), index));
}

// Keeps the positions that lie in 0..size, and moves them by `offset`.
static Position placed(Translator *t, Position p, Object size, Object offset) {
    Elaborator *e = t->e;
    Integer start, count;
    bool moves = !integer_in(offset, &start) || start;
    bool may_start_early = moves && p.axis >= 0 && !is_plainly_positive(value_of(e, p.index), 0);
    if (may_start_early && t->gathers) p = gathered(t, p);
    Object zero = i32_object(0), moved = moves ? compute(t, OP_ADD, as_i64(e, p.index), offset) : p.index;
    if (p.axis < 0)
        return at_index(unless_outside(
            t, compute(t, OP_AND, compute(t, OP_LE, zero, p.index), compute(t, OP_LT, p.index, size)),
            moved));
    if (may_start_early)
        t->starts_inside = compute(t, OP_AND, t->starts_inside, compute(t, OP_LE, zero, p.index));
    bool fits = same_number(e, p.end, size) || (integer_in(p.index, &start) && integer_in(size, &count) &&
                                                start + t->selection->shape.axes[p.axis].width <= count);
    if (!fits) p.end = p.end.kind == KIND_UNSET ? size : compute(t, OP_MIN, p.end, size);
    if (moves && p.end.kind != KIND_UNSET) p.end = compute(t, OP_ADD, as_i64(e, p.end), offset);
    return (Position){moved, p.end, p.axis, p.exact || !fits};
}

static Position given_position(const Translator *t, const Part *axis) {
    const Selection *selection = t->selection;
    int i = 0;
    while (selection->tensor->view->axes[i] != axis) i++;
    Value *index = selection->operands[1 + 2 * i];
    int along = selection->axes.items[i];
    if (is_tile(index)) return at_index(data_object(t->e, index, &selection->shape));
    bool is_short = along >= 0 && selection->shape.axes[along].extent;
    return (Position){folded(index), is_short ? folded(selection->operands[2 + 2 * i]) : UNSET, along, false};
}

static Position position_in(Translator *t, const Part *part) {
    if (part->kind == PART_AXIS) return given_position(t, part);
    if (part->kind == PART_FIXED) return at_index(part->at);
    Position inner = position_in(t, part->inner);
    if (part->kind == PART_RANGE) return placed(t, inner, part->inner->size, part->at);
    Object outer = tame_index(t->e, gathered(t, position_in(t, part->outer)).index);
    return placed(t, rank_of(outer) ? gathered(t, inner) : inner, part->inner->size,
                  compute(t, OP_MUL, as_i64(t->e, outer), part->inner->size));
}

static Value *base_of(Elaborator *e, const View *view) {
    if (*view->base) return *view->base;
    Value *operands[MAX_RANK + 1], *owner = view->owner->value;
    for (int d = 0; d < view->base_rank; d++) operands[d] = value_of(e, view->dimensions[d]->size);
    operands[view->base_rank] = owner;
    Builder b = launch_builder(e);
    Type type = {TYPE_TENSOR, owner->type.element, view->base_rank, {0}};
    *view->base = build_value(&b, OP_TENSOR, type, view->base_rank + 1, operands);
    (*view->base)->op->at.param = view->owner->param;
    return *view->base;
}

// The access to the base, with the tile's axes as the view has them.
static Selection translate(Translator *t) {
    Elaborator *e = t->e;
    const View *view = t->selection->tensor->view;
    Value *base = base_of(e, view);
    Selection out = {view->owner, t->selection->shape, .axes.count = view->base_rank, .operands = {base}};
    for (int d = 0; d < view->base_rank; d++) {
        Position p = position_in(t, view->dimensions[d]);
        out.operands[1 + 2 * d] = value_of(e, rank_of(p.index) ? stretch(e, p.index, &out.shape) : p.index);
        out.operands[2 + 2 * d] = p.end.kind == KIND_UNSET ? operand(base->op, d) : value_of(e, p.end);
        out.axes.items[d] = p.axis;
        out.exact |= p.exact << d;
    }
    return out;
}

// Renumbers the tile's axes in the order of the dimensions, as TMA needs them. Returns the old number of
// each.
static IntList put_in_order(Selection *selection) {
    IntList order = {0};
    for (int d = 0; d < selection->axes.count; d++) {
        if (is_tile(selection->operands[1 + 2 * d])) return (IntList){0};
        if (selection->axes.items[d] >= 0) order.items[order.count++] = selection->axes.items[d];
    }
    Shape shape = selection->shape;
    for (int d = 0, axis = 0; d < selection->axes.count; d++) {
        if (selection->axes.items[d] < 0) continue;
        selection->shape.axes[axis] = shape.axes[selection->axes.items[d]];
        selection->axes.items[d] = axis++;
    }
    return order;
}

static Object access_in_order(Elaborator *e, Selection selection, const AccessRequest *request) {
    IntList order = put_in_order(&selection), back = order;
    AccessRequest turned = *request;
    for (int i = 0; i < request->count; i++) turned.values[i] = permuted(e, request->values[i], order);
    for (int i = 0; i < order.count; i++) back.items[order.items[i]] = i;
    return permuted(e, record_access(e, &selection, &turned), back);
}

int packed_view_axis(Elaborator *e, const Tensor *tensor, const char *what) {
    const View *view = tensor->view;
    int least = least_elements(view->owner->value->type.element), axis = view->rank - 1;
    if (!view->base_rank) return -1;
    const Part *part = view->dimensions[view->base_rank - 1];
    for (; part->inner; part = part->inner) {
        if (part->kind == PART_RANGE)
            need_multiple(e, (Multiple){value_of(e, part->at), least, .axis.width = least, .what = what});
        need_multiple(e, (Multiple){value_of(e, part->inner->size), least, .is_end = true, .what = what});
    }
    while (axis >= 0 && view->axes[axis] != part) axis--;
    return axis;
}

static bool scatters_within_bytes(Translator *t) {
    const View *view = t->selection->tensor->view;
    return least_elements(view->owner->value->type.element) > 1 &&
           rank_of(position_in(t, view->dimensions[view->base_rank - 1]).index);
}

Object access_view(Elaborator *e, const Selection *selection, const AccessRequest *request) {
    Translator t = {e, selection, false, constant_object(BOOL, true)};
    int errors = e->errors;
    Selection ways[2] = {translate(&t)};
    Object condition = t.starts_inside, x = POISON;
    if (e->errors > errors) return POISON;
    t.gathers = true;
    if (request->code != OP_LOAD && scatters_within_bytes(&t))
        return complain(
            e, "a store to this view would scatter elements that share bytes; use a span that plainly starts "
               "inside the view, and a scalar for the outer part of a split axis, or store to the tensor "
               "itself");
    if (condition.kind == KIND_CONSTANT)
        return access_in_order(e, condition.bits ? ways[0] : translate(&t), request);
    Op *branch = build_op(&e->b, OP_IF, VALUES(condition.value));
    for (int arm = 0; arm < 2; arm++) {
        Outside outside = enter_region(e, branch->regions[arm]);
        x = access_in_order(e, arm ? translate(&t) : ways[0], request);
        if (x.kind == KIND_DATA) add_operand(e->kernel, branch->regions[arm]->last, x.value);
        leave_region(e, outside);
    }
    if (x.kind == KIND_DATA) x.value = add_result(e->kernel, branch, x.value->type);
    return x;
}
