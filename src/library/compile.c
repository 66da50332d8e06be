// The outputs of a compile: which stages each needs, and its contents.
#include "heddle/build.h"

#include "heddle/host.h"
#include "heddle/system.h"

#include <inttypes.h>
#include <string.h>

typedef enum { STAGE_PARSED, STAGE_ELABORATED, STAGE_SCHEDULED } Stage;
enum { NVIDIA = 1 << VENDOR_NVIDIA, AMD = 1 << VENDOR_AMD, EITHER = NVIDIA | AMD };

typedef enum {
    KIND_AST,
    KIND_IR,
    KIND_SCHEDULE,
    KIND_LL,
    KIND_PTX,
    KIND_CUBIN,
    KIND_FATBIN,
    KIND_S,
    KIND_HSACO,
    KIND_C,
    KIND_H,
    KIND_PY,
    KIND_JSON,
    KIND_COUNT
} Kind;

static const struct {
    const char *name;
    Stage stage;
    int vendors;
    bool one_target;
} kinds[KIND_COUNT] = {
    [KIND_AST] = {"ast", STAGE_PARSED, EITHER, false},
    [KIND_IR] = {"ir", STAGE_ELABORATED, EITHER, true},
    [KIND_SCHEDULE] = {"schedule", STAGE_SCHEDULED, EITHER, true},
    [KIND_LL] = {"ll", STAGE_SCHEDULED, EITHER, true},
    [KIND_PTX] = {"ptx", STAGE_SCHEDULED, NVIDIA, true},
    [KIND_CUBIN] = {"cubin", STAGE_SCHEDULED, NVIDIA, true},
    [KIND_FATBIN] = {"fatbin", STAGE_SCHEDULED, NVIDIA, false},
    [KIND_S] = {"s", STAGE_SCHEDULED, AMD, true},
    [KIND_HSACO] = {"hsaco", STAGE_SCHEDULED, AMD, true},
    [KIND_C] = {"c", STAGE_SCHEDULED, EITHER, false},
    [KIND_H] = {"h", STAGE_SCHEDULED, EITHER, false},
    [KIND_PY] = {"py", STAGE_SCHEDULED, EITHER, false},
    [KIND_JSON] = {"json", STAGE_SCHEDULED, EITHER, false},
};

typedef struct {
    const char *path;
    Kind kind;
} Output;

typedef VEC(Output) Outputs;

// ---- What is asked for

static const char *without_extension(Arena *arena, const char *path) {
    const char *dot = strrchr(file_name(path), '.');
    return dot ? arena_strndup(arena, path, (size_t)(dot - path)) : path;
}

static Kind kind_named(const char *name) {
    Kind kind = 0;
    while (kind < KIND_COUNT && strcmp(kinds[kind].name, name) != 0) kind++;
    return kind;
}

static Kind kind_of(const Options *options, const char *path) {
    const char *dot = strrchr(file_name(path), '.');
    const char *name = options->emit ? options->emit : dot ? dot + 1 : "";
    Kind kind = kind_named(name);
    if (kind == KIND_COUNT && options->emit)
        usage_error(
            "--emit takes ast, ir, schedule, ll, ptx, cubin, fatbin, s, hsaco, c, h, py or json, not '%s'",
            name);
    if (kind == KIND_COUNT)
        usage_error("cannot tell what to write to '%s'; end it in .c, .h, .py, .json, .ptx, .cubin, .fatbin, "
                    ".s, .hsaco or .ll, or use --emit",
                    path);
    VEC_EACH(target, &options->targets) {
        if (!(kinds[kind].vendors >> (*target)->vendor & 1))
            usage_error("a .%s file is for %s targets, and %s is not one; choose with -t", name,
                        kinds[kind].vendors == AMD ? "AMD" : "NVIDIA", (*target)->name);
    }
    if (kind == KIND_AST && reads_ir(options)) usage_error("IR has no AST");
    if (kinds[kind].one_target && options->targets.count > 1)
        usage_error("a .%s file holds one target; for several, write a .c or .fatbin file", name);
    return kind;
}

