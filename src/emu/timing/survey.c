// Runs the three passes, and extends what they saw to the whole launch. See survey.h.
#include "pass.h"

#include <math.h>
#include <stdlib.h>

// Budgets, in instructions of a slice or work that takes as long, and in the nodes of a record.
static const double traffic_budget = 12e6, count_budget = 10e6, record_budget = 4e6;
static const double restart_budget = 1e6;
// Blocks that wait for each other are all recorded if they have no more nodes than this.
static const double small_launch_nodes = 6e6;
// A larger grid is planned as this many evenly spaced clusters, each of which stands for several.
enum { MOST_PLANNED = 1 << 20 };

// Who does what: the clusters, handed to the groups of units as their places fall free.
typedef struct Plan {
    int count, groups, places;
    double *weights;    // [planned cluster]
    int64_t *stand_ins; // the counted cluster that each is taken to be like
    int *group_of;
    double *loads; // [group]
    int busiest;
} Plan;

typedef struct Findings {
    Pass traffic, count, record;
    Plan plan;
    bool is_whole;
    double *visits; // [block]: of the whole launch
} Findings;

static int resident_clusters(const Surveyor *surveyor) {
    return (int)min_of(emu_resident_clusters(surveyor->flow->kernel, surveyor->shape),
                       surveyor->survey->clusters);
}

static int64_t cluster_of_planned(const Survey *survey, const Plan *plan, int64_t planned) {
    return (int64_t)((double)planned * (double)survey->clusters / plan->count);
}

// ---- Counting

