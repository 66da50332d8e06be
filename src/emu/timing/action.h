// What an instruction asks of the machine, in terms that both vendors share. Each vendor's describe.c fills
// in an Action for an Inst, and the clock looks at little else. `fma.rn.f32` and `cp.async.wait_group 2` are
//
//     {ACT_COMPUTE, PIPE_FLOAT, .count = 1}        {ACT_WAIT, .waits[QUEUE_COPY] = 1 + 2}
//
// What depends on the operands, such as the sectors of a load, the vendor tells a Probe as the warp runs.
#ifndef HEDDLE_EMU_ACTION_H
#define HEDDLE_EMU_ACTION_H

#include "timing.h"

typedef enum {
    // An assembler moves these past each other.
    ACT_FREE, // a move, a hint, or what the assembler folds away
    ACT_COMPUTE,
    ACT_SHUFFLE, // crosses lanes by way of shared memory's crossbar
    ACT_PRODUCT, // of one warp, into its registers
    ACT_LOAD,
    ACT_STORE,
    ACT_ATOMIC,
    ACT_COPY,  // from global to shared memory, an address for each lane
    ACT_SPILL, // a register's trip to local memory, which only the assembler knows of
    ACT_RELOAD,
    // Nothing moves past these.
    ACT_ORDER,          // does nothing else
    ACT_GROUP_PRODUCT,  // one warp's share of a product in the background
    ACT_UNIT_PRODUCT,   // one that a single lane starts, and that takes all the quarters
    ACT_TENSOR_ACCESS,  // to tensor memory
    ACT_ALLOCATE,       // tensor memory, or frees it
    ACT_RESIZE,         // to `offset` registers
    ACT_WAIT,           // only commits or waits
    ACT_FENCE,          // waits for the warp's stores, and then for a trip to L2
    ACT_PROXY_FENCE,    // for shared memory alone
    ACT_BULK,           // a bulk copy
    ACT_MAP,            // makes a tensor map
    ACT_SETUP,          // starts or ends an mbarrier's life
    ACT_ARRIVE,         // at an mbarrier, once the work in `after` is over
    ACT_AWAIT,          // gives whether an mbarrier's phase has ended
    ACT_BARRIER,        // of a block
    ACT_CLUSTER_ARRIVE, // at the cluster's barrier
    ACT_CLUSTER_WAIT,
    ACT_BRANCH,
    ACT_END, // of the lanes, or of the launch by a trap
} ActionKind;

typedef enum { PIPE_NONE, PIPE_FLOAT, PIPE_INTEGER, PIPE_DOUBLE, PIPE_SPECIAL, PIPE_MATRIX, PIPE_COUNT } Pipe;

// An instruction that is one of these forms vanishes into a user that absorbs the form.
typedef enum {
    FORM_ADD = 1 << 0,     // of integers
    FORM_SCALE = 1 << 1,   // an integer product, or a shift to the left
    FORM_LOGIC = 1 << 2,   // and, or, xor
    FORM_SHIFT = 1 << 3,   // to the right
    FORM_TIMES = 1 << 4,   // a float product that may be contracted
    FORM_EXTREME = 1 << 5, // the minimum or maximum of two floats
    // A user takes in only one of the forms above, and any number of those below.
    FORM_WIDEN = 1 << 6,  // of an integer
    FORM_SIGN = 1 << 7,   // a float's negation or magnitude
    FORM_NARROW = 1 << 8, // a conversion of one float to 16 bits
    FORM_PART = 1 << 9,   // picks bytes out of a register
} Form;

enum { MOST_PENDING = 63 }; // groups of a queue that a wait can leave

typedef struct Action {
    uint8_t kind, pipe;
    uint16_t form, absorbs;
    float count;   // machine instructions
    float special; // those among them that go to the special-function pipe
    // A product's cost for each flop, beside one of 16 bits: at the unit's peak, and as this instruction.
    float peak_cost, cost;
    int operand_bytes;         // that the unit reads from shared memory for a product in the background
    bool is_scalar_if_uniform; // the scalar unit can do it
    bool gives_uniform;        // its result is the same on all lanes, whatever its inputs
    bool is_argument;          // it only reaches the kernel's arguments, which cost nothing
    bool skips_l1;
    bool releases;              // a fence comes first
    uint8_t after;              // a QueueKind
    uint16_t observed;          // a bit for each input that `observe` reads
    uint16_t queues;            // a bit for each QueueKind that its completion joins
    uint16_t commits;           // and for each in which it closes a group
    uint8_t waits[QUEUE_COUNT]; // before it issues, fewer than this many groups are pending; 0 for no wait
} Action;

#define QUEUE_BIT(queue) (1 << QUEUE_##queue)

static inline uint16_t first_inputs(int count) {
    return (uint16_t)((1 << count) - 1);
}
static inline bool is_access(ActionKind kind) {
    return kind >= ACT_LOAD && kind <= ACT_COPY;
}
static inline bool is_product(ActionKind kind) {
    return kind == ACT_PRODUCT || kind == ACT_GROUP_PRODUCT || kind == ACT_UNIT_PRODUCT;
}

// ---- What a vendor tells a probe (probe.c). A shared address holds its block's rank.

typedef struct Probe Probe;

// One side of an access: `bytes` at each of the lanes' addresses in `space`.
void probe_lanes(Probe *probe, Space space, LaneMask lanes, const uint64_t *addresses, int bytes,
                 bool writes);

// A bulk copy is any number of runs of global memory, and then a call for each block that it reaches.
typedef struct Bulk {
    uint32_t shared;  // the address on the side of shared memory
    uint32_t barrier; // the one that a load signals; 0 for a store
    int bytes, rows;
    bool reduces;
    bool is_shared; // the data is that of the call before
} Bulk;

void probe_run(Probe *probe, uint64_t address, uint64_t bytes, bool writes);
void probe_bulk(Probe *probe, Bulk bulk);
// `bytes` are those that the phase now expects, or has got if negative. A new barrier expects `arrivals`.
void probe_signal(Probe *probe, uint32_t barrier, int arrivals, int bytes);
void probe_await(Probe *probe, uint32_t barrier, int parity);
void probe_columns(Probe *probe, int columns); // of tensor memory; negative if they are freed

typedef struct UnitProduct {
    double flops;
    double peak_cost, cost; // as in an Action
    int operand_bytes;      // that each unit reads from shared memory
    int units;
} UnitProduct;

void probe_product(Probe *probe, UnitProduct product);

// Gpu.timing
typedef struct Timing {
    Action (*describe)(const Gpu *gpu, const Inst *inst);
    // Tells the probe what the instruction would do, without doing it.
    void (*observe)(Probe *probe, Warp *warp, const Inst *inst, const Action *action, LaneMask active);
} Timing;

#endif
