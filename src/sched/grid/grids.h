// What the files that order a kernel's grids share. docs/schedules.md shows what they make.
//
//     dependences.c  which accesses of different grids may meet
//     grids.c        where blocks arrive, and where roles wait for them
//     counters.c     waits for just some iterations of a grid
//     ahead.c        a second producer, so that the first need not wait
//     early_loads.c  the same gain for a grid with no producer
//     head_starts.c  a producer that starts before the grid ahead of it has ended
#ifndef HEDDLE_SCHED_GRIDS_H
#define HEDDLE_SCHED_GRIDS_H

#include "heddle/sched.h"

// ---- dependences.c

// The accesses in an op, or the op itself, that others may have to be ordered with. Prints and assertions in
// a grid count, since they report in the program's order.
Ops ordered_accesses(Scheduler *s, Op *op, const Map *written);
bool may_meet(Scheduler *s, const Op *a, const Op *b); // so that their order matters
bool are_independent(Scheduler *s, Op *grid, Op *other);
Op *outermost_loop(const Op *op); // around it, and outside any grid; or NULL

static inline bool is_by_tma(const Op *access) {
    return access->at.engine == ENGINE_TMA;
}

// What grids.c leaves between the grids.
static inline bool orders_grids(const Op *op) {
    return op->code == OP_GRID_ARRIVE || op->code == OP_GRID_WAIT || op->code == OP_PROXY_FENCE;
}

// ---- counters.c

enum {
    SHORT_ROUNDS = 2, // the iterations for each block up to which counting pays
    LONG_ROUNDS = 8,  // the same, if they hold a loop
};

typedef struct Activity Activity;
typedef struct Counting Counting;

// A grid, or an op outside the grids that loads what they write.
struct Activity {
    Op *op;
    int index;
    Ops accesses;
    VEC(struct Dependence) dependences;
    bool has_roles;            // its accesses all stand in roles, which can wait for themselves
    bool is_awaited;           // something depends on it
    bool owes_fence;           // TMA may meet what its threads touch
    bool overlaps_itself;      // a run waits only for some iterations of the one before
    VEC(Counting *) countings; // that have been built
};

// Some accesses of a role, or of a whole activity, may meet those of an activity that can run before it.
typedef struct Dependence {
    Activity *source;
    Op *scope;        // the role, or the activity's op
    const Op *access; // one of those
    bool crosses_proxies;
} Dependence;

Op *iteration_loop(const Op *role); // the one loop over its iterations, or NULL
// Works out how the iterations of `waiter` can wait for just the iterations of `source` that they meet.
// Returns NULL and the reason if they cannot.
Counting *plan_counting(Scheduler *s, Activity *source, Activity *waiter, const char **why);
// Builds the signals and the waits. Returns the condition under which a launch uses them.
Value *build_counting(Scheduler *s, Counting *counting);
static inline bool signals_iterations(const Op *role) {
    return role->code == OP_ROLE && !role->at.ahead;
}

// ---- ahead.c

bool fills_rings(const Op *op); // whether a producer that does nothing else may have the op
// Moves a producer's waits, and the copies in `late` that need them, to a warp of their own, if it can.
void split_producer(Scheduler *s, Op *producer, const Map *late);

// ---- early_loads.c

// Moves the waits of a grid's only role past the loads that need none. `late` holds the accesses that do.
void load_before_waiting(Scheduler *s, Op *role, const Map *late);

#endif
