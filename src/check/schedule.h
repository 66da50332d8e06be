// What the parts of the schedule checker share. docs/checks.md says what it covers.
//
// Take a producer and a consumer around a ring of two slots:
//
//     for n { wait empty; copy; arrive full }          for n { wait full; get; arrive empty }
//
// Each role becomes a flat list of steps. Branches of different roles are *tied*, and then go the same way,
// only if value numbering proves their conditions equal: here, the two loops. The search runs every role
// until none can move, then tries both ways of one branch, and so on.
//
// One order of the steps stands for all, because what a role may touch is judged by what it *knows* and not
// by what happened to run first. The `get` leaves a fact, "slot 0 may still be being read", which only the
// reader knows to be over. Its arrival publishes that knowledge on the mbarrier's phase, and the producer
// learns it by waiting for that phase. A `copy` that meets a fact which its issuer does not know is a race.
// Phases leave facts too, which prove that every order pairs the same arrivals with the same waits.
//
// Nothing counts trips. A cursor's *sequence number* is how often it has advanced, and states are stored with
// the sequence numbers of each ring made relative to its first cursor. States that agree in all but their
// facts are joined, so the loop above comes to a fixed point after a few trips, and that covers every trip
// count.
//
//     schedule.c   the entry, and the checks of resources
//     grids.c      the order of grids in global memory
//     head_starts.c  producers that start in the grid before their own
//     counters.c   waits for some of a grid's iterations
//     model.c      roles become steps; rings, mbarriers and buffers are found
//     swaps.c      the check of staggered warps
//     numbering.c  which values of different roles are equal
//     ties.c       which branches go the same way
//     search.c     the walk over states
//     steps.c      what one step does to a state
//     facts.c      how facts spread, lapse and join
#ifndef HEDDLE_CHECK_SCHEDULE_H
#define HEDDLE_CHECK_SCHEDULE_H

#include "heddle/check.h"

enum { NONE = -1, MAX_ROLES = 16, MAX_SLOTS = 256, WARPS_PER_GROUP = 4 };

// An agent is a set of warps that the checker does not distinguish: a role's first warp or its others, in
// this block or in another of the cluster. Blocks are symmetric, so only this block's memory and mbarriers
// are tracked. In a pair, this block is the first, and a channel that its products touch stands for both
// blocks' channels.
typedef uint64_t Agents; // a bit for each; a role's two are neighbours

enum { PEER = 2 * MAX_ROLES }; // from an agent of this block to its twin in another

static inline int first_agent_of(int role) {
    return 2 * role;
}
static inline int role_of_agent(int agent) {
    return agent % PEER / 2;
}
static inline Agents only(int agent) {
    return (Agents)1 << agent;
}
static inline Agents first_warp_of(int role) {
    return only(first_agent_of(role));
}
static inline Agents leaders_of(Agents agents) { // the first warps among them
    return agents & 0x5555555555555555;
}
static inline Agents own_block(Agents agents) {
    return agents & (only(PEER) - 1);
}
static inline Agents peer_block(Agents agents) {
    return agents - own_block(agents);
}

#define EACH_AGENT(agent, agents)                                       \
    for (int agent = 0; agent < 2 * PEER && (agents) >> agent; agent++) \
        if ((agents) & only(agent))

// Whether the same op in another block of the cluster affects this block. In a pair, only the first block
// expects bytes.
static inline bool crosses_blocks(const Op *op) {
    return op->at.cluster > 1 || (op->at.pair && !op->at.bytes);
}

// ---- The model of one grid

// Cursors, mbarriers and buffers that ops use together.
typedef struct Ring {
    int slots;
    int reference; // the cursor that sequence numbers are relative to, or NONE
    bool pinned;   // some step names a slot by its number, so the slots are not alike
} Ring;

typedef struct Cursor {
    const Op *op;
    int ring;
    bool clustered; // picks phases that other blocks signal
} Cursor;

typedef struct Barrier {
    const Op *op;
    int ring;
    int first_phase; // in a state's `phases`
    Agents waiters, users;
    bool clustered;
    bool in_first_block; // only the first block of a pair uses its copy
    bool mirrored;       // the first block signals it in both
    bool signalled_late; // by products, perhaps after their role has ended
} Barrier;

typedef struct Buffer {
    const Op *op, *channel;
    int ring;
    int start, bytes; // in slot 0
    Agents readers, writers;
    bool proxy_reads, proxy_writes;
    bool optional; // a fill may be skipped where the read is not
    // The next three fields cover every buffer that shares an address with this one.
    Agents audience;                // every agent that touches one of them
    bool fence_writes, fence_reads; // the async proxy may meet a thread's write, or read
} Buffer;

typedef struct Role {
    const Op *op;
    Agents agents;
    int first_step;
} Role;

