// The scheduler: passes that turn a sequential kernel into roles, channels and barriers. src/cli/pipeline.c
// holds their order, and docs/schedules.md shows what they make.
//
// Take `for k { acc += A[m, k] @ B[k, n]; }`. First each load becomes a trip through a channel, in place:
//
//     for k { s = acquire ring; copy A, B into s; commit ring; t = wait ring; issue t; finish; release ring }
//
// That is still one sequential program, and it never blocks. A schedule only deals its ops out. The static
// one leaves them where they are, the temporal one moves the first three some trips earlier, and the spatial
// one gives them to a role of their own. Since every role follows a part of one order that does not block,
// the roles cannot deadlock.
#ifndef HEDDLE_SCHED_H
#define HEDDLE_SCHED_H

#include "heddle/target.h"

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

// ---- Before scheduling

// A width for each `tiles(r)` of a kernel that was elaborated with probe widths.
const int *choose_widths(Kernel *probe, const Target *target);

// Removes what has no bearing on a schedule: each `await`, and each `async` outside a grid.
void drop_awaits(Kernel *kernel);

// Marks the tensors that a fast entry would move in vectors or by TMA. Returns whether there are any.
bool assume_alignment(Kernel *kernel);
// Has the general entry move the same tensors in vectors, for a target whose vectors need no alignment.
void loosen_tensors(Kernel *general, const Kernel *fast);

// ---- The passes, in order. Each says in its file what it needs and leaves.

void cut_strips(Scheduler *s, Op *grid);
void resolve_futures(Scheduler *s, Op *grid);
void choose_schedule(Scheduler *s, Op *grid);
void split_products(Scheduler *s, Op *grid);
void halve_rows(Scheduler *s, Op *grid);
void make_channels(Scheduler *s, Op *grid);
void open_launch(Scheduler *s);
void distribute_grid(Scheduler *s, Op *grid);
void invert_loops(Scheduler *s, Op *grid);
void place_accumulators(Scheduler *s, Op *grid);
void pair_blocks(Scheduler *s, Op *grid);
void cut_epilogues(Scheduler *s, Op *grid);
void overlap_products(Scheduler *s, Op *grid);
void make_phases(Scheduler *s, Op *grid);
void prefetch_loops(Scheduler *s, Op *grid);
void make_roles(Scheduler *s, Op *grid);
void assign_layouts(Scheduler *s, Op *grid);
void hoist_loads(Scheduler *s, Op *grid);
void lower_channels(Scheduler *s, Op *grid);
void order_accesses(Scheduler *s, Op *grid);
void overlap_stores(Scheduler *s, Op *grid);
void take_turns(Scheduler *s, Op *grid);
void allocate_memory(Scheduler *s, Op *grid);
void order_grids(Scheduler *s);
void size_launch(Scheduler *s);
void deal_registers(Scheduler *s);
void assume_short_offsets(Scheduler *s);
void peel_masks(Scheduler *s, Op *grid);

#endif
