// What the files of the AMD backend share. [CDNA n] cites a section of the instruction set manuals of CDNA
// GPUs.
#ifndef HEDDLE_BACKEND_AMDGPU_H
#define HEDDLE_BACKEND_AMDGPU_H

#include "../common/lower.h"

enum { CDNA2 = 0x90a, CDNA3 = 0x942, CDNA4 = 0x950 }; // as a target's `architecture`
enum { WAVE_SIZE = 64, AMDGPU_TARGET_COUNT = 3 };

extern const Target amdgpu_targets[AMDGPU_TARGET_COUNT];
extern const ScalarHooks amdgpu_scalar_hooks;

typedef struct AmdgpuState {
    bool staggered;            // One wave group is a barrier behind the other.
    bool pins_reads, has_read; // see `amdgpu_lower_product`
    Map swizzles;              // from a buffer to its SharedTile
} AmdgpuState;

static inline AmdgpuState *amdgpu_state(const Lowering *l) {
    return l->state;
}

// ---- entry.c

// Where the runtime puts what it adds to a kernel's arguments (AMDGPUUsage, code object V5).
typedef enum { HIDDEN_BLOCK_COUNT = 0, HIDDEN_PRINTF_BUFFER = 72 } HiddenArgument;

void amdgpu_begin_entry(Lowering *l);
void amdgpu_end_entry(Lowering *l);
LLVMValueRef amdgpu_hidden_argument(Lowering *l, HiddenArgument which, LLVMTypeRef type);
LLVMValueRef amdgpu_special(Lowering *l, Special which);

// ---- scalar.c. These return whether they lowered the op.

bool amdgpu_compute_in_pairs(Lowering *l, const Op *op);
bool amdgpu_compare_wide_scalars(Lowering *l, const Op *op);

// ---- lanes.c

LLVMValueRef amdgpu_uniform(Lowering *l, LLVMValueRef word);
LLVMValueRef amdgpu_shuffle(Lowering *l, LLVMValueRef word, LLVMValueRef lane);
LLVMValueRef amdgpu_butterfly(Lowering *l, LLVMValueRef word, int mask);

// ---- waits.c

void amdgpu_barrier(Lowering *l, int number, int warps);
void amdgpu_drain(Lowering *l);
void amdgpu_stagger(Lowering *l, const Op *op);
void amdgpu_swap(Lowering *l, const Op *op);
void amdgpu_set_priority(Lowering *l, bool high);
void amdgpu_stop_scheduler(Emitter *e); // LLVM moves no instruction across this point
void amdgpu_copy_wait(Lowering *l, const Op *wait);

// ---- buffers.c

LLVMValueRef amdgpu_load(Lowering *l, const GlobalAddress *from, int bytes, LLVMValueRef when);
void amdgpu_store(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when);
bool amdgpu_copy_directly(Lowering *l, const Op *copy); // false if it must pass through registers
// Returns how many loads to LDS every wave is sure to issue for the copy.
int amdgpu_copy_instructions(Lowering *l, const Op *copy);

// ---- atomics.c

LLVMValueRef amdgpu_atomic(Lowering *l, const Op *op, LLVMValueRef pointer, LLVMValueRef value);

// ---- banks.c

void amdgpu_swizzle(Lowering *l, const Op *buffer, SharedTile *tile);

// ---- matrix.c

enum { TRANSPOSED_BYTES = 8 }; // the bytes that each lane of a transposing read addresses

// Returns whether transposing reads can fill `layout`. `naming` then tells which bytes each lane addresses.
bool amdgpu_naming_layout(const Target *target, const SharedTile *tile, const Layout *layout, Layout *naming);
// Returns false if the portable `lower_product` needs nothing added.
bool amdgpu_lower_product(Lowering *l, const Op *issue);
int amdgpu_tuple_width(Lowering *l, const Value *tile);
void amdgpu_multiply(Lowering *l, const MatrixUnit *unit, const Fragment *a, const Fragment *b,
                     LLVMValueRef *c);
bool amdgpu_transfer(Lowering *l, const Transfer *transfer);

// ---- metadata.c

void amdgpu_measure(Arena *arena, Kernel *const *entries, int entry_count, Emitted *emitted);

// ---- print.c

void amdgpu_print(Lowering *l, const char *format, int count, const LLVMValueRef *arguments);
void amdgpu_fail(Lowering *l, const Op *assertion);

#endif
