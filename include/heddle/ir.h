// The IR: SSA with regions, from elaboration to lowering. ops.def says what each op means.
//
// There are no use lists to keep up. A pass replaces a value with `ir_replace`, which leaves a forwarding
// pointer, and `ir_resolve` then rewrites every operand in one sweep. `ir_find_uses` takes a snapshot.
#ifndef HEDDLE_IR_H
#define HEDDLE_IR_H

#include "heddle/support.h"

enum {
    MAX_RANK = 8,                                // of a tile or a tensor
    MAX_ELEMENTS = 1 << 26,                      // of a tile
    MAX_NESTING = 1024,                          // of regions
    MAX_OP_LEAD = 128,                           // trips by which an op may run ahead of its loop
    MAX_SOURCE_ELEMENTS = 1 << 20,               // of a tile that a program makes
    FIRST_PROBE_WIDTH = MAX_SOURCE_ELEMENTS + 1, // see `elaborate`
    ARRIVAL_WORDS = 4,                           // see `grid_arrive`
    VECTOR_BYTES = 16, // the most that a thread moves at once, and what an `aligned` tensor is aligned to
};

// ---- Types

typedef enum {
    BOOL,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
    TF32,
    E4M3,
    E5M2,
    E4M3_FNUZ,
    E5M2_FNUZ,
    E2M1,
    E8M0,
    I4,
    U4,
    ELEMENT_COUNT
} Element;

const char *element_name(Element element); // as the language spells it
int element_bits(Element element);         // in memory; a bool takes 8
int value_bits(Element element);           // that hold its value; 1 for a bool
Element element_named(const char *name);   // ELEMENT_COUNT if there is none
bool element_is_float(Element element);
bool element_is_storage_only(Element element); // tf32, the 8-bit floats and all 4-bit types: no arithmetic
bool element_is_integer(Element element);      // not bool
bool element_is_signed(Element element);       // a signed integer
FloatFormat element_format(Element element);   // of a float narrower than f64
Element unsigned_element(int bits);
// Whether a finite number is too large for a float type, which rounds it to infinity or saturates.
bool overflows_element(Element element, double number);
bool can_multiply(Element a, Element b); // whether `@` takes the two, with no scales

// Neighbouring elements lie with no gaps, the earlier in the lower bits.
static inline int64_t byte_of(Element element, int64_t position) {
    return position * element_bits(element) >> 3;
}
static inline int64_t bytes_for(Element element, int64_t count) {
    return -byte_of(element, -count);
}
static inline int elements_in(Element element, int bytes) {
    return 8 * bytes / element_bits(element);
}
// The least that an address can name: these bytes, which hold these elements.
static inline int element_bytes(Element element) {
    return (int)bytes_for(element, 1);
}
static inline int least_elements(Element element) {
    return elements_in(element, element_bytes(element));
}
uint64_t element_at(const void *data, Element element, int64_t position);
void set_element(void *data, Element element, int64_t position, uint64_t bits);

typedef enum { TYPE_DATA, TYPE_TENSOR, TYPE_HANDLE, TYPE_BUFFER, TYPE_VIEW } TypeKind;

// Data of rank 0 is a scalar. A tensor has an element and a rank, but no shape. Unused widths are 0.
typedef struct Type {
    TypeKind kind;
    Element element;
    int rank;
    int shape[MAX_RANK];
} Type;

static inline Type scalar_type(Element element) {
    return (Type){.element = element};
}
static inline Type with_element(Type type, Element element) {
    type.element = element;
    return type;
}
static inline Type with_kind(Type type, TypeKind kind) {
    type.kind = kind;
    return type;
}
static inline Type with_width(Type type, int axis, int width) {
    type.shape[axis] = width;
    return type;
}
bool type_equal(Type a, Type b);
bool shape_equal(Type a, Type b);
int64_t type_elements(Type type);
int64_t type_stride(Type type, int axis); // in elements, between neighbours along it in row-major order
int64_t type_bytes(Type type);

// ---- Ops

typedef enum {
#define OP(id, ...) OP_##id,
#include "heddle/ops.def"
#undef OP
    OP_COUNT
} Opcode;

