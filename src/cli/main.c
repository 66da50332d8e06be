// The `heddle` command.
#include "build.h"

#include "heddle/system.h"

typedef struct {
    Options options;
    bool succeeded;
} Invocation;

static void invoke(void *state, int unused) {
    static bool (*const commands[ACTION_COUNT])(Build *) = {
        [ACTION_COMPILE] = compile_command, [ACTION_RUN] = run_command,     [ACTION_CHECK] = check_command,
        [ACTION_EXPLAIN] = explain_command, [ACTION_BENCH] = bench_command,
    };
    (void)unused;
    Invocation *invocation = state;
    Build build = {.options = &invocation->options};
    bool succeeded = commands[invocation->options.action](&build);
    if (succeeded && (fflush(stdout) != 0 || ferror(stdout)))
        diag_error(&build.cx, (Loc){0}, "cannot write to standard output");
    invocation->succeeded = build_report(&build) && succeeded;
    build_free(&build);
}

int main(int count, char **words) {
    Arena arena = {0};
    handle_signals();
    Invocation invocation = {.options = options_parse(&arena, count, words)};
    run_on_large_stack(invoke, &invocation);
    arena_free(&arena);
    return invocation.succeeded ? 0 : EXIT_FAULT;
}
