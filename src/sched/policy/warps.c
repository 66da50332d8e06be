// The number of warps that the search starts from: enough for a grid's accumulators, or for its largest
// tiles.
#include "heddle/sched.h"

enum {
    STREAMING_ELEMENTS = 8,      // for each thread: about two vectors
    STREAMING_BYTES = 64,        // in flight for each thread, which the quickest memories need
    CROWDED_ELEMENTS = 64,       // beyond this, more warps are better than more registers
    ACCUMULATOR_REGISTERS = 128, // half of the most that a thread can have on every target
    LONG_CODE = 8192,            // this many operations in a thread overflow its instruction cache
    USUAL_WARPS = 2 * WARPGROUP,
};

// One warpgroup for each instruction's worth of rows, up to three. Two can share a band of tensor memory that
// fills all its lanes.
static int warps_for_bands(const Target *target, const Op *dot) {
    const MatrixUnit *unit = product_unit(target, dot);
    int64_t bands = ceil_div(result(dot, 0)->type.shape[0], unit->m);
    if (uses_tensor_memory(target, unit) && unit->m == TENSOR_MEMORY_LANES) return 2 * unit->warps;
    return unit->warps * (bands % 2 == 0 ? 2 : bands % 3 == 0 ? 3 : bands > 1 ? 2 : 1);
}

static int warps_for_products(const Target *target, const Ops *dots) {
    int64_t warps = 0, words = 0;
    const Op *loop = NULL;
    VEC_EACH(it, dots) {
        const MatrixUnit *unit = product_unit(target, *it);
        if (enclosing(*it, OP_ASYNC)) continue;
        Type type = result(*it, 0)->type;
        if (loop_around(*it) != loop) words = 0;
        loop = loop_around(*it);
        // A product that starts from zero in a loop is added to a second accumulator afterwards.
        bool is_doubled = !unit || (loop && dots->count == 1 && is_constant(operand(*it, 2), 0));
        if (!defined_by(operand(*it, 2), OP_DOT)) words += type_bytes(type) / (is_doubled ? 2 : 4);
        int64_t needed = ceil_div(words, (int64_t)ACCUMULATOR_REGISTERS * target->warp_size);
        int64_t atoms = ceil_div(type_elements(type), unit ? 2 * unit->m * unit->n : 2 * target->warp_size);
        if (unit && unit->asynchronous)
            warps = max_of(
                warps, max_of(warps_for_bands(target, *it), min_of(next_power_of_two(needed), USUAL_WARPS)));
        else
            warps = max_of(warps,
                           next_power_of_two(max_of(min_of(atoms, WARPGROUP), min_of(needed, USUAL_WARPS))));
    }
    return (int)warps;
}

int usual_warps(Scheduler *s, const Op *grid, const Ops *dots) {
    const Target *target = s->target;
    int64_t elements = 1, work = 0, loaded = 0;
    bool loops = false;
    EACH_OP_DEEP(op, grid->regions[0]) {
        if (op->results.count && !enclosing(op, OP_ASYNC))
            elements = max_of(elements, type_elements(result(op, 0)->type));
        loops |= is_sequential_loop(op);
        if (op->code == OP_LOAD) loaded = max_of(loaded, type_bytes(access_type(op)) / target->warp_size);
        if (op_is(op, ELEMENTWISE)) work += type_elements(result(op, 0)->type) / target->warp_size;
    }
    int64_t each = ceil_div(elements, target->warp_size),
            warps = warps_for_products(target, dots); // 0 if the grid has no products
    if (!warps) warps = min_of(next_power_of_two(each / STREAMING_ELEMENTS), USUAL_WARPS);
    // More blocks keep more in flight. Those that loop would also crowd L2 with what they read twice.
    if (!dots->count && !loops && warps == USUAL_WARPS && loaded && loaded < warps * STREAMING_BYTES &&
        each <= WARPGROUP * CROWDED_ELEMENTS / 2)
        warps = WARPGROUP;
    while (work > warps * LONG_CODE && warps < USUAL_WARPS && each >= warps * CROWDED_ELEMENTS) warps *= 2;
    ir_find_uses(s->kernel, grid->regions[0]);
    int64_t live = dots->count ? 0 : registers_needed(s->kernel, target, grid).most - SPARE_REGISTERS;
    while (live > warps * CROWDED_ELEMENTS && warps < USUAL_WARPS && each >= 4 * warps) warps *= 2;
    // Warps beyond the usual cost registers, which the products of this or any other grid need.
    int64_t crowded = s->multiplying_grids ? 4 * ACCUMULATOR_REGISTERS : CROWDED_ELEMENTS;
    while (each > warps * crowded && 2 * warps <= target->max_warps / (s->multiplying_grids ? 2 : 1))
        warps *= 2;
    return (int)warps;
}
