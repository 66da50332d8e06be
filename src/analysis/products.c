// The layouts of products, and where their A operands and accumulators live.
#include "heddle/analysis.h"

enum { MAX_OPERAND_REGISTERS = 64 }; // in each thread

bool is_minifloat(Element element) {
    return element_is_float(element) && element_bits(element) == 8 && element != E8M0;
}

// Whether the B operand is contiguous along K. A buffer keeps the contiguous axis of its tile's load, or else
// uses the tile's last axis.
static bool is_k_major(const MatrixUnit *unit, const Value *b) {
    bool transposed = defined_by(b, OP_TRANSPOSE) && b->op->at.axes.items[0] == 1;
    const Op *load = defined_by(resolved(transposed ? operand(b->op, 0) : (Value *)b), OP_LOAD);
    return unit->k_major || (transposed && (!load || access_contiguous_axis(load) != 0));
}

Layout product_layout(const Scheduler *s, const Op *product, bool whole_rows) {
    const MatrixUnit *unit = product_unit(s->target, product);
    Type type = result(product, 0)->type;
    int warps = warps_at(product);
    if (uses_tensor_memory(s->target, unit)) return layout_in_tensor_memory(unit, type, warps);
    if (unit)
        return layout_accumulator(unit, type, warps,
                                  (Sharing){whole_rows, is_k_major(unit, operand(product, 1))});
    // A thread's part is square, so that each operand that it reads serves several multiply-adds.
    int64_t share = type_elements(type) / ((int64_t)warps * s->target->warp_size);
    int run = (int)min_of(type.shape[1] & -type.shape[1], share >= 16 ? 4 : share >= 4 ? 2 : 1);
    return layout_blocked(type, 1, run, s->target->warp_size, warps);
}

bool takes_a_from_registers(const Scheduler *s, const Op *product, const Layout *accumulator,
                            const Value *source) {
    const MatrixUnit *unit = product_unit(s->target, product);
    if (!unit || (unit->run && unit->asynchronous)) return false;
    Type type = operand(product, 0)->type;
    const Op *loop = loop_around(product);
    if (uses_tensor_memory(s->target, unit)) // A goes through tensor memory for each product.
        return !defined_by(source, OP_LOAD) && source == operand(product, 0) &&
               (!loop || defined_inside(source, loop)) &&
               settle(&s->placement->tmem, TMEM_OPERANDS) == TMEM_OPERANDS;
    Layout layout = layout_operand(unit, accumulator, 0, type.shape[1]);
    if (bytes_for(type.element, layout_size(&layout, LEVEL_REGISTER)) > 4 * MAX_OPERAND_REGISTERS)
        return false;
    // A loop-invariant A stays in registers if warps would otherwise reload its fragments on every trip. An
    // asynchronous unit reads it from shared memory instead, which leaves those registers to the loop.
    if (loop && !defined_inside(source, loop)) return !unit->asynchronous;
    return !defined_by(source, OP_LOAD);
}

int band_columns(const Scheduler *s, const Op *product, Type type) {
    Layout layout = layout_in_tensor_memory(product_unit(s->target, product), type, warps_at(product));
    return layout_reach(&layout, 1) / elements_in(type.element, 4);
}

int scale_columns(Type accumulator) {
    return SCALE_COLUMNS *
           (int)(ceil_div(accumulator.shape[0], SCALE_ROWS) + ceil_div(accumulator.shape[1], SCALE_ROWS));
}

int tensor_memory_columns(const Scheduler *s, const Op *product, Type type) {
    int64_t bands = ceil_div(type.shape[0], product_unit(s->target, product)->m);
    return (int)round_up(bands * band_columns(s, product, type), COLUMN_STEP);
}
