// Checks that a head start leads to a producer that can run so early, and that nothing on the way uses the
// bytes that it may fill. The search of its own grid shows when the rings that it names come free.
#include "schedule.h"

#include "heddle/structure.h"

enum { MAX_STEPS = 1 << 20 }; // along a path, which may go round in circles

typedef struct Errand {
    Checker *checker;
    const Op *op; // the head start
    const Map *written;
} Errand;

static bool fails(const Errand *e, const char *why, const Op *op) {
    return schedule_fault(e->checker, e->op, "this head start %s %s", why, schedule_noun(e->checker, op));
}

static bool reads_written(const Errand *e, const Op *op) {
    if (is_access(op) && map_get_pointer(e->written, access_owner(op))) return true;
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP(inner, op->regions[r])
            if (reads_written(e, inner)) return true;
    return false;
}

static bool leaves_room(const Errand *e, const Op *grid) {
    EACH_OP_DEEP(op, grid->regions[0]) {
        bool has_bytes = op->code == OP_ROLE || op->code == OP_STORE || op->code == OP_CHANNEL;
        if (!has_bytes || !op->at.bytes || op->at.tensor_memory || op->at.offset >= e->op->at.bytes) continue;
        bool is_awaited = false;
        VEC_EACH(value, &e->op->operands) is_awaited |= (*value)->op == op;
        if (!is_awaited) return fails(e, "may overwrite the bytes of", op);
    }
    return true;
}

// Returns NULL after a fault.
static const Op *find_guest(const Errand *e) {
    const Op *op = enclosing(e->op, OP_GRID)->next;
    uint64_t turns = e->op->at.bits;
    for (int steps = 0; op && steps < MAX_STEPS; steps++) {
        const Op *fork = op->code == OP_YIELD ? parent_op(op) : op, *next = fork ? fork->next : NULL;
        if (op->code == OP_GRID) {
            if (contains(op, OP_MBARRIERS)) break;
            if (!leaves_room(e, op)) return NULL;
        } else if (fork && contains(fork, OP_GRID) && (op == fork || fork->code == OP_FOR)) {
            const Region *taken = fork->regions[!(turns & 1)];
            next = taken ? taken->first : next;
            turns >>= 1;
        } else if (op->code != OP_YIELD &&
                   (reads_written(e, op) || (op->regions[0] && op_effects(op) & ~READS) ||
                    op->code == OP_ASSERT || op->code == OP_PRINT)) {
            fails(e, "would overtake", op);
            return NULL;
        }
        op = next;
    }
    if (op && op->code == OP_GRID && contains(op, OP_MBARRIERS) && !turns) return op;
    schedule_fault(e->checker, e->op, "the path of this head start does not end at a grid with mbarriers");
    return NULL;
}

static bool can_run_early(const Errand *e, const Op *op) {
    const Value *cursor = cursor_of(op);
    bool is_eager = cursor && cursor->op->at.eager;
    switch (op->code) {
    case OP_MBARRIER_WAIT: return op->at.inverted && (!is_eager || channel_filled(cursor));
    case OP_COPY: return cursor && (!is_eager || op->at.cluster <= max_of(e->op->at.cluster, 1));
    case OP_ARRIVE: return op->at.cluster <= 1;
    case OP_EXPECT:
    case OP_POSITION:
    case OP_ADVANCE:
    case OP_COPY_GROUP:
    case OP_COPY_WAIT:
    case OP_PROXY_FENCE:
    case OP_HEAD_START:
    case OP_YIELD: return true;
    default: return !op_is(op, EFFECTS & ~(READS | DECLARES));
    }
}

static bool check_guest(const Errand *e, const Op *guest) {
    const Op *role = first_role(guest);
    if (!role || role->at.warps != 1 || role->at.bytes || role->at.pair || role->at.replicas)
        return fails(e, "needs a role of just the first warp, with no bytes of its own, in", guest);
    bool fills = false;
    EACH_OP_DEEP(op, role->regions[0]) {
        if (!op->regions[0] && (!can_run_early(e, op) || reads_written(e, op)))
            return fails(e, "cannot run", op);
        fills |= op->code == OP_CURSOR && op->at.eager;
    }
    return fills || fails(e, "has no ring to fill in", guest);
}

static bool check_place(const Errand *e) {
    const Op *role = parent_op(e->op), *launch = e->checker->launch;
    if (role->code != OP_ROLE || role != first_role(parent_op(role)) || role->at.pair || role->at.replicas ||
        !contains(parent_op(role), OP_MBARRIERS))
        return schedule_fault(e->checker, e->op,
                              "a head start stands directly in the first role of a grid with mbarriers");
    if (!launch || !launch->at.width || e->op->at.bytes > launch->at.bytes - 2LL * launch->at.width)
        return schedule_fault(e->checker, e->op,
                              "a head start needs two areas for mbarriers, above its bytes");
    for (const Op *op = e->op->next; op; op = op->next) {
        if (op->code == OP_HEAD_START && op->at.bits == e->op->at.bits)
            return fails(e, "has the path of", op);
        if (op_effects(op) & SHARED) return fails(e, "comes before", op);
    }
    return true;
}

void check_head_starts(Checker *checker) {
    Map written = {0};
    EACH_OP_DEEP(op, checker->kernel->body)
        if (op_is(op, WRITES)) map_put_pointer(&checker->arena, &written, access_owner(op), op);
    EACH_OP_DEEP(op, checker->kernel->body) {
        Errand e = {checker, op, &written};
        if (op->code != OP_HEAD_START) continue;
        if (!enclosing(op, OP_GRID)) schedule_fault(checker, op, "this stands in no role");
        if (checker->fault || !check_place(&e) || !leaves_room(&e, enclosing(op, OP_GRID))) return;
        const Op *guest = find_guest(&e);
        if (!guest || !check_guest(&e, guest)) return;
    }
}
