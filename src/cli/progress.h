// A line on the terminal that shows how far a long run has come.
#ifndef HEDDLE_CLI_PROGRESS_H
#define HEDDLE_CLI_PROGRESS_H

#include "heddle/reference.h"
#include "heddle/system.h"

typedef struct Meter {
    const char *label;
    double next_ms; // when to draw again
    bool drawn;
} Meter;

Progress meter_start(Meter *meter, const char *label); // shows nothing unless standard error is a terminal
void meter_stop(Meter *meter);

#endif
