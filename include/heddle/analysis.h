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
// exchanges elements, or rounds in a way that may differ from one copy of the code to another.
bool is_anchored(const Op *op, const Map *written);

// ---- Products

bool is_minifloat(Element element); // whether it is an 8-bit float
// The layout of a product's accumulator. With `whole_rows`, warps share a row only as a last resort.
Layout product_layout(const Scheduler *s, const Op *product, bool whole_rows);
// Whether a product takes its A operand, which comes from `source`, from registers.
bool takes_a_from_registers(const Scheduler *s, const Op *product, const Layout *accumulator,
                            const Value *source);
// The tensor memory columns that an accumulator or A operand takes: for one instruction's rows, and in all.
int band_columns(const Scheduler *s, const Op *product, Type type);
int scale_columns(Type accumulator); // of tensor memory
int tensor_memory_columns(const Scheduler *s, const Op *product, Type type);

// ---- Scaled products

bool holds_values(Element wide, Element element); // exactly, each of them
bool holds_products(Element wide, Element x, Element scale);
// The scaled unit that suits a product's types and runs, or NULL. It also serves a plain product of 4-bit
// floats.
const MatrixUnit *scaled_unit(const Target *target, const Op *dot);
Element widened_element(const Op *dot); // of both operands, once they are multiplied by their scales
Element summed_element(const Op *dot, int which); // of an operand, if the scales go on partial sums
bool must_scale_sums(const Target *target,
                     const Op *dot); // since no unit takes the scales, and no operand holds them
bool widens_operand(const Target *target, const Op *dot, int which); // or scales it, in registers
Element multiplied_element(const Target *target, const Op *dot); // of any product, under its usual placement

// The load of [row groups, run groups, bytes] behind the scales of operand 0 or 1, if each group holds
// SCALE_ROWS rows by SCALE_SWIZZLE runs in the order of their buffer; or NULL.
Op *load_of_groups(const Value *scales, int which);

// ---- Registers. Counts are of 32 bits in each thread.

enum {
    REGISTER_STEP = 8,       // registers move between warps in multiples of this
    PRODUCER_REGISTERS = 24, // the fewest that a warp can keep
    COPYING_REGISTERS = 56,  // for a producer whose threads copy
    SPARE_REGISTERS = 32,    // what a role needs beside its tiles
};

int register_budget(const Scheduler *s, int warps); // the limit in a consumer of that many warps
// Whether a tile is too large to exist as a whole, in a grid with products or without.
bool exceeds_registers(const Target *target, Type type, bool multiplies);
int most_tile_elements(const Target *target, bool multiplies);
int tile_registers(const Target *target, const Value *value);
// The registers for the fragments that a product loads from shared memory, for `depth` elements of K.
int fragment_registers_for(const Target *target, const Op *issue, int depth);
// The registers that hold a copy's tile between its global load and its shared store.
int staging_registers(const Scheduler *s, const Op *copy);

typedef struct Pressure {
    int most, in_loops;
} Pressure;

// The most registers that a grid, role or loop has live at once. Layouts make it more exact. Needs: uses.
Pressure registers_needed(Kernel *kernel, const Target *target, const Op *scope);

#endif
