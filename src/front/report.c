// The elaborator's errors: their chains of calls, the words for each kind of value, and the limits.
#include "elaborator.h"

#include <string.h>

enum { SHOWN_CALLS = 8, AUDIT_STEPS = 256 };

const char *plural(int64_t count, const char *one, const char *many) {
    return count == 1 ? one : many;
}

const char *quoted_name(Elaborator *e, const char *noun, const char *name) {
    return arena_printf(&e->arena, "%s '%.200s'", noun, name);
}

// ---- Errors

static void note_calls(Elaborator *e) {
    int shown = 0;
    for (const Call *call = e->call; call; call = call->caller) {
        bool repeats_error = call->site.source == e->b.loc.source && call->site.line == e->b.loc.line &&
                             call->site.column == e->b.loc.column && file_kind_at(e->loc) != FILE_USER;
        if (!call->site.source || file_kind_at(call->site) == FILE_PRELUDE || repeats_error) continue;
        if (++shown > SHOWN_CALLS && call->depth > SHOWN_CALLS / 2) {
            if (call->depth == SHOWN_CALLS / 2 + 1)
                diag_note(e->cx, call->site, "and %d more %s", shown - SHOWN_CALLS,
                          plural(shown - SHOWN_CALLS, "call", "calls"));
        } else if (!call->name) {
            diag_note(e->cx, call->site, "in a closure, called here");
        } else {
            diag_note(e->cx, call->site, "in '%s', %s here", call->name,
                      call->is_constant ? "used" : "called");
        }
    }
}

// Returns whether this place has no error yet. Unrolling and repeated calls meet one mistake many times.
static bool is_new_place(Elaborator *e) {
    Loc call = e->call ? e->call->user_site : (Loc){0};
    const intptr_t key[] = {(intptr_t)e->b.loc.source, e->b.loc.line, e->b.loc.column, call.line,
                            call.column};
    if (map_get(&e->reported, key, sizeof key)) return false;
    map_put(&e->arena, &e->reported, key, sizeof key, e);
    return true;
}

static void stop(Elaborator *e) {
    e->stopped = e->cx->gave_up = true;
    e->next_audit = 0;
}

// An error inside the standard library is shown at the author's call.
static void report(Elaborator *e, bool is_last, const char *format, va_list arguments) {
    e->advice_at = -1;
    if (e->stopped || (!is_last && (e->quiet || !is_new_place(e)))) return;
    if (e->errors++ == MAX_ERRORS) {
        diag_error(e->cx, e->b.loc, "too many errors; stopping here");
        stop(e);
        return;
    }
    diag_report(e->cx, DIAG_ERROR, e->b.loc, format, arguments);
    e->advice_at = e->cx->diagnostics.count;
    if (file_kind_at(e->loc) == FILE_LIBRARY) diag_note(e->cx, e->loc, "in the standard library, here");
    note_calls(e);
    if (is_last) stop(e);
}

Object complain(Elaborator *e, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(e, false, format, arguments);
    va_end(arguments);
    return POISON;
}

Object give_up(Elaborator *e, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(e, true, format, arguments);
    va_end(arguments);
    return POISON;
}

void advise(Elaborator *e, Loc loc, const char *format, ...) {
    if (e->advice_at < 0 || !loc.source) return;
    va_list arguments;
    va_start(arguments, format);
    diag_report(e->cx, DIAG_NOTE, loc, format, arguments);
    va_end(arguments);
    Diagnostic *place = &e->cx->diagnostics.items[e->advice_at++];
    Diagnostic *last = &e->cx->diagnostics.items[e->cx->diagnostics.count - 1], note = *last;
    memmove(place + 1, place, (size_t)(last - place) * sizeof *place);
    *place = note;
}

Object complain_of(Elaborator *e, Object x, const char *what, const char *needed) {
    if (is_poison(x)) return x;
    const char *advice = "";
    if (x.kind == KIND_FUTURE) advice = "; 'await' it first";
    if (x.kind == KIND_TENSOR) advice = "; subscripts load a tile of it";
    if (x.kind == KIND_SPAN && strstr(needed, "number"))
        advice = "; 'index(k)' gives its indices, and 'k.start' the first";
    bool is_phrase = strchr(what, ' ');
    return complain(e, is_phrase ? "%s needs %s, not %s%s" : "'%s' needs %s, not %s%s", what, needed,
                    describe(e, x), advice);
}

