// The way of a request through shared memory, L1, the unit's ports, L2 and memory, in a replay.
//
// The caches are not looked up here. The survey has found for each instruction what share of its sectors goes
// how far, and every request pays that share.
#include "unit.h"

// How far a warp may get ahead of its accesses: of those to the unit's own memories, and of its stores.
enum { ACCESS_BACKLOG = 48, STORE_BACKLOG = 512 };
enum { LOAD_MEMORY_CYCLES = 2000 }; // over which a level's load is averaged
enum { RELOADS_TOGETHER = 8 };      // an assembler issues so many before it waits for the first

static Level new_level(double gbs, double latency, double slack_bytes, double clock_hz) {
    double byte_cycles = gbs ? clock_hz / (gbs * 1e9) : 0;
    return (Level){.sector_cycles = SECTOR_BYTES * byte_cycles,
                   .latency = latency,
                   .write_slack = slack_bytes * byte_cycles};
}

void open_levels(Replay *r, double clock_hz) {
    const Figures *figures = r->figures;
    const Survey *survey = r->survey;
    double ns = clock_hz / 1e9, l2_bytes = figures->l2_mib * figures->dies * MIB;
    r->l2 = new_level(figures->l2_gbs, figures->l2_latency, 0, clock_hz);
    r->last = new_level(figures->last_gbs, figures->last_ns * ns, l2_bytes / 2, clock_hz);
    r->memory =
        new_level(figures->memory_share * figures->peak_gbs, (figures->memory_ns - figures->last_ns) * ns,
                  later(l2_bytes, figures->last_mib * MIB) / 2, clock_hz);
    // Units that draw on L2 hardest read the same lines, which keeps them in step.
    r->l2.drift = LOOKAHEAD;
    r->last.drift = r->memory.drift = survey->groups > 1 ? LOOKAHEAD : figures->drift_cycles;
    r->queue_cycles = figures->queue_ns * ns;
    double spilled = (double)r->graph->assembly.stored_bytes * survey->block_threads * survey->places;
    r->spill_misses = spilled > survey->l1_bytes ? 1 - survey->l1_bytes / spilled : 0;
}

// Returns when the level has served the sectors. Units drift apart, so a burst can use what the level had to
// spare a little earlier.
static double draw_on(Level *level, double now, double sectors, bool writes) {
    if (!sectors) return now;
    double cycles = sectors * level->sector_cycles, earliest = now - level->drift;
    if (now > level->load_time) {
        level->load *= LOAD_MEMORY_CYCLES / (LOAD_MEMORY_CYCLES + now - level->load_time);
        level->load_time = now;
    }
    level->load += cycles / LOAD_MEMORY_CYCLES;
    level->free = later(level->free, earliest) + cycles;
    if (!writes) level->read_free = later(level->read_free, earliest) + cycles;
    return later(later(now, writes ? 0 : level->read_free), level->free - level->write_slack);
}

// When L2 and what lies behind it have served a request, and what their latency adds to L2's own.
typedef struct Trip {
    double served, latency, queueing;
} Trip;

// The request leaves the unit's own servers at `left`. Queueing for the busy levels is part of the wait for
// them.
static double trip_ends(Trip trip, double left) {
    return later(trip.served, left + trip.queueing) + trip.latency;
}

static Trip go_past_l1(Replay *r, const Player *player, const Note *note, double now, bool writes) {
    const Survey *survey = r->survey;
    const Traffic *traffic = &survey->traffic[player->node->pc];
    if (!note->sectors || !traffic->l2_sectors) return (Trip){.served = now};
    int step = (int)fmin(r->outcome.weight / survey->weight * ACTIVITY_STEPS, ACTIVITY_STEPS - 1);
    double crowd = later(traffic->crowd * survey->activity[step], 1), sectors = note->sectors * crowd;
    double share = sectors / traffic->l2_sectors, queueing = r->queue_cycles * fmin(r->memory.load, 1);
    double through_l2 = draw_on(&r->l2, now, sectors, false);
    double served = later(through_l2, draw_on(&r->last, now, share * traffic->last_sectors, writes));
    served =
        later(served, draw_on(&r->memory, now,
                              share * traffic->memory_sectors * (writes ? survey->write_cost : 1), writes));
    if (note->operations)
        served = later(served,
                       serve(&r->atomics, now, note->operations * crowd / atomic_rate(r->figures, traffic)));
    if (writes && !inst_of(r, player)->out_count) return (Trip){.served = served};
    return (Trip){later(served, through_l2 + traffic->late[1] * queueing),
                  traffic->late[0] * r->last.latency + traffic->late[1] * r->memory.latency,
                  traffic->late[1] * queueing};
}

static double use_l1(const Replay *r, Unit *unit, double now, double cycles) {
    return serve(r->figures->l1_is_shared ? &unit->shared : &unit->l1, now, cycles);
}

