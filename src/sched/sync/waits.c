// Counts how many younger products each `finish` may leave in flight, and merges finishes that an earlier one
// makes redundant. Products complete in order, so those in flight form a queue.
// Needs: expanded loops, with the product that each finish is for as its operand.
#include "heddle/sched.h"

typedef struct Flight {
    Scheduler *s;
    Values queue;  // the results of the products in flight, oldest first
    Op *last_wait; // in the region at hand, if no product has started since
} Flight;

static void rename_products(Flight *flight, Value *const *from, Value *const *to, int count) {
    VEC_EACH(product, &flight->queue) {
        int i = 0;
        while (i < count && from[i] != *product) i++;
        if (i < count) *product = to[i];
    }
}

static void count_pending(Flight *flight, Op *finish) {
    Values *queue = &flight->queue;
    Value *product = resolved(operand(finish, 0)), *landed = result(finish, 0);
    int older = queue->count;
    while (older && queue->items[older - 1] != product) older--;
    finish->operands.count = finish->results.count = 0;
    if (!older && flight->last_wait) {
        op_remove(finish);
    } else {
        finish->at.pending = queue->count - older;
        *queue = (Values){queue->items + older, queue->count - older, queue->capacity - older};
        flight->last_wait = finish;
    }
    if (!landed->uses.count) return;
    add_operand(flight->s->kernel, flight->last_wait, product);
    ir_replace(landed, add_result(flight->s->kernel, flight->last_wait, landed->type));
}

static void count_in_region(Flight *flight, const Region *region);

// The products that are in flight after a branch or a loop are those after its first region.
static void count_in_regions(Flight *flight, const Op *op) {
    bool is_loop = op->code == OP_FOR;
    Values before = flight->queue;
    for (int r = op_table[op->code].regions; r--;) {
        const Region *region = op->regions[r];
        flight->queue = (Values){0};
        VEC_EACH(product, &before) VEC_PUSH(scratch(flight->s), &flight->queue, *product);
        if (is_loop)
            rename_products(flight, loop_initial(op, 0), region->arguments.items + 1, op->results.count);
        count_in_region(flight, region);
        rename_products(flight, region->last->operands.items + is_loop, op->results.items, op->results.count);
    }
}

static void count_in_region(Flight *flight, const Region *region) {
    flight->last_wait = NULL;
    EACH_OP(op, region) {
        if (op->code == OP_ISSUE && op->at.asynchronous) {
            VEC_PUSH(scratch(flight->s), &flight->queue, result(op, 0));
            flight->last_wait = NULL;
        } else if (op->code == OP_FINISH && op->operands.count) {
            count_pending(flight, op);
        } else if (contains(op, OP_FINISH)) {
            count_in_regions(flight, op);
        }
    }
    flight->last_wait = NULL;
}

void count_pending_products(Scheduler *s, Op *grid) {
    ir_find_uses(s->kernel, grid->regions[0]);
    count_in_region(&(Flight){.s = s}, grid->regions[0]);
}
