// Layouts: which register of which thread holds each lane of a tile.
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

#endif
