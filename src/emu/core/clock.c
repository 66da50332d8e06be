// Vector clocks: what a warp knows to be over, and what it hands on.
#include "machine.h"

#include <string.h>

static size_t near_count(const Launch *launch) {
    return (size_t)launch->plane_count * (size_t)launch->cluster_agents;
}

static uint32_t *near_plane(Launch *launch, Clock *clock, int plane) {
    if (!clock->near) clock->near = NEW_ARRAY(&launch->arena, uint32_t, near_count(launch));
    return clock->near + (size_t)plane * (size_t)launch->cluster_agents;
}

static void raise_all(uint32_t *restrict times, const uint32_t *restrict to, size_t count) {
    for (size_t i = 0; i < count; i++) times[i] = times[i] > to[i] ? times[i] : to[i];
}

static void raise_one(uint32_t *time, uint32_t to) {
    if (*time < to) *time = to;
}

void clock_clear_far(const Launch *launch, Far *far) {
    for (int plane = 0; plane < launch->plane_count; plane++) far_clear(launch->forest, &far->planes[plane]);
}

void clock_clear(const Launch *launch, Clock *clock) {
    if (clock->near) memset(clock->near, 0, near_count(launch) * sizeof(uint32_t));
    clock_clear_far(launch, &clock->far);
}

static void join_plane(Launch *launch, Clock *into, int plane, const Clock *from, int from_plane) {
    size_t near = (size_t)launch->cluster_agents;
    if (from->near) raise_all(near_plane(launch, into, plane), from->near + from_plane * near, near);
    far_join(launch->forest, &into->far.planes[plane], from->far.planes[from_plane]);
}

void clock_join_far(Launch *launch, Far *into, const Far *from) {
    for (int plane = 0; plane < launch->plane_count; plane++)
        far_join(launch->forest, &into->planes[plane], from->planes[plane]);
}

void clock_join(Launch *launch, Clock *into, const Clock *from) {
    if (from->near) raise_all(near_plane(launch, into, 0), from->near, near_count(launch));
    clock_join_far(launch, &into->far, &from->far);
}

void clock_export(const Cluster *cluster, Far *into, Clock *from) {
    Launch *launch = cluster->launch;
    clock_join_far(launch, into, &from->far);
    for (int plane = 0; plane < launch->plane_count; plane++)
        far_learn(launch->forest, &into->planes[plane], cluster->index, near_plane(launch, from, plane));
}

void clock_import(const Cluster *cluster, Clock *into, const Far *from) {
    Launch *launch = cluster->launch;
    clock_join_far(launch, &into->far, from);
    for (int plane = 0; plane < launch->plane_count; plane++) {
        const uint32_t *own = far_times(launch->forest, from->planes[plane], cluster->index);
        if (own) raise_all(near_plane(launch, into, plane), own, (size_t)launch->cluster_agents);
    }
}

void clock_join_unpublished(Launch *launch, Clock *into, const Clock *from) {
    for (int plane = 0; plane < launch->plane_count; plane++)
        if (!plane || plane != launch->plane[PLANE_VISIBLE]) join_plane(launch, into, plane, from, plane);
}

void clock_learn(Launch *launch, Clock *clock, int agent, uint32_t time) {
    if (!launch->checks) return;
    raise_one(&near_plane(launch, clock, launch->plane[PLANE_ORDER])[agent], time);
    raise_one(&near_plane(launch, clock, launch->plane[PLANE_VISIBLE])[agent], time);
}

void clock_learn_order(Launch *launch, Clock *clock, int agent, uint32_t time) {
    if (launch->checks && launch->plane[PLANE_VISIBLE] != launch->plane[PLANE_ORDER])
        raise_one(&near_plane(launch, clock, launch->plane[PLANE_ORDER])[agent], time);
}

