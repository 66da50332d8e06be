// Simulates the traces of a grid's roles together on one SM, to find what overlaps and who waits for whom.
// Warps that run in step are one *player*. Engines serve requests in order of arrival.
#include "trace.h"

#include <math.h>

enum {
    FORECAST_TRIPS = 16, // enough for the second half to be past the deepest ring's prologue
    DRAWN_TRIPS = 7,
    MOST_RESIDENT = 16,
    STORE_BUFFER_BYTES = 16384, // stores in flight before threads stall
};

typedef VEC(double) Times;

// A role, or one of its ping-pong warpgroups or wave groups.
typedef struct Player {
    const Op *role;
    const Trace *trace;
    int next;
    bool stuck;
    int replica, replicas;
    double now;
    double skipped; // the time of the trips that were not traced
    Times halfways; // when each enclosing loop was halfway through its traced trips
    Map paces;      // by loop: the best time measured for its traced trips
    double *landed; // by step: when a load's result arrives
    double copies_land;
    Times groups, products; // when each ends
    Times turns;            // when it is given each ping-pong turn
    int turns_taken;
    Times meetings; // when it reached each barrier
    int met;
    bool staggered;
    const Op *armed;        // an arrival that expects bytes whose copies have not started
    Map advances, arrivals; // from a cursor to a count, and from mbarriers to the times of its arrivals
} Player;

typedef struct Replay {
    Arena *arena;
    Kernel *entry;
    const Target *target;
    VEC(Player) players;
    double pipe_free[PIPE_COUNT], loads_free, stores_free;
    double active;      // the share of the SMs that are at work
    Timeline *timeline; // or NULL
    int copy_track, matrix_track;
} Replay;

static const Step *step_of(const Player *player) {
    return &player->trace->steps.items[player->next];
}

// ---- The timeline

static int engine_track(Replay *r, int *track, const char *name) {
    if (r->timeline && !*track) {
        *track = r->timeline->tracks.count;
        VEC_PUSH(r->arena, &r->timeline->tracks, name);
    }
    return *track;
}

static int track_of(const Replay *r, const Player *player) {
    return (int)(player - r->players.items);
}

// Adds a bar to the timeline. Consecutive work on one track is merged into one bar.
static void add_bar(Replay *r, const Player *player, Bar bar) {
    Timeline *timeline = r->timeline;
    if (!timeline || bar.end <= bar.start) return;
    bar.op = step_of(player)->op;
    bar.trip = step_of(player)->trip;
    if (bar.kind == BAR_PRODUCT) bar.label = arena_printf(r->arena, "line %d", bar.op->loc.line);
    if (bar.kind == BAR_COPY) bar.label = tensor_name(r->entry, bar.op);
    timeline->end = fmax(timeline->end, bar.end);
    Bar *last = timeline->bars.count ? &timeline->bars.items[timeline->bars.count - 1] : NULL;
    if (last && bar.kind == BAR_WORK && last->kind == BAR_WORK && last->track == bar.track &&
        last->trip == bar.trip)
        last->end = bar.end;
    else
        VEC_PUSH(r->arena, &timeline->bars, bar);
}

static void wait_until(Replay *r, Player *player, double time, const char *label) {
    add_bar(r, player, (Bar){BAR_WAIT, track_of(r, player), player->now, time, .label = label});
    player->now = fmax(player->now, time);
}

// ---- Work

static Cost own_cost(const Player *player) {
    Cost cost = step_of(player)->cost;
    for (Pipe pipe = 0; pipe < PIPE_COUNT; pipe++) cost.busy[pipe] /= player->replicas;
    return cost;
}

// Warps share a pipe instruction by instruction, so another's work can at most double the time spent on it.
static void work(Replay *r, Player *player, Cost cost, BarKind kind) {
    double delay = 0, start = player->now;
    for (Pipe pipe = 0; pipe < FIRST_TRANSFER_PIPE; pipe++) {
        delay = fmax(delay, fmin(r->pipe_free[pipe] - start, cost.busy[pipe]));
        if (cost.busy[pipe] > 0) r->pipe_free[pipe] = fmax(r->pipe_free[pipe], start) + cost.busy[pipe];
    }
    player->now += delay + run_cycles(cost, player->role->at.warps / player->replicas);
    add_bar(r, player, (Bar){kind, track_of(r, player), start, .end = player->now});
}

