// Lets an iteration wait for just the iterations of an earlier grid that it meets. Take
//
//     grid m in tiles(M, 128), n in tiles(N, 64) { T[m, n] = ... }        grid r in tiles(M, 32) { ... T[r +
//     1, :] ... }
//
// Trip t of `m` touches the rows from 128 t to 128 t + 127, so `m` is a *key*: it gets a counter for each
// trip, to which the iterations add as they end. The reader may compute its row x in any way, and waits for
// each t with x - 127 <= 128 t <= x + 31. It meets every trip of `n`, which only multiplies the count.
//
// A signal costs a fence, and a wait a trip to L2. That pays only while a block has few iterations, so a
// launch with more waits for the whole grid instead.
#include "grids.h"

enum {
    MAX_COUNTERS = 4096,
    MAX_AWAITED = 64,     // trips of one key, for one access
    MAX_WAITS = 12,       // in one grid's code
    MAX_COUNT_DEPTH = 8,  // of the ops that compute a range's count
    MAX_ADDENDS = 4,      // of a bound
    MAX_STRIDE = 1 << 17, // of any value in an index
};

static const int64_t farthest = (int64_t)1 << 33;

// Positions along a dimension: from `base + low` to `base + high`.
typedef struct Interval {
    Sum base;
    int64_t low, high;
} Interval;

// The trips t of a key that an access meets: those with `t * stride` in the interval.
typedef struct Reach {
    int stride; // 0 if it may meet any
    Interval interval;
} Reach;

typedef struct Wait {
    Op *place;
    const Op *access;
    Reach reaches[MAX_RANK]; // by range
    bool crosses_proxies;
} Wait;

struct Counting {
    Activity *source, *waiter;
    Op *scope;     // the source's counts are known before this
    unsigned keys; // a bit for each range
    VEC(Wait) waits;
    Value *counters, *when;
};

// ---- Intervals

static bool same_base(const Sum *x, const Sum *y) {
    int matched = 0;
    for (int i = 0; i < x->count; i++)
        for (int j = 0; j < y->count; j++)
            matched += x->terms[i].value == y->terms[j].value && x->terms[i].factor == y->terms[j].factor;
    return x->count == y->count && matched == x->count;
}

static void widen(Interval *interval, const Interval *other) {
    interval->low = min_of(interval->low, other->low);
    interval->high = max_of(interval->high, other->high);
}

// What an access touches along a dimension, but for the multiples of `trip`, whose factor goes to `stride`.
// The base takes the scalars that are known before `scope`, and the other values count with their whole
// ranges.
static bool find_interval(Scheduler *s, const Op *access, int d, const Op *scope, const Value *trip,
                          int *stride, Interval *out) {
    Sum sum = {0};
    sum_add_fully(s->facts, &sum, access_index(access, d), 1);
    if (sum.count > MAX_ADDENDS) return false;
    Wide low = sum.constant, high = sum.constant + access_width(access, d) - 1;
    *out = (Interval){0};
    for (const Addend *term = sum.terms; term < sum.terms + sum.count; term++) {
        Facts facts = facts_of(s->facts, term->value);
        if (max_of(term->factor, -term->factor) > MAX_STRIDE || facts.min < -farthest || facts.max > farthest)
            return false;
        if (term->value == trip) {
            *stride = (int)term->factor;
        } else if (!is_tile(term->value) && !defined_inside(term->value, scope)) {
            out->base.terms[out->base.count++] = *term;
        } else {
            low += (Wide)term->factor * (term->factor > 0 ? facts.min : facts.max);
            high += (Wide)term->factor * (term->factor > 0 ? facts.max : facts.min);
        }
    }
    out->low = (int64_t)low;
    out->high = (int64_t)high;
    return low > -farthest && high < farthest;
}

// ---- The grid that signals

Op *iteration_loop(const Op *role) {
    Op *found = NULL;
    EACH_OP_DEEP(op, role->regions[0]) {
        if (op->code != OP_FOR || !op->at.parallel) continue;
        if (found) return NULL;
        found = op;
    }
    return found;
}

static Value *trip_in(const Op *role, int range) {
    const Op *loop = iteration_loop(role);
    if (!loop) return NULL;
    EACH_OP(op, loop->regions[0])
        if (op->code == OP_TRIP && op->at.axis == range + 1) return result(op, 0);
    return NULL;
}

// Whether a scalar can be worked out before `scope`. With `moves`, it then is.
static bool can_precede(const Value *value, Op *scope, int depth, bool moves) {
    if (!defined_inside(value, scope)) return true;
    Op *op = value->op;
    if (!op || !depth || !(op_is(op, ELEMENTWISE) || op->code == OP_CONST)) return false;
    bool divides = op->code == OP_DIV || op->code == OP_MOD || op->code == OP_CDIV;
    if (divides && !defined_by(operand(op, 1), OP_CONST)) return false;
    VEC_EACH(x, &op->operands)
        if (!can_precede(*x, scope, depth - 1, moves)) return false;
    if (moves) op_move_before(op, scope);
    return true;
}

