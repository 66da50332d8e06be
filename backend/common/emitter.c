#include "emitter.h"

#include <string.h>

void emitter_open(Emitter *e, Arena *arena, const Target *target, const ScalarHooks *scalar) {
    LLVMContextRef c = LLVMContextCreate();
    *e = (Emitter){
        .arena = arena,
        .target = target,
        .scalar = scalar,
        .context = c,
        .module = LLVMModuleCreateWithNameInContext("heddle", c),
        .builder = LLVMCreateBuilderInContext(c),
        .void_type = LLVMVoidTypeInContext(c),
        .i1 = LLVMInt1TypeInContext(c),
        .i8 = LLVMInt8TypeInContext(c),
        .i16 = LLVMInt16TypeInContext(c),
        .i32 = LLVMInt32TypeInContext(c),
        .i64 = LLVMInt64TypeInContext(c),
        .f16 = LLVMHalfTypeInContext(c),
        .bf16 = LLVMBFloatTypeInContext(c),
        .f32 = LLVMFloatTypeInContext(c),
        .f64 = LLVMDoubleTypeInContext(c),
    };
}

void emitter_close(Emitter *e) {
    LLVMDisposeBuilder(e->builder);
    LLVMDisposeModule(e->module);
    LLVMContextDispose(e->context);
}

LLVMValueRef int_of(LLVMTypeRef type, int64_t number) {
    unsigned bits = LLVMGetIntTypeWidth(type);
    return LLVMConstInt(type, bits < 64 ? (uint64_t)number & ((1ULL << bits) - 1) : (uint64_t)number, false);
}

LLVMValueRef i32_of(Emitter *e, int64_t number) {
    return int_of(e->i32, number);
}

LLVMValueRef i64_of(Emitter *e, int64_t number) {
    return int_of(e->i64, number);
}

LLVMValueRef i1_of(Emitter *e, bool truth) {
    return int_of(e->i1, truth);
}

static LLVMTypeRef signature(Emitter *e, LLVMTypeRef returns, int count, const LLVMValueRef *arguments) {
    LLVMTypeRef *types = NEW_ARRAY(e->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++) types[i] = LLVMTypeOf(arguments[i]);
    return LLVMFunctionType(returns, types, (unsigned)count, false);
}

LLVMValueRef emit_call(Emitter *e, const char *name, LLVMTypeRef returns, int count,
                       const LLVMValueRef *arguments) {
    LLVMValueRef function = LLVMGetNamedFunction(e->module, name);
    if (!function) function = LLVMAddFunction(e->module, name, signature(e, returns, count, arguments));
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function, (LLVMValueRef *)arguments,
                          (unsigned)count, "");
}

LLVMValueRef emit_overloaded(Emitter *e, const char *name, int count, const LLVMValueRef *arguments) {
    LLVMTypeRef type = LLVMTypeOf(arguments[0]);
    LLVMValueRef function =
        LLVMGetIntrinsicDeclaration(e->module, LLVMLookupIntrinsicID(name, strlen(name)), &type, 1);
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function, (LLVMValueRef *)arguments,
                          (unsigned)count, "");
}

static void mark_call(Emitter *e, LLVMValueRef call, const char *attribute) {
    unsigned kind = LLVMGetEnumAttributeKindForName(attribute, strlen(attribute));
    LLVMAddCallSiteAttribute(call, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
                             LLVMCreateEnumAttribute(e->context, kind, 0));
}

LLVMValueRef emit_asm(Emitter *e, AsmKind kind, LLVMTypeRef returns, const char *text,
                      const char *constraints, int count, const LLVMValueRef *arguments) {
    LLVMTypeRef type = signature(e, returns, count, arguments);
    if (kind == ASM_ORDERED)
        constraints = arena_printf(e->arena, "%s%s~{memory}", constraints, *constraints ? "," : "");
    LLVMValueRef code = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints),
                                         kind == ASM_ORDERED, false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef call =
        LLVMBuildCall2(e->builder, type, code, (LLVMValueRef *)arguments, (unsigned)count, "");
    mark_call(e, call, "nounwind");
    // Side effects alone would let a pass copy a barrier into both arms of a branch.
    mark_call(e, call, kind == ASM_ORDERED ? "convergent" : "memory");
    if (kind == ASM_PURE) mark_call(e, call, "willreturn");
    return call;
}

