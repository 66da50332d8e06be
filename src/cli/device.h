// Runs a plan on a GPU or on the emulator, through the driver's API. A process uses one device.
#ifndef HEDDLE_CLI_DEVICE_H
#define HEDDLE_CLI_DEVICE_H

#include "inputs.h"

typedef struct Device {
    const Target *target;
    bool is_emulator;
    char name[256];
    bool has_clock; // The emulator then estimates a launch, and computes only what steers it.
} Device;

// All of these report what went wrong in the build's context, and then return false or NULL.

// Opens a device for one of the build's targets, and narrows its options to that one. ON_ANY prefers a GPU.
bool device_open(Build *build, Place place, Device *device);
bool device_open_clock(Build *build, Device *device); // opens the emulator as the first target

// The build's one unit, loaded on the device with room for its tensors.
typedef struct Job Job;

// Runs every stage of a fresh build, binds the inputs, and compiles just the entry that they need.
Job *job_create(Build *build, const Device *device, bool make_up, Inputs *inputs);
const char *job_entry(const Job *job);
// Copies the inputs in, launches, waits, and copies the outputs back.
bool job_run(Job *job, const Inputs *inputs);
bool job_time(Job *job, int count, float *milliseconds); // times cold-cache launches, after a `job_run`
void job_free(Job *job);

#endif
