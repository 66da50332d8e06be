// Has TMA copy a gather whose rows come in runs, such as the pages of a cache. Along a run, every index must
// provably stand still, but for one that counts up. The copy's indices then have one element for each run:
//
//     K[pages[index(k) / 16], index(k) % 16, :]    is, for each 16 rows from r on,    K[pages[r / 16], 0..16,
//     :]
#include "copies.h"

enum { MAX_TRACED_OPS = 48, MAX_RUN_ROWS = 256 };

// An index along the runs: its value in the first row of each, and then `step` more in each row.
typedef struct Line {
    Value *firsts; // NULL if the index is no such line
    int step;
} Line;

typedef struct Tracer {
    Scheduler *s;
    Builder *b;
    int rows, run_rows, budget;
    const Op *mask; // the one that takes rows out of the gather, or NULL
} Tracer;

static bool ops_equal(const Op *a, const Op *b) {
    if (a->code != b->code || a->operands.count != b->operands.count || !attributes_equal(&a->at, &b->at) ||
        !type_equal(result(a, 0)->type, result(b, 0)->type))
        return false;
    for (int i = 0; i < a->operands.count; i++)
        if (operand(a, i) != operand(b, i)) return false;
    return true;
}

// Returns an earlier value that equals the new one, since keys and values share their pages.
static Value *reused(Value *value) {
    for (const Op *op = value->op->previous; op; op = op->previous) {
        if (!ops_equal(op, value->op)) continue;
        op_remove(value->op);
        return result(op, 0);
    }
    return value;
}

static Type for_each_run(const Tracer *t, Element element) {
    return (Type){.element = element, .rank = 1, .shape = {t->rows / t->run_rows}};
}

static Line constant_line(const Tracer *t, Value *scalar) {
    return (Line){reused(build_splat(t->b, scalar, for_each_run(t, scalar->type.element))), 0};
}

// The mask by which an index says that a row does not exist, or NULL.
static const Op *mask_of(const Value *index) {
    while (defined_by(index, OP_BROADCAST) || defined_by(index, OP_RESHAPE)) index = operand(index->op, 0);
    const Op *mask = defined_by(index, OP_MASK);
    return mask && is_constant(operand(mask, 3), -1) ? mask : NULL;
}

// Any other mask would change rows that exist.
static bool masks_absent_rows(const Tracer *t, const Op *op) {
    return op->code == OP_MASK && !op->at.axis && t->mask && operand(op, 1) == operand(t->mask, 1) &&
           operand(op, 2) == operand(t->mask, 2);
}

// The step of an op's result, from those of its two operands; or -1.
static int step_of(const Tracer *t, const Op *op, const Line *x, const Line *y) {
    int64_t divisor;
    if (op->code == OP_ADD || op->code == OP_SUB) {
        int step = op->code == OP_ADD ? x->step + y->step : x->step - y->step;
        return step == 0 || step == 1 ? step : -1;
    }
    if ((op->code != OP_DIV && op->code != OP_MOD) || !constant_int(y->firsts, &divisor) || divisor <= 0 ||
        divisor % t->run_rows || facts_of(t->s->facts, x->firsts).multiple % t->run_rows)
        return -1;
    return op->code == OP_MOD;
}

static Line line_of(Tracer *t, Value *index);

// An elementwise op or a gather, on the first rows' operands.
static Line through_op(Tracer *t, const Op *op) {
    Line lines[1 + 2 * MAX_RANK];
    Value *firsts[1 + 2 * MAX_RANK];
    int step = 0;
    for (int i = 0; i < op->operands.count; i++) {
        lines[i] = is_tile(operand(op, i)) ? line_of(t, operand(op, i)) : (Line){operand(op, i), 0};
        if (!(firsts[i] = lines[i].firsts)) return (Line){0};
        step |= lines[i].step;
    }
    Element element = result(op, 0)->type.element;
    if (step &&
        (op->operands.count != 2 || element != I32 || (step = step_of(t, op, &lines[0], &lines[1])) < 0))
        return (Line){0};
    Value *made = build_value(t->b, op->code, for_each_run(t, element), op->operands.count, firsts);
    made->op->at = op->at;
    return (Line){reused(made), step};
}

static bool only_gathers(const Op *load) {
    for (int d = 0; d < access_rank(load); d++)
        if (load->at.axes.items[d] >= 0) return false;
    return true;
}

