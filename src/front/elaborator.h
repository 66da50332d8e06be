// The elaborator: an interpreter that computes what is known at compile time, and records the rest as IR.
//
// In `acc += A[m, k] @ B[k, n]`, the names stand for Objects: a variable, two tensors and three spans. Each
// subscript records a load, and gives an Object that pairs the IR value with its Shape: which span, if any,
// owns each axis. The IR's tiles are all full, so only the Shape knows which elements exist. `@` compares the
// two contracted axes, and records the masks that hide the missing elements. `+=` records no assignment: the
// variable just holds another value, and flow.c turns that into results of the branches and loops around it.
//
// An error is reported once, and yields poison. An operation on poison yields poison, and reports nothing.
#ifndef HEDDLE_FRONT_ELABORATOR_H
#define HEDDLE_FRONT_ELABORATOR_H

#include "ast.h"

// docs/language.md states these limits.
enum {
    MAX_STEPS = 40 * 1000 * 1000,
    MAX_RECORDED_OPS = 500 * 1000,
    MAX_ELABORATION_BYTES = 640 << 20, // includes the syntax tree
    MAX_CALL_DEPTH = 512,
    MAX_EVALUATION_DEPTH = 6000, // counts calls, blocks and expressions together
    MAX_REGION_DEPTH = MAX_NESTING - 24,
    MAX_TUPLE_DEPTH = 512,
};

typedef struct Elaborator Elaborator;
typedef struct Object Object;

// ---- Axes and spans

typedef struct Axis {
    int width;
    struct Extent *extent; // NULL if the axis is full
} Axis;

// The indices of one span, from `start` up to `hi` or for its width. Its address is the identity of its axis.
typedef struct Extent {
    Value *start, *hi;
    Value *lo;        // `start`, less some multiple of the width
    const char *name; // the first name bound to it, for messages
    Loc loc;
    bool free; // the compiler picks its width
    bool may_be_empty;
    // If `run` is not 0, this is `whole / run`. The extents of one span's runs form a list.
    int run;
    Axis whole;
    struct Extent *runs, *next;
} Extent;

typedef struct Shape {
    int rank;
    Axis axes[MAX_RANK];
} Shape;

// A span is an axis and an i64 `offset` from the start of that axis. A full axis starts at 0.
typedef struct Span {
    Axis axis;
    Value *offset; // NULL if it was never moved
} Span;

// ---- Objects

typedef enum {
    KIND_POISON,
    KIND_UNSET,   // an argument left out, or the result of a function that has not returned
    KIND_NOTHING, // the result of a function that returns none
    KIND_INTEGER, // literals
    KIND_REAL,
    KIND_CONSTANT, // a scalar with a type, known at compile time
    KIND_DATA,     // a scalar or a tile, known at run time
    KIND_TUPLE,
    KIND_FUTURE, // an `async` value, which is its one item
    KIND_STRING,
    KIND_TYPE,
    KIND_SEQUENCE,
    KIND_SPAN,
    KIND_TENSOR,
    KIND_AT, // `A.at`, before its subscripts
    KIND_SELECTION,
    KIND_FUNCTION,
    KIND_BUILTIN,
    KIND_MODULE,
    KIND_TARGET,
    KIND_NEW,
    KIND_COLON,
    KIND_VARIABLE, // only in a frame's slot
} ObjectKind;

struct Object {
    ObjectKind kind;
    Element element; // the element type of a typed number, or the type that this object is
    int depth;       // how deeply tuples nest within it
    // The two alternatives, if this is a run-time choice among literals and so can still take another type.
    const Object *choices;
    const struct Quotient *quotient; // the inexact division behind this integer; see numerals.c
    union {
        Integer integer;
        double real;
        uint64_t bits;
        struct {
            Value *value;
            const Shape *shape;
        };
        struct {
            Object *items;
            int count;
        };
        const char *string;
        const struct Sequence *sequence;
        Span *span;
        struct Tensor *tensor;
        const struct Selection *selection;
        struct {
            const Node *function;
            struct Frame *frame;
        };
        const struct Builtin *builtin;
        const File *module;
        struct Variable *variable;
    };
};

// What a loop runs over: a range, or with a width, its tiles.
typedef struct Sequence {
    Object lo, hi; // i32
    int width;
    bool reversed, free;
} Sequence;

