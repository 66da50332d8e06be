// The stages of a compile, from a file to binaries.
#include "heddle/build.h"

#include "heddle/system.h"

#include <errno.h>
#include <string.h>

static bool has_no_errors(const Build *build) {
    int errors = diag_count(&build->cx, DIAG_ERROR);
    VEC_EACH(unit, &build->units) errors += diag_count(&(*unit)->cx, DIAG_ERROR);
    VEC_EACH(module, &build->modules) errors += diag_count(&(*module)->cx, DIAG_ERROR);
    return !errors;
}

// ---- Loading

void build_narrow(Build *build, const Target *target) {
    Options *options = arena_copy(&build->cx.arena, build->options, sizeof *options);
    options->targets = (__typeof__(options->targets)){0};
    options->targets_given = true;
    VEC_PUSH(&build->cx.arena, &options->targets, target);
    build->options = options;
}

static bool read_ir(Build *build, Kernels *kernels) {
    Source *source = NEW(&build->cx.arena, Source);
    source->path = build->options->path;
    source->text = read_file(&build->cx.arena, source->path, &source->length);
    if (!source->text)
        diag_error(&build->cx, (Loc){0}, "cannot read '%s': %s", source->path, strerror(errno));
    return source->text && ir_read(&build->cx, source, kernels);
}

static void add_units(Build *build, int index, const Kernel *read) {
    VEC_EACH(target, &build->options->targets) {
        Unit *unit = NEW(&build->cx.arena, Unit);
        *unit = (Unit){.index = index, .target = *target, .log.arena = &unit->cx.arena};
        if (read) unit->tiled = (Tiled){{unit->kernel = kernel_clone(&unit->cx, read)}, .count = 1};
        VEC_PUSH(&build->cx.arena, &build->units, unit);
    }
    build->kernel_count++;
}

static bool read_program(Build *build) {
    const Options *options = build->options;
    build->program = build->source ? program_parse(&build->cx, build->source, &options->front)
                                   : program_load(&build->cx, options->path, &options->front);
    return build->program;
}

bool build_load(Build *build) {
    const Options *options = build->options;
    Context *cx = &build->cx;
    Kernels read = {0};
    bool is_ir = reads_ir(options);
    if (is_ir ? !read_ir(build, &read) : !read_program(build)) return false;

    Text names = {.arena = &cx->arena};
    int count = is_ir ? read.count : program_kernel_count(build->program);
    for (int i = 0; i < count; i++) {
        const char *name = is_ir ? read.items[i]->name : program_kernel_name(build->program, i);
        text_printf(&names, "%s%s", i ? ", " : "", name);
        if (!options->kernel || strcmp(options->kernel, name) == 0)
            add_units(build, i, is_ir ? read.items[i] : NULL);
    }
    bool needs_one =
        options->symbol || (options->action != ACTION_COMPILE && options->action != ACTION_EXPLAIN);
    if (count && !build->kernel_count)
        diag_error(cx, (Loc){0}, "'%s' has no kernel '%s'; it has %s", options->path, options->kernel,
                   names.data);
    else if (build->kernel_count > 1 && needs_one)
        usage_error("'%s' has several kernels; choose one of %s with -k", options->path, names.data);
    return has_no_errors(build);
}

// ---- Elaborating and scheduling

// Elaborates one unit at a time, so that a program that exceeds a limit uses that much time and memory only
// once.
bool build_elaborate(Build *build) {
    if (!build->units.count) diag_error(&build->cx, (Loc){0}, "'%s' has no kernel", build->options->path);
    int refused = -1; // the kernel that failed; its other targets would mostly repeat the errors
    VEC_EACH(it, &build->units) {
        Unit *unit = *it;
        if (unit->index == refused) continue;
        if (build->program &&
            pipeline_elaborate(&unit->cx, build->program, unit->index, unit->target, &unit->tiled))
            unit->kernel = unit->tiled.items[0];
        if (unit->cx.gave_up) break;
        if (!unit->kernel)
            refused = unit->index;
        else if (build->options->symbol)
            unit->kernel->name = build->options->symbol;
    }
    return has_no_errors(build);
}

static bool is_scheduled(const Kernel *kernel) {
    const Op *last = kernel->body->last->previous;
    return last && last->code == OP_LAUNCH;
}

static void schedule_unit(void *state, int i) {
    const Build *build = state;
    Unit *unit = build->units.items[i];
    PipelineOptions options = build->options->pipeline;
    options.log = &unit->log;
    if (is_scheduled(unit->kernel))
        unit->entries = (Entries){{unit->kernel}, {unit->kernel}, .count = 1};
    else if (!pipeline_schedule(&unit->tiled, unit->target, &options, &unit->entries))
        return;
    unit->plan = plan_make(unit->kernel, unit->target, unit->entries.items, unit->entries.count);
}

