// Executes statements and blocks. loops.c has the loops, and require.c has `require`.
#include "elaborator.h"

static void warn_unused(Elaborator *e, const Node *node, const char *name) {
    if (file_kind_at(node->loc) != FILE_USER || e->quiet || e->warnings.count == MAX_ERRORS ||
        map_get_pointer(&e->reported, node))
        return;
    map_put_pointer(&e->arena, &e->reported, node, e);
    const char *message = name ? arena_printf(&e->cx->arena, "the value of '%s' is unused", name)
                          : node->op == OPERATOR_EQUAL ? "this value is unused; '=' assigns"
                                                       : "this value is unused";
    VEC_PUSH(&e->arena, &e->warnings, {DIAG_WARNING, node->loc, message});
}

// ---- Declarations and assignments

// Returns the item of `x` that item `i` of a pattern binds.
static Object unpack(Elaborator *e, const Node *pattern, Object x, int i) {
    if (x.kind == KIND_TUPLE && x.count == pattern->list.count) return x.items[i];
    locate(e, pattern->loc);
    return complain_of(e, x, "this pattern", describe(e, (Object){KIND_TUPLE, .count = pattern->list.count}));
}

static void bind_pattern(Elaborator *e, const Node *pattern, Object x) {
    if (pattern->kind == NODE_NAME) bind_name(e, pattern->declaration, x);
    for (int i = 0; i < pattern->list.count; i++)
        bind_pattern(e, pattern->list.items[i], unpack(e, pattern, x, i));
}

static void execute_declaration(Elaborator *e, const Node *node) {
    int64_t effects = e->effects;
    Object x = evaluate(e, node->b);
    locate(e, node->b->loc);
    if (x.kind == KIND_NOTHING) x = complain(e, "this gives no value; a function gives one with 'return'");
    if (node->kind == NODE_CONST && !known_at_compile_time(e, x))
        x = complain(e, "a 'const' must be known at compile time, but this is %s; use 'let'", describe(e, x));
    bind_pattern(e, node->a, x);
    const Node *name = node->a;
    if (name->kind == NODE_NAME && !name->declaration->used && name->name->text[0] != '_' &&
        effects == e->effects)
        warn_unused(e, name, name->name->text);
}

// Converts `x` to the type and shape of a variable's current value, `old`.
static Object conform(Elaborator *e, Object old, Object x, const char *what) {
    if (is_poison(old) || is_poison(x) || !spend(e, 1)) return POISON;
    if (old.kind == KIND_DATA) {
        x = implicit_cast(e, x, old.element, false, what);
        if (!is_poison(x)) x = fit_shape(e, x, old.shape, what);
        return is_poison(x) ? x
                            : (Object){KIND_DATA, old.element, .value = value_of(e, x), .shape = old.shape};
    }
    if (x.kind != old.kind || (has_items(x) && x.count != old.count))
        return complain(e, "%s holds %s, and cannot take %s", what, describe(e, old), describe(e, x));
    if (!has_items(x)) return x;
    Object *items = new_items(e, x.count);
    for (int i = 0; i < x.count; i++) items[i] = conform(e, old.items[i], x.items[i], what);
    return with_items(e, x, items);
}

// The subscripts from a variable down to the item that is assigned: `0` and then `i`, in `t[0][i] = x`.
typedef struct Descent {
    Object subscripts;
    const struct Descent *next;
} Descent;

// Returns `old` with the item at the end of the descent assigned.
static Object updated(Elaborator *e, Operator op, Object old, const Descent *descent, Object x,
                      const char *what) {
    if (!descent) return conform(e, old, op ? apply_operator(e, op, old, x) : x, what);
    if (is_poison(old) || is_poison(descent->subscripts)) return POISON;
    if (old.kind != KIND_TUPLE)
        return complain(
            e, "part of %s cannot be assigned; assign the whole, as in 'x = where(mask, new_part, x)'",
            describe(e, old));
    int at = tuple_position(e, old, descent->subscripts);
    if (at < 0) return POISON;
    Object tuple = tuple_object(e, old.items, old.count);
    tuple.items[at] = updated(e, op, old.items[at], descent->next, x, what);
    return with_items(e, tuple, tuple.items);
}

static void assign_variable(Elaborator *e, const Node *statement, const Node *target, const Descent *descent,
                            Object x) {
    if (target->kind == NODE_SUBSCRIPT) {
        assign_variable(e, statement, target->a, &(Descent){evaluate_list(e, target), descent}, x);
        return;
    }
    locate(e, target->loc);
    Variable *variable = assignable_variable(e, target);
    if (!variable) return;
    locate(e, statement->loc);
    const char *noun = descent ? "this item of" : "the variable";
    x = updated(e, statement->op, variable->value, descent, x, quoted_name(e, noun, target->name->text));
    if (!is_poison(x)) variable->value = x;
    e->effects++;
}

static void assign_elements(Elaborator *e, const Node *statement, const Node *target, Object x) {
    Object place = target->kind == NODE_SUBSCRIPT ? evaluate_place(e, target) : UNSET;
    locate(e, target->loc);
    if (is_poison(place)) return;
    if (place.kind == KIND_TENSOR) {
        complain(e, "'.at' makes a view, which cannot be assigned; a store is 'A[i] = x', with no '.at'");
    } else if (place.kind != KIND_SELECTION) {
        complain(e,
                 "only a 'var', an item of one, elements of a tensor, or a tuple of those can be assigned");
    } else {
        if (statement->op) {
            Object old = load_selection(e, place.selection);
            locate(e, statement->loc);
            x = apply_operator(e, statement->op, old, x);
            locate(e, target->loc);
        }
        store_selection(e, place.selection, x);
    }
}

