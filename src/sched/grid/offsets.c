// Where a target's accesses have 32-bit offsets, has the fast entry ask that the tiles of its aligned tensors
// span less than 2 GiB. Leaves: the widest of each tensor's tiles in its {box}.
#include "heddle/sched.h"

void assume_short_offsets(Scheduler *s) {
    Map far = {0};
    if (!s->target->bounded_accesses) return;
    EACH_OP_DEEP(op, s->kernel->body) {
        if (!is_access(op) || op->code == OP_ATOMIC || op->at.adds || access_gathers(op) ||
            !access_tensor(op)->at.aligned)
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
