// From a backend's output to the binaries that a driver loads, by way of the vendors' tools. What the tools
// say becomes diagnostics. All of these return false after reporting errors.
#ifndef HEDDLE_ASSEMBLE_H
#define HEDDLE_ASSEMBLE_H

#include "heddle/backend.h"

typedef struct Assembly {
    const Target *target;
    Kernel *const *entries;
    int entry_count;
    bool line_info;
    Emitted emitted;
    Text binary; // a cubin, or a code object
} Assembly;

// These two fill in `binary`: from the PTX, and from the relocatable object.
bool assemble_cubin(Context *cx, Assembly *assembly);
bool assemble_code_object(Context *cx, Assembly *assembly);
// Each part must have its cubin.
bool assemble_fatbin(Context *cx, Assembly *const *parts, int part_count, Text *out);

// These give the tool's path, or NULL.
const char *find_ptxas(Arena *arena);
const char *find_lld(Arena *arena);

static inline bool has_ptxas(Arena *arena) {
    return find_ptxas(arena);
}

#endif
