// The GPU backends: the targets, and scheduled IR to LLVM IR, assembly and objects.
#ifndef HEDDLE_BACKEND_H
#define HEDDLE_BACKEND_H

#include "heddle/target.h"

int target_count(void);
const Target *target_at(int i);
const Target *target_find(const char *name); // also without the `a` suffix; NULL if there is none

typedef struct EmitOptions {
    bool line_info;
    bool llvm_ir, assembly, object; // which to make; only AMD targets have an object
} EmitOptions;

// What the register allocator gave each thread of an entry.
typedef struct Usage {
    int registers;                 // at launch; on AMD, vector and accumulation registers together
    int spill_bytes, reload_bytes; // on AMD, the two are the same
} Usage;

typedef struct Emitted {
    Text llvm_ir;
    Text assembly; // PTX, or AMD's
    Text object;   // relocatable, for ld.lld
    // For each entry, or NULL until registers are allocated: on AMD with the assembly or the object, and on
    // NVIDIA by `assemble_cubin`. Whichever fills it in also reports the spills.
    Usage *usage;
} Emitted;

// Makes one module of these entries, each under its kernel's name, in the context's arena. Threads may call
// it at once. Returns false after reporting errors.
bool backend_emit(Context *cx, const Target *target, Kernel *const *entries, int entry_count,
                  EmitOptions options, Emitted *out);

#endif
