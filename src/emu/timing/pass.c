// Runs a pass. Warps take equal turns, so that blocks keep in step as they do on a GPU, and background work
// ends at once. Whatever the pass writes to global memory it takes back, so that the next starts alike.
#include "pass.h"

#include <limits.h>
#include <math.h>
#include <string.h>

// The instructions in a turn. Only the caches and the record care how far the warps drift apart.
enum { SHORT_TURN = 64, LONG_TURN = 1024, PATIENCE = 100000 };
enum { TURN_WEIGHT = 2048 };
enum { SAVED_BYTES = 256, WARP_START_COST = 16, FILLED_BYTES_PER_STEP = 256 };

void open_pass(Pass *pass, Surveyor *surveyor, PassKind kind) {
    const Flow *flow = surveyor->flow;
    *pass = (Pass){.surveyor = surveyor, .graph = surveyor->survey->graph, .kind = kind};
    Launch *launch = &pass->launch;
    *launch = (Launch){.kernel = &pass->own.kernel, .gpu = flow->kernel->gpu, .shape = *surveyor->shape};
    size_t bytes = (size_t)flow->kernel->param_bytes;
    launch->params = (Region){.space = SPACE_PARAM,
                              .bytes = bytes,
                              .read_only = true,
                              .data = arena_copy(&launch->arena, surveyor->params, bytes)};
    pass->visits = NEW_ARRAY(surveyor->arena, double, flow->blocks.count);
    pass->recorded_visits = NEW_ARRAY(surveyor->arena, double, flow->blocks.count);
    pass->usages = NEW_ARRAY(surveyor->arena, Usage, flow->kernel->code.count);
    pass->own = build_slice(&launch->arena, surveyor, kind, NULL);
}

void save_memory(Pass *pass, uint64_t address, uint64_t bytes) {
    Arena *arena = &pass->launch.arena;
    const Region *region = emu_find_region(address);
    if (!region) return;
    uint64_t offset = address - region->base,
             end = offset + bytes < region->bytes ? offset + bytes : region->bytes;
    for (offset -= offset % SAVED_BYTES; offset < end; offset += SAVED_BYTES) {
        Saved saved = {region->data + offset, NULL,
                       (size_t)min_of(SAVED_BYTES, (int64_t)(region->bytes - offset))};
        if (map_get_pointer(&pass->saved_places, saved.place)) continue;
        saved.data = arena_copy(arena, saved.place, saved.bytes);
        map_put_pointer(arena, &pass->saved_places, saved.place, saved.data);
        VEC_PUSH(arena, &pass->saved, saved);
    }
}

// ---- Clusters

static bool is_left_out(const Pass *pass, int place) {
    return pass->groups && place % pass->groups != pass->group;
}

static void turn_to(Pass *pass, int place) {
    pass->slice = is_left_out(pass, place) ? &pass->lean : &pass->own;
    pass->launch.kernel = &pass->slice->kernel;
}

static void start_record(Pass *pass, Cluster *cluster) {
    Launch *launch = &pass->launch;
    Survey *survey = pass->surveyor->survey;
    int place = (int)(cluster - launch->clusters), warps = launch->cluster_blocks * launch->block_warps;
    bool is_recorded = !is_left_out(pass, place);
    Trace *traces = is_recorded ? NEW_ARRAY(pass->surveyor->arena, Trace, warps) : NULL;
    if (is_recorded) VEC_PUSH(pass->surveyor->arena, &survey->records, traces);
    bool is_repeated = map_get(&pass->started_clusters, &cluster->index, sizeof cluster->index);
    map_put(&launch->arena, &pass->started_clusters, &cluster->index, sizeof cluster->index, cluster);
    for (int i = 0; i < warps && is_recorded; i++) {
        Tracker *tracker = &pass->trackers[place * warps + i];
        int *notes_at = tracker->notes_at;
        *tracker = (Tracker){
            .trace = &traces[i],
            .notes_at = notes_at ? notes_at : NEW_ARRAY(&launch->arena, int, pass->graph->flow.blocks.count),
            .l1 = &pass->l1s[place % survey->groups * launch->cluster_blocks + i / launch->block_warps],
            .salt = is_repeated ? (uint64_t)pass->started << 44 : 0};
    }
}

static void start_next(Pass *pass, Cluster *cluster) {
    Launch *launch = &pass->launch;
    pass->running[cluster - launch->clusters] = pass->started;
    launch->next_cluster = (uint64_t)(pass->clusters ? pass->clusters[pass->started] : pass->started);
    pass->started++;
    emu_start_cluster(cluster);
    forget_writers(pass, (int)(cluster - launch->clusters));
    pass->spent += launch->cluster_blocks *
                   (launch->block_warps * (WARP_START_COST + pass->slice->kernel.presets.count) +
                    (double)cluster->blocks->shared.bytes / FILLED_BYTES_PER_STEP);
    // The stores that clear a new tensor map are not in the slice.
    for (int rank = 0; pass->slice->makes_maps && rank < launch->cluster_blocks; rank++)
        memset(cluster->blocks[rank].shared.data, 0, cluster->blocks[rank].shared.bytes);
    if (pass->trackers) start_record(pass, cluster);
}

static void retire(Pass *pass, int place) {
    if (pass->weights && pass->running[place] >= 0)
        pass->weights[pass->running[place]] = pass->place_weights[place];
    pass->running[place] = -1;
    pass->place_weights[place] = 0;
}

