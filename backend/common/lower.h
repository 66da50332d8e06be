// Scheduled IR to LLVM IR: the state, the hooks that a backend fills in, and the tools that it may use.
//
// The code is that of one thread. A tile is the list of that thread's registers, one LLVM scalar each (see
// scalar.h), in the order of its layout. The lane in register r has the coordinates
//
//     thread_coordinate(layout, axis) + layout_place(layout, LEVEL_REGISTER, r)[axis]
//
// of which the first is known at run time and the second at compile time. All addresses and predicates keep
// the two apart, so that a tile needs few values at run time and the rest folds into its instructions.
#ifndef HEDDLE_BACKEND_LOWER_H
#define HEDDLE_BACKEND_LOWER_H

#include "heddle/backend.h"
#include "real.h"

enum { GLOBAL_SPACE = 1, SHARED_SPACE = 3, WORD_BYTES = 4, SHARED_ALIGNMENT = 1024 };
enum { MAP_BYTES = 128, MAP_ALIGNMENT = 64 }; // of a tensor map
enum { OFFSET_BITS = 18 };                    // in shared memory
enum { ROWS, COLUMNS };                       // the axes of a product's tiles

typedef struct Lowering Lowering;
typedef struct LineTables LineTables;

// ---- What the hooks are given

// An element of a tensor, at `base + thread + step + bytes`. The offsets count bytes, the first two as i64.
typedef struct GlobalAddress {
    LLVMValueRef base;   // the tile's first lane, which may lie outside the tensor; the same in all threads
    LLVMValueRef thread; // the same for all of a thread's registers, unless the access gathers
    LLVMValueRef step;   // the same in all threads
    int64_t bytes;
    const Op *access;
    // If not NULL, an i32 that all threads agree on: the offsets of the lanes that count add up to less than
    // this, and the hook must leave out those that do not. Only for a target with `bounded_accesses`.
    LLVMValueRef extent;
} GlobalAddress;

// Where a tile lies in shared memory: see "Tiles in shared memory" in layout.h. The swizzle is linear: where
// bit b of a lane's offset is set, it flips the lower bits `flips[b]`.
typedef struct SharedTile {
    LLVMValueRef base;  // a pointer
    Type type;          // the widths that there is room for
    int axis;           // the contiguous one
    int rows[MAX_RANK]; // that one step along each other axis moves by
    int strip_lanes, row_bytes, strip_bytes;
    int flips[OFFSET_BITS];
} SharedTile;

// Registers on their way to or from shared memory.
typedef struct Transfer {
    const SharedTile *tile;
    const Layout *layout;
    int origin[MAX_RANK]; // where the layout's first lane lies in the tile
    LLVMValueRef *lanes;
    // For each register, whether it takes part; NULL if all do. Those that do not are left as they are.
    const LLVMValueRef *when;
    bool writes;
    int most_bytes; // in one access; 0 for no limit
} Transfer;

typedef enum {
    SPECIAL_THREAD, // in its block
    SPECIAL_BLOCK,
    SPECIAL_BLOCK_COUNT,
    SPECIAL_CLUSTER, // these three only where the launch has clusters
    SPECIAL_CLUSTER_COUNT,
    SPECIAL_CLUSTER_RANK,
} Special;

// ---- A family of targets. The hooks that are marked `?` may be missing.

