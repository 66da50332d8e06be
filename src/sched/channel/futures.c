// Resolves futures. A load or a product goes to a background engine with or without `async`, so theirs just
// disappears; any other `async` stays, to become a role, if the grid can have one for it.
// Needs: no `await`. Leaves: no `async` but tasks.
#include "heddle/sched.h"

// Whether it does more than load or multiply, with the scalars, indices and masks that those take.
static bool is_task(const Op *async) {
    EACH_OP_DEEP(op, async->regions[0]) {
        if (op->regions[0] || op_is(op, WRITES)) return true;
        if (!op_is(op, ELEMENTWISE) || !is_tile(result(op, 0))) continue;
        Element element = result(op, 0)->type.element;
        if (element != BOOL && element != I32 && element != I64) return true;
    }
    return false;
}

// A tensor that the task and the rest of the grid both touch, and one of them writes.
static const Op *contested_access(Scheduler *s, const Op *grid, const Op *async) {
    Map written = tensors_written(scratch(s), grid), inside = {0};
    EACH_OP_DEEP(op, async->regions[0])
        if (is_access(op) && set_has(&written, access_owner(op))) set_add(s, &inside, access_owner(op));
    EACH_OP_DEEP(op, grid->regions[0])
        if (is_access(op) && set_has(&inside, access_owner(op)) && !ancestor_in(async->regions[0], op))
            return op;
    return NULL;
}

static bool rules_out_roles(const Scheduler *s, const Op *grid) {
    Schedule asked = grid->at.schedule;
    EACH_OP_DEEP(op, grid->regions[0])
        if (!asked && op->code == OP_FOR && op->at.schedule != SCHEDULE_STATIC) asked = op->at.schedule;
    if (!asked) asked = s->asked->schedule;
    return asked && asked != SCHEDULE_SPATIAL;
}

// Why a task must run in its place, or NULL.
static const char *obstacle(Scheduler *s, const Op *grid, const Op *async, int tasks) {
    if (!s->target->spatial) return arena_printf(scratch(s), "%s has no spatial schedule", s->target->name);
    if (rules_out_roles(s, grid)) return "the grid's schedule is not the spatial one";
    if (settle(&s->placement->tasks, TASKS_ROLES) == TASKS_INLINE)
        return "the block has no room for more roles";
    if (enclosing(async, OP_ASYNC)) return "it is part of another task";
    if (tasks == MAX_TASKS) return "a grid has at most two tasks";
    if (contains(async, OP_PRINT)) return "it prints";
    const Op *other = contested_access(s, grid, async);
    if (!other) return NULL;
    return arena_printf(scratch(s), "line %d also touches '%s', which is written", other->loc.line,
                        tensor_name(s->kernel, other));
}

// ---- Loads that a loop carries

static bool loads_alike(const Op *a, const Op *b, const Map *written) {
    if (!a || !b || operand(a, 0) != operand(b, 0) || set_has(written, access_owner(a))) return false;
    for (int d = 0; d < access_rank(a); d++)
        if (a->at.axes.items[d] != b->at.axes.items[d]) return false;
    return !access_gathers(a) && !access_gathers(b);
}

// Carries the subscripts of a prefetch instead of its tile. The load then stands where the tile is used, and
// the schedule runs it as far ahead as it can.
static void carry_subscripts(Scheduler *s, Op *loop, int carried, const Op *first, const Op *next) {
    Builder before = builder_before(s->kernel, loop), end = builder_before(s->kernel, loop->regions[0]->last);
    Builder top = builder_before(s->kernel, loop->regions[0]->first), after = builder_after(s->kernel, loop);
    Op *inside = clone_op(&top, next, &(Map){0}), *outside = clone_op(&after, next, &(Map){0});
    inside->at.exact = outside->at.exact = first->at.exact | next->at.exact;
    for (int i = 1; i < first->operands.count; i++) {
        Value *x = operand(first, i), *y = operand(next, i);
        if (x == y) continue;
        Element element = x->type.element == y->type.element ? x->type.element : I64;
        int slot = loop_carry(s->kernel, loop, build_cast(&before, x, element));
        *loop_next(loop, slot) = build_cast(&end, y, element);
        inside->operands.items[i] = loop_argument(loop, slot);
        outside->operands.items[i] = result(loop, slot);
    }
    ir_replace(loop_argument(loop, carried), result(inside, 0));
    ir_replace(result(loop, carried), result(outside, 0));
}

static void sink_carried_loads(Scheduler *s, Op *grid) {
    Map written = tensors_written(scratch(s), grid);
    Ops loops = ops_with(s->kernel, grid->regions[0], OP_FOR);
    VEC_EACH(it, &loops) {
        for (int i = 0, count = (*it)->results.count; i < count; i++) {
            const Op *first = defined_by(*loop_initial(*it, i), OP_LOAD),
                     *next = defined_by(*loop_next(*it, i), OP_LOAD);
            if (is_tile(result(*it, i)) && loads_alike(first, next, &written) && contains(*it, OP_DOT))
                carry_subscripts(s, *it, i, first, next);
        }
    }
}

// A product in an `async` is marked to start no later than the source says. A load needs no mark, since it
// always runs as far ahead as it can.
static void mark_eager(Scheduler *s, const Op *async) {
    EACH_OP_DEEP(op, async->regions[0]) op->at.eager |= op->code == OP_DOT;
    if (!contains(async, OP_DOT) && contains(async, OP_LOAD))
        diag_aside(s->kernel->cx, async->loc,
                   "this 'async' changes nothing: a load runs as far ahead as it can without it");
}

void resolve_futures(Scheduler *s, Op *grid) {
    Ops asyncs = ops_with(s->kernel, grid->regions[0], OP_ASYNC);
    int tasks = 0;
    VEC_EACH(it, &asyncs) {
        const char *why = is_task(*it) ? obstacle(s, grid, *it, tasks) : "";
        if (why && *why) diag_remark(s->kernel->cx, (*it)->loc, "this task runs in program order: %s", why);
        if (why && !*why) mark_eager(s, *it);
        if (why) inline_region(*it);
        tasks += !why;
    }
    ir_resolve(grid->regions[0]);
    sink_carried_loads(s, grid);
}

void drop_awaits(Kernel *kernel, bool tasks_too) {
    Ops awaits = ops_with(kernel, kernel->body, OP_AWAIT), asyncs = ops_with(kernel, kernel->body, OP_ASYNC);
    VEC_EACH(it, &awaits) {
        ir_replace(result(*it, 0), operand(*it, 0));
        op_remove(*it);
    }
    VEC_EACH(it, &asyncs)
        if (tasks_too || !enclosing(*it, OP_GRID)) inline_region(*it);
    ir_resolve(kernel->body);
}
