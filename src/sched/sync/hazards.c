// Keeps program order in global memory. Within one iteration of a grid, different threads may touch one
// element, so a barrier must stand between two accesses that can meet, if either writes.
// Needs: layouts, and roles that write no element which another touches.
#include "heddle/sched.h"

enum { MAX_UNORDERED = 64 }; // past this many, a barrier costs less than comparing them all

// An access that no barrier has followed yet.
typedef struct Unordered {
    const Op *op;
    const Op *loop; // the loop in an earlier trip of which it ran, or NULL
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
    if (a->at.adds && b->at.adds) return true;
    return a->code == OP_ATOMIC && b->code == OP_ATOMIC && a->at.atomic == b->at.atomic &&
           a->at.atomic < ATOMIC_EXCHANGE && !result(a, 0)->uses.count && !result(b, 0)->uses.count;
}

static bool conflicts(Scheduler *s, Unordered earlier, const Op *b) {
    const Op *a = earlier.op;
    if (access_owner(a) != access_owner(b) || !(op_is(a, WRITES) || op_is(b, WRITES)) || commute(a, b))
        return false;
    // Subscripts compare only under the same dimensions.
    return operand(a, 0) != operand(b, 0) || (!on_same_threads(earlier, b) && !are_apart(s, earlier, b));
}

static void add_unordered(Scheduler *s, Accesses *accesses, Unordered access) {
    VEC_EACH(known, accesses)
        if (known->op == access.op && known->loop == access.loop) return;
    if (accesses->count <= MAX_UNORDERED) VEC_PUSH(scratch(s), accesses, access);
}

static bool needs_order(const Op *op, const Map *written) {
    return is_access(op) && set_has(written, access_owner(op)) && !op->at.disjoint;
}

static void add_barrier(Scheduler *s, Op *before, Accesses *open) {
    Builder b = builder_before(s->kernel, before);
    build_op(&b, OP_SYNC, 0, NULL)->at.global = true;
    open->count = 0;
}

// One barrier before such a loop saves one in each trip.
static bool conflicts_inside(Scheduler *s, const Accesses *open, const Op *loop, const Map *written) {
    EACH_OP_DEEP(op, loop->regions[0])
        VEC_EACH(access, open)
            if (needs_order(op, written) && !ancestor_in(loop->regions[0], access->op) &&
                conflicts(s, *access, op))
                return true;
    return false;
}

static Accesses order_region(Scheduler *s, const Region *region, const Accesses *before, const Map *written) {
    Accesses open = {0};
    VEC_EACH(access, before) add_unordered(s, &open, *access);
    EACH_OP(op, region) {
        if (needs_order(op, written)) {
            bool needs_barrier = open.count > MAX_UNORDERED;
            VEC_EACH(access, &open) needs_barrier = needs_barrier || conflicts(s, *access, op);
            if (needs_barrier) add_barrier(s, op, &open);
            add_unordered(s, &open, (Unordered){op, NULL});
        } else if (op->regions[0] && (op_effects(op) & (READS | WRITES))) {
            if (is_sequential_loop(op) && conflicts_inside(s, &open, op, written)) add_barrier(s, op, &open);
            Accesses entering = {0};
            VEC_EACH(access, &open) add_unordered(s, &entering, *access);
            if (is_sequential_loop(op))
                EACH_OP_DEEP(inner, op->regions[0])
                    if (needs_order(inner, written)) add_unordered(s, &entering, (Unordered){inner, op});
            if (op->code == OP_IF) open.count = 0;
            for (int r = 0; r < op_table[op->code].regions; r++) {
                Accesses leaving = order_region(s, op->regions[r], &entering, written);
                VEC_EACH(access, &leaving) add_unordered(s, &open, *access);
            }
        }
    }
    return open;
}

void order_accesses(Scheduler *s, Op *grid) {
    Map written = tensors_written(scratch(s), grid);
    ir_find_uses(s->kernel, grid->regions[0]);
    EACH_OP(op, grid->regions[0])
        if (op->code == OP_ROLE) order_region(s, op->regions[0], &(Accesses){0}, &written);
}

// ---- Stores that need no order, found before pipelining copies them

static bool moves_on_in_each_trip(const Op *store) {
    for (const Op *loop = loop_around(store); loop; loop = loop_around(loop)) {
        bool moves_on = false;
        for (int d = 0; d < access_rank(store); d++)
            moves_on |= stride_in(access_index(store, d), loop) >= access_width(store, d);
        if (!moves_on) return false;
    }
    return true;
}

// A second consumer touches none of the first one's elements.
void mark_disjoint_stores(Scheduler *s, Op *grid) {
    Map first_access = {0};
    EACH_OP_DEEP(op, grid->regions[0]) {
        if (!is_access(op)) continue;
        int key[] = {access_owner(op)->id, op->at.consumer};
        Op *first = map_get(&first_access, key, sizeof key);
        if (first) first->at.disjoint = false;
        if (first) continue;
        map_put(scratch(s), &first_access, key, sizeof key, op);
        op->at.disjoint =
            op->code == OP_STORE && !access_gathers(op) && (op->at.adds || moves_on_in_each_trip(op));
    }
}