typedef struct Backend {
    const Target *targets;
    int target_count;
    const ScalarHooks *scalar;
    const char *triple;
    const char *device_scope; // LLVM's name for the scope of an atomic
    const char *passes;       // as for `opt -passes`
    bool has_objects;
    void (*initialize)(void); // registers it with LLVM; called once
    // ? As for `llc -mattr`.
    const char *(*features)(Arena *arena, const Target *target, Kernel *const *entries, int entry_count);
    // ? Fills in `usage` from the object or the assembly, where LLVM allocates the registers.
    void (*measure)(Arena *arena, Kernel *const *entries, int entry_count, Emitted *emitted);

    // Gives `function` its calling convention and attributes, and sets `shared`.
    void (*begin_entry)(Lowering *l);
    void (*end_entry)(Lowering *l);  // ?
    void (*begin_work)(Lowering *l); // ? once the thread knows its lane and warp
    void (*end_role)(Lowering *l);   // ?
    void (*cut_block)(Lowering *l);  // ? Does nothing, but ends the assembler's basic block.
    LLVMValueRef (*opaque)(Lowering *l, LLVMValueRef word); // ? The same i32, which LLVM cannot tell.
    // ? Is offered every op first, and returns whether it lowered it. It must take those that have no
    // portable meaning: mbarriers, turns, groups of copies, TMA and asynchronous products.
    bool (*lower_op)(Lowering *l, const Op *op);

    LLVMValueRef (*special)(Lowering *l, Special which);     // an i32
    LLVMValueRef (*uniform)(Lowering *l, LLVMValueRef word); // an i32 that a warp agrees on, known as such
    LLVMValueRef (*shuffle)(Lowering *l, LLVMValueRef word, LLVMValueRef lane); // that lane's i32
    LLVMValueRef (*butterfly)(Lowering *l, LLVMValueRef word, int mask);        // that of lane ^ mask
    // Among that many warps, which may be 1. Orders their accesses to shared and global memory.
    void (*barrier)(Lowering *l, int number, int warps);
    // ? Waits until all of this warp's accesses and cache write-backs are over, where fences may not.
    void (*drain)(Lowering *l);

    // ? These move `memory_type(bytes)`, aligned to its size, if `when` holds. A load gives 0 otherwise.
    LLVMValueRef (*load)(Lowering *l, const GlobalAddress *from, int bytes, LLVMValueRef when);
    void (*store)(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when);
    // ? Starts a copy of `bytes` into shared memory, if `when` holds: the first `present` (an i32) are read,
    // the rest are 0.
    void (*copy_async)(Lowering *l, LLVMValueRef to, const GlobalAddress *from, int bytes,
                       LLVMValueRef present, LLVMValueRef when);
    // ? Makes the whole transfer by instructions that move matrices, or returns false.
    bool (*transfer)(Lowering *l, const Transfer *transfer);
    // ? Replaces the `flips` of a buffer that only threads touch.
    void (*swizzle)(Lowering *l, const Op *buffer, SharedTile *tile);
    // ? How many of a tile's lanes cross branches and loops as one vector; it divides their number.
    int (*tuple_lanes)(Lowering *l, const Value *tile);
    // One atomic on one lane, or NULL for LLVM's own, which has no maximum or minimum of floats.
    // `expected` is only for `cas`.
    LLVMValueRef (*atomic)(Lowering *l, const Op *op, LLVMValueRef pointer, LLVMValueRef expected,
                           LLVMValueRef value);
    // One instruction of a synchronous unit: c += a @ b, each in the register order of the unit's layout.
    void (*multiply)(Lowering *l, const MatrixUnit *unit, const LLVMValueRef *a, const LLVMValueRef *b,
                     LLVMValueRef *c);

    // As printf, in this thread. The arguments are i64, f64, or pointers to constant strings.
    void (*print)(Lowering *l, const char *format, int count, const LLVMValueRef *arguments);
    // Ends the launch with the message of an `assert`.
    void (*fail)(Lowering *l, const Op *assertion);
} Backend;

extern const Backend nvptx_backend, amdgpu_backend;

const Backend *backend_of(const Target *target);
void initialize_backends(void);

// ---- The state of one entry

typedef struct Tensor {
    LLVMValueRef pointer;
    LLVMValueRef strides[MAX_RANK]; // i64 counts of elements
} Tensor;

struct Lowering {
    Emitter *e;
    const Backend *backend;
    const Target *target;
    Arena *arena;
    Kernel *kernel; // its values know their uses
    FactTable *facts;
    const Op *launch, *role; // `role` is NULL outside the roles
    void *state;             // the backend's own

    LLVMValueRef function;
    Arguments arguments;        // one for each of the function's parameters
    LLVMValueRef shared;        // the start of shared memory
    LLVMValueRef tensor_memory; // its first address, where the launch has any
    LLVMValueRef lane, block_warp;
    LLVMValueRef warp; // in the role
    int warps;         // of the role, or of the block outside one

    // By value id. A view is its pointer, a tensor map its parameter, and a cursor its two variables.
    LLVMValueRef **values;
    Tensor *tensors; // by parameter

    LLVMValueRef copies_when; // stands for the branch around the asynchronous copies at hand, or is NULL

