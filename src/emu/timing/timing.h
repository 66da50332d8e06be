// The emulator's clock, as the drivers see it. docs/estimates.md says what it models.
//
// A timed launch goes through these stages:
//   action.h    what each instruction asks of the machine, by its vendor's account
//   flow.h      the kernel's basic blocks and loops, and which instructions a result depends on
//   graph.h     what an assembler would make of the kernel: its instructions, their order and its spills
//   survey.h    runs only the instructions that steer. It counts the whole GPU's work, finds what the caches
//               hold, and records what the busiest unit does
//   replay.h    plays that record through a model of the unit, an instruction at a time
//   estimate.h  extends the result to the whole launch, and reports it
#ifndef HEDDLE_EMU_TIMING_H
#define HEDDLE_EMU_TIMING_H

#include "../core/device.h"

bool emu_timing(void);                         // whether HEDDLE_EMU_TIMING is on
int emu_timed_units(void);                     // of the real GPU; 0 unless timing is on
int emu_timed_registers(const Kernel *kernel); // of each thread; 0 unless timing is on
void emu_time_as(const Gpu *gpu);              // a driver says which GPU it is
void emu_guess_registers(Kernel *kernel);      // fills in `registers`, if timing is on
Status emu_estimate(const Kernel *kernel, const LaunchShape *shape, const void *params);

#endif
