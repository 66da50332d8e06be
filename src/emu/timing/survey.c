// Runs the three passes. See survey.h.
#include "findings.h"

#include <math.h>

// Budgets, in instructions of a slice or work that takes as long, and in the nodes of a record.
static const double traffic_budget = 12e6, count_budget = 10e6, record_budget = 4e6;
// What passes that turn out outdated may cost, before slices take the stores that are likely to steer.
static const double restart_budget = 1e6;
// Blocks that wait for each other are all recorded if they have no more nodes than this.
static const double small_launch_nodes = 6e6;

// ---- Counting

static Status follow_traffic(Surveyor *surveyor, Findings *found) {
    Pass *pass = &found->traffic;
    open_pass(pass, surveyor, PASS_TRAFFIC);
    pass->cluster_count = surveyor->survey->clusters;
    bool has_budget = !found->is_whole && !pass->own.communicates;
    pass->budget = has_budget ? traffic_budget * pass->graph->figures->effort : INFINITY;
    pass->record_budget = INFINITY;
    if (pass->cluster_count == found->plan.count) pass->weights = found->plan.weights;
    return run_pass(pass);
}

static Status count_work(Surveyor *surveyor, Findings *found) {
    Arena *arena = surveyor->arena;
    Plan *plan = &found->plan;
    Pass *pass = &found->count;
    if (!found->traffic.is_cut && found->traffic.weights) {
        *pass = found->traffic;
        return STATUS_OK;
    }
    open_pass(pass, surveyor, PASS_COUNT);
    pass->record_budget = pass->budget = INFINITY;
    if (pass->own.communicates) {
        pass->cluster_count = surveyor->survey->clusters;
        pass->weights = pass->cluster_count == plan->count ? plan->weights : NULL;
        for (int i = 0; i < plan->count; i++) plan->weights[i] = 1;
        return run_pass(pass);
    }
    int64_t *clusters = NEW_ARRAY(arena, int64_t, plan->count), step = golden_step(plan->count);
    for (int i = 0; i < plan->count; i++) clusters[i] = plan->stand_ins[i * step % plan->count];
    pass->clusters = clusters;
    pass->cluster_count = plan->count;
    pass->places = 1;
    pass->budget = count_budget * pass->graph->figures->effort;
    pass->weights = NEW_ARRAY(arena, double, plan->count);
    Status status = run_pass(pass);
    bool *is_counted = NEW_ARRAY(arena, bool, plan->count);
    for (int i = 0; i < pass->started; i++) {
        is_counted[i * step % plan->count] = true;
        plan->weights[i * step % plan->count] = pass->weights[i];
    }
    copy_nearest_counted(plan, is_counted);
    return status;
}

// The counted clusters stand for all of them, by weight.
static void sum_work(Surveyor *surveyor, Findings *found) {
    Survey *survey = surveyor->survey;
    const Pass *pass = &found->count;
    double counted = 0, planned = 0;
    for (int i = 0; i < surveyor->flow->blocks.count; i++)
        counted += pass->visits[i] * survey->graph->schedules[i].weight;
    for (int i = 0; i < found->plan.count; i++) planned += found->plan.weights[i];
    double scale = pass->started == survey->clusters
                       ? 1
                       : planned * (double)survey->clusters / found->plan.count / counted;
    survey->flops = scale * pass->flops;
    survey->peak_flops = scale * pass->peak_flops;
    survey->matrix_cycles = scale * pass->matrix_cycles;
    survey->nodes = survey->instructions = 0;
    survey->total_weight = scale * counted;
    found->visits = NEW_ARRAY(surveyor->arena, double, surveyor->flow->blocks.count);
    for (int i = 0; i < surveyor->flow->blocks.count; i++) {
        const Schedule *schedule = &survey->graph->schedules[i];
        double visits = found->visits[i] = scale * pass->visits[i];
        survey->instructions += visits * schedule->instructions;
        survey->nodes += visits * (1 + schedule->nodes.count + schedule->notes);
        survey->flops += visits * schedule->flops;
        survey->peak_flops += visits * schedule->peak_flops;
        survey->matrix_cycles += visits * schedule->matrix_cycles;
    }
}

// ---- Recording

static bool is_small(const Survey *survey) {
    return survey->nodes && survey->nodes <= small_launch_nodes * survey->graph->figures->effort;
}

static double weigh_records(Surveyor *surveyor, double *visits) {
    Survey *survey = surveyor->survey;
    double weight = 0;
    VEC_EACH(record, &survey->records) {
        for (Trace *trace = *record; trace < *record + survey->cluster_blocks * survey->block_warps;
             trace++) {
            // The last visit of a warp that was cut off may lack notes.
            if (!trace->is_whole && trace->visits.count) trace->visits.count--;
            VEC_EACH(block, &trace->visits) {
                weight += survey->graph->schedules[*block].weight;
                visits[*block]++;
            }
        }
    }
    return weight;
}