static double transfer_cycles(const Replay *r, Cost cost) {
    return fmax(cost.busy[PIPE_PORT], r->active * fmax(cost.busy[PIPE_L2], cost.busy[PIPE_MEMORY]));
}

static void transfer(Replay *r, Player *player, const Op *op) {
    Cost cost = own_cost(player);
    double *free = op_is(op, WRITES) ? &r->stores_free : &r->loads_free, cycles = transfer_cycles(r, cost);
    *free = fmax(*free, player->now) + cycles;
    work(r, player, cost, BAR_COPY);
    bool overtakes =
        op->code == OP_LOAD && cycles < cost.latency / 4; // A few sectors do not queue behind whole tiles.
    double landed = player->landed[player->next] =
        fmax(overtakes ? fmin(*free, player->now + cost.latency) : *free, player->now) + cost.latency;
    if (op_is(op, WRITES)) {
        double buffered = op->at.engine == ENGINE_TMA ? op->at.bytes : STORE_BUFFER_BYTES;
        wait_until(r, player, *free - cycles * buffered / (double)type_bytes(access_type(op)), "stores");
    } else if (op->code == OP_COPY && op->at.engine == ENGINE_THREADS) {
        wait_until(r, player, landed, "loads");
    } else if (op->code == OP_COPY) {
        player->copies_land = fmax(player->copies_land, landed);
        add_bar(
            r, player,
            (Bar){BAR_COPY, engine_track(r, &r->copy_track, "copy engine"), landed - cycles, .end = landed});
    }
}

static void multiply(Replay *r, Player *player) {
    Cost cost = own_cost(player);
    work(r, player, (Cost){.stall = cost.stall / player->replicas}, BAR_PRODUCT);
    double start = fmax(r->pipe_free[PIPE_MATRIX], player->now), end = start + product_cycles(cost);
    r->pipe_free[PIPE_MATRIX] = end;
    VEC_PUSH(r->arena, &player->products, end + cost.latency);
    add_bar(r, player,
            (Bar){BAR_PRODUCT, engine_track(r, &r->matrix_track, "matrix unit"), start, .end = end});
}

static void wait_for_work(Replay *r, Player *player, const Times *ends, int pending, const char *label) {
    if (ends->count > pending) wait_until(r, player, ends->items[ends->count - 1 - pending], label);
}

// ---- Signals

static int *advances_of(Replay *r, Player *player, const Value *cursor) {
    int *count = map_get_pointer(&player->advances, cursor);
    if (!count) map_put_pointer(r->arena, &player->advances, cursor, count = NEW(r->arena, int));
    return count;
}

static void arrive(Replay *r, Player *player, const Op *op) {
    double time = player->now;
    if (op->at.bytes || op->at.copies) time = fmax(time, player->copies_land);
    if (op->at.products && player->products.count)
        time = fmax(time, player->products.items[player->products.count - 1]);
    Times *times = map_get_pointer(&player->arrivals, operand(op, 0));
    VEC_PUSH(r->arena, times, time + r->target->costs->signal_latency);
}

// A player that arrives on these mbarriers anywhere is taken to arrive in each of their phases.
static bool wait_for_phase(Replay *r, Player *player, const Op *op) {
    const Op *barriers = operand(op, 0)->op;
    int phase = *advances_of(r, player, operand(op, 1)) - (op->at.inverted ? barriers->at.slots : 0);
    Signal signal = {.to = track_of(r, player), .frees = op->at.inverted};
    VEC_EACH(other, &r->players) {
        const Times *times = map_get_pointer(&other->arrivals, operand(op, 0));
        if (!times || phase < 0) continue;
        if (phase >= times->count) return false;
        if (times->items[phase] <= signal.time) continue;
        signal.time = times->items[phase];
        signal.from = other->copies_land && r->copy_track ? r->copy_track
                      : other->role->at.issuer            ? r->matrix_track
                                                          : track_of(r, other);
    }
    if (r->timeline && signal.time > player->now) VEC_PUSH(r->arena, &r->timeline->signals, signal);
    wait_until(r, player, signal.time, barriers->at.text);
    return true;
}