bool build_schedule(Build *build) {
    VEC_EACH(target, &build->options->targets) {
        if (build->options->pipeline.placement.schedule == SCHEDULE_SPATIAL && !(*target)->spatial)
            diag_error(&build->cx, (Loc){0},
                       "%s has no spatial schedule; use --schedule=auto, temporal or static",
                       (*target)->name);
    }
    if (has_no_errors(build)) run_in_parallel(build->units.count, schedule_unit, build);
    return has_no_errors(build);
}

int build_choose_entry(Unit *unit, const uint64_t *terms) {
    int entry = (int)terms[unit->plan->entry];
    unit->entries.sources[entry]->name = unit->kernel->name;
    unit->kernel = unit->entries.sources[entry];
    return entry;
}

// ---- Lowering and assembling

Module *build_module(Build *build, const Target *target, Kernel *const *entries, int entry_count) {
    size_t bytes = sizeof *entries * (size_t)entry_count;
    VEC_EACH(module, &build->modules) {
        const Assembly *made = &(*module)->assembly;
        if (made->entry_count == entry_count && memcmp(made->entries, entries, bytes) == 0) return *module;
    }
    Module *module = NEW(&build->cx.arena, Module);
    module->log.arena = &module->cx.arena;
    module->wanted.line_info = build->options->line_info;
    module->assembly = (Assembly){.target = target,
                                  .entries = arena_copy(&build->cx.arena, entries, bytes),
                                  .entry_count = entry_count,
                                  .line_info = build->options->line_info};
    VEC_PUSH(&build->cx.arena, &build->modules, module);
    return module;
}

void module_want_binary(Module *module) {
    module->wants_binary = true;
    *(module->assembly.target->vendor == VENDOR_NVIDIA ? &module->wanted.assembly : &module->wanted.object) =
        true;
}

static void log_time(const Build *build, Module *module, const char *step, double start) {
    if (!build->options->pipeline.time_passes) return;
    text_printf(&module->log, "%9.3f ms  %s", clock_ms() - start, step);
    for (int i = 0; i < module->assembly.entry_count; i++)
        text_printf(&module->log, " %s", module->assembly.entries[i]->name);
    text_printf(&module->log, " %s\n", module->assembly.target->name);
}

static void emit_module(void *state, int i) {
    const Build *build = state;
    Module *module = build->modules.items[i];
    Assembly *assembly = &module->assembly;
    Context *cx = &module->cx;
    // Another module may hold the same entry, and lowering uses a kernel's context.
    Kernel **copies = NEW_ARRAY(&cx->arena, Kernel *, assembly->entry_count);
    for (int j = 0; j < assembly->entry_count; j++) copies[j] = kernel_clone(cx, assembly->entries[j]);
    double start = clock_ms();
    if (!backend_emit(cx, assembly->target, copies, assembly->entry_count, module->wanted,
                      &assembly->emitted))
        return;
    log_time(build, module, "lower", start);
    if (!module->wants_binary) return;
    start = clock_ms();
    (assembly->target->vendor == VENDOR_NVIDIA ? assemble_cubin : assemble_code_object)(cx, assembly);
    log_time(build, module, "assemble", start);
}

bool build_emit(Build *build) {
    run_in_parallel(build->modules.count, emit_module, build);
    return has_no_errors(build);
}

// ---- Reporting

static FILE *messages_of(const Build *build) {
    return build->messages ? build->messages : stderr;
}

static void gather(Build *build, Context *from, Text *log) {
    fputs(text_string(log), messages_of(build));
    *log = (Text){.arena = log->arena};
    diag_copy(&build->cx, from);
    from->diagnostics.count = 0;
}

bool build_report(Build *build) {
    // The build's own diagnostics go last, since they may follow from those of its units and modules.
    Context own = {0};
    diag_copy(&own, &build->cx);
    build->cx.diagnostics.count = 0;
    VEC_EACH(unit, &build->units) gather(build, &(*unit)->cx, &(*unit)->log);
    VEC_EACH(module, &build->modules) gather(build, &(*module)->cx, &(*module)->log);
    diag_copy(&build->cx, &own);
    context_free(&own);
    return !diag_flush(&build->cx, messages_of(build), build->options->style);
}

void build_free(Build *build) {
    VEC_EACH(unit, &build->units) context_free(&(*unit)->cx);
    VEC_EACH(module, &build->modules) context_free(&(*module)->cx);
    context_free(&build->cx);
}
