// Collecting diagnostics, and printing them with their source lines.
#include "heddle/support.h"

#include <stdlib.h>
#include <string.h>

enum { SHOWN_BEFORE_CARET = 100, SHOWN_BYTES = 180 };

void diag_report(Context *cx, DiagKind kind, Loc loc, const char *format, va_list arguments) {
    VEC_PUSH(&cx->arena, &cx->diagnostics, {kind, loc, arena_vprintf(&cx->arena, format, arguments)});
}

#define DEFINE_REPORTER(name, kind)                            \
    void name(Context *cx, Loc loc, const char *format, ...) { \
        va_list arguments;                                     \
        va_start(arguments, format);                           \
        diag_report(cx, kind, loc, format, arguments);         \
        va_end(arguments);                                     \
    }
DEFINE_REPORTER(diag_error, DIAG_ERROR)
DEFINE_REPORTER(diag_warning, DIAG_WARNING)
DEFINE_REPORTER(diag_remark, DIAG_REMARK)
DEFINE_REPORTER(diag_aside, DIAG_ASIDE)
DEFINE_REPORTER(diag_note, DIAG_NOTE)

int diag_count(const Context *cx, DiagKind kind) {
    int count = 0;
    VEC_EACH(diagnostic, &cx->diagnostics) count += diagnostic->kind == kind;
    return count;
}

void diag_copy(Context *into, const Context *from) {
    VEC_EACH(diagnostic, &from->diagnostics) {
        const char *message = arena_printf(&into->arena, "%s", diagnostic->message);
        VEC_PUSH(&into->arena, &into->diagnostics, {diagnostic->kind, diagnostic->loc, message});
    }
}

static bool continues_character(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

// Finds a location's line, without its line ending.
static const char *find_line(Loc loc, int *length) {
    const char *line = loc.source->text, *end = line + loc.source->length;
    for (int number = 1; number < loc.line; number++) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        line = newline ? newline + 1 : end;
    }
    const char *stop = line;
    while (stop < end && *stop != '\n' && *stop != '\r') stop++;
    *length = (int)(stop - line);
    return line;
}

static void print_excerpt(Text *out, Loc loc, bool colour) {
    int length;
    const char *line = find_line(loc, &length);
    int caret = (int)min_of(max_of(loc.column - 1, 0), length);
    int first = (int)max_of(caret - SHOWN_BEFORE_CARET, 0), last = (int)min_of(length, first + SHOWN_BYTES);
    while (first < caret && continues_character(line[first])) first++;
    while (last < length && last > caret && continues_character(line[last])) last--;

    text_printf(out, "%5d | ", loc.line);
    for (int i = first; i < last; i++) {
        bool control = ((unsigned char)line[i] < ' ' && line[i] != '\t') || line[i] == 0x7f;
        text_append(out, control ? "?" : &line[i], 1);
    }
    text_puts(out, "\n      | ");
    for (int i = first; i < caret; i++)
        if (!continues_character(line[i])) text_puts(out, line[i] == '\t' ? "\t" : " ");
    text_puts(out, colour ? "\033[1;32m^" : "^");
    for (int i = caret + 1; i < min_of((int64_t)caret + loc.length, last); i++)
        if (!continues_character(line[i])) text_puts(out, "~");
    text_puts(out, colour ? "\033[0m\n" : "\n");
}

static void print_one(Text *out, const Diagnostic *diagnostic, DiagKind kind, bool colour) {
    static const char *const labels[] = {"error", "warning", "remark", "remark", "note"};
    static const char *const colours[] = {"\033[1;31m", "\033[1;35m", "\033[1;34m", "\033[1;34m",
                                          "\033[1;36m"};
    Loc loc = diagnostic->loc;
    if (colour) text_puts(out, "\033[1m");
    text_puts(out, loc.source ? loc.source->path : "heddle");
    if (loc.source && loc.line) text_printf(out, ":%d:%d", loc.line, loc.column);
    text_printf(out, ": %s%s:%s %s\n", colour ? colours[kind] : "", labels[kind], colour ? "\033[0m" : "",
                diagnostic->message);
    if (loc.source && loc.line) print_excerpt(out, loc, colour);
}

int diag_flush(Context *cx, FILE *out, DiagStyle style) {
    Arena arena = {0};
    Map printed = {0}; // Each target and entry repeats the same mistakes.
    int errors = 0;
    const Diagnostic *all = cx->diagnostics.items;
    for (int at = 0; at < cx->diagnostics.count;) {
        DiagKind kind = all[at].kind == DIAG_WARNING && style.warnings_are_errors ? DIAG_ERROR : all[at].kind;
        Text group = {.arena = &arena};
        print_one(&group, &all[at], kind, style.colour);
        for (at++; at < cx->diagnostics.count && all[at].kind == DIAG_NOTE; at++)
            print_one(&group, &all[at], DIAG_NOTE, style.colour);
        if (((kind == DIAG_REMARK || kind == DIAG_ASIDE) && !style.remarks) ||
            map_get_text(&printed, group.data))
            continue;
        map_put_text(&arena, &printed, group.data, group.data);
        fputs(group.data, out);
        errors += kind == DIAG_ERROR;
    }
    cx->diagnostics.count = 0;
    arena_free(&arena);
    return errors;
}

void context_free(Context *cx) {
    arena_free(&cx->arena);
    arena_free(&cx->scratch);
    *cx = (Context){0};
}
