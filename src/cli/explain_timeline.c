// Plays the roles of a grid against each other, to show what overlaps and who waits for whom.
#include "explain.h"

#include <string.h>

enum { TRIPS = 7, MAX_STEPS = 4000, COLUMNS = 88 };

// Rough cycles, for the lengths of the bars.
static const double issue_time = 24, latency = 500, bytes_per_cycle = 64, byte_products_per_cycle = 4096,
                    lanes_per_cycle = 128, special_function_cost = 4;

typedef struct Step {
    const Op *op;
    int trip;
} Step;

typedef VEC(double) Times;

// A role, or one of its replicas if they take turns.
typedef struct Player {
    VEC(Step) steps;
    int next;
    bool stuck;
    int replica, replicas;
    double now;
    double copies_land;     // all that it has started
    Times groups, products; // when each ends
    Times turns;            // when each is passed to it
    int turns_taken;
    struct Phases *armed;
    Map advances, arrivals; // how many it has done, of each cursor and each set of mbarriers
} Player;

// The phases of a set of mbarriers, in the order of its slots' turns.
typedef struct Phases {
    Times ends;
    int ended; // how many have had the arrival of the last replica
    int lane;
    VEC(const Player *) signallers;
} Phases;

// What the players share.
typedef struct Play {
    Arena *arena;
    const Kernel *entry;
    const Target *target;
    Timeline timeline;
    Map phases;
    int copy_lane, matrix_lane;
    double copy_free, matrix_free;
} Play;

static double later(double a, double b) {
    return a > b ? a : b;
}

bool has_synchronizing_loop(const Op *loop) {
    EACH_OP_DEEP(op, loop->regions[0])
        if (op->code == OP_FOR && (op_effects(op) & SYNCS)) return true;
    return false;
}

static void unroll(Play *play, Player *player, const Region *region, int trip) {
    EACH_OP(op, region) {
        if (player->steps.count >= MAX_STEPS) return;
        if (op->code == OP_IF) {
            unroll(play, player, op->regions[op->regions[0]->first == op->regions[0]->last], trip);
        } else if (op->code == OP_FOR) {
            int trips =
                has_synchronizing_loop(op) || (op->at.parallel && !(op_effects(op) & SYNCS)) ? 1 : TRIPS;
            for (int i = 0; i < trips; i++) unroll(play, player, op->regions[0], trips > 1 ? i : trip);
        } else {
            VEC_PUSH(play->arena, &player->steps, (Step){op, trip});
        }
    }
}

static int engine_lane(Play *play, int *lane, const char *name) {
    if (!*lane) {
        *lane = play->timeline.lanes.count;
        VEC_PUSH(play->arena, &play->timeline.lanes, name);
    }
    return *lane;
}

// Work that follows work on a lane lengthens the same bar.
static void add_bar(Play *play, Bar bar) {
    Timeline *timeline = &play->timeline;
    if (bar.end <= bar.start) return;
    timeline->end = later(timeline->end, bar.end);
    Bar *last = timeline->bars.count ? &timeline->bars.items[timeline->bars.count - 1] : NULL;
    if (last && bar.kind == BAR_WORK && last->kind == BAR_WORK && last->lane == bar.lane &&
        last->trip == bar.trip)
        last->end = bar.end;
    else
        VEC_PUSH(play->arena, &timeline->bars, bar);
}

static void occupy(Play *play, Player *player, int lane, BarKind kind, double until, const char *label) {
    Step step = player->steps.items[player->next];
    add_bar(play, (Bar){kind, lane, player->now, until, step.trip, step.op, label});
    player->now = later(player->now, until);
}

static Phases *phases_of(Play *play, const Value *barriers) {
    Phases *phases = map_get_pointer(&play->phases, barriers);
    if (!phases) map_put_pointer(play->arena, &play->phases, barriers, phases = NEW(play->arena, Phases));
    return phases;
}

static int *counter_of(Play *play, Map *counters, const Value *barriers) {
    int *counter = map_get_pointer(counters, barriers);
    if (!counter) map_put_pointer(play->arena, counters, barriers, counter = NEW(play->arena, int));
    return counter;
}

