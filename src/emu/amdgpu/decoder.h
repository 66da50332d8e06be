// Turns AMDGPU LLVM IR into the core's instructions.
//
// An IR value is a list of *bytes*, each of which says where it lies: in a slot, or in the decoder's hands
// as a literal. So whatever only rearranges bytes costs no instruction. In
//
//     %v = load <4 x half>, ...           slots 7 and 8:   7.0 7.1 7.2 7.3 8.0 8.1 8.2 8.3
//     %h = extractelement %v, 3                            8.2 8.3
//     %i = bitcast %h to i16                               8.2 8.3
//     %z = zext %i to i32                                  8.2 8.3 =0  =0
//
// only an instruction that computes with %z gathers those bytes into a slot. Elements of 8, 16, 32 and 64
// bits lie packed. Any other, such as an i1, is extended with zeros to whole words. A struct or an array is
// its members in a row, with no padding.
#ifndef HEDDLE_EMU_AMDGPU_DECODER_H
#define HEDDLE_EMU_AMDGPU_DECODER_H

#include "amdgpu.h"
#include "handlers.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <setjmp.h>

// The tables leave out the fields that a row does not need.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

// LLVM's address spaces.
enum { IR_FLAT = 0, IR_GLOBAL = 1, IR_GDS = 2, IR_LDS = 3, IR_CONSTANT = 4, IR_PRIVATE = 5, IR_RESOURCE = 8 };

// A slot above the low 8 bits, which pick its byte. In LITERAL_SLOT they are the byte itself.
typedef uint32_t Byte;
enum { LITERAL_SLOT = 0xFFFFFF, UNDEFINED_BYTE = NO_SLOT };

typedef struct Value {
    Byte *bytes;
    int size;
} Value;

// A scalar or a vector. Each of its `count` elements takes `stride` bytes of a Value.
typedef struct Shape {
    int count, bits, stride;
    ValueType type; // unsigned, for an integer or a pointer: the one that spans `stride`, up to 64 bits
} Shape;

// Whether its elements lie in a Value as they do in memory.
static inline bool is_packed(Shape shape) {
    return shape.bits == 8 * shape.stride;
}

// One call of a function. Every call is decoded in place.
typedef struct Frame {
    struct Frame *caller;
    LLVMValueRef function;
    Map values; // Value, by instruction or argument
    Map labels; // int, by block
    Value result;
    int *exit; // the label that a `ret` goes to
} Frame;

typedef struct Jump {
    int pc;
    const int *label;
} Jump;

typedef struct Decoder {
    Module *module;
    const AmdGpu *gpu;
    LLVMModuleRef ir;
    LLVMTargetDataRef layout;
    Arena arena;    // freed when the module is loaded
    Map lines;      // int, by instruction
    Map addresses;  // Value, by global variable
    Map origins;    // text, by file and line
    Map intrinsics; // what a callee turned out to be
    const Printer *printer;
    jmp_buf refusal;

    // Of the kernel being decoded
    KernelBuilder builder;
    Frame *frame;
    Map lds_addresses; // Value, by global variable
    VEC(Jump) jumps;
    Map gathered; // words that this stretch of straight code has put together
    int decoded_instructions;
    bool flushes_f32;
    bool clamps_overflow; // in casts to f16 and to 8 bits

    Inst source; // `line`, `text`, `origin` and INST_HELPER for the next instruction
} Decoder;

// ---- The module and its functions (module.c, function.c, lines.c, slots.c)

ImageStatus decode_module(Decoder *d, const char *text);
char *respell_later_ir(Arena *arena, char *text); // may change `text`
_Noreturn void refuse(Decoder *d, const char *format, ...) PRINTF_LIKE(2, 3);
Value global_address(Decoder *d, LLVMValueRef global);
LLVMTypeRef parameter_type(LLVMValueRef function, int index, const char *attribute); // NULL if absent
Value decode_function(Decoder *d, LLVMValueRef function, const Value *arguments);
Value decode_operation(Decoder *d, LLVMValueRef operation); // an instruction or a constant expression
const Printer *decode_printer(Decoder *d);                  // print.c; NULL if the module does not print
void number_lines(Decoder *d, const char *text);

// ---- Types and values (values.c)

Shape shape_of(Decoder *d, LLVMTypeRef type);
Shape shape_of_value(Decoder *d, LLVMValueRef value);
int value_size(Decoder *d, LLVMTypeRef type);
int member_count(LLVMTypeRef type); // of a struct or an array; -1 for any other type
LLVMTypeRef member_type(LLVMTypeRef type, int index);
uint64_t member_offset(Decoder *d, LLVMTypeRef type, int index); // in memory
unsigned address_space(LLVMValueRef pointer);                    // or of a vector of pointers
const char *name_of(LLVMValueRef value);

