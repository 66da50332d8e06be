// Vector clocks, and synchronization through them: fences, releases and acquires.
#include "machine.h"

#include <string.h>

struct Release {
    int references;
    Scope scope;
    const Block *block;
    uint32_t birth; // of the cluster that made it
    int agent;      // among all; -1 for a barrier's clock
    uint32_t time;
    Clock clock;
    Release *next_free;
};

static size_t near_count(const Launch *launch) {
    return (size_t)launch->plane_count * (size_t)launch->cluster_agents;
}

static size_t far_count(const Launch *launch) {
    return (size_t)launch->plane_count * (size_t)launch->agents;
}

static uint32_t *near_plane(Launch *launch, Clock *clock, int plane) {
    if (!clock->near) clock->near = NEW_ARRAY(&launch->arena, uint32_t, near_count(launch));
    return clock->near + (size_t)plane * (size_t)launch->cluster_agents;
}

static uint32_t *far_plane(Launch *launch, Clock *clock, int plane) {
    if (!clock->far) clock->far = NEW_ARRAY(&launch->arena, uint32_t, far_count(launch));
    clock->has_far = true;
    return clock->far + (size_t)plane * (size_t)launch->agents;
}

static void raise_all(uint32_t *restrict times, const uint32_t *restrict to, size_t count) {
    for (size_t i = 0; i < count; i++) times[i] = times[i] > to[i] ? times[i] : to[i];
}

static void raise_one(uint32_t *time, uint32_t to) {
    if (*time < to) *time = to;
}

void clock_clear(const Launch *launch, Clock *clock) {
    if (clock->near) memset(clock->near, 0, near_count(launch) * sizeof(uint32_t));
    if (clock->has_far) memset(clock->far, 0, far_count(launch) * sizeof(uint32_t));
    clock->has_far = false;
}

static void join_plane(Launch *launch, Clock *into, int plane, const Clock *from, int from_plane) {
    size_t near = (size_t)launch->cluster_agents, far = (size_t)launch->agents;
    if (from->near) raise_all(near_plane(launch, into, plane), from->near + from_plane * near, near);
    if (from->has_far) raise_all(far_plane(launch, into, plane), from->far + from_plane * far, far);
}

