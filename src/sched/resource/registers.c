// Distributes a block's registers among its roles, in whole warpgroups: each role gets what it needs, and
// those that compute share the rest.
// Needs: layouts, and the size of the block. Leaves: {registers} on the launch and the roles, unless every
// thread can have all that it could use.
#include "heddle/sched.h"

enum {
    TENSOR_LOAD_REGISTERS = 64, // that one load from tensor memory fills
    WAITING_REGISTERS =
        88,                // among other grids, for idle warps, and for a producer of one where there is room
    SCALAR_REGISTERS = 40, // for a role that only issues products or copies in one warp, where there is room
};

static int groups_of(const Op *role) {
    return (int)ceil_div(role->at.warps, WARPGROUP);
}

static bool issues_only_boxes(const Op *role) {
    EACH_OP_DEEP(op, role->regions[0])
        if (op->code == OP_COPY && (op->at.engine != ENGINE_TMA || access_gathers(op))) return false;
    return true;
}

// `affordable` is what the other roles leave. Among other grids, a producer also holds what those will need.
static int least_registers(Scheduler *s, const Op *role, int affordable) {
    if (role->at.issuer) return SCALAR_REGISTERS; // It is first in its group only if the producer copies.
    if (role->at.ahead && role->at.warps > 1) return (int)max_of(affordable, COPYING_REGISTERS);
    if (role->at.ahead && s->has_several_runs)
        return (int)max_of(min_of(affordable, WAITING_REGISTERS), SCALAR_REGISTERS);
    if (role->at.ahead) return issues_only_boxes(role) ? PRODUCER_REGISTERS : SCALAR_REGISTERS;
    return (int)round_up(registers_needed(s->kernel, s->target, role).in_loops / 2 + SPARE_REGISTERS,
                         REGISTER_STEP);
}

static int affordable_registers(Scheduler *s, const Ops *roles, int start) {
    int64_t left = start;
    VEC_EACH(role, roles)
        if (!(*role)->at.ahead)
            left += (start - SPARE_REGISTERS - (int64_t)registers_needed(s->kernel, s->target, *role).most) *
                    groups_of(*role);
    return (int)min_of(left / REGISTER_STEP * REGISTER_STEP, start);
}

// Every warp starts with `start` registers.
static void assign_in_grid(Scheduler *s, Op *grid, int start) {
    Ops roles = {0};
    EACH_OP(op, grid->regions[0])
        if (op->code == OP_ROLE && op->at.first_warp % WARPGROUP == 0) VEC_PUSH(scratch(s), &roles, op);
    int left = 0, most = s->target->thread_registers / REGISTER_STEP * REGISTER_STEP;
    if (roles.count < 2) return;
    int idle = (int)ceil_div(launch_of(s->kernel)->at.warps, WARPGROUP);
    VEC_EACH(role, &roles) idle -= groups_of(*role);
    if (idle) grid->at.registers = (int)min_of(start, WAITING_REGISTERS);
    left = idle * (start - grid->at.registers);
    int affordable = affordable_registers(s, &roles, start);
    VEC_EACH(role, &roles) {
        (*role)->at.registers = (int)min_of(least_registers(s, *role, affordable), most);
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
    if (left < 0) {
        rule_out(s, MISS_WARPS, "threads that start with %d registers leave its roles too few", start);
        return;
    }
    VEC_EACH(role, &roles) {
        int extra = (*role)->at.ahead ? (int)min_of(left, max_of(start - (*role)->at.registers, 0)) : 0;
        (*role)->at.registers += extra;
        left -= extra;
    }
    EACH_OP(op, grid->regions[0]) // A role that shares a warpgroup also shares its register count.
        if (op->code == OP_ROLE && op->at.first_warp % WARPGROUP)
            op->at.registers = op->previous->at.registers;
}

// ptxas holds each instruction to the registers that the launch starts with, whatever its role gets later.
static int widest_instruction(const Scheduler *s) {
    int widest = 0;
    EACH_OP_DEEP(op, s->kernel->body) {
        if (op->code == OP_MULTIPLY) widest = (int)max_of(widest, TENSOR_LOAD_REGISTERS);
        if (op->code == OP_ISSUE && op->at.asynchronous)
            widest = (int)max_of(widest, tile_registers(s->target, result(op, 0)));
    }
    return widest + SPARE_REGISTERS;
}

void assign_registers(Scheduler *s) {
    Op *launch = launch_of(s->kernel);
    Ops grids = ops_with(s->kernel, s->kernel->body, OP_GRID);
    int blocks = (int)max_of(s->placement ? s->placement->blocks : 1, 1);
    int start = s->target->register_file /
                (int)(round_up((int64_t)launch->at.warps * blocks, WARPGROUP) * s->target->warp_size);
    if (blocks == 1 && ops_with(s->kernel, s->kernel->body, OP_ROLE).count == grids.count) return;
    ir_find_uses(s->kernel, s->kernel->body);
    if (start >= s->target->thread_registers) return;
    launch->at.registers = start / REGISTER_STEP * REGISTER_STEP;
    if (blocks > 1 && launch->at.registers < widest_instruction(s))
        rule_out(s, MISS_WARPS, "%d blocks leave a thread too few registers for one product's accumulator",
                 blocks);
    VEC_EACH(grid, &grids) assign_in_grid(s, *grid, launch->at.registers);
}
