// A *chain* is a run of products that add to one accumulator in tensor memory, through loops and branches,
// while nothing else looks at it. chains.c finds them, columns.c finds room for them, and accumulators.c,
// which shows how they are handed from role to role, rewrites them.
#ifndef HEDDLE_SCHED_CHAINS_H
#define HEDDLE_SCHED_CHAINS_H

#include "heddle/sched.h"

typedef enum { FOR_RING, FOR_LOAN, FOR_OPERAND } Purpose;

// A channel in tensor memory. Stays that never overlap share one.
typedef struct Pool {
    Purpose purpose;
    int issuer, consumer;
    const Op *task;
    int columns, slots, stays;
    int free_from; // the number of the op before which its last stay ends
    Type type;     // of its first stay
    int unit;
    bool mixed;        // others have other types or units, so different warps may touch one cell
    struct Pool *host; // in whose columns it lies, since it has none of its own
    bool is_host;
    bool alternates; // with another consumer's ring, in the same columns
    Loc loc;
    Value *channel, *buffer;
} Pool;

typedef struct Chain {
    Op *first; // an issue or a loop
    int seed;  // which of its operands the sums start from
    Value *sums;
    Ops issues;
    Values links; // all that it passes through
    int issuer;
    Op *keeper; // the loop that carries `sums` into its next trip, in their slot
    int carried;
    Op *reader; // its sums are fetched before this
    Pool *pool, *operands;
} Chain;

typedef struct Placer {
    Scheduler *s;
    Op *grid;
    bool frugal; // each chain is lent a slot, for no longer than it must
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
static inline Value *final_sums(const Chain *chain) {
    return chain->keeper ? result(chain->keeper, chain->carried) : chain->sums;
}

// Needs: uses. Sets all of each chain but its pools.
void find_chains(Placer *p);
// Gives each chain its pools, and declares their channels. If they do not fit, rules the placement out
// and returns false.
bool deal_columns(Placer *p);

#endif
