// The state of a replay, which replay.c, waits.c and requests.c share. Times are in cycles.
#ifndef HEDDLE_EMU_UNIT_H
#define HEDDLE_EMU_UNIT_H

#include "replay.h"

#include <math.h>

enum { GROUPS_KEPT = MOST_PENDING + 1, BLOCK_BARRIERS = 16, UNIT_COLUMNS = 512 };
// A quarter may get this far ahead of the others, since nothing that they do reaches it sooner.
enum { LOOKAHEAD = 16 };

typedef struct Player Player;
typedef struct Resident Resident;
typedef struct Quarter Quarter;

// When something is over, and what to blame for the wait.
typedef struct Moment {
    double time;
    Reason reason;
} Moment;

static inline double later(double a, double b) {
    return a > b ? a : b;
}
static inline void put_off(Moment *moment, Moment other) {
    if (other.time > moment->time) *moment = other;
}

// Work that ends in order, in groups.
typedef struct Pending {
    double latest, groups[GROUPS_KEPT];
    unsigned committed;
    bool from_memory;
} Pending;

// A warp.
struct Player {
    Resident *block;
    Quarter *quarter;
    const Trace *trace;
    int visit, track;
    const Schedule *schedule;
    const Node *node, *end; // the next to issue, and the end of its block's
    const Note *notes;
    Moment ready; // when the node could issue, pipes aside; infinite while the warp is blocked
    double since; // when it could have, had nothing held it up
    double born;
    double running_since;
    Moment *values; // [value]
    Pending queues[QUEUE_COUNT];
    double last_load; // loads from global memory return in order
    Player *next_waiter;
    const Note *polled; // the flag that it waits at
    uint32_t peeked;    // 1 + the mbarrier at which its last peek would have passed
    unsigned reloads, cluster_phase;
};

typedef struct Barrier {
    int arrived;
    double latest;
    Player *waiters;
} Barrier;

// An mbarrier.
typedef struct PhaseBarrier {
    int expected, pending;
    int64_t bytes;
    unsigned phase;
    Player *waiters;
} PhaseBarrier;

typedef struct Server {
    double free, busy;
} Server;

typedef struct Unit Unit;
struct Quarter {
    Unit *unit;
    VEC(Player *) players; // oldest first
    Player *last;
    double issue_free, pipe_free[PIPE_COUNT], tensor_free;
    double summing_until; // a product in the background works on its registers
    double due;           // of its entry in the agenda
};

struct Unit {
    int number, columns, next_quarter;
    Quarter quarters[QUARTERS];
    Server shared, l1, engine, inward, outward;
    Player *allocators; // that wait for columns
};

// A place for one cluster.
typedef struct Seat {
    Resident *blocks;
    int live_warps;
    unsigned tenant; // signals for an earlier one are dropped
    Barrier barrier;
    unsigned phase;
    double phase_ended;
} Seat;

// A block.
struct Resident {
    Seat *seat;
    Unit *unit;
    Player *players;
    int live_warps;
    Barrier barriers[BLOCK_BARRIERS];
    PhaseBarrier *mbarriers;
};

// Something that the agenda holds: a quarter's next issue, a seat's next tenant, or a signal.
typedef struct Entry {
    double time;
    uint64_t order;
    Quarter *quarter;
    Seat *seat;
    PhaseBarrier *mbarrier;
    int arrivals, bytes;
    unsigned tenant;
    Reason reason;
} Entry;

typedef struct FlagState {
    int writes;
    double written;
    Player *waiters;
} FlagState;

// L2, the last level or memory, for the whole GPU.
typedef struct Level {
    double sector_cycles, latency;
    double read_free, free; // writes give way to reads until they fill the cache
    double write_slack, drift;
    double load, load_time; // a running mean
} Level;

typedef struct Replay {
    Arena *arena;
    const Survey *survey;
    const KernelGraph *graph;
    const Figures *figures;
    Timeline *timeline;
    Outcome outcome;
    VEC(Entry) agenda; // a heap
    uint64_t entries;
    Unit *units;
    VEC(Player *) players;
    int next_record;
    FlagState *flags;
    Moment *exported;
    Level l2, last, memory;
    Server atomics;
    double queue_cycles;
    double spill_misses; // the share of spills that L1 has no room for
    double end;          // of all that has been started
} Replay;

static inline const Note *note_of(const Player *player) {
    static const Note always = {.flags = NOTE_RAN};
    return player->node->note == NO_NOTE ? &always : &player->notes[player->node->note];
}
static inline const Note *next_note(const Player *player, const Note *note) {
    return note->next ? &player->trace->more.items[note->next - 1] : NULL;
}
static inline const Inst *inst_of(const Replay *r, const Player *player) {
    return &r->graph->flow.code[player->node->pc];
}

// Returns when the request is through. One that comes a little out of order can use the time before.
static inline double serve(Server *server, double now, double cycles) {
    server->busy += cycles;
    server->free = later(server->free, now - LOOKAHEAD) + cycles;
    return later(server->free, now + cycles);
}

// What an instruction leads to.
typedef struct Effects {
    Moment done; // its result, or its work in the background
    Moment next; // the warp goes on; infinite if it is blocked
} Effects;

// ---- replay.c

void add_entry(Replay *r, Entry entry);
void wake(Replay *r, Player *player, Moment moment); // its blocked instruction is over

// ---- waits.c

void synchronize(Replay *r, Player *player, double now, Effects *effects);
void signal_at(Replay *r, const Player *player, const Note *note, int arrivals, int bytes, Moment moment);
void deliver(Replay *r, const Entry *signal);
bool must_poll(Replay *r, Player *player, Effects *effects); // and if so, blocks it
void raise_flag(Replay *r, const Note *note, double time);
bool give_up_polls(Replay *r, double now);
void leave_barriers(Replay *r, Player *player, double now);

// ---- requests.c

void open_levels(Replay *r, double clock_hz);
void access_memory(Replay *r, Player *player, double now, Effects *effects);
void copy_in_bulk(Replay *r, Player *player, double now, Effects *effects);
void spill(Replay *r, Player *player, double now, Effects *effects);

#endif
