// Gives each half of a tall tile's rows to a consumer of its own. Where threads work between two products, as
// in attention, the matrix unit then serves one half while the other's threads are busy, and both halves
// share the loads of the B operands:
//
//     s = q @ k; o += f(s) @ v    ->    s0 = q0 @ k; s1 = q1 @ k; o0 += f(s0) @ v; o1 += f(s1) @ v
//
// The halves are built backwards from the stores, each op beside its original. If a whole product is still
// needed afterwards, its rows depend on each other, and the placement is ruled out.
// Needs: units and warps. Leaves: one sequential program, with {consumer} on the ops of the second half.
#include "heddle/windows.h"

// A half that a loop carries, whose next value is still to be built.
typedef struct Carried {
    Op *loop;
    int whole, half; // among its results
    Window window;
} Carried;

typedef struct Half {
    Scheduler *s;
    int consumer;
    Map made; // by tile and window
    VEC(Carried) open;
    bool stuck;
} Half;

static Value *half_of(Half *h, Value *tile, const Window *w);

// ---- One op

static Value *const *halves_of(Half *h, const Op *op, const Window *w) {
    Values operands = {0};
    VEC_EACH(it, &op->operands) VEC_PUSH(scratch(h->s), &operands, half_of(h, *it, w));
    return operands.items;
}

static Op *build_by_elements(Half *h, Op *op, const Window *w) {
    Window from = operand_window(op, w);
    Value *const *operands = halves_of(h, op, &from);
    Builder b = builder_before(h->s->kernel, op);
    return build_in_window(&b, op, w, operands);
}

// The window of an operand of an op that works along one axis, which must not be the one that is cut.
static Window across_axis(Half *h, const Value *tile, const Window *w, int axis, const Value *other) {
    Window from = *w;
    h->stuck |= w->widths[axis] != tile->type.shape[axis];
    from.widths[axis] = other->type.shape[axis];
    return from;
}

// A reduction, scan, slice or concatenation works along its {axis}, and a product along its columns.
static Op *build_along_axis(Half *h, const Value *tile, const Window *w) {
    Op *op = tile->op;
    Builder b = builder_before(h->s->kernel, op);
    Op *half = clone_op(&b, op, &(Map){0});
    for (int i = 0; i < op->operands.count; i++) {
        if (op->code == OP_DOT && outer_axis(i) == 1) continue;
        Window from = across_axis(h, tile, w, op->code == OP_DOT ? 1 : op->at.axis, operand(op, i));
        half->operands.items[i] = half_of(h, operand(op, i), &from);
    }
    for (int i = 0; i < op->results.count; i++) {
        result(half, i)->type = seen_through(result(op, i)->type, w);
        remember_window(h->s, &h->made, result(op, i), w, result(half, i));
    }
    return half;
}

// ---- Control flow carries the halves beside the whole

static void carry_half(Half *h, Op *loop, int whole, const Window *w) {
    int half = loop_carry(h->s->kernel, loop, half_of(h, *loop_initial(loop, whole), w));
    remember_window(h->s, &h->made, loop_argument(loop, whole), w, loop_argument(loop, half));
    remember_window(h->s, &h->made, result(loop, whole), w, result(loop, half));
    VEC_PUSH(scratch(h->s), &h->open, (Carried){loop, whole, half, *w});
}

// Builds the next values of the carried halves. This comes last, since they may depend on ops that were still
// being built.
static void close_loops(Half *h) {
    while (h->open.count) {
        Carried c = h->open.items[--h->open.count];
        Value *next = half_of(h, *loop_next(c.loop, c.whole), &c.window);
        *loop_next(c.loop, c.half) = next;
    }
}

static Value *merge_half(Half *h, Op *branch, int whole, const Window *w) {
    Value *if_true = half_of(h, operand(branch->regions[0]->last, whole), w);
    Value *if_false = half_of(h, operand(branch->regions[1]->last, whole), w);
    return branch_yield(h->s->kernel, branch, if_true, if_false);
}

static bool works_along_axis(const Op *op) {
    return op->code == OP_DOT || op->code == OP_REDUCE || op->code == OP_SCAN || op->code == OP_SLICE ||
           op->code == OP_CONCAT;
}

