// Checks that no access to global memory can overtake one of an earlier grid, or of the code between grids,
// that it may meet. The walk carries the accesses that some block may not have finished, each with the fewest
// arrivals that this block has made since. A wait that leaves fewer arrivals than that pending retires the
// access.
#include "schedule.h"

#include "heddle/structure.h"

#include <string.h>

enum { RETIRED = UINT8_MAX, NO_WAIT = ARRIVAL_WORDS };

typedef struct Progress {
    uint8_t *arrivals; // since each access
    bool *unfenced;    // an access by threads that an arrival has published with no proxy fence
    bool *fenceable;   // one that has had neither yet
    int incomplete;    // the block's arrivals that others may not have matched
} Progress;

typedef struct Walk {
    Checker *checker;
    Ops accesses; // to the tensors that the kernel writes
    Map numbers, at_loop;
    bool grew;
} Walk;

// What a role has waited for on every path to a point.
typedef struct Awaited {
    const struct Awaited *before;
    const Op *op; // a wait or a fence
} Awaited;

const Op *loop_outside_grid(const Op *op) {
    const Op *grid = op->code == OP_GRID ? op : enclosing(op, OP_GRID), *loop = NULL;
    for (op = grid ? grid : op; (op = enclosing(op, OP_FOR));) loop = op;
    return loop;
}

// ---- Which accesses meet

static bool ends_before(Checker *checker, const Op *a, const Op *b, int d, bool same_values) {
    const Value *first = access_index(a, d), *end = access_end(a, d), *next = access_index(b, d);
    bool is_clipped = op_is(a, WRITES) || a->at.exact >> d & 1;
    Wide past = (Wide)facts_of(checker->facts, first).max + access_width(a, d);
    if (is_clipped && facts_of(checker->facts, end).max < past) past = facts_of(checker->facts, end).max;
    if (past <= facts_of(checker->facts, next).min) return true;
    if (!same_values || is_tile(first) || is_tile(next)) return false;
    return facts_ordered(checker->facts, first, access_width(a, d), next) ||
           (is_clipped && facts_ordered(checker->facts, end, 0, next));
}

static bool conflict(Checker *checker, const Op *a, const Op *b) {
    if (access_owner(a) != access_owner(b) || !(op_is(a, WRITES) || op_is(b, WRITES))) return false;
    if (a->at.adds && b->at.adds && a->at.engine == ENGINE_THREADS && b->at.engine == ENGINE_THREADS &&
        element_is_integer(access_type(a).element))
        return false;
    bool same_values = !loop_outside_grid(a) || loop_outside_grid(a) != loop_outside_grid(b);
    if (operand(a, 0) != operand(b, 0) || !access_is_plain(a) || !access_is_plain(b)) return true;
    for (int d = 0; d < access_rank(a); d++)
        if (ends_before(checker, a, b, d, same_values) || ends_before(checker, b, a, d, same_values))
            return false;
    return true;
}

// ---- Progress

static Progress new_progress(Walk *w) {
    Arena *arena = &w->checker->arena;
    int count = w->accesses.count + 1;
    Progress p = {NEW_ARRAY(arena, uint8_t, count), NEW_ARRAY(arena, bool, count),
                  NEW_ARRAY(arena, bool, count), 0};
    memset(p.arrivals, RETIRED, (size_t)count);
    return p;
}

// Makes `into` hold on the other's paths too. Returns whether it changed.
static bool merge(const Walk *w, Progress *into, const Progress *other) {
    bool changed = other->incomplete > into->incomplete;
    into->incomplete = (int)max_of(into->incomplete, other->incomplete);
    for (int i = 0; i < w->accesses.count; i++) {
        changed |= other->arrivals[i] < into->arrivals[i] || other->unfenced[i] > into->unfenced[i] ||
                   other->fenceable[i] > into->fenceable[i];
        into->arrivals[i] = (uint8_t)min_of(into->arrivals[i], other->arrivals[i]);
        into->unfenced[i] |= other->unfenced[i];
        into->fenceable[i] |= other->fenceable[i];
    }
    return changed;
}

static Progress duplicate(Walk *w, const Progress *p) {
    Progress copy = new_progress(w);
    merge(w, &copy, p);
    return copy;
}

static void retire(const Walk *w, Progress *p, int pending) {
    p->incomplete = (int)min_of(p->incomplete, pending);
    for (int i = 0; i < w->accesses.count; i++)
        if (p->arrivals[i] > pending) p->arrivals[i] = RETIRED;
}

