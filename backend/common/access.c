// The addresses and predicates of accesses to global memory. Positions are compared in 32 bits, and offsets
// are 64 bits wide.
#include "access.h"

// Returns whether an access must stop at its `end` along dimension `d`. Reading past `end` is cheaper, but is
// a race in a tensor that others may write.
static bool minds_end(Lowering *l, const Op *op, int d) {
    const Value *end = access_end(op, d), *dimension = operand(access_tensor(op), d);
    if (end == dimension || facts_ordered(l->facts, dimension, 0, end)) return false;
    return op->at.axes.items[d] < 0 || !access_reads_input(l->kernel, op) || op->at.exact >> d & 1;
}

static LLVMValueRef limit_of(Lowering *l, const Op *op, int d) {
    const Value *end = access_end(op, d), *dimension = operand(access_tensor(op), d);
    LLVMValueRef size = index_cast(l, LLVMTrunc, scalar_of(l, dimension), l->e->i32);
    if (!minds_end(l, op, d)) return size;
    LLVMValueRef limit = scalar_of(l, end);
    if (facts_of(l->facts, end).min < 0 || !fits_i32(l, end)) limit = index_clamp(l, limit, 0, INT32_MAX);
    limit = index_cast(l, LLVMTrunc, limit, l->e->i32);
    if (facts_ordered(l->facts, end, 0, dimension)) return limit;
    return index_select(l, index_compare(l, LLVMIntSLT, limit, size), limit, size);
}

// Returns whether the first `width` positions along dimension `d` are provably in bounds.
static bool starts_inside(Lowering *l, const Op *op, int d, int width) {
    const Value *index = access_index(op, d);
    return !is_tile(index) && facts_of(l->facts, index).min >= 0 &&
           facts_ordered(l->facts, index, width, operand(access_tensor(op), d)) &&
           (!minds_end(l, op, d) || facts_ordered(l->facts, index, width, access_end(op, d)));
}

static bool stays_inside(Lowering *l, const Op *op, int d) {
    return starts_inside(l, op, d, access_width(op, d));
}

bool access_may_cut(Lowering *l, const Op *op, int vector_width) {
    int last = access_rank(op) - 1;
    if (vector_width == 1 || stays_inside(l, op, last)) return false;
    if (op->code != OP_LOAD && vector_width == least_elements(access_type(op).element)) return false;
    return facts_of(l->facts, operand(access_tensor(op), last)).multiple % vector_width ||
           (minds_end(l, op, last) && facts_of(l->facts, access_end(op, last)).multiple % vector_width);
}

static LLVMValueRef position_of(Lowering *l, const Op *op, int d, int r) {
    const Value *index = access_index(op, d);
    return index_of(l, index, registers_of(l, index)[is_tile(index) ? r : 0]);
}

// Elements that share a byte share an address, so along the last dimension there are fewer addresses than
// positions.
static int sharing_digits(const Op *op, int d) {
    return d == access_rank(op) - 1 ? floor_log2(least_elements(access_type(op).element)) : 0;
}

// Returns the bytes between addresses that lie `count` apart along dimension `d`. Two unsigned 32-bit factors
// multiply in one instruction.
static LLVMValueRef strides(Lowering *l, const Op *op, int d, LLVMValueRef count) {
    Element element = access_type(op).element;
    LLVMValueRef stride = l->tensors[operand(op, 0)->id].strides[d];
    stride = index_with(l, LLVMLShr, stride, floor_log2(least_elements(element)) - sharing_digits(op, d));
    count = index_with(l, LLVMMul, count, element_bytes(element));
    return index_op(l, LLVMMul, stride, index_cast(l, LLVMZExt, count, l->e->i64));
}

// Returns a stride in bytes. It fits 32 bits if a hardware-bounded access runs along that dimension.
static LLVMValueRef stride_bytes(Lowering *l, const Op *op, int d) {
    LLVMValueRef bytes = strides(l, op, d, i32_of(l->e, 1));
    if (op->at.axes.items[d] < 0 || !access_is_bounded(l, op)) return bytes;
    return index_cast(l, LLVMZExt, index_cast(l, LLVMTrunc, bytes, l->e->i32), l->e->i64);
}