// An op's own traits. One with regions also does whatever they do: see `op_effects`.
typedef enum {
    PURE = 0,
    ELEMENTWISE = 1 << 0,
    COMMUTES = 1 << 1,
    COMPARES = 1 << 2,
    DECLARES = 1 << 3,  // each is a distinct object; dropped when unused, never merged or moved
    REMOVABLE = 1 << 4, // ordered like its other traits, but dropped when unused
    READS = 1 << 5,     // global memory
    WRITES = 1 << 6,
    SHARED = 1 << 7, // touches shared memory
    SYNCS = 1 << 8,
    KEPT = 1 << 9,      // stays where it is for some other reason
    ON_REALS = 1 << 10, // a math function that takes no integers
    EFFECTS = DECLARES | READS | WRITES | SHARED | SYNCS | KEPT,
} Trait;

typedef struct OpInfo {
    const char *text, *operands, *results;
    int regions;
    unsigned traits;
    const char *attributes; // the names of those that it may carry
} OpInfo;

extern const OpInfo op_table[OP_COUNT];

typedef enum {
    ATOMIC_ADD,
    ATOMIC_MAX,
    ATOMIC_MIN,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_EXCHANGE,
    ATOMIC_CAS
} AtomicKind;
typedef enum { SCHEDULE_AUTO, SCHEDULE_STATIC, SCHEDULE_TEMPORAL, SCHEDULE_SPATIAL } Schedule;
typedef enum { ENGINE_THREADS, ENGINE_ASYNC, ENGINE_TMA } Engine;

const char *schedule_name(Schedule schedule);

#define ENDLESS INT64_MAX // as the i64 count of a `for`

typedef struct IntList {
    int count, items[MAX_RANK];
} IntList;

typedef int AttributeINT, AttributeWORD;
typedef uint64_t AttributeBITS;
typedef bool AttributeFLAG;
typedef const char *AttributeTEXT;
typedef IntList AttributeLIST;

typedef struct Attributes {
#define ATTRIBUTE(field, kind, words) Attribute##kind field;
#include "heddle/attributes.def"
#undef ATTRIBUTE
} Attributes;

bool attributes_equal(const Attributes *a, const Attributes *b);

typedef struct Op Op;
typedef struct Region Region;
typedef struct Value Value;

typedef struct Use {
    Op *op;
    int operand;
} Use;

struct Value {
    Type type;
    const struct Layout *layout; // of a tile in registers, once it is laid out
    Op *op;                      // defines it as result `index`; or else
    Region *region;              // takes it as argument `index`
    int index;
    int id;             // below the kernel's `value_count`, for side tables
    Value *replacement; // see `ir_replace`
    VEC(Use) uses;      // see `ir_find_uses`
};

typedef VEC(Value *) Values;
typedef VEC(Op *) Ops;

struct Op {
    Opcode code;
    int id; // below the kernel's `op_count`, for side tables
    Loc loc;
    Values operands, results;
    Region *regions[2];
    Attributes at;
    Region *parent; // NULL once removed
    Op *previous, *next;
};

struct Region {
    Op *owner; // NULL for a kernel's body
    Values arguments;
    Op *first, *last; // `last` is the yield
};

// ---- Kernels

typedef enum {
    PARAM_SCALAR,
    PARAM_SIZE,
    PARAM_TENSOR,
    PARAM_SCRATCH, // a dense tensor in the workspace
    PARAM_CONTROL, // a dense tensor in the workspace, which the launcher zeroes
} ParamKind;

typedef enum { ACCESS_IN, ACCESS_OUT, ACCESS_INOUT } Access;

typedef struct Param {
    const char *name;
    Loc loc;
    ParamKind kind;
    Element element;
    int rank;
    Access access;
    bool strided;
    bool fixed; // by -D, to `fixed_bits`; the IR then holds a constant
    uint64_t fixed_bits;
    int64_t likely; // its value in the launches that this kernel is tiled for, or 0
} Param;

static inline bool param_is_tensor(const Param *param) {
    return param->kind != PARAM_SCALAR && param->kind != PARAM_SIZE;
}

// What `k / run` asks of a width that the compiler picks: to be a multiple of the run, or unless `whole`, a
// divisor. The smaller of the two must divide `alignment`.
typedef struct WidthRule {
    int axis; // the number of the `tiles(r)`
    int run, alignment;
    bool whole;
} WidthRule;

typedef struct Kernel {
    Context *cx; // owns the kernel
    const char *name;
    Loc loc;
    VEC(Param) params; // the declared ones in order, then sizes as they first appear, then workspace tensors
    Region *body;
    int free_widths; // how many times elaboration met `tiles(r)` with no width
    VEC(WidthRule) width_rules;
    // Where a kernel has several tilings: this one's time, as an f64 that the launcher can compute. It
    // belongs to another kernel with the same parameters.
    const Value *cycles;
    bool is_extra; // it is not the first, so its author can do nothing about its faults of speed
    int value_count, op_count;
} Kernel;

