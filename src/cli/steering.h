// Finds the tensors whose values steer a branch or an address. The time of a launch depends on no others, so
// an estimate makes no data for them.
#ifndef HEDDLE_CLI_STEERING_H
#define HEDDLE_CLI_STEERING_H

#include "heddle/ir.h"

bool *find_steering_params(Arena *arena, const Kernel *kernel); // a flag for each parameter

#endif
