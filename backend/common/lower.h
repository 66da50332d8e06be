// Scheduled IR to LLVM IR: the state, the hooks that a backend fills in, and the tools that it may use.
//
// The code is that of one thread. A tile is the list of that thread's registers, one LLVM scalar each (see
// scalar.h), in the order of its layout. The element in register r has the coordinates
//
//     thread_coordinate(layout, axis) + layout_place(layout, LEVEL_REGISTER, r)[axis]
//
// of which the first is known at run time and the second at compile time. All addresses and predicates keep
// the two apart, so that a tile needs few values at run time and the rest folds into its instructions.
#ifndef HEDDLE_BACKEND_LOWER_H
#define HEDDLE_BACKEND_LOWER_H

#include "heddle/backend.h"
#include "real.h"

enum { GLOBAL_SPACE = 1, SHARED_SPACE = 3, WORD_BYTES = 4, WORD_BITS = 32, SHARED_ALIGNMENT = 1024 };
enum { MAP_BYTES = 128, MAP_ALIGNMENT = 64 }; // the size and alignment of a tensor map
enum { OFFSET_BITS = 18 };                    // the bits of an offset in shared memory
enum { ROWS, COLUMNS };                       // the axes of a product's tiles

typedef struct Lowering Lowering;
typedef struct LineTables LineTables;

// ---- What the hooks are given

// An element of a tensor, at `base + thread + step + bytes`. The offsets count bytes, the first two as i64.
typedef struct GlobalAddress {
    LLVMValueRef base; // the tile's first element, which may lie outside the tensor; the same in all threads
    LLVMValueRef thread; // the same for all of a thread's registers, unless the access gathers
    LLVMValueRef step;   // the same in all threads
    int64_t bytes;
    const Op *access;
    // If not NULL, an i32 that all threads agree on. The total offset of an in-bounds element is less than
    // this, and the hook must skip all other elements. Only a target with `bounded_accesses` gets one.
    LLVMValueRef extent;
} GlobalAddress;

// Where a tile lies in shared memory: see "Tiles in shared memory" in layout.h. The swizzle is linear: where
// bit b of an element's offset is set, it flips the bits `flips[b]`.
typedef struct SharedTile {
    LLVMValueRef base;  // a pointer
    Type type;          // the shape that there is room for
    int axis;           // the contiguous axis
    int rows[MAX_RANK]; // how many rows one step along each other axis moves by
    int strip_width, row_bytes, strip_bytes;
    int flips[OFFSET_BITS];
    bool is_spread;
} SharedTile;

// Registers on their way to or from shared memory.
typedef struct Transfer {
    const SharedTile *tile;
    const Layout *layout;
    int origin[MAX_RANK]; // where the layout's first element lies in the tile
    LLVMValueRef *elements;
    // For each register, whether it takes part; NULL if all do. The other registers are left unchanged.
    const LLVMValueRef *when;
    bool writes;
    int most_bytes; // the limit for one access, or 0 for none
} Transfer;

enum { MAX_FRAGMENT = 64 };

// One instruction's part of an operand.
typedef struct Fragment {
    Element element;
    LLVMValueRef elements[MAX_FRAGMENT]; // in the register order of the unit's layout
    LLVMValueRef scales;                 // packed in an i32, or NULL
} Fragment;

