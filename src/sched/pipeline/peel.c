// Gives a loop a second body without masks, for the trips on which they keep every element: all
// but a ragged end, a causal diagonal or the edges of a window. The trips keep their order and their channel
// ops, so the pipeline does not drain between the two bodies:
//
//     while t != count { for as long as the masks are idle { plain(t++) }; if t != count { masked(t++) } }
//
// Needs: expanded loops, in one sequential program, so that all roles get the same loops.
#include "pipeline.h"

enum { MAX_TRACED_OPS = 64, LEAST_MASKED_ELEMENTS = 2048, MAX_STREAMING_OPS = 100 };

// The state for building the test of one trip. Builders return NULL for a value that does not follow from the
// trip's number.
typedef struct Test {
    Scheduler *s;
    const Op *loop;
    const Map *by_block; // values that differ within a cluster, whose blocks must take the same path
    Builder *b;
    Map scalars;  // of the loop, to their values on that trip
    Value *exact; // no sum of indices wraps
    int budget;
} Test;

typedef struct Bounds {
    Value *least, *most; // over all elements, as i64
} Bounds;

static Value *scalar_on_trip(Test *t, Value *value) {
    if (set_has(t->by_block, value)) return NULL;
    if (!defined_inside(value, t->loop) || set_has(&t->scalars, value)) return mapped(&t->scalars, value);
    const Op *op = value->op;
    if (!op || --t->budget < 0 || element_is_float(value->type.element)) return NULL;
    if (!op_is(op, ELEMENTWISE) && op->code != OP_CONST && op->code != OP_TRIP) return NULL;
    VEC_EACH(x, &op->operands)
        if (!scalar_on_trip(t, *x)) return NULL;
    return result(clone_op(t->b, op, &t->scalars), 0);
}

static bool only_moves_elements(const Op *op) {
    return op->code == OP_BROADCAST || op->code == OP_RESHAPE || op->code == OP_TRANSPOSE ||
           op->code == OP_CONVERT;
}

static Value *both(Builder *b, Value *x, Value *y) {
    return x && y ? build_binary(b, OP_AND, x, y) : NULL;
}

static void require_exact(Test *t, const Op *op, Bounds bounds) {
    Facts x = facts_of(t->s->facts, operand(op, 0)), y = facts_of(t->s->facts, operand(op, 1));
    bool adds = op->code == OP_ADD;
    if ((adds ? x.min + y.min : x.min - y.max) < INT32_MIN)
        t->exact =
            both(t->b, t->exact, build_binary(t->b, OP_LE, build_int(t->b, I64, INT32_MIN), bounds.least));
    if ((adds ? x.max + y.max : x.max - y.min) > INT32_MAX)
        t->exact = both(t->b, t->exact, build_with_int(t->b, OP_LE, bounds.most, INT32_MAX));
}

static Bounds bounds_of(Test *t, Value *value) {
    const Op *op = value->op;
    if (value->type.element != I32 || --t->budget < 0) return (Bounds){0};
    if (!is_tile(value)) {
        Value *scalar = scalar_on_trip(t, value);
        if (scalar) scalar = build_cast(t->b, scalar, I64);
        return (Bounds){scalar, scalar};
    }
    if (!op) return (Bounds){0};
    if (op->code == OP_IOTA)
        return (Bounds){build_int(t->b, I64, 0), build_int(t->b, I64, value->type.shape[0] - 1)};
    if (only_moves_elements(op)) return bounds_of(t, operand(op, 0));
    if (op->code != OP_ADD && op->code != OP_SUB) return (Bounds){0};
    Bounds x = bounds_of(t, operand(op, 0)), y = bounds_of(t, operand(op, 1));
    if (!x.least || !y.least) return (Bounds){0};
    if (op->code == OP_SUB) y = (Bounds){y.most, y.least};
    Value *least = build_binary(t->b, op->code, x.least, y.least);
    Bounds bounds = {least, build_binary(t->b, op->code, x.most, y.most)};
    require_exact(t, op, bounds);
    return bounds;
}