Value value_of(Decoder *d, LLVMValueRef value);
Value operand(Decoder *d, LLVMValueRef user, int index);
uint64_t immediate(Decoder *d, LLVMValueRef user, int index); // refuses an operand that is not constant
Value undefined(Decoder *d, int size);
Value literal(Decoder *d, uint64_t bits, int size);
bool is_literal(Value value, uint64_t *bits); // of its first 8 bytes
Value in_slots(Decoder *d, Slot first, int size);
Value fresh(Decoder *d, int size); // in new slots
Value part(Value value, int start, int size);
Value element(Value value, Shape shape, int index);
void put(Value into, int start, Value value);
Value joined(Decoder *d, Value low, Value high);
Value copy_of(Decoder *d, Value value);           // to `put` into
Value resized(Decoder *d, Value value, int size); // cut, or extended with zeros

// ---- Emitting instructions (values.c)

Slot word(Decoder *d, Value value, int index); // bytes past the value's end are arbitrary
// Appends the instruction with the words of `inputs`. It writes `result`, which comes from `fresh`. A site
// that is set to WANTS_SITE is made.
enum { WANTS_SITE = 1 };
void emit_into(Decoder *d, Inst inst, Value result, const Value *inputs, int input_count);
Value emit_list(Decoder *d, Inst inst, int result_size, const Value *inputs, int input_count);
#define LIST(...) (const Value[]){__VA_ARGS__}, COUNT_OF(((const Value[]){__VA_ARGS__}))
#define EMIT(d, inst, result_size, ...) emit_list(d, inst, result_size, LIST(__VA_ARGS__))
void emit_bare(Decoder *d, Inst inst); // with no operands
void emit_copy(Decoder *d, Value to, Value from);
Value preset(Decoder *d, PresetKind kind, uint32_t value);

// ---- Operations (arithmetic.c, vectors.c)

Value integer_op(Decoder *d, IntegerOp op, ValueType type, Value a, Value b);
Value compare_integers(Decoder *d, int relations, ValueType type, Value a, Value b);
Value select_value(Decoder *d, Value condition, Value yes, Value no);
Value resize_integer(Decoder *d, Value value, Shape from, Shape to, bool is_signed); // of one element
Value bitwise(Decoder *d, IntegerOp op, Value a, Value b);
Value splat(Decoder *d, uint64_t bits, Shape shape);
// Applies `inst` to each element of the operation's first `arity` operands, for a result of that shape.
Value map_elements(Decoder *d, LLVMValueRef operation, Shape shape, int arity, Inst inst);
Inst float_inst(Decoder *d, FloatOp op, ValueType type, uint32_t mode);
Inst approximate_inst(Decoder *d, FloatOp op, ValueType type, uint32_t mode, double ulps); // exact for 0
Inst native_inst(Decoder *d, FloatOp op, ValueType type); // the hardware's own function, such as v_rcp
double allowed_ulps(Decoder *d, LLVMValueRef operation);  // by its !fpmath; 0 if it has none
Inst conversion(ValueType from, ValueType to, Rounding round, uint32_t mode);
Inst formula_inst(const Formula *formula, ValueType from, ValueType to);
Inst wide_inst(WideOp op, int bits, bool is_signed);
Inst integer_inst(IntegerOp op, WideOp wide, Shape shape, bool is_signed); // the faster of the two
Value decode_arithmetic(Decoder *d, LLVMValueRef operation, LLVMOpcode opcode);
Value decode_cast(Decoder *d, LLVMValueRef operation, LLVMOpcode opcode);
Value decode_rearrangement(Decoder *d, LLVMValueRef operation, LLVMOpcode opcode);
Value packed(Decoder *d, Value value, Shape shape); // as in memory
Value unpacked(Decoder *d, Value bytes, Shape shape);

// ---- Memory (memory.c)

Value decode_memory(Decoder *d, LLVMValueRef operation, LLVMOpcode opcode);
// A plain load by the instruction, of a size that the hardware has.
Value load_bytes(Decoder *d, LLVMValueRef instruction, LLVMValueRef pointer, int size, int alignment);
Value load_parameter(Decoder *d, LLVMTypeRef type, int offset);
Value flat_address(Decoder *d, Space space, Value address);
Value private_copy(Decoder *d, Value bytes); // the flat address of a copy

// ---- Intrinsics

typedef struct Intrinsic Intrinsic;
typedef Value (*DecodeCall)(Decoder *d, LLVMValueRef call, const Intrinsic *row);

struct Intrinsic {
    const char *name; // without "llvm." and the suffixes of its overloads
    DecodeCall decode;
    int a, b;       // for `decode`
    unsigned chips; // 0 for all
};

// Each table ends with an empty row.
extern const Intrinsic math_intrinsics[], wave_intrinsics[], memory_intrinsics[], product_intrinsics[],
    fp8_intrinsics[];

Value decode_intrinsic(Decoder *d, LLVMValueRef call, LLVMValueRef callee);  // intrinsics.c
Value decode_assembly(Decoder *d, LLVMValueRef call, LLVMValueRef assembly); // assembly.c
void emit_barrier(Decoder *d);
void emit_wait(Decoder *d, int64_t counts); // s_waitcnt's operand
void need_chip(Decoder *d, unsigned chips);
void need_whole_wave(Decoder *d); // lanes.c

#endif
