// Moves the test of a `while` loop of products to its end, so that they stand under no condition and can
// overlap:
//
//     loop { c = test(x); if c { x = body(x) }; again = c }
//     if test(x) { loop { x = body(x); again = test(x) } }
//
// Needs: channels, in one sequential program.
#include "heddle/sched.h"

// The branch that holds all of a trip's work, or NULL.
static Op *guarded_body(const Op *loop) {
    Op *branch = loop->regions[0]->last->previous;
    if (!is_constant(operand(loop, 0), ENDLESS) || loop_trip(loop)->uses.count || !branch ||
        branch->code != OP_IF || operand(branch, 0) != *loop_again(loop) || !contains(branch, OP_ISSUE))
        return NULL;
    const Region *otherwise = branch->regions[1];
    if (otherwise->first != otherwise->last) return NULL;
    for (int i = 0; i < loop->results.count; i++) {
        const Value *next = *loop_next(loop, i);
        if (next->op != branch || operand(otherwise->last, next->index) != loop_argument(loop, i))
            return NULL;
    }
    // The test is cheap, and what the body shares with it can be worked out again there.
    for (const Op *op = loop->regions[0]->first; op != branch; op = op->next)
        if (op_effects(op) || op->regions[0] || is_tile(result(op, 0))) return NULL;
    return branch;
}

static Value *build_test(Builder *b, const Op *loop, const Op *branch, Value *const *state) {
    Map map = {0};
    for (int i = 0; i < loop->results.count; i++)
        map_value(b->kernel, &map, loop_argument(loop, i), state[i]);
    for (const Op *op = loop->regions[0]->first; op != branch; op = op->next) clone_op(b, op, &map);
    return mapped(&map, operand(branch, 0));
}

static void invert(Kernel *kernel, Op *loop, Op *branch) {
    for (int i = 0; i < loop->results.count; i++)
        *loop_next(loop, i) = operand(branch->regions[0]->last, (*loop_next(loop, i))->index);
    Builder before = builder_before(kernel, loop), end = builder_before(kernel, loop->regions[0]->last);
    Value *enters = build_test(&before, loop, branch, loop_initial(loop, 0));
    *loop_again(loop) = build_test(&end, loop, branch, loop_next(loop, 0));
    splice_before(branch->regions[0], branch);
    op_remove(branch);
    guard_loop(kernel, loop, enters);
}

void invert_loops(Scheduler *s, Op *grid) {
    if (grid->at.schedule != SCHEDULE_SPATIAL) return;
    Ops loops = ops_with(s->kernel, grid->regions[0], OP_FOR);
    ir_find_uses(s->kernel, grid->regions[0]);
    VEC_EACH(loop, &loops) {
        Op *branch = is_sequential_loop(*loop) && !contains(*loop, OP_FOR) ? guarded_body(*loop) : NULL;
        if (branch) invert(s->kernel, *loop, branch);
    }
}
