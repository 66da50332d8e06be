// Products whose accumulator is in tensor memory: tcgen05.mma and its commit [PTX 9.7.16.10, 9.7.16.12].
#include "nvptx.h"

// A descriptor has wgmma's swizzle bits, and this bit marks tcgen05's format [PTX 9.7.16.4.1].
static const uint32_t descriptor_version = 1U << 14;

enum { ISSUED_AT_ONCE = 8 };

static uint32_t type_code(const MatrixUnit *unit, Element element) {
    if (element == E2M1 && unit->element != E2M1) return 5;
    return element == TF32 ? 2 : element == BF16 || element == E5M2 || element == I8 || element == E2M1;
}

// [PTX 9.7.16.4.2]. With scales, the sum's type makes way for the byte of a cell at which they start.
static uint32_t instruction_descriptor(Lowering *l, const Op *op, const Described views[2], int n, int k) {
    const MatrixUnit *unit = product_unit(l->target, op);
    uint32_t bits = type_code(unit, operand(op, 0)->type.element) << 7 |
                    type_code(unit, operand(op, 1)->type.element) << 10 | (uint32_t)!views[0].k_major << 15 |
                    (uint32_t)!views[1].k_major << 16 | (uint32_t)n / 8 << 17 |
                    (uint32_t)(product_blocks(l) * unit->m) / 16 << 24;
    if (!unit->run) return bits | (element_is_float(unit->element) ? 1 : 2) << 4;
    uint32_t byte = (uint32_t)(k / unit->run % SCALE_SWIZZLE);
    return bits | byte << 4 | (uint32_t)(unit->scale == E8M0) << 23 | byte << 29;
}

static LLVMValueRef cell_address(Lowering *l, const Value *view, int row, int column) {
    return index_with(l, LLVMAdd, scalar_of(l, view), tensor_memory_offset(l, view, row, column));
}

// ptxas computes all of a block's descriptors before its first product, and spills them if they are many.
static void start_afresh(Lowering *l, Described views[2], bool a_is_shared) {
    nvptx_cut_block(l);
    for (int which = !a_is_shared; which < 2; which++)
        views[which].low = l->backend->opaque(l, views[which].low);
}

// ---- Scales [PTX 9.7.16.10.7]. A's come first in their columns.

static LLVMValueRef scale_address(Lowering *l, const Op *op, int which, int outer) {
    int64_t before = which ? round_up(operand(op, 0)->type.shape[ROWS], SCALE_ROWS) : 0;
    return index_with(l, LLVMAdd, l->tensor_memory,
                      op->at.offset + (before + outer) / SCALE_ROWS * SCALE_COLUMNS);
}

static LLVMValueRef group_descriptor(Lowering *l, const Described *scales, int which, int outer, int run) {
    if (scales->tile.type.rank > 2) return descriptor(l, scales, outer / SCALE_ROWS, run / SCALE_SWIZZLE);
    return descriptor(l, scales, which ? run : outer, which ? outer : run);
}

// Copies four runs' scales over the four before. The unit takes copies and products in order.
static void copy_scales(Lowering *l, const Op *op, int first_run) {
    for (int which = 0; which < 2; which++) {
        Described scales = describe_scales(l, scales_of(op, which));
        scales.high |= descriptor_version;
        for (int outer = 0; outer < (which ? operand(op, 2)->op->at.width : operand(op, 0)->type.shape[ROWS]);
             outer += SCALE_ROWS)
            ptx_do(l, NULL, "tcgen05.cp.cta_group::1.32x128b.warpx4 [?], ?;",
                   ARGS(scale_address(l, op, which, outer),
                        group_descriptor(l, &scales, which, outer, first_run)));
    }
}

// ---- Products

void lower_multiply(Lowering *l, const Op *op) {
    const MatrixUnit *unit = product_unit(l->target, op);
    const Value *a = operand(op, 0), *accumulator = operand(op, 2);
    bool a_is_shared = !in_tensor_memory(a);
    Described views[2] = {{.k_major = true}};
    for (int which = !a_is_shared; which < 2; which++) {
        views[which] = describe_operand(l, operand(op, which), which, &(Layout){0});
        views[which].high |= descriptor_version;
    }
    const char *text =
        arena_printf(l->arena, "tcgen05.mma.cta_group::%d.kind::%s [?], %s, ?, ?, %s?;", product_blocks(l),
                     unit->instruction, a_is_shared ? "?" : "[?]", unit->run ? "[?], [?], " : "");
    ptx_plain(l, "tcgen05.fence::after_thread_sync;");
    Branch branch = branch_begin(l, elected_thread(l));
    for (int k = 0, issued = 0; k < a->type.shape[COLUMNS]; k += unit->k) {
        if (unit->run && k / unit->run % SCALE_SWIZZLE == 0) copy_scales(l, op, k / unit->run);
        for (int row = 0; row < accumulator->type.shape[ROWS]; row += unit->m) {
            for (int column = 0; column < accumulator->op->at.width; column += WIDEST_N) {
                int n = (int)min_of(accumulator->op->at.width - column, WIDEST_N), count = 0;
                if (issued && issued % ISSUED_AT_ONCE == 0) start_afresh(l, views, a_is_shared);
                issued++;
                LLVMValueRef operands[7];
                operands[count++] = cell_address(l, accumulator, row, column);
                operands[count++] =
                    a_is_shared ? descriptor(l, &views[0], row, k) : cell_address(l, a, row, k);
                operands[count++] = descriptor(l, &views[1], k, column);
                operands[count++] = i32_of(l->e, (int32_t)instruction_descriptor(l, op, views, n, k));
                for (int which = 0; unit->run && which < 2; which++)
                    operands[count++] = scale_address(l, op, which, which ? column : row);
                operands[count++] = k ? i1_of(l->e, true) : scalar_of(l, operand(op, 3));
                ptx_do(l, NULL, text, count, operands);
            }
        }
    }
    branch_end(l, &branch, 0, NULL);
}

// A commit tracks only its own thread's products. That suffices, since the same thread is always elected.
void arrive_after_products(Lowering *l, const Op *op, LLVMValueRef mbarrier) {
    bool multicast = op->at.cluster > 1;
    const char *text =
        arena_printf(l->arena, "tcgen05.commit.cta_group::%d.mbarrier::arrive::one.shared::cluster%s",
                     product_blocks(l), multicast ? ".multicast::cluster.b64 [?], ?;" : ".b64 [?];");
    LLVMValueRef operands[] = {mbarrier, int_of(l->e->i16, (1 << op->at.cluster) - 1)};
    ptx_do(l, elected_thread(l), text, 1 + multicast, operands);
}
