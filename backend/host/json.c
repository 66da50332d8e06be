// Prints launch plans as JSON. docs/plan.schema.json describes it.
#include "text.h"

#include "heddle/host.h"

#include <inttypes.h>

enum { FORMAT_VERSION = 1 };

static const char *boolean(bool value) {
    return value ? "true" : "false";
}

// Starts item `i` of an array, on a line of its own.
static void item(Text *out, int i, int indent) {
    text_printf(out, "%s\n%*s", i ? "," : "", indent, "");
}

static void print_ints(Text *out, const char *key, const int *items, int count) {
    text_printf(out, "\"%s\": [", key);
    for (int i = 0; i < count; i++) text_printf(out, "%s%d", i ? ", " : "", items[i]);
    text_puts(out, "]");
}

static void print_parameter(Text *out, const Plan *plan, int i) {
    static const char *const kinds[] = {
        [PARAM_SCALAR] = "scalar", [PARAM_SIZE] = "size", [PARAM_TENSOR] = "tensor"};
    static const char *const accesses[] = {
        [ACCESS_IN] = "in", [ACCESS_OUT] = "out", [ACCESS_INOUT] = "inout"};
    const Param *param = &plan->kernel->params.items[i];
    text_printf(out, "{\"name\": %s, \"kind\": \"%s\", \"type\": \"%s\", ",
                json_string(out->arena, param->name), kinds[param->kind], element_name(param->element));
    if (param->kind == PARAM_TENSOR) {
        text_printf(out, "\"access\": \"%s\", \"strided\": %s, ", accesses[param->access],
                    boolean(param->strided));
        print_ints(out, "shape", plan->shapes[i].dimensions, param->rank);
    } else {
        text_printf(out, "\"fixed\": %s", boolean(param->fixed));
    }
    text_puts(out, "}");
}

// A constant is a string, since JSON has no infinity and many readers have no 64-bit integer.
static void print_term(Text *out, const Plan *plan, const Term *term) {
    static const char *const kinds[] = {[TERM_CONSTANT] = "constant",
                                        [TERM_ARGUMENT] = "argument",
                                        [TERM_POINTER] = "pointer",
                                        [TERM_STRIDE] = "stride",
                                        [TERM_WORKSPACE] = "workspace"};
    text_printf(out, "{\"op\": \"%s\", \"type\": \"%s\"",
                term->kind == TERM_OP ? op_table[term->code].text : kinds[term->kind],
                element_name(term->element));
    if (term->kind == TERM_CONSTANT && element_is_float(term->element))
        text_printf(out, ", \"value\": \"%.17g\"", bits_to_double(term->element, term->bits));
    else if (term->kind == TERM_CONSTANT)
        text_printf(out,
                    term->element == U64 ? ", \"value\": \"%" PRIu64 "\"" : ", \"value\": \"%" PRId64 "\"",
                    bits_to_int(term->element, term->bits));
    else if (term->kind != TERM_OP && term->kind != TERM_WORKSPACE)
        text_printf(out, ", \"parameter\": %s",
                    json_string(out->arena, plan->kernel->params.items[term->param].name));
    if (term->kind == TERM_STRIDE) text_printf(out, ", \"dimension\": %d", term->dimension);
    if (term->width) text_printf(out, ", \"width\": %d", term->width);
    if (term->kind == TERM_OP) {
        text_puts(out, ", ");
        print_ints(out, "operands", term->operands, term->operand_count);
    }
    text_puts(out, "}");
}

static void print_map(Text *out, const PlanMap *map) {
    text_printf(out, "{\"type\": \"%s\", \"address\": %d, ", element_name(map->element), map->address);
    print_ints(out, "dimensions", map->dimensions, map->box.count);
    text_puts(out, ", ");
    print_ints(out, "stride_bytes", map->stride_bytes, map->box.count - 1);
    text_puts(out, ", ");
    print_ints(out, "box", map->box.items, map->box.count);
    text_printf(out, ", \"swizzle_bytes\": %d}", map->swizzle_bytes);
}

static void print_entry(Text *out, const PlanEntry *entry) {
    text_printf(out, "{\"name\": %s,\n       \"conditions\": [", json_string(out->arena, entry->name));
    for (int i = 0; i < entry->conditions.count; i++) {
        item(out, i, 9);
        text_puts(out, json_string(out->arena, entry->conditions.items[i]));
    }
    text_printf(out,
                "],\n       \"threads\": %d, \"shared_bytes\": %d, \"cluster\": %d, \"persistent\": %s, "
                "\"cooperative\": %s,\n",
                entry->threads, entry->shared_bytes, entry->cluster, boolean(entry->persistent),
                boolean(entry->cooperative));
    text_printf(out, "       \"iterations\": %d, \"zeroed_bytes\": %d, ", entry->iterations,
                entry->zeroed_bytes);
    print_ints(out, "arguments", entry->arguments.items, entry->arguments.count);
    text_puts(out, ",\n       \"tensor_maps\": [");
    for (int i = 0; i < entry->maps.count; i++) {
        item(out, i, 9);
        print_map(out, &entry->maps.items[i]);
    }
    text_puts(out, "]}");
}

static void print_plan(Text *out, const Plan *plan) {
    text_printf(out, "{\n    \"kernel\": %s,\n    \"target\": \"%s\",\n    \"parameters\": [",
                json_string(out->arena, plan->kernel->name), plan->target->name);
    for (int i = 0; i < plan->param_count; i++) {
        item(out, i, 6);
        print_parameter(out, plan, i);
    }
    text_puts(out, "],\n    \"terms\": [");
    for (int i = 0; i < plan->terms.count; i++) {
        item(out, i, 6);
        print_term(out, plan, &plan->terms.items[i]);
    }
    text_puts(out, "],\n    \"checks\": [");
    for (int i = 0; i < plan->checks.count; i++) {
        item(out, i, 6);
        text_printf(out, "{\"holds\": %d, \"message\": %s}", plan->checks.items[i].holds,
                    json_string(out->arena, plan->checks.items[i].message));
    }
    text_printf(out, "],\n    \"workspace_bytes\": %d,\n    \"entry\": %d,\n    \"entries\": [",
                plan->workspace_bytes, plan->entry);
    for (int i = 0; i < plan->entries.count; i++) {
        item(out, i, 6);
        print_entry(out, &plan->entries.items[i]);
    }
    text_puts(out, "]\n  }");
}

void host_print_json(Text *out, const HostLibrary *library) {
    text_printf(out, "{\"version\": %d, \"compiler\": \"heddle %s\", \"source\": %s, \"plans\": [",
                FORMAT_VERSION, library->version, json_string(out->arena, library->source));
    int count = 0;
    VEC_EACH(kernel, &library->kernels) {
        VEC_EACH(code, &kernel->codes) {
            item(out, count++, 2);
            print_plan(out, code->plan);
        }
    }
    text_puts(out, "\n]}\n");
}
