// Evaluates expressions. calls.c has calls, and scopes.c has names.
#include "elaborator.h"

#include <string.h>

Object evaluate_list(Elaborator *e, const Node *node) {
    Object *items = new_items(e, node->list.count);
    for (int i = 0; i < node->list.count; i++) items[i] = evaluate(e, node->list.items[i]);
    locate(e, node->loc);
    return with_items(e, (Object){KIND_TUPLE, .count = node->list.count}, items);
}

// ---- Members and subscripts

static Object string_object(const char *string) {
    return (Object){KIND_STRING, .string = string};
}

static Object target_member(const Target *target, const char *name) {
    if (strcmp(name, "name") == 0) return string_object(target->name);
    if (strcmp(name, "vendor") == 0) return string_object(target->vendor == VENDOR_AMD ? "amd" : "nvidia");
    if (strcmp(name, "warp_size") == 0) return integer_object(target->warp_size);
    if (strcmp(name, "tensor_memory") == 0) return constant_object(BOOL, target->tensor_columns > 0);
    return strcmp(name, "shared_bytes") == 0 ? integer_object(target->shared_bytes) : UNSET;
}

static Object array_member(Elaborator *e, Object x, const char *name) {
    if (strcmp(name, "dtype") == 0) return type_object(element_of(x));
    if (strcmp(name, "shape") == 0)
        return x.kind == KIND_TENSOR ? x.tensor->shape : shape_tuple(e, shape_of(x));
    if (x.kind == KIND_TENSOR && strcmp(name, "at") == 0) return (Object){KIND_AT, .tensor = x.tensor};
    if (strcmp(name, "T") != 0) return UNSET;
    return x.kind == KIND_TENSOR ? complain(e, "'.T' transposes a tile, not a tensor; write 'A[j, i].T'")
                                 : transposed(e, x, UNSET);
}

static Object module_member(Elaborator *e, const File *module, const Symbol *name) {
    const Declaration *item = map_get_pointer(&module->by_name, name);
    if (item) return item_object(e, item);
    Guess guess = {.wrong = name->text};
    for (int i = 0; i < module->items->list.count && spend(e, 8); i++)
        guess_offer(&guess, module->items->list.items[i]->name->text);
    return complain(e, "%s has no '%s'%s", module->source.path, name->text, guess_text(&e->arena, &guess));
}

static Object complain_of_member(Elaborator *e, Object x, const char *name) {
    const char *advice = foreign_name_advice(name);
    if (x.kind == KIND_TARGET)
        advice = "it has 'name', 'vendor', 'warp_size', 'shared_bytes' and 'tensor_memory'";
    if (x.kind == KIND_SPAN) advice = "a span has 'start', 'end', 'size' and 'width'";
    for (int i = 0; !advice && is_number(x) && builtin_name(i); i++)
        if (strcmp(builtin_name(i), name) == 0)
            advice = arena_printf(&e->arena, "it is a function: write '%s(x)'", name);
    if (!advice && is_number(x)) advice = "a tile has 'T', 'shape' and 'dtype'";
    if (!advice && x.kind == KIND_TENSOR) advice = "a tensor has 'shape', 'dtype' and 'at'";
    if (x.kind == KIND_FUTURE) advice = "'await' it first";
    return complain(e, "%s has no member '%s'%s%s", describe(e, x), name, advice ? "; " : "",
                    advice ? advice : "");
}

static Object evaluate_member(Elaborator *e, const Node *node) {
    const char *name = node->name->text;
    Object x = evaluate(e, node->a), member = UNSET;
    locate(e, node->loc);
    if (is_poison(x)) return x;
    if (x.kind == KIND_MODULE) return module_member(e, x.module, node->name);
    if (x.kind == KIND_TARGET) member = target_member(e->target, name);
    if (may_be_span(x)) member = span_member(e, x, name);
    if (x.kind == KIND_TENSOR || is_number(x)) member = array_member(e, x, name);
    return member.kind == KIND_UNSET ? complain_of_member(e, x, name) : member;
}

int tuple_position(Elaborator *e, Object tuple, Object subscripts) {
    Integer at;
    if (subscripts.count != 1)
        complain(e, "a tuple takes one subscript");
    else if (!integer_in(subscripts.items[0], &at))
        complain_of(e, subscripts.items[0], "a tuple's subscript",
                    "an integer known at compile time, as 'static for' gives");
    else if (at < -tuple.count || at >= tuple.count)
        complain(e, "there is no item %s in %s", integer_text(&e->arena, at), describe(e, tuple));
    else
        return (int)(at < 0 ? at + tuple.count : at);
    return -1;
}

