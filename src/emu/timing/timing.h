// The emulator's clock, as the drivers and the handlers see it. docs/estimates.md says what it models.
//
// A timed launch goes through four stages:
//   graph.h     what an assembler would make of the kernel: its instructions, their order and its registers
//   survey.h    runs only the instructions that steer, on the whole GPU, and records what a few units do
//   replay.h    plays that record through a model of those units, cycle by cycle
//   estimate.h  extends the result to the whole launch, and reports it
#ifndef HEDDLE_EMU_TIMING_H
#define HEDDLE_EMU_TIMING_H

#include "../core/device.h"

bool emu_timing(void);               // whether HEDDLE_EMU_TIMING is on
int emu_timed_units(const Gpu *gpu); // of the real GPU; 0 unless timing is on

#endif
