// Copies by the tensor memory accelerator [PTX 9.7.9.27].
#include "nvptx.h"

// One box of a tile: where it starts along each of the tensor's dimensions, and in shared memory.
typedef struct Box {
    int starts[MAX_RANK], offset;
} Box;

static int boxes_along(const Op *op, const Op *map, int d) {
    return (int)ceil_div(access_width(op, d), map->at.box.items[d]);
}

static Box box_at(const Op *op, const Op *map, const SharedTile *tile, int number) {
    Box box = {0};
    int place[MAX_RANK] = {0};
    for (int d = access_rank(op) - 1; d >= 0; d--) {
        box.starts[d] = number % boxes_along(op, map, d) * map->at.box.items[d];
        number /= boxes_along(op, map, d);
        if (op->at.axes.items[d] >= 0) place[op->at.axes.items[d]] = box.starts[d];
    }
    box.offset = shared_offset(tile, place);
    return box;
}

// `own` in the block of that rank, and `others` elsewhere.
static LLVMValueRef by_rank(Lowering *l, int rank, int own, LLVMValueRef others) {
    if (!rank) return i32_of(l->e, own);
    static const char key[] = "rank";
    LLVMValueRef actual = recall(l, key, sizeof key);
    if (!actual) actual = remember(l, key, sizeof key, l->backend->special(l, SPECIAL_CLUSTER_RANK));
    return index_select(l, index_test(l, LLVMIntEQ, actual, rank), i32_of(l->e, own), others);
}

// Innermost first.
static const char *coordinates(Ptx *p, const Op *op, const LLVMValueRef *starts) {
    LLVMValueRef list[MAX_RANK];
    int rank = access_rank(op);
    for (int d = 0; d < rank; d++) {
        const Value *index = access_index(op, d);
        list[rank - 1 - d] =
            index_op(p->l, LLVMAdd, index_of(p->l, index, scalar_of(p->l, index)), starts[d]);
    }
    return ptx_list(p, rank, list);
}

void lower_tma_copy(Lowering *l, const Op *op) {
    const Value *view = access_extra(op, 0), *map = access_extra(op, 1);
    SharedTile tile = view_tile(l, view);
    LLVMValueRef slot = index_cast(l, LLVMTrunc, scalar_of(l, operand(view->op, 1)), l->e->i32);
    LLVMValueRef mbarrier = mbarrier_address(l, access_extra(op, 2), slot), issues = elected_thread(l);
    int blocks = (int)max_of(1, op->at.cluster), boxes = 1;
    for (int d = 0; d < access_rank(op); d++) boxes *= boxes_along(op, map->op, d);
    if (boxes % blocks) internal_error("the blocks of a cluster cannot share %d boxes", boxes);

    for (int i = 0, share = boxes / blocks; i < share; i++) {
        LLVMValueRef starts[MAX_RANK] = {0}, offset = NULL;
        for (int rank = 0; rank < blocks; rank++) {
            Box box = box_at(op, map->op, &tile, rank * share + i);
            for (int d = 0; d < access_rank(op); d++) starts[d] = by_rank(l, rank, box.starts[d], starts[d]);
            offset = by_rank(l, rank, box.offset, offset);
        }
        Ptx p = ptx_begin(l);
        const char *guard = ptx_guard(&p, issues),
                   *to = ptx_operand(&p, offset_pointer(l, tile.base, offset));
        const char *from = ptx_operand(&p, scalar_of(l, map)), *at = coordinates(&p, op, starts);
        const char *credit = ptx_operand(&p, mbarrier);
        const char *receivers = blocks == 1 ? "" : ptx_operand(&p, int_of(l->e->i16, (1 << blocks) - 1));
        ptx_end(&p, ASM_ORDERED, NULL,
                "%scp.async.bulk.tensor.%dd.shared::cluster.global.mbarrier::complete_tx::bytes%s [%s], [%s, "
                "%s], [%s]%s%s;",
                guard, access_rank(op), blocks == 1 ? "" : ".multicast::cluster", to, from, at, credit,
                blocks == 1 ? "" : ", ", receivers);
    }
}
