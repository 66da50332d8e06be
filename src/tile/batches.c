// Keeps the products of a batch apart. The front end multiplies matrices, and *stacks* the results along a
// first axis. Here what follows a stack is done to each of its matrices instead, round loops and up to the
// stores, so that every accumulator stays in its product's layout:
//
//     acc + stack(a0 @ b0, a1 @ b1)    =    stack(acc0 + a0 @ b0, acc1 + a1 @ b1)
//
// Needs: nothing. Leaves: stacks only for the ops that cross the batch, and dead code.
#include "heddle/rewrite.h"
#include "heddle/tile.h"

enum { MAX_BATCH = 8 }; // A larger one has small matrices, which the threads share better as one tile.

typedef struct Unstacker {
    Kernel *kernel;
    Arena *arena;
    Map stacks; // the values to keep apart
    Map parts;  // each one's matrices, once they are built
    Values olds, news;
} Unstacker;

static int batch_of(const Value *value) {
    return value->type.shape[0];
}

// ---- Finding the stacks

static Value *lone_product(const Value *value) {
    const Op *reshape = defined_by(value, OP_RESHAPE);
    if (!reshape || value->type.rank != 3 || batch_of(value) != 1) return NULL;
    Value *product = operand(reshape, 0);
    return defined_by(product, OP_DOT) && product->type.shape[0] == value->type.shape[1] ? product : NULL;
}

static bool stacks_products(const Op *op) {
    if (op->code == OP_RESHAPE) return lone_product(result(op, 0));
    if (op->code != OP_CONCAT || op->at.axis || op->operands.count > MAX_BATCH) return false;
    VEC_EACH(value, &op->operands)
        if (!lone_product(*value)) return false;
    return true;
}

// Whether each position of the first axis needs only that position of the operands.
static bool keeps_batch(const Op *op) {
    switch (op->code) {
    case OP_STORE: return !access_gathers(op) && access_contiguous_axis(op) != 0;
    case OP_RESHAPE:
    case OP_BROADCAST:
        return result(op, 0)->type.rank > 1 && batch_of(result(op, 0)) == batch_of(operand(op, 0));
    case OP_TRANSPOSE: return op->at.axes.items[0] == 0;
    case OP_MASK:
    case OP_SLICE:
    case OP_CONCAT: return op->at.axis;
    case OP_REDUCE:
    case OP_SCAN: return op->at.axis && !op_effects(op);
    default: return op_is(op, ELEMENTWISE);
    }
}

static bool follows_stack(const Unstacker *u, const Op *op) {
    VEC_EACH(value, &op->operands)
        if (set_has(&u->stacks, *value)) return keeps_batch(op);
    return false;
}

static bool gives_stack(const Unstacker *u, const Op *op, int i) {
    if (op->code == OP_FOR)
        return set_has(&u->stacks, *loop_initial(op, i)) || set_has(&u->stacks, *loop_next(op, i));
    if (op->code != OP_IF) return stacks_products(op) || follows_stack(u, op);
    return set_has(&u->stacks, operand(op->regions[0]->last, i)) ||
           set_has(&u->stacks, operand(op->regions[1]->last, i));
}

static bool add_stack(Unstacker *u, Value *value) {
    if (set_has(&u->stacks, value)) return false;
    map_put_pointer(u->arena, &u->stacks, value, value);
    return true;
}

// Returns whether it found more.
static bool find_stacks(Unstacker *u, const Region *region) {
    bool found = false;
    EACH_OP(op, region) {
        for (int r = 0; r < op_table[op->code].regions; r++) found |= find_stacks(u, op->regions[r]);
        for (int i = 0; i < op->results.count; i++) {
            if (!gives_stack(u, op, i) || !add_stack(u, result(op, i))) continue;
            if (op->code == OP_FOR) add_stack(u, loop_argument(op, i));
            found = true;
        }
    }
    return found;
}

// ---- Taking them apart

static Value *part_of(const Unstacker *u, Builder *b, Value *x, int position) {
    Value **parts = map_get_pointer(&u->parts, x);
    return parts ? parts[position] : is_tile(x) ? build_position(b, x, 0, position) : x;
}

static Value **new_parts(Unstacker *u, const Value *stack) {
    Value **parts = NEW_ARRAY(u->arena, Value *, batch_of(stack));
    map_put_pointer(u->arena, &u->parts, stack, parts);
    return parts;
}