typedef enum {
    STEP_BRANCH,
    STEP_JUMP,
    STEP_END,
    STEP_MOVE,
    STEP_USE,    // of a value that may be a product in flight
    STEP_ACCESS, // to a view
    STEP_OP,     // all else that the op does
} StepKind;

typedef enum { BY_THREADS, BY_ASYNC_COPY, BY_TMA, BY_PRODUCT, BY_MULTIPLY } Means;

static inline bool is_async_proxy(Means means) {
    return means == BY_TMA || means == BY_PRODUCT || means == BY_MULTIPLY;
}

typedef struct Step {
    StepKind kind;
    const Op *op;
    int role;
    int barrier, cursor, buffer; // or NONE
    const Value *value;          // the slot of an access; what is used
    Means means;
    bool writes;
    int pattern;       // not 0 in tensor memory, where a role's accesses of one pattern need no barrier
    int next_presumed; // from a position, through the conditional fills that count as done there; or 0
    int distance;      // of a head start's wait: how many slots past the cursor
    int target;        // of a jump, or of a branch that is not taken
    // A branch asks whether a loop makes another trip, or whether an `if` runs its first region.
    int next_tied; // a circular list
    bool flipped;  // it goes the other way from an unflipped one that it is tied to
    // A move passes tracked values into a region or out of one.
    Value *const *from, *const *to;
    int move_count;
} Step;

// The values that a state follows: a cursor's position, and the result of a product in flight.
typedef enum { TRACK_NOT, TRACK_SLOT, TRACK_PRODUCT } Track;

// What the model knows of each value of the kernel, by id.
typedef struct ValueInfo {
    Track track;
    int first_step, last_step; // where a tracked value is live
    int object;                // 1 + the index of the cursor, barrier or buffer that it declares
    const Value *partner;      // the union-find forest of rings
    int ring;                  // at a root, and of a tracked slot: 1 + the ring's index
    struct Numbered *numbered;
    const Op *numbered_in; // the grid that `numbered` is for
    const Op *source;      // of a `get`'s result: the `put` that is taken to feed it
} ValueInfo;

// What the model knows of each op, by id.
typedef struct OpNotes {
    bool relevant; // holds or is a step
    bool paired;   // a channel that a pair's products touch
    int branch;    // the step of an `if` or `for`
    struct Construct *construct;
    Ops ends_cursors; // for a loop: the cursors that it is the last to use
    bool forwards;    // a `put` or `get` of a scalar that ties rely on
} OpNotes;

typedef struct Checker {
    Arena arena;
    const Kernel *kernel;
    const Op *launch; // or NULL
    FactTable *facts;
    Ops signals; // every `tile_signal`
    ValueInfo *values;
    OpNotes *ops;
    const char *fault; // the first
    const Op *where;
} Checker;

typedef struct Model {
    Checker *checker;
    Arena *arena;
    const Op *grid;
    VEC(Role) roles;
    VEC(Step) steps;
    VEC(Ring) rings;
    VEC(Cursor) cursors;
    VEC(Barrier) barriers;
    VEC(Buffer) buffers;
    int phase_count;
    int oldest_age; // no wait leaves more than this many groups or products pending
    Map carrier_sets, patterns;
} Model;

// Records a fault unless there is one already. Returns false.
bool schedule_fault(Checker *checker, const Op *where, const char *format, ...) PRINTF_LIKE(3, 4);
const char *schedule_noun(Checker *checker, const Op *op); // "role 'load'", "the copy on line 7"

static inline ValueInfo *info_of(const Model *model, const Value *value) {
    return &model->checker->values[value->id];
}
static inline OpNotes *notes_of(const Model *model, const Op *op) {
    return &model->checker->ops[op->id];
}

// These four return false after a fault.
bool model_build(Model *model);        // from `checker`, `arena` and `grid`
bool model_tie_branches(Model *model); // once the steps stand
bool model_check_swaps(Model *model);
bool model_search(Model *model);

Agents agents_of_access(const Model *model, const Step *step);
int64_t buffer_end(const Buffer *buffer); // in the last slot
bool buffers_overlap(const Buffer *a, const Buffer *b);

// ---- Between grids

void check_grid_order(Checker *checker);
void check_head_starts(Checker *checker);
// The first of the loops around the op that stand outside its grid, or NULL.
const Op *loop_outside_grid(const Op *op);
// Why a `tile_wait` may hang, or does not order `later` after all runs of `earlier`; or NULL. Both accesses
// may be NULL.
const char *tile_wait_fault(Checker *checker, const Op *wait, const Op *earlier, const Op *later);
bool awaits_own_counter(const Op *wait, const Op *signal); // the one that the signal adds to

// ---- Value numbering. Equal numbers mean equal values in the same trips of the loops around them.

