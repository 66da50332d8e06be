// Reads the text that print.c writes, and stops at the first fault. It checks only the syntax and the names;
// the rest is the verifier's job.
#include "text.h"

#include <ctype.h>
#include <limits.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Context *cx;
    Arena arena;
    const Source *source;
    const char *line_start;
    Word token; // empty at the end of the file
    Loc loc;    // of the token
    Kernel *kernel;
    Map opcodes, layouts, values, params; // by name
    jmp_buf failed;
} Reader;

typedef struct {
    Word name;
    Loc loc;
} Name;

PRINTF_LIKE(3, 4) _Noreturn static void fail(Reader *r, Loc loc, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    diag_report(r->cx, DIAG_ERROR, loc, format, arguments);
    va_end(arguments);
    longjmp(r->failed, 1);
}

// ---- Tokens: words, numbers, %values, #layouts, strings, and any other single byte, newlines included

static const char *end_of_token(const char *c) {
    if (*c == '"') {
        for (c++; *c && *c != '"' && *c != '\n'; c++) c += *c == '\\' && (c[1] == '"' || c[1] == '\\');
        return c + (*c == '"');
    }
    if (!is_name_character(*c) && *c != '%' && *c != '#' && *c != '-') return c + 1;
    bool number = *c == '-' || isdigit((unsigned char)*c);
    for (c++; is_name_character(*c) || *c == '.' || (number && c[-1] == 'e' && (*c == '+' || *c == '-'));)
        c++;
    return c;
}

static void advance(Reader *r) {
    const char *c = r->token.text + r->token.length, *end = r->source->text + r->source->length;
    if (word_is(r->token, "\n")) {
        r->loc.line++;
        r->line_start = c;
    }
    c += strspn(c, " \t\r");
    if (c[0] == '/' && c[1] == '/') c += strcspn(c, "\n");
    r->token = (Word){c < end ? (int)(end_of_token(c) - c) : 0, c};
    r->loc.column = (int)(c - r->line_start) + 1;
    r->loc.length = r->token.length;
}

static char *token_text(Reader *r) {
    return arena_strndup(&r->cx->arena, r->token.text, (size_t)r->token.length);
}

static bool sees(const Reader *r, char first) {
    return r->token.length && *r->token.text == first;
}

static bool accept(Reader *r, const char *text) {
    if (!word_is(r->token, text)) return false;
    advance(r);
    return true;
}

// Consumes the token and returns its index if it is one of the words. Returns -1 otherwise.
static int accept_one_of(Reader *r, const char *words) {
    int index = word_index(words, r->token);
    if (index >= 0) advance(r);
    return index;
}

_Noreturn static void expected(Reader *r, const char *what) {
    if (!r->token.length || sees(r, '\n'))
        fail(r, r->loc, "expected %s before the end of the %s", what, r->token.length ? "line" : "file");
    fail(r, r->loc, "expected %s", what);
}

static void expect(Reader *r, const char *text) {
    if (!accept(r, text)) expected(r, arena_printf(&r->arena, "'%s'", text));
}

static void skip_newlines(Reader *r) {
    while (sees(r, '\n')) advance(r);
}

static void end_line(Reader *r) {
    if (r->token.length && !sees(r, '\n')) expected(r, "the end of the line");
    skip_newlines(r);
}

// ---- Literals

static uint64_t constant_at(Reader *r, Element element, const char *text, Loc loc) {
    uint64_t bits = 0;
    if (!constant_from_text(element, text, &bits))
        fail(r, loc, "expected a constant of type %s", element_name(element));
    return bits;
}

static uint64_t read_constant(Reader *r, Element element) {
    uint64_t bits = constant_at(r, element, token_text(r), r->loc);
    advance(r);
    return bits;
}

static int read_int(Reader *r) {
    return (int)bits_to_int(I32, read_constant(r, I32));
}

