// A kernel's frame: its attributes, its place in the launch, and what LLVM may assume of its memory accesses.
#include "amdgpu.h"

#include <string.h>

enum { CONSTANT_SPACE = 4, SIMDS = 4, SIMD_WAVES = 8, SIMD_REGISTERS = 512, VECTOR_REGISTERS = 256 };

static const char hidden_arguments[] = "llvm.amdgcn.implicitarg.ptr";

// Each of these inputs costs a register, or setup in the runtime, unless the kernel declares it unused.
static const char *const unused_inputs[] = {
    "cluster-id-x",  "cluster-id-y",       "cluster-id-z", "completion-action", "default-queue",
    "dispatch-id",   "dispatch-ptr",       "heap-ptr",     "flat-scratch-init", "hostcall-ptr",
    "lds-kernel-id", "multigrid-sync-arg", "queue-ptr",    "workgroup-id-y",    "workgroup-id-z",
    "workitem-id-y", "workitem-id-z",
};

static void limit_registers(Lowering *l) {
    const Attributes *launch = &l->launch->at;
    int waves = launch->registers ? SIMD_REGISTERS / launch->registers : (int)ceil_div(launch->warps, SIMDS);
    add_attribute(l, -1, "amdgpu-waves-per-eu", arena_printf(l->arena, "%d", (int)min_of(waves, SIMD_WAVES)));
    // Only MFMA can compute in the accumulation registers, so they are left alone unless the others run out.
    if (SIMD_REGISTERS / waves <= VECTOR_REGISTERS) add_attribute(l, -1, "amdgpu-agpr-alloc", "0");
}

// ROCm through 6.1 refuses version 6, which is LLVM's default.
static void ask_for_version_5(Emitter *e) {
    static const char flag[] = "amdhsa_code_object_version";
    if (LLVMGetModuleFlag(e->module, flag, strlen(flag))) return;
    LLVMAddModuleFlag(e->module, LLVMModuleFlagBehaviorError, flag, strlen(flag),
                      LLVMValueAsMetadata(i32_of(e, 500)));
}

void amdgpu_begin_entry(Lowering *l) {
    Emitter *e = l->e;
    ask_for_version_5(e);
    int threads = l->launch->at.warps * WAVE_SIZE;
    l->state = NEW(l->arena, AmdgpuState);
    LLVMSetFunctionCallConv(l->function, LLVMAMDGPUKERNELCallConv);
    add_attribute(l, -1, "amdgpu-flat-work-group-size", arena_printf(l->arena, "%d,%d", threads, threads));
    add_attribute(l, -1, "uniform-work-group-size", "true");
    // In IEEE mode, each maximum would first quiet its operands.
    add_attribute(l, -1, "amdgpu-ieee", "false");
    add_attribute(l, -1, "target-cpu", l->target->name);
    for (int i = 0; i < COUNT_OF(unused_inputs); i++)
        add_attribute(l, -1, arena_printf(l->arena, "amdgpu-no-%s", unused_inputs[i]), "");
    limit_registers(l);
    // All LDS is sized at launch, and starts at 0. A symbol for it would cost an addition in every address.
    l->shared = LLVMConstNull(LLVMPointerTypeInContext(e->context, SHARED_SPACE));
}

LLVMValueRef amdgpu_hidden_argument(Lowering *l, HiddenArgument which, LLVMTypeRef type) {
    Emitter *e = l->e;
    LLVMValueRef start =
        emit_call(e, hidden_arguments, LLVMPointerTypeInContext(e->context, CONSTANT_SPACE), NO_ARGS);
    return LLVMBuildLoad2(e->builder, type, offset_pointer(l, start, i32_of(e, which)), "");
}

LLVMValueRef amdgpu_special(Lowering *l, Special which) {
    Emitter *e = l->e;
    if (which == SPECIAL_BLOCK_COUNT) return amdgpu_hidden_argument(l, HIDDEN_BLOCK_COUNT, e->i32);
    return emit_call(e, which == SPECIAL_THREAD ? "llvm.amdgcn.workitem.id.x" : "llvm.amdgcn.workgroup.id.x",
                     e->i32, NO_ARGS);
}

// ---- After the body is lowered

static bool calls(LLVMValueRef instruction, const char *prefix) {
    size_t length;
    return LLVMIsACallInst(instruction) &&
           !strncmp(LLVMGetValueName2(LLVMGetCalledValue(instruction), &length), prefix, strlen(prefix));
}

static bool touches_shared_memory(LLVMValueRef instruction) {
    if (!LLVMIsALoadInst(instruction) && !LLVMIsAStoreInst(instruction))
        return calls(instruction, "llvm.amdgcn.ds.read");
    LLVMValueRef pointer = LLVMGetOperand(instruction, LLVMIsAStoreInst(instruction) ? 1 : 0);
    return LLVMGetPointerAddressSpace(LLVMTypeOf(pointer)) == SHARED_SPACE;
}

static LLVMValueRef scope_list(Emitter *e, const char *name) {
    LLVMValueRef domain = emit_node(e, ARGS(emit_text(e, "shared memory")));
    return emit_node(e, ARGS(emit_node(e, ARGS(emit_text(e, name), domain))));
}

// LLVM would wait for every load to LDS before any other access to it. The schedule has its own waits, which
// are counted, so the two kinds are declared not to alias.
//
// From CDNA3 on, the hardware's atomics work on any memory. On CDNA2 most do nothing on fine-grained memory,
// such as pinned or managed memory, so there LLVM is promised nothing, and makes loops of compare-and-swap.
void amdgpu_end_entry(Lowering *l) {
    Emitter *e = l->e;
    LLVMValueRef copies = scope_list(e, "copies"), accesses = scope_list(e, "accesses");
    bool has_copies = ops_with(l->kernel, l->kernel->body, OP_COPY_GROUP).count, reads_hidden = false;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(l->function); block;
         block = LLVMGetNextBasicBlock(block)) {
        for (LLVMValueRef it = LLVMGetFirstInstruction(block); it; it = LLVMGetNextInstruction(it)) {
            if (calls(it, "llvm.amdgcn.raw.ptr.buffer.load.lds") ||
                calls(it, "llvm.amdgcn.global.load.lds")) {
                set_metadata(e, it, "alias.scope", copies);
            } else if (has_copies && touches_shared_memory(it)) {
                set_metadata(e, it, "alias.scope", accesses);
                set_metadata(e, it, "noalias", copies);
            } else if (LLVMIsAAtomicRMWInst(it) && l->target->architecture >= CDNA3) {
                set_metadata(e, it, "amdgpu.no.fine.grained.memory", emit_node(e, NO_ARGS));
                set_metadata(e, it, "amdgpu.ignore.denormal.mode", emit_node(e, NO_ARGS));
            }
            reads_hidden |= calls(it, hidden_arguments);
        }
    }
    if (!reads_hidden) add_attribute(l, -1, "amdgpu-no-implicitarg-ptr", "");
}
