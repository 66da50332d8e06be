// Making and printing syntax trees.
#include "ast.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *text;
    Opcode opcode;
} operators[] = {
#define X(id, text, opcode) {text, opcode},
    EACH_OPERATOR(X)
#undef X
};

const char *operator_text(Operator op) {
    return operators[op].text;
}

Opcode operator_opcode(Operator op) {
    return operators[op].opcode;
}

Symbol *intern_symbol(Loader *loader, const char *text, size_t length) {
    Arena *arena = &loader->cx->arena;
    Symbol *symbol = map_get(&loader->symbols, text, length);
    if (symbol) return symbol;
    symbol = NEW(arena, Symbol);
    symbol->text = arena_strndup(arena, text, length);
    map_put(arena, &loader->symbols, text, length, symbol);
    return symbol;
}

bool load_error(Loader *loader, Loc loc, const char *format, ...) {
    if (loader->errors++ == MAX_ERRORS) diag_error(loader->cx, loc, "too many errors; stopping here");
    if (loader->errors > MAX_ERRORS) return false;
    va_list arguments;
    va_start(arguments, format);
    diag_report(loader->cx, DIAG_ERROR, loc, format, arguments);
    va_end(arguments);
    return true;
}

// Bounds the depth of a tree, so that whatever walks it may recurse.
static void adopt_child(Loader *loader, Node *node, const Node *child) {
    if (!child || child->depth < node->depth) return;
    node->depth = child->depth + 1;
    if (node->depth == MAX_SYNTAX_DEPTH + 1)
        load_error(loader, node->loc, "this is nested more than %d levels deep; name its parts with 'let'",
                   MAX_SYNTAX_DEPTH);
}

Node *node_new(Loader *loader, NodeKind kind, Loc loc, Node *a, Node *b, Node *c) {
    Node *node = NEW(&loader->cx->arena, Node);
    *node = (Node){.kind = kind, .loc = loc, .a = a, .b = b, .c = c};
    adopt_child(loader, node, a);
    adopt_child(loader, node, b);
    adopt_child(loader, node, c);
    return node;
}

Node *node_append(Loader *loader, Node *node, Node *item) {
    VEC_PUSH(&loader->cx->arena, &node->list, item);
    adopt_child(loader, node, item);
    return node;
}

const char *integer_text(Arena *arena, Integer number) {
    char digits[48], *first = digits + sizeof digits;
    for (Integer rest = number; rest || first == digits + sizeof digits; rest /= 10)
        *--first = (char)('0' + abs((int)(rest % 10)));
    if (number < 0) *--first = '-';
    return arena_strndup(arena, first, (size_t)(digits + sizeof digits - first));
}

const char *real_text(Arena *arena, double number) {
    if (isnan(number)) return "nan"; // A NaN prints without its sign.
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number) break;
    }
    return arena_printf(arena, "%s%s", text, strpbrk(text, ".en") ? "" : ".0");
}

static void print_string(Text *out, const char *string) {
    text_puts(out, " \"");
    for (const char *c = string; *c; c++) {
        if (strchr("\"\\\n", *c)) text_puts(out, "\\");
        text_append(out, *c == '\n' ? "n" : c, 1);
    }
    text_puts(out, "\"");
}

// Prints one line for each node, in source order, with its children indented below it.
static void print_node(Text *out, const Node *node, int depth) {
    static const char *const kinds[] = {
#define X(id, text) text,
        EACH_NODE_KIND(X)
#undef X
    };
    enum { DEEPEST_INDENT = 40 };
    if (!node) return;
    text_printf(out, "%*s%s", 2 * (int)min_of(depth, DEEPEST_INDENT), "", kinds[node->kind]);
    if (node->name) text_printf(out, " %s", node->name->text);
    if (node->op) text_printf(out, " %s", operator_text(node->op));
    if (node->kind == NODE_INTEGER) text_printf(out, " %s", integer_text(out->arena, node->integer));
    if (node->kind == NODE_REAL) text_printf(out, " %s", real_text(out->arena, node->real));
    if (node->kind == NODE_STRING) print_string(out, node->string);
    if (node->kind == NODE_PARAM && node->access)
        text_puts(out, node->access == ACCESS_OUT ? " out" : " inout");
    if (node->kind == NODE_PARAM && node->strided) text_puts(out, " strided");
    text_puts(out, "\n");

    bool list_follows = node->kind == NODE_CALL || node->kind == NODE_SUBSCRIPT;
    if (list_follows) print_node(out, node->a, depth + 1);
    VEC_EACH(item, &node->list) print_node(out, *item, depth + 1);
    if (!list_follows) print_node(out, node->a, depth + 1);
    if (node->kind != NODE_KERNEL) print_node(out, node->b, depth + 1);
    print_node(out, node->c, depth + 1);
}

void program_print(Text *out, const Program *program) {
    VEC_EACH(item, &program->main->items->list) print_node(out, *item, 0);
}
