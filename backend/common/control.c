// The IR's control flow: branches and loops, and the tiles that cross them.
#include "lower.h"

#include "heddle/structure.h"

enum { MOST_APART = 8 };

typedef VEC(LLVMValueRef) RegisterList; // those of several values, one after another

// 8-bit floats cross in the pairs that their conversions take, or each would have to be packed again.
static int tuple_width(Lowering *l, const Value *value) {
    if (!is_tile(value)) return 1;
    if (l->backend->tuple_width) return l->backend->tuple_width(l, value);
    Element element = value->type.element;
    return element_is_float(element) && element_bits(element) == 8 && register_count(value) % 2 == 0 ? 2 : 1;
}

static bool is_narrow(const Value *value) {
    return element_bits(value->type.element) < 32;
}

// Whether a loop carries a few narrow elements straight from loads of their own. Each then keeps its word,
// since packing them would wait for the loads.
static bool stays_apart(Lowering *l, const Op *op, int i) {
    const Value *next = op->code == OP_FOR ? *loop_next(op, i) : NULL;
    return next && defined_by(next, OP_LOAD) && is_tile(next) && is_narrow(next) &&
           next->type.element != BOOL && register_count(next) <= MOST_APART &&
           access_vector_elements(l->facts, next->op) == 1;
}

// `values`, from `first` on, stand for the op's results.
static RegisterList gather(Lowering *l, const Op *op, const Values *values, int first) {
    RegisterList registers = {0};
    for (int i = first; i < values->count; i++) {
        const Value *value = values->items[i];
        bool apart = stays_apart(l, op, i - first);
        for (int r = 0, count = register_count(value), each = apart ? 1 : tuple_width(l, value); r < count;
             r += each) {
            const LLVMValueRef *from = registers_of(l, value) + r;
            VEC_PUSH(l->arena, &registers,
                     apart              ? convert(l->e, LLVMZExt, pack_elements(l, 1, from), l->e->i32)
                     : each == 1        ? *from
                     : is_narrow(value) ? pack_elements(l, each, from)
                                        : emit_vector(l->e, each, from));
        }
    }
    return registers;
}

static void scatter(Lowering *l, const Op *op, RegisterList registers, const Values *values, int first) {
    for (int i = first; i < values->count; i++) {
        const Value *value = values->items[i];
        bool apart = stays_apart(l, op, i - first);
        LLVMTypeRef type = element_type(l->e, value->type.element);
        LLVMValueRef *to = define(l, value);
        for (int r = 0, count = register_count(value), each = apart ? 1 : tuple_width(l, value); r < count;
             r += each) {
            LLVMValueRef bits = *registers.items++;
            if (apart) bits = convert(l->e, LLVMTrunc, bits, memory_type(l, bytes_of(type)));
            if (each == 1 && !apart)
                to[r] = bits;
            else
                unpack_elements(l, bits, type, each, to + r);
        }
    }
}

static RegisterList lower_arm(Lowering *l, const Region *arm) {
    lower_body(l, arm);
    return gather(l, arm->owner, &arm->last->operands, 0);
}

// Without a branch, the assembler can spread the copies among the products that follow them.
static bool only_starts_copies(const Op *branch) {
    const Region *arm = branch->regions[0];
    for (const Op *op = arm->first; op != arm->last; op = op->next) {
        bool cheap = !op_is(op, EFFECTS) && !op->regions[0] && !is_tile(result(op, 0)) &&
                     (!op->operands.count || !is_tile(operand(op, 0)));
        if (op->code == OP_COPY ? op->at.engine != ENGINE_ASYNC || !access_tensor(op)->at.aligned : !cheap)
            return false;
    }
    return contains(branch, OP_COPY) && !branch->results.count &&
           branch->regions[1]->first == branch->regions[1]->last;
}

void lower_if(Lowering *l, const Op *op) {
    if (l->backend->copy_async && l->role && !l->role->at.ahead && only_starts_copies(op)) {
        l->copies_when = scalar_of(l, operand(op, 0));
        lower_body(l, op->regions[0]);
        l->copies_when = NULL;
        return;
    }
    Branch branch = branch_begin(l, scalar_of(l, operand(op, 0)));
    RegisterList registers = lower_arm(l, op->regions[0]);
    if (registers.count || op->regions[1]->first != op->regions[1]->last) {
        branch_else(l, &branch, registers.count, registers.items);
        registers = lower_arm(l, op->regions[1]);
    }
    branch_end(l, &branch, registers.count, registers.items);
    scatter(l, op, registers, &op->results, 0);
}

void lower_for(Lowering *l, const Op *op) {
    const Region *body = op->regions[0];
    LLVMValueRef trips = scalar_of(l, operand(op, 0));
    bool runs = facts_of(l->facts, operand(op, 0)).min > 0;
    Branch guard = branch_begin(l, runs ? i1_of(l->e, true) : index_test(l, LLVMIntNE, trips, 0));

    RegisterList registers = gather(l, op, &op->operands, 1);
    Loop loop = loop_begin(l, LLVMTypeOf(trips), registers.count, registers.items);
    // What one grid could leave outside would hold a register through all the others.
    loop.keeps_invariants = !l->role && contains(op, OP_GRID);
    *define(l, loop_trip(op)) = loop.trip;
    scatter(l, op, registers, &body->arguments, 1);
    (op->at.parallel && is_constant(operand(op, 0), ENDLESS) ? lower_iteration : lower_body)(l, body);
    registers = gather(l, op, &body->last->operands, 1);
    locate(l, op->loc);
    loop_end(l, &loop, is_constant(operand(op, 0), ENDLESS) ? NULL : trips, scalar_of(l, *loop_again(op)),
             registers.count, registers.items);

    if (registers.count && !is_always(guard.condition)) {
        branch_else(l, &guard, registers.count, registers.items);
        registers = gather(l, op, &op->operands, 1);
    }
    branch_end(l, &guard, registers.count, registers.items);
    scatter(l, op, registers, &op->results, 0);
}
