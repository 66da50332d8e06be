// The values of a kernel's parameters, from NAME=VALUE words.
#ifndef HEDDLE_CLI_INPUTS_H
#define HEDDLE_CLI_INPUTS_H

#include "commands.h"

#include "heddle/data.h"
#include "heddle/reference.h"

// A dense tensor on the host, of its parameter's type.
enum { MADE_UP_ADDRESS = 256 }; // of each tensor and of the workspace, until they are allocated

typedef struct HostTensor {
    int64_t shape[MAX_RANK], count;
    size_t bytes;
    char *data;
    bool given;
    bool *stored; // NULL, or a flag for each element, which the reference sets as it writes
} HostTensor;

typedef struct Inputs {
    const Param *params;
    int count;
    PlanArgument *arguments; // a tensor's address is a made-up, aligned one
    HostTensor *tensors;
    const char **paths; // of the file that each value was read from, or NULL
} Inputs;

// Binds every parameter, in the build's context, and tries the plan's checks. If `make_up`, a tensor that
// is not given is random, or junk if `out`; otherwise it is an error, or zeros if `out`. Returns false after
// reporting errors.
// A tensor whose flag in `needs_data` is clear gets only its shape; NULL stands for all set.
bool inputs_bind(Build *build, const Plan *plan, bool make_up, const bool *needs_data, Inputs *inputs);
Inputs inputs_copy(Arena *arena, const Inputs *inputs); // copies the data only of tensors that are written
// The tensor must already have its shape and memory.
void fill_randomly(const Kernel *kernel, Inputs *inputs, int param);

// Interprets the kernel, which changes the written tensors in place. Returns false after reporting errors.
bool run_reference(Build *build, const Kernel *kernel, const Inputs *inputs, ReferenceRun *run);

static inline bool is_written(const Param *param) {
    return param->kind == PARAM_TENSOR && param->access != ACCESS_IN;
}
// Whether the parameter is an `out` tensor that was given no contents.
static inline bool is_blank(const Inputs *inputs, int i) {
    const Param *param = &inputs->params[i];
    return param->kind == PARAM_TENSOR && param->access == ACCESS_OUT && !inputs->tensors[i].given;
}
const char *position_text(Arena *arena, int rank, const int64_t *shape,
                          int64_t i); // of element `i`, as a tuple

// Returns NULL, or the first number that would not survive, worded to follow the file's name.
const char *convert_array(Arena *arena, const Array *array, Element to, void *data);
const char *parse_scalar(Arena *arena, const char *word, Element element,
                         uint64_t *bits); // NULL, or what it is not

#endif
