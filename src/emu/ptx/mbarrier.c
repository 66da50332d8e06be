// Barrier objects in shared memory [PTX 9.7.13.15]. Their state lies beside the memory, which stays opaque.
//
// A wait names its phase by one bit, so a protocol is sound only if no interleaving lets two parties drift a
// whole phase apart. Two rules check that by happens-before: an arrival must follow some wait for the phase
// before, and a phase must end after every wait for the phase before.
#include "decode.h"

#include <string.h>

enum { MOST_COUNT = (1 << 20) - 1, NO_AGENT = -1 };
// The modes of arrivals, and those of waits.
enum { MODE_EXPECTS = MODE_VENDOR << 0, MODE_DROPS = MODE_VENDOR << 1, MODE_NO_COMPLETE = MODE_VENDOR << 2 };
enum { MODE_PARITY = MODE_VENDOR << 0, MODE_BLOCKS = MODE_VENDOR << 1 };

// What waiters learn: `near` at any scope, and `wide` too at the cluster's.
typedef struct Knowledge {
    Clock near, wide;
} Knowledge;

struct Mbarrier {
    Block *block;
    bool valid;
    uint64_t phase;
    int64_t expected, pending, bytes;
    int agent;                           // among the block's signal agents
    Stamp born, last_copy, last_arrival; // the last two are from the background
    Knowledge arriving, released;
    uint32_t waiters, blocked; // the warps that have seen the last phase end, and those that had to
    uint32_t failed;           // the warps that have waited in vain for this one
    Stamp waits[MOST_WARPS];
};

typedef struct Mbarriers {
    VEC(uint32_t) offsets; // few enough to search
    VEC(Mbarrier *) all;
    const Mbarrier *owners[SIGNAL_AGENTS];
    uint32_t times[SIGNAL_AGENTS];
} Mbarriers;

void ptx_reset_mbarriers(Block *block) {
    Launch *launch = block->cluster->launch;
    Mbarriers **barriers = &ptx_block(block)->mbarriers;
    if (!*barriers) *barriers = NEW(&launch->arena, Mbarriers);
    VEC_EACH(it, &(*barriers)->all) (*it)->valid = false;
    for (int i = 0; i < SIGNAL_AGENTS; i++) {
        (*barriers)->owners[i] = NULL;
        (*barriers)->times[i] = block->cluster->birth;
    }
}

Place ptx_place_in_rank(Warp *warp, int lane, Place place, int rank) {
    if (rank >= warp->launch->cluster_blocks)
        EMU_FAULT(warp, lane, STATUS_OUT_OF_BOUNDS, "the cluster has no block of rank %d", rank);
    return (Place){&warp->block->cluster->blocks[rank].shared, place.offset};
}

static Mbarriers *barriers_at(Warp *warp, int lane, Place place) {
    if (!place.region->block)
        EMU_FAULT(warp, lane, STATUS_OUT_OF_BOUNDS, "an mbarrier must be in shared memory");
    return ptx_block(place.region->block)->mbarriers;
}

static _Noreturn void report_disorder(Warp *warp, int lane, const char *what, const char *role, Stamp other) {
    emu_report(warp, lane, STATUS_RACE, "%s", what);
    if (other.time) emu_report_stamp(warp->launch, role, other);
    emu_abort(warp->launch);
}

static Mbarrier *find_barrier(const Mbarriers *barriers, Place place) {
    for (int i = 0; i < barriers->offsets.count; i++)
        if (barriers->offsets.items[i] == place.offset) return barriers->all.items[i];
    return NULL;
}

Mbarrier *ptx_mbarrier(Warp *warp, int lane, Place place) {
    Mbarrier *barrier = find_barrier(barriers_at(warp, lane, place), place);
    if (!barrier || !barrier->valid)
        EMU_FAULT(warp, lane, STATUS_UNINITIALIZED, "%s holds no initialized mbarrier",
                  emu_describe(warp->launch, place));
    if (!warp->launch->checks) return barrier;
    for (uint64_t at = 0; at < MBARRIER_BYTES; at += sizeof(uint32_t)) {
        Stamp write = emu_last_write(place_plus(place, at));
        if (memcmp(&write, &barrier->born, sizeof write) != 0)
            report_disorder(warp, lane, "an mbarrier is used after it was overwritten", "by", write);
    }
    if (!emu_knows(warp, lane, barrier->born, PLANE_VISIBLE))
        report_disorder(warp, lane, "nothing orders this use of an mbarrier after its initialization",
                        "initialized by", barrier->born);
    return barrier;
}

