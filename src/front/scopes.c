// What names stand for while a kernel is elaborated: frames, variables and top-level constants.
#include "elaborator.h"

static Object *slot_of(const Elaborator *e, const Declaration *declaration) {
    Frame *frame = e->frame;
    while (frame->level != declaration->level) frame = frame->outer;
    return &frame->slots[declaration->slot];
}

// ---- Top-level items

Object overriding_value(Elaborator *e, const Declaration *declaration, Object like) {
    Frame *frame = e->frame;
    e->frame = NULL;
    Object x = without_quotients(e, evaluate(e, declaration->override));
    e->frame = frame;
    locate(e, declaration->override->loc);
    if (like.kind == KIND_REAL && x.kind == KIND_INTEGER) return real_object((double)x.integer);
    if (like.kind != KIND_CONSTANT) return x;
    if (like.element == BOOL && x.kind == KIND_INTEGER && (x.integer == 0 || x.integer == 1))
        return constant_object(BOOL, (uint64_t)x.integer);
    return implicit_cast(e, x, like.element, true, quoted_name(e, "the value of", declaration->name->text));
}

// Evaluates a constant that -D overrides. Only the value's type is used, so errors in it do not matter.
static Object replaced_value(Elaborator *e, const Node *node) {
    e->quiet++;
    Object x = evaluate(e, node);
    e->quiet--;
    return x;
}

static Object evaluate_constant(Elaborator *e, const Declaration *declaration) {
    const Node *item = declaration->item;
    Frame *frame = e->frame;
    Setting setting = e->setting;
    e->frame = NULL;
    e->setting = fenced_setting(e, "a constant");
    e->setting.in_grid = false;
    Object x = declaration->override ? overriding_value(e, declaration, replaced_value(e, item->a))
                                     : without_quotients(e, evaluate(e, item->a));
    e->frame = frame;
    e->setting = setting;
    locate(e, item->loc);
    if (known_at_compile_time(e, x)) return x;
    return complain(e, "the constant '%s' must be known at compile time, but is %s", item->name->text,
                    describe(e, x));
}

static Object constant_item(Elaborator *e, const Declaration *declaration) {
    Item *item = &e->items[declaration->slot];
    if (item->is_known) return item->value;
    if (item->is_pending) return complain(e, "the constant '%s' depends on itself", declaration->name->text);
    Call call = new_call(e, declaration->name->text);
    enter_call(e, &call);
    call.is_constant = item->is_pending = true;
    Object x = evaluate_constant(e, declaration);
    leave_call(e, &call);
    *item = (Item){x, .is_known = !is_poison(x) || !e->quiet};
    return x;
}

Object item_object(Elaborator *e, const Declaration *declaration) {
    switch (declaration->item->kind) {
    case NODE_FUNCTION: return (Object){KIND_FUNCTION, .function = declaration->item};
    case NODE_IMPORT: return (Object){KIND_MODULE, .module = declaration->module};
    case NODE_CONSTANT: return constant_item(e, declaration);
    default:
        return complain(e, "'%s' is a kernel, which only a launcher can call; put the shared code in a 'fn'",
                        declaration->name->text);
    }
}

// ---- Names

static Object complain_of_unknown(Elaborator *e, const Node *node) {
    const char *name = node->name->text, *advice = foreign_name_advice(name);
    e->advice_at = -1;
    if (map_get_pointer(&e->reported, node->name)) return POISON; // An unknown name is reported only once.
    if (!e->quiet) map_put_pointer(&e->arena, &e->reported, node->name, e);
    if (node->name->missed) {
        complain(e, "'%s' is out of scope here", name);
        advise(e, node->name->missed->loc,
               "it ends with its block; declare a 'var' before that, and assign to it");
        return POISON;
    }
    if (!advice && is_library_module(name)) advice = arena_printf(&e->arena, "add 'import %s;'", name);
    if (advice) return complain(e, "unknown name '%s'; %s", name, advice);
    Guess guess = {.wrong = name};
    for (const Declaration *known = node->scope; known && spend(e, 1); known = known->earlier)
        guess_offer(&guess, known->name->text);
    if (!guess.best && e->in_dimension && !e->call)
        return complain(
            e,
            "unknown name '%s'; a size must stand alone as some dimension, or else be a parameter, '%s: i32'",
            name, name);
    return complain(e, "unknown name '%s'%s", name, guess_text(&e->arena, &guess));
}

static Variable *live_variable(Elaborator *e, Variable *variable) {
    if (!variable->ended) return variable;
    complain(e, "this closure has outlived the variable '%s'", variable->declaration->name->text);
    advise(e, variable->declaration->loc,
           "it ended with its block; copy it to a 'let' for the closure to keep");
    return NULL;
}

