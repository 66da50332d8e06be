// The table of built-in names, and the built-in functions that belong to no other file.
#include "elaborator.h"

#include <math.h>

static Object builtin_unary(Elaborator *e, const Builtin *self, const Object *args) {
    return apply_unary(e, (Opcode)self->code, self->name, args[0]);
}

static Object builtin_binary(Elaborator *e, const Builtin *self, const Object *args) {
    return apply_binary(e, (Opcode)self->code, self->name, args[0], args[1]);
}

static Object builtin_fma(Elaborator *e, const Builtin *self, const Object *args) {
    (void)self;
    return apply_fma(e, args[0], args[1], args[2]);
}

static Object builtin_bitwise_count(Elaborator *e, const Builtin *self, const Object *args) {
    Object count = apply_unary(e, OP_POPCOUNT, self->name, args[0]);
    return is_literal(count) ? count : explicit_cast(e, count, U8);
}

static Object builtin_where(Elaborator *e, const Builtin *self, const Object *args) {
    (void)self;
    return apply_select(e, args[0], args[1], args[2]);
}

static Object builtin_bitcast(Elaborator *e, const Builtin *self, const Object *args) {
    return need_type(e, args[1], self->name) ? apply_bitcast(e, args[0], args[1].element) : POISON;
}

static Object builtin_len(Elaborator *e, const Builtin *self, const Object *args) {
    if (args[0].kind == KIND_TUPLE) return integer_object(args[0].count);
    return complain_of(e, args[0], self->name, "a tuple, such as 'x.shape'");
}

// ---- print and assert

typedef struct Line {
    Text format;
    Values operands;
} Line;

static void print_text(Elaborator *e, Line *line, const char *text) {
    for (; *text && spend(e, 1); text++)
        text_append(&line->format, *text == '%' ? "%%" : text, *text == '%' ? 2 : 1);
}

static void print_number(Elaborator *e, Line *line, Object x) {
    text_puts(&line->format, "%");
    VEC_PUSH(&e->arena, &line->operands, value_of(e, x));
    for (int i = 0; i < rank_of(x); i++)
        VEC_PUSH(&e->arena, &line->operands, value_of(e, axis_size(e, x.shape->axes[i])));
}

static void print_object(Elaborator *e, Line *line, Object x) {
    if (x.kind == KIND_STRING || x.kind == KIND_TYPE) {
        print_text(e, line, x.kind == KIND_TYPE ? element_name(x.element) : x.string);
    } else if (is_literal(x)) {
        print_text(e, line,
                   x.kind == KIND_INTEGER ? integer_text(&e->arena, x.integer)
                                          : real_text(&e->arena, x.real));
    } else if (is_number(x)) {
        print_number(e, line, x);
    } else if (x.kind == KIND_TUPLE) {
        print_text(e, line, "(");
        for (int i = 0; i < x.count && spend(e, 1); i++) {
            print_text(e, line, i ? ", " : "");
            print_object(e, line, x.items[i]);
        }
        print_text(e, line, x.count == 1 ? ",)" : ")");
    } else if (x.kind == KIND_SPAN ||
               (x.kind == KIND_SEQUENCE && span_member(e, x, "start").kind != KIND_UNSET)) {
        print_number(e, line, span_member(e, x, "start"));
        print_text(e, line, "..");
        print_number(e, line, span_member(e, x, "end"));
    } else {
        complain_of(e, x, "print", "strings, types, spans, tiles, scalars or tuples");
    }
}

static Object builtin_print(Elaborator *e, const Builtin *self, const Object *args) {
    (void)self;
    Line line = {.format.arena = &e->cx->arena};
    for (int i = 0; i < args[0].count; i++) {
        print_text(e, &line, i ? " " : "");
        print_object(e, &line, args[0].items[i]);
    }
    record_effect(e, OP_PRINT, line.operands.count, line.operands.items)->at.text = text_string(&line.format);
    return NOTHING;
}

