// The commands. Each leaves its last diagnostics for the caller to report, and returns whether it succeeded.
#ifndef HEDDLE_CLI_COMMANDS_H
#define HEDDLE_CLI_COMMANDS_H

#include "heddle/build.h"

bool run_command(Build *build);
bool check_command(Build *build);
bool estimate_command(Build *build);
bool bench_command(Build *build);
bool explain_command(Build *build);

// Prints the remaining diagnostics, and returns the process's exit status.
int build_exit_status(Build *build, bool succeeded);

// The whole command. libheddle exports it, so that a package need not hold LLVM twice. Unlike the library's
// own functions, it takes over the process.
__attribute__((visibility("default"))) int heddle_command(int count, char **words);

#endif
