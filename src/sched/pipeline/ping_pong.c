// Ping-pong scheduling: the warpgroups that share a role's rows take turns at issuing their products, so one
// group's vector work overlaps another's products. Where the loops only multiply, a turn is at the start of
// each iteration, and it is the epilogue that overlaps.
// Needs: expanded loops, and every barrier in place, since none may stand within a turn.
#include "heddle/exchange.h"
#include "heddle/sched.h"

enum { FIRST_TURN_BARRIER = 3 + MAX_TASKS }; // after the block's and the roles'

typedef struct Turn {
    Op *first, *last; // the first and last `issue` within the turn
} Turn;

static bool holds_barrier(const Target *target, const Op *op) {
    return op->code == OP_SYNC || op->code == OP_FOR || contains(op, OP_SYNC) ||
           exchange_bytes(target, op).least;
}

// A turn covers a region's first products, up to a wait for one of them.
static Turn find_turn(const Target *target, const Region *region) {
    Turn turn = {0};
    EACH_OP(op, region) {
        if (turn.first && (op->code == OP_FINISH || op->code == OP_IF || holds_barrier(target, op))) break;
        if (op->code == OP_ISSUE && op->at.asynchronous) turn = (Turn){turn.first ? turn.first : op, op};
    }
    return turn;
}

static void build_turn(Builder b, Opcode code, bool edge) {
    build_op(&b, code, 0, NULL)->at =
        (Attributes){.barrier = FIRST_TURN_BARRIER, .warps = WARPGROUP, .edge = edge};
}

static void alternate_in_role(Scheduler *s, const Op *role) {
    bool works_in_loops = false, meets_in_loops = false;
    EACH_OP_DEEP(op, role->regions[0]) {
        if (!loop_around(op)) continue;
        works_in_loops |= op->code == OP_FINISH && op->operands.count;
        meets_in_loops |= op->code == OP_SYNC || exchange_bytes(s->target, op).least;
    }
    VEC(Turn) turns = {0};
    EACH_OP_DEEP(op, role->regions[0]) {
        if (op->code != OP_YIELD || (loop_around(op) != NULL) != works_in_loops) continue;
        Turn turn = find_turn(s->target, op->parent);
        if (turn.first) VEC_PUSH(scratch(s), &turns, turn);
    }
    int usual = works_in_loops && !meets_in_loops ? GROUPS_ALTERNATE : GROUPS_TOGETHER;
    if (!turns.count || settle(&s->placement->groups, usual) != GROUPS_ALTERNATE) return;
    VEC_EACH(turn, &turns) {
        build_turn(builder_before(s->kernel, turn->first), OP_TAKE_TURN, false);
        build_turn(builder_after(s->kernel, turn->last), OP_PASS_TURN, false);
    }
    build_turn(builder_before(s->kernel, role->regions[0]->first), OP_PASS_TURN, true);
    build_turn(builder_before(s->kernel, role->regions[0]->last), OP_TAKE_TURN, true);
}

void alternate_warpgroups(Scheduler *s, Op *grid) {
    if (grid->at.schedule != SCHEDULE_SPATIAL) return;
    EACH_OP(role, grid->regions[0])
        if (role->code == OP_ROLE && role->at.warps > WARPGROUP && role->at.warps % WARPGROUP == 0)
            alternate_in_role(s, role);
}
