// Products that are done when they return, as those of a synchronous matrix unit are.
#include "product.h"

enum { MAX_FRAGMENT = 64 };

Operand read_view(Lowering *l, const Value *view, const Layout *layout, int k_axis, int k) {
    SharedTile tile = view_tile(l, view);
    Transfer transfer = {.tile = &tile, .layout = layout};
    transfer.lanes = new_registers(l, layout_size(layout, LEVEL_REGISTER));
    transfer.origin[k_axis] = k;
    shared_transfer(l, &transfer);
    return (Operand){layout, transfer.lanes, 0};
}

static Operand operand_step(Lowering *l, const Op *op, int which, int k) {
    const Value *value = operand(op, which);
    if (is_tile(value)) return (Operand){value->layout, registers_of(l, value), k};
    const MatrixUnit *unit = product_unit(l->target, op);
    Layout layout = layout_operand(unit, result(op, 0)->layout, which, unit->k);
    return read_view(l, value, arena_copy(l->arena, &layout, sizeof layout), !which, k);
}

static void take_fragment(Operand from, const Layout *fragment, int row, int column, LLVMValueRef *lanes) {
    int numbers[MAX_FRAGMENT], count = fragment_registers(from.layout, fragment, row, column, numbers);
    for (int i = 0; i < count; i++) lanes[i] = from.lanes[numbers[i]];
}

static void multiply_step(Lowering *l, const Op *op, Operand a, Operand b) {
    const MatrixUnit *unit = product_unit(l->target, op);
    const Value *out = result(op, 0);
    LLVMValueRef *sums = registers_of(l, out), left[MAX_FRAGMENT], right[MAX_FRAGMENT], c[MAX_FRAGMENT];
    for (int r = 0, registers = register_count(out); r < registers; r++) {
        int place[MAX_RANK], numbers[MAX_FRAGMENT];
        layout_place(out->layout, LEVEL_REGISTER, r, place);
        if (place[ROWS] % unit->m || place[COLUMNS] % unit->n) continue;
        take_fragment(a, unit->a, place[ROWS], a.k, left);
        take_fragment(b, unit->b, b.k, place[COLUMNS], right);
        int count = fragment_registers(out->layout, unit->c, place[ROWS], place[COLUMNS], numbers);
        for (int i = 0; i < count; i++) c[i] = sums[numbers[i]];
        l->backend->multiply(l, unit, left, right, c);
        for (int i = 0; i < count; i++) sums[numbers[i]] = c[i];
    }
}

// Each step's fragments are loaded during the step before. Where a loop does nothing but add one product to
// what it carries, that goes on across its trips: the last step *lags* into the next trip, and keeps the unit
// busy while that trip's copies start and its first fragments arrive. The first trip inherits zeros.
struct Lag {
    const Op *product;
    Layout layouts[2];
    LLVMValueRef *variables[2]; // one for each word
    Operand first[2];           // if they have been read early
};

static const Op *only_product(Lowering *l, const Op *loop) {
    const Op *product = NULL;
    EACH_OP_DEEP(op, loop->regions[0]) {
        bool needs_registers = op->code == OP_COPY
                                   ? op->at.engine == ENGINE_THREADS ||
                                         (op->at.engine == ENGINE_ASYNC && !access_tensor(op)->at.aligned)
                                   : op->results.count && is_tile(result(op, 0));
        if (needs_registers && (product || op->code != OP_ISSUE || parent_op(op) != loop)) return NULL;
        if (needs_registers) product = op;
    }
    const MatrixUnit *unit = product ? product_unit(l->target, product) : NULL;
    if (!unit || unit->asynchronous || is_tile(operand(product, 0)) || is_tile(operand(product, 1)))
        return NULL;
    const Value *sums = operand(product, 2), *out = result(product, 0);
    bool carried = sums->region == loop->regions[0] && sums->uses.count == 1 && out->uses.count == 1 &&
                   *loop_next(loop, sums->index - 1) == out;
    return carried && operand(product, 0)->type.shape[COLUMNS] > unit->k ? product : NULL;
}

