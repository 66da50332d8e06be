// The `heddle` command.
#include "commands.h"

#include "heddle/system.h"

#include <malloc.h>

typedef struct {
    Options options;
    int status;
} Invocation;

int build_exit_status(Build *build, bool succeeded) {
    if (succeeded && (fflush(stdout) != 0 || ferror(stdout)))
        diag_error(&build->cx, (Loc){0}, "cannot write to standard output");
    return build_report(build) && succeeded ? 0 : EXIT_FAULT;
}

static bool compile_command(Build *build) {
    OutputFiles files = {0};
    return build_outputs(build, &files) && build_report(build) && outputs_write(&build->cx, &files);
}

static void invoke(void *state, int unused) {
    static bool (*const commands[ACTION_COUNT])(Build *) = {
        [ACTION_COMPILE] = compile_command, [ACTION_RUN] = run_command,
        [ACTION_CHECK] = check_command,     [ACTION_EXPLAIN] = explain_command,
        [ACTION_BENCH] = bench_command,     [ACTION_ESTIMATE] = estimate_command,
    };
    (void)unused;
    Invocation *invocation = state;
    Build build = {.options = &invocation->options};
    invocation->status = build_exit_status(&build, commands[invocation->options.action](&build));
    build_free(&build);
}

int heddle_command(int count, char **words) {
    // Each trial of the search frees its arenas. A heap that shrank every time would spend a fifth of a
    // compile on page faults.
    mallopt(M_TOP_PAD, 16 << 20);
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    Arena arena = {0};
    handle_signals();
    Invocation invocation = {.options = options_parse(&arena, count, words)};
    run_on_large_stack(invoke, &invocation);
    arena_free(&arena);
    return invocation.status;
}
