// Checks a `tile_wait` against the grid that signals its counters: that it expects just the signals that will
// come, and that the iterations which it leaves out cannot touch what the access after it does.
#include "schedule.h"

#include "heddle/structure.h"

enum { WHEN = 1, FIRST_RANGE = 2, RANGE_OPERANDS = 3, LOW = 0, HIGH = 1, COUNT = 2 };

static Value *range_operand(const Op *wait, int range, int which) {
    return operand(wait, FIRST_RANGE + RANGE_OPERANDS * range + which);
}

static bool implies(const Value *x, const Value *y) {
    const Op *both = defined_by(x, OP_AND);
    return x == y || (both && (operand(both, 0) == y || operand(both, 1) == y));
}

static bool is_trip_of(const Value *value, const Op *loop, int range) {
    const Op *trip = defined_by(value, OP_TRIP);
    return trip && trip->at.axis == range + 1 && parent_op(trip) == loop;
}

// The loop over iterations that holds the op, or NULL.
static const Op *iterations_around(const Op *op) {
    while ((op = enclosing(op, OP_FOR)) && !op->at.parallel) continue;
    return op;
}

// ---- The count

static const char *signal_fault(const Op *signal, const Op *wait) {
    const Op *loop = parent_op(signal), *grid = enclosing(signal, OP_GRID);
    if (!loop || loop != iterations_around(signal) || !enclosing(signal, OP_ROLE))
        return "a signal does not stand at the end of an iteration";
    for (const Op *op = signal->next; op->next; op = op->next)
        if (op_effects(op) && op->code != OP_TILE_SIGNAL && op->code != OP_COPY_WAIT)
            return "a signal does not stand at the end of an iteration";
    if (!implies(operand(wait, WHEN), operand(signal, WHEN))) return "a launch may wait and not signal";
    int next = WHEN + 1;
    for (int r = 0; r < wait->at.box.count; r++) {
        if (!wait->at.box.items[r]) continue;
        if (next >= signal->operands.count || !is_trip_of(operand(signal, next), loop, r) ||
            operand(signal, next + 1) != operand(grid, r))
            return "the signals and the wait number the counters differently";
        next += 2;
    }
    return next == signal->operands.count ? NULL : "the signals and the wait number the counters differently";
}

bool awaits_own_counter(const Op *wait, const Op *signal) {
    if (operand(wait, 0) != operand(signal, 0) || operand(wait, WHEN) != operand(signal, WHEN)) return false;
    for (int r = 0; r < wait->at.box.count; r++) {
        const Value *low = range_operand(wait, r, LOW);
        bool is_own = low == range_operand(wait, r, HIGH) && is_trip_of(low, parent_op(signal), r);
        if (wait->at.box.items[r] && (wait->at.box.items[r] != 1 || !is_own)) return false;
    }
    return true;
}

static const char *runs_fault(const Op *grid, const Op *wait, const Op *signal) {
    const Op *loop = loop_outside_grid(grid);
    bool is_fixed = !defined_inside(operand(signal, WHEN), loop ? loop : grid);
    for (int r = 0; r < wait->at.box.count; r++)
        is_fixed &= range_operand(wait, r, COUNT) == operand(grid, r) &&
                    !(loop && defined_inside(operand(grid, r), loop));
    return is_fixed ? NULL : "the wait miscounts the iterations of the grid that signals";
}

// ---- The tiles

// Takes out the terms that are known only inside `scope`, or all if that is NULL, and returns the least that
// they add up to.
static Wide take_least(Checker *checker, Sum *sum, const Op *scope) {
    Wide least = 0;
    int kept = 0;
    for (int i = 0; i < sum->count; i++) {
        Addend term = sum->terms[i];
        Facts facts = facts_of(checker->facts, term.value);
        if (scope && !is_tile(term.value) && !defined_inside(term.value, scope))
            sum->terms[kept++] = term;
        else
            least += (Wide)term.factor * (term.factor > 0 ? facts.min : facts.max);
    }
    sum->count = kept;
    return least;
}

