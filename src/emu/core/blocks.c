// Makes room for as many clusters as can be resident, and starts and finishes their blocks and warps.
#include "machine.h"

#include <stdlib.h>
#include <string.h>

// ---- Starting and finishing blocks

static uint32_t coordinate(uint64_t index, const uint32_t size[3], uint32_t axis) {
    for (uint32_t i = 0; i < axis; i++) index /= size[i];
    return (uint32_t)(index % size[axis]);
}

static uint32_t lanes_that_compare(uint32_t relations, int lane) {
    uint32_t own = 1U << lane % 32;
    return (relations & COMPARE_LESS ? own - 1 : 0) | (relations & COMPARE_EQUAL ? own : 0) |
           (relations & COMPARE_GREATER ? ~(own | (own - 1)) : 0);
}

static uint32_t preset_value(const Warp *warp, const Preset *preset, int lane) {
    const Launch *launch = warp->launch;
    const LaunchShape *shape = &launch->shape;
    const Block *block = warp->block;
    uint32_t value = preset->value, shared = (uint32_t)block->shared.base;
    switch ((PresetKind)preset->kind) {
    case PRESET_CONSTANT: return value;
    case PRESET_SHARED_ADDRESS: return shared + value;
    case PRESET_DYNAMIC_ADDRESS: return shared + (uint32_t)launch->kernel->dynamic_offset + value;
    case PRESET_THREAD: return coordinate((uint64_t)warp->index * warp->lanes + lane, shape->block, value);
    case PRESET_BLOCK_SIZE: return shape->block[value];
    case PRESET_BLOCK: return block->id[value];
    case PRESET_GRID_SIZE: return shape->grid[value];
    case PRESET_CLUSTER: return block->id[value] / shape->cluster[value];
    case PRESET_CLUSTER_COUNT: return shape->grid[value] / shape->cluster[value];
    case PRESET_BLOCK_IN_CLUSTER: return block->id[value] % shape->cluster[value];
    case PRESET_CLUSTER_SIZE: return shape->cluster[value];
    case PRESET_RANK: return (uint32_t)block->rank;
    case PRESET_RANK_COUNT: return (uint32_t)launch->cluster_blocks;
    case PRESET_LANE: return (uint32_t)lane;
    case PRESET_LANE_MASK: return lanes_that_compare(value, lane);
    case PRESET_WARP: return (uint32_t)warp->index;
    case PRESET_UNIT: return (uint32_t)block->unit;
    case PRESET_UNIT_COUNT: return (uint32_t)emu_units();
    case PRESET_DYNAMIC_BYTES: return shape->dynamic_bytes;
    }
    return 0;
}

static void fill_presets(Warp *warp, bool first_time) {
    VEC_EACH(preset, &warp->launch->kernel->presets) {
        warp->defined[preset->slot] = ~(LaneMask)0;
        bool varies =
            preset->kind == PRESET_THREAD || preset->kind == PRESET_LANE || preset->kind == PRESET_LANE_MASK;
        if (!first_time && (varies || preset->kind == PRESET_CONSTANT)) continue;
        uint32_t *values = emu_slot(warp, preset->slot), first = preset_value(warp, preset, 0);
        EACH_LANE(lane, warp->lanes) values[lane] = first;
        for (int lane = 1; varies && lane < warp->lanes; lane++)
            values[lane] = preset_value(warp, preset, lane);
    }
}

static void reset_memory(Region *region) {
    emu_fill_garbage(region->data, region->bytes);
    if (region->defined) memset(region->defined, 0, region->bytes);
}

static void start_warp(Warp *warp) {
    Launch *launch = warp->launch;
    size_t slots = (size_t)launch->kernel->slot_count;
    int threads = (int)min_of(launch->block_threads - warp->index * warp->lanes, warp->lanes);
    warp->live = ~(LaneMask)0 >> (MAX_LANES - threads);
    warp->paths[0] = (Path){.lanes = warp->live};
    warp->path_count = 1;
    warp->watch = NULL;
    warp->after_prior = 0;
    warp->cluster_phase = warp->register_fences = 0;
    warp->registers = emu_registers(launch->kernel, launch->block_threads);
    warp->sloth = (int)emu_random(launch, SLOTH_LEVELS);
    memset(warp->defined, 0, slots * sizeof *warp->defined);
    memset((void *)warp->blame, 0, slots * sizeof *warp->blame);
    if (warp->flights) memset(warp->flights, 0, slots * sizeof *warp->flights);
    fill_presets(warp, !warp->inst);
    warp->inst = launch->kernel->code.items;
    reset_memory(&warp->local);
    for (int i = 0; i < QUEUE_COUNT; i++) {
        Queue *queue = &warp->queues[i];
        queue->time = warp->block->cluster->birth;
        queue->done = queue->time - 1;
        queue->busy = queue->groups.count = queue->moves.count = 0;
    }
    emu_reset_knowledge(warp);
}

