// Runs a launch: reads its settings, interleaves its warps and background events by the seed, and notices
// when nothing can move any more.
#include "machine.h"

#include "../timing/timing.h"

#include <stdlib.h>
#include <string.h>

// With all warps asleep, those that may time out are woken this often before it counts as deadlock.
enum { PATIENCE = 100000 };
enum { REPORT_ROUNDS = 64 };

// SplitMix64, scaled to the bound.
uint32_t emu_random(Launch *launch, uint32_t bound) {
    uint64_t bits = launch->random += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return (uint32_t)((bits >> 32) * bound >> 32);
}

void emu_sleep(Warp *warp, const uint64_t *watch, const char *waits_for, bool may_time_out) {
    warp->watch = watch;
    warp->watched = *watch;
    warp->waits_for = waits_for;
    warp->may_time_out = may_time_out;
    warp->yields = true;
}

void emu_poll(Warp *warp, uint64_t address) {
    uint64_t key = address * 0x9E3779B97F4A7C15 + (uintptr_t)warp->inst;
    for (int i = 0; i < RECENT_POLLS; i++) {
        if (warp->polls[i] != key) continue;
        warp->paths[warp->path].gave_way = !warp->launch->gpu->lockstep;
        emu_sleep(warp, &warp->launch->progress, "memory that it spins on to change", true);
        return;
    }
    warp->last_poll = (warp->last_poll + 1) % RECENT_POLLS;
    warp->polls[warp->last_poll] = key;
}

// ---- Events

Event *emu_later(Warp *warp, const void *chain, void (*happen)(Launch *, Event *)) {
    Launch *launch = warp->launch;
    Event *event = launch->free_events ? launch->free_events : NEW(&launch->arena, Event);
    launch->free_events = event->next;
    uint64_t round = launch->round + 1 + emu_random(launch, 2U << emu_random(launch, 5));
    Event **end = &launch->events;
    for (; *end; end = &(*end)->next)
        if ((*end)->chain == chain && (*end)->round > round) round = (*end)->round;
    *event = (Event){.happen = happen,
                     .chain = chain,
                     .round = round,
                     .warp = warp,
                     .inst = warp->inst,
                     .moves = {.items = event->moves.items, .capacity = event->moves.capacity}};
    return *end = event;
}

void emu_run_events(Launch *launch, const Cluster *finished) {
    for (Event **link = &launch->events; *link;) {
        Event *event = *link;
        if (finished ? event->warp->block->cluster != finished : event->round > launch->round) {
            link = &event->next;
            continue;
        }
        const Inst *running = event->warp->inst;
        *link = event->next;
        event->warp->inst = event->inst;
        event->happen(launch, event);
        event->warp->inst = running;
        event->next = launch->free_events;
        launch->free_events = event;
        launch->progress++;
    }
}

// ---- The main loop

static bool is_awake(Warp *warp) {
    if (warp->watch && *warp->watch != warp->watched) warp->watch = NULL;
    return warp->live && !warp->watch;
}

// Gives each waking warp a chance of a turn. Slothful ones seldom take it, so warps drift far apart.
static bool run_round(Launch *launch) {
    bool any_awake = false;
    int count = launch->warps.count, at = (int)emu_random(launch, (uint32_t)count);
    for (int i = 0; i < count; i++, at = at + 1 < count ? at + 1 : 0) {
        Warp *warp = launch->warps.items[at];
        if (at == launch->starved || !is_awake(warp)) continue;
        any_awake = true;
        if (emu_random(launch, 1U << warp->sloth)) continue;
        if (!emu_random(launch, 16)) warp->sloth = (int)emu_random(launch, SLOTH_LEVELS);
        emu_run_warp(warp, 1 + (int)emu_random(launch, 8U << emu_random(launch, 8)));
    }
    return any_awake;
}

// The starved warp takes one step, and only when nothing else can. So whatever need not follow one of its
// accesses comes first.
static bool step_starved(Launch *launch) {
    bool exists = launch->starved >= 0 && launch->starved < launch->warps.count;
    if (!exists || !is_awake(launch->warps.items[launch->starved])) return false;
    emu_run_warp(launch->warps.items[launch->starved], 1);
    return true;
}

