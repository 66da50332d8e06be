// What a slice's probes do: count visits, follow global accesses through the caches, write a warp's trace,
// and notice a store that reaches a load that steers.
#include "pass.h"

#include <math.h>

// A line counts as still on its way for so many rounds.
enum { LATE_ROUNDS = 2, MOST_PEEKS = 8, BARRIER_BYTES = 8, HEAVIEST_SPIN = 100 };

struct Probe {
    Pass *pass;
    Warp *warp;
    Subject *subject;
    const Action *action;
    Usage *usage;
    Tracker *tracker; // NULL unless the warp is being recorded
    Note note;        // being written
    int noted;
    int sectors; // of a bulk copy's runs
    Hull written;
};

Step visit_block(Warp *warp, const Inst *inst, LaneMask active UNUSED) {
    Pass *pass = pass_of(warp);
    if (pass->is_ending) {
        emu_sleep(warp, &pass->launch.total_clusters, "the pass to end", false);
        return STEP_RETRY;
    }
    int block = (int)inst->offset;
    const Schedule *schedule = &pass->graph->schedules[block];
    pass->visits[block]++;
    pass->place_weights[place_of_warp(warp)] += schedule->weight;
    pass->turn_left -= schedule->weight;
    warp->yields |= pass->turn_left <= 0;
    Tracker *tracker = pass->trackers ? tracker_of(warp) : NULL;
    if (!tracker || !tracker->trace) return STEP_NEXT;
    Arena *arena = pass->surveyor->arena;
    VEC_PUSH(arena, &tracker->trace->visits, block);
    tracker->notes_at[block] = tracker->trace->notes.count;
    for (int i = 0; i < schedule->notes; i++) VEC_PUSH(arena, &tracker->trace->notes, (Note){0});
    pass->recorded_nodes += 1 + schedule->nodes.count + schedule->notes;
    return STEP_NEXT;
}

// ---- Notes

static void write_note(Probe *probe) {
    Note note = probe->note;
    probe->note = (Note){0};
    int pc = probe->subject->pc, place = probe->pass->graph->note_of[pc];
    if (!probe->tracker || place == NO_NOTE) return;
    Trace *trace = probe->tracker->trace;
    Note *first =
        &trace->notes.items[probe->tracker->notes_at[probe->pass->graph->flow.block_of[pc]] + place];
    note.flags |= NOTE_RAN;
    if (!probe->noted++) {
        *first = note;
        return;
    }
    VEC_PUSH(probe->pass->surveyor->arena, &trace->more, note);
    (probe->noted == 2 ? first : &trace->more.items[trace->more.count - 2])->next =
        (uint32_t)trace->more.count;
}

static uint32_t barrier_object(Probe *probe, uint32_t address) {
    Pass *pass = probe->pass;
    if (!probe->tracker) return 0;
    if (address >> RANK_SHIFT >= (uint32_t)pass->launch.cluster_blocks)
        EMU_FAULT(probe->warp, -1, STATUS_OUT_OF_BOUNDS, "the cluster has no block of rank %u",
                  address >> RANK_SHIFT);
    uint32_t offset = address % (1U << RANK_SHIFT);
    uint16_t *number = &pass->barrier_numbers[offset / BARRIER_BYTES % (UINT16_MAX + 1)];
    if (!*number) *number = (uint16_t)++pass->surveyor->survey->barrier_count;
    return address - offset + *number - 1;
}

void probe_signal(Probe *probe, uint32_t barrier, int arrivals, int bytes) {
    uint32_t object = barrier_object(probe, barrier);
    Note *note = &probe->note;
    // The lanes of a warp mostly signal one barrier.
    if (note->flags && (note->object != object || (note->count < 0) != (arrivals < 0))) write_note(probe);
    *note = (Note){object, note->count + arrivals, note->bytes + bytes, .flags = NOTE_RAN};
}

void probe_await(Probe *probe, uint32_t barrier, int parity) {
    probe->note = (Note){barrier_object(probe, barrier), parity, .flags = NOTE_RAN};
}

void probe_columns(Probe *probe, int columns) {
    probe->note.count = columns;
}

