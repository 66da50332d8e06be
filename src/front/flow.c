// Turns assignments and jumps into the results of structured branches and loops.
//
// A jump only clears flags in the Flow, which merge like variables. The statements after one that may have
// jumped are recorded inside a *guard*: a branch that stays open until their block ends. So
//
//     if c { continue; } rest        becomes        if c { } else { rest }
//
// and a `break` ends up as the `again` that a loop yields.
#include "elaborator.h"

// The state at the end of an arm.
typedef struct Path {
    Flow flow;
    Object *variables; // the values of the assignable variables
} Path;

struct Branch {
    Op *op;
    Outside outside;
    int arm; // the arm being recorded
    Path other;
    int first_variable, variable_count;
};

Flow straight_flow(const Elaborator *e) {
    return (Flow){{e->yes, e->yes, e->yes}, .result = UNSET};
}

void take_jump(Elaborator *e, Jump jump) {
    for (Jump j = 0; j <= jump; j++) e->flow.clear[j] = e->no;
}

// ---- Values that leave a region

// Makes `value` a result of the region's op. The result is zero in the other arm, or if a loop makes no trip,
// but no path that reads it comes that way.
static Value *pass_value_out(Elaborator *e, Region *region, Value *value) {
    Op *op = region->owner;
    value = resolved(value);
    if (!defined_inside(value, op)) return value;
    Value *zero = NULL;
    if (op->code != OP_ASYNC) {
        Builder before = builder_before(e->kernel, op);
        zero = build_splat(&before, record_constant(e, value->type.element, 0), value->type);
    }
    if (op->code == OP_FOR) {
        int i = loop_carry(e->kernel, op, zero);
        *loop_next(op, i) = value;
        return result(op, i);
    }
    for (int r = 0; r < op_table[op->code].regions; r++)
        add_operand(e->kernel, op->regions[r]->last, op->regions[r] == region ? value : zero);
    return add_result(e->kernel, op, value->type);
}

// The scalars that describe a span are needed at once, so they are never left as futures.
static Value *pass_bound_out(Elaborator *e, Region *region, Value *value) {
    Value *outside = pass_value_out(e, region, value);
    if (outside->op != region->owner || outside == value || region->owner->code != OP_ASYNC) return outside;
    Builder after = builder_after(e->kernel, region->owner);
    return build_unary(&after, OP_AWAIT, outside);
}

// The region is complete, so an axis that was made in it can be changed in place, and keep its identity.
static void pass_axis_out(Elaborator *e, Region *region, Axis axis) {
    Extent *whole = axis.extent && axis.extent->run ? axis.extent->whole.extent : axis.extent;
    for (Extent *extent = whole; extent; extent = extent == whole ? whole->runs : extent->next) {
        bool is_first = extent->lo == extent->start;
        extent->start = pass_bound_out(e, region, extent->start);
        extent->hi = pass_bound_out(e, region, extent->hi);
        if (is_first || defined_inside(resolved(extent->lo), region->owner)) extent->lo = extent->start;
    }
}

static Object pass_leaf_out(Elaborator *e, Object x, void *state) {
    Region *region = state;
    if (x.kind == KIND_DATA) {
        for (int i = 0; i < x.shape->rank; i++) pass_axis_out(e, region, x.shape->axes[i]);
        x.value = pass_value_out(e, region, x.value);
    } else if (x.kind == KIND_SPAN) {
        pass_axis_out(e, region, x.span->axis);
        x = span_object(e, x.span->axis, x.span->offset ? pass_bound_out(e, region, x.span->offset) : NULL);
    } else if (x.kind == KIND_SEQUENCE) {
        Sequence *copy = arena_copy(&e->arena, x.sequence, sizeof *copy);
        if (copy->lo.kind == KIND_DATA) copy->lo.value = pass_bound_out(e, region, copy->lo.value);
        if (copy->hi.kind == KIND_DATA) copy->hi.value = pass_bound_out(e, region, copy->hi.value);
        x.sequence = copy;
    } else if (x.kind == KIND_FUNCTION && x.frame) {
        return complain(e, "a closure cannot be the result of run-time control flow, or of 'async'");
    }
    return x;
}

