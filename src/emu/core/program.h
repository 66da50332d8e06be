// The emulator's one instruction form, which every vendor's decoder produces.
//
// The core has three headers:
//   program.h  what a decoder (../ptx, ../amdgpu) builds: kernels as arrays of Inst
//   machine.h  what an instruction's handler sees: warps, memory, clocks, queues and faults
//   device.h   what a driver (../cuda, ../hip) calls: memory, modules, launches, streams and graphs
//
// Registers are *slots* of 32 bits for each lane. A 64-bit value takes two, low half first; a predicate is
// 0 or 1; a narrower value lies in the low bits, and readers ignore the rest. Vectors are packed: element i
// of a b-bit type lies at bit i * b of the slots. Constants and thread coordinates are slots that are filled
// when a warp starts, so a handler sees only slots. `add.s64 %rd1, %rd2, 1` becomes
//
//     compute = emu_integer(INT_ADD, TYPE_S64), out = {rd1, rd1 + 1}, in = {rd2, rd2 + 1, one, zero}
//
// An instruction has either a Compute or an Effect. A Compute is a pure function of its inputs on all lanes.
// The core masks its results, and finds which of their bits are uninitialized by running it again with other
// garbage in the uninitialized input bits, so selects, masks, shuffles and products need no rules of their
// own. An Effect does anything else, through machine.h.
#ifndef HEDDLE_EMU_PROGRAM_H
#define HEDDLE_EMU_PROGRAM_H

#include "heddle/support.h"

enum { MAX_LANES = 64, MAX_OPERANDS = 144, MAX_SITES = 1 << 16, MAX_SLOTS = 1 << 20 };

typedef uint64_t LaneMask;
typedef uint32_t Slot;
typedef struct Inst Inst;
typedef struct Warp Warp;

// Slot 0 is no operand. It reads as garbage, and takes results that nobody wants.
enum { NO_SLOT = 0 };

