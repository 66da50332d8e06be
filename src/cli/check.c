// `heddle check`: compares the compiled kernel with the reference interpreter.
#include "answer.h"
#include "device.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// Adds notes on what may make a correct kernel fail the check.
static void add_hints(Context *cx, Kernel *kernel, const Inputs *inputs) {
    ir_find_uses(kernel, kernel->body);
    EACH_OP_DEEP(op, kernel->body) {
        if (op->code != OP_ATOMIC || !result(op, 0)->uses.count) continue;
        diag_note(cx, op->loc,
                  "what this atomic returns depends on the order of the iterations, which is free");
        break;
    }
    for (int i = 0; i < inputs->count; i++) {
        const Param *param = &inputs->params[i];
        if (param->kind == PARAM_TENSOR && param->access != ACCESS_OUT && !inputs->tensors[i].given &&
            element_is_integer(param->element) && element_bits(param->element) > 8)
            diag_note(cx, param->loc, "%s was random; if not every value suits it, give it as %s=FILE.npy",
                      param->name, param->name);
    }
}

static int first_seed(void) {
    const char *given = getenv("HEDDLE_EMU_SEED");
    // The mask leaves room to count up from the seed.
    return given ? (int)(strtol(given, NULL, 0) & (INT32_MAX >> 1)) : 0;
}

static bool check_job(Build *build, const Device *device, Job *job, const Inputs *inputs) {
    Context *cx = &build->cx;
    const Options *options = build->options;
    Kernel *kernel = build_unit(build, 0, 0)->kernel;
    Answer *answer = answer_create(build, inputs);
    if (!answer) return false;

    int runs = 0;
    for (int seed = first_seed(); runs < options->seeds && !diag_count(cx, DIAG_ERROR); runs++, seed++) {
        setenv("HEDDLE_EMU_SEED", arena_printf(&cx->arena, "%d", seed), true);
        arena_free(&cx->scratch);
        Inputs got = inputs_copy(&cx->scratch, inputs);
        if (!job_run(job, &got)) {
            if (device->is_emulator) diag_note(cx, (Loc){0}, "HEDDLE_EMU_SEED=%d repeats this run", seed);
            add_hints(cx, kernel, inputs);
            return false;
        }
        answer_matches(answer, &got, arena_printf(&cx->arena, " under seed %d", seed));
    }
    bool matches = !diag_count(cx, DIAG_ERROR);
    printf("%s on %s (%s), %d seed%s: %s the reference\n", job_entry(job), device->name, device->target->name,
           runs, runs == 1 ? "" : "s", matches ? "matches" : "does not match");
    answer_print(answer);
    fflush(stdout);
    if (!matches) add_hints(cx, kernel, inputs);
    return matches;
}

static bool check_target(Build *build) {
    Device device;
    Inputs inputs;
    if (!device_open(build, build->options->on, &device)) return false;
    Job *job = job_create(build, &device, true, &inputs);
    bool matches = job && check_job(build, &device, job, &inputs);
    job_free(job);
    return matches;
}

// A process can use only one GPU model, so each target is checked in a child process.
static bool check_in_child(Build *build, const Target *target) {
    pid_t child = fork();
    if (!child) {
        build_narrow(build, target);
        _exit(build_exit_status(build, check_target(build)));
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        diag_error(&build->cx, (Loc){0}, "cannot start a process for %s: %s", target->name, strerror(errno));
    else if (WIFSIGNALED(status))
        diag_error(&build->cx, (Loc){0}, "the check of %s was stopped: %s", target->name,
                   strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) > EXIT_FAULT)
        _exit(WEXITSTATUS(status));
    return build_report(build) && !status; // The next child must not inherit these errors.
}

bool check_command(Build *build) {
    if (build->options->on == ON_REFERENCE)
        usage_error("check compares the reference with --on=emu or --on=gpu");
    if (build->options->targets.count == 1) return check_target(build);
    bool all_match = true;
    VEC_EACH(target, &build->options->targets) all_match &= check_in_child(build, *target);
    return all_match;
}
