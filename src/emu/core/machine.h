// The state of a running launch, and what an instruction's handler may do with it.
//
// Happens-before. An *agent* is whatever accesses memory in order: a warp, each of its queues of background
// work, and each barrier object that copies signal. An agent counts its own time, and every access leaves a
// Stamp (agent, time, lane, site) in the shadow of the bytes that it touched. A Clock says up to what time
// of each agent its owner knows the accesses to be over. For example:
//
//     warp 0                                          warp 1
//     copy to shared   stamps (0's copy queue, 5)
//     wait_group 0     the queue is done up to 5
//     barrier          releases that knowledge        barrier   acquires it
//                                                     load      knows 5 of that queue: no race
//
// Drop the wait or the barrier and the load finds a stamp that it does not know, in any interleaving. So
// background work is checked when it is issued, and stamped with a time that only its completion reveals.
// Lanes of one warp are ordered with each other only by synchronization, unless the GPU is `lockstep`.
#ifndef HEDDLE_EMU_MACHINE_H
#define HEDDLE_EMU_MACHINE_H

#include "device.h"
#include "far.h"

#include <setjmp.h>

enum { NAMED_BARRIERS = 16, SIGNAL_AGENTS = 64, RECENT_POLLS = 4, RECENT_TICKS = 64, SLOTH_LEVELS = 4 };
// A Stamp's lane if it stands for several. A warp that really has this lane is `lockstep`, so no check asks.
enum { SEVERAL_LANES = 63 };
enum { MAX_AGENTS = 1 << 16, MAX_TIME = (1 << 26) - 1 };

typedef struct Block Block;
typedef struct Cluster Cluster;
typedef struct Launch Launch;

typedef struct Stamp {
    uint64_t time : 26, agent : 16, site : 16, lane : 6; // time 0: no access
} Stamp;

// A clock has a plane for each sense of "over". A launch that cannot tell two apart gives them one.
typedef enum {
    PLANE_ORDER,         // the access has happened
    PLANE_VISIBLE,       // and, if a write, was published in a scope wide enough
    PLANE_FENCED_SHARED, // and a proxy fence followed it
    PLANE_FENCED_GLOBAL,
    PLANE_COUNT,
} Plane;

// The times of any cluster's agents.
typedef struct Far {
    FarTree *planes[PLANE_COUNT];
} Far;

// `near` covers the agents of the owner's cluster. `far` stays empty until the owner synchronizes in the
// scope of the device. A zeroed Clock knows nothing.
typedef struct Clock {
    uint32_t *near;
    Far far;
} Clock;

// What a release published: a frozen clock, shared by reference count.
typedef struct Release Release;

// What a location holds for its readers, or a reader has seen there.
typedef struct Releases {
    VEC(Release *) near; // for readers in the cluster that made each
    Far far;             // the sum of those of the device's scope
    uint64_t version;    // of a location: the launch's `signals` when it last gained one
} Releases;

typedef struct Place {
    Region *region;
    uint64_t offset;
} Place;

enum { LONGEST_MOVE_BYTES = 256 };

// A piece of a background copy. Bytes past `valid_bytes` are written as zeros.
typedef struct Move {
    Place to, from;
    const Inst *inst;
    uint32_t time;
    uint16_t bytes, valid_bytes;
    uint8_t reduce, type; // an AtomicOp, and the type that it works on
} Move;

typedef VEC(Move) MoveList;

// Work that one commit closed: the lanes that ran the commit, and those whose work no wait has covered yet.
typedef struct Group {
    LaneMask committed, busy;
    uint32_t time;
} Group;

// Work is issued at `time`. A commit closes a group and advances the time; a wait advances `done`.
typedef struct Queue {
    uint32_t time, done;
    uint32_t signalled; // NVIDIA: copies up to this time announce their end on an mbarrier
    uint32_t tracked;   // AMD: the time of the last load to LDS that LLVM waits for by itself
    LaneMask busy;      // the lanes with work in no group yet
    VEC(Group) groups;
    MoveList moves;
} Queue;

// Lanes that are at the same instruction.
typedef struct Path {
    int pc;
    LaneMask lanes;
    bool gathering; // waits for other lanes to come here
    bool gave_way;  // waited in vain, so the warp's other paths go first
} Path;

