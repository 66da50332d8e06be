// Barriers, mbarriers, fences, flags and the columns of tensor memory, in a replay.
#include "unit.h"

static void block_on(Player **waiters, Player *player, Effects *effects) {
    player->next_waiter = *waiters;
    *waiters = player;
    effects->next.time = INFINITY;
}

static void wake_all(Replay *r, Player **waiters, Moment moment) {
    Player *player = *waiters;
    *waiters = NULL;
    for (Player *next; player; player = next) {
        next = player->next_waiter;
        wake(r, player, moment);
    }
}

// A fence of more than the block waits for the warp's stores to reach L2, and then goes there itself.
static double fence_ends(const Replay *r, const Player *player, double now) {
    return later(now, player->queues[QUEUE_GLOBAL].latest) + r->figures->l2_latency;
}

// ---- Barriers of blocks and clusters. Warps that have ended need not come.

static bool is_full(const Barrier *barrier, int expected, int live_warps) {
    return barrier->arrived && (barrier->arrived == expected || barrier->arrived >= live_warps);
}

static Moment open_barrier(Replay *r, Barrier *barrier, double latency) {
    Moment opened = {barrier->latest + latency, REASON_BARRIER};
    Player *waiters = barrier->waiters;
    *barrier = (Barrier){0};
    wake_all(r, &waiters, opened);
    return opened;
}

static void meet(Replay *r, Player *player, double now, Effects *effects) {
    Resident *block = player->block;
    const Note *note = note_of(player);
    Barrier *barrier = &block->barriers[note->object];
    bool waits = inst_of(r, player)->op != BARRIER_ARRIVE;
    barrier->arrived++;
    barrier->latest = later(barrier->latest, now);
    if (is_full(barrier, note->count, block->live_warps)) {
        effects->done = open_barrier(r, barrier, r->figures->barrier_latency);
        if (waits) effects->next = effects->done;
    } else if (waits) {
        block_on(&barrier->waiters, player, effects);
    }
}

static void end_cluster_phase_if_full(Replay *r, Seat *seat) {
    if (!is_full(&seat->barrier, 0, seat->live_warps)) return;
    seat->phase++;
    seat->phase_ended = seat->barrier.latest + r->figures->cluster_latency;
    open_barrier(r, &seat->barrier, r->figures->cluster_latency);
}

void leave_barriers(Replay *r, Player *player, double now) {
    Resident *block = player->block;
    for (Barrier *barrier = block->barriers; barrier < block->barriers + BLOCK_BARRIERS; barrier++) {
        if (!is_full(barrier, 0, block->live_warps)) continue;
        barrier->latest = later(barrier->latest, now);
        open_barrier(r, barrier, r->figures->barrier_latency);
    }
    if (player->cluster_phase > block->seat->phase) block->seat->barrier.arrived--;
    end_cluster_phase_if_full(r, block->seat);
}

// ---- Mbarriers

static PhaseBarrier *mbarrier_of(const Player *player, const Note *note) {
    return &player->block->seat->blocks[note->object >> RANK_SHIFT]
                .mbarriers[note->object % (1U << RANK_SHIFT)];
}

void signal_at(Replay *r, const Player *player, const Note *note, int arrivals, int bytes, Moment moment) {
    Seat *seat = player->block->seat;
    bool is_remote = &seat->blocks[note->object >> RANK_SHIFT] != player->block;
    add_entry(r, (Entry){.time = moment.time + (is_remote ? r->figures->cluster_latency : 0),
                         .seat = seat,
                         .mbarrier = mbarrier_of(player, note),
                         .arrivals = arrivals,
                         .bytes = bytes,
                         .tenant = seat->tenant,
                         .reason = moment.reason});
}

void deliver(Replay *r, const Entry *signal) {
    PhaseBarrier *barrier = signal->mbarrier;
    if (signal->tenant != signal->seat->tenant) return;
    barrier->pending -= signal->arrivals;
    barrier->bytes += signal->bytes;
    if (barrier->pending > 0 || barrier->bytes) return;
    barrier->pending += barrier->expected;
    barrier->phase++;
    wake_all(r, &barrier->waiters, (Moment){signal->time + r->figures->signal_latency, signal->reason});
}

// A negative arrival adds to what the phase waits for, and does so at once.
static void arrive(Replay *r, Player *player, double now) {
    QueueKind after = player->node->action.after;
    Moment moment = {now + LOOKAHEAD, REASON_BARRIER};
    if (after)
        put_off(&moment, (Moment){player->queues[after].latest,
                                  after == QUEUE_PRODUCT ? REASON_MATRIX : REASON_MEMORY});
    for (const Note *note = note_of(player); note; note = next_note(player, note)) {
        if (note->count < 0)
            mbarrier_of(player, note)->pending -= note->count;
        else
            signal_at(r, player, note, note->count, note->bytes, moment);
    }
}

