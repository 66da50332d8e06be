// The IR's control flow: branches, loops, roles, cursors and barriers.
#include "lower.h"

#include <string.h>

// The registers of several values, one after another.
typedef struct Lanes {
    LLVMValueRef *items;
    int count;
} Lanes;

static int tuple_lanes(Lowering *l, const Value *value) {
    return is_tile(value) && l->backend->tuple_lanes ? l->backend->tuple_lanes(l, value) : 1;
}

static bool is_narrow(const Value *value) {
    return element_bytes(value->type.element) < WORD_BYTES;
}

static Lanes gather(Lowering *l, const Values *values, int first) {
    Lanes lanes = {0};
    for (int i = first; i < values->count; i++)
        lanes.count += register_count(values->items[i]) / tuple_lanes(l, values->items[i]);
    LLVMValueRef *next = lanes.items = new_registers(l, lanes.count);
    for (int i = first; i < values->count; i++) {
        const Value *value = values->items[i];
        for (int r = 0, count = register_count(value), each = tuple_lanes(l, value); r < count; r += each) {
            const LLVMValueRef *from = registers_of(l, value) + r;
            *next++ = each == 1          ? *from
                      : is_narrow(value) ? pack_lanes(l, each, from)
                                         : emit_vector(l->e, each, from);
        }
    }
    return lanes;
}

static void scatter(Lowering *l, Lanes lanes, const Values *values, int first) {
    for (int i = first; i < values->count; i++) {
        const Value *value = values->items[i];
        LLVMValueRef *to = define(l, value);
        for (int r = 0, count = register_count(value), each = tuple_lanes(l, value); r < count; r += each) {
            if (each == 1)
                to[r] = *lanes.items++;
            else
                unpack_lanes(l, *lanes.items++, lane_type(l->e, value->type.element), each, to + r);
        }
    }
}

static Lanes lower_arm(Lowering *l, const Region *arm) {
    lower_body(l, arm);
    return gather(l, &arm->last->operands, 0);
}

// Without a branch, the assembler can spread the copies among the products that follow them.
static bool only_starts_copies(const Op *branch) {
    const Region *arm = branch->regions[0];
    for (const Op *op = arm->first; op != arm->last; op = op->next) {
        bool cheap = !op_is(op, EFFECTS) && !op->regions[0] && !is_tile(result(op, 0)) &&
                     (!op->operands.count || !is_tile(operand(op, 0)));
        if (op->code == OP_COPY ? op->at.engine != ENGINE_ASYNC : !cheap) return false;
    }
    return !branch->results.count && branch->regions[1]->first == branch->regions[1]->last;
}

void lower_if(Lowering *l, const Op *op) {
    if (l->lag && only_starts_copies(op)) {
        read_ahead(l, op);
        l->copies_when = scalar_of(l, operand(op, 0));
        lower_body(l, op->regions[0]);
        l->copies_when = NULL;
        return;
    }
    Branch branch = branch_begin(l, scalar_of(l, operand(op, 0)));
    Lanes lanes = lower_arm(l, op->regions[0]);
    if (lanes.count || op->regions[1]->first != op->regions[1]->last) {
        branch_else(l, &branch, lanes.count, lanes.items);
        lanes = lower_arm(l, op->regions[1]);
    }
    branch_end(l, &branch, lanes.count, lanes.items);
    scatter(l, lanes, &op->results, 0);
}

