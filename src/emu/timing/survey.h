// Finds out what a launch does, without computing its results. Each pass runs a *slice* of the kernel on the
// emulator: the instructions that steer, with a probe before each one whose operands matter to time.
//
//     pass      steering is       runs                              finds
//     traffic   global addresses  all resident blocks, in step      what the caches hold
//     count     branches          any number of blocks, one by one  the work of each, and so the busiest unit
//     record    every address     the blocks of that unit           what each of their warps does
//
// Each pass stops at a budget, and what it has seen by then stands for the rest. But where blocks
// communicate, one phase says nothing of the next, so the traffic pass has no budget, and is the count too.
#ifndef HEDDLE_EMU_SURVEY_H
#define HEDDLE_EMU_SURVEY_H

#include "graph.h"

typedef enum {
    NOTE_RAN = 1 << 0,   // some lane passed the guard
    NOTE_PEEKS = 1 << 1, // a look at an mbarrier that the warp does not wait for
    NOTE_STORES = 1 << 2,
    NOTE_REMOTE = 1 << 3, // an access to another block's shared memory
    NOTE_SHARES = 1 << 4, // a multicast's data for a further block
    NOTE_PAIR = 1 << 5,   // a product of two units
} NoteFlag;

// What one instruction did on one visit to its block.
typedef struct Note {
    // An mbarrier's number, with its block's rank above RANK_SHIFT; a block barrier's; or 1 + a flag's.
    uint32_t object;
    int32_t
        count; // arrivals, warps, a parity, columns, a product's cycles, rows, or the writes that a poll saw
    int32_t bytes;       // of a copy, a signal, or a product's operands
    uint32_t next;       // 1 + the index in `more` of the instruction's next note
    uint16_t sectors;    // that go to or come from L2
    uint16_t passes;     // through shared memory
    uint16_t operations; // that an atomic asks of L2
    uint8_t lookups;     // the cycles that it takes L1
    uint8_t flags;
    uint8_t rank; // of the block that a copy fills
} Note;

// A warp's basic blocks in turn. Each visit has as many notes as the block's schedule says.
typedef struct Trace {
    VEC(int) visits;
    VEC(Note) notes, more;
    bool is_whole;
} Trace;

// What an instruction asks of global memory, over the whole launch.
typedef struct Traffic {
    double bytes, sectors; // asked for
    double first_sectors;  // that nothing had read or written before, as the case may be
    double l2_sectors;     // that reach L2
    double last_sectors;   // that go on to the last level
    double memory_sectors; // and to memory
    double late[2];        // the shares that wait for more than L2, and for more than the last level
    double crowd;          // the whole GPU's traffic, for each byte of the recorded units'
    double operations;     // that atomics ask of L2
    const Region *region;  // where most of it goes
    bool writes;
    double lines; // over which they spread
} Traffic;

// In operations a cycle. One line takes one at a time.
static inline double atomic_rate(const Figures *figures, const Traffic *traffic) {
    return traffic->lines < figures->atomic_sectors ? traffic->lines : figures->atomic_sectors;
}

enum { ACTIVITY_STEPS = 64 };

typedef struct Survey {
    const KernelGraph *graph;
    int block_threads, block_warps, cluster_blocks;
    int64_t clusters;
    double l1_bytes; // that shared memory leaves
    int room;        // for blocks on a unit

    // The whole launch
    Traffic *traffic; // [pc]
    double instructions, nodes, total_weight, flops, peak_flops, matrix_cycles, unique_bytes;
    double shared_wavefronts, shared_conflicts;
    double write_cost; // of a byte written to memory, beside one read
    bool is_warm;      // all its data is in the cache
    bool is_sampled;
    double busy_units;               // the share that have work, over time
    double activity[ACTIVITY_STEPS]; // how that varies as the busiest unit gets on; 1 on average

    // The record: the clusters that so many groups of units run, in order. A group has a unit for each rank.
    int groups, places;     // each has room for `places` clusters
    VEC(Trace *) records;   // the warps of each cluster
    double recorded_weight; // of their visits
    double weight;          // that they would have if the budget had no end
    bool is_cut;            // which it had
    int barrier_count, flag_count;
} Survey;

// With `is_whole`, no budget binds and every cluster is recorded.
Status survey_launch(Arena *arena, Survey *survey, const LaunchShape *shape, const void *params,
                     bool is_whole);

#endif
