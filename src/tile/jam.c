// Gives a block two neighbouring iterations of a grid at once, each with a consumer of its own. Their loops
// become one, so the matrix unit serves one iteration while the other's threads are busy, and a B operand
// that both need is loaded once:
//
//     for q { for k { o += f(Q[q] @ K[k]) @ V[k] } }
//     for q in steps of 2 { for k { o0 += f(Q[q] @ K[k]) @ V[k]; o1 += f(Q[q + 1] @ K[k]) @ V[k] } }
//
// If the range is odd, its last iteration is paired with a copy of itself that stores nothing.
// Needs: units and warps. Leaves: one sequential program, with {consumer} on the ops of the second iteration.
#include "heddle/tile.h"

typedef struct Jam {
    Scheduler *s;
    const Op *range;
    const Map *written;
    Map varying; // the values that may differ between the two iterations
    Map twins;
    Value *exists; // whether the second iteration is within the range
} Jam;

static bool may_vary(const Value *value, const void *data) {
    const Jam *jam = data;
    return value == loop_trip(jam->range) || (value->op && is_anchored(value->op, jam->written));
}

// The load of a B operand that is the same in both iterations, or NULL.
static const Op *shared_operand(const Jam *jam, const Op *dot) {
    const Value *x = operand(dot, 1);
    while (defined_by(x, OP_TRANSPOSE)) x = operand(x->op, 0);
    return set_has(&jam->varying, x) ? NULL : defined_by(x, OP_LOAD);
}

// The bytes of operands that the iterations share, or -1 if their control flow may diverge.
static int64_t shared_bytes(const Jam *jam) {
    int64_t bytes = 0;
    EACH_OP_DEEP(op, jam->range->regions[0]) {
        bool steers = op->code == OP_IF || op->code == OP_FOR;
        if (steers && (set_has(&jam->varying, operand(op, 0)) ||
                       (op->code == OP_FOR && set_has(&jam->varying, *loop_again(op)))))
            return -1;
        if (op->code == OP_DOT && shared_operand(jam, op)) bytes += type_bytes(operand(op, 1)->type);
    }
    return bytes;
}

static bool needs_twin(const Jam *jam, const Value *value) {
    return is_tile(value) || set_has(&jam->varying, value);
}

static void jam_region(Jam *jam, const Region *region);

static void jam_loop(Jam *jam, Op *loop) {
    Kernel *kernel = jam->s->kernel;
    int count = loop->results.count;
    for (int i = 0; i < count; i++) {
        if (!needs_twin(jam, loop_argument(loop, i))) continue;
        int twin = loop_carry(kernel, loop, mapped(&jam->twins, *loop_initial(loop, i)));
        map_value(kernel, &jam->twins, loop_argument(loop, i), loop_argument(loop, twin));
        map_value(kernel, &jam->twins, result(loop, i), result(loop, twin));
    }
    jam_region(jam, loop->regions[0]);
    for (int i = 0; i < count; i++)
        if (needs_twin(jam, loop_argument(loop, i)))
            *loop_next(loop, mapped(&jam->twins, result(loop, i))->index) =
                mapped(&jam->twins, *loop_next(loop, i));
}

static void jam_branch(Jam *jam, Op *branch) {
    for (int arm = 0; arm < 2; arm++) jam_region(jam, branch->regions[arm]);
    for (int i = 0, count = branch->results.count; i < count; i++) {
        if (!needs_twin(jam, result(branch, i))) continue;
        Value *first = mapped(&jam->twins, operand(branch->regions[0]->last, i));
        Value *second = mapped(&jam->twins, operand(branch->regions[1]->last, i));
        map_value(jam->s->kernel, &jam->twins, result(branch, i),
                  branch_yield(jam->s->kernel, branch, first, second));
    }
}

static void jam_op(Jam *jam, Op *op) {
    if (!is_effect(op) && !needs_twin(jam, result(op, 0))) return;
    Builder b = builder_after(jam->s->kernel, op);
    Op *twin = clone_op(&b, op, &jam->twins);
    twin->at.consumer = 1;
    if (op->code == OP_DOT && shared_operand(jam, op)) twin->operands.items[1] = operand(op, 1);
    if (is_effect(op)) guard_op(b.kernel, twin, jam->exists);
}

static void jam_region(Jam *jam, const Region *region) {
    for (Op *op = region->first, *next; op != region->last; op = next) {
        next = op->next;
        if (op->at.consumer) continue;
        (op->code == OP_FOR ? jam_loop : op->code == OP_IF ? jam_branch : jam_op)(jam, op);
    }
}

static void jam_range(Jam *jam, Op *range) {
    Kernel *kernel = jam->s->kernel;
    Region *body = range->regions[0];
    Value *count = operand(range, 0), *trip = loop_trip(range);
    Op *outermost = range; // Ranges are numbered as one only while their counts do not depend on each other.
    while (parent_op(outermost) && !defined_inside(count, parent_op(outermost)) && outermost->code != OP_GRID)
        outermost = parent_op(outermost);
    Builder before = builder_before(kernel, outermost), top = builder_before(kernel, body->first);
    Value *pairs = build_with_int(&before, OP_CDIV, build_cast(&before, count, U32), 2);
    range->operands.items[0] = build_cast(&before, pairs, count->type.element);
    body->arguments.count = 0;
    Value *first = build_with_int(&top, OP_MUL, add_argument(kernel, body, trip->type), 2),
          *second = build_with_int(&top, OP_ADD, first, 1);
    jam->exists = build_binary(&top, OP_NE, second, count);
    map_value(kernel, &jam->twins, trip,
              build_trip(&top, build_select(&top, jam->exists, second, first), count));
    Value *own = build_trip(&top, first, count);
    jam_region(jam, body);
    ir_replace(trip, own);
}

// An iteration that is repeated without its effects must not read them back.
static bool can_repeat_iterations(const Op *grid, const Map *written) {
    EACH_OP_DEEP(op, grid->regions[0]) {
        if (op->code == OP_ASYNC || (op->code == OP_ATOMIC && result(op, 0)->uses.count)) return false;
        if (op->code == OP_LOAD && set_has(written, access_owner(op))) return false;
    }
    return true;
}

void jam_iterations(Scheduler *s, Op *grid) {
    if (s->placement->consumers != CONSUMERS_ITERATIONS) return;
    Map written = tensors_written(scratch(s), grid);
    Jam best = {0};
    int64_t most = 1;
    ir_find_uses(s->kernel, grid->regions[0]);
    for (Op *range = inner_range(grid->regions[0]); range; range = inner_range(range->regions[0])) {
        Jam jam = {s, range, .written = &written};
        jam.varying = dependent_values(s, grid, may_vary, &jam);
        if (facts_of(s->facts, operand(range, 0)).max < 2 || shared_bytes(&jam) < most) continue;
        most = shared_bytes(&jam);
        best = jam;
    }
    bool in_tensor_memory = true;
    EACH_OP_DEEP(op, grid->regions[0])
        in_tensor_memory &= op->code != OP_DOT || uses_tensor_memory(s->target, product_unit(s->target, op));
    if (!in_tensor_memory)
        rule_out(s, MISS_CONSUMERS,
                 "only products in tensor memory can share their operands between consumers");
    else if (!can_repeat_iterations(grid, &written))
        rule_out(s, MISS_CONSUMERS, "it has a task, or reads what it writes");
    else if (!best.range)
        rule_out(s, MISS_CONSUMERS, "neighbouring iterations share no operand, or may take different paths");
    else
        jam_range(&best, (Op *)best.range);
}
