// What blocks tell each other through global memory: their arrivals between grids, and the counters of tiles.
#include "lower.h"

// The blocks' shares of one arrival add up to this, so a word's upper bits count its complete arrivals, and
// wrap around together with a block's own count.
enum { ARRIVAL_BITS = 24 };
enum { FARTHEST = 1 << 30 }; // no tile that has a counter starts so late

static LLVMValueRef word_at(Lowering *l, const Op *op, LLVMValueRef index) {
    LLVMValueRef bytes = index_cast(l, LLVMZExt, index_with(l, LLVMMul, index, WORD_BYTES), l->e->i64);
    return offset_pointer(l, l->tensors[operand(op, 0)->id].pointer, bytes);
}

static void drain(Lowering *l) {
    if (l->backend->drain) l->backend->drain(l);
}

// One thread releases the accesses of all that it has met at a barrier. On AMD its write-back of the cache
// covers only the stores that have landed, so they drain before that barrier; and LLVM drops the wait for the
// write-back itself.
static void add_releasing(Lowering *l, LLVMValueRef word, LLVMValueRef share) {
    on_device(l, LLVMBuildFence(l->e->builder, LLVMAtomicOrderingRelease, false, ""));
    drain(l);
    device_atomic(l, LLVMAtomicRMWBinOpAdd, word, share);
}

static void spin_until(Lowering *l, LLVMValueRef word, LLVMValueRef least) {
    Loop spin = loop_begin(l, l->e->i32, 0, NULL);
    LLVMValueRef now = load_bits(l, word, WORD_BYTES);
    LLVMSetOrdering(now, LLVMAtomicOrderingAcquire);
    on_device(l, now);
    loop_end(l, &spin, NULL, compare_int(l->e, LLVMIntSLT, binary(l->e, LLVMSub, now, least), 0), 0, NULL);
}

// ---- Arrivals

void begin_grids(Lowering *l) {
    EACH_OP_DEEP(op, l->kernel->body) {
        if (op->code != OP_TILE_WAIT || map_get_pointer(&l->runs, operand(op, 0))) continue;
        LLVMValueRef runs = new_variable(l, l->e->i32);
        LLVMBuildStore(l->e->builder, i32_of(l->e, 0), runs);
        map_put_pointer(l->arena, &l->runs, operand(op, 0), runs);
    }
    if (!ops_with(l->kernel, l->kernel->body, OP_GRID_ARRIVE).count && !l->launch->at.cooperative) return;
    l->arrivals = new_variable(l, l->e->i32);
    LLVMBuildStore(l->e->builder, i32_of(l->e, 0), l->arrivals);
}

static LLVMValueRef count_arrivals(Lowering *l) {
    return l->arrivals ? LLVMBuildLoad2(l->e->builder, l->e->i32, l->arrivals, "") : i32_of(l->e, 0);
}

// The last warp arrives, since the first has loads to start.
void lower_grid_arrive(Lowering *l, const Op *op, bool is_synced) {
    Emitter *e = l->e;
    if (!is_synced) {
        drain(l);
        sync_block(l);
    }
    LLVMValueRef number = count_arrivals(l);
    LLVMBuildStore(e->builder, with_int(e, LLVMAdd, number, 1), l->arrivals);
    Branch last = branch_begin(l, both(l, index_test(l, LLVMIntEQ, l->block_warp, l->warps - 1),
                                       index_test(l, LLVMIntEQ, l->lane, 0)));
    LLVMValueRef rest =
        binary(e, LLVMSub, i32_of(e, (1 << ARRIVAL_BITS) + 1), l->backend->special(l, SPECIAL_BLOCK_COUNT));
    LLVMValueRef leads = compare_int(e, LLVMIntEQ, l->backend->special(l, SPECIAL_BLOCK), 0);
    add_releasing(l, word_at(l, op, with_int(e, LLVMAnd, number, ARRIVAL_WORDS - 1)),
                  emit_select(e, leads, rest, i32_of(e, 1)));
    branch_end(l, &last, 0, NULL);
}

void begin_waits(Lowering *l) {
    EACH_OP_DEEP(op, l->role->regions[0])
        if (op->code == OP_GRID_WAIT && parent_op(op) != l->role && !l->pending)
            l->pending = new_variable(l, l->e->i32);
    if (l->pending) LLVMBuildStore(l->e->builder, i32_of(l->e, ARRIVAL_WORDS), l->pending);
}

void lower_grid_wait(Lowering *l, const Op *op) {
    Emitter *e = l->e;
    LLVMValueRef is_due = i1_of(e, true);
    if (l->pending)
        is_due =
            compare_int(e, LLVMIntUGT, LLVMBuildLoad2(e->builder, e->i32, l->pending, ""), op->at.pending);
    if (op->operands.count > 1)
        is_due = both(l, is_due, index_with(l, LLVMXor, scalar_of(l, operand(op, 1)), 1));
    Branch waits = branch_begin(l, is_due);
    if (l->pending) LLVMBuildStore(e->builder, i32_of(e, op->at.pending), l->pending);
    Branch first = branch_begin(l, index_test(l, LLVMIntEQ, l->warp, 0));
    // The awaited arrival's successor in its word. An arrival before the first is complete from the start.
    LLVMValueRef next = with_int(e, LLVMAdd, count_arrivals(l), ARRIVAL_WORDS - 1 - op->at.pending);
    LLVMValueRef rounds = with_int(e, LLVMLShr, next, floor_log2(ARRIVAL_WORDS));
    spin_until(l, word_at(l, op, with_int(e, LLVMAnd, next, ARRIVAL_WORDS - 1)),
               with_int(e, LLVMShl, rounds, ARRIVAL_BITS));
    branch_end(l, &first, 0, NULL);
    sync_role(l);
    branch_end(l, &waits, 0, NULL);
}