void clock_join(Launch *launch, Clock *into, const Clock *from) {
    if (from->near) raise_all(near_plane(launch, into, 0), from->near, near_count(launch));
    if (from->has_far) raise_all(far_plane(launch, into, 0), from->far, far_count(launch));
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

// Up to what time the warp's clock knows the stamp's agent.
static inline uint32_t known_time(const Warp *warp, Stamp stamp, Plane plane) {
    const Launch *launch = warp->launch;
    const Clock *clock = &warp->clock;
    const Cluster *cluster = warp->block->cluster;
    int index = launch->plane[plane];
    if (!is_from_cluster(cluster, stamp))
        return clock->has_far ? clock->far[index * launch->agents + stamp.agent] : 0;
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

void emu_publish_fenced(Warp *warp, LaneMask lanes, Clock *into) {
    if (warp->fence_lanes & lanes) clock_join(warp->launch, into, &warp->fence->clock);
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

// ---- Releases

static Release *new_release(Warp *warp, Scope scope) {
    Launch *launch = warp->launch;
    Release *release = launch->free_releases ? launch->free_releases : NEW(&launch->arena, Release);
    launch->free_releases = release->next_free;
    clock_clear(launch, &release->clock);
    *release = (Release){.references = 1,
                         .scope = scope,
                         .block = warp->block,
                         .agent = -1,
                         .birth = warp->block->cluster->birth,
                         .clock = release->clock};
    return release;
}

Release *emu_release(Warp *warp, Scope scope) {
    if (!warp->launch->checks) return NULL;
    Release *release = new_release(warp, scope);
    release->agent = warp->block->cluster->first_agent + warp->agent;
    release->time = warp->queues[QUEUE_NONE].time;
    emu_publish(warp, &release->clock, true);
    return release;
}

void emu_drop_release(Launch *launch, Release *release) {
    if (!release || --release->references) return;
    release->next_free = launch->free_releases;
    launch->free_releases = release;
}

static bool made_in(const Release *release, const Block *block, uint32_t birth) {
    return release->block->cluster == block->cluster && release->birth == birth;
}

// Whether acquiring `newer` makes it pointless to acquire `older`.
static bool supersedes(const Launch *launch, const Release *newer, const Release *older) {
    if (older->agent < 0 || newer->agent < 0 || newer->scope < older->scope) return false;
    if (newer->scope < SCOPE_DEVICE && newer->block != older->block) return false;
    int plane = launch->plane[PLANE_VISIBLE];
    if (made_in(older, newer->block, newer->birth))
        return newer->clock.near[plane * launch->cluster_agents + older->agent % launch->cluster_agents] >=
               older->time;
    return newer->clock.has_far && newer->clock.far[plane * launch->agents + older->agent] >= older->time;
}

static void release_set_add(Launch *launch, ReleaseSet *set, Release *release) {
    for (int i = set->count - 1; i >= 0; i--)
        if (set->items[i] == release) return;
    int kept = 0;
    VEC_EACH(it, set) {
        if (supersedes(launch, release, *it))
            emu_drop_release(launch, *it);
        else
            set->items[kept++] = *it;
    }
    set->count = kept;
    release->references++;
    VEC_PUSH(&launch->arena, set, release);
}

static void release_set_clear(Launch *launch, ReleaseSet *set) {
    VEC_EACH(it, set) emu_drop_release(launch, *it);
    set->count = 0;
}

void emu_reset_knowledge(Warp *warp) {
    Launch *launch = warp->launch;
    clock_clear(launch, &warp->clock);
    release_set_clear(launch, &warp->observed);
    emu_drop_release(launch, warp->fence);
    emu_drop_release(launch, warp->wider_fence);
    warp->fence = warp->wider_fence = NULL;
    warp->fence_lanes = 0;
}

// An atomic `continues` the releases before it; a store starts afresh.
void emu_signal(Launch *launch, Place place, Release *release, bool continues) {
    if (!release && (continues || !launch->releases.count)) return;
    ReleaseSet *set = map_get_pointer(&launch->releases, place_data(place));
    if (set && !continues) release_set_clear(launch, set);
    if (!release) return;
    if (!set) {
        set = NEW(&launch->arena, ReleaseSet);
        map_put_pointer(&launch->arena, &launch->releases, place_data(place), set);
    }
    release_set_add(launch, set, release);
}

void emu_observe(Warp *warp, Place place) {
    Launch *launch = warp->launch;
    const ReleaseSet *set =
        launch->releases.count ? map_get_pointer(&launch->releases, place_data(place)) : NULL;
    if (!set) return;
    // Comparing with each member would make a long chain of atomics cubic, and an empty set has no doubles.
    bool was_empty = !warp->observed.count;
    VEC_EACH(it, set) {
        if (was_empty) {
            (*it)->references++;
            VEC_PUSH(&launch->arena, &warp->observed, *it);
        } else {
            release_set_add(launch, &warp->observed, *it);
        }
    }
}

void emu_observe_clock(Warp *warp, const Clock *clock) {
    if (!warp->launch->checks) return;
    VEC_EACH(it, &warp->observed) {
        if ((*it)->agent >= 0) continue;
        clock_join(warp->launch, &(*it)->clock, clock);
        return;
    }
    Release *release = new_release(warp, SCOPE_CLUSTER);
    clock_join(warp->launch, &release->clock, clock);
    VEC_PUSH(&warp->launch->arena, &warp->observed, release);
}

static void acquire_from_afar(Warp *warp, const Release *release) {
    Launch *launch = warp->launch;
    Clock *clock = &warp->clock;
    size_t near = (size_t)launch->cluster_agents;
    if (release->clock.has_far) raise_all(far_plane(launch, clock, 0), release->clock.far, far_count(launch));
    for (int plane = 0; plane < launch->plane_count; plane++) {
        uint32_t *far = far_plane(launch, clock, plane);
        raise_all(far + release->block->cluster->first_agent, release->clock.near + plane * near, near);
        raise_all(near_plane(launch, clock, plane), far + warp->block->cluster->first_agent, near);
    }
}

void emu_acquire(Warp *warp, Scope scope) {
    int kept = 0;
    VEC_EACH(it, &warp->observed) {
        Release *release = *it;
        bool near = made_in(release, warp->block, warp->block->cluster->birth);
        Scope needed = !near ? SCOPE_DEVICE : release->block == warp->block ? SCOPE_BLOCK : SCOPE_CLUSTER;
        if (release->scope >= needed && scope < needed) {
            warp->observed.items[kept++] = release;
            continue;
        }
        if (release->scope >= needed && near) clock_join(warp->launch, &warp->clock, &release->clock);
        if (release->scope >= needed && !near) acquire_from_afar(warp, release);
        emu_drop_release(warp->launch, release);
    }
    warp->observed.count = kept;
}

Step emu_fence(Warp *warp, const Inst *inst, LaneMask active) {
    if (!warp->launch->checks) return STEP_NEXT;
    if (inst->mode & MODE_ACQUIRE) emu_acquire(warp, inst->scope);
    if (inst->mode & MODE_RELEASE) {
        bool narrows = warp->fence && warp->fence->scope > inst->scope;
        emu_drop_release(warp->launch, narrows ? warp->wider_fence : warp->fence);
        if (narrows) warp->wider_fence = warp->fence;
        warp->fence = emu_release(warp, inst->scope);
        warp->fence_lanes |= active;
    }
    return STEP_NEXT;
}

Step emu_warp_barrier(Warp *warp, const Inst *inst UNUSED, LaneMask active UNUSED) {
    emu_converge(warp);
    return STEP_NEXT;
}
