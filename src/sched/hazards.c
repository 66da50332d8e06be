// Keeps program order in global memory. Within one iteration of a grid, different threads may touch one
// element, so a barrier must stand between two accesses that can meet, if either writes. Between grids, that
// barrier takes in the whole launch.
#include "common.h"

enum { MAX_UNORDERED = 64 }; // past this many, a barrier costs less than comparing them all

// An access that no barrier has followed yet.
typedef struct Unordered {
    const Op *op;
    const Op *loop; // in an earlier trip of which it ran, or NULL
} Unordered;

typedef VEC(Unordered) Accesses;

static bool is_fixed(const Value *value, const Op *loop) {
    return !loop || !defined_inside(value, loop);
}

static const Layout *layout_of(const Op *access) {
    return access->code == OP_LOAD ? result(access, 0)->layout : access_extra(access, 0)->layout;
}

// Whether each element that both touch is touched by one thread alone.
static bool on_same_threads(Unordered earlier, const Op *b) {
    const Op *a = earlier.op;
    if (a->code == OP_COPY || b->code == OP_COPY || access_gathers(a) || access_gathers(b)) return false;
    if (!access_type(a).rank && !access_type(b).rank) return op_is(a, WRITES) && op_is(b, WRITES);
    if (!shape_equal(access_type(a), access_type(b))) return false;
    for (int d = 0; d < access_rank(a); d++) {
        if (a->at.axes.items[d] != b->at.axes.items[d]) return false;
        bool same_start =
            access_index(a, d) == access_index(b, d) && is_fixed(access_index(a, d), earlier.loop);
        if (a->at.axes.items[d] >= 0 && !same_start) return false;
    }
    return layout_equal(layout_of(a), layout_of(b)) && !layout_has_copies(layout_of(a));
}

int64_t stride_in(const Value *index, const Op *loop) {
    const Op *op = index->op;
    if (index == loop_trip(loop)) return 1;
    if (!op) return 0;
    bool widens = op->code == OP_CAST && index->type.element == I64;
    if (op->code == OP_TRIP || widens) return stride_in(operand(op, 0), loop);
    if (op->code == OP_STEP && is_fixed(operand(op, 0), loop))
        return op->at.width * stride_in(operand(op, 1), loop);
    for (int i = 0; i < 2 && (op->code == OP_ADD || op->code == OP_SUB); i++)
        if (is_fixed(operand(op, i), loop)) return stride_in(operand(op, !i), loop);
    return 0;
}

static bool are_apart(Scheduler *s, Unordered earlier, const Op *b) {
    const Op *a = earlier.op;
    for (int d = 0; d < access_rank(a); d++) {
        const Value *x = access_index(a, d), *y = access_index(b, d);
        int x_width = access_width(a, d), y_width = access_width(b, d);
        if (is_tile(x) || is_tile(y)) continue;
        if (earlier.loop && x == y && stride_in(x, earlier.loop) >= max_of(x_width, y_width)) return true;
        if (!is_fixed(x, earlier.loop) || !is_fixed(y, earlier.loop)) continue;
        if (facts_ordered(s->facts, x, x_width, y) || facts_ordered(s->facts, y, y_width, x)) return true;
    }
    return false;
}

static bool commute(const Op *a, const Op *b) {
    return a->code == OP_ATOMIC && b->code == OP_ATOMIC && a->at.atomic == b->at.atomic &&
           a->at.atomic < ATOMIC_EXCHANGE && !result(a, 0)->uses.count && !result(b, 0)->uses.count;
}

static bool conflicts(Scheduler *s, Unordered earlier, const Op *b) {
    const Op *a = earlier.op;
    return operand(a, 0) == operand(b, 0) && (op_is(a, WRITES) || op_is(b, WRITES)) && !commute(a, b) &&
           !on_same_threads(earlier, b) && !are_apart(s, earlier, b);
}

