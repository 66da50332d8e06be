// What placing.c and together.c share.
#ifndef HEDDLE_DRIVER_PLACING_H
#define HEDDLE_DRIVER_PLACING_H

#include "passes.h"

typedef struct Placer {
    Scheduler whole;
    Ops grids;
    Decision *decisions;
    int budget;        // of trials for each grid
    int most_resident; // the blocks that the grids together leave room for on an SM, or 0
} Placer;

static inline const Trial *chosen(const Placer *p, int grid) {
    return &p->decisions[grid].trials.items[p->decisions[grid].chosen];
}

// Replaces a grid's decision. The other arguments are those of a Search.
void decide(Placer *p, int grid, Placement fixed, int most_warps, int budget);
void decide_together(Placer *p, Placement fixed); // for two grids or more

#endif
