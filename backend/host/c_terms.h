// A plan's terms as C.
#ifndef HEDDLE_HOST_C_TERMS_H
#define HEDDLE_HOST_C_TERMS_H

#include "parameters.h"

// Declares a variable for each term that is not a constant. The arguments are read through `args`.
void c_declare_terms(Text *out, const Plan *plan, const Names *names);
const char *c_term(Arena *arena, const Plan *plan, int term); // its variable, or its value

#endif
