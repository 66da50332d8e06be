// JSON for a host that learns of kernels at run time: their parameters as declared, and as compiled.
#include "../../backend/host/text.h"
#include "kernel.h"

#include <inttypes.h>
#include <sys/stat.h>

static const char *const accesses[] = {[ACCESS_IN] = "in", [ACCESS_OUT] = "out", [ACCESS_INOUT] = "inout"};

// ---- As declared

static json_t *dimension_json(const DeclaredDimension *dimension) {
    if (dimension->is_name) return json_string(dimension->names.items[0]);
    json_t *names = json_array();
    VEC_EACH(name, &dimension->names) json_array_append_new(names, json_string(*name));
    return names;
}

static json_t *declared_json(const DeclaredParam *param) {
    json_t *shape = param->is_tensor ? json_array() : json_null();
    VEC_EACH(dimension, &param->dimensions) json_array_append_new(shape, dimension_json(dimension));
    return json_pack("{ss ss ss sb so}", "name", param->name, "type", param->type, "access",
                     accesses[param->access], "fixed", param->fixed, "shape", shape);
}

static uint64_t key_of(Arena *arena, const Build *build, const HeddleSource *source) {
    Text all = {.arena = arena};
    text_printf(&all, "%" PRIx64 " %" PRIx64 "\n", build_identity(), program_digest(build->program));
    // Messages in the code name the files, and line tables their folders too.
    for (int i = 0; i < program_file_count(build->program); i++) {
        const char *path = program_file_path(build->program, i);
        text_printf(&all, "%s\n", build->options->line_info ? path : file_name(path));
    }
    for (const char *const *word = source->options; word && *word; word++) text_printf(&all, "%s\n", *word);
    VEC_EACH(target, &build->options->targets) {
        const char *tool = ((*target)->vendor == VENDOR_NVIDIA ? find_ptxas : find_lld)(arena);
        struct stat file = {0};
        if (tool) stat(tool, &file);
        text_printf(&all, "%s %lld %lld\n", tool ? tool : "", (long long)file.st_size,
                    (long long)file.st_mtime);
    }
    return hash_bytes(all.data, all.length);
}

void print_description(Text *out, const Build *build, const HeddleSource *source) {
    json_t *kernels = json_object();
    for (int i = 0; i < program_kernel_count(build->program); i++) {
        DeclaredParams params = program_kernel_params(out->arena, build->program, i);
        json_t *list = json_array();
        VEC_EACH(param, &params) json_array_append_new(list, declared_json(param));
        json_object_set_new(kernels, program_kernel_name(build->program, i), list);
    }
    print_json(out,
               json_pack("{so so so}", "digest", json_sprintf("%016" PRIx64, program_digest(build->program)),
                         "key", json_sprintf("%016" PRIx64, key_of(out->arena, build, source)), "kernels",
                         kernels));
}

// ---- As compiled

enum { MAX_NODES = 200 }; // in one dimension's expression

// A number, a parameter's name, or a list of an op and its operands; null for a part that is not of integers.
static json_t *expression_json(const Plan *plan, int index, int *budget) {
    const Term *term = &plan->terms.items[index];
    if (element_is_float(term->element) || --*budget < 0) return json_null();
    if (term->kind == TERM_CONSTANT) return json_integer(bits_to_int(term->element, term->bits));
    if (term->kind == TERM_ARGUMENT) return json_string(plan->kernel->params.items[term->param].name);
    json_t *list = json_pack("[s]", op_table[term->code].text);
    for (int i = 0; i < term->operand_count; i++)
        json_array_append_new(list, expression_json(plan, term->operands[i], budget));
    return list;
}

typedef struct {
    const HeddleKernel *kernel;
    HeddleBytes *out;
} Asking;

static HeddleStatus print_signature(void *state, FILE *messages) {
    const Asking *asking = state;
    const Plan *plan = asking->kernel->plan;
    json_t *list = json_array();
    (void)messages;
    for (int i = 0; i < asking->kernel->declared_count; i++) {
        const Param *param = &plan->kernel->params.items[i];
        json_t *shape = param->kind == PARAM_TENSOR ? json_array() : json_null();
        for (int d = 0; d < param->rank; d++)
            json_array_append_new(shape,
                                  expression_json(plan, plan->shapes[i].dimensions[d], &(int){MAX_NODES}));
        json_array_append_new(list, json_pack("{ss ss ss sb so}", "name", param->name, "type",
                                              element_name(param->element), "access", accesses[param->access],
                                              "filled", asking->kernel->filled[i], "shape", shape));
    }
    Arena arena = {0};
    Text text = {.arena = &arena};
    print_json(&text, list);
    hand_over(text, asking->out);
    arena_free(&arena);
    return HEDDLE_OK;
}

HeddleStatus heddle_signature(const HeddleKernel *kernel, HeddleBytes *out) {
    return attempt(print_signature, &(Asking){kernel, out});
}