// Warps have 32 or 64 lanes; saying so lets the compiler vectorize with no remainder loop.
#define EACH_LANE(lane, lanes) for (int lane = 0; lane < ((lanes) & ~31); lane++)
#define EACH_ACTIVE(lane, mask)                                                      \
    for (LaneMask lane##_rest = (mask); lane##_rest; lane##_rest &= lane##_rest - 1) \
        for (int lane = __builtin_ctzll(lane##_rest), lane##_once = 1; lane##_once; lane##_once = 0)

static inline int first_lane(LaneMask lanes) {
    return __builtin_ctzll(lanes);
}
static inline LaneMask lane_bit(int lane) {
    return (LaneMask)1 << lane;
}

#define UNUSED __attribute__((unused))

// For the few loops that gain most from wide vectors. The loader picks the version that the processor runs.
// Only for static functions: GCC would export any other.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define WIDE_VECTORS __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define WIDE_VECTORS
#endif

static inline void copy_lanes(uint32_t *to, const uint32_t *from, int lanes) {
    __builtin_memcpy(to, from, 32 * sizeof *to);
    if (lanes > 32) __builtin_memcpy(to + 32, from + 32, 32 * sizeof *to);
}

typedef enum {
    TYPE_U8,
    TYPE_S8,
    TYPE_U16,
    TYPE_S16,
    TYPE_U32,
    TYPE_S32,
    TYPE_U64,
    TYPE_S64,
    TYPE_F16,
    TYPE_BF16,
    TYPE_F32,
    TYPE_F64,
    TYPE_TF32,
    TYPE_E4M3,
    TYPE_E5M2,
    TYPE_E4M3_FNUZ,
    TYPE_E5M2_FNUZ,
    TYPE_E8M0,
    TYPE_UE4M3, // NaN if the bit that would be its sign is set
    TYPE_E2M3,
    TYPE_E3M2,
    TYPE_E2M1,
} ValueType;

// A narrower type counts as one.
static inline int type_bytes(ValueType type) {
    static const uint8_t bytes[] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8, 4, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    return bytes[type];
}
static inline int type_bits(ValueType type) {
    return type == TYPE_E2M1 ? 4 : type >= TYPE_E2M3 ? 6 : 8 * type_bytes(type);
}
// From one element of a vector in slots to the next.
static inline int type_stride_bits(ValueType type) {
    return type == TYPE_E2M1 ? 4 : 8 * type_bytes(type);
}
static inline bool type_is_float(ValueType type) {
    return type >= TYPE_F16;
}
static inline bool type_is_signed(ValueType type) {
    return !type_is_float(type) && type % 2 == 1;
}
static inline double type_least_normal(ValueType type) { // of a float of 16 bits or more
    return type == TYPE_F16 ? 0x1p-14 : type == TYPE_F64 ? 0x1p-1022 : 0x1p-126;
}
static inline int slots_for(int bytes) {
    return (bytes + 3) / 4;
}
// The low `width` bits, from 1 to 64 of them, as a signed or an unsigned number.
static inline uint64_t extend_bits(uint64_t bits, int width, bool is_signed) {
    int spare = 64 - width;
    return is_signed ? (uint64_t)((int64_t)(bits << spare) >> spare) : bits << spare >> spare;
}

typedef enum {
    SPACE_GENERIC,
    SPACE_GLOBAL,
    SPACE_SHARED,  // of this block
    SPACE_CLUSTER, // shared memory of any block in the cluster
    SPACE_LOCAL,
    SPACE_PARAM,
} Space;

// A generic address is its space's window plus its address there. A shared address holds its block's rank
// in the cluster above RANK_SHIFT.
#define WINDOW_OF(space) ((uint64_t)(space) << 40)
enum { RANK_SHIFT = 24 };

static inline uint64_t generic_base(Space space) {
    return space == SPACE_GLOBAL ? 0 : WINDOW_OF(space == SPACE_CLUSTER ? SPACE_SHARED : space);
}
// The window of shared memory spans the cluster.
static inline Space space_of_generic(uint64_t address) {
    uint64_t window = address / WINDOW_OF(1);
    if (window == SPACE_SHARED) return SPACE_CLUSTER;
    return window == SPACE_LOCAL || window == SPACE_PARAM ? (Space)window : SPACE_GLOBAL;
}

// SCOPE_NONE marks a weak access.
typedef enum { SCOPE_NONE, SCOPE_WARP, SCOPE_BLOCK, SCOPE_CLUSTER, SCOPE_DEVICE } Scope;
typedef enum { ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP, ROUND_AWAY } Rounding;

// A warp's streams of background work. Each finishes in order; see machine.h.
typedef enum {
    QUEUE_NONE,       // the warp itself
    QUEUE_COPY,       // copies to shared memory
    QUEUE_PRODUCT,    // matrix products
    QUEUE_BULK_READ,  // the reads of bulk stores
    QUEUE_BULK_WRITE, // their writes
    QUEUE_TENSOR_LOAD,
    QUEUE_TENSOR_STORE,
    QUEUE_SHARED, // plain accesses that the warp itself sees in order, and others only after a wait
    QUEUE_GLOBAL,
    QUEUE_COUNT,
} QueueKind;

// A Compute's results never alias its inputs. It must not trap on garbage, since idle lanes run too.
typedef struct Operands {
    int lanes;
    LaneMask active;
    const uint32_t *in[MAX_OPERANDS];
    uint32_t *out[MAX_OPERANDS];
} Operands;

// A lane's 64-bit value in two rows of operands.
static inline uint64_t read_pair(const uint32_t *const *rows, int lane) {
    return rows[0][lane] | (uint64_t)rows[1][lane] << 32;
}
static inline void write_pair(uint32_t *const *rows, int lane, uint64_t value) {
    rows[0][lane] = (uint32_t)value;
    rows[1][lane] = (uint32_t)(value >> 32);
}

typedef enum {
    STEP_NEXT,  // go on, unless the handler put the warp to sleep
    STEP_RETRY, // the handler put the warp to sleep; run this instruction again when it wakes
    STEP_MOVED, // the lanes have jumped or exited
} Step;

typedef void (*Compute)(const Inst *inst, const Operands *io);
typedef Step (*Effect)(Warp *warp, const Inst *inst, LaneMask active);

enum {
    INST_ALIGNED = 1 << 0,      // waits until all live lanes are here; all or none pass the guard
    INST_MEMBERS = 1 << 1,      // waits until the live lanes in its last input, a mask, are here
    INST_CROSS_LANE = 1 << 2,   // a lane's result depends on other lanes' inputs
    INST_STRICT = 1 << 3,       // any uninitialized bit among a lane's inputs spoils its results
    INST_MOVE = 1 << 4,         // copies slots, which an assembler would coalesce even in flight
    INST_HELPER = 1 << 5,       // part of another instruction, so not counted
    INST_GUARD_NOT = 1 << 6,    // runs where the guard is 0
    INST_WIDE_ADDRESS = 1 << 7, // the address takes two slots
    INST_OWN_FLIGHT = 1 << 8,   // the handler itself checks for registers in flight
    INST_BRANCH = 1 << 9,       // may jump to `target`
    INST_ENDS_PATH = 1 << 10,   // unless guarded, never reaches the next instruction
    INST_LISTED = 1 << 11,      // see emu_note_form
    INST_OVERLAPS = 1 << 12,    // set by the builder: a result is also an input
    INST_HOLLOW = 1 << 13,      // set by the clock: a bulk copy signals, but moves no data
};

// Bits of Inst.mode that the core's handlers know. A vendor's own handlers may use the upper 16.
enum {
    MODE_FLUSH = 1 << 0,    // f32 and f16 subnormals, in and out, become zero
    MODE_SATURATE = 1 << 1, // to [0, 1], or to the integer type's range
    MODE_FINITE = 1 << 2,   // to the largest finite value
    MODE_RELU = 1 << 3,
    MODE_NAN = 1 << 4,        // min and max propagate NaN
    MODE_ABS = 1 << 5,        // min and max compare magnitudes
    MODE_XOR_SIGN = 1 << 6,   // and give the product of the signs
    MODE_INTEGRAL = 1 << 7,   // a conversion rounds to a whole number
    MODE_NAN_IS_MIN = 1 << 8, // NaN converts to 1 << (bits - 1), not 0
    MODE_ACQUIRE = 1 << 9,
    MODE_RELEASE = 1 << 10,
    MODE_PACKED = 1 << 11,    // a memory access's narrow elements share slots; otherwise each has its own
    MODE_ONE_PLACE = 1 << 12, // all warps that wait at a block barrier promise to do so at this instruction
    MODE_VENDOR = 1 << 16,
};

// How shared memory serves one instruction: which lanes go together, and over how many banks.
typedef struct Banking {
    int banks;
    LaneMask groups[16]; // the unused ones are empty
} Banking;

struct Inst {
    Compute compute;
    Effect effect;
    const Slot *in, *out;
    uint16_t in_count, out_count;
    uint16_t flags;
    uint16_t needed; // an Effect's first so many inputs must be initialized on active lanes
    Slot guard;
    int rank; // set by the builder: diverged lanes at the lowest rank run first, so that they meet again
    uint32_t mode;
    uint8_t op, type, from, count; // `count` elements of `type`, made from elements of type `from`
    uint8_t round, space, scope, queue;
    uint8_t alignment;      // that an access promises; 0 for its size
    const Banking *banking; // NULL for as many neighbouring lanes as fill the banks
    uint16_t read_site, write_site;
    int target;
    int64_t offset;     // added to the address, or whatever constant the handler wants
    const void *detail; // the handler's own
    int64_t matrix_flops;
    int line;           // in the module's text
    const char *text;   // its name there
    const char *origin; // "file:line" from the module's line table, or NULL
};

// One way in which one instruction touches memory. Shadow state remembers accesses by their site.
typedef struct Site {
    int inst;
    uint8_t scope;
    bool writes;
    bool async_proxy; // sees the generic proxy's accesses only through a proxy fence
    bool feeds_async; // reaches the async proxy with no such fence, unless the checks are strict
    bool read_only;   // the memory must not change during the whole launch
    bool reserves;    // makes the memory a barrier object, which strict checks let no plain access touch
} Site;

typedef enum {
    PRESET_CONSTANT,
    PRESET_SHARED_ADDRESS,  // `value` in this block's shared memory
    PRESET_DYNAMIC_ADDRESS, // `value` bytes into its dynamic part
    PRESET_THREAD,          // for these, `value` is the axis
    PRESET_BLOCK_SIZE,
    PRESET_BLOCK,
    PRESET_GRID_SIZE,
    PRESET_CLUSTER,
    PRESET_CLUSTER_COUNT,
    PRESET_BLOCK_IN_CLUSTER,
    PRESET_CLUSTER_SIZE,
    PRESET_RANK,
    PRESET_RANK_COUNT,
    PRESET_LANE,
    PRESET_LANE_MASK, // `value` is a set of COMPARE_ bits: the lanes that stand so to this one
    PRESET_WARP,
    PRESET_UNIT,
    PRESET_UNIT_COUNT,
    PRESET_DYNAMIC_BYTES,
} PresetKind;

typedef struct Preset {
    uint32_t kind, value;
    Slot slot;
} Preset;

typedef struct Param {
    int offset, bytes;
} Param;

typedef struct Kernel {
    const char *name;
    const struct Gpu *gpu;
    VEC(Inst) code;
    VEC(Site) sites;
    VEC(Preset) presets;
    VEC(Param) params;
    int slot_count, param_bytes, local_bytes;
    int shared_bytes, dynamic_offset; // static shared memory, and where the dynamic part starts after it
    int max_dynamic_bytes;
    int max_threads, required_block[3], required_cluster[3], max_cluster_blocks; // 0 if not given
    int max_registers, min_blocks;
    int registers; // of each thread, as the clock guesses them; 0 unless it is on
    bool needs_cluster, large_clusters;
    unsigned queues;   // a bit for each QueueKind in use
    bool uses_flight;  // registers can be in flight
    bool uses_signals; // background work signals barrier objects, which are then agents
    bool uses_async_proxy;
    bool resizes_registers;
    const struct Printer *printer; // if it leaves what it prints for the host
} Kernel;

// ---- Building a kernel (program.c). Start with emu_builder; all memory comes from the arena.

typedef struct KernelBuilder {
    Arena *arena;
    Kernel *kernel;
    Map presets;
} KernelBuilder;

KernelBuilder emu_builder(Arena *arena, const struct Gpu *gpu, const char *name);
Slot emu_new_slots(KernelBuilder *builder, int count); // consecutive, and uninitialized
Slot emu_preset(KernelBuilder *builder, PresetKind kind, uint32_t value);
Slot emu_constant(KernelBuilder *builder, uint32_t value);
uint16_t emu_site(KernelBuilder *builder, Site site); // for the next instruction appended
void emu_append(KernelBuilder *builder, Inst inst);   // copies the lists of operands
// Call when every `target` is set. Returns NULL, or which of the emulator's limits the kernel passes.
const char *emu_finish(KernelBuilder *builder);
void emu_share_slots(Kernel *kernel); // lets values take turns in a slot (slots.c)

// ---- Integer handlers (integer.c). Operands have the same type, except where noted.

typedef enum {
    INT_ADD,
    INT_SUB,
    INT_MUL,
    INT_MAD,
    INT_MUL_HIGH,
    INT_DIV, // all ones for a zero divisor
    INT_REM,
    INT_MIN,
    INT_MAX,
    INT_ABS,
    INT_NEG,
    INT_AND,
    INT_OR,
    INT_XOR,
    INT_NOT,
    INT_SHL, // the amount is one slot, and clamps at the width
    INT_SHR,
    INT_POPCOUNT, // these give one slot
    INT_LEADING_ZEROS,
    INT_COMPARE, // `op` is a set of COMPARE_ bits
    INT_REVERSE,
    INT_OP_COUNT,
} IntegerOp;

enum { COMPARE_LESS = 1, COMPARE_EQUAL = 2, COMPARE_GREATER = 4, COMPARE_UNORDERED = 8 };

Compute emu_integer(IntegerOp op, ValueType type);
void emu_move(const Inst *inst, const Operands *io);   // out[i] = in[i]
void emu_select(const Inst *inst, const Operands *io); // in: the slots if true, those if false, a predicate
void emu_pack(const Inst *inst, const Operands *io);   // `count` narrow values of `type`, a slot each
void emu_unpack(const Inst *inst, const Operands *io);
// From `from` to `type`, then extended by that type's sign to fill the results. Takes MODE_SATURATE.
void emu_convert_integer(const Inst *inst, const Operands *io);

// ---- Float handlers (float.c). They read `op`, `type`, `from`, `count`, `round` and `mode`.

typedef enum {
    FLOAT_CONVERT, // either type may be an integer
    FLOAT_ADD,
    FLOAT_SUB,
    FLOAT_MUL,
    FLOAT_FMA,
    FLOAT_DIV,
    FLOAT_MIN, // of two operands or three
    FLOAT_MAX,
    FLOAT_RECIPROCAL,
    FLOAT_SQRT,
    FLOAT_RSQRT,
    FLOAT_EXP2,
    FLOAT_LOG2,
    FLOAT_SIN,
    FLOAT_COS,
    FLOAT_TANH,
} FloatOp;

Compute emu_float(const Inst *inst); // the fastest handler for these fields
// `op` is a set of COMPARE_ bits and `from` the type. Gives a predicate for each of `count` elements.
void emu_compare_floats(const Inst *inst, const Operands *io);
// Between the low bits of words and f32. These serve matrix instructions; tf32 is truncated.
void emu_widen(ValueType type, const uint32_t *bits, float *values, int count);
double emu_decode(ValueType type, uint64_t bits);
// Types of 8 bits or fewer saturate. Those that lack NaN give their largest value for it.
uint64_t emu_encode(ValueType type, double value);

// ---- Matrix products (matrix.c)

// d[m][n] += a[m][k] * b[k][n], all dense; m is a multiple of 4 and n of 8.
void emu_multiply(int m, int n, int k, const float *a, const float *b, float *d);

// The depth of a product falls into `runs` equal parts, each with its own scales: a[m][runs] and b[runs][n].
typedef struct Scales {
    int runs;
    const float *a, *b;
} Scales;

// Scales each run's sum, so that a huge scale and a tiny one cancel. With no runs it is emu_multiply.
void emu_multiply_scaled(int m, int n, int k, const float *a, const float *b, Scales scales, float *d);
// Adds a sum of products, which f32 holds exactly, to an s32.
uint32_t emu_accumulate_integer(uint32_t accumulator, float sum, bool saturate);

// ---- Memory handlers (access.c). Inputs: the address, then the data. They read `space`, `offset`, `type`,
// `count`, `scope`, `queue`, MODE_ACQUIRE, MODE_RELEASE and a site: `read_site` for a load, else
// `write_site`.

typedef enum {
    ATOMIC_NONE,
    ATOMIC_ADD,
    ATOMIC_SUB,
    ATOMIC_MIN,
    ATOMIC_MAX,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_INCREMENT,
    ATOMIC_DECREMENT,
    ATOMIC_EXCHANGE,
    ATOMIC_COMPARE, // the data is the expected value, then the new one
} AtomicOp;

Step emu_load(Warp *warp, const Inst *inst, LaneMask active); // extends elements by sign to fill `out`
Step emu_store(Warp *warp, const Inst *inst, LaneMask active);
Step emu_atomic(Warp *warp, const Inst *inst, LaneMask active); // `op`; the results are optional

// ---- Control and synchronization handlers (execute.c, barrier.c, clock.c, release.c, queue.c)

Step emu_branch(Warp *warp, const Inst *inst, LaneMask active); // the active lanes go to `target`
Step emu_return(Warp *warp, const Inst *inst, LaneMask active);
Step emu_trap(Warp *warp, const Inst *inst, LaneMask active);
Step emu_nothing(Warp *warp, const Inst *inst, LaneMask active);
Step emu_yield(Warp *warp, const Inst *inst, LaneMask active);
Step emu_fence(Warp *warp, const Inst *inst, LaneMask active); // `scope`, MODE_ACQUIRE, MODE_RELEASE
Step emu_warp_barrier(Warp *warp, const Inst *inst, LaneMask active);
Step emu_commit_group(Warp *warp, const Inst *inst, LaneMask active); // of `queue`
Step emu_wait_group(Warp *warp, const Inst *inst, LaneMask active);   // leaves `offset` groups pending

// Inputs: the barrier's number, a thread count (0 for the block) and, to reduce, a predicate. With
// MODE_RELEASE and MODE_ACQUIRE it orders memory itself; without, it relies on fences around it.
typedef enum { BARRIER_SYNC, BARRIER_ARRIVE, BARRIER_COUNT_TRUE, BARRIER_ALL, BARRIER_ANY } BarrierOp;
Step emu_block_barrier(Warp *warp, const Inst *inst, LaneMask active);
Step emu_cluster_arrive(Warp *warp, const Inst *inst, LaneMask active);
Step emu_cluster_wait(Warp *warp, const Inst *inst, LaneMask active);

#endif
