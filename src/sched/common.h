// What several of the scheduler's passes share.
#ifndef HEDDLE_SCHED_COMMON_H
#define HEDDLE_SCHED_COMMON_H

#include "heddle/sched.h"

enum {
    GROUP_WARPS = 4, // registers move between groups of this many warps
    TASK_WARPS = GROUP_WARPS,
    MAX_TASKS = 2,     // in a grid
    MAX_CONSUMERS = 2, // each with its own rows of the tiles
    MAX_ISSUERS = 2,   // roles that only start products in tensor memory
};

static inline Arena *scratch(const Scheduler *s) {
    return &s->kernel->cx->scratch;
}

// ---- common.c

// Sets of ops or values.
static inline bool set_has(const Map *set, const void *member) {
    return map_get_pointer(set, member) != NULL;
}
bool set_add(Scheduler *s, Map *set, const void *member); // whether it is new

bool is_sequential_loop(const Op *op);
Op *loop_around(const Op *op);                 // the nearest sequential one within the grid, or NULL
Op *inner_range(const Region *region);         // the grid's range that stands directly in it, or NULL
bool contains(const Op *outer, Opcode code);   // at any depth
bool is_effect(const Op *op);                  // it stays although its results are unused
bool is_channel_op(const Op *op);              // an acquire, commit, wait or release
bool is_ring_op(const Op *op);                 // one of a channel that runs ahead
bool is_access(const Op *op);                  // a load, store, atomic or copy
bool only_narrows_to_tf32(const Value *value); // it is such a cast of an f32
const char *tensor_name(const Scheduler *s, const Op *access);
Map tensors_written(Scheduler *s, const Op *scope); // the set of their values
Op *launch_of(const Kernel *kernel);
int warps_at(const Op *op); // of the role or task that runs it, once the grid's are chosen
// Numbers the ops in program order. An op's regions end before the number of the op after it.
Map number_ops(Scheduler *s, const Region *region);
int number_of_op(const Map *numbers, const Op *op);

Op *channel_of(const Op *op); // of a buffer, or of an acquire, commit, wait or release
Value *view_of(const Op *op); // what a copy or put writes or a get reads, or NULL
// Whether a barrier stands before the op in its region, with no read of shared memory since.
bool follows_barrier(const Op *op);

// ---- dependence.c

// How far the index moves from one trip of the loop to the next, if that is a known distance; or 0.
int64_t stride_in(const Value *index, const Op *loop);

// The set of values within `scope` that depend, through data or control, on one that `is_source` accepts.
typedef bool SourceTest(const Value *value, const void *data);
Map dependent_values(Scheduler *s, const Op *scope, SourceTest *is_source, const void *data);

// Whether only the threads that run an op in its place can know its results: it reads what the grid writes,
// exchanges lanes, or rounds in a way that may differ from one copy of the code to another.
bool is_anchored(const Op *op, const Map *written);

// ---- building.c

Op *build_if(Builder *b, Value *condition);
// Gives a branch one more result.
Value *branch_yield(Kernel *kernel, Op *branch, Value *if_true, Value *if_false);
// Wraps an op whose results are unused in `if condition`.
void guard_op(Kernel *kernel, Op *op, Value *condition);
// The same for a loop, which gives its initial values otherwise. Returns the op that now stands for it.
Op *guard_loop(Kernel *kernel, Op *loop, Value *condition);
// Has a loop carry some more values, and replaces them by what a trip starts with.
void carry_values(Kernel *kernel, Op *loop, Value **values, int count);
// Ends a trip with these as the last of the loop's values, and replaces them by its results.
void yield_values(Op *loop, Value **values, int count);
void splice_before(Region *region, Op *before); // moves all its ops but the yield
void inline_region(Op *op);                     // puts its one region in its place
Value *add_workspace_tensor(Builder *b, const char *name, ParamKind kind, Element element, int rank,
                            Value *const *dimensions);
// A u32 tensor of one element, zeroed for each launch.
Value *add_control_word(Scheduler *s, const char *name);
Value *build_with_int(Builder *b, Opcode code, Value *x, int64_t number);
Value *build_trip(Builder *b, Value *x, Value *count);
// Whether more than `distance` trips are left from `trip` on. Counts are unsigned.
Value *has_trips(Builder *b, Value *count, Value *trip, int distance);
Value *build_slice(Builder *b, Value *tile, int axis, int offset, int width);
Value *build_concat(Builder *b, Value *first, Value *second, int axis);
Value *build_handle(Builder *b, Opcode code, int slots);
Value *declare_channel(Kernel *kernel, const Op *grid, int slots); // after the others
Value *build_slot(Builder *b, Opcode code, Value *handle);         // an acquire, wait or position
Value *build_view(Builder *b, Value *buffer, Value *slot, Type tile);

#endif
