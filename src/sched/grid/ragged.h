// Finds a ticket's trip in a range whose trips hold different numbers of tickets.
#ifndef HEDDLE_SCHED_RAGGED_H
#define HEDDLE_SCHED_RAGGED_H

#include "heddle/sched.h"

// The trips of the range that one warp counts at once, a lane for each.
typedef struct Group {
    Op *range;
    Value *first; // the first of the trips, as a u32
    Value *ends;  // for each, the tickets up to its end
} Group;

// Whether lanes can work out `counts`, which are those of the ranges inside `range`.
bool can_count_in_lanes(Scheduler *s, const Op *range, const Values *counts);

// Builds an empty loop with a trip for each group of the range.
Op *build_group_loop(Scheduler *s, Builder *b, const Op *range);

// In that loop, returns how many tickets the group holds, as an i64 that is exact below 2^31.
Value *count_group(Scheduler *s, Builder *b, Group *group, const Values *counts);

// Moves the range's body here, for the trip that holds the ticket. Returns the ticket within that trip.
Value *enter_trip(Builder *b, const Group *group, Value *ticket);

#endif
