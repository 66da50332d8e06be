// Prints the C launcher and its header.
#include "c_terms.h"
#include "text.h"

#include <inttypes.h>
#include <string.h>

static const char header_template[] = {
#include "embed/backend/host/templates/header.h.in.inc"
};
static const char declarations_template[] = {
#include "embed/backend/host/templates/kernel.h.in.inc"
};
static const char launcher_template[] = {
#include "embed/backend/host/templates/launcher.c.in.inc"
};
static const char kernel_template[] = {
#include "embed/backend/host/templates/kernel.c.in.inc"
};
static const char support[] = {
#include "embed/backend/host/templates/support.h.in.inc"
};
static const char overlap[] = {
#include "embed/backend/host/templates/overlap.h.in.inc"
};
static const char argument_checks[] = {
#include "embed/backend/host/arguments.h.inc"
};
static const char runtime[] = {
#include "embed/backend/host/runtime.h.inc"
};

enum { LINE_BYTES = 100 };
_Static_assert(MAX_RANK <= 8, "overlap.h.in has room for 8 dimensions");

// TMA only moves bits, so the unsigned type of the element's width serves for all.
int host_map_type(const PlanMap *map) {
    static const int types[] = {[1] = 0, [2] = 1, [4] = 2, [8] = 4};
    static const int added[ELEMENT_COUNT] = {
        [F16] = 6, [F32] = 7, [BF16] = 9}; // Only an addition minds the type.
    return added[map->element] ? added[map->element] : types[element_bytes(map->element)];
}

int host_map_swizzle(const PlanMap *map) {
    return map->swizzle_bytes < 32 ? 0 : floor_log2(map->swizzle_bytes / 16);
}

// A tensor is only a pointer, so its element type may follow the target.
static bool same_field(const Param *a, const Param *b) {
    if (a->kind != b->kind || a->rank != b->rank) return false;
    return a->kind == PARAM_TENSOR || (a->element == b->element && strcmp(a->name, b->name) == 0);
}

static bool same_fields(const Plan *a, const Plan *b) {
    if (a->param_count != b->param_count) return false;
    for (int i = 0; i < a->param_count; i++)
        if (!same_field(&a->kernel->params.items[i], &b->kernel->params.items[i])) return false;
    return true;
}

bool host_check(Context *cx, const HostLibrary *library) {
    VEC_EACH(kernel, &library->kernels) {
        const Plan *first = first_plan(kernel);
        VEC_EACH(code, &kernel->codes) {
            const Plan *plan = code->plan;
            if (same_fields(plan, first)) continue;
            diag_error(cx, plan->kernel->loc,
                       "the parameters of %s differ between %s and %s, so one launcher cannot serve "
                       "both; compile them apart, with --name",
                       plan->kernel->name, first->target->name, plan->target->name);
            return false;
        }
    }
    return true;
}

// ---- The header

static const char *target_list(Arena *arena, const HostKernel *kernel) {
    Text out = {.arena = arena};
    VEC_EACH(code, &kernel->codes)
        text_printf(&out, "%s%s", out.length ? ", " : "", code->plan->target->name);
    return out.data;
}

static void print_declarations(Text *out, const HostKernel *kernel) {
    Arena *arena = out->arena;
    const Plan *plan = first_plan(kernel);
    Names names = names_of(arena, plan);
    Text fields = {.arena = arena};
    int dimension_count = 0;
    for (int i = 0; i < plan->param_count; i++) {
        const Param *param = &plan->kernel->params.items[i];
        dimension_count += param->rank;
        if (param->kind == PARAM_TENSOR)
            text_printf(&fields, "    %svoid *%s;\n", param->access == ACCESS_IN ? "const " : "",
                        names.fields[i]);
        else
            text_printf(&fields, "    %s %s;%s\n", c_type(param->element), names.fields[i],
                        param->fixed ? " // fixed by -D: must match, or be 0" : "");
        if (names.strides[i])
            text_printf(&fields, "    int64_t %s[%d]; // in elements\n", names.strides[i], param->rank - 1);
    }
    template_expand(out, declarations_template,
                    (Hole[]){{"kernel", plan->kernel->name},
                             {"signature", signature_of(arena, plan)},
                             {"targets", target_list(arena, kernel)},
                             {"fields", text_string(&fields)},
                             {"dimension_count", arena_printf(arena, "%d", dimension_count)},
                             {0}});
}

