// The launch plan as text for a host: a C launcher and its header, a Python wrapper, and JSON.
#ifndef HEDDLE_HOST_H
#define HEDDLE_HOST_H

#include "heddle/plan.h"

// One entry's code. Only the C launcher needs it.
typedef struct HostImage {
    Text binary;
    Text fallback; // PTX, or empty
} HostImage;

typedef struct HostCode {
    const Plan *plan;
    HostImage *images; // one for each of the plan's entries
} HostCode;

typedef struct HostKernel {
    VEC(HostCode) codes; // one for each target
} HostKernel;

typedef struct HostLibrary {
    const char *source; // the program's file, without its folder
    const char *version;
    uint64_t digest; // of the compiler's version, the source and its constants; ties a wrapper to its library
    VEC(HostKernel) kernels;
    VEC(const Target *) targets; // all that the compiler has
} HostLibrary;

// Whether one launcher can serve all of the targets; reports why not.
bool host_check(Context *cx, const HostLibrary *library);

void host_print_header(Text *out, const HostLibrary *library);
void host_print_launcher(Text *out, const HostLibrary *library);
void host_print_python(Text *out, const HostLibrary *library, const char *stem); // it loads libSTEM.so
void host_print_json(Text *out, const HostLibrary *library);

// The parameter that is the size of a tensor's dimension, or -1 if that is no size by itself.
int host_size_at(const Plan *plan, int param, int dimension);

// The CUtensorMapDataType and CUtensorMapSwizzle of a map.
int host_map_type(const PlanMap *map);
int host_map_swizzle(const PlanMap *map);

#endif
