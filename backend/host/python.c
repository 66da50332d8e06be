// Prints the Python wrapper.
#include "parameters.h"
#include "text.h"

#include <inttypes.h>
#include <string.h>

static const char wrapper_template[] = {
#include "embed/backend/host/templates/wrapper.py.in.inc"
};
static const char arrays[] = {
#include "embed/python/heddle/_arrays.py.inc"
};
static const char kernel_template[] = {
#include "embed/backend/host/templates/kernel.py.in.inc"
};

static const char *python_type(const Param *param) {
    if (param->kind == PARAM_TENSOR) return "object";
    return param->element == BOOL ? "bool" : element_is_float(param->element) ? "float" : "int";
}

static void print_description(Text *out, const HostKernel *kernel, int i) {
    const Plan *plan = first_plan(kernel);
    const Param *param = &plan->kernel->params.items[i];
    const char *kind = param->kind == PARAM_TENSOR ? "_TENSOR"
                       : param->kind == PARAM_SIZE ? "_SIZE"
                                                   : "_SCALAR";
    text_printf(out, "        _Parameter(\"%s\", %s, {", param->name, kind);
    VEC_EACH(code, &kernel->codes)
        text_printf(out, "%s\"%s\": \"%s\"", code->plan == plan ? "" : ", ", code->plan->target->name,
                    element_name(code->plan->kernel->params.items[i].element));
    text_puts(out, "}, sizes=[");
    for (int d = 0; d < param->rank; d++) text_printf(out, "%s%d", d ? ", " : "", host_size_at(plan, i, d));
    text_printf(out, "], written=%s, strided=%s),\n", param->access == ACCESS_IN ? "False" : "True",
                param->strided ? "True" : "False");
}

static void print_kernel(Text *out, const HostKernel *kernel, int number) {
    Arena *arena = out->arena;
    const Plan *plan = first_plan(kernel);
    Names names = names_of(arena, plan);
    Text positional = {.arena = arena}, optional = positional, values = positional, descriptions = positional;
    for (int i = 0; i < plan->param_count; i++) {
        const Param *param = &plan->kernel->params.items[i];
        print_description(&descriptions, kernel, i);
        if (param->kind == PARAM_SIZE) continue;
        text_printf(&values, "%s%s", i ? ", " : "", names.keywords[i]);
        text_printf(param->fixed ? &optional : &positional, param->fixed ? "%s: %s = _UNSET, " : "%s: %s, ",
                    names.keywords[i], python_type(param));
    }
    template_expand(out, kernel_template,
                    (Hole[]){{"kernel", plan->kernel->name},
                             {"function", names.function},
                             {"number", arena_printf(arena, "%d", number)},
                             {"signature", signature_of(arena, plan)},
                             {"descriptions", text_string(&descriptions)},
                             {"positional", text_string(&positional)},
                             {"optional", text_string(&optional)},
                             {"values", text_string(&values)},
                             {0}});
}

void host_print_python(Text *out, const HostLibrary *library, const char *stem) {
    Arena *arena = out->arena;
    template_expand(out, wrapper_template,
                    (Hole[]){{"version", library->version},
                             {"source", python_string(arena, library->source)},
                             {"arrays", strstr(arrays, "from __future__")},
                             {"stem", python_string(arena, stem)},
                             {"digest", arena_printf(arena, "0x%016" PRIX64, library->digest)},
                             {0}});
    for (int i = 0; i < library->kernels.count; i++) print_kernel(out, &library->kernels.items[i], i);
}