static Line line_of(Tracer *t, Value *index) {
    const Op *op = index->op;
    if (!op || --t->budget < 0) return (Line){0};
    if (op->code == OP_BROADCAST && !is_tile(operand(op, 0))) return constant_line(t, operand(op, 0));
    if (op->code == OP_BROADCAST && index->type.rank == 2 && operand(op, 0)->type.shape[1] == 1)
        return line_of(t, operand(op, 0));
    if (index->type.shape[0] != t->rows) return (Line){0};
    if (op_is(op, ELEMENTWISE) || (op->code == OP_LOAD && only_gathers(op))) return through_op(t, op);
    if (masks_absent_rows(t, op) || (op->code == OP_RESHAPE && type_elements(index->type) == t->rows))
        return line_of(t, operand(op, 0));
    if (op->code != OP_IOTA) return (Line){0};
    Value *runs = reused(build_value(t->b, OP_IOTA, for_each_run(t, I32), 0, NULL));
    Value *length = constant_line(t, reused(build_int(t->b, I32, t->run_rows))).firsts;
    return (Line){reused(build_binary(t->b, OP_MUL, runs, length)), 1};
}

// Rewrites the subscripts of a gather's twin. Returns the dimension that counts up, or -1.
static int trace_runs(Tracer *t, Op *twin) {
    int counting = -1;
    for (int d = 0; d < access_rank(twin); d++) {
        if (twin->at.axes.items[d] == 0 || access_end(twin, d) != operand(access_tensor(twin), d)) return -1;
        if (!is_tile(access_index(twin, d))) continue;
        t->budget = MAX_TRACED_OPS;
        Line line = line_of(t, access_index(twin, d));
        if (!line.firsts || (line.step && counting >= 0)) return -1;
        twin->operands.items[1 + 2 * d] = line.firsts;
        if (line.step) counting = d;
    }
    return counting;
}

// How many of the tile's rows exist.
static Value *count_rows(const Tracer *t) {
    if (!t->mask) return build_int(t->b, I32, t->rows);
    Value *start = build_cast(t->b, operand(t->mask, 1), I64),
          *end = build_cast(t->b, operand(t->mask, 2), I64);
    Value *rows = build_with_int(t->b, OP_MIN, build_binary(t->b, OP_SUB, end, start), t->rows);
    return build_cast(t->b, build_with_int(t->b, OP_MAX, rows, 0), I32);
}

// A run that a mask cuts is copied row by row, and TMA writes a row only at a multiple of 128 bytes.
static bool copy_runs(const Tracer *t, Op *twin, int counting, Value *view) {
    const Op *buffer = operand(view->op, 0)->op;
    int last = access_rank(twin) - 1, elements = elements_in(view->type.element, VECTOR_BYTES);
    if ((t->mask && buffer->at.swizzle != WIDEST_SWIZZLE) ||
        facts_of(t->s->facts, access_index(twin, last)).multiple < elements)
        return false;
    IntList box = {.count = access_rank(twin)};
    for (int d = 0; d <= last; d++) box.items[d] = d == last ? buffer_strip_elements(buffer) : 1;
    Value *by_rows = t->mask ? tensor_map_for(t->s, operand(twin, 0), box, buffer->at.swizzle) : NULL;
    box.items[counting] = t->run_rows;
    Value *map = tensor_map_for(t->s, operand(twin, 0), box, buffer->at.swizzle);
    if (!map || (t->mask && !by_rows)) return false;
    if (by_rows && map->op->operands.count == 1) {
        if (access_tensor(twin)->next != by_rows->op) op_move_before(by_rows->op, access_tensor(twin)->next);
        add_operand(t->b->kernel, map->op, by_rows);
    }
    twin->operands.items[2 + 2 * counting] = count_rows(t);
    twin->at.axes.items[counting] = 0;
    build_tma_copy(t->b, twin, view, map)->at.width = t->run_rows;
    return true;
}

bool copy_in_runs(Scheduler *s, Builder *b, const Op *gather, Value *view) {
    const Op *buffer = operand(view->op, 0)->op;
    Type type = access_type(gather);
    if (type.rank != 2 || access_contiguous_axis(gather) != 1 || tma_obstacle(gather, buffer)) return false;
    Tracer t = {s, b, type.shape[0], .run_rows = (int)min_of(type.shape[0] & -type.shape[0], MAX_RUN_ROWS)};
    for (int d = 0; d < access_rank(gather) && !t.mask; d++) t.mask = mask_of(access_index(gather, d));
    for (; t.run_rows >= SWIZZLE_ROWS && t.rows / t.run_rows <= s->target->warp_size; t.run_rows /= 2) {
        Op *twin = clone_op(b, gather, &(Map){0});
        op_remove(twin);
        int counting = trace_runs(&t, twin);
        if (counting >= 0) return copy_runs(&t, twin, counting, view);
    }
    return false;
}
