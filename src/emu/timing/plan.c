// Hands a launch's clusters to the units, as the GPU would, to find the busiest.
#include "findings.h"

#include <math.h>

// A larger grid is planned as this many evenly spaced clusters, each of which stands for several.
enum { MOST_PLANNED = 1 << 20 };

Plan new_plan(const Surveyor *surveyor) {
    const Survey *survey = surveyor->survey;
    Plan plan = {.count = (int)min_of(survey->clusters, MOST_PLANNED),
                 .groups = (int)max_of((int)survey->graph->figures->units / survey->cluster_blocks, 1)};
    plan.places = (int)min_of(survey->room, ceil_div(survey->clusters, plan.groups));
    // Clusters that the driver takes to be resident together must be so here too.
    if (survey->clusters <= emu_resident_clusters(surveyor->flow->kernel, surveyor->shape))
        plan.places = (int)ceil_div(survey->clusters, plan.groups);
    plan.weights = NEW_ARRAY(surveyor->arena, double, plan.count);
    plan.stand_ins = NEW_ARRAY(surveyor->arena, int64_t, plan.count);
    plan.group_of = NEW_ARRAY(surveyor->arena, int, plan.count);
    for (int i = 0; i < plan.count; i++)
        plan.stand_ins[i] = (int64_t)((double)i * (double)survey->clusters / plan.count);
    return plan;
}

// ---- Sampling

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

// Steps of the golden ratio spread any number of samples evenly, and keep out of step with the grid's rows.
int64_t golden_step(int count) {
    int64_t step = (int64_t)(0.6180339887 * count);
    while (common_divisor(count, step) != 1) step++;
    return step;
}

void copy_nearest_counted(Plan *plan, const bool *is_counted) {
    for (int left = 0, right = 1; left < plan->count; left = right++) {
        while (right < plan->count && !is_counted[right]) right++;
        for (int i = left + 1; i < right; i++) {
            int nearest = right == plan->count || i - left <= right - i ? left : right;
            plan->weights[i] = plan->weights[nearest];
            plan->stand_ins[i] = plan->stand_ins[nearest];
        }
    }
}

// ---- Dealing

typedef struct Opening {
    double time;
    int place;
} Opening;

static bool opens_before(Opening a, Opening b) {
    return a.time < b.time || (a.time == b.time && a.place < b.place);
}

void deal_clusters(Arena *arena, Plan *plan) {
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

void find_activity(Survey *survey, const Plan *plan, bool is_even) {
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

double busiest_share(const Plan *plan) {
    double all = 0;
    for (int i = 0; i < plan->groups; i++) all += plan->loads[i];
    return plan->loads[plan->busiest] / all;
}