typedef struct Tensor {
    int param;
    Value *value;
    Object shape;            // a tuple of i32
    const struct View *view; // If set, there is no `value`, and the fields below are kept by its owner.
    bool read, written, is_named;
    int range_grid; // the grid whose later ranges last read it
    Loc range_loc;
} Tensor;

// `A[i, j]` before it is loaded or stored to.
typedef struct Selection {
    Tensor *tensor;
    Shape shape;
    IntList axes;
    Value *operands[1 + 2 * MAX_RANK];
    Value *offsets[MAX_RANK]; // of the spans among the subscripts
    int exact;                // as for the IR's `load`
} Selection;

typedef struct AccessRequest {
    Opcode code; // a load, store or atomic
    AtomicKind atomic;
    int count;
    Object values[2]; // with the tensor's type and the selection's shape
} AccessRequest;

typedef struct Variable {
    Object value;
    const Declaration *declaration;
    int position; // its index among the live variables
    bool ended;
} Variable;

typedef struct Frame {
    struct Frame *outer;
    int level;
    Object slots[];
} Frame;

enum { MAX_BUILTIN_FORMALS = 6 };

typedef struct Builtin {
    const char *name;
    Object (*call)(Elaborator *e, const struct Builtin *self, const Object *args);
    int required;
    // Spaces separate a formal's aliases. A built-in with no formals gets all of its arguments as one tuple.
    // A last formal "..." gets the named arguments after the others, as a tuple of (name, value).
    const char *formals[MAX_BUILTIN_FORMALS];
    int code; // tells apart the built-ins that share `call`
} Builtin;

// ---- The elaborator's state

typedef enum { JUMP_CONTINUE, JUMP_BREAK, JUMP_RETURN, JUMP_COUNT } Jump;

// `clear[j]` is a run-time bool: neither jump j nor a jump that leaves more has been taken.
typedef struct Flow {
    Value *clear[JUMP_COUNT];
    Object result; // the returned value, valid where `clear[JUMP_RETURN]` is false
    Loc result_loc;
} Flow;

// The assignments and jumps that the enclosing code allows a statement.
typedef struct Setting {
    bool in_grid, in_range, in_combiner;
    int first_assignable;            // an index among the live variables
    const char *fence;               // the construct that makes earlier variables read-only
    const char *barrier[JUMP_COUNT]; // the construct that forbids that jump; "" if it has no target
    bool *breaks;                    // set by a `break` in the innermost loop
} Setting;

typedef struct Call {
    const struct Call *caller;
    const char *name;
    bool is_constant; // If set, the site is the constant's first use.
    Loc site;
    Loc user_site; // the nearest site that is in the author's own files
    int depth;
} Call;

typedef struct Item {
    Object value;
    bool is_known, is_pending;
} Item;

// A span's start or end that must be a multiple `of` a run. Unless it must hold `whole` runs, a narrower span
// need only start at a multiple of its width.
typedef struct Multiple {
    Value *value;
    int of;
    Axis axis;
    bool whole, is_end;
    const char *what; // needs it
    Loc loc;
} Multiple;

typedef struct Branch Branch;

struct Elaborator {
    Context *cx;
    Arena arena; // for all that the kernel does not keep
    const Target *target;
    const int *widths;
    int width_count;

    Kernel *kernel;
    Builder b;
    Map constants;
    Op *last_constant;
    Op *outermost; // the open op in the kernel's body, if any
    int region_depth, grid_count;
    VEC(bool) at_launch; // by value id: whether the launcher can compute it
    Value *yes, *no;
    Extent *full_runs; // the runs of compile-time ranges
    VEC(Multiple) multiples;
    Map scaled; // from each tile that `scaled` made to its factors

    Item *items; // the top-level constants, by slot
    Frame *frame;
    const Call *call;
    VEC(Variable *) variables;
    VEC(Branch *) guards; // the branches that stay open until their block ends
    Flow flow;
    Setting setting;

    Loc loc; // the construct being elaborated
    int64_t steps, next_audit, effects;
    int64_t spare_bytes; // the memory limit for this arena and the context's together
    int depth, errors;
    int advice_at; // where a note on the latest error goes; -1 if that error was not shown
    Map reported;  // the places, names and nodes that already have an error
    VEC(Diagnostic) warnings;
    int quiet;          // errors go unreported while this is positive
    bool in_dimension;  // A parameter's dimension is being evaluated.
    bool has_quotients; // Some integer has been marked as an inexact quotient.
    bool stopped;
};

