// A row of figures for the usual GPU of each target. A number in brackets is a source in docs/estimates.md,
// [sheet] is the vendor's data sheet or programming guide, [fit] was fitted there, and [guess] is mostly
// taken over from the nearest GPU, for want of a measurement.
#include "figures.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// A row starts from its vendor's figures and overrides some.
#pragma GCC diagnostic ignored "-Woverride-init"

// clang-format off
#define COMMON                                                                                               \
    .boost = 1, .effort = 1, .l1_lines = 1, .shared_bytes = 128, .load_bytes = 64, /* [sheet] */             \
    .launch_ns = 2300, /* [8] */                                                                             \
    .queue_ns = 275, .drift_cycles = 1000, .write_cost = 1.3, .sustained_droop = 0.13 /* [fit] */

#define NVIDIA COMMON,                                                                                       \
    .warp_cycles = 1, .float_cycles = 1, .integer_cycles = 2, .double_cycles = 64, .special_cycles = 8,      \
    .shuffle_cycles = 1, .dies = 1, .l1_is_shared = 1, .l1_bytes = 128, /* [sheet] */                        \
    .arithmetic_latency = 4, .special_latency = 28, .product_latency = 16, .warp_product_cost = 1, /* [2] */ \
    .bulk_bytes = 104, .store_bytes = 32, .bulk_issue = 48, .bulk_latency = 68, .barrier_latency = 20,       \
    .signal_latency = 44, .await_latency = 30, .cluster_latency = 180, .proxy_latency = 20, /* [6] */        \
    .shared_latency = 29, .l1_latency = 33, /* [8] */                                                        \
    .atomic_sectors = 64, .branch_latency = 10, /* [guess] */                                                \
    .block_cycles = 430 /* [fit] */

#define B200 NVIDIA,                                                                                         \
    .units = 148, .clock_mhz = 1965, .peak_tflops = 2250, .peak_gbs = 8000, .matrix_flops = 8192,            \
    .double_cycles = 2, .l1_kib = 256, .l2_mib = 63, /* [sheet] */                                           \
    .async_latency = 50, .memory_ns = 330, .memory_share = 0.9, .bulk_bytes = 128, /* [3] */                 \
    .tensor_latency = 20, .tensor_bytes = 128, .barrier_latency = 30, /* [7] */                              \
    .warp_product_cost = 4, .l2_latency = 300, .l2_gbs = 20000, /* [guess] */                                \
    .bulk_issue = 24, .bulk_latency = 40, .product_issue = 17, .droop = 0.28 /* [fit] */

#define SMALL_BLACKWELL NVIDIA,                                                                              \
    .matrix_flops = 1024, .integer_cycles = 1, .l1_kib = 128, /* [sheet] */                                  \
    .l2_latency = 350, .memory_ns = 160, .memory_share = 0.92, .droop = 0.2 /* [guess] */

#define AMD COMMON,                                                                                          \
    .warp_cycles = 4, .float_cycles = 4, .integer_cycles = 4, .double_cycles = 4, .special_cycles = 16,      \
    .shuffle_cycles = 2, .one_pipe = 1, .arithmetic_latency = 4, .special_latency = 20, .l1_kib = 32,        \
    .l1_bytes = 64, .store_bytes = 64, /* [sheet] */                                                         \
    .warp_product_cost = 1, .product_latency = 4, /* [4] */                                                  \
    .shared_latency = 60, /* [5] */                                                                          \
    .l1_latency = 118, .l2_latency = 213, /* [8] */                                                          \
    .atomic_sectors = 64, .barrier_latency = 20, .branch_latency = 16, /* [guess] */                         \
    .block_cycles = 500 /* [fit] */

