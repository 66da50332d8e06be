// Calls: matching arguments to formals, and running a function's body in a frame of its own.
#include "elaborator.h"

#include <stdlib.h>
#include <string.h>

enum { FEW_ARGUMENTS = 4 };

typedef struct Actuals {
    const Object *values;
    Node *const *nodes; // the arguments' syntax, which may name them; or NULL
    int count;
} Actuals;

Call new_call(const Elaborator *e, const char *name) {
    return (Call){e->call, name, false, e->loc, e->b.loc, e->call ? e->call->depth + 1 : 1};
}

void enter_call(Elaborator *e, const Call *call) {
    if (call->depth > MAX_CALL_DEPTH)
        give_up(e, "calls are nested more than %d deep; a recursion must end at compile time",
                MAX_CALL_DEPTH);
    e->call = call;
}

void leave_call(Elaborator *e, const Call *call) {
    e->call = call->caller;
    locate(e, call->site);
}

// ---- Formals

static const char *callee_name(Elaborator *e, Object callee) {
    if (callee.kind == KIND_FUNCTION && !callee.function->name) return "the closure";
    return arena_printf(&e->arena, "'%.200s'",
                        callee.kind == KIND_BUILTIN ? callee.builtin->name : callee.function->name->text);
}

static int formal_count(Object callee) {
    if (callee.kind == KIND_FUNCTION) return callee.function->list.count;
    int count = 0;
    while (count < MAX_BUILTIN_FORMALS && callee.builtin->formals[count]) count++;
    return count;
}

// Returns the name of formal `i`, followed by its aliases.
static const char *formal_names(Object callee, int i) {
    return callee.kind == KIND_FUNCTION ? callee.function->list.items[i]->name->text
                                        : callee.builtin->formals[i];
}

static const char *formal_name(Elaborator *e, Object callee, int i) {
    return arena_strndup(&e->arena, formal_names(callee, i), strcspn(formal_names(callee, i), " "));
}

static bool is_required(Object callee, int i) {
    return callee.kind == KIND_FUNCTION ? !callee.function->list.items[i]->a : i < callee.builtin->required;
}

static bool has_word(const char *words, const char *word) {
    size_t length = strcspn(words, " ");
    if (length == strlen(word) && strncmp(words, word, length) == 0) return true;
    return words[length] && has_word(words + length + 1, word);
}

static int find_formal(Elaborator *e, Object callee, const Node *argument) {
    const char *name = argument->name->text;
    for (int i = 0; i < formal_count(callee) && spend(e, 1); i++)
        if (has_word(formal_names(callee, i), name)) return i;
    Guess guess = {.wrong = name};
    Text all = {.arena = &e->arena};
    for (int i = 0; i < formal_count(callee); i++) {
        guess_offer(&guess, formal_name(e, callee, i));
        text_printf(&all, "%s%s", i ? ", " : "; it takes ", formal_name(e, callee, i));
    }
    locate(e, argument->loc);
    complain(e, "%s has no argument '%s'%s", callee_name(e, callee), name,
             guess.best ? guess_text(&e->arena, &guess) : text_string(&all));
    return -1;
}

static bool refuse_call(Elaborator *e, Object callee) {
    if (callee.kind == KIND_FUNCTION && file_kind_at(callee.function->loc) != FILE_PRELUDE)
        advise(e, callee.function->loc, "the function is declared here");
    return false;
}

// Fills a slot for each formal. The slot of an omitted optional argument is left unset.
static bool match_arguments(Elaborator *e, Object callee, Actuals actuals, Object *slots) {
    int formals = formal_count(callee);
    bool after_named = false;
    for (int i = 0; i < formals; i++) slots[i] = UNSET;
    for (int i = 0; i < actuals.count; i++) {
        bool is_named = actuals.nodes && actuals.nodes[i]->kind == NODE_NAMED;
        int slot = is_named ? find_formal(e, callee, actuals.nodes[i]) : i;
        if (slot < 0) return false;
        if (after_named && !is_named) {
            complain(e, "an argument with no name cannot follow a named one");
            return false;
        }
        if (slot >= formals) {
            complain(e, "%s takes %s%d %s, but is given %d", callee_name(e, callee),
                     formals && !is_required(callee, formals - 1) ? "at most " : "", formals,
                     plural(formals, "argument", "arguments"), actuals.count);
            return refuse_call(e, callee);
        }
        if (slots[slot].kind != KIND_UNSET) {
            complain(e, "the argument '%s' is given twice", formal_name(e, callee, slot));
            return false;
        }
        after_named |= is_named;
        slots[slot] = actuals.values[i];
    }
    for (int i = 0; i < formals; i++) {
        if (slots[i].kind != KIND_UNSET || !is_required(callee, i)) continue;
        complain(e, "%s needs its argument '%s'", callee_name(e, callee), formal_name(e, callee, i));
        return refuse_call(e, callee);
    }
    return true;
}

// ---- Calls

static Object run_function(Elaborator *e, const Node *function, Frame *frame) {
    Call call = new_call(e, function->name ? function->name->text : NULL);
    enter_call(e, &call);
    Frame *caller = e->frame;
    e->frame = frame;
    for (int i = 0; i < function->list.count; i++)
        if (frame->slots[i].kind == KIND_UNSET) frame->slots[i] = evaluate(e, function->list.items[i]->a);
    Object x = function->a->kind == NODE_BLOCK ? execute_body(e, function->a) : evaluate(e, function->a);
    e->frame = caller;
    leave_call(e, &call);
    return x;
}

