// Times one dispatch: surveys it, replays the record, and extends the result to the whole launch.
#include "estimate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// The end of a record that was cut is ragged, so the replay stops short of it.
static const double share_of_cut_record = 0.85;
// The first replay only finds the clock. It covers about so many nodes.
static const double trial_nodes = 0.6e6;
// A resource binds if it is in use for this share of the time.
static const double binding_load = 0.85;

const char *const load_names[LOAD_COUNT] = {"matrix", "issue", "float", "integer", "special",
                                            "shared", "copy",  "l2",    "memory",  "atomic"};

// The least time that each of the shared resources needs. Atomics count in cycles.
typedef struct Demand {
    double l2_seconds, memory_seconds, atomic_cycles;
} Demand;

static Demand sum_traffic(Estimate *estimate) {
    const Survey *survey = estimate->survey;
    const Figures *figures = survey->graph->figures;
    double l2_sectors = 0, last_sectors = 0, memory_sectors = 0, atomic_cycles = 0;
    for (const Traffic *it = survey->traffic; it < survey->traffic + survey->graph->flow.kernel->code.count;
         it++) {
        estimate->asked_bytes += it->bytes;
        estimate->sectors += it->sectors;
        estimate->memory_bytes += it->memory_sectors * SECTOR_BYTES;
        memory_sectors += it->memory_sectors * (it->writes ? survey->write_cost : 1);
        l2_sectors += it->l2_sectors;
        last_sectors += it->last_sectors;
        if (it->operations) atomic_cycles += it->operations / atomic_rate(figures, it);
    }
    double last_seconds = last_sectors ? last_sectors * SECTOR_BYTES / (figures->last_gbs * 1e9) : 0;
    return (Demand){fmax(l2_sectors * SECTOR_BYTES / (figures->l2_gbs * 1e9), last_seconds),
                    memory_sectors * SECTOR_BYTES / (figures->memory_share * figures->peak_gbs * 1e9),
                    atomic_cycles};
}

// The replay knows only the instructions of its own units, so the totals have the last word.
static void play(Arena *arena, Estimate *estimate, Demand demand, double most_weight, Timeline *timeline) {
    const Survey *survey = estimate->survey;
    const Figures *figures = survey->graph->figures;
    if (survey->is_cut) most_weight = fmin(most_weight, share_of_cut_record * survey->recorded_weight);
    Outcome *outcome = &estimate->outcome;
    *outcome = replay(arena, survey, estimate->clock_hz, most_weight, timeline);
    double least = fmax(fmax(demand.l2_seconds, demand.memory_seconds) * estimate->clock_hz,
                        fmax(demand.atomic_cycles, survey->matrix_cycles / (QUARTERS * figures->units)));
    estimate->cycles = fmax(outcome->cycles * survey->weight / fmax(outcome->weight, 1), fmax(least, 1));
}

// A card whose clock is locked has no droop.
static double droop_of(const Figures *figures) {
    return figures->droop ? figures->droop + figures->sustained * figures->sustained_droop : 0;
}

// Power goes with the matrix units' load and with the cube of the clock, so past some load the power limit
// lowers the clock. `paced` is the share of the time that goes by memory's own clock instead.
static void settle_clock(Estimate *estimate, Demand demand) {
    const Survey *survey = estimate->survey;
    const Figures *figures = survey->graph->figures;
    double seconds = estimate->cycles / estimate->clock_hz, cycles = estimate->cycles;
    double least_seconds = fmax(demand.memory_seconds, demand.l2_seconds);
    double paced = pow(least_seconds / seconds, 4);
    for (int i = 0; i < 8; i++) {
        double load = survey->peak_flops / (figures->matrix_flops * figures->units * estimate->cycles);
        estimate->clock_hz =
            top_clock_hz(figures) * fmin((1 - droop_of(figures)) / cbrt(fmin(fmax(load, 1e-9), 1)), 1);
        estimate->cycles = fmax(cycles * (1 - paced) + paced * seconds * estimate->clock_hz,
                                least_seconds * estimate->clock_hz);
    }
}

static void find_loads(Estimate *estimate, Demand demand) {
    const Survey *survey = estimate->survey;
    const Figures *figures = survey->graph->figures;
    const Outcome *outcome = &estimate->outcome;
    double seconds = seconds_of(estimate), cycles = seconds * estimate->clock_hz;
    double scale = survey->total_weight / fmax(outcome->weight, 1);
    for (int load = 0; load <= LOAD_COPY; load++)
        estimate->loads[load] = outcome->busy[load] * scale / (figures->units * cycles);
    estimate->loads[LOAD_MATRIX] = survey->matrix_cycles / (QUARTERS * figures->units * cycles);
    estimate->loads[LOAD_L2] = demand.l2_seconds / seconds;
    estimate->loads[LOAD_MEMORY] = demand.memory_seconds / seconds;
    estimate->loads[LOAD_ATOMIC] = demand.atomic_cycles / cycles;
    for (int load = 0; load < LOAD_COUNT; load++) estimate->loads[load] = fmin(estimate->loads[load], 1);
    estimate->bytes_in_flight =
        outcome->byte_cycles * scale / (survey->busy_units * figures->units * estimate->cycles);
}

