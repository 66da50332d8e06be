// Questions that passes ask about how ops nest, and about what they touch.
#ifndef HEDDLE_STRUCTURE_H
#define HEDDLE_STRUCTURE_H

#include "heddle/ir.h"

// ---- Nesting

bool is_sequential_loop(const Op *op);
Op *loop_around(const Op *op);               // the nearest sequential loop within the grid, or NULL
Op *inner_range(const Region *region);       // the grid's range that stands directly in the region, or NULL
bool contains(const Op *outer, Opcode code); // at any depth
Op *launch_of(const Kernel *kernel);

// Numbers the ops in program order. An op's regions end before the number of the op after it.
Map number_ops(Arena *arena, const Region *region);
int number_of_op(const Map *numbers, const Op *op);

// ---- Kinds of op

bool is_effect(const Op *op);                  // it stays although its results are unused
bool is_access(const Op *op);                  // a load, store, atomic or copy
bool is_channel_op(const Op *op);              // an acquire, commit, wait or release
bool only_narrows_to_tf32(const Value *value); // it is a cast of an f32 to tf32

// ---- What an op touches

const char *tensor_name(const Kernel *kernel, const Op *access);
Map tensors_written(Arena *arena, const Op *scope); // the set of their values
Op *channel_of(const Op *op);                       // of a buffer, or of an acquire, commit, wait or release
Value *view_of(const Op *op);                       // what a copy or put writes or a get reads, or NULL
Value *cursor_of(const Op *op); // that an op on mbarriers takes, or that gave a copy its slot; or NULL
Op *channel_filled(const Value *cursor); // by the copies that take their slots from it, or NULL
Op *first_role(const Op *grid);          // the one on the block's first warp, or NULL
// Whether a barrier stands before the op on every path, with no read of shared memory since, nor a write
// that nothing waits for.
bool follows_barrier(const Op *op);

#endif