Kernel *kernel_new(Context *cx, const char *name, Loc loc); // its body holds a yield
Kernel *kernel_clone(Context *cx, const Kernel *kernel);    // shares strings and layouts with the original

// ---- Reading

static inline Value *operand(const Op *op, int i) {
    return op->operands.items[i];
}
static inline Value *result(const Op *op, int i) {
    return op->results.items[i];
}
static inline Value *argument(const Region *region, int i) {
    return region->arguments.items[i];
}
static inline bool op_is(const Op *op, unsigned traits) {
    return op_table[op->code].traits & traits;
}
static inline bool is_tile(const Value *value) {
    return value->type.kind == TYPE_DATA && value->type.rank > 0;
}
// The op that defines `value`, if it has this opcode.
static inline Op *defined_by(const Value *value, Opcode code) {
    return value->op && value->op->code == code ? value->op : NULL;
}
static inline Region *region_of(const Value *value) {
    return value->op ? value->op->parent : value->region;
}
static inline Op *parent_op(const Op *op) {
    return op->parent->owner;
}

static inline bool is_alias(const Op *tensor) {
    return tensor->operands.count > result(tensor, 0)->type.rank;
}

// The parts of a load, store, atomic or copy.
static inline Op *access_tensor(const Op *op) {
    return operand(op, 0)->op;
}
// The tensor that owns the memory: the access's own, or the one that it is an alias of.
static inline Value *access_owner(const Op *op) {
    return is_alias(access_tensor(op)) ? operand(access_tensor(op), operand(op, 0)->type.rank)
                                       : operand(op, 0);
}
static inline int access_rank(const Op *op) {
    return operand(op, 0)->type.rank;
}
static inline Value *access_index(const Op *op, int dimension) {
    return operand(op, 1 + 2 * dimension);
}
static inline Value *access_end(const Op *op, int dimension) {
    return operand(op, 2 + 2 * dimension);
}
static inline Value *access_extra(const Op *op, int i) { // the operands after the subscripts
    return operand(op, 1 + 2 * access_rank(op) + i);
}

enum { FIRST_SCALES = 3 }; // among the operands of a `dot` or `issue`
// The scales of a product's operand 0 or 1, or NULL.
static inline Value *scales_of(const Op *product, int which) {
    return product->operands.count < FIRST_SCALES + 2 ? NULL
                                                      : operand(product, product->operands.count - 2 + which);
}

// The operands of a `dot` or `issue` but the accumulator are its *factors*. A and its scales have rows, and B
// and its scales columns: returns that axis.
static inline int outer_axis(int factor) {
    return factor % FIRST_SCALES;
}
#define EACH_FACTOR(i, product) for (int i = 0; i < (product)->operands.count; i += 1 + (i == 1))

unsigned op_effects(const Op *op);                   // its EFFECTS and those in its regions, yields aside
Op *enclosing(const Op *op, Opcode code);            // the nearest such op around it, or NULL
Op *ancestor_in(const Region *region, const Op *op); // `op` or the op around it that is in `region`, or NULL
bool defined_inside(const Value *value, const Op *op);  // in one of its regions, at any depth
bool constant_bits(const Value *value, uint64_t *bits); // a constant, or a broadcast of one
bool constant_int(const Value *value, int64_t *number); // the same for an integer or bool, by its sign
bool has_no_bits_set(const Value *value);               // what a load gives outside its tensor
bool is_constant(const Value *value, int64_t number);   // that integer or bool, or that float (+0 for 0)