static const char *read_string(Reader *r) {
    if (!sees(r, '"')) expected(r, "a string");
    char *string = token_text(r), *to = string;
    for (const char *from = string + 1; *from != '"'; from++) {
        if (!*from) fail(r, r->loc, "this string does not end");
        if (*from != '\\') {
            *to++ = *from;
        } else if (from[1] == '"' || from[1] == '\\') {
            *to++ = *++from;
        } else if (isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2])) {
            *to++ = (char)strtol((char[]){from[1], from[2], 0}, NULL, 16);
            from += 2;
        } else {
            fail(r, r->loc, "a backslash stands before a quote, a backslash or two hexadecimal digits");
        }
    }
    *to = 0;
    advance(r);
    return string;
}

static const char *read_name(Reader *r) {
    if (sees(r, '"')) return read_string(r);
    if (!is_name_character(*r->token.text)) expected(r, "a name");
    const char *name = token_text(r);
    advance(r);
    return name;
}

// Reads `[1, 2]`, or with `blanks`, `[_, _]`.
static IntList read_list(Reader *r, bool blanks) {
    IntList list = {0};
    expect(r, "[");
    if (accept(r, "]")) return list;
    do {
        if (list.count == MAX_RANK) fail(r, r->loc, "a list has at most %d items", MAX_RANK);
        if (blanks) expect(r, "_");
        list.items[list.count++] = blanks ? 0 : read_int(r);
    } while (accept(r, ","));
    expect(r, "]");
    return list;
}

// ---- Types and layouts

static Type read_element_and_shape(Reader *r, TypeKind kind) {
    Type type = {.kind = kind, .element = element_named(token_text(r))};
    if (type.element == ELEMENT_COUNT) expected(r, "a type");
    advance(r);
    if (!sees(r, '[')) return type;
    IntList shape = read_list(r, kind == TYPE_TENSOR);
    type.rank = shape.count;
    memcpy(type.shape, shape.items, sizeof type.shape);
    return type;
}

static void read_type_of(Reader *r, Value *value) {
    TypeKind kind = (TypeKind)max_of(accept_one_of(r, KIND_WORDS), TYPE_DATA);
    bool bare = kind == TYPE_HANDLE && element_named(token_text(r)) == ELEMENT_COUNT;
    value->type = bare ? (Type){.kind = kind} : read_element_and_shape(r, kind);
    if (!sees(r, '#')) return;
    value->layout = map_get(&r->layouts, r->token.text, (size_t)r->token.length);
    if (!value->layout) fail(r, r->loc, "layout '%s' is not defined", token_text(r));
    advance(r);
}

static Digit read_digit(Reader *r, Level level) {
    Digit digit = {.level = level, .axis = COPIES, .extent = 2};
    if (!accept(r, "_")) {
        digit.axis = read_int(r);
        expect(r, ":");
        digit.stride = read_int(r);
    }
    if (accept(r, "*")) digit.extent = read_int(r);
    return digit;
}

static void read_layout(Reader *r) {
    Layout *layout = NEW(&r->cx->arena, Layout);
    map_put(&r->arena, &r->layouts, r->token.text, (size_t)r->token.length, layout);
    advance(r);
    expect(r, "=");
    expect(r, "layout");
    for (int level; (level = accept_one_of(r, LEVEL_WORDS)) >= 0;) {
        expect(r, "(");
        do {
            if (layout->count == MAX_DIGITS) fail(r, r->loc, "a layout has at most %d digits", MAX_DIGITS);
            layout->digits[layout->count++] = read_digit(r, (Level)level);
        } while (accept(r, ","));
        expect(r, ")");
    }
}

// ---- Values

static Name read_value_name(Reader *r) {
    if (!sees(r, '%') || r->token.length == 1) expected(r, "a value");
    Name name = {r->token, r->loc};
    advance(r);
    return name;
}

// A name may be used again once the region that defined it has closed.
static void bind(Reader *r, Name name, Value *value) {
    const Value *old = map_get(&r->values, name.name.text, (size_t)name.name.length);
    if (old && ancestor_in(region_of(old), region_of(value)->last))
        fail(r, name.loc, "'%.*s' is already defined", name.name.length, name.name.text);
    map_put(&r->arena, &r->values, name.name.text, (size_t)name.name.length, value);
}

