// The list of passes, and the one runner that verifies, prints and times them.
#include "passes.h"

#include "heddle/check.h"
#include "heddle/system.h"

#include <string.h>

// Exactly one of the three functions is set.
typedef struct Pass {
    const char *name;
    void (*on_kernel)(Scheduler *s);
    void (*on_grid)(Scheduler *s, Op *grid);
    void (*on_run)(Run *run);
} Pass;

static void run_simplify(Run *run) {
    Kernel *kernel = run->scheduler.kernel;
    if (run->simplified_ops != kernel->op_count) simplify(kernel);
    run->simplified_ops = kernel->op_count;
}

static void run_check(Run *run);

// clang-format off
static const Pass passes[] = {
    {"hints", .on_grid = read_hints},
    {"scales", .on_grid = apply_scales},
    {"strips", .on_grid = cut_strips},
    {"futures", .on_grid = resolve_futures},
    {"simplify", .on_run = run_simplify},
    {"orient", .on_grid = orient_products},
    {"fold", .on_run = run_simplify},
    {"reductions", .on_grid = hoist_reductions},
    {"units", .on_grid = choose_units},
    {"split", .on_grid = split_products},
    {"tidy", .on_run = run_simplify},
    {"halves", .on_grid = halve_rows},
    {"jam", .on_grid = jam_iterations},
    {"channels", .on_grid = make_channels},
    {"launch", .on_kernel = open_launch},
    {"distribute", .on_grid = distribute_grid},
    {"invert", .on_grid = invert_loops},
    {"accumulators", .on_grid = place_accumulators},
    {"pairs", .on_grid = pair_blocks},
    {"epilogues", .on_grid = cut_epilogues},
    {"disjoint", .on_grid = mark_disjoint_stores},
    {"order", .on_grid = order_products},
    {"temporal", .on_grid = plan_temporal_loops},
    {"prefetch", .on_grid = prefetch_small_loads},
    {"expand", .on_grid = expand_loops},
    {"waits", .on_grid = count_pending_products},
    {"peel", .on_grid = peel_masks},
    {"roles", .on_grid = make_roles},
    {"layouts", .on_grid = assign_layouts},
    {"hoist", .on_grid = hoist_loads},
    {"barriers", .on_grid = lower_channels},
    {"hazards", .on_grid = order_accesses},
    {"stores", .on_grid = overlap_stores},
    {"tables", .on_grid = make_tables},
    {"ping-pong", .on_grid = alternate_warpgroups},
    {"allocate", .on_grid = allocate_memory},
    {"grids", .on_kernel = order_grids},
    {"size", .on_kernel = size_launch},
    {"head-starts", .on_kernel = give_head_starts},
    {"registers", .on_kernel = assign_registers},
    {"offsets", .on_kernel = assume_short_offsets},
    {"check", .on_run = run_check},
};
// clang-format on

_Static_assert(COUNT_OF(passes) <= MAX_PASSES, "a run has no room to time every pass");

static void focus_on(Run *run, const Op *grid) {
    Scheduler *s = &run->scheduler;
    s->attempt = &run->attempts[grid->at.number];
    s->asked = &s->attempt->asked;
    s->placement = &s->attempt->made;
}