    Map known;               // see `recall`
    VEC(bool) scope_is_open; // for each arm and loop body so far
    int scope;
    int block_lanes;   // computed since the basic block began
    LineTables *lines; // NULL without them
};

// ---- module.c

// To one of the function's parameters; or for -1, to the function.
void add_attribute(Lowering *l, int parameter, const char *name, const char *value);

// ---- usage.c

// Returns false after reporting that the entry's arguments take more bytes than a launch can pass.
bool arguments_fit(Context *cx, const Kernel *entry);
int argument_bytes(const Kernel *entry);
// Warns of spills in an entry that has a loop of products, and remarks on any others.
void report_spills(Context *cx, const Target *target, Kernel *const *entries, int entry_count,
                   const Usage *usage);

// ---- lines.c

LineTables *open_lines(Emitter *e, Loc loc); // of a module
void close_lines(LineTables *lines);
void begin_lines(Lowering *l);     // of an entry
void locate(Lowering *l, Loc loc); // the line of what is emitted next

// ---- lower.c: values and ops

void lower_entry(Lowering *l);
void lower_op(Lowering *l, const Op *op);
void lower_body(Lowering *l, const Region *region); // every op but the yield

// A block has few iterations of a grid, often one. What LLVM hoisted out of their loop would save next to
// nothing, and hold registers throughout. So each iteration gives new names to the thread's place and to the
// strides.
void lower_iteration(Lowering *l, const Region *body);

int register_count(const Value *value);
const Layout *layout_of(Lowering *l, const Value *value); // every thread holds a copy of a scalar
LLVMValueRef *new_registers(Lowering *l, int count);
LLVMValueRef *define(Lowering *l, const Value *value); // its registers, to be filled in

static inline LLVMValueRef *registers_of(const Lowering *l, const Value *value) {
    return l->values[value->id];
}
static inline LLVMValueRef scalar_of(const Lowering *l, const Value *value) {
    return registers_of(l, value)[0];
}

// ---- elementwise.c

void lower_elementwise(Lowering *l, const Op *op);
// Lowers the long chain that starts here, and returns the op after it; or returns `first`, if there is none.
const Op *lower_chain(Lowering *l, const Op *first);

// ---- index.c: integer arithmetic that is folded, and emitted only once where an earlier result is at hand

LLVMValueRef recall(Lowering *l, const void *key, size_t key_bytes); // NULL unless it dominates this point
LLVMValueRef remember(Lowering *l, const void *key, size_t key_bytes, LLVMValueRef value);