// Returns a position's offset in bytes. A negative gathered position is masked, but a span may start before
// the tensor, so only a span's position is sign-extended.
static LLVMValueRef position_offset(Lowering *l, const Op *op, int d, int r) {
    bool has_sign = op->at.axes.items[d] >= 0 && facts_of(l->facts, access_index(op, d)).min < 0;
    LLVMValueRef position = index_with(l, LLVMAShr, position_of(l, op, d, r), sharing_digits(op, d));
    position = index_cast(l, has_sign ? LLVMSExt : LLVMZExt, position, l->e->i64);
    return index_op(l, LLVMMul, position, stride_bytes(l, op, d));
}

// ---- Accesses that the hardware bounds

bool access_is_bounded(Lowering *l, const Op *op) {
    if (!l->target->bounded_accesses || !takes_vectors(l->target, op) || !access_type(op).rank ||
        access_gathers(op))
        return false;
    if (access_tensor(op)->at.loose)
        return false; // What a range check makes of such a vector is not documented.
    return access_tensor(op)->at.box.count || access_most_bytes(l->kernel, l->facts, op).max <= INT32_MAX;
}

// Returns the dimension whose bounds check is just a bound on the offset, or -1. That is the outermost
// dimension that the tile runs along, provided that the inner ones fit within its stride.
static int ordered_dimension(Lowering *l, const Op *op) {
    int outer = -1;
    for (int d = 0; d < access_rank(op); d++) {
        if (op->at.axes.items[d] < 0) continue;
        Facts facts = facts_of(l->facts, access_index(op, d));
        if (facts.min < 0 || facts.max > INT32_MAX) return -1;
        if (outer < 0) outer = d;
    }
    return l->kernel->params.items[access_tensor(op)->at.param].strided || outer == access_rank(op) - 1
               ? -1
               : outer;
}

// Folds what bounds checks it can into the extent, which the hardware checks at no cost in instructions.
static void bound_access(Lowering *l, TileAccess *a) {
    const Op *op = a->op;
    int outer = ordered_dimension(l, op);
    bool by_rows = outer >= 0 && a->limits[outer];
    a->extent =
        by_rows ? index_cast(l, LLVMTrunc, stride_bytes(l, op, outer), l->e->i32) : i32_of(l->e, INT32_MAX);
    for (int d = 0; d < access_rank(op); d++) {
        if (op->at.axes.items[d] >= 0 || !a->limits[d]) continue;
        a->extent = index_select(l, index_compare(l, LLVMIntULT, position_of(l, op, d, 0), a->limits[d]),
                                 a->extent, i32_of(l->e, 0));
        a->limits[d] = NULL;
    }
    if (!by_rows) return;
    LLVMValueRef rows = index_op(l, LLVMSub, a->limits[outer], position_of(l, op, outer, 0));
    rows = index_select(l, index_test(l, LLVMIntSGT, rows, 0), rows, i32_of(l->e, 0));
    rows = l->backend->uniform(l, rows); // Otherwise LLVM would clamp it by a vector instruction.
    LLVMValueRef width = i32_of(l->e, access_width(op, outer));
    a->extent = index_op(l, LLVMMul, a->extent,
                         index_select(l, index_compare(l, LLVMIntULT, rows, width), rows, width));
    a->limits[outer] = NULL;
}

// ---- Registers

// Returns the address of the tile's first element. Loop-invariant terms are added first, so that LLVM can
// hoist their sum.
static LLVMValueRef first_element(Lowering *l, const Op *op) {
    const Op *loop = enclosing(op, OP_FOR);
    LLVMValueRef terms[2] = {i64_of(l->e, 0), i64_of(l->e, 0)},
                 pointer = l->tensors[operand(op, 0)->id].pointer;
    for (int d = 0; d < access_rank(op); d++) {
        const Value *index = access_index(op, d);
        LLVMValueRef *term = &terms[loop && defined_inside(index, loop)];
        if (!is_tile(index)) *term = index_op(l, LLVMAdd, *term, position_offset(l, op, d, 0));
    }
    return offset_pointer(l, offset_pointer(l, pointer, terms[0]), terms[1]);
}

