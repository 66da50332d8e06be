// Between the files of the reference interpreter. Every value has one array of lanes, row-major, each lane
// held as bits. An op overwrites its results each time it runs, so memory does not grow with trips.
#ifndef HEDDLE_REFERENCE_INTERPRETER_H
#define HEDDLE_REFERENCE_INTERPRETER_H

#include "heddle/reference.h"

typedef struct Tensor {
    char *data;
    void *owned; // a scratch tensor's block, from calloc
    int64_t shape[MAX_RANK], strides[MAX_RANK];
} Tensor;

// What a value's lanes came from, as far as that frees the rounding of what is done to them next.
typedef struct Origin {
    bool is_rounded_product; // of a multiply, which may fuse with the addition
    bool is_quotient;        // or a root, which may be approximate if it goes on to 16 bits
    double product_error;    // relative, of an `@`, which may take the addition into its sum
} Origin;

typedef struct Interpreter {
    Context *cx;
    const Kernel *kernel;
    const RunArgument *arguments;
    ReferenceRun *run;
    Arena arena;
    uint64_t **lanes;   // by value id
    void **spare;       // by op id
    Tensor *tensors;    // by parameter
    Origin *origins;    // by value id, in a variation
    int64_t line_width; // of the reduction or scan whose region is running, or 0
    bool in_range;      // of a grid
} Interpreter;

static inline uint64_t *lanes_of(Interpreter *in, const Value *value) {
    uint64_t **lanes = &in->lanes[value->id];
    if (!*lanes) *lanes = NEW_ARRAY(&in->arena, uint64_t, type_elements(value->type));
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
bool run_access(Interpreter *in, const Op *op);
void run_shape_op(Interpreter *in, const Op *op);
bool run_combiner(Interpreter *in, const Op *op);
void run_dot(Interpreter *in, const Op *op);

// ---- Variations

void pass_origin(Interpreter *in,
                 const Op *op); // gives the op's result the origins of the lanes that it copies
void vary_elementwise(Interpreter *in, const Op *op); // changes the result that the op has just given
uint64_t varied_atomic_sum(Interpreter *in, const Op *atomic, uint64_t old, uint64_t added);
double varied_factor(const Interpreter *in, const Op *dot, double factor);
// `magnitudes` is the sum of the absolute values of the terms of `sum`.
double varied_product(Interpreter *in, const Op *dot, double sum, double magnitudes);

#endif
