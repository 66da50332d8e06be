// Synchronous products, on a matrix unit whose instruction returns its result.
#include "product.h"

enum { MAX_FRAGMENT = 64 };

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
    if (is_tile(value)) return (Operand){value->layout, registers_of(l, value), k};
    const MatrixUnit *unit = product_unit(l->target, op);
    Layout layout = layout_operand(unit, result(op, 0)->layout, which, unit->k);
    return read_view(l, value, arena_copy(l->arena, &layout, sizeof layout), !which, k);
}

static void take_fragment(Operand from, const Layout *fragment, int row, int column, LLVMValueRef *elements) {
    int numbers[MAX_FRAGMENT], count = fragment_registers(from.layout, fragment, row, column, numbers);
    for (int i = 0; i < count; i++) elements[i] = from.elements[numbers[i]];
}

static void multiply_step(Lowering *l, const Op *op, Operand a, Operand b) {
    const MatrixUnit *unit = product_unit(l->target, op);
    const Value *out = result(op, 0);
    LLVMValueRef *accumulator = registers_of(l, out), left[MAX_FRAGMENT], right[MAX_FRAGMENT],
                 c[MAX_FRAGMENT];
    for (int r = 0, registers = register_count(out); r < registers; r++) {
        int place[MAX_RANK], numbers[MAX_FRAGMENT];
        layout_place(out->layout, LEVEL_REGISTER, r, place);
        if (place[ROWS] % unit->m || place[COLUMNS] % unit->n) continue;
        take_fragment(a, unit->a, place[ROWS], a.k, left);
        take_fragment(b, unit->b, b.k, place[COLUMNS], right);
        int count = fragment_registers(out->layout, unit->c, place[ROWS], place[COLUMNS], numbers);
        for (int i = 0; i < count; i++) c[i] = accumulator[numbers[i]];
        l->backend->multiply(l, unit, left, right, c);
        for (int i = 0; i < count; i++) accumulator[numbers[i]] = c[i];
    }
}

// Each step's fragments are loaded during the step before.
static void multiply_on_unit(Lowering *l, const Op *op) {
    int depth = operand(op, 0)->type.shape[COLUMNS], step = product_unit(l->target, op)->k;
    Operand now[2] = {0};
    for (int k = 0; k < depth; k += step) {
        Operand a = now[0], b = now[1];
        for (int which = 0; which < 2; which++) now[which] = operand_step(l, op, which, k);
        if (k) multiply_step(l, op, a, b);
    }
    multiply_step(l, op, now[0], now[1]);
}

void lower_product(Lowering *l, const Op *op) {
    LLVMValueRef *accumulator = define(l, result(op, 0));
    for (int r = register_count(result(op, 0)); r--;) accumulator[r] = registers_of(l, operand(op, 2))[r];
    (op->at.unit ? multiply_on_unit : multiply_and_add)(l, op);
}
