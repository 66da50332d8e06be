// Picks a grid's schedule and warps, and the matrix unit of each product, from the hints and the target.
// Leaves: those choices as attributes, and products whose type their unit takes.
#include "heddle/sched.h"

// ---- Hints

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

// A loop may opt out of the pipeline or have stages of its own. Its other hints speak for its grid.
static bool gather_hints(Scheduler *s, Op *grid) {
    bool has_stages = grid->at.stages > 1;
    check_hints(s, grid);
    EACH_OP_DEEP(op, grid->regions[0]) {
        if (op->code != OP_FOR || !check_hints(s, op)) continue;
        if (op->at.schedule != SCHEDULE_STATIC)
            adopt_hint(s, op, "schedule", op->at.schedule, &grid->at.schedule);
        adopt_hint(s, op, "warps", op->at.warps, &grid->at.warps);
        adopt_hint(s, op, "cluster", op->at.cluster, &grid->at.cluster);
        has_stages |= op->at.stages > 1;
    }
    s->limits->hinted_schedule = (Schedule)grid->at.schedule;
    s->limits->hinted_stages = grid->at.stages;
    return has_stages;
}

// ---- Matrix units

static const MatrixUnit *best_unit(const Target *target, const Op *dot, Element element, bool background) {
    const MatrixUnit *best = NULL;
    for (const MatrixUnit *unit = target->units; unit < target->units + target->unit_count; unit++) {
        bool half_empty = 2 * result(dot, 0)->type.shape[0] <= unit->m;
        if (unit->element != element || (unit->asynchronous && (!background || half_empty))) continue;
        if (!best || (unit->m == best->m && unit->k < best->k)) best = unit;
        // A shallower unit is only for a product that would leave half of this one empty.
        if (best->asynchronous || 2 * operand(dot, 0)->type.shape[1] > best->k) break;
    }
    return best;
}

// Whether its result is another product's A with no lane moved.
static bool chains(const MatrixUnit *unit) {
    return unit->asynchronous || layout_same_threads(unit->a, unit->c);
}

// The accumulators of a grid should agree, so all its products change their unit together.
static void prefer_chaining_units(Scheduler *s, const Op *grid, const Ops *dots) {
    const Target *target = s->target;
    if (dots->count < 2 || !needs_whole_rows(s, grid)) return;
    VEC_EACH(dot, dots) {
        const MatrixUnit *current = product_unit(target, *dot);
        Type type = result(*dot, 0)->type;
        for (int i = 0; current && !chains(current) && i < target->unit_count; i++) {
            const MatrixUnit *unit = &target->units[i];
            bool filled = 2 * type.shape[0] > unit->m && 2 * type.shape[1] > unit->n;
            if (!unit->asynchronous && unit->element == current->element && chains(unit) && filled)
                (*dot)->at.unit = i + 1;
        }
    }
}

// Every 8-bit float is an f16, so a target without their products still has a unit for them.
static void set_unit(Scheduler *s, Op *dot, bool background) {
    Element element = operand(dot, 0)->type.element;
    const MatrixUnit *unit = best_unit(s->target, dot, element, background);
    if (!unit && is_minifloat(element) && (unit = best_unit(s->target, dot, F16, background))) {
        diag_remark(s->kernel->cx, dot->loc, "%s has no %s product, so the operands are widened to f16",
                    s->target->name, element_name(element));
        Builder b = builder_before(s->kernel, dot);
        for (int i = 0; i < 2; i++) dot->operands.items[i] = build_cast(&b, operand(dot, i), F16);
    }
    dot->at.unit = unit ? (int)(unit - s->target->units) + 1 : 0;
}

static Ops choose_units(Scheduler *s, const Op *grid) {
    Ops dots = ops_with(s->kernel, grid->regions[0], OP_DOT);
    VEC_EACH(dot, &dots) set_unit(s, *dot, true);
    prefer_chaining_units(s, grid, &dots);
    return dots;
}