// ---- Phases

static void end_phase_if_due(Warp *warp, Mbarrier *barrier) {
    Launch *launch = warp->launch;
    if (barrier->pending < 0 || barrier->pending > MOST_COUNT || barrier->bytes < -MOST_COUNT ||
        barrier->bytes > MOST_COUNT)
        EMU_FAULT(warp, -1, STATUS_RACE, "an mbarrier gets more %s than its phase can take",
                  barrier->pending < 0 || barrier->pending > MOST_COUNT ? "arrivals" : "bytes");
    if (barrier->pending || barrier->bytes) return;
    EACH_ACTIVE(index, launch->checks ? barrier->blocked : 0) {
        Stamp wait = barrier->waits[index];
        if (barrier->arriving.near.near[agent_in_cluster(barrier->block->cluster, wait)] < wait.time)
            report_disorder(warp, -1,
                            "an mbarrier's phase can end before a warp has seen the last one end, and that "
                            "warp would wait for ever",
                            "the wait is by", wait);
    }
    clock_join(launch, &barrier->released.near, &barrier->arriving.near);
    clock_join(launch, &barrier->released.wide, &barrier->arriving.wide);
    barrier->pending = barrier->expected;
    barrier->waiters = barrier->blocked = barrier->failed = 0;
    barrier->phase++;
    launch->progress++;
}

// An arrival from the background, with `lane` -1, has no clock of its own to judge by.
static void check_last_phase_seen(Warp *warp, int lane, const Mbarrier *barrier) {
    if (!warp->launch->checks || !barrier->phase) return;
    Stamp wait = {0};
    EACH_ACTIVE(index, barrier->waiters) {
        wait = barrier->waits[index];
        if (lane < 0 || emu_knows(warp, wait.lane, wait, PLANE_ORDER)) return;
    }
    report_disorder(warp, lane,
                    "an arrival on an mbarrier can come before any wait has seen its last phase end",
                    "one wait is by", wait);
}

// ---- Signals from background work

static int take_agent(Warp *warp, Mbarrier *barrier) {
    Mbarriers *barriers = ptx_block(barrier->block)->mbarriers;
    for (int i = 0; barrier->agent == NO_AGENT && i < SIGNAL_AGENTS; i++) {
        if (barriers->owners[i]) continue;
        barriers->owners[i] = barrier;
        barrier->agent = i;
    }
    if (barrier->agent == NO_AGENT)
        EMU_FAULT(warp, -1, STATUS_LIMIT, "copies signal more than %d mbarriers of one block", SIGNAL_AGENTS);
    return barrier->agent;
}

Stamp ptx_signal_stamp(Warp *warp, int lane, Mbarrier *barrier) {
    const Launch *launch = warp->launch;
    Block *block = barrier->block;
    int index = take_agent(warp, barrier);
    int agent =
        block->cluster->first_agent + (block->rank + 1) * launch->block_agents - SIGNAL_AGENTS + index;
    uint32_t time = emu_tick(warp, &ptx_block(block)->mbarriers->times[index]);
    return barrier->last_copy =
               (Stamp){.time = time, .agent = agent, .site = warp->inst->write_site, .lane = lane};
}

static void complete_copy(Launch *launch, Event *event) {
    Mbarrier *barrier = event->object;
    emu_land_moves(event->warp, &event->moves, UINT32_MAX);
    clock_learn(launch, &barrier->arriving.near,
                agent_in_cluster(barrier->block->cluster, barrier->last_copy), event->time);
    barrier->bytes -= event->amount;
    end_phase_if_due(event->warp, barrier);
}

// Whoever sees the signal also knows that the warp has come this far.
static Event *signal_later(Warp *warp, Mbarrier *barrier, void (*happen)(Launch *, Event *),
                           const void *chain, bool releases) {
    emu_publish(warp, &barrier->arriving.near, releases);
    Event *event = emu_later(warp, chain, happen);
    event->object = barrier;
    return event;
}

Event *ptx_complete_later(Warp *warp, Mbarrier *barrier, Stamp stamp, int64_t bytes) {
    emu_visit(warp, stamp, barrier->block);
    Event *event = signal_later(warp, barrier, complete_copy, barrier, false);
    event->time = stamp.time;
    event->amount = bytes;
    return event;
}

