// The command line, parsed.
#ifndef HEDDLE_OPTIONS_H
#define HEDDLE_OPTIONS_H

#include "heddle/driver.h"

#define HEDDLE_VERSION "0.1.0"

typedef enum {
    ACTION_COMPILE,
    ACTION_RUN,
    ACTION_CHECK,
    ACTION_EXPLAIN,
    ACTION_ESTIMATE,
    ACTION_BENCH,
    ACTION_COUNT
} Action;
typedef enum { ON_ANY, ON_REFERENCE, ON_EMULATOR, ON_GPU } Place;
typedef VEC(const char *) Words;

typedef struct Sweep {
    const char *name;
    Words values;
} Sweep;

typedef struct Options {
    Action action;
    const char *path;
    FrontOptions front;
    PipelineOptions pipeline;
    DiagStyle style;
    VEC(const Target *) targets; // at least one, and each once
    bool targets_given;
    Words outputs;
    const char *kernel, *symbol; // -k and --name
    const char *emit;
    Words passes; // the passes to run on IR
    bool line_info;
    bool no_assemble; // for explain

    bool depfile, phony_targets;
    const char *depfile_path;

    VEC(Define) values; // NAME=VALUE
    Place on;
    int gpu;                // the GPU's index
    int max_units;          // 0 for all
    int repeats;            // 0 if not given
    int time_limit_seconds; // for one launch; 0 for none
    int seeds;
    double tolerance; // 0 for the default
    VEC(Sweep) sweeps;
    bool unchecked, json; // --no-check and --json
} Options;

// Gives up after --help, --version or wrong usage.
Options options_parse(Arena *arena, int count, char **words);
_Noreturn void usage_error(const char *format, ...) PRINTF_LIKE(1, 2);

bool reads_ir(const Options *options); // whether the input is IR and not source
bool has_suffix(const char *text, const char *suffix);

#endif