static void read_operand(Reader *r, Op *op) {
    Name name = read_value_name(r);
    Value *value = map_get(&r->values, name.name.text, (size_t)name.name.length);
    if (!value) fail(r, name.loc, "'%.*s' is not defined", name.name.length, name.name.text);
    add_operand(r->kernel, op, value);
}

static void read_operands(Reader *r, Op *op) {
    do {
        read_operand(r, op);
        if (!accept(r, "[")) continue;
        do {
            read_operand(r, op);
            expect(r, "<");
            read_operand(r, op);
        } while (accept(r, ","));
        expect(r, "]");
    } while (accept(r, ","));
}

// ---- Ops

static void read_attribute(Reader *r, Attributes *at) {
    const AttributeInfo *info = attribute_table;
    while (info < attribute_table + ATTRIBUTE_COUNT && !word_is(r->token, info->name)) info++;
    if (info == attribute_table + ATTRIBUTE_COUNT) expected(r, "an attribute");
    advance(r);
    if (info->kind != KIND_FLAG) expect(r, "=");
    switch (info->kind) {
    case KIND_FLAG: FIELD(bool, at, info) = true; break;
    case KIND_INT: FIELD(int, at, info) = read_int(r); break;
    case KIND_BITS: FIELD(uint64_t, at, info) = read_constant(r, U64); break;
    case KIND_TEXT: FIELD(AttributeTEXT, at, info) = read_string(r); break;
    case KIND_LIST: FIELD(IntList, at, info) = read_list(r, false); break;
    case KIND_WORD:
        FIELD(int, at, info) = accept_one_of(r, info->words);
        if (FIELD(int, at, info) < 0) expected(r, arena_printf(&r->arena, "one of: %s", info->words));
    }
}

// Attributes start on the line of their brace, and a region does not.
static bool sees_attributes(const Reader *r) {
    if (!sees(r, '{')) return false;
    const char *after = r->token.text + 1;
    return is_name_character(after[strspn(after, " \t")]);
}

static int read_param_reference(Reader *r) {
    if (isdigit((unsigned char)*r->token.text)) return read_int(r);
    Loc loc = r->loc;
    const char *name = read_name(r);
    const Param *param = map_get_text(&r->params, name);
    if (!param) fail(r, loc, "the kernel has no parameter '%s'", name);
    return (int)(param - r->kernel->params.items);
}

// Reads from the op's name to its types.
static void read_signature(Reader *r, Op *op) {
    const char *constant = NULL;
    Loc constant_loc = r->loc;
    if (op->code == OP_CONST) {
        constant = token_text(r);
        advance(r);
    } else if (op->code == OP_PARAM || op->code == OP_TENSOR) {
        op->at.param = read_param_reference(r);
        if (accept(r, ",")) read_operands(r, op);
    } else if (sees(r, '%')) {
        read_operands(r, op);
    }
    if (sees_attributes(r)) {
        advance(r);
        do read_attribute(r, &op->at);
        while (accept(r, ","));
        expect(r, "}");
    }
    for (int i = 0; i < op->results.count; i++) {
        expect(r, i ? "," : ":");
        read_type_of(r, result(op, i));
    }
    if (constant && op->results.count)
        op->at.bits = constant_at(r, result(op, 0)->type.element, constant, constant_loc);
}

static void read_region(Reader *r, Region *region, int depth);

static void read_op(Reader *r, Region *region, int depth) {
    VEC(Name) names = {0};
    if (sees(r, '%')) {
        do VEC_PUSH(&r->arena, &names, read_value_name(r));
        while (accept(r, ","));
        expect(r, "=");
    }
    const OpInfo *info = map_get(&r->opcodes, r->token.text, (size_t)r->token.length);
    if (!info) expected(r, "an op");
    Builder b = {r->kernel, region->last, r->loc};
    Op *op = build_op(&b, (Opcode)(info - op_table), 0, NULL);
    advance(r);
    for (int i = 0; i < names.count; i++) add_result(r->kernel, op, (Type){0});
    read_signature(r, op);
    if (op->regions[0]) read_region(r, op->regions[0], depth + 1);
    if (op->regions[1] && accept(r, "else")) read_region(r, op->regions[1], depth + 1);
    for (int i = 0; i < names.count; i++) bind(r, names.items[i], result(op, i));
    end_line(r);
}

