// What several of the scheduler's passes share.
#ifndef HEDDLE_SCHED_COMMON_H
#define HEDDLE_SCHED_COMMON_H

#include "heddle/sched.h"

enum {
    GROUP_WARPS = 4, // registers move between groups of this many warps
    TASK_WARPS = GROUP_WARPS,
    MAX_TASKS = 2,   // in a grid
    MAX_ISSUERS = 2, // roles that only start products in tensor memory
    PRODUCER_REGISTERS = 24,
    SPARE_REGISTERS = 32, // what a role needs beside its tiles
};

static inline Arena *scratch(const Scheduler *s) {
    return &s->kernel->cx->scratch;
}

// ---- Sets of ops or values

static inline bool set_has(const Map *set, const void *member) {
    return map_get_pointer(set, member) != NULL;
}
bool set_add(Scheduler *s, Map *set, const void *member); // whether it is new

// ---- Asking

bool is_sequential_loop(const Op *op);
Op *loop_around(const Op *op);                 // the nearest sequential one within the grid, or NULL
Op *inner_range(const Region *region);         // the grid's range that stands directly in it, or NULL
bool contains(const Op *outer, Opcode code);   // at any depth
bool is_effect(const Op *op);                  // it stays although its results are unused
bool is_access(const Op *op);                  // a load, store, atomic or copy
bool only_narrows_to_tf32(const Value *value); // it is such a cast of an f32
// How far the index moves from one trip of the loop to the next, if that is a known distance; or 0.
int64_t stride_in(const Value *index, const Op *loop);
const char *tensor_name(const Scheduler *s, const Op *access);
Map tensors_written(Scheduler *s, const Op *scope); // the set of their values
Op *launch_of(const Kernel *kernel);
int warps_at(const Op *op); // of the role or task that runs it, once the grid's are chosen
// Numbers the ops in program order. An op's regions end before the number of the op after it.
Map number_ops(Scheduler *s, const Region *region);
int number_of_op(const Map *numbers, const Op *op);

int tile_registers(const Value *value); // in each thread; it has a layout
// The most 32-bit words of tiles that are live at once: in each thread once they have layouts, and in all
// before.
int64_t peak_words(Scheduler *s, Region *region);
// What each of `warps` computing warps can have, beside a producer.
int register_budget(const Target *target, int warps);

// The channel that a view, or an acquire, commit, wait or release, belongs to.
Op *channel_of(const Op *op);
Value *view_of(const Op *op); // what a copy or put writes or a get reads, or NULL

// ---- Dependence

// The set of values within `scope` that depend, through data or control, on one that `is_source` accepts.
typedef bool SourceTest(const Value *value, const void *data);
Map dependent_values(Scheduler *s, const Op *scope, SourceTest *is_source, const void *data);

// Whether only the threads that run an op in its place can know its results: it reads what the grid writes,
// exchanges lanes, or rounds in a way that may differ from one copy of the code to another.
bool is_anchored(const Op *op, const Map *written);

// ---- Building

Op *build_if(Builder *b, Value *condition);
// Gives a branch one more result.
Value *branch_yield(Kernel *kernel, Op *branch, Value *if_true, Value *if_false);
// Wraps an op whose results are unused in `if condition`.
void guard_op(Kernel *kernel, Op *op, Value *condition);
void splice_before(Region *region, Op *before); // moves all its ops but the yield
void inline_region(Op *op);                     // puts its one region in its place
Value *add_workspace_tensor(Builder *b, const char *name, ParamKind kind, Element element, int rank,
                            Value *const *dimensions);
Value *add_control_word(Scheduler *s,
                        const char *name); // a u32 tensor of one element, zeroed for each launch
Value *build_with_int(Builder *b, Opcode code, Value *x, int64_t number);
Value *build_trip(Builder *b, Value *x, Value *count);
Value *build_handle(Builder *b, Opcode code, int slots);
Value *declare_channel(Kernel *kernel, const Op *grid, int slots); // after the others
Value *build_slot(Builder *b, Opcode code, Value *handle);         // an acquire, wait or position
Value *build_view(Builder *b, Value *buffer, Value *slot, Type tile);

#endif