// Reads the lagging operand; or writes it, if there are `lanes`.
static Operand visit_lag(Lowering *l, int which, const LLVMValueRef *lanes) {
    const Layout *layout = &l->lag->layouts[which];
    Element element = operand(l->lag->product, which)->type.element;
    int count = layout_size(layout, LEVEL_REGISTER), run = WORD_BYTES / element_bytes(element);
    LLVMValueRef *read = new_registers(l, count), *variable = l->lag->variables[which];
    for (int r = 0; r < count; r += run, variable++) {
        if (!*variable) *variable = new_variable(l, l->e->i32);
        if (lanes)
            store_bits(l, *variable, pack_lanes(l, run, lanes + r));
        else
            unpack_lanes(l, load_bits(l, *variable, WORD_BYTES), lane_type(l->e, element), run, read + r);
    }
    return (Operand){layout, read, 0};
}

void begin_lag(Lowering *l, const Op *loop) {
    const Op *product = l->backend->products_lag ? only_product(l, loop) : NULL;
    if (!product) return;
    const MatrixUnit *unit = product_unit(l->target, product);
    l->lag = NEW(l->arena, struct Lag);
    l->lag->product = product;
    for (int which = 0; which < 2; which++) {
        l->lag->layouts[which] = layout_operand(unit, result(product, 0)->layout, which, unit->k);
        int count = layout_size(&l->lag->layouts[which], LEVEL_REGISTER);
        LLVMValueRef *zeros = new_registers(l, count);
        for (int r = 0; r < count; r++) zeros[r] = lane_constant(l->e, unit->element, 0);
        l->lag->variables[which] = new_registers(l, count);
        visit_lag(l, which, zeros);
    }
}

static void multiply_lag(Lowering *l) {
    Operand a = visit_lag(l, 0, NULL);
    multiply_step(l, l->lag->product, a, visit_lag(l, 1, NULL));
}

// No read of shared memory can pass a copy into it, so the first ones go before the trip's copies.
void read_ahead(Lowering *l, const Op *copies) {
    const Op *product = l->lag->product, *op = copies->next;
    while (op->code == OP_VIEW || op->code == OP_COPY_GROUP || op->code == OP_ADVANCE) op = op->next;
    for (int which = 0; op == product && which < 2; which++) {
        lower_op(l, operand(product, which)->op);
        l->lag->first[which] = operand_step(l, product, which, 0);
    }
}

void end_lag(Lowering *l, const Op *loop) {
    if (!l->lag || parent_op(l->lag->product) != loop) return;
    multiply_lag(l);
    l->lag = NULL;
}

static void multiply_on_unit(Lowering *l, const Op *op) {
    int depth = operand(op, 0)->type.shape[COLUMNS], step = product_unit(l->target, op)->k;
    Operand now[2] = {0};
    for (int k = 0; k < depth; k += step) {
        Operand a = now[0], b = now[1];
        for (int which = 0; which < 2; which++)
            now[which] = !k && l->lag && l->lag->first[which].lanes ? l->lag->first[which]
                                                                    : operand_step(l, op, which, k);
        if (k)
            multiply_step(l, op, a, b);
        else if (l->lag)
            multiply_lag(l);
    }
    for (int which = 0; l->lag && which < 2; which++) visit_lag(l, which, now[which].lanes);
    if (!l->lag) multiply_step(l, op, now[0], now[1]);
}

void lower_product(Lowering *l, const Op *op) {
    LLVMValueRef *sums = define(l, result(op, 0));
    for (int r = register_count(result(op, 0)); r--;) sums[r] = registers_of(l, operand(op, 2))[r];
    (op->at.unit ? multiply_on_unit : multiply_and_add)(l, op);
}