// A scalar that is true only if every element of the condition is `truth`.
static Value *everywhere(Test *t, Value *condition, bool truth) {
    const Op *op = condition->op;
    if (!is_tile(condition)) {
        Value *scalar = scalar_on_trip(t, condition);
        return scalar && !truth ? build_unary(t->b, OP_NOT, scalar) : scalar;
    }
    if (!op || --t->budget < 0) return NULL;
    if (only_moves_elements(op) || op->code == OP_NOT)
        return everywhere(t, operand(op, 0), truth != (op->code == OP_NOT));
    if (op->code == OP_AND || op->code == OP_OR) {
        Value *x = everywhere(t, operand(op, 0), truth), *y = everywhere(t, operand(op, 1), truth);
        if ((op->code == OP_AND) == truth) return both(t->b, x, y);
        return x && y ? build_binary(t->b, OP_OR, x, y) : x ? x : y;
    }
    if (op->code != OP_LT && op->code != OP_LE) return NULL;
    Bounds low = bounds_of(t, operand(op, !truth)), high = bounds_of(t, operand(op, truth));
    if (!low.least || !high.least) return NULL;
    return build_binary(t->b, (op->code == OP_LT) == truth ? OP_LT : OP_LE, low.most, high.least);
}

static bool is_splat(const Value *value) {
    return defined_by(value, OP_BROADCAST) && !is_tile(operand(value->op, 0));
}

// The operand that a mask, or a choice between a tile and a fill, passes on when it is idle; or -1.
static int kept_operand(const Op *op) {
    if (op->code == OP_MASK) return 0;
    if (op->code != OP_SELECT || !is_tile(result(op, 0))) return -1;
    return is_splat(operand(op, 2)) ? 1 : is_splat(operand(op, 1)) ? 2 : -1;
}

bool is_mask(const Op *op) {
    return kept_operand(op) >= 0;
}

static Value *is_idle(Test *t, const Op *op) {
    t->budget = MAX_TRACED_OPS;
    if (op->code == OP_SELECT) return everywhere(t, operand(op, 0), kept_operand(op) == 1);
    Value *start = scalar_on_trip(t, operand(op, 1)), *end = scalar_on_trip(t, operand(op, 2));
    if (!start || !end) return NULL;
    Value *past =
        build_with_int(t->b, OP_ADD, build_cast(t->b, start, I64), result(op, 0)->type.shape[op->at.axis]);
    return build_binary(t->b, OP_LE, past, build_cast(t->b, end, I64));
}

// Builds the test that all of `masks` are idle on a trip. Drops from the list those that it cannot test.
static Value *build_test(Test t, Builder *b, Value *trip, Ops *masks) {
    t.b = b;
    t.exact = build_bits(b, BOOL, true);
    map_value(b->kernel, &t.scalars, loop_trip(t.loop), trip);
    int kept = 0;
    VEC_EACH(mask, masks) {
        Value *idle = is_idle(&t, *mask);
        if (!idle || !facts_of(t.s->facts, idle).max) continue;
        t.exact = both(b, t.exact, idle);
        masks->items[kept++] = *mask;
    }
    masks->count = kept;
    return t.exact;
}

// Runs one trip on the values in `state`, which ends with the trip's number, and leaves the next ones there.
static void build_body(const Op *loop, Builder *b, Value **state, const Ops *dropped) {
    int count = loop->results.count;
    Map map = {0};
    build_loop_body(b, loop, state[count], state, &map);
    VEC_EACH(mask, dropped)
        ir_replace(mapped(&map, result(*mask, 0)), mapped(&map, operand(*mask, kept_operand(*mask))));
    state[count] = build_with_int(b, OP_ADD, state[count], 1);
}

