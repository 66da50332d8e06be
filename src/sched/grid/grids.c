// Keeps program order from one grid to the next, with a barrier over the whole launch. Such a barrier also
// separates a grid from a scalar load, outside the grids, of a tensor that the kernel writes.
// Needs: a launch. Leaves: the launch cooperative, if there is such a barrier.
#include "heddle/sched.h"

typedef struct GridOrder {
    Scheduler *s;
    Map written;
    Value *counter;
} GridOrder;

// What other blocks may still be doing.
enum { RUNS_GRID = 1, LOADS_SCALAR = 2 };

static unsigned activity_of(const GridOrder *order, const Op *op) {
    if (op->code == OP_GRID) return RUNS_GRID;
    unsigned activity = op->code == OP_LOAD && set_has(&order->written, access_owner(op)) ? LOADS_SCALAR : 0;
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
            if (!order->counter) order->counter = add_control_word(order->s->kernel, "barrier");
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
        if (op_is(op, WRITES)) set_add(s, &order.written, access_owner(op));
    order_kernel_region(&order, s->kernel->body, 0);
    launch_of(s->kernel)->at.cooperative = order.counter;
}