void host_print_header(Text *out, const HostLibrary *library) {
    template_expand(
        out, header_template,
        (Hole[]){{"version", library->version}, {"source", c_string(out->arena, library->source)}, {0}});
    VEC_EACH(kernel, &library->kernels) print_declarations(out, kernel);
}

// ---- Plans

typedef VEC(const char *) Messages; // the messages of a kernel's checks, on all targets

static int message_number(Arena *arena, Messages *messages, const char *message) {
    for (int i = 0; i < messages->count; i++)
        if (strcmp(messages->items[i], message) == 0) return i;
    VEC_PUSH(arena, messages, message);
    return messages->count - 1;
}

static void print_reversed(Text *out, const Plan *plan, const int *terms, int count) {
    text_puts(out, count ? "{" : "{0");
    for (int d = count - 1; d >= 0; d--)
        text_printf(out, "(uint64_t)%s%s", c_term(out->arena, plan, terms[d]), d ? ", " : "");
    text_puts(out, "}, ");
}

static void print_maps(Text *out, const Plan *plan, const PlanEntry *entry) {
    text_printf(out, "        hd_descriptor descriptors[%d];\n        const hd_map maps[] = {\n",
                entry->maps.count);
    VEC_EACH(map, &entry->maps) {
        int rank = map->box.count;
        text_printf(out, "            {%d, %d, %d, %s, ", host_map_type(map), host_map_swizzle(map), rank,
                    c_term(out->arena, plan, map->address));
        print_reversed(out, plan, map->dimensions, rank);
        print_reversed(out, plan, map->stride_bytes, rank - 1);
        for (int d = rank - 1; d >= 0; d--)
            text_printf(out, "%s%d", d == rank - 1 ? "{" : ", ", map->box.items[d]);
        text_puts(out, "}},\n");
    }
    text_puts(out, "        };\n");
}

static void print_launch(Text *out, const Plan *plan, int index) {
    Arena *arena = out->arena;
    const PlanEntry *entry = &plan->entries.items[index];
    Text pointers = {.arena = arena};
    text_printf(out, "    %s{ // %s\n",
                index < plan->entries.count - 1 ? arena_printf(arena, "if (call->entry == %d) ", index) : "",
                entry->name);
    for (int i = 0; i < entry->arguments.count; i++) {
        int term = entry->arguments.items[i];
        text_printf(out, "        %s a%d = %s;\n", c_type(plan->terms.items[term].element), i,
                    c_term(arena, plan, term));
        text_printf(&pointers, "&a%d, ", i);
    }
    if (entry->maps.count) print_maps(out, plan, entry);
    for (int i = 0; i < entry->maps.count; i++) text_printf(&pointers, "&descriptors[%d], ", i);
    text_printf(out, "        void *arguments[] = {%sNULL};\n", text_string(&pointers));
    text_printf(out,
                "        const hd_dispatch launch = {%d, %s, %s, (uintptr_t)args->workspace, arguments, %d, "
                "%d, %s};\n",
                index, c_term(arena, plan, entry->iterations), c_term(arena, plan, entry->zeroed_bytes),
                entry->arguments.count, entry->maps.count,
                entry->maps.count ? "maps, descriptors" : "NULL, NULL");
    text_puts(out,
              "        return hd_enqueue(call->loaded, &launch, args->max_units, call->stream);\n    }\n");
}

static void print_checks(Text *out, const Plan *plan, int first, int end, Messages *messages) {
    for (int i = first; i < end; i++) {
        const PlanCheck *check = &plan->checks.items[i];
        text_printf(out, "    if (!%s) return HD_FIRST_CHECK + %d;\n", c_term(out->arena, plan, check->holds),
                    message_number(out->arena, messages, check->message));
    }
}

