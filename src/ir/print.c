// Prints IR as the text that docs/ir.md describes. It also takes IR that does not verify, which is when a
// dump is needed most: a value that is defined nowhere before its use prints as `%?`.
#include "text.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

typedef struct {
    const Kernel *kernel;
    Arena arena;
    Text *out;         // the kernel
    Text *definitions; // the layouts, which go before it
    Map values;        // to names
    Map layouts;       // from contents to names
    Map params;        // from a name to the first parameter that has it
} Printer;

static void print_word(Text *out, const char *words, int index) {
    Word word = word_at(words, index);
    if (word.text)
        text_append(out, word.text, (size_t)word.length);
    else
        text_printf(out, "%d", index);
}

static void print_string(Text *out, const char *string) {
    text_puts(out, "\"");
    for (const char *c = string; *c; c++) {
        if (*c == '"' || *c == '\\')
            text_printf(out, "\\%c", *c);
        else if (iscntrl((unsigned char)*c))
            text_printf(out, "\\%02x", (unsigned char)*c);
        else
            text_append(out, c, 1);
    }
    text_puts(out, "\"");
}

static void print_name(Text *out, const char *name) {
    bool plain = *name && !isdigit((unsigned char)*name);
    for (const char *c = name; *c; c++) plain &= is_name_character(*c);
    (plain ? text_puts : print_string)(out, name);
}

// A float gets the fewest digits that read back as the same bits, or else the bits themselves.
static void print_float(Text *out, Element element, uint64_t bits) {
    double number = bits_to_double(element, bits);
    for (int digits = 6; digits <= 17; digits++) {
        char text[32];
        uint64_t back = 0;
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (constant_from_text(element, text, &back) && back == bits) {
            text_printf(out, "%s%s", text, strpbrk(text, ".en") ? "" : ".0");
            return;
        }
    }
    text_printf(out, "0x%" PRIx64, bits);
}

static void print_constant(Text *out, Element element, uint64_t bits) {
    if (element_is_float(element))
        print_float(out, element, bits);
    else if (element == BOOL)
        text_puts(out, bits ? "true" : "false");
    else if (element_is_signed(element))
        text_printf(out, "%" PRId64, bits_to_int(element, bits));
    else
        text_printf(out, "%" PRIu64, bits);
}

static void print_element_and_shape(Text *out, Type type) {
    text_puts(out, element_name(type.element));
    for (int axis = 0; axis < type.rank; axis++) {
        text_puts(out, axis ? ", " : "[");
        if (type.kind == TYPE_TENSOR)
            text_puts(out, "_");
        else
            text_printf(out, "%d", type.shape[axis]);
    }
    if (type.rank) text_puts(out, "]");
}

static void print_type(Text *out, Type type) {
    if (type.kind != TYPE_DATA) {
        print_word(out, KIND_WORDS, (int)type.kind);
        if (type_equal(type, (Type){.kind = TYPE_HANDLE})) return;
        text_puts(out, " ");
    }
    print_element_and_shape(out, type);
}

static void define_layout(Text *out, const char *name, const Layout *layout) {
    text_printf(out, "%s = layout", name);
    for (int i = 0; i < layout->count; i++) {
        const Digit *digit = &layout->digits[i];
        bool opens = !i || digit[-1].level != digit->level;
        text_puts(out, opens ? " " : ", ");
        if (opens) {
            print_word(out, LEVEL_WORDS, (int)digit->level);
            text_puts(out, "(");
        }
        if (digit->axis == COPIES)
            text_puts(out, "_");
        else
            text_printf(out, "%d:%d", digit->axis, digit->stride);
        if (digit->extent != 2) text_printf(out, "*%d", digit->extent);
        if (i + 1 == layout->count || digit[1].level != digit->level) text_puts(out, ")");
    }
    text_puts(out, "\n");
}

static void print_type_of(Printer *p, const Value *value) {
    print_type(p->out, value->type);
    const Layout *layout = value->layout;
    if (!layout) return;
    size_t bytes = offsetof(Layout, digits) + (size_t)layout->count * sizeof(Digit);
    char *name = map_get(&p->layouts, layout, bytes);
    if (!name) {
        name = arena_printf(&p->arena, "#%zu", p->layouts.count);
        map_put(&p->arena, &p->layouts, layout, bytes, name);
        define_layout(p->definitions, name, layout);
    }
    text_printf(p->out, " %s", name);
}

static void define_value(Printer *p, const Value *value) {
    char *name = arena_printf(&p->arena, "%%%zu", p->values.count);
    map_put_pointer(&p->arena, &p->values, value, name);
    text_puts(p->out, name);
}

static void print_attribute(Text *out, const AttributeInfo *info, const Attributes *at) {
    text_printf(out, "%s%s", info->name, info->kind == KIND_FLAG ? "" : " = ");
    switch (info->kind) {
    case KIND_FLAG: break;
    case KIND_INT:
    case KIND_WORD: print_word(out, info->words, FIELD(int, at, info)); break;
    case KIND_BITS: text_printf(out, "0x%" PRIx64, FIELD(uint64_t, at, info)); break;
    case KIND_TEXT: print_string(out, FIELD(AttributeTEXT, at, info)); break;
    case KIND_LIST: {
        const IntList *list = &FIELD(IntList, at, info);
        for (int i = 0; i < list->count; i++) text_printf(out, "%s%d", i ? ", " : "[", list->items[i]);
        text_puts(out, "]");
    }
    }
}