static void arrive(Walk *w, Progress *p, const Op *op) {
    if (p->incomplete >= ARRIVAL_WORDS)
        schedule_fault(w->checker, op,
                       "this arrival may be counted with an earlier one that is not complete");
    p->incomplete = (int)min_of(p->incomplete + 1, ARRIVAL_WORDS);
    for (int i = 0; i < w->accesses.count; i++) {
        p->arrivals[i] += p->arrivals[i] < ARRIVAL_WORDS;
        p->unfenced[i] |= p->fenceable[i];
        p->fenceable[i] = false;
    }
}

static void start_accesses(Walk *w, Progress *p, const Op *op) {
    const int *i = map_get_pointer(&w->numbers, op);
    if (i) p->arrivals[*i] = 0;
    if (i) p->fenceable[*i] = op->at.engine != ENGINE_TMA;
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP(inner, op->regions[r]) start_accesses(w, p, inner);
}

// ---- Within a role

// The fewest arrivals that the waits leave pending, in a launch in which `is_false` is; that may be NULL.
static int least_pending(const Awaited *awaited, const Value *is_false) {
    int pending = NO_WAIT;
    for (; awaited; awaited = awaited->before) {
        const Op *op = awaited->op;
        if (op->code == OP_GRID_WAIT && (op->operands.count < 2 || operand(op, 1) == is_false))
            pending = (int)min_of(pending, op->at.pending);
    }
    return pending;
}

static bool has_fenced_last(const Awaited *awaited) {
    while (awaited && awaited->op->code == OP_TILE_WAIT) awaited = awaited->before;
    return awaited && awaited->op->code == OP_PROXY_FENCE;
}

static const char *order_fault(Walk *w, const Op *earlier, int arrivals, const Op *later,
                               const Awaited *awaited) {
    const char *fault = "nothing waits for it";
    if (arrivals > least_pending(awaited, NULL)) return NULL;
    for (const Awaited *it = awaited; it && fault; it = it->before) {
        if (it->op->code != OP_TILE_WAIT) continue;
        const char *why = tile_wait_fault(w->checker, it->op, earlier, later);
        if (!why && arrivals <= least_pending(awaited, operand(it->op, 1)))
            why = "nothing waits for it in a launch that does not count";
        fault = why;
    }
    return fault;
}

static void check_access(Walk *w, const Progress *p, const Op *op, const Awaited *awaited) {
    for (int i = 0; i < w->accesses.count; i++) {
        const Op *earlier = w->accesses.items[i];
        bool matters = p->arrivals[i] != RETIRED || (p->unfenced[i] && op->at.engine == ENGINE_TMA);
        if (!matters || !conflict(w->checker, earlier, op)) continue;
        const char *fault =
            p->arrivals[i] == RETIRED ? NULL : order_fault(w, earlier, p->arrivals[i], op, awaited);
        bool crosses = op->at.engine == ENGINE_TMA && earlier->at.engine != ENGINE_TMA;
        if (!fault && crosses && p->unfenced[i]) fault = "no proxy fence follows that";
        if (!fault && crosses && p->arrivals[i] != RETIRED && !has_fenced_last(awaited))
            fault = "no proxy fence follows the wait";
        if (fault)
            schedule_fault(w->checker, op, "this may overtake %s: %s", schedule_noun(w->checker, earlier),
                           fault);
    }
}

static void check_signal(Walk *w, const Progress *p, const Op *signal, const Awaited *awaited) {
    for (const Awaited *it = awaited; it; it = it->before)
        if (it->op->code == OP_TILE_WAIT && awaits_own_counter(it->op, signal)) return;
    for (int i = 0; i < w->accesses.count; i++)
        if (p->arrivals[i] <= least_pending(awaited, NULL) &&
            enclosing(w->accesses.items[i], OP_GRID) == enclosing(signal, OP_GRID))
            schedule_fault(w->checker, signal, "this may be counted with the grid's previous run");
}

static bool is_sound_wait(Walk *w, const Op *op) {
    if (!w->checker->launch || !w->checker->launch->at.cooperative)
        return schedule_fault(w->checker, op, "deadlock: this waits for blocks that may not be resident");
    int most = ARRIVAL_WORDS - 1;
    return (op->at.pending >= 0 && op->at.pending <= most) ||
           schedule_fault(w->checker, op, "this can leave 0 to %d pending", most);
}

