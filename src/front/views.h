// Views: tensors that are parts of others. They exist only here, and an access to one becomes an access to
// its *base*.
//
// The base is the tensor that owns the memory, or an alias of it with other dimensions. Each dimension of the
// base has a tree of Parts, which says how the view's subscripts make a position along it. For `A: strided
// f32[M, N]`,
//
//     rearrange(A.at[:, 8..N], "m (h d) -> h m d", d = 4)    has    M: axis 1    N: 8 + (axis 0 * 4 + axis 2)
//
// Splitting and merging change the base's dimensions where they can, since any box of the base moves by TMA.
#ifndef HEDDLE_FRONT_VIEWS_H
#define HEDDLE_FRONT_VIEWS_H

#include "elaborator.h"

enum { MAX_VIEW_DEPTH = 64 }; // of a tree of parts

typedef enum {
    PART_AXIS,  // an axis of the view
    PART_FIXED, // the position `at`
    PART_RANGE, // `at + inner`
    PART_SPLIT, // `outer * inner->size + inner`
} PartKind;

// A part gives positions in 0..size. Any other position is outside the view.
typedef struct Part {
    PartKind kind;
    Object size, at; // an i32, and an i32 or i64
    const struct Part *outer, *inner;
    int depth;
} Part;

typedef struct View {
    Tensor *owner;
    Value **base; // made at the first access, and shared by the views that have the same one
    int base_rank, rank;
    const Part *dimensions[MAX_RANK]; // of the base
    const Part *axes[2 * MAX_RANK];   // the view's own; a `rearrange` has more on its way
} View;

View view_of_tensor(Elaborator *e, Tensor *tensor);
Object view_object(Elaborator *e, const View *view);
// These change the view in place. Splitting `axis` makes a new one after it, and leaves the base at most
// `most_rank` dimensions.
void split_view_axis(Elaborator *e, View *view, int axis, Object outer_size, Object inner_size,
                     int most_rank);
bool merge_view_axes(Elaborator *e, View *view, int axis); // with the next; false if they are not contiguous
void fix_view_axis(Elaborator *e, View *view, int axis, Object position);

#endif