static void start_block(Block *block) {
    Launch *launch = block->cluster->launch;
    const LaunchShape *shape = &launch->shape;
    uint32_t clusters[3];
    for (int axis = 0; axis < 3; axis++) clusters[axis] = shape->grid[axis] / shape->cluster[axis];
    for (uint32_t axis = 0; axis < 3; axis++)
        block->id[axis] = coordinate(block->cluster->index, clusters, axis) * shape->cluster[axis] +
                          coordinate((uint64_t)block->rank, shape->cluster, axis);
    block->live_warps = launch->block_warps;
    block->free_registers = 0;
    reset_memory(&block->shared);
    emu_drop_shadow(launch, &block->shared);
    clock_clear(launch, &block->exited);
    for (NamedBarrier *barrier = block->barriers; barrier < block->barriers + NAMED_BARRIERS; barrier++) {
        barrier->warps = barrier->sleepers = 0;
        clock_clear(launch, &barrier->clock);
    }
    if (block->visitors) memset(block->visitors, 0, (size_t)launch->cluster_agents * sizeof(Stamp));
    for (int i = 0; i < launch->block_warps; i++) start_warp(&block->warps[i]);
    if (launch->gpu->block_started) launch->gpu->block_started(block);
}

void emu_start_cluster(Cluster *cluster) {
    Launch *launch = cluster->launch;
    cluster->index = launch->next_cluster++;
    cluster->birth = ++cluster->latest;
    VEC_PUSH(&launch->arena, &cluster->tenants, (Tenant){cluster->birth, cluster->index});
    cluster->live_blocks = launch->cluster_blocks;
    cluster->live_warps = launch->cluster_blocks * launch->block_warps;
    cluster->phase = cluster->arrived_warps = cluster->prior_waits.count = 0;
    clock_clear(launch, &cluster->arriving);
    clock_clear(launch, &cluster->released);
    for (int i = 0; i < launch->cluster_blocks; i++) start_block(&cluster->blocks[i]);
}

static void check_visitors_gone(Warp *last) {
    const Block *block = last->block;
    for (int agent = 0; block->visitors && agent < last->launch->cluster_agents; agent++) {
        if (block->visitors[agent].time <= block->exited.near[agent]) continue;
        emu_report(last, -1, STATUS_RACE, "the block exits while another may still use its shared memory");
        emu_report_stamp(last->launch, "used by", block->visitors[agent]);
        emu_abort(last->launch);
    }
}

void emu_warp_finished(Warp *warp) {
    Launch *launch = warp->launch;
    Block *block = warp->block;
    launch->progress++;
    emu_publish(warp, &block->exited, true);
    block->live_warps--;
    block->cluster->live_warps--;
    emu_barriers_after_exit(warp);
    if (block->live_warps) return;
    launch->finished_blocks++;
    check_visitors_gone(warp);
    if (launch->gpu->block_finished) launch->gpu->block_finished(warp);
    block->cluster->live_blocks--;
}

// ---- Making room

static void *reserve(Launch *launch, size_t bytes) {
    void *memory = aligned_alloc(64, (size_t)round_up((int64_t)bytes + 1, 64));
    if (memory) return memory;
    launch->status = STATUS_OUT_OF_MEMORY;
    emu_abort(launch);
}

static Region scratch_region(Launch *launch, Space space, uint64_t bytes) {
    return (Region){.space = space,
                    .bytes = bytes,
                    .data = arena_alloc(&launch->arena, bytes),
                    .defined = launch->checks ? arena_alloc(&launch->arena, bytes) : NULL};
}

static void build_warp(Block *block, int index) {
    Launch *launch = block->cluster->launch;
    const Kernel *kernel = launch->kernel;
    Warp *warp = &block->warps[index];
    size_t slots = (size_t)kernel->slot_count, words = slots * (size_t)launch->gpu->lanes;
    *warp = (Warp){.launch = launch,
                   .block = block,
                   .index = index,
                   .lanes = launch->gpu->lanes,
                   .agent = block->rank * launch->block_agents + index * launch->warp_agents};
    VEC_PUSH(&launch->arena, &launch->warps, warp);
    if (launch->rules & RULE_OWN_RELEASE && !launch->gpu->lockstep)
        launch->lane_owners[block->cluster->first_agent + warp->agent] = warp;
    warp->values = reserve(launch, words * sizeof(uint32_t));
    warp->undefined = reserve(launch, words * sizeof(uint32_t));
    warp->defined = NEW_ARRAY(&launch->arena, LaneMask, slots);
    warp->blame = NEW_ARRAY(&launch->arena, const Inst *, slots);
    if (kernel->uses_flight && launch->checks) warp->flights = NEW_ARRAY(&launch->arena, Flight, slots);
    warp->local = scratch_region(launch, SPACE_LOCAL, (uint64_t)kernel->local_bytes * (uint64_t)warp->lanes);
}

