// Named barriers and mbarriers [PTX 9.7.13].
#include "nvptx.h"

void nvptx_barrier(Lowering *l, int number, int warps) {
    if (warps == 1)
        ptx_plain(l, "bar.warp.sync 0xffffffff;");
    else if (!number && warps == l->launch->at.warps)
        ptx_plain(l, "bar.sync 0;");
    else if (l->replica)
        ptx_do(l, NULL, "bar.sync ?, ?;",
               ARGS(index_with(l, LLVMAdd, l->replica, number), i32_of(l->e, (int64_t)warps * WARP_SIZE)));
    else
        ptx_plain(l, "bar.sync %d, %d;", number, warps * WARP_SIZE);
}

// ptxas knows that only one lane passes this test, and so keeps the operands in uniform registers.
LLVMValueRef elected_lane(Lowering *l) {
    static const char key[] = "elect";
    LLVMValueRef elected = recall(l, key, sizeof key);
    if (elected) return elected;
    Ptx p = ptx_begin(l);
    ptx_results(&p, l->e->i1, 1);
    ptx_end(&p, ASM_ORDERED, &elected, "elect.sync _|$0, 0xffffffff;");
    return remember(l, key, sizeof key, elected);
}

static LLVMValueRef in_first_warp(Lowering *l) {
    return index_test(l, LLVMIntEQ, l->warp, 0);
}

LLVMValueRef elected_thread(Lowering *l) {
    LLVMValueRef elected = elected_lane(l);
    return both(l, elected, in_first_warp(l));
}

LLVMValueRef mbarrier_address(Lowering *l, const Value *mbarriers, LLVMValueRef slot) {
    const HeadStarts *state = l->state;
    LLVMValueRef start = offset_pointer(l, state->mbarriers, index_with(l, LLVMMul, slot, MBARRIER_BYTES));
    return offset_pointer(l, start, i32_of(l->e, mbarriers->op->at.offset));
}

static LLVMValueRef in_block(Lowering *l, LLVMValueRef address, LLVMValueRef rank) {
    LLVMValueRef remote;
    Ptx p = ptx_begin(l);
    ptx_results(&p, l->e->i32, 1);
    ptx_list(&p, ARGS(address, rank));
    ptx_end(&p, ASM_PURE, &remote, "mapa.shared::cluster.u32 $0, $1, $2;");
    return remote;
}

LLVMValueRef first_blocks_mbarrier(Lowering *l, const Value *mbarriers, LLVMValueRef slot) {
    LLVMValueRef start = in_block(l, mbarrier_address(l, mbarriers, i32_of(l->e, 0)), i32_of(l->e, 0));
    return index_op(l, LLVMAdd, start, index_with(l, LLVMMul, slot, MBARRIER_BYTES));
}

// Lane b arrives in block b; or in a pair, lane 0 in the first block.
static void arrive_in_cluster(Lowering *l, const Op *op, LLVMValueRef mbarrier) {
    int blocks = op->at.pair ? 1 : op->at.cluster;
    LLVMValueRef arrives = index_test(l, LLVMIntULT, l->lane, blocks);
    if (!op->at.each_warp) arrives = both(l, arrives, in_first_warp(l));
    LLVMValueRef remote = in_block(l, mbarrier, index_with(l, LLVMURem, l->lane, blocks));
    ptx_do(l, arrives, "mbarrier.arrive.shared::cluster.b64 _, [?];", ARGS(remote));
}

static void arrive(Lowering *l, const Op *op, LLVMValueRef mbarrier) {
    // Each thread holds the phase open until its own copies have landed.
    if (op->at.copies) ptx_do(l, NULL, "cp.async.mbarrier.arrive.shared::cta.b64 [?];", ARGS(mbarrier));
    nvptx_barrier(l, 0, 1); // The warp syncs, so that one lane's arrival covers all lanes' accesses.
    if (op->at.cluster > 1 || (op->at.pair && !op->at.bytes)) {
        arrive_in_cluster(l, op, mbarrier);
    } else if (op->at.bytes) {
        LLVMValueRef arrives = op->at.each_warp ? elected_lane(l) : elected_thread(l);
        ptx_do(l, op->at.pair ? both(l, arrives, is_first_block(l)) : arrives,
               "mbarrier.arrive.expect_tx.shared::cta.b64 _, [?], ?;",
               ARGS(mbarrier, i32_of(l->e, op->at.bytes)));
    } else {
        ptx_do(l, op->at.each_warp ? index_test(l, LLVMIntEQ, l->lane, 0) : is_first_thread(l),
               "mbarrier.arrive.shared::cta.b64 _, [?];", ARGS(mbarrier));
    }
}

void await_parity(Lowering *l, LLVMValueRef mbarrier, LLVMValueRef parity) {
    ptx_do(l, NULL,
           "{\n\t.reg .pred done;\n\tagain:\n\tmbarrier.try_wait.parity.shared::cta.b64 done, [?], ?;\n"
           "\t@!done bra again;\n\t}",
           ARGS(mbarrier, parity));
}

void lower_mbarrier_op(Lowering *l, const Op *op) {
    LLVMValueRef mbarrier = mbarrier_address(l, operand(op, 0), cursor_slot(l, operand(op, 1)));
    if (op->code == OP_ARRIVE && op->at.products) {
        arrive_after_products(l, op, mbarrier);
    } else if (op->code == OP_ARRIVE) {
        arrive(l, op, mbarrier);
    } else if (op->code == OP_EXPECT) {
        ptx_do(l, elected_thread(l), "mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [?], ?;",
               ARGS(mbarrier, i32_of(l->e, op->at.bytes)));
    } else {
        await_parity(l, mbarrier, index_with(l, LLVMXor, cursor_phase(l, operand(op, 1)), op->at.inverted));
    }
}

// Lowers a ping-pong wait or signal. Its named barrier counts the replica that waits and the one that
// signals. They meet from different instructions, which the `.aligned` forms rule out.
void lower_ping_pong(Lowering *l, const Op *op) {
    int replicas = l->warps / op->at.warps;
    bool takes = op->code == OP_TAKE_TURN;
    LLVMValueRef replica = index_with(l, LLVMUDiv, l->warp, op->at.warps);
    LLVMValueRef waiter =
        takes ? replica : index_with(l, LLVMURem, index_with(l, LLVMAdd, replica, 1), replicas);
    LLVMValueRef acts = op->at.edge ? index_test(l, LLVMIntEQ, waiter, 0) : NULL;
    ptx_do(
        l, acts, takes ? "barrier.sync ?, ?;" : "barrier.arrive ?, ?;",
        ARGS(index_with(l, LLVMAdd, waiter, op->at.barrier), i32_of(l->e, 2LL * op->at.warps * WARP_SIZE)));
}