// ---- Counters. Each warp acts for itself, so no barrier disturbs the order in which a role's groups take
// turns.

static LLVMValueRef word_operand(Lowering *l, const Op *op, int i) {
    return LLVMBuildIntCast2(l->e->builder, scalar_of(l, operand(op, i)), l->e->i32, false, "");
}

void count_run(Lowering *l, const Op *grid) {
    Map counted = {0};
    EACH_OP_DEEP(op, grid->regions[0]) {
        LLVMValueRef runs = op->code == OP_TILE_SIGNAL ? map_get_pointer(&l->runs, operand(op, 0)) : NULL;
        if (!runs || map_get_pointer(&counted, runs)) continue;
        map_put_pointer(l->arena, &counted, runs, runs);
        LLVMBuildStore(l->e->builder,
                       with_int(l->e, LLVMAdd, LLVMBuildLoad2(l->e->builder, l->e->i32, runs, ""), 1), runs);
    }
}

static void fence_if_asked(Lowering *l, const Op *op) {
    if (op->at.global && l->backend->fence_proxies) l->backend->fence_proxies(l);
}

void lower_tile_signal(Lowering *l, const Op *op) {
    Branch counts = branch_begin(l, scalar_of(l, operand(op, 1)));
    LLVMValueRef index = i32_of(l->e, 0);
    for (int i = 2; i < op->operands.count; i += 2)
        index = index_op(l, LLVMAdd, index_op(l, LLVMMul, index, word_operand(l, op, i + 1)),
                         word_operand(l, op, i));
    if (l->backend->await_stores) l->backend->await_stores(l);
    fence_if_asked(l, op);
    drain(l);
    l->backend->barrier(l, 0, 1);
    Branch first = branch_begin(l, index_test(l, LLVMIntEQ, l->lane, 0));
    add_releasing(l, word_at(l, op, index), i32_of(l->e, 1));
    branch_end(l, &first, 0, NULL);
    branch_end(l, &counts, 0, NULL);
}

static LLVMValueRef least_of(Lowering *l, LLVMValueRef x, LLVMValueRef y) {
    return index_select(l, index_compare(l, LLVMIntULT, x, y), x, y);
}

// How many of a range's trips t have `t * width < bound + offset`.
static LLVMValueRef trips_below(Lowering *l, const Value *bound, int offset, int width, LLVMValueRef count) {
    LLVMValueRef x = LLVMBuildIntCast2(l->e->builder, scalar_of(l, bound), l->e->i64, true, "");
    x = index_cast(l, LLVMTrunc, index_clamp(l, index_with(l, LLVMAdd, x, offset), 0, FARTHEST), l->e->i32);
    return least_of(l, index_with(l, LLVMUDiv, index_with(l, LLVMAdd, x, width - 1), width), count);
}

// The lanes share out the counters of the box.
void lower_tile_wait(Lowering *l, const Op *op) {
    Emitter *e = l->e;
    Branch counts = branch_begin(l, scalar_of(l, operand(op, 1)));
    LLVMValueRef firsts[MAX_RANK], widths[MAX_RANK], total = i32_of(e, 1);
    LLVMValueRef runs = LLVMBuildLoad2(e->builder, e->i32, map_get_pointer(&l->runs, operand(op, 0)), "");
    LLVMValueRef signals = index_with(l, LLVMMul, runs, op->at.warps);
    int outermost = -1;
    for (int r = 0; r < op->at.box.count; r++) {
        int width = op->at.box.items[r];
        LLVMValueRef count = word_operand(l, op, 4 + 3 * r);
        if (!width) {
            signals = index_op(l, LLVMMul, signals, count);
            continue;
        }
        if (outermost < 0) outermost = r;
        LLVMValueRef end = trips_below(l, operand(op, 3 + 3 * r), 1, width, count);
        firsts[r] = trips_below(l, operand(op, 2 + 3 * r), 0, width, end);
        widths[r] = index_op(l, LLVMSub, end, firsts[r]);
        total = index_op(l, LLVMMul, total, widths[r]);
    }
    Branch any = branch_begin(l, index_test(l, LLVMIntNE, total, 0));
    Loop rounds = loop_begin(l, e->i32, 0, NULL);
    LLVMValueRef done = index_with(l, LLVMMul, rounds.trip, l->target->warp_size);
    LLVMValueRef rest = least_of(l, index_op(l, LLVMAdd, done, l->lane), index_with(l, LLVMSub, total, 1));
    LLVMValueRef index = i32_of(e, 0), stride = i32_of(e, 1);
    for (int r = op->at.box.count - 1; r >= 0; r--) {
        if (!op->at.box.items[r]) continue;
        LLVMValueRef outer = r == outermost ? i32_of(e, 0) : binary(e, LLVMUDiv, rest, widths[r]);
        LLVMValueRef within = index_op(l, LLVMSub, rest, index_op(l, LLVMMul, outer, widths[r]));
        index = index_op(l, LLVMAdd, index,
                         index_op(l, LLVMMul, index_op(l, LLVMAdd, firsts[r], within), stride));
        stride = index_op(l, LLVMMul, stride, word_operand(l, op, 4 + 3 * r));
        rest = outer;
    }
    spin_until(l, word_at(l, op, index), signals);
    l->backend->barrier(l, 0, 1);
    LLVMValueRef more =
        index_compare(l, LLVMIntULT, index_with(l, LLVMAdd, done, l->target->warp_size), total);
    loop_end(l, &rounds, NULL, more, 0, NULL);
    branch_end(l, &any, 0, NULL);
    fence_if_asked(l, op);
    branch_end(l, &counts, 0, NULL);
}
