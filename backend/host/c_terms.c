// Prints terms as C that has no undefined behaviour, and that agrees with `fold_element`.
#include "c_terms.h"
#include "text.h"

#include <inttypes.h>
#include <math.h>

// In each form, @x@, @y@ and @z@ are the operands, and @X@ and @Y@ are the same as uint64_t. An op with no
// form for u64 uses its form for integers, and an op with neither uses `any`.
typedef struct {
    const char *any, *integer, *u64, *real;
} Forms;

#define LIBRARY(name) {.real = "hd_math(\"" name "\", @x@, 0)"}
#define ROUNDING(name) {.integer = "@x@", .real = "hd_math(\"" name "\", @x@, 0)"}

static const Forms forms[OP_COUNT] = {
    [OP_ADD] = {.integer = "@X@ + @Y@", .real = "(double)@x@ + @y@"},
    [OP_SUB] = {.integer = "@X@ - @Y@", .real = "(double)@x@ - @y@"},
    [OP_MUL] = {.integer = "@X@ * @Y@", .real = "(double)@x@ * @y@"},
    [OP_DIV] = {.integer = "hd_div(@x@, @y@)",
                .u64 = "hd_unsigned_div(@x@, @y@)",
                .real = "(double)@x@ / @y@"},
    [OP_MOD] = {.integer = "hd_mod(@x@, @y@)",
                .u64 = "hd_unsigned_mod(@x@, @y@)",
                .real = "hd_remainder(@x@, @y@)"},
    [OP_CDIV] = {.integer = "hd_div(@x@, @y@) + (hd_mod(@x@, @y@) != 0)",
                 .u64 = "hd_unsigned_div(@x@, @y@) + (hd_unsigned_mod(@x@, @y@) != 0)"},
    [OP_AND] = {.any = "@x@ & @y@"},
    [OP_OR] = {.any = "@x@ | @y@"},
    [OP_XOR] = {.any = "@X@ ^ @Y@"},
    [OP_SHL] = {.any = "@Y@ < 64 ? @X@ << (@y@ & 63) : 0"},
    [OP_SHR] = {.integer = "(int64_t)@x@ >> (@Y@ < 63 ? @y@ & 63 : 63)",
                .u64 = "@y@ < 64 ? @x@ >> (@y@ & 63) : 0"},
    [OP_MIN] = {.integer = "@x@ < @y@ ? @x@ : @y@", .real = "hd_minimum(@x@, @y@)"},
    [OP_MAX] = {.integer = "@x@ < @y@ ? @y@ : @x@", .real = "-hd_minimum(-@x@, -@y@)"},
    [OP_FMIN] = {.integer = "@x@ < @y@ ? @x@ : @y@",
                 .real = "@x@ != @x@ ? @y@ : @y@ != @y@ ? @x@ : hd_minimum(@x@, @y@)"},
    [OP_FMAX] = {.integer = "@x@ < @y@ ? @y@ : @x@",
                 .real = "@x@ != @x@ ? @y@ : @y@ != @y@ ? @x@ : -hd_minimum(-@x@, -@y@)"},
    [OP_POW] = {.integer = "(int64_t)@y@ < 0 && @X@ != 1 && @X@ != UINT64_MAX ? 0 : hd_power(@X@, @Y@)",
                .u64 = "hd_power(@x@, @y@)",
                .real = "hd_math(\"pow\", @x@, @y@)"},
    [OP_EQ] = {.any = "@x@ == @y@"},
    [OP_NE] = {.any = "@x@ != @y@"},
    [OP_LT] = {.any = "@x@ < @y@"},
    [OP_LE] = {.any = "@x@ <= @y@"},
    [OP_NEG] = {.integer = "0 - @X@", .real = "-@x@"},
    [OP_NOT] = {.integer = "~@X@"},
    [OP_ABS] = {.integer = "(int64_t)@x@ < 0 ? 0 - @X@ : @X@", .u64 = "@x@", .real = "__builtin_fabs(@x@)"},
    [OP_FLOOR] = ROUNDING("floor"),
    [OP_CEIL] = ROUNDING("ceil"),
    [OP_RINT] = ROUNDING("nearbyint"),
    [OP_SQRT] = LIBRARY("sqrt"),
    [OP_RSQRT] = {.real = "1 / hd_math(\"sqrt\", @x@, 0)"},
    [OP_EXP] = LIBRARY("exp"),
    [OP_EXP2] = LIBRARY("exp2"),
    [OP_LOG] = LIBRARY("log"),
    [OP_LOG2] = LIBRARY("log2"),
    [OP_LOG1P] = LIBRARY("log1p"),
    [OP_SIN] = LIBRARY("sin"),
    [OP_COS] = LIBRARY("cos"),
    [OP_TANH] = LIBRARY("tanh"),
    [OP_ERF] = LIBRARY("erf"),
    [OP_ERFC] = LIBRARY("erfc"),
    [OP_EXPM1] = LIBRARY("expm1"),
    [OP_LOG10] = LIBRARY("log10"),
    [OP_SINH] = LIBRARY("sinh"),
    [OP_COSH] = LIBRARY("cosh"),
    [OP_TAN] = LIBRARY("tan"),
    [OP_ASIN] = LIBRARY("asin"),
    [OP_ACOS] = LIBRARY("acos"),
    [OP_ATAN2] = {.real = "hd_math(\"atan2\", @x@, @y@)"},
    [OP_COPYSIGN] = {.real = "__builtin_copysign(@x@, @y@)"},
    [OP_FMA] = {.real = "hd_math3(\"fma\", @x@, @y@, @z@)"},
    [OP_POPCOUNT] = {.integer = "__builtin_popcountll((int64_t)@x@ < 0 ? 0 - @X@ : @X@)",
                     .u64 = "__builtin_popcountll(@x@)"},
    [OP_SELECT] = {.any = "@x@ ? @y@ : @z@"},
    [OP_TRIPS] = {.any = "@y@ > @x@ ? ((int64_t)@y@ - @x@ - 1) / @width@ + 1 : 0"},
    [OP_STEP] = {.any = "@x@ + (int64_t)@y@ * @width@"},
    [OP_SPAN_END] = {.any = "hd_least(@x@ < @y@ ? @y@ : @x@, (int64_t)@x@ + @width@)"},
};

