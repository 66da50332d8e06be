// The two checks that work on IR: the reference interpreter and the schedule checker.
#ifndef HEDDLE_CHECK_H
#define HEDDLE_CHECK_H

#include "heddle/ir.h"

// The value of one parameter. The interpreter makes scratch tensors itself.
typedef struct RunArgument {
    uint64_t bits;             // a scalar or size
    void *data;                // a tensor
    int64_t strides[MAX_RANK]; // a strided tensor's, in elements
} RunArgument;

// Told, now and then, how many iterations of the current grid's first range are done.
typedef struct Progress {
    void (*report)(void *state, int64_t done, int64_t total);
    void *state;
} Progress;

// Runs a kernel that is not yet scheduled, in program order, with one argument for each parameter. `print`
// writes to `out`. Returns false after reporting a failed `require` or `assert`.
bool reference_run(Context *cx, const Kernel *kernel, const RunArgument *arguments, FILE *out,
                   Progress progress);

// Checks a kernel whose channels have become barriers, for every trip count. Returns NULL, or what can go
// wrong; `*where` is then the op at fault.
const char *check_schedule(const Kernel *kernel, const Op **where);

#endif
