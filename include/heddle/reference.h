// The reference interpreter, which says what a program means.
#ifndef HEDDLE_REFERENCE_H
#define HEDDLE_REFERENCE_H

#include "heddle/ir.h"

// The value of one parameter. The interpreter makes scratch tensors itself.
typedef struct RunArgument {
    uint64_t bits;             // a scalar or size
    void *data;                // a tensor
    int64_t strides[MAX_RANK]; // a strided tensor's, in elements
    bool *stored;              // NULL, or a flag for each element of a dense tensor, which a write sets
    bool is_blank;             // the tensor's elements have no value until `stored` says so
} RunArgument;

// Told, now and then, how many iterations of the current grid's first range are done.
typedef struct Progress {
    void (*report)(void *state, int64_t done, int64_t total);
    void *state;
} Progress;

// Scatters a number over all 64 bits, as SplitMix64 does its state.
static inline uint64_t mix_bits(uint64_t z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

// How to run the reference, and what the run found.
typedef struct ReferenceRun {
    FILE *out; // for `print`, or NULL
    Progress progress;
    // From 1 up, a variation: wherever the language leaves the rounding free, the result errs at random, by
    // more than any target may. A variation skips each `assert`, and gives up after `step_limit` ops.
    int variation;
    int64_t step_limit;

    int64_t steps;
    bool has_varied;      // the variation met a free rounding
    const Op *blank_load; // the first that read an element with no value
} ReferenceRun;

// Runs a kernel that is not yet scheduled, in program order, with one argument for each parameter. Returns
// false if a variation gives up, or after reporting a failed `require` or `assert`, or an atomic on a blank
// element.
bool reference_run(Context *cx, const Kernel *kernel, const RunArgument *arguments, ReferenceRun *run);

#endif
