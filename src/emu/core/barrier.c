// The barriers of a block and of a cluster. Both count warps, and stop counting those that have exited.
#include "machine.h"

static void give_result(Warp *warp, const NamedBarrier *barrier) {
    const Inst *inst = warp->inst;
    uint32_t result = inst->op == BARRIER_ALL   ? barrier->true_count == barrier->thread_count
                      : inst->op == BARRIER_ANY ? barrier->true_count > 0
                                                : (uint32_t)barrier->true_count;
    emu_write_uniform(warp, inst->out[0], warp->live, result);
}

static void release_if_full(Block *block, NamedBarrier *barrier) {
    Launch *launch = block->cluster->launch;
    int arrived = __builtin_popcountll(barrier->warps), present = 0;
    EACH_ACTIVE(index, barrier->warps) present += block->warps[index].live != 0;
    // Exited warps stand in for the missing ones only once no other could come [PTX 9.7.12.7].
    bool only_exited_missing = present == block->live_warps && barrier->expected_warps <= launch->block_warps;
    if (!arrived || (arrived != barrier->expected_warps && !only_exited_missing)) return;
    EACH_ACTIVE(index, barrier->sleepers) {
        Warp *warp = &block->warps[index];
        if (warp->inst->mode & MODE_ACQUIRE)
            clock_join(launch, &warp->clock, &barrier->clock);
        else
            emu_observe_clock(warp, &barrier->clock);
        if (warp->inst->out_count) give_result(warp, barrier);
    }
    clock_clear(launch, &barrier->clock);
    barrier->warps = barrier->sleepers = 0;
    barrier->phase++;
}

static NamedBarrier *join_barrier(Warp *warp, const Inst *inst, LaneMask active) {
    uint32_t number = emu_uniform_input(warp, inst, 0, active),
             threads = emu_uniform_input(warp, inst, 1, active);
    if (number >= NAMED_BARRIERS || threads % (uint32_t)warp->lanes)
        EMU_FAULT(warp, -1, STATUS_ILLEGAL_INSTRUCTION, "there is no barrier %u of %u threads", number,
                  threads);
    NamedBarrier *barrier = &warp->block->barriers[number];
    int expected = threads ? (int)(threads / (uint32_t)warp->lanes) : warp->launch->block_warps;
    if (!barrier->warps) {
        barrier->expected_warps = expected;
        barrier->true_count = barrier->thread_count = 0;
    }
    if (barrier->expected_warps != expected)
        EMU_FAULT(warp, -1, STATUS_RACE, "barrier %u is in use for %d warps, not %d", number,
                  barrier->expected_warps, expected);
    if (barrier->warps >> warp->index & 1)
        EMU_FAULT(warp, -1, STATUS_RACE, "the warp arrives at barrier %u twice in one phase", number);
    barrier->warps |= lane_bit(warp->index);
    return barrier;
}

// Copies of an inlined function's instruction count as one, so lines are compared.
static void check_one_place(Warp *warp, const Inst *inst, const NamedBarrier *barrier) {
    if (!barrier->sleepers || !(warp->launch->rules & RULE_ALIGNED)) return;
    const Inst *other = warp->block->warps[first_lane(barrier->sleepers)].inst;
    if (other->line == inst->line || !((other->mode | inst->mode) & MODE_ONE_PLACE)) return;
    emu_report(warp, -1, STATUS_ILLEGAL_INSTRUCTION,
               "warps meet at an aligned barrier from different instructions");
    emu_report_inst("and at", other);
    emu_abort(warp->launch);
}

Step emu_block_barrier(Warp *warp, const Inst *inst, LaneMask active) {
    NamedBarrier *barrier = join_barrier(warp, inst, active);
    if (inst->mode & MODE_RELEASE)
        emu_publish(warp, &barrier->clock, true);
    else
        emu_publish_fenced(warp, active, &barrier->clock);
    if (inst->out_count) {
        barrier->true_count +=
            __builtin_popcountll(emu_nonzero_lanes(emu_slot(warp, inst->in[2]), warp->lanes) & active);
        barrier->thread_count += __builtin_popcountll(active);
    }
    if (inst->op != BARRIER_ARRIVE) {
        check_one_place(warp, inst, barrier);
        barrier->sleepers |= lane_bit(warp->index);
        emu_sleep(warp, &barrier->phase, "a block barrier", false);
    }
    release_if_full(warp->block, barrier);
    return STEP_NEXT;
}

static void release_cluster_if_full(Cluster *cluster) {
    Launch *launch = cluster->launch;
    if (!cluster->arrived_warps || cluster->arrived_warps < cluster->live_warps) return;
    clock_join(launch, &cluster->released, &cluster->arriving);
    cluster->arrived_warps = 0;
    cluster->phase++;
    launch->progress++;
}

Step emu_cluster_arrive(Warp *warp, const Inst *inst, LaneMask active) {
    Cluster *cluster = warp->block->cluster;
    if (warp->cluster_phase)
        EMU_FAULT(warp, -1, STATUS_ILLEGAL_INSTRUCTION,
                  "the warp arrives at the cluster barrier again before waiting");
    // Even a relaxed arrival shows that the warp is done with the other blocks' memory.
    emu_publish(warp, &cluster->arriving, inst->mode & MODE_RELEASE);
    emu_publish_fenced(warp, active, &cluster->arriving);
    warp->cluster_phase = cluster->phase + 1;
    cluster->arrived_warps++;
    release_cluster_if_full(cluster);
    return STEP_NEXT;
}

Step emu_cluster_wait(Warp *warp, const Inst *inst UNUSED, LaneMask active UNUSED) {
    Cluster *cluster = warp->block->cluster;
    if (!warp->cluster_phase || warp->cluster_phase > cluster->phase) {
        emu_sleep(warp, &cluster->phase, "the cluster barrier", false);
        return STEP_RETRY;
    }
    warp->cluster_phase = 0;
    clock_join(warp->launch, &warp->clock, &cluster->released);
    return STEP_NEXT;
}

void emu_barriers_after_exit(Warp *warp) {
    Cluster *cluster = warp->block->cluster;
    for (int i = 0; i < NAMED_BARRIERS; i++) release_if_full(warp->block, &warp->block->barriers[i]);
    if (warp->cluster_phase > cluster->phase) cluster->arrived_warps--;
    release_cluster_if_full(cluster);
}
