// The AMD backend's table of hooks.
#include "amdgpu.h"

#include <llvm-c/Target.h>

static void initialize(void) {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
    LLVMInitializeAMDGPUAsmParser();
}

static bool lower_own_op(Lowering *l, const Op *op) {
    switch (op->code) {
    case OP_COPY: return amdgpu_copy_directly(l, op);
    case OP_COPY_WAIT: amdgpu_copy_wait(l, op); return true;
    case OP_STAGGER: amdgpu_stagger(l, op); return true;
    case OP_SWAP: amdgpu_swap(l, op); return true;
    case OP_ISSUE:
        if (!op->at.unit || amdgpu_state(l)->staggered) return false;
        amdgpu_set_priority(l, true);
        lower_product(l, op);
        amdgpu_set_priority(l, false);
        return true;
    case OP_COPY_GROUP:
    case OP_PROXY_FENCE: return true;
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
    .begin_entry = amdgpu_begin_entry,
    .end_entry = amdgpu_end_entry,
    .lower_op = lower_own_op,
    .special = amdgpu_special,
    .uniform = amdgpu_uniform,
    .shuffle = amdgpu_shuffle,
    .butterfly = amdgpu_butterfly,
    .barrier = amdgpu_barrier,
    .load = amdgpu_load,
    .store = amdgpu_store,
    .transfer = amdgpu_transfer,
    .swizzle = amdgpu_swizzle,
    .multiply = amdgpu_multiply,
    .print = amdgpu_print,
    .fail = amdgpu_fail,
};
