// Products of a type that no matrix unit takes: a loop along K of plain multiply-adds.
#include "product.h"

enum { FMA_DEPTH = 4, FMAS_IN_A_TRIP = 256 };

// Reads a thread's rows of A, or columns of B, at `step` positions along K, and widens them to the
// accumulator's type.
static Operand read_widened(Lowering *l, const Op *op, int which, int step) {
    const Value *view = operand(op, which);
    Layout *layout = NEW(l->arena, Layout);
    *layout = layout_without(result(op, 0)->layout, !which);
    layout_extend(layout, LEVEL_REGISTER, !which, step);
    layout_extend(layout, LEVEL_WARP, !which, view->type.shape[!which] / step); // counts the trips
    Operand read = read_view(l, view, layout, !which, 0);
    int count = layout_size(layout, LEVEL_REGISTER);
    LLVMValueRef *wide = new_registers(l, count);
    elements_cast(l->e, count, read.elements, view->type.element, result(op, 0)->type.element, wide);
    return (Operand){layout, wide, 0};
}

static LLVMValueRef operand_element(Operand from, int row, int column) {
    return from.elements[layout_register_at(from.layout, (int[MAX_RANK]){row, column})];
}

void multiply_and_add(Lowering *l, const Op *op) {
    const Value *out = result(op, 0);
    int count = register_count(out), depth = operand(op, 0)->type.shape[COLUMNS], step = FMA_DEPTH;
    while (step > 1 && (depth % step || count * step > FMAS_IN_A_TRIP)) step /= 2;
    LLVMValueRef *accumulator = registers_of(l, out), warp = l->warp;
    Loop loop = loop_begin(l, l->e->i32, count, accumulator);
    l->warp = trip_warp(l, loop.trip);
    Operand a = read_widened(l, op, 0, step), b = read_widened(l, op, 1, step);
    l->warp = warp;
    for (int i = 0; i < step * count; i++) {
        int k = i / count, r = i % count, place[MAX_RANK];
        layout_place(out->layout, LEVEL_REGISTER, r, place);
        LLVMValueRef x = operand_element(a, place[ROWS], k), y = operand_element(b, k, place[COLUMNS]);
        accumulator[r] = element_is_float(out->type.element)
                             ? emit_overloaded(l->e, "llvm.fma", ARGS(x, y, accumulator[r]))
                             : emit_add(l->e, accumulator[r], emit_mul(l->e, x, y));
    }
    loop_end(l, &loop, i32_of(l->e, depth / step), i1_of(l->e, true), count, accumulator);
}