// A register that background work uses until its queue is done up to `time`.
typedef struct Flight {
    uint32_t time;
    uint32_t written_at_fence; // 1 + the warp's `register_fences` when the warp itself last wrote it
    uint8_t queue;
    bool read_only; // the work only reads it
    const Inst *inst;
} Flight;

// A synchronization that advanced a warp's own time, and the lanes that took part.
typedef struct Tick {
    LaneMask lanes;
    bool is_proxy_fence; // which hands nothing on, unlike the others
} Tick;

struct Warp {
    Launch *launch;
    Block *block;
    int index, lanes;
    LaneMask live;
    Path paths[MAX_LANES];
    int path_count, path; // the one that runs
    const Inst *inst;     // what it runs, or last ran
    LaneMask active;      // the lanes that run it

    uint32_t *values;    // [slot][lane]
    uint32_t *undefined; // the same shape: which bits hold garbage. Use emu_undefined.
    LaneMask *defined;   // [slot]: the lanes with no such bit
    const Inst **blame;  // [slot]: the read that the garbage came from; NULL if never written
    Flight *flights;     // [slot]
    uint32_t register_fences;
    int registers;
    Region local;

    const uint64_t *watch; // asleep while this holds `watched`
    uint64_t watched;
    const char *waits_for;
    bool may_time_out, yields;
    uint64_t polls[RECENT_POLLS];
    int last_poll;
    int sloth;              // it takes one turn in 2^sloth
    uint64_t cluster_phase; // of the cluster barrier: 1 + the phase that it arrived in and has not awaited
    LaneMask after_prior;   // the lanes that know the launch before to be over

    int agent;                 // within the cluster
    Queue queues[QUEUE_COUNT]; // queues[QUEUE_NONE].time is the warp's own
    Tick ticks[RECENT_TICKS];  // what ended each of its own last times
    Clock clock;
    Release *fence;            // its last release fence
    Release *wider_fence;      // the last one before that of a wider scope
    LaneMask fence_lanes;      // the lanes that have run any
    Releases observed;         // what an acquire fence would acquire
    uint64_t observed_version; // of the location that it read last
};

typedef struct NamedBarrier {
    uint64_t phase, warps, sleepers;
    int expected_warps, true_count, thread_count;
    Clock clock;
} NamedBarrier;

struct Block {
    Cluster *cluster;
    int rank, unit;
    uint32_t id[3];
    Warp *warps;
    int live_warps;
    Region shared;
    NamedBarrier barriers[NAMED_BARRIERS];
    uint64_t free_registers; // of each lane, summed over warps
    Stamp *visitors;         // [agent]: other blocks' last accesses to this one
    Clock exited;            // what its finished warps knew
    void *vendor;            // for the vendor's handlers; kept when the next block takes this one's place
};

// One of the grid's clusters, and the time at which it took its place.
typedef struct Tenant {
    uint32_t birth;
    uint64_t index;
} Tenant;

// A place for one resident cluster. Those that take it in turn have the same agents at later times.
struct Cluster {
    Launch *launch;
    uint64_t index;
    int first_agent, live_blocks, live_warps;
    uint32_t birth, latest;
    VEC(Tenant) tenants;
    Block *blocks;
    uint64_t phase; // of its barrier
    int arrived_warps;
    Clock arriving, released;
    VEC(Stamp) prior_waits; // for the launch before
};

// Something that happens some time after it was asked for, in order with the others of its `chain`.
typedef struct Event {
    void (*happen)(Launch *launch, struct Event *event);
    const void *chain;
    uint64_t round;
    Warp *warp;
    const Inst *inst;
    void *object;
    int64_t amount;
    QueueKind queue;
    uint32_t time;
    MoveList moves;
    struct Event *next;
} Event;

typedef struct Stats {
    uint64_t instructions, matrix_flops, global_bytes, global_sectors, shared_wavefronts, shared_conflicts;
} Stats;

