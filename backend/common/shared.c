// Tiles in shared memory: their addresses, and moving registers to and from them.
#include "lower.h"

enum { SWIZZLE_SOURCE_BIT = 7 };

static int floor_remainder(int x, int divisor) {
    return (x % divisor + divisor) % divisor;
}

SharedTile shared_tile(LLVMValueRef base, Type type, int axis, int swizzle) {
    SharedTile tile = {.base = base, .type = type, .axis = axis};
    int rows = 1;
    for (int other = type.rank - 1; other >= 0; other--) {
        if (other == axis) continue;
        tile.rows[other] = rows;
        rows *= type.shape[other];
    }
    tile.strip_width = swizzle ? elements_in(type.element, swizzle) : type.rank ? type.shape[axis] : 1;
    tile.row_bytes = (int)bytes_for(type.element, tile.strip_width);
    tile.strip_bytes = rows * tile.row_bytes;
    for (int bit = 0; VECTOR_BYTES << bit < swizzle; bit++)
        tile.flips[SWIZZLE_SOURCE_BIT + bit] = VECTOR_BYTES << bit;
    for (int bit = 0; swizzle == SCALE_SWIZZLE && 1 << bit < SCALE_ROWS; bit++)
        tile.flips[floor_log2(SCALE_SWIZZLE) + bit] = SCALE_SWIZZLE << bit ^ scale_row_offset(1 << bit);
    return tile;
}

SharedTile transposed_tile(const SharedTile *tile) {
    SharedTile swapped = *tile;
    swapped.axis = !tile->axis;
    for (int axis = 0; axis < 2; axis++) {
        swapped.type.shape[axis] = tile->type.shape[!axis];
        swapped.rows[axis] = tile->rows[!axis];
    }
    return swapped;
}

SharedTile view_tile(Lowering *l, const Value *view) {
    const Op *buffer = operand(view->op, 0)->op;
    Type type = result(buffer, 0)->type;
    SharedTile tile = shared_tile(scalar_of(l, view), buffer->at.spread ? with_element(type, U8) : type,
                                  buffer->at.axis, buffer->at.swizzle);
    tile.type = type;
    tile.is_spread = buffer->at.spread;
    if (l->backend->swizzle && buffer->at.swizzle) l->backend->swizzle(l, buffer, &tile);
    return view->op->at.transposed ? transposed_tile(&tile) : tile;
}

// ---- Addresses

static bool has_strips(const SharedTile *tile) {
    return tile->type.rank && tile->strip_width < tile->type.shape[tile->axis];
}

static int column_offset(const SharedTile *tile, int column) {
    int whole = tile->is_spread ? column / VECTOR_BYTES * VECTOR_BYTES : 0;
    return whole + (int)byte_of(tile->type.element, column - whole);
}

int shared_offset(const SharedTile *tile, const int coordinates[MAX_RANK]) {
    int along = coordinates[tile->axis];
    int column = has_strips(tile) ? floor_remainder(along, tile->strip_width) : along;
    int offset = (along - column) / tile->strip_width * tile->strip_bytes + column_offset(tile, column);
    for (int axis = 0; axis < tile->type.rank; axis++)
        offset += coordinates[axis] * tile->rows[axis] * tile->row_bytes;
    return offset;
}

int swizzled_offset(const SharedTile *tile, int offset) {
    int flips = 0;
    for (int bit = 0; bit < OFFSET_BITS; bit++) flips ^= offset >> bit & 1 ? tile->flips[bit] : 0;
    return offset ^ flips;
}

LLVMValueRef swizzle_offset(Lowering *l, const SharedTile *tile, LLVMValueRef offset) {
    LLVMValueRef moved = offset;
    for (int shift = 1 - OFFSET_BITS; shift < OFFSET_BITS; shift++) {
        int mask = 0;
        for (int bit = (int)max_of(shift, 0); bit < min_of(OFFSET_BITS, OFFSET_BITS + shift); bit++)
            mask |= tile->flips[bit] & 1 << (bit - shift);
        if (!mask) continue;
        LLVMValueRef shifted =
            index_with(l, shift < 0 ? LLVMShl : LLVMLShr, offset, shift < 0 ? -shift : shift);
        moved = index_op(l, LLVMXor, moved, index_with(l, LLVMAnd, shifted, mask));
    }
    return moved;
}

static int swizzle_period(const SharedTile *tile) {
    int bits = OFFSET_BITS;
    while (bits && !tile->flips[bits - 1]) bits--;
    return 1 << bits;
}

// The part of an offset that the lane and warp digits contribute.
typedef struct ThreadOffset {
    int weights[MAX_DIGITS];
    int bits;        // the bits that the sum may have set
    int last_column; // the highest column that it reaches in a strip
} ThreadOffset;