bool is_number(LLVMValueRef x, int64_t number) {
    return LLVMIsAConstantInt(x) && x == int_of(LLVMTypeOf(x), number);
}

LLVMValueRef emit_add(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    if (is_number(x, 0) || is_number(y, 0)) return is_number(x, 0) ? y : x;
    return LLVMBuildAdd(e->builder, x, y, "");
}

LLVMValueRef emit_mul(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    if (is_number(x, 1) || is_number(y, 0)) return y;
    if (is_number(y, 1) || is_number(x, 0)) return x;
    return LLVMBuildMul(e->builder, x, y, "");
}

LLVMValueRef emit_and(Emitter *e, LLVMValueRef x, LLVMValueRef y) {
    if (is_number(x, -1) || is_number(y, 0)) return y;
    if (is_number(y, -1) || is_number(x, 0)) return x;
    return LLVMBuildAnd(e->builder, x, y, "");
}

LLVMValueRef emit_compare(Emitter *e, LLVMIntPredicate predicate, LLVMValueRef x, LLVMValueRef y) {
    return LLVMBuildICmp(e->builder, predicate, x, y, "");
}

LLVMValueRef emit_select(Emitter *e, LLVMValueRef condition, LLVMValueRef x, LLVMValueRef y) {
    if (LLVMIsAConstantInt(condition)) return is_number(condition, 0) ? y : x;
    return LLVMBuildSelect(e->builder, condition, x, y, "");
}

LLVMValueRef emit_bitcast(Emitter *e, LLVMValueRef x, LLVMTypeRef type) {
    return LLVMBuildBitCast(e->builder, x, type, "");
}

LLVMValueRef source_vector(Emitter *e, int count, const LLVMValueRef *elements) {
    LLVMValueRef vector = LLVMIsAExtractElementInst(elements[0]) ? LLVMGetOperand(elements[0], 0) : NULL;
    if (!vector || (int)LLVMGetVectorSize(LLVMTypeOf(vector)) != count) return NULL;
    for (int i = 0; i < count; i++)
        if (!LLVMIsAExtractElementInst(elements[i]) || LLVMGetOperand(elements[i], 0) != vector ||
            LLVMGetOperand(elements[i], 1) != i32_of(e, i))
            return NULL;
    return vector;
}

LLVMValueRef emit_vector(Emitter *e, int count, const LLVMValueRef *elements) {
    LLVMValueRef vector = source_vector(e, count, elements);
    if (vector) return vector;
    vector = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(elements[0]), (unsigned)count));
    for (int i = 0; i < count; i++)
        vector = LLVMBuildInsertElement(e->builder, vector, elements[i], i32_of(e, i), "");
    return vector;
}

LLVMValueRef emit_extract(Emitter *e, LLVMValueRef vector, int index) {
    return LLVMBuildExtractElement(e->builder, vector, i32_of(e, index), "");
}

LLVMValueRef emit_text(Emitter *e, const char *text) {
    return LLVMMetadataAsValue(e->context, LLVMMDStringInContext2(e->context, text, strlen(text)));
}

LLVMValueRef emit_node(Emitter *e, int count, const LLVMValueRef *parts) {
    LLVMMetadataRef *items = NEW_ARRAY(e->arena, LLVMMetadataRef, count + 1);
    for (int i = 0; i < count; i++) items[i] = LLVMValueAsMetadata(parts[i]);
    return LLVMMetadataAsValue(e->context, LLVMMDNodeInContext2(e->context, items, (size_t)count));
}

void set_metadata(Emitter *e, LLVMValueRef instruction, const char *kind, LLVMValueRef node) {
    LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(e->context, kind, (unsigned)strlen(kind)), node);
}
