// Products whose accumulator is in tensor memory: tcgen05.mma and its commit [PTX 9.7.16.10, 9.7.16.12].
#include "nvptx.h"

// A descriptor has wgmma's swizzle bits, and this bit marks tcgen05's format [PTX 9.7.16.4.1].
static const uint32_t descriptor_version = 1U << 14;

enum { ISSUED_AT_ONCE = 8 };

static uint32_t type_code(Element element) {
    return element == TF32 ? 2 : element == BF16 || element == E5M2 || element == I8;
}

// [PTX 9.7.16.4.2]
static uint32_t instruction_descriptor(const MatrixUnit *unit, const Described views[2], int blocks, int n) {
    uint32_t type = type_code(unit->element), result_type = element_is_float(unit->element) ? 1 : 2;
    return result_type << 4 | type << 7 | type << 10 | (uint32_t)!views[0].k_major << 15 |
           (uint32_t)!views[1].k_major << 16 | (uint32_t)n / 8 << 17 |
           (uint32_t)(blocks * unit->m) / 16 << 24;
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

void lower_multiply(Lowering *l, const Op *op) {
    const MatrixUnit *unit = product_unit(l->target, op);
    const Value *a = operand(op, 0), *accumulator = operand(op, 2);
    bool a_is_shared = !in_tensor_memory(a);
    Described views[2] = {{.k_major = true}};
    for (int which = !a_is_shared; which < 2; which++) {
        views[which] = describe_operand(l, operand(op, which), which, &(Layout){0});
        views[which].high |= descriptor_version;
    }
    const char *text = arena_printf(l->arena, "tcgen05.mma.cta_group::%d.kind::%s [?], %s, ?, ?, ?;",
                                    product_blocks(l), unit->instruction, a_is_shared ? "?" : "[?]");
    ptx_plain(l, "tcgen05.fence::after_thread_sync;");
    Branch branch = branch_begin(l, elected_thread(l));
    for (int k = 0, issued = 0; k < a->type.shape[COLUMNS]; k += unit->k) {
        for (int row = 0; row < accumulator->type.shape[ROWS]; row += unit->m) {
            for (int column = 0; column < accumulator->op->at.width; column += WIDEST_N) {
                int n = (int)min_of(accumulator->op->at.width - column, WIDEST_N);
                if (issued && issued % ISSUED_AT_ONCE == 0) start_afresh(l, views, a_is_shared);
                issued++;
                LLVMValueRef to = cell_address(l, accumulator, row, column);
                LLVMValueRef left =
                    a_is_shared ? descriptor(l, &views[0], row, k) : cell_address(l, a, row, k);
                LLVMValueRef right = descriptor(l, &views[1], k, column);
                ptx_do(l, NULL, text,
                       ARGS(to, left, right,
                            i32_of(l->e, instruction_descriptor(unit, views, product_blocks(l), n)),
                            k ? i1_of(l->e, true) : scalar_of(l, operand(op, 3))));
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
