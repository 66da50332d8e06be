// Short names for arithmetic on one f32 or f64 element and its bits, shared by arithmetic.c, casts.c and
// math.c. None of these may fuse or reassociate, so error-free transformations survive LLVM.
#ifndef HEDDLE_BACKEND_REAL_H
#define HEDDLE_BACKEND_REAL_H

#include "scalar.h"

static inline bool is_double(LLVMValueRef x) {
    return LLVMGetTypeKind(LLVMTypeOf(x)) == LLVMDoubleTypeKind;
}
static inline LLVMValueRef real_like(LLVMValueRef x, double number) {
    return LLVMConstReal(LLVMTypeOf(x), number);
}
static inline LLVMValueRef int_like(LLVMValueRef x, int64_t number) {
    return int_of(LLVMTypeOf(x), number);
}
static inline LLVMValueRef binary(Emitter *e, LLVMOpcode code, LLVMValueRef x, LLVMValueRef y) {
    return LLVMBuildBinOp(e->builder, code, x, y, "");
}
static inline LLVMValueRef with_int(Emitter *e, LLVMOpcode code, LLVMValueRef x, int64_t number) {
    return binary(e, code, x, int_like(x, number));
}
static inline LLVMValueRef with_real(Emitter *e, LLVMOpcode code, LLVMValueRef x, double number) {
    return binary(e, code, x, real_like(x, number));
}
static inline LLVMValueRef compare_int(Emitter *e, LLVMIntPredicate predicate, LLVMValueRef x,
                                       int64_t number) {
    return emit_compare(e, predicate, x, int_like(x, number));
}
static inline LLVMValueRef compare_reals(Emitter *e, LLVMRealPredicate predicate, LLVMValueRef x,
                                         LLVMValueRef y) {
    return LLVMBuildFCmp(e->builder, predicate, x, y, "");
}
static inline LLVMValueRef compare_real(Emitter *e, LLVMRealPredicate predicate, LLVMValueRef x,
                                        double number) {
    return compare_reals(e, predicate, x, real_like(x, number));
}
static inline LLVMValueRef is_nan(Emitter *e, LLVMValueRef x) {
    return compare_real(e, LLVMRealUNO, x, 0);
}
static inline LLVMValueRef convert(Emitter *e, LLVMOpcode code, LLVMValueRef x, LLVMTypeRef type) {
    return LLVMTypeOf(x) == type ? x : LLVMBuildCast(e->builder, code, x, type, "");
}
static inline LLVMValueRef bits_of(Emitter *e, LLVMValueRef x) {
    return emit_bitcast(e, x, is_double(x) ? e->i64 : e->i32);
}
static inline LLVMValueRef negate(Emitter *e, LLVMValueRef x) {
    return LLVMBuildFNeg(e->builder, x, "");
}
static inline LLVMValueRef fused(Emitter *e, LLVMValueRef x, LLVMValueRef y, LLVMValueRef z) {
    return emit_overloaded(e, "llvm.fma", ARGS(x, y, z));
}
static inline LLVMValueRef magnitude_of(Emitter *e, LLVMValueRef x) {
    return emit_overloaded(e, "llvm.fabs", ARGS(x));
}

// The functions from `reciprocal` to `atan2`, and `div`, `mod` and `pow`, of f32 or f64, by the target's
// approximations where it has them. docs/math.md has their errors.
LLVMValueRef lower_math(Emitter *e, Opcode code, const LLVMValueRef *operands);

#endif