// Blocks that communicate must all run, even those that the record leaves out.
static Status record_unit(Surveyor *surveyor, Findings *found) {
    Survey *survey = surveyor->survey;
    const Plan *plan = &found->plan;
    Pass *pass = &found->record;
    open_pass(pass, surveyor, PASS_RECORD);
    bool is_whole = found->is_whole || (pass->own.communicates && is_small(survey));
    survey->records.count = survey->barrier_count = survey->flag_count = 0;
    survey->groups = is_whole ? plan->groups : 1;
    survey->places = plan->places;
    pass->cluster_count = survey->clusters;
    pass->budget = INFINITY;
    pass->record_budget = is_whole ? INFINITY : record_budget * pass->graph->figures->effort;
    if (pass->own.communicates && !is_whole) {
        pass->groups = plan->groups;
        pass->group = plan->busiest;
    } else if (!is_whole) {
        int64_t *clusters = NEW_ARRAY(surveyor->arena, int64_t, plan->count);
        pass->cluster_count = 0;
        for (int i = 0; i < plan->count; i++)
            if (plan->group_of[i] == plan->busiest) clusters[pass->cluster_count++] = plan->stand_ins[i];
        pass->clusters = clusters;
        pass->places = plan->places;
    }
    return run_pass(pass);
}

static void sum_record(Surveyor *surveyor, Findings *found) {
    Survey *survey = surveyor->survey;
    const Plan *plan = &found->plan;
    const Pass *pass = &found->record;
    bool is_whole = survey->records.count == survey->clusters && !pass->is_cut;
    survey->is_cut = pass->is_cut;
    survey->weight = survey->recorded_weight = weigh_records(surveyor, pass->recorded_visits);
    if (survey->is_cut)
        survey->weight = fmax(survey->weight, survey->total_weight * busiest_share(plan));
    else if (pass->clusters)
        survey->weight *= (double)survey->clusters / plan->count;
    survey->is_sampled = found->traffic.is_cut || !is_whole;
    find_activity(survey, plan, survey->groups > 1 || survey->is_cut || pass->own.communicates);
}

// ---- The whole

static void size_up(Survey *survey, const Kernel *kernel, const LaunchShape *shape) {
    const Figures *figures = survey->graph->figures;
    survey->block_threads = (int)(shape->block[0] * shape->block[1] * shape->block[2]);
    survey->block_warps = (int)ceil_div(survey->block_threads, kernel->gpu->lanes);
    survey->cluster_blocks = (int)(shape->cluster[0] * shape->cluster[1] * shape->cluster[2]);
    survey->clusters = (int64_t)shape->grid[0] * shape->grid[1] * shape->grid[2] / survey->cluster_blocks;
    survey->room = emu_blocks_per_unit(kernel, survey->block_threads, shape->dynamic_bytes);
    double shared =
        figures->l1_is_shared * survey->room * (kernel->shared_bytes + (double)shape->dynamic_bytes);
    survey->l1_bytes = fmax(figures->l1_kib * 1024 - shared, 0);
}

// Each time that a pass finds its slice outdated, it starts again with more stores.
static Status run_until_current(Status (*run)(Surveyor *, Findings *), Surveyor *surveyor, Findings *found,
                                const Pass *pass) {
    for (;;) {
        Status status = run(surveyor, found);
        if (status || !pass->is_outdated) return status;
        surveyor->wasted += pass->spent + (double)pass->launch.stats.instructions;
        surveyor->keeps_near_stores = surveyor->wasted > restart_budget;
    }
}

Status survey_launch(Arena *arena, Survey *survey, const LaunchShape *shape, const void *params,
                     bool is_whole) {
    const Flow *flow = &survey->graph->flow;
    size_up(survey, flow->kernel, shape);
    Surveyor surveyor = {.arena = arena,
                         .survey = survey,
                         .flow = flow,
                         .shape = shape,
                         .params = params,
                         .reads_shared = NEW_ARRAY(arena, bool, flow->kernel->code.count),
                         .hulls = NEW_ARRAY(arena, Hull, flow->kernel->code.count)};
    Findings *found = NEW(arena, Findings);
    found->plan = new_plan(&surveyor);
    found->is_whole = is_whole;
    Status status = run_until_current(follow_traffic, &surveyor, found, &found->traffic);
    if (status || (status = run_until_current(count_work, &surveyor, found, &found->count))) return status;
    sum_work(&surveyor, found);
    deal_clusters(arena, &found->plan);
    if ((status = run_until_current(record_unit, &surveyor, found, &found->record))) return status;
    sum_record(&surveyor, found);
    extend_traffic(&surveyor, found);
    return STATUS_OK;
}
