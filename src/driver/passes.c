// The list of passes, and the one runner that verifies, prints and times them. A grid that cannot have the
// schedule it was given steps down, and the entry is then scheduled again from the start.
#include "heddle/driver.h"

#include "heddle/check.h"
#include "heddle/sched.h"
#include "heddle/system.h"

#include <string.h>

typedef struct Run Run;

// Exactly one of the three functions is set.
typedef struct Pass {
    const char *name;
    void (*on_kernel)(Scheduler *s);
    void (*on_grid)(Scheduler *s, Op *grid);
    void (*on_run)(Run *run);
} Pass;

static void run_simplify(Scheduler *s) {
    simplify(s->kernel);
}

static void run_check(Run *run);

// clang-format off
static const Pass passes[] = {
    {"strips", .on_grid = cut_strips},
    {"futures", .on_grid = resolve_futures},
    {"simplify", .on_kernel = run_simplify},
    {"choose", .on_grid = choose_schedule},
    {"split", .on_grid = split_products},
    {"tidy", .on_kernel = run_simplify},
    {"halves", .on_grid = halve_rows},
    {"channels", .on_grid = make_channels},
    {"launch", .on_kernel = open_launch},
    {"distribute", .on_grid = distribute_grid},
    {"invert", .on_grid = invert_loops},
    {"accumulators", .on_grid = place_accumulators},
    {"pairs", .on_grid = pair_blocks},
    {"epilogues", .on_grid = cut_epilogues},
    {"overlap", .on_grid = overlap_products},
    {"phases", .on_grid = make_phases},
    {"prefetch", .on_grid = prefetch_loops},
    {"roles", .on_grid = make_roles},
    {"layouts", .on_grid = assign_layouts},
    {"hoist", .on_grid = hoist_loads},
    {"barriers", .on_grid = lower_channels},
    {"hazards", .on_grid = order_accesses},
    {"stores", .on_grid = overlap_stores},
    {"turns", .on_grid = take_turns},
    {"allocate", .on_grid = allocate_memory},
    {"grids", .on_kernel = order_grids},
    {"size", .on_kernel = size_launch},
    {"registers", .on_kernel = deal_registers},
    {"offsets", .on_kernel = assume_short_offsets},
    {"check", .on_run = run_check},
    {"peel", .on_grid = peel_masks},
};
// clang-format on

struct Run {
    Scheduler scheduler;
    const PipelineOptions *options;
    bool alone; // one pass runs, on IR from a file
    Map limits; // by the grid's id, which is the same in every copy of a kernel
    double milliseconds[COUNT_OF(passes)];
};

static void focus_on(Run *run, const Op *grid) {
    Arena *arena = &run->scheduler.kernel->cx->arena;
    Limits *limits = map_get(&run->limits, &grid->id, sizeof grid->id);
    if (!limits) map_put(arena, &run->limits, &grid->id, sizeof grid->id, limits = NEW(arena, Limits));
    run->scheduler.limits = limits;
}

static void run_check(Run *run) {
    Scheduler *s = &run->scheduler;
    const Op *where = NULL;
    const char *fault = check_schedule(s->kernel, &where);
    if (fault && run->alone) diag_error(s->kernel->cx, where->loc, "%s", fault);
    if (!fault || run->alone) return;
    const Op *grid = where->code == OP_GRID ? where : enclosing(where, OP_GRID);
    if (grid) focus_on(run, grid);
    const char *why =
        arena_printf(&s->kernel->cx->arena, "internal error: the schedule checker found that %s (line %d)",
                     fault, where->loc.line);
    if (!grid || !step_down(s, grid, why)) internal_error("%s", why);
    s->limits->rejected = why;
}

// ---- One pass

static void verify_after(const Kernel *kernel, const char *pass) {
    const Op *where = NULL;
    const char *fault = ir_verify(kernel, &where);
    if (fault) internal_error("after the pass '%s', on line %d: %s", pass, where->loc.line, fault);
    Context cx = {0};
    Text text = {.arena = &cx.arena};
    ir_print(&text, kernel);
    if (!ir_read(&cx, &(Source){pass, text_string(&text), text.length}, &(Kernels){0})) {
        diag_flush(&cx, stderr, (DiagStyle){0});
        internal_error("the IR after the pass '%s' does not read back", pass);
    }
    context_free(&cx);
}

// Returns the grids.
static Ops survey(Scheduler *s) {
    Ops grids = {0};
    s->multiplies = false;
    EACH_OP_DEEP(op, s->kernel->body) {
        if (op->code == OP_GRID) VEC_PUSH(&s->kernel->cx->scratch, &grids, op);
        s->multiplies |= op->code == OP_DOT || op->code == OP_ISSUE || op->code == OP_MULTIPLY;
    }
    s->grid_count = grids.count;
    s->facts = facts_new(s->kernel);
    return grids;
}