// A wait for tiles that their grid never signals would hang, even if no access needs it.
static const Awaited *check_op(Walk *w, const Progress *p, const Op *op, const Awaited *awaited) {
    bool waits = op->code == OP_GRID_WAIT || op->code == OP_TILE_WAIT;
    if (op->code == OP_GRID_ARRIVE)
        schedule_fault(w->checker, op, "every warp of every block must come to this");
    if (op->code == OP_TILE_SIGNAL) check_signal(w, p, op, awaited);
    if (map_get_pointer(&w->numbers, op)) check_access(w, p, op, awaited);
    const char *fault = op->code == OP_TILE_WAIT ? tile_wait_fault(w->checker, op, NULL, NULL) : NULL;
    if (fault) schedule_fault(w->checker, op, "deadlock: %s", fault);
    if (waits ? is_sound_wait(w, op) && !fault : op->code == OP_PROXY_FENCE && op->at.global)
        return arena_copy(&w->checker->arena, &(Awaited){awaited, op}, sizeof(Awaited));
    for (int r = 0; r < op_table[op->code].regions; r++) {
        const Awaited *inside = awaited;
        EACH_OP(inner, op->regions[r]) inside = check_op(w, p, inner, inside);
    }
    return awaited;
}

// ---- Between grids

static void walk_grid(Walk *w, Progress *p, const Op *grid) {
    int pending = NO_WAIT;
    EACH_OP(op, grid->regions[0])
        if (op->code == OP_GRID_ARRIVE) arrive(w, p, op);
    EACH_OP(op, grid->regions[0]) {
        if (op->code != OP_ROLE && op->code != OP_GRID_ARRIVE) check_op(w, p, op, NULL);
        if (op->code != OP_ROLE) continue;
        const Awaited *awaited = NULL;
        EACH_OP(inner, op->regions[0]) awaited = check_op(w, p, inner, awaited);
        if (!op->at.pair) pending = (int)min_of(pending, least_pending(awaited, NULL));
    }
    retire(w, p, pending);
    start_accesses(w, p, grid);
}

static void walk_region(Walk *w, Progress *p, const Region *region);

static void walk_loop(Walk *w, Progress *p, const Op *loop) {
    Progress *head = map_get_pointer(&w->at_loop, loop);
    if (!head) {
        head = NEW(&w->checker->arena, Progress);
        *head = new_progress(w);
        map_put_pointer(&w->checker->arena, &w->at_loop, loop, head);
    }
    merge(w, head, p);
    Progress trip = duplicate(w, head);
    walk_region(w, &trip, loop->regions[0]);
    w->grew |= merge(w, head, &trip);
    merge(w, p, &trip);
}

static void walk_region(Walk *w, Progress *p, const Region *region) {
    EACH_OP(op, region) {
        if (op->code == OP_GRID) {
            walk_grid(w, p, op);
        } else if (op->code == OP_GRID_ARRIVE) {
            arrive(w, p, op);
        } else if (op->code == OP_GRID_WAIT) {
            if (is_sound_wait(w, op) && op->operands.count < 2) retire(w, p, op->at.pending);
        } else if (op->code == OP_PROXY_FENCE && op->at.global) {
            memset(p->fenceable, false, (size_t)w->accesses.count);
        } else if (!op->regions[0] || !(op_effects(op) & (WRITES | SYNCS))) {
            check_op(w, p, op, NULL);
            start_accesses(w, p, op);
        } else if (op->code == OP_FOR) {
            walk_loop(w, p, op);
        } else {
            Progress other = duplicate(w, p);
            walk_region(w, p, op->regions[0]);
            if (op->regions[1]) walk_region(w, &other, op->regions[1]);
            merge(w, p, &other);
        }
    }
}

void check_grid_order(Checker *checker) {
    Walk w = {.checker = checker};
    Map written = {0};
    checker->facts = facts_new((Kernel *)checker->kernel);
    EACH_OP_DEEP(op, checker->kernel->body)
        if (op_is(op, WRITES)) map_put_pointer(&checker->arena, &written, access_owner(op), op);
    EACH_OP_DEEP(op, checker->kernel->body) {
        if (op->code == OP_TILE_SIGNAL) VEC_PUSH(&checker->arena, &checker->signals, op);
        if (!is_access(op) || !map_get_pointer(&written, access_owner(op))) continue;
        map_put_pointer(&checker->arena, &w.numbers, op,
                        arena_copy(&checker->arena, &w.accesses.count, sizeof(int)));
        VEC_PUSH(&checker->arena, &w.accesses, op);
    }
    do {
        Progress p = new_progress(&w);
        w.grew = false;
        walk_region(&w, &p, checker->kernel->body);
    } while (w.grew && !checker->fault);
}
