// What the parts of `heddle explain` share: a timeline of one iteration of a grid.
#ifndef HEDDLE_CLI_EXPLAIN_H
#define HEDDLE_CLI_EXPLAIN_H

#include "heddle/target.h"

typedef enum { BAR_WAIT, BAR_COPY, BAR_PRODUCT, BAR_WORK, BAR_KINDS } BarKind;

// Times come from a rough model that is the same for every target. Only their order can be relied on.
typedef struct Bar {
    BarKind kind;
    int lane;
    double start, end;
    int trip; // of the loop around it, or -1
    const Op *op;
    const char *label;
} Bar;

// An mbarrier's phase, from its completion to the wait that it ends.
typedef struct Signal {
    int from, to; // lanes
    double time;
    bool frees; // a slot; or else it fills one
} Signal;

typedef struct Timeline {
    const char *title;
    VEC(const char *) lanes; // the roles, then the engines that work for them
    VEC(Bar) bars;
    VEC(Signal) signals;
    double end;
} Timeline;

typedef VEC(Timeline) Timelines;

// Plays a few trips of each loop of a scheduled grid, taking the first arm of each branch.
Timeline timeline_of(Arena *arena, const Kernel *entry, const Target *target, const Op *grid);
void timeline_print(Text *out, const Timeline *timeline);
void timelines_draw(Text *out, const Timelines *timelines); // as SVG

const char *access_name(const Kernel *kernel, const Op *access); // its tensor's
bool has_synchronizing_loop(const Op *loop);                     // inside it, at any depth

#endif