static void access_global(Replay *r, Player *player, double now, Effects *effects) {
    const Figures *figures = r->figures;
    const Note *note = note_of(player);
    const Action *action = &player->node->action;
    Unit *unit = player->block->unit;
    bool writes = action->kind == ACT_STORE || action->kind == ACT_ATOMIC;
    double bytes = note->sectors * SECTOR_BYTES;
    double through = use_l1(r, unit, now, later(note->lookups, figures->l1_is_shared * note->passes));
    put_off(&effects->next, (Moment){through - ACCESS_BACKLOG, REASON_SHARED});
    if (note->passes && !figures->l1_is_shared) serve(&unit->shared, now, note->passes);
    double done = through + figures->l1_latency;
    if (bytes) {
        double moved = writes ? serve(&unit->outward, now, bytes / figures->store_bytes)
                              : serve(&unit->inward, now, bytes / figures->load_bytes);
        Trip trip = go_past_l1(r, player, note, now, writes);
        if (writes)
            put_off(&effects->next, (Moment){later(moved, trip.served) - STORE_BACKLOG, REASON_STORES});
        done = trip_ends(trip, later(through, moved)) + figures->l2_latency;
    }
    if (action->kind != ACT_STORE) player->last_load = done = later(done, player->last_load);
    if (!writes) r->outcome.byte_cycles += bytes * (done - now);
    effects->done = (Moment){done, REASON_MEMORY};
    r->end = later(r->end, writes ? done - figures->l2_latency / 2 : done);
    for (const Note *flag = note; writes && flag && flag->object; flag = next_note(player, flag))
        raise_flag(r, flag, done - figures->l2_latency / 2);
    if (note->object && !writes && must_poll(r, player, effects)) return;
    if (inst_of(r, player)->mode & MODE_ACQUIRE) put_off(&effects->next, effects->done);
}

void access_memory(Replay *r, Player *player, double now, Effects *effects) {
    const Note *note = note_of(player);
    const Action *action = &player->node->action;
    if (action->releases) {
        synchronize(r, player, now, effects);
        now = effects->next.time;
    }
    if (note->lookups) {
        access_global(r, player, now, effects);
        return;
    }
    double passes = action->kind == ACT_SHUFFLE ? r->figures->shuffle_cycles : note->passes;
    double through = serve(&player->block->unit->shared, now, passes);
    put_off(&effects->next, (Moment){through - ACCESS_BACKLOG, REASON_SHARED});
    through += r->figures->shared_latency + (note->flags & NOTE_REMOTE ? r->figures->cluster_latency : 0);
    effects->done = (Moment){through, REASON_SHARED};
}

// Spills stay in L1 as far as they fit.
void spill(Replay *r, Player *player, double now, Effects *effects) {
    const Figures *figures = r->figures;
    Unit *unit = player->block->unit;
    bool loads = player->node->action.kind == ACT_RELOAD;
    double bytes = 4.0 * r->graph->flow.kernel->gpu->lanes, missed = bytes * r->spill_misses;
    double through = use_l1(r, unit, now, bytes / figures->l1_bytes);
    through =
        later(through, loads ? serve(&unit->inward, now, missed / figures->load_bytes)
                             : serve(&unit->outward, now, missed / figures->store_bytes) - STORE_BACKLOG);
    put_off(&effects->next, (Moment){through - ACCESS_BACKLOG, REASON_SPILLS});
    if (!loads || ++player->reloads % RELOADS_TOGETHER) return;
    double latency = figures->l1_latency + r->spill_misses * (figures->l2_latency - figures->l1_latency);
    put_off(&effects->next, (Moment){through + latency, REASON_SPILLS});
}

// ---- Bulk copies. A unit's engine takes a row in a cycle.

static void store_in_bulk(Replay *r, Player *player, const Note *note, double now) {
    const Figures *figures = r->figures;
    Unit *unit = player->block->unit;
    double sent = later(serve(&unit->outward, now, note->bytes / figures->store_bytes),
                        serve(&unit->engine, now, note->count));
    sent = trip_ends(go_past_l1(r, player, note, now, true), sent) + figures->bulk_latency;
    Pending *reads = &player->queues[QUEUE_BULK_READ], *writes = &player->queues[QUEUE_BULK_WRITE];
    reads->latest = later(reads->latest, sent);
    writes->latest = later(writes->latest, sent + figures->l2_latency);
    r->end = later(r->end, sent + figures->l2_latency / 2);
    if (r->timeline)
        add_span(r->timeline, unit->number, TRACK_COPIES, "store", inst_of(r, player), now, sent);
}

void copy_in_bulk(Replay *r, Player *player, double now, Effects *effects) {
    const Figures *figures = r->figures;
    double fetched = now;
    Trip trip = {0};
    for (const Note *note = note_of(player); note; note = next_note(player, note)) {
        if (!(note->flags & NOTE_SHARES)) now += figures->bulk_issue;
        if (note->flags & NOTE_STORES) {
            store_in_bulk(r, player, note, now);
            continue;
        }
        if (!(note->flags & NOTE_SHARES)) {
            fetched = serve(&player->block->unit->engine, now, note->count);
            trip = go_past_l1(r, player, note, now, false);
        }
        Unit *unit = player->block->seat->blocks[note->rank].unit;
        double moved = later(fetched, serve(&unit->inward, now, note->bytes / figures->bulk_bytes));
        double done = trip_ends(trip, moved) + figures->l2_latency + figures->bulk_latency;
        r->outcome.byte_cycles += note->bytes * (done - now);
        signal_at(r, player, note, 0, -note->bytes, (Moment){done, REASON_MEMORY});
        if (r->timeline)
            add_span(r->timeline, unit->number, TRACK_COPIES, "load", inst_of(r, player), now, done);
    }
    effects->next = (Moment){now, REASON_PIPE};
}
