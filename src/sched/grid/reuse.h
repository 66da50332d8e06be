// What the iterations of a grid are likely to find in L2.
#ifndef HEDDLE_SCHED_REUSE_H
#define HEDDLE_SCHED_REUSE_H

#include "heddle/sched.h"

// Sets each access's {sharers}, and {once} on the copies that stream a tensor.
void count_sharers(Scheduler *s, const Op *grid, const Ops *ranges);

#endif