// Returns the depfile's path, or NULL if none is wanted.
static const char *depfile_path(Build *build) {
    const Options *options = build->options;
    if (!options->depfile && !options->depfile_path) return NULL;
    if (!options->outputs.count) usage_error("a depfile needs an output, named with -o");
    if (options->depfile_path) return options->depfile_path;
    return arena_printf(&build->cx.arena, "%s.d",
                        without_extension(&build->cx.arena, options->outputs.items[0]));
}

static Outputs list_outputs(Build *build, const char *depfile) {
    const Options *options = build->options;
    Arena *arena = &build->cx.arena;
    Outputs outputs = {0};
    if (options->emit && options->outputs.count > 1)
        usage_error("--emit makes one output, but -o is given twice");
    VEC_EACH(path, &options->outputs) {
        if (depfile && strcmp(*path, depfile) == 0)
            usage_error("'%s' is both an output and the depfile", *path);
        VEC_PUSH(arena, &outputs, {*path, kind_of(options, *path)});
    }
    if (!outputs.count && options->emit) VEC_PUSH(arena, &outputs, {"-", kind_of(options, "")});
    if (!outputs.count && options->passes.count) VEC_PUSH(arena, &outputs, {"-", KIND_IR});
    if (!outputs.count) usage_error("nothing to write: name an output with -o, or use --emit");
    return outputs;
}

// The files that were read: the program, and then its imports.
static int source_count(const Build *build) {
    return build->program ? program_file_count(build->program) : 1;
}

static const char *source_path(const Build *build, int i) {
    return build->program ? program_file_path(build->program, i) : build->options->path;
}

static void refuse_if_source(const Build *build, const char *noun, const char *path) {
    for (int i = 0; i < source_count(build); i++)
        if (is_same_file(path, source_path(build, i)))
            usage_error("the %s '%s' is %s", noun, path,
                        i ? "imported by the program" : "the program itself");
}

// ---- Modules. A launcher has one for each entry, so that all are compiled at once; other outputs hold a
// target's entries together.

static Module *target_module(Build *build, int target) {
    Kernels entries = {0};
    for (int kernel = 0; kernel < build->kernel_count; kernel++) {
        const Entries *own = &build_unit(build, kernel, target)->entries;
        for (int i = 0; i < own->count; i++) VEC_PUSH(&build->cx.arena, &entries, own->items[i]);
    }
    return build_module(build, build->options->targets.items[target], entries.items, entries.count);
}

static Module *entry_module(Build *build, const Unit *unit, int entry) {
    return build_module(build, unit->target, &unit->entries.items[entry], 1);
}

static void ask_for_modules(Build *build, Kind kind) {
    if (kind == KIND_LL) target_module(build, 0)->wanted.llvm_ir = true;
    if (kind == KIND_PTX || kind == KIND_S) target_module(build, 0)->wanted.assembly = true;
    if (kind == KIND_CUBIN || kind == KIND_HSACO || kind == KIND_FATBIN)
        for (int i = 0; i < build->options->targets.count; i++) module_want_binary(target_module(build, i));
    if (kind != KIND_C) return;
    VEC_EACH(unit, &build->units) {
        for (int i = 0; i < (*unit)->entries.count; i++) module_want_binary(entry_module(build, *unit, i));
    }
}

// ---- Contents

static HostCode host_code(Build *build, const Unit *unit, bool with_images) {
    HostCode code = {unit->plan, NEW_ARRAY(&build->cx.arena, HostImage, unit->entries.count)};
    for (int i = 0; with_images && i < unit->entries.count; i++) {
        const Assembly *assembly = &entry_module(build, unit, i)->assembly;
        code.images[i].binary = assembly->binary;
        if (unit->target->vendor == VENDOR_NVIDIA) code.images[i].fallback = assembly->emitted.assembly;
    }
    return code;
}

