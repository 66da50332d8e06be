// What passes may ask about a grid without changing it: dependences, products' layouts and registers.
#ifndef HEDDLE_ANALYSIS_H
#define HEDDLE_ANALYSIS_H

#include "heddle/pass.h"

// ---- Dependences

// How far the index moves from one trip of the loop to the next, if that is a known distance; or 0.
int64_t stride_in(const Value *index, const Op *loop);

// The set of values within `scope` that depend, through data or control, on one that `is_source` accepts.
typedef bool SourceTest(const Value *value, const void *data);
Map dependent_values(Scheduler *s, const Op *scope, SourceTest *is_source, const void *data);

// Whether only the threads that run an op in its place can know its results: it reads what the grid writes,
// exchanges lanes, or rounds in a way that may differ from one copy of the code to another.
bool is_anchored(const Op *op, const Map *written);

// ---- Products

bool is_minifloat(Element element); // of 8 bits
// Whether a product's rows are reduced or multiplied again, which is cheap only if a warp holds them whole.
bool needs_whole_rows(Scheduler *s, const Op *grid);
// The layout of a product's accumulator.
Layout product_layout(const Scheduler *s, const Op *product, bool by_rows);
// Whether a product takes its first operand, which comes from `source`, from registers.
bool first_operand_stays(const Scheduler *s, const Op *product, const Layout *accumulator,
                         const Value *source);
// What its accumulator or left operand takes of tensor memory: for one instruction's rows, and for all.
int band_columns(const Scheduler *s, const Op *product, Type type);
int tensor_memory_columns(const Scheduler *s, const Op *product, Type type);

// ---- Registers. Counts are of 32 bits in each thread.

enum {
    REGISTER_STEP = 8,       // registers move between warps in multiples of this
    PRODUCER_REGISTERS = 24, // the fewest that a warp can keep
    SPARE_REGISTERS = 32,    // what a role needs beside its tiles
};

int tile_registers(const Value *value); // it has a layout
// What each of `warps` computing warps can have, beside a producer.
int register_budget(const Target *target, int warps);
// The most words of tiles that are live at once: in each thread once they have layouts, and in all before.
int64_t peak_words(Scheduler *s, Region *region);

int operand_registers(const Scheduler *s, const Op *issue, int depth); // for that much of its views
int step_registers(const Scheduler *s, const Op *loop);     // the most of those for one instruction's depth
int registers_left(const Scheduler *s, const Op *loop);     // beside its products' own
int prefetch_registers(const Scheduler *s, const Op *copy); // that its tile takes while it is in flight

#endif
