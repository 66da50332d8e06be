// Computes a window of an op from windows of its operands. windows.h explains the rule.
#include "heddle/windows.h"

enum { MAX_TRACED_DEPTH = 6 };

Window whole_window(Type type) {
    Window w = {0};
    for (int axis = 0; axis < type.rank; axis++) w.widths[axis] = type.shape[axis];
    return w;
}

Window window_along(Type type, int axis, Value *origin, int width) {
    Window w = whole_window(with_width(type, axis, width));
    w.origin[axis] = origin;
    return w;
}

Type seen_through(Type type, const Window *w) {
    for (int axis = 0; axis < type.rank; axis++) type.shape[axis] = w->widths[axis];
    return type;
}

bool is_whole(Type type, const Window *w) {
    for (int axis = 0; axis < type.rank; axis++)
        if (w->origin[axis] || w->widths[axis] != type.shape[axis]) return false;
    return true;
}

Value *origin_of(Builder *b, const Window *w, int axis) {
    return w->origin[axis] ? w->origin[axis] : build_int(b, I32, 0);
}

Value *build_positions(Builder *b, Type type, const Window *w, int axis) {
    Type strip = with_element(seen_through(type, w), I32);
    Type line = {.element = I32, .rank = 1, .shape = {w->widths[axis]}}, reshaped = strip;
    for (int other = 0; other < strip.rank; other++)
        reshaped.shape[other] = other == axis ? line.shape[0] : 1;
    Value *x = build_value(b, OP_IOTA, line, 0, NULL);
    x = build_binary(b, OP_ADD, x, build_splat(b, origin_of(b, w, axis), line));
    return build_value(b, OP_BROADCAST, strip, VALUES(build_value(b, OP_RESHAPE, reshaped, VALUES(x))));
}

// ---- Through one op

// The operand's window, if the reshape only adds or drops axes of width 1.
static bool reshape_window(const Op *op, const Window *w, Window *out) {
    Type from = operand(op, 0)->type, to = result(op, 0)->type;
    *out = whole_window(from);
    for (int axis = 0, source = 0; axis < to.rank; axis++) {
        if (to.shape[axis] == 1) continue;
        while (from.shape[source] == 1) source++;
        if (from.shape[source] != to.shape[axis]) return false;
        out->origin[source] = w->origin[axis];
        out->widths[source++] = w->widths[axis];
    }
    return true;
}

bool passes_windows(const Op *op) {
    switch (op->code) {
    case OP_RESHAPE: return reshape_window(op, &(Window){0}, &(Window){0});
    case OP_IOTA:
    case OP_BROADCAST:
    case OP_TRANSPOSE:
    case OP_MASK: return true;
    default: return op_is(op, ELEMENTWISE) || (is_access(op) && op->code != OP_COPY);
    }
}

bool repeats_windows(const Op *op, const Map *written) {
    return passes_windows(op) && !(is_access(op) && set_has(written, access_owner(op)));
}

Window operand_window(const Op *op, const Window *w) {
    Window from = *w;
    if (op->code == OP_RESHAPE) reshape_window(op, w, &from);
    for (int axis = 0; op->code == OP_TRANSPOSE && axis < op->at.axes.count; axis++) {
        from.origin[op->at.axes.items[axis]] = w->origin[axis];
        from.widths[op->at.axes.items[axis]] = w->widths[axis];
    }
    for (int axis = 0; op->code == OP_BROADCAST && axis < operand(op, 0)->type.rank; axis++) {
        if (operand(op, 0)->type.shape[axis] != 1) continue;
        from.origin[axis] = NULL;
        from.widths[axis] = 1;
    }
    return from;
}

// In i64, so that it cannot wrap.
static void move_index(Builder *b, Value **index, Value *by) {
    if (by) *index = build_binary(b, OP_ADD, build_cast(b, *index, I64), build_cast(b, by, I64));
}

Op *build_in_window(Builder *b, const Op *op, const Window *w, Value *const *operands) {
    if (op->code == OP_IOTA) return build_positions(b, result(op, 0)->type, w, 0)->op;
    Op *part = build_op(b, op->code, op->operands.count, operands);
    part->loc = op->loc;
    part->at = op->at;
    if (op->results.count) add_result(b->kernel, part, seen_through(result(op, 0)->type, w));
    Builder before = builder_before(b->kernel, part);
    if (op->code == OP_MASK) move_index(&before, &part->operands.items[1], w->origin[op->at.axis]);
    for (int d = 0; is_access(op) && d < access_rank(op); d++)
        if (op->at.axes.items[d] >= 0)
            move_index(&before, &part->operands.items[1 + 2 * d], w->origin[op->at.axes.items[d]]);
    return part;
}

// ---- Parts along one axis

static Value *window_of(Builder *b, const Map *written, Value *x, const Window *w, int depth) {
    const Op *op = x->op;
    if (!is_tile(x) || is_whole(x->type, w)) return x;
    int axis = 0;
    int64_t offset = 0;
    while (w->widths[axis] == x->type.shape[axis]) axis++;
    if (w->origin[axis]) constant_int(w->origin[axis], &offset);
    Value *source = repeated_tile(x);
    int run = source ? x->type.shape[axis] / source->type.shape[axis] : 1, width = w->widths[axis];
    if (source && ((offset % run == 0 && width % run == 0) || offset % run + width <= run))
        return build_repeat(
            b, build_tile_part(b, written, source, axis, (int)offset / run, (int)ceil_div(width, run)),
            seen_through(x->type, w));
    if (!op || !repeats_windows(op, written) || depth == MAX_TRACED_DEPTH)
        return build_slice(b, x, axis, (int)offset, width);
    Window from = operand_window(op, w);
    Values operands = {0};
    VEC_EACH(it, &op->operands)
        VEC_PUSH(&b->kernel->cx->scratch, &operands, window_of(b, written, *it, &from, depth + 1));
    return result(build_in_window(b, op, w, operands.items), 0);
}

Value *build_tile_part(Builder *b, const Map *written, Value *x, int axis, int offset, int width) {
    Window w = window_along(x->type, axis, offset ? build_int(b, I32, offset) : NULL, width);
    return window_of(b, written, x, &w, 0);
}

// ---- Windows that exist

typedef struct Key {
    const Value *tile;
    Window w;
} Key;

Value *recall_window(const Map *made, const Value *tile, const Window *w) {
    return map_get(made, &(Key){tile, *w}, sizeof(Key));
}

Value *remember_window(Scheduler *s, Map *made, const Value *tile, const Window *w, Value *part) {
    map_put(scratch(s), made, &(Key){tile, *w}, sizeof(Key), part);
    return part;
}