// Rules that other compilers' code may break. They bind under strict checks, unless HEDDLE_EMU_WAIVE
// names them. launch.c has their names, in this order.
typedef enum {
    RULE_OWN_FENCE = 1 << 0,      // a proxy fence covers only its own warp's accesses
    RULE_EVERY_FENCE = 1 << 1,    // even cp.async, a new mbarrier and a tensor map's source need one
    RULE_OWN_WAIT = 1 << 2,       // a warp's wait for products does not speak for its warpgroup
    RULE_OWN_RELEASE = 1 << 3,    // a lane's release does not speak for its warp
    RULE_INVALIDATE = 1 << 4,     // an idle mbarrier is invalidated before its memory is reused
    RULE_TENSOR_FENCES = 1 << 5,  // see ../ptx/tensor_memory.h
    RULE_OPERANDS = 1 << 6,       // a parity is 0 or 1, and an address is in the space that is named
    RULE_ALIGNED = 1 << 7,        // warps that wait at an aligned barrier do so at one instruction
    RULE_HASHED_FORMATS = 1 << 8, // see ../amdgpu/print.c
    RULE_CHAIN = 1 << 9, // the launches before and after may overlap this one: see ../ptx/dependent.c
} Rule;

struct Launch {
    Arena arena;
    const Kernel *kernel;
    const Gpu *gpu;
    LaunchShape shape;
    bool checks;    // unless HEDDLE_EMU_CHECKS is off
    bool counts;    // whether `stats` are wanted
    unsigned rules; // the Rules that bind
    FILE *forms;    // HEDDLE_EMU_FORMS, if set
    Map noted_forms;
    Region params;
    Region *last_region;

    int block_threads, block_warps, cluster_blocks, cluster_count;
    int most_clusters; // if not 0, no more are resident
    uint64_t next_cluster, total_clusters, finished_blocks;
    bool has_waited; // some thread has, for the launch before
    Cluster *clusters;
    VEC(Warp *) warps;
    Event *events, *free_events;
    uint64_t random, round;
    int64_t starved;   // HEDDLE_EMU_STARVE: an index of `warps`, or -1
    uint64_t progress; // advances whenever something changes that a spinning warp could see

    int queue_agent[QUEUE_COUNT]; // counted from the warp's
    const Warp **lane_owners;     // [agent]: the warp, if its lanes speak only for themselves
    int warp_agents, block_agents, cluster_agents, agents;
    int plane[PLANE_COUNT], plane_count;
    Release *free_releases;
    Map releases; // from a location to its Releases
    uint64_t signals;
    Forest *forest;
    struct Shadow *shadow;

    Operands operands;
    uint32_t (*staging)[MAX_LANES]; // [4 * MAX_OPERANDS]
    Stats stats;
    jmp_buf abort;
    Status status;
};

// ---- Registers (execute.c)

static inline uint32_t *emu_slot(const Warp *warp, Slot slot) {
    return warp->values + (size_t)slot * (size_t)warp->lanes;
}
static inline uint32_t emu_input(const Warp *warp, const Inst *inst, int input, int lane) {
    return emu_slot(warp, inst->in[input])[lane];
}
static inline uint64_t emu_input64(const Warp *warp, const Inst *inst, int input, int lane) {
    return emu_input(warp, inst, input, lane) | (uint64_t)emu_input(warp, inst, input + 1, lane) << 32;
}
// The address in the first inputs, with the offset.
static inline uint64_t emu_address(const Warp *warp, const Inst *inst, int lane) {
    if (inst->flags & INST_WIDE_ADDRESS) return emu_input64(warp, inst, 0, lane) + (uint64_t)inst->offset;
    return (uint32_t)(emu_input(warp, inst, 0, lane) + (uint64_t)inst->offset);
}
static inline int emu_address_slots(const Inst *inst) {
    return inst->flags & INST_WIDE_ADDRESS ? 2 : 1;
}