static bool take_turn(Replay *r, Player *player, const Op *op) {
    if (op->at.edge) return true;
    if (player->turns_taken == player->turns.count) return false;
    wait_until(r, player, player->turns.items[player->turns_taken++], "ping-pong");
    return true;
}

static void pass_turn(Replay *r, Player *player, const Op *op) {
    bool is_last = player->replica == player->replicas - 1;
    Player *next = is_last ? player - player->replica : player + 1;
    if (is_last || !op->at.edge)
        VEC_PUSH(r->arena, &next->turns, player->now + r->target->costs->barrier_latency);
}

// Passes the role's next barriers, up to `count` since the step began.
static bool meet(Replay *r, Player *player, int count) {
    for (; player->met < count; player->met++) {
        if (player->meetings.count == *advances_of(r, player, NULL))
            VEC_PUSH(r->arena, &player->meetings, player->now);
        int barrier = player->meetings.count - 1;
        double time = 0;
        for (const Player *other = player - player->replica;
             other < player - player->replica + player->replicas; other++) {
            if (other->meetings.count <= barrier) return false;
            time = fmax(time, other->meetings.items[barrier]);
        }
        wait_until(r, player, time + r->target->costs->barrier_latency + 2 * player->role->at.warps,
                   "barrier");
        ++*advances_of(r, player, NULL);
    }
    player->met = 0;
    return true;
}

// ---- Steps. Those that return false must wait for another player.

static bool play_op(Replay *r, Player *player, const Op *op) {
    switch (op->code) {
    case OP_SYNC: return meet(r, player, 1 + player->staggered);
    case OP_SWAP: return meet(r, player, 1);
    case OP_STAGGER: player->staggered = !op->at.edge; return meet(r, player, player->replica != op->at.edge);
    case OP_TAKE_TURN: return take_turn(r, player, op);
    case OP_PASS_TURN: pass_turn(r, player, op); break;
    case OP_MBARRIER_WAIT:
        if (!wait_for_phase(r, player, op)) return false;
        break;
    case OP_ARRIVE:
        if (op->at.bytes) player->armed = op;
        if (!op->at.bytes) arrive(r, player, op);
        break;
    case OP_ADVANCE:
        if (player->armed) arrive(r, player, player->armed);
        player->armed = NULL;
        ++*advances_of(r, player, operand(op, 0));
        break;
    case OP_ISSUE:
    case OP_MULTIPLY: multiply(r, player); return true;
    case OP_FINISH: wait_for_work(r, player, &player->products, op->at.pending, "product"); break;
    case OP_COPY_GROUP: VEC_PUSH(r->arena, &player->groups, player->copies_land); break;
    case OP_COPY_WAIT: wait_for_work(r, player, &player->groups, op->at.pending, "copies"); break;
    default:
        if (is_access(op)) transfer(r, player, op);
        if (is_access(op)) return true;
    }
    player->now += step_of(player)->cost.stall;
    return true;
}

// Extrapolates a loop's untraced trips at its best measured pace, since a one-off stall does not recur.
static void skip_rest(Replay *r, Player *player, double measured) {
    const Step *step = step_of(player);
    double *pace = map_get_pointer(&player->paces, step->op);
    if (!pace)
        map_put_pointer(r->arena, &player->paces, step->op,
                        pace = arena_copy(r->arena, &measured, sizeof measured));
    *pace = fmin(*pace, measured);
    player->skipped += step->repeat * *pace;
}

