// What the command and the library need of the operating system: threads, signals, other programs and
// outputs.
#ifndef HEDDLE_SYSTEM_H
#define HEDDLE_SYSTEM_H

#include "heddle/support.h"

// Calls `work(state, i)` for each i below `count`, on threads with stacks that deep recursion cannot exhaust,
// one for each processor at most. Returns when all calls have.
void run_in_parallel(int count, void (*work)(void *state, int i), void *state);
// Calls `work` on one such thread, which takes over all signals from the caller for good.
void run_on_large_stack(void (*work)(void *state, int i), void *state);
// From now on an interrupt says that it changed nothing, and a crash is reported as an internal error.
void handle_signals(void);

// ---- Other programs. Their files live in memory, so nothing is left on a disk however Heddle ends.

typedef struct Tool {
    const char *name;
    const char *variable;       // of the environment; names the program to use instead
    const char *const *folders; // searched after PATH; ends with NULL
    const char *advice;         // how to get it
    const char *preferred_name; // of the version that is known to work, looked for first; or NULL
} Tool;

const char *tool_find(Arena *arena, const Tool *tool); // NULL if there is none
const char *own_folder(Arena *arena);                  // of the command or the library that is running
const char *emulator_folder(Arena *arena);

// A command line in the making. Start with `Command command = {.cx = cx, .tool = tool}`.
typedef struct Command {
    Context *cx;
    const Tool *tool;
    VEC(const char *) words;
    VEC(Text) inputs;
    bool writes_to_standard_output; // and not to `command_output`
} Command;

void command_add(Command *command, const char *format, ...) PRINTF_LIKE(2, 3);
const char *command_input(Command *command, Text contents); // the path at which the tool finds it
const char *command_output(void);                           // the path at which it must write its result

typedef struct CommandResult {
    int status;
    Text output;
    Text messages; // its standard output and error
} CommandResult;

// Returns false after reporting a tool that is missing, cannot start, dies of a signal or writes nothing.
// A tool that exits with another status than 0 is the caller's to report.
bool command_run(Command *command, CommandResult *result);
// Adds the first few lines that it printed, as notes.
void report_tool_messages(Context *cx, const Tool *tool, const CommandResult *result);

// ---- Outputs

typedef struct OutputFile {
    const char *path; // "-" is standard output
    Text contents;
} OutputFile;

typedef VEC(OutputFile) OutputFiles;

// Replaces all of the files, or reports why not and leaves all as they were. No other thread may be running
// that takes signals.
bool outputs_write(Context *cx, const OutputFiles *files);
bool is_same_file(const char *a, const char *b);  // one regular file, under any names
bool make_folders(Context *cx, const char *path); // like `mkdir -p`

double clock_ms(void); // since some fixed moment

#endif
