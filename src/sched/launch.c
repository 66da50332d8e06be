// What all the grids of an entry share: the size of a block and of a cluster, and the registers that it
// starts with.
#include "common.h"

enum {
    REGISTER_STEP = 8,
    COPYING_REGISTERS = 56, // for a producer whose threads copy
    ROOMY_REGISTERS = 88,   // for the same, where the accumulators are not in registers
    SCALAR_REGISTERS = 40,  // for one that only issues, where there is room
    RESIDENT_MARGIN = 1024, // bytes: an SM has a little more shared memory than one block may
};

void open_launch(Scheduler *s) {
    Builder b = builder_before(s->kernel, s->kernel->body->last);
    bool acts_outside = !s->grid_count;
    int cluster = 0;
    EACH_OP_DEEP(op, s->kernel->body) {
        acts_outside |= (op->code == OP_PRINT || op->code == OP_ASSERT) && !enclosing(op, OP_GRID);
        if (op->code != OP_GRID || !op->at.cluster) continue;
        if (cluster && cluster != op->at.cluster)
            diag_error(s->kernel->cx, op->loc,
                       "the grids of a kernel share one cluster size, and an earlier hint asks for %d",
                       cluster);
        cluster = op->at.cluster;
    }
    b.loc = s->kernel->loc;
    Builder top = builder_before(s->kernel, s->kernel->body->first);
    build_op(&b, OP_LAUNCH, VALUES(build_int(&top, I64, acts_outside)))->at.cluster = cluster;
}

static int groups_of(const Op *role) {
    return (int)ceil_div(role->at.warps, GROUP_WARPS);
}

// Its largest tile, and the operand that a product has beside it.
static int registers_needed(const Op *role, int copying) {
    if (role->at.issuer) return SCALAR_REGISTERS; // It leads a group only beside a producer that copies.
    if (role->at.ahead) return role->at.warps > 1 ? copying : PRODUCER_REGISTERS;
    int largest = 0;
    EACH_OP_DEEP(op, role->regions[0])
        if (op->results.count && result(op, 0)->layout && op->code != OP_BROADCAST)
            largest = (int)max_of(largest, tile_registers(result(op, 0)));
    return (int)round_up(SPARE_REGISTERS + largest, REGISTER_STEP);
}

// More than the least, where the other roles have room for all their tiles even so.
static int copying_registers(Scheduler *s, const Op *grid, const Ops *roles, int start) {
    if (contains(grid, OP_MULTIPLY)) return ROOMY_REGISTERS;
    int64_t left = start;
    VEC_EACH(role, roles)
        if (!(*role)->at.ahead)
            left += (start - 2 * SPARE_REGISTERS - peak_words(s, (*role)->regions[0])) * groups_of(*role);
    return (int)max_of(COPYING_REGISTERS, min_of(left / REGISTER_STEP * REGISTER_STEP, start));
}

// The roles share what their groups start with: each gets what it needs, and then as much again as the
// others.
static void deal_registers(Scheduler *s, const Op *grid, int start) {
    Ops roles = {0};
    EACH_OP(op, grid->regions[0])
        if (op->code == OP_ROLE && op->at.first_warp % GROUP_WARPS == 0) VEC_PUSH(scratch(s), &roles, op);
    int left = 0, most = s->target->thread_registers / REGISTER_STEP * REGISTER_STEP;
    if (roles.count < 2) return;
    int copying = copying_registers(s, grid, &roles, start);
    VEC_EACH(role, &roles) {
        (*role)->at.registers = (int)min_of(registers_needed(*role, copying), most);
        left += (start - (*role)->at.registers) * groups_of(*role);
    }
    for (bool changed = true; changed;) {
        changed = false;
        VEC_EACH(role, &roles) {
            int *registers = &(*role)->at.registers, cost = REGISTER_STEP * groups_of(*role);
            int change = left < 0 ? -(*registers > SCALAR_REGISTERS)
                                  : left >= cost && !(*role)->at.ahead && *registers < most;
            *registers += change * REGISTER_STEP;
            left -= change * cost;
            changed |= change;
        }
    }
    VEC_EACH(role, &roles) {
        int extra = (*role)->at.ahead ? (int)min_of(left, max_of(start - (*role)->at.registers, 0)) : 0;
        (*role)->at.registers += extra;
        left -= extra;
    }
    EACH_OP(op, grid->regions[0]) // A role that shares a group with the one before it
        if (op->code == OP_ROLE && op->at.first_warp % GROUP_WARPS)
            op->at.registers = op->previous->at.registers;
}

// The driver counts how many blocks an SM can hold without their tensor memory. One too many would wait for
// its columns, for ever if the others wait for it; so shared memory is made to run out first.
static void limit_residents(const Target *target, Op *launch) {
    int blocks = target->tensor_columns / launch->at.columns;
    launch->at.bytes = (int)max_of(launch->at.bytes, target->shared_bytes / (blocks + 1) + RESIDENT_MARGIN);
}

static void limit_blocks(const Scheduler *s, Op *launch) {
    Builder b = builder_before(s->kernel, launch);
    Value *most = build_int(&b, I64, s->most_blocks / max_of(launch->at.cluster, 1));
    if (launch->operands.count)
        launch->operands.items[0] = build_binary(&b, OP_MIN, operand(launch, 0), most);
    else
        add_operand(s->kernel, launch, most);
}

void size_launch(Scheduler *s) {
    Op *launch = launch_of(s->kernel);
    if (s->most_blocks) limit_blocks(s, launch);
    if (launch->at.columns) limit_residents(s->target, launch);
    Ops grids = ops_with(s->kernel, s->kernel->body, OP_GRID),
        roles = ops_with(s->kernel, s->kernel->body, OP_ROLE);
    int warps = 1;
    VEC_EACH(role, &roles) warps = (int)max_of(warps, (*role)->at.first_warp + (*role)->at.warps);
    launch->at.warps = warps;
    if (roles.count == grids.count) return;
    launch->at.warps = warps = (int)round_up(warps, GROUP_WARPS);
    int start = s->target->register_file / (warps * s->target->warp_size);
    if (start >= s->target->thread_registers) return; // Every thread can have all that it could use.
    launch->at.registers = start / REGISTER_STEP * REGISTER_STEP;
    VEC_EACH(grid, &grids) deal_registers(s, *grid, launch->at.registers);
}
