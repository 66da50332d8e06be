// What the printers of plans share: templates, quoting, and names that are safe in C, C++ and Python.
#ifndef HEDDLE_HOST_TEXT_H
#define HEDDLE_HOST_TEXT_H

#include "heddle/host.h"

typedef struct Hole {
    const char *name, *text;
} Hole;

// Copies a template, with each `@name@` replaced. The list ends with a zeroed Hole.
void template_expand(Text *out, const char *template, const Hole *holes);

const char *c_string(Arena *arena, const char *text);    // with its quotes, and safe in a comment too
const char *json_string(Arena *arena, const char *text); // which Python reads too

// What a launcher calls a kernel's parameters. A name that C, C++ or Python reserves gets underscores after
// it.
typedef struct Names {
    const char **fields, **strides; // of the C struct; `strides` is NULL for a parameter that has none
    const char **keywords;          // of the Python function
    const char *function;           // in Python
} Names;

Names names_of(Arena *arena, const Plan *plan);

// The type of a scalar's field: a float narrower than f32 is given as f32.
Element field_element(Element element);
const char *c_type(Element element);
const char *signature_of(Arena *arena, const Plan *plan); // as the language spells it

static inline const Plan *first_plan(const HostKernel *kernel) {
    return kernel->codes.items[0].plan;
}

#endif
