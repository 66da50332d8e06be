// A target is one record. Its backend holds the row; passes read it and never ask for a target by name.
#ifndef HEDDLE_TARGET_H
#define HEDDLE_TARGET_H

#include "heddle/layout.h"

typedef enum { VENDOR_NVIDIA, VENDOR_AMD } Vendor;

// One matrix instruction, for one element type: [m, k] @ [k, n].
typedef struct MatrixUnit {
    const char *name;        // its family, as the manual calls it
    const char *instruction; // for the backend
    Element element;
    int m, n, k;       // one that takes a range of N gives the step
    int warps;         // that issue it together
    bool asynchronous; // it reads B, and perhaps A, from shared memory in the background
    bool k_major;      // an operand in shared memory must be contiguous along K
    // Of one instruction's operands and accumulator, where they may be in registers.
    const Layout *a, *b, *c;
} MatrixUnit;

typedef struct Target {
    const char *name;
    Vendor vendor;
    int architecture; // NVIDIA: 10 * major + minor of the compute capability
    bool portable;    // its PTX also runs on later architectures
    int warp_size;
    int max_warps;        // in a block
    int shared_bytes;     // for one block
    int register_file;    // 32-bit registers that the threads of a block share
    int thread_registers; // the most that one thread can have
    int named_barriers;
    bool spatial;          // has the spatial schedule: mbarriers, TMA, and registers that move between warps
    int max_cluster;       // blocks; 1 if there are no clusters
    bool multicast;        // is worth using
    unsigned async_sizes;  // the bytes that a thread's asynchronous copy may move, as a set of powers of two
    int async_chunk;       // if not 0, a warp's asynchronous copy writes this many neighbouring bytes
    bool bounded_accesses; // global memory has accesses with 32-bit offsets and a range check
    bool loose_vectors;    // a vector in global memory needs only its element's alignment
    int phase_warps;       // if not 0, the warps of a block that swap phases, as two groups
    int chiplets;          // if not 0, blocks go to this many caches in turn
    int tensor_columns;    // of tensor memory, which then holds the accumulators of the asynchronous units
    const MatrixUnit *units; // the best first
    int unit_count;
} Target;

// The unit of a `dot` or `issue`, or NULL for plain multiply-adds.
static inline const MatrixUnit *product_unit(const Target *target, const Op *product) {
    return product->at.unit ? &target->units[product->at.unit - 1] : NULL;
}

static inline bool uses_tensor_memory(const Target *target, const MatrixUnit *unit) {
    return unit && unit->asynchronous && target->tensor_columns;
}

// An accumulator or left operand of such a unit, on its way to or from tensor memory. The unit's own layouts
// are then those of one warp. No lane has a copy.
Layout layout_in_tensor_memory(const MatrixUnit *unit, Type type, int warps);
// The accumulator of a product: the unit's own layout, repeated over warps and registers. Along M the warps
// come before the repeats, and along N after them. With `by_rows`, warps share a row only as a last resort.
Layout layout_accumulator(const MatrixUnit *unit, Type type, int warps, bool by_rows);
// Operand 0 or 1, of depth `k`, in registers: each warp holds what its part of `accumulator` needs.
Layout layout_operand(const MatrixUnit *unit, const Layout *accumulator, int which, int k);

#endif