LaneMask emu_nonzero_lanes(const uint32_t *values, int lanes);
// Each lane's uninitialized bits, or NULL if `lanes` have none.
const uint32_t *emu_undefined(Warp *warp, Slot slot, LaneMask lanes);
// `undefined` may be NULL. Otherwise the garbage is blamed on the running instruction.
void emu_write(Warp *warp, Slot slot, LaneMask lanes, const uint32_t *values, const uint32_t *undefined);
void emu_write_uniform(Warp *warp, Slot slot, LaneMask lanes, uint32_t value);
// Faults unless those `bits` are initialized. `use` completes "uninitialized data reaches ...".
void emu_need_defined(Warp *warp, Slot slot, LaneMask lanes, uint32_t bits, const char *use);
uint32_t emu_uniform_input(Warp *warp, const Inst *inst, int input, LaneMask lanes); // faults if they differ
void emu_put_in_flight(Warp *warp, Slot slot, QueueKind queue, bool read_only);
void emu_check_landed(Warp *warp, Slot slot, bool writing);

// ---- Control (execute.c, launch.c, barrier.c)

void emu_run_warp(Warp *warp, int budget); // of instructions
// The warp sleeps after this instruction until *watch changes or, if it may time out, all others sleep too.
void emu_sleep(Warp *warp, const uint64_t *watch, const char *waits_for, bool may_time_out);
// Notes a look at a location that another warp may change. A warp that keeps looking sleeps.
void emu_poll(Warp *warp, uint64_t address);
uint32_t emu_random(Launch *launch, uint32_t bound);
Event *emu_later(Warp *warp, const void *chain, void (*happen)(Launch *, Event *));
void emu_run_events(Launch *launch, const Cluster *finished); // those that are due, or all of that cluster's
void emu_barriers_after_exit(Warp *warp);

// ---- The lives of clusters, blocks and warps (blocks.c)

void emu_build_clusters(Launch *launch);  // as many as can be resident; none has started
void emu_start_cluster(Cluster *cluster); // the grid's next one takes this place
void emu_warp_finished(Warp *warp);
void emu_free_clusters(Launch *launch);

// ---- Faults (fault.c). A report goes to standard error, and the launch ends.

// Opens a report on the warp's running instruction; `lane` may be -1.
void emu_report(const Warp *warp, int lane, Status kind, const char *format, ...) PRINTF_LIKE(4, 5);
void emu_report_stamp(const Launch *launch, const char *role, Stamp stamp);
void emu_report_inst(const char *role, const Inst *inst);
_Noreturn void emu_abort(Launch *launch);
_Noreturn void emu_deadlock(Launch *launch);
#define EMU_FAULT(warp, ...) (emu_report(warp, __VA_ARGS__), emu_abort((warp)->launch))
const char *emu_describe(Launch *launch, Place place); // in global or shared memory
// Lists the running instruction in HEDDLE_EMU_FORMS, once, followed by details such as " swizzle=128". The
// core does so for an instruction with INST_LISTED.
void emu_note_form(Warp *warp, const char *format, ...) PRINTF_LIKE(2, 3);

// ---- Memory (access.c, shadow.c)

// Faults unless `bytes` at the address exist and it is a multiple of `alignment`.
Place emu_resolve(Warp *warp, int lane, Space space, uint64_t address, uint64_t bytes, uint64_t alignment);
static inline uint8_t *place_data(Place place) {
    return place.region->data + place.offset;
}
static inline Place place_plus(Place place, uint64_t bytes) {
    return (Place){place.region, place.offset + bytes};
}
// Copy between memory and words, with the uninitialized bits. Reading returns whether there are any, and
// fills `undefined` only then; writing takes NULL for none. Neither checks for races.
bool emu_read_bytes(Place place, void *data, void *undefined, size_t bytes);
void emu_write_bytes(Launch *launch, Place place, const void *data, const void *undefined, size_t bytes);
// Checks and records a write too.
void emu_store_bytes(Warp *warp, Stamp stamp, Place place, const void *data, const void *undefined,
                     size_t bytes);
uint64_t emu_combine(AtomicOp op, ValueType type, bool flush, uint64_t old, uint64_t value);

Stamp emu_stamp(const Warp *warp, QueueKind queue, uint16_t site, int lane);
// Checks an access that the warp's lane `stamp.lane` makes or issues now, and records it as `stamp`.
void emu_touch(Warp *warp, Stamp stamp, Place place, uint64_t bytes);
void emu_visit(Warp *warp, Stamp stamp, Block *block); // the part of that which concerns another block's life
// In a dependent launch, faults unless the lane knows the launch before to be over. `what` is "a read" or
// such.
void emu_need_prior_over(Warp *warp, int lane, const char *what);
Stamp emu_last_write(Place place);
// Whether the same instruction has just written there, from another thread of this block.
bool emu_repeats_write(const Warp *warp, Stamp stamp, Place place);
void emu_forget(Launch *launch, Place place, uint64_t bytes); // as if never accessed
void emu_drop_shadow(Launch *launch, Region *region);
void emu_end_shadows(Launch *launch);

