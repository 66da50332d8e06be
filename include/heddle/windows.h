// A *window* is a part of a tile. Most ops compute each lane of their result from one lane of each operand,
// so a window of the result follows from a window of each operand, and the whole tile need never exist:
//
//     rows 64..128 of transpose(load X[0, j])    =    transpose(load X[0, j + 64]), of 64 columns
//
// The passes that cut tiles (strips, split, halves and epilogues) all push windows back through such ops.
// They differ in where they stop, and in what they do with the other ops.
#ifndef HEDDLE_WINDOWS_H
#define HEDDLE_WINDOWS_H

#include "heddle/tile.h"

// It may reach past the tile's end, where its lanes mean nothing.
typedef struct Window {
    Value *origin[MAX_RANK]; // i32, or NULL for 0
    int widths[MAX_RANK];
} Window;

Window whole_window(Type type);
Window window_along(Type type, int axis, Value *origin, int width); // and whole along the other axes
bool is_whole(Type type, const Window *w);
Type seen_through(Type type, const Window *w);
Value *origin_of(Builder *b, const Window *w, int axis);
// An i32 tile of the window's shape, with each lane's position in the whole tile along an axis.
Value *build_positions(Builder *b, Type type, const Window *w, int axis);

// Whether it is such an op. A load, store or atomic is, but its caller must mind the order of memory.
bool passes_windows(const Op *op);
// Whether it is such an op, and may run again anywhere in a scope that writes these tensors.
bool repeats_windows(const Op *op, const Map *written);
// What such an op needs of its tile operands, for a window of its result or of what it stores.
Window operand_window(const Op *op, const Window *w);
// The op for that window. `operands` are its own, with their windows in the place of tiles.
Op *build_in_window(Builder *b, const Op *op, const Window *w, Value *const *operands);

// A map from a tile and a window to the value that holds that window.
Value *recall_window(const Map *made, const Value *tile, const Window *w);
Value *remember_window(Scheduler *s, Map *made, const Value *tile, const Window *w, Value *part);

#endif
