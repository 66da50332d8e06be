// How far an approximate instruction may be from the true result. The emulator goes that far, so that code
// which counts on more fails here as it might on some GPU.
#ifndef HEDDLE_EMU_ACCURACY_H
#define HEDDLE_EMU_ACCURACY_H

#include "program.h"

// A float instruction is approximate if its `detail` is one of these. The widest of the bounds holds.
typedef struct Accuracy {
    double ulps, relative, absolute;
    double beyond_a_turn; // the absolute bound for angles from 2 pi to 100 pi; past those it grows with them
    bool from_rounded;    // `ulps` counts from the correctly rounded f32, and not from the true result
    bool exact_powers;    // one power of two gives another exactly, and log2(1) is 0
} Accuracy;

// Moves each true result to the furthest value of the instruction's type that its accuracy allows. A hash of
// the operands picks the side. `second` is the divisor, or else `first` again.
void emu_err(const Inst *inst, const double *first, const double *second, double *results, int lanes);

#endif
