// `heddle estimate`: launches a kernel on the emulator's clock, for each target and each combination of the
// swept constants. Each launch has a process of its own, and several run at once.
#include "estimate.h"

#include "child.h"
#include "device.h"
#include "progress.h"

#include "heddle/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

enum { ESTIMATE_BYTES = 64 << 10, MOST_AT_ONCE = 8, DIGITS = 6 };

// ---- One estimate, in a child

// Points one of the emulator's environment variables at a new in-memory file, and returns the file's path.
static const char *capture(Context *cx, const char *variable) {
    int file = memfd_create(variable, MFD_CLOEXEC);
    if (file < 0) diag_error(cx, (Loc){0}, "cannot make a file in memory: %s", strerror(errno));
    const char *path = arena_printf(&cx->arena, "/proc/self/fd/%d", file);
    setenv(variable, path, true);
    return path;
}

static Text captured(Arena *arena, const char *path) {
    Text text = {.arena = arena};
    text.data = read_file(arena, path, &text.length);
    return text;
}

// Numbers and truth values become JSON's own, and the rest stays text.
static json_t *constants_of(const Options *options) {
    json_t *constants = json_object();
    VEC_EACH(define, &options->front.defines) {
        json_t *value = json_loads(define->value, JSON_DECODE_ANY, NULL);
        json_object_set_new(constants, define->name, value ? value : json_string(define->value));
    }
    return constants;
}

static json_t *made_up_tensors(const Inputs *inputs) {
    json_t *names = json_array();
    for (int i = 0; i < inputs->count; i++)
        if (inputs->tensors[i].data && !inputs->tensors[i].given && inputs->params[i].access != ACCESS_OUT)
            json_array_append_new(names, json_string(inputs->params[i].name));
    return names;
}

// PTX spells a path's bytes beyond ASCII in octal, and doubles its backslashes.
static const char *unescaped(Arena *arena, const char *text) {
    Text plain = {.arena = arena};
    while (*text) {
        bool is_octal = *text == '\\' && strspn(text + 1, "01234567") >= 3;
        char byte = (char)(is_octal ? (text[1] & 3) << 6 | (text[2] & 7) << 3 | (text[3] & 7) : *text);
        text_append(&plain, &byte, 1);
        text += is_octal ? 4 : strncmp(text, "\\\\", 2) == 0 ? 2 : 1;
    }
    return text_string(&plain);
}

// The text of the line that `origin` names as FILE:LINE, or NULL if the kernel has nothing there.
static json_t *source_line(Arena *arena, const Kernel *kernel, const char *origin) {
    EACH_OP_DEEP(op, kernel->body) {
        const Source *source = op->loc.source;
        if (!source || strcmp(file_name(origin),
                              arena_printf(arena, "%s:%d", file_name(source->path), op->loc.line)) != 0)
            continue;
        const char *line = source->text;
        for (int number = 1; number < op->loc.line && strchr(line, '\n'); number++)
            line = strchr(line, '\n') + 1;
        line += strspn(line, " \t");
        return json_stringn(line, strcspn(line, "\r\n"));
    }
    return NULL;
}

static json_t *describe(Build *build, const Job *job, const Inputs *inputs, json_t *statistics) {
    const Unit *unit = build_unit(build, 0, 0);
    json_t *estimate = json_pack("{ss ss so}", "entry", job_entry(job), "target", unit->target->name,
                                 "constants", constants_of(build->options));
    json_object_update_missing_new(estimate, statistics);
    json_object_set_new(estimate, "made_up", made_up_tensors(inputs));
    size_t i;
    json_t *wait;
    json_array_foreach(json_object_get(estimate, "waits"), i, wait) {
        const char *origin = unescaped(&build->cx.arena, text_in(wait, "origin"));
        json_object_set_new(wait, "origin", json_string(origin)); // This does nothing unless it is UTF-8.
        json_object_set_new(wait, "source", source_line(&build->cx.arena, unit->kernel, origin));
    }
    return estimate;
}

static bool write_trace(Build *build, const char *path) {
    OutputFiles files = {0};
    VEC_PUSH(&build->cx.arena, &files, {build->options->outputs.items[0], captured(&build->cx.arena, path)});
    return outputs_write(&build->cx, &files);
}

