// A *window* is a part of a tile. Most ops compute each element of their result from one element of each
// operand, so a window of the result follows from a window of each operand, and the whole tile need never
// exist:
//
//     rows 64..128 of transpose(load X[0, j])    =    transpose(load X[0, j + 64]), of 64 columns
//
// The passes that cut tiles (strips, split, halves and epilogues) all push windows back through such ops.
// They differ in where they stop, and in what they do with the other ops.
#ifndef HEDDLE_WINDOWS_H
#define HEDDLE_WINDOWS_H

#include "heddle/tile.h"

// A window may reach past the tile's end, where its elements mean nothing.
typedef struct Window {
    Value *origin[MAX_RANK]; // i32, or NULL for 0
    int widths[MAX_RANK];
} Window;

Window whole_window(Type type);
Window window_along(Type type, int axis, Value *origin, int width); // and whole along the other axes
bool is_whole(Type type, const Window *w);
Type seen_through(Type type, const Window *w);
Value *origin_of(Builder *b, const Window *w, int axis);
// An i32 tile of the window's shape, with each element's position in the whole tile along an axis.
Value *build_positions(Builder *b, Type type, const Window *w, int axis);

// Whether a window of the op's result follows from a window of each operand. That holds for a load, store or
// atomic too, but the caller must keep the order of memory accesses.
bool passes_windows(const Op *op);
// Whether the op passes windows, and may be recomputed anywhere in a scope that writes these tensors.
bool repeats_windows(const Op *op, const Map *written);
// The window that the op needs of its tile operands, for window `w` of its result or of what it stores.
Window operand_window(const Op *op, const Window *w);
// Builds a copy of the op that computes only window `w`. Among `operands`, each tile is already a window.
Op *build_in_window(Builder *b, const Op *op, const Window *w, Value *const *operands);

// Builds a part of a tile along one axis: by recomputing where it can, and else by slicing.
Value *build_tile_part(Builder *b, const Map *written, Value *x, int axis, int offset, int width);

// A map from a tile and a window to the value that holds that window.
Value *recall_window(const Map *made, const Value *tile, const Window *w);
Value *remember_window(Scheduler *s, Map *made, const Value *tile, const Window *w, Value *part);

#endif
