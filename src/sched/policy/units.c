// Settles a grid's schedule and warps, and gives each product the best matrix unit that the placement allows.
// Leaves: those as attributes, and products whose type their unit takes.
#include "heddle/sched.h"

enum { LEAST_STREAMED_BYTES = 4096 };

// ---- Matrix units

static const MatrixUnit *best_unit(const Target *target, const Op *dot, Element a, Element b,
                                   bool background) {
    const MatrixUnit *best = NULL;
    for (const MatrixUnit *unit = target->units; unit < target->units + target->unit_count; unit++) {
        bool half_empty = 2 * result(dot, 0)->type.shape[0] <= unit->m;
        if (!unit_takes(unit, 0, a) || !unit_takes(unit, 1, b) || unit->run) continue;
        if (unit->asynchronous && (!background || half_empty)) continue;
        if (!best || (unit->m == best->m && unit->k < best->k)) best = unit;
        // A unit with a smaller K is taken only if the product would leave half of this one empty.
        if (best->asynchronous || 2 * operand(dot, 0)->type.shape[1] > best->k) break;
    }
    return best;
}

// Whether the unit's accumulator can become another product's A operand without moving between threads.
static bool chains(const MatrixUnit *unit) {
    return unit->asynchronous || layout_same_threads(unit->a, unit->c);
}

// The accumulators of a grid should agree, so all its products change their unit together.
static void prefer_chaining_units(const Target *target, const Ops *dots) {
    VEC_EACH(dot, dots) {
        const MatrixUnit *current = product_unit(target, *dot);
        Type type = result(*dot, 0)->type;
        for (int i = 0; current && !current->run && !chains(current) && i < target->unit_count; i++) {
            const MatrixUnit *unit = &target->units[i];
            bool filled = 2 * type.shape[0] > unit->m && 2 * type.shape[1] > unit->n;
            if (!unit->asynchronous && !unit->run && unit->element == current->element && chains(unit) &&
                filled)
                (*dot)->at.unit = i + 1;
        }
    }
}

// Every float of 8 bits or fewer is an f16, so a target without their products still has a unit for them.
static void set_unit(Scheduler *s, Op *dot, bool background) {
    Element left = operand(dot, 0)->type.element, right = operand(dot, 1)->type.element;
    const MatrixUnit *unit =
        scales_of(dot, 0) ? scaled_unit(s->target, dot) : best_unit(s->target, dot, left, right, background);
    if (!unit && (is_minifloat(left) || left == E2M1 || left != right)) {
        Element wide = element_is_float(left) ? F16 : I16;
        diag_remark(s->kernel->cx, dot->loc, "%s has no %s%s%s product, so the operands are widened to %s",
                    s->target->name, element_name(left), left == right ? "" : " by ",
                    left == right ? "" : element_name(right), element_name(wide));
        Builder b = builder_before(s->kernel, dot);
        for (int i = 0; i < 2; i++) dot->operands.items[i] = build_cast(&b, operand(dot, i), wide);
        unit = best_unit(s->target, dot, wide, wide, background);
    }
    dot->at.unit = unit ? (int)(unit - s->target->units) + 1 : 0;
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
        if (columns <= all) return;
        diag_remark(cx, dot->loc,
                    "this product does not use %s: it needs %d of tensor memory's %d columns; smaller tiles "
                    "would fit",
                    unit->name, columns, all);
        set_unit(s, dot, false);
    } else if (unit->asynchronous) {
        Layout layout = product_layout(s, dot, true);
        int registers = layout_size(&layout, LEVEL_REGISTER),
            room = register_budget(s, warps) - SPARE_REGISTERS;
        if (registers <= room) return;
        diag_remark(cx, dot->loc,
                    "this product does not use %s: it needs %d registers, and smaller tiles would fit in %d",
                    unit->name, registers, room);
        set_unit(s, dot, false);
    }
}

// ---- The grid

// Beside a grid of products, no other block hides a loop's loads. A producer does, and starts on an input
// before the grids that this one waits for have ended.
static bool streams_input(const Scheduler *s, const Op *grid) {
    EACH_OP_DEEP(op, grid->regions[0])
        if (op->code == OP_LOAD && loop_around(op) && access_reads_input(s->kernel, op) &&
            !access_gathers(op) && access_type(op).rank > 1 &&
            type_bytes(access_type(op)) >= LEAST_STREAMED_BYTES)
            return true;
    return false;
}

static void settle_schedule(Scheduler *s, Op *grid) {
    const Target *target = s->target;
    Schedule usual = s->attempt->has_hinted_stages ? SCHEDULE_TEMPORAL : SCHEDULE_STATIC;
    if (contains(grid, OP_DOT)) usual = target->spatial ? SCHEDULE_SPATIAL : SCHEDULE_TEMPORAL;
    if (target->spatial && s->multiplying_grids && streams_input(s, grid)) usual = SCHEDULE_SPATIAL;
    if (contains(grid, OP_ASYNC)) usual = SCHEDULE_SPATIAL;
    grid->at.schedule = settle(&s->placement->schedule, (int)usual);
}

void choose_units(Scheduler *s, Op *grid) {
    Placement *placement = s->placement;
    Ops dots = ops_with(s->kernel, grid->regions[0], OP_DOT);
    settle_schedule(s, grid);
    int rows = placement->rows ? placement->rows : dots.count > 1 ? ROWS_WHOLE : ROWS_SPLIT;
    VEC_EACH(dot, &dots) set_unit(s, *dot, !(placement->synchronous & product_bit((*dot)->at.number)));
    if (dots.count > 1 && rows == ROWS_WHOLE) prefer_chaining_units(s->target, &dots);
    grid->at.warps = 0;
    grid->at.warps = placement->warps ? placement->warps : (placement->warps = usual_warps(s, grid, &dots));
    VEC_EACH(dot, &dots) confirm_unit(s, *dot);
    VEC_EACH(dot, &dots) {
        const MatrixUnit *unit = product_unit(s->target, *dot);
        s->attempt->has_asynchronous_product |= unit && unit->asynchronous;
        Layout whole = product_layout(s, *dot, true), split = product_layout(s, *dot, false);
        if (!layout_equal(&whole, &split)) placement->rows = rows;
    }
    int64_t warps =
        round_up(grid->at.warps, WARPGROUP) * (placement->consumers > CONSUMERS_ONE ? MAX_CONSUMERS : 1);
    warps += WARPGROUP + (int64_t)TASK_WARPS * ops_with(s->kernel, grid->regions[0], OP_ASYNC).count;
    if (dots.count && s->target->tensor_columns) warps += WARPGROUP;
    if (grid->at.schedule == SCHEDULE_SPATIAL && warps > s->target->max_warps)
        rule_out(s, MISS_WARPS, "its warps leave no room in the block for a producer");
}
