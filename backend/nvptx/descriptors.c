// The matrix descriptors by which wgmma and tcgen05.mma read an operand in shared memory [PTX 9.7.15.5.1.2].
#include "nvptx.h"

enum { CORE_ROWS = 8 };

// `own` is this warpgroup's offset in the view. It and `leading` count 16 bytes.
static LLVMValueRef low_word(Lowering *l, const Value *view, LLVMValueRef own, int leading) {
    // In a cluster, the upper bits of a shared address name the block.
    LLVMValueRef start = index_cast(l, LLVMPtrToInt, l->shared, l->e->i32);
    LLVMValueRef first = index_with(l, LLVMLShr, index_with(l, LLVMAnd, start, (1 << OFFSET_BITS) - 1), 4);
    const Op *buffer = operand(view->op, 0)->op, *channel = operand(buffer, 0)->op;
    int fixed = (channel->at.offset + buffer->at.offset) / VECTOR_BYTES + (leading << 16);
    first = index_with(l, LLVMAdd, index_op(l, LLVMAdd, first, own), fixed);
    LLVMValueRef slot = index_cast(l, LLVMTrunc, scalar_of(l, operand(view->op, 1)), l->e->i32);
    return index_op(l, LLVMAdd, first, index_with(l, LLVMMul, slot, channel->at.bytes / VECTOR_BYTES));
}

Described describe_operand(Lowering *l, const Value *view, int which, const Layout *accumulator) {
    Described d = {.tile = view_tile(l, view)};
    d.k_major = d.tile.axis != which;
    int width = d.tile.row_bytes, weights[MAX_DIGITS] = {0}, warps = 1;
    if (!is_power_of_two(width) || width < VECTOR_BYTES || width > 128 ||
        (width > VECTOR_BYTES && !d.tile.flips[7]))
        internal_error("a matrix unit cannot read a buffer with rows of %d bytes and its swizzle", width);
    for (int i = 0; i < accumulator->count; i++) {
        const Digit *digit = &accumulator->digits[i];
        if (digit->level == LEVEL_WARP) warps *= digit->extent;
        if (warps <= GROUP_WARPS || digit->axis != which) continue;
        int step[MAX_RANK] = {0};
        step[which] = digit->stride;
        weights[i] = shared_offset(&d.tile, step) / VECTOR_BYTES;
    }
    // These are the offsets between strips and between groups of eight rows. With no swizzle, an MN-major
    // operand swaps the two.
    int leading = d.tile.strip_bytes / VECTOR_BYTES, stride = CORE_ROWS * width / VECTOR_BYTES;
    bool swaps = width == VECTOR_BYTES && !d.k_major;
    uint32_t mode = width == VECTOR_BYTES ? 0 : 8 - (uint32_t)floor_log2(width);
    d.high = (uint32_t)(swaps ? leading : stride) | mode << 30;
    d.low = low_word(l, view, thread_sum(l, accumulator, weights), swaps ? stride : leading);
    return d;
}

// A copy sees SCALE_ROWS rows of a strip as 32 rows of 16 bytes, with no swizzle.
Described describe_scales(Lowering *l, const Value *view) {
    return (Described){view_tile(l, view), .low = low_word(l, view, i32_of(l->e, 0), 0), .high = CORE_ROWS};
}

LLVMValueRef descriptor(Lowering *l, const Described *d, int row, int column) {
    int offset = shared_offset(&d->tile, (int[MAX_RANK]){row, column}) / VECTOR_BYTES;
    LLVMValueRef low = index_with(l, LLVMAdd, d->low, offset);
    return emit_bitcast(l->e, emit_vector(l->e, ARGS(low, i32_of(l->e, d->high))), l->e->i64);
}