typedef enum {
    SPECIAL_THREAD, // the thread's index in its block
    SPECIAL_BLOCK,
    SPECIAL_BLOCK_COUNT,
    SPECIAL_CLUSTER, // This and the next two need a launch with clusters.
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
    void (*initialize)(void); // registers the backend with LLVM; called once
    // ? Returns the feature string, as for `llc -mattr`.
    const char *(*features)(Arena *arena, const Target *target, Kernel *const *entries, int entry_count);
    // ? Fills in `usage` from the object or the assembly, where LLVM allocates the registers.
    void (*measure)(Arena *arena, Kernel *const *entries, int entry_count, Emitted *emitted);

    // Gives `function` its calling convention and attributes, and sets `shared`.
    void (*begin_entry)(Lowering *l);
    void (*end_entry)(Lowering *l);    // ?
    void (*begin_work)(Lowering *l);   // ? runs once the thread knows its lane and warp
    void (*end_role)(Lowering *l);     // ?
    void (*await_stores)(Lowering *l); // ? until the warp's stores in the background have landed
    void (*cut_block)(Lowering *l);    // ? Does nothing, but ends the assembler's basic block.
    // ? Returns the same i32, hidden from LLVM's optimizer.
    LLVMValueRef (*opaque)(Lowering *l, LLVMValueRef word);
    // ? Is offered every op first, and returns whether it lowered it. It must take the ops that have no
    // portable meaning: mbarriers, ping-pong barriers, groups of copies, TMA and asynchronous products.
    bool (*lower_op)(Lowering *l, const Op *op);

    LLVMValueRef (*special)(Lowering *l, Special which);     // an i32
    LLVMValueRef (*uniform)(Lowering *l, LLVMValueRef word); // marks an i32 as warp-uniform
    LLVMValueRef (*shuffle)(Lowering *l, LLVMValueRef word, LLVMValueRef lane); // reads that lane's i32
    LLVMValueRef (*butterfly)(Lowering *l, LLVMValueRef word, int mask);        // reads lane ^ mask's i32
    // Synchronizes that many warps, which may be 1, and orders their accesses to shared and global memory.
    // A role's replica adds its own number to the barrier's.
    void (*barrier)(Lowering *l, int number, int warps);
    // ? Waits until all of this warp's accesses and cache write-backs are over, where fences may not.
    void (*drain)(Lowering *l);
    // ? Orders this thread's accesses to any memory before the async proxy's.
    void (*fence_proxies)(Lowering *l);

    // ? These move `memory_type(bytes)`, aligned to its size, if `when` holds. A load gives 0 otherwise.
    LLVMValueRef (*load)(Lowering *l, const GlobalAddress *from, int bytes, LLVMValueRef when);
    void (*store)(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when);
    // ? Adds `bits` atomically as `store` stores them, or returns false.
    bool (*add)(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when);
    // ? Starts a copy of `bytes` into shared memory, if `when` holds: the first `present` (an i32) are read,
    // the rest are 0.
    void (*copy_async)(Lowering *l, LLVMValueRef to, const GlobalAddress *from, int bytes,
                       LLVMValueRef present, LLVMValueRef when);
    // ? Makes the whole transfer by instructions that move matrices, or returns false.
    bool (*transfer)(Lowering *l, const Transfer *transfer);
    // ? Replaces the `flips` of a buffer that only threads touch.
    void (*swizzle)(Lowering *l, const Op *buffer, SharedTile *tile);
    // ? Returns how many of a tile's registers cross branches and loops as one vector. It must divide their
    // number.
    int (*tuple_width)(Lowering *l, const Value *tile);
    // Emits an atomic on one element, or returns NULL to use LLVM's own, which has no maximum or minimum of
    // floats.
    LLVMValueRef (*atomic)(Lowering *l, const Op *op, LLVMValueRef pointer, LLVMValueRef value);
    // Emits one instruction of a synchronous unit: c += a @ b, where `c` is in the register order of the
    // unit's layout.
    void (*multiply)(Lowering *l, const MatrixUnit *unit, const Fragment *a, const Fragment *b,
                     LLVMValueRef *c);

    // Prints from this thread, as printf does. The arguments are i64, f64, or pointers to constant strings.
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
    LLVMValueRef tensor_memory; // the base address, if the launch has tensor memory
    LLVMValueRef arrivals;      // a variable: how often the block has run `grid_arrive`
    Map runs;             // for each tensor of counters, a variable: how often the grid that signals has run
    LLVMValueRef pending; // a variable: the fewest arrivals that the role's waits have left; or NULL
    LLVMValueRef lane, block_warp;
    LLVMValueRef replica; // the warp's, in a role that has them; or NULL
    LLVMValueRef warp;    // the warp's index in its role
    int warps;            // the warps in the role, or in the block outside a role

    // Each value's registers, by id. A view has its pointer, a tensor map its parameter, and a cursor its two
    // variables.
    LLVMValueRef **values;
    Tensor *tensors; // by value id

    LLVMValueRef copies_when; // the predicate that replaces a branch around asynchronous copies, or NULL

    Map known;               // see `recall`
    VEC(bool) scope_is_open; // for each arm and loop body so far
    int scope;
    int block_elements; // the elements computed since the basic block began
    LineTables *lines;  // NULL without line tables
};

// ---- module.c

// Adds an attribute to one of the function's parameters, or to the function if `parameter` is -1.
void add_attribute(Lowering *l, int parameter, const char *name, const char *value);

// ---- usage.c

// Returns false after reporting that the entry's arguments take more bytes than a launch can pass.
bool arguments_fit(Context *cx, const Kernel *entry);
int argument_bytes(const Kernel *entry);
// Warns of spills in an entry that has a loop of products. Spills in other entries get a remark.
void report_spills(Context *cx, const Target *target, Kernel *const *entries, int entry_count,
                   const Usage *usage);

