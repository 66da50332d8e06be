// `gather`: the threads write the tile to the role's shared memory in row-major order, and each reads the
// places that it wants. A tile that does not fit there passes in rounds, one run of places at a time.
#include "lower.h"

typedef struct Round {
    int first, count; // its places in the tile
    int element_bytes;
} Round;

static LLVMValueRef slot_pointer(Lowering *l, const Round *round, LLVMValueRef slot) {
    return offset_pointer(l, shared_pointer(l, l->role->at.offset),
                          index_with(l, LLVMMul, slot, round->element_bytes));
}

// Neighbouring registers under one condition share a branch.
static void write_round(Lowering *l, const Value *tile, const Round *round) {
    const Layout *layout = tile->layout;
    const LLVMValueRef *owned = elements_owned(l, layout, tile->type);
    int weights[MAX_DIGITS] = {0}, farthest = 0, count = register_count(tile), place[MAX_RANK];
    for (int d = 0; d < layout->count; d++) {
        const Digit *digit = &layout->digits[d];
        if (digit->level == LEVEL_REGISTER || digit->axis == COPIES) continue;
        weights[d] = digit->stride * (int)type_stride(tile->type, digit->axis);
        farthest += weights[d] * (digit->extent - 1);
    }
    LLVMValueRef thread = thread_sum(l, layout, weights), *slots = new_registers(l, count),
                 *when = new_registers(l, count);
    for (int r = 0; r < count; r++) {
        int start = -round->first;
        layout_place(layout, LEVEL_REGISTER, r, place);
        for (int axis = 0; axis < tile->type.rank; axis++)
            start += place[axis] * (int)type_stride(tile->type, axis);
        if (start + farthest < 0 || start >= round->count || is_never(owned[r])) continue;
        slots[r] = index_with(l, LLVMAdd, thread, start);
        bool fits = start >= 0 && (start + farthest < round->count ||
                                   round->first + round->count == type_elements(tile->type));
        when[r] = fits ? owned[r] : both(l, owned[r], index_test(l, LLVMIntULT, slots[r], round->count));
    }
    for (int first = 0, r = 0; first < count; first = r) {
        while (r < count && when[r] == when[first]) r++;
        if (!when[first]) continue;
        Branch branch = branch_begin(l, when[first]);
        for (int i = first; i < r; i++)
            store_bits(l, slot_pointer(l, round, slots[i]), pack_elements(l, 1, &registers_of(l, tile)[i]));
        branch_end(l, &branch, 0, NULL);
    }
}

// A thread whose place is not in this round, or is only padding, reads the first slot instead, which needs no
// branch.
static void read_round(Lowering *l, const Value *positions, const Value *out, const Round *round) {
    LLVMValueRef *elements = registers_of(l, out), *exists = elements_exist(l, out->layout, out->type);
    for (int r = 0, count = register_count(out); r < count; r++) {
        LLVMValueRef slot = with_int(l->e, LLVMSub, registers_of(l, positions)[r], round->first), element;
        slot = index_select(l, exists[r], slot, i32_of(l->e, 0));
        LLVMValueRef inside = compare_int(l->e, LLVMIntULT, slot, round->count);
        LLVMValueRef pointer = slot_pointer(l, round, emit_select(l->e, inside, slot, i32_of(l->e, 0)));
        unpack_elements(l, load_bits(l, pointer, round->element_bytes), LLVMTypeOf(elements[r]), 1, &element);
        elements[r] = emit_select(l->e, inside, element, elements[r]);
    }
}

void lower_gather(Lowering *l, const Op *op) {
    const Value *tile = operand(op, 0), *out = result(op, 0);
    int bytes = element_bytes(tile->type.element), total = (int)type_elements(tile->type);
    int room = exchange_area(l, op).bytes / bytes;
    if (!room) internal_error("a role has no shared memory for a 'gather'");
    LLVMValueRef *elements = define(l, out);
    for (int r = register_count(out); r--;) elements[r] = element_constant(l->e, out->type.element, 0);
    for (int first = 0; first < total; first += room) {
        Round round = {first, (int)min_of(room, total - first), bytes};
        sync_role(l);
        write_round(l, tile, &round);
        sync_role(l);
        read_round(l, operand(op, 1), out, &round);
    }
}