static const Figures rows[] = {
    {"sm_80", "A100", NVIDIA, .error = {0.079, 0.178, 9},
     .units = 108, .clock_mhz = 1410, .peak_tflops = 312, .peak_gbs = 2039, .matrix_flops = 2048,
     .float_cycles = 2, .double_cycles = 4, .l1_kib = 192, .l2_mib = 20, // [sheet]
     .product_latency = 17, // [1]
     .l2_latency = 206, .memory_ns = 245, .l2_gbs = 5400, // [8]
     .memory_share = 0.935, .droop = 0.055}, // [fit]
    {"sm_86", "A10", NVIDIA, .error = {0.029, 0.187, 4},
     .units = 72, .clock_mhz = 1695, .peak_tflops = 125, .peak_gbs = 600, .matrix_flops = 1024,
     .l1_kib = 128, .l2_mib = 6, // [sheet]
     .l2_latency = 206, .memory_ns = 160, .l2_gbs = 2000, .droop = 0.3, // [guess]
     .memory_share = 0.99}, // [fit]
    {"sm_89", "L40S", NVIDIA, .error = {0.010, 0.296, 4},
     .units = 142, .clock_mhz = 2520, .peak_tflops = 366, .peak_gbs = 864, .matrix_flops = 1024,
     .l1_kib = 128, .l2_mib = 96, // [sheet]
     .l2_latency = 280, .memory_ns = 160, .l2_gbs = 5000, .droop = 0.3, // [guess]
     .memory_share = 0.99}, // [fit]
    {"sm_90a", "H100 SXM", NVIDIA, .error = {0.052, 0.205, 24},
     .units = 132, .clock_mhz = 1980, .peak_tflops = 989.4, .peak_gbs = 3352, .matrix_flops = 4096,
     .double_cycles = 2, .l1_kib = 256, .l2_mib = 25, // [sheet]
     .warp_product_cost = 1.5, .async_latency = 66, // [2]
     .l2_latency = 280, .memory_ns = 205, .l2_gbs = 10000, .memory_share = 0.96, // [8]
     .shadow_cost = 2, .droop = 0.2}, // [fit]
    {"sm_100a", "B200", B200, .error = {0.042, 0.154, 34}},
    {"sm_103a", "B300", B200, .special_cycles = 4, .double_cycles = 64}, // [guess]
    {"sm_120a", "RTX PRO 6000", SMALL_BLACKWELL, .error = {0.031, 0.048, 7},
     .units = 188, .clock_mhz = 2617, .peak_tflops = 503.8, .peak_gbs = 1792, .l2_mib = 128, // [sheet]
     .l2_gbs = 8000, // [guess]
     .boost = 1.15}, // [fit]
    {"sm_121a", "GB10", SMALL_BLACKWELL,
     .units = 48, .clock_mhz = 2543, .peak_tflops = 125, .peak_gbs = 273, // [guess]
     .l2_mib = 24, .l2_gbs = 2000}, // [guess]
    {"gfx90a", "MI210", AMD, .error = {0.296, 0.373, 4},
     .units = 104, .clock_mhz = 1700, .peak_tflops = 181, .peak_gbs = 1638, .matrix_flops = 1024,
     .l1_kib = 16, .dies = 1, .l2_mib = 8, // [sheet]
     .memory_ns = 330, .l2_gbs = 3400, .droop = 0.2, // [guess]
     .memory_share = 0.85}, // [fit]
    {"gfx942", "MI300X", AMD, .error = {0.116, 0.257, 6},
     .units = 304, .clock_mhz = 2100, .peak_tflops = 1307.4, .peak_gbs = 5325, .matrix_flops = 2048,
     .dies = 8, .l2_mib = 4, .l2_gbs = 34400, .last_mib = 256, // [sheet]
     .last_ns = 116, .memory_ns = 328, .last_gbs = 7900, .memory_share = 0.79, // [8]
     .droop = 0.4}, // [fit]
    {"gfx950", "MI355X", AMD, .error = {0.179, 0.229, 2},
     .units = 256, .clock_mhz = 2400, .peak_tflops = 2516.6, .peak_gbs = 8000, .matrix_flops = 4096,
     .special_cycles = 8, .dies = 8, .l2_mib = 4, .l2_gbs = 39300, .last_mib = 256, // [sheet]
     .last_ns = 116, .memory_ns = 328, .last_gbs = 9000, .memory_share = 0.79, // [guess]
     .droop = 0.23}, // [fit]
};
// clang-format on

static double *figure_named(Figures *figures, const char *name, size_t length) {
#define MATCH(field) \
    if (length == strlen(#field) && !strncmp(name, #field, length)) return &figures->field;
    EACH_FIGURE(MATCH)
#undef MATCH
    return NULL;
}

// A figure that the row has may be a divisor, so only these can be set to zero.
static bool may_be_zero(const Figures *figures, const double *figure) {
    return !*figure || figure == &figures->droop || figure == &figures->warm ||
           figure == &figures->sustained || figure == &figures->launch_ns ||
           figure == &figures->block_cycles || figure == &figures->queue_ns ||
           figure == &figures->drift_cycles;
}

const char *timing_figures(const Gpu *gpu, Figures *figures) {
    enum { LARGEST = 1 << 20, MOST_UNITS = 1024 };
    const Figures *row = rows;
    while (strcmp(row->target, gpu->name) != 0) row++;
    *figures = *row;
    for (const char *text = getenv("HEDDLE_EMU_FIGURES"); text && *(text += strspn(text, ", "));) {
        size_t length = strcspn(text, "*=,");
        double *figure = figure_named(figures, text, length);
        bool scales = text[length] == '*';
        length += scales;
        if (!figure || text[length] != '=') return text;
        char *end;
        double value = strtod(text + length + 1, &end) * (scales ? *figure : 1);
        bool counts = figure == &figures->units || figure == &figures->dies;
        double most = counts                                                              ? MOST_UNITS
                      : figure == &figures->droop                                         ? 0.7
                      : figure == &figures->sustained_droop                               ? 0.25
                      : figure == &figures->memory_share || figure == &figures->sustained ? 1
                                                                                          : LARGEST;
        bool fits = value ? value >= 1e-3 && value <= most : may_be_zero(figures, figure);
        if (end == text + length + 1 || (*end && !strchr(", ", *end)) || !fits ||
            (counts && value != floor(value)))
            return text;
        *figure = value;
        text = end;
    }
    return NULL;
}

bool emu_timing(void) {
    const char *text = getenv("HEDDLE_EMU_TIMING");
    return text && *text && strcmp(text, "0") != 0;
}

static const Gpu *timed_gpu;

void emu_time_as(const Gpu *gpu) {
    timed_gpu = gpu;
}

int emu_timed_units(void) {
    if (!emu_timing() || !timed_gpu) return 0;
    Figures figures;
    timing_figures(timed_gpu, &figures);
    return (int)figures.units;
}