// Returns whether the next pass may run.
static bool run_pass(Run *run, const Pass *pass) {
    Scheduler *s = &run->scheduler;
    const PipelineOptions *options = run->options;
    Context *cx = s->kernel->cx;
    int errors = diag_count(cx, DIAG_ERROR);
    double start = clock_ms();
    Ops grids = survey(s);
    if (pass->on_kernel) pass->on_kernel(s);
    if (pass->on_run) pass->on_run(run);
    for (int i = 0; pass->on_grid && i < grids.count; i++) {
        focus_on(run, grids.items[i]);
        pass->on_grid(s, grids.items[i]);
    }
    bool failed = s->restart || diag_count(cx, DIAG_ERROR) > errors;
    if (!failed) remove_dead_code(s->kernel);
    arena_free(&cx->scratch);
    run->milliseconds[pass - passes] += clock_ms() - start;
    if (failed) return false;
    if (options->print_after &&
        (!strcmp(options->print_after, "all") || !strcmp(options->print_after, pass->name))) {
        text_printf(options->log, "// after %s, for %s\n", pass->name, s->target->name);
        ir_print(options->log, s->kernel);
    }
    if (options->verify) verify_after(s->kernel, pass->name);
    return true;
}

static const Pass *find_pass(const char *name) {
    for (int i = 0; i < COUNT_OF(passes); i++)
        if (!strcmp(passes[i].name, name)) return &passes[i];
    return NULL;
}

bool pipeline_has_pass(const char *name) {
    return find_pass(name);
}

bool pipeline_run_pass(Kernel *kernel, const Target *target, const PipelineOptions *options,
                       const char *name) {
    Run run = {{.kernel = kernel, .target = target, .requested = options->schedule},
               .options = options,
               .alone = true};
    if (run_pass(&run, find_pass(name))) return true;
    const Limits *limits = run.scheduler.limits;
    if (run.scheduler.restart)
        diag_error(kernel->cx, kernel->loc, "the pass '%s' gave up: %s", name,
                   limits->why ? limits->why : "a grid does not fit");
    return false;
}

// ---- Entries

static Kernel *schedule_entry(const Kernel *kernel, const char *name, const Target *target,
                              const PipelineOptions *options) {
    Context *cx = kernel->cx;
    Run run = {.options = options};
    int reported = cx->diagnostics.count, done = 0;
    int count = options->last_pass ? (int)(find_pass(options->last_pass) - passes) + 1 : COUNT_OF(passes);
    do {
        cx->diagnostics.count = reported;
        run.scheduler =
            (Scheduler){.kernel = kernel_clone(cx, kernel), .target = target, .requested = options->schedule};
        run.scheduler.kernel->name = name;
        for (done = 0; done < count && run_pass(&run, &passes[done]);) done++;
    } while (run.scheduler.restart);
    for (int i = 0; options->time_passes && i < COUNT_OF(passes); i++)
        text_printf(options->log, "%8.3f ms  %s (%s, %s)\n", run.milliseconds[i], passes[i].name, name,
                    target->name);
    return done == count ? run.scheduler.kernel : NULL;
}

// The general entry gives up fast paths by design.
static void drop_remarks(Context *cx, int first) {
    int kept = first;
    for (int i = first; i < cx->diagnostics.count; i++)
        if (cx->diagnostics.items[i].kind != DIAG_REMARK)
            cx->diagnostics.items[kept++] = cx->diagnostics.items[i];
    cx->diagnostics.count = kept;
}

// A kernel's only entry takes its name, unless an assembler reserves that or another's entry may have it.
static bool can_name_entry(const char *name) {
    static const char *const reserved[] = {"A7", "WARP_SZ", "function_name", "inlined_at", "vprintf"};
    for (int i = 0; i < COUNT_OF(reserved); i++)
        if (!strcmp(name, reserved[i])) return false;
    const char *ending = strrchr(name, '_');
    return !ending || (*name != '_' && strcmp(ending, "_fast") != 0 && strcmp(ending, "_general") != 0);
}

bool pipeline_schedule(const Kernel *kernel, const Target *target, const PipelineOptions *options,
                       Entries *out) {
    Context *cx = kernel->cx;
    Kernel *general = kernel_clone(cx, kernel);
    drop_awaits(general);
    simplify(general);
    Kernel *fast = kernel_clone(cx, general);
    bool differs = assume_alignment(fast);
    if (target->loose_vectors) loosen_tensors(general, fast);
    arena_free(&cx->scratch);
    bool is_bare = !differs && can_name_entry(kernel->name);
    const char *name = is_bare ? kernel->name : arena_printf(&cx->arena, "%s_fast", kernel->name);
    *out = (Entries){{schedule_entry(fast, name, target, options)}, 1};
    if (!out->items[0] || !differs || options->aligned_only) return out->items[0];
    int reported = cx->diagnostics.count;
    out->items[out->count++] =
        schedule_entry(general, arena_printf(&cx->arena, "%s_general", kernel->name), target, options);
    drop_remarks(cx, reported);
    return out->items[1];
}

Kernel *pipeline_elaborate(Context *cx, const Program *program, int kernel, const Target *target) {
    int reported = cx->diagnostics.count;
    Kernel *probe = elaborate(cx, program, kernel, target, NULL, 0);
    if (!probe || !probe->free_widths) return probe;
    const int *widths = choose_widths(probe, target);
    arena_free(&cx->scratch);
    cx->diagnostics.count = reported;
    return elaborate(cx, program, kernel, target, widths, probe->free_widths);
}
