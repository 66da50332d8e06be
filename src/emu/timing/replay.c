// The agenda, the lives of blocks and warps, and the issue of instructions. See replay.h.
#include "unit.h"

#include <string.h>

enum { SHORTEST_SHOWN_WAIT = 24, LONGEST_RUN = 4096 };

const char *const reason_names[REASON_COUNT] = {"dependence", "pipe",    "matrix", "shared", "memory",
                                                "stores",     "barrier", "fence",  "spills"};

// ---- The agenda

static bool comes_before(const Entry *a, const Entry *b) {
    return a->time < b->time || (a->time == b->time && a->order < b->order);
}

void add_entry(Replay *r, Entry entry) {
    entry.order = r->entries++;
    VEC_PUSH(r->arena, &r->agenda, entry);
    Entry *heap = r->agenda.items;
    int at = r->agenda.count - 1;
    for (; at && comes_before(&entry, &heap[(at - 1) / 2]); at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = entry;
}

static Entry take_entry(Replay *r) {
    Entry *heap = r->agenda.items, first = heap[0];
    int count = --r->agenda.count, at = 0;
    for (int child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && comes_before(&heap[child + 1], &heap[child]);
        if (!comes_before(&heap[child], &heap[count])) break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    return first;
}

// An entry that a sooner one has replaced stays in the agenda, and is ignored.
static void call_quarter(Replay *r, Quarter *quarter, double time) {
    if (time >= quarter->due) return;
    quarter->due = time;
    add_entry(r, (Entry){.time = time, .quarter = quarter});
}

// ---- A warp's way through its trace

static void finish_warp(Replay *r, Player *player, double now) {
    Quarter *quarter = player->quarter;
    int at = 0;
    while (quarter->players.items[at] != player) at++;
    quarter->players.count--;
    memmove((void *)(quarter->players.items + at), (void *)(quarter->players.items + at + 1),
            (size_t)(quarter->players.count - at) * sizeof player);
    r->outcome.warp_cycles += now - player->born;
    r->end = later(r->end, now);
    if (r->timeline)
        add_span(r->timeline, quarter->unit->number, player->track, "issue", NULL, player->running_since,
                 now);
    player->trace = NULL;
    player->block->live_warps--;
    Seat *seat = player->block->seat;
    if (!--seat->live_warps) add_entry(r, (Entry){.time = now + r->figures->block_cycles, .seat = seat});
    leave_barriers(r, player, now);
}

// Returns whether the trace has another node.
static bool enter_next_block(Replay *r, Player *player) {
    while (player->node == player->end) {
        const Schedule *schedule = player->schedule;
        if (schedule) {
            const Export *exports = schedule->exports.items;
            for (int i = 0; i < schedule->exports.count; i++)
                r->exported[i] = player->values[exports[i].value];
            for (int i = 0; i < schedule->exports.count; i++)
                player->values[exports[i].slot] = r->exported[i];
            if (schedule->notes) player->notes += schedule->notes;
            r->outcome.weight += schedule->weight;
        }
        if (player->visit == player->trace->visits.count) return false;
        schedule = player->schedule = &r->graph->schedules[player->trace->visits.items[player->visit++]];
        player->node = schedule->nodes.items;
        player->end = schedule->nodes.count ? player->node + schedule->nodes.count : player->node;
    }
    return true;
}

static void await_queues(const Player *player, Moment *ready) {
    static const Reason reasons[QUEUE_COUNT] = {
        [QUEUE_COPY] = REASON_MEMORY,        [QUEUE_PRODUCT] = REASON_MATRIX,
        [QUEUE_BULK_READ] = REASON_STORES,   [QUEUE_BULK_WRITE] = REASON_STORES,
        [QUEUE_TENSOR_LOAD] = REASON_SHARED, [QUEUE_TENSOR_STORE] = REASON_SHARED,
        [QUEUE_SHARED] = REASON_SHARED,      [QUEUE_GLOBAL] = REASON_MEMORY};
    const Action *action = &player->node->action;
    for (int kind = 1; kind < QUEUE_COUNT; kind++) {
        const Pending *queue = &player->queues[kind];
        unsigned closes = action->kind == ACT_WAIT && action->commits >> kind & 1, back = action->waits[kind];
        if (!back || back > queue->committed + closes) continue;
        back -= closes;
        Reason reason = queue->from_memory ? REASON_MEMORY : reasons[kind];
        put_off(ready, (Moment){back ? queue->groups[(queue->committed - back) % GROUPS_KEPT] : queue->latest,
                                reason});
    }
}

// Finds when the warp's next node has all that it needs.
static inline void prepare(Replay *r, Player *player, Moment ready) {
    if (player->node == player->end && !enter_next_block(r, player)) {
        player->ready.time = INFINITY;
        if (player->trace->is_whole) finish_warp(r, player, ready.time);
        return;
    }
    const Node *node = player->node;
    for (int i = 0; i < node->inputs.count; i++) put_off(&ready, player->values[node->inputs.items[i]]);
    if (node->waits && note_of(player)->flags) await_queues(player, &ready);
    player->ready = ready;
}

static void blame(Replay *r, Player *player, Reason reason, double until) {
    if (until <= player->since) return;
    r->outcome.waits[player->node->pc][reason] += until - player->since;
    if (r->timeline && until - player->since >= SHORTEST_SHOWN_WAIT) {
        int unit = player->quarter->unit->number;
        add_span(r->timeline, unit, player->track, "issue", NULL, player->running_since, player->since);
        add_span(r->timeline, unit, player->track, reason_names[reason], inst_of(r, player), player->since,
                 until);
        player->running_since = until;
    }
    player->since = until;
}

static inline void go_on(Replay *r, Player *player, Moment next) {
    blame(r, player, next.reason, next.time);
    player->node++;
    prepare(r, player, (Moment){player->since, next.reason});
}

void wake(Replay *r, Player *player, Moment moment) {
    player->values[player->node->result] = moment;
    go_on(r, player, moment);
    call_quarter(r, player->quarter, player->ready.time);
}

// ---- Issuing

static void multiply_in_background(Replay *r, Player *player, double now, Effects *effects) {
    Quarter *quarter = player->quarter;
    const Node *node = player->node;
    double start = later(now, quarter->pipe_free[PIPE_MATRIX]), end = start + node->hold;
    quarter->summing_until = quarter->pipe_free[PIPE_MATRIX] = end;
    effects->done = (Moment){end + r->figures->async_latency, REASON_MATRIX};
    r->outcome.busy[LOAD_SHARED] += node->action.operand_bytes / r->figures->shared_bytes / QUARTERS;
    if (r->timeline && quarter == quarter->unit->quarters)
        add_span(r->timeline, quarter->unit->number, TRACK_MATRIX, "product", inst_of(r, player), start, end);
}

static void multiply_on_unit(Replay *r, Player *player, double now, Effects *effects) {
    Resident *blocks = player->block->seat->blocks;
    int rank = (int)(player->block - blocks);
    for (const Note *note = note_of(player); note; note = next_note(player, note)) {
        Unit *units[] = {blocks[rank].unit, blocks[note->flags & NOTE_PAIR ? rank ^ 1 : rank].unit};
        double start = later(now, later(units[0]->quarters->pipe_free[PIPE_MATRIX],
                                        units[1]->quarters->pipe_free[PIPE_MATRIX]));
        for (int i = 0; i < (units[0] == units[1] ? 1 : 2); i++) {
            for (int j = 0; j < QUARTERS; j++)
                units[i]->quarters[j].pipe_free[PIPE_MATRIX] = start + note->count;
            r->outcome.busy[LOAD_SHARED] += note->bytes / r->figures->shared_bytes;
            if (r->timeline)
                add_span(r->timeline, units[i]->number, TRACK_MATRIX, "product", inst_of(r, player), start,
                         start + note->count);
        }
        effects->done = (Moment){start + note->count + r->figures->async_latency, REASON_MATRIX};
    }
    effects->next = (Moment){now + r->figures->product_issue, REASON_MATRIX};
}

static void access_tensor_memory(Replay *r, Player *player, double now, Effects *effects) {
    const Inst *inst = inst_of(r, player);
    Quarter *quarter = player->quarter;
    double bytes = 4.0 * r->graph->flow.kernel->gpu->lanes * (inst->out_count + inst->in_count - 1);
    quarter->tensor_free = later(now, quarter->tensor_free) + bytes / r->figures->tensor_bytes;
    effects->done = (Moment){quarter->tensor_free + r->figures->tensor_latency, REASON_SHARED};
}

static void carry_out(Replay *r, Player *player, double now, Effects *effects) {
    const Action *action = &player->node->action;
    switch ((ActionKind)action->kind) {
    case ACT_SHUFFLE:
    case ACT_LOAD:
    case ACT_STORE:
    case ACT_ATOMIC:
    case ACT_COPY: access_memory(r, player, now, effects); break;
    case ACT_SPILL:
    case ACT_RELOAD: spill(r, player, now, effects); break;
    case ACT_BULK: copy_in_bulk(r, player, now, effects); break;
    case ACT_GROUP_PRODUCT: multiply_in_background(r, player, now, effects); break;
    case ACT_UNIT_PRODUCT: multiply_on_unit(r, player, now, effects); break;
    case ACT_TENSOR_ACCESS: access_tensor_memory(r, player, now, effects); break;
    case ACT_BRANCH: effects->next.time = later(effects->next.time, now + player->node->latency); break;
    default: synchronize(r, player, now, effects);
    }
    for (unsigned kinds = action->queues | action->commits; kinds; kinds &= kinds - 1) {
        int kind = __builtin_ctz(kinds);
        Pending *queue = &player->queues[kind];
        if (action->queues >> kind & 1 && action->kind != ACT_BULK)
            queue->latest = later(queue->latest, effects->done.time);
        queue->from_memory |= action->kind == ACT_COPY;
        if (action->commits >> kind & 1) queue->groups[queue->committed++ % GROUPS_KEPT] = queue->latest;
    }
}

static inline void issue(Replay *r, Player *player, double now) {
    static const Load loads[PIPE_COUNT] = {LOAD_MATRIX, LOAD_FLOAT,   LOAD_INTEGER,
                                           LOAD_FLOAT,  LOAD_SPECIAL, LOAD_MATRIX};
    Quarter *quarter = player->quarter;
    const Node *node = player->node;
    Pipe pipe = node->action.pipe;
    blame(r, player, player->ready.reason, player->ready.time);
    blame(r, player, pipe == PIPE_MATRIX ? REASON_MATRIX : REASON_PIPE, now);
    // A product in the background keeps its sums in the registers, and takes their ports from arithmetic.
    double stretch = pipe != PIPE_NONE && now < quarter->summing_until ? r->figures->shadow_cost : 1;
    quarter->issue_free = now + stretch * node->issue;
    r->outcome.busy[LOAD_ISSUE] += node->issue / QUARTERS;
    player->since = now + node->action.count * r->figures->warp_cycles;
    Effects effects = {{now + node->latency, pipe == PIPE_MATRIX ? REASON_MATRIX : REASON_DEPENDENCE},
                       {player->since, REASON_DEPENDENCE}};
    if (pipe != PIPE_NONE) {
        quarter->pipe_free[pipe] = now + stretch * node->hold;
        r->outcome.busy[loads[pipe]] += node->hold / QUARTERS;
        if (node->special_hold) {
            quarter->pipe_free[PIPE_SPECIAL] = now + stretch * node->special_hold;
            r->outcome.busy[LOAD_SPECIAL] += node->special_hold / QUARTERS;
        }
        // Where all arithmetic has one way in, a product takes a turn of it.
        if (pipe == PIPE_MATRIX && r->figures->one_pipe)
            quarter->pipe_free[PIPE_FLOAT] =
                later(now, quarter->pipe_free[PIPE_FLOAT]) + r->figures->float_cycles;
    } else if (node->action.kind != ACT_COMPUTE && note_of(player)->flags) {
        carry_out(r, player, now, &effects);
    }
    player->values[node->result] = effects.done;
    if (effects.next.time == INFINITY)
        player->ready.time = INFINITY;
    else
        go_on(r, player, effects.next);
}

static inline double start_of(const Quarter *quarter, const Player *player) {
    if (player->ready.time == INFINITY) return INFINITY;
    const Node *node = player->node;
    double start =
        later(later(player->ready.time, quarter->issue_free), quarter->pipe_free[node->action.pipe]);
    return node->special_hold ? later(start, quarter->pipe_free[PIPE_SPECIAL]) : start;
}

static void run_quarter(Replay *r, Quarter *quarter, double limit) {
    quarter->due = -INFINITY;
    for (;;) {
        Player *best = NULL;
        double now = INFINITY;
        VEC_EACH(it, &quarter->players) {
            double start = start_of(quarter, *it);
            if (start < now || (start == now && *it == quarter->last)) best = *it, now = start;
        }
        if (now > limit || now == INFINITY) {
            quarter->due = INFINITY;
            call_quarter(r, quarter, now);
            return;
        }
        uint64_t entries = r->entries;
        issue(r, quarter->last = best, now);
        if (r->entries != entries && r->agenda.items->time + LOOKAHEAD < limit)
            limit = r->agenda.items->time + LOOKAHEAD;
    }
}

// ---- Seats

static void start_warp(Replay *r, Player *player, const Trace *trace, double now) {
    Unit *unit = player->block->unit;
    player->quarter = &unit->quarters[unit->next_quarter++ % QUARTERS];
    player->trace = trace;
    player->notes = trace->notes.items;
    player->schedule = NULL;
    player->node = player->end = NULL;
    player->visit = 0;
    player->peeked = player->cluster_phase = 0;
    player->since = player->born = player->running_since = now;
    for (int kind = 0; kind < QUEUE_COUNT; kind++)
        player->queues[kind].latest = player->queues[kind].committed = 0;
    VEC_PUSH(r->arena, &player->quarter->players, player);
    prepare(r, player, (Moment){now, REASON_DEPENDENCE});
    call_quarter(r, player->quarter, player->ready.time);
}

static void take_seat(Replay *r, Seat *seat, double now) {
    const Survey *survey = r->survey;
    if (r->next_record == survey->records.count) return;
    const Trace *trace = survey->records.items[r->next_record++];
    *seat = (Seat){seat->blocks, survey->cluster_blocks * survey->block_warps, .tenant = seat->tenant + 1};
    for (Resident *block = seat->blocks; block < seat->blocks + survey->cluster_blocks; block++) {
        block->live_warps = survey->block_warps;
        memset(block->barriers, 0, sizeof block->barriers);
        for (int i = 0; i < survey->block_warps; i++) start_warp(r, &block->players[i], trace++, now);
    }
}

static Seat *build_seat(Replay *r, Unit *units, int place) {
    const Survey *survey = r->survey;
    Seat *seat = NEW(r->arena, Seat);
    seat->blocks = NEW_ARRAY(r->arena, Resident, survey->cluster_blocks);
    for (int rank = 0; rank < survey->cluster_blocks; rank++) {
        Resident *block = &seat->blocks[rank];
        *block = (Resident){.seat = seat,
                            .unit = &units[rank],
                            .players = NEW_ARRAY(r->arena, Player, survey->block_warps),
                            .mbarriers = NEW_ARRAY(r->arena, PhaseBarrier, survey->barrier_count)};
        for (int i = 0; i < survey->block_warps; i++) {
            block->players[i].block = block;
            block->players[i].track = place * survey->block_warps + i;
            block->players[i].values = NEW_ARRAY(r->arena, Moment, r->graph->value_count);
            VEC_PUSH(r->arena, &r->players, &block->players[i]);
        }
    }
    return seat;
}

static void build_units(Replay *r) {
    const Survey *survey = r->survey;
    int count = survey->groups * survey->cluster_blocks;
    Unit *units = r->units = NEW_ARRAY(r->arena, Unit, count);
    for (int i = 0; i < count; i++) {
        units[i].number = i;
        for (int j = 0; j < QUARTERS; j++)
            units[i].quarters[j] = (Quarter){.unit = &units[i], .due = INFINITY};
    }
    for (int i = 0; i < survey->groups * survey->places && i < survey->records.count; i++)
        add_entry(r, (Entry){.seat = build_seat(r, units + i % survey->groups * survey->cluster_blocks,
                                                i / survey->groups)});
}

// Returns the time at which it stopped.
static double run_agenda(Replay *r, double most_weight) {
    double now = 0;
    while (r->outcome.weight < most_weight &&
           (r->agenda.count || (!r->survey->is_cut && give_up_polls(r, now)))) {
        if (!r->agenda.count) continue;
        Entry entry = take_entry(r);
        now = later(now, entry.time);
        if (entry.mbarrier)
            deliver(r, &entry);
        else if (entry.seat)
            take_seat(r, entry.seat, entry.time);
        else if (entry.time == entry.quarter->due)
            run_quarter(
                r, entry.quarter,
                (r->agenda.count ? fmin(r->agenda.items->time, now + LONGEST_RUN) : now + LONGEST_RUN) +
                    LOOKAHEAD);
    }
    return now;
}

Outcome replay(Arena *arena, const Survey *survey, double clock_hz, double most_weight, Timeline *timeline) {
    Arena scratch = {0};
    const KernelGraph *graph = survey->graph;
    Replay r = {.arena = &scratch,
                .survey = survey,
                .graph = graph,
                .figures = graph->figures,
                .timeline = timeline,
                .flags = NEW_ARRAY(&scratch, FlagState, survey->flag_count + 1),
                .exported = NEW_ARRAY(&scratch, Moment, graph->most_exports)};
    r.outcome.waits = arena_alloc(arena, sizeof *r.outcome.waits * (size_t)graph->flow.kernel->code.count);
    open_levels(&r, clock_hz);
    build_units(&r);
    double now = run_agenda(&r, most_weight);
    bool has_ended = r.next_record == survey->records.count;
    VEC_EACH(it, &r.players) {
        if (!(*it)->trace) continue;
        has_ended = false;
        r.outcome.warp_cycles += later(now, (*it)->since) - (*it)->born;
    }
    for (const Unit *unit = r.units; unit < r.units + survey->groups * survey->cluster_blocks; unit++) {
        r.outcome.busy[LOAD_SHARED] += unit->shared.busy;
        r.outcome.busy[LOAD_COPY] +=
            later(later(unit->inward.busy, unit->outward.busy), later(unit->engine.busy, unit->l1.busy));
    }
    r.outcome.cycles = has_ended ? later(r.end, later(r.memory.free, r.atomics.free)) : now;
    r.outcome.is_stuck = !has_ended && !survey->is_cut && r.outcome.weight < most_weight;
    arena_free(&scratch);
    return r.outcome;
}
