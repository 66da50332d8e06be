// The reference's answer with a bound for each element, and the comparison of a device's outputs with it.
#ifndef HEDDLE_CLI_ANSWER_H
#define HEDDLE_CLI_ANSWER_H

#include "inputs.h"

typedef struct Answer Answer;

// Interprets the build's one kernel on a copy of the inputs, which must outlive the answer unchanged. The
// answer lives in the build's arena. Returns NULL after reporting errors, such as an output that is all NaN.
Answer *answer_create(Build *build, const Inputs *inputs);
// Reports each written tensor of `got` that is wrong. `occasion` follows the
// word "mismatch" in the message, as in " under seed 2".
bool answer_matches(Answer *answer, const Inputs *got, const char *occasion);
void answer_print(const Answer *answer); // a line for each written tensor, over all comparisons so far

#endif