// A frame is freed on return unless a closure may keep it, so that recursion needs little memory.
static Object call_function(Elaborator *e, Object callee, Actuals actuals) {
    const Node *function = callee.function;
    size_t bytes = sizeof(Frame) + (size_t)function->slot_count * sizeof(Object);
    if (!spend(e, 1 + function->slot_count / 4)) return POISON;
    Frame *frame = function->captured ? arena_alloc(&e->arena, bytes) : calloc(1, bytes);
    if (!frame) return give_up(e, "there is not enough memory for this call");
    frame->outer = callee.frame;
    frame->level = callee.frame ? callee.frame->level + 1 : 1;
    Object x = match_arguments(e, callee, actuals, frame->slots) ? run_function(e, function, frame) : POISON;
    if (!function->captured) free(frame);
    return x;
}

static bool is_positional(Elaborator *e, Actuals actuals, const char *what) {
    for (int i = 0; actuals.nodes && i < actuals.count; i++) {
        if (actuals.nodes[i]->kind != NODE_NAMED) continue;
        complain(e, "'%s' takes no named argument", what);
        return false;
    }
    return true;
}

// Returns the arguments from `first` on, as a tuple of (name, value).
static Object named_arguments(Elaborator *e, Actuals actuals, int first, const char *what) {
    Object *pairs = new_items(e, actuals.count);
    for (int i = first; i < actuals.count; i++) {
        if (!actuals.nodes || actuals.nodes[i]->kind != NODE_NAMED)
            return complain(e, "'%s' takes its further arguments by name, as in 'd = 64'", what);
        pairs[i - first] = tuple_object(
            e, (Object[]){{KIND_STRING, .string = actuals.nodes[i]->name->text}, actuals.values[i]}, 2);
    }
    return tuple_object(e, pairs, (int)max_of(actuals.count - first, 0));
}

static Object call_builtin(Elaborator *e, Object callee, Actuals actuals) {
    const Builtin *builtin = callee.builtin;
    Object args[MAX_BUILTIN_FORMALS];
    int last = formal_count(callee) - 1;
    if (last >= 0 && strcmp(builtin->formals[last], "...") == 0) {
        if (!match_arguments(
                e, callee, (Actuals){actuals.values, actuals.nodes, (int)min_of(actuals.count, last)}, args))
            return POISON;
        args[last] = named_arguments(e, actuals, last, builtin->name);
        return is_poison(args[last]) ? POISON : builtin->call(e, builtin, args);
    }
    if (last >= 0)
        return match_arguments(e, callee, actuals, args) ? builtin->call(e, builtin, args) : POISON;
    args[0] = tuple_object(e, actuals.values, actuals.count);
    return is_positional(e, actuals, builtin->name) && !is_poison(args[0]) ? builtin->call(e, builtin, args)
                                                                           : POISON;
}

static Object call_type(Elaborator *e, Object callee, Actuals actuals) {
    const char *name = element_name(callee.element);
    if (actuals.count != 1)
        return complain(e, "the cast '%s' takes 1 argument, but is given %d", name, actuals.count);
    return is_positional(e, actuals, name) ? explicit_cast(e, actuals.values[0], callee.element) : POISON;
}

static Object call_with(Elaborator *e, Object callee, Actuals actuals) {
    static Object (*const callers[])(Elaborator *, Object, Actuals) = {
        [KIND_FUNCTION] = call_function, [KIND_BUILTIN] = call_builtin, [KIND_TYPE] = call_type};
    for (int i = 0; i < actuals.count; i++)
        if (is_poison(actuals.values[i])) return POISON;
    if (is_callable(callee)) return callers[callee.kind](e, callee, actuals);
    if (is_poison(callee)) return callee;
    return complain(e, "cannot call %s%s", describe(e, callee),
                    callee.kind == KIND_TENSOR ? "; subscripts go in square brackets" : "");
}

Object call_object(Elaborator *e, Object callee, const Object *args, int count) {
    return call_with(e, callee, (Actuals){args, NULL, count});
}

// Evaluates what a call names. A local may hide a function: after `let sum = sum(x);`, `sum(y)` finds a
// number.
static Object evaluate_callee(Elaborator *e, const Node *node) {
    Object callee = evaluate(e, node);
    if (is_poison(callee) || is_callable(callee) || node->kind != NODE_NAME) return callee;
    const Declaration *declaration = node->declaration, *hidden = declaration->shadowed;
    while (hidden && hidden->level) hidden = hidden->shadowed;
    if (!hidden || (hidden->item && hidden->item->kind != NODE_FUNCTION)) return callee;
    locate(e, node->loc);
    complain(e, "cannot call '%s', which here is %s", node->name->text, describe(e, callee));
    advise(e, declaration->loc, "this hides the %s of that name; rename it",
           hidden->item ? "function" : "built-in");
    return POISON;
}

Object evaluate_call(Elaborator *e, const Node *node) {
    Object callee = evaluate_callee(e, node->a), few[FEW_ARGUMENTS];
    int count = node->list.count;
    Object *values = count <= FEW_ARGUMENTS ? few : new_items(e, count);
    bool takes_place = callee.kind == KIND_BUILTIN && callee.builtin->call == builtin_atomic;
    for (int i = 0; i < count; i++) {
        const Node *argument = node->list.items[i];
        bool is_named = argument->kind == NODE_NAMED;
        bool is_place = takes_place && (is_named ? strcmp(argument->name->text, "place") == 0 : i == 0);
        values[i] = (is_place ? evaluate_place : evaluate)(e, is_named ? argument->a : argument);
    }
    locate(e, node->loc);
    return call_with(e, callee, (Actuals){values, node->list.items, count});
}
