// What the files of the reference interpreter share. Every value has one row-major array of elements, each
// held as bits. An op overwrites its results each time it runs, so memory does not grow with trips.
#ifndef HEDDLE_REFERENCE_INTERPRETER_H
#define HEDDLE_REFERENCE_INTERPRETER_H

#include "heddle/reference.h"

// The working memory of a `tensor` op.
typedef struct Tensor {
    char *data;
    int64_t shape[MAX_RANK], strides[MAX_RANK];
} Tensor;

// How a value was computed, as far as that gives a target freedom in rounding the next op on it.
typedef struct Origin {
    bool is_rounded_product; // A multiply may fuse with the next addition.
    bool is_quotient;        // A quotient or root may be approximate if it is narrowed to 16 bits.
    double product_error;    // the relative error of an `@`, which may accumulate the next addition
} Origin;

typedef struct Interpreter {
    Context *cx;
    const Kernel *kernel;
    const RunArgument *arguments;
    ReferenceRun *run;
    Arena arena;
    uint64_t **elements; // by value id
    void **spare;        // each op's working memory, by op id
    void **scratch;      // each scratch tensor's block, from calloc, by parameter
    Origin *origins;     // by value id, in a variation
    int64_t line_width;  // the width of the reduction or scan whose region is running, or 0
    bool in_range;       // A grid's range is being evaluated.
} Interpreter;

static inline uint64_t *elements_of(Interpreter *in, const Value *value) {
    uint64_t **elements = &in->elements[value->id];
    if (!*elements) *elements = NEW_ARRAY(&in->arena, uint64_t, type_elements(value->type));
    return *elements;
}

static inline int64_t integer_of(Interpreter *in, const Value *scalar) {
    return bits_to_int(scalar->type.element, *elements_of(in, scalar));
}

// Returns an op's working memory, which must have the same size each time the op runs.
static inline void *spare_of(Interpreter *in, const Op *op, int64_t bytes) {
    if (!in->spare[op->id]) in->spare[op->id] = arena_alloc(&in->arena, (size_t)bytes);
    return in->spare[op->id];
}

// A tile seen as [outer, width, inner] around one of its axes.
typedef struct Axis {
    int64_t outer, width, inner;
} Axis;

Axis axis_of(Type type, int axis);

// The functions that return a bool return false after reporting an error.
bool run_region(Interpreter *in, const Region *region);
bool run_tensor(Interpreter *in, const Op *op);
bool run_access(Interpreter *in, const Op *op);
void run_shape_op(Interpreter *in, const Op *op);
bool run_combiner(Interpreter *in, const Op *op);
void run_dot(Interpreter *in, const Op *op);

// ---- Variations

void pass_origin(Interpreter *in,
                 const Op *op); // gives the op's result the origins of the elements that it copies
void vary_elementwise(Interpreter *in, const Op *op); // perturbs the result that the op has just computed
uint64_t varied_atomic_sum(Interpreter *in, const Op *atomic, uint64_t old, uint64_t added);
double varied_operand(const Interpreter *in, const Op *dot, int which, double x);
// `magnitudes` is the sum of the absolute values of the terms of `sum`.
double varied_product(Interpreter *in, const Op *dot, double sum, double magnitudes);

#endif
