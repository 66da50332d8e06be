// Estimates of the registers that a role has, and needs. Counts are of 32 bits in each thread.
#ifndef HEDDLE_SCHED_PRESSURE_H
#define HEDDLE_SCHED_PRESSURE_H

#include "common.h"

enum {
    REGISTER_STEP = 8,       // registers move between warps in multiples of this
    PRODUCER_REGISTERS = 24, // the fewest that a warp can keep
    SPARE_REGISTERS = 32,    // what a role needs beside its tiles
};

int tile_registers(const Value *value); // it has a layout
// What each of `warps` computing warps can have, beside a producer.
int register_budget(const Target *target, int warps);
// The most words of tiles that are live at once: in each thread once they have layouts, and in all before.
int64_t peak_words(Scheduler *s, Region *region);

int operand_registers(const Scheduler *s, const Op *issue, int depth); // for that much of its views
int step_registers(const Scheduler *s, const Op *loop);     // the most of those for one instruction's depth
int registers_left(const Scheduler *s, const Op *loop);     // beside its products' own
int prefetch_registers(const Scheduler *s, const Op *copy); // that its tile takes while it is in flight

#endif