static Object subscript_tuple(Elaborator *e, Object tuple, Object subscripts) {
    int lo, hi;
    if (subscripts.count == 1 && fixed_range(subscripts.items[0], &lo, &hi)) {
        if (lo >= 0 && lo <= hi && hi <= tuple.count) return tuple_object(e, tuple.items + lo, hi - lo);
        return complain(e, "the range %d..%d leaves %s", lo, hi, describe(e, tuple));
    }
    int at = tuple_position(e, tuple, subscripts);
    return at < 0 ? POISON : tuple.items[at];
}

static Object evaluate_subscript(Elaborator *e, const Node *node) {
    Object x = evaluate(e, node->a), subscripts = evaluate_list(e, node);
    if (is_poison(x) || is_poison(subscripts)) return POISON;
    if (x.kind == KIND_TENSOR || x.kind == KIND_AT)
        return check_subscript_signs(e, node, x.tensor, subscripts)
                   ? (x.kind == KIND_AT ? view_at : select_elements)(e, x.tensor, subscripts.items,
                                                                     subscripts.count)
                   : POISON;
    if (x.kind == KIND_TUPLE) return subscript_tuple(e, x, subscripts);
    if (is_number(x)) return subscript_tile(e, x, subscripts.items, subscripts.count);
    return complain_of(e, x, "[]", "a tensor, a tile or a tuple");
}

// ---- Conditions

static Object need_bool(Elaborator *e, Object x, const char *what) {
    if (!is_number(x)) return complain_of(e, x, what, "a bool");
    if (element_of(x) == BOOL) return x;
    return complain(e, "'%s' needs a bool, not %s; compare it, as in 'x != 0'", what, describe(e, x));
}

Object evaluate_condition(Elaborator *e, const Node *node, const char *what) {
    Object x = evaluate(e, node);
    locate(e, node->loc);
    x = need_bool(e, x, what);
    if (!rank_of(x)) return x;
    return complain(
        e,
        "'%s' needs a scalar bool, not %s; 'where(c, a, b)' chooses element by element, and 'any' or 'all' "
        "gives a scalar",
        what, describe(e, x));
}

// Closes the branch and returns the chosen value, which each arm has left as the flow's result.
static Object close_choice(Elaborator *e, Branch *branch, const char *what) {
    close_branch(e, branch, what);
    Object x = e->flow.result;
    e->flow.result = UNSET;
    return x;
}

static Object evaluate_choice(Elaborator *e, const Node *node) {
    Object condition = evaluate_condition(e, node->a, "?:");
    if (is_poison(condition)) return condition;
    if (condition.kind == KIND_CONSTANT) return evaluate(e, condition.bits ? node->b : node->c);
    locate(e, node->loc);
    Branch *branch = open_branch(e, condition.value);
    e->flow.result = evaluate(e, node->b);
    switch_arm(e, branch);
    e->flow.result = evaluate(e, node->c);
    locate(e, node->loc);
    return close_choice(e, branch, "the two values of '?:'");
}

static Object evaluate_bool(Elaborator *e, const Node *node, const Node *operation) {
    Object x = evaluate(e, node);
    locate(e, operation->loc);
    return need_bool(e, x, operator_text(operation->op));
}

// Evaluates `&&` or `||`, which short-circuit between scalars.
static Object evaluate_logical(Elaborator *e, const Node *node) {
    Object x = evaluate_bool(e, node->a, node), decided = constant_object(BOOL, node->op == OPERATOR_OR);
    if (is_poison(x)) return x;
    if (x.kind == KIND_CONSTANT) return x.bits == decided.bits ? x : evaluate_bool(e, node->b, node);
    if (rank_of(x)) return apply_operator(e, node->op, x, evaluate_bool(e, node->b, node));
    Branch *branch = open_branch(e, x.value);
    if (node->op == OPERATOR_OR) switch_arm(e, branch);
    Object y = evaluate_bool(e, node->b, node);
    if (rank_of(y)) {
        dissolve_branch(e, branch);
        return apply_operator(e, node->op, x, y);
    }
    e->flow.result = y;
    switch_arm(e, branch);
    e->flow.result = decided;
    return close_choice(e, branch, operator_text(node->op));
}

