// `heddle check`: compares the compiled kernel with the reference interpreter.
//
// An element's error is |got - wanted| / (|wanted| + the root mean square of its tensor), so that neither an
// element near 0 nor one wrong edge is misjudged. Integers must be equal.
#include "device.h"

#include "heddle/data.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// A few units in the last place of a narrow type, since a free rounding before it may tip it the other way.
// For f32 and f64, what long sums in another order and the approximate functions may cost.
static const double tolerances[ELEMENT_COUNT] = {
    [F64] = 1e-9,  [F32] = 1e-4,  [TF32] = 4e-3,      [F16] = 4e-3,       [BF16] = 2e-2,
    [E4M3] = 0.13, [E5M2] = 0.26, [E4M3_FNUZ] = 0.13, [E5M2_FNUZ] = 0.26,
};

// That of the narrowest type that the kernel rounds to.
static double tolerance_of(const Kernel *kernel) {
    double tolerance = 0;
    EACH_OP_DEEP(op, kernel->body) {
        if (op->code == OP_DOT && element_bytes(operand(op, 0)->type.element) == 1 &&
            result(op, 0)->type.element == F32)
            tolerance = fmax(tolerance, tolerances[F16]); // It may keep only 13 bits.
        bool rounds = (op_is(op, ELEMENTWISE) && op->code != OP_SELECT && op->code != OP_BITCAST) ||
                      op->code == OP_DOT || op->code == OP_ATOMIC;
        if (rounds) tolerance = fmax(tolerance, tolerances[result(op, 0)->type.element]);
    }
    return tolerance;
}

static double tolerance_for(const Param *param, double of_floats) {
    return element_is_float(param->element) ? of_floats : 0;
}

typedef struct {
    double largest;
    int64_t wrong, worst; // how many are beyond the tolerance, and where the largest error is
} Errors;

static double number_at(const HostTensor *tensor, Element element, int64_t i) {
    return bits_to_double(element, element_at(tensor->data, element, i));
}

static double root_mean_square(const HostTensor *tensor, Element element) {
    long double sum = 0;
    for (int64_t i = 0; i < tensor->count; i++) {
        long double x = number_at(tensor, element, i);
        if (isfinite(x)) sum += x * x;
    }
    return (double)sqrtl(sum / (long double)max_of(tensor->count, 1));
}

static Errors compare(const HostTensor *got, const HostTensor *wanted, Element element, double tolerance) {
    Errors errors = {0};
    double typical = root_mean_square(wanted, element);
    for (int64_t i = 0; i < got->count; i++) {
        double x = number_at(got, element, i), y = number_at(wanted, element, i);
        if (element_at(got->data, element, i) == element_at(wanted->data, element, i)) continue;
        if (element_is_float(element) && (x == y || (isnan(x) && isnan(y)))) continue;
        double error = element_is_float(element) ? fabs(x - y) / (fabs(y) + typical) : fmax(fabs(x - y), 1);
        if (isnan(error)) error = INFINITY;
        errors.wrong += error > tolerance;
        if (error > errors.largest) errors = (Errors){error, errors.wrong, i};
    }
    return errors;
}

static void report_mismatch(Context *cx, const Param *param, const HostTensor *got, const HostTensor *wanted,
                            Errors errors, int seed) {
    int64_t position[MAX_RANK], rest = errors.worst;
    for (int d = param->rank - 1; d >= 0; rest /= got->shape[d--]) position[d] = rest % got->shape[d];
    Text where = {.arena = &cx->arena};
    array_print_shape(&where, param->rank, position);
    diag_error(cx, param->loc,
               "mismatch under seed %d: %" PRId64 " of the %" PRId64
               " elements of %s are wrong; at %s it holds %.9g, and the reference %.9g",
               seed, errors.wrong, got->count, param->name, where.data,
               number_at(got, param->element, errors.worst), number_at(wanted, param->element, errors.worst));
}

// Names what may make a sound kernel fail.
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
            element_is_integer(param->element) && element_bytes(param->element) > 1)
            diag_note(cx, param->loc, "%s was random; if not every value suits it, give it as %s=FILE.npy",
                      param->name, param->name);
    }
}

static int first_seed(void) {
    const char *given = getenv("HEDDLE_EMU_SEED");
    return given ? (int)(strtol(given, NULL, 0) & (INT32_MAX >> 1)) : 0; // with room to count on from it
}

// Reports each written tensor that is wrong, and raises its entry of `largest` to its error.
static void compare_outputs(Context *cx, const Inputs *got, const Inputs *wanted, double tolerance, int seed,
                            double *largest) {
    for (int i = 0; i < got->count; i++) {
        const Param *param = &got->params[i];
        if (!is_written(param)) continue;
        Errors errors =
            compare(&got->tensors[i], &wanted->tensors[i], param->element, tolerance_for(param, tolerance));
        largest[i] = fmax(largest[i], errors.largest);
        if (errors.wrong) report_mismatch(cx, param, &got->tensors[i], &wanted->tensors[i], errors, seed);
    }
}

static bool check_job(Build *build, const Device *device, Job *job, const Inputs *inputs) {
    Context *cx = &build->cx;
    const Options *options = build->options;
    Kernel *kernel = build_unit(build, 0, 0)->kernel;
    Inputs wanted = inputs_copy(&cx->arena, inputs);
    if (!run_reference(build, kernel, &wanted)) return false;

    double tolerance = options->tolerance ? options->tolerance : tolerance_of(kernel);
    double *largest = NEW_ARRAY(&cx->arena, double, inputs->count);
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
        compare_outputs(cx, &got, &wanted, tolerance, seed, largest);
    }
    bool matches = !diag_count(cx, DIAG_ERROR);
    printf("%s on %s (%s), %d seed%s: %s the reference\n", job_entry(job), device->name, device->target->name,
           runs, runs == 1 ? "" : "s", matches ? "matches" : "does not match");
    for (int i = 0; i < inputs->count; i++) {
        const Param *param = &inputs->params[i];
        if (is_written(param))
            printf("  %s: largest error %.2g, tolerance %.2g\n", param->name, largest[i],
                   tolerance_for(param, tolerance));
    }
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

// A driver is one GPU for the life of a process, so each target gets a process.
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
