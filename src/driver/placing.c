// Runs the search for each grid of a kernel, on a copy that holds that grid alone. The grids share one
// launch, so the slowest chooses first, and the others take its cluster size and its number of blocks on an
// SM.
#include "passes.h"

#include <limits.h>
#include <math.h>

enum {
    MAX_TRIALS = 48,     // for one grid
    SEARCHED_OPS = 6000, // that the trials of a kernel may build together, counted before they are scheduled
};

typedef struct Bench {
    const Kernel *alone; // the kernel with one grid
    Scheduler whole;     // what is known of the whole kernel
} Bench;

static Trial build_trial(void *builder, Placement asked) {
    const Bench *bench = builder;
    Context cx = {0};
    Trial trial = {.attempt = {.asked = asked, .made = asked}};
    Run run = {bench->whole, &(PipelineOptions){.log = NULL}, &trial.attempt, .is_trial = true};
    Kernel *kernel = run.scheduler.kernel = kernel_clone(&cx, bench->alone);
    if (run_passes(&run)) {
        Ops grids = ops_with(kernel, kernel->body, OP_GRID);
        if (grids.count) trial.forecast = forecast_grid(kernel, bench->whole.target, grids.items[0]);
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

typedef struct Placer {
    Scheduler whole;
    Ops grids;
    Decision *decisions;
    int budget; // of trials for each grid
} Placer;

static const Trial *chosen(const Placer *p, int grid) {
    return &p->decisions[grid].trials.items[p->decisions[grid].chosen];
}

static void decide(Placer *p, int grid, Placement fixed, int most_warps, int budget) {
    Context cx = {0};
    Memo orders = {0};
    Bench bench = {with_only(&cx, p->whole.kernel, p->grids.items[grid]), p->whole};
    bench.whole.orders = &orders;
    p->decisions[grid] = (Decision){.loc = p->grids.items[grid]->loc};
    search_placements(
        &(Search){p->whole.kernel->cx, p->whole.target, build_trial, &bench, fixed, most_warps, budget},
        &p->decisions[grid]);
    arena_free(&orders.arena);
    context_free(&cx);
}

static bool goes_before(const Trial *a, const Trial *b) {
    if (!a->attempt.products != !b->attempt.products) return a->attempt.products;
    return a->forecast.cycles > b->forecast.cycles;
}

// The block that products need is larger than a streaming grid's role, which is repeated to fill it. One
// warpgroup divides any block, if the registers that each thread then gets are ample; the general entry needs
// more.
static void fit_role_to_block(Placer *p, int grid, Placement fixed, int block_warps) {
    const Target *target = p->whole.target;
    const Attempt *attempt = &chosen(p, grid)->attempt;
    if (attempt->products || attempt->made.schedule != SCHEDULE_STATIC || fixed.warps ||
        block_warps % attempt->made.warps == 0 || attempt->made.warps < WARPGROUP)
        return;
    Decision wide = p->decisions[grid];
    fixed.warps = WARPGROUP;
    decide(p, grid, fixed, WARPGROUP, 0);
    const Trial *narrow = chosen(p, grid);
    int room = target->register_file / (block_warps * fixed.blocks * target->warp_size);
    if (narrow->attempt.miss || narrow->refused || 4 * narrow->forecast.registers > 3 * room)
        p->decisions[grid] = wide;
}

// A leader that shares no loads runs as well in clusters, so it leaves their size to a grid of some weight
// that does.
static int cluster_of_others(const Placer *p, int leader) {
    static const double least_weight = 0.25;
    int cluster = 0;
    for (int i = 0; i < p->grids.count && chosen(p, leader)->attempt.made.cluster <= 1; i++)
        if (chosen(p, i)->forecast.cycles >= least_weight * chosen(p, leader)->forecast.cycles)
            cluster = (int)max_of(cluster, chosen(p, i)->attempt.made.cluster);
    return cluster > 1 ? cluster : 0;
}

// The time of all grids at their usual placements for that many warps, or infinity once it passes `limit`.
static double cycles_with_warps(Placer *p, Placement fixed, int warps, double limit) {
    static const double likely_trips = 8; // of a loop around grids
    double cycles = 0;
    fixed.warps = warps;
    for (int i = 0; i < p->grids.count && cycles < limit; i++) {
        Decision own = p->decisions[i];
        if (chosen(p, i)->attempt.made.warps != warps) decide(p, i, fixed, 0, 0);
        const Trial *trial = chosen(p, i);
        bool fits = !trial->refused && !trial->attempt.miss && trial->attempt.made.warps == warps;
        cycles += fits ? trial->forecast.cycles * (enclosing(p->grids.items[i], OP_FOR) ? likely_trips : 1)
                       : INFINITY;
        p->decisions[i] = own;
    }
    return cycles < limit ? cycles : INFINITY;
}

// Where one barrier serves the whole block, all grids have the same warps. Fewer than the most that any asks
// for must be clearly better.
static int common_warps(Placer *p, Placement fixed) {
    static const double clear_gain = 0.9;
    int most = 1, least = INT_MAX;
    for (int i = 0; i < p->grids.count; i++) {
        most = (int)max_of(most, chosen(p, i)->attempt.made.warps);
        least = (int)min_of(least, max_of(chosen(p, i)->attempt.made.warps, 1));
    }
    if (most == least || !p->budget) return most;
    double best = cycles_with_warps(p, fixed, most, INFINITY);
    for (; most % 2 == 0 && most / 2 >= least; most /= 2)
        if ((best = cycles_with_warps(p, fixed, most / 2, clear_gain * best)) == INFINITY) break;
    return most;
}

static void decide_together(Placer *p, Placement fixed) {
    bool share_warps = p->whole.target->named_barriers == 1;
    int leader = 0;
    if (p->whole.multiplying_grids > 1) fixed.blocks = 1;
    for (int i = 0; i < p->grids.count; i++) {
        decide(p, i, fixed, 0, 0);
        if (goes_before(chosen(p, i), chosen(p, leader))) leader = i;
    }
    if (!fixed.cluster) fixed.cluster = cluster_of_others(p, leader);
    decide(p, leader, fixed, 0, p->budget);
    if (share_warps && !fixed.warps) {
        fixed.warps = common_warps(p, fixed);
        if (fixed.warps != chosen(p, leader)->attempt.made.warps) decide(p, leader, fixed, 0, p->budget);
    }
    Placement first = chosen(p, leader)->attempt.made;
    fixed.cluster = (int)max_of(first.cluster, 1);
    fixed.blocks = (int)max_of(first.blocks, 1);
    if (share_warps) fixed.warps = first.warps;
    for (int i = 0; i < p->grids.count; i++) {
        if (i == leader) continue;
        decide(p, i, fixed, first.warps, p->budget);
        if (first.schedule != SCHEDULE_SPATIAL || !p->whole.multiplying_grids) continue;
        int consumers = first.consumers > CONSUMERS_ONE ? MAX_CONSUMERS : 1;
        fit_role_to_block(p, i, fixed, WARPGROUP + consumers * (int)round_up(first.warps, WARPGROUP));
    }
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
