// Between the files of the reference interpreter. Every value has one array of lanes, row-major, each lane
// held as bits. An op overwrites its results each time it runs, so memory does not grow with trips.
#ifndef HEDDLE_CHECK_REFERENCE_H
#define HEDDLE_CHECK_REFERENCE_H

#include "heddle/check.h"

typedef struct Tensor {
    char *data;
    void *owned; // a scratch tensor's block, from calloc
    int64_t shape[MAX_RANK], strides[MAX_RANK];
} Tensor;

typedef struct Interpreter {
    Context *cx;
    const Kernel *kernel;
    const RunArgument *arguments;
    FILE *out;
    Progress progress;
    Arena arena;
    uint64_t **lanes; // by value id
    void **spare;     // by op id
    Tensor *tensors;  // by parameter
    bool in_range;    // of a grid
} Interpreter;

static inline uint64_t *lanes_of(Interpreter *in, const Value *value) {
    uint64_t **lanes = &in->lanes[value->id];
    if (!*lanes) *lanes = NEW_ARRAY(&in->arena, uint64_t, type_lanes(value->type));
    return *lanes;
}

static inline int64_t integer_of(Interpreter *in, const Value *scalar) {
    return bits_to_int(scalar->type.element, *lanes_of(in, scalar));
}

// An op's own working memory, of the same size each time it runs.
static inline void *spare_of(Interpreter *in, const Op *op, int64_t bytes) {
    if (!in->spare[op->id]) in->spare[op->id] = arena_alloc(&in->arena, (size_t)bytes);
    return in->spare[op->id];
}

// A tile seen as [outer, width, inner] around one of its axes.
typedef struct Axis {
    int64_t outer, width, inner;
} Axis;

Axis axis_of(Type type, int axis);

// Those that return a bool return false after reporting an error.
bool run_region(Interpreter *in, const Region *region);
bool run_tensor(Interpreter *in, const Op *op);
void run_access(Interpreter *in, const Op *op);
void run_shape_op(Interpreter *in, const Op *op);
bool run_combiner(Interpreter *in, const Op *op);
void run_dot(Interpreter *in, const Op *op);

#endif