static bool estimate_on(Build *build, const void *target, void *answer) {
    Context *cx = &build->cx;
    build_narrow(build, target);
    const char *statistics_path = capture(cx, "HEDDLE_EMU_STATS");
    const char *trace_path = build->options->outputs.count ? capture(cx, "HEDDLE_EMU_TRACE") : NULL;
    Device device;
    Inputs inputs;
    Job *job = device_open_clock(build, &device) ? job_create(build, &device, true, &inputs) : NULL;
    if (!job || !job_run(job, &inputs)) return false;

    json_t *statistics = json_load_file(statistics_path, 0, NULL);
    if (!statistics) {
        diag_error(cx, build_unit(build, 0, 0)->kernel->loc,
                   "these sizes leave no work, so nothing is launched and there is nothing to estimate");
        return false;
    }
    if (json_dumpb(describe(build, job, &inputs, statistics), answer, ESTIMATE_BYTES, 0) >= ESTIMATE_BYTES)
        internal_error("an estimate is too long");
    return !trace_path || write_trace(build, trace_path);
}

// ---- All estimates, in the parent

// Waits for a child and returns its estimate, or NULL if it failed.
static json_t *finish(const Child *child) {
    static char text[ESTIMATE_BYTES];
    return child_finish(child, text) == CHILD_SUCCEEDED ? json_loads(text, 0, NULL) : NULL;
}

static json_t **estimate_variants(Arena *arena, const Variants *variants, const Target *target) {
    Child *children = NEW_ARRAY(arena, Child, variants->count);
    json_t **estimates = NEW_ARRAY(arena, json_t *, variants->count);
    int at_once = (int)min_of(get_nprocs(), MOST_AT_ONCE);
    Meter meter;
    Progress progress = meter_start(&meter, "estimating");
    for (int started = 0, done = 0; done < variants->count; done++) {
        for (; started < min_of(done + at_once, variants->count); started++)
            children[started] =
                child_start(&variants->items[started].options, estimate_on, target, ESTIMATE_BYTES);
        if (progress.report) progress.report(progress.state, done, variants->count);
        estimates[done] = finish(&children[done]);
    }
    meter_stop(&meter);
    return estimates;
}

// Returns whether any combination has an estimate.
static bool estimate_target(Arena *arena, const Options *options, const Target *target) {
    Variants variants = sweep_variants(arena, options);
    json_t **estimates = estimate_variants(arena, &variants, target);
    int fastest = -1;
    for (int i = 0; i < variants.count; i++) {
        if (!estimates[i] && options->json && options->sweeps.count)
            fprintf(stderr, "heddle: note: there is no estimate for %s with%s\n", target->name,
                    variants.items[i].label);
        if (!estimates[i]) continue;
        if (fastest < 0 || number_in(estimates[i], "seconds") < number_in(estimates[fastest], "seconds"))
            fastest = i;
        if (!options->json) continue;
        json_dumpf(estimates[i], stdout, JSON_REAL_PRECISION(DIGITS));
        putchar('\n');
    }
    if (fastest >= 0 && !options->json) {
        if (target != options->targets.items[0]) putchar('\n');
        if (options->sweeps.count)
            print_sweep(arena, &variants, estimates, fastest);
        else
            print_estimate(arena, estimates[0]);
    }
    for (int i = 0; i < variants.count; i++) json_decref(estimates[i]);
    return fastest >= 0;
}

bool estimate_command(Build *build) {
    Options options = *build->options;
    if (options.outputs.count && (options.sweeps.count || options.targets.count > 1))
        usage_error("-o writes the trace of one estimate, so it takes one target and no --sweep");
    if (options.outputs.count && !has_suffix(options.outputs.items[0], ".json"))
        usage_error("estimate writes a trace for Perfetto, to a FILE.json, not '%s'",
                    options.outputs.items[0]);
    options.line_info = true;
    bool all_have_one = true;
    VEC_EACH(target, &options.targets) all_have_one &= estimate_target(&build->cx.arena, &options, *target);
    exit_if_a_child_crashed();
    return all_have_one;
}
