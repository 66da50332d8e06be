// Checks that spans start and end on runs and on bytes. Where the compiler picks a width, the first
// elaboration leaves it a rule instead.
#include "elaborator.h"

enum { MAX_SPELLED_DEPTH = 4, NARROW_WIDTH = 16 };

void need_multiple(Elaborator *e, Multiple multiple) {
    multiple.loc = e->b.loc;
    if (multiple.of > 1) VEC_PUSH(&e->arena, &e->multiples, multiple);
}

// A value that the launcher can compute, as the author would write it; or NULL.
static const char *spelled(Elaborator *e, const Value *value, int depth) {
    static const char *const forms[OP_COUNT] = {[OP_ADD] = " + ", [OP_SUB] = " - ", [OP_MUL] = " * ",
                                                [OP_DIV] = " / ", [OP_MOD] = " % ", [OP_CDIV] = ", "};
    const Op *op = value->op;
    int64_t number;
    if (constant_int(value, &number)) return integer_text(&e->arena, number);
    if (!op || depth == MAX_SPELLED_DEPTH) return NULL;
    if (op->code == OP_PARAM) return e->kernel->params.items[op->at.param].name;
    if (op->code == OP_CAST) return spelled(e, operand(op, 0), depth);
    if (!forms[op->code]) return NULL;
    const char *x = spelled(e, operand(op, 0), depth + 1), *y = spelled(e, operand(op, 1), depth + 1);
    return x && y ? arena_printf(&e->arena, "%s(%s%s%s)", op->code == OP_CDIV ? "cdiv" : "", x,
                                 forms[op->code], y)
                  : NULL;
}

static void report(Elaborator *e, const Multiple *multiple, int needed, const Value *culprit) {
    const char *name = culprit ? spelled(e, culprit, 0) : NULL, *place = multiple->is_end ? "end" : "start";
    locate(e, multiple->loc);
    if (!culprit)
        complain(e, "%s needs the span to %s at a multiple of %d, and it does not", multiple->what, place,
                 needed);
    else if (name)
        complain(e, "%s needs the span to %s at a multiple of %d; 'require %s %% %d == 0;' would prove that",
                 multiple->what, place, needed, name, needed);
    else
        complain(
            e, "%s needs the span to %s at a multiple of %d; compute that bound as one, as in 'i / %d * %d'",
            multiple->what, place, needed, needed, needed);
}

void check_multiples(Elaborator *e) {
    FactTable *facts = e->multiples.count ? facts_new(e->kernel) : NULL;
    VEC_EACH(it, &e->multiples) {
        const Value *culprit = NULL, *value = resolved(it->value);
        bool is_free = it->axis.extent && it->axis.extent->free;
        int known = (int)facts_divisor(facts, e->kernel, value, it->of, &culprit);
        int needed = it->is_end ? it->of : (int)min_of(it->of, it->axis.width);
        if (is_free && !e->widths)
            VEC_PUSH(&e->cx->arena, &e->kernel->width_rules,
                     {it->axis.width - FIRST_PROBE_WIDTH, it->of, known, it->whole});
        else if (known % needed && facts_divisor(facts, e->kernel, value, needed, &culprit) != needed)
            report(e, it, needed, culprit);
        else if (is_free && known < min_of(it->of, NARROW_WIDTH))
            diag_remark(e->cx, it->loc,
                        "this span is only %d wide, since its start is not known to be a multiple of %d",
                        it->axis.width, it->of);
    }
}