// Hashes what ties a Python wrapper to its launcher. Targets and tuning options are left out, since a wrapper
// serves any code that the same program was compiled to.
static uint64_t digest_of(Build *build) {
    Text all = {.arena = &build->cx.arena};
    // The order of -D options does not matter, except that the last value for a name wins.
    uint64_t defines = 0;
    Map seen = {0};
    for (int i = build->options->front.defines.count - 1; i >= 0; i--) {
        Define define = build->options->front.defines.items[i];
        const char *text = arena_printf(all.arena, "%s=%s", define.name, define.value);
        if (!map_get_text(&seen, define.name)) defines += hash_bytes(text, strlen(text));
        map_put_text(all.arena, &seen, define.name, &seen);
    }
    text_printf(&all, "%s %" PRIx64 " %" PRIx64, HEDDLE_VERSION, defines,
                build->program ? program_digest(build->program) : 0);
    // The same symbol may have been given to another kernel.
    if (build->options->symbol && build->options->kernel) text_puts(&all, build->options->kernel);
    for (int i = 0; !build->program && i < build->kernel_count; i++)
        ir_print(&all, build_unit(build, i, 0)->kernel);
    return hash_bytes(all.data, all.length);
}

static bool print_for_host(Build *build, Output output, Text *out) {
    Arena *arena = &build->cx.arena;
    HostLibrary library = {
        .source = file_name(build->options->path), .version = HEDDLE_VERSION, .digest = digest_of(build)};
    for (int i = 0; i < target_count(); i++) VEC_PUSH(arena, &library.targets, target_at(i));
    for (int kernel = 0; kernel < build->kernel_count; kernel++) {
        HostKernel host = {0};
        for (int target = 0; target < build->options->targets.count; target++)
            VEC_PUSH(arena, &host.codes,
                     host_code(build, build_unit(build, kernel, target), output.kind == KIND_C));
        VEC_PUSH(arena, &library.kernels, host);
    }
    if (output.kind != KIND_JSON && !host_check(&build->cx, &library)) return false;
    const char *named = strcmp(output.path, "-") == 0 ? build->options->path : output.path;
    if (output.kind == KIND_C) host_print_launcher(out, &library);
    if (output.kind == KIND_H) host_print_header(out, &library);
    if (output.kind == KIND_PY) host_print_python(out, &library, without_extension(arena, file_name(named)));
    if (output.kind == KIND_JSON) host_print_json(out, &library);
    return true;
}

static void print_kernel(Text *out, const Kernel *kernel) {
    if (out->length) text_puts(out, "\n");
    ir_print(out, kernel);
}

static bool make_fatbin(Build *build, Text *out) {
    int count = build->options->targets.count;
    Assembly **parts = NEW_ARRAY(&build->cx.arena, Assembly *, count);
    for (int i = 0; i < count; i++) parts[i] = &target_module(build, i)->assembly;
    return assemble_fatbin(&build->cx, parts, count, out);
}

static bool make_contents(Build *build, Output output, Text *out) {
    switch (output.kind) {
    case KIND_AST: program_print(out, build->program); return true;
    case KIND_IR:
        VEC_EACH(unit, &build->units) print_kernel(out, (*unit)->kernel);
        return true;
    case KIND_SCHEDULE:
        VEC_EACH(unit, &build->units) {
            for (int i = 0; i < (*unit)->entries.count; i++) print_kernel(out, (*unit)->entries.items[i]);
        }
        return true;
    case KIND_LL: *out = target_module(build, 0)->assembly.emitted.llvm_ir; return true;
    case KIND_PTX:
    case KIND_S: *out = target_module(build, 0)->assembly.emitted.assembly; return true;
    case KIND_CUBIN:
    case KIND_HSACO: *out = target_module(build, 0)->assembly.binary; return true;
    case KIND_FATBIN: return make_fatbin(build, out);
    default: return print_for_host(build, output, out);
    }
}

// ---- Depfiles

