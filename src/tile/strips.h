// What the two files of the pass `strips` share. strips.c explains the pass.
#ifndef HEDDLE_TILE_STRIPS_H
#define HEDDLE_TILE_STRIPS_H

#include "heddle/windows.h"

typedef struct Home {
    Value *tensor; // has the tile's rank, and the blocks' parts along its first dimension
    int rows;      // of one part
    int parts;     // for each block
    Value *part;   // which of two holds the tile, or NULL
} Home;

typedef struct Cutter {
    Scheduler *s;
    Op *grid;
    int most_lanes; // of a tile that is not large
    int strip_lanes;
    Map written;
    Map costs; // from each tile that can be computed again to the ops that takes
    Map homes;
    VEC(Home) tensors;
    Value *block;
} Cutter;

// Where strips are computed.
typedef struct Site {
    Cutter *c;
    Builder b;
    Map made; // by tile and window
} Site;

static inline bool is_large(const Cutter *c, const Value *value) {
    return is_tile(value) && type_elements(value->type) > c->most_lanes;
}

// ---- strips.c

void cut_region(Cutter *c, Region *region);

// ---- strip_tiles.c

// Enters a loop that moves the window along an axis.
Op *walk_axis(Site *site, Window *w, int axis, int width, bool reverse);
// Enters loops over all axes but one, which may be -1.
Site walk_strips(Cutter *c, Builder b, Type type, Window *w, int skipped);
// Fills the lanes of a strip that lie past its tile's `width`.
Value *trimmed(Builder *b, Value *strip, const Window *w, int axis, int width, Value *fill);

// The tensor's first dimension is set once the number of blocks is known.
Home new_home(Cutter *c, Type type, int parts);
const Home *set_home(Cutter *c, const Value *tile, Home home);
// Stores the tile in a new one, if it has none.
const Home *home_of(Cutter *c, Value *tile);
// A load or store, still without its data, of a window of the lanes before the end of `type`.
Op *visit_home(Site *site, Opcode code, const Home *home, Type type, const Window *w);
void store_home(Site *site, const Home *home, Type type, const Window *w, Value *strip);
// Stores a tile in the home of one that is `offset` wider along an axis, at that one's end.
void fill_home(Cutter *c, Builder b, const Home *home, Value *tile, int axis, int offset);

// Decides whether the op's tile is computed again or gets a home.
void place_tile(Cutter *c, const Op *op);
// Whether a loop does nothing but update one large tile, lane by lane. It can then run once for each strip.
bool only_accumulates(const Cutter *c, const Op *loop);
// A scalar stands for itself.
Value *strip_of(Site *site, Value *tile, Window w);
Value **strips_of(Site *site, const Values *values, const Window *w);
// The same from the op, whatever was decided for its result.
Value *compute_strip(Site *site, const Op *op, Window w);
// `operands` are the op's own, with strips for tiles. A strip may reach past its tile, but must not touch
// what lies there in a tensor that others may write.
Op *build_access(Site *site, const Op *op, const Window *w, Value **operands);

#endif
