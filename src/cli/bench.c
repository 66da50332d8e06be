// `heddle bench`: times a kernel on a GPU. A sweep gives each combination of constants a process of its own,
// so that a fault or a hang costs only that one, and checks each one's answer before it times it.
#include "answer.h"
#include "child.h"
#include "device.h"
#include "sweep.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WARM_UP_LAUNCHES = 10, TIMED_LAUNCHES = 51, SWEEP_TIME_LIMIT_SECONDS = 10, REFERENCE_SECONDS = 5 };

// What an answer is compared with. The static schedule stands in at sizes that the reference is too slow for.
typedef enum { JUDGE_NONE, JUDGE_REFERENCE, JUDGE_STATIC_SCHEDULE } Judge;

typedef struct {
    float median, least, most; // microseconds
    char entry[256];
    bool wrong;
} Timing;

// ---- Checking

// The reference's bounds are not available here, so this tolerance is wide enough for any order of summing.
// It still catches a tile that is stale, misplaced or missing.
static double coarse_tolerance(const Options *options, Element element) {
    if (!element_is_float(element)) return 0;
    return options->tolerance ? options->tolerance : element_bits(element) == 8 ? 0.26 : 0.03;
}

static int64_t count_differences(const HostTensor *got, const HostTensor *wanted, Element element,
                                 double tolerance) {
    double squares = 0;
    for (int64_t i = 0; i < wanted->count; i++) {
        double y = bits_to_double(element, element_at(wanted->data, element, i));
        if (isfinite(y)) squares += y * y;
    }
    double typical = sqrt(squares / (double)max_of(wanted->count, 1));
    int64_t differences = 0;
    for (int64_t i = 0; i < wanted->count; i++) {
        uint64_t got_bits = element_at(got->data, element, i), bits = element_at(wanted->data, element, i);
        if (got_bits == bits) continue;
        double x = bits_to_double(element, got_bits), y = bits_to_double(element, bits);
        bool near = tolerance && isfinite(y) && fabs(x - y) <= tolerance * (fabs(y) + typical);
        differences += !near && !(isnan(x) && isnan(y));
    }
    return differences;
}

static bool agrees_with_static_schedule(Build *build, const Device *device, const Inputs *got, bool *wrong) {
    Options options = *build->options;
    options.pipeline.placement.schedule = SCHEDULE_STATIC;
    options.style = (DiagStyle){.colour = options.style.colour};
    Build plain = {.options = &options};
    Inputs wanted;
    Job *job = job_create(&plain, device, true, &wanted);
    bool ran = job && job_run(job, &wanted);
    for (int i = 0; ran && i < got->count; i++) {
        const Param *param = &got->params[i];
        if (!is_written(param)) continue;
        int64_t count = count_differences(&got->tensors[i], &wanted.tensors[i], param->element,
                                          coarse_tolerance(&options, param->element));
        if (!count) continue;
        diag_error(&build->cx, param->loc,
                   "mismatch: %" PRId64 " of the %" PRId64
                   " elements of %s differ from those that the static schedule gives",
                   count, got->tensors[i].count, param->name);
        *wrong = true;
    }
    job_free(job);
    if (!ran) diag_note(&plain.cx, (Loc){0}, "that was under --schedule=static, which checks the answer");
    build_report(&plain);
    build_free(&plain);
    return ran && !*wrong;
}

static bool run_and_check(Build *build, const Device *device, Job *job, const Inputs *inputs, Judge judge,
                          bool *wrong) {
    if (judge != JUDGE_REFERENCE)
        return job_run(job, inputs) &&
               (judge == JUDGE_NONE || agrees_with_static_schedule(build, device, inputs, wrong));
    alarm(REFERENCE_SECONDS);
    Answer *answer = answer_create(build, inputs);
    alarm(0);
    Inputs got = inputs_copy(&build->cx.arena, inputs);
    if (!answer || !job_run(job, &got)) return false;
    *wrong = !answer_matches(answer, &got, "");
    return !*wrong;
}

// ---- Timing

static int compare_floats(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static bool time_variant(Build *build, const void *judge, void *answer) {
    Timing *timing = answer;
    Device device;
    Inputs inputs;
    float all[WARM_UP_LAUNCHES + TIMED_LAUNCHES], *timed = all + WARM_UP_LAUNCHES;
    Job *job = device_open(build, ON_GPU, &device) ? job_create(build, &device, true, &inputs) : NULL;
    if (!job || !run_and_check(build, &device, job, &inputs, *(const Judge *)judge, &timing->wrong) ||
        !job_time(job, COUNT_OF(all), all))
        return false;
    qsort(timed, TIMED_LAUNCHES, sizeof *timed, compare_floats);
    *timing = (Timing){1e3F * timed[TIMED_LAUNCHES / 2], 1e3F * timed[0], 1e3F * timed[TIMED_LAUNCHES - 1],
                       "", false};
    snprintf(timing->entry, sizeof timing->entry, "%s", job_entry(job));
    return true;
}

// Prints one row of the table. Returns the median in microseconds, or -1 after reporting errors.
static double print_row(const Variant *variant, Judge *judge) {
    Timing timing;
    Child child = child_start(&variant->options, time_variant, judge, sizeof timing);
    ChildEnd end = child_finish(&child, &timing);
    if (end == CHILD_OUT_OF_TIME) {
        *judge = JUDGE_STATIC_SCHEDULE;
        fprintf(stderr,
                "heddle: note: the reference is too slow at these sizes, so answers are compared with "
                "those of --schedule=static\n");
        return print_row(variant, judge);
    }
    if (end == CHILD_SUCCEEDED)
        printf("%12.2f %12.2f %12.2f  %s%s\n", timing.median, timing.least, timing.most, timing.entry,
               variant->label);
    else
        printf("%12s %12s %12s %s\n", timing.wrong ? "wrong" : "failed", "", "", variant->label);
    fflush(stdout);
    return end == CHILD_SUCCEEDED ? timing.median : -1;
}

static bool find_gpu(Build *build, const void *unused, void *answer) {
    (void)unused;
    Device *device = answer;
    bool opened = device_open(build, ON_GPU, device);
    if (opened && !device->is_emulator) return true;
    if (opened)
        diag_error(&build->cx, (Loc){0}, "the driver is the emulator, whose time says nothing of a GPU's");
    diag_note(&build->cx, (Loc){0}, "bench needs a GPU; estimate, check and explain work without one");
    return false;
}

bool bench_command(Build *build) {
    Device device;
    Child probe = child_start(build->options, find_gpu, NULL, sizeof device);
    if (child_finish(&probe, &device) != CHILD_SUCCEEDED) return false;
    printf("%s (%s): microseconds over %d launches, with cold caches\n", device.name, device.target->name,
           TIMED_LAUNCHES);
    printf("%12s %12s %12s\n", "median", "least", "most");

    Options options = *build->options;
    if (options.sweeps.count && !options.time_limit_seconds)
        options.time_limit_seconds = SWEEP_TIME_LIMIT_SECONDS;
    Judge judge = options.sweeps.count && !options.unchecked ? JUDGE_REFERENCE : JUDGE_NONE;
    Variants variants = sweep_variants(&build->cx.arena, &options);
    const char *fastest = NULL;
    double least = 0;
    VEC_EACH(variant, &variants) {
        double median = print_row(variant, &judge);
        if (median < 0 || (fastest && median >= least)) continue;
        fastest = variant->label;
        least = median;
    }
    if (fastest && *fastest) printf("fastest:%s\n", fastest);
    exit_if_a_child_crashed();
    return fastest;
}
