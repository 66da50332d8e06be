// Turns PTX statements into the core's instructions. Each opcode has a function that takes the modifiers and
// operands that it understands; whatever it leaves is an error. For `@p neg.s32 a, b;` that is
//
//     PtxType type = ptx_type(d);
//     ptx_write(d, type);
//     ptx_read(d, type);
//     ptx_compute(d, emu_integer(INT_NEG, type.element));
#ifndef HEDDLE_EMU_PTX_DECODE_H
#define HEDDLE_EMU_PTX_DECODE_H

#include "ptx.h"
#include "syntax.h"

enum { MAX_MODIFIERS = 24 };

typedef struct PtxType {
    ValueType element; // untyped bits count as unsigned
    int count;         // of elements packed in one register
    bool is_predicate;
} PtxType;

#define PTX_TYPE(element) ((PtxType){element, 1, false})
#define PTX_B32 PTX_TYPE(TYPE_U32)
#define PTX_B64 PTX_TYPE(TYPE_U64)
#define PTX_PREDICATE ((PtxType){TYPE_U32, 1, true})

static inline int ptx_bytes(PtxType type) {
    return type_stride_bits(type.element) * type.count / 8;
}

// The slots of one register or constant.
typedef struct Value {
    Slot slots[4];
    int count;
} Value;

typedef enum { SYMBOL_REGISTER, SYMBOL_MEMORY, SYMBOL_LABEL, SYMBOL_TARGETS, SYMBOL_FUNCTION } SymbolKind;

typedef struct Symbol {
    SymbolKind kind;
    const Statement *statement;
    PtxType type;
    Slot slot; // a register's first, once it is used
    Space space;
    uint64_t address, bytes, alignment;
    bool is_dynamic;          // extern shared memory
    const Kernel *placed_for; // a module's shared variable has an address in each kernel that uses it
    int label;
} Symbol;

typedef struct Names {
    struct Names *outer;
    Map symbols, ranges;
} Names;

typedef struct Modifier {
    const char *text;
    int length;
} Modifier;

typedef struct Decoder {
    Arena *scratch;
    Module *module;
    const Gpu *gpu;
    int sm;           // the module's target
    bool is_specific; // it has a suffix, as sm_90a does
    Map opcodes, files;
    Names *globals, *names;
    Map statics; // the Symbol of each shared or global variable, by its statement
    uint64_t global_bytes;
    int statement_count;
    jmp_buf failed;
    Status status;
    const char *error;

    // Of the kernel being decoded
    KernelBuilder builder;
    VEC(int) labels; // where each one stands
    int return_label, call_depth, local_bytes, dynamic_alignment;
    bool fixes_registers; // without that, the assembler ignores setmaxnreg
    int cta_group;        // of the kernel's tcgen05 instructions, once one is seen
    Slot carry;
    const char *origin;

    // The statement being decoded, what is left of it, and the instruction being built
    const Statement *statement;
    Modifier modifiers[MAX_MODIFIERS];
    int modifier_count;
    const Term *operand;
    Inst inst, blank; // `blank` is how each of the statement's instructions starts
    Slot in[MAX_OPERANDS], out[MAX_OPERANDS];
} Decoder;

// `name` may span several words, as in "cp.async.bulk"; the longest that matches wins.
typedef struct Opcode {
    const char *name;
    void (*decode)(Decoder *d, int variant);
    int variant;
    int sm; // the first target that has it
} Opcode;

// Each ends with an empty row. module.c lists them all.
extern const Opcode ptx_integer_opcodes[], ptx_float_opcodes[], ptx_memory_opcodes[], ptx_warp_opcodes[],
    ptx_control_opcodes[], ptx_mbarrier_opcodes[], ptx_copy_opcodes[], ptx_tensor_map_opcodes[],
    ptx_matrix_opcodes[], ptx_matrix_access_opcodes[], ptx_wgmma_opcodes[], ptx_tensor_opcodes[],
    ptx_dependent_opcodes[];

_Noreturn void ptx_fail(Decoder *d, const char *format, ...) PRINTF_LIKE(2, 3);
void ptx_need_sm(Decoder *d, int sm);
// Refuses a target before Blackwell, and one with no suffix.
void ptx_need_blackwell(Decoder *d);

// ---- Modifiers (modifiers.c). Taking one removes it. `choices` are separated by spaces.

