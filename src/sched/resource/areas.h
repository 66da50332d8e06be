// Shared memory across the grids of a kernel. A grid's rings lie at the bottom, where the next grid's take
// their place slot by slot. All else can be raised out of that one's way, and the mbarriers go to the top.
#ifndef HEDDLE_SCHED_AREAS_H
#define HEDDLE_SCHED_AREAS_H

#include "heddle/sched.h"

enum { MBARRIER_BYTES = 8, WIDEST_ALIGNMENT = 1024 };

// The most that a block may have instead of these bytes, with as many blocks on an SM.
int64_t room_beside_others(const Target *target, int64_t bytes);

typedef struct Extent {
    int start, end;
} Extent;

// The bytes that a grid uses for anything but its mbarriers and these channels. If there are none, both ends
// are the target's size of shared memory.
Extent extent_without(const Scheduler *s, const Op *grid, const Ops *channels);
void raise_areas(const Op *grid, int from, int bytes); // those that start at `from` or above

int mbarrier_bytes(const Op *grid);
void move_mbarriers(const Op *grid, int offset);

#endif
