// Programmatic dependent launch [PTX 9.7.13.13], and the prefetches that it must see.
//
// Launches run one after the other here. So the worst case is assumed: the launch before is still running,
// and uses all of global memory, until a thread has waited for it or has heard from one that has.
#include "decode.h"

static Step wait(Warp *warp, const Inst *inst UNUSED, LaneMask active) {
    Launch *launch = warp->launch;
    if (!(active & ~warp->after_prior)) return STEP_NEXT;
    warp->after_prior |= active;
    int lane = active & (active - 1) ? SEVERAL_LANES : first_lane(active);
    VEC_PUSH(&launch->arena, &warp->block->cluster->prior_waits, emu_stamp(warp, QUEUE_NONE, 0, lane));
    launch->has_waited = true;
    return STEP_NEXT;
}

static Step launch_dependents(Warp *warp, const Inst *inst, LaneMask active UNUSED) {
    ptx_block(warp->block)->trigger = inst;
    return STEP_NEXT;
}

void ptx_check_allocation_is_early(Warp *warp) {
    const Inst *trigger = ptx_block(warp->block)->trigger;
    if (!trigger || !(warp->launch->rules & RULE_CHAIN)) return;
    emu_report(warp, -1, STATUS_DEADLOCK,
               "the next launch may take this tensor memory first, and then wait for this one to end");
    emu_report_inst("it may start from", trigger);
    emu_abort(warp->launch);
}

// The launch after this one waits only for this one.
void ptx_check_someone_waited(Warp *last) {
    const Launch *launch = last->launch;
    if (!launch->shape.dependent || launch->has_waited || !(launch->rules & RULE_CHAIN)) return;
    if (launch->finished_blocks == launch->total_clusters * (uint64_t)launch->cluster_blocks)
        EMU_FAULT(last, -1, STATUS_RACE,
                  "the launch may end before the one before it, since no thread waits");
}

// No cache is emulated, and a stray address is no fault.
static Step prefetch(Warp *warp, const Inst *inst, LaneMask active) {
    EACH_ACTIVE(lane, active) {
        bool is_global =
            !inst->in_count || space_of_generic(emu_input64(warp, inst, 0, lane)) == SPACE_GLOBAL;
        if (is_global) emu_need_prior_over(warp, lane, "a prefetch");
    }
    return STEP_NEXT;
}

static void decode_control(Decoder *d, int variant UNUSED) {
    ptx_protocol(d, ptx_need(d, "launch_dependents wait") ? wait : launch_dependents);
}

static void decode_prefetch(Decoder *d, int is_bulk) {
    if (!is_bulk) ptx_read_generic(d, ptx_space(d));
    d->modifier_count = 0;
    d->operand = NULL;
    d->inst.flags |= INST_LISTED;
    ptx_effect(d, prefetch);
}

const Opcode ptx_dependent_opcodes[] = {
    {"griddepcontrol", decode_control, 0, 90},
    {"prefetch", decode_prefetch, false, 0},
    {"prefetchu", decode_prefetch, false, 0},
    {"cp.async.bulk.prefetch", decode_prefetch, true, 90},
    {0},
};
