// Prints an estimate for people.
#include "estimate.h"

#include <math.h>
#include <string.h>

enum { BAR_COLUMNS = 30 };
static const double least_wait_shown = 0.01;

static const char *duration(Arena *arena, double seconds) {
    if (seconds < 1e-3) return arena_printf(arena, "%.1f us", 1e6 * seconds);
    return seconds < 1 ? arena_printf(arena, "%.2f ms", 1e3 * seconds)
                       : arena_printf(arena, "%.2f s", seconds);
}

static double percent_of_floor(const json_t *estimate) {
    return 100 * number_in(estimate, "floor_seconds") / number_in(estimate, "seconds");
}

static const char *known_error(Arena *arena, const json_t *estimate) {
    const json_t *error = json_object_get(estimate, "error");
    if (!json_is_object(error)) return "Nothing has tested the model of this GPU, so its error is unknown.";
    return arena_printf(
        arena,
        "On %.0f published timings held back from its fit, the model's median error is %.0f%%, and "
        "nine in ten are within %.0f%%.",
        number_in(error, "rows"), 100 * number_in(error, "median"), 100 * number_in(error, "p90"));
}

static void print_caveats(Arena *arena, const json_t *estimate) {
    printf("\n%s\n", known_error(arena, estimate));
    if (json_is_false(json_object_get(estimate, "assembled")))
        puts("There is no ptxas, so the registers are a guess and spills go unseen.");
    size_t i;
    const json_t *name;
    json_array_foreach(json_object_get(estimate, "made_up"), i, name) {
        printf("The time depends on the values of %s, which were made up; give them as %s=FILE.npy.\n",
               json_string_value(name), json_string_value(name));
    }
}

static const char *explained(Arena *arena, const char *limit) {
    static const char *const meanings[][2] = {
        {"matrix", "the matrix units"},
        {"issue", "the slots in which instructions issue"},
        {"float", "the floating-point units"},
        {"integer", "the integer units"},
        {"special", "the special-function units"},
        {"shared", "the bandwidth of shared memory"},
        {"copy", "the copy engine"},
        {"l2", "the bandwidth of L2"},
        {"memory", "the bandwidth of device memory"},
        {"atomic", "the rate of atomics"},
        {"launch", "the launch costs more than the work"},
        {"idle", "much of the GPU has no block to run"},
        {"latency", "too few bytes are in flight to hide the latency of memory"},
        {"overlap", "units wait for each other's work, and do not run at once"},
        {"dependence", "instructions wait for the results of earlier ones"},
        {"barrier", "warps wait for each other"},
        {"spills", "registers go to memory and back"},
    };
    for (int i = 0; i < COUNT_OF(meanings); i++)
        if (strcmp(meanings[i][0], limit) == 0) return arena_printf(arena, "%s: %s", limit, meanings[i][1]);
    return limit;
}

static void print_launch(const json_t *estimate) {
    const char *unit = strncmp(text_in(estimate, "target"), "gfx", 3) == 0 ? "CU" : "SM";
    printf("  launch    %.0f blocks of %.0f threads; each %s has room for %.0f, and %.0f%% of %.0f %ss are "
           "busy\n",
           number_in(estimate, "blocks"), number_in(estimate, "threads"), unit,
           number_in(estimate, "resident_blocks"), 100 * number_in(estimate, "busy_units"),
           number_in(estimate, "units"), unit);
    printf("  thread    %.0f registers", number_in(estimate, "registers"));
    if (number_in(estimate, "spill_bytes"))
        printf(", and %.0f bytes of spills", number_in(estimate, "spill_bytes"));
    printf("\n  in flight %.1f KiB from memory for each busy %s\n",
           number_in(estimate, "bytes_in_flight") / 1024, unit);
}

static void print_loads(const json_t *estimate) {
    static const char full_bar[BAR_COLUMNS + 1] = "##############################";
    printf("\nEstimated load of each unit, over the whole GPU and the whole time:\n");
    const char *unit;
    const json_t *load;
    json_object_foreach(json_object_get(estimate, "loads"), unit, load) {
        int columns = (int)lround(json_number_value(load) * BAR_COLUMNS);
        printf("  %-10s %3.0f%%%s%.*s\n", unit, 100 * json_number_value(load), columns ? " " : "", columns,
               full_bar);
    }
}

static void print_waits(const json_t *estimate) {
    size_t i;
    const json_t *wait;
    json_array_foreach(json_object_get(estimate, "waits"), i, wait) {
        if (number_in(wait, "share") < least_wait_shown) break;
        if (!i) printf("\nEstimated waits, as shares of all warps' time:\n");
        printf("  %3.0f%%  %-10s  ", 100 * number_in(wait, "share"), text_in(wait, "reason"));
        if (*text_in(wait, "origin"))
            printf("%s: %s\n", text_in(wait, "origin"), text_in(wait, "source"));
        else
            printf("%.60s\n", text_in(wait, "instruction"));
    }
}

void print_estimate(Arena *arena, const json_t *estimate) {
    double seconds = number_in(estimate, "seconds"), flops = number_in(estimate, "flops");
    printf("%s on %s (%s), with cold caches: an estimate, not a timing\n", text_in(estimate, "entry"),
           text_in(estimate, "gpu"), text_in(estimate, "target"));
    printf("  time      %s, at ", duration(arena, seconds));
    if (flops) printf("%.1f TFLOP/s and ", flops / seconds / 1e12);
    printf("%.0f GB/s\n", number_in(estimate, "bytes") / seconds / 1e9);
    printf("  floor     %s, which is %.0f%% of the time\n",
           duration(arena, number_in(estimate, "floor_seconds")), percent_of_floor(estimate));
    printf("  bound by  %s\n", explained(arena, text_in(estimate, "limit")));
    print_launch(estimate);
    print_loads(estimate);
    print_waits(estimate);
    print_caveats(arena, estimate);
}

void print_sweep(Arena *arena, const Variants *variants, json_t *const *estimates, int fastest) {
    printf("%s (%s), with cold caches: estimates, not timings\n", text_in(estimates[fastest], "gpu"),
           text_in(estimates[fastest], "target"));
    printf("%12s %6s  %-10s %9s %7s\n", "time", "floor", "bound by", "registers", "spills");
    for (int i = 0; i < variants->count; i++) {
        const json_t *estimate = estimates[i];
        if (estimate)
            printf("%12s %5.0f%%  %-10s %9.0f %7.0f  %s", duration(arena, number_in(estimate, "seconds")),
                   percent_of_floor(estimate), text_in(estimate, "limit"), number_in(estimate, "registers"),
                   number_in(estimate, "spill_bytes"), text_in(estimate, "entry"));
        else
            printf("%12s %37s", "failed", "");
        puts(variants->items[i].label);
    }
    printf("fastest by estimate:%s\n", variants->items[fastest].label);
    print_caveats(arena, estimates[fastest]);
}