#define POISON ((Object){.kind = KIND_POISON})
#define NOTHING ((Object){.kind = KIND_NOTHING})
#define UNSET ((Object){.kind = KIND_UNSET})

static inline Object integer_object(Integer integer) {
    return (Object){KIND_INTEGER, .integer = integer};
}
static inline Object real_object(double real) {
    return (Object){KIND_REAL, .real = real};
}
static inline Object constant_object(Element element, uint64_t bits) {
    return (Object){KIND_CONSTANT, element, .bits = bits};
}
static inline Object i32_object(int number) {
    return constant_object(I32, (uint32_t)number);
}
static inline Object type_object(Element element) {
    return (Object){KIND_TYPE, element, .bits = 0};
}
static inline bool is_poison(Object x) {
    return x.kind == KIND_POISON;
}
static inline bool is_literal(Object x) {
    return x.kind == KIND_INTEGER || x.kind == KIND_REAL;
}
static inline bool is_number(Object x) {
    return x.kind >= KIND_INTEGER && x.kind <= KIND_DATA;
}
static inline bool is_integer_number(Object x) {
    return x.kind == KIND_INTEGER || (is_number(x) && !is_literal(x) && element_is_integer(x.element));
}
static inline bool may_be_span(Object x) { // see `need_span`
    return x.kind == KIND_SPAN || x.kind == KIND_SEQUENCE;
}
static inline bool is_callable(Object x) {
    return x.kind == KIND_FUNCTION || x.kind == KIND_BUILTIN || x.kind == KIND_TYPE;
}
static inline bool has_items(Object x) {
    return x.kind == KIND_TUPLE || x.kind == KIND_FUTURE;
}
static inline int rank_of(Object x) {
    return x.kind == KIND_DATA ? x.shape->rank : 0;
}

static inline void locate(Elaborator *e, Loc loc) {
    e->loc = loc;
    e->b.loc = e->call && file_kind_at(loc) != FILE_USER ? e->call->user_site : loc;
}

// ---- report.c

Object complain(Elaborator *e, const char *format, ...) PRINTF_LIKE(2, 3);      // at `e->loc`; gives poison
void advise(Elaborator *e, Loc loc, const char *format, ...) PRINTF_LIKE(3, 4); // a note on the latest error
Object give_up(Elaborator *e, const char *format, ...) PRINTF_LIKE(2, 3);       // also stops elaboration
// Reports "WHAT needs NEEDED, not X", unless `x` is poison.
Object complain_of(Elaborator *e, Object x, const char *what, const char *needed);
bool audit_limits(Elaborator *e); // gives up, and returns false, if one has been passed
const char *describe(Elaborator *e, Object x);
const char *describe_axis(Elaborator *e, Axis axis);
const char *describe_shape(Elaborator *e, const Shape *shape);
const char *plural(int64_t count, const char *one, const char *many);
const char *quoted_name(Elaborator *e, const char *noun, const char *name); // "the tensor 'A'"

// Counts steps against the limit on work. Returns false once elaboration must stop.
static inline bool spend(Elaborator *e, int64_t steps) {
    return (e->steps += steps) < e->next_audit || audit_limits(e);
}

// Enters `node`, checking the limit on depth. On success, the caller must decrement `e->depth` afterwards.
static inline bool descend(Elaborator *e, const Node *node) {
    if (e->depth == MAX_EVALUATION_DEPTH || (e->steps += 1) >= e->next_audit) {
        locate(e, node->loc);
        if (!audit_limits(e)) return false;
    }
    e->depth++;
    return true;
}

// ---- record.c

typedef struct Outside {
    Op *before, *outermost;
} Outside;

Value *record_constant(Elaborator *e, Element element, uint64_t bits);
Value *record_int(Elaborator *e, Element element, int64_t number);
// Records an op. If the launcher can compute it, the op goes to the kernel's outermost region.
Value *record_value(Elaborator *e, Opcode code, Type type, int count, Value *const *operands);
Value *record_binary(Elaborator *e, Opcode code, Value *x, Value *y);
Value *record_cast(Elaborator *e, Value *x, Element element);
Value *record_span_op(Elaborator *e, Opcode code, Value *x, Value *y, int width);
Op *record_effect(Elaborator *e, Opcode code, int count, Value *const *operands);
Builder launch_builder(const Elaborator *e);
bool known_at_launch(const Elaborator *e, const Value *value);
Outside enter_region(Elaborator *e, Region *region);
void leave_region(Elaborator *e, Outside outside);
Value *value_of(Elaborator *e, Object x); // `x` must be a number.
Object data_object(Elaborator *e, Value *value, const Shape *shape);
Object scalar_object(Value *value);
bool may_make_tile(Elaborator *e, const Shape *shape); // reports why not
const Shape *shape_of(Object x);
Type shaped_type(Element element, const Shape *shape);