LLVMValueRef index_op(Lowering *l, LLVMOpcode code, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef index_with(Lowering *l, LLVMOpcode code, LLVMValueRef x, int64_t number);
LLVMValueRef index_compare(Lowering *l, LLVMIntPredicate predicate, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef index_test(Lowering *l, LLVMIntPredicate predicate, LLVMValueRef x, int64_t number);
LLVMValueRef index_cast(Lowering *l, LLVMOpcode code, LLVMValueRef x, LLVMTypeRef type);
LLVMValueRef index_select(Lowering *l, LLVMValueRef condition, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef index_clamp(Lowering *l, LLVMValueRef x, int64_t low, int64_t high);
bool fits_i32(Lowering *l, const Value *value);
// The lane `x` of an index, as an i32. One that does not fit becomes INT32_MIN, which no tensor reaches
// either.
LLVMValueRef index_of(Lowering *l, const Value *value, LLVMValueRef x);
LLVMValueRef offset_pointer(Lowering *l, LLVMValueRef pointer, LLVMValueRef bytes);
LLVMValueRef shared_pointer(Lowering *l, int offset);

static inline LLVMValueRef both(Lowering *l, LLVMValueRef x, LLVMValueRef y) {
    return index_op(l, LLVMAnd, x, y);
}
static inline bool is_always(LLVMValueRef condition) {
    return LLVMIsAConstantInt(condition) && !LLVMIsNull(condition);
}
static inline bool is_never(LLVMValueRef condition) {
    return LLVMIsAConstantInt(condition) && LLVMIsNull(condition);
}

// The sum, over the layout's lane and warp digits, of this thread's digit times that digit's weight.
LLVMValueRef thread_sum(Lowering *l, const Layout *layout, const int weights[MAX_DIGITS]);
LLVMValueRef thread_coordinate(Lowering *l, const Layout *layout, int axis);
// Whether `low <= that coordinate < high`. Bounds that split the threads alike give one and the same value.
LLVMValueRef thread_within(Lowering *l, const Layout *layout, int axis, int low, int high);
LLVMValueRef trip_warp(Lowering *l, LLVMValueRef trip); // what `warp` is on that trip of a rolled layout
LLVMValueRef is_first_thread(Lowering *l);              // of the role, or of the block outside one
LLVMValueRef *lanes_exist(Lowering *l, const Layout *layout, Type type); // for each register: is no padding
LLVMValueRef *lanes_owned(Lowering *l, const Layout *layout, Type type); // and is the first copy

// ---- registers.c: a layout's registers, at compile time

int register_digit(const Layout *layout, int axis, int stride); // its position, if it counts to 2; or -1
// The registers' numbers, reordered as if these digits were the least significant.
int *register_order(Lowering *l, const Layout *layout, int count, const int *digits);
int widest_vector(const Layout *layout, int axis, int most_lanes);         // a power of two
int *vector_order(Lowering *l, const Layout *layout, int axis, int lanes); // one vector after another
// For a loop whose trips each handle a part of the registers: keeps at most about `most` of them, and makes
// the other digits count further warps. See `trip_warp`.
Layout layout_rolled(const Layout *layout, int most);
// The numbers of the registers that hold one instruction's `fragment` at that place. Returns how many.
int fragment_registers(const Layout *layout, const Layout *fragment, int row, int column, int *numbers);

// ---- words.c: lanes as bits

LLVMTypeRef memory_type(Lowering *l, int bytes); // i8, i16, i32, or a vector of i32
LLVMValueRef pack_lanes(Lowering *l, int count, const LLVMValueRef *lanes); // as a `memory_type`
void unpack_lanes(Lowering *l, LLVMValueRef bits, LLVMTypeRef type, int count, LLVMValueRef *lanes);
// The same, for the registers with these numbers.
LLVMValueRef pack_registers(Lowering *l, const LLVMValueRef *registers, int count, const int *numbers);
void unpack_registers(Lowering *l, LLVMValueRef bits, Element element, LLVMValueRef *registers, int count,
                      const int *numbers);
LLVMValueRef word_of(Lowering *l, LLVMValueRef bits, int i);
LLVMValueRef shuffle_lane(Lowering *l, LLVMValueRef x, LLVMValueRef lane); // of any type
LLVMValueRef butterfly_lane(Lowering *l, LLVMValueRef x, int mask);
// Tells the compiler that a warp agrees on an integer scalar.
void make_uniform(Lowering *l, const Value *value);
LLVMValueRef load_bits(Lowering *l, LLVMValueRef pointer, int bytes);
LLVMValueRef store_bits(Lowering *l, LLVMValueRef pointer, LLVMValueRef bits); // returns the instruction
int bytes_of(LLVMTypeRef type);                                                // of a lane or a `memory_type`

// ---- flow.c: branches and loops. The values that they merge are lanes of any types.

typedef struct Branch {
    LLVMBasicBlockRef other, join, first_end;
    LLVMValueRef condition, *first_values;
    int outer_scope;
} Branch;

Branch branch_begin(Lowering *l, LLVMValueRef condition);
void branch_else(Lowering *l, Branch *branch, int count, const LLVMValueRef *values); // may be left out
// `values` are the second arm's, and are then merged with the first's.
void branch_end(Lowering *l, Branch *branch, int count, LLVMValueRef *values);
// Ends it with a second arm that gives 0.
LLVMValueRef branch_or_zero(Lowering *l, Branch *branch, LLVMValueRef value);

// Runs at least once.
typedef struct Loop {
    LLVMBasicBlockRef head;
    LLVMValueRef trip, *phis;
    int outer_scope;
} Loop;

Loop loop_begin(Lowering *l, LLVMTypeRef trip_type, int count, LLVMValueRef *values); // initial, then current
// Goes round again if `again` holds and there have been fewer than `trips`, which may be NULL.
void loop_end(Lowering *l, Loop *loop, LLVMValueRef trips, LLVMValueRef again, int count,
              const LLVMValueRef *values);
LLVMValueRef new_variable(Lowering *l, LLVMTypeRef type);

// ---- control.c

void lower_if(Lowering *l, const Op *op);
void lower_for(Lowering *l, const Op *op);

// ---- roles.c

void lower_grid(Lowering *l, const Op *grid);
bool is_last_work(const Op *op);                                             // of the entry
void lower_roles(Lowering *l, const Op *grid, int first_warp, int end_warp); // those that start in that range
LLVMValueRef is_first_block(Lowering *l);                                    // of its cluster
void lower_grid_sync(Lowering *l, const Op *op);
void lower_cursor_op(Lowering *l, const Op *op);
LLVMValueRef cursor_slot(Lowering *l, const Value *cursor); // an i32, as is the phase
LLVMValueRef cursor_phase(Lowering *l, const Value *cursor);
void sync_role(Lowering *l);
void sync_block(Lowering *l);
LLVMValueRef on_device(Lowering *l, LLVMValueRef atomic); // sets its scope, and returns it

// ---- shared.c

SharedTile shared_tile(LLVMValueRef base, Type type, int axis, int swizzle);
SharedTile transposed_tile(const SharedTile *tile);
SharedTile view_tile(Lowering *l, const Value *view); // with the view's axes, if it is transposed
int shared_offset(const SharedTile *tile, const int coordinates[MAX_RANK]); // in bytes, before the swizzle
int swizzled_offset(const SharedTile *tile, int offset);
LLVMValueRef swizzle_offset(Lowering *l, const SharedTile *tile, LLVMValueRef offset); // at run time
// Of the lane that lies at `place` from this thread's first.
LLVMValueRef shared_address(Lowering *l, const SharedTile *tile, const Layout *layout,
                            const int place[MAX_RANK]);
// Of register r's lane, as `threads` spreads it: mostly the transfer's own layout.
LLVMValueRef transfer_address(Lowering *l, const Transfer *transfer, const Layout *threads, int r);
int aligned_bytes(const Transfer *transfer); // the tile's rows consist of aligned pieces of this size
// Whether each run of that many registers in `order` shares one condition.
bool takes_part_together(const Transfer *transfer, const int *order, int lanes);
int transfer_lanes(const Transfer *transfer); // the most that one aligned access can move, `when` aside
void shared_transfer(Lowering *l, const Transfer *transfer);
void lower_view_op(Lowering *l, const Op *op); // view, get or put

// ---- banks.c

// Lays out a tile in the role's memory so that two transfers, with that `most_bytes`, take the fewest
// wavefronts.
SharedTile exchange_tile(Lowering *l, Type type, Transfer write, Transfer read, int *most_bytes);

// ---- global.c and copy.c

LLVMValueRef global_pointer(Lowering *l, const GlobalAddress *address);
// What the hooks `load` and `store` do, by LLVM's own instructions and a branch.
LLVMValueRef load_portably(Lowering *l, const GlobalAddress *from, int bytes, LLVMValueRef when);
void store_portably(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when);
void state_alignment(LLVMValueRef instruction, const Op *access); // lowers it, if the tensor is `loose`
LLVMValueRef device_atomic(Lowering *l, LLVMAtomicRMWBinOp operation, LLVMValueRef pointer,
                           LLVMValueRef value);
// Gives the old value.
LLVMValueRef device_swap(Lowering *l, LLVMValueRef pointer, LLVMValueRef expected, LLVMValueRef value);
void lower_load(Lowering *l, const Op *op);
void lower_store(Lowering *l, const Op *op);
void lower_atomic(Lowering *l, const Op *op);
Layout copy_layout(Lowering *l, const Op *copy, int lanes); // in which its threads move vectors of that many
void lower_copy(Lowering *l, const Op *op);

// ---- The rest, a file each

void lower_shape_op(Lowering *l, const Op *op); // iota, broadcast, transpose or mask
void lower_move(Lowering *l, const Op *op);     // convert, reshape, slice or concat
// Gives every copy of each lane what the first copy holds.
void spread_to_copies(Lowering *l, const Value *value);
void lower_combine(Lowering *l, const Op *op); // reduce or scan
void lower_product(Lowering *l, const Op *op); // a synchronous `issue`
void lower_print(Lowering *l, const Op *op);
void lower_assert(Lowering *l, const Op *op);
LLVMValueRef constant_string(Lowering *l, const char *text);

#endif