void probe_product(Probe *probe, UnitProduct product) {
    Pass *pass = probe->pass;
    const Figures *figures = pass->graph->figures;
    double cycles = product.flops * product.cost / (figures->matrix_flops * product.units);
    cycles = fmax(cycles, product.operand_bytes / figures->shared_bytes);
    pass->flops += product.flops;
    pass->peak_flops += product.flops * product.peak_cost;
    pass->matrix_cycles += cycles * QUARTERS * product.units;
    probe->note = (Note){.count = (int32_t)ceil(cycles),
                         .bytes = product.operand_bytes,
                         .flags = product.units > 1 ? NOTE_PAIR : 0};
    write_note(probe);
}

// ---- Global memory

static void follow_line(Probe *probe, uint64_t line, unsigned sectors, unsigned first, bool writes) {
    Pass *pass = probe->pass;
    Usage *usage = probe->usage;
    uint64_t die = (uint64_t)probe->warp->block->cluster->index % (uint64_t)pass->graph->figures->dies;
    uint32_t round = (uint32_t)pass->launch.round;
    uint16_t block = (uint16_t)(warp_number(probe->warp) / pass->launch.block_warps);
    usage->sampled += count_sectors(sectors);
    for (int level = 0; level < 2 && pass->caches[level].lines; level++) {
        CacheLine *entry = cache_line(&pass->caches[level], level ? line : line | die << 48);
        unsigned missing = sectors & ~(writes ? entry->dirty : entry->valid);
        if (missing && !writes) entry->filled_at = round + 1, entry->filler = block;
        entry->valid |= sectors;
        entry->dirty |= writes ? sectors : 0;
        usage->missed[level] += count_sectors(missing);
        usage->evicted[level] += count_sectors(missing & ~first);
        bool is_coming = entry->filled_at && entry->filled_at + LATE_ROUNDS > round && entry->filler != block;
        if (!missing && !is_coming) return;
        usage->late[level] += count_sectors(sectors);
    }
}

static Footprint *footprint_at(Pass *pass, uint64_t address) {
    Footprint *footprint = pass->footprint;
    if (footprint && address - footprint->region->base < footprint->region->bytes) return footprint;
    const Region *region = emu_find_region(address);
    if (!region) return NULL;
    footprint = map_get_pointer(&pass->footprints, region);
    if (!footprint) {
        footprint = new_footprint(&pass->launch.arena, region);
        map_put_pointer(&pass->launch.arena, &pass->footprints, region, footprint);
    }
    return pass->footprint = footprint;
}

// Returns how many of the sectors go past L1.
static int touch_line(Probe *probe, uint64_t line, unsigned sectors, bool writes) {
    Pass *pass = probe->pass;
    Usage *usage = probe->usage;
    Footprint *footprint =
        footprint_at(pass, line * LINE_BYTES + (uint64_t)__builtin_ctz(sectors) * SECTOR_BYTES);
    if (!footprint) return 0;
    // A majority vote, since lanes that are masked off may read anywhere.
    if (!usage->region_votes) usage->region = footprint->region;
    usage->region_votes += usage->region == footprint->region ? 1 : -1;
    usage->writes = writes;
    usage->sectors += count_sectors(sectors);
    pass->spent++;
    if (probe->tracker && !writes && !probe->action->skips_l1) {
        CacheLine *entry = cache_line(probe->tracker->l1, line ^ probe->tracker->salt);
        sectors &= ~entry->valid;
        entry->valid |= sectors;
    }
    usage->l2_sectors += count_sectors(sectors);
    if (pass->kind != PASS_TRAFFIC) return count_sectors(sectors);
    uint8_t *seen = footprint_line(&pass->launch.arena, footprint, line);
    unsigned first = sectors & ~(writes ? *seen >> 4 : *seen);
    // An update reads what it is first to touch.
    bool updates = probe->action->kind == ACT_ATOMIC;
    usage->first_sectors += count_sectors(first) + (updates ? count_sectors(sectors & ~*seen) : 0);
    *seen |= writes ? sectors << 4 | sectors : sectors;
    if (scramble(~line) % LINE_SAMPLE == 0) follow_line(probe, line, sectors, first, writes);
    return count_sectors(sectors);
}

static unsigned sectors_between(uint64_t begin, uint64_t end) { // of the line that holds `begin`
    uint64_t last = end - 1 < (begin | (LINE_BYTES - 1)) ? end - 1 : LINE_BYTES - 1;
    return (2U << last % LINE_BYTES / SECTOR_BYTES) - (1U << begin % LINE_BYTES / SECTOR_BYTES);
}

