// What every pass of the scheduler is given.
#ifndef HEDDLE_PASS_H
#define HEDDLE_PASS_H

#include "heddle/rewrite.h"
#include "heddle/target.h"

enum {
    WARPGROUP = 4, // warps; registers move between such groups
    TASK_WARPS = WARPGROUP,
    MAX_TASKS = 2,     // in a grid
    MAX_CONSUMERS = 2, // each with its own rows of the tiles
    MAX_ISSUERS = 2,   // roles that only start products in tensor memory
};

enum { LEAST_SWIZZLE = 32, WIDEST_SWIZZLE = 128, SWIZZLE_ROWS = 8 }; // bytes, and the rows of one pattern

// What the rings leave of shared memory to everything else: under the spatial schedule, and at the least.
enum { SPATIAL_EPILOGUE_BYTES = 17 * 1024, RESERVED_BYTES = 2048 };

// What is saved in tensor memory: left operands go through shared memory instead, and then also each
// accumulator stays no longer than it must.
typedef enum { THRIFT_NONE, THRIFT_OPERANDS, THRIFT_SUMS } Thrift;

// What earlier attempts have ruled out for one grid. Zeroed, nothing is.
typedef struct Limits {
    Schedule schedule; // the highest left
    int stages;
    bool no_tasks;
    bool one_slot;            // a temporal loop has room for no more than one trip's tiles
    bool plain_stores;        // none goes by TMA
    bool frugal;              // operands enter shared memory only as their product starts
    const char *one_consumer; // why the halves of its rows cannot have one each, or NULL
    Thrift thrift;
    int too_many_columns; // if not 0, an accumulator that needs as many stays in registers
    const char *why;      // the grid stepped down
    const char *rejected; // what the schedule checker found, if it was the cause
    // The hints, which the attempt overwrites with its choices.
    Schedule hinted_schedule;
    int hinted_stages;
} Limits;

typedef struct Scheduler {
    Kernel *kernel;
    const Target *target;
    Schedule requested;
    int grid_count;
    int block_warps;  // that every grid must have, or 0
    bool multiplies;  // some grid holds a product
    FactTable *facts; // fresh for each pass
    Limits *limits;   // of the grid at hand
    int most_blocks;  // that the workspace has room for, or 0
    bool restart;     // a grid has stepped down, so the attempt is void
} Scheduler;

// Rules out the current grid's schedule, and asks for another attempt. False if there is none below it.
bool step_down(Scheduler *s, const Op *grid, const char *why);

static inline Arena *scratch(const Scheduler *s) {
    return &s->kernel->cx->scratch;
}

// Sets of ops or values.
static inline bool set_has(const Map *set, const void *member) {
    return map_get_pointer(set, member) != NULL;
}
bool set_add(Scheduler *s, Map *set, const void *member); // whether it is new

int warps_at(const Op *op); // of the role or task that runs it, once the grid's are chosen

#endif