static void arrive_now(Launch *launch, Event *event) {
    Mbarrier *barrier = event->object;
    Warp *warp = event->warp;
    emu_land_moves(warp, &warp->queues[event->queue].moves, event->time);
    clock_learn(launch, &barrier->arriving.near, warp->agent + launch->queue_agent[event->queue],
                event->time);
    if (!barrier->valid) return;
    check_last_phase_seen(warp, -1, barrier);
    barrier->pending -= event->amount;
    end_phase_if_due(warp, barrier);
}

void ptx_arrive_later(Warp *warp, Mbarrier *barrier, int count, QueueKind queue, uint32_t time,
                      bool releases) {
    Event *event = signal_later(warp, barrier, arrive_now, &warp->queues[queue], releases);
    barrier->last_arrival = emu_stamp(warp, queue, warp->inst->read_site, SEVERAL_LANES);
    barrier->last_arrival.time = time;
    event->queue = queue;
    event->time = time;
    event->amount = count;
}

void ptx_check_signals_over(Warp *last) {
    const Block *block = last->block;
    VEC_EACH(it, &ptx_block(block)->mbarriers->all) {
        Stamp copy = (*it)->last_copy;
        if (!last->launch->checks || !(*it)->valid || !copy.time) continue;
        if (block->exited.near[agent_in_cluster(block->cluster, copy)] < copy.time)
            report_disorder(last, -1, "the block exits while a copy may still write its shared memory",
                            "the copy is", copy);
    }
}

// ---- Instructions. Inputs: the address, and a count or a phase.

static Place place_of(Warp *warp, const Inst *inst, int lane, bool must_be_own) {
    Place place =
        emu_resolve(warp, lane, inst->space, emu_address(warp, inst, lane), MBARRIER_BYTES, MBARRIER_BYTES);
    if (must_be_own && place.region != &warp->block->shared)
        EMU_FAULT(warp, lane, STATUS_OUT_OF_BOUNDS, "the mbarrier must be in this block's shared memory");
    return place;
}

static uint32_t amount_of(const Warp *warp, const Inst *inst, int lane) {
    return emu_input(warp, inst, emu_address_slots(inst), lane);
}

// The active lanes whose inputs are all as those of `lane`.
static LaneMask lanes_like(const Warp *warp, const Inst *inst, int lane, LaneMask active) {
    uint32_t differences[WARP_LANES] = {0};
    for (int i = 0; i < inst->in_count; i++) {
        const uint32_t *values = emu_slot(warp, inst->in[i]);
        EACH_LANE(other, WARP_LANES) differences[other] |= values[other] ^ values[lane];
    }
    return active & ~emu_nonzero_lanes(differences, WARP_LANES);
}

static void clear_knowledge(const Launch *launch, Knowledge *knowledge) {
    clock_clear(launch, &knowledge->near);
    clock_clear(launch, &knowledge->wide);
}

static Mbarrier *new_barrier(Launch *launch, Mbarriers *barriers, Place place) {
    Mbarrier *barrier = find_barrier(barriers, place);
    if (!barrier) {
        barrier = NEW(&launch->arena, Mbarrier);
        VEC_PUSH(&launch->arena, &barriers->offsets, (uint32_t)place.offset);
        VEC_PUSH(&launch->arena, &barriers->all, barrier);
    }
    if (barrier->valid && barrier->agent != NO_AGENT) barriers->owners[barrier->agent] = NULL;
    clear_knowledge(launch, &barrier->arriving);
    clear_knowledge(launch, &barrier->released);
    *barrier = (Mbarrier){.block = place.region->block,
                          .valid = true,
                          .agent = NO_AGENT,
                          .arriving = barrier->arriving,
                          .released = barrier->released};
    return barrier;
}

static Step initialize(Warp *warp, const Inst *inst, LaneMask active) {
    EACH_ACTIVE(lane, active) {
        Place place = place_of(warp, inst, lane, true);
        uint32_t count = amount_of(warp, inst, lane);
        if (count < 1 || count > MOST_COUNT)
            EMU_FAULT(warp, lane, STATUS_ILLEGAL_INSTRUCTION, "an mbarrier cannot expect %u arrivals", count);
        Stamp stamp = emu_stamp(warp, QUEUE_NONE, inst->write_site, lane);
        emu_touch(warp, stamp, place, MBARRIER_BYTES);
        Mbarrier *barrier = new_barrier(warp->launch, barriers_at(warp, lane, place), place);
        barrier->expected = barrier->pending = count;
        barrier->born = stamp;
        if (place.region->defined) memset(place.region->defined + place.offset, 0, MBARRIER_BYTES);
    }
    return STEP_NEXT;
}