static bool replace_finished_clusters(Launch *launch) {
    bool any_live = false;
    for (Cluster *cluster = launch->clusters; cluster < launch->clusters + launch->cluster_count; cluster++) {
        if (!cluster->live_blocks) emu_run_events(launch, cluster);
        if (!cluster->live_blocks && launch->next_cluster < launch->total_clusters)
            emu_start_cluster(cluster);
        any_live |= cluster->live_blocks > 0;
    }
    return any_live;
}

static int time_out_sleepers(Launch *launch) {
    int woken = 0;
    VEC_EACH(it, &launch->warps) {
        Warp *warp = *it;
        if (!warp->live || !warp->may_time_out) continue;
        warp->watch = NULL;
        warp->sloth = 0;
        woken++;
    }
    return woken;
}

static struct {
    ProgressReport report;
    void *state;
} listener;

void heddle_emu_progress(ProgressReport report, void *state) {
    emu_lock();
    listener.report = report;
    listener.state = state;
    emu_unlock();
}

static void report_progress(const Launch *launch) {
    listener.report(listener.state, (int64_t)launch->finished_blocks,
                    (int64_t)launch->total_clusters * launch->cluster_blocks);
}

static void run_to_end(Launch *launch) {
    uint64_t last_progress = 0;
    for (int futile = 0; replace_finished_clusters(launch); launch->round++) {
        if (listener.report && launch->round % REPORT_ROUNDS == 0) report_progress(launch);
        bool pending = launch->events != NULL;
        emu_run_events(launch, NULL);
        if (run_round(launch) || pending || step_starved(launch)) continue;
        if (launch->progress != last_progress) futile = 0;
        last_progress = launch->progress;
        int woken = futile < PATIENCE ? time_out_sleepers(launch) : 0;
        if (!woken) emu_deadlock(launch);
        futile += woken;
    }
}

// ---- Settings

static unsigned binding_rules(const char *waived) {
    static const char *const names[] = {"own-fence",      "every-fence",   "own-wait", "own-release",
                                        "invalidate",     "tensor-fences", "operands", "aligned",
                                        "hashed-formats", "chain"};
    if (!*waived && !emu_is_strict()) return 0;
    unsigned rules = 0;
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!strstr(waived, names[i])) rules |= 1U << i;
    return rules;
}

static void run_until_fault(Launch *launch) {
    if (setjmp(launch->abort)) return;
    emu_build_clusters(launch);
    run_to_end(launch);
}

Status emu_run(const Kernel *kernel, const LaunchShape *shape, const void *params) {
    if (emu_timing()) return emu_estimate(kernel, shape, params);
    const char *stats_path = emu_setting("HEDDLE_EMU_STATS"), *checks = emu_setting("HEDDLE_EMU_CHECKS");
    const char *starved = emu_setting("HEDDLE_EMU_STARVE");
    Launch launch = {.kernel = kernel,
                     .gpu = kernel->gpu,
                     .shape = *shape,
                     .checks = strcmp(checks, "off") != 0,
                     .rules = binding_rules(emu_setting("HEDDLE_EMU_WAIVE")),
                     .counts = *stats_path != '\0',
                     .starved = *starved ? strtol(starved, NULL, 10) : -1,
                     .random = strtoull(emu_setting("HEDDLE_EMU_SEED"), NULL, 0)};
    launch.params = (Region){.space = SPACE_PARAM,
                             .bytes = (uint64_t)kernel->param_bytes,
                             .read_only = true,
                             .data = arena_copy(&launch.arena, params, (size_t)kernel->param_bytes)};
    if (*emu_setting("HEDDLE_EMU_FORMS")) launch.forms = fopen(emu_setting("HEDDLE_EMU_FORMS"), "a");
    run_until_fault(&launch);
    if (launch.gpu->launch_ended) launch.gpu->launch_ended(&launch);
    if (launch.forms) fclose(launch.forms);
    if (launch.counts) emu_append_stats(&launch, stats_path);
    fflush(stdout);
    emu_end_shadows(&launch);
    emu_free_clusters(&launch);
    arena_free(&launch.arena);
    return launch.status;
}
