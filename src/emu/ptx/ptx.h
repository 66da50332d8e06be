// NVIDIA's GPUs: loading PTX, and what the handlers of its instructions share.
#ifndef HEDDLE_EMU_PTX_H
#define HEDDLE_EMU_PTX_H

#include "../core/machine.h"
#include "../timing/action.h"

enum { WARP_LANES = 32, GROUP_WARPS = 4, MOST_WARPS = 32, CHUNK_BYTES = 16, MBARRIER_BYTES = 8 };

const Gpu *ptx_gpu(const char *target); // NULL if there is no such target
extern const Timing ptx_timing;

// On failure, puts "line N: why" in `message` and returns STATUS_INVALID_VALUE, or STATUS_ILLEGAL_INSTRUCTION
// for a module that targets another GPU.
Status ptx_load(const Gpu *gpu, const char *text, Module **module, char *message, size_t message_bytes);

typedef struct Mbarrier Mbarrier;

// Block.vendor. Each part resets its own when a block starts.
typedef struct PtxBlock {
    struct Mbarriers *mbarriers;
    struct Warpgroups *warpgroups;
    struct TensorMemory *tensor_memory;
    Map acquired_maps;   // from a tensor map in global memory to the write that the block has acquired
    const Inst *trigger; // by which it has let the next launch start
} PtxBlock;

static inline PtxBlock *ptx_block(const Block *block) {
    return block->vendor;
}

static inline uint32_t ptx_shared_address(Place place) {
    return (uint32_t)(place.region->base + place.offset);
}
// The same place in the shared memory of the block of that rank. Faults if there is none.
Place ptx_place_in_rank(Warp *warp, int lane, Place place, int rank);

// Moves the 16-byte chunks of a shared address about, in a pattern `width` bytes wide [PTX 5.5.7]. With an
// `atom` above 16, chunks move in runs of that many bytes.
static inline uint32_t ptx_swizzle(uint32_t address, int width, int atom) {
    return width ? address ^ (address >> 7 & (uint32_t)(width / atom - 1)) * (uint32_t)atom : address;
}

// ---- mbarrier.c. A kernel that calls these must have `uses_signals`.

// Faults unless the place holds a barrier whose initialization the lane has seen.
Mbarrier *ptx_mbarrier(Warp *warp, int lane, Place place);
// A copy that signals the barrier stamps its accesses so, at its own sites.
Stamp ptx_signal_stamp(Warp *warp, int lane, Mbarrier *barrier);
// Some time later, lands the event's moves and credits the barrier with `bytes`.
Event *ptx_complete_later(Warp *warp, Mbarrier *barrier, Stamp stamp, int64_t bytes);
// Some time later, arrives `count` times, and reveals that the warp's queue is done up to `time`. If
// `releases`, the arrival also publishes the warp's own writes so far.
void ptx_arrive_later(Warp *warp, Mbarrier *barrier, int count, QueueKind queue, uint32_t time,
                      bool releases);
void ptx_reset_mbarriers(Block *block);
void ptx_check_signals_over(Warp *last);
void ptx_observe_mbarrier(Probe *probe, Warp *warp, const Inst *inst, LaneMask active);

// ---- copy.c

void ptx_check_stores_over(Warp *last);
void ptx_observe_copy(Probe *probe, Warp *warp, const Inst *inst, LaneMask active);

// ---- dependent.c

void ptx_check_allocation_is_early(Warp *warp); // of tensor memory
void ptx_check_someone_waited(Warp *last);

// ---- matrix.c. Products work on dense f32 operands, in which an uninitialized element is a NaN.

typedef struct Dense {
    float *values; // element k of row i (for B, of column i) is at i * row_step + k * k_step
    int row_step, k_step;
    bool *garbage; // for each row: whether it has an uninitialized element. The reader only ever sets it.
} Dense;

// What a matrix descriptor says.
typedef struct SharedOperand {
    uint32_t start, leading_bytes, stride_bytes;
    int swizzle; // its width in bytes, or 0
    bool mn_major;
    bool is_dense; // a chunk holds 32 elements of 4 bits. Otherwise 16 narrow ones are padded to a chunk.
    ValueType type;
} SharedOperand;

// The descriptors of wgmma and tcgen05 differ only in how they spell the swizzle.
SharedOperand ptx_shared_operand(uint64_t descriptor, int swizzle, ValueType type, bool mn_major);

// Checks, stamps and reads 32 bytes of K for `rows` rows from `first_row`, which go to `dense` from its row
// 0. If `dense` is NULL it only checks and stamps.
void ptx_read_operand(Warp *warp, Stamp stamp, Block *block, const SharedOperand *operand, int first_row,
                      int rows, const Dense *dense);

// Checks, stamps and reads the chunk at byte `along` of a K-major operand's row, as emu_read_bytes does.
bool ptx_read_chunk(Warp *warp, Stamp stamp, Block *block, const SharedOperand *operand, int row, int along,
                    void *data, void *undefined);
// Gives each of a chunk's first `count` elements the low bits of a byte. It may work in place.
void ptx_unpack_chunk(const uint8_t *chunk, int bits, int count, uint8_t *bytes);
// Widens the low `bits` of each word, which it may change. An element that is narrower than its byte is NaN
// unless the padding is zero [PTX 9.7.14.5.14].
void ptx_widen(ValueType type, int bits, uint32_t *words, float *values, int count);

// The last three have scales, and the last two pack their elements densely.
typedef enum { KIND_F16, KIND_TF32, KIND_F8, KIND_I8, KIND_MXF8, KIND_MXF4, KIND_NVF4 } ProductKind;
#define PTX_KINDS "kind::f16 kind::tf32 kind::f8f6f4 kind::i8 kind::mxf8f6f4 kind::mxf4 kind::mxf4nvf4"
enum { MOST_RUNS = 4 };

// d = a * b + c, for one warp: a is m by k, and b is k by n.
typedef struct Product {
    int m, n, k;
    ValueType a, b, c, d;
    int runs; // along k, each with a scale of this type; 0 if there are none
    ValueType scale;
    bool saturates;
    bool is_coarse; // the sums keep only 13 fraction bits
} Product;

// Spreads the registers of an A fragment over `values`, which is m by k [PTX 9.7.14.5].
void ptx_gather_a(const Product *product, const uint32_t *const *registers, float *values);
// Which element of the m by n result a lane holds as the `index`th of its fragment.
static inline int ptx_result_element(int n, int lane, int index) {
    return (lane / 4 + 8 * (index / 2 % 2)) * n + 8 * (index / 4) + 2 * (lane % 4) + index % 2;
}
// `c` and `d` are fragments, and may be the same. A NULL `c` is zero.
void ptx_multiply(const Product *product, const float *a, const float *b, Scales scales,
                  const uint32_t *const *c, uint32_t *const *d);

// ---- wgmma.c

// Faults unless the four warps of a warpgroup come here in the same order, with the same operands.
void ptx_join_warpgroup(Warp *warp, uint64_t operands);
void ptx_reset_warpgroups(Block *block);
void ptx_check_warpgroups(Warp *last);

#endif