// ---- objects.c

Object tuple_object(Elaborator *e, const Object *items, int count);
Object future_object(Elaborator *e, Object awaited);
Object with_items(Elaborator *e, Object like, Object *items); // a tuple or future that owns `items`
Object *new_items(Elaborator *e, int count);
typedef Object LeafMapper(Elaborator *e, Object leaf, void *state);
Object map_leaves(Elaborator *e, Object x, LeafMapper *map, void *state);
bool known_at_compile_time(Elaborator *e, Object x);
bool same_object(Elaborator *e, Object x, Object y);
bool integer_in(Object x, Integer *number); // false unless `x` is a compile-time integer
// The `need_` functions report an error and return false if `x` does not suit.
bool need_integer(Elaborator *e, Object x, const char *what, int64_t least, int64_t most, int *number);
bool need_flag(Elaborator *e, Object x, const char *what, bool *flag); // false if it is unset
bool need_type(Elaborator *e, Object x, const char *what);

// ---- numbers.c

Element element_of(Object x);          // for a literal, its default type
Object typed(Elaborator *e, Object x); // gives a literal its default type
bool fits_element(Integer number, Element element);
Object explicit_cast(Elaborator *e, Object x, Element element);
// Converts `x` by widening, or if `rounds`, by rounding to any float. `what` names the destination in errors.
Object implicit_cast(Elaborator *e, Object x, Element element, bool rounds, const char *what);
Object as_i64(Elaborator *e, Object x);         // A huge u64 is clamped, so that it does not become negative.
Object tame_index(Elaborator *e, Object index); // clamps to an i32, so one outside a tensor stays outside
// Reports a type that has no arithmetic.
Object complain_of_storage(Elaborator *e, Element element, const char *what);
bool unify_elements(Elaborator *e, Object *x, Object *y, const char *what);

// ---- numerals.c

// Returns the quotient `z`, marked as inexact if the division is of integer numerals and leaves a remainder.
Object mark_quotient(Elaborator *e, const Node *division, Object x, Object y, Object z);
Object with_quotient_of(Object z, Object x, Object y); // returns `z` with the mark of `x` or `y`
Object without_quotients(Elaborator *e, Object x);
bool may_become(Elaborator *e, Object x, Element element); // reports a marked integer that becomes a float
// Reports the subscripts that are written as negative numerals.
bool check_subscript_signs(Elaborator *e, const Node *node, const Tensor *tensor, Object subscripts);

// ---- arithmetic.c

Object apply_unary(Elaborator *e, Opcode code, const char *what, Object x);
Object apply_binary(Elaborator *e, Opcode code, const char *what, Object x, Object y);
Object apply_select(Elaborator *e, Object condition, Object x, Object y);
Object apply_fma(Elaborator *e, Object x, Object y, Object z);
Element product_element(Element operands); // the type that `@` sums in
Object apply_operator(Elaborator *e, Operator op, Object x, Object y);

// ---- bitcasts.c

Object apply_bitcast(Elaborator *e, Object x, Element element);

// ---- scaled.c

typedef struct Scaled {
    Object elements, scales; // of one rank
} Scaled;

Object scaled_tile(Elaborator *e, Object x, Object s);
bool find_factors(Elaborator *e, Object x, Scaled *factors); // false if the tile is not scaled
bool is_scaled_product(Elaborator *e, Object a, Object b);
Object scaled_product(Elaborator *e, Object a, Object b, Axis inner); // of matrices

// ---- runs.c and multiples.c

Object divide_span(Elaborator *e, Object x, Object divisor);
bool stands_for_runs(Axis coarse, Axis fine);
int run_between(Axis coarse, Axis fine); // of two axes that combine to `fine`; 0 if `coarse` is a unit
// Checks that a span's tiles straddle no run. `what` needs that.
bool need_runs(Elaborator *e, Span span, int64_t run, bool whole, const char *what);
Object split_into_runs(Elaborator *e, Object x, int axis, Object run); // `k` becomes `k / run` and `run`
void need_multiple(Elaborator *e, Multiple multiple);
void check_multiples(Elaborator *e); // of a finished kernel

