// What the files that put tiles into shared memory share.
#ifndef HEDDLE_SCHED_CHANNELS_H
#define HEDDLE_SCHED_CHANNELS_H

#include "common.h"

enum { LEAST_SWIZZLE = 32, WIDEST_SWIZZLE = 128 }; // bytes
enum { MAX_SPATIAL_STAGES = 6, SPATIAL_EPILOGUE_BYTES = 17 * 1024 };

// Whether a product's rows are reduced or multiplied again, which is cheap only if a warp holds them whole.
bool needs_whole_rows(Scheduler *s, const Op *grid);
// Whether a product takes its first operand, which comes from `source`, from registers.
bool first_operand_stays(const Scheduler *s, const Op *product, const Layout *accumulator,
                         const Value *source);
// The layout of a product's accumulator.
Layout product_layout(const Scheduler *s, const Op *product, bool by_rows);
// What its accumulator or left operand takes of tensor memory.
int tensor_memory_columns(const Scheduler *s, const Op *product, Type type);

// Adds a buffer to each of the channel's slots, for tiles of up to `type`, contiguous along `axis`.
Value *add_buffer(Scheduler *s, Op *channel, Type type, int axis, bool swizzled);
// Moves a buffer to the end of another channel's slot.
void move_buffer(Op *buffer, Op *channel);

// Builds the copy that does a load's work. Only a producer may use TMA, and only a tensor that the grid does
// not write may be read in the background.
void build_copy(Scheduler *s, Builder *b, const Op *load, Value *view, Engine best);
// The map for a tensor, box and swizzle, or NULL if the entry can take no more.
Value *tensor_map_for(Scheduler *s, Value *tensor, IntList box, int swizzle);
// Whether the access's `end` along a dimension provably cuts nothing from the tile that the tensor has.
bool end_is_natural(Scheduler *s, const Op *access, int dimension);
// When TMA does what the load or store does; NULL if always.
Value *tma_condition(Scheduler *s, Builder *b, const Op *access);
// Cuts a TMA copy into a number of boxes that `parts` divides. False if it cannot.
bool divide_boxes(Scheduler *s, Op *copy, int parts);

// ---- Loads that run ahead in a temporal loop

bool is_ring_op(const Op *op); // an acquire, commit, wait or release of such a load's channel
// Whether more than `distance` trips are left from `trip` on. Counts are unsigned.
Value *has_trips(Builder *b, Value *count, Value *trip, int distance);
int registers_left(const Scheduler *s, const Op *loop); // in each thread, beside its products' own
int operand_registers(const Scheduler *s, const Op *issue, int depth); // for that much of its views
int step_registers(const Scheduler *s, const Op *loop);     // the most of those for one instruction's depth
int prefetch_registers(const Scheduler *s, const Op *copy); // that its tile takes while it is in flight
Value *load_instead(Kernel *kernel, Op *copy);              // removes it

// Lets `blocks` iterations along one of a grid's ranges share loads, and returns which; or -1.
int share_loads(Scheduler *s, Op *grid, const Ops *ranges, int blocks);

#endif