static bool wait_for_phase(Play *play, Player *player, int lane, const Op *op) {
    const Op *barriers = operand(op, 0)->op;
    const Phases *phases = phases_of(play, operand(op, 0));
    int turn =
        *counter_of(play, &player->advances, operand(op, 1)) - (op->at.inverted ? barriers->at.slots : 0);
    if (turn >= phases->ended) return false;
    VEC_EACH(other, &phases->signallers) {
        const int *arrivals = map_get_pointer(&(*other)->arrivals, operand(op, 0));
        if (turn >= *arrivals) return false;
    }
    if (turn < 0) return true;
    double end = phases->ends.items[turn];
    if (end > player->now)
        VEC_PUSH(play->arena, &play->timeline.signals, (Signal){phases->lane, lane, end, op->at.inverted});
    occupy(play, player, lane, BAR_WAIT, end, barriers->at.text);
    return true;
}

static void arrive(Play *play, Player *player, int lane, const Op *op) {
    Phases *phases = phases_of(play, operand(op, 0));
    bool after_copies = player->copies_land > player->now || op->at.bytes;
    phases->lane = after_copies ? engine_lane(play, &play->copy_lane, "copy engine") : lane;
    int turn = (*counter_of(play, &player->arrivals, operand(op, 0)))++;
    if (!turn) VEC_PUSH(play->arena, &phases->signallers, player);
    if (turn == phases->ends.count) VEC_PUSH(play->arena, &phases->ends, 0);
    if (op->at.products && player->products.count) {
        phases->lane = play->matrix_lane;
        phases->ends.items[turn] =
            later(phases->ends.items[turn], player->products.items[player->products.count - 1]);
    }
    phases->ends.items[turn] = later(phases->ends.items[turn], later(player->now, player->copies_land));
    if (op->at.bytes) player->armed = phases;
    if (!op->at.bytes && player->replica == player->replicas - 1)
        phases->ended = (int)max_of(phases->ended, turn + 1);
}

static bool take_turn(Play *play, Player *player, int lane, const Op *op) {
    if (op->at.edge) return true;
    if (player->turns_taken == player->turns.count) return false;
    occupy(play, player, lane, BAR_WAIT, player->turns.items[player->turns_taken++], "turn");
    return true;
}

static void pass_turn(Play *play, Player *player, const Op *op) {
    bool is_last = player->replica == player->replicas - 1;
    Player *next = is_last ? player - player->replica : player + 1;
    if (is_last || !op->at.edge) VEC_PUSH(play->arena, &next->turns, player->now);
}

static void copy(Play *play, Player *player, int lane, const Op *op) {
    const char *name = access_name(play->entry, op);
    double length = (double)type_bytes(access_type(op)) / bytes_per_cycle / player->replicas;
    if (op->code != OP_COPY || op->at.engine == ENGINE_THREADS) {
        occupy(play, player, lane, BAR_COPY, player->now + length, name);
        return;
    }
    occupy(play, player, lane, BAR_COPY, player->now + issue_time, name);
    double start = later(play->copy_free, player->now + latency);
    player->copies_land = play->copy_free = start + length;
    add_bar(play, (Bar){BAR_COPY, engine_lane(play, &play->copy_lane, "copy engine"), start, start + length,
                        player->steps.items[player->next].trip, op, name});
}

// A phase that was told of its bytes beforehand ends when the copies since then have landed.
static void close_armed_phase(Player *player) {
    if (player->armed) player->armed->ends.items[player->armed->ended++] = player->copies_land;
    player->armed = NULL;
}

static void multiply(Play *play, Player *player, int lane, const Op *op) {
    const MatrixUnit *unit = product_unit(play->target, op);
    Type a = operand(op, 0)->type;
    double products = (double)type_lanes(a) * operand(op, 2)->type.shape[1] / player->replicas;
    double length =
        unit ? products * element_bytes(a.element) / byte_products_per_cycle : products / lanes_per_cycle;
    const char *label = arena_printf(play->arena, "line %d", op->loc.line);
    occupy(play, player, lane, BAR_PRODUCT, player->now + (op->at.asynchronous ? issue_time : length), label);
    if (!op->at.asynchronous) return;
    double start = later(play->matrix_free, player->now);
    play->matrix_free = start + length;
    VEC_PUSH(play->arena, &player->products, play->matrix_free);
    add_bar(play, (Bar){BAR_PRODUCT, engine_lane(play, &play->matrix_lane, "matrix unit"), start,
                        start + length, player->steps.items[player->next].trip, op, label});
}

static void wait_for_work(Play *play, Player *player, int lane, const Times *ends, int pending,
                          const char *label) {
    if (ends->count > pending)
        occupy(play, player, lane, BAR_WAIT, ends->items[ends->count - 1 - pending], label);
}

