// A mark spreads backward from each condition, trip count and subscript. It passes through memory too: a load
// marks its tensor, and a marked tensor marks all that is stored to it.
#include "steering.h"

typedef struct {
    bool *marked; // by value
    bool grew;
} Marks;

static void mark(Marks *marks, const Value *value) {
    marks->grew |= !marks->marked[value->id];
    marks->marked[value->id] = true;
}

static void mark_operands(Marks *marks, const Op *op, int first, int end) {
    for (int i = first; i < end; i++) mark(marks, operand(op, i));
}

static bool any_is_marked(const Marks *marks, const Values *values) {
    VEC_EACH(value, values) {
        if (marks->marked[(*value)->id]) return true;
    }
    return false;
}

static void spread_through_loop(Marks *marks, const Op *loop) {
    mark(marks, operand(loop, 0));
    mark(marks, *loop_again(loop));
    for (int i = 0; i < loop->results.count; i++) {
        if (!marks->marked[result(loop, i)->id] && !marks->marked[loop_argument(loop, i)->id]) continue;
        mark(marks, *loop_initial(loop, i));
        mark(marks, *loop_next(loop, i));
    }
}

static void spread_through_access(Marks *marks, const Op *op) {
    mark_operands(marks, op, 1, 1 + 2 * access_rank(op));
    if (any_is_marked(marks, &op->results) || marks->marked[operand(op, 0)->id])
        mark_operands(marks, op, 0, op->operands.count);
}

static void spread_to_yields(Marks *marks, const Op *op) {
    for (int r = 0; r < op_table[op->code].regions; r++)
        for (int i = 0; i < op->results.count; i++)
            if (marks->marked[result(op, i)->id]) mark(marks, operand(op->regions[r]->last, i));
}

static void spread(Marks *marks, const Op *op) {
    switch (op->code) {
    case OP_FOR: spread_through_loop(marks, op); return;
    case OP_LOAD:
    case OP_STORE:
    case OP_ATOMIC: spread_through_access(marks, op); return;
    default: break;
    }
    spread_to_yields(marks, op);
    bool branches = op->code == OP_IF || op->code == OP_ASSERT;
    bool combines = op->code == OP_REDUCE || op->code == OP_SCAN;
    if (combines && any_is_marked(marks, &op->regions[0]->arguments)) {
        // Each result feeds back into the region as an argument.
        VEC_EACH(combined, &op->results) mark(marks, *combined);
    }
    if (branches || any_is_marked(marks, &op->results)) mark_operands(marks, op, 0, op->operands.count);
}

bool *find_steering_params(Arena *arena, const Kernel *kernel) {
    Marks marks = {NEW_ARRAY(arena, bool, kernel->value_count), true};
    Ops ops = {0};
    bool is_scheduled = false; // Marks do not follow channels, so every tensor of such IR may steer.
    EACH_OP_DEEP(op, kernel->body) {
        VEC_PUSH(arena, &ops, op);
        is_scheduled |= op->code == OP_LAUNCH;
    }
    while (marks.grew) {
        marks.grew = false;
        for (int i = ops.count - 1; i >= 0; i--) spread(&marks, ops.items[i]);
    }
    bool *steers = NEW_ARRAY(arena, bool, kernel->params.count);
    EACH_OP(op, kernel->body) {
        if (op->code == OP_TENSOR) steers[op->at.param] = is_scheduled || marks.marked[result(op, 0)->id];
    }
    return steers;
}
