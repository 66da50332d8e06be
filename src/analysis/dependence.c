// What a value depends on.
#include "heddle/analysis.h"

typedef struct Spread {
    Scheduler *s;
    SourceTest *is_source;
    const void *data;
    Map set;
} Spread;

static bool any_in(const Map *set, const Values *values) {
    VEC_EACH(value, values)
        if (set_has(set, *value)) return true;
    return false;
}

static void reach(Spread *spread, const Value *value, bool depends) {
    if (depends || spread->is_source(value, spread->data)) set_add(spread->s, &spread->set, value);
}

static void spread_through(Spread *spread, const Op *op) {
    const Map *set = &spread->set;
    if (op->code == OP_FOR) {
        bool ends = set_has(set, operand(op, 0)) || set_has(set, *loop_again(op));
        reach(spread, loop_trip(op), false);
        for (int i = 0; i < op->results.count; i++) {
            reach(spread, loop_argument(op, i),
                  set_has(set, *loop_initial(op, i)) || set_has(set, *loop_next(op, i)));
            reach(spread, result(op, i), ends || set_has(set, loop_argument(op, i)));
        }
        return;
    }
    bool all = any_in(set, &op->operands);
    for (int i = 0; i < op->results.count; i++) {
        bool yielded = false;
        for (int r = 0; r < op_table[op->code].regions; r++)
            yielded |= set_has(set, operand(op->regions[r]->last, i));
        reach(spread, result(op, i), all || yielded);
    }
}

Map dependent_values(Scheduler *s, const Op *scope, SourceTest *is_source, const void *data) {
    Spread spread = {s, is_source, data, {0}};
    for (size_t before = SIZE_MAX; before != spread.set.count;) {
        before = spread.set.count;
        spread_through(&spread, scope);
        // An op with regions is visited again at each of their yields.
        EACH_OP_DEEP(op, scope->regions[0])
            spread_through(&spread, op->code == OP_YIELD ? parent_op(op) : op);
    }
    return spread.set;
}

static bool is_repeated_fold(const Op *op) {
    return op && (op->code == OP_REDUCE || op->code == OP_SCAN) && op->at.ahead;
}

bool is_anchored(const Op *op, const Map *written) {
    if (is_repeated_fold(op->code == OP_RESHAPE ? operand(op, 0)->op : op)) return false;
    if (op->code == OP_LOAD) return set_has(written, access_owner(op));
    if (op->code == OP_RESHAPE) return !is_tile(result(op, 0));
    if (op_is(op, ELEMENTWISE))
        return element_is_float(result(op, 0)->type.element) && op->code != OP_CAST &&
               op->code != OP_BITCAST && op->code != OP_SELECT;
    return op_is(op, WRITES | SHARED | SYNCS) || op->code == OP_REDUCE || op->code == OP_SCAN ||
           op->code == OP_GATHER || op->code == OP_DOT || op->code == OP_ASYNC;
}

// ---- Indices

static bool is_invariant(const Value *value, const Op *loop) {
    while (defined_by(value, OP_CAST)) value = operand(value->op, 0);
    return !defined_inside(value, loop);
}

int64_t stride_in(const Value *index, const Op *loop) {
    const Op *op = index->op;
    if (index == loop_trip(loop)) return 1;
    if (!op) return 0;
    bool widens = op->code == OP_CAST && index->type.element == I64;
    if (op->code == OP_TRIP || widens) return stride_in(operand(op, 0), loop);
    if (op->code == OP_STEP && is_invariant(operand(op, 0), loop))
        return op->at.width * stride_in(operand(op, 1), loop);
    for (int i = 0; i < 2 && (op->code == OP_ADD || op->code == OP_SUB); i++)
        if (is_invariant(operand(op, i), loop)) return stride_in(operand(op, !i), loop);
    return 0;
}