static void read_region(Reader *r, Region *region, int depth) {
    if (depth > MAX_NESTING) fail(r, r->loc, "regions nest more than %d deep", MAX_NESTING);
    if (accept(r, "(")) {
        do {
            Value *value = add_argument(r->kernel, region, (Type){0});
            bind(r, read_value_name(r), value);
            expect(r, ":");
            read_type_of(r, value);
        } while (accept(r, ","));
        expect(r, ")");
    }
    expect(r, "{");
    skip_newlines(r);
    while (!sees(r, '}')) read_op(r, region, depth);
    Op *implied = region->last;
    implied->loc = r->loc;
    if (implied->previous && implied->previous->code == OP_YIELD) op_remove(implied);
    advance(r);
}

// ---- Kernels

static Param read_param(Reader *r) {
    Param param = {.loc = r->loc, .element = I32};
    param.name = read_name(r);
    expect(r, ":");
    int kind = accept_one_of(r, PARAM_WORDS);
    if (kind != PARAM_SIZE) {
        param.access = (Access)max_of(accept_one_of(r, ACCESS_WORDS), ACCESS_IN);
        param.strided = accept(r, "strided");
        Type type = read_element_and_shape(r, TYPE_TENSOR);
        param.element = type.element;
        param.rank = type.rank;
    }
    if (kind < 0) kind = param.rank ? PARAM_TENSOR : PARAM_SCALAR;
    param.kind = (ParamKind)kind;
    param.fixed = accept(r, "=");
    if (param.fixed) param.fixed_bits = read_constant(r, param.element);
    skip_newlines(r);
    return param;
}

static Kernel *read_kernel(Reader *r) {
    expect(r, "kernel");
    Loc loc = r->loc;
    Kernel *kernel = r->kernel = kernel_new(r->cx, read_name(r), loc);
    r->values = r->params = (Map){0};
    expect(r, "(");
    for (skip_newlines(r); !sees(r, ')'); skip_newlines(r)) {
        VEC_PUSH(&r->cx->arena, &kernel->params, read_param(r));
        if (!accept(r, ",")) break;
    }
    expect(r, ")");
    VEC_EACH(param, &kernel->params)
        if (!map_get_text(&r->params, param->name)) map_put_text(&r->arena, &r->params, param->name, param);
    if (accept(r, "free_widths")) kernel->free_widths = read_int(r);
    read_region(r, kernel->body, 0);
    const Op *where = NULL;
    const char *fault = ir_verify(kernel, &where);
    if (fault) fail(r, where ? where->loc : loc, "%s", fault);
    return kernel;
}

static bool read_all(Reader *r, Kernels *kernels) {
    if (setjmp(r->failed)) return false;
    if (r->source->length > INT_MAX / 2) fail(r, r->loc, "the file is too large");
    advance(r);
    for (skip_newlines(r); r->token.length; end_line(r)) {
        if (sees(r, '#'))
            read_layout(r);
        else
            VEC_PUSH(&r->cx->arena, kernels, read_kernel(r));
    }
    return true;
}

bool ir_read(Context *cx, const Source *source, Kernels *kernels) {
    Reader r = {.cx = cx, .source = source, .line_start = source->text, .token = {0, source->text}};
    r.loc = (Loc){source, 1, 1, 0};
    for (int code = 0; code < OP_COUNT; code++)
        map_put_text(&r.arena, &r.opcodes, op_table[code].text, (void *)&op_table[code]);
    bool read = read_all(&r, kernels);
    arena_free(&r.arena);
    return read;
}