// ---- Rounds

static bool is_over_budget(const Pass *pass) {
    return pass->spent + (double)pass->launch.stats.instructions > pass->budget ||
           pass->recorded_nodes > pass->record_budget;
}

// Where the warps run slices of different lengths, turns of so many instructions would leave the recorded
// ones behind, with too little of a queue's work. So the weight of its visits ends a turn there.
static void take_turn(Pass *pass, Warp *warp) {
    pass->turn_left = pass->groups ? TURN_WEIGHT : INFINITY;
    emu_run_warp(warp, pass->groups ? INT_MAX : pass->kind == PASS_COUNT ? LONG_TURN : SHORT_TURN);
}

// Returns whether any warp was awake.
static bool run_cluster(Pass *pass, Cluster *cluster) {
    Launch *launch = &pass->launch;
    int warps = launch->cluster_blocks * launch->block_warps;
    Warp **first = launch->warps.items + (cluster - launch->clusters) * warps;
    bool any_awake = false;
    for (Warp **it = first; it < first + warps; it++) {
        Warp *warp = *it;
        if (warp->watch && *warp->watch != warp->watched) warp->watch = NULL;
        if (!warp->live || warp->watch) continue;
        any_awake = true;
        take_turn(pass, warp);
        if (launch->events) emu_run_events(launch, cluster);
        if (!warp->live && pass->trackers && tracker_of(warp)->trace)
            tracker_of(warp)->trace->is_whole = true;
    }
    return any_awake;
}

static int time_out_sleepers(Launch *launch) {
    int woken = 0;
    VEC_EACH(warp, &launch->warps) {
        if (!(*warp)->live || !(*warp)->may_time_out) continue;
        (*warp)->watch = NULL;
        woken++;
    }
    return woken;
}

// A count ends only between clusters, since part of one says nothing of its weight.
static void run_rounds(Pass *pass) {
    Launch *launch = &pass->launch;
    uint64_t last_progress = 0;
    for (int futile = 0;; launch->round++) {
        bool any_live = false, any_awake = false, stops = is_over_budget(pass) || pass->is_ending;
        for (int place = 0; place < launch->cluster_count; place++) {
            Cluster *cluster = &launch->clusters[place];
            turn_to(pass, place);
            if (!cluster->live_blocks) retire(pass, place);
            if (!cluster->live_blocks && pass->started < pass->cluster_count && !stops)
                start_next(pass, cluster);
            any_live |= cluster->live_blocks > 0;
            if (cluster->live_blocks) any_awake |= run_cluster(pass, cluster);
        }
        pass->is_cut = any_live || pass->started < pass->cluster_count;
        if (!any_live || (pass->is_ending && !any_awake)) return;
        pass->is_ending = stops && pass->kind != PASS_COUNT;
        if (any_awake || pass->is_ending) continue;
        if (launch->progress != last_progress) futile = 0;
        last_progress = launch->progress;
        int woken = futile < PATIENCE ? time_out_sleepers(launch) : 0;
        if (!woken) emu_deadlock(launch);
        futile += woken;
    }
}

static void make_room(Pass *pass) {
    Launch *launch = &pass->launch;
    Arena *arena = &launch->arena;
    const Figures *figures = pass->graph->figures;
    const Survey *survey = pass->surveyor->survey;
    if (pass->groups) pass->lean = build_slice(arena, pass->surveyor, PASS_COUNT, &pass->own);
    pass->own.kernel.slot_count = (int)max_of(pass->own.kernel.slot_count, pass->lean.kernel.slot_count);
    launch->most_clusters = pass->places;
    emu_build_clusters(launch);
    pass->running = NEW_ARRAY(arena, int64_t, launch->cluster_count);
    memset(pass->running, -1, (size_t)launch->cluster_count * sizeof *pass->running);
    pass->place_weights = NEW_ARRAY(arena, double, launch->cluster_count);
    pass->peeks = NEW_ARRAY(arena, int, launch->warps.count);
    if (pass->kind == PASS_TRAFFIC) {
        pass->caches[0] = new_cache(arena, figures->l2_mib * figures->dies * MIB / LINE_SAMPLE);
        if (figures->last_mib) pass->caches[1] = new_cache(arena, figures->last_mib * MIB / LINE_SAMPLE);
    }
    if (pass->kind != PASS_RECORD) return;
    pass->trackers = NEW_ARRAY(arena, Tracker, launch->warps.count);
    pass->barrier_numbers = NEW_ARRAY(arena, uint16_t, UINT16_MAX + 1);
    pass->l1s = NEW_ARRAY(arena, Cache, survey->groups * launch->cluster_blocks);
    for (int i = 0; i < survey->groups * launch->cluster_blocks; i++)
        pass->l1s[i] = new_cache(arena, survey->l1_bytes);
}

static void run_until_fault(Pass *pass) {
    if (setjmp(pass->launch.abort)) return;
    make_room(pass);
    run_rounds(pass);
}

Status run_pass(Pass *pass) {
    run_until_fault(pass);
    VEC_EACH(saved, &pass->saved) memcpy(saved->place, saved->data, saved->bytes);
    emu_free_clusters(&pass->launch);
    arena_free(&pass->launch.arena);
    return pass->launch.status;
}
