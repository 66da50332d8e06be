// Deals a block's registers to its roles, in whole groups of warps: each role gets what it needs, and those
// that compute share the rest. Needs: layouts, and the size of the block. Leaves: {registers} on the launch
// and the roles, unless every thread can have all that it could use.
#include "heddle/sched.h"

enum {
    COPYING_REGISTERS = 56, // for a producer whose threads copy
    ROOMY_REGISTERS = 88,   // for the same, where the accumulators are not in registers
    SCALAR_REGISTERS = 40,  // for one that only issues, where there is room
};

static int groups_of(const Op *role) {
    return (int)ceil_div(role->at.warps, WARPGROUP);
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

// Every warp starts with `start` registers.
static void deal_in_grid(Scheduler *s, const Op *grid, int start) {
    Ops roles = {0};
    EACH_OP(op, grid->regions[0])
        if (op->code == OP_ROLE && op->at.first_warp % WARPGROUP == 0) VEC_PUSH(scratch(s), &roles, op);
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
        if (op->code == OP_ROLE && op->at.first_warp % WARPGROUP)
            op->at.registers = op->previous->at.registers;
}

void deal_registers(Scheduler *s) {
    Op *launch = launch_of(s->kernel);
    Ops grids = ops_with(s->kernel, s->kernel->body, OP_GRID);
    int start = s->target->register_file / (launch->at.warps * s->target->warp_size);
    if (ops_with(s->kernel, s->kernel->body, OP_ROLE).count == grids.count) return;
    if (start >= s->target->thread_registers) return;
    launch->at.registers = start / REGISTER_STEP * REGISTER_STEP;
    VEC_EACH(grid, &grids) deal_in_grid(s, *grid, launch->at.registers);
}