// What stays the same in all runs of the source, and is seen by the waiter, is known before this op.
static Op *all_runs(const Counting *c) {
    Op *loop = outermost_loop(c->source->op), *scope = loop ? loop : c->source->op;
    while (!ancestor_in(scope->parent, c->waiter->op)) scope = parent_op(scope);
    return scope;
}

// Moves the counts of a grid's ranges out of the loops and branches around it, as far as they can go. Returns
// the outermost op that they then precede.
static Op *hoist_counts(Op *grid) {
    Op *scope = grid;
    for (Op *around = parent_op(grid); around; scope = around, around = parent_op(around)) {
        VEC_EACH(count, &grid->operands)
            if (!can_precede(*count, around, MAX_COUNT_DEPTH, false)) return scope;
        VEC_EACH(count, &grid->operands) can_precede(*count, around, MAX_COUNT_DEPTH, true);
    }
    return scope;
}

static const char *why_uncountable(const Counting *c) {
    const Activity *source = c->source;
    if (source->op->code != OP_GRID) return "every block loads there what this grid stores";
    bool is_regular = source->op->operands.count && source->has_roles && c->waiter->has_roles &&
                      ancestor_in(c->scope->parent, all_runs(c));
    return is_regular ? NULL : "its ranges depend on each other, or are not the same wherever it has run";
}

// Whether an access is over when the iteration's signals are. A producer's copies are, since their readers
// wait for them.
static bool ends_with_iteration(const Op *access, const Op *later) {
    const Op *role = enclosing(access, OP_ROLE), *loop = iteration_loop(role);
    if (!loop || !ancestor_in(loop->regions[0], access)) return false;
    return signals_iterations(role) || (access->code == OP_COPY && (is_by_tma(access) || !is_by_tma(later)));
}

// ---- The grid that waits

// A wait stands outside the iteration's loops, where each trip would pay for it.
static Op *place_of_wait(Op *access) {
    Op *place = access;
    for (Op *around = parent_op(access); around->code != OP_ROLE && !around->at.parallel;
         around = parent_op(around))
        if (around->code != OP_IF) place = around;
    return place;
}

// `follows` is set if the earlier access moves with the range at all.
static Reach find_reach(Scheduler *s, const Counting *c, int range, const Op *earlier, const Wait *wait,
                        bool *follows) {
    const Value *trip = trip_in(enclosing(earlier, OP_ROLE), range);
    int64_t trips = facts_of(s->facts, operand(c->source->op, range)).max;
    for (int d = 0; trip && d < access_rank(earlier); d++) {
        Reach reach = {0};
        Interval theirs, *own = &reach.interval;
        if (!find_interval(s, earlier, d, all_runs(c), trip, &reach.stride, &theirs) || reach.stride <= 0)
            continue;
        if (theirs.high - theirs.low >= (int64_t)MAX_AWAITED * reach.stride) continue;
        *follows = true;
        Sum terms = {0};
        sum_add_fully(s->facts, &terms, access_index(wait->access, d), 1);
        if (terms.count + theirs.base.count > MAX_ADDENDS ||
            !find_interval(s, wait->access, d, wait->place, NULL, NULL, own))
            continue;
        for (const Addend *term = theirs.base.terms; term < theirs.base.terms + theirs.base.count; term++)
            sum_add(s->facts, &own->base, term->value, -term->factor);
        bool takes_all =
            own->high - own->low >= min_of(trips, MAX_AWAITED) * reach.stride - reach.stride / 2 - 1;
        own->low -= theirs.high;
        own->high -= theirs.low;
        if (!takes_all) return reach;
    }
    return (Reach){0};
}

static bool is_near(const Reach *x, const Reach *y) {
    return x->stride == y->stride && same_base(&x->interval.base, &y->interval.base) &&
           max_of(x->interval.low, y->interval.low) - min_of(x->interval.high, y->interval.high) <= x->stride;
}

// Widens an earlier wait that every path to this one passes, if their tiles are neighbours.
static bool merge(Counting *c, Wait *into, const Wait *wait) {
    if (!ancestor_in(into->place->parent, wait->place)) return false;
    for (int r = 0; r < MAX_RANK; r++)
        if (c->keys >> r & 1 && !is_near(&into->reaches[r], &wait->reaches[r])) return false;
    for (int r = 0; r < MAX_RANK; r++) widen(&into->reaches[r].interval, &wait->reaches[r].interval);
    into->crosses_proxies |= wait->crosses_proxies;
    return true;
}