// Numbers these values and all that they depend on, and marks the puts and gets that it looked through.
void number_values(Model *model, Values roots);
int number_of(const Model *model, const Value *value);
bool varies_by_block(const Model *model, const Value *value); // within a cluster

// ---- States

typedef enum {
    // These describe an access to a slot. `known` holds the agents that know it to be over.
    FACT_WRITE,
    FACT_READ,
    // These describe a slot at a sequence number. `known` is not 0 if the fact holds on every path.
    FACT_FILLED,
    FACT_CLOBBERED, // filled, then overwritten through another buffer
    FACT_CONSUMED,
    // These describe an mbarrier's phase, by sequence number. `known` holds the agents that know it happened.
    FACT_COMPLETED,
    FACT_WAITED,
    FACT_EXPECTED,
    FACT_ROUND_ENDED, // a role's first replica has taken its last ping-pong turn
} FactKind;

// What must happen before even the agent itself knows an access to be over.
// HOLD_READERS_FENCE stands for copies whose landing a role has learnt of from an mbarrier. Their threads
// never waited for them, so each of that role's warps must fence before it uses the async proxy.
typedef enum { HOLD_NOTHING, HOLD_COPY_WAIT, HOLD_FINISH, HOLD_FENCE, HOLD_SIGNAL, HOLD_READERS_FENCE } Hold;

// A phase of an mbarrier: those who wait for it learn what it carries.
typedef struct Carrier {
    int barrier, peer, sequence;
} Carrier;

// Sorted and interned, so equal sets are one pointer. NULL is the empty set.
typedef struct Carriers {
    int count;
    Carrier items[];
} Carriers;

enum { NO_SEQUENCE = INT32_MAX }; // of a slot that is named by its number

typedef struct FactKey {
    FactKind kind;
    int object, slot, sequence, agent;
    Hold hold;
    int age;       // groups or products issued since; in tensor memory, the access pattern
    int for_proxy; // the fact matters only to accesses by the async proxy
} FactKey;

// A fact that a state lacks is known to all.
typedef struct Fact {
    FactKey key;
    Agents known;
    const Carriers *carriers;
    const Op *op;
} Fact;

typedef VEC(Fact) FactList;

static inline bool fact_is_access(const Fact *fact) {
    return fact->key.kind == FACT_WRITE || fact->key.kind == FACT_READ;
}
static inline bool fact_is_content(const Fact *fact) {
    FactKind kind = fact->key.kind;
    return kind == FACT_FILLED || kind == FACT_CLOBBERED || kind == FACT_CONSUMED;
}
static inline bool fact_is_of_buffer(const Fact *fact) {
    return fact_is_access(fact) || fact_is_content(fact);
}

typedef struct Phase {
    int sequence, arrivals, bytes; // the arrivals and bytes are those still due
    int withheld; // roles whose later replicas arrive only after the ping-pong turn is passed
} Phase;

// The state of a role's ping-pong: no round has started, one has, or a replica holds the turn.
typedef enum { ROUND_CLOSED, ROUND_OPEN, ROUND_HELD } Round;

enum { LANDED = -1 }; // the age of a product that has finished, seen through a value from before the finish

// A slot's sequence number, the age of a product in flight, or how a branch will go.
typedef struct Binding {
    int id, number;
} Binding;

typedef VEC(Binding) Bindings;

typedef struct State {
    Model *model;
    int *words, word_count; // holds the next four
    int *next_step;         // of each role
    int *rounds;            // of each role
    int *sequences;         // of each cursor
    Phase *phases;          // the open phase of each slot of each mbarrier
    Bindings bindings;      // by value id
    Bindings decisions;     // by step, oldest first: for roles that have yet to reach a tied branch
    FactList facts;
} State;

static inline int wrap(int sequence, int slots) {
    return ((sequence % slots) + slots) % slots;
}

// Runs a step that is no branch, jump or end. Returns false if it must wait, or after a fault.
bool step_run(State *state, const Step *step);
bool steps_check_end(State *state); // once every role has ended

// Adds a fact, in place of an older one with the same key.
Fact *fact_add(State *state, FactKey key, Agents known, const Op *op);
void facts_drop(State *state, FactKind kind, int object, int slot);
void fact_publish(State *state, Fact *fact, Carrier carrier);
bool fact_is_carried(const Fact *fact, Carrier carrier);
void facts_learn(State *state, Carrier carrier, Agents agents); // the agents have waited for that phase
void facts_share(State *state, Agents agents);                  // the agents have met at a barrier
void facts_expire(State *state, int barrier, int sequence);     // nobody can wait for that phase any more
void facts_retire(State *state);                                // drops those that can no longer matter
void facts_shift(State *state, const int *shifts); // subtracts from each ring's sequence numbers, then sorts
// Makes sorted `into` hold on the paths of `other` too. Returns whether it changed.
bool facts_join(Model *model, FactList *into, const FactList *other);

#endif
