// A thin layer over LLVM's builder: the state of one module, and short names for what all lowering needs.
#ifndef HEDDLE_BACKEND_EMITTER_H
#define HEDDLE_BACKEND_EMITTER_H

#include "heddle/target.h"

#include <llvm-c/Core.h>

typedef struct Emitter Emitter;

// What a target does better than the portable code. The first three may return NULL to decline.
typedef struct ScalarHooks {
    // Emits the hardware's f32 approximation of exp2, log2, sqrt, rsqrt, div and the like.
    LLVMValueRef (*approximate)(Emitter *e, Opcode code, const LLVMValueRef *operands);
    LLVMValueRef (*cast)(Emitter *e, LLVMValueRef x, Element from, Element to);
    // Casts two elements at once, and returns a vector of two.
    LLVMValueRef (*cast_pair)(Emitter *e, LLVMValueRef low, LLVMValueRef high, Element from, Element to);
    bool (*has_pairs)(const Emitter *e,
                      Element element); // whether it adds and multiplies two of these in one word
    // Returns the word whose bytes are those that `picks` numbers, from 0 in `low` and from 4 in `high`. All
    // are i32.
    LLVMValueRef (*permute)(Emitter *e, LLVMValueRef low, LLVMValueRef high, const LLVMValueRef picks[4]);
    // `word & mask ^ flips` in one instruction. It may be missing.
    LLVMValueRef (*mask_and_flip)(Emitter *e, LLVMValueRef word, uint32_t mask, uint32_t flips);
    // These convert between two floats and the two 4-bit floats in one byte of an i32, or return NULL. The
    // first returns a vector. The second takes two f32 that are not NaN, and fills byte 0.
    LLVMValueRef (*widen_byte)(Emitter *e, LLVMValueRef word, int byte, Element to);
    LLVMValueRef (*narrow_to_byte)(Emitter *e, LLVMValueRef low, LLVMValueRef high);
} ScalarHooks;

struct Emitter {
    Arena *arena; // lasts as long as the module
    const Target *target;
    const ScalarHooks *scalar;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTypeRef void_type, i1, i8, i16, i32, i64, f16, bf16, f32, f64;
};

// The emitter owns the LLVM context, module and builder until it is closed.
void emitter_open(Emitter *e, Arena *arena, const Target *target, const ScalarHooks *scalar);
void emitter_close(Emitter *e);

#define ARGS(...)                                                                           \
    (int)(sizeof((LLVMValueRef[]){__VA_ARGS__}) / sizeof(LLVMValueRef)), (LLVMValueRef[]) { \
        __VA_ARGS__                                                                         \
    }
#define NO_ARGS 0, NULL

LLVMValueRef int_of(LLVMTypeRef type, int64_t number);
LLVMValueRef i32_of(Emitter *e, int64_t number);
LLVMValueRef i64_of(Emitter *e, int64_t number);
LLVMValueRef i1_of(Emitter *e, bool truth);
bool is_number(LLVMValueRef x, int64_t number); // whether `x` is that integer constant

// Calls a function or intrinsic by its full name, declaring it from the types at hand.
LLVMValueRef emit_call(Emitter *e, const char *name, LLVMTypeRef returns, int count,
                       const LLVMValueRef *arguments);
// Calls an intrinsic that is overloaded on the type of its first argument, and returns that type.
LLVMValueRef emit_overloaded(Emitter *e, const char *name, int count, const LLVMValueRef *arguments);

typedef enum {
    ASM_PURE,    // may be merged, moved or dropped
    ASM_ORDERED, // touches memory or other threads: has side effects and is convergent
} AsmKind;

LLVMValueRef emit_asm(Emitter *e, AsmKind kind, LLVMTypeRef returns, const char *text,
                      const char *constraints, int count, const LLVMValueRef *arguments);

LLVMValueRef emit_add(Emitter *e, LLVMValueRef x, LLVMValueRef y); // these fold zeros and ones
LLVMValueRef emit_mul(Emitter *e, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef emit_and(Emitter *e, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef emit_compare(Emitter *e, LLVMIntPredicate predicate, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef emit_select(Emitter *e, LLVMValueRef condition, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef emit_bitcast(Emitter *e, LLVMValueRef x, LLVMTypeRef type);
// Returns the vector from which exactly these elements were extracted, in order, or NULL.
LLVMValueRef source_vector(Emitter *e, int count, const LLVMValueRef *elements);
LLVMValueRef emit_vector(Emitter *e, int count, const LLVMValueRef *elements);
LLVMValueRef emit_extract(Emitter *e, LLVMValueRef vector, int index);

// Metadata, as values.
LLVMValueRef emit_text(Emitter *e, const char *text);
LLVMValueRef emit_node(Emitter *e, int count, const LLVMValueRef *parts);
void set_metadata(Emitter *e, LLVMValueRef instruction, const char *kind, LLVMValueRef node);

#endif
