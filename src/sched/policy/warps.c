// How many warps compute a grid that has no hint: enough for its accumulators, or for its largest tiles.
#include "heddle/sched.h"

enum {
    STREAMING_LANES = 8,     // for each thread: a couple of vectors
    CROWDED_LANES = 64,      // beyond this, more warps are better than more registers
    ACCUMULATOR_LANES = 128, // for each thread of a matrix unit
    LONG_CODE = 8192,        // operations of each thread, which overflow its instruction cache
    USUAL_WARPS = 8,
};

// One group for each instruction's worth of rows, up to three.
static int warps_for_groups(const Target *target, const Op *dot) {
    const MatrixUnit *unit = product_unit(target, dot);
    Type type = result(dot, 0)->type;
    int64_t bands = ceil_div(type.shape[0], unit->m);
    bool crowded = type_lanes(type) > (int64_t)ACCUMULATOR_LANES * unit->warps * target->warp_size;
    // Two groups can share a band of tensor memory that fills all its lanes.
    if (uses_tensor_memory(target, unit) && unit->m == TENSOR_MEMORY_LANES) return 2 * unit->warps;
    return unit->warps * (bands % 2 == 0 ? 2 : bands % 3 == 0 ? 3 : bands > 1 || crowded ? 2 : 1);
}

// Enough for the accumulators that one loop holds at once.
static int warps_for_products(Scheduler *s, const Ops *dots, bool by_rows) {
    const Target *target = s->target;
    int64_t warps = 0, lanes = 0;
    const Op *loop = NULL;
    VEC_EACH(it, dots) {
        const MatrixUnit *unit = product_unit(target, *it);
        if (enclosing(*it, OP_ASYNC)) continue;
        if (unit && unit->asynchronous) return warps_for_groups(target, *it);
        Type type = result(*it, 0)->type;
        if (loop_around(*it) != loop) lanes = 0;
        loop = loop_around(*it);
        // A product of 8-bit floats is added to its accumulator only afterwards.
        const Op *widened = defined_by(operand(*it, 0), OP_CAST);
        Element element =
            operand(widened && is_constant(operand(*it, 2), 0) ? widened : *it, 0)->type.element;
        bool is_doubled = !unit || (loop && (is_minifloat(unit->element) || is_minifloat(element)));
        if (!defined_by(operand(*it, 2), OP_DOT)) lanes += type_bytes(type) / (is_doubled ? 2 : 4);
        int64_t atoms = ceil_div(type_lanes(type), unit ? 2 * unit->m * unit->n : 2 * target->warp_size);
        int64_t needed = ceil_div(lanes, (int64_t)ACCUMULATOR_LANES * target->warp_size);
        // Two groups that swap phases are worth accumulators of half the size.
        if (unit && type.shape[0] >= target->phase_warps * unit->m && 2 * needed >= target->phase_warps)
            needed = max_of(needed, target->phase_warps);
        // Rows that must stay whole are not spread over more warps, if fewer can have all the registers.
        int64_t bands = unit && by_rows ? ceil_div(type.shape[0], unit->m) : needed;
        if (bands <= WARPGROUP &&
            needed * ACCUMULATOR_LANES * 2 <= (int64_t)WARPGROUP * target->thread_registers)
            needed = min_of(needed, WARPGROUP);
        warps = max_of(warps, max_of(min_of(atoms, WARPGROUP), min_of(needed, USUAL_WARPS)));
    }
    return warps ? (int)next_power_of_two(warps) : 0;
}

int choose_warps(Scheduler *s, const Op *grid, const Ops *dots) {
    int64_t lanes = 1;
    EACH_OP_DEEP(op, grid->regions[0])
        if (op->results.count && !enclosing(op, OP_ASYNC))
            lanes = max_of(lanes, type_lanes(result(op, 0)->type));
    int64_t rows = ceil_div(lanes, s->target->warp_size),
            warps = warps_for_products(s, dots, dots->count && needs_whole_rows(s, grid));
    // Warps beyond the usual cost registers, which the products of this or any other grid need.
    int64_t crowded = s->multiplies ? 4 * ACCUMULATOR_LANES : CROWDED_LANES;
    if (!warps) warps = min_of(next_power_of_two(rows / STREAMING_LANES), USUAL_WARPS);
    int64_t work = 0;
    EACH_OP_DEEP(op, grid->regions[0])
        if (op_is(op, ELEMENTWISE)) work += type_lanes(result(op, 0)->type) / s->target->warp_size;
    while (work > warps * LONG_CODE && warps < USUAL_WARPS && rows >= warps * CROWDED_LANES) warps *= 2;
    int64_t live = dots->count ? 0 : peak_words(s, grid->regions[0]) / s->target->warp_size;
    while (live > warps * CROWDED_LANES && warps < USUAL_WARPS && rows >= 4 * warps) warps *= 2;
    while (rows > warps * crowded && 2 * warps <= s->target->max_warps / (s->multiplies ? 2 : 1)) warps *= 2;
    return (int)warps;
}