void probe_run(Probe *probe, uint64_t address, uint64_t bytes, bool writes) {
    if (writes && probe->subject->steers) save_memory(probe->pass, address, bytes);
    if (!writes && probe->subject->steers)
        watch_load(probe->pass, probe->subject, (Hull){address, address + bytes});
    if (!bytes || probe->pass->slice->kind == PASS_COUNT) return;
    probe->usage->bytes += (double)bytes;
    if (writes) widen_hull(&probe->written, (Hull){address, address + bytes});
    for (uint64_t at = address; at < address + bytes; at = (at | (LINE_BYTES - 1)) + 1)
        probe->sectors += touch_line(probe, at / LINE_BYTES, sectors_between(at, address + bytes), writes);
}

void probe_bulk(Probe *probe, Bulk bulk) {
    if (bulk.barrier) watch_shared(probe->warp, probe->subject, bulk.shared, bulk.bytes, false, true);
    if (probe->written.end) watch_store(probe->pass, probe->subject, probe->written);
    if (!bulk.barrier && probe->subject->steers)
        watch_shared(probe->warp, probe->subject, bulk.shared, bulk.bytes, true, false);
    if (bulk.reduces) probe->usage->operations += probe->sectors;
    probe->note = (Note){.object = bulk.barrier ? barrier_object(probe, bulk.barrier) : 0,
                         .count = bulk.rows,
                         .bytes = bulk.bytes,
                         .sectors = (uint16_t)min_of(probe->sectors, UINT16_MAX),
                         .rank = (uint8_t)(bulk.shared >> RANK_SHIFT),
                         .flags = (bulk.barrier ? 0 : NOTE_STORES) | (bulk.is_shared ? NOTE_SHARES : 0)};
    probe->note.operations = bulk.reduces ? probe->note.sectors : 0;
    probe->sectors = 0;
    write_note(probe);
}

// The most lanes that update one word.
static int most_alike(LaneMask lanes, const uint64_t *addresses) {
    int most = 0;
    while (lanes) {
        uint64_t word = addresses[first_lane(lanes)] / 4;
        int count = 0;
        EACH_ACTIVE(lane, lanes) {
            if (addresses[lane] / 4 != word) continue;
            lanes &= ~lane_bit(lane);
            count++;
        }
        most = (int)max_of(most, count);
    }
    return most;
}

static void note_flag(Probe *probe, uint64_t address, bool writes) {
    Pass *pass = probe->pass;
    Flag *flag = map_get(&pass->flags, &address, sizeof address);
    if (!flag) {
        flag = NEW(&pass->launch.arena, Flag);
        flag->number = (uint32_t)++pass->surveyor->survey->flag_count;
        map_put(&pass->launch.arena, &pass->flags, &address, sizeof address, flag);
    }
    probe->note.object = flag->number;
    probe->note.count = flag->writes += writes;
}

// A poll that spins leaves only its last turn in the trace, with the number of writes that it waited for.
static void forget_last_turn(Probe *probe, uint64_t address) {
    Pass *pass = probe->pass;
    Tracker *tracker = probe->tracker;
    Trace *trace = tracker->trace;
    int pc = probe->subject->pc, block = pass->graph->flow.block_of[pc];
    double turn = 0;
    for (int i = tracker->visits_at_poll; i < trace->visits.count && turn <= HEAVIEST_SPIN; i++)
        turn += pass->graph->schedules[trace->visits.items[i]].weight;
    if (tracker->poll_address == address && tracker->poll_pc == pc && turn <= HEAVIEST_SPIN) {
        trace->visits.count = tracker->visits_at_poll;
        trace->notes.count = tracker->notes_at_poll + pass->graph->schedules[block].notes;
        tracker->notes_at[block] = tracker->notes_at_poll;
    }
    tracker->poll_address = trace->visits.items[trace->visits.count - 1] == block ? address : 0;
    tracker->poll_pc = pc;
    tracker->visits_at_poll = trace->visits.count;
    tracker->notes_at_poll = tracker->notes_at[block];
}