static bool play_step(Replay *r, Player *player) {
    const Step *step = step_of(player);
    double elapsed = player->now + player->skipped;
    switch (step->kind) {
    case STEP_OP: return play_op(r, player, step->op);
    case STEP_RUN:
        work(r, player, own_cost(player), step->op->code == OP_ISSUE ? BAR_PRODUCT : BAR_WORK);
        break;
    case STEP_AWAIT: wait_until(r, player, player->landed[step->load], "loads"); break;
    case STEP_HALFWAY: VEC_PUSH(r->arena, &player->halfways, elapsed); break;
    case STEP_REST: skip_rest(r, player, elapsed - player->halfways.items[--player->halfways.count]); break;
    }
    return true;
}

static Player *earliest(const Replay *r, bool even_if_stuck) {
    Player *best = NULL;
    VEC_EACH(p, &r->players)
        if ((even_if_stuck || !p->stuck) && p->next < p->trace->steps.count && (!best || p->now < best->now))
            best = p;
    return best;
}

// Returns the time at which the last player ends. If a wrong guess leaves all waiting, the earliest goes on.
static double play(Replay *r) {
    for (Player *p; (p = earliest(r, false)) || (p = earliest(r, true));) {
        if (!p->stuck && (p->stuck = !play_step(r, p))) continue;
        p->next++;
        VEC_EACH(other, &r->players) other->stuck = false;
    }
    double end = 0;
    VEC_EACH(p, &r->players)
        end = fmax(end, fmax(p->now, p->role->at.ahead ? 0 : r->stores_free) + p->skipped);
    return end;
}

static void add_players(Replay *r, const Op *role, Guesses *guesses, TraceLimits limits) {
    Trace *trace = NEW(r->arena, Trace);
    *trace = trace_role(r->entry, r->target, guesses, role, limits);
    int replicas = contains(role, OP_STAGGER)     ? 2
                   : contains(role, OP_TAKE_TURN) ? role->at.warps / WARPGROUP
                                                  : 1;
    for (int replica = 0; replica < replicas; replica++) {
        Player player = {role, trace, .replica = replica, .replicas = replicas,
                         .landed = NEW_ARRAY(r->arena, double, trace->steps.count + 1)};
        EACH_OP_DEEP(op, role->regions[0])
            if (op->code == OP_ARRIVE)
                map_put_pointer(r->arena, &player.arrivals, operand(op, 0), NEW(r->arena, Times));
        VEC_PUSH(r->arena, &r->players, player);
        const char *name = role->at.text ? role->at.text : "role";
        if (r->timeline)
            VEC_PUSH(r->arena, &r->timeline->tracks,
                     replicas > 1 ? arena_printf(r->arena, "%s %d", name, replica) : name);
    }
}

static void add_roles(Replay *r, const Op *grid, TraceLimits limits) {
    Guesses guesses = guess_values(r->entry);
    EACH_OP(role, grid->regions[0])
        if (role->code == OP_ROLE) add_players(r, role, &guesses, limits);
}

Timeline timeline_of(Arena *arena, Kernel *entry, const Target *target, const Op *grid) {
    Timeline timeline = {.title = arena_printf(arena, "%s on %s, the grid on line %d: %s schedule",
                                               entry->name, target->name, grid->loc.line,
                                               schedule_name((Schedule)grid->at.schedule))};
    Replay r = {arena, entry, target, .active = 1, .timeline = &timeline};
    add_roles(&r, grid, (TraceLimits){DRAWN_TRIPS, 1, 0});
    play(&r);
    return timeline;
}

// ---- The whole launch

// Returns by how much spills slow the grid.
static double weigh_registers(Kernel *entry, const Target *target, const Op *grid, Forecast *forecast) {
    const Attributes *launch = &launch_of(entry)->at;
    int even = (int)min_of(target->register_file / (round_up(launch->warps, WARPGROUP) * target->warp_size),
                           target->thread_registers);
    double factor = 1;
    ir_find_uses(entry, grid->regions[0]);
    EACH_OP(role, grid->regions[0]) {
        if (role->code != OP_ROLE || (role->at.ahead && role->at.warps == 1)) continue;
        Pressure needed = registers_needed(entry, target, role);
        int room = role->at.registers ? role->at.registers : launch->registers ? launch->registers : even;
        // Spills cost less outside loops, and in a producer, which has time to spare.
        factor = fmax(factor, 1 + (spill_factor(needed.most, room) - 1) / 8);
        if (role->at.ahead && needed.most <= room) continue;
        if (!role->at.ahead) factor = fmax(factor, spill_factor(needed.in_loops, room));
        if (forecast->room && needed.most - room <= forecast->registers - forecast->room) continue;
        forecast->registers = needed.most;
        forecast->room = room;
    }
    return factor;
}

