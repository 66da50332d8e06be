// What widths.c, which picks the widths for large problems, tells tilings.c, which finds narrower ones.
#ifndef HEDDLE_SCHED_WIDTHS_H
#define HEDDLE_SCHED_WIDTHS_H

#include "heddle/sched.h"

enum { NARROWEST = 16, WIDEST = 256 }; // of a product's axis

// The number of the `tiles(r)` that has this probe width, or a negative one.
static inline int free_axis(int width) {
    return width - FIRST_PROBE_WIDTH;
}

// A probe's width, and a probe's number of elements, under these widths. A width that is still 0 counts as 1.
int64_t width_under(const int *widths, int width);
int64_t elements_under(const int *widths, Type type);
const MatrixUnit *unit_for(const Target *target, const Op *dot); // the best, or NULL

int *choose_widths(Kernel *probe, const Target *target);

#endif
