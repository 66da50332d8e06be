// Buffers in shared memory, and the copies that fill them.
#ifndef HEDDLE_SCHED_COPIES_H
#define HEDDLE_SCHED_COPIES_H

#include "heddle/sched.h"

enum { MAX_TMA_RANK = 5, MAX_SMALL_COPY_BYTES = 1024 }; // One warp makes a small copy.

enum { USUAL_SPATIAL_STAGES = 6 }; // the default's upper limit; the search may try more

// Adds a buffer to each of the channel's slots, for tiles of up to `type`, contiguous along `axis`.
Value *add_buffer(Scheduler *s, Op *channel, Type type, int axis, bool swizzled);
Value *add_spread_buffer(Scheduler *s, Op *channel, Type type, int axis);
Value *add_scale_buffer(Scheduler *s, Op *channel, Type type, int axis); // for a unit in tensor memory
// Moves a buffer to the end of another channel's slot.
void move_buffer(Op *buffer, Op *channel);

// Builds the copy that does a load's work. Only a producer may use TMA, and only a tensor that the grid does
// not write may be read in the background.
void build_copy(Scheduler *s, Builder *b, const Op *load, Value *view, Engine best);
Op *build_tma_copy(Builder *b, const Op *load, Value *view, Value *map);
// Why no box of TMA's can serve the load and its buffer, or NULL.
const char *tma_obstacle(const Op *load, const Op *buffer);
// The reverse of `build_copy`: replaces a copy by a load of its tile.
Value *load_instead(Kernel *kernel, Op *copy);
// The map for a tensor, box and swizzle, or NULL if the entry can take no more.
Value *tensor_map_for(Scheduler *s, Value *tensor, IntList box, int swizzle);
// Builds the run-time condition under which TMA can do the load or store; NULL if it always can.
Value *tma_condition(Scheduler *s, Builder *b, const Op *access);
// Cuts a TMA copy into a number of boxes that `parts` divides. False if it cannot.
bool divide_boxes(Scheduler *s, Op *copy, int parts);

// In runs.c. Copies a gather by TMA, if its rows come in runs; or else returns false.
bool copy_in_runs(Scheduler *s, Builder *b, const Op *gather, Value *view);

// In cluster.c. Lets `blocks` iterations along one of a grid's ranges share loads, and returns which; or -1.
int share_loads(Scheduler *s, Op *grid, const Ops *ranges, int blocks);

#endif