// ---- axes.c

bool same_axis(Axis a, Axis b);
bool same_axes(const Shape *a, const Shape *b);
bool push_axis(Elaborator *e, Shape *shape, Axis axis);
bool combine_axes(Axis a, Axis b, bool stretches, Axis *both);
void advise_on_axes(Elaborator *e, Axis a, Axis b);
bool combine_shapes(Elaborator *e, const Shape *a, const Shape *b, const char *what, Shape *both);
// Broadcasts `x` to a shape that is known to suit.
Object stretch(Elaborator *e, Object x, const Shape *shape);
// Broadcasts `x`, or reports why it cannot.
Object fit_shape(Elaborator *e, Object x, const Shape *shape, const char *what);
Object reshaped(Elaborator *e, Object x, const Shape *shape);
// Gives `x` the rank `rank`, with new axes of width 1 around its own, which start at `first`.
Object align_axes(Elaborator *e, Object x, int first, int rank);
// Fills the elements that do not exist along the axes in a bit set. `fill` is a scalar of x's type.
Object mask_axes(Elaborator *e, Object x, unsigned axes, Object fill);
Object axis_size(Elaborator *e, Axis axis);
Object element_indices(Elaborator *e, Axis axis);
// Reports an error if the compiler picks the width.
bool may_show_width(Elaborator *e, Axis axis, const char *what);
bool has_probe_width(const Elaborator *e, const Shape *shape); // one that is still to be picked
bool need_shape(Elaborator *e, Object x, Shape *shape);
bool need_axis(Elaborator *e, Object x, int rank, const char *what, int *axis);
Object shape_tuple(Elaborator *e, const Shape *shape);

// ---- spans.c

Object range_object(Elaborator *e, Object lo, Object hi);
Object span_object(Elaborator *e, Axis axis, Value *offset);
bool fixed_range(Object x, int *lo, int *hi); // whether `x` is a plain range with compile-time bounds
bool need_span(Elaborator *e, Object x, const char *what, Span *span);
Object move_span(Elaborator *e, Object span, Opcode code, Object distance);
Object span_member(Elaborator *e, Object x, const char *name); // unset if there is none
Value *sequence_trips(Elaborator *e, const Sequence *sequence);
Object sequence_item(Elaborator *e, const Sequence *sequence, Value *trip, Value *trips);

// ---- memory.c

Object declare_tensor(Elaborator *e, int param, Object dimensions);
Object select_elements(Elaborator *e, Tensor *tensor, const Object *subscripts, int count);
Object load_selection(Elaborator *e, const Selection *selection);
void store_selection(Elaborator *e, const Selection *selection, Object x);

Object record_access(Elaborator *e, const Selection *selection, const AccessRequest *request); // of no view

// ---- views.c and view_accesses.c

Object view_at(Elaborator *e, Tensor *tensor, const Object *subscripts, int count);
Tensor *owner_of(Tensor *tensor); // the tensor itself, unless it is a view
// Returns the view's axis along which its elements share bytes, or -1, and asks that the view cut no byte.
int packed_view_axis(Elaborator *e, const Tensor *tensor, const char *what);
Object access_view(Elaborator *e, const Selection *selection, const AccessRequest *request);

// ---- unwritten.c

// Reports each `out` tensor of a finished kernel that is read where nothing can have stored to it.
void check_unwritten_reads(Elaborator *e);

// ---- shapes.c

Object subscript_tile(Elaborator *e, Object x, const Object *subscripts, int count);
Object transposed(Elaborator *e, Object x, Object axes);
Object permuted(Elaborator *e, Object x,
                IntList order); // Axis i becomes order[i] of `x`; an empty list moves none.
Object join_parts(Elaborator *e, const char *what, Object parts, int axis);

// ---- picking.c

Object lanes_along(Elaborator *e, const Shape *shape,
                   int axis); // each element's position, with the shape's rank
// Each element of the result comes from these coordinates of `x`, where an unset one stands for the element's
// own.
Object gather_tile(Elaborator *e, Object x, const Object *coordinates, Object is_inside, const Shape *shape);

// ---- reductions.c and contractions.c. A set of axes is held as bits.

