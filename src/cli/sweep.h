// The combinations of the constants that --sweep names.
#ifndef HEDDLE_CLI_SWEEP_H
#define HEDDLE_CLI_SWEEP_H

#include "heddle/options.h"

typedef struct Variant {
    Options options;   // with a value of each swept constant, in place of any -D of that name
    const char *label; // those values, as in " -DBM=64 -DBN=128"; empty without --sweep
} Variant;

typedef VEC(Variant) Variants;

Variants sweep_variants(Arena *arena, const Options *options); // the last constant changes fastest

#endif
