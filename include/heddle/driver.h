// From a parsed program to entries that a backend can lower.
#ifndef HEDDLE_DRIVER_H
#define HEDDLE_DRIVER_H

#include "heddle/front.h"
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

typedef struct Entries {
    Kernel *items[2]; // NAME_fast and NAME_general, or NAME alone if one entry takes everything
    int count;
    Decisions decisions; // one for each grid of the first entry
} Entries;

bool pipeline_has_pass(const char *name);

// Elaborates a kernel, with widths that suit the target. NULL after errors.
Kernel *pipeline_elaborate(Context *cx, const Program *program, int kernel, const Target *target);

// Schedules and checks copies of an elaborated kernel. Returns false after reporting errors.
bool pipeline_schedule(const Kernel *kernel, const Target *target, const PipelineOptions *options,
                       Entries *out);

// Runs one pass on IR that was read from text.
bool pipeline_run_pass(Kernel *kernel, const Target *target, const PipelineOptions *options,
                       const char *name);

#endif
