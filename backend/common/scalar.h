// One lane of an elementwise op, as LLVM IR.
//
// A bool is an i1, an integer an iN, f16, bf16, f32 and f64 are LLVM's floats, tf32 is a float whose low bits
// are zero, and an 8-bit float is an i8.
#ifndef HEDDLE_BACKEND_SCALAR_H
#define HEDDLE_BACKEND_SCALAR_H

#include "emitter.h"

LLVMTypeRef lane_type(Emitter *e, Element element);
LLVMValueRef lane_constant(Emitter *e, Element element, uint64_t bits);
// Straight-line code for one lane of `op`. Known signs, from `facts`, make division and shifts cheaper.
LLVMValueRef lower_lane(Emitter *e, FactTable *facts, const Op *op, const LLVMValueRef *operands);
// Whether it is a `div` or `sqrt` of floats that may not be approximated: only one whose result goes straight
// to a 16-bit float may.
bool must_round_correctly(const Op *op);
LLVMValueRef lane_cast(Emitter *e, LLVMValueRef x, Element from, Element to);
// Casts `count` lanes. Neighbours go through the target's packing conversions where it has them.
void lanes_cast(Emitter *e, int count, const LLVMValueRef *x, Element from, Element to, LLVMValueRef *out);

#endif