// ---- Futures

static Object evaluate_task(Elaborator *e, const Node *node) {
    Setting setting = e->setting;
    e->setting = fenced_setting(e, "'async' code");
    Object x = NOTHING;
    if (node->kind == NODE_BLOCK)
        execute_block(e, node);
    else
        x = evaluate(e, node);
    e->flow = straight_flow(e);
    e->setting = setting;
    return x;
}

// `async` takes effect only in the body of a grid, since no other code has work to overlap with it.
static Object evaluate_async(Elaborator *e, const Node *node) {
    if (!e->setting.in_grid || e->setting.in_range || e->setting.in_combiner)
        return future_object(e, evaluate_task(e, node->a));
    locate(e, node->loc);
    Op *op = build_op(&e->b, OP_ASYNC, 0, NULL);
    Region *region = op->regions[0];
    Outside outside = enter_region(e, region);
    Object x = evaluate_task(e, node->a);
    locate(e, node->loc);
    x = pass_out(e, region, x);
    leave_region(e, outside);
    if (region->first == region->last) op_remove(op);
    return future_object(e, x);
}

static Object await_leaf(Elaborator *e, Object x, void *state) {
    (void)state;
    bool may_be_pending =
        x.kind == KIND_DATA && e->setting.in_grid && !e->setting.in_range && !e->setting.in_combiner;
    if (may_be_pending && !known_at_launch(e, x.value)) x.value = build_unary(&e->b, OP_AWAIT, x.value);
    return x;
}

static Object await_object(Elaborator *e, Object x) {
    if (x.kind == KIND_FUTURE) return map_leaves(e, x.items[0], await_leaf, NULL);
    if (x.kind != KIND_TUPLE)
        return complain_of(e, x, "await", "a future, as 'async' makes, or a tuple of them");
    Object *items = new_items(e, x.count);
    for (int i = 0; i < x.count && !e->stopped; i++) items[i] = await_object(e, x.items[i]);
    return with_items(e, x, items);
}

// ---- Expressions

static Object evaluate_unary(Elaborator *e, const Node *node) {
    Object x = node->op == OPERATOR_NOT ? evaluate_bool(e, node->a, node) : evaluate(e, node->a);
    locate(e, node->loc);
    if (node->kind != NODE_AWAIT)
        return apply_unary(e, operator_opcode(node->op), operator_text(node->op), x);
    e->effects++;
    return await_object(e, x);
}

static Object evaluate_binary(Elaborator *e, const Node *node) {
    Object x = evaluate(e, node->a), y = evaluate(e, node->b);
    locate(e, node->loc);
    Object z = apply_operator(e, node->op, x, y);
    return node->op == OPERATOR_DIVIDE ? mark_quotient(e, node, x, y, z) : z;
}

// Each case is a function of its own, called through this table, so that deep recursion has small frames.
static Object (*const evaluators[])(Elaborator *, const Node *) = {
    [NODE_NAME] = evaluate_name,           [NODE_TUPLE] = evaluate_list,    [NODE_UNARY] = evaluate_unary,
    [NODE_BINARY] = evaluate_binary,       [NODE_CHOICE] = evaluate_choice, [NODE_CALL] = evaluate_call,
    [NODE_SUBSCRIPT] = evaluate_subscript, [NODE_MEMBER] = evaluate_member, [NODE_ASYNC] = evaluate_async,
    [NODE_AWAIT] = evaluate_unary,
};

Object evaluate_place(Elaborator *e, const Node *node) {
    switch (node->kind) {
    case NODE_INTEGER: return integer_object(node->integer);
    case NODE_REAL: return real_object(node->real);
    case NODE_STRING: return string_object(node->string);
    case NODE_COLON: return (Object){.kind = KIND_COLON};
    case NODE_FUNCTION: return (Object){KIND_FUNCTION, .function = node, .frame = e->frame};
    default: break;
    }
    if (!descend(e, node)) return POISON;
    bool is_logical = node->op == OPERATOR_AND || node->op == OPERATOR_OR;
    Object x = (is_logical ? evaluate_logical : evaluators[node->kind])(e, node);
    e->depth--;
    return x;
}

Object evaluate(Elaborator *e, const Node *node) {
    Object x = evaluate_place(e, node);
    return x.kind == KIND_SELECTION ? load_selection(e, x.selection) : x;
}
