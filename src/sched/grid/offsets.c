// Where a target's accesses have 32-bit offsets, has the fast entry ask that the tiles of its aligned
// tensors, and of those that share their rings, span less than 2 GiB. Leaves: the widest of each tensor's
// tiles in its {box}.
#include "heddle/sched.h"

// Whether a tile is put in shared memory, perhaps in the next trip.
static bool is_staged(const Value *tile) {
    VEC_EACH(use, &tile->uses) {
        const Op *loop = use->op->code == OP_YIELD ? parent_op(use->op) : use->op;
        const Value *next =
            loop->code == OP_FOR && use->operand ? loop_argument(loop, use->operand - 1) : tile;
        VEC_EACH(later, &next->uses)
            if (later->op->code == OP_PUT) return true;
    }
    return false;
}

void assume_short_offsets(Scheduler *s) {
    Map far = {0};
    bool is_fast = false;
    if (!s->target->bounded_accesses) return;
    EACH_OP(op, s->kernel->body) is_fast |= op->at.aligned;
    ir_find_uses(s->kernel, s->kernel->body);
    EACH_OP_DEEP(op, s->kernel->body) {
        if (!is_access(op) || op->code == OP_ATOMIC || op->at.adds || access_gathers(op)) continue;
        if (!access_tensor(op)->at.aligned && !(is_fast && op->code == OP_LOAD && is_staged(result(op, 0))))
            continue;
        IntList *box = &access_tensor(op)->at.box;
        Facts bytes = access_most_bytes(s->kernel, s->facts, op);
        if (bytes.min > INT32_MAX) set_add(s, &far, box); // No launch could meet the condition.
        if (bytes.max <= INT32_MAX) continue;
        box->count = access_rank(op);
        for (int d = 0; d < box->count; d++)
            if (op->at.axes.items[d] >= 0) box->items[d] = (int)max_of(box->items[d], access_width(op, d));
    }
    EACH_OP(op, s->kernel->body)
        if (set_has(&far, &op->at.box)) op->at.box = (IntList){0};
}