// The body may remove, move or insert before `op`, but must leave the op after it alone.
#define EACH_OP(op, region) \
    for (Op *op = (region)->first, *op##_next; op && (op##_next = op->next, true); op = op##_next)
#define EACH_OP_REVERSED(op, region) \
    for (Op *op = (region)->last, *op##_next; op && (op##_next = op->previous, true); op = op##_next)
// In program order, an op before those in its regions. The body must not remove or move `op`.
#define EACH_OP_DEEP(op, region) for (Op *op = (region)->first; op; op = next_op_deep(op, region))
Op *next_op_deep(const Op *op, const Region *root);

// A snapshot, in the scratch arena, of the ops with this opcode at any depth, in program order.
Ops ops_with(Kernel *kernel, const Region *region, Opcode code);

// ---- Building

typedef struct Builder {
    Kernel *kernel;
    Op *before; // new ops go in front of this one
    Loc loc;
} Builder;

Builder builder_before(Kernel *kernel, Op *op); // these two take the op's location
Builder builder_after(Kernel *kernel, Op *op);
Builder builder_at_end(const Builder *b, Region *region); // before its yield

#define VALUES(...)                                                          \
    (int)(sizeof((Value *[]){__VA_ARGS__}) / sizeof(Value *)), (Value *[]) { \
        __VA_ARGS__                                                          \
    }

// A new op, with no results yet. Each of its regions holds a yield with no operands.
Op *build_op(Builder *b, Opcode code, int operand_count, Value *const *operands);
Value *build_value(Builder *b, Opcode code, Type type, int operand_count, Value *const *operands);
Value *build_bits(Builder *b, Element element, uint64_t bits);
Value *build_int(Builder *b, Element element, int64_t number); // converted to any element type
Value *build_splat(Builder *b, Value *scalar, Type shape);     // the scalar itself if the shape has rank 0
Value *build_unary(Builder *b, Opcode code, Value *x);
Value *build_binary(Builder *b, Opcode code, Value *x, Value *y); // a comparison gives bool
Value *build_select(Builder *b, Value *condition, Value *x, Value *y);
Value *build_cast(Builder *b, Value *x, Element element); // `x` itself if it has that type
Value *build_bitcast(Builder *b, Value *x, Element element);
// Stretches a tile to a shape whose widths its own divide. Each element stands for a run of neighbours.
Value *build_repeat(Builder *b, Value *x, Type shape);
Value *
repeated_tile(const Value *value); // the tile that `build_repeat` stretched along one axis to this, or NULL
Value *build_span_op(Builder *b, Opcode code, Value *x, Value *y, int width);
// A loop that carries nothing yet, and yields `again` = true.
Op *build_for(Builder *b, Value *count);
// Makes a loop carry one more value, which it yields unchanged. Returns its index among the results.
int loop_carry(Kernel *kernel, Op *loop, Value *initial);

static inline Value **loop_initial(const Op *loop, int i) {
    return &loop->operands.items[i + 1];
}
static inline Value *loop_argument(const Op *loop, int i) {
    return argument(loop->regions[0], i + 1);
}
static inline Value **loop_next(const Op *loop, int i) {
    return &loop->regions[0]->last->operands.items[i + 1];
}
static inline Value **loop_again(const Op *loop) {
    return &loop->regions[0]->last->operands.items[0];
}
static inline Value *loop_trip(const Op *loop) {
    return argument(loop->regions[0], 0);
}

void add_operand(Kernel *kernel, Op *op, Value *value);
Value *add_result(Kernel *kernel, Op *op, Type type);
Value *add_argument(Kernel *kernel, Region *region, Type type);

// ---- Changing

void op_remove(Op *op);
void op_move_before(Op *op, Op *before); // it may have been removed
void ir_replace(Value *old, Value *replacement);
Value *resolved(Value *value);   // follows replacements
void ir_resolve(Region *region); // in every operand, at any depth
// Fills `uses` of every value that is defined or used in the region, at any depth, with its uses there, in
// program order.
void ir_find_uses(Kernel *kernel, Region *region);

// Clones an op with its regions. `map` (in the scratch arena, by pointer) sends old values to new: operands
// that it lacks stay, and it learns the results and arguments.
Op *clone_op(Builder *b, const Op *op, Map *map);
void clone_body(Builder *b, const Region *region, Map *map); // every op but the yield
Value *mapped(const Map *map, Value *value);                 // `value` itself if the map lacks it
void map_value(Kernel *kernel, Map *map, const Value *old, Value *replacement);

// ---- Scalars at compile time, as bits (zero-extended)

uint64_t bits_from_int(Element element, int64_t number); // as a cast would
uint64_t bits_from_double(Element element, double number);
int64_t bits_to_int(Element element, uint64_t bits); // an integer or bool, by its sign
double bits_to_double(Element element, uint64_t bits);
// Computes one element of an elementwise op. `from` is the element type of its last operand.
uint64_t fold_element(Opcode code, Element from, Element to, int width, const uint64_t *operands);

// ---- Text

void ir_print(Text *out, const Kernel *kernel);
typedef VEC(Kernel *) Kernels;
bool ir_read(Context *cx, const Source *source, Kernels *kernels); // verifies; reports what is wrong
// NULL, or what is wrong; `*where` is then the op at fault.
const char *ir_verify(const Kernel *kernel, const Op **where);

// ---- Facts

// What is known of every element of an integer or bool value.
typedef struct Facts {
    int64_t min, max; // a u64 that may be 2^63 or more has the whole range
    int64_t multiple; // a power of two, at most 2^30, that divides it
} Facts;

// Answers from a cache in the scratch arena, which fills on demand, so values may be added meanwhile. Draws
// on `require`, and on the rows of dense tensors that are marked `aligned` when it is made.
typedef struct FactTable FactTable;
FactTable *facts_new(Kernel *kernel);
Facts facts_of(FactTable *table, const Value *value);
// Whether `x + gap <= y` provably holds in exact integers, element by element. Knows how spans relate to
// their ranges.
bool facts_ordered(FactTable *table, const Value *x, int64_t gap, const Value *y);

// The greatest divisor of `number` that provably divides an integer scalar. If that is not all of it,
// `culprit` receives a value that would do if it were a multiple of `number`, or NULL.
int64_t facts_divisor(FactTable *table, const Kernel *kernel, const Value *value, int number,
                      const Value **culprit);

typedef __int128 Wide; // holds any element's value, and any sum of a few

enum { MAX_TERMS = 6 };

typedef struct Addend {
    const Value *value;
    int64_t factor;
} Addend;

// A sum of multiples of values, in exact integers. All tiles among them are read at the same position.
typedef struct Sum {
    Wide constant;
    int count; // above MAX_TERMS once it is too long to say anything about
    Addend terms[MAX_TERMS];
} Sum;

// Adds `factor * value`, looking through the arithmetic that cannot overflow.
void sum_add(FactTable *table, Sum *sum, const Value *value, int64_t factor);
// The same, but also through the steps of spans, and through any depth of arithmetic.
void sum_add_fully(FactTable *table, Sum *sum, const Value *value, int64_t factor);

// ---- Loads, stores, atomics and copies

Type access_type(const Op *op);                // of the tile that it moves
int access_width(const Op *op, int dimension); // of the tile axis along it, or 1
// The tile axis that runs along the tensor's last dimension, or -1.
int access_contiguous_axis(const Op *op);
bool access_gathers(const Op *op);
static inline bool has_table(const Op *op) {
    return op->at.adds && op->at.engine == ENGINE_THREADS && op->at.bytes;
}
// Whether it touches only what its subscripts and widths say. A table, or a copy of runs, may touch more.
static inline bool access_is_plain(const Op *op) {
    return !has_table(op) && !(op->code == OP_COPY && op->at.width);
}
bool access_reads_input(const Kernel *kernel, const Op *op); // nothing writes its tensor during the launch
// The sum of an access's widths times their strides, which bounds the offsets in a tile. Saturates at 2^31.
Facts access_most_bytes(const Kernel *kernel, FactTable *table, const Op *op);
// How many consecutive elements along the contiguous axis provably form an aligned vector of at most 16
// bytes. The tensor's edge, or the access's end, may still cut a vector short.
int access_vector_elements(FactTable *table, const Op *op);
int access_possible_elements(const Op *op); // the same, if its rows and its start turn out to be aligned
// Whether the access provably starts and ends between two bytes, in every row. Each store and copy does.
bool access_covers_bytes(FactTable *table, const Op *op);

// ---- Simplifying

// Removes the ops, results and carried values that reach no effect, and loops and branches left empty.
void remove_dead_code(Kernel *kernel);
// Folds, merges equal ops, hoists scalars out of loops, drops idle masks, moves `x + a @ b` into the
// product, and removes dead code. Needs: a kernel that is not yet laid out. Keeps: a grid's parallel loops.
void simplify(Kernel *kernel);

// ---- How an entry takes its arguments: in this order, each naturally aligned

typedef enum {
    ARGUMENT_SCALAR,  // of `element`: a narrow float travels as f32, and a bool or narrow integer as i32
    ARGUMENT_POINTER, // to a tensor, in the workspace or not
    ARGUMENT_STRIDE,  // of `dimension`, as an i64 count of elements; after a strided tensor's pointer
    ARGUMENT_MAP,     // 128 bytes, for each `tensor_map` op in order, after all the rest
} ArgumentKind;

typedef struct Argument {
    ArgumentKind kind;
    int param, dimension;
    Element element;
    const Op *map;
} Argument;

typedef VEC(Argument) Arguments;
Arguments entry_arguments(const Kernel *entry); // parameters fixed by -D take none

#endif
