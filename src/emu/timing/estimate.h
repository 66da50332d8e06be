// What the clock concludes of one dispatch.
#ifndef HEDDLE_EMU_ESTIMATE_H
#define HEDDLE_EMU_ESTIMATE_H

#include "replay.h"

typedef struct Estimate {
    const Survey *survey;
    Outcome outcome;
    double cycles, clock_hz;
    double matrix_floor_seconds, memory_floor_seconds;
    double asked_bytes, sectors, memory_bytes;
    double loads[LOAD_COUNT]; // over the whole GPU and the whole time
    double bytes_in_flight;
    int registers;
    const char *limit;
} Estimate;

extern const char *const load_names[LOAD_COUNT];

static inline double seconds_of(const Estimate *estimate) {
    return estimate->survey->graph->figures->launch_ns * 1e-9 + estimate->cycles / estimate->clock_hz;
}

void append_estimate(Arena *arena, const Estimate *estimate, const char *path); // report.c

#endif