// A tile that both halves need whole is computed by each, unless that takes an exchange of elements.
static Value *half_of(Half *h, Value *tile, const Window *w) {
    if (!is_tile(tile) || h->stuck) return tile;
    Value *known = recall_window(&h->made, tile, w);
    if (known) return known;
    Op *op = tile->op ? tile->op : tile->region->owner, *half = NULL;
    if (passes_windows(op) && op->code != OP_ATOMIC)
        half = build_by_elements(h, op, w);
    else if (is_whole(tile->type, w))
        return tile;
    else if (works_along_axis(op))
        half = build_along_axis(h, tile, w);
    else if (op->code == OP_IF)
        return remember_window(h->s, &h->made, tile, w, merge_half(h, op, tile->index, w));
    else if (op->code == OP_FOR)
        carry_half(h, op, tile->op ? tile->index : tile->index - 1, w);
    else
        h->stuck = true;
    if (!half) return h->stuck ? tile : recall_window(&h->made, tile, w);
    half->at.consumer = h->consumer;
    return remember_window(h->s, &h->made, tile, w, result(half, tile->index));
}

// ---- The grid

// Whether each product is two instructions tall.
static bool can_halve_products(Scheduler *s, const Op *grid) {
    EACH_OP_DEEP(op, grid->regions[0])
        if (op->code == OP_DOT && (!uses_tensor_memory(s->target, product_unit(s->target, op)) ||
                                   result(op, 0)->type.shape[0] != MAX_CONSUMERS * TENSOR_MEMORY_LANES))
            return false;
    return true;
}

// No barrier orders the two consumers' accesses, so a written tensor may be accessed in only one place.
static bool keeps_memory_apart(Scheduler *s, const Op *grid) {
    Map written = tensors_written(scratch(s), grid), accessed = {0};
    EACH_OP_DEEP(op, grid->regions[0]) {
        if (op->code == OP_ASYNC || op_is(op, SYNCS)) return false;
        if (is_access(op) && set_has(&written, access_owner(op)) && !set_add(s, &accessed, access_owner(op)))
            return false;
    }
    return true;
}

// The tile axis along which a store can be halved so that the halves never overlap, or -1.
static int row_axis(const Op *store) {
    int found = -1;
    for (int d = 0; d < access_rank(store) && !access_gathers(store); d++) {
        int axis = store->at.axes.items[d];
        if (axis < 0 || access_width(store, d) != MAX_CONSUMERS * TENSOR_MEMORY_LANES) continue;
        bool moves = false;
        for (const Op *loop = loop_around(store); loop; loop = loop_around(loop))
            moves |= defined_inside(access_index(store, d), loop);
        if (!moves && (found < 0 || axis < found)) found = axis;
    }
    return found;
}

// Returns whether no whole product is left.
static bool halve_stores(Scheduler *s, Op *grid) {
    Ops stores = ops_with(s->kernel, grid->regions[0], OP_STORE), halved = {0};
    VEC_EACH(store, &stores)
        if (row_axis(*store) >= 0) VEC_PUSH(scratch(s), &halved, *store);
    Builder top = builder_before(s->kernel, grid->regions[0]->first);
    for (int consumer = 0; consumer < MAX_CONSUMERS; consumer++) {
        Half h = {.s = s, .consumer = consumer};
        Value *origin = consumer ? build_int(&top, I32, (int64_t)consumer * TENSOR_MEMORY_LANES) : NULL;
        VEC_EACH(store, &halved) {
            Window w = window_along(access_type(*store), row_axis(*store), origin, TENSOR_MEMORY_LANES);
            build_by_elements(&h, *store, &w)->at.consumer = consumer;
        }
        close_loops(&h);
        if (h.stuck) return false;
    }
    VEC_EACH(store, &halved) op_remove(*store);
    remove_dead_code(s->kernel);
    EACH_OP_DEEP(op, grid->regions[0])
        if (op->code == OP_DOT && result(op, 0)->type.shape[0] != TENSOR_MEMORY_LANES) return false;
    return true;
}

void halve_rows(Scheduler *s, Op *grid) {
    if (s->placement->consumers != CONSUMERS_HALVES) return;
    if (!can_halve_products(s, grid))
        rule_out(s, MISS_CONSUMERS, "its products are not two instructions tall");
    else if (!keeps_memory_apart(s, grid))
        rule_out(s, MISS_CONSUMERS, "it has a task, or touches a written tensor in two places");
    else if (!halve_stores(s, grid))
        rule_out(s, MISS_CONSUMERS, "its rows depend on each other, or do not end in plain stores");
}