bool audit_limits(Elaborator *e) {
    if (e->depth == MAX_EVALUATION_DEPTH)
        give_up(e, "calls, blocks and expressions are nested more than %d deep here", MAX_EVALUATION_DEPTH);
    if (e->steps > MAX_STEPS)
        give_up(
            e,
            "compiling this takes more than the limit of %d million steps; is a recursion or a 'static for' "
            "larger than was meant?",
            MAX_STEPS / 1000000);
    if (e->kernel->op_count > MAX_RECORDED_OPS)
        give_up(
            e,
            "this kernel has more than the limit of %d operations; 'for' repeats code without unrolling it",
            MAX_RECORDED_OPS);
    if ((int64_t)(e->arena.total_bytes + e->cx->arena.total_bytes) > e->spare_bytes)
        give_up(e, "compiling this takes more than the limit of %d MiB of memory",
                MAX_ELABORATION_BYTES >> 20);
    if (!e->stopped) e->next_audit = e->steps + AUDIT_STEPS;
    return !e->stopped;
}

// ---- Words for values

static const char *axis_name(Elaborator *e, Axis axis) {
    if (!axis.extent) return arena_printf(&e->arena, "%d", axis.width);
    return axis.extent->name ? axis.extent->name : "span";
}

const char *describe_axis(Elaborator *e, Axis axis) {
    if (!axis.extent) return arena_printf(&e->arena, "a full axis of width %d", axis.width);
    const char *name = axis.extent->name ? arena_printf(&e->arena, "span '%s'", axis.extent->name) : "a span";
    if (axis.extent->free) return arena_printf(&e->arena, "%s (whose width the compiler picks)", name);
    return arena_printf(&e->arena, "%s of width %d", name, axis.width);
}

const char *describe_shape(Elaborator *e, const Shape *shape) {
    Text text = {.arena = &e->arena};
    text_puts(&text, "[");
    for (int i = 0; i < shape->rank; i++)
        text_printf(&text, "%s%s", i ? ", " : "", axis_name(e, shape->axes[i]));
    text_puts(&text, "]");
    return text_string(&text);
}

static const char *describe_number(Elaborator *e, Object x) {
    const char *name = element_name(x.element), *article = name[0] == 'f' || name[0] == 'i' ? "an" : "a";
    if (rank_of(x))
        return arena_printf(&e->arena, "%s %s tile %s", article, name, describe_shape(e, x.shape));
    if (x.kind == KIND_DATA) return arena_printf(&e->arena, "a run-time %s scalar", name);
    Integer integer;
    if (x.element == BOOL) return x.bits ? "'true'" : "'false'";
    return arena_printf(&e->arena, "the %s constant %s", name,
                        integer_in(x, &integer) ? integer_text(&e->arena, integer)
                                                : real_text(&e->arena, bits_to_double(x.element, x.bits)));
}

const char *describe(Elaborator *e, Object x) {
    Arena *arena = &e->arena;
    switch (x.kind) {
    case KIND_INTEGER: return arena_printf(arena, "the integer %s", integer_text(arena, x.integer));
    case KIND_REAL: return arena_printf(arena, "the float %s", real_text(arena, x.real));
    case KIND_CONSTANT:
    case KIND_DATA: return describe_number(e, x);
    case KIND_TUPLE:
        return arena_printf(arena, "a tuple of %d %s", x.count, plural(x.count, "value", "values"));
    case KIND_FUTURE: return "a future";
    case KIND_STRING: return "a string";
    case KIND_TYPE: return quoted_name(e, "the type", element_name(x.element));
    case KIND_SEQUENCE:
        if (x.sequence->width) return "the tiles of a range";
        if (x.sequence->reversed) return "a reversed range";
        return known_at_compile_time(e, x) ? "a range" : "a range with run-time bounds";
    case KIND_SPAN: return x.span->axis.extent ? describe_axis(e, x.span->axis) : "a moved range";
    case KIND_TENSOR:
        return quoted_name(e, x.tensor->view ? "a view of" : "the tensor",
                           e->kernel->params.items[x.tensor->param].name);
    case KIND_AT: return "'.at' without its subscripts";
    case KIND_FUNCTION:
        return x.function->name ? quoted_name(e, "the function", x.function->name->text) : "a closure";
    case KIND_BUILTIN: return quoted_name(e, "the function", x.builtin->name);
    case KIND_MODULE: return "a module";
    case KIND_TARGET: return "'target'";
    case KIND_NEW: return "'new'";
    case KIND_COLON: return "':'";
    default: return "the result of a function that returns nothing";
    }
}