TileAccess access_in_vectors(Lowering *l, const Op *op, const Layout *layout, int most) {
    TileAccess a = {.op = op, .layout = layout, .type = access_type(op), .axis = access_contiguous_axis(op)};
    a.thread = i64_of(l->e, 0);
    for (int d = 0; d < access_rank(op); d++) {
        int axis = op->at.axes.items[d];
        a.limits[d] = stays_inside(l, op, d) ? NULL : limit_of(l, op, d);
        if (axis < 0) continue;
        if (axis == a.axis && d < access_rank(op) - 1) most = 1;
        LLVMValueRef coordinate =
            index_with(l, LLVMLShr, thread_coordinate(l, layout, axis), sharing_digits(op, d));
        a.thread = index_op(l, LLVMAdd, a.thread, strides(l, op, d, coordinate));
    }
    a.base = first_element(l, op);
    a.vector_width = widest_vector(layout, a.axis, most);
    a.cut = access_may_cut(l, op, a.vector_width);
    if (access_is_bounded(l, op)) bound_access(l, &a);
    return a;
}

TileAccess access_begin(Lowering *l, const Op *op, const Layout *layout) {
    return access_in_vectors(l, op, layout,
                             takes_vectors(l->target, op) ? access_vector_elements(l->facts, op) : 1);
}

LLVMValueRef access_is_aligned(Lowering *l, const Op *op, int vector_width) {
    const Tensor *tensor = &l->tensors[operand(op, 0)->id];
    Element element = access_type(op).element;
    int last = access_rank(op) - 1;
    LLVMValueRef bits = i32_of(l->e, 0);
    if (!access_tensor(op)->at.aligned) {
        bits = index_with(l, LLVMUDiv, index_cast(l, LLVMPtrToInt, tensor->pointer, l->e->i32),
                          element_bytes(element));
        bits = index_with(l, LLVMMul, bits, least_elements(element));
        for (int d = 0; d < last; d++)
            bits = index_op(l, LLVMOr, bits, index_cast(l, LLVMTrunc, tensor->strides[d], l->e->i32));
    }
    if (facts_of(l->facts, access_index(op, last)).multiple < vector_width)
        bits = index_op(l, LLVMOr, bits, position_of(l, op, last, 0));
    return index_test(l, LLVMIntEQ, index_with(l, LLVMURem, bits, vector_width), 0);
}

// Returns the elements by which register r lies past the address that its start, its thread and its place add
// up to.
static LLVMValueRef odd_elements(Lowering *l, const TileAccess *a, int r) {
    int least = least_elements(a->type.element), place[MAX_RANK];
    if (a->vector_width >= least) return i32_of(l->e, 0);
    LLVMValueRef odd = index_with(l, LLVMAnd, position_of(l, a->op, access_rank(a->op) - 1, r), least - 1);
    if (a->axis < 0) return odd;
    layout_place(a->layout, LEVEL_REGISTER, r, place);
    odd = index_op(l, LLVMAdd, odd,
                   index_with(l, LLVMAnd, thread_coordinate(l, a->layout, a->axis), least - 1));
    return index_with(l, LLVMAdd, odd, place[a->axis] % least);
}

GlobalAddress access_address(Lowering *l, const TileAccess *a, int r) {
    GlobalAddress address = {a->base, a->thread, i64_of(l->e, 0), 0, a->op, a->extent};
    int place[MAX_RANK];
    LLVMValueRef carry = index_with(l, LLVMUDiv, odd_elements(l, a, r), least_elements(a->type.element));
    address.thread = index_op(l, LLVMAdd, address.thread, index_cast(l, LLVMZExt, carry, l->e->i64));
    layout_place(a->layout, LEVEL_REGISTER, r, place);
    for (int d = 0; d < access_rank(a->op); d++) {
        int axis = a->op->at.axes.items[d];
        if (is_tile(access_index(a->op, d))) {
            address.thread = index_op(l, LLVMAdd, address.thread, position_offset(l, a->op, d, r));
        } else if (axis >= 0) {
            LLVMValueRef step = strides(l, a->op, d, i32_of(l->e, place[axis] >> sharing_digits(a->op, d)));
            if (LLVMIsAConstantInt(step) &&
                LLVMConstIntGetZExtValue(step) + (uint64_t)address.bytes <= INT32_MAX)
                address.bytes += LLVMConstIntGetSExtValue(step);
            else
                address.step = index_op(l, LLVMAdd, address.step, step);
        }
    }
    return address;
}

