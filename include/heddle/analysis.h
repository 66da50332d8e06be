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
// The layout of a product's accumulator. With `whole_rows`, warps share a row only as a last resort.
Layout product_layout(const Scheduler *s, const Op *product, bool whole_rows);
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
    COPYING_REGISTERS = 56,  // for a producer whose threads copy
    SPARE_REGISTERS = 32,    // what a role needs beside its tiles
};

int register_budget(const Scheduler *s, int warps); // of each consumer, which has so many warps
int tile_registers(const Target *target, const Value *value);
int fragment_registers_for(const Target *target, const Op *issue, int depth); // of that much of its views
int staging_registers(const Scheduler *s, const Op *copy);                    // while its tile waits in them

typedef struct Pressure {
    int most, in_loops;
} Pressure;

// The most that a grid, role or loop has live at once. Layouts make it more exact. Needs: uses.
Pressure registers_needed(Kernel *kernel, const Target *target, const Op *scope);

#endif