// How many blocks fit on an SM. Without a register limit, the assembler uses more registers than it needs.
static int resident_blocks(const Target *target, const Attributes *launch, const Forecast *forecast) {
    int64_t registers = launch->registers
                            ? launch->registers
                            : min_of(round_up(forecast->registers * 9 / 8, REGISTER_STEP), forecast->room);
    int64_t blocks =
        target->register_file / (max_of(registers, REGISTER_STEP) * launch->warps * target->warp_size);
    int reserved = target->reserved_shared_bytes;
    blocks = min_of(blocks, (target->shared_bytes + reserved) / max_of(launch->bytes + reserved, 1));
    if (launch->columns) blocks = min_of(blocks, target->tensor_columns / launch->columns);
    return (int)max_of(min_of(min_of(blocks, target->costs->resident_warps / launch->warps), MOST_RESIDENT),
                       1);
}

// The time of several blocks on one SM. Its busiest pipe idles only while every block leaves it idle.
static double shared_by(double blocks, double alone, double busiest) {
    if (busiest <= 0) return alone;
    return blocks * busiest / (1 - pow(1 - fmin(busiest / alone, 1), blocks));
}

Forecast forecast_grid(Kernel *entry, const Target *target, const Op *grid, int most_resident) {
    const Attributes *launch = &launch_of(entry)->at;
    const Costs *rates = target->costs;
    Forecast forecast = {.warps = launch->warps};
    double spills = weigh_registers(entry, target, grid, &forecast);
    int cluster = (int)max_of(grid->at.cluster, 1), resident = resident_blocks(target, launch, &forecast);
    forecast.resident = resident = most_resident ? (int)min_of(resident, most_resident) : resident;
    Replay r = {&entry->cx->scratch, entry, .target = target};
    add_roles(&r, grid,
              (TraceLimits){FORECAST_TRIPS, 2, launch->persistent ? rates->units * resident / cluster : 0});
    Cost total = {0};
    double useful = 0, iterations = 1, rounds = 1;
    VEC_EACH(p, &r.players) {
        if (p->replica) continue;
        cost_add(&total, p->trace->total);
        useful += p->trace->useful;
        iterations = fmax(iterations, p->trace->iterations * cluster);
        rounds = fmax(rounds, p->trace->rounds);
    }
    r.active = fmin(iterations / rates->units, 1);
    total.busy[PIPE_L2] *= r.active;
    total.busy[PIPE_MEMORY] *= r.active;
    double alone = play(&r) + rates->block_cycles, busiest = 0;
    for (Pipe pipe = 0; pipe < PIPE_COUNT; pipe++) busiest = fmax(busiest, total.busy[pipe]);
    // `alone` is the time of `rounds` iterations. The busiest SM gets `each` of them.
    double each = ceil(iterations / rates->units), together = fmin(each, resident);
    double waves = fmax(each / together / rounds, 1),
           wave = shared_by(fmin(together, each / rounds), alone, busiest);
    if (!launch->persistent && each < 4 * together) waves = ceil(waves);
    forecast.unspilled_cycles = waves * wave;
    forecast.cycles = forecast.unspilled_cycles * spills;
    for (Pipe pipe = 0; pipe < PIPE_COUNT; pipe++)
        forecast.load[pipe] = total.busy[pipe] * each / rounds / forecast.cycles;
    forecast.floor = fmax(useful * iterations / rates->units / rounds,
                          total.busy[PIPE_MEMORY] * iterations / rates->units / rounds / r.active);
    return forecast;
}
