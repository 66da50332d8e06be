// What the files of the NVIDIA backend share.
#ifndef HEDDLE_BACKEND_NVPTX_H
#define HEDDLE_BACKEND_NVPTX_H

#include "../common/lower.h"

enum { WARP_SIZE = 32, GROUP_WARPS = 4, FIRST_WITH_TMA = 90, NVPTX_TARGET_COUNT = 8 };
enum { MBARRIER_BYTES = 8 };
enum { A_WORDS = 4, WIDEST_N = 256 }; // of one matrix instruction

extern const Target nvptx_targets[NVPTX_TARGET_COUNT];
extern const ScalarHooks nvptx_scalar_hooks;

// ---- ptx.c: instructions as inline assembly

// One statement, whose operands are numbered as they are added. Its results come first.
typedef struct Ptx {
    Lowering *l;
    Text constraints;
    VEC(LLVMTypeRef) results;
    VEC(LLVMValueRef) arguments;
} Ptx;

Ptx ptx_begin(Lowering *l);
// These return the operands' names. A list is in braces.
const char *ptx_results(Ptx *p, LLVMTypeRef type, int count);
const char *ptx_updates(Ptx *p, int count, const LLVMValueRef *values); // results that start as these values
const char *ptx_operand(Ptx *p, LLVMValueRef value);
const char *ptx_register(Ptx *p, LLVMValueRef value); // uses a register even for a constant
const char *ptx_list(Ptx *p, int count, const LLVMValueRef *values);
const char *ptx_guard(Ptx *p, LLVMValueRef condition); // "@p ", or nothing
void ptx_end(Ptx *p, AsmKind kind, LLVMValueRef *results, const char *format, ...) PRINTF_LIKE(4, 5);

// Emits an instruction with no result, predicated on `condition` unless that is NULL. Each `?` in the text is
// the next operand.
void ptx_do(Lowering *l, LLVMValueRef condition, const char *text, int count, const LLVMValueRef *operands);
void ptx_plain(Lowering *l, const char *format, ...) PRINTF_LIKE(2, 3);

// ---- memory.c

LLVMValueRef nvptx_load(Lowering *l, const GlobalAddress *from, int bytes, LLVMValueRef when);
void nvptx_store(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when);
bool nvptx_add(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when);
void nvptx_copy_async(Lowering *l, LLVMValueRef to, const GlobalAddress *from, int bytes,
                      LLVMValueRef present, LLVMValueRef when);
LLVMValueRef nvptx_atomic(Lowering *l, const Op *op, LLVMValueRef pointer, LLVMValueRef value);

// ---- barriers.c

void nvptx_barrier(Lowering *l, int number, int warps);
LLVMValueRef elected_lane(Lowering *l);   // true in one lane of each warp, always the same lane
LLVMValueRef elected_thread(Lowering *l); // true in one thread of the role
LLVMValueRef mbarrier_address(Lowering *l, const Value *mbarriers, LLVMValueRef slot);
// Returns the address of the slot's mbarrier in the cluster's first block.
LLVMValueRef first_blocks_mbarrier(Lowering *l, const Value *mbarriers, LLVMValueRef slot);
void lower_mbarrier_op(Lowering *l, const Op *op); // mbarrier_wait, arrive or expect
void lower_ping_pong(Lowering *l, const Op *op);

void await_parity(Lowering *l, LLVMValueRef mbarrier, LLVMValueRef parity);

// ---- head_start.c

// The backend's own state.
typedef struct HeadStarts {
    LLVMValueRef area;      // a variable: how far above their offsets the next grid's mbarriers lie
    LLVMValueRef mbarriers; // what the offsets of the current ones count from
    LLVMValueRef handed_on; // a variable in the first warp: 1 + the slots that a head start took, or 0
    LLVMValueRef behind;    // a variable: the same for the current grid, less the slots that it has passed
    const struct HeadStart *running;
    bool is_filling; // a fill is being lowered as any other
} HeadStarts;

void begin_head_starts(Lowering *l);
// Returns whether a head start has set the grid up already.
LLVMValueRef take_head_start(Lowering *l, const Op *grid);
void prepare_head_starts(Lowering *l, const Op *grid); // sets up the grid that will follow
// Lowers a `head_start`, or an op that one may run in its role's place. Returns false for any other.
bool lower_head_start_op(Lowering *l, const Op *op);

// ---- order.c

void nvptx_cut_block(Lowering *l);
// These end the basic block only if there is vector work on that side of the op.
void cut_before_wait(Lowering *l, const Op *finish);
void cut_after_start(Lowering *l, const Op *start); // `start` is a product or a signal.

// ---- descriptors.c

// The descriptor of the part of a shared-memory operand that this warpgroup reads.
typedef struct Described {
    SharedTile tile;
    bool k_major;
    LLVMValueRef low; // the descriptor's low word, for the warpgroup's first element
    uint32_t high;
} Described;

// Describes operand A (0) or B (1) of a product. The warpgroups divide it as they divide the accumulator.
Described describe_operand(Lowering *l, const Value *view, int which, const Layout *accumulator);
Described describe_scales(Lowering *l, const Value *view);
LLVMValueRef descriptor(Lowering *l, const Described *d, int row, int column);

// ---- tensor_memory.c and tensor_product.c. A view of tensor memory is its address.

int product_blocks(const Lowering *l); // the entry's cta_group
void allocate_tensor_memory(Lowering *l);
void free_tensor_memory(Lowering *l);
void lower_tensor_view(Lowering *l, const Op *op);
int tensor_memory_offset(const Lowering *l, const Value *view, int row, int column);
void lower_tensor_access(Lowering *l, const Op *op); // get or put
void lower_scale(Lowering *l, const Op *op);
void lower_multiply(Lowering *l, const Op *op);
void arrive_after_products(Lowering *l, const Op *op, LLVMValueRef mbarrier);

// ---- The rest, a file each

void nvptx_lower_grid(Lowering *l, const Op *grid);
void set_up_grid(Lowering *l, const Op *grid); // fetches its tensor maps, and initializes its mbarriers
void sync_cluster(Lowering *l);
void fence_proxies(Lowering *l); // in shared and global memory
void fence_shared_proxies(Lowering *l);
void nvptx_end_role(Lowering *l);
// Waits for the launch before, if this is the place to: after that grid's setup, or with NULL at the entry's
// start.
void follow_launch(Lowering *l, const Op *grid);
void lower_tma_copy(Lowering *l, const Op *op);
void lower_tma_store(Lowering *l, const Op *op);
void await_tma_stores(Lowering *l); // waits for the role's own stores
bool nvptx_transfer(Lowering *l, const Transfer *t);
const char *ptx_type(Element element); // of a product's operand or sum
void nvptx_multiply(Lowering *l, const MatrixUnit *unit, const Fragment *a, const Fragment *b,
                    LLVMValueRef *c);
void pack_lasting_operands(Lowering *l, const Op *loop);
void lower_wgmma(Lowering *l, const Op *op);
void lower_finish(Lowering *l, const Op *op);

#endif