static Status follow_traffic(Surveyor *surveyor, Findings *found) {
    Pass *pass = &found->traffic;
    open_pass(pass, surveyor, PASS_TRAFFIC);
    pass->cluster_count = surveyor->survey->clusters;
    pass->budget = found->is_whole ? INFINITY : traffic_budget * pass->graph->figures->effort;
    pass->record_budget = INFINITY;
    if (pass->cluster_count == found->plan.count) pass->weights = found->plan.weights;
    return run_pass(pass);
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

// Steps of the golden ratio spread any number of samples evenly, and keep out of step with the grid's rows.
static int64_t golden_step(int count) {
    int64_t step = (int64_t)(0.6180339887 * count);
    while (common_divisor(count, step) != 1) step++;
    return step;
}

static void copy_nearest_counted(Plan *plan, const bool *is_counted) {
    for (int left = 0, right = 1; left < plan->count; left = right++) {
        while (right < plan->count && !is_counted[right]) right++;
        for (int i = left + 1; i < right; i++) {
            int nearest = right == plan->count || i - left <= right - i ? left : right;
            plan->weights[i] = plan->weights[nearest];
            plan->stand_ins[i] = plan->stand_ins[nearest];
        }
    }
}

static Status count_work(Surveyor *surveyor, Findings *found) {
    Arena *arena = surveyor->arena;
    Plan *plan = &found->plan;
    Pass *pass = &found->count;
    for (int i = 0; i < plan->count; i++) plan->stand_ins[i] = cluster_of_planned(surveyor->survey, plan, i);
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

// ---- Planning

typedef struct Opening {
    double time;
    int place;
} Opening;

static bool opens_before(Opening a, Opening b) {
    return a.time < b.time || (a.time == b.time && a.place < b.place);
}

static void deal_clusters(Arena *arena, Plan *plan) {
    int count = plan->groups * plan->places;
    Opening *heap = NEW_ARRAY(arena, Opening, count);
    for (int i = 0; i < count; i++) heap[i].place = i;
    plan->loads = NEW_ARRAY(arena, double, plan->groups);
    for (int i = 0; i < plan->count; i++) {
        Opening taken = {heap[0].time + plan->weights[i], heap[0].place};
        plan->loads[plan->group_of[i] = taken.place % plan->groups] += plan->weights[i];
        int at = 0;
        for (int child; (child = 2 * at + 1) < count; at = child) {
            child += child + 1 < count && opens_before(heap[child + 1], heap[child]);
            if (!opens_before(heap[child], taken)) break;
            heap[at] = heap[child];
        }
        heap[at] = taken;
    }
    plan->busiest = 0;
    for (int i = 0; i < plan->groups; i++)
        if (plan->loads[i] > plan->loads[plan->busiest]) plan->busiest = i;
}

static void find_activity(Survey *survey, const Plan *plan, bool is_even) {
    double busy = 0, most = plan->loads[plan->busiest];
    for (int i = 0; i < plan->groups; i++) busy += plan->loads[i] / most;
    survey->busy_units = busy * survey->cluster_blocks / survey->graph->figures->units;
    for (int step = 0; step < ACTIVITY_STEPS; step++) {
        double active = 0;
        for (int i = 0; i < plan->groups; i++)
            active += fmin(fmax(plan->loads[i] / most * ACTIVITY_STEPS - step, 0), 1);
        survey->activity[step] = is_even ? 1 : active / busy;
    }
}

static double busiest_share(const Plan *plan) {
    double all = 0;
    for (int i = 0; i < plan->groups; i++) all += plan->loads[i];
    return plan->loads[plan->busiest] / all;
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

// Blocks that communicate must all run. Then the record is a count too.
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
        if (pass->cluster_count == plan->count) pass->weights = plan->weights;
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
    bool is_whole = survey->records.count == survey->clusters && !pass->is_cut && !pass->is_record_cut;
    survey->is_cut = pass->is_cut || pass->is_record_cut;
    survey->weight = survey->recorded_weight = weigh_records(surveyor, pass->recorded_visits);
    if (survey->is_cut)
        survey->weight = fmax(survey->weight, survey->total_weight * busiest_share(plan));
    else if (pass->clusters)
        survey->weight *= (double)survey->clusters / plan->count;
    survey->is_sampled = found->traffic.is_cut || !is_whole;
    find_activity(survey, plan, survey->groups > 1 || survey->is_cut || pass->own.communicates);
}

// ---- Traffic

static double ratio(double part, double whole, double otherwise) {
    return whole ? part / whole : otherwise;
}

// What the traffic pass has not reached, the record speaks for, as data that no cache holds.
static void extend_usage(const Surveyor *surveyor, const Findings *found, int pc) {
    Survey *survey = surveyor->survey;
    int block = surveyor->flow->block_of[pc], outer = survey->graph->figures->last_mib != 0;
    const Usage *recorded = &found->record.usages[pc], *seen = &found->traffic.usages[pc];
    double scale = ratio(found->visits[block], found->traffic.visits[block], 0);
    double recorded_scale = ratio(found->visits[block], found->record.recorded_visits[block], 0);
    survey->shared_wavefronts += recorded_scale * recorded->wavefronts;
    survey->shared_conflicts += recorded_scale * recorded->conflicts;
    bool is_seen = seen->sectors > 0;
    if (!is_seen) seen = recorded, scale = recorded_scale;
    if (!seen->sectors) return;
    Traffic *traffic = &survey->traffic[pc];
    const Hull *hull = &surveyor->hulls[pc];
    *traffic = (Traffic){.bytes = scale * seen->bytes,
                         .sectors = scale * seen->sectors,
                         .first_sectors = scale * (is_seen ? seen->first_sectors : seen->sectors),
                         .operations = scale * seen->operations,
                         .lines = fmax((double)(hull->end - hull->begin) / LINE_BYTES, 1),
                         .region = seen->region,
                         .writes = seen->writes};
    traffic->l2_sectors = traffic->sectors * ratio(recorded->l2_sectors, recorded->sectors, 1);
    traffic->memory_sectors = traffic->sectors * ratio(seen->evicted[outer], seen->sampled, 0);
    traffic->last_sectors = outer ? traffic->sectors * ratio(seen->missed[0], seen->sampled, 1) : 0;
    for (int level = 0; level < 2; level++)
        traffic->late[level] = ratio(seen->late[min_of(level, outer)], seen->sampled,
                                     fmin(traffic->first_sectors / traffic->sectors, 1));
    double own = found->record.recorded_visits[block] * ratio(survey->weight, survey->recorded_weight, 1);
    traffic->crowd = survey->groups > 1 ? 1 : fmax(ratio(found->visits[block], own, 1), 1);
    // A poll's visits are mostly turns of its spin, which the record leaves out.
    if (surveyor->flow->actions[pc].kind == ACT_LOAD && surveyor->flow->code[pc].scope)
        traffic->crowd = fmin(traffic->crowd, found->plan.groups);
}

// What is extended from a part cannot pass its allocation's size. An update both reads and writes.
static double share_that_fits(const Surveyor *surveyor, const Findings *found, const int *accesses, int count,
                              const Traffic *traffic) {
    double extended = 0, seen = 0, size = (double)traffic->region->bytes / SECTOR_BYTES;
    bool updates = false;
    for (const int *pc = accesses; pc < accesses + count; pc++) {
        const Traffic *other = &surveyor->survey->traffic[*pc];
        if (other->region != traffic->region || other->writes != traffic->writes) continue;
        extended += other->first_sectors;
        seen += found->traffic.usages[*pc].first_sectors;
        updates |= other->operations > 0;
    }
    // An instruction that has seen more than that has reached other allocations too.
    size *= 1 + updates;
    return seen > ceil(size) + 1 ? 1 : fmin(ratio(size, extended, 1), 1);
}

static void extend_traffic(Surveyor *surveyor, const Findings *found) {
    Survey *survey = surveyor->survey;
    const Figures *figures = survey->graph->figures;
    int count = surveyor->flow->kernel->code.count;
    VEC(int) accesses = {0};
    survey->traffic = NEW_ARRAY(surveyor->arena, Traffic, count);
    for (int pc = 0; pc < count; pc++) {
        extend_usage(surveyor, found, pc);
        if (survey->traffic[pc].sectors) VEC_PUSH(surveyor->arena, &accesses, pc);
    }
    double *shares = NEW_ARRAY(surveyor->arena, double, count);
    VEC_EACH(pc, &accesses) {
        shares[*pc] = share_that_fits(surveyor, found, accesses.items, accesses.count, &survey->traffic[*pc]);
        survey->unique_bytes += shares[*pc] * survey->traffic[*pc].first_sectors * SECTOR_BYTES;
    }
    // If the data outgrows the cache, what was new in the sample is fetched again in the rest.
    bool fits = survey->unique_bytes <= fmax(figures->l2_mib, figures->last_mib) * MIB;
    survey->is_warm = fits && figures->warm;
    VEC_EACH(pc, &accesses) {
        Traffic *traffic = &survey->traffic[*pc];
        double share = survey->is_warm ? 0 : fits || !found->traffic.usages[*pc].sectors ? shares[*pc] : 1;
        traffic->memory_sectors = traffic->memory_sectors * !survey->is_warm + share * traffic->first_sectors;
        traffic->late[1] *= share;
        if (!figures->last_mib) traffic->late[0] = traffic->late[1];
        if (figures->last_mib) traffic->last_sectors = fmax(traffic->last_sectors, traffic->memory_sectors);
    }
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

static Plan new_plan(const Surveyor *surveyor) {
    const Survey *survey = surveyor->survey;
    Plan plan = {.count = (int)min_of(survey->clusters, MOST_PLANNED),
                 .groups = (int)max_of((int)survey->graph->figures->units / survey->cluster_blocks, 1)};
    plan.places = (int)min_of(survey->room, ceil_div(survey->clusters, plan.groups));
    if (survey->clusters == resident_clusters(surveyor))
        plan.places = (int)ceil_div(survey->clusters, plan.groups);
    plan.weights = NEW_ARRAY(surveyor->arena, double, plan.count);
    plan.stand_ins = NEW_ARRAY(surveyor->arena, int64_t, plan.count);
    plan.group_of = NEW_ARRAY(surveyor->arena, int, plan.count);
    return plan;
}

// Each time that a pass finds its slice outdated, it starts again with more stores. If that gets costly, it
// takes all that might steer.
static Status run_until_current(Status (*run)(Surveyor *, Findings *), Surveyor *surveyor, Findings *found,
                                const Pass *pass) {
    for (;;) {
        Status status = run(surveyor, found);
        if (status || !pass->is_outdated) return status;
        surveyor->wasted += pass->spent + (double)pass->launch.stats.instructions;
        surveyor->keeps_plain_stores = surveyor->wasted > restart_budget;
    }
}

// Where every block must run to the end, the first unit is recorded on the way. It is mostly the busiest.
static Status count_and_record(Surveyor *surveyor, Findings *found) {
    Plan *plan = &found->plan;
    bool does_both =
        found->traffic.own.communicates && found->traffic.is_cut && plan->count == surveyor->survey->clusters;
    Status status = does_both ? run_until_current(record_unit, surveyor, found, &found->record)
                              : run_until_current(count_work, surveyor, found, &found->count);
    if (status) return status;
    if (does_both) found->count = found->record;
    sum_work(surveyor, found);
    deal_clusters(surveyor->arena, plan);
    if (does_both && !is_small(surveyor->survey) && plan->loads[0] >= 0.9 * plan->loads[plan->busiest])
        return STATUS_OK;
    return run_until_current(record_unit, surveyor, found, &found->record);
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
    if (status || (status = count_and_record(&surveyor, found))) return status;
    sum_record(&surveyor, found);
    extend_traffic(&surveyor, found);
    return STATUS_OK;
}