Object pass_out(Elaborator *e, Region *region, Object x) {
    return map_leaves(e, x, pass_leaf_out, region);
}

// ---- Merging the two arms of a branch

// Records a select in front of the branch, and leaves the builder there until `close_branch`.
static Value *select_before(Elaborator *e, Op *branch, Value *x, Value *y) {
    Value *condition = operand(branch, 0);
    e->b.before = branch;
    if (x == e->yes) return y == e->no ? condition : record_binary(e, OP_OR, condition, y);
    if (y == e->no) return record_binary(e, OP_AND, condition, x);
    if (x == e->no && y == e->yes) return record_value(e, OP_NOT, x->type, VALUES(condition));
    return record_value(e, OP_SELECT, x->type, VALUES(condition, x, y));
}

static Value *merge_values(Elaborator *e, Op *branch, Value *x, Value *y) {
    x = resolved(x);
    y = resolved(y);
    if (x == y) return x;
    if (!x->type.rank && !defined_inside(x, branch) && !defined_inside(y, branch))
        return select_before(e, branch, x, y);
    add_operand(e->kernel, branch->regions[0]->last, x);
    add_operand(e->kernel, branch->regions[1]->last, y);
    return add_result(e->kernel, branch, x->type);
}

static bool is_pliable(Object x) {
    return is_literal(x) || x.choices;
}

// Returns whether every literal of a choice fits the type, and reports the first that does not.
static bool choices_fit(Elaborator *e, Object x, Element element) {
    if (!x.choices) return !is_poison(implicit_cast(e, x, element, false, "the other value"));
    return spend(e, 1) && choices_fit(e, x.choices[0], element) && choices_fit(e, x.choices[1], element);
}

// Gives a literal, or a choice among literals, the type and axes of what it merges with.
static Object conform_to(Elaborator *e, Object x, Object other) {
    if (!is_pliable(x) || (is_pliable(other) && element_of(other) != F32)) return typed(e, x);
    Element element = element_of(other);
    if (element == BOOL || (element_of(x) == F32 && !element_is_float(element))) return typed(e, x);
    if (x.choices && x.element != element && !choices_fit(e, x, element)) return POISON;
    x = is_literal(x) ? implicit_cast(e, x, element, false, "the other value") : explicit_cast(e, x, element);
    return stretch(e, x, shape_of(other));
}

static Object merge_numbers(Elaborator *e, Op *branch, Object x, Object y, const char *what) {
    e->b.before = branch->regions[0]->last;
    Object first = conform_to(e, x, y);
    e->b.before = branch->regions[1]->last;
    Object second = conform_to(e, y, x);
    if (is_poison(first) || is_poison(second)) return POISON;
    if (first.element != second.element || !same_axes(shape_of(first), shape_of(second)))
        return complain(e, "%s must agree in type and axes, but one is %s and the other %s", what,
                        describe(e, x), describe(e, y));
    Value *merged = merge_values(e, branch, value_of(e, first), value_of(e, second));
    const Object *choices =
        is_pliable(x) && is_pliable(y) ? arena_copy(&e->arena, (Object[]){x, y}, 2 * sizeof x) : NULL;
    Object z = {KIND_DATA, first.element, .choices = choices, .value = merged, .shape = shape_of(first)};
    return choices ? with_quotient_of(z, x, y) : z;
}