static void peel_loop(Scheduler *s, Op *loop, Ops masks, const Map *by_block) {
    Test test = {.s = s, .loop = loop, .by_block = by_block};
    Kernel *kernel = s->kernel;
    Builder b = builder_before(kernel, loop);
    int carried = loop->results.count + 1;
    Value *count = operand(loop, 0), *zero = build_int(&b, count->type.element, 0);
    build_test(test, &b, zero, &masks);
    if (!masks.count) return;
    Value **state = NEW_ARRAY(scratch(s), Value *, carried), **trip = &state[carried - 1];
    for (int i = 0; i < carried; i++) state[i] = i < carried - 1 ? *loop_initial(loop, i) : zero;
    Op *outer = build_for(&b, build_int(&b, I64, ENDLESS));
    carry_values(kernel, outer, state, carried);
    b = builder_at_end(&b, outer->regions[0]);

    Value *idle = build_test(test, &b, *trip, &masks);
    Op *plain = build_for(&b, build_select(&b, idle, build_binary(&b, OP_SUB, count, *trip), zero));
    Builder inside = builder_at_end(&b, plain->regions[0]);
    carry_values(kernel, plain, state, carried);
    build_body(loop, &inside, state, &masks);
    *loop_again(plain) = build_test(test, &inside, *trip, &masks);
    yield_values(plain, state, carried);

    Op *edge = build_if(&b, build_binary(&b, OP_NE, *trip, count));
    inside = builder_at_end(&b, edge->regions[0]);
    build_body(loop, &inside, state, &(Ops){0});
    for (int i = 0; i < carried; i++) state[i] = branch_yield(kernel, edge, state[i], result(plain, i));
    *loop_again(outer) = build_binary(&b, OP_NE, *trip, count);
    yield_values(outer, state, carried);
    for (int i = 0; i < carried - 1; i++) ir_replace(result(loop, i), state[i]);
    op_remove(loop);
}

static bool has_products(const Op *loop) {
    EACH_OP_DEEP(op, loop->regions[0])
        if (op->code == OP_ISSUE || (op->code == OP_GET && in_tensor_memory(operand(op, 0)))) return true;
    return false;
}

// A second body doubles a loop's code, so one without products must be short, and mask much.
static bool streams_through_masks(const Op *loop) {
    int64_t masked = 0, ops = 0;
    EACH_OP_DEEP(op, loop->regions[0]) {
        masked += op->code == OP_MASK ? type_elements(result(op, 0)->type) : 0;
        ops++;
    }
    return masked >= LEAST_MASKED_ELEMENTS && ops <= MAX_STREAMING_OPS;
}

// Whether this is an innermost loop with no early exit and no product in flight between trips.
static bool may_peel(const Op *loop) {
    if (!may_pipeline(loop) || !(has_products(loop) || streams_through_masks(loop))) return false;
    for (int i = 0; i < loop->results.count; i++)
        if (defined_by(*loop_next(loop, i), OP_ISSUE) && (*loop_next(loop, i))->op->at.asynchronous)
            return false;
    return is_constant(*loop_again(loop), true);
}

static bool is_rank(const Value *value, const void *data) {
    (void)data;
    return defined_by(value, OP_CLUSTER_RANK);
}

void peel_masks(Scheduler *s, Op *grid) {
    Map by_block = grid->at.cluster > 1 ? dependent_values(s, grid, is_rank, NULL) : (Map){0};
    Ops loops = ops_with(s->kernel, grid->regions[0], OP_FOR), chosen = {0};
    VEC_EACH(loop, &loops)
        if (may_peel(*loop)) VEC_PUSH(scratch(s), &chosen, *loop);
    VEC_EACH(loop, &chosen) {
        Ops masks = {0};
        VEC_EACH(value, &(*loop)->operands) *value = resolved(*value);
        ir_resolve((*loop)->regions[0]);
        EACH_OP_DEEP(op, (*loop)->regions[0])
            if (is_mask(op)) VEC_PUSH(scratch(s), &masks, op);
        peel_loop(s, *loop, masks, &by_block);
    }
}
