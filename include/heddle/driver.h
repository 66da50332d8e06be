// From a parsed program to entries that a backend can lower.
#ifndef HEDDLE_DRIVER_H
#define HEDDLE_DRIVER_H

#include "heddle/front.h"
#include "heddle/sched.h"
#include "heddle/search.h"

typedef struct PipelineOptions {
    Placement placement; // the choices that the command line makes for every grid
    bool no_search;      // every other choice takes its default
    bool aligned_only;
    bool verify;             // after every pass, and print and re-read the IR too
    const char *print_after; // a pass's name, or "all"
    bool time_passes;
    Text *log; // receives the IR dumps and the pass times
} PipelineOptions;

typedef VEC(Decision) Decisions;

// A kernel as elaborated, once for each of its tilings. The first suits any launch.
typedef struct Tiled {
    Kernel *items[MAX_TILINGS];
    Kernel *in_parts[MAX_TILINGS]; // what is scheduled in its place, if its sum is cut; or NULL
    int count;
} Tiled;

// NAME_fast, then NAME_fast2 and so on for the other tilings, and NAME_general; or NAME alone.
typedef struct Entries {
    Kernel *items[MAX_TILINGS + 1];
    Kernel *sources[MAX_TILINGS + 1];     // the elaborated kernel that each computes
    Decisions decisions[MAX_TILINGS + 1]; // one for each grid; none for the general entry
    int count;
} Entries;

bool pipeline_has_pass(const char *name);

// Elaborates a kernel, with widths that suit the target. Returns false after reporting errors.
bool pipeline_elaborate(Context *cx, const Program *program, int kernel, const Target *target, Tiled *out);

// Schedules and checks copies of the kernels. Returns false after reporting errors.
bool pipeline_schedule(const Tiled *tiled, const Target *target, const PipelineOptions *options,
                       Entries *out);

// Runs one pass on IR that was read from text.
bool pipeline_run_pass(Kernel *kernel, const Target *target, const PipelineOptions *options,
                       const char *name);

#endif