// Two tiles meet only if each starts before the other ends. With `sign` 1, this shows that the earlier one
// ends before the later starts unless `trip * stride` reaches the wait's low bound; with -1, the same for the
// other end.
static bool bound_holds(Checker *checker, const Op *wait, int range, const Op *earlier, const Op *later,
                        int d, int sign) {
    const Op *grid = enclosing(earlier, OP_GRID), *loop = loop_outside_grid(grid);
    Sum gap = {0};
    sum_add_fully(checker->facts, &gap, access_index(earlier, d), -sign);
    if (gap.count > MAX_TERMS) return false;
    int i = 0;
    while (i < gap.count && !is_trip_of(gap.terms[i].value, iterations_around(earlier), range)) i++;
    if (i == gap.count || gap.terms[i].factor != -sign * (int64_t)wait->at.box.items[range]) return false;
    gap.terms[i] = gap.terms[--gap.count];
    Wide least = take_least(checker, &gap, loop ? loop : grid);
    sum_add_fully(checker->facts, &gap, access_index(later, d), sign);
    sum_add_fully(checker->facts, &gap, range_operand(wait, range, sign > 0 ? LOW : HIGH), -sign);
    if (gap.count > MAX_TERMS) return false;
    least += take_least(checker, &gap, NULL) + gap.constant;
    return least >= access_width(sign > 0 ? earlier : later, d) - 1;
}

static bool covers(Checker *checker, const Op *wait, const Op *earlier, const Op *later) {
    if (operand(earlier, 0) != operand(later, 0) || !access_is_plain(earlier) || !access_is_plain(later))
        return false;
    for (int r = 0; r < wait->at.box.count; r++) {
        bool is_bounded = !wait->at.box.items[r];
        for (int d = 0; d < access_rank(later) && !is_bounded; d++)
            is_bounded = bound_holds(checker, wait, r, earlier, later, d, 1) &&
                         bound_holds(checker, wait, r, earlier, later, d, -1);
        if (!is_bounded) return false;
    }
    return true;
}

// A producer's copy is over once all the roles that are not ahead have ended the iteration, since one of them
// waited for it.
static const char *release_fault(const Ops *signals, const Op *wait, const Op *earlier, const Op *later) {
    const Op *role = enclosing(earlier, OP_ROLE), *own = NULL;
    int others = 0;
    VEC_EACH(signal, signals)
        if (parent_op(*signal) == iterations_around(earlier)) own = *signal;
    EACH_OP(op, enclosing(earlier, OP_GRID)->regions[0])
        others += op->code == OP_ROLE && !op->at.ahead ? op->at.warps : 0;
    if (!own && (earlier->code != OP_COPY || !role || !role->at.ahead || others != wait->at.warps))
        return "no signal follows that";
    bool crosses = later->at.engine == ENGINE_TMA && earlier->at.engine != ENGINE_TMA;
    return !crosses || (own && own->at.global && wait->at.global)
               ? NULL
               : "the signal or the wait has no proxy fence";
}

const char *tile_wait_fault(Checker *checker, const Op *wait, const Op *earlier, const Op *later) {
    Ops signals = {0};
    VEC_EACH(op, &checker->signals)
        if (operand(*op, 0) == operand(wait, 0)) VEC_PUSH(&checker->arena, &signals, *op);
    const Op *grid = signals.count ? enclosing(signals.items[0], OP_GRID) : NULL;
    if (!grid || grid->operands.count != wait->at.box.count)
        return "no grid of such ranges signals these counters";
    int warps = 0;
    VEC_EACH(signal, &signals) {
        if (enclosing(*signal, OP_GRID) != grid) return "two grids signal these counters";
        const char *fault = signal_fault(*signal, wait);
        if (fault || (fault = runs_fault(grid, wait, *signal))) return fault;
        warps += enclosing(*signal, OP_ROLE)->at.warps;
    }
    if (warps != wait->at.warps) return "the wait miscounts the warps that signal";
    if (!earlier) return NULL;
    if (enclosing(earlier, OP_GRID) != grid) return "nothing waits for it";
    if (!covers(checker, wait, earlier, later))
        return "the wait leaves out an iteration that may touch this tile";
    return release_fault(&signals, wait, earlier, later);
}
