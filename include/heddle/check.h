// The schedule checker.
#ifndef HEDDLE_CHECK_H
#define HEDDLE_CHECK_H

#include "heddle/ir.h"

// Checks a kernel whose channels have become barriers, for every trip count. Returns NULL, or what can go
// wrong; `*where` is then the op at fault.
const char *check_schedule(const Kernel *kernel, const Op **where);

#endif
