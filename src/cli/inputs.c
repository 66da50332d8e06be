// Binds parameters to numbers and files, and infers the sizes from the shapes.
#include "inputs.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    Context *cx;
    const Plan *plan;
    Inputs *inputs;
    const char **words;   // each parameter's VALUE, or NULL
    const char **origins; // what gave a scalar or size its value, or NULL
    Array *arrays;
} Binder;

// ---- Files

static const char *shape_text(Arena *arena, int rank, const int64_t *shape) {
    Text text = {.arena = arena};
    array_print_shape(&text, rank, shape);
    return text.data;
}

// Reports `fault` against a parameter's file, unless it is NULL. Returns whether there is no fault.
static bool report_file(Binder *b, int i, const char *fault) {
    const Param *param = &b->inputs->params[i];
    if (fault)
        diag_error(b->cx, param->loc, "'%s', given for %s, %s", b->inputs->paths[i], param->name, fault);
    return !fault;
}

// The last dimension that a tensor must have, if that is known already; or -1.
static int64_t known_width(const Binder *b, int i) {
    const Term *term = &b->plan->terms.items[b->plan->shapes[i].dimensions[b->inputs->params[i].rank - 1]];
    if (term->kind == TERM_CONSTANT) return bits_to_int(term->element, term->bits);
    if (term->kind != TERM_ARGUMENT || !b->origins[term->param]) return -1;
    return bits_to_int(term->element, b->inputs->arguments[term->param].bits);
}

// Checkpoints publish an e8m0 as a u8 that holds its bits, and pack 4-bit elements into integers, at times
// with an axis for each run. Only a last dimension that fits as it stands says that each integer is one
// element.
static void unpack_array(const Binder *b, int i) {
    const Param *param = &b->inputs->params[i];
    Array *array = &b->arrays[i];
    if (!array->may_be_packed || !param->rank || !element_is_integer(element_named(array->type))) return;
    if (param->element == E8M0 && element_named(array->type) == U8) array->type = NULL;
    if (least_elements(param->element) == 1 || array->rank < param->rank || array->rank > param->rank + 1)
        return;
    int64_t *width = &array->shape[param->rank - 1];
    if (array->rank == param->rank && *width == known_width(b, i)) return;
    if (array->rank > param->rank && __builtin_mul_overflow(*width, width[1], width)) *width = INT64_MAX;
    *width = min_of(*width, UINT32_MAX) * (array->element_bits / element_bits(param->element));
    array->rank = param->rank;
    array->type = element_name(param->element);
    array->element_bits = element_bits(param->element);
}

static bool read_array(Binder *b, int i) {
    Arena *arena = &b->cx->arena;
    const Param *param = &b->inputs->params[i];
    Array *array = &b->arrays[i];
    const char *fault = array_load(arena, b->words[i], &b->inputs->paths[i], array);
    if (!fault) unpack_array(b, i);
    if (!fault && array->rank != param->rank)
        fault = arena_printf(arena, "has the shape %s, but %s has %d dimension%s",
                             shape_text(arena, array->rank, array->shape), param->name, param->rank,
                             param->rank == 1 ? "" : "s");
    // A .npy file does not name a type that NumPy lacks, so the parameter's type decides. NumPy does name
    // f8e5m2, so an unnamed byte is some other type.
    bool can_be_raw = array->element_bits == 8 * element_bytes(param->element) &&
                      !npy_has_type(element_name(param->element)) && param->element != E5M2;
    if (!fault && !array->type && !can_be_raw)
        fault = "does not say what type its elements have; save it as float32";
    return report_file(b, i, fault);
}

static bool convert(Binder *b, int i, void *data) {
    return report_file(b, i, convert_array(&b->cx->arena, &b->arrays[i], b->inputs->params[i].element, data));
}

// ---- Scalars and sizes

static bool names_file(const char *word) {
    return strstr(word, ".np") || strstr(word, ".safetensors") || strstr(word, ".json");
}

