// What a grid's products need, and where their accumulators and operands lie.
#ifndef HEDDLE_SCHED_PRODUCTS_H
#define HEDDLE_SCHED_PRODUCTS_H

#include "common.h"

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

// In warps.c. `dots` are the grid's, with their units.
int choose_warps(Scheduler *s, const Op *grid, const Ops *dots);

#endif
