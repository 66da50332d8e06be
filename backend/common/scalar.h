// One element of an elementwise op, as LLVM IR.
//
// A bool is an i1, an integer an iN, f16, bf16, f32 and f64 are LLVM's floats, tf32 is a float whose low bits
// are zero, and a narrower float is an integer of its width.
#ifndef HEDDLE_BACKEND_SCALAR_H
#define HEDDLE_BACKEND_SCALAR_H

#include "emitter.h"

LLVMTypeRef element_type(Emitter *e, Element element);
LLVMValueRef element_constant(Emitter *e, Element element, uint64_t bits);
// Emits straight-line code for one element of `op`. Known signs, from `facts`, make division and shifts
// cheaper.
LLVMValueRef lower_element(Emitter *e, FactTable *facts, const Op *op, const LLVMValueRef *operands);
// Returns whether `op` is a float `div` or `sqrt` that must not be approximated. Approximation is allowed
// only if the result goes straight to a 16-bit float.
bool must_round_correctly(const Op *op);
LLVMValueRef element_cast(Emitter *e, LLVMValueRef x, Element from, Element to);
// Casts `count` elements. Neighbours go through the target's packing conversions where it has them.
void elements_cast(Emitter *e, int count, const LLVMValueRef *x, Element from, Element to, LLVMValueRef *out);

// ---- fields.c. Both return a vector of two, or NULL where they do not apply.

// Casts two small integers, to a 16-bit float; or two 4-bit floats to that, or as the target can.
LLVMValueRef widen_fields(Emitter *e, const LLVMValueRef *x, Element from, Element to);
// Lowers a `sub` of a zero point from such a pair.
LLVMValueRef subtract_from_fields(Emitter *e, FactTable *facts, const Op *op, const LLVMValueRef *pairs);

#endif
