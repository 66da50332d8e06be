// Which ops move elements between threads. The scheduler and the backends must agree on this.
#ifndef HEDDLE_EXCHANGE_H
#define HEDDLE_EXCHANGE_H

#include "heddle/target.h"

// The bytes of its role's shared memory through which the threads of an op exchange elements: the fewest that
// it can work with, in rounds, and what lets it work in one. Both are 0 for an op that neither uses that
// memory nor holds a barrier. Needs: layouts.
typedef struct ExchangeBytes {
    int least, wanted;
} ExchangeBytes;

ExchangeBytes exchange_bytes(const Target *target, const Op *op);

// A convert, reshape, slice or concat embeds its operands and its result in one coordinate space, where each
// result element lies on the operand element that it takes. A slice's space is its operand, for example, and
// that of a reshape whose digits cannot be regrouped is one long axis.
typedef struct Embedding {
    Layout layout; // of a scalar: no digits
    int origin[MAX_RANK];
    int ends[MAX_RANK]; // the elements that exist lie between `origin` and here
} Embedding;

Type move_space(const Op *op);
Embedding move_embedding(const Op *op, int i); // of operand i; of the result if that is -1

typedef struct ElementSource {
    // `number` is a register of that operand; -1 if the result's register is only padding.
    int operand, number;
} ElementSource;

// Whether every thread already holds its elements of the result. If so, and `sources` is not NULL, it
// receives the source of each result register.
bool move_renames(const Op *op, ElementSource *sources);

#endif