static ThreadOffset thread_offset(const SharedTile *tile, const Layout *layout) {
    ThreadOffset thread = {0};
    for (int d = 0; d < layout->count; d++) {
        const Digit *digit = &layout->digits[d];
        if (digit->level == LEVEL_REGISTER || digit->axis == COPIES) continue;
        int step[MAX_RANK] = {0};
        step[digit->axis] = digit->stride;
        int weight = thread.weights[d] = shared_offset(tile, step);
        if (digit->axis == tile->axis)
            thread.last_column += digit->stride % tile->strip_width * (digit->extent - 1);
        int bits = digit->extent == 2 ? weight : -(weight & -weight), common = bits & thread.bits;
        thread.bits |= bits | -(common & -common); // a carry may reach any higher bit
    }
    return thread;
}

// Computes an offset where the sum of the thread's part and the register's part may cross into another strip.
static LLVMValueRef offset_across_strips(Lowering *l, const SharedTile *tile, const Layout *layout,
                                         ThreadOffset *thread, int first_column) {
    for (int d = 0; d < layout->count; d++)
        if (layout->digits[d].axis == tile->axis) thread->weights[d] = 0;
    LLVMValueRef along = index_with(l, LLVMAdd, thread_coordinate(l, layout, tile->axis), first_column);
    LLVMValueRef strip =
        index_with(l, LLVMMul, index_with(l, LLVMUDiv, along, tile->strip_width), tile->strip_bytes);
    LLVMValueRef column = index_with(l, LLVMUDiv, index_with(l, LLVMURem, along, tile->strip_width),
                                     least_elements(tile->type.element));
    column = index_with(l, LLVMMul, column, element_bytes(tile->type.element));
    return index_op(l, LLVMAdd, thread_sum(l, layout, thread->weights), index_op(l, LLVMAdd, strip, column));
}

// Whole periods of the swizzle become the instruction's immediate offset. The rest of the register's part
// usually shares no bit with the thread's part, and then the two are swizzled separately.
LLVMValueRef shared_address(Lowering *l, const SharedTile *tile, const Layout *layout,
                            const int place[MAX_RANK]) {
    ThreadOffset thread = thread_offset(tile, layout);
    int constant = shared_offset(tile, place), column = floor_remainder(place[tile->axis], tile->strip_width);
    LLVMValueRef varying;
    if (has_strips(tile) && thread.last_column + column >= tile->strip_width) {
        if (tile->is_spread) internal_error("a layout straddles the strips of a spread buffer");
        varying = offset_across_strips(l, tile, layout, &thread, column);
        constant -= (int)byte_of(tile->type.element, column);
        thread.bits = -1;
    } else {
        varying = thread_sum(l, layout, thread.weights);
    }
    int low = floor_remainder(constant, swizzle_period(tile));
    constant -= low;
    if (low & thread.bits) {
        varying = swizzle_offset(l, tile, index_with(l, LLVMAdd, varying, low));
    } else {
        int flipped = thread.bits;
        for (int bit = 0; bit < OFFSET_BITS; bit++) flipped |= thread.bits >> bit & 1 ? tile->flips[bit] : 0;
        low = swizzled_offset(tile, low);
        varying = index_with(l, LLVMXor, swizzle_offset(l, tile, varying), low & flipped);
        constant += low & ~flipped;
    }
    return offset_pointer(l, offset_pointer(l, tile->base, varying), i32_of(l->e, constant));
}

// ---- Transfers

int aligned_bytes(const Transfer *t) {
    const SharedTile *tile = t->tile;
    int bytes = element_bytes(tile->type.element);
    int bits = (tile->is_spread ? VECTOR_BYTES / 2 : VECTOR_BYTES) | t->most_bytes | tile->row_bytes |
               (int)byte_of(tile->type.element, t->origin[tile->axis]);
    for (int bit = 0; bit < OFFSET_BITS; bit++) bits |= tile->flips[bit];
    return (int)max_of(bytes, bits & -bits);
}

int transfer_width(const Transfer *t) {
    return widest_vector(t->layout, t->tile->axis, elements_in(t->tile->type.element, aligned_bytes(t)));
}

bool takes_part_together(const Transfer *t, const int *order, int vector_width) {
    for (int r = t->when ? layout_size(t->layout, LEVEL_REGISTER) : 0; r--;)
        if (t->when[order[r]] != t->when[order[r - r % vector_width]]) return false;
    return true;
}

LLVMValueRef transfer_address(Lowering *l, const Transfer *t, const Layout *threads, int r) {
    int place[MAX_RANK];
    layout_place(t->layout, LEVEL_REGISTER, r, place);
    for (int axis = 0; axis < MAX_RANK; axis++) place[axis] += t->origin[axis];
    return shared_address(l, t->tile, threads, place);
}