Object evaluate_name(Elaborator *e, const Node *node) {
    const Declaration *declaration = node->declaration;
    if (declaration && declaration->kind == DECLARED_BUILTIN) return builtin_object(declaration->slot);
    const Object *slot = declaration && declaration->kind != DECLARED_ITEM ? slot_of(e, declaration) : NULL;
    if (slot && slot->kind != KIND_VARIABLE && slot->kind != KIND_UNSET) return *slot;
    locate(e, node->loc);
    if (!declaration) return complain_of_unknown(e, node);
    if (!slot) return item_object(e, declaration);
    if (slot->kind == KIND_UNSET)
        return complain(e, "the tensor '%s' is declared too late to be used here", declaration->name->text);
    return live_variable(e, slot->variable) ? slot->variable->value : POISON;
}

// ---- Variables

static Object as_variable_leaf(Elaborator *e, Object x, void *declaration) {
    if (x.kind == KIND_NOTHING || is_poison(x)) return x;
    if (!is_number(x))
        return complain(
            e, "the variable '%s' may hold numbers, tiles, or tuples or futures of them, not %s; use 'let'",
            ((const Declaration *)declaration)->name->text, describe(e, x));
    x = typed(e, x);
    x.choices = NULL;
    x.quotient = NULL;
    return x.kind == KIND_CONSTANT ? scalar_object(value_of(e, x)) : x;
}

// An axis and a scratch tensor take the first name that they are given, for messages.
static void adopt_name(Elaborator *e, const char *name, Object x) {
    if (x.kind == KIND_SPAN && x.span->axis.extent && !x.span->axis.extent->name)
        x.span->axis.extent->name = name;
    if (x.kind == KIND_TENSOR && !x.tensor->is_named) e->kernel->params.items[x.tensor->param].name = name;
    if (x.kind == KIND_TENSOR) x.tensor->is_named = true;
}

void bind_name(Elaborator *e, const Declaration *declaration, Object x) {
    if (declaration->kind == DECLARED_CONST || declaration->kind == DECLARED_COUNTER)
        x = without_quotients(e, x);
    if (declaration->kind == DECLARED_VAR) {
        Variable *variable = NEW(&e->arena, Variable);
        *variable = (Variable){map_leaves(e, x, as_variable_leaf, (void *)declaration), declaration,
                               e->variables.count, false};
        VEC_PUSH(&e->arena, &e->variables, variable);
        x = (Object){KIND_VARIABLE, .variable = variable};
    }
    adopt_name(e, declaration->name->text, x);
    e->frame->slots[declaration->slot] = x;
}

void end_variables(Elaborator *e, int kept) {
    while (e->variables.count > kept) e->variables.items[--e->variables.count]->ended = true;
}

static void refuse_assignment(Elaborator *e, const Declaration *declaration) {
    static const char *const reasons[] = {
        [DECLARED_BUILTIN] = "it is built in",
        [DECLARED_ITEM] = "it is a top-level item",
        [DECLARED_LET] = "it was declared with 'let'",
        [DECLARED_CONST] = "it is a constant",
        [DECLARED_ARGUMENT] = "it is an argument; copy it to a 'var'",
        [DECLARED_PARAMETER] =
            "it is a parameter; copy a scalar to a 'var', or store to a tensor with subscripts",
        [DECLARED_COUNTER] = "its loop sets it",
    };
    complain(e, "cannot assign to '%s': %s", declaration->name->text, reasons[declaration->kind]);
    if (declaration->kind == DECLARED_LET) advise(e, declaration->loc, "declare it with 'var'");
}

Variable *assignable_variable(Elaborator *e, const Node *name) {
    const Declaration *declaration = name->declaration;
    if (!declaration) {
        complain_of_unknown(e, name);
        if (!name->name->missed) advise(e, name->loc, "a new name is declared with 'let' or 'var'");
        return NULL;
    }
    if (declaration->kind != DECLARED_VAR) {
        refuse_assignment(e, declaration);
        return NULL;
    }
    const Object *slot = slot_of(e, declaration);
    Variable *variable = slot->kind == KIND_VARIABLE ? live_variable(e, slot->variable) : NULL;
    if (!variable || variable->position >= e->setting.first_assignable) return variable;
    complain(e, "%s cannot assign to '%s', which is declared outside it", e->setting.fence,
             declaration->name->text);
    advise(e, declaration->loc, "declared here; pass results through a tensor, or as a value");
    return NULL;
}

Setting fenced_setting(const Elaborator *e, const char *fence) {
    Setting setting = e->setting;
    setting.first_assignable = e->variables.count;
    setting.fence = fence;
    for (int j = 0; j < JUMP_COUNT; j++) setting.barrier[j] = fence;
    return setting;
}
