// A *trace* is what one role of a scheduled grid does in a likely launch, as a flat list of steps. trace.c
// makes traces, and replay.c plays those of a grid against each other.
#ifndef HEDDLE_ANALYSIS_TRACE_H
#define HEDDLE_ANALYSIS_TRACE_H

#include "heddle/costs.h"

typedef enum {
    STEP_RUN,     // ops that neither wait nor start anything in the background
    STEP_OP,      // one op that waits, or starts something in the background
    STEP_AWAIT,   // the first use of a load's result
    STEP_HALFWAY, // the midpoint of the traced trips, in a loop that has untraced ones
    STEP_REST,    // the untraced trips, which go at the pace measured since the midpoint
} StepKind;

typedef struct Step {
    StepKind kind;
    const Op *op;
    Cost cost;
    int trip;      // of the loop around it, or -1
    int load;      // the step that an await is for
    double repeat; // how many times longer the rest of a loop is
} Step;

typedef struct Trace {
    VEC(Step) steps;
    Cost total;        // of all trips, traced or not
    double useful;     // cycles of the best matrix unit, with no padding and no product done twice
    double iterations; // of the grid, counted in clusters
    double rounds;     // how many of a block's iterations the trace stands for
} Trace;

typedef struct TraceLimits {
    int trips, iterations;
    int clusters; // how many share the iterations, if blocks are persistent; or 0
} TraceLimits;

Trace trace_role(Kernel *kernel, const Target *target, Guesses *guesses, const Op *role, TraceLimits limits);

#endif
