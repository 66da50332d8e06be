// Finds the accesses of different grids, or of two runs of one, whose order matters. A written tensor
// overlaps no other argument, so two accesses can meet only in one tensor, or in its aliases.
#include "grids.h"

static bool reports(const Op *op) {
    return (op->code == OP_PRINT || op->code == OP_ASSERT) && op->at.text && enclosing(op, OP_GRID);
}

static void collect(Scheduler *s, Op *op, const Map *written, Ops *found) {
    if (reports(op) || (is_access(op) && (!written || set_has(written, access_owner(op)))))
        VEC_PUSH(scratch(s), found, op);
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP(inner, op->regions[r]) collect(s, inner, written, found);
}

Ops ordered_accesses(Scheduler *s, Op *op, const Map *written) {
    Ops found = {0};
    collect(s, op, written, &found);
    return found;
}

Op *outermost_loop(const Op *op) {
    Op *loop = NULL;
    for (Op *around = parent_op(op); around; around = parent_op(around))
        if (around->code == OP_FOR || around->code == OP_GRID) loop = around->code == OP_FOR ? around : NULL;
    return loop;
}

// Whether all that `a` touches lies before all that `b` does, along a dimension. A value that both use may
// differ between them if they stand in one loop, so then only its range counts.
static bool lies_before(Scheduler *s, const Op *a, const Op *b, int d) {
    const Value *start = access_index(a, d), *end = access_end(a, d), *other = access_index(b, d);
    bool stops_at_end = a->code == OP_STORE || a->code == OP_ATOMIC || a->at.exact >> d & 1;
    int64_t least = facts_of(s->facts, other).min;
    if (facts_of(s->facts, start).max <= (Wide)least - access_width(a, d)) return true;
    if (stops_at_end && facts_of(s->facts, end).max <= least) return true;
    if ((outermost_loop(a) && outermost_loop(a) == outermost_loop(b)) || is_tile(start) || is_tile(other))
        return false;
    return facts_ordered(s->facts, start, access_width(a, d), other) ||
           (stops_at_end && facts_ordered(s->facts, end, 0, other));
}

static bool adds_integers(const Op *op) {
    return op->at.adds && !is_by_tma(op) && element_is_integer(access_type(op).element);
}

bool may_meet(Scheduler *s, const Op *a, const Op *b) {
    if (!is_access(a) || !is_access(b)) return !is_access(a) && !is_access(b);
    if (access_owner(a) != access_owner(b) || (!op_is(a, WRITES) && !op_is(b, WRITES))) return false;
    if (adds_integers(a) && adds_integers(b)) return false;
    if (operand(a, 0) != operand(b, 0) || !access_is_plain(a) || !access_is_plain(b)) return true;
    for (int d = 0; d < access_rank(a); d++)
        if (lies_before(s, a, b, d) || lies_before(s, b, a, d)) return false;
    return true;
}

bool are_independent(Scheduler *s, Op *grid, Op *other) {
    Ops first = ordered_accesses(s, grid, NULL), second = ordered_accesses(s, other, NULL);
    VEC_EACH(a, &first)
        VEC_EACH(b, &second)
            if (may_meet(s, *a, *b)) return false;
    return true;
}