uint32_t emu_tick(Warp *warp, uint32_t *time) {
    if (*time >= MAX_TIME && warp->launch->checks)
        EMU_FAULT(warp, -1, STATUS_LIMIT, "too many synchronizations to check; set HEDDLE_EMU_CHECKS=off");
    raise_one(&warp->block->cluster->latest, *time + 1);
    if (time == &warp->queues[QUEUE_NONE].time)
        warp->ticks[*time % RECENT_TICKS] = (Tick){warp->active, false};
    return (*time)++;
}

static uint32_t finished_time(const Warp *warp, int queue) {
    return queue == QUEUE_NONE ? warp->queues[queue].time : warp->queues[queue].done;
}

uint64_t emu_cluster_of(const Launch *launch, Stamp stamp) {
    const Cluster *place = &launch->clusters[(int)stamp.agent / launch->cluster_agents];
    int low = 0, high = place->tenants.count - 1;
    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (place->tenants.items[middle].birth <= stamp.time)
            low = middle;
        else
            high = middle - 1;
    }
    return place->tenants.items[low].index;
}

static uint32_t far_time(const Launch *launch, const FarTree *tree, Stamp stamp) {
    const uint32_t *times = tree ? far_times(launch->forest, tree, emu_cluster_of(launch, stamp)) : NULL;
    return times ? times[(int)stamp.agent % launch->cluster_agents] : 0;
}

// Up to what time the warp's clock knows the stamp's agent.
static inline uint32_t known_time(const Warp *warp, Stamp stamp, Plane plane) {
    const Launch *launch = warp->launch;
    const Clock *clock = &warp->clock;
    const Cluster *cluster = warp->block->cluster;
    int index = launch->plane[plane];
    if (!is_from_cluster(cluster, stamp)) return far_time(launch, clock->far.planes[index], stamp);
    return clock->near ? clock->near[index * launch->cluster_agents + agent_in_cluster(cluster, stamp)] : 0;
}

static bool is_own_and_over(const Warp *warp, int lane, Stamp stamp, Plane plane) {
    const Launch *launch = warp->launch;
    if (plane >= PLANE_FENCED_SHARED || (stamp.lane != lane && !launch->gpu->lockstep) ||
        !is_from_cluster(warp->block->cluster, stamp))
        return false;
    int agent = agent_in_cluster(warp->block->cluster, stamp);
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        if (agent == warp->agent + launch->queue_agent[queue])
            return queue == QUEUE_SHARED || queue == QUEUE_GLOBAL || stamp.time <= finished_time(warp, queue);
    return false;
}

bool emu_knows(const Warp *warp, int lane, Stamp stamp, Plane plane) {
    return known_time(warp, stamp, plane) >= stamp.time || is_own_and_over(warp, lane, stamp, plane);
}

// Whether the lane that made the access took part in any synchronization from then up to `known`. If only
// some of several lanes did, the access gets the benefit of the doubt.
static inline bool was_handed_on(const Warp *owner, Stamp stamp, uint32_t known) {
    LaneMask lanes = 0;
    for (uint32_t time = stamp.time; time <= known; time++) {
        Tick tick = owner->ticks[time % RECENT_TICKS];
        if (!tick.is_proxy_fence) lanes |= tick.lanes;
        if (stamp.lane == SEVERAL_LANES ? lanes & (lanes - 1) : lanes & lane_bit(stamp.lane)) return true;
    }
    return false;
}

// Whether a lane that knew of the access ran a proxy fence, and that in turn was handed on to the warp's
// lane.
static bool fence_was_handed_on(const Warp *owner, Stamp stamp, const Warp *warp, int lane) {
    uint32_t now = owner->queues[QUEUE_NONE].time, known = known_time(warp, stamp, PLANE_ORDER);
    LaneMask knowing = stamp.lane == SEVERAL_LANES ? ~(LaneMask)0 : lane_bit(stamp.lane), fenced = 0;
    for (uint32_t time = stamp.time; time < now; time++) {
        Tick tick = owner->ticks[time % RECENT_TICKS];
        if (tick.is_proxy_fence)
            fenced |= tick.lanes & knowing;
        else if (tick.lanes & fenced && time <= known)
            return true;
        else if (tick.lanes & knowing)
            knowing |= tick.lanes;
    }
    return owner == warp && (lane == SEVERAL_LANES ? fenced != 0 : fenced >> lane & 1);
}