static void run_check(Run *run) {
    Scheduler *s = &run->scheduler;
    const Op *where = NULL;
    const char *fault = run->is_trial ? NULL : check_schedule(s->kernel, &where);
    if (!fault) return;
    const Op *grid = where->code == OP_GRID ? where : enclosing(where, OP_GRID);
    if (!run->milliseconds) {
        diag_error(s->kernel->cx, where->loc, "%s", fault);
        return;
    }
    if (!grid) internal_error("the schedule checker found that %s (line %d)", fault, where->loc.line);
    focus_on(run, grid);
    rule_out(s, MISS_CHECKER, "the schedule checker found that %s (line %d)", fault, where->loc.line);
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

Scheduler scheduler_for(Kernel *kernel, const Target *target) {
    Ops grids = ops_with(kernel, kernel->body, OP_GRID);
    Scheduler s = {kernel, target, .grid_count = grids.count};
    VEC_EACH(grid, &grids) {
        s.multiplying_grids +=
            contains(*grid, OP_DOT) || contains(*grid, OP_ISSUE) || contains(*grid, OP_MULTIPLY);
        s.has_several_runs |= grids.count > 1 || enclosing(*grid, OP_FOR);
    }
    return s;
}

// A grid's {number} finds its attempt, even once a pass has removed another grid.
static Ops number_grids(Kernel *kernel) {
    Ops grids = ops_with(kernel, kernel->body, OP_GRID);
    for (int i = 0; i < grids.count; i++) grids.items[i]->at.number = i;
    return grids;
}

// The IR shows each grid's placement, so that a pass can run on it alone.
static void show_placements(const Run *run) {
    Kernel *kernel = run->scheduler.kernel;
    Ops grids = ops_with(kernel, kernel->body, OP_GRID);
    VEC_EACH(grid, &grids) {
        const char *text = placement_text(&kernel->cx->arena, &run->attempts[(*grid)->at.number].made, NULL);
        (*grid)->at.placement = *text ? text : NULL;
    }
}

bool prints_after(const PipelineOptions *options, const char *name) {
    return options->print_after &&
           (!strcmp(options->print_after, "all") || !strcmp(options->print_after, name));
}

// Returns whether the next pass may run.
static bool run_pass(Run *run, const Pass *pass) {
    Scheduler *s = &run->scheduler;
    const PipelineOptions *options = run->options;
    Context *cx = s->kernel->cx;
    int errors = diag_count(cx, DIAG_ERROR), built = s->kernel->op_count;
    double start = clock_ms();
    Ops grids = ops_with(s->kernel, s->kernel->body, OP_GRID);
    s->facts = facts_new(s->kernel);
    if (pass->on_kernel) pass->on_kernel(s);
    if (pass->on_run) pass->on_run(run);
    bool failed = false;
    VEC_EACH(grid, &grids) {
        focus_on(run, *grid);
        if (pass->on_grid) pass->on_grid(s, *grid);
        Miss miss = s->attempt->miss;
        failed |= miss && !(run->is_trial && (miss == MISS_STAGING || miss == MISS_SHARED_MEMORY));
    }
    failed |= diag_count(cx, DIAG_ERROR) > errors;
    // A trial skips dead code removal after a pass that built nothing. A later pass removes what is left.
    if (!failed && (!run->is_trial || s->kernel->op_count != built))
        remove_dead_code(s->kernel);
    else if (!failed)
        ir_resolve(s->kernel->body);
    if (!failed && !run->is_trial) show_placements(run);
    arena_free(&cx->scratch);
    if (run->milliseconds) run->milliseconds[pass - passes] += clock_ms() - start;
    if (failed) return false;
    if (prints_after(options, pass->name)) {
        text_printf(options->log, "// after %s, for %s\n", pass->name, s->target->name);
        ir_print(options->log, s->kernel);
    }
    if (options->verify) verify_after(s->kernel, pass->name);
    return true;
}

bool run_passes(Run *run) {
    number_grids(run->scheduler.kernel);
    run->simplified_ops = 0;
    for (int i = 0; i < COUNT_OF(passes); i++)
        if (!run_pass(run, &passes[i])) return false;
    return true;
}

void log_pass_times(const Run *run) {
    for (int i = 0; i < COUNT_OF(passes); i++)
        text_printf(run->options->log, "%8.3f ms  %s (%s, %s)\n", run->milliseconds[i], passes[i].name,
                    run->scheduler.kernel->name, run->scheduler.target->name);
}

// ---- One pass alone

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
    Context *cx = kernel->cx;
    Ops grids = number_grids(kernel);
    int count = grids.count;
    Run run = {scheduler_for(kernel, target), options, .attempts = NEW_ARRAY(&cx->arena, Attempt, count + 1)};
    for (int i = 0; i < count; i++) {
        const Attributes *at = &grids.items[i]->at;
        Placement *asked = &run.attempts[i].asked;
        const char *fault = at->placement ? placement_read(&cx->arena, at->placement, asked) : NULL;
        if (fault) diag_error(cx, grids.items[i]->loc, "%s", fault);
        if (fault) return false;
        placement_override(asked, &options->placement);
        run.attempts[i].made = *asked;
    }
    if (run_pass(&run, find_pass(name))) return true;
    for (int i = 0; i < count; i++)
        if (run.attempts[i].miss)
            diag_error(cx, kernel->loc, "the pass '%s' gave up: %s", name, run.attempts[i].why);
    return false;
}
