// What an assembler would make of a kernel. The clock reads PTX or LLVM IR, so it has to drop what the
// assembler drops, put the rest in a likely order, and add the spills that the assembler reports.
//
// Nodes speak of *values*. A slot's number is the value that it holds as a block starts, and higher numbers
// are the results of the block's own nodes, so a move costs nothing and orders nothing.
#ifndef HEDDLE_EMU_GRAPH_H
#define HEDDLE_EMU_GRAPH_H

#include "figures.h"
#include "flow.h"

enum { NO_NOTE = -1 };

typedef struct Node {
    Action action;
    float hold, special_hold; // how long it takes its pipe, and the special-function pipe
    float issue;              // and the quarter's issue slot
    bool waits;               // for a queue
    float latency;            // of its result, where that is fixed
    int note;                 // its place among the notes of a visit to its block
    int pc;
    uint32_t result;
    VEC(uint32_t) inputs;
} Node;

// A slot that holds one of the block's values when the block ends.
typedef struct Export {
    Slot slot;
    uint32_t value;
} Export;

typedef struct Schedule {
    VEC(Node) nodes;
    VEC(Export) exports; // of those values that may take long
    int notes;
    double weight;            // a rough guess at a visit's cycles, by which work is compared
    double flops, peak_flops; // of products whose shape is fixed; the second as flops of 16 bits
    double matrix_cycles;     // and the time that they take a quarter
    int instructions;         // as the module has them
} Schedule;

// What the assembler said of a kernel, in HEDDLE_EMU_REGISTERS. No registers: nothing.
typedef struct Assembly {
    int registers, stored_bytes, loaded_bytes;
} Assembly;

typedef struct KernelGraph {
    Flow flow;
    const Figures *figures;
    Assembly assembly;
    Schedule *schedules; // [block]
    int *note_of;        // [pc]
    uint64_t *live;      // the slots after each block
    uint8_t *needs;      // [pc]: NEED_RUN unless the instruction is dead
    int value_count, most_exports;
} KernelGraph;

KernelGraph build_graph(Arena *arena, const Kernel *kernel, const Figures *figures, Assembly assembly);

// ---- The steps of that (fold.c, order.c, registers.c)

void fold_instructions(Arena *arena, KernelGraph *graph);
void order_nodes(const KernelGraph *graph, Schedule *schedule);
void find_live_slots(Arena *arena, KernelGraph *graph);
void add_spills(Arena *arena, KernelGraph *graph, Assembly assembly);
// Returns NULL, or the part of HEDDLE_EMU_REGISTERS that is wrong.
const char *timing_assembly(const Kernel *kernel, Assembly *assembly);

#endif