// Returns what make would misread in the path, and that has no escape which Ninja reads too; or NULL. `also`
// has the characters that are special where the path stands.
static const char *unescapable(Arena *arena, const char *path, const char *also) {
    for (const char *c = path; *c; c++) {
        if (*c == '\n') return "a line break";
        if (*c == '\\' && (!c[1] || c[1] == '#' || c[1] == ':')) return "a backslash in that place";
        if (*c == ';' || strchr(also, *c)) return *c == '\t' ? "a tab" : arena_printf(arena, "'%c'", *c);
    }
    return NULL;
}

static bool fits_depfile(Context *cx, const char *path, const char *also_special) {
    const char *what = unescapable(&cx->arena, path, also_special);
    if (what)
        diag_error(
            cx, (Loc){0},
            "a depfile cannot name '%s', since make would misread %s; rename it, or reach it through a link",
            path, what);
    return !what;
}

static bool paths_fit_depfile(Build *build) {
    bool fit = true;
    VEC_EACH(path, &build->options->outputs) fit &= fits_depfile(&build->cx, *path, "%=\t");
    // Only in the first prerequisite does '=' make an assignment.
    for (int i = 0; i < source_count(build); i++)
        fit &= fits_depfile(&build->cx, source_path(build, i), i ? "|" : "|=");
    return fit;
}

// Prints a path escaped as GCC does, which both make and Ninja read.
static void print_make_word(Text *out, const char *path) {
    for (int backslashes = 0; *path; backslashes = *path == '\\' ? backslashes + 1 : 0, path++) {
        if (*path == ' ' || *path == '\t')
            for (int i = 0; i <= backslashes; i++) text_puts(out, "\\");
        text_puts(out, *path == '$' ? "$" : *path == '#' || *path == ':' ? "\\" : "");
        text_append(out, path, 1);
    }
}

static Text depfile_contents(Build *build) {
    Text out = {.arena = &build->cx.arena};
    VEC_EACH(path, &build->options->outputs) {
        if (out.length) text_puts(&out, " ");
        print_make_word(&out, *path);
    }
    text_puts(&out, ":");
    for (int i = 0; i < source_count(build); i++) {
        text_puts(&out, " ");
        print_make_word(&out, source_path(build, i));
    }
    text_puts(&out, "\n");
    for (int i = 1; build->options->phony_targets && i < source_count(build); i++) {
        print_make_word(&out, source_path(build, i));
        text_puts(&out, ":\n");
    }
    return out;
}

// ---- All outputs

static bool run_passes(Build *build) {
    VEC_EACH(unit, &build->units) {
        PipelineOptions options = build->options->pipeline;
        options.log = &(*unit)->log;
        VEC_EACH(pass, &build->options->passes) {
            if (!pipeline_run_pass((*unit)->kernel, (*unit)->target, &options, *pass)) return false;
        }
    }
    return true;
}

bool build_outputs(Build *build, OutputFiles *files) {
    Arena *arena = &build->cx.arena;
    const char *depfile = depfile_path(build);
    Outputs outputs = list_outputs(build, depfile);
    Stage stage = STAGE_PARSED;
    VEC_EACH(output, &outputs) stage = (Stage)max_of(stage, kinds[output->kind].stage);

    if (!build_load(build)) return false;
    VEC_EACH(path, &build->options->outputs) refuse_if_source(build, "output", *path);
    if (depfile) refuse_if_source(build, "depfile", depfile);
    if (depfile && !paths_fit_depfile(build)) return false;
    if (stage >= STAGE_ELABORATED && !(build_elaborate(build) && run_passes(build))) return false;
    if (stage >= STAGE_SCHEDULED && !build_schedule(build)) return false;
    VEC_EACH(output, &outputs) ask_for_modules(build, output->kind);
    if (!build_emit(build)) return false;

    VEC_EACH(output, &outputs) {
        Text contents = {.arena = arena};
        if (!make_contents(build, *output, &contents)) return false;
        VEC_PUSH(arena, files, {output->path, contents});
    }
    if (depfile) VEC_PUSH(arena, files, {depfile, depfile_contents(build)});
    return true;
}