static Object merge_objects(Elaborator *e, Op *branch, Object x, Object y, const char *what) {
    if (is_poison(x) || is_poison(y) || !spend(e, 1)) return POISON;
    if (same_object(e, x, y)) return x;
    if (x.kind == KIND_UNSET) return pass_out(e, branch->regions[1], y);
    if (y.kind == KIND_UNSET) return pass_out(e, branch->regions[0], x);
    if (is_number(x) && is_number(y)) return merge_numbers(e, branch, x, y, what);
    if (has_items(x) && x.kind == y.kind && x.count == y.count) {
        Object *items = new_items(e, x.count);
        for (int i = 0; i < x.count; i++) items[i] = merge_objects(e, branch, x.items[i], y.items[i], what);
        return with_items(e, x, items);
    }
    if (x.kind == KIND_NOTHING || y.kind == KIND_NOTHING)
        return complain(e, "%s must agree, but one path gives %s and another gives nothing", what,
                        describe(e, x.kind == KIND_NOTHING ? y : x));
    if (x.kind != y.kind || has_items(x))
        return complain(e, "%s must agree, but one is %s and the other %s", what, describe(e, x),
                        describe(e, y));
    return complain(
        e,
        "%s are chosen at run time, so they must be numbers, tiles, or tuples or futures of them, not %s%s",
        what, describe(e, x),
        x.kind == KIND_TENSOR && x.tensor->view ? "; choose the subscript instead, as in 'A.at[c ? i : j]'"
                                                : "");
}

// ---- Branches

Branch *open_branch(Elaborator *e, Value *condition) {
    Branch *branch = NEW(&e->arena, Branch);
    branch->op = build_op(&e->b, OP_IF, VALUES(condition));
    branch->first_variable = e->setting.first_assignable;
    branch->variable_count = e->variables.count - branch->first_variable;
    branch->other = (Path){e->flow, new_items(e, branch->variable_count)};
    for (int i = 0; i < branch->variable_count; i++)
        branch->other.variables[i] = e->variables.items[branch->first_variable + i]->value;
    branch->outside = enter_region(e, branch->op->regions[0]);
    return branch;
}

void switch_arm(Elaborator *e, Branch *branch) {
    Flow flow = e->flow;
    e->flow = branch->other.flow;
    branch->other.flow = flow;
    for (int i = 0; i < branch->variable_count; i++) {
        Object *current = &e->variables.items[branch->first_variable + i]->value, kept = *current;
        *current = branch->other.variables[i];
        branch->other.variables[i] = kept;
    }
    branch->arm = !branch->arm;
    e->b.before = branch->op->regions[branch->arm]->last;
}

static bool is_empty(const Region *region) {
    return region->first == region->last;
}

void close_branch(Elaborator *e, Branch *branch, const char *results) {
    if (branch->arm) switch_arm(e, branch);
    Op *op = branch->op;
    const Path *other = &branch->other;
    for (int i = 0; i < branch->variable_count; i++) {
        Object *current = &e->variables.items[branch->first_variable + i]->value;
        *current = merge_objects(e, op, *current, other->variables[i], "a variable's values");
    }
    e->flow.result = merge_objects(e, op, e->flow.result, other->flow.result, results);
    const Flow own = e->flow;
    for (int j = 0; j < JUMP_COUNT; j++) {
        bool repeats =
            j && own.clear[j] == own.clear[j - 1] && other->flow.clear[j] == other->flow.clear[j - 1];
        e->flow.clear[j] =
            repeats ? e->flow.clear[j - 1] : merge_values(e, op, own.clear[j], other->flow.clear[j]);
    }
    leave_region(e, branch->outside);
    if (!op->results.count && is_empty(op->regions[0]) && is_empty(op->regions[1])) op_remove(op);
}

void dissolve_branch(Elaborator *e, Branch *branch) {
    Region *arm = branch->op->regions[branch->arm];
    while (!is_empty(arm)) op_move_before(arm->first, branch->op);
    leave_region(e, branch->outside);
    op_remove(branch->op);
}

// ---- Guards

void close_statement_branch(Elaborator *e, Branch *branch) {
    if (e->flow.result.kind != KIND_UNSET)
        locate(e, e->flow.result_loc);
    else if (branch->other.flow.result.kind != KIND_UNSET)
        e->flow.result_loc = branch->other.flow.result_loc;
    Loc result_loc = e->flow.result_loc;
    close_branch(e, branch, "a function's results");
    e->flow.result_loc = result_loc;
}