static bool bind_scalar(Binder *b, int i) {
    const Param *param = &b->inputs->params[i];
    uint64_t *bits = &b->inputs->arguments[i].bits;
    b->origins[i] = "the command line";
    if (names_file(b->words[i])) return read_array(b, i) && convert(b, i, bits);
    const char *fault = parse_scalar(&b->cx->arena, b->words[i], param->element, bits);
    if (fault)
        diag_error(b->cx, param->loc, "'%s', given for %s, is not %s", b->words[i], param->name, fault);
    return !fault;
}

static bool infer_sizes(Binder *b, int i) {
    const Param *param = &b->inputs->params[i];
    for (int d = 0; d < param->rank; d++) {
        const Term *term = &b->plan->terms.items[b->plan->shapes[i].dimensions[d]];
        int64_t width = b->arrays[i].shape[d];
        const char *origin = arena_printf(&b->cx->arena, "dimension %d of %s", d, param->name);
        if (width > INT32_MAX) {
            diag_error(b->cx, param->loc, "%s is %" PRId64 ", outside 0..2^31", origin, width);
            return false;
        }
        if (term->kind != TERM_ARGUMENT) continue;
        uint64_t *bits = &b->inputs->arguments[term->param].bits;
        if (!b->origins[term->param]) {
            b->origins[term->param] = origin;
            *bits = bits_from_int(term->element, width);
        } else if (bits_to_int(term->element, *bits) != width) {
            diag_error(b->cx, param->loc,
                       "sizes disagree: %s is %" PRId64 " from %s, but %" PRId64 " from %s",
                       b->inputs->params[term->param].name, bits_to_int(term->element, *bits),
                       b->origins[term->param], width, origin);
            return false;
        }
    }
    return true;
}

// ---- All parameters

static void match_names(Binder *b, const Options *options) {
    Text names = {.arena = &b->cx->arena};
    for (int i = 0; i < b->inputs->count; i++)
        text_printf(&names, "%s%s", i ? ", " : "", b->inputs->params[i].name);
    VEC_EACH(value, &options->values) {
        int i = 0;
        while (i < b->inputs->count && strcmp(b->inputs->params[i].name, value->name) != 0) i++;
        if (i < b->inputs->count)
            b->words[i] = value->value;
        else
            diag_error(b->cx, b->plan->kernel->loc,
                       "%s has no parameter or size '%s'; it has %s. A constant is set with -D",
                       b->plan->kernel->name, value->name, names.length ? names.data : "none");
    }
}

static void report_missing(Binder *b, bool make_up) {
    bool tensor_is_missing = false;
    for (int i = 0; i < b->inputs->count; i++) {
        const Param *param = &b->inputs->params[i];
        if (param->kind == PARAM_TENSOR && !b->words[i] && param->access != ACCESS_OUT && !make_up) {
            diag_error(b->cx, param->loc, "the tensor %s is missing; give it as %s=FILE.npy", param->name,
                       param->name);
            tensor_is_missing = true;
        }
        if (param->kind == PARAM_TENSOR || param->fixed || b->origins[i] ||
            (param->kind == PARAM_SIZE && tensor_is_missing))
            continue;
        diag_error(b->cx, param->loc, "the %s %s is missing; give it as %s=NUMBER",
                   param->kind == PARAM_SIZE ? "size" : "scalar", param->name, param->name);
    }
}