static void check_unused(Warp *warp, int lane, const Mbarrier *barrier) {
    const char *what = "an mbarrier is invalidated while it may still be in use";
    if (barrier->last_copy.time && !emu_knows(warp, lane, barrier->last_copy, PLANE_ORDER))
        report_disorder(warp, lane, what, "by", barrier->last_copy);
    EACH_ACTIVE(index, barrier->waiters) {
        Stamp wait = barrier->waits[index];
        if (!emu_knows(warp, wait.lane, wait, PLANE_ORDER)) report_disorder(warp, lane, what, "by", wait);
    }
    // Triton does not wait for the commits that free its last slots.
    if (warp->launch->rules & RULE_INVALIDATE && barrier->last_arrival.time &&
        !emu_knows(warp, barrier->last_arrival.lane, barrier->last_arrival, PLANE_ORDER))
        report_disorder(warp, lane, what, "by", barrier->last_arrival);
}

static Step invalidate(Warp *warp, const Inst *inst, LaneMask active) {
    EACH_ACTIVE(lane, active) {
        Place place = place_of(warp, inst, lane, true);
        Mbarrier *barrier = ptx_mbarrier(warp, lane, place);
        if (warp->launch->checks) check_unused(warp, lane, barrier);
        if (barrier->agent != NO_AGENT) barriers_at(warp, lane, place)->owners[barrier->agent] = NULL;
        barrier->valid = false;
        emu_forget(warp->launch, place, MBARRIER_BYTES);
        emu_touch(warp, emu_stamp(warp, QUEUE_NONE, inst->write_site, lane), place, MBARRIER_BYTES);
    }
    return STEP_NEXT;
}

// Another block sees the warp's writes only if both sides use the cluster's scope.
static void publish(Warp *warp, const Inst *inst, int lane, LaneMask active, Mbarrier *barrier) {
    bool is_own = barrier->block == warp->block, releases = inst->mode & MODE_RELEASE;
    emu_visit(warp, emu_stamp(warp, QUEUE_NONE, inst->read_site, lane), barrier->block);
    emu_publish(warp, &barrier->arriving.near, releases && is_own);
    if (!is_own && releases && inst->scope >= SCOPE_CLUSTER) emu_publish(warp, &barrier->arriving.wide, true);
    emu_publish_fenced(warp, active, is_own ? &barrier->arriving.near : &barrier->arriving.wide);
}

// The state that it returns is the phase, then the pending count.
static Step arrive(Warp *warp, const Inst *inst, LaneMask active) {
    uint32_t state[2][MAX_LANES] = {0};
    Mbarrier *last = NULL;
    // With checks on, each lane must have seen the barrier's initialization for itself.
    LaneMask known = warp->launch->checks ? 0 : lanes_like(warp, inst, first_lane(active), active);
    EACH_ACTIVE(lane, active) {
        Mbarrier *barrier = last && known == active
                                ? last
                                : ptx_mbarrier(warp, lane, place_of(warp, inst, lane, inst->out_count > 0));
        int64_t amount = amount_of(warp, inst, lane), count = inst->mode & MODE_EXPECTS ? 1 : amount;
        check_last_phase_seen(warp, lane, barrier);
        if (barrier != last) publish(warp, inst, lane, active, barrier);
        last = barrier;
        state[0][lane] = (uint32_t)barrier->phase;
        state[1][lane] = (uint32_t)barrier->pending;
        barrier->bytes += inst->mode & MODE_EXPECTS ? amount : 0;
        barrier->expected -= inst->mode & MODE_DROPS ? count : 0;
        barrier->pending -= count;
        if (inst->mode & MODE_NO_COMPLETE && !barrier->pending && !barrier->bytes)
            EMU_FAULT(warp, lane, STATUS_ILLEGAL_INSTRUCTION, "the arrival must not end the phase, but does");
        end_phase_if_due(warp, barrier);
    }
    for (int i = 0; i < inst->out_count; i++) emu_write(warp, inst->out[i], active, state[i], NULL);
    return STEP_NEXT;
}