void lower_for(Lowering *l, const Op *op) {
    const Region *body = op->regions[0];
    LLVMValueRef trips = scalar_of(l, operand(op, 0));
    bool runs = facts_of(l->facts, operand(op, 0)).min > 0;
    Branch guard = branch_begin(l, runs ? i1_of(l->e, true) : index_test(l, LLVMIntNE, trips, 0));

    Lanes lanes = gather(l, &op->operands, 1);
    begin_lag(l, op);
    Loop loop = loop_begin(l, LLVMTypeOf(trips), lanes.count, lanes.items);
    *define(l, loop_trip(op)) = loop.trip;
    scatter(l, lanes, &body->arguments, 1);
    (op->at.parallel && is_constant(operand(op, 0), ENDLESS) ? lower_iteration : lower_body)(l, body);
    lanes = gather(l, &body->last->operands, 1);
    locate(l, op->loc);
    loop_end(l, &loop, is_constant(operand(op, 0), ENDLESS) ? NULL : trips, scalar_of(l, *loop_again(op)),
             lanes.count, lanes.items);

    end_lag(l, op);
    lanes = gather(l, &body->last->operands, 1);

    if (lanes.count && !is_always(guard.condition)) {
        branch_else(l, &guard, lanes.count, lanes.items);
        lanes = gather(l, &op->operands, 1);
    }
    branch_end(l, &guard, lanes.count, lanes.items);
    scatter(l, lanes, &op->results, 0);
}

// ---- Roles

LLVMValueRef is_first_block(Lowering *l) {
    static const char key[] = "first block";
    LLVMValueRef first = recall(l, key, sizeof key);
    if (first) return first;
    return remember(l, key, sizeof key,
                    index_test(l, LLVMIntEQ, l->backend->special(l, SPECIAL_CLUSTER_RANK), 0));
}

static void lower_role(Lowering *l, const Op *role) {
    l->role = role;
    l->warps = role->at.warps;
    l->warp = l->warps == 1 ? i32_of(l->e, 0) : index_with(l, LLVMSub, l->block_warp, role->at.first_warp);
    Branch branch = branch_begin(l, role->at.pair ? is_first_block(l) : i1_of(l->e, true));
    lower_body(l, role->regions[0]);
    branch_end(l, &branch, 0, NULL);
    if (l->backend->end_role) l->backend->end_role(l);
    l->role = NULL;
    l->warps = l->launch->at.warps;
    l->warp = l->block_warp;
}

static const Op *next_role(const Op *op, int first_warp, int end_warp) {
    while (op && (op->code != OP_ROLE || op->at.first_warp < first_warp || op->at.first_warp >= end_warp))
        op = op->next;
    return op;
}

static void lower_role_or_later(Lowering *l, const Op *role, int first_warp, int end_warp) {
    locate(l, role->loc);
    LLVMValueRef warp = index_with(l, LLVMSub, l->block_warp, role->at.first_warp);
    bool alone = role->at.warps >= end_warp - first_warp;
    Branch branch =
        branch_begin(l, alone ? i1_of(l->e, true) : index_test(l, LLVMIntULT, warp, role->at.warps));
    lower_role(l, role);
    const Op *next = next_role(role->next, first_warp, end_warp);
    if (next) {
        branch_else(l, &branch, 0, NULL);
        lower_role_or_later(l, next, first_warp, end_warp);
    }
    branch_end(l, &branch, 0, NULL);
}

void lower_roles(Lowering *l, const Op *grid, int first_warp, int end_warp) {
    const Op *role = next_role(grid->regions[0]->first, first_warp, end_warp);
    if (role) lower_role_or_later(l, role, first_warp, end_warp);
}

bool is_last_work(const Op *op) {
    if (op->next->code != OP_YIELD && op->next->code != OP_LAUNCH) return false;
    return !parent_op(op) || (parent_op(op)->code == OP_IF && is_last_work(parent_op(op)));
}

void lower_grid(Lowering *l, const Op *grid) {
    lower_body(l, grid->regions[0]);
    lower_roles(l, grid, 0, l->launch->at.warps);
    if (!is_last_work(grid) && grid->next->code != OP_GRID_SYNC) sync_block(l);
}

// ---- Barriers

void sync_role(Lowering *l) {
    l->backend->barrier(l, l->role ? l->role->at.barrier : 0, l->warps);
}

void sync_block(Lowering *l) {
    l->backend->barrier(l, 0, l->launch->at.warps);
}