bool need_axes(Elaborator *e, Object given, int rank, const char *what, unsigned *axes);
Object identity_of(Opcode combiner, Element element);
Object reducible(Elaborator *e, const char *what, Opcode combiner,
                 Object x); // in the type that it is reduced in
Object reduce_with(Elaborator *e, const char *what, Opcode combiner, Object x, unsigned axes,
                   bool keeps_axes);
Object multiply_batches(Elaborator *e, Object a, Object b); // `@`, unless both are matrices

// ---- flow.c

typedef struct Loop {
    Op *op;
    Outside outside;
    Values initial; // each loop argument's initial value
    int settled;    // how many arguments have been closed
} Loop;

Flow straight_flow(const Elaborator *e);
void take_jump(Elaborator *e, Jump jump);
Branch *open_branch(Elaborator *e, Value *condition); // also enters the first arm
void switch_arm(Elaborator *e, Branch *branch);
// `results` names the results in errors.
void close_branch(Elaborator *e, Branch *branch, const char *results);
void close_statement_branch(Elaborator *e, Branch *branch);
void dissolve_branch(Elaborator *e, Branch *branch); // makes the current arm unconditional
void end_if(Elaborator *e, Branch *branch);          // closes it, or leaves it open as a guard
bool reach_statement(Elaborator *e); // returns whether the next statement can run, and guards it if unsure
void close_guards(Elaborator *e, int kept);
Loop open_loop(Elaborator *e, Value *count);
void close_loop(Elaborator *e, Loop *loop);
// Makes `x` usable after the op that owns the region.
Object pass_out(Elaborator *e, Region *region, Object x);

// ---- scopes.c

Object evaluate_name(Elaborator *e, const Node *node);
Object item_object(Elaborator *e, const Declaration *declaration);
// Returns the value that -D gives a declaration.
Object overriding_value(Elaborator *e, const Declaration *declaration, Object like);
Variable *assignable_variable(Elaborator *e, const Node *name); // NULL after an error
void bind_name(Elaborator *e, const Declaration *declaration, Object x);
void end_variables(Elaborator *e, int kept);
// Returns a setting that no jump or assignment may cross.
Setting fenced_setting(const Elaborator *e, const char *fence);

// ---- expressions.c and calls.c

Object evaluate(Elaborator *e, const Node *node);
Object evaluate_place(Elaborator *e, const Node *node); // as `evaluate`, but leaves `A[i]` a selection
Object evaluate_list(Elaborator *e, const Node *node);  // evaluates the node's items or subscripts to a tuple
int tuple_position(Elaborator *e, Object tuple, Object subscripts); // -1 after an error
Object evaluate_condition(Elaborator *e, const Node *node, const char *what);
Object evaluate_call(Elaborator *e, const Node *node);
Object call_object(Elaborator *e, Object callee, const Object *args, int count);
Call new_call(const Elaborator *e, const char *name); // a call at `e->loc`
void enter_call(Elaborator *e, const Call *call);
void leave_call(Elaborator *e, const Call *call);

// ---- statements.c, loops.c and require.c

Object execute_body(Elaborator *e, const Node *body); // runs the body of a function or kernel
void execute_block(Elaborator *e, const Node *block);
void skip_statement(Elaborator *e); // skips a statement whose condition is poison
void execute_while(Elaborator *e, const Node *node);
void execute_for(Elaborator *e, const Node *node);
void execute_static_for(Elaborator *e, const Node *node);
void execute_grid(Elaborator *e, const Node *node);
void execute_require(Elaborator *e, const Node *node);
// Has the launcher check a condition that it can compute, whether or not the kernel gets here.
void require_always(Elaborator *e, Object holds, const char *why);

// ---- The built-ins, each in the file of its subject

Object builtin_object(int index);

typedef Object BuiltinCall(Elaborator *e, const Builtin *self, const Object *args);
BuiltinCall builtin_tiles, builtin_span, builtin_reversed, builtin_index;
BuiltinCall builtin_scratch, builtin_atomic, builtin_scaled;
BuiltinCall builtin_full, builtin_broadcast_to, builtin_transpose, builtin_pad, builtin_reshape,
    builtin_concatenate, builtin_stack;
BuiltinCall builtin_reduction, builtin_cumulative, builtin_arg_extreme, builtin_fold, builtin_take,
    builtin_size;
BuiltinCall builtin_rearrange, builtin_einsum, builtin_sort, builtin_topk;
BuiltinCall builtin_take_along_axis, builtin_flip, builtin_triangle;

#endif
