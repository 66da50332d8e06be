// `heddle bench`: times a kernel on a GPU, for each combination of the swept constants.
#include "device.h"

#include <stdlib.h>
#include <string.h>

enum { WARM_UP_LAUNCHES = 10, TIMED_LAUNCHES = 51 };

static int compare_floats(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

// The options with the chosen value of each sweep, in place of any -D of that name.
static Options combination(Arena *arena, const Options *base, const int *choices, Text *label) {
    Options options = *base;
    options.front.defines = (__typeof__(options.front.defines)){0};
    VEC_EACH(define, &base->front.defines) {
        bool swept = false;
        VEC_EACH(sweep, &base->sweeps) swept |= strcmp(sweep->name, define->name) == 0;
        if (!swept) VEC_PUSH(arena, &options.front.defines, *define);
    }
    VEC_EACH(sweep, &base->sweeps) {
        const char *value = sweep->values.items[*choices++];
        VEC_PUSH(arena, &options.front.defines, {sweep->name, value});
        text_printf(label, " -D%s=%s", sweep->name, value);
    }
    return options;
}

static bool next_combination(const Options *options, int *choices) {
    for (int i = options->sweeps.count - 1; i >= 0; choices[i--] = 0)
        if (++choices[i] < options->sweeps.items[i].values.count) return true;
    return false;
}

// Prints one row of the table. Returns the median in microseconds, or -1 after reporting errors.
static double time_combination(const Options *options, const Device *device, const char *label) {
    Build build = {.options = options};
    Inputs inputs;
    float all[WARM_UP_LAUNCHES + TIMED_LAUNCHES], *timed = all + WARM_UP_LAUNCHES;
    Job *job = job_create(&build, device, true, &inputs);
    double median = -1;
    if (job && job_run(job, &inputs) && job_time(job, COUNT_OF(all), all)) {
        qsort(timed, TIMED_LAUNCHES, sizeof *timed, compare_floats);
        median = 1e3 * timed[TIMED_LAUNCHES / 2];
        printf("%12.2f %12.2f %12.2f  %s%s\n", median, 1e3 * timed[0], 1e3 * timed[TIMED_LAUNCHES - 1],
               job_entry(job), label);
    } else {
        printf("%12s %12s %12s %s\n", "failed", "", "", label);
    }
    fflush(stdout);
    job_free(job);
    build_report(&build);
    build_free(&build);
    return median;
}

bool bench_command(Build *build) {
    Arena *arena = &build->cx.arena;
    Device device;
    bool opened = device_open(build, ON_GPU, &device);
    if (opened && device.is_emulator)
        diag_error(&build->cx, (Loc){0}, "the driver is the emulator, whose time says nothing of a GPU's");
    if (!opened || device.is_emulator) {
        diag_note(&build->cx, (Loc){0}, "bench needs a GPU; check and explain work without one");
        return false;
    }
    printf("%s (%s): microseconds over %d launches, with cold caches\n", device.name, device.target->name,
           TIMED_LAUNCHES);
    printf("%12s %12s %12s\n", "median", "least", "most");
    int *choices = NEW_ARRAY(arena, int, build->options->sweeps.count);
    const char *fastest = NULL;
    double least = 0;
    do {
        Text label = {.arena = arena};
        Options options = combination(arena, build->options, choices, &label);
        double median = time_combination(&options, &device, text_string(&label));
        if (median < 0 || (fastest && median >= least)) continue;
        fastest = text_string(&label);
        least = median;
    } while (next_combination(build->options, choices));
    if (fastest && *fastest) printf("fastest:%s\n", fastest);
    return fastest;
}
