// Making the terms of a plan. Equal terms are made once, and those with constant operands are folded.
#ifndef HEDDLE_LAUNCH_TERMS_H
#define HEDDLE_LAUNCH_TERMS_H

#include "heddle/plan.h"

typedef struct Terms {
    Plan *plan;
    Arena *scratch;
    Map known, of_value, exact; // to a position plus one: from a Term, from a Value, from a position
} Terms;

enum { NO_TERM = -1 };

int term_add(Terms *terms, Term term);
int term_int(Terms *terms, Element element, int64_t number);
int term_cast(Terms *terms, int x, Element element);
int term_not(Terms *terms, int x);
int term_binary(Terms *terms, Opcode code, int x, int y);
int term_with(Terms *terms, Opcode code, int x, int64_t number); // the number takes the type of `x`
int term_select(Terms *terms, int condition, int x, int y);
int term_of(Terms *terms, const Value *value); // NO_TERM unless it is a host value
int term_is_exact(Terms *terms, int x);        // a bool: no integer overflowed on the way to `x`

// Drops the terms that nothing in the plan reads, and orders the rest by their first use.
void terms_compact(Terms *terms);

#endif