static Object builtin_assert(Elaborator *e, const Builtin *self, const Object *args) {
    if (!is_number(args[0]) || element_of(args[0]) != BOOL)
        return complain_of(e, args[0], self->name, "a bool");
    if (args[1].kind != KIND_UNSET && args[1].kind != KIND_STRING)
        return complain_of(e, args[1], self->name, "a string as its message");
    Value *holds = value_of(e, mask_axes(e, args[0], ~0U, constant_object(BOOL, true)));
    record_effect(e, OP_ASSERT, VALUES(holds))->at.text =
        args[1].kind == KIND_STRING ? args[1].string : "the condition is false";
    return NOTHING;
}

// ---- The table

#define UNARY(name, opcode) {name, builtin_unary, 1, {"x"}, opcode}
#define BINARY(name, opcode) {name, builtin_binary, 2, {"x1", "x2"}, opcode}
#define REDUCTION(name, call, opcode) {name, call, 1, {"x a", "axis", "keepdims", "run"}, opcode}
#define ATOMIC(name, kind) {name, builtin_atomic, 2, {"place", "value"}, kind}

static const Builtin functions[] = {
    {"tiles", builtin_tiles, 1, {"range", "width"}, 0},
    {"span", builtin_span, 2, {"range", "width"}, 0},
    {"reversed", builtin_reversed, 1, {"x"}, 0},
    {"index", builtin_index, 1, {"span"}, 0},
    {"scratch", builtin_scratch, 1, {"shape", "dtype"}, 0},
    {"full", builtin_full, 2, {"shape", "value fill_value", "dtype"}, 0},
    {"broadcast_to", builtin_broadcast_to, 2, {"x array", "shape"}, 0},
    {"transpose", builtin_transpose, 1, {"x a", "axes"}, 0},
    {"pad", builtin_pad, 2, {"x array", "fill constant_values"}, 0},
    {"reshape", builtin_reshape, 2, {"x a", "shape newshape"}, 0},
    {"concatenate", builtin_concatenate, 1, {"arrays", "axis"}, 0},
    {"stack", builtin_stack, 1, {"arrays", "axis"}, 0},
    {"rearrange", builtin_rearrange, 2, {"x tensor", "pattern", "..."}, 0},
    {"einsum", builtin_einsum, 2, {"subscripts", "a", "b"}, 0},
    {"flip", builtin_flip, 1, {"x m", "axis"}, 0},
    {"take_along_axis", builtin_take_along_axis, 2, {"x arr", "indices", "axis"}, 0},
    {"tril", builtin_triangle, 1, {"x m", "k"}, OPERATOR_AT_MOST},
    {"triu", builtin_triangle, 1, {"x m", "k"}, OPERATOR_AT_LEAST},
    {"sort", builtin_sort, 1, {"x a", "axis", "descending"}, false},
    {"argsort", builtin_sort, 1, {"x a", "axis", "descending"}, true},
    {"topk", builtin_topk, 2, {"x a", "k", "axis"}, 0},
    {"where", builtin_where, 3, {"condition", "x", "y"}, 0},
    {"bitcast", builtin_bitcast, 2, {"x", "dtype"}, 0},
    {"scaled", builtin_scaled, 2, {"x", "s scales"}, 0},
    UNARY("abs", OP_ABS),
    UNARY("floor", OP_FLOOR),
    UNARY("ceil", OP_CEIL),
    UNARY("rint", OP_RINT),
    UNARY("reciprocal", OP_RECIPROCAL),
    UNARY("sqrt", OP_SQRT),
    UNARY("rsqrt", OP_RSQRT),
    UNARY("exp", OP_EXP),
    UNARY("exp2", OP_EXP2),
    UNARY("log", OP_LOG),
    UNARY("log2", OP_LOG2),
    UNARY("log1p", OP_LOG1P),
    UNARY("sin", OP_SIN),
    UNARY("cos", OP_COS),
    UNARY("tanh", OP_TANH),
    UNARY("erf", OP_ERF),
    UNARY("erfc", OP_ERFC),
    UNARY("expm1", OP_EXPM1),
    UNARY("log10", OP_LOG10),
    UNARY("sinh", OP_SINH),
    UNARY("cosh", OP_COSH),
    UNARY("tan", OP_TAN),
    UNARY("arcsin", OP_ASIN),
    UNARY("arccos", OP_ACOS),
    BINARY("arctan2", OP_ATAN2),
    BINARY("copysign", OP_COPYSIGN),
    {"fma", builtin_fma, 3, {"x", "y", "z"}, 0},
    {"bitwise_count", builtin_bitwise_count, 1, {"x"}, 0},
    BINARY("maximum", OP_MAX),
    BINARY("minimum", OP_MIN),
    BINARY("fmax", OP_FMAX),
    BINARY("fmin", OP_FMIN),
    BINARY("pow", OP_POW),
    BINARY("cdiv", OP_CDIV),
    REDUCTION("sum", builtin_reduction, OP_ADD),
    REDUCTION("prod", builtin_reduction, OP_MUL),
    REDUCTION("max", builtin_reduction, OP_MAX),
    REDUCTION("min", builtin_reduction, OP_MIN),
    REDUCTION("nanmax", builtin_reduction, OP_FMAX),
    REDUCTION("nanmin", builtin_reduction, OP_FMIN),
    REDUCTION("any", builtin_reduction, OP_OR),
    REDUCTION("all", builtin_reduction, OP_AND),
    REDUCTION("argmax", builtin_arg_extreme, OP_MAX),
    REDUCTION("argmin", builtin_arg_extreme, OP_MIN),
    {"size", builtin_size, 1, {"x a", "axis"}, 0},
    {"cumsum", builtin_cumulative, 1, {"x a", "axis", "reverse"}, OP_ADD},
    {"cumprod", builtin_cumulative, 1, {"x a", "axis", "reverse"}, OP_MUL},
    {"reduce", builtin_fold, 4, {"x", "axis", "init", "f", "keepdims", "run"}, OP_REDUCE},
    {"scan", builtin_fold, 4, {"x", "axis", "init", "f", "reverse"}, OP_SCAN},
    {"take", builtin_take, 2, {"x a", "i indices", "axis"}, 0},
    ATOMIC("atomic_add", ATOMIC_ADD),
    ATOMIC("atomic_max", ATOMIC_MAX),
    ATOMIC("atomic_min", ATOMIC_MIN),
    ATOMIC("atomic_and", ATOMIC_AND),
    ATOMIC("atomic_or", ATOMIC_OR),
    ATOMIC("atomic_xor", ATOMIC_XOR),
    ATOMIC("atomic_exchange", ATOMIC_EXCHANGE),
    {"atomic_cas", builtin_atomic, 3, {"place", "expected", "value"}, ATOMIC_CAS},
    {"len", builtin_len, 1, {"tuple"}, 0},
    {"print", builtin_print, 0, {NULL}, 0},
    {"assert", builtin_assert, 1, {"condition", "why"}, 0},
};

