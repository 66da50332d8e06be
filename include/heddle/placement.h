// A *placement* is every choice that the scheduler makes for one grid, as a plain value:
//
//     schedule=spatial warps=8 rows=whole stages=2 overlap=trips groups=alternate
//
// The search proposes placements, and the passes build them. A pass that meets an open choice takes its usual
// one and writes that down, so a placement that has been built names just the choices that mattered.
#ifndef HEDDLE_PLACEMENT_H
#define HEDDLE_PLACEMENT_H

#include "heddle/ir.h"

enum { CONSUMERS_ONE = 1, CONSUMERS_HALVES, CONSUMERS_ITERATIONS };
enum { ROWS_WHOLE = 1, ROWS_SPLIT };
enum { SCALES_UNIT = 1, SCALES_OPERANDS, SCALES_SUMS };
enum { OVERLAP_NONE = 1, OVERLAP_TRIP, OVERLAP_TRIPS };
enum { GROUPS_TOGETHER = 1, GROUPS_ALTERNATE };
enum { BARRIERS_TRIP = 1, BARRIERS_PRODUCT };
enum { SMALL_LOADS_AHEAD = 1, SMALL_LOADS_IN_PLACE, SMALL_LOADS_STAGED };
enum { TASKS_ROLES = 1, TASKS_INLINE };
enum { STORES_TMA = 1, STORES_THREADS };
enum { OPERANDS_EARLY = 1, OPERANDS_LATE };
// Tensor memory holds accumulators and the A operands that threads compute; or only accumulators; or each
// accumulator only while its products run.
enum { TMEM_OPERANDS = 1, TMEM_ACCUMULATORS, TMEM_LEAST };

typedef struct Placement {
#define CHOICE(field, words) int field;
#include "heddle/placement.def"
#undef CHOICE
} Placement;

// The bit of a grid's i-th product, in program order. The last bit stands for all later ones too.
static inline int product_bit(int i) {
    return 1 << min_of(i, 30);
}

// Settles a choice on `usual` if it is open, and returns it.
static inline int settle(int *choice, int usual) {
    return *choice ? *choice : (*choice = usual);
}

bool placement_equal(const Placement *a, const Placement *b);
void placement_override(Placement *p, const Placement *settled); // takes each choice that `settled` has made
// The choices that `p` has made; or with a `base`, those in which it differs from that.
const char *placement_text(Arena *arena, const Placement *p, const Placement *base);
// Adds the choices in the text to `p`. Returns NULL, or what is wrong.
const char *placement_read(Arena *arena, const char *text, Placement *p);

#endif
