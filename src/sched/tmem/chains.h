// A *chain* is a run of products that add to one accumulator in tensor memory, through loops and branches,
// while nothing else looks at it. chains.c finds them, columns.c finds room for them, and accumulators.c,
// which shows how they are handed from role to role, rewrites them.
#ifndef HEDDLE_SCHED_CHAINS_H
#define HEDDLE_SCHED_CHAINS_H

#include "heddle/sched.h"

typedef enum {
    FOR_RING,        // accumulators that start from zero
    FOR_INITIALIZED, // accumulators that the consumer initializes
    FOR_OPERAND,     // A operands that threads compute
    FOR_SCALES,      // scales, which a product copies there itself
} Purpose;

// A channel in tensor memory. Live ranges that never overlap share one.
typedef struct Pool {
    Purpose purpose;
    int issuer, consumer;
    const Op *task;
    int columns, slots, live_ranges;
    int free_from; // the number of the op before which its last live range ends
    Type type;     // of its first live range
    int unit;
    bool mixed;        // its live ranges differ in type or unit, so different warps may touch one cell
    struct Pool *host; // the pool whose columns it reuses, or NULL if it has its own
    bool is_host;
    bool alternates; // with another consumer's ring, in the same columns
    Loc loc;
    Value *channel, *buffer;
} Pool;

typedef struct Chain {
    Op *first; // an issue or a loop
    int seed;  // which of its operands initializes the accumulator
    Value *accumulator;
    Ops issues;
    Values links; // every value of the accumulator along the chain
    int issuer;
    Op *carrying_loop; // the loop that carries the accumulator in its slot, or NULL
    int carried;
    Op *reader; // the accumulator is fetched before this op
    Pool *pool, *operands, *scales;
} Chain;

typedef struct Placer {
    Scheduler *s;
    Op *grid;
    bool short_live_ranges; // the consumer initializes every slot, and fetches each result at once
    Map numbers;
    Map chain_of; // by link
    Map flags;    // by link: whether a product has written it
    VEC(Chain *) chains;
    VEC(Pool *) pools;
} Placer;

static inline Value *seed_of(const Chain *chain) {
    return resolved(operand(chain->first, chain->seed));
}

// The value that is fetched from the chain's slot in the end.
static inline Value *final_accumulator(const Chain *chain) {
    return chain->carrying_loop ? result(chain->carrying_loop, chain->carried) : chain->accumulator;
}

// Needs: uses. Sets all of each chain but its pools.
void find_chains(Placer *p);
// Gives each chain its pools, and declares their channels. If they do not fit, rules the placement out
// and returns false.
bool assign_columns(Placer *p);

#endif
