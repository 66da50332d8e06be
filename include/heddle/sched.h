// The scheduler: passes that turn a sequential kernel into roles, channels and barriers. src/driver/passes.c
// holds their order, and docs/schedules.md shows what they make.
//
// Take `for k { acc += A[m, k] @ B[k, n]; }`. First each load becomes a trip through a channel, in place:
//
//     for k { s = acquire ring; copy A, B into s; commit ring; t = wait ring; issue t; finish; release ring }
//
// That is still one sequential program, and it never blocks. A schedule only distributes its ops. The static
// one leaves them where they are, the temporal one moves the first three some trips earlier, and the spatial
// one gives them to a role of their own. Since every role follows a part of one order that does not block,
// the roles cannot deadlock.
#ifndef HEDDLE_SCHED_H
#define HEDDLE_SCHED_H

#include "heddle/tile.h"

// ---- Before scheduling

// One way to tile a kernel that leaves widths to the compiler.
typedef struct Tiling {
    const int *widths; // for each `tiles(r)`
    Value *cycles;     // the time of a launch, as an f64 of the probe that the launcher can compute; or NULL
    Value *row_tiles;  // likewise, how many tiles cover the first product's rows; or NULL
    const int64_t *sizes; // by parameter: those of a likely launch; or NULL
    // If the sum is cut into parts: the widths of the grid that adds them, and how many they are.
    int *narrow_widths;
    Value *parts;
    int likely_parts;
} Tiling;

enum { MAX_TILINGS = 6 };
typedef VEC(Tiling) Tilings;

// For a kernel that was elaborated with probe widths. The first tiling suits any launch. `sum` receives the
// sum that the others may cut.
Tilings choose_tilings(Kernel *probe, const Target *target, LongSum *sum);

const int *legal_widths(const Kernel *probe, const int *wanted); // the nearest that keep its rules

// Removes what has no bearing on a schedule: each `await`, and each `async` outside a grid.
// With `tasks_too`, every `async` goes.
void drop_awaits(Kernel *kernel, bool tasks_too);

// Turns each atomic addition whose result is unused into a store that {adds}.
void store_additions(Kernel *kernel);

// Marks the tensors that a fast entry would move in vectors or by TMA. Returns whether there are any.
bool assume_alignment(Kernel *kernel, const Target *target);
// Has the general entry move the same tensors in vectors, for a target whose vectors need no alignment.
void loosen_tensors(Kernel *general, const Kernel *fast);

// The choices that hints make for all the grids of a kernel. Reports hints that disagree.
Placement shared_hints(const Kernel *kernel, const Target *target);

// The number of warps that the search starts from. `dots` are the grid's products, with their units chosen.
int usual_warps(Scheduler *s, const Op *grid, const Ops *dots);

// ---- The passes, in order. Each says in its file what it needs and leaves.

void read_hints(Scheduler *s, Op *grid);
void resolve_futures(Scheduler *s, Op *grid);
void hoist_reductions(Scheduler *s, Op *grid);
void choose_units(Scheduler *s, Op *grid);
void make_channels(Scheduler *s, Op *grid);
void open_launch(Scheduler *s);
void distribute_grid(Scheduler *s, Op *grid);
void invert_loops(Scheduler *s, Op *grid);
void place_accumulators(Scheduler *s, Op *grid);
void pair_blocks(Scheduler *s, Op *grid);
void cut_epilogues(Scheduler *s, Op *grid);
void mark_disjoint_stores(Scheduler *s, Op *grid);
void order_products(Scheduler *s, Op *grid);
void plan_temporal_loops(Scheduler *s, Op *grid);
void prefetch_small_loads(Scheduler *s, Op *grid);
void expand_loops(Scheduler *s, Op *grid);
void count_pending_products(Scheduler *s, Op *grid);
void peel_masks(Scheduler *s, Op *grid);
void make_roles(Scheduler *s, Op *grid);
void assign_layouts(Scheduler *s, Op *grid);
void hoist_loads(Scheduler *s, Op *grid);
void lower_channels(Scheduler *s, Op *grid);
void order_accesses(Scheduler *s, Op *grid);
void overlap_stores(Scheduler *s, Op *grid);
void make_tables(Scheduler *s, Op *grid);
void alternate_warpgroups(Scheduler *s, Op *grid);
void allocate_memory(Scheduler *s, Op *grid);
void order_grids(Scheduler *s);
void size_launch(Scheduler *s);
void give_head_starts(Scheduler *s);
void assign_registers(Scheduler *s);
void assume_short_offsets(Scheduler *s);

#endif
