// What AMD's instructions do at run time, where the core has no handler.
#ifndef HEDDLE_EMU_AMDGPU_HANDLERS_H
#define HEDDLE_EMU_AMDGPU_HANDLERS_H

#include "../timing/action.h"

// ---- Numbers (numbers.c)

// In: four slots. Byte i of the result is the byte of input i that byte i of `offset` picks.
void amd_gather_bytes(const Inst *inst, const Operands *io);

// Each lane's words are one stream of bits. Gives the `bits` at `start`, with anything above them.
void amd_read_field(const uint32_t *const *words, int start, int bits, uint32_t *fields);

typedef struct Repacking {
    int total_bits;
    int from_bits, from_stride, to_bits, to_stride; // of an element; strides are in bytes
} Repacking;

void amd_repack_bits(const Inst *inst, const Operands *io); // `detail` is a Repacking

typedef enum {
    WIDE_ADD,
    WIDE_SUB,
    WIDE_MUL,
    WIDE_DIV,
    WIDE_REM,
    WIDE_AND,
    WIDE_OR,
    WIDE_XOR,
    WIDE_SHL,
    WIDE_SHR,
    WIDE_MIN,
    WIDE_MAX,
    WIDE_ABS,
    WIDE_COMPARE,   // `count` is a set of COMPARE_ bits
    WIDE_THREE_WAY, // -1, 0 or 1
    WIDE_RESIZE,
    WIDE_ADD_SATURATED,
    WIDE_SUB_SATURATED,
    WIDE_ADD_OVERFLOWS,
    WIDE_SUB_OVERFLOWS,
    WIDE_MUL_OVERFLOWS,
    WIDE_FUNNEL_LEFT,
    WIDE_FUNNEL_RIGHT,
    WIDE_POPCOUNT,
    WIDE_LEADING_ZEROS,
    WIDE_TRAILING_ZEROS,
    WIDE_REVERSE_BITS,
    WIDE_REVERSE_BYTES,
} WideOp;

enum { WIDEST_INTEGER = 128, MODE_SIGNED = MODE_VENDOR };

// Any `op` on integers of `offset` bits, with a result of `target` bits. Takes MODE_SIGNED.
void amd_wide_integer(const Inst *inst, const Operands *io);

// A function of up to three operands of type `from`, giving a `type`.
typedef struct Formula {
    double (*apply)(double a, double b, double c);
    bool second_is_integer;
} Formula;

void amd_apply_formula(const Inst *inst, const Operands *io); // `detail` is a Formula
void amd_classify(const Inst *inst, const Operands *io);      // in: a `from`, and is.fpclass's mask

// ---- Memory (access.c). An access is the core's, with its kind in the mode.

enum {
    MODE_STORES = MODE_VENDOR << 1,
    MODE_UPDATES = MODE_VENDOR << 2,      // is an atomic
    MODE_SCOPED = MODE_VENDOR << 3,       // has alias scopes, so LLVM lets it pass loads to LDS
    MODE_MAYBE_SCALAR = MODE_VENDOR << 4, // LLVM may give a uniform one to the scalar unit
    MODE_SKIPS_LDS = MODE_VENDOR << 5,    // a fence for some address spaces only
    MODE_SKIPS_GLOBAL = MODE_VENDOR << 6,
    MODE_INVARIANT = MODE_VENDOR << 7,   // the memory never changes during a launch
    MODE_COARSE_ONLY = MODE_VENDOR << 8, // an atomic that does nothing on fine-grained memory
    MODE_MARKED = MODE_VENDOR << 9,      // a load to LDS that LLVM waits for only at a wait for marks
};

// A full field of s_waitcnt stands for no wait at all.
enum { ANY_VM = 63, ANY_LGKM = 15 };

// A buffer's address: the resource, the lane's offset and the scalar offset.
enum { BUFFER_INPUTS = 6 };

Step amd_access(Warp *warp, const Inst *inst, LaneMask active);
// In: a buffer's address, then the data. The first two results are scratch.
Step amd_buffer_access(Warp *warp, const Inst *inst, LaneMask active);
// In: the address in LDS, then a buffer's address or a global one. `count` bytes; `offset` adds to both.
Step amd_load_to_lds(Warp *warp, const Inst *inst, LaneMask active);
Step amd_mark(Warp *warp, const Inst *inst, LaneMask active);
Step amd_wait_for_marks(Warp *warp, const Inst *inst, LaneMask active); // until `offset` of them are left
Step amd_wait_counts(Warp *warp, const Inst *inst, LaneMask active);    // `offset` is s_waitcnt's operand
Step amd_fence(Warp *warp, const Inst *inst, LaneMask active);
Step amd_need_whole_wave(Warp *warp, const Inst *inst, LaneMask active);
void amd_observe(Probe *probe, Warp *warp, const Inst *inst, const Action *action, LaneMask active);

// ---- Products (mfma.c)

int amd_product_bits(const Inst *inst); // in an element of its wider operand

#endif