// The lanes may each have a flag of their own.
static void note_flags(Probe *probe, LaneMask lanes, const uint64_t *addresses, bool writes) {
    if (writes)
        probe->tracker->poll_address = 0;
    else
        forget_last_turn(probe, addresses[first_lane(lanes)]);
    while (lanes) {
        uint64_t address = addresses[first_lane(lanes)];
        EACH_ACTIVE(lane, lanes)
            if (addresses[lane] == address) lanes &= ~lane_bit(lane);
        note_flag(probe, address, writes);
        write_note(probe);
    }
}

static void probe_global(Probe *probe, LaneMask lanes, const uint64_t *addresses, int bytes, bool writes) {
    struct {
        uint64_t line;
        unsigned sectors;
        LaneMask lanes;
    } lines[MAX_LANES];
    int count = 0, sectors = 0, operations = 0;
    EACH_ACTIVE(lane, writes && probe->subject->steers ? lanes : 0)
        save_memory(probe->pass, addresses[lane], (uint64_t)bytes);
    EACH_ACTIVE(lane, lanes) {
        uint64_t address = addresses[lane], line = address / LINE_BYTES;
        int at = count - 1;
        while (at >= 0 && lines[at].line != line) at--;
        if (at < 0) lines[at = count++] = (__typeof__(*lines)){line, 0, 0};
        lines[at].sectors |= sectors_between(address, address + (uint64_t)bytes);
        lines[at].lanes |= lane_bit(lane);
    }
    for (int i = 0; i < count; i++) {
        sectors += touch_line(probe, lines[i].line, lines[i].sectors, writes);
        if (probe->action->kind == ACT_ATOMIC)
            operations += count_sectors(lines[i].sectors) * most_alike(lines[i].lanes, addresses);
    }
    int asked = bytes * __builtin_popcountll(lanes);
    const Figures *figures = probe->pass->graph->figures;
    probe->usage->bytes += asked;
    probe->usage->operations += operations;
    probe->note.sectors = (uint16_t)sectors;
    probe->note.operations = (uint16_t)operations;
    // L1 looks up so many lines at a time, and moves so many bytes.
    probe->note.lookups = (uint8_t)ceil(fmax(count / figures->l1_lines, asked / figures->l1_bytes));
    if (!probe->subject->steers || probe->subject->inst.scope <= SCOPE_BLOCK) return;
    probe->warp->yields = true; // so that every poll sees a write before its writer goes on
    if (probe->tracker) note_flags(probe, lanes, addresses, writes);
}

static void probe_shared(Probe *probe, LaneMask lanes, const uint64_t *addresses, int bytes) {
    Launch *launch = &probe->pass->launch;
    Place places[MAX_LANES];
    EACH_ACTIVE(lane, lanes) places[lane] = (Place){&probe->warp->block->shared, addresses[lane]};
    Stats before = launch->stats;
    launch->counts = true;
    emu_count_access(launch, places, lanes, bytes, probe->subject->inst.banking);
    launch->counts = false;
    uint64_t passes = launch->stats.shared_wavefronts - before.shared_wavefronts;
    probe->usage->wavefronts += (double)passes;
    probe->usage->conflicts += (double)(launch->stats.shared_conflicts - before.shared_conflicts);
    // An update reads and writes, and lanes that share a word take turns.
    if (probe->action->kind == ACT_ATOMIC) passes = 2 * (passes + (uint64_t)most_alike(lanes, addresses) - 1);
    probe->note.passes = (uint16_t)passes;
}

static void watch_lanes(Probe *probe, Space space, LaneMask lanes, const uint64_t *addresses, int bytes,
                        bool writes) {
    bool reads = probe->subject->steers && (!writes || probe->action->kind == ACT_ATOMIC);
    if (space == SPACE_PARAM || (!reads && !writes)) return;
    if (space == SPACE_SHARED || space == SPACE_CLUSTER) {
        uint32_t own = space == SPACE_SHARED ? (uint32_t)probe->warp->block->rank << RANK_SHIFT : 0;
        EACH_ACTIVE(lane, reads || probe->pass->slice->watches_shared ? lanes : 0)
            watch_shared(probe->warp, probe->subject, (uint32_t)addresses[lane] | own, bytes, reads, writes);
        return;
    }
    Hull part = {0};
    EACH_ACTIVE(lane, lanes) {
        uint64_t address =
            space == SPACE_LOCAL ? generic_base(space) + (uint32_t)addresses[lane] : addresses[lane];
        widen_hull(&part, (Hull){address, address + (uint64_t)bytes});
    }
    if (reads) watch_load(probe->pass, probe->subject, part);
    if (writes) watch_store(probe->pass, probe->subject, part);
}

