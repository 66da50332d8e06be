// What a placement gives up when it does not fit, and what the user is told of it. Each step gives up
// something for good, and the last placement fits any grid whose tiles the target can hold.
#include "heddle/search.h"

static bool step_down(const Attempt *attempt, Placement *next) {
    const Placement *made = &attempt->made;
    if (made->schedule == SCHEDULE_STATIC) {
        next->operands = OPERANDS_LATE;
        return made->operands != OPERANDS_LATE;
    }
    if (attempt->hinted.schedule && attempt->miss != MISS_WARPS) return false;
    next->schedule = made->schedule - 1;
    next->stages = next->consumers = 0;
    return true;
}

static bool save_shared_memory(const Target *target, const Attempt *attempt, Placement *next) {
    const Placement *made = &attempt->made;
    bool may_have_one =
        (made->schedule == SCHEDULE_SPATIAL || target->loads_in_order) && !attempt->hinted.stages;
    if (made->stages > 1 && attempt->has_hinted_stages) return false;
    if (made->tasks == TASKS_ROLES && made->stages <= 2) {
        next->tasks = TASKS_INLINE;
        next->stages = 0;
    } else if (made->stages > 2 || (made->stages && may_have_one && attempt->asked.stages != 1)) {
        next->stages = (int)max_of(
            min_of(made->stages, attempt->asked.stages ? attempt->asked.stages : made->stages) - 1, 1);
    } else {
        return step_down(attempt, next);
    }
    return true;
}

static void save_tensor_memory(const Attempt *attempt, Placement *next) {
    const Placement *made = &attempt->made;
    next->tmem = made->tmem == TMEM_LEAST ? 0 : made->tmem == TMEM_OPERANDS ? TMEM_ACCUMULATORS : TMEM_LEAST;
    if (made->tmem == TMEM_LEAST) next->synchronous |= attempt->culprit;
}

// Whether the placement can fit with less memory and still keep its second consumer or block.
static bool has_cheap_cure(const Attempt *attempt) {
    if (attempt->miss == MISS_TENSOR_MEMORY) return attempt->made.tmem != TMEM_LEAST;
    return attempt->miss == MISS_STAGING || (attempt->miss == MISS_SHARED_MEMORY && attempt->made.stages > 1);
}

bool retreat(const Target *target, const Attempt *attempt, Placement *next) {
    const Placement *made = &attempt->made;
    *next = attempt->asked;
    if (!has_cheap_cure(attempt) && (made->consumers > CONSUMERS_ONE || made->blocks > 1)) {
        next->consumers = next->blocks = next->stages = next->tmem = 0;
        if (made->consumers > CONSUMERS_ONE) next->warps = attempt->hinted.warps;
        return true;
    }
    switch (attempt->miss) {
    case MISS_STAGING: next->stores = STORES_THREADS; return true;
    case MISS_SHARED_MEMORY: return save_shared_memory(target, attempt, next);
    case MISS_TENSOR_MEMORY: save_tensor_memory(attempt, next); return true;
    default: return step_down(attempt, next);
    }
}

void report_failure(Context *cx, Loc grid, const Attempt *attempt) {
    const Placement *made = &attempt->made;
    if (attempt->miss == MISS_CHECKER) internal_error("%s", attempt->why);
    if (made->stages > 1 && attempt->has_hinted_stages)
        diag_error(cx, grid, "this grid cannot have %d stages: %s", made->stages, attempt->why);
    else if (made->schedule != SCHEDULE_STATIC)
        diag_error(cx, grid, "this grid cannot have the %s schedule: %s",
                   schedule_name((Schedule)made->schedule), attempt->why);
    else
        diag_error(cx, grid, "this grid's tiles are too large: %s", attempt->why);
}

void report_retreat(Context *cx, Loc grid, const Attempt *attempt, const Placement *next) {
    const Placement *made = &attempt->made;
    if (attempt->miss == MISS_CHECKER) diag_warning(cx, grid, "internal error: %s", attempt->why);
    if (next->schedule && next->schedule < made->schedule)
        diag_remark(cx, grid, "this grid steps down from the %s schedule to the %s: %s",
                    schedule_name((Schedule)made->schedule), schedule_name((Schedule)next->schedule),
                    attempt->why);
    if (next->synchronous != made->synchronous)
        diag_remark(cx, grid,
                    "this grid's largest products stay out of tensor memory: %s; smaller tiles would fit",
                    attempt->why);
}

// Tells the user how to make a placement fit.
static const char *advice(const Trial *trial) {
    if (trial->attempt.miss == MISS_SHARED_MEMORY || trial->attempt.miss == MISS_STAGING)
        return "fewer elements in each trip would make room";
    return "smaller tiles of results would make room";
}

void report_losses(Context *cx, const Target *target, const Decision *decision) {
    static const double notable = 0.8; // of the chosen placement's time
    const Trial *chosen = &decision->trials.items[decision->chosen], *best = NULL;
    for (const Trial *trial = decision->trials.items; trial < chosen && trial->attempt.miss; trial++) {
        Placement next;
        if (retreat(target, &trial->attempt, &next) &&
            (!next.schedule || next.schedule >= chosen->attempt.made.schedule))
            report_retreat(cx, decision->loc, &trial->attempt, &next);
    }
    VEC_EACH(trial, &decision->trials) {
        double cycles = trial->forecast.unspilled_cycles;
        Placement deeper = chosen->attempt.made; // More stages alone are not worth a remark.
        deeper.stages = trial->attempt.made.stages;
        deeper.blocks = trial->attempt.made.blocks;
        deeper.stores = trial->attempt.made.stores;
        bool is_news = chosen->attempt.made.stages < 2 || !placement_equal(&deeper, &trial->attempt.made);
        bool lost = is_news && (trial->attempt.miss || trial->forecast.cycles > cycles);
        if (lost && cycles > 0 &&
            cycles < (best ? best->forecast.unspilled_cycles : notable * chosen->forecast.cycles))
            best = trial;
    }
    if (!best || best == chosen) return;
    const Forecast *forecast = &best->forecast;
    const char *why = best->attempt.miss
                          ? best->attempt.why
                          : arena_printf(&cx->arena, "a thread needs about %d registers, and has %d",
                                         forecast->registers, forecast->room);
    diag_remark(cx, decision->loc, "with %s this grid would take an estimated %.0f%% less time, but %s; %s",
                placement_text(&cx->arena, &best->attempt.made, &chosen->attempt.made),
                100 * (1 - forecast->unspilled_cycles / chosen->forecast.cycles), why, advice(best));
}
