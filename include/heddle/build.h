// One compile of one program, in stages. Each stage works in parallel, and reports in a fixed order.
#ifndef HEDDLE_BUILD_H
#define HEDDLE_BUILD_H

#include "heddle/assemble.h"
#include "heddle/options.h"
#include "heddle/plan.h"
#include "heddle/system.h"

// One kernel on one target.
typedef struct Unit {
    Context cx; // owns the unit's memory and diagnostics
    int index;  // the kernel's position in the program
    const Target *target;
    Tiled tiled;
    Kernel *kernel; // the first of those; or once a launch is known, the one that it computes
    Entries entries;
    Plan *plan;
    Text log;
} Unit;

// Some entries of one target, which are lowered and assembled together.
typedef struct Module {
    Context cx;
    EmitOptions wanted;
    bool wants_binary;
    Assembly assembly;
    Text log;
} Module;

typedef struct Build {
    Context cx;
    const Options *options;
    const Source *source; // the program, or NULL to read the options' path
    FILE *messages;       // for diagnostics and logs; NULL stands for standard error
    Program *program;     // NULL if the input was IR
    int kernel_count;
    VEC(Unit *) units; // by kernel, then by target
    VEC(Module *) modules;
} Build;

void build_narrow(Build *build, const Target *target); // keeps only this target; call it before loading

// Each stage needs the one before it, and returns false if any error has been reported. None prints anything.
bool build_load(Build *build);      // reads the program, and makes the units
bool build_elaborate(Build *build); // each unit's kernel
bool build_schedule(Build *build);  // each unit's entries and plan
// Returns the entry that a launch with these terms takes, and makes what that computes the unit's kernel.
int build_choose_entry(Unit *unit, const uint64_t *terms);
// Returns the module of these entries, creating it on the first call. Set its wanted outputs before the next
// stage.
Module *build_module(Build *build, const Target *target, Kernel *const *entries, int entry_count);
void module_want_binary(Module *module);
bool build_emit(Build *build);

static inline Unit *build_unit(const Build *build, int kernel, int target) {
    return build->units.items[kernel * build->options->targets.count + target];
}

// Prints and forgets the diagnostics so far. Returns false if any counted as an error.
bool build_report(Build *build);
void build_free(Build *build);

// Loads the program, and runs the stages that the outputs in its options need. Nothing is written.
bool build_outputs(Build *build, OutputFiles *files);

#endif