void end_if(Elaborator *e, Branch *branch) {
    Value *own = e->flow.clear[JUMP_CONTINUE], *other = branch->other.flow.clear[JUMP_CONTINUE];
    bool only_own_jumps = own == e->no && other == e->yes, only_other_jumps = own == e->yes && other == e->no;
    if (only_own_jumps) switch_arm(e, branch);
    if (only_own_jumps || only_other_jumps)
        VEC_PUSH(&e->arena, &e->guards, branch);
    else
        close_statement_branch(e, branch);
}

bool reach_statement(Elaborator *e) {
    Value *reached = e->flow.clear[JUMP_CONTINUE];
    if (reached == e->no || e->stopped) return false;
    if (reached == e->yes) return true;
    Branch *guard = open_branch(e, reached);
    for (int j = 0; j < JUMP_COUNT; j++)
        if (e->flow.clear[j] == reached) guard->other.flow.clear[j] = e->no;
    e->flow = straight_flow(e);
    VEC_PUSH(&e->arena, &e->guards, guard);
    return true;
}

void close_guards(Elaborator *e, int kept) {
    while (e->guards.count > kept) close_statement_branch(e, e->guards.items[--e->guards.count]);
}

// ---- Loops

static Object carry_leaf(Elaborator *e, Object x, void *state) {
    Loop *loop = state;
    if (x.kind != KIND_DATA) return x;
    VEC_PUSH(&e->arena, &loop->initial, x.value);
    x.value = add_argument(e->kernel, loop->op->regions[0], x.value->type);
    return x;
}

// Every variable becomes a loop argument, since a closure may assign any. The arguments of variables that the
// body leaves unchanged are removed later.
Loop open_loop(Elaborator *e, Value *count) {
    Loop loop = {.op = build_op(&e->b, OP_FOR, VALUES(count))};
    Region *body = loop.op->regions[0];
    add_argument(e->kernel, body, count->type);
    add_operand(e->kernel, body->last, e->yes);
    for (int i = e->setting.first_assignable; i < e->variables.count && spend(e, 1); i++)
        e->variables.items[i]->value = map_leaves(e, e->variables.items[i]->value, carry_leaf, &loop);
    loop.outside = enter_region(e, body);
    return loop;
}

static Object settle_leaf(Elaborator *e, Object x, void *state) {
    Loop *loop = state;
    if (x.kind != KIND_DATA) return x;
    Op *op = loop->op;
    Values *arguments = &op->regions[0]->arguments;
    Value *initial = loop->initial.items[loop->settled], *inside = arguments->items[++loop->settled];
    if (resolved(x.value) == inside) {
        ir_replace(inside, initial);
        x.value = initial;
        return x;
    }
    inside->index = arguments->count;
    arguments->items[arguments->count++] = inside;
    add_operand(e->kernel, op, initial);
    add_operand(e->kernel, op->regions[0]->last, x.value);
    x.value = add_result(e->kernel, op, initial->type);
    return x;
}

void close_loop(Elaborator *e, Loop *loop) {
    Op *op = loop->op;
    Region *body = op->regions[0];
    body->arguments.count = 1;
    for (int i = e->setting.first_assignable; i < e->variables.count; i++)
        e->variables.items[i]->value = map_leaves(e, e->variables.items[i]->value, settle_leaf, loop);
    *loop_again(op) = e->flow.clear[JUMP_BREAK];
    Value *not_returned = e->flow.clear[JUMP_RETURN];
    if (not_returned != e->yes) {
        int i = loop_carry(e->kernel, op, e->yes);
        *loop_next(op, i) = not_returned;
        not_returned = result(op, i);
        e->flow.result = pass_out(e, body, e->flow.result);
    }
    for (int j = 0; j < JUMP_COUNT; j++) e->flow.clear[j] = not_returned;
    leave_region(e, loop->outside);
}