static void assign(Elaborator *e, const Node *statement, const Node *target, Object x) {
    const Node *root = target;
    while (root->kind == NODE_SUBSCRIPT) root = root->a;
    bool is_variable =
        root->kind == NODE_NAME && root->declaration && root->declaration->kind == DECLARED_VAR;
    if (target->kind == NODE_NAME || is_variable)
        assign_variable(e, statement, target, NULL, x);
    else if (target->kind != NODE_TUPLE)
        assign_elements(e, statement, target, x);
    else
        for (int i = 0; i < target->list.count; i++)
            assign(e, statement, target->list.items[i], unpack(e, target, x, i));
}

static void execute_assignment(Elaborator *e, const Node *node) {
    assign(e, node, node->a, evaluate(e, node->b));
}

static void execute_expression(Elaborator *e, const Node *node) {
    int64_t effects = e->effects;
    Object x = evaluate(e, node);
    if (!is_poison(x) && x.kind != KIND_NOTHING && effects == e->effects) warn_unused(e, node, NULL);
}

// ---- Control

// Skips the rest of the function too, since the statement may have been the base case that ends a recursion.
void skip_statement(Elaborator *e) {
    if (!e->call || e->setting.barrier[JUMP_RETURN]) return;
    e->flow.result = POISON;
    e->flow.result_loc = e->loc;
    take_jump(e, JUMP_RETURN);
}

static void execute_if(Elaborator *e, const Node *node) {
    Object condition = evaluate_condition(e, node->a, "if");
    if (is_poison(condition)) {
        skip_statement(e);
    } else if (condition.kind == KIND_CONSTANT) {
        execute_block(e, condition.bits ? node->b : node->c);
    } else {
        locate(e, node->loc);
        Branch *branch = open_branch(e, condition.value);
        execute_block(e, node->b);
        switch_arm(e, branch);
        execute_block(e, node->c);
        locate(e, node->loc);
        end_if(e, branch);
    }
}

static void execute_jump(Elaborator *e, const Node *node) {
    static const char *const words[] = {"continue", "break", "return"};
    Jump jump = node->kind == NODE_CONTINUE ? JUMP_CONTINUE
                : node->kind == NODE_BREAK  ? JUMP_BREAK
                                            : JUMP_RETURN;
    Object x = node->a ? evaluate(e, node->a) : NOTHING;
    const char *barrier = e->setting.barrier[jump];
    locate(e, node->loc);
    if (barrier && !*barrier) {
        complain(e, "'%s' belongs inside a loop", words[jump]);
    } else if (barrier) {
        complain(e, "'%s' cannot leave %s%s", words[jump], barrier,
                 e->setting.barrier[JUMP_CONTINUE] ? "" : "; 'continue' ends an iteration");
    } else if (node->a && !e->call) {
        complain(e, "a kernel returns nothing; store its results to an 'out' tensor");
    } else {
        if (jump == JUMP_BREAK) *e->setting.breaks = true;
        if (jump == JUMP_RETURN) e->flow = (Flow){.result = x, .result_loc = node->loc};
        take_jump(e, jump);
    }
}

static void execute_statements(Elaborator *e, const Node *block) {
    static void (*const executors[])(Elaborator *, const Node *) = {
        [NODE_LET] = execute_declaration,
        [NODE_VAR] = execute_declaration,
        [NODE_CONST] = execute_declaration,
        [NODE_ASSIGN] = execute_assignment,
        [NODE_IF] = execute_if,
        [NODE_WHILE] = execute_while,
        [NODE_FOR] = execute_for,
        [NODE_STATIC_FOR] = execute_static_for,
        [NODE_GRID] = execute_grid,
        [NODE_BREAK] = execute_jump,
        [NODE_CONTINUE] = execute_jump,
        [NODE_RETURN] = execute_jump,
        [NODE_REQUIRE] = execute_require,
    };
    VEC_EACH(statement, &block->list) {
        const Node *node = *statement;
        locate(e, node->loc);
        if (!reach_statement(e) || !descend(e, node)) return;
        (executors[node->kind] ? executors[node->kind] : execute_expression)(e, node);
        e->depth--;
    }
}

void execute_block(Elaborator *e, const Node *block) {
    int guards = e->guards.count, variables = e->variables.count;
    if (block) execute_statements(e, block);
    close_guards(e, guards);
    end_variables(e, variables);
}

Object execute_body(Elaborator *e, const Node *body) {
    int guards = e->guards.count, variables = e->variables.count;
    Setting setting = e->setting;
    e->setting.barrier[JUMP_CONTINUE] = e->setting.barrier[JUMP_BREAK] = "";
    e->setting.barrier[JUMP_RETURN] = NULL;
    execute_statements(e, body);
    if (reach_statement(e)) {
        e->flow = (Flow){.result = NOTHING, .result_loc = body->loc};
        take_jump(e, JUMP_RETURN);
    }
    close_guards(e, guards);
    end_variables(e, variables);
    Object x = e->stopped || e->flow.result.kind == KIND_UNSET ? POISON : e->flow.result;
    e->flow = straight_flow(e);
    e->setting = setting;
    return x;
}