// A peek's answer is not needed until much later. After one that passed, the real kernel skips the wait.
static void await_phase(Replay *r, Player *player, double now, Effects *effects) {
    const Note *note = note_of(player);
    PhaseBarrier *barrier = mbarrier_of(player, note);
    bool passes = (barrier->phase ^ (unsigned)note->count) & 1,
         is_skipped = player->peeked == 1 + note->object;
    effects->done = (Moment){is_skipped || note->flags & NOTE_PEEKS ? now : now + r->figures->await_latency,
                             REASON_BARRIER};
    if (note->flags & NOTE_PEEKS || is_skipped)
        player->peeked = note->flags & NOTE_PEEKS && passes ? 1 + note->object : 0;
    if (!passes && !(note->flags & NOTE_PEEKS)) block_on(&barrier->waiters, player, effects);
}

static void set_up(Player *player) {
    for (const Note *note = note_of(player); note && note->count; note = next_note(player, note))
        *mbarrier_of(player, note) = (PhaseBarrier){.expected = note->count, .pending = note->count};
}

// ---- Flags in global memory. A poll waits for as many writes by replayed warps as it saw in the survey.

// Goes through the flags of the player's lanes, and waits at the first that is not up.
static bool finds_flag_down(Replay *r, Player *player, Moment *seen) {
    for (const Note *note = note_of(player); note; note = next_note(player, note)) {
        FlagState *flag = &r->flags[note->object];
        if (flag->writes < note->count) {
            player->polled = note;
            player->next_waiter = flag->waiters;
            flag->waiters = player;
            return true;
        }
        put_off(seen, (Moment){flag->written + r->figures->l2_latency, REASON_BARRIER});
    }
    return false;
}

bool must_poll(Replay *r, Player *player, Effects *effects) {
    if (!finds_flag_down(r, player, &effects->done)) return false;
    effects->next.time = INFINITY;
    return true;
}

void raise_flag(Replay *r, const Note *note, double time) {
    FlagState *flag = &r->flags[note->object];
    flag->writes++;
    flag->written = later(flag->written, time);
    Player *due = NULL;
    for (Player **link = &flag->waiters, *player; (player = *link);) {
        if (player->polled->count > flag->writes) {
            link = &player->next_waiter;
            continue;
        }
        *link = player->next_waiter;
        player->next_waiter = due;
        due = player;
    }
    for (Player *next; due; due = next) {
        next = due->next_waiter;
        Moment seen = {0, REASON_BARRIER};
        if (!finds_flag_down(r, due, &seen)) wake(r, due, seen);
    }
}

// The survey's order may have shown a poll more writes than it needed, and some that now come after it.
bool give_up_polls(Replay *r, double now) {
    bool any = false;
    for (FlagState *flag = r->flags; flag <= r->flags + r->survey->flag_count; flag++) {
        any |= flag->waiters != NULL;
        wake_all(r, &flag->waiters, (Moment){now, REASON_BARRIER});
    }
    return any;
}

// ---- Tensor memory, which the blocks of a unit share

static void allocate(Replay *r, Player *player, double now, Effects *effects) {
    Unit *unit = player->block->unit;
    int columns = note_of(player)->count;
    if (unit->columns + columns > UNIT_COLUMNS) {
        block_on(&unit->allocators, player, effects);
        return;
    }
    unit->columns += columns;
    while (unit->allocators && unit->columns + note_of(unit->allocators)->count <= UNIT_COLUMNS) {
        Player *first = unit->allocators;
        unit->allocators = first->next_waiter;
        unit->columns += note_of(first)->count;
        wake(r, first, (Moment){now, REASON_BARRIER});
    }
}

void synchronize(Replay *r, Player *player, double now, Effects *effects) {
    const Action *action = &player->node->action;
    Seat *seat = player->block->seat;
    if (action->kind == ACT_FENCE || action->releases) {
        now = fence_ends(r, player, now);
        effects->next = (Moment){now, REASON_FENCE};
    }
    switch ((ActionKind)action->kind) {
    case ACT_PROXY_FENCE:
        effects->next =
            (Moment){later(now, player->block->unit->shared.free) + r->figures->proxy_latency, REASON_FENCE};
        break;
    case ACT_ALLOCATE: allocate(r, player, now, effects); break;
    case ACT_SETUP: set_up(player); break;
    case ACT_ARRIVE: arrive(r, player, now); break;
    case ACT_AWAIT: await_phase(r, player, now, effects); break;
    case ACT_BARRIER: meet(r, player, now, effects); break;
    case ACT_CLUSTER_ARRIVE:
        player->cluster_phase = seat->phase + 1;
        seat->barrier.arrived++;
        seat->barrier.latest = later(seat->barrier.latest, now);
        end_cluster_phase_if_full(r, seat);
        break;
    case ACT_CLUSTER_WAIT:
        if (player->cluster_phase > seat->phase)
            block_on(&seat->barrier.waiters, player, effects);
        else
            put_off(&effects->next, (Moment){seat->phase_ended, REASON_BARRIER});
        break;
    default: break;
    }
}
