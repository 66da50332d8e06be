// Synchronous products, on a matrix unit whose instruction returns its result.
#include "product.h"

Operand read_view(Lowering *l, const Value *view, const Layout *layout, int k_axis, int k) {
    SharedTile tile = view_tile(l, view);
    Transfer transfer = {.tile = &tile, .layout = layout};
    transfer.elements = new_registers(l, layout_size(layout, LEVEL_REGISTER));
    transfer.origin[k_axis] = k;
    shared_transfer(l, &transfer);
    return (Operand){layout, transfer.elements, 0};
}

static Operand operand_step(Lowering *l, const Op *op, int which, int k) {
    const Value *value = operand(op, which);
    const MatrixUnit *unit = product_unit(l->target, op);
    if (which >= FIRST_SCALES) k /= unit->run;
    if (is_tile(value)) return (Operand){value->layout, registers_of(l, value), k};
    Layout layout = layout_operand(unit, result(op, 0)->layout, which, unit->k);
    return read_view(l, value, arena_copy(l->arena, &layout, sizeof layout), !outer_axis(which), k);
}

// Returns how many elements there are. `outer` is the row of A or the column of B.
static int take_elements(Operand from, const Layout *fragment, int side, int outer, LLVMValueRef *elements) {
    int numbers[MAX_FRAGMENT];
    int count =
        fragment_registers(from.layout, fragment, side ? from.k : outer, side ? outer : from.k, numbers);
    for (int i = 0; i < count; i++) elements[i] = from.elements[numbers[i]];
    return count;
}

static LLVMValueRef take_scales(Lowering *l, Operand from, const Layout *fragment, int side, int outer) {
    LLVMValueRef scales[WORD_BYTES];
    int count = take_elements(from, fragment, side, outer, scales);
    return convert(l->e, LLVMZExt, pack_elements(l, count, scales), l->e->i32);
}

static void multiply_step(Lowering *l, const Op *op, const Operand *factors) {
    const MatrixUnit *unit = product_unit(l->target, op);
    const Value *out = result(op, 0);
    LLVMValueRef *accumulator = registers_of(l, out), c[MAX_FRAGMENT];
    for (int r = 0, registers = register_count(out); r < registers; r++) {
        int place[MAX_RANK], numbers[MAX_FRAGMENT];
        layout_place(out->layout, LEVEL_REGISTER, r, place);
        if (place[ROWS] % unit->m || place[COLUMNS] % unit->n) continue;
        Fragment sides[2] = {{.element = operand(op, 0)->type.element},
                             {.element = operand(op, 1)->type.element}};
        for (int i = 0; i < 2; i++) {
            take_elements(factors[i], i ? unit->b : unit->a, i, place[i], sides[i].elements);
            if (unit->run)
                sides[i].scales = take_scales(l, factors[FIRST_SCALES + i], unit->scales[i], i, place[i]);
        }
        int count = fragment_registers(out->layout, unit->c, place[ROWS], place[COLUMNS], numbers);
        for (int i = 0; i < count; i++) c[i] = accumulator[numbers[i]];
        l->backend->multiply(l, unit, &sides[0], &sides[1], c);
        for (int i = 0; i < count; i++) accumulator[numbers[i]] = c[i];
    }
}

// Each step's fragments are loaded during the step before.
static void multiply_on_unit(Lowering *l, const Op *op) {
    int depth = operand(op, 0)->type.shape[COLUMNS], step = product_unit(l->target, op)->k;
    Operand factors[2][FIRST_SCALES + 2] = {0};
    for (int i = 0; i * step < depth + step; i++) {
        if (i * step < depth)
            EACH_FACTOR(which, op) factors[i % 2][which] = operand_step(l, op, which, i * step);
        if (i) multiply_step(l, op, factors[(i - 1) % 2]);
    }
}

void lower_product(Lowering *l, const Op *op) {
    LLVMValueRef *accumulator = define(l, result(op, 0));
    for (int r = register_count(result(op, 0)); r--;) accumulator[r] = registers_of(l, operand(op, 2))[r];
    (op->at.unit ? multiply_on_unit : multiply_and_add)(l, op);
}
