// Tells each access how many iterations are likely to touch the same tile, so that all but one find it in L2.
#include "reuse.h"

#include "heddle/costs.h"

enum { LIKELY_DIVISOR = 4 }; // as of the query heads that share a key head

typedef struct Walk {
    Scheduler *s;
    const Op *range;
    Map follows, seen;
    Values pending;
} Walk;

static bool is_that_value(const Value *value, const void *data) {
    return value == data;
}

// An end or a mask only cuts a tile short.
static void visit_operands(Walk *w, const Op *op) {
    int count = is_access(op) ? 2 * access_rank(op) : op->code == OP_MASK ? 1 : op->operands.count;
    for (int i = is_access(op); i < count; i += 1 + is_access(op))
        if (set_has(&w->follows, operand(op, i)) && set_add(w->s, &w->seen, operand(op, i)))
            VEC_PUSH(scratch(w->s), &w->pending, operand(op, i));
}

// How many of the range's `trips` give the access the same position.
static int64_t trips_alike(Walk *w, const Op *access, int64_t trips) {
    w->seen = (Map){0};
    w->pending.count = 0;
    for (visit_operands(w, access); w->pending.count;) {
        const Op *op = w->pending.items[--w->pending.count]->op;
        int64_t divisor = LIKELY_DIVISOR;
        if (!op || op->regions[0]) return 1;
        if (op->code == OP_DIV && operand(op, 0) == loop_trip(w->range)) {
            constant_int(operand(op, 1), &divisor);
            trips = min_of(trips, max_of(divisor, 1));
        } else if (op->code != OP_SPAN_END) {
            visit_operands(w, op);
        }
    }
    return trips;
}

// A loop's copy streams its tensor if nothing else in the kernel touches that, and no tile comes twice.
static bool streams(const Op *copy) {
    const Op *loop = loop_around(copy);
    if (copy->code != OP_COPY || copy->at.engine != ENGINE_TMA || copy->at.sharers || !loop ||
        loop_around(loop) || parent_op(enclosing(copy, OP_GRID)))
        return false;
    EACH_OP_DEEP(op, access_tensor(copy)->parent)
        if (is_access(op) && access_owner(op) == access_owner(copy) && loop_around(op) != loop) return false;
    return true;
}

void count_sharers(Scheduler *s, const Op *grid, const Ops *ranges) {
    Guesses guesses = guess_values(s->kernel);
    VEC_EACH(range, ranges) {
        const Guess *count = guess_of(&guesses, operand(*range, 0));
        int64_t trips = count->known ? min_of(count->number, LIKELY_SIZE) : LIKELY_TRIPS;
        Walk w = {s, *range, .follows = dependent_values(s, grid, is_that_value, loop_trip(*range))};
        EACH_OP_DEEP(op, (*range)->regions[0]) {
            if (!is_access(op)) continue;
            int64_t sharers = max_of(op->at.sharers, 1) * trips_alike(&w, op, trips);
            op->at.sharers = sharers > 1 ? (int)min_of(sharers, LIKELY_SIZE) : 0;
        }
    }
    EACH_OP_DEEP(op, grid->regions[0]) op->at.once = streams(op);
}
