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
    int m, n, k;       // the instruction's shape; where N may vary, `n` is its step
    int warps;         // how many warps issue it together
    bool asynchronous; // it reads B, and perhaps A, from shared memory in the background
    bool k_major;      // an operand in shared memory must be contiguous along K
    // The layouts of one instruction's operands and accumulator, where they may be in registers.
    const Layout *a, *b, *c;
    int rate;          // multiply-adds in one cycle of one SM
    unsigned takes[2]; // as bits, the types that A and B may have; if 0, only `element`
    // A scaled unit multiplies each `run` elements along K by one `scale`. Its scales' layouts are of [m, k /
    // run] and [k / run, n].
    int run;
    Element scale;
    const Layout *scales[2];
} MatrixUnit;

static inline bool unit_takes(const MatrixUnit *unit, int which, Element element) {
    return unit->takes[which] ? unit->takes[which] >> element & 1 : element == unit->element;
}

// The speed of the target's usual GPU. Rates are for one cycle of one SM, and latencies are in cycles.
typedef struct Costs {
    const char *gpu;
    int units;                        // SMs or CUs
    int resident_warps;               // the most warps on one SM or CU
    double vector_rate, special_rate; // elements in a cycle
    double shared_bytes, tensor_bytes;
    double port_bytes, store_bytes; // to and from L2, if the other SMs are idle
    double l2_bytes, memory_bytes;  // an SM's share when all SMs are busy
    double shared_latency, tensor_latency, l2_latency, memory_latency;
    double product_latency;                 // after its last instruction leaves the unit
    double barrier_latency, signal_latency; // to pass or arrive; and from an arrival to a waiter's start
    double copy_issue;                      // of a TMA instruction
    double block_cycles;                    // from a block's start to its first load
} Costs;

typedef struct Target {
    const char *name;
    Vendor vendor;
    int architecture; // NVIDIA: 10 * major + minor of the compute capability
    int ptx_version;  // NVIDIA: the first that has the target, in tenths
    bool portable;    // its PTX also runs on later architectures
    int warp_size;
    int max_warps;             // in a block
    int shared_bytes;          // for one block
    int reserved_shared_bytes; // what the driver takes for each block, beyond `shared_bytes`
    int register_file;         // 32-bit registers that the threads of a block share
    int thread_registers;      // the most that one thread can have
    int named_barriers;
    bool spatial;          // has the spatial schedule: mbarriers, TMA, and registers that move between warps
    bool dependent_launch; // a launch can start while the one before it ends
    int max_cluster;       // blocks; 1 if there are no clusters
    bool multicast;        // TMA multicast is worth using
    unsigned async_sizes;  // the bytes that a thread's asynchronous copy may move, as a set of powers of two
    int async_chunk;       // if not 0, a warp's asynchronous copy writes this many neighbouring bytes
    bool bounded_accesses; // global memory has accesses with 32-bit offsets and a range check
    bool loose_vectors;    // a vector in global memory needs only its element's alignment
    bool packed_bf16;      // one instruction multiplies two bf16
    bool vector_additions; // an atomic addition of floats may take a vector
    int wave_group_warps;  // if not 0, the warps of a block that can alternate as two wave groups
    bool loads_in_order; // one counter tracks all of a warp's loads, so a wait for one covers those before it
    int chiplets;        // if not 0, blocks go to this many caches in turn
    int tensor_columns;  // tensor memory's columns; if not 0, asynchronous units accumulate there
    const MatrixUnit *units; // the best first
    int unit_count;
    const Costs *costs;
} Target;

// The unit of a `dot` or `issue`, or NULL for plain multiply-adds.
static inline const MatrixUnit *product_unit(const Target *target, const Op *product) {
    return product->at.unit ? &target->units[product->at.unit - 1] : NULL;
}

// Whether the target can make an access in vectors, where they are aligned.
static inline bool takes_vectors(const Target *target, const Op *access) {
    if (!access->at.adds) return access->code != OP_ATOMIC;
    Element element = access_type(access).element;
    return target->vector_additions && element_is_float(element) && element != F64;
}

static inline bool uses_tensor_memory(const Target *target, const MatrixUnit *unit) {
    return unit && unit->asynchronous && target->tensor_columns;
}

// The register layout of an accumulator or A operand on its way to or from tensor memory. The unit's own
// layouts are then those of one warp. No element is replicated.
Layout layout_in_tensor_memory(const MatrixUnit *unit, Type type, int warps);

typedef struct Sharing {
    bool whole_rows;   // warps share a row only as a last resort
    bool b_is_k_major; // in shared memory
} Sharing;

// The accumulator of a product: the unit's own layout, repeated over warps and registers. Along M the warps
// come before the repeats, and along N after them.
Layout layout_accumulator(const MatrixUnit *unit, Type type, int warps, Sharing sharing);
// An operand of a product of depth `k`, or its scales, in registers: each warp holds what its part of
// `accumulator` needs.
Layout layout_operand(const MatrixUnit *unit, const Layout *accumulator, int which, int k);

#endif
