// What the two files of the pass `strips` share. strips.c explains the pass.
#ifndef HEDDLE_TILE_STRIPS_H
#define HEDDLE_TILE_STRIPS_H

#include "heddle/windows.h"

typedef struct SpillBuffer {
    Value *tensor; // has the tile's rank, and the blocks' parts along its first dimension
    int rows;      // of one part
    int parts;     // for each block
    Value *part;   // which of two holds the tile, or NULL
} SpillBuffer;

typedef struct Cutter {
    Scheduler *s;
    Op *grid;
    bool multiplies;
    int strip_elements;
    Map written;
    Map costs; // from each tile that can be recomputed to the number of ops that this takes
    Map spills;
    VEC(SpillBuffer) tensors;
    Value *block;
} Cutter;

// Where strips are computed.
typedef struct Site {
    Cutter *c;
    Builder b;
    Map made; // by tile and window
} Site;

static inline bool is_large(const Cutter *c, const Value *value) {
    return is_tile(value) && exceeds_registers(c->s->target, value->type, c->multiplies);
}

// ---- strips.c

void cut_region(Cutter *c, Region *region);

// ---- strip_tiles.c

// Enters a loop that moves the window along an axis.
Op *walk_axis(Site *site, Window *w, int axis, int width, bool reverse);
// Enters loops over all axes but one, which may be -1.
Site walk_strips(Cutter *c, Builder b, Type type, Window *w, int skipped);
// Fills the elements of a strip that lie past its tile's `width`.
Value *trimmed(Builder *b, Value *strip, const Window *w, int axis, int width, Value *fill);

// The tensor's first dimension is set once the number of blocks is known.
SpillBuffer new_spill(Cutter *c, Type type, int parts);
const SpillBuffer *set_spill(Cutter *c, const Value *tile, SpillBuffer spill);
// Returns the tile's spill buffer, first spilling it to a new one if it has none.
const SpillBuffer *spill_of(Cutter *c, Value *tile);
// Builds a load or store of a window of a spill buffer, bounded by `type`. The caller adds the result or the
// data.
Value *load_spill(Site *site, const SpillBuffer *spill, Type type, const Window *w);
void store_spill(Site *site, const SpillBuffer *spill, Type type, const Window *w, Value *strip);
// Stores a tile in a spill buffer, starting at `offset` along an axis.
void fill_spill(Cutter *c, Builder b, const SpillBuffer *spill, Value *tile, int axis, int offset);

// Decides whether the op's tile is recomputed or spilled.
void place_tile(Cutter *c, const Op *op);
// Whether a loop does nothing but update one large tile, element by element. It can then run once for each
// strip.
bool only_accumulates(const Cutter *c, const Op *loop);
// Builds one strip of a tile. A scalar is returned unchanged.
Value *strip_of(Site *site, Value *tile, Window w);
Value **strips_of(Site *site, const Values *values, const Window *w);
// Computes one strip from the op itself, even if its result has been spilled.
Value *compute_strip(Site *site, const Op *op, Window w);
// `operands` are the op's own, with strips for tiles. A strip may reach past its tile, but must not touch
// what lies there in a tensor that others may write.
Op *build_access(Site *site, const Op *op, const Window *w, Value **operands);

#endif