// A unit that works in the background needs whole groups of warps, and its accumulator in registers.
static void confirm_unit(Scheduler *s, Op *dot) {
    const MatrixUnit *unit = product_unit(s->target, dot);
    Context *cx = s->kernel->cx;
    Element element = operand(dot, 0)->type.element;
    int warps = warps_at(dot);
    if (!unit && element == TF32) {
        diag_warning(cx, dot->loc, "%s has no tf32 product, so this one runs without the matrix units",
                     s->target->name);
    } else if (!unit) {
        diag_remark(cx, dot->loc, "a product of %s runs without the matrix units%s", element_name(element),
                    element == F32 ? "; cast its operands to tf32 to use them" : "");
    } else if (unit->asynchronous && warps % unit->warps) {
        diag_remark(cx, dot->loc, "this product does not use %s, which needs a multiple of %d warps",
                    unit->name, unit->warps);
        set_unit(s, dot, false);
    } else if (uses_tensor_memory(s->target, unit)) {
        int columns = tensor_memory_columns(s, dot, result(dot, 0)->type), all = s->target->tensor_columns;
        if (columns <= all && (!s->limits->too_many_columns || columns < s->limits->too_many_columns)) return;
        diag_remark(
            cx, dot->loc,
            "this product does not use %s: it needs %d of tensor memory's %d columns%s; smaller tiles "
            "would fit",
            unit->name, columns, all, columns <= all ? ", beside those of other products" : "");
        set_unit(s, dot, false);
    } else if (unit->asynchronous) {
        Layout layout = layout_accumulator(unit, result(dot, 0)->type, warps, true);
        int registers = layout_size(&layout, LEVEL_REGISTER),
            room = register_budget(s->target, warps) - SPARE_REGISTERS;
        if (registers <= room) return;
        diag_remark(cx, dot->loc,
                    "this product does not use %s: it needs %d registers, and smaller tiles would fit in %d",
                    unit->name, registers, room);
        set_unit(s, dot, false);
    }
}

// ---- Warps

// Where a barrier always counts the whole block, every grid takes all its warps.
static int choose_block_warps(Scheduler *s) {
    Ops grids = ops_with(s->kernel, s->kernel->body, OP_GRID);
    int warps = 0;
    EACH_OP_DEEP(op, s->kernel->body) {
        if (warps && op->at.warps && op->at.warps != warps)
            diag_error(
                s->kernel->cx, op->loc,
                "on %s the grids of a kernel share one number of warps, and an earlier hint asks for %d",
                s->target->name, warps);
        if (op->at.warps) warps = op->at.warps;
    }
    if (warps) return warps;
    VEC_EACH(grid, &grids) {
        Ops dots = choose_units(s, *grid);
        warps = (int)max_of(warps, choose_warps(s, *grid, &dots));
    }
    return warps;
}

// ---- The schedule

static void pick_schedule(Scheduler *s, Op *grid, bool multiplies, bool has_stages) {
    const Target *target = s->target;
    const char *why = "as hinted";
    Schedule schedule = (Schedule)grid->at.schedule;
    if (!schedule && s->requested) {
        schedule = s->requested;
        why = "as asked on the command line";
    } else if (!schedule && contains(grid, OP_ASYNC)) {
        schedule = SCHEDULE_SPATIAL;
        why = "the grid has a task";
    } else if (!schedule && multiplies) {
        schedule = target->spatial ? SCHEDULE_SPATIAL : SCHEDULE_TEMPORAL;
        why = target->spatial ? "the grid multiplies, and the target can give loads to warps of their own"
                              : "the grid multiplies, and warps that only load do not pay on this target";
    } else if (!schedule) {
        schedule = has_stages ? SCHEDULE_TEMPORAL : SCHEDULE_STATIC;
        why = has_stages ? "stages are hinted" : "the grid streams: it has no product to hide loads behind";
    }
    if (s->limits->rejected) diag_warning(s->kernel->cx, grid->loc, "%s", s->limits->rejected);
    if (s->limits->schedule && s->limits->schedule < schedule) {
        diag_remark(s->kernel->cx, grid->loc, "this grid steps down from the %s schedule to the %s: %s",
                    schedule_name(schedule), schedule_name(s->limits->schedule), s->limits->why);
        schedule = s->limits->schedule;
        why = s->limits->why;
    }
    grid->at.schedule = schedule;
    grid->at.text = why;
}

void choose_schedule(Scheduler *s, Op *grid) {
    if (s->target->named_barriers == 1 && s->grid_count > 1 && !s->block_warps)
        s->block_warps = choose_block_warps(s);
    pick_schedule(s, grid, contains(grid, OP_DOT), gather_hints(s, grid));
    Ops dots = choose_units(s, grid);
    if (!grid->at.warps) grid->at.warps = s->block_warps;
    if (!grid->at.warps) grid->at.warps = choose_warps(s, grid, &dots);
    VEC_EACH(dot, &dots) confirm_unit(s, *dot);
    int tasks = ops_with(s->kernel, grid->regions[0], OP_ASYNC).count;
    int64_t others = WARPGROUP + tasks * TASK_WARPS;
    if (dots.count && s->target->tensor_columns) others += WARPGROUP;
    if (grid->at.schedule == SCHEDULE_SPATIAL &&
        round_up(grid->at.warps, WARPGROUP) + others > s->target->max_warps)
        step_down(s, grid, "its warps leave no room in the block for a producer");
}
