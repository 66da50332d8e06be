// Prints launch plans as JSON. docs/plan.schema.json describes it.
#include "text.h"

#include "heddle/host.h"

#include <inttypes.h>

enum { FORMAT_VERSION = 1 };

// An array of what `item` gives for each `i` below the count.
#define ARRAY_OF(count, item)                                                  \
    ({                                                                         \
        json_t *array_ = json_array();                                         \
        for (int i = 0; i < (count); i++) json_array_append_new(array_, item); \
        array_;                                                                \
    })

static json_t *integers(const int *items, int count) {
    return ARRAY_OF(count, json_integer(items[i]));
}

static json_t *parameter_json(Arena *arena, const Plan *plan, int index) {
    static const char *const kinds[] = {
        [PARAM_SCALAR] = "scalar", [PARAM_SIZE] = "size", [PARAM_TENSOR] = "tensor"};
    static const char *const accesses[] = {
        [ACCESS_IN] = "in", [ACCESS_OUT] = "out", [ACCESS_INOUT] = "inout"};
    const Param *param = &plan->kernel->params.items[index];
    json_t *object = json_pack("{so ss ss}", "name", json_text(arena, param->name), "kind",
                               kinds[param->kind], "type", element_name(param->element));
    json_object_update_new(object, param->kind != PARAM_TENSOR
                                       ? json_pack("{sb}", "fixed", param->fixed)
                                       : json_pack("{ss sb so}", "access", accesses[param->access], "strided",
                                                   param->strided, "shape",
                                                   integers(plan->shapes[index].dimensions, param->rank)));
    return object;
}

// A constant is printed as a string, since JSON has no infinity and many readers have no 64-bit integer.
static json_t *constant_json(const Term *term) {
    if (element_is_float(term->element))
        return json_sprintf("%.17g", bits_to_double(term->element, term->bits));
    if (term->element == U64) return json_sprintf("%" PRIu64, term->bits);
    return json_sprintf("%" PRId64, bits_to_int(term->element, term->bits));
}

static json_t *term_json(Arena *arena, const Plan *plan, const Term *term) {
    static const char *const kinds[] = {[TERM_CONSTANT] = "constant",
                                        [TERM_ARGUMENT] = "argument",
                                        [TERM_POINTER] = "pointer",
                                        [TERM_STRIDE] = "stride",
                                        [TERM_WORKSPACE] = "workspace"};
    json_t *object =
        json_pack("{ss ss}", "op", term->kind == TERM_OP ? op_table[term->code].text : kinds[term->kind],
                  "type", element_name(term->element));
    if (term->kind == TERM_CONSTANT)
        json_object_set_new(object, "value", constant_json(term));
    else if (term->kind != TERM_OP && term->kind != TERM_WORKSPACE)
        json_object_set_new(object, "parameter",
                            json_text(arena, plan->kernel->params.items[term->param].name));
    if (term->kind == TERM_STRIDE) json_object_set_new(object, "dimension", json_integer(term->dimension));
    if (term->width) json_object_set_new(object, "width", json_integer(term->width));
    if (term->kind == TERM_OP)
        json_object_set_new(object, "operands", integers(term->operands, term->operand_count));
    return object;
}

static json_t *check_json(Arena *arena, const PlanCheck *check) {
    return json_pack("{si so}", "holds", check->holds, "message", json_text(arena, check->message));
}

// clang-format off
static json_t *map_json(const PlanMap *map) {
    return json_pack("{ss si so so so si}",
        "type", element_name(map->element),
        "address", map->address,
        "dimensions", integers(map->dimensions, map->box.count),
        "stride_bytes", integers(map->stride_bytes, map->box.count - 1),
        "box", integers(map->box.items, map->box.count),
        "swizzle_bytes", map->swizzle_bytes);
}

static json_t *entry_json(Arena *arena, const PlanEntry *entry) {
    return json_pack("{so so si si si sb sb sb si si so so}",
        "name", json_text(arena, entry->name),
        "conditions", ARRAY_OF(entry->conditions.count, json_text(arena, entry->conditions.items[i])),
        "threads", entry->threads,
        "shared_bytes", entry->shared_bytes,
        "cluster", entry->cluster,
        "persistent", entry->persistent,
        "cooperative", entry->cooperative,
        "dependent", entry->dependent,
        "iterations", entry->iterations,
        "zeroed_bytes", entry->zeroed_bytes,
        "arguments", integers(entry->arguments.items, entry->arguments.count),
        "tensor_maps", ARRAY_OF(entry->maps.count, map_json(&entry->maps.items[i])));
}

static json_t *plan_json(Arena *arena, const Plan *plan) {
    return json_pack("{so ss so so so si si so}",
        "kernel", json_text(arena, plan->kernel->name),
        "target", plan->target->name,
        "parameters", ARRAY_OF(plan->param_count, parameter_json(arena, plan, i)),
        "terms", ARRAY_OF(plan->terms.count, term_json(arena, plan, &plan->terms.items[i])),
        "checks", ARRAY_OF(plan->checks.count, check_json(arena, &plan->checks.items[i])),
        "workspace_bytes", plan->workspace_bytes,
        "entry", plan->entry,
        "entries", ARRAY_OF(plan->entries.count, entry_json(arena, &plan->entries.items[i])));
}
// clang-format on

void host_print_json(Text *out, const HostLibrary *library) {
    json_t *plans = json_array();
    VEC_EACH(kernel, &library->kernels) {
        VEC_EACH(code, &kernel->codes) json_array_append_new(plans, plan_json(out->arena, code->plan));
    }
    print_json(out, json_pack("{si so so so}", "version", FORMAT_VERSION, "compiler",
                              json_sprintf("heddle %s", library->version), "source",
                              json_text(out->arena, library->source), "plans", plans));
    text_puts(out, "\n");
}
