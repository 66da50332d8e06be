// Grids and their roles, and the barriers and cursors that every target has.
#include "lower.h"

#include <string.h>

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
    LLVMValueRef shared = l->shared;
    if (role->at.replicas) {
        l->replica = index_with(l, LLVMUDiv, l->block_warp, l->warps);
        l->warp = index_with(l, LLVMURem, l->warp, l->warps);
        l->shared = offset_pointer(l, shared, index_with(l, LLVMMul, l->replica, role->at.bytes));
    }
    Branch branch = branch_begin(l, role->at.pair ? is_first_block(l) : i1_of(l->e, true));
    begin_waits(l);
    clear_tables(l);
    lower_body(l, role->regions[0]);
    flush_tables(l);
    branch_end(l, &branch, 0, NULL);
    if (l->backend->await_stores) l->backend->await_stores(l);
    if (l->backend->end_role) l->backend->end_role(l);
    l->role = NULL;
    l->replica = l->pending = NULL;
    l->shared = shared;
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
    int64_t warps = role->at.warps * max_of(role->at.replicas, 1);
    bool alone = warps >= end_warp - first_warp;
    Branch branch = branch_begin(l, alone ? i1_of(l->e, true) : index_test(l, LLVMIntULT, warp, warps));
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
    if (!is_last_work(grid)) sync_block(l);
}

// ---- Barriers

void sync_role(Lowering *l) {
    l->backend->barrier(l, l->role ? l->role->at.barrier : 0, l->warps);
}

Area exchange_area(const Lowering *l, const Op *op) {
    if (!l->role) return (Area){0};
    const Attributes *role = &l->role->at;
    if (op && op->at.bytes) return (Area){role->offset + op->at.offset, op->at.bytes, true};
    return (Area){role->offset, role->bytes - role->width, false};
}

void claim_area(Lowering *l, Area *area) {
    if (!area->is_free) sync_role(l);
    area->is_free = false;
}

void sync_block(Lowering *l) {
    l->backend->barrier(l, 0, l->launch->at.warps);
}

LLVMValueRef on_device(Lowering *l, LLVMValueRef atomic) {
    const char *scope = l->backend->device_scope;
    LLVMSetAtomicSyncScopeID(atomic, LLVMGetSyncScopeID(l->e->context, scope, strlen(scope)));
    return atomic;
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
                                            element_type(l->e, result(op, 0)->type.element));
    } else {
        LLVMValueRef *parts = l->values[result(op, 0)->id] = new_registers(l, 2);
        for (int part = SLOT; part <= PHASE; part++) {
            parts[part] = new_variable(l, l->e->i32);
            LLVMBuildStore(l->e->builder, i32_of(l->e, 0), parts[part]);
        }
    }
}