static bool make_tensor(Binder *b, int i, const uint64_t *terms, bool needs_data) {
    Arena *arena = &b->cx->arena;
    const Param *param = &b->inputs->params[i];
    HostTensor *tensor = &b->inputs->tensors[i];
    Array wanted = {.element_bits = element_bits(param->element), .rank = param->rank};
    uint64_t stride = 1;
    for (int d = param->rank - 1; d >= 0; d--) {
        tensor->shape[d] = wanted.shape[d] = (int64_t)terms[b->plan->shapes[i].dimensions[d]];
        b->inputs->arguments[i].strides[d] = (int64_t)(stride & INT64_MAX);
        stride *= (uint64_t)wanted.shape[d];
    }
    const char *shape = shape_text(arena, param->rank, wanted.shape);
    tensor->given = b->words[i];
    if (tensor->given &&
        memcmp(b->arrays[i].shape, wanted.shape, sizeof(int64_t) * (size_t)param->rank) != 0) {
        diag_error(b->cx, param->loc, "'%s' has the shape %s, but %s needs the shape %s", b->words[i],
                   shape_text(arena, param->rank, b->arrays[i].shape), param->name, shape);
        return false;
    }
    tensor->count = array_count(&wanted);
    tensor->bytes = tensor->count < 0 ? 0 : (size_t)array_bytes(&wanted);
    if (tensor->count < 0 || (needs_data && !fits_in_memory(tensor->bytes))) {
        diag_error(b->cx, param->loc, "%s has the shape %s, which this computer has too little memory for",
                   param->name, shape);
        return false;
    }
    if (!needs_data) return true;
    tensor->data = arena_alloc(arena, tensor->bytes);
    return !tensor->given || convert(b, i, tensor->data);
}

bool inputs_bind(Build *build, const Plan *plan, bool make_up, const bool *needs_data, Inputs *inputs) {
    Context *cx = &build->cx;
    int count = plan->param_count;
    const Param *params = plan->kernel->params.items;
    *inputs = (Inputs){params, count, NEW_ARRAY(&cx->arena, PlanArgument, count),
                       NEW_ARRAY(&cx->arena, HostTensor, count), NEW_ARRAY(&cx->arena, const char *, count)};
    Binder b = {cx,
                plan,
                inputs,
                NEW_ARRAY(&cx->arena, const char *, count),
                NEW_ARRAY(&cx->arena, const char *, count),
                NEW_ARRAY(&cx->arena, Array, count)};
    match_names(&b, build->options);
    for (int i = 0; i < count; i++) {
        inputs->arguments[i].bits = params[i].kind == PARAM_TENSOR ? MADE_UP_ADDRESS : params[i].fixed_bits;
        if (params[i].kind != PARAM_TENSOR && b.words[i]) bind_scalar(&b, i);
    }
    for (int least = 1; least <= 2;
         least++) // A file that may be packed is read once the others have given sizes.
        for (int i = 0; i < count; i++)
            if (params[i].kind == PARAM_TENSOR && least_elements(params[i].element) == least && b.words[i] &&
                read_array(&b, i))
                infer_sizes(&b, i);
    if (!diag_count(cx, DIAG_ERROR)) report_missing(&b, make_up);
    if (diag_count(cx, DIAG_ERROR)) return false;

    // The shapes give the strides, which other checks read; until then, any aligned stride will do.
    for (int i = 0; i < count; i++)
        for (int d = 0; d < MAX_RANK; d++) inputs->arguments[i].strides[d] = MADE_UP_ADDRESS;
    const uint64_t *terms = plan_evaluate(&cx->arena, plan, inputs->arguments, MADE_UP_ADDRESS);
    const PlanCheck *failed = plan_failed_check(plan, terms);
    for (int i = 0; i < count && !failed; i++)
        if (params[i].kind == PARAM_TENSOR && !make_tensor(&b, i, terms, !needs_data || needs_data[i]))
            return false;
    if (!failed)
        failed = plan_failed_check(plan, plan_evaluate(&cx->arena, plan, inputs->arguments, MADE_UP_ADDRESS));
    if (failed) {
        diag_error(cx, failed->loc, "%s", failed->message);
        return false;
    }
    for (int i = 0; i < count; i++)
        if (inputs->tensors[i].data && !b.words[i] && make_up) fill_randomly(plan->kernel, inputs, i);
    return true;
}

Inputs inputs_copy(Arena *arena, const Inputs *inputs) {
    Inputs copy = *inputs;
    copy.tensors = arena_copy(arena, inputs->tensors, sizeof(HostTensor) * (size_t)inputs->count);
    for (int i = 0; i < copy.count; i++)
        if (is_written(&copy.params[i]) && copy.tensors[i].data)
            copy.tensors[i].data = arena_copy(arena, copy.tensors[i].data, copy.tensors[i].bytes);
    return copy;
}