static void print_overlap_check(Text *out, const Plan *plan, const Names *names) {
    Text dimensions = {.arena = out->arena}, tensors = dimensions;
    int count = 0;
    for (int i = 0, at = 0; i < plan->param_count; i++) {
        const Param *param = &plan->kernel->params.items[i];
        if (param->kind != PARAM_TENSOR) continue;
        for (int d = 0; d < param->rank; d++)
            text_printf(&dimensions, "(int64_t)%s, ",
                        c_term(out->arena, plan, plan->shapes[i].dimensions[d]));
        text_printf(&tensors, "        {(uintptr_t)args->%s, %d, %d, %d, dimensions + %d, %s%s},\n",
                    names->fields[i], element_bits(param->element), param->access != ACCESS_IN, param->rank,
                    at, names->strides[i] ? "args->" : "", names->strides[i] ? names->strides[i] : "NULL");
        at += param->rank;
        count++;
    }
    if (!count) return;
    text_printf(out, "    const int64_t dimensions[] = {%s0};\n", text_string(&dimensions));
    text_printf(out, "    const hd_tensor tensors[] = {\n%s    };\n    uint64_t extents[%d];\n", tensors.data,
                count);
    text_printf(out, "    if (call->seeks_overlap) HD_TRY(hd_find_overlap(tensors, %d, extents));\n", count);
}

static const char *plan_body(Arena *arena, const Plan *plan, Messages *messages) {
    Text out = {.arena = arena};
    Names names = names_of(arena, plan);
    c_declare_terms(&out, plan, &names);
    text_printf(&out, "    call->workspace_bytes = %s;\n    if (call->dimensions) {\n",
                c_term(arena, plan, plan->workspace_bytes));
    for (int i = 0, at = 0; i < plan->param_count; i++)
        for (int d = 0; d < plan->kernel->params.items[i].rank; d++)
            text_printf(&out, "        call->dimensions[%d] = (int64_t)%s;\n", at++,
                        c_term(arena, plan, plan->shapes[i].dimensions[d]));
    text_puts(&out, "    }\n");
    // An entry can be named with no workspace, so it is chosen before the workspace's checks.
    int early_checks = plan->checks.count - plan->workspace_check_count;
    print_checks(&out, plan, 0, early_checks, messages);
    text_printf(&out, "    call->entry = %s;\n", c_term(arena, plan, plan->entry));
    print_checks(&out, plan, early_checks, plan->checks.count, messages);
    print_overlap_check(&out, plan, &names);
    text_puts(&out, "    if (!call->loaded) return HD_OK;\n");
    for (int i = 0; i < plan->entries.count; i++) print_launch(&out, plan, i);
    return out.data;
}

// ---- Code

// Formats the byte without printf, since an image may have a million such bytes.
static void print_octal(Text *out, unsigned char byte) {
    char escape[] = {'\\', (char)('0' + (byte >> 6)), (char)('0' + (byte >> 3 & 7)),
                     (char)('0' + (byte & 7))};
    text_append(out, escape, sizeof escape);
}

// Prints an image as a string, which compilers read far faster than a list of numbers. Returns its name.
static const char *print_image(Text *out, Text image, const char *name) {
    if (!image.length) return "NULL";
    text_printf(out, "\nstatic const char %s[] __attribute__((aligned(16))) =\n\"", name);
    size_t line_start = out->length;
    for (size_t i = 0; i < image.length; i++) {
        unsigned char byte = (unsigned char)image.data[i];
        bool digit_follows = i + 1 < image.length && image.data[i + 1] >= '0' && image.data[i + 1] <= '9';
        if (byte == '\n' || byte == '\t')
            text_puts(out, byte == '\n' ? "\\n" : "\\t");
        else if (!byte && !digit_follows)
            text_puts(out, "\\0");
        else if (byte < ' ' || byte >= 0x7f || strchr("\"\\?", byte))
            print_octal(out, byte);
        else
            text_append(out, &byte, 1);
        if (out->length - line_start < LINE_BYTES) continue;
        text_puts(out, "\"\n\"");
        line_start = out->length;
    }
    text_puts(out, "\";\n");
    return name;
}

// Prints the table of an entry's assertions, and returns the table's name.
static const char *print_assertions(Text *out, const PlanEntry *entry, const char *name) {
    if (!entry->assertions.count) return "NULL";
    text_printf(out, "\nstatic const hd_assertion %s[] = {\n", name);
    VEC_EACH(each, &entry->assertions)
        text_printf(out, "    {%" PRIu32 "u, %s},\n", each->code, c_string(out->arena, each->message));
    text_puts(out, "};\n");
    return name;
}