// Has the stack's other users take it from its parts.
static void restack(Unstacker *u, Builder b, Value *stack) {
    Value *layers[MAX_BATCH];
    for (int p = 0; p < batch_of(stack); p++)
        layers[p] =
            build_value(&b, OP_RESHAPE, with_width(stack->type, 0, 1), VALUES(part_of(u, &b, stack, p)));
    VEC_PUSH(u->arena, &u->olds, stack);
    VEC_PUSH(u->arena, &u->news,
             batch_of(stack) > 1 ? build_value(&b, OP_CONCAT, stack->type, batch_of(stack), layers)
                                 : layers[0]);
}

static void unstack_op(Unstacker *u, Op *op) {
    Builder b = builder_before(u->kernel, op);
    Value **operands = NEW_ARRAY(u->arena, Value *, op->operands.count);
    int count = op->code == OP_STORE ? access_type(op).shape[0] : batch_of(result(op, 0));
    VEC_EACH(value, &op->results) new_parts(u, *value);
    for (int p = 0; p < count; p++) {
        for (int i = 0; i < op->operands.count; i++) operands[i] = part_of(u, &b, operand(op, i), p);
        const Op *part = build_at_position(&b, op, p, operands);
        for (int i = 0; i < op->results.count; i++)
            ((Value **)map_get_pointer(&u->parts, result(op, i)))[p] = result(part, i);
    }
    VEC_EACH(value, &op->results) restack(u, b, *value);
    if (op->code == OP_STORE) op_remove(op);
}

static void unstack_region(Unstacker *u, const Region *region);

static void unstack_loop(Unstacker *u, Op *loop) {
    Kernel *kernel = u->kernel;
    Builder before = builder_before(kernel, loop), inside = builder_before(kernel, loop->regions[0]->first);
    int count = loop->results.count;
    for (int i = 0; i < count; i++) {
        if (!set_has(&u->stacks, result(loop, i))) continue;
        Value **arguments = new_parts(u, loop_argument(loop, i)), **results = new_parts(u, result(loop, i));
        for (int p = 0; p < batch_of(result(loop, i)); p++) {
            int carried = loop_carry(kernel, loop, part_of(u, &before, *loop_initial(loop, i), p));
            arguments[p] = loop_argument(loop, carried);
            results[p] = result(loop, carried);
        }
        restack(u, inside, loop_argument(loop, i));
        restack(u, builder_after(kernel, loop), result(loop, i));
    }
    unstack_region(u, loop->regions[0]);
    inside = builder_at_end(&before, loop->regions[0]);
    for (int i = 0, carried = count; i < count; i++)
        for (int p = 0; set_has(&u->stacks, result(loop, i)) && p < batch_of(result(loop, i)); p++) {
            Value *next = part_of(u, &inside, *loop_next(loop, i), p);
            *loop_next(loop, carried++) = next;
        }
}

static void unstack_branch(Unstacker *u, Op *branch) {
    Builder b = builder_after(u->kernel, branch);
    for (int r = 0; r < 2; r++) unstack_region(u, branch->regions[r]);
    for (int i = 0, count = branch->results.count; i < count; i++) {
        if (!set_has(&u->stacks, result(branch, i))) continue;
        Value **parts = new_parts(u, result(branch, i)), *arms[2];
        for (int p = 0; p < batch_of(result(branch, i)); p++) {
            for (int r = 0; r < 2; r++) {
                Builder inside = builder_at_end(&b, branch->regions[r]);
                arms[r] = part_of(u, &inside, operand(branch->regions[r]->last, i), p);
            }
            parts[p] = branch_yield(u->kernel, branch, arms[0], arms[1]);
        }
        restack(u, b, result(branch, i));
    }
}

static void unstack_region(Unstacker *u, const Region *region) {
    EACH_OP(op, region) {
        if (op->code == OP_FOR) {
            unstack_loop(u, op);
        } else if (op->code == OP_IF) {
            unstack_branch(u, op);
        } else if (op->code == OP_ASYNC || op->code == OP_GRID) {
            unstack_region(u, op->regions[0]);
        } else if (op->results.count && set_has(&u->stacks, result(op, 0)) && stacks_products(op)) {
            Value **parts = new_parts(u, result(op, 0));
            for (int p = 0; p < op->operands.count; p++)
                parts[p] = lone_product(op->code == OP_CONCAT ? operand(op, p) : result(op, 0));
        } else if (follows_stack(u, op)) {
            unstack_op(u, op);
        }
    }
}

void unstack_batches(Kernel *kernel) {
    Unstacker u = {kernel, .arena = &kernel->cx->scratch};
    while (find_stacks(&u, kernel->body)) continue;
    if (!u.stacks.count) return;
    unstack_region(&u, kernel->body);
    for (int i = 0; i < u.olds.count; i++) ir_replace(u.olds.items[i], u.news.items[i]);
    ir_resolve(kernel->body);
}