// A wait at a barrier is mostly another warp's wait for something else, so it counts for less.
static const char *name_of_longest_wait(const Estimate *estimate) {
    static const struct {
        const char *name;
        double weight;
    } limits[REASON_COUNT] = {[REASON_DEPENDENCE] = {"dependence", 1}, [REASON_PIPE] = {"overlap", 1},
                              [REASON_MATRIX] = {"overlap", 1},        [REASON_SHARED] = {"dependence", 1},
                              [REASON_MEMORY] = {"latency", 1},        [REASON_STORES] = {"latency", 1},
                              [REASON_BARRIER] = {"barrier", 0.2},     [REASON_FENCE] = {"barrier", 1},
                              [REASON_SPILLS] = {"spills", 2}};
    double totals[REASON_COUNT] = {0};
    int longest = 0;
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        int first = 0;
        while (strcmp(limits[first].name, limits[reason].name) != 0) first++;
        for (int pc = 0; pc < estimate->survey->graph->flow.kernel->code.count; pc++)
            totals[first] += estimate->outcome.waits[pc][reason] * limits[reason].weight;
        if (totals[first] > totals[longest]) longest = first;
    }
    return limits[longest].name;
}

static const char *name_limit(const Estimate *estimate) {
    const Survey *survey = estimate->survey;
    double running = estimate->cycles / estimate->clock_hz / seconds_of(estimate);
    int highest = 0;
    for (int load = 0; load < LOAD_COUNT; load++)
        if (estimate->loads[load] > estimate->loads[highest]) highest = load;
    if (running < 0.5) return "launch";
    if (estimate->loads[highest] >= binding_load * running) return load_names[highest];
    return survey->busy_units < 0.7 ? "idle" : name_of_longest_wait(estimate);
}

static Status refuse(const char *variable, const char *part) {
    fprintf(stderr, "heddle-emu: %s is not understood from '%s' on\n", variable, part);
    return STATUS_INVALID_VALUE;
}

static Status time_survey(Arena *arena, Estimate *estimate) {
    const Survey *survey = estimate->survey;
    const Figures *figures = survey->graph->figures;
    const Kernel *kernel = survey->graph->flow.kernel;
    Demand demand = sum_traffic(estimate);
    estimate->clock_hz = top_clock_hz(figures);
    if (droop_of(figures) && survey->flops) {
        estimate->clock_hz *= 1 - droop_of(figures) / 2;
        double trial_weight =
            trial_nodes * figures->effort * survey->total_weight / survey->nodes * survey->groups;
        play(arena, estimate, demand, trial_weight, NULL);
        settle_clock(estimate, demand);
    }
    const char *path = getenv("HEDDLE_EMU_TRACE");
    Timeline *timeline = path && *path ? open_timeline(arena, path, kernel, estimate->clock_hz) : NULL;
    if (path && *path && !timeline) return STATUS_INVALID_VALUE;
    play(arena, estimate, demand, INFINITY, timeline);
    if (timeline && !close_timeline(timeline)) return STATUS_INVALID_VALUE;
    if (estimate->outcome.is_stuck) {
        fprintf(stderr,
                "heddle-emu: cannot time '%s': its warps wait for each other in a way that the clock does "
                "not model\n",
                kernel->name);
        return STATUS_LIMIT;
    }
    settle_clock(estimate, demand);
    estimate->matrix_floor_seconds = survey->peak_flops / (figures->peak_tflops * 1e12);
    estimate->memory_floor_seconds = survey->is_warm ? 0 : survey->unique_bytes / (figures->peak_gbs * 1e9);
    estimate->cycles =
        fmax(estimate->cycles,
             fmax(estimate->matrix_floor_seconds, estimate->memory_floor_seconds) * estimate->clock_hz);
    find_loads(estimate, demand);
    estimate->limit = name_limit(estimate);
    return STATUS_OK;
}

Status emu_estimate(const Kernel *kernel, const LaunchShape *shape, const void *params) {
    Figures figures;
    Assembly assembly;
    const char *wrong = timing_figures(kernel->gpu, &figures), *path = getenv("HEDDLE_EMU_STATS");
    if (wrong) return refuse("HEDDLE_EMU_FIGURES", wrong);
    if ((wrong = timing_assembly(kernel, &assembly))) return refuse("HEDDLE_EMU_REGISTERS", wrong);
    const char *mode = getenv("HEDDLE_EMU_TIMING");
    if (!mode || (strcmp(mode, "1") != 0 && strcmp(mode, "whole") != 0))
        return refuse("HEDDLE_EMU_TIMING", mode ? mode : "");
    Arena arena = {0};
    KernelGraph graph = build_graph(&arena, kernel, &figures, assembly);
    Survey survey = {.graph = &graph};
    Status status = survey_launch(&arena, &survey, shape, params, !strcmp(mode, "whole"));
    Estimate estimate = {.survey = &survey, .registers = emu_registers(kernel, survey.block_threads)};
    if (!status) status = time_survey(&arena, &estimate);
    if (!status && path && *path) append_estimate(&arena, &estimate, path);
    arena_free(&arena);
    return status;
}
