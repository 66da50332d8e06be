// One pass of a survey: a slice of the kernel, running on the emulator with probes. See survey.h.
#ifndef HEDDLE_EMU_PASS_H
#define HEDDLE_EMU_PASS_H

#include "../core/machine.h"
#include "cache.h"
#include "survey.h"

enum { LINE_SAMPLE = 8 }; // The model of L2 follows one line in so many.

typedef enum { PASS_TRAFFIC, PASS_COUNT, PASS_RECORD } PassKind;

// The generic addresses between the lowest that an instruction touched and the highest.
typedef struct Hull {
    uint64_t begin, end;
} Hull;

static inline void widen_hull(Hull *hull, Hull part) {
    if (!hull->end || part.begin < hull->begin) hull->begin = part.begin;
    if (part.end > hull->end) hull->end = part.end;
}

// A load that steers has read where this store writes.
typedef struct Feed {
    int store, load;
    Space space;
} Feed;

// What the passes of a survey share.
typedef struct Surveyor {
    Arena *arena;
    Survey *survey;
    const Flow *flow;
    const LaunchShape *shape;
    const void *params;
    VEC(Feed) feeds;
    Map known_feeds;
    Hull *hulls;     // [pc]: of what it writes
    VEC(int) stores; // those that have one
    int hull_changes;
    double wasted;          // on passes that were outdated
    bool keeps_near_stores; // those to shared memory just before a read that steers
    bool *reads_shared;     // [pc]: whether it has been seen to steer by shared memory
} Surveyor;

// What a pass has seen of one instruction's global accesses.
typedef struct Usage {
    double bytes, sectors, first_sectors, l2_sectors, operations, wavefronts, conflicts;
    // The sectors of those lines that the model of the caches follows
    double sampled, missed[2], evicted[2], late[2];
    const Region *region;
    int64_t region_votes;
    bool writes;
} Usage;

// What a pass keeps for each resident warp.
typedef struct Tracker {
    Trace *trace;
    int *notes_at; // [block]: where the notes of the last visit start
    int visits_at_poll, notes_at_poll, poll_pc;
    uint64_t poll_address;
    Cache *l1;
    uint64_t salt; // tells apart the lines of a cluster that stands in for several
} Tracker;

// What global memory held before the pass.
typedef struct Saved {
    uint8_t *place, *data;
    size_t bytes;
} Saved;

// A location through which blocks signal each other.
typedef struct Flag {
    uint32_t number;
    int writes; // by recorded warps
} Flag;

typedef struct Slice {
    PassKind kind;
    Kernel kernel;
    uint8_t *needs; // [pc]
    bool *steers;   // [pc]: it runs, and moves its data
    bool makes_maps, watches_shared;
    bool communicates; // values that steer pass between blocks
} Slice;

typedef struct Pass {
    Launch launch; // first, so that a warp leads here
    Surveyor *surveyor;
    const KernelGraph *graph;
    PassKind kind;
    Slice own, lean;    // clusters that a record leaves out run the second, which only counts
    const Slice *slice; // of the cluster that is running
    bool is_outdated;   // the slice lacks a store that steers

    // The clusters to run, so many at a time. If they are NULL, the grid's come in order.
    const int64_t *clusters;
    int64_t cluster_count, started;
    int places;
    int64_t *running;  // [place]: an index of `clusters`, or -1
    int group, groups; // with `groups`, only the places of one group of units are recorded
    double budget, spent, record_budget;
    double turn_left; // the weight that the running warp may still visit
    bool is_ending;   // each warp only finishes its basic block, whose visit has been counted
    bool is_cut;      // a budget ended it

    double *visits, *recorded_visits; // [block]
    double *weights, *place_weights;  // [index], if wanted; [place], of the cluster there
    double recorded_nodes, flops, peak_flops, matrix_cycles;
    Usage *usages, ignored; // [pc]
    Tracker *trackers;
    int *peeks;      // [warp]: since it last waited
    Cache caches[2]; // L2, and any last level
    Cache *l1s;      // [recorded unit]
    Map footprints, flags, started_clusters, saved_places;
    VEC(Saved) saved;
    Footprint *footprint;      // the last one in use
    uint16_t *barrier_numbers; // [shared address / 8]
    uint16_t *writers;         // [resident block][halfword of shared memory]: a site
} Pass;

// One instruction under observation, as Inst.detail holds it.
typedef struct Subject {
    Inst inst; // with the slice's slots
    int pc;
    bool steers;
    int checked_changes; // the surveyor's `hull_changes` when `cleared` was found to meet no hull
    Hull cleared;
} Subject;

// ---- slice.c

// The new slice also runs the global stores that steer `other`, unless that is NULL.
Slice build_slice(Arena *arena, const Surveyor *surveyor, PassKind kind, const Slice *other);

// ---- probe.c. These are the effects that a slice adds.

Step visit_block(Warp *warp, const Inst *inst, LaneMask active); // `offset` is the block
Step observe_subject(Warp *warp, const Inst *inst, LaneMask active);
Step await_subject(Warp *warp, const Inst *inst, LaneMask active); // stands for the subject too

// ---- watch.c

void watch_store(Pass *pass, const Subject *store, Hull part);
void watch_load(Pass *pass, Subject *load, Hull part); // only one that steers
// `reads` is set only for an access that steers.
void watch_shared(Warp *warp, const Subject *subject, uint32_t address, int bytes, bool reads, bool writes);
void forget_writers(Pass *pass, int place); // as a cluster starts there

// ---- pass.c

void open_pass(Pass *pass, Surveyor *surveyor, PassKind kind); // then say which clusters it is to run
// Runs until the clusters or the budget end, or the slice turns out to be outdated.
Status run_pass(Pass *pass);
void save_memory(Pass *pass, uint64_t address, uint64_t bytes); // before the pass writes there

static inline Pass *pass_of(const Warp *warp) {
    return (Pass *)warp->launch;
}
static inline int place_of_warp(const Warp *warp) {
    return (int)(warp->block->cluster - warp->launch->clusters);
}
static inline int warp_number(const Warp *warp) {
    const Launch *launch = warp->launch;
    int block = place_of_warp(warp) * launch->cluster_blocks + warp->block->rank;
    return block * launch->block_warps + warp->index;
}
static inline Tracker *tracker_of(const Warp *warp) {
    return &pass_of(warp)->trackers[warp_number(warp)];
}

#endif
