// Numerals that mean one thing here and another in Python: `x * (1 / 64)`, which is 0, and `X[-1]`, which is
// outside the tensor. Both are errors where they are written out, since there they are never what was meant.
//
// An inexact quotient of numerals is a valid integer, so it is only marked. The mark follows it through
// literal arithmetic, `let` and calls, and is dropped by a named constant or a typed integer.
#include "elaborator.h"

typedef struct Quotient {
    Integer dividend, divisor, value;
    Loc loc;
} Quotient;

// Whether an expression holds only integer numerals and operators.
static bool is_numerals(Elaborator *e, const Node *node) {
    if (node->kind != NODE_UNARY && node->kind != NODE_BINARY) return node->kind == NODE_INTEGER;
    return spend(e, 1) && (!node->b || is_numerals(e, node->b)) && is_numerals(e, node->a);
}

// ---- Quotients

Object mark_quotient(Elaborator *e, const Node *division, Object x, Object y, Object z) {
    if (z.kind != KIND_INTEGER || z.quotient) return z;
    bool is_exact = y.integer && (y.integer == -1 || x.integer % y.integer == 0);
    if (is_exact || !is_numerals(e, division)) return z;
    Quotient quotient = {x.integer, y.integer, z.integer, division->loc};
    z.quotient = arena_copy(&e->arena, &quotient, sizeof quotient);
    e->has_quotients = true;
    return z;
}

Object with_quotient_of(Object z, Object x, Object y) {
    if (is_integer_number(z)) z.quotient = x.quotient ? x.quotient : y.quotient;
    return z;
}

static bool holds_quotient(Elaborator *e, Object x) {
    for (int i = 0; has_items(x) && i < x.count && spend(e, 1); i++)
        if (holds_quotient(e, x.items[i])) return true;
    return x.quotient;
}

static Object unmarked(Elaborator *e, Object x, void *state) {
    (void)e, (void)state;
    x.quotient = NULL;
    return x;
}

Object without_quotients(Elaborator *e, Object x) {
    return e->has_quotients && holds_quotient(e, x) ? map_leaves(e, x, unmarked, NULL) : x;
}

bool may_become(Elaborator *e, Object x, Element element) {
    if (!x.quotient || !element_is_float(element)) return true;
    const char *dividend = integer_text(&e->arena, x.quotient->dividend),
               *divisor = integer_text(&e->arena, x.quotient->divisor),
               *value = integer_text(&e->arena, x.quotient->value);
    Loc use = e->loc;
    locate(e, x.quotient->loc);
    complain(
        e, "'%s / %s' divides integers and gives %s, but is used as a float; write '%s.0 / %s', or else '%s'",
        dividend, divisor, value, dividend, divisor, value);
    locate(e, use);
    if (e->b.loc.source != x.quotient->loc.source || e->b.loc.line != x.quotient->loc.line)
        advise(e, e->b.loc, "it becomes a float here");
    return false;
}

// ---- Subscripts

// Returns source text for dimension `d` that the author could write at this subscript.
static const char *dimension_text(Elaborator *e, const Node *node, const Tensor *tensor, int d) {
    const Param *params = e->kernel->params.items;
    Object dimension = tensor->shape.items[d];
    const Op *size = dimension.kind == KIND_DATA ? defined_by(dimension.value, OP_PARAM) : NULL;
    if (size && !e->call) return params[size->at.param].name;
    const Node *base = node->a->kind == NODE_MEMBER ? node->a->a : node->a; // `A.at[...]` or `A[...]`
    return arena_printf(&e->arena, "%.200s.shape[%d]",
                        base->kind == NODE_NAME ? base->name->text : params[tensor->param].name, d);
}

bool check_subscript_signs(Elaborator *e, const Node *node, const Tensor *tensor, Object subscripts) {
    bool are_good = true;
    for (int d = 0; d < subscripts.count && d < tensor->shape.count; d++) {
        Object x = subscripts.items[d];
        int lo = 0, hi = 0;
        bool is_range = node->list.items[d]->op == OPERATOR_RANGE && fixed_range(x, &lo, &hi);
        bool is_negative = is_range ? lo < hi && hi <= 0 : x.kind == KIND_INTEGER && x.integer < 0;
        if (!is_negative || !is_numerals(e, node->list.items[d])) continue;
        const char *end = dimension_text(e, node, tensor, d);
        locate(e, node->list.items[d]->loc);
        complain(e, "a negative subscript is outside a tensor; to count from the end, write '%s'",
                 is_range ? arena_printf(&e->arena, "(%d..%d) + %s", lo, hi, end)
                          : arena_printf(&e->arena, "%s - %s", end, integer_text(&e->arena, x.integer) + 1));
        are_good = false;
    }
    return are_good;
}
