// A kernel's basic blocks and loops, and the instructions that a set of others depends on.
#ifndef HEDDLE_EMU_FLOW_H
#define HEDDLE_EMU_FLOW_H

#include "action.h"

enum { NO_BLOCK = -1 };

// The instructions whose ranks lie from `first` to `last`.
typedef struct Loop {
    int first, last;
    bool is_spin; // it only repeats a wait for an mbarrier
    bool is_innermost;
} Loop;

typedef struct BasicBlock {
    int first, end;
    int successors[2];
    const Loop *loop; // the innermost one around it, or NULL
} BasicBlock;

typedef struct Flow {
    const Kernel *kernel;
    const Inst *code;
    Action *actions; // [pc]
    int *block_of;   // [pc]
    VEC(BasicBlock) blocks;
    int *order; // of the blocks: by rank, so that definitions come before their uses
    VEC(Loop) loops;
    int words; // of a set of slots
} Flow;

Flow build_flow(Arena *arena, const Kernel *kernel);

static inline bool has_slot(const uint64_t *set, Slot slot) {
    return set[slot / 64] >> slot % 64 & 1;
}

// What is asked of an instruction, whether or not anything uses its results.
typedef enum {
    NEED_GUARD = 1 << 0,
    NEED_OBSERVED = 1 << 1, // the inputs that its probe reads
    NEED_RUN = 1 << 2,      // all its inputs
    NEED_OPAQUE = 1 << 3,   // its results need none of its inputs
} Need;

// Adds NEED_RUN to each instruction whose result is needed, directly or in turn. Returns the slots that are
// live after each block, `words` for each.
uint64_t *spread_needs(Arena *arena, const Flow *flow, uint8_t *needs);
// Turns the slots that are live after an instruction into those before it. Returns the change in their count.
int step_back(const Flow *flow, int pc, uint8_t *needs, uint64_t *live);

#endif