// ---- Statistics (stats.c)

// Counts one warp-wide access, of `bytes` at each active lane's place. `banking` is as in an Inst.
void emu_count_access(Launch *launch, const Place *places, LaneMask active, int bytes,
                      const Banking *banking);
void emu_count_run(Launch *launch, uint64_t address, uint64_t bytes); // of global memory, by a bulk copy
void emu_append_stats(const Launch *launch, const char *path);

// ---- Clocks (clock.c). With checks off, every clock stays empty.

// The stamp's agent, counted from the cluster's first.
static inline int agent_in_cluster(const Cluster *cluster, Stamp stamp) {
    return (int)stamp.agent - cluster->first_agent;
}
// Whether the stamp is from the cluster that now has this place.
static inline bool is_from_cluster(const Cluster *cluster, Stamp stamp) {
    int agent = agent_in_cluster(cluster, stamp);
    return agent >= 0 && agent < cluster->launch->cluster_agents && stamp.time >= cluster->birth;
}

uint64_t emu_cluster_of(const Launch *launch, Stamp stamp); // its index in the grid

uint32_t emu_tick(Warp *warp, uint32_t *time); // advances an agent's time, and returns the old one
bool emu_knows(const Warp *warp, int lane, Stamp stamp, Plane plane);
// The same for an access to memory. It minds RULE_OWN_RELEASE.
bool emu_knows_access(const Warp *warp, int lane, Stamp stamp, Plane plane);
void clock_clear(const Launch *launch, Clock *clock);
void clock_join(Launch *launch, Clock *into, const Clock *from);
void clock_join_unpublished(Launch *launch, Clock *into, const Clock *from);    // all but PLANE_VISIBLE
void clock_learn(Launch *launch, Clock *clock, int agent, uint32_t time);       // ordered and visible
void clock_learn_order(Launch *launch, Clock *clock, int agent, uint32_t time); // if it need not be visible
void clock_clear_far(const Launch *launch, Far *far);
void clock_join_far(Launch *launch, Far *into, const Far *from);
// Between a clock of this cluster, and knowledge that any cluster can use.
void clock_export(const Cluster *cluster, Far *into, Clock *from);
void clock_import(const Cluster *cluster, Clock *into, const Far *from);
// Adds all that the warp knows to a clock of its cluster. If not `visible`, its writes stay unpublished.
void emu_publish(Warp *warp, Clock *into, bool visible);
void emu_converge(Warp *warp); // its lanes learn of each other's accesses
void emu_proxy_fence(Warp *warp, Plane plane);

// ---- Synchronization through a location in memory, by strong accesses and fences (release.c)

void emu_publish_fenced(Warp *warp, LaneMask lanes, Clock *into); // only what its last release fence covered
Release *emu_release(Warp *warp, Scope scope);                    // the caller owns one reference
void emu_drop_release(Launch *launch, Release *release);
void emu_signal(Launch *launch, Place place, Release *release, bool continues); // `release` may be NULL
void emu_observe(Warp *warp, Place place);
void emu_observe_clock(Warp *warp, const Clock *clock); // of its own cluster, as by a relaxed wait
void emu_acquire(Warp *warp, Scope scope);
void emu_reset_knowledge(Warp *warp); // its clock, its fences and what it has observed

// ---- Background work (queue.c)

// Checks both sides of a copy and appends it to `moves`. It has no source if `valid_bytes` is 0.
void emu_plan_move(Warp *warp, MoveList *moves, Move move, Stamp read, Stamp write);
void emu_land_moves(Warp *warp, MoveList *moves, uint32_t up_to_time);
void emu_commit(Warp *warp, QueueKind queue, LaneMask lanes); // with no lanes, only starts a new time
void emu_wait(Warp *warp, QueueKind queue, LaneMask lanes, int pending_groups);

#endif