// ---- lines.c

LineTables *open_lines(Emitter *e, Loc loc); // starts a module's tables
void close_lines(LineTables *lines);
void begin_lines(Lowering *l);     // starts an entry's table
void locate(Lowering *l, Loc loc); // sets the line of what is emitted next

// ---- lower.c: values and ops

void lower_entry(Lowering *l);
void lower_op(Lowering *l, const Op *op);
void lower_body(Lowering *l, const Region *region); // every op but the yield

// Lowers one iteration of a grid. A block runs few iterations, often one, so values that LLVM hoisted out of
// their loop would save little and hold registers throughout. To prevent that, each iteration makes opaque
// copies of the thread's indices and of the strides.
void lower_iteration(Lowering *l, const Region *body);

int register_count(const Value *value);
const Layout *layout_of(Lowering *l, const Value *value); // every thread holds a copy of a scalar
LLVMValueRef *new_registers(Lowering *l, int count);
LLVMValueRef *define(Lowering *l, const Value *value); // returns the value's registers, to be filled in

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

// Returns the value that was emitted for `key`, or NULL unless there is one that dominates this point.
LLVMValueRef recall(Lowering *l, const void *key, size_t key_bytes);
LLVMValueRef remember(Lowering *l, const void *key, size_t key_bytes, LLVMValueRef value);