static void merge_waits(Counting *c) {
    int kept = 0;
    VEC_EACH(wait, &c->waits) {
        int i = 0;
        while (i < kept && !merge(c, &c->waits.items[i], wait)) i++;
        if (i == kept) c->waits.items[kept++] = *wait;
    }
    c->waits.count = kept;
}

// Adds a wait for one pair of accesses, and keeps only the keys that suit it. Returns why none is left, or
// NULL.
static const char *add_wait(Scheduler *s, Counting *c, const Op *earlier, Op *access) {
    if (!is_access(access)) return "both print or assert";
    const char *name = tensor_name(s->kernel, access);
    if (operand(earlier, 0) != operand(access, 0))
        return arena_printf(scratch(s), "they see '%s' in different shapes", name);
    if (!access_is_plain(earlier) || !access_is_plain(access))
        return arena_printf(
            scratch(s), "the tiles of '%s' that an iteration touches do not follow from its indices", name);
    if (!ends_with_iteration(earlier, access))
        return arena_printf(scratch(s), "an iteration's accesses to '%s' may outlast it", name);
    Wait wait = {place_of_wait(access), access, .crosses_proxies = is_by_tma(access) && !is_by_tma(earlier)};
    bool follows = false;
    for (int r = 0; r < c->source->op->operands.count; r++) {
        wait.reaches[r] = find_reach(s, c, r, earlier, &wait, &follows);
        if (!wait.reaches[r].stride) c->keys &= ~(1U << r);
    }
    VEC_PUSH(scratch(s), &c->waits, wait);
    if (c->keys) return NULL;
    return arena_printf(
        scratch(s),
        follows ? "an iteration here may touch the tiles of '%s' of any iteration there"
                : "the tiles of '%s' that an iteration touches there do not follow from its indices",
        name);
}

Counting *plan_counting(Scheduler *s, Activity *source, Activity *waiter, const char **why) {
    Counting *c = NEW(scratch(s), Counting);
    *c = (Counting){source, waiter, .scope = source->op->code == OP_GRID ? hoist_counts(source->op) : NULL};
    if ((*why = why_uncountable(c))) return NULL;
    c->keys = (1U << source->op->operands.count) - 1;
    EACH_OP(role, source->op->regions[0])
        for (int r = 0; signals_iterations(role) && r < source->op->operands.count; r++)
            if (!trip_in(role, r)) c->keys &= ~(1U << r);
    VEC_EACH(access, &waiter->accesses)
        VEC_EACH(earlier, &source->accesses)
            if (may_meet(s, *earlier, *access) && (*why = add_wait(s, c, *earlier, *access))) return NULL;
    merge_waits(c);
    *why = "an iteration here touches its tiles in too many places";
    return c->waits.count <= MAX_WAITS ? c : NULL;
}

// ---- Building

static Value *build_has_few_iterations(Builder *b, const Op *grid) {
    int rounds = SHORT_ROUNDS, cluster = (int)max_of(launch_of(b->kernel)->at.cluster, 1);
    EACH_OP_DEEP(op, grid->regions[0])
        if (is_sequential_loop(op)) rounds = LONG_ROUNDS;
    Value *iterations = build_int(b, U32, 1);
    VEC_EACH(count, &grid->operands) {
        Value *trips = build_with_int(b, OP_MIN, build_cast(b, *count, U32), MAX_COUNTERS + 1);
        iterations = build_binary(b, OP_MUL, iterations, build_with_int(b, OP_MAX, trips, 1));
        iterations = build_with_int(b, OP_MIN, iterations, MAX_COUNTERS + 1);
    }
    Value *clusters = build_cast(b, build_value(b, OP_CLUSTER_COUNT, scalar_type(I32), 0, NULL), U32);
    Value *most = build_with_int(b, OP_MUL, clusters, (int64_t)rounds * cluster);
    return build_binary(b, OP_LE, iterations, build_with_int(b, OP_MIN, most, MAX_COUNTERS));
}

// A block that only pads its cluster would signal its partner's iteration again.
static Value *build_signals_condition(Scheduler *s, const Counting *c) {
    Builder b = builder_before(s->kernel, c->scope);
    const Op *grid = c->source->op;
    Value *when = build_has_few_iterations(&b, grid);
    if (!grid->at.axis) return when;
    Value *odd =
        build_with_int(&b, OP_MOD, build_cast(&b, operand(grid, grid->at.axis - 1), U32), grid->at.cluster);
    return build_binary(&b, OP_AND, when, build_with_int(&b, OP_EQ, odd, 0));
}

// The wait's operands for each range are still to be added.
static Op *build_wait_on(Builder *b, const Counting *c, Value *when) {
    const Op *grid = c->source->op;
    Op *wait = build_op(b, OP_TILE_WAIT, VALUES(c->counters, when));
    wait->at = (Attributes){.box.count = grid->operands.count, .number = grid->at.number + 1};
    EACH_OP(role, grid->regions[0]) wait->at.warps += signals_iterations(role) ? role->at.warps : 0;
    return wait;
}

