// The passes that cut tiles. Each says in its file what it needs and leaves.
#ifndef HEDDLE_TILE_H
#define HEDDLE_TILE_H

#include "heddle/analysis.h"

// A kernel's only grid, whose iterations start with a loop that only sums products.
typedef struct LongSum {
    Op *grid, *loop, *ranges[MAX_RANK];
    int range_count;
    int axis_ranges[2]; // the range with a free width along each axis of the sum, or -1
} LongSum;

enum { LEAST_PART_TRIPS = 2 };

bool find_long_sum(Kernel *kernel, LongSum *sum);
bool match_sum_axes(LongSum *sum); // of a kernel that has probe widths; false if its sum cannot be cut
// Into how many parts that many tiles cut that many trips, to give work to `blocks`. All are i64.
Value *build_part_count(Builder *b, Value *tiles, Value *trips, int blocks);
// `narrow` is the same kernel with narrower tiles, and `probed` the sum of its probe.
void cut_sum(Kernel *kernel, Kernel *narrow, const LongSum *probed, int blocks, int likely_parts);

void unstack_batches(Kernel *kernel);
void apply_scales(Scheduler *s, Op *grid);
void cut_strips(Scheduler *s, Op *grid);
void orient_products(Scheduler *s, Op *grid);
void split_products(Scheduler *s, Op *grid);
void halve_rows(Scheduler *s, Op *grid);
void jam_iterations(Scheduler *s, Op *grid);

#endif