// Prints the fields that an hd_target and an hd_code both start with.
static void print_target(Text *out, const Target *target, int last, const char *end) {
    text_printf(out, "    {%s, \"%s\", %d, %d, %d%s", target->vendor == VENDOR_AMD ? "HD_AMD" : "HD_NVIDIA",
                target->name, target->architecture, target->portable, last, end);
}

static void print_code(Text *out, Text *images, const HostCode *code) {
    const Target *target = code->plan->target;
    print_target(out, target, code->plan->entries.count, ", {\n");
    for (int i = 0; i < code->plan->entries.count; i++) {
        const PlanEntry *entry = &code->plan->entries.items[i];
        const char *stem = arena_printf(out->arena, "%s_of_%s", target->name, entry->name);
        const char *binary =
            print_image(images, code->images[i].binary, arena_printf(out->arena, "hd_binary%d_%s", i, stem));
        const char *text =
            print_image(images, code->images[i].fallback, arena_printf(out->arena, "hd_text%d_%s", i, stem));
        const char *assertions =
            print_assertions(images, entry, arena_printf(out->arena, "hd_assertions%d_%s", i, stem));
        text_printf(out, "        {\"%s\", %s, %s, %d, %d, %d, %d, %d, %d, %s, %d},\n", entry->name, binary,
                    text, entry->threads, entry->shared_bytes, entry->cluster, entry->persistent,
                    entry->cooperative, entry->dependent, assertions, entry->assertions.count);
    }
    text_puts(out, "    }},\n");
}

static void print_kernel(Text *out, const HostKernel *kernel, uint64_t digest) {
    Arena *arena = out->arena;
    const char *name = first_plan(kernel)->kernel->name;
    Text plans = {.arena = arena}, plan_names = plans, images = plans, codes = plans, cases = plans;
    Messages messages = {0};
    Map functions = {0}; // Targets often share a plan.
    VEC_EACH(code, &kernel->codes) {
        const char *body = plan_body(arena, code->plan, &messages);
        char *function = map_get_text(&functions, body);
        if (!function) {
            function = arena_printf(arena, "hd_plan%zu_of_%s", functions.count, name);
            map_put_text(arena, &functions, body, function);
            text_printf(&plans, "\nstatic int %s(const %s_args *args, hd_call *call) {\n%s}\n", function,
                        name, body);
        }
        text_printf(&plan_names, "%s%s", plan_names.length ? ", " : "", function);
        print_code(&codes, &images, code);
    }
    for (int i = 0; i < messages.count; i++)
        text_printf(&cases, "    case HD_FIRST_CHECK + %d: return %s;\n", i,
                    c_string(arena, messages.items[i]));
    Text tensor_names = {.arena = arena};
    int tensor_count = 0;
    VEC_EACH(param, &first_plan(kernel)->kernel->params) {
        if (param->kind != PARAM_TENSOR) continue;
        text_printf(&tensor_names, "%s, ", c_string(arena, param->name));
        tensor_count++;
    }
    template_expand(out, kernel_template,
                    (Hole[]){{"kernel", name},
                             {"signature", signature_of(arena, first_plan(kernel))},
                             {"targets", target_list(arena, kernel)},
                             {"plans", plans.data},
                             {"plan_names", plan_names.data},
                             {"images", text_string(&images)},
                             {"codes", codes.data},
                             {"messages", text_string(&cases)},
                             {"tensor_names", text_string(&tensor_names)},
                             {"tensor_count", arena_printf(arena, "%d", tensor_count)},
                             {"digest", arena_printf(arena, "0x%016" PRIx64 "u", digest)},
                             {"code_count", arena_printf(arena, "%d", kernel->codes.count)},
                             {0}});
}

void host_print_launcher(Text *out, const HostLibrary *library) {
    Text declarations = {.arena = out->arena}, targets = declarations;
    VEC_EACH(kernel, &library->kernels) print_declarations(&declarations, kernel);
    VEC_EACH(target, &library->targets) print_target(&targets, *target, (*target)->shared_bytes, "},\n");
    template_expand(out, launcher_template,
                    (Hole[]){{"version", library->version},
                             {"source", c_string(out->arena, library->source)},
                             {"declarations", declarations.data},
                             {"targets", targets.data},
                             {"runtime", runtime},
                             {"support", support},
                             {"overlap", overlap},
                             {"arguments", argument_checks},
                             {0}});
    VEC_EACH(kernel, &library->kernels) print_kernel(out, kernel, library->digest);
}