LLVMValueRef on_device(Lowering *l, LLVMValueRef atomic) {
    const char *scope = l->backend->device_scope;
    LLVMSetAtomicSyncScopeID(atomic, LLVMGetSyncScopeID(l->e->context, scope, strlen(scope)));
    return atomic;
}

// The blocks' additions sum to 2^31, so the word's top bit flips when the last one arrives, and the other
// bits are zero again for the next barrier.
void lower_grid_sync(Lowering *l, const Op *op) {
    Emitter *e = l->e;
    sync_block(l);
    Branch first = branch_begin(l, is_first_thread(l));
    LLVMValueRef word = offset_pointer(l, l->tensors[access_tensor(op)->at.param].pointer,
                                       i64_of(e, (int64_t)WORD_BYTES * op->at.offset));
    LLVMValueRef rest =
        binary(e, LLVMSub, i32_of(e, INT32_MIN + 1), l->backend->special(l, SPECIAL_BLOCK_COUNT));
    LLVMValueRef leads = compare_int(e, LLVMIntEQ, l->backend->special(l, SPECIAL_BLOCK), 0);
    LLVMValueRef share = emit_select(e, leads, rest, i32_of(e, 1));
    on_device(l, LLVMBuildFence(e->builder, LLVMAtomicOrderingRelease, false, ""));
    LLVMValueRef before = device_atomic(l, LLVMAtomicRMWBinOpAdd, word, share);

    Loop spin = loop_begin(l, e->i32, 0, NULL);
    LLVMValueRef now = load_bits(l, word, WORD_BYTES);
    LLVMSetOrdering(now, LLVMAtomicOrderingAcquire);
    on_device(l, now);
    loop_end(l, &spin, NULL, compare_int(e, LLVMIntSGE, binary(e, LLVMXor, now, before), 0), 0, NULL);
    branch_end(l, &first, 0, NULL);
    sync_block(l);
}

// ---- Cursors

enum { SLOT, PHASE };

static LLVMValueRef read_cursor(Lowering *l, const Value *cursor, int part) {
    if (part == SLOT && cursor->op->at.slots == 1) return i32_of(l->e, 0);
    return LLVMBuildLoad2(l->e->builder, l->e->i32, registers_of(l, cursor)[part], "");
}

LLVMValueRef cursor_slot(Lowering *l, const Value *cursor) {
    return read_cursor(l, cursor, SLOT);
}

LLVMValueRef cursor_phase(Lowering *l, const Value *cursor) {
    return read_cursor(l, cursor, PHASE);
}

static void advance(Lowering *l, const Value *cursor) {
    Emitter *e = l->e;
    LLVMValueRef next = with_int(e, LLVMAdd, cursor_slot(l, cursor), 1);
    LLVMValueRef wraps = compare_int(e, LLVMIntEQ, next, cursor->op->at.slots);
    LLVMValueRef phase = binary(e, LLVMXor, cursor_phase(l, cursor), convert(e, LLVMZExt, wraps, e->i32));
    next = cursor->op->at.slots == 2 ? with_int(e, LLVMXor, cursor_slot(l, cursor), 1)
                                     : emit_select(e, wraps, i32_of(e, 0), next);
    LLVMBuildStore(e->builder, next, registers_of(l, cursor)[SLOT]);
    LLVMBuildStore(e->builder, phase, registers_of(l, cursor)[PHASE]);
}

void lower_cursor_op(Lowering *l, const Op *op) {
    if (op->code == OP_ADVANCE) {
        advance(l, operand(op, 0));
    } else if (op->code == OP_POSITION) {
        *define(l, result(op, 0)) = convert(l->e, LLVMZExt, cursor_slot(l, operand(op, 0)),
                                            lane_type(l->e, result(op, 0)->type.element));
    } else {
        LLVMValueRef *parts = l->values[result(op, 0)->id] = new_registers(l, 2);
        for (int part = SLOT; part <= PHASE; part++) {
            parts[part] = new_variable(l, l->e->i32);
            LLVMBuildStore(l->e->builder, i32_of(l->e, 0), parts[part]);
        }
    }
}
