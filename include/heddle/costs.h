// The scheduler's model of time. It ranks placements and orders, and draws `explain`'s timeline. The
// emulator's clock judges it, so the two share only published figures. Times are in cycles of one SM.
#ifndef HEDDLE_COSTS_H
#define HEDDLE_COSTS_H

#include "heddle/analysis.h"

// ---- One op

// The hardware resources that ops compete for. Each SM gets an even share of L2 and of memory.
typedef enum {
    PIPE_VECTOR,
    PIPE_SPECIAL,
    PIPE_MATRIX,
    PIPE_SHARED,
    PIPE_PORT, // between the SM and L2
    PIPE_L2,
    PIPE_MEMORY,
    PIPE_COUNT,
    FIRST_TRANSFER_PIPE = PIPE_PORT,
} Pipe;

const char *pipe_name(Pipe pipe);

typedef struct Cost {
    double busy[PIPE_COUNT]; // cycles on each pipe, for all the warps of the op's role
    double stall;            // cycles in which those warps can do nothing else
    double latency;          // from its end until its result is ready, if the warps go on meanwhile
} Cost;

double instructions_per_element(const Op *op); // of an elementwise op
// The cost of the op alone, without the regions of a loop or branch. Layouts make it more exact.
Cost op_cost(const Target *target, const Op *op);
void cost_add(Cost *sum, Cost cost);
// How long some warps take over a run of ops that an assembler may interleave. Transfers do not hold them.
double run_cycles(Cost cost, int warps);
double product_cycles(Cost cost);                    // the time of an asynchronous product
double fill_cycles(const Target *target, int bytes); // from a slot's release until it is full again
double spill_factor(int needed, int room);           // how much spills slow a loop down

// ---- Likely values of scalars

// An integer or bool in a likely launch, where each size is its `likely` one, or else as near LIKELY_SIZE as
// the kernel allows.
typedef struct Guess {
    bool known;
    int64_t number;
} Guess;

enum { LIKELY_SIZE = 4096, LIKELY_TRIPS = 32 };

typedef struct Guesses {
    const Kernel *kernel;
    FactTable *facts;
    Guess *values; // by id
} Guesses;

// An author who gives a product very few rows expects few, so their `likely` number is one tile's.
void expect_thin_sizes(Kernel *kernel);
// Guesses every value on the first trip of each loop.
Guesses guess_values(Kernel *kernel);
void guess_op(Guesses *guesses, const Op *op); // from the guesses for its operands

static inline Guess *guess_of(const Guesses *guesses, const Value *value) {
    return &guesses->values[value->id];
}

// ---- A scheduled grid

typedef enum { BAR_WAIT, BAR_COPY, BAR_PRODUCT, BAR_WORK, BAR_KINDS } BarKind;

typedef struct Bar {
    BarKind kind;
    int track;
    double start, end;
    int trip; // of the loop around it, or -1
    const Op *op;
    const char *label;
} Bar;

// An mbarrier's phase, from its completion to the wait that it ends.
typedef struct Signal {
    int from, to; // tracks
    double time;
    bool frees; // the phase says that a slot is empty, not that it is full
} Signal;

typedef struct Timeline {
    const char *title;
    VEC(const char *) tracks; // the roles, then the engines that work for them
    VEC(Bar) bars;
    VEC(Signal) signals;
    double end;
} Timeline;

typedef struct Forecast {
    double cycles;           // of the whole grid, in a likely launch
    double unspilled_cycles; // the same if nothing spilled
    double load[PIPE_COUNT]; // the utilization of each pipe, from 0 to 1
    double floor;            // a lower bound on any placement's cycles
    int resident, warps;     // blocks on an SM, and the warps of each
    int registers, room;     // what the most crowded role needs, and what it has
} Forecast;

// These two functions need a whole entry, scheduled up to the checker.
// Other grids may leave an SM room for only `most_resident` blocks; 0 sets no limit.
Forecast forecast_grid(Kernel *entry, const Target *target, const Op *grid, int most_resident);
// Plays a few trips of one iteration.
Timeline timeline_of(Arena *arena, Kernel *entry, const Target *target, const Op *grid);

#endif
