// What channels.c, which finds the tiles that go through shared memory, tells small.c, which adds small ones,
// and rings.c, which sizes their rings.
#ifndef HEDDLE_SCHED_CHANNELS_H
#define HEDDLE_SCHED_CHANNELS_H

#include "copies.h"

typedef struct Group Group;

// Scales have short rows, which no swizzle or TMA suits. Tensor memory takes them in an order of its own.
// Its unit for 8-bit floats wants 4-bit ones spread.
typedef enum { FORM_TILE, FORM_SPREAD, FORM_SCALES, FORM_TENSOR_SCALES } Form;

// A tile on its way through a buffer.
typedef struct Passage {
    Value *tile;
    Op *load;  // the load that fills the buffer; NULL if threads put the tile
    Op *place; // the fill goes before it
    Type room; // the tile's type, padded to all that its readers may touch
    int axis;
    int consumer; // which consumer puts it or gets it
    bool is_operand, ahead, is_small;
    Form form;
    bool for_issuer;  // a matrix role may read it
    Ops views;        // of its readers, in program order once they are all known
    Op *first, *last; // where reading starts and ends, in the region of `place`
    Group *group;
    Value *buffer;
} Passage;

// The passages of one channel.
struct Group {
    Op *channel;
    Passage *first, *last;
    Value *written, *read; // slots
    VEC(Passage *) members;
};

typedef struct Stager {
    Scheduler *s;
    Op *grid;
    Map written;
    VEC(Passage *) passages;
    Map by_tile;
    Map put; // the tiles that threads write to a buffer
    bool multiplies_in_loop;
} Stager;

Passage *add_passage(Stager *st, Value *tile, Op *load, Op *place, int axis);
// Adds a view without operands. Its buffer and slot are added once they exist.
Value *add_view(Stager *st, Passage *passage, Op *reader, Type type);
bool stage_small_loads(Stager *st, const Map *numbers); // Returns whether there were any.

// The set of loops with a load that goes through a buffer somewhere in an inner loop.
Map outer_loops(Stager *st);
// Needs: every passage in a group. `numbers` are those of the grid's ops.
void size_rings(Stager *st, const Map *numbers);

#endif
