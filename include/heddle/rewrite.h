// Pieces of IR that several passes build: branches, loops that carry more, channels and workspace tensors.
#ifndef HEDDLE_REWRITE_H
#define HEDDLE_REWRITE_H

#include "heddle/structure.h"

// ---- Control flow

Op *build_if(Builder *b, Value *condition);
// Gives a branch one more result.
Value *branch_yield(Kernel *kernel, Op *branch, Value *if_true, Value *if_false);
// Wraps an op whose results are unused in `if condition`.
void guard_op(Kernel *kernel, Op *op, Value *condition);
// The same for a loop, which gives its initial values otherwise. Returns the op that now stands for it.
Op *guard_loop(Kernel *kernel, Op *loop, Value *condition);
// Adds loop-carried values that start as `values`, and replaces `values` by the loop's new arguments.
void carry_values(Kernel *kernel, Op *loop, Value **values, int count);
// Yields `values` as the loop's last carried values, and replaces them by the loop's results.
void yield_values(Op *loop, Value **values, int count);
// Copies a loop's body for one trip, which starts with the values in `state` and leaves the next trip's
// there.
void build_loop_body(Builder *b, const Op *loop, Value *trip, Value **state, Map *map);
void splice_before(Region *region, Op *before); // moves all its ops but the yield
void inline_region(Op *op);                     // puts its one region in its place

// ---- Scalars and tiles

Value *build_with_int(Builder *b, Opcode code, Value *x, int64_t number);
Value *build_trip(Builder *b, Value *x, Value *count);
// Whether more than `distance` trips are left from `trip` on. Counts are unsigned.
Value *has_trips(Builder *b, Value *count, Value *trip, int distance);
Value *build_slice(Builder *b, Value *tile, int axis, int offset, int width);
Value *build_concat(Builder *b, Value *first, Value *second, int axis);
// Where threads that know nothing of each other write a tile, each element needs bytes of its own.
Element own_byte_element(Element element);
Value *build_own_bytes(Builder *b, Value *x);
Value *build_from_own_bytes(Builder *b, Value *bytes, Element element);

// ---- Channels

Value *build_handle(Builder *b, Opcode code, int slots);
Value *declare_channel(Kernel *kernel, const Op *grid, int slots); // after the grid's other declarations
Value *build_slot(Builder *b, Opcode code, Value *handle);         // an acquire, wait or position
Value *build_view(Builder *b, Value *buffer, Value *slot, Type tile);

// ---- The workspace

Value *add_workspace_tensor(Builder *b, const char *name, ParamKind kind, Element element, int rank,
                            Value *const *dimensions);
// A u32 tensor of one element, zeroed for each launch.
Value *add_control_word(Kernel *kernel, const char *name);

// ---- One position of an axis, without that axis

Value *build_position(Builder *b, Value *x, int axis, int position);
// A copy of an op for one position of its first axis. Among `operands`, each tile is that position already.
Op *build_at_position(Builder *b, const Op *op, int position, Value *const *operands);

#endif
