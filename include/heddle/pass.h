// What every pass of the scheduler is given.
#ifndef HEDDLE_PASS_H
#define HEDDLE_PASS_H

#include "heddle/placement.h"
#include "heddle/rewrite.h"
#include "heddle/target.h"

enum {
    WARPGROUP = 4, // warps; registers move between such groups
    TASK_WARPS = WARPGROUP,
    MAX_TASKS = 2,     // in a grid
    MAX_CONSUMERS = 2, // each with its own rows of the tiles
    MAX_ISSUERS = 2,   // roles that only start products in tensor memory
};

enum { LEAST_SWIZZLE = 32, WIDEST_SWIZZLE = 128, SWIZZLE_ROWS = 8 }; // bytes, and the rows of one pattern

// The shared memory that rings leave for other uses: under the spatial schedule, and under any.
enum { SPATIAL_EPILOGUE_BYTES = 17 * 1024, RESERVED_BYTES = 2048 };

// Why a placement cannot be built.
typedef enum {
    MISS_NONE,
    MISS_STAGING, // shared memory would be enough without the area for TMA stores
    MISS_SHARED_MEMORY,
    MISS_TENSOR_MEMORY,
    MISS_WARPS,     // the block has no room for the roles
    MISS_CONSUMERS, // the grid's work cannot be shared between two
    MISS_CHECKER,
} Miss;

// One try at building a grid's placement.
typedef struct Attempt {
    Placement asked; // the choices that the search and the hints have made
    Placement made;  // the same, with the open choices that the passes have settled
    Placement hinted;
    bool has_asynchronous_product;
    bool has_hinted_stages; // above 1, on the grid or on a loop
    int products;
    Miss miss;
    const char *why;
    int culprit; // the `product_bit` of each product that takes the most tensor memory
} Attempt;

typedef struct Memo {
    Arena arena;
    Map map;
} Memo;

typedef struct Scheduler {
    Kernel *kernel;
    const Target *target;
    FactTable *facts; // fresh for each pass
    // The next four fields describe the whole kernel, even while one of its grids is tried alone.
    int grid_count, multiplying_grids;
    bool has_several_runs; // of grids: there are several, or one in a loop
    Memo *orders;          // loop orders that earlier attempts found, or NULL
    int most_blocks;       // how many blocks the workspace has room for, or 0
    // These fields describe the current grid. `asked` and `placement` point into `attempt`.
    Attempt *attempt;
    const Placement *asked;
    Placement *placement;
} Scheduler;

// Gives up the attempt. Only the first reason is kept.
void rule_out(Scheduler *s, Miss miss, const char *format, ...) PRINTF_LIKE(3, 4);
int shared_budget(const Scheduler *s); // the bytes that a block may have, beside the others on its SM

static inline Arena *scratch(const Scheduler *s) {
    return &s->kernel->cx->scratch;
}

// Sets of ops or values.
static inline bool set_has(const Map *set, const void *member) {
    return map_get_pointer(set, member) != NULL;
}
bool set_add(Scheduler *s, Map *set, const void *member); // whether it is new

int warps_at(const Op *op); // the warps of the role or task that runs the op, once they are chosen

#endif