LLVMValueRef global_pointer(Lowering *l, const GlobalAddress *address) {
    LLVMValueRef pointer =
        offset_pointer(l, offset_pointer(l, address->base, address->thread), address->step);
    return offset_pointer(l, pointer, i64_of(l->e, address->bytes));
}

static LLVMValueRef counts_along(Lowering *l, const TileAccess *a, int d, int r, const int place[MAX_RANK]) {
    const Value *index = access_index(a->op, d);
    int axis = a->op->at.axes.items[d];
    LLVMValueRef position = position_of(l, a->op, d, r);
    if (axis < 0) return index_compare(l, LLVMIntULT, position, a->limits[d]);
    LLVMValueRef thread = thread_coordinate(l, a->layout, axis);
    Facts facts = facts_of(l->facts, index);
    if (facts.min < 0 || facts.max > INT32_MAX) {
        position = index_with(l, LLVMAdd, index_op(l, LLVMAdd, position, thread), place[axis]);
        return index_compare(l, LLVMIntULT, position, a->limits[d]);
    }
    // The check is one comparison with a constant for each register.
    LLVMValueRef room = index_op(l, LLVMSub, a->limits[d], position);
    if (!place[axis]) return index_compare(l, LLVMIntSGT, room, thread);
    if (facts.max > INT32_MAX - 2 * MAX_ELEMENTS && !starts_inside(l, a->op, d, 0))
        room = index_select(l, index_test(l, LLVMIntSGT, room, 0), room, i32_of(l->e, 0));
    return index_test(l, LLVMIntSGT, index_op(l, LLVMSub, room, thread), place[axis]);
}

LLVMValueRef access_inside(Lowering *l, const TileAccess *a, int r) {
    int place[MAX_RANK];
    layout_place(a->layout, LEVEL_REGISTER, r, place);
    LLVMValueRef inside = i1_of(l->e, true);
    for (int d = 0; d < access_rank(a->op); d++)
        if (a->limits[d]) inside = both(l, inside, counts_along(l, a, d, r, place));
    return inside;
}

LLVMValueRef access_present(Lowering *l, const TileAccess *a, int r) {
    int place[MAX_RANK], last = access_rank(a->op) - 1;
    LLVMValueRef present = i32_of(l->e, bytes_for(a->type.element, a->vector_width));
    if (a->cut) {
        layout_place(a->layout, LEVEL_REGISTER, r, place);
        LLVMValueRef left = index_op(l, LLVMSub, a->limits[last], position_of(l, a->op, last, r));
        left = index_with(l, LLVMSub, index_op(l, LLVMSub, left, thread_coordinate(l, a->layout, a->axis)),
                          place[a->axis]);
        int least = least_elements(a->type.element);
        LLVMValueRef bytes = index_with(l, LLVMUDiv, index_with(l, LLVMAdd, left, least - 1), least);
        bytes = index_with(l, LLVMMul, bytes, element_bytes(a->type.element));
        present = index_select(l, index_test(l, LLVMIntULT, left, a->vector_width), bytes, present);
    }
    return index_select(l, access_inside(l, a, r), present, i32_of(l->e, 0));
}

LLVMValueRef access_is_uncut(Lowering *l, const TileAccess *a) {
    if (!a->cut) return i1_of(l->e, true);
    int last = access_rank(a->op) - 1;
    LLVMValueRef room = index_op(l, LLVMSub, a->limits[last], position_of(l, a->op, last, 0));
    return index_op(l, LLVMOr,
                    index_test(l, LLVMIntEQ, index_with(l, LLVMURem, a->limits[last], a->vector_width), 0),
                    index_test(l, LLVMIntUGE, room, a->type.shape[a->axis]));
}

LLVMValueRef access_load(Lowering *l, const TileAccess *a, int r, LLVMValueRef exists) {
    int bytes = (int)bytes_for(a->type.element, a->vector_width);
    LLVMValueRef when = is_never(exists) ? exists : both(l, access_inside(l, a, r), exists);
    if (is_never(when)) return LLVMConstNull(memory_type(l, bytes));
    GlobalAddress from = access_address(l, a, r);
    LLVMValueRef bits = (l->backend->load ? l->backend->load : load_portably)(l, &from, bytes, when);
    return shift_down(l, bits, a->type.element, odd_elements(l, a, r));
}
