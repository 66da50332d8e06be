// Transposes products. `a @ b` may run as `(b.T @ a.T).T`, which puts a thin operand on the matrix unit's
// narrow side, and a computed one in registers. Elementwise ops on the result are transposed with it, so that
// an accumulator keeps its layout from trip to trip.
//
// A product whose result the program only transposes counts as written the other way round. So the two
// spellings get the same code.
// Needs: a simplified kernel. Leaves: each product's {number}, and transposes that the simplifier folds.
#include "heddle/tile.h"

enum { MAX_TRACED_OPS = 32 };

typedef struct Transposer {
    Scheduler *s;
    Map transposed; // products, and the tiles that are now their own transposes
    Values pending;
} Transposer;

static bool keeps_elements_in_place(const Op *op) {
    return op_is(op, ELEMENTWISE) || op->code == OP_MASK;
}

// The simplifier may have moved the transposes past elementwise ops.
static bool is_only_transposed(const Value *value, int *budget) {
    VEC_EACH(use, &value->uses) {
        if (use->op->parent != region_of(value) || --*budget < 0) return false;
        if (use->op->code == OP_TRANSPOSE) continue;
        if (!op_is(use->op, ELEMENTWISE) || !is_only_transposed(result(use->op, 0), budget)) return false;
    }
    return true;
}

static bool is_written_transposed(const Op *dot) {
    int budget = MAX_TRACED_OPS;
    return is_constant(operand(dot, 2), 0) && is_only_transposed(result(dot, 0), &budget);
}

// The tile that an operand becomes, element for element; or NULL.
static Value *successor(const Op *op, int i) {
    const Op *owner = op->code == OP_YIELD ? parent_op(op) : op;
    if (!is_tile(operand(op, i))) return NULL;
    if (owner->code == OP_FOR) return result(owner, i - 1);
    if (op->code == OP_YIELD) return owner->code == OP_IF ? result(owner, i) : NULL;
    return keeps_elements_in_place(op) ? result(op, 0) : NULL;
}

static void transpose_tile(Transposer *t, Value *tile) {
    if (!set_add(t->s, &t->transposed, tile)) return;
    int rows = tile->type.shape[0];
    tile->type.shape[0] = tile->type.shape[1];
    tile->type.shape[1] = rows;
    VEC_PUSH(scratch(t->s), &t->pending, tile);
    if (defined_by(tile, OP_MASK)) tile->op->at.axis ^= 1;
    if (defined_by(tile, OP_FOR)) transpose_tile(t, loop_argument(tile->op, tile->index));
}

static void transpose_operands(Transposer *t, Op *op) {
    Builder b = builder_before(t->s->kernel, op);
    bool is_transposed_product = op->code == OP_DOT && set_has(&t->transposed, op);
    for (int i = 0; i < op->operands.count; i++) {
        Value *x = operand(op, i), *next = successor(op, i);
        if ((is_transposed_product || (next && set_has(&t->transposed, next))) == set_has(&t->transposed, x))
            continue;
        Type type = with_width(with_width(x->type, 0, x->type.shape[1]), 1, x->type.shape[0]);
        op->operands.items[i] = build_value(&b, OP_TRANSPOSE, type, VALUES(x));
        operand(op, i)->op->at.axes = (IntList){2, {1, 0}};
    }
    if (!is_transposed_product) return;
    for (int i = 0; i < op->operands.count; i += FIRST_SCALES) {
        Value *left = operand(op, i + 1);
        op->operands.items[i + 1] = operand(op, i);
        op->operands.items[i] = left;
    }
}

static void transpose_products(Scheduler *s, Op *grid, const Ops *dots) {
    Transposer t = {.s = s};
    VEC_EACH(dot, dots) {
        set_add(s, &t.transposed, *dot);
        transpose_tile(&t, result(*dot, 0));
    }
    while (t.pending.count) {
        const Value *tile = t.pending.items[--t.pending.count];
        VEC_EACH(use, &tile->uses)
            if (successor(use->op, use->operand)) transpose_tile(&t, successor(use->op, use->operand));
    }
    if (dots->count)
        EACH_OP_DEEP(op, grid->regions[0]) transpose_operands(&t, op);
}

void orient_products(Scheduler *s, Op *grid) {
    Ops dots = ops_with(s->kernel, grid->regions[0], OP_DOT), chosen = {0};
    ir_find_uses(s->kernel, grid->regions[0]);
    s->attempt->products = dots.count;
    for (int i = 0; i < dots.count; i++) {
        dots.items[i]->at.number = i;
        bool asked = s->placement->transposed & product_bit(i);
        if (asked != is_written_transposed(dots.items[i])) VEC_PUSH(scratch(s), &chosen, dots.items[i]);
    }
    transpose_products(s, grid, &chosen);
}
