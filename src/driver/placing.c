// Runs the search for each grid of a kernel, on a copy that holds that grid alone.
#include "placing.h"

enum {
    MAX_TRIALS = 48,     // for one grid
    SEARCHED_OPS = 6000, // that the trials of a kernel may build together, counted before they are scheduled
};

typedef struct Bench {
    const Kernel *alone; // the kernel with one grid
    Scheduler whole;     // what is known of the whole kernel
    int most_resident;
} Bench;

static Trial build_trial(void *builder, Placement asked) {
    const Bench *bench = builder;
    Context cx = {0};
    Trial trial = {.attempt = {.asked = asked, .made = asked}};
    Run run = {bench->whole, &(PipelineOptions){.log = NULL}, &trial.attempt, .is_trial = true};
    Kernel *kernel = run.scheduler.kernel = kernel_clone(&cx, bench->alone);
    if (run_passes(&run)) {
        Ops grids = ops_with(kernel, kernel->body, OP_GRID);
        // A streaming grid's replicas count as blocks. They fill at least a producer's and a consumer's
        // warps.
        const Placement *made = &trial.attempt.made;
        bool is_repeated = made->schedule == SCHEDULE_STATIC && !trial.attempt.products && made->warps;
        int resident = bench->most_resident * (is_repeated ? (int)ceil_div(2LL * WARPGROUP, made->warps) : 1);
        if (grids.count)
            trial.forecast = forecast_grid(kernel, bench->whole.target, grids.items[0], resident);
    }
    trial.refused = diag_count(&cx, DIAG_ERROR);
    if (trial.attempt.why)
        trial.attempt.why = arena_printf(&bench->whole.kernel->cx->arena, "%s", trial.attempt.why);
    context_free(&cx);
    return trial;
}

static void clone_with_grid(Builder *b, const Region *region, const Op *grid, Map *map) {
    for (const Op *op = region->first; op != region->last; op = op->next) {
        if (op == grid || (op->code != OP_GRID && !contains(op, OP_GRID))) {
            clone_op(b, op, map);
        } else if (op->code != OP_GRID) { // The grid is tried as on the first trip of a loop around it.
            for (int i = 0; op->code == OP_FOR && i <= op->results.count; i++)
                map_value(b->kernel, map, argument(op->regions[0], i),
                          i ? mapped(map, operand(op, i)) : build_int(b, operand(op, 0)->type.element, 0));
            for (int r = 0; r < op_table[op->code].regions; r++)
                clone_with_grid(b, op->regions[r], grid, map);
            for (int i = 0; i < op->results.count; i++)
                map_value(b->kernel, map, result(op, i),
                          mapped(map, operand(op->regions[0]->last, i + (op->code == OP_FOR))));
        }
    }
}

static Kernel *with_only(Context *cx, const Kernel *kernel, const Op *grid) {
    Kernel *copy = kernel_new(cx, kernel->name, kernel->loc);
    VEC_EACH(param, &kernel->params) VEC_PUSH(&cx->arena, &copy->params, *param);
    Builder b = builder_before(copy, copy->body->last);
    clone_with_grid(&b, kernel->body, grid, &(Map){0});
    remove_dead_code(copy);
    return copy;
}

void decide(Placer *p, int grid, Placement fixed, int most_warps, int budget) {
    Context cx = {0};
    Memo orders = {0};
    Bench bench = {with_only(&cx, p->whole.kernel, p->grids.items[grid]), p->whole, p->most_resident};
    bench.whole.orders = &orders;
    p->decisions[grid] = (Decision){.loc = p->grids.items[grid]->loc};
    search_placements(
        &(Search){p->whole.kernel->cx, p->whole.target, build_trial, &bench, fixed, most_warps, budget},
        &p->decisions[grid]);
    arena_free(&orders.arena);
    context_free(&cx);
}

Placement *place_grids(Kernel *kernel, const Target *target, const PipelineOptions *options,
                       Decisions *decisions) {
    Context *cx = kernel->cx;
    Placer p = {scheduler_for(kernel, target), .grids = ops_with(kernel, kernel->body, OP_GRID)};
    int count = p.grids.count, ops = 1;
    p.decisions = NEW_ARRAY(&cx->arena, Decision, count + 1);
    EACH_OP_DEEP(op, kernel->body) ops++;
    p.budget = options->no_search ? 0 : (int)min_of(SEARCHED_OPS / ops, MAX_TRIALS);
    Placement fixed = options->placement, hinted = shared_hints(kernel, target);
    placement_override(&fixed, &hinted);
    if (count == 1) decide(&p, 0, fixed, 0, p.budget);
    if (count > 1) decide_together(&p, fixed);
    Placement *asked = NEW_ARRAY(&cx->arena, Placement, count + 1);
    for (int i = 0; i < count; i++) {
        asked[i] = chosen(&p, i)->attempt.asked;
        if (count > 1) asked[i].cluster = (int)max_of(chosen(&p, i)->attempt.made.cluster, 1);
    }
    *decisions = (Decisions){p.decisions, count, count};
    return asked;
}
