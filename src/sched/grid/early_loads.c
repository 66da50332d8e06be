// Where a grid has no producer, its one role starts an iteration's first loads of inputs before it waits for
// earlier grids:
//
//     wait; for iteration { load X; load W; ... }      for iteration { load W; wait; load X; ... }; wait
//
// A role's repeated waits cost nothing. The last one is for a block with no iteration, since later grids count
// on it. Needs: barriers, layouts, and the waits at the role's start.
#include "grids.h"

enum { MAX_REGISTERS = 48, MAX_DEPTH = 12 }; // for the loads that move, and of the ops that address one

typedef struct Lifter {
    Scheduler *s;
    const Map *late; // accesses
    Op *line;        // the first op that must wait
    Map behind;      // the ops from there on, which stay
    bool is_fenced;  // one of them orders accesses to shared memory
    int registers;
} Lifter;

static bool holds_any(const Op *op, bool (*test)(const Lifter *lifter, const Op *op), const Lifter *lifter) {
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP_DEEP(inner, op->regions[r])
            if (test(lifter, inner)) return true;
    return test(lifter, op);
}

// Staggered warps could not share the wait's barrier.
static bool must_wait(const Lifter *lifter, const Op *op) {
    return set_has(lifter->late, op) || op->code == OP_TILE_WAIT || op->code == OP_TILE_SIGNAL ||
           op->code == OP_STAGGER;
}

static bool loads_early(const Lifter *lifter, const Op *op) {
    return (op->code == OP_LOAD || op->code == OP_COPY) && access_reads_input(lifter->s->kernel, op) &&
           access_type(op).rank;
}

static bool moves_cursor(const Op *op) {
    return op->code == OP_CURSOR || op->code == OP_POSITION || op->code == OP_ADVANCE;
}

// A copy may join an earlier group.
static bool orders_shared_memory(const Lifter *lifter, const Op *op) {
    (void)lifter;
    return op_is(op, SHARED | SYNCS) && op->code != OP_TILE_WAIT && op->code != OP_COPY && op->code != OP_COPY_GROUP;
}

// Where a wait for copies counts instructions, a first trip whose last groups are short would shorten every trip's.
static bool must_stay(const Lifter *lifter, const Op *op) {
    if (moves_cursor(op)) return lifter->is_fenced;
    if (op->code == OP_COPY) return lifter->is_fenced || !loads_early(lifter, op) || lifter->s->target->async_chunk;
    if (op->code == OP_LOAD) return !access_reads_input(lifter->s->kernel, op);
    if (op->code == OP_CONVERT || op->code == OP_REDUCE || op->code == OP_SCAN || op->code == OP_FOR) return true;
    return op->code != OP_YIELD && op_is(op, EFFECTS);
}

// Whether the op can cross the line, with all that it needs. With `moves`, they do.
static bool lift(Lifter *lifter, Op *op, int depth, bool moves);

static bool lift_operands(Lifter *lifter, const Op *op, int depth, bool moves) {
    VEC_EACH(value, &op->operands)
        if ((*value)->op && set_has(&lifter->behind, (*value)->op) && !lift(lifter, (*value)->op, depth - 1, moves))
            return false;
    return true;
}

static bool lift(Lifter *lifter, Op *op, int depth, bool moves) {
    if (!depth || holds_any(op, must_stay, lifter) || !lift_operands(lifter, op, depth, moves)) return false;
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP_DEEP(inner, op->regions[r])
            if (!lift_operands(lifter, inner, depth, moves)) return false;
    if (moves) op_move_before(op, lifter->line);
    if (moves) map_put_pointer(scratch(lifter->s), &lifter->behind, op, NULL);
    return true;
}

static int registers_loaded(const Lifter *lifter, const Op *op) {
    int registers = 0;
    VEC_EACH(value, &op->results) registers += tile_registers(lifter->s->target, *value);
    return registers;
}

static void lift_loads(Lifter *lifter) {
    for (Op *op = lifter->line, *next; op->code != OP_FOR && op->code != OP_YIELD; op = next) {
        next = op->next;
        int registers = lifter->registers + registers_loaded(lifter, op);
        bool is_wanted = moves_cursor(op) || (holds_any(op, loads_early, lifter) && registers <= MAX_REGISTERS);
        if (is_wanted && op != lifter->line && lift(lifter, op, MAX_DEPTH, false)) {
            lift(lifter, op, MAX_DEPTH, true);
            lifter->registers = registers;
            continue;
        }
        set_add(lifter->s, &lifter->behind, op);
        lifter->is_fenced |= holds_any(op, orders_shared_memory, lifter);
    }
}

// Whether nothing but the waits and the iterations orders the role's accesses.
static bool waits_only_for_iterations(const Lifter *lifter, const Op *role, const Op *loop) {
    EACH_OP_DEEP(op, role->regions[0])
        if (!ancestor_in(loop->regions[0], op) && op->code != OP_GRID_WAIT && op->code != OP_CURSOR &&
            (must_wait(lifter, op) || op_is(op, SYNCS)))
            return false;
    return true;
}

// Lifts the region's loads, and adds the places where it must wait. Returns whether any load is then early.
static bool find_places(Scheduler *s, const Map *late, const Region *region, Ops *places) {
    Lifter lifter = {s, late, .line = region->first};
    while (lifter.line->next && !holds_any(lifter.line, must_wait, &lifter)) lifter.line = lifter.line->next;
    lift_loads(&lifter);
    bool gains = false;
    for (const Op *op = lifter.line->previous; op; op = op->previous) gains |= holds_any(op, loads_early, &lifter);
    // A pipelined loop that may have no trips stands in a branch, with its first loads.
    bool enters = lifter.line->code == OP_IF && !gains;
    for (int arm = 0; enters && arm < 2; arm++) gains |= find_places(s, late, lifter.line->regions[arm], places);
    Op *place = enters ? lifter.line->next : lifter.line;
    if (place->code != OP_YIELD) VEC_PUSH(scratch(s), places, place);
    return gains;
}

void load_before_waiting(Scheduler *s, Op *role, const Map *late) {
    const Op *loop = iteration_loop(role);
    Ops places = {0};
    if (!loop || !waits_only_for_iterations(&(Lifter){s, .late = late}, role, loop) ||
        !find_places(s, late, loop->regions[0], &places))
        return;
    for (Op *wait; (wait = role->regions[0]->first)->code == OP_GRID_WAIT;) {
        VEC_EACH(place, &places) {
            Builder b = builder_before(s->kernel, *place);
            clone_op(&b, wait, &(Map){0});
        }
        if (wait->operands.count == 1)
            op_move_before(wait, role->regions[0]->last);
        else
            op_remove(wait);
    }
}
