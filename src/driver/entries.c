// From a kernel to its entries: the fast one, whose placements are searched for, and the general one, which
// starts from the same.
#include "passes.h"

#include "heddle/system.h"

#include <string.h>

// Moves each grid that missed to a more modest placement, and returns false if one has none left. `lost`
// receives the remarks.
static bool retreat_all(const Run *run, const Ops *grids, Placement *asked, Context *lost) {
    bool any = false;
    for (int i = 0; i < grids->count; i++) {
        const Attempt *attempt = &run->attempts[i];
        if (!attempt->miss) continue;
        if (!retreat(run->scheduler.target, attempt, &asked[i])) {
            report_failure(run->scheduler.kernel->cx, grids->items[i]->loc, attempt);
            return false;
        }
        report_retreat(lost, grids->items[i]->loc, attempt, &asked[i]);
        any = true;
    }
    return any;
}

// A grid that fitted alone may not fit beside the others, or in the general entry. It then retreats, and the
// entry is built again.
static Kernel *schedule_entry(Kernel *kernel, const char *name, const Target *target,
                              const PipelineOptions *options, Placement *asked) {
    Context *cx = kernel->cx, lost = {0};
    Ops grids = {0};
    EACH_OP_DEEP(op, kernel->body)
        if (op->code == OP_GRID) VEC_PUSH(&cx->arena, &grids, op);
    Run run = {.options = options,
               .attempts = NEW_ARRAY(&cx->arena, Attempt, grids.count + 1),
               .milliseconds = (double[MAX_PASSES]){0}};
    int reported = cx->diagnostics.count, multiplying = count_multiplying_grids(kernel);
    bool built;
    do {
        cx->diagnostics.count = reported;
        run.scheduler = (Scheduler){kernel_clone(cx, kernel), target, .grid_count = grids.count,
                                    .multiplying_grids = multiplying};
        run.scheduler.kernel->name = name;
        for (int i = 0; i < grids.count; i++)
            run.attempts[i] = (Attempt){.asked = asked[i], .made = asked[i]};
        built = run_passes(&run);
    } while (!built && !diag_count(cx, DIAG_ERROR) && retreat_all(&run, &grids, asked, &lost));
    diag_copy(cx, &lost);
    context_free(&lost);
    if (options->time_passes) log_pass_times(&run);
    return built ? run.scheduler.kernel : NULL;
}

// Drops the general entry's remarks, since it gives up fast paths by design.
static void drop_remarks(Context *cx, int first) {
    int kept = first;
    for (int i = first; i < cx->diagnostics.count; i++)
        if (cx->diagnostics.items[i].kind != DIAG_REMARK && cx->diagnostics.items[i].kind != DIAG_ASIDE)
            cx->diagnostics.items[kept++] = cx->diagnostics.items[i];
    cx->diagnostics.count = kept;
}

// Whether a kernel's only entry can take its name: no assembler reserves it, and no other entry could have
// it.
static bool can_name_entry(const char *name) {
    static const char *const reserved[] = {"A7", "WARP_SZ", "function_name", "inlined_at", "vprintf"};
    for (int i = 0; i < COUNT_OF(reserved); i++)
        if (!strcmp(name, reserved[i])) return false;
    const char *ending = strrchr(name, '_');
    return !ending || (*name != '_' && strcmp(ending, "_fast") != 0 && strcmp(ending, "_general") != 0);
}

static void log_trials(Text *log, const Decision *decision) {
    VEC_EACH(trial, &decision->trials) {
        const Forecast *forecast = &trial->forecast;
        text_printf(log, "// line %d%s %s: %.4g cycles, %d of %d registers, %d resident%s%s\n",
                    decision->loc.line,
                    trial - decision->trials.items == decision->chosen ? ", chosen," : ",",
                    placement_text(log->arena, &trial->attempt.made, NULL), forecast->cycles,
                    forecast->registers, forecast->room, forecast->resident, trial->attempt.miss ? "; " : "",
                    trial->attempt.miss ? trial->attempt.why : "");
    }
}

bool pipeline_schedule(const Kernel *kernel, const Target *target, const PipelineOptions *options,
                       Entries *out) {
    Context *cx = kernel->cx;
    Kernel *general = kernel_clone(cx, kernel);
    drop_awaits(general);
    simplify(general);
    store_additions(general);
    Kernel *fast = kernel_clone(cx, general);
    bool differs = assume_alignment(fast, target);
    if (target->loose_vectors) loosen_tensors(general, fast);
    arena_free(&cx->scratch);
    bool is_bare = !differs && can_name_entry(kernel->name);
    const char *name = is_bare ? kernel->name : arena_printf(&cx->arena, "%s_fast", kernel->name);
    double start = clock_ms();
    *out = (Entries){.count = 1};
    Placement *asked = place_grids(fast, target, options, &out->decisions);
    if (options->time_passes)
        text_printf(options->log, "%8.3f ms  search (%s, %s)\n", clock_ms() - start, name, target->name);
    if (prints_after(options, "search"))
        VEC_EACH(decision, &out->decisions) log_trials(options->log, decision);
    if (diag_count(cx, DIAG_ERROR)) return false;
    VEC_EACH(decision, &out->decisions) report_losses(cx, target, decision);
    out->items[0] = schedule_entry(fast, name, target, options, asked);
    if (!out->items[0] || !differs || options->aligned_only) return out->items[0];
    int reported = cx->diagnostics.count;
    out->items[out->count++] =
        schedule_entry(general, arena_printf(&cx->arena, "%s_general", kernel->name), target, options, asked);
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
