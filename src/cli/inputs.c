// Binds parameters to numbers and files, and infers the sizes from the shapes.
#include "inputs.h"

#include "heddle/data.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MADE_UP_ADDRESS = 256 };

typedef struct {
    Context *cx;
    const Plan *plan;
    Inputs *inputs;
    const char **words;   // each parameter's VALUE, or NULL
    const char **origins; // what gave a scalar or size its value, or NULL
    Array *arrays;
} Binder;

uint64_t element_at(const void *data, Element element, int64_t i) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)data + i * element_bytes(element), (size_t)element_bytes(element));
    return element == BOOL ? bits != 0 : bits;
}

void set_element(void *data, Element element, int64_t i, uint64_t bits) {
    memcpy((char *)data + i * element_bytes(element), &bits, (size_t)element_bytes(element));
}

// ---- Files

// A model's file may be far larger than the one tensor that is wanted, so it is mapped, and never unmapped.
static const char *file_bytes(Arena *arena, const char *path, size_t *length) {
    struct stat status;
    int file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0) return read_file(arena, path, length);
    const char *bytes = mmap(NULL, *length = (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return bytes == MAP_FAILED ? read_file(arena, path, length) : bytes;
}

static const char *load_array(Arena *arena, const char *word, const char **path, Array *array) {
    static const char with_key[] = ".safetensors:";
    const char *mark = strstr(word, with_key), *key = mark ? mark + strlen(with_key) : NULL;
    *path = key ? arena_strndup(arena, word, (size_t)(key - 1 - word)) : word;
    size_t length;
    const char *bytes = file_bytes(arena, *path, &length);
    if (!bytes) return arena_printf(arena, "cannot be read: %s", strerror(errno));
    if (has_suffix(*path, ".safetensors")) return safetensors_parse(arena, bytes, length, key, array);
    return npy_parse(arena, bytes, length, array);
}

static const char *shape_text(Arena *arena, int rank, const int64_t *shape) {
    Text text = {.arena = arena};
    array_print_shape(&text, rank, shape);
    return text.data;
}

static bool read_array(Binder *b, int i) {
    Arena *arena = &b->cx->arena;
    const Param *param = &b->inputs->params[i];
    Array *array = &b->arrays[i];
    const char *path, *fault = load_array(arena, b->words[i], &path, array);
    if (!fault && array->rank != param->rank)
        fault = arena_printf(arena, "has the shape %s, but %s has %d dimension%s",
                             shape_text(arena, array->rank, array->shape), param->name, param->rank,
                             param->rank == 1 ? "" : "s");
    // NumPy does not record which of the types that it lacks a file holds, so the parameter has to say.
    bool can_be_raw =
        array->element_bytes == element_bytes(param->element) && !npy_has_type(element_name(param->element));
    if (!fault && !array->type && !can_be_raw)
        fault = "does not say what type its elements have; save it as float32";
    if (fault) diag_error(b->cx, param->loc, "'%s', given for %s, %s", path, param->name, fault);
    return !fault;
}

static void convert(const Array *array, Element to, void *data) {
    Element from = array->type ? element_named(array->type) : to;
    for (int64_t i = 0, count = array_count(array); i < count; i++)
        set_element(data, to, i,
                    fold_lane(OP_CAST, from, to, 0, (uint64_t[]){element_at(array->data, from, i), 0, 0}));
}

// ---- Scalars and sizes

// Returns NULL, or what the word is not.
static const char *parse_scalar(Arena *arena, const char *word, Element element, uint64_t *bits) {
    Text plain = {.arena = arena};
    for (const char *c = word; *c; c++) text_append(&plain, c, *c != '_');
    bool is_true = strcasecmp(word, "true") == 0, is_bool = is_true || strcasecmp(word, "false") == 0;
    const char *digits = is_bool ? (is_true ? "1" : "0") : text_string(&plain);
    char *end;
    double number = strtod(digits, &end);
    if (*end || end == digits) return element == BOOL ? "true or false" : "a number";
    if (element_is_float(element)) {
        *bits = bits_from_double(element, number);
        return NULL;
    }
    errno = 0;
    uint64_t whole = strtoull(digits, &end, strpbrk(digits, "xX") ? 16 : 10);
    if (*end && (number != floor(number) || fabs(number) > 0x1p53)) return "a whole number";
    if (*end) whole = (uint64_t)(int64_t)number;
    *bits = bits_from_int(element, (int64_t)whole);
    bool fits = !errno && (uint64_t)bits_to_int(element, *bits) == whole &&
                (bits_to_double(element, *bits) < 0) == (number < 0);
    return fits ? NULL : arena_printf(arena, "within the range of %s", element_name(element));
}

static bool bind_scalar(Binder *b, int i) {
    const Param *param = &b->inputs->params[i];
    uint64_t *bits = &b->inputs->arguments[i].bits;
    b->origins[i] = "the command line";
    if (has_suffix(b->words[i], ".npy") || strstr(b->words[i], ".safetensors")) {
        if (!read_array(b, i)) return false;
        convert(&b->arrays[i], param->element, bits);
        return true;
    }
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

static bool make_tensor(Binder *b, int i, const uint64_t *terms) {
    Arena *arena = &b->cx->arena;
    const Param *param = &b->inputs->params[i];
    HostTensor *tensor = &b->inputs->tensors[i];
    Array wanted = {.element_bytes = element_bytes(param->element), .rank = param->rank};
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
    tensor->bytes = (size_t)tensor->count * (size_t)wanted.element_bytes;
    if (tensor->count < 0 || tensor->bytes / (size_t)getpagesize() > (size_t)sysconf(_SC_PHYS_PAGES)) {
        diag_error(b->cx, param->loc, "%s has the shape %s, which this computer has too little memory for",
                   param->name, shape);
        return false;
    }
    tensor->data = arena_alloc(arena, tensor->bytes);
    if (tensor->given) convert(&b->arrays[i], param->element, tensor->data);
    return true;
}

bool inputs_bind(Build *build, const Plan *plan, bool make_up, Inputs *inputs) {
    Context *cx = &build->cx;
    int count = plan->param_count;
    const Param *params = plan->kernel->params.items;
    *inputs = (Inputs){params, count, NEW_ARRAY(&cx->arena, PlanArgument, count),
                       NEW_ARRAY(&cx->arena, HostTensor, count)};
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
    for (int i = 0; i < count; i++)
        if (params[i].kind == PARAM_TENSOR && b.words[i] && read_array(&b, i)) infer_sizes(&b, i);
    if (!diag_count(cx, DIAG_ERROR)) report_missing(&b, make_up);
    if (diag_count(cx, DIAG_ERROR)) return false;

    // The shapes give the strides, which other checks read; until then, any aligned stride will do.
    for (int i = 0; i < count; i++)
        for (int d = 0; d < MAX_RANK; d++) inputs->arguments[i].strides[d] = MADE_UP_ADDRESS;
    const uint64_t *terms = plan_evaluate(&cx->arena, plan, inputs->arguments, MADE_UP_ADDRESS);
    const PlanCheck *failed = plan_failed_check(plan, terms);
    for (int i = 0; i < count && !failed; i++)
        if (params[i].kind == PARAM_TENSOR && !make_tensor(&b, i, terms)) return false;
    if (!failed)
        failed = plan_failed_check(plan, plan_evaluate(&cx->arena, plan, inputs->arguments, MADE_UP_ADDRESS));
    if (failed) {
        diag_error(cx, failed->loc, "%s", failed->message);
        return false;
    }
    for (int i = 0; i < count; i++)
        if (params[i].kind == PARAM_TENSOR && !b.words[i] && make_up) fill_randomly(plan->kernel, inputs, i);
    return true;
}

Inputs inputs_copy(Arena *arena, const Inputs *inputs) {
    Inputs copy = *inputs;
    copy.tensors = arena_copy(arena, inputs->tensors, sizeof(HostTensor) * (size_t)inputs->count);
    for (int i = 0; i < copy.count; i++)
        if (is_written(&copy.params[i]))
            copy.tensors[i].data = arena_copy(arena, copy.tensors[i].data, copy.tensors[i].bytes);
    return copy;
}