bool emu_knows_access(const Warp *warp, int lane, Stamp stamp, Plane plane) {
    uint32_t known = known_time(warp, stamp, plane);
    if (known < stamp.time) return is_own_and_over(warp, lane, stamp, plane);
    const Warp *owner = warp->launch->lane_owners[stamp.agent];
    if (!owner || owner->queues[QUEUE_NONE].time - stamp.time >= RECENT_TICKS) return true;
    if (plane < PLANE_FENCED_SHARED)
        return was_handed_on(owner, stamp, known) || is_own_and_over(warp, lane, stamp, plane);
    if (warp->launch->rules & RULE_OWN_FENCE) return fence_was_handed_on(owner, stamp, warp, lane);
    return true;
}

// Enters what the warp's lanes know of their own work.
static void add_own_times(Warp *warp, Clock *into, int plane) {
    Launch *launch = warp->launch;
    uint32_t *times = near_plane(launch, into, plane) + warp->agent;
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        if (queue == QUEUE_NONE || launch->queue_agent[queue])
            raise_one(&times[launch->queue_agent[queue]], finished_time(warp, queue));
}

void emu_publish(Warp *warp, Clock *into, bool visible) {
    Launch *launch = warp->launch;
    if (!launch->checks) return;
    int visible_plane = launch->plane[PLANE_VISIBLE];
    if (into != &warp->clock) (visible ? clock_join : clock_join_unpublished)(launch, into, &warp->clock);
    add_own_times(warp, into, 0);
    if (visible && visible_plane) add_own_times(warp, into, visible_plane);
    emu_tick(warp, &warp->queues[QUEUE_NONE].time);
}

void emu_converge(Warp *warp) {
    emu_publish(warp, &warp->clock, true);
}

// A warp that leaves its copies to signal an mbarrier never sees them end, so it cannot fence them. A warp of
// its block that has seen them end may.
static void fence_signalled_copies(Warp *warp, int plane) {
    Launch *launch = warp->launch;
    const uint32_t *known = near_plane(launch, &warp->clock, launch->plane[PLANE_VISIBLE]);
    uint32_t *fenced = near_plane(launch, &warp->clock, plane);
    for (int i = 0; launch->queue_agent[QUEUE_COPY] && i < launch->block_warps; i++) {
        const Warp *copier = &warp->block->warps[i];
        int agent = copier->agent + launch->queue_agent[QUEUE_COPY];
        raise_one(&fenced[agent], (uint32_t)min_of(known[agent], copier->queues[QUEUE_COPY].signalled));
    }
}

// The manual lets the fence stand anywhere on the way from the access to its consumer [PTX 8.9.5]. Strict
// checks want it from the warp that made the access.
void emu_proxy_fence(Warp *warp, Plane plane) {
    Launch *launch = warp->launch;
    if (!launch->checks || !launch->plane[plane]) return;
    if (!(launch->rules & RULE_OWN_FENCE))
        join_plane(launch, &warp->clock, launch->plane[plane], &warp->clock, 0);
    else
        fence_signalled_copies(warp, launch->plane[plane]);
    add_own_times(warp, &warp->clock, launch->plane[plane]);
    warp->ticks[emu_tick(warp, &warp->queues[QUEUE_NONE].time) % RECENT_TICKS].is_proxy_fence = true;
}

Step emu_warp_barrier(Warp *warp, const Inst *inst UNUSED, LaneMask active UNUSED) {
    emu_converge(warp);
    return STEP_NEXT;
}
