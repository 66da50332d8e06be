// Blackwell's tensor memory [PTX 9.7.16]: its cells, their allocation, and the order of accesses to them.
//
// Loads, stores, copies and products all run in the background. Each is checked and carried out when it is
// issued, and stamped with a time of its queue that only its completion reveals: a wait for a load or a
// store, the arrival of a commit for the others. Two accesses from different warps need fences as well:
//
//     warp 0                        warp 1
//     tcgen05.ld
//     tcgen05.wait::ld
//     fence::before_thread_sync     (a commit implies it)
//     mbarrier.arrive               mbarrier.try_wait
//                                   fence::after_thread_sync
//                                   tcgen05.mma
//
// Triton's and CUTLASS's GEMMs have no such fence at all, and Triton does not synchronize a pair before it
// frees its memory. So these two rules bind a kernel that has any such fence, and every kernel under strict
// checks.
#ifndef HEDDLE_EMU_TENSOR_MEMORY_H
#define HEDDLE_EMU_TENSOR_MEMORY_H

#include "ptx.h"

// Every access covers whole bands of 16 lanes.
enum { TENSOR_LANES = 128, TENSOR_COLUMNS = 512, BAND_LANES = 16, BANDS = TENSOR_LANES / BAND_LANES };
enum { QUARTER_LANES = 32, HALF_LANES = 64 };

typedef struct TensorCells {
    uint32_t values[TENSOR_LANES][TENSOR_COLUMNS];
    uint32_t undefined[TENSOR_LANES][TENSOR_COLUMNS]; // which bits hold garbage
} TensorCells;

typedef struct TensorArea {
    Block *block;
    unsigned bands; // a bit for each
    int column, columns;
} TensorArea;

static inline int tensor_lane(uint32_t address) {
    return (int)(address >> 16);
}
static inline int tensor_column(uint32_t address) {
    return (int)(address & 0xFFFF);
}
static inline unsigned tensor_bands(int first_lane, int lanes) {
    return ((1U << lanes / BAND_LANES) - 1) << first_lane / BAND_LANES;
}

// ---- tensor_memory.c. In the handlers, `count` is the cta_group.

TensorCells *tensor_cells(Block *block);
Block *tensor_peer(Warp *warp); // the other block of the pair; faults if there is none
void tensor_memory_check_freed(Warp *last);

Step tensor_allocate(Warp *warp, const Inst *inst, LaneMask active); // in: an address, the columns
Step tensor_free(Warp *warp, const Inst *inst, LaneMask active);     // in: a tensor address, the columns
Step tensor_relinquish(Warp *warp, const Inst *inst, LaneMask active);
Step tensor_fence_before(Warp *warp, const Inst *inst, LaneMask active);
Step tensor_fence_after(Warp *warp, const Inst *inst, LaneMask active);

// Checks and records an access. Products with the same non-zero `chain` run in order, and so do a copy and
// a product that reads what it writes [PTX 9.7.16.6.2]. The manual has that only with the copy first. But
// CUTLASS overwrites its scales as soon as it has issued the product before, so it holds both ways.
void tensor_touch(Warp *warp, Stamp stamp, TensorArea area, uint64_t chain);
// Does what a commit does to the lane's products, and returns the time of QUEUE_PRODUCT that its arrival
// reveals.
uint32_t tensor_commit_products(Warp *warp, int lane);

// ---- tensor_access.c. The first input is a tensor address. `op` is the shape, MODE_PACKED puts
// the low halves of two cells in each register, and `offset` is the split of SHAPE_16X32_TWICE.

typedef enum { SHAPE_32X32, SHAPE_16X32_TWICE, SHAPE_16X64, SHAPE_16X128, SHAPE_16X256 } TensorShape;

Step tensor_load(Warp *warp, const Inst *inst, LaneMask active);
Step tensor_store(Warp *warp, const Inst *inst, LaneMask active);
Step tensor_wait(Warp *warp, const Inst *inst, LaneMask active); // for all of `queue`

// In: a tensor address and a descriptor. `op` is the shape, and `count` the cta_group.
typedef enum { COPY_WIDE, COPY_PLAIN, COPY_TO_02_13, COPY_TO_01_23, COPY_TO_ALL } CopyShape;

Step tensor_copy(Warp *warp, const Inst *inst, LaneMask active);
int tensor_copy_bytes(CopyShape shape); // that it reads in each block

// ---- tensor_product.c. `count` is the cta_group.

// What the descriptor in the running instruction's inputs says.
SharedOperand tensor_shared_operand(Warp *warp, int lane, int input, ValueType type, bool transposed);

enum { MODE_A_IN_TENSOR = MODE_VENDOR };

// A product's inputs. Descriptors take two slots, and so does A's address. The last has a bit for each lane,
// unless the addresses of the scales take its place.
enum { IN_D, IN_A, IN_B = IN_A + 2, IN_DESCRIPTOR = IN_B + 2, IN_ADDS, IN_DISABLED, IN_SCALES = IN_DISABLED };

// `op` is the kind, and `from` the number of runs that have scales. D is scaled by 2^-offset.
Step tensor_product(Warp *warp, const Inst *inst, LaneMask active);
// In: an address, and perhaps a set of ranks.
Step tensor_commit(Warp *warp, const Inst *inst, LaneMask active);
void tensor_observe(Probe *probe, Warp *warp, const Inst *inst, LaneMask active); // for the clock

#endif