static bool is_narrow_float(Element element) {
    return element_is_float(element) && field_element(element) != element;
}

const char *c_term(Arena *arena, const Plan *plan, int index) {
    const Term *term = &plan->terms.items[index];
    if (term->kind != TERM_CONSTANT) return arena_printf(arena, "t%d", index);
    if (term->element == BOOL) return term->bits ? "true" : "false";
    if (element_is_float(term->element)) {
        double number = bits_to_double(term->element, term->bits);
        if (isfinite(number)) return arena_printf(arena, signbit(number) ? "(%#.17g)" : "%#.17g", number);
        return isnan(number) ? "__builtin_nan(\"\")" : number > 0 ? "__builtin_inf()" : "(-__builtin_inf())";
    }
    int64_t number = bits_to_int(term->element, term->bits);
    if (term->element == U32 || term->element == U64)
        return arena_printf(arena, "%" PRIu64 "u%s", term->bits, term->element == U64 ? "ll" : "");
    return number == INT64_MIN ? "INT64_MIN"
                               : arena_printf(arena, number < 0 ? "(%" PRId64 ")" : "%" PRId64, number);
}

// tf32 keeps its bits at the top of 32.
static int padding_bits(Element element) {
    return element == TF32 ? 13 : 0;
}

static const char *bitcast(Arena *arena, const char *x, Element from, Element to) {
    if (from == F64)
        x = arena_printf(arena, "hd_bits(%s)", x);
    else if (element_is_float(from))
        x = arena_printf(arena, "hd_narrow(hd_%s, %s) << %d", element_name(from), x, padding_bits(from));
    if (to == F64) return arena_printf(arena, "hd_double((uint64_t)%s)", x);
    if (!element_is_float(to)) return x;
    return arena_printf(arena, "hd_decode(hd_%s, ((uint32_t)(%s) & %#xu) >> %d)", element_name(to), x,
                        UINT32_MAX >> (32 - element_bits(to)), padding_bits(to));
}