static Step count_bytes(Warp *warp, const Inst *inst, LaneMask active) {
    EACH_ACTIVE(lane, active) {
        Mbarrier *barrier = ptx_mbarrier(warp, lane, place_of(warp, inst, lane, false));
        int64_t bytes = amount_of(warp, inst, lane);
        publish(warp, inst, lane, 0, barrier);
        barrier->bytes += inst->mode & MODE_EXPECTS ? bytes : -bytes;
        end_phase_if_due(warp, barrier);
    }
    return STEP_NEXT;
}

// MODE_EXPECTS adds to the pending count what the arrivals will take from it.
static Step arrive_after_copies(Warp *warp, const Inst *inst, LaneMask active) {
    uint32_t time = warp->queues[QUEUE_COPY].signalled = emu_tick(warp, &warp->queues[QUEUE_COPY].time);
    while (active) {
        int first = first_lane(active);
        LaneMask alike = lanes_like(warp, inst, first, active);
        Mbarrier *barrier = ptx_mbarrier(warp, first, place_of(warp, inst, first, true));
        active &= ~alike;
        int count = __builtin_popcountll(alike);
        if (inst->mode & MODE_EXPECTS) barrier->pending += count;
        ptx_arrive_later(warp, barrier, count, QUEUE_COPY, time, false);
    }
    return STEP_NEXT;
}

static void acquire(Warp *warp, const Inst *inst, int lane, Mbarrier *barrier) {
    Launch *launch = warp->launch;
    bool acquires = inst->mode & MODE_ACQUIRE;
    (acquires ? clock_join : clock_join_unpublished)(launch, &warp->clock, &barrier->released.near);
    if (!acquires) emu_observe_clock(warp, &barrier->released.near);
    if (acquires && inst->scope >= SCOPE_CLUSTER)
        clock_join(launch, &warp->clock, &barrier->released.wide);
    else if (barrier->released.wide.near)
        emu_observe_clock(warp, &barrier->released.wide);
    barrier->waits[warp->index] = emu_stamp(warp, QUEUE_NONE, inst->read_site, lane);
    barrier->waiters |= 1U << warp->index;
    if (inst->mode & MODE_BLOCKS) barrier->blocked |= 1U << warp->index;
}

// A second failure in one phase means that the wait timed out, so perhaps it is for the warp's own other
// lanes.
static void sleep_on(Warp *warp, Mbarrier *barrier) {
    if (barrier->failed >> warp->index & 1) warp->paths[warp->path].gave_way = true;
    barrier->failed |= 1U << warp->index;
    const char *waits_for = !barrier->bytes      ? "arrivals on an mbarrier"
                            : barrier->bytes > 0 ? "bytes on an mbarrier"
                                                 : "an mbarrier that got more bytes than it expected";
    emu_sleep(warp, &barrier->phase, waits_for, true);
}

static Step wait(Warp *warp, const Inst *inst, LaneMask active) {
    for (LaneMask alike; active; active &= ~alike) {
        int lane = first_lane(active);
        uint32_t phase = amount_of(warp, inst, lane);
        alike = lanes_like(warp, inst, lane, active);
        Mbarrier *barrier = ptx_mbarrier(warp, lane, place_of(warp, inst, lane, true));
        // Triton passes -1 for 1.
        if (inst->mode & MODE_PARITY && phase > 1 && warp->launch->rules & RULE_OPERANDS)
            EMU_FAULT(warp, lane, STATUS_ILLEGAL_INSTRUCTION, "a parity must be 0 or 1, not %u", phase);
        uint32_t passed = (phase ^ barrier->phase) & 1;
        if (passed)
            acquire(warp, inst, lane, barrier);
        else
            sleep_on(warp, barrier);
        emu_write_uniform(warp, inst->out[0], alike, passed);
    }
    return STEP_NEXT;
}

// ---- For the clock

void ptx_observe_mbarrier(Probe *probe, Warp *warp, const Inst *inst, LaneMask active) {
    bool expects = inst->mode & MODE_EXPECTS;
    if (inst->effect == invalidate) return;
    if (inst->effect == wait) active = lane_bit(first_lane(active));
    EACH_ACTIVE(lane, inst->effect == arrive_after_copies && expects ? active : 0)
        probe_signal(probe, ptx_shared_address(place_of(warp, inst, lane, false)), -1, 0);
    EACH_ACTIVE(lane, active) {
        uint32_t barrier = ptx_shared_address(place_of(warp, inst, lane, false));
        int amount = inst->effect == arrive_after_copies ? 1 : (int)amount_of(warp, inst, lane);
        if (inst->effect == wait)
            probe_await(probe, barrier, amount & 1);
        else if (inst->effect == count_bytes)
            probe_signal(probe, barrier, 0, expects ? amount : -amount);
        else if (inst->effect == arrive && expects)
            probe_signal(probe, barrier, 1, amount);
        else
            probe_signal(probe, barrier, amount, 0);
    }
}