// Reads the vector that starts with register r. One element may be only a part of a byte.
static LLVMValueRef read_vector(Lowering *l, const Transfer *t, LLVMValueRef address, int r,
                                int vector_width) {
    Element element = t->tile->type.element;
    LLVMValueRef bits = load_bits(l, address, (int)bytes_for(element, vector_width));
    if (vector_width >= least_elements(element)) return bits;
    int axis = t->tile->axis, place[MAX_RANK];
    layout_place(t->layout, LEVEL_REGISTER, r, place);
    return shift_down(
        l, bits, element,
        index_with(l, LLVMAdd, thread_coordinate(l, t->layout, axis), place[axis] + t->origin[axis]));
}

// Moves the vectors that start at these positions of `order`, under one condition.
static void move_vectors(Lowering *l, const Transfer *t, const int *order, int vector_width,
                         const int *starts, int count, LLVMValueRef condition) {
    Element element = t->tile->type.element;
    LLVMValueRef *read = new_registers(l, count * vector_width), *next = read;
    Branch branch = branch_begin(l, condition);
    for (const int *start = starts; start < starts + count; start++, next += vector_width) {
        LLVMValueRef address = transfer_address(l, t, t->layout, order[*start]);
        if (t->writes)
            store_bits(l, address, pack_registers(l, t->elements, vector_width, order + *start));
        else
            unpack_elements(l, read_vector(l, t, address, order[*start], vector_width),
                            element_type(l->e, element), vector_width, next);
    }
    int merged = t->writes ? 0 : count * vector_width;
    if (merged && !is_always(condition)) {
        branch_else(l, &branch, merged, read);
        for (int i = 0; i < merged; i++)
            read[i] = t->elements[order[starts[i / vector_width] + i % vector_width]];
    }
    branch_end(l, &branch, merged, read);
    for (int i = 0; i < merged; i++)
        t->elements[order[starts[i / vector_width] + i % vector_width]] = read[i];
}

void shared_transfer(Lowering *l, const Transfer *t) {
    int count = layout_size(t->layout, LEVEL_REGISTER), vector_width = transfer_width(t);
    for (int r = 0; r < count; r++)
        if (!t->elements[r]) t->elements[r] = element_constant(l->e, t->tile->type.element, 0);
    if (l->backend->transfer && l->backend->transfer(l, t)) return;
    const int *order = vector_order(l, t->layout, t->tile->axis, vector_width);
    while (!takes_part_together(t, order, vector_width)) vector_width /= 2;
    if (t->writes && vector_width < least_elements(t->tile->type.element))
        internal_error("a thread would write a part of a byte of shared memory");

    // The vectors that share a condition share a branch.
    typedef VEC(int) Starts;
    VEC(Starts *) groups = {0};
    Map by_condition = {0};
    for (int start = 0; start < count; start += vector_width) {
        LLVMValueRef condition = t->when ? t->when[order[start]] : i1_of(l->e, true);
        if (is_never(condition)) continue;
        Starts *group = map_get_pointer(&by_condition, condition);
        if (!group) {
            group = NEW(l->arena, Starts);
            map_put_pointer(l->arena, &by_condition, condition, group);
            VEC_PUSH(l->arena, &groups, group);
        }
        VEC_PUSH(l->arena, group, start);
    }
    VEC_EACH(group, &groups) {
        LLVMValueRef condition = t->when ? t->when[order[(*group)->items[0]]] : i1_of(l->e, true);
        move_vectors(l, t, order, vector_width, (*group)->items, (*group)->count, condition);
    }
}

static void lower_view(Lowering *l, const Op *op) {
    const Op *buffer = operand(op, 0)->op, *channel = operand(buffer, 0)->op;
    LLVMValueRef slot = index_cast(l, LLVMTrunc, scalar_of(l, operand(op, 1)), l->e->i32);
    LLVMValueRef start = offset_pointer(l, l->shared, index_with(l, LLVMMul, slot, channel->at.bytes));
    *define(l, result(op, 0)) =
        offset_pointer(l, start, i32_of(l->e, channel->at.offset + buffer->at.offset));
}

void lower_view_op(Lowering *l, const Op *op) {
    if (op->code == OP_VIEW) {
        lower_view(l, op);
        return;
    }
    bool writes = op->code == OP_PUT;
    const Value *data = writes ? operand(op, 1) : result(op, 0);
    const Layout *layout = layout_of(l, data);
    SharedTile tile = view_tile(l, operand(op, 0));
    Transfer transfer = {.tile = &tile, .layout = layout, .writes = writes};
    transfer.origin[op->at.axis] = op->at.offset;
    transfer.elements = writes ? registers_of(l, data) : define(l, data);
    transfer.when = writes ? elements_owned(l, layout, tile.type) : elements_exist(l, layout, tile.type);
    shared_transfer(l, &transfer);
    if (!writes) make_uniform(l, data);
}
