// Layouts: which register of which thread holds each element of a tile.
//
// Take a 4 x 4 tile on four threads with four registers each, where a thread holds 2 x 2 neighbours:
//
//     t0.r0 t0.r1 t1.r0 t1.r1        register bit 0 -> column + 1      thread bit 0 -> column + 2
//     t0.r2 t0.r3 t1.r2 t1.r3        register bit 1 -> row + 1         thread bit 1 -> row + 2
//     t2.r0 t2.r1 t3.r0 t3.r1
//     t2.r2 t2.r3 t3.r2 t3.r3
//
// Each bit of the register or thread number moves along one axis by a fixed stride, and a coordinate is the
// sum of those moves: the layout is a linear map, and the four lines on the right are its matrix. A bit that
// moves nowhere makes copies.
//
// A *digit* is such a bit, except that it may count to any prime, so that three warpgroups or a width of 80
// need no padding. The digits along an axis spell its coordinate in mixed radix: sorted by stride, each
// stride is the product of the extents before it. They may cover more than the axis; the excess is *padding*,
// whose contents mean nothing.
//
// Transposing renames axes. Reducing, or undoing a broadcast, drops an axis's register digits and turns its
// other digits into copies. Reshaping regroups digits. Two layouts whose lane and warp digits agree differ
// only in the naming of registers.
#ifndef HEDDLE_LAYOUT_H
#define HEDDLE_LAYOUT_H

#include "heddle/ir.h"

enum { MAX_DIGITS = 48, COPIES = -1 };

typedef enum { LEVEL_REGISTER, LEVEL_LANE, LEVEL_WARP, LEVEL_COUNT } Level;

typedef struct Digit {
    Level level;
    int axis; // or COPIES, with a stride of 0
    int extent, stride;
} Digit;

// Digits are sorted by level, and within one, least significant first.
typedef struct Layout {
    int count;
    Digit digits[MAX_DIGITS];
} Layout;

#define EACH_DIGIT(digit, layout)                                 \
    for (__typeof__(&*(layout)->digits) digit = (layout)->digits; \
         digit < (layout)->digits + (layout)->count; digit++)

// ---- Reading

int layout_size(const Layout *layout, Level level); // how many registers, lanes or warps
int layout_reach(const Layout *layout, int axis);   // the width that its digits cover, padding included
int layout_run(const Layout *layout, int axis);     // how many neighbours along the axis a thread holds
// Whether a thread holds all the elements of each byte, of memory that is contiguous along the axis.
bool layout_holds_bytes(const Layout *layout, int axis, Element element);
bool layout_has_copies(const Layout *layout);
bool layout_equal(const Layout *a, const Layout *b);
bool layout_same_threads(const Layout *a, const Layout *b); // their lane and warp digits agree
// What register, lane or warp `number` adds to each coordinate.
void layout_place(const Layout *layout, Level level, int number, int coordinates[MAX_RANK]);
int layout_register_at(const Layout *layout, const int coordinates[MAX_RANK]); // the inverse, or -1

// ---- Making

void layout_insert(Layout *layout, Digit digit); // as the most significant of its level
// Adds the most significant digits of a level: the prime factors of `extent`, past all others on the axis.
void layout_extend(Layout *layout, Level level, int axis, int extent);
// A coalesced layout for memory that is contiguous along `axis`: each thread holds `run` consecutive
// elements, and the next lane holds the next `run`.
Layout layout_blocked(Type type, int axis, int run, int warp_size, int warps);
// The layout for a tile of rank 2 that is transposed between two memories. Each thread holds runs from
// neighbouring rows, so it can both load and store vectors.
Layout layout_transposing(Type type, int axis, int run, int warp_size, int warps);
Layout layout_transposed(const Layout *layout, IntList axes);     // axis i of the result is axes[i]
Layout layout_without(const Layout *layout, int axis);            // the axis shrinks to width 1
Layout layout_resized(const Layout *layout, int axis, int width); // moves as few threads as it can
bool layout_reshaped(const Layout *layout, Type from, Type to, Layout *out); // false if elements must move
const Layout *layout_keep(Kernel *kernel, Layout layout); // a copy that a value may point at

// ---- Tiles in shared memory
//
// A `buffer` is cut along its {axis} into strips of {swizzle} bytes. The strips lie one after another, each
// with a row for every position of the other axes, in row-major order. Within a strip, byte `a` moves to
// `a ^ (((a >> 7) & (swizzle / 16 - 1)) << 4)`, as TMA and the matrix units expect. A buffer with no swizzle
// is one strip. The buffer's own type gives the widths: a view is its leading corner, and the rest is
// padding.
//
// In a {spread} buffer of 4-bit elements, each 16 of them take the first half of 16 bytes.
//
// Strips of SCALE_SWIZZLE bytes hold the scales of a unit in tensor memory. Within each *group* of SCALE_ROWS
// rows of such a strip, the rows move to `scale_row_offset`.

enum { SCALE_SWIZZLE = 4, SCALE_ROWS = 128, SCALE_COLUMNS = 4 /* of tensor memory, for those rows */ };

static inline int scale_row_offset(int row) {
    return 16 * (row % 32) + SCALE_SWIZZLE * (row / 32);
}

int buffer_strip_elements(const Op *buffer);
int buffer_rows(const Op *buffer);
int buffer_alignment(const Op *buffer); // in bytes

static inline Op *viewed_channel(const Value *view) {
    const Op *buffer = operand(view->op, 0)->op;
    return operand(buffer, 0)->op;
}

// ---- Tiles in tensor memory: see ops.def

enum {
    TENSOR_MEMORY_LANES = 128,
    TENSOR_COLUMN_BYTES = 4 * TENSOR_MEMORY_LANES,
    LEAST_TENSOR_COLUMNS = 32,
    COLUMN_STEP = 16
};

static inline bool in_tensor_memory(const Value *view) {
    return viewed_channel(view)->at.tensor_memory;
}

#endif
