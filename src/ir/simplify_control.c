// Rules for branches and loops: those whose path is known, and values that do not depend on the path.
#include "simplify.h"

enum { MAX_SPECULATED_OPS = 4 };

static bool is_known(Simplifier *s, const Value *value, int64_t number) {
    Range range = range_of(s->facts, value);
    return range.min == number && range.max == number;
}

static void move_body_before(Region *region, Op *op) {
    while (region->first != region->last) op_move_before(region->first, op);
}

// Puts a region's ops in place of the op that owns it. The yield's last operands become the results.
static void splice(Simplifier *s, Region *region) {
    Op *op = region->owner;
    int skipped = region->last->operands.count - op->results.count;
    move_body_before(region, op);
    for (int i = 0; i < op->results.count; i++)
        replace_value(s, result(op, i), operand(region->last, skipped + i));
    op_remove(op);
    s->changed = true;
}

// ---- Branches

static bool inline_branch(Simplifier *s, Op *op) {
    Value *condition = operand(op, 0);
    Range range = range_of(s->facts, condition);
    Op *outer = parent_op(op);
    if (outer && outer->code == OP_IF && operand(outer, 0) == condition)
        range.min = range.max = op->parent == outer->regions[0];
    if (range.min != range.max) return false;
    splice(s, op->regions[range.min ? 0 : 1]);
    return true;
}

static bool is_cheap(const Op *op) {
    if (!op_is(op, ELEMENTWISE) || is_tile(result(op, 0))) return false;
    switch (op->code) {
    case OP_DIV:
    case OP_MOD:
    case OP_CDIV: return is_countable(result(op, 0)) && defined_by(operand(op, 1), OP_CONST);
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_SHL:
    case OP_SHR:
    case OP_MIN:
    case OP_MAX:
    case OP_NEG:
    case OP_NOT:
    case OP_ABS:
    case OP_SELECT:
    case OP_CAST: return true;
    default: return op_is(op, COMPARES);
    }
}

// Whether both arms cost less to run than to branch around.
static bool is_worth_speculating(const Op *branch) {
    int count = 0;
    for (int r = 0; r < 2; r++)
        EACH_OP(op, branch->regions[r])
            if (op->code != OP_YIELD && (!is_cheap(op) || ++count > MAX_SPECULATED_OPS)) return false;
    return true;
}

static bool simplify_branch(Simplifier *s, Op *op) {
    bool speculates = is_worth_speculating(op), moved = false;
    for (int r = 0; r < 2 && speculates; r++) {
        moved |= op->regions[r]->first != op->regions[r]->last;
        move_body_before(op->regions[r], op);
    }
    for (int i = 0; i < op->results.count; i++) {
        Value *x = operand(op->regions[0]->last, i), *y = operand(op->regions[1]->last, i);
        if (result(op, i)->replacement || region_of(x) == op->regions[0] || region_of(y) == op->regions[1])
            continue;
        if (x == y)
            replace_value(s, result(op, i), x);
        else if (!is_tile(x))
            replace_value(s, result(op, i), build_select(s->b, operand(op, 0), x, y));
    }
    return moved;
}

// ---- Loops

static bool is_plain_loop(const Op *loop) {
    const Attributes *at = &loop->at;
    return !at->parallel && !at->schedule && !at->stages && !at->warps && !at->cluster;
}

static void forward_invariants(Simplifier *s, Op *loop) {
    for (int i = 0; i < loop->results.count; i++) {
        Value *initial = *loop_initial(loop, i), *next = resolved(*loop_next(loop, i));
        if (next != initial && next != loop_argument(loop, i)) continue;
        replace_value(s, loop_argument(loop, i), initial);
        replace_value(s, result(loop, i), initial);
    }
}

static bool inline_loop(Simplifier *s, Op *loop) {
    forward_invariants(s, loop);
    if (!is_plain_loop(loop)) return false;
    Value *count = operand(loop, 0);
    if (is_known(s, count, 0)) {
        for (int i = 0; i < loop->results.count; i++)
            replace_value(s, result(loop, i), *loop_initial(loop, i));
        op_remove(loop);
        return true;
    }
    bool stops = is_constant(resolved(*loop_again(loop)), false) && range_of(s->facts, count).min > 0;
    if (!stops && !is_known(s, count, 1)) return false;
    replace_value(s, loop_trip(loop), build_int(s->b, count->type.element, 0));
    for (int i = 0; i < loop->results.count; i++)
        replace_value(s, loop_argument(loop, i), *loop_initial(loop, i));
    splice(s, loop->regions[0]);
    return true;
}

bool inline_control(Simplifier *s, Op *op) {
    if (op->code == OP_IF) return inline_branch(s, op);
    if (op->code == OP_FOR) return inline_loop(s, op);
    if (op->code != OP_ASSERT || !is_known(s, operand(op, 0), true)) return false;
    op_remove(op);
    return true;
}

bool simplify_control(Simplifier *s, Op *op) {
    if (op->code == OP_FOR) forward_invariants(s, op);
    return op->code == OP_IF && simplify_branch(s, op);
}