// ---- Decoding

static void read_barrier(Decoder *d) {
    ptx_need(d, "b64");
    ptx_read_address(d, ptx_space(d));
    d->builder.kernel->uses_signals = true;
}

static void finish(Decoder *d, Effect effect) {
    if (!d->inst.write_site) d->inst.read_site = ptx_site(d, (Site){0});
    ptx_protocol(d, effect);
}

static void take_ordering(Decoder *d, const char *choices, uint32_t mode) {
    if (ptx_choose(d, choices) != 0) d->inst.mode |= mode;
    d->inst.scope = ptx_scope(d, SCOPE_BLOCK);
}

static void decode_life(Decoder *d, int begins) {
    read_barrier(d);
    if (begins) ptx_read(d, PTX_B32);
    d->inst.write_site = ptx_site(d, (Site){.writes = true, .reserves = begins, .feeds_async = true});
    finish(d, begins ? initialize : invalidate);
}

static void decode_arrive(Decoder *d, int mode) {
    d->inst.mode = (uint32_t)mode | (ptx_take(d, "expect_tx") ? MODE_EXPECTS : 0) |
                   (ptx_take(d, "noComplete") ? MODE_NO_COMPLETE : 0);
    if (d->inst.mode & MODE_EXPECTS) ptx_need_sm(d, 90);
    take_ordering(d, "relaxed release", MODE_RELEASE);
    ptx_write(d, PTX_B64);
    if (d->out[0] == NO_SLOT) d->inst.out_count = 0;
    read_barrier(d);
    if (d->operand || d->inst.mode & MODE_EXPECTS)
        ptx_read(d, PTX_B32);
    else
        ptx_input(d, ptx_constant(d, 1, 1));
    finish(d, arrive);
}

static void decode_count_bytes(Decoder *d, int mode) {
    d->inst.mode = (uint32_t)mode;
    take_ordering(d, "relaxed", 0);
    read_barrier(d);
    ptx_read(d, PTX_B32);
    finish(d, count_bytes);
}

static void decode_arrive_after_copies(Decoder *d, int variant UNUSED) {
    d->inst.mode = ptx_take(d, "noinc") ? 0 : MODE_EXPECTS;
    d->inst.queue = QUEUE_COPY;
    read_barrier(d);
    finish(d, arrive_after_copies);
}

static void decode_wait(Decoder *d, int mode) {
    d->inst.mode = (uint32_t)mode | (ptx_take(d, "parity") ? MODE_PARITY : 0);
    take_ordering(d, "relaxed acquire", MODE_ACQUIRE);
    ptx_write(d, PTX_PREDICATE);
    read_barrier(d);
    ptx_read(d, d->inst.mode & MODE_PARITY ? PTX_B32 : PTX_B64);
    if (mode & MODE_BLOCKS && d->operand) ptx_read(d, PTX_B32);
    finish(d, wait);
}

static void decode_pending_count(Decoder *d, int variant UNUSED) {
    ptx_need(d, "b64");
    ptx_write(d, PTX_B32);
    ptx_input(d, (Value){{ptx_next_source(d, PTX_B64).slots[1]}, 1});
    ptx_compute(d, emu_move);
}

const Opcode ptx_mbarrier_opcodes[] = {
    {"mbarrier.init", decode_life, true, 80},
    {"mbarrier.inval", decode_life, false, 80},
    {"mbarrier.arrive", decode_arrive, 0, 80},
    {"mbarrier.arrive_drop", decode_arrive, MODE_DROPS, 80},
    {"mbarrier.expect_tx", decode_count_bytes, MODE_EXPECTS, 90},
    {"mbarrier.complete_tx", decode_count_bytes, 0, 90},
    {"mbarrier.test_wait", decode_wait, 0, 80},
    {"mbarrier.try_wait", decode_wait, MODE_BLOCKS, 90},
    {"mbarrier.pending_count", decode_pending_count, 0, 80},
    {"cp.async.mbarrier.arrive", decode_arrive_after_copies, 0, 80},
    {0},
};