LLVMValueRef index_op(Lowering *l, LLVMOpcode code, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef index_with(Lowering *l, LLVMOpcode code, LLVMValueRef x, int64_t number);
LLVMValueRef index_compare(Lowering *l, LLVMIntPredicate predicate, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef index_test(Lowering *l, LLVMIntPredicate predicate, LLVMValueRef x, int64_t number);
LLVMValueRef index_cast(Lowering *l, LLVMOpcode code, LLVMValueRef x, LLVMTypeRef type);
LLVMValueRef index_select(Lowering *l, LLVMValueRef condition, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef index_clamp(Lowering *l, LLVMValueRef x, int64_t low, int64_t high);
bool fits_i32(Lowering *l, const Value *value);
// Converts `x`, one element of an index, to an i32. If it does not fit, it becomes INT32_MIN, which is out of
// bounds too.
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

// Returns the sum, over the layout's lane and warp digits, of this thread's digit times that digit's weight.
LLVMValueRef thread_sum(Lowering *l, const Layout *layout, const int weights[MAX_DIGITS]);
LLVMValueRef thread_coordinate(Lowering *l, const Layout *layout, int axis);
// Tests `low <= thread_coordinate < high`. Bounds that select the same threads return the same LLVM value.
LLVMValueRef thread_within(Lowering *l, const Layout *layout, int axis, int low, int high);
LLVMValueRef trip_warp(Lowering *l, LLVMValueRef trip); // what `warp` is on that trip of a rolled layout
LLVMValueRef is_first_thread(Lowering *l);              // of the role, or of the block outside one
// Returns a predicate for each register: its element is not padding.
LLVMValueRef *elements_exist(Lowering *l, const Layout *layout, Type type);
// Like `elements_exist`, but true only for the first copy of each element.
LLVMValueRef *elements_owned(Lowering *l, const Layout *layout, Type type);

// ---- registers.c: a layout's registers, at compile time

int register_digit(const Layout *layout, int axis, int stride); // the index of that binary digit, or -1
// The registers' numbers, reordered as if these digits were the least significant.
int *register_order(Lowering *l, const Layout *layout, int count, const int *digits);
int widest_vector(const Layout *layout, int axis, int most_elements); // a power of two
// Lists the registers vector by vector.
int *vector_order(Lowering *l, const Layout *layout, int axis, int vector_width);
// Returns a layout for a loop whose trips each handle a part of the registers. It keeps at most about `most`
// registers, and makes the other register digits count virtual warps. See `trip_warp`.
Layout layout_rolled(const Layout *layout, int most);
// Lists the registers that hold one instruction's `fragment` at that row and column. Returns how many.
int fragment_registers(const Layout *layout, const Layout *fragment, int row, int column, int *numbers);

// ---- words.c: elements as bits

LLVMTypeRef memory_type(Lowering *l, int bytes); // i8, i16, i32, or a vector of i32
LLVMValueRef pack_elements(Lowering *l, int count, const LLVMValueRef *elements); // as a `memory_type`
void unpack_elements(Lowering *l, LLVMValueRef bits, LLVMTypeRef type, int count, LLVMValueRef *elements);
// These pack and unpack the registers with the given numbers.
LLVMValueRef pack_registers(Lowering *l, const LLVMValueRef *registers, int count, const int *numbers);
void unpack_registers(Lowering *l, LLVMValueRef bits, Element element, LLVMValueRef *registers, int count,
                      const int *numbers);
LLVMValueRef word_of(Lowering *l, LLVMValueRef bits, int i);
LLVMValueRef shuffle_element(Lowering *l, LLVMValueRef x, LLVMValueRef lane); // `x` may have any type.
LLVMValueRef butterfly_element(Lowering *l, LLVMValueRef x, int mask);
// Tells the compiler that a warp agrees on an integer scalar.
void make_uniform(Lowering *l, const Value *value);
LLVMValueRef load_bits(Lowering *l, LLVMValueRef pointer, int bytes);
LLVMValueRef store_bits(Lowering *l, LLVMValueRef pointer, LLVMValueRef bits); // returns the instruction
int type_bits(LLVMTypeRef type); // These two take an element's type or a `memory_type`.
int bytes_of(LLVMTypeRef type);
// Moves the element at an i32 `position` to the low bits of the byte that holds it.
LLVMValueRef shift_down(Lowering *l, LLVMValueRef bits, Element element, LLVMValueRef position);

// ---- flow.c: branches and loops. The values that they merge are elements of any types.

typedef struct Branch {
    LLVMBasicBlockRef other, join, first_end;
    LLVMValueRef condition, *first_values;
    int outer_scope;
} Branch;

Branch branch_begin(Lowering *l, LLVMValueRef condition);
void branch_else(Lowering *l, Branch *branch, int count, const LLVMValueRef *values); // may be left out
// `values` are the second arm's, and are then merged with the first's.
void branch_end(Lowering *l, Branch *branch, int count, LLVMValueRef *values);
// Ends the branch with a second arm that gives 0.
LLVMValueRef branch_or_zero(Lowering *l, Branch *branch, LLVMValueRef value);

// A loop whose body runs at least once.
typedef struct Loop {
    LLVMBasicBlockRef head;
    LLVMValueRef trip, *phis;
    int outer_scope;
    bool keeps_invariants; // LLVM may not hoist them
} Loop;

// `values` holds the initial values, and is overwritten with those of the current trip.
Loop loop_begin(Lowering *l, LLVMTypeRef trip_type, int count, LLVMValueRef *values);
// Ends the body, which repeats if `again` holds and it has run fewer than `trips` times. `trips` may be NULL.
void loop_end(Lowering *l, Loop *loop, LLVMValueRef trips, LLVMValueRef again, int count,
              const LLVMValueRef *values);

// Code that may be left at any depth. Only variables carry values out of it.
typedef struct Escape {
    LLVMBasicBlockRef after;
    int outer_scope;
} Escape;

Escape escape_begin(Lowering *l);
void escape_if(Lowering *l, const Escape *escape, LLVMValueRef condition);
void escape_end(Lowering *l, const Escape *escape);

LLVMValueRef new_variable(Lowering *l, LLVMTypeRef type);

// ---- control.c

void lower_if(Lowering *l, const Op *op);
void lower_for(Lowering *l, const Op *op);

// ---- roles.c

void lower_grid(Lowering *l, const Op *grid);
bool is_last_work(const Op *op); // whether no work of the entry follows
// Lowers the roles that start in that range.
void lower_roles(Lowering *l, const Op *grid, int first_warp, int end_warp);
LLVMValueRef is_first_block(Lowering *l); // tests for its cluster's first block
void lower_cursor_op(Lowering *l, const Op *op);
LLVMValueRef cursor_slot(Lowering *l, const Value *cursor); // an i32, as is the phase
LLVMValueRef cursor_phase(Lowering *l, const Value *cursor);
void sync_role(Lowering *l);

// The shared memory through which an op's threads exchange elements.
typedef struct Area {
    int offset, bytes;
    bool is_free; // nobody still reads it
} Area;

Area exchange_area(const Lowering *l, const Op *op); // `op` may be NULL
void claim_area(Lowering *l, Area *area);            // waits until it is free, and marks it as in use

void sync_block(Lowering *l);
LLVMValueRef on_device(Lowering *l, LLVMValueRef atomic); // gives the atomic device scope, and returns it

// ---- grids.c

void begin_grids(Lowering *l); // at the entry's start
void begin_waits(Lowering *l); // at a role's
// `is_synced` says that a barrier over the block has just ended.
void lower_grid_arrive(Lowering *l, const Op *op, bool is_synced);
void lower_grid_wait(Lowering *l, const Op *op);
void count_run(Lowering *l, const Op *grid); // at its end
void lower_tile_signal(Lowering *l, const Op *op);
void lower_tile_wait(Lowering *l, const Op *op);

// ---- shared.c

SharedTile shared_tile(LLVMValueRef base, Type type, int axis, int swizzle);
SharedTile transposed_tile(const SharedTile *tile);
SharedTile view_tile(Lowering *l, const Value *view); // with the view's axes, if it is transposed
int shared_offset(const SharedTile *tile, const int coordinates[MAX_RANK]); // in bytes, before the swizzle
int swizzled_offset(const SharedTile *tile, int offset);
LLVMValueRef swizzle_offset(Lowering *l, const SharedTile *tile, LLVMValueRef offset); // at run time
// Returns the address of the element that lies at `place` from this thread's first element.
LLVMValueRef shared_address(Lowering *l, const SharedTile *tile, const Layout *layout,
                            const int place[MAX_RANK]);
// Returns the address of register r's element under the layout `threads`, which is usually the transfer's
// own.
LLVMValueRef transfer_address(Lowering *l, const Transfer *transfer, const Layout *threads, int r);
int aligned_bytes(const Transfer *transfer); // the tile's rows consist of aligned pieces of this size
// Returns whether each run of `vector_width` registers in `order` shares one condition.
bool takes_part_together(const Transfer *transfer, const int *order, int vector_width);
int transfer_width(const Transfer *transfer); // the most elements in one aligned access, ignoring `when`
void shared_transfer(Lowering *l, const Transfer *transfer);
void lower_view_op(Lowering *l, const Op *op); // view, get or put

// ---- banks.c

// Lays out a tile in the role's shared memory, and picks `most_bytes`, so that the two transfers take the
// fewest wavefronts.
SharedTile exchange_tile(Lowering *l, int offset, Type type, Transfer write, Transfer read, int *most_bytes);

// ---- global.c and copy.c

LLVMValueRef global_pointer(Lowering *l, const GlobalAddress *address);
// Whether nothing writes the access's tensor from the launch's start to its end. The launch before may still
// be writing an input when a dependent one starts, and ptxas moves loads of constant memory above the wait
// for it.
bool reads_constant_memory(const Lowering *l, const Op *access);
// These are the defaults for the hooks `load` and `store`, and use LLVM's own instructions under a branch.
LLVMValueRef load_portably(Lowering *l, const GlobalAddress *from, int bytes, LLVMValueRef when);
void store_portably(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when);
// Reduces the alignment if the tensor is `loose`.
void state_alignment(LLVMValueRef instruction, const Op *access);
LLVMValueRef device_atomic(Lowering *l, LLVMAtomicRMWBinOp operation, LLVMValueRef pointer,
                           LLVMValueRef value);
// Emits a compare-and-swap at device scope, and returns the old value.
LLVMValueRef device_swap(Lowering *l, LLVMValueRef pointer, LLVMValueRef expected, LLVMValueRef value);
// Adds a `memory_type` atomically, in the tensor's element type.
void add_to_tensor(Lowering *l, const GlobalAddress *to, LLVMValueRef bits, LLVMValueRef when);
void lower_load(Lowering *l, const Op *op);
void lower_store(Lowering *l, const Op *op);
void lower_atomic(Lowering *l, const Op *op);
// Returns the layout in which a copy's threads move vectors of that width.
Layout copy_layout(Lowering *l, const Op *copy, int vector_width);
void lower_copy(Lowering *l, const Op *op);

// ---- tables.c

void clear_tables(Lowering *l); // of the role, at its start
void flush_tables(Lowering *l);
void add_to_table(Lowering *l, const GlobalAddress *to, LLVMValueRef value, LLVMValueRef when);

// ---- The rest, a file each

void lower_shape_op(Lowering *l, const Op *op); // iota, broadcast, transpose or mask
void lower_move(Lowering *l, const Op *op);     // convert, reshape, slice or concat
void lower_gather(Lowering *l, const Op *op);
// Gives every copy of each element what the first copy holds.
void spread_to_copies(Lowering *l, const Value *value);
void lower_combine(Lowering *l, const Op *op); // reduce or scan
void lower_product(Lowering *l, const Op *op); // a synchronous `issue`
void lower_print(Lowering *l, const Op *op);
void lower_assert(Lowering *l, const Op *op);
LLVMValueRef constant_string(Lowering *l, const char *text);

#endif
