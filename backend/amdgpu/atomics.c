// The atomics that have no instruction and that LLVM would expand badly.
#include "amdgpu.h"

// Emits an atomic maximum or minimum of floats. An update that changes nothing, as is usual, needs only the
// atomic load.
LLVMValueRef amdgpu_atomic(Lowering *l, const Op *op, LLVMValueRef pointer, LLVMValueRef value) {
    Emitter *e = l->e;
    if (access_type(op).element != F32 || op->at.atomic == ATOMIC_ADD) return NULL;
    LLVMValueRef old = load_bits(l, pointer, WORD_BYTES);
    LLVMSetOrdering(old, LLVMAtomicOrderingMonotonic);
    on_device(l, old);
    Loop loop = loop_begin(l, e->i32, 1, &old);
    const char *combine = op->at.atomic == ATOMIC_MAX ? "llvm.maximum" : "llvm.minimum";
    LLVMValueRef after =
        emit_bitcast(e, emit_overloaded(e, combine, ARGS(emit_bitcast(e, old, e->f32), value)), e->i32);
    Branch changes = branch_begin(l, emit_compare(e, LLVMIntNE, after, old));
    LLVMValueRef seen = device_swap(l, pointer, old, after);
    branch_else(l, &changes, 1, &seen);
    seen = old;
    branch_end(l, &changes, 1, &seen);
    loop_end(l, &loop, NULL, emit_compare(e, LLVMIntNE, seen, old), 1, &seen);
    return emit_bitcast(e, seen, e->f32);
}