static void add_unordered(Scheduler *s, Accesses *accesses, Unordered access) {
    VEC_EACH(known, accesses)
        if (known->op == access.op && known->loop == access.loop) return;
    if (accesses->count <= MAX_UNORDERED) VEC_PUSH(scratch(s), accesses, access);
}

static Accesses order_region(Scheduler *s, const Region *region, const Accesses *before, const Map *written) {
    Accesses open = {0};
    VEC_EACH(access, before) add_unordered(s, &open, *access);
    EACH_OP(op, region) {
        if (is_access(op) && set_has(written, operand(op, 0))) {
            bool needs_barrier = open.count > MAX_UNORDERED;
            VEC_EACH(access, &open) needs_barrier = needs_barrier || conflicts(s, *access, op);
            if (needs_barrier) {
                Builder b = builder_before(s->kernel, op);
                build_op(&b, OP_SYNC, 0, NULL)->at.global = true;
                open.count = 0;
            }
            add_unordered(s, &open, (Unordered){op, NULL});
        } else if (op->regions[0] && (op_effects(op) & (READS | WRITES))) {
            Accesses entering = {0};
            VEC_EACH(access, &open) add_unordered(s, &entering, *access);
            if (is_sequential_loop(op))
                EACH_OP_DEEP(inner, op->regions[0])
                    if (is_access(inner) && set_has(written, operand(inner, 0)))
                        add_unordered(s, &entering, (Unordered){inner, op});
            if (op->code == OP_IF) open.count = 0;
            for (int r = 0; r < op_table[op->code].regions; r++) {
                Accesses leaving = order_region(s, op->regions[r], &entering, written);
                VEC_EACH(access, &leaving) add_unordered(s, &open, *access);
            }
        }
    }
    return open;
}

// Needs: layouts. A tensor that is written belongs to one role.
void order_accesses(Scheduler *s, Op *grid) {
    Map written = tensors_written(s, grid);
    ir_find_uses(s->kernel, grid->regions[0]);
    EACH_OP(op, grid->regions[0])
        if (op->code == OP_ROLE) order_region(s, op->regions[0], &(Accesses){0}, &written);
}

// ---- Between grids

typedef struct GridOrder {
    Scheduler *s;
    Map written;
    Value *counter;
} GridOrder;

// What other blocks may still be doing.
enum { RUNS_GRID = 1, LOADS_SCALAR = 2 };

static unsigned activity_of(const GridOrder *order, const Op *op) {
    if (op->code == OP_GRID) return RUNS_GRID;
    unsigned activity = op->code == OP_LOAD && set_has(&order->written, operand(op, 0)) ? LOADS_SCALAR : 0;
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP(inner, op->regions[r]) activity |= activity_of(order, inner);
    return activity;
}

static unsigned order_kernel_region(GridOrder *order, const Region *region, unsigned open) {
    EACH_OP(op, region) {
        unsigned activity = activity_of(order, op);
        if (!activity) continue;
        if (op->code == OP_IF || op->code == OP_FOR) {
            unsigned entering = op->code == OP_FOR ? open | activity : open;
            if (op->code == OP_IF) open = 0;
            for (int r = 0; r < op_table[op->code].regions; r++)
                open |= order_kernel_region(order, op->regions[r], entering);
            continue;
        }
        if ((open & RUNS_GRID) || (open && activity == RUNS_GRID)) {
            if (!order->counter) order->counter = add_control_word(order->s, "barrier");
            Builder b = builder_before(order->s->kernel, op);
            build_op(&b, OP_GRID_SYNC, VALUES(order->counter));
            open = 0;
        }
        open |= activity;
    }
    return open;
}

void order_grids(Scheduler *s) {
    GridOrder order = {.s = s};
    EACH_OP_DEEP(op, s->kernel->body)
        if (op_is(op, WRITES)) set_add(s, &order.written, operand(op, 0));
    order_kernel_region(&order, s->kernel->body, 0);
    launch_of(s->kernel)->at.cooperative = order.counter;
}