static double work_of(const Op *op) {
    bool moves_lanes =
        op->code == OP_REDUCE || op->code == OP_SCAN || op->code == OP_CONVERT || op_is(op, SHARED);
    if ((!op_is(op, ELEMENTWISE) && !moves_lanes) || !op->operands.count || !operand(op, 0)->type.rank)
        return 0;
    double cycles = (double)type_lanes(operand(op, 0)->type) / lanes_per_cycle;
    return op_is(op, ON_REALS) ? special_function_cost * cycles : cycles;
}

// Returns false if the step must wait for another role.
static bool play_step(Play *play, Player *player, int lane) {
    const Op *op = player->steps.items[player->next].op;
    switch (op->code) {
    case OP_MBARRIER_WAIT: return wait_for_phase(play, player, lane, op);
    case OP_ARRIVE: arrive(play, player, lane, op); break;
    case OP_ADVANCE:
        close_armed_phase(player);
        ++*counter_of(play, &player->advances, operand(op, 0));
        break;
    case OP_TAKE_TURN: return take_turn(play, player, lane, op);
    case OP_PASS_TURN: pass_turn(play, player, op); break;
    case OP_ISSUE:
    case OP_MULTIPLY: multiply(play, player, lane, op); break;
    case OP_FINISH: wait_for_work(play, player, lane, &player->products, op->at.pending, "product"); break;
    case OP_COPY_GROUP: VEC_PUSH(play->arena, &player->groups, player->copies_land); break;
    case OP_COPY_WAIT: wait_for_work(play, player, lane, &player->groups, op->at.pending, "copies"); break;
    default:
        if (op_is(op, READS | WRITES) && access_type(op).rank)
            copy(play, player, lane, op);
        else
            occupy(play, player, lane, BAR_WORK, player->now + work_of(op) / player->replicas, "");
    }
    return true;
}

static Player *earliest(Player *players, int count) {
    Player *best = NULL;
    for (Player *p = players; p < players + count; p++)
        if (!p->stuck && p->next < p->steps.count && (!best || p->now < best->now)) best = p;
    return best;
}

Timeline timeline_of(Arena *arena, const Kernel *entry, const Target *target, const Op *grid) {
    Play play = {.arena = arena, .entry = entry, .target = target};
    VEC(Player) players = {0};
    play.timeline.title =
        arena_printf(arena, "%s on %s, the grid on line %d: %s schedule", entry->name, target->name,
                     grid->loc.line, schedule_name((Schedule)grid->at.schedule));
    EACH_OP(role, grid->regions[0]) {
        if (role->code != OP_ROLE) continue;
        Player player = {.replicas = 1};
        unroll(&play, &player, role->regions[0], -1);
        VEC_EACH(step, &player.steps)
            if (step->op->code == OP_TAKE_TURN) player.replicas = role->at.warps / step->op->at.warps;
        const char *name = role->at.text ? role->at.text : "role";
        for (; player.replica < player.replicas; player.replica++) {
            VEC_PUSH(arena, &players, player);
            VEC_PUSH(arena, &play.timeline.lanes,
                     player.replicas > 1 ? arena_printf(arena, "%s %d", name, player.replica) : name);
        }
    }
    // Whoever is earliest goes next, so that an engine serves them in the order in which they ask.
    for (Player *p = NULL; (p = earliest(players.items, players.count));) {
        p->stuck = !play_step(&play, p, (int)(p - players.items));
        if (p->stuck) continue;
        p->next++;
        VEC_EACH(other, &players) other->stuck = false;
    }
    return play.timeline;
}

void timeline_print(Text *out, const Timeline *timeline) {
    static const char marks[BAR_KINDS][3] = {"..", "cC", "mM", "vV"}; // in even and odd trips
    for (int lane = 0; lane < timeline->lanes.count; lane++) {
        char row[COLUMNS + 1] = {0};
        memset(row, ' ', COLUMNS);
        int length = 0;
        for (BarKind kind = 0; kind < BAR_KINDS; kind++) {
            VEC_EACH(bar, &timeline->bars) {
                if (bar->lane != lane || bar->kind != kind) continue;
                int first = (int)min_of((int64_t)(bar->start / timeline->end * COLUMNS), COLUMNS - 1);
                int end = (int)max_of((int64_t)(bar->end / timeline->end * COLUMNS), first + 1);
                memset(row + first, marks[kind][bar->trip & 1], (size_t)(end - first));
                length = (int)max_of(length, end);
            }
        }
        text_printf(out, "      %-12s |%.*s\n", timeline->lanes.items[lane], length, row);
    }
    text_puts(out, "      c copies, m multiplies, v other work, . waits; capitals mark every other trip\n");
}