static const struct {
    const char *name;
    Object value;
} values[] = {
    {"true", {KIND_CONSTANT, BOOL, .bits = true}},
    {"false", {KIND_CONSTANT, BOOL, .bits = false}},
    {"inf", {KIND_REAL, .real = INFINITY}},
    {"nan", {KIND_REAL, .real = NAN}},
    {"new", {.kind = KIND_NEW}},
    {"target", {.kind = KIND_TARGET}},
};

// The built-ins are numbered: first the element types, then the values, then the functions.
enum { FIRST_VALUE = ELEMENT_COUNT, FIRST_FUNCTION = FIRST_VALUE + COUNT_OF(values) };

const char *builtin_name(int index) {
    if (index < FIRST_VALUE) return element_name((Element)index);
    if (index < FIRST_FUNCTION) return values[index - FIRST_VALUE].name;
    return index - FIRST_FUNCTION < COUNT_OF(functions) ? functions[index - FIRST_FUNCTION].name : NULL;
}

Object builtin_object(int index) {
    if (index < FIRST_VALUE) return type_object((Element)index);
    if (index < FIRST_FUNCTION) return values[index - FIRST_VALUE].value;
    return (Object){KIND_BUILTIN, .builtin = &functions[index - FIRST_FUNCTION]};
}
