// What all the grids of an entry share: the size of a block, the number of blocks, and when they may start.
#include "heddle/sched.h"

void open_launch(Scheduler *s) {
    Builder b = builder_before(s->kernel, s->kernel->body->last);
    bool acts_outside = !s->grid_count;
    EACH_OP_DEEP(op, s->kernel->body)
        acts_outside |= (op->code == OP_PRINT || op->code == OP_ASSERT) && !enclosing(op, OP_GRID);
    b.loc = s->kernel->loc;
    Builder top = builder_before(s->kernel, s->kernel->body->first);
    build_op(&b, OP_LAUNCH, VALUES(build_int(&top, I64, acts_outside)));
}

// The driver ignores tensor memory when it counts how many blocks fit on an SM. An extra block would wait for
// its columns, and deadlock if the others wait for it. So shared memory is padded to run out first.
static void limit_residents(const Target *target, Op *launch) {
    int blocks = target->tensor_columns / launch->at.columns;
    launch->at.bytes =
        (int)max_of(launch->at.bytes, target->shared_bytes / (blocks + 1) + target->reserved_shared_bytes);
}

static void limit_blocks(const Scheduler *s, Op *launch) {
    Builder b = builder_before(s->kernel, launch);
    Value *most = build_int(&b, I64, s->most_blocks / max_of(launch->at.cluster, 1));
    if (launch->operands.count)
        launch->operands.items[0] = build_binary(&b, OP_MIN, operand(launch, 0), most);
    else
        add_operand(s->kernel, launch, most);
}

// Beside a grid of products, a block has its SM to itself, and a streaming grid would leave most of the warps
// idle. So its role is repeated, and each replica takes iterations of its own. A block's part of the
// workspace serves only one.
static void replicate_role(const Scheduler *s, const Op *grid, const Op *launch) {
    Ops roles = ops_with(s->kernel, grid->regions[0], OP_ROLE);
    if (roles.count != 1 || s->most_blocks || !s->multiplying_grids || contains(grid, OP_CHANNEL)) return;
    EACH_OP_DEEP(op, grid->regions[0])
        if (is_access(op) && op->at.bytes) return;
    Attributes *role = &roles.items[0]->at;
    int64_t replicas = launch->at.warps / max_of(role->warps, 1);
    if (role->warps > 1) replicas = min_of(replicas, s->target->named_barriers - role->barrier);
    if (role->bytes) replicas = min_of(replicas, (launch->at.bytes - role->offset) / role->bytes);
    if (replicas > 1 && s->target->named_barriers > 1) role->replicas = (int)replicas;
}

// A launch that follows the zeroing of its control words has nothing to overlap.
static bool can_start_early(const Scheduler *s) {
    VEC_EACH(param, &s->kernel->params)
        if (param->kind == PARAM_CONTROL) return false;
    return s->target->dependent_launch;
}

void size_launch(Scheduler *s) {
    Op *launch = launch_of(s->kernel);
    if (s->most_blocks) limit_blocks(s, launch);
    if (launch->at.columns) limit_residents(s->target, launch);
    Ops roles = ops_with(s->kernel, s->kernel->body, OP_ROLE);
    int warps = 1;
    VEC_EACH(role, &roles) warps = (int)max_of(warps, (*role)->at.first_warp + (*role)->at.warps);
    launch->at.warps = roles.count == s->grid_count ? warps : (int)round_up(warps, WARPGROUP);
    launch->at.dependent = can_start_early(s);
    Ops grids = ops_with(s->kernel, s->kernel->body, OP_GRID);
    VEC_EACH(grid, &grids) replicate_role(s, *grid, launch);
}
