// The AMD backend's table of hooks.
#include "amdgpu.h"

#include <llvm-c/Support.h>
#include <llvm-c/Target.h>

static void initialize(void) {
    static const char *const options[] = {
        "heddle",
        // Accumulators are kept in VGPRs, where vector instructions reach them, for as long as there is room.
        "--amdgpu-mfma-vgpr-form",
        // If LLVM drops a `readfirstlane`, an access becomes a waterfall loop whenever a vector instruction
        // helped to compute its resource.
        "--amdgpu-enable-uniform-intrinsic-combine=0",
        // Addresses, vectors and tuples need no more optimizing, and these passes take quadratic time.
        "--amdgpu-scalar-ir-passes=0",
        "--amdgpu-load-store-vectorizer=0",
        "--amdgpu-codegenprepare-break-large-phis=0",
    };
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
    LLVMInitializeAMDGPUAsmParser();
    LLVMParseCommandLineOptions(COUNT_OF(options), options, NULL);
}

// ---- Keeping LLVM from spending registers to save a few instructions

// Makes opaque copies of the thread's indices, so that no value derived from them is shared with earlier
// code.
static void rename_thread(Lowering *l) {
    LLVMValueRef lane = emit_asm(l->e, ASM_ORDERED, l->e->i32, "", "=v,0", ARGS(l->lane));
    l->lane = index_with(l, LLVMURem, lane, WAVE_SIZE);
}

static bool walks_tiles_of_products(Lowering *l, const Op *op) {
    return op && op->code == OP_FOR && op->at.parallel && ops_with(l->kernel, op->regions[0], OP_ISSUE).count;
}

static bool lower_with_own_names(Lowering *l, const Op *op, void (*lower)(Lowering *l, const Op *op)) {
    LLVMValueRef lane = l->lane;
    rename_thread(l);
    lower(l, op);
    l->lane = lane;
    return true;
}

// The copy of the lane index that `rename_thread` makes in a loop's body ends with the loop.
static void lower_loop(Lowering *l, const Op *loop) {
    LLVMValueRef lane = l->lane;
    lower_for(l, loop);
    l->lane = lane;
}

// Loads complete in order, so prefetches must be issued in the order in which they are written to LDS.
static void lower_load_in_order(Lowering *l, const Op *op) {
    lower_load(l, op);
    VEC_EACH(use, &result(op, 0)->uses)
        if (use->op->code != OP_PUT && use->op->code != OP_FOR && use->op->code != OP_YIELD) return;
    if (is_tile(result(op, 0))) amdgpu_stop_scheduler(l->e);
}

static void cut_block(Lowering *l) {
    amdgpu_stop_scheduler(l->e);
}

// ---- Ops

static bool lower_own_op(Lowering *l, const Op *op) {
    // A block mostly has one tile, so addresses hoisted out of that loop would only crowd the inner one.
    if (!op->previous && walks_tiles_of_products(l, parent_op(op))) rename_thread(l);
    switch (op->code) {
    case OP_FOR: lower_loop(l, op); return true;
    case OP_MASK: // Each predicate that two masks shared would hold a pair of scalar registers.
        return lower_with_own_names(l, op, lower_shape_op);
    case OP_LOAD: // A loose tensor's addresses are too many to keep from trip to trip.
        if (access_tensor(op)->at.loose) return lower_with_own_names(l, op, lower_load_in_order);
        lower_load_in_order(l, op);
        return true;
    case OP_COPY:
        return access_tensor(op)->at.loose ? lower_with_own_names(l, op, lower_copy)
                                           : amdgpu_copy_directly(l, op);
    case OP_COPY_WAIT: amdgpu_copy_wait(l, op); return true;
    case OP_STAGGER: amdgpu_stagger(l, op); return true;
    case OP_SWAP: amdgpu_swap(l, op); return true;
    case OP_ISSUE: return amdgpu_lower_product(l, op);
    case OP_COPY_GROUP:
    case OP_PROXY_FENCE: return true;
    case OP_ADD:
    case OP_SUB:
    case OP_MUL: return amdgpu_compute_in_pairs(l, op);
    case OP_LT:
    case OP_LE: return amdgpu_compare_wide_scalars(l, op);
    default: return false;
    }
}

const Backend amdgpu_backend = {
    .targets = amdgpu_targets,
    .target_count = AMDGPU_TARGET_COUNT,
    .scalar = &amdgpu_scalar_hooks,
    .triple = "amdgcn-amd-amdhsa",
    .device_scope = "agent",
    .passes = "function(sroa,early-cse,adce,simplifycfg,loop-mssa(licm))",
    .has_objects = true,
    .initialize = initialize,
    .measure = amdgpu_measure,
    .begin_entry = amdgpu_begin_entry,
    .end_entry = amdgpu_end_entry,
    .cut_block = cut_block,
    .lower_op = lower_own_op,
    .special = amdgpu_special,
    .uniform = amdgpu_uniform,
    .shuffle = amdgpu_shuffle,
    .butterfly = amdgpu_butterfly,
    .barrier = amdgpu_barrier,
    .drain = amdgpu_drain,
    .load = amdgpu_load,
    .store = amdgpu_store,
    .transfer = amdgpu_transfer,
    .swizzle = amdgpu_swizzle,
    .tuple_width = amdgpu_tuple_width,
    .atomic = amdgpu_atomic,
    .multiply = amdgpu_multiply,
    .print = amdgpu_print,
    .fail = amdgpu_fail,
};