void probe_lanes(Probe *probe, Space space, LaneMask lanes, const uint64_t *addresses, int bytes,
                 bool writes) {
    if (!lanes) return;
    uint64_t any = addresses[first_lane(lanes)];
    if (space == SPACE_GENERIC) space = space_of_generic(any);
    watch_lanes(probe, space, lanes, addresses, bytes, writes);
    probe->pass->spent += probe->warp->lanes / 8.0;
    if (space == SPACE_GLOBAL) probe_global(probe, lanes, addresses, bytes, writes);
    if (!probe->tracker || space == SPACE_GLOBAL) return;
    if (space == SPACE_LOCAL)
        probe->note.lookups =
            (uint8_t)ceil(bytes * probe->warp->lanes / probe->pass->graph->figures->l1_bytes);
    else if (space != SPACE_PARAM)
        probe_shared(probe, lanes, addresses, bytes);
    if (space == SPACE_CLUSTER && any % WINDOW_OF(1) >> RANK_SHIFT != (uint64_t)probe->warp->block->rank)
        probe->note.flags |= NOTE_REMOTE;
}

// ---- Effects

static Probe observe(Warp *warp, const Inst *inst, LaneMask active) {
    Pass *pass = pass_of(warp);
    Subject *subject = (Subject *)inst->detail;
    Tracker *tracker = pass->trackers ? tracker_of(warp) : NULL;
    Probe probe = {.pass = pass,
                   .warp = warp,
                   .subject = subject,
                   .action = &pass->graph->flow.actions[subject->pc],
                   .usage = pass->kind == PASS_TRAFFIC || (tracker && tracker->trace)
                                ? &pass->usages[subject->pc]
                                : &pass->ignored,
                   .tracker = tracker && tracker->trace ? tracker : NULL};
    warp->inst = &subject->inst;
    if (probe.action->kind == ACT_BARRIER) {
        int lane = first_lane(active);
        probe.note.object = emu_input(warp, &subject->inst, 0, lane) % NAMED_BARRIERS;
        probe.note.count = (int32_t)emu_input(warp, &subject->inst, 1, lane) / warp->lanes;
    } else if (probe.action->observed) {
        pass->launch.gpu->timing->observe(&probe, warp, &subject->inst, probe.action, active);
    }
    // Other warps count on what a spin does besides polling, so that must stay in the trace.
    if (tracker && probe.action->kind >= ACT_BULK) tracker->poll_address = 0;
    return probe;
}

Step observe_subject(Warp *warp, const Inst *inst, LaneMask active) {
    Probe probe = observe(warp, inst, active);
    if (!probe.noted || probe.note.flags) write_note(&probe);
    if (!probe.pass->is_outdated) return STEP_NEXT;
    emu_abort(warp->launch);
}

// A wait in a loop of its own sleeps until it passes. Any other is a peek, which fails, so that the trace is
// the same however fast the warps run; the replay knows whether it would have passed.
Step await_subject(Warp *warp, const Inst *inst, LaneMask active) {
    Pass *pass = pass_of(warp);
    const Subject *subject = inst->detail;
    const Loop *loop = pass->graph->flow.blocks.items[pass->graph->flow.block_of[subject->pc]].loop;
    int *peeks = &pass->peeks[warp_number(warp)];
    bool waits = (loop && loop->is_spin) || *peeks >= MOST_PEEKS;
    if (waits) {
        subject->inst.effect(warp, &subject->inst, active);
        if (active & ~emu_nonzero_lanes(emu_slot(warp, inst->out[0]), warp->lanes)) return STEP_RETRY;
    } else {
        emu_write_uniform(warp, inst->out[0], active, 0);
    }
    *peeks = waits ? 0 : *peeks + 1;
    if (!pass->trackers) return STEP_NEXT;
    Probe probe = observe(warp, inst, active);
    probe.note.flags |= waits ? 0 : NOTE_PEEKS;
    write_note(&probe);
    return STEP_NEXT;
}
