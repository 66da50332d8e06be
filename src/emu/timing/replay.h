// Plays a survey's record through a model of its units. Each quarter issues for its warps one instruction at
// a time, greedily and then oldest first. All that they share is a *server*, which takes requests in order.
// The units that are not replayed appear as a *crowd*: a request to L2 or memory takes as long as it would if
// each of them made one too.
#ifndef HEDDLE_EMU_REPLAY_H
#define HEDDLE_EMU_REPLAY_H

#include "survey.h"

// Why a warp does not issue.
typedef enum {
    REASON_DEPENDENCE, // on arithmetic, or a branch
    REASON_PIPE,       // which other instructions hold, or the issue slot
    REASON_MATRIX,
    REASON_SHARED, // or tensor memory
    REASON_MEMORY,
    REASON_STORES,
    REASON_BARRIER,
    REASON_FENCE,
    REASON_SPILLS,
    REASON_COUNT,
} Reason;

typedef enum {
    LOAD_MATRIX,
    LOAD_ISSUE,
    LOAD_FLOAT,
    LOAD_INTEGER,
    LOAD_SPECIAL,
    LOAD_SHARED,
    LOAD_COPY, // the busiest of a unit's ways to and from L2
    LOAD_L2,
    LOAD_MEMORY,
    LOAD_ATOMIC,
    LOAD_COUNT,
} Load;

extern const char *const reason_names[REASON_COUNT];

typedef struct Timeline Timeline;

typedef struct Outcome {
    double cycles;
    double weight;                 // of the visits that were replayed in them
    double busy[LOAD_COUNT];       // cycles of a whole unit, summed over the units; up to LOAD_COPY
    double warp_cycles;            // summed over the warps' lives
    double (*waits)[REASON_COUNT]; // [pc]
    double byte_cycles;            // bytes on their way from global memory, times how long
    bool is_stuck;
} Outcome;

// It stops early once it has replayed `most_weight`. `timeline` may be NULL.
Outcome replay(Arena *arena, const Survey *survey, double clock_hz, double most_weight, Timeline *timeline);

// ---- timeline.c, which writes what Perfetto opens

typedef enum { TRACK_MATRIX = -2, TRACK_COPIES = -1 } Track; // otherwise a warp's place on its unit

Timeline *open_timeline(Arena *arena, const char *path, const Kernel *kernel,
                        double clock_hz); // NULL on failure
void add_span(Timeline *timeline, int unit, int track, const char *name, const Inst *inst, double begin,
              double end);
bool close_timeline(Timeline *timeline); // whether all was written

#endif