static void print_attributes(Text *out, const Attributes *at) {
    static const Attributes defaults;
    int printed = 0;
    for (int i = 0; i < ATTRIBUTE_COUNT; i++) {
        if (attribute_equal(&attribute_table[i], at, &defaults)) continue;
        text_puts(out, printed++ ? ", " : " {");
        print_attribute(out, &attribute_table[i], at);
    }
    if (printed) text_puts(out, "}");
}

static void print_param_reference(Printer *p, int index) {
    const Param *param =
        index >= 0 && index < p->kernel->params.count ? &p->kernel->params.items[index] : NULL;
    if (param && map_get_text(&p->params, param->name) == param)
        print_name(p->out, param->name);
    else
        text_printf(p->out, "%d", index);
}

// Prints the attribute that follows the op's name bare, if it has one, and clears it in `at`.
static bool print_subject(Printer *p, const Op *op, Attributes *at) {
    if (op->code == OP_CONST && op->results.count) {
        text_puts(p->out, " ");
        print_constant(p->out, result(op, 0)->type.element, at->bits);
        at->bits = 0;
        return true;
    }
    if (op->code != OP_PARAM && op->code != OP_TENSOR) return false;
    text_puts(p->out, " ");
    print_param_reference(p, at->param);
    at->param = 0;
    return true;
}

static void print_operands(Printer *p, const Op *op, const char *lead) {
    bool subscripted = strchr(op_table[op->code].operands, 'S') && op->operands.count && operand(op, 0);
    int last_subscript = subscripted ? 2 * access_rank(op) : 0;
    for (int i = 0; i < op->operands.count; i++) {
        const char *name = map_get_pointer(&p->values, operand(op, i)), *before = i ? ", " : lead;
        if (i && i <= last_subscript && (i == 1 || i % 2 == 0)) before = i == 1 ? "[" : " < ";
        text_printf(p->out, "%s%s%s", before, name ? name : "%?", i && i == last_subscript ? "]" : "");
    }
}

static bool is_implied(const Op *op) {
    return op->code == OP_YIELD && !op->operands.count;
}

static void print_op(Printer *p, const Op *op, int depth);

static void print_region(Printer *p, const Region *region, int depth) {
    for (int i = 0; i < region->arguments.count; i++) {
        text_puts(p->out, i ? ", " : " (");
        define_value(p, argument(region, i));
        text_puts(p->out, ": ");
        print_type_of(p, argument(region, i));
    }
    text_puts(p->out, region->arguments.count ? ") {\n" : " {\n");
    EACH_OP(op, region)
        if (!is_implied(op)) print_op(p, op, depth + 1);
    text_printf(p->out, "%*s}", 2 * depth, "");
}

static void print_op(Printer *p, const Op *op, int depth) {
    text_printf(p->out, "%*s", 2 * depth, "");
    for (int i = 0; i < op->results.count; i++) {
        define_value(p, result(op, i));
        text_puts(p->out, i + 1 < op->results.count ? ", " : " = ");
    }
    text_puts(p->out, op_table[op->code].text);
    Attributes at = op->at;
    print_operands(p, op, print_subject(p, op, &at) ? ", " : " ");
    print_attributes(p->out, &at);
    for (int i = 0; i < op->results.count; i++) {
        text_puts(p->out, i ? ", " : " : ");
        print_type_of(p, result(op, i));
    }
    if (op->regions[0]) print_region(p, op->regions[0], depth);
    if (op->regions[1] && !is_implied(op->regions[1]->first)) {
        text_puts(p->out, " else");
        print_region(p, op->regions[1], depth);
    }
    text_puts(p->out, "\n");
}

static void print_param(Text *out, const Param *param) {
    print_name(out, param->name);
    text_puts(out, ": ");
    if (param->kind == PARAM_SIZE) {
        text_puts(out, "size");
    } else {
        // A scalar and a tensor are told apart by the brackets, if there are any.
        if (param_is_tensor(param) && (param->kind != PARAM_TENSOR || !param->rank)) {
            print_word(out, PARAM_WORDS, (int)param->kind);
            text_puts(out, " ");
        }
        if (param->access != ACCESS_IN) {
            print_word(out, ACCESS_WORDS, (int)param->access);
            text_puts(out, " ");
        }
        if (param->strided) text_puts(out, "strided ");
        print_element_and_shape(out,
                                (Type){.kind = TYPE_TENSOR, .element = param->element, .rank = param->rank});
    }
    if (!param->fixed) return;
    text_puts(out, " = ");
    print_constant(out, param->element, param->fixed_bits);
}

void ir_print(Text *out, const Kernel *kernel) {
    Printer p = {.kernel = kernel, .definitions = out};
    Text body = {.arena = &p.arena};
    p.out = &body;
    text_puts(&body, "kernel ");
    print_name(&body, kernel->name);
    text_puts(&body, "(");
    VEC_EACH(param, &kernel->params) {
        if (param != kernel->params.items) text_puts(&body, ", ");
        print_param(&body, param);
        if (!map_get_text(&p.params, param->name)) map_put_text(&p.arena, &p.params, param->name, param);
    }
    text_puts(&body, ")");
    if (kernel->free_widths) text_printf(&body, " free_widths %d", kernel->free_widths);
    print_region(&p, kernel->body, 0);
    text_printf(out, "%s\n", text_string(&body));
    arena_free(&p.arena);
}
