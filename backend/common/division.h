// The division of an f32 tile by a few divisors, such as one for each row.
#ifndef HEDDLE_BACKEND_DIVISION_H
#define HEDDLE_BACKEND_DIVISION_H

#include "lower.h"

typedef struct Divisors Divisors;

// Returns NULL unless `op` is such a division, with enough elements for each divisor to pay for its
// reciprocal.
Divisors *shared_divisors(Lowering *l, const Op *op);
// Fills those registers of the result.
void divide_registers(Lowering *l, Divisors *divisors, int first, int count);

#endif
