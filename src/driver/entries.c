// From a kernel to its entries: a fast one for each tiling, whose placements are searched for, and the
// general one, which starts from those of the first.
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
    int reported = cx->diagnostics.count;
    bool built;
    do {
        cx->diagnostics.count = reported;
        run.scheduler = scheduler_for(kernel_clone(cx, kernel), target);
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

// Only the first entry's remarks are kept. The others give up fast paths by design, or would repeat them.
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
    return !ending || (*name != '_' && strncmp(ending, "_fast", strlen("_fast")) != 0 &&
                       strcmp(ending, "_general") != 0);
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

// A kernel that is ready for the passes, as the general entry and as a fast one.
typedef struct Prepared {
    Kernel *general, *fast;
    bool differs;
} Prepared;

static Prepared prepare(const Kernel *kernel, const Target *target) {
    Prepared p = {.general = kernel_clone(kernel->cx, kernel)};
    drop_awaits(p.general, false);
    unstack_batches(p.general);
    simplify(p.general);
    store_additions(p.general);
    expect_thin_sizes(p.general);
    p.fast = kernel_clone(kernel->cx, p.general);
    p.differs = assume_alignment(p.fast, target);
    if (target->loose_vectors) loosen_tensors(p.general, p.fast);
    p.general->cycles = NULL;
    arena_free(&kernel->cx->scratch);
    return p;
}

// Adds a fast entry, and returns its placements; or NULL after errors.
static Placement *add_fast_entry(Kernel *fast, const char *name, const Target *target,
                                 const PipelineOptions *options, Entries *out) {
    Context *cx = fast->cx;
    Decisions *decisions = &out->decisions[out->count];
    double start = clock_ms();
    Placement *asked = place_grids(fast, target, options, decisions);
    if (options->time_passes)
        text_printf(options->log, "%8.3f ms  search (%s, %s)\n", clock_ms() - start, name, target->name);
    if (prints_after(options, "search"))
        VEC_EACH(decision, decisions) log_trials(options->log, decision);
    if (diag_count(cx, DIAG_ERROR)) return NULL;
    VEC_EACH(decision, decisions) report_losses(cx, target, decision);
    if (!(out->items[out->count] = schedule_entry(fast, name, target, options, asked))) return NULL;
    out->count++;
    return asked;
}

// A tiling that cannot honour the hints is left out, since the first serves any launch.
static void add_other_tiling(const Tiled *tiled, int i, const Target *target, const PipelineOptions *options,
                             Entries *out) {
    Context *cx = tiled->items[0]->cx;
    int reported = cx->diagnostics.count;
    const char *name = arena_printf(&cx->arena, "%s_fast%d", tiled->items[0]->name, out->count + 1);
    Kernel *fast = prepare(tiled->in_parts[i] ? tiled->in_parts[i] : tiled->items[i], target).fast;
    out->sources[out->count] = tiled->items[i];
    if (!add_fast_entry(fast, name, target, options, out)) cx->diagnostics.count = reported;
    drop_remarks(cx, reported);
}

bool pipeline_schedule(const Tiled *tiled, const Target *target, const PipelineOptions *options,
                       Entries *out) {
    Kernel *kernel = tiled->items[0];
    Context *cx = kernel->cx;
    Prepared first = prepare(kernel, target);
    bool is_bare = !first.differs && tiled->count == 1 && can_name_entry(kernel->name);
    const char *name = is_bare ? kernel->name : arena_printf(&cx->arena, "%s_fast", kernel->name);
    *out = (Entries){.sources = {kernel}};
    Placement *asked = add_fast_entry(first.fast, name, target, options, out);
    if (!asked) return false;
    for (int i = 1; i < tiled->count; i++) add_other_tiling(tiled, i, target, options, out);
    if (!first.differs || options->aligned_only) return true;
    int reported = cx->diagnostics.count, last = out->count++;
    out->sources[last] = kernel;
    out->decisions[last] = (Decisions){0};
    out->items[last] = schedule_entry(first.general, arena_printf(&cx->arena, "%s_general", kernel->name),
                                      target, options, asked);
    drop_remarks(cx, reported);
    return out->items[last];
}

bool pipeline_elaborate(Context *cx, const Program *program, int kernel, const Target *target, Tiled *out) {
    int reported = cx->diagnostics.count;
    Kernel *probe = elaborate(cx, program, kernel, target, NULL, 0);
    *out = (Tiled){{probe}, .count = 1};
    if (!probe || !probe->free_widths) return probe;
    LongSum sum;
    drop_awaits(probe, true); // Futures must not change the widths, on which results may depend.
    Tilings tilings = choose_tilings(probe, target, &sum);
    arena_free(&cx->scratch);
    out->count = tilings.count;
    for (int i = 0; i < tilings.count; i++) {
        const Tiling *tiling = &tilings.items[i];
        cx->diagnostics.count = reported; // Each elaboration repeats the warnings.
        Kernel *made = out->items[i] =
            elaborate(cx, program, kernel, target, legal_widths(probe, tiling->widths), probe->free_widths);
        if (!made) return false;
        made->is_extra = i;
        made->cycles = tilings.count > 1 ? tiling->cycles : NULL;
        for (int p = 0; tiling->sizes && p < made->params.count; p++)
            made->params.items[p].likely = tiling->sizes[p];
        if (!tiling->narrow_widths) continue;
        cx->diagnostics.count = reported;
        Kernel *narrow = elaborate(cx, program, kernel, target, legal_widths(probe, tiling->narrow_widths),
                                   probe->free_widths);
        if (!narrow) return false;
        drop_awaits(narrow, true);
        drop_awaits(out->in_parts[i] = kernel_clone(cx, made), true);
        cut_sum(out->in_parts[i], narrow, &sum, target->costs->units, tiling->likely_parts);
    }
    return true;
}
