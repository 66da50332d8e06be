// Where a loop's vector work runs beside its last product, the groups of warps that share the rows take turns
// at issuing theirs. One group's vector work then falls while another has the matrix unit.
// Needs: overlapped products, and every barrier in place, since none may stand within a turn.
#include "heddle/sched.h"

#include "heddle/exchange.h"

enum { FIRST_TURN_BARRIER = 3 + MAX_TASKS }; // after the block's and the roles'

typedef struct Turn {
    Op *first, *last; // issues
} Turn;

static bool holds_barrier(const Target *target, const Op *op) {
    return op->code == OP_SYNC || op->code == OP_IF || op->code == OP_FOR || exchange_bytes(target, op).least;
}

// Two products, the first of which is waited for while the second is in flight.
static Turn find_turn(const Target *target, const Op *loop) {
    Turn turn = {0};
    EACH_OP(op, loop->regions[0]) {
        if (op->code == OP_FINISH && op->at.pending && op->operands.count && turn.first != turn.last)
            return turn;
        if (op->code == OP_FINISH || holds_barrier(target, op)) turn = (Turn){0};
        if (op->code == OP_ISSUE) turn = (Turn){turn.first ? turn.first : op, op};
    }
    return (Turn){0};
}

static void build_turn(Builder b, Opcode code, bool edge) {
    build_op(&b, code, 0, NULL)->at =
        (Attributes){.barrier = FIRST_TURN_BARRIER, .warps = WARPGROUP, .edge = edge};
}

void take_turns(Scheduler *s, Op *grid) {
    EACH_OP(role, grid->regions[0]) {
        if (role->code != OP_ROLE || role->at.warps <= WARPGROUP || role->at.warps % WARPGROUP) continue;
        Ops loops = ops_with(s->kernel, role->regions[0], OP_FOR);
        bool any = false;
        VEC_EACH(loop, &loops) {
            Turn turn = find_turn(s->target, *loop);
            if (!turn.first) continue;
            build_turn(builder_before(s->kernel, turn.first), OP_TAKE_TURN, false);
            build_turn(builder_after(s->kernel, turn.last), OP_PASS_TURN, false);
            any = true;
        }
        if (!any) continue;
        build_turn(builder_before(s->kernel, role->regions[0]->first), OP_PASS_TURN, true);
        build_turn(builder_before(s->kernel, role->regions[0]->last), OP_TAKE_TURN, true);
    }
}
