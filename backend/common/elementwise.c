// The ops that work element by element.
//
// A long chain of them is emitted a few registers at a time. Op by op, each of its intermediate tiles would
// be live as a whole, and an assembler does not reorder that much. It reorders nothing across the branches of
// a correctly rounded division or root, so any chain with one of those counts as long.
#include "division.h"

enum {
    CHAIN_REGISTERS = 8,
    LEAST_CHAIN_OPS = 12,
    MAX_BLOCK_ELEMENTS = 2500, // a few times what the hottest loops compute
};

// An op that is partly emitted. Registers that a broadcast filled hold the same operands, and share one
// result.
typedef struct Elementwise {
    const Op *op;
    Map seen;
    Divisors *divisors; // for a division whose elements share divisors
} Elementwise;

// Ends the basic block once it is long, since an assembler's time grows with the square of a block's length.
static void bound_block(Lowering *l, int elements) {
    l->block_elements += elements;
    if (l->block_elements < MAX_BLOCK_ELEMENTS || !l->backend->cut_block) return;
    l->backend->cut_block(l);
    l->block_elements = 0;
}

// Adds, subtracts or multiplies 16-bit floats two at a time, if one operand has them packed already.
static bool compute_pairs(Lowering *l, const Op *op, int first, int count) {
    bool is_basic = op->code == OP_ADD || op->code == OP_SUB || op->code == OP_MUL;
    if (!is_basic || count % 2 || !l->e->scalar->has_pairs(l->e, result(op, 0)->type.element)) return false;
    LLVMValueRef *x = registers_of(l, operand(op, 0)), *y = registers_of(l, operand(op, 1));
    for (int r = first; r < first + count; r += 2)
        if (!source_vector(l->e, 2, x + r) && !source_vector(l->e, 2, y + r)) return false;
    for (int r = first; r < first + count; r += 2) {
        LLVMValueRef pairs[] = {emit_vector(l->e, 2, x + r), emit_vector(l->e, 2, y + r)};
        LLVMValueRef pair = subtract_from_fields(l->e, l->facts, op, pairs);
        if (!pair) pair = lower_element(l->e, l->facts, op, pairs);
        for (int i = 0; i < 2; i++) registers_of(l, result(op, 0))[r + i] = emit_extract(l->e, pair, i);
    }
    bound_block(l, count);
    return true;
}

static void compute_registers(Lowering *l, Elementwise *work, int first, int count) {
    const Op *op = work->op;
    if (!first) work->divisors = shared_divisors(l, op);
    if (work->divisors) {
        divide_registers(l, work->divisors, first, count);
        bound_block(l, count);
        return;
    }
    if (compute_pairs(l, op, first, count)) return;
    int distinct = 0;
    LLVMValueRef *results = new_registers(l, count), **chosen = NEW_ARRAY(l->arena, LLVMValueRef *, count);
    for (int r = 0; r < count; r++) {
        LLVMValueRef elements[3] = {0};
        for (int i = 0; i < op->operands.count; i++)
            elements[i] = registers_of(l, operand(op, i))[is_tile(operand(op, i)) ? first + r : 0];
        chosen[r] = (LLVMValueRef *)map_get(&work->seen, (const void *)elements, sizeof elements);
        if (chosen[r]) continue;
        chosen[r] = &results[distinct++];
        *chosen[r] = op->code == OP_CAST ? elements[0] : lower_element(l->e, l->facts, op, elements);
        if (count > 1)
            map_put(l->arena, &work->seen, (const void *)elements, sizeof elements, (void *)chosen[r]);
    }
    if (op->code == OP_CAST) {
        const LLVMValueRef *from =
            arena_copy(l->arena, (const void *)results, (size_t)distinct * sizeof(LLVMValueRef));
        elements_cast(l->e, distinct, from, operand(op, 0)->type.element, result(op, 0)->type.element,
                      results);
    }
    for (int r = 0; r < count; r++) registers_of(l, result(op, 0))[first + r] = *chosen[r];
    bound_block(l, distinct);
}

void lower_elementwise(Lowering *l, const Op *op) {
    define(l, result(op, 0));
    compute_registers(l, &(Elementwise){.op = op}, 0, register_count(result(op, 0)));
}

// ---- Chains

static bool is_link(const Op *op, int registers) {
    return op_is(op, ELEMENTWISE) && register_count(result(op, 0)) == registers;
}

// Returns whether `op` can be emitted ahead of the chain: it is cheap, and uses none of the chain's results.
static bool may_precede(const Op *op, int registers, const Map *links) {
    VEC_EACH(value, &op->operands)
        if (map_get_pointer(links, *value)) return false;
    if (op_is(op, ELEMENTWISE) || op->code == OP_LOAD) return register_count(result(op, 0)) < registers;
    return op->code == OP_CONST || op->code == OP_IOTA || op->code == OP_BROADCAST || op->code == OP_RESHAPE;
}

const Op *lower_chain(Lowering *l, const Op *first) {
    int registers = op_is(first, ELEMENTWISE) ? register_count(result(first, 0)) : 0;
    if (registers <= 2 * CHAIN_REGISTERS) return first;
    VEC(Elementwise) chain = {0};
    Map links = {0};
    bool may_branch = false;
    const Op *end = first;
    for (; is_link(end, registers) || may_precede(end, registers, &links); end = end->next) {
        if (!is_link(end, registers)) continue;
        VEC_PUSH(l->arena, &chain, (Elementwise){.op = end});
        map_put_pointer(l->arena, &links, result(end, 0), result(end, 0));
        may_branch |= must_round_correctly(end);
    }
    if (chain.count < LEAST_CHAIN_OPS && !may_branch) return first;
    for (const Op *op = first; op != end; op = op->next) {
        if (is_link(op, registers))
            define(l, result(op, 0));
        else
            lower_op(l, op);
    }
    for (int r = 0; r < registers; r += CHAIN_REGISTERS) {
        VEC_EACH(work, &chain) {
            locate(l, work->op->loc);
            compute_registers(l, work, r, (int)min_of(CHAIN_REGISTERS, registers - r));
        }
    }
    return end;
}
