// How a kernel's parameters appear to a host: their names, their types, and the kernel's signature.
#include "parameters.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

// ---- Names

// The keywords of C and C++, and the macros of the headers that a program is likely to include first.
static const char c_words[] = {
#include "embed/backend/host/templates/reserved.txt.inc"
};
static const char python_words[] =
    "False None True and as assert async await break class continue def del elif else "
    "except finally for from global if import in is lambda nonlocal not or pass raise return try while with "
    "yield __debug__";

// A listed word that ends in `*` stands for all that start with it.
static bool is_listed(const char *words, const char *name) {
    for (size_t length; *(words += strspn(words, " \n")); words += length) {
        length = strcspn(words, " \n");
        bool is_prefix = words[length - 1] == '*';
        if (strncmp(words, name, length - is_prefix) == 0 && (is_prefix || !name[length])) return true;
    }
    return false;
}

static bool is_reserved_in_c(const char *name) {
    return is_listed(c_words, name) ||
           (name[0] == '_' && (name[1] == '_' || isupper((unsigned char)name[1])));
}

static bool is_reserved_in_python(const char *name) {
    return is_listed(python_words, name) || strcmp(name, "stream") == 0 || strcmp(name, "max_units") == 0 ||
           name[0] == '_';
}

// Names that need no change keep their spelling, so they are claimed first.
static void claim_names(Arena *arena, const char **names, int count, bool (*is_reserved)(const char *)) {
    Map taken = {0};
    bool *kept = NEW_ARRAY(arena, bool, count);
    for (int i = 0; i < count; i++) {
        kept[i] = !names[i] || (!is_reserved(names[i]) && !map_get_text(&taken, names[i]));
        if (names[i] && kept[i]) map_put_text(arena, &taken, names[i], &taken);
    }
    for (int i = 0; i < count; i++) {
        if (kept[i]) continue;
        // A name that starts with an underscore may be reserved however it ends.
        names[i] = arena_printf(arena, "%s%s_", names[i][0] == '_' ? "p" : "", names[i]);
        while (map_get_text(&taken, names[i])) names[i] = arena_printf(arena, "%s_", names[i]);
        map_put_text(arena, &taken, names[i], &taken);
    }
}

Names names_of(Arena *arena, const Plan *plan) {
    int count = plan->param_count;
    Names names = {NEW_ARRAY(arena, const char *, 2 * count), NULL, NEW_ARRAY(arena, const char *, count),
                   plan->kernel->name};
    names.strides = names.fields + count;
    for (int i = 0; i < count; i++) {
        const Param *param = &plan->kernel->params.items[i];
        names.fields[i] = names.keywords[i] = param->name;
        if (param->strided && param->rank > 1)
            names.strides[i] = arena_printf(arena, "%s_strides", param->name);
    }
    claim_names(arena, names.fields, 2 * count, is_reserved_in_c);
    claim_names(arena, names.keywords, count, is_reserved_in_python);
    if (is_listed(python_words, names.function)) names.function = arena_printf(arena, "%s_", names.function);
    return names;
}

// ---- Types

Element field_element(Element element) {
    if (element == I4 || element == U4) return element == I4 ? I8 : U8;
    return element_is_float(element) && element != F64 ? F32 : element;
}

int host_size_at(const Plan *plan, int param, int dimension) {
    const Param *size = plan_size_at(plan, plan->shapes[param].dimensions[dimension]);
    return size ? (int)(size - plan->kernel->params.items) : -1;
}

const char *c_type(Element element) {
    static const char *const types[ELEMENT_COUNT] = {
        [BOOL] = "bool",    [I8] = "int8_t",  [I16] = "int16_t",  [I32] = "int32_t",
        [I64] = "int64_t",  [U8] = "uint8_t", [U16] = "uint16_t", [U32] = "uint32_t",
        [U64] = "uint64_t", [F32] = "float",  [F64] = "double",
    };
    return types[field_element(element)];
}

// Spells out sums, products and quotients to a small depth, which covers the dimensions that people write.
static void print_dimension(Text *out, const Plan *plan, int index, int depth) {
    static const char *const signs[OP_COUNT] = {
        [OP_ADD] = "+", [OP_SUB] = "-", [OP_MUL] = "*", [OP_DIV] = "/"};
    const Term *term = &plan->terms.items[index];
    if (term->kind == TERM_ARGUMENT) {
        text_puts(out, plan->kernel->params.items[term->param].name);
    } else if (term->kind == TERM_CONSTANT && element_is_integer(term->element)) {
        text_printf(out, "%" PRId64, bits_to_int(term->element, term->bits));
    } else if (term->kind != TERM_OP || depth > 3) {
        text_puts(out, "...");
    } else {
        const char *sign = signs[term->code];
        text_printf(out, "%s%s", sign ? "" : op_table[term->code].text, depth || !sign ? "(" : "");
        for (int i = 0; i < term->operand_count; i++) {
            if (i) text_printf(out, "%s%s ", sign ? " " : ",", sign ? sign : "");
            print_dimension(out, plan, term->operands[i], depth + 1);
        }
        text_puts(out, depth || !sign ? ")" : "");
    }
}

const char *signature_of(Arena *arena, const Plan *plan) {
    static const char *const accesses[] = {
        [ACCESS_IN] = "", [ACCESS_OUT] = "out ", [ACCESS_INOUT] = "inout "};
    Text out = {.arena = arena};
    text_printf(&out, "kernel %s(", plan->kernel->name);
    for (int i = 0; i < plan->param_count; i++) {
        const Param *param = &plan->kernel->params.items[i];
        if (param->kind == PARAM_SIZE) continue;
        text_printf(&out, "%s%s: %s%s%s", i ? ", " : "", param->name, accesses[param->access],
                    param->strided ? "strided " : "", element_name(param->element));
        if (param->kind != PARAM_TENSOR) continue;
        text_puts(&out, "[");
        for (int d = 0; d < param->rank; d++) {
            text_puts(&out, d ? ", " : "");
            print_dimension(&out, plan, plan->shapes[i].dimensions[d], 0);
        }
        text_puts(&out, "]");
    }
    text_puts(&out, ")");
    return out.data;
}