// The term's declaration converts the result to its type.
static const char *cast(Arena *arena, const char *x, Element from, Element to) {
    if (element_is_float(from) && element_is_integer(to))
        return arena_printf(arena, "hd_saturate(%s, %d, %d)", x, element_bits(to) - element_is_signed(to),
                            element_is_signed(to));
    if ((from == I64 || from == U64) && is_narrow_float(to))
        return arena_printf(arena, "hd_sticky((uint64_t)%s, %d)", x, from == I64);
    return x;
}

static const char *form_for(const Forms *own, Element element) {
    if (own->any) return own->any;
    if (element_is_float(element)) return own->real;
    return element == U64 && own->u64 ? own->u64 : own->integer;
}

static const char *operation(Arena *arena, const Plan *plan, const Term *term) {
    const char *x[3] = {"", "", ""};
    for (int i = 0; i < term->operand_count; i++) x[i] = c_term(arena, plan, term->operands[i]);
    Element from = plan->terms.items[term->operands[term->operand_count - 1]].element, to = term->element;
    if (term->code == OP_BITCAST) return bitcast(arena, x[0], from, to);
    if (term->code == OP_NOT && from == BOOL) return arena_printf(arena, "!%s", x[0]);
    if (term->code == OP_CAST) return cast(arena, x[0], from, to);

    const char *form = form_for(&forms[term->code], from);
    if (!form)
        internal_error("a launcher cannot compute '%s' on %s", op_table[term->code].text, element_name(from));
    Text out = {.arena = arena};
    template_expand(&out, form,
                    (Hole[]){{"x", x[0]},
                             {"y", x[1]},
                             {"z", x[2]},
                             {"X", arena_printf(arena, "(uint64_t)%s", x[0])},
                             {"Y", arena_printf(arena, "(uint64_t)%s", x[1])},
                             {"width", arena_printf(arena, "%d", term->width)},
                             {0}});
    return out.data;
}

static const char *expression(Arena *arena, const Plan *plan, const Names *names, const Term *term) {
    switch (term->kind) {
    case TERM_ARGUMENT: return arena_printf(arena, "args->%s", names->fields[term->param]);
    case TERM_POINTER: return arena_printf(arena, "(uintptr_t)args->%s", names->fields[term->param]);
    case TERM_STRIDE:
        return arena_printf(arena, "args->%s[%d]", names->strides[term->param], term->dimension);
    case TERM_WORKSPACE: return "(uintptr_t)args->workspace";
    default: return operation(arena, plan, term);
    }
}

void c_declare_terms(Text *out, const Plan *plan, const Names *names) {
    for (int i = 0; i < plan->terms.count; i++) {
        const Term *term = &plan->terms.items[i];
        if (term->kind == TERM_CONSTANT) continue;
        const char *type = c_type(term->element), *value = expression(out->arena, plan, names, term);
        if (is_narrow_float(term->element))
            value =
                arena_printf(out->arena, "hd_round(hd_%s, (double)(%s))", element_name(term->element), value);
        if (term->element == I4 || term->element == U4)
            value =
                arena_printf(out->arena, term->element == I4 ? "(((%s) & 15) ^ 8) - 8" : "(%s) & 15", value);
        if (is_narrow_float(term->element) ||
            (term->kind == TERM_OP && !(op_table[term->code].traits & COMPARES)))
            value = arena_printf(out->arena, "(%s)(%s)", type, value);
        text_printf(out, "    const %s t%d = %s;\n", type, i, value);
    }
}