int ptx_choose(Decoder *d, const char *choices); // which choice the first modifier among them is, or -1
int ptx_need(Decoder *d, const char *choices);
bool ptx_take(Decoder *d, const char *choices);
// Takes the first modifier that fits a pattern such as "m#n#k#". Each # is a number, stored in turn.
bool ptx_take_numbers(Decoder *d, const char *pattern, int *numbers);
bool ptx_type_named(const char *name, PtxType *type);
bool ptx_has_float_type(const Decoder *d); // whether the last modifier is one
PtxType ptx_type(Decoder *d);
_Noreturn void ptx_wrong_type(Decoder *d);
Space ptx_space(Decoder *d);                  // SPACE_GENERIC if none is named
Scope ptx_scope(Decoder *d, Scope otherwise); // .cta, .cluster, .gpu or .sys
void ptx_need_aligned(Decoder *d);            // .sync.aligned, which sets INST_ALIGNED

// ---- Operands (operands.c)

const Term *ptx_operand(Decoder *d); // takes the next
const Term *ptx_operand_of(Decoder *d, TermKind kind);
int64_t ptx_immediate(Decoder *d, int64_t least, int64_t most);
Value ptx_source(Decoder *d, const Term *term, PtxType type);
Value ptx_next_source(Decoder *d, PtxType type);
Value ptx_destination(Decoder *d, const Term *term, PtxType type); // all of the register, which may be wider
Value ptx_constant(Decoder *d, uint64_t bits, int slots);
Value ptx_temporary(Decoder *d, int slots);
bool ptx_is_predicate(Decoder *d, const Term *term);
uint64_t ptx_literal(Decoder *d, const Term *term, PtxType type);

// These add to the instruction being built. Those that read or write take the next operand.
void ptx_input(Decoder *d, Value value);
void ptx_output(Decoder *d, Value value);
void ptx_read(Decoder *d, PtxType type);
void ptx_write(Decoder *d, PtxType type);
// A {list} of exactly `count` operands. One alone needs no braces.
const Term *ptx_elements(Decoder *d, const Term *term, int count);
void ptx_input_vector(Decoder *d, const Term *vector, PtxType type, int count);
void ptx_output_vector(Decoder *d, const Term *vector, PtxType type, int count);
void ptx_read_vector(Decoder *d, PtxType type, int count);
void ptx_write_vector(Decoder *d, PtxType type, int count);
// An [address] as the first inputs. Sets `space`, `offset` and INST_WIDE_ADDRESS, for emu_address.
void ptx_read_address(Decoder *d, Space space);
// Any other address in `space`, as two inputs that hold a generic one. `term` is what stands in the brackets.
void ptx_input_generic(Decoder *d, const Term *term, Space space);
void ptx_read_generic(Decoder *d, Space space);

// These append the instruction, and start another for the same statement, which counts as a helper.
void ptx_compute(Decoder *d, Compute compute);
void ptx_effect(Decoder *d, Effect effect);
// An effect that copies or synchronizes. It is INST_LISTED, and all its inputs must be initialized.
void ptx_protocol(Decoder *d, Effect effect);
// Appends a helper at once, ahead of the instruction being built, and returns its result.
Value ptx_helper(Decoder *d, IntegerOp op, ValueType type, Value a, Value b);
// Call it after the operands are read, since a site belongs to the next instruction appended.
uint16_t ptx_site(Decoder *d, Site site);

// ---- Names (symbols.c)

Symbol *ptx_find(Decoder *d, const char *name); // NULL if it is not declared
Symbol *ptx_lookup(Decoder *d, const Term *term, SymbolKind kind);
Symbol *ptx_declare(Decoder *d, const Statement *statement, SymbolKind kind);
void ptx_declare_variable(Decoder *d, const Statement *statement, bool is_kernel_param);
Value ptx_symbol_address(Decoder *d, Symbol *symbol, uint64_t offset); // in its own space; two slots
const Term *ptx_directive(const Statement *statement, const char *name);

// ---- Statements (module.c), and calls of the functions that the driver supplies (runtime.c)

void ptx_decode_block(Decoder *d, StatementList body);
int ptx_new_label(Decoder *d);
void ptx_place_label(Decoder *d, int label);
bool ptx_call_runtime(Decoder *d, const char *name, TermList results, TermList arguments);

// ---- What several families of opcodes share (integer.c, memory.c, matrix.c)

void ptx_decode_integer(Decoder *d, IntegerOp op);
AtomicOp ptx_take_reduction(Decoder *d);
// Takes a shape and the types of D, A, B and perhaps C. Returns the bits in an element of A.
int ptx_take_product(Decoder *d, Product *product, bool names_c);
// Takes .block_scale and its size, if the kind has them. Returns the runs of one product, or 0.
int ptx_take_runs(Decoder *d, ProductKind kind);

#endif
