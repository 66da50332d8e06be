// When lanes must leave their threads: what the scheduler and the backends agree on.
#ifndef HEDDLE_EXCHANGE_H
#define HEDDLE_EXCHANGE_H

#include "heddle/target.h"

// The bytes of its role's shared memory through which the threads of an op exchange lanes: the fewest that it
// can work with, in rounds, and what lets it work in one. Both are 0 for an op that neither uses that memory
// nor holds a barrier. Needs: layouts.
typedef struct ExchangeBytes {
    int least, wanted;
} ExchangeBytes;

ExchangeBytes exchange_bytes(const Target *target, const Op *op);

// A convert, reshape, slice or concat sets its operands and its result down in one space, where each lane of
// the result meets the lane that it takes. A slice's space is its operand, for example, and that of a reshape
// whose digits cannot be regrouped is one long axis.
typedef struct Embedding {
    Layout layout; // of a scalar: no digits
    int origin[MAX_RANK];
    int ends[MAX_RANK]; // the lanes that exist lie between `origin` and here
} Embedding;

Type move_space(const Op *op);
Embedding move_embedding(const Op *op, int i); // of operand i; of the result if that is -1

typedef struct LaneSource {
    int operand, number; // of a register; -1 for one that holds nothing but padding
} LaneSource;

// Whether every thread already holds its lanes of the result. `sources`, unless it is NULL, then learns where
// each register's lane is.
bool move_renames(const Op *op, LaneSource *sources);

#endif
