// Synchronization through locations in memory: fences, releases and acquires.
//
// A release can be acquired in two ways. Its own cluster may do so in any scope, so for that it stays itself.
// To the other clusters all releases of the device's scope are alike, so a location keeps only their sum.
#include "machine.h"

struct Release {
    int references;
    Scope scope;
    const Block *block;
    uint32_t birth; // of the cluster that made it
    int agent;      // within that; -1 for a barrier's clock
    uint32_t time;
    Clock clock;
    Far exported; // the clock as other clusters see it, once it has been signalled
    Release *next_free;
};

static Release *new_release(Warp *warp, Scope scope) {
    Launch *launch = warp->launch;
    Release *release = launch->free_releases ? launch->free_releases : NEW(&launch->arena, Release);
    launch->free_releases = release->next_free;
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
    release->agent = warp->agent;
    release->time = warp->queues[QUEUE_NONE].time;
    emu_publish(warp, &release->clock, true);
    return release;
}

void emu_drop_release(Launch *launch, Release *release) {
    if (!release || --release->references) return;
    clock_clear(launch, &release->clock);
    clock_clear_far(launch, &release->exported);
    release->next_free = launch->free_releases;
    launch->free_releases = release;
}

void emu_publish_fenced(Warp *warp, LaneMask lanes, Clock *into) {
    if (warp->fence_lanes & lanes) clock_join(warp->launch, into, &warp->fence->clock);
}

// ---- Sets of releases

static bool made_in(const Release *release, const Cluster *cluster) {
    return release->block->cluster == cluster && release->birth == cluster->birth;
}

// Whether acquiring `newer` makes it pointless for its cluster to acquire `older`.
static bool supersedes(const Launch *launch, const Release *newer, const Release *older) {
    if (!made_in(older, newer->block->cluster) || older->agent < 0 || newer->scope < older->scope)
        return false;
    if (newer->scope < SCOPE_DEVICE && newer->block != older->block) return false;
    return newer->clock.near[launch->plane[PLANE_VISIBLE] * launch->cluster_agents + older->agent] >=
           older->time;
}

// Returns whether it is new there.
static bool add_near(Launch *launch, Releases *set, Release *release) {
    for (int i = set->near.count - 1; i >= 0; i--)
        if (set->near.items[i] == release) return false;
    int kept = 0;
    VEC_EACH(it, &set->near) {
        bool outlived_cluster = !made_in(*it, (*it)->block->cluster);
        if (outlived_cluster || supersedes(launch, release, *it))
            emu_drop_release(launch, *it);
        else
            set->near.items[kept++] = *it;
    }
    set->near.count = kept;
    release->references++;
    VEC_PUSH(&launch->arena, &set->near, release);
    return true;
}

static void clear_releases(Launch *launch, Releases *set) {
    VEC_EACH(it, &set->near) emu_drop_release(launch, *it);
    set->near.count = 0;
    clock_clear_far(launch, &set->far);
}

void emu_reset_knowledge(Warp *warp) {
    Launch *launch = warp->launch;
    clock_clear(launch, &warp->clock);
    clear_releases(launch, &warp->observed);
    emu_drop_release(launch, warp->fence);
    emu_drop_release(launch, warp->wider_fence);
    warp->fence = warp->wider_fence = NULL;
    warp->fence_lanes = 0;
    warp->observed_version = 0;
}

// ---- From a writer to a reader

// An atomic `continues` the releases before it; a store starts afresh.
void emu_signal(Launch *launch, Place place, Release *release, bool continues) {
    if (!release && (continues || !launch->releases.count)) return;
    Releases *set = map_get_pointer(&launch->releases, place_data(place));
    if (set && !continues) clear_releases(launch, set);
    if (!release) return;
    if (!set) {
        set = NEW(&launch->arena, Releases);
        map_put_pointer(&launch->arena, &launch->releases, place_data(place), set);
    }
    if (!add_near(launch, set, release)) return;
    set->version = ++launch->signals;
    if (release->scope < SCOPE_DEVICE) return;
    if (!release->exported.planes[0])
        clock_export(release->block->cluster, &release->exported, &release->clock);
    clock_join_far(launch, &set->far, &release->exported);
}

void emu_observe(Warp *warp, Place place) {
    Launch *launch = warp->launch;
    const Releases *set =
        launch->releases.count ? map_get_pointer(&launch->releases, place_data(place)) : NULL;
    if (!set || set->version == warp->observed_version) return;
    warp->observed_version = set->version;
    clock_join_far(launch, &warp->observed.far, &set->far);
    VEC_EACH(it, &set->near)
        if (made_in(*it, warp->block->cluster)) add_near(launch, &warp->observed, *it);
}

void emu_observe_clock(Warp *warp, const Clock *clock) {
    if (!warp->launch->checks) return;
    VEC_EACH(it, &warp->observed.near) {
        if ((*it)->agent >= 0) continue;
        clock_join(warp->launch, &(*it)->clock, clock);
        return;
    }
    Release *release = new_release(warp, SCOPE_CLUSTER);
    clock_join(warp->launch, &release->clock, clock);
    VEC_PUSH(&warp->launch->arena, &warp->observed.near, release);
}

void emu_acquire(Warp *warp, Scope scope) {
    Launch *launch = warp->launch;
    Releases *observed = &warp->observed;
    int kept = 0;
    VEC_EACH(it, &observed->near) {
        Release *release = *it;
        Scope needed = release->block == warp->block ? SCOPE_BLOCK : SCOPE_CLUSTER;
        if (release->scope >= needed && scope < needed) {
            observed->near.items[kept++] = release;
            continue;
        }
        if (release->scope >= needed) clock_join(launch, &warp->clock, &release->clock);
        emu_drop_release(launch, release);
    }
    observed->near.count = kept;
    if (scope < SCOPE_DEVICE || !observed->far.planes[0]) return;
    clock_import(warp->block->cluster, &warp->clock, &observed->far);
    clock_clear_far(launch, &observed->far);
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
