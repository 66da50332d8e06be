// Checks a grid's hints against the target, and settles the choices of its placement that they make.
// Leaves: the hints of its loops on the grid, but for their stages and a loop that opts out.
#include "heddle/sched.h"

static bool check_hints(Scheduler *s, const Op *op) {
    const Target *target = s->target;
    Context *cx = s->kernel->cx;
    if (op->at.schedule == SCHEDULE_SPATIAL && !target->spatial)
        diag_error(cx, op->loc, "%s has no spatial schedule, which needs TMA and mbarriers", target->name);
    else if (op->at.warps > target->max_warps)
        diag_error(cx, op->loc, "a block of %s has at most %d warps", target->name, target->max_warps);
    else if (op->at.cluster > 1 && target->max_cluster <= 1)
        diag_error(cx, op->loc, "%s has no clusters", target->name);
    else if (op->at.cluster > 1 && op->at.cluster > target->max_cluster)
        diag_error(cx, op->loc, "a cluster of %s has at most %d blocks", target->name, target->max_cluster);
    else
        return true;
    return false;
}

static void adopt_hint(Scheduler *s, const Op *loop, const char *name, int hint, int *choice) {
    if (hint && *choice && hint != *choice)
        diag_error(s->kernel->cx, loop->loc, "a grid has one '%s', and an earlier hint names another", name);
    if (hint) *choice = hint;
}

void read_hints(Scheduler *s, Op *grid) {
    Attempt *attempt = s->attempt;
    attempt->has_hinted_stages = grid->at.stages > 1;
    check_hints(s, grid);
    EACH_OP_DEEP(op, grid->regions[0]) {
        if (op->code != OP_FOR || !check_hints(s, op)) continue;
        if (op->at.schedule != SCHEDULE_STATIC)
            adopt_hint(s, op, "schedule", op->at.schedule, &grid->at.schedule);
        adopt_hint(s, op, "warps", op->at.warps, &grid->at.warps);
        adopt_hint(s, op, "cluster", op->at.cluster, &grid->at.cluster);
        attempt->has_hinted_stages |= op->at.stages > 1;
    }
    const Attributes *at = &grid->at;
    attempt->hinted = (Placement){
        .schedule = at->schedule, .warps = at->warps, .stages = at->stages, .cluster = at->cluster};
    placement_override(&attempt->asked, &attempt->hinted);
    placement_override(&attempt->made, &attempt->hinted);
}

// The hints that hold for all of a kernel's grids: the cluster size, and the number of warps on a target
// whose barriers always count the whole block.
Placement shared_hints(const Kernel *kernel, const Target *target) {
    Placement shared = {0};
    EACH_OP_DEEP(op, kernel->body) {
        if (op->code != OP_GRID && op->code != OP_FOR) continue;
        const Op *grid = op->code == OP_GRID ? op : enclosing(op, OP_GRID);
        if (grid && shared.cluster && op->at.cluster && op->at.cluster != shared.cluster &&
            (op == grid || !grid->at.cluster))
            diag_error(kernel->cx, op->loc,
                       "the grids of a kernel share one cluster size, and an earlier hint asks for %d",
                       shared.cluster);
        if (grid && op->at.cluster && op->at.cluster <= target->max_cluster) shared.cluster = op->at.cluster;
        if (!grid || !op->at.warps || target->named_barriers > 1) continue;
        if (shared.warps && op->at.warps != shared.warps && (op == grid || !grid->at.warps))
            diag_error(
                kernel->cx, op->loc,
                "on %s the grids of a kernel share one number of warps, and an earlier hint asks for %d",
                target->name, shared.warps);
        if (op->at.warps <= target->max_warps) shared.warps = op->at.warps;
    }
    return shared;
}
