// A kernel's parameters as a host sees them, under names that are safe in C, C++ and Python.
#ifndef HEDDLE_HOST_PARAMETERS_H
#define HEDDLE_HOST_PARAMETERS_H

#include "heddle/host.h"

// A name that the language reserves gets underscores after it.
typedef struct Names {
    const char **fields, **strides; // of the C struct; `strides` is NULL for a parameter that has none
    const char **keywords;          // of the Python function
    const char *function;           // in Python
} Names;

Names names_of(Arena *arena, const Plan *plan);

// The type of a scalar's field: a float narrower than f32 is given as f32.
Element field_element(Element element);
const char *c_type(Element element);
const char *signature_of(Arena *arena, const Plan *plan); // returns it in Heddle's syntax

static inline const Plan *first_plan(const HostKernel *kernel) {
    return kernel->codes.items[0].plan;
}

#endif
