// The report of `heddle explain`, and its pictures.
#ifndef HEDDLE_EXPLAIN_H
#define HEDDLE_EXPLAIN_H

#include "heddle/driver.h"
#include "heddle/plan.h"

typedef VEC(Timeline) Timelines;

// A kernel, scheduled for one target.
typedef struct Explained {
    Context *cx; // its remarks move into the report
    const Target *target;
    const Entries *entries;
    const Plan *plan;
    const char *name;
    bool assembled; // the assembler ran, so any spills are among the remarks
} Explained;

// Prints the report, and adds a timeline for each grid.
void explain_kernel(Text *out, const Explained *kernel, Timelines *timelines);
void decision_print(Text *out, const Decision *decision);
void order_print(Text *out, const Kernel *entry); // which grid waits for which
void timeline_print(Text *out, const Timeline *timeline);
void timelines_draw(Text *out, const Timelines *timelines); // as SVG

#endif