static void build_cluster(Launch *launch, int index) {
    Cluster *cluster = &launch->clusters[index];
    *cluster = (Cluster){.launch = launch,
                         .first_agent = index * launch->cluster_agents,
                         .blocks = NEW_ARRAY(&launch->arena, Block, launch->cluster_blocks)};
    uint32_t dynamic = launch->shape.dynamic_bytes;
    uint64_t shared_bytes =
        dynamic ? launch->kernel->dynamic_offset + dynamic : (uint32_t)launch->kernel->shared_bytes;
    for (int rank = 0; rank < launch->cluster_blocks; rank++) {
        Block *block = &cluster->blocks[rank];
        *block = (Block){.cluster = cluster,
                         .rank = rank,
                         .unit = (index * launch->cluster_blocks + rank) % emu_units(),
                         .warps = NEW_ARRAY(&launch->arena, Warp, launch->block_warps),
                         .shared = scratch_region(launch, SPACE_SHARED, shared_bytes)};
        block->shared.base = (uint64_t)rank << RANK_SHIFT | (uint64_t)launch->gpu->shared_base;
        block->shared.block = block;
        if (launch->checks && launch->cluster_blocks > 1)
            block->visitors = NEW_ARRAY(&launch->arena, Stamp, launch->cluster_agents);
        for (int i = 0; i < launch->block_warps; i++) build_warp(block, i);
    }
}

static void number_agents(Launch *launch) {
    const Kernel *kernel = launch->kernel;
    launch->warp_agents = 1;
    for (int queue = 1; queue < QUEUE_COUNT; queue++)
        if (kernel->queues >> queue & 1) launch->queue_agent[queue] = launch->warp_agents++;
    launch->block_agents =
        launch->block_warps * launch->warp_agents + (kernel->uses_signals ? SIGNAL_AGENTS : 0);
    launch->cluster_agents = launch->cluster_blocks * launch->block_agents;
    launch->plane_count = 1;
    if (launch->cluster_blocks > 1 || kernel->uses_signals)
        launch->plane[PLANE_VISIBLE] = launch->plane_count++;
    if (kernel->uses_async_proxy) {
        launch->plane[PLANE_FENCED_SHARED] = launch->plane_count++;
        launch->plane[PLANE_FENCED_GLOBAL] = launch->plane_count++;
    }
}

void emu_build_clusters(Launch *launch) {
    const LaunchShape *shape = &launch->shape;
    launch->block_threads = (int)(shape->block[0] * shape->block[1] * shape->block[2]);
    launch->block_warps = (int)ceil_div(launch->block_threads, launch->gpu->lanes);
    launch->cluster_blocks = (int)(shape->cluster[0] * shape->cluster[1] * shape->cluster[2]);
    launch->total_clusters =
        (uint64_t)shape->grid[0] * shape->grid[1] * shape->grid[2] / (uint64_t)launch->cluster_blocks;
    number_agents(launch);
    launch->cluster_count =
        (int)min_of(emu_resident_clusters(launch->kernel, shape), (int64_t)launch->total_clusters);
    if (launch->most_clusters)
        launch->cluster_count = (int)min_of(launch->cluster_count, launch->most_clusters);
    if (launch->checks && !shape->cooperative)
        launch->cluster_count = (int)min_of(launch->cluster_count, MAX_AGENTS / launch->cluster_agents);
    launch->agents = launch->cluster_count * launch->cluster_agents;
    if (launch->checks && launch->agents > MAX_AGENTS) {
        fprintf(stderr, "heddle-emu: too many resident warps to check; lower HEDDLE_EMU_UNITS\n");
        launch->status = STATUS_LIMIT;
        emu_abort(launch);
    }
    launch->forest = far_new_forest(&launch->arena, launch->total_clusters, launch->cluster_agents);
    launch->operands.lanes = launch->gpu->lanes;
    launch->staging = reserve(launch, sizeof *launch->staging * 4 * MAX_OPERANDS);
    launch->lane_owners = NEW_ARRAY(&launch->arena, const Warp *, launch->agents);
    launch->clusters = NEW_ARRAY(&launch->arena, Cluster, launch->cluster_count);
    for (int i = 0; i < launch->cluster_count; i++) build_cluster(launch, i);
}

void emu_free_clusters(Launch *launch) {
    VEC_EACH(warp, &launch->warps) {
        free((*warp)->values);
        free((*warp)->undefined);
    }
    free(launch->staging);
}
