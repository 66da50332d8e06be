// The pass runner, as the rest of the driver sees it.
#ifndef HEDDLE_DRIVER_PASSES_H
#define HEDDLE_DRIVER_PASSES_H

#include "heddle/driver.h"
#include "heddle/sched.h"

enum { MAX_PASSES = 48 };

typedef struct Run {
    Scheduler scheduler;
    const PipelineOptions *options;
    Attempt *attempts;    // for each grid of the kernel, in order
    bool is_trial;        // A trial skips the checker, and goes on if only shared memory runs out.
    int simplified_ops;   // the kernel's `op_count` when the simplifier last ran
    double *milliseconds; // by pass; or NULL
} Run;

// Returns whether every pass ran.
bool run_passes(Run *run);
bool prints_after(const PipelineOptions *options, const char *name);
void log_pass_times(const Run *run);
Scheduler scheduler_for(Kernel *kernel, const Target *target); // with what describes the whole kernel

// In placing.c. Searches for each grid's placement, and returns the choices to build each with.
Placement *place_grids(Kernel *kernel, const Target *target, const PipelineOptions *options,
                       Decisions *decisions);

#endif