// A counter cannot tell the runs of a grid apart. So unless the grid has waited for all of its last run, an
// iteration waits for that run's share of its own counter before it adds to it.
static void await_own_counter(Scheduler *s, const Counting *c, const Op *role) {
    const Op *grid = c->source->op;
    Op *place = iteration_loop(role)->regions[0]->last;
    while (place->previous->code == OP_TILE_SIGNAL || place->previous->code == OP_COPY_WAIT)
        place = place->previous;
    Builder b = builder_before(s->kernel, place);
    b.loc = grid->loc;
    Op *wait = build_wait_on(&b, c, c->when);
    for (int r = 0; r < grid->operands.count; r++) {
        wait->at.box.items[r] = (int)(c->keys >> r & 1);
        for (int bound = 0; bound < 2; bound++)
            add_operand(s->kernel, wait, c->keys >> r & 1 ? trip_in(role, r) : operand(grid, r));
        add_operand(s->kernel, wait, operand(grid, r));
    }
}

static void build_signals(Scheduler *s, Counting *c) {
    const Op *grid = c->source->op;
    VEC_EACH(built, &c->source->countings) {
        c->when = (*built)->when;
        if ((*built)->keys == c->keys) c->counters = (*built)->counters;
    }
    if (c->counters) return;
    if (!c->when) c->when = build_signals_condition(s, c);
    int64_t size = 1;
    for (int r = 0; r < grid->operands.count; r++) {
        Facts trips = facts_of(s->facts, operand(grid, r));
        if (c->keys >> r & 1)
            size = min_of(size * (trips.min < 0 ? MAX_COUNTERS : min_of(max_of(trips.max, 1), MAX_COUNTERS)),
                          MAX_COUNTERS);
    }
    Builder b = builder_before(s->kernel, s->kernel->body->first);
    c->counters = add_workspace_tensor(&b, "counters", PARAM_CONTROL, U32, VALUES(build_int(&b, I32, size)));
    VEC_PUSH(scratch(s), &c->source->countings, c);
    EACH_OP(role, grid->regions[0]) {
        if (!signals_iterations(role)) continue;
        if (c->source->overlaps_itself) await_own_counter(s, c, role);
        b = builder_before(s->kernel, iteration_loop(role)->regions[0]->last);
        b.loc = grid->loc;
        if (contains(role, OP_COPY_GROUP))
            build_op(&b, OP_COPY_WAIT, 0, NULL); // A `break` leaves some in flight.
        Op *signal = build_op(&b, OP_TILE_SIGNAL, VALUES(c->counters, c->when));
        signal->at.global = c->source->owes_fence;
        for (int r = 0; r < grid->operands.count; r++) {
            if (!(c->keys >> r & 1)) continue;
            add_operand(s->kernel, signal, trip_in(role, r));
            add_operand(s->kernel, signal, operand(grid, r));
        }
    }
}

static Value *build_base(Builder *b, const Sum *base) {
    Value *sum = build_int(b, I64, (int64_t)base->constant);
    for (const Addend *term = base->terms; term < base->terms + base->count; term++)
        sum = build_binary(b, OP_ADD, sum,
                           build_with_int(b, OP_MUL, build_cast(b, (Value *)term->value, I64), term->factor));
    return sum;
}

static void build_tile_wait(Scheduler *s, const Counting *c, const Wait *wait, Value *when) {
    const Op *grid = c->source->op;
    Builder b = builder_before(s->kernel, wait->place);
    b.loc = wait->access->loc;
    Op *op = build_wait_on(&b, c, when);
    op->at.text = tensor_name(s->kernel, wait->access);
    op->at.global = wait->crosses_proxies;
    b.before = op;
    for (int r = 0; r < grid->operands.count; r++) {
        Reach reach = c->keys >> r & 1 ? wait->reaches[r] : (Reach){0};
        Value *base = build_base(&b, &reach.interval.base);
        op->at.box.items[r] = reach.stride;
        add_operand(s->kernel, op, build_with_int(&b, OP_ADD, base, reach.interval.low));
        add_operand(s->kernel, op, build_with_int(&b, OP_ADD, base, reach.interval.high));
        add_operand(s->kernel, op, operand(grid, r));
    }
}

Value *build_counting(Scheduler *s, Counting *c) {
    build_signals(s, c);
    Builder b = builder_before(s->kernel, c->waiter->op);
    Value *when = c->when;
    if (c->waiter->op->operands.count && c->waiter != c->source)
        when = build_binary(&b, OP_AND, when, build_has_few_iterations(&b, c->waiter->op));
    VEC_EACH(wait, &c->waits) build_tile_wait(s, c, wait, when);
    return when;
}
