// What all the grids of an entry share: the size of a block and the number of blocks.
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

void size_launch(Scheduler *s) {
    Op *launch = launch_of(s->kernel);
    if (s->most_blocks) limit_blocks(s, launch);
    if (launch->at.columns) limit_residents(s->target, launch);
    Ops roles = ops_with(s->kernel, s->kernel->body, OP_ROLE);
    int warps = 1;
    VEC_EACH(role, &roles) warps = (int)max_of(warps, (*role)->at.first_warp + (*role)->at.warps);
    launch->at.warps = roles.count == s->grid_count ? warps : (int)round_up(warps, WARPGROUP);
}
