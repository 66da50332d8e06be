// Where a grid has no producer, its one role starts an iteration's first loads of inputs before it waits for
// earlier grids:
//
//     wait; for iteration { load X; load W; ... }      for iteration { load W; wait; load X; ... }; wait
//
// A role's repeated waits cost nothing. The last is for a block with no iteration, since later grids count
// on it. Needs: barriers, layouts, and the waits at the role's start.
#include "grids.h"

enum { MAX_REGISTERS = 48, MAX_DEPTH = 12 }; // for the loads that move, and of the ops that address one

// What an op is to the wait. One with regions is also all that its own ops are.
enum {
    WAITS = 1,       // it must follow the wait
    LOADS_INPUT = 2, // a tile
    STAYS = 4,       // it passes no other op
    USES_RING = 8,   // it fills a slot, or counts them
    ORDERS_RING = 16,
};

typedef struct Lifter {
    Scheduler *s;
    const Map *late; // accesses
    Op *line;        // the first op that must wait
    Map behind;      // the ops from there on that have not crossed it
    unsigned stuck;  // the traits of the ops that cannot
    int registers;
} Lifter;

static bool moves_cursor(const Op *op) {
    return op->code == OP_CURSOR || op->code == OP_POSITION || op->code == OP_ADVANCE;
}

// A copy may join an earlier group. But where a wait for copies counts instructions, a first trip with short
// groups would shorten every trip's wait.
static unsigned traits_of_access(const Lifter *lifter, const Op *op) {
    bool is_copy = op->code == OP_COPY;
    if ((!is_copy && op->code != OP_LOAD) || !access_reads_input(lifter->s->kernel, op)) return STAYS;
    unsigned traits = access_type(op).rank ? LOADS_INPUT : 0;
    return traits | (!is_copy ? 0 : lifter->s->target->async_chunk ? STAYS : USES_RING);
}

static unsigned own_traits(const Lifter *lifter, const Op *op) {
    switch (op->code) {
    case OP_TILE_WAIT:
    case OP_TILE_SIGNAL: return WAITS | STAYS;
    case OP_STAGGER:
        return WAITS | STAYS | ORDERS_RING; // Staggered warps could not share the wait's barrier.
    case OP_COPY_GROUP:
    case OP_CONVERT:
    case OP_REDUCE:
    case OP_SCAN:
    case OP_FOR: return STAYS;
    case OP_YIELD: return 0;
    default: break;
    }
    if (set_has(lifter->late, op)) return WAITS | STAYS;
    if (is_access(op)) return traits_of_access(lifter, op);
    if (moves_cursor(op)) return USES_RING;
    return op_is(op, SHARED | SYNCS) ? STAYS | ORDERS_RING : op_is(op, EFFECTS) ? STAYS : 0;
}

static unsigned traits_of(const Lifter *lifter, const Op *op) {
    unsigned traits = own_traits(lifter, op);
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP(inner, op->regions[r]) traits |= traits_of(lifter, inner);
    return traits;
}

// Whether the op can cross the line, with all that it needs. With `moves`, they do.
static bool lift(Lifter *lifter, Op *op, int depth, bool moves);

static bool lift_operands(Lifter *lifter, const Op *op, int depth, bool moves) {
    VEC_EACH(value, &op->operands)
        if ((*value)->op && set_has(&lifter->behind, (*value)->op) &&
            !lift(lifter, (*value)->op, depth, moves))
            return false;
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP(inner, op->regions[r])
            if (!lift_operands(lifter, inner, depth, moves)) return false;
    return true;
}

static bool lift(Lifter *lifter, Op *op, int depth, bool moves) {
    if (!depth || traits_of(lifter, op) & lifter->stuck || !lift_operands(lifter, op, depth - 1, moves))
        return false;
    if (moves) op_move_before(op, lifter->line);
    if (moves) map_put_pointer(scratch(lifter->s), &lifter->behind, op, NULL);
    return true;
}

// The cursors move in step with the copies, until an op that stays behind orders the ring or uses a cursor.
static void lift_loads(Lifter *lifter) {
    for (Op *op = lifter->line, *next; op->code != OP_FOR && op->code != OP_YIELD; op = next) {
        next = op->next;
        unsigned traits = traits_of(lifter, op);
        int registers = lifter->registers;
        VEC_EACH(value, &op->results) registers += tile_registers(lifter->s->target, *value);
        bool is_wanted = moves_cursor(op) || (traits & LOADS_INPUT && registers <= MAX_REGISTERS);
        if (is_wanted && lift(lifter, op, MAX_DEPTH, false)) {
            lift(lifter, op, MAX_DEPTH, true);
            lifter->registers = registers;
            continue;
        }
        set_add(lifter->s, &lifter->behind, op);
        if (traits & ORDERS_RING || contains(op, OP_POSITION) || contains(op, OP_ADVANCE))
            lifter->stuck |= USES_RING;
    }
}

// Lifts the region's loads, and adds the places where it must wait. Returns whether any load is then early.
static bool find_places(Scheduler *s, const Map *late, const Region *region, Ops *places) {
    Lifter lifter = {s, late, region->first, .stuck = STAYS};
    while (lifter.line->next && !(traits_of(&lifter, lifter.line) & WAITS)) lifter.line = lifter.line->next;
    lift_loads(&lifter);
    bool gains = false;
    for (const Op *op = lifter.line->previous; op; op = op->previous)
        gains |= (traits_of(&lifter, op) & LOADS_INPUT) != 0;
    // A pipelined loop that may have no trips stands in a branch, with its first loads.
    bool enters = lifter.line->code == OP_IF && !gains;
    for (int arm = 0; enters && arm < 2; arm++)
        gains |= find_places(s, late, lifter.line->regions[arm], places);
    Op *place = enters ? lifter.line->next : lifter.line;
    if (place->code != OP_YIELD) VEC_PUSH(scratch(s), places, place);
    return gains;
}

static bool waits_only_for_iterations(const Map *late, const Op *role, const Op *loop) {
    EACH_OP_DEEP(op, role->regions[0])
        if (!ancestor_in(loop->regions[0], op) && op->code != OP_GRID_WAIT &&
            (set_has(late, op) || op_is(op, SYNCS)))
            return false;
    return true;
}

void load_before_waiting(Scheduler *s, Op *role, const Map *late) {
    const Op *loop = iteration_loop(role);
    Ops places = {0};
    if (!loop || !waits_only_for_iterations(late, role, loop) ||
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
