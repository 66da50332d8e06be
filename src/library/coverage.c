// Proves that a kernel stores every element of a tensor, so that a host that makes the tensor need not zero
// it. One store must do so alone: it runs on every trip of its loops, and each dimension is either as narrow
// as the tile, or tiled from 0 to its end by a loop of its own.
#include "kernel.h"

enum { MAX_DEPTH = 6 }; // of the expressions that are compared

static bool is_same(const Value *a, const Value *b, int depth) {
    if (a == b) return true;
    const Op *x = a->op, *y = b->op;
    if (!x || !y || x->code != y->code || !type_equal(a->type, b->type) || depth > MAX_DEPTH) return false;
    if (x->code == OP_CONST) return x->at.bits == y->at.bits;
    if (!op_is(x, ELEMENTWISE) || x->at.width != y->at.width) return false;
    for (int i = 0; i < x->operands.count; i++)
        if (!is_same(operand(x, i), operand(y, i), depth + 1)) return false;
    return true;
}

// The op of this kind that gives the value, if it counts from 0; or NULL.
static const Op *from_zero(const Value *value, Opcode code) {
    return value->op && value->op->code == code && is_constant(operand(value->op, 0), 0) ? value->op : NULL;
}

static bool tiles_dimension(const Op *loop, const Op *store, int d) {
    const Op *step = from_zero(access_index(store, d), OP_STEP),
             *trips = from_zero(operand(loop, 0), OP_TRIPS);
    return step && trips && operand(step, 1) == loop_trip(loop) && step->at.width == trips->at.width &&
           step->at.width <= access_width(store, d) &&
           is_same(operand(trips, 1), operand(access_tensor(store), d), 0);
}

static bool covers(const Op *store) {
    unsigned tiled = 0;
    for (const Op *outer = parent_op(store); outer; outer = parent_op(outer)) {
        if (outer->code == OP_GRID) continue;
        if (outer->code != OP_FOR || !is_constant(*loop_again(outer), 1)) return false;
        int d = 0;
        while (d < access_rank(store) && !tiles_dimension(outer, store, d)) d++;
        if (d == access_rank(store)) return false;
        tiled |= 1U << d;
    }
    for (int d = 0; d < access_rank(store); d++) {
        const Value *dimension = operand(access_tensor(store), d), *index = access_index(store, d);
        bool is_whole =
            !index->type.rank && is_constant(index, 0) && is_constant(dimension, access_width(store, d));
        if (!(tiled >> d & 1 || is_whole) || !is_same(access_end(store, d), dimension, 0)) return false;
    }
    return true;
}

bool stores_every_element(const Kernel *kernel, int param) {
    EACH_OP_DEEP(op, kernel->body)
        if (op->code == OP_STORE && !op->at.adds && access_tensor(op)->at.param == param &&
            !is_alias(access_tensor(op)) && covers(op))
            return true;
    return false;
}
