// Finds races. Each cell of memory has a history: its last weak write, and the accesses since that do not
// follow one another. Cells that were accessed alike, as a bulk copy's are, share one history and are judged
// once. A page's cells start 16 bytes wide, and split when a narrower access comes.
#include "machine.h"

#include <string.h>

enum { PAGE_SHIFT = 9, PAGE_BYTES = 1 << PAGE_SHIFT, WIDEST_SHIFT = 4 };

// Thousands of warps may read one global cell, so its history stops growing at this size class.
enum { LARGEST_GLOBAL_CLASS = 1, SMALLEST_HISTORY_BYTES = 32 };

// It changes in place only while one cell refers to it. NULL is the history of an untouched cell.
typedef struct CellHistory {
    uint32_t references;
    uint32_t count : 24, size_class : 7, has_writes : 1;
    union {
        Stamp write;
        struct CellHistory *next_free;
    };
    Stamp others[]; // reads, and strong writes
} History;

typedef History *Cell;

// An access that passed, and what it made of a history. Knowledge only grows, so it would pass again.
typedef struct Change {
    Stamp stamp;
    History *from, *to;
} Change;

typedef struct Shadow {
    VEC(Region *) regions;
    History *free_histories[32];
    Cell *free_cells[WIDEST_SHIFT + 1]; // chained through their first cell
    Change changes[2];                  // the last of a read, and of a write
} Shadow;

typedef struct ShadowPage {
    Cell *cells;
    int shift;
} ShadowPage;

typedef struct Access {
    Warp *warp;
    Stamp stamp;
    const Site *site, *sites;
    Place place;
} Access;

Stamp emu_stamp(const Warp *warp, QueueKind queue, uint16_t site, int lane) {
    int agent = warp->block->cluster->first_agent + warp->agent + warp->launch->queue_agent[queue];
    return (Stamp){.time = warp->queues[queue].time, .agent = agent, .site = site, .lane = lane};
}

// ---- Histories

static int capacity(int size_class) {
    return (int)((((size_t)SMALLEST_HISTORY_BYTES << size_class) - sizeof(History)) / sizeof(Stamp));
}

static inline History *keep(History *history) {
    if (history) history->references++;
    return history;
}

static inline void drop(Shadow *shadow, History *history) {
    if (!history || --history->references) return;
    history->next_free = shadow->free_histories[history->size_class];
    shadow->free_histories[history->size_class] = history;
}

// Gives the cell a history of its own, with room for `room` others, of which the first `kept` are as before.
static inline History *own_history(Launch *launch, Cell *cell, int kept, int room) {
    History *old = *cell;
    if (old && old->references == 1 && room <= capacity(old->size_class)) return old;
    int size_class = 0;
    while (capacity(size_class) < room) size_class++;
    History **spare = &launch->shadow->free_histories[size_class];
    History *history =
        *spare ? *spare : arena_alloc(&launch->arena, (size_t)SMALLEST_HISTORY_BYTES << size_class);
    *spare = history->next_free;
    *history = (History){.references = 1, .size_class = size_class, .write = old ? old->write : (Stamp){0}};
    for (int i = 0; old && i < kept; i++) history->others[i] = old->others[i];
    drop(launch->shadow, old);
    return *cell = history;
}

// ---- Pages

static void free_page(Shadow *shadow, ShadowPage *page) {
    if (!page->cells) return;
    for (int i = 0; i < PAGE_BYTES >> page->shift; i++) drop(shadow, page->cells[i]);
    page->cells[0] = (Cell)shadow->free_cells[page->shift];
    shadow->free_cells[page->shift] = page->cells;
    page->cells = NULL;
}

static void split_page(Launch *launch, ShadowPage *page, int shift) {
    Cell **spare = &launch->shadow->free_cells[shift];
    Cell *cells = *spare ? *spare : NEW_ARRAY(&launch->arena, Cell, PAGE_BYTES >> shift);
    *spare = (Cell *)cells[0];
    for (int i = 0; i < PAGE_BYTES >> shift; i++)
        cells[i] = page->cells ? keep(page->cells[i >> (page->shift - shift)]) : NULL;
    free_page(launch->shadow, page);
    *page = (ShadowPage){cells, shift};
}

static uint64_t page_count(const Region *region) {
    return (region->bytes >> PAGE_SHIFT) + 1;
}

static void start_shadow(Launch *launch, Region *region) {
    if (!launch->shadow) launch->shadow = NEW(&launch->arena, Shadow);
    region->pages = NEW_ARRAY(&launch->arena, ShadowPage, page_count(region));
    VEC_PUSH(&launch->arena, &launch->shadow->regions, region);
}

void emu_end_shadows(Launch *launch) {
    if (launch->shadow)
        VEC_EACH(region, &launch->shadow->regions) (*region)->pages = NULL;
}

// The cell that starts at the place and is no wider than `*bytes`, which is set to its width.
static inline Cell *cell_at(Launch *launch, Place place, uint64_t *bytes) {
    Region *region = place.region;
    if (!region->pages) start_shadow(launch, region);
    ShadowPage *page = &region->pages[place.offset >> PAGE_SHIFT];
    int shift = (int)min_of(__builtin_ctzll(place.offset | 1U << WIDEST_SHIFT), floor_log2((int64_t)*bytes));
    if (!page->cells || page->shift > shift) split_page(launch, page, shift);
    *bytes = (uint64_t)1 << page->shift;
    return &page->cells[place.offset % PAGE_BYTES >> page->shift];
}

void emu_drop_shadow(Launch *launch, Region *region) {
    for (uint64_t i = 0; region->pages && i < page_count(region); i++)
        free_page(launch->shadow, &region->pages[i]);
}

void emu_forget(Launch *launch, Place place, uint64_t bytes) {
    for (uint64_t width; launch->checks && bytes; bytes -= width, place.offset += width) {
        width = bytes;
        Cell *cell = cell_at(launch, place, &width);
        drop(launch->shadow, *cell);
        *cell = NULL;
    }
}

Stamp emu_last_write(Place place) {
    const ShadowPage *page = place.region->pages ? &place.region->pages[place.offset >> PAGE_SHIFT] : NULL;
    const History *history =
        page && page->cells ? page->cells[place.offset % PAGE_BYTES >> page->shift] : NULL;
    return history ? history->write : (Stamp){0};
}

// ---- Judging a pair of accesses

static Plane plane_between(const Access *access, const Site *earlier) {
    if (earlier->async_proxy) return PLANE_ORDER;
    if (access->site->async_proxy &&
        (!earlier->feeds_async || access->warp->launch->rules & RULE_EVERY_FENCE))
        return access->place.region->space == SPACE_GLOBAL ? PLANE_FENCED_GLOBAL : PLANE_FENCED_SHARED;
    return earlier->writes ? PLANE_VISIBLE : PLANE_ORDER;
}

static inline bool follows(const Access *access, Stamp earlier) {
    Plane plane = plane_between(access, &access->sites[earlier.site]);
    return emu_knows_access(access->warp, access->stamp.lane, earlier, plane);
}

// The narrowest scope that holds both the warp and the agent.
static Scope distance(const Warp *warp, Stamp stamp) {
    const Launch *launch = warp->launch;
    const Cluster *cluster = warp->block->cluster;
    if (!is_from_cluster(cluster, stamp)) return SCOPE_DEVICE;
    int agent = agent_in_cluster(cluster, stamp);
    if (agent == warp->agent) return SCOPE_WARP;
    return agent / launch->block_agents == warp->block->rank ? SCOPE_BLOCK : SCOPE_CLUSTER;
}

static bool morally_strong(const Access *access, Stamp earlier) {
    Scope narrower = (Scope)min_of(access->site->scope, access->sites[earlier.site].scope);
    return narrower != SCOPE_NONE && narrower >= distance(access->warp, earlier);
}

static _Noreturn void report_race(const Access *access, Stamp earlier) {
    Warp *warp = access->warp;
    const Site *site = &access->sites[earlier.site];
    const char *why = "nothing orders them";
    if (site->reserves && warp->launch->rules & RULE_INVALIDATE)
        why = "it holds a barrier that was not invalidated";
    else if (site->read_only || access->site->read_only)
        why = "one takes the memory to be read-only";
    else if (emu_knows(warp, access->stamp.lane, earlier, plane_between(access, site)))
        why = "only another lane of the earlier warp orders them";
    else if (emu_knows(warp, access->stamp.lane, earlier, PLANE_ORDER))
        why = access->site->async_proxy ? "a proxy fence is missing between them"
                                        : "their scopes are too narrow";
    emu_report(warp, access->stamp.lane, STATUS_RACE, "a %s of %s meets an earlier %s: %s",
               access->site->writes ? "write" : "read", emu_describe(warp->launch, access->place),
               site->writes ? "write" : "read", why);
    emu_report_stamp(warp->launch, "earlier:", earlier);
    emu_abort(warp->launch);
}

static inline void judge(const Access *access, Stamp earlier) {
    const Site *site = &access->sites[earlier.site];
    if (!site->writes && !access->site->writes) return;
    bool reserved = site->reserves && access->warp->launch->rules & RULE_INVALIDATE;
    if (reserved || site->read_only || access->site->read_only) report_race(access, earlier);
    if (!morally_strong(access, earlier) && !follows(access, earlier)) report_race(access, earlier);
}

// Whether whatever conflicts with the earlier access also conflicts with this one.
static bool stands_for(const Access *access, Stamp earlier) {
    const Site *site = &access->sites[earlier.site];
    return site->writes == access->site->writes && site->read_only <= access->site->read_only &&
           site->scope >= access->site->scope;
}

// The entry that the access can take over, or else the one past the last. One agent's lanes share an entry.
static int entry_for(const Access *access, const History *history, Stamp *stamp) {
    int count = history->count;
    for (int i = 0; i < count; i++) {
        Stamp old = history->others[i];
        if (old.agent != stamp->agent || old.time < access->warp->block->cluster->birth ||
            !stands_for(access, old))
            continue;
        if (old.lane != stamp->lane && (old.time == stamp->time || !follows(access, old)))
            stamp->lane = SEVERAL_LANES;
        return i;
    }
    if (count < capacity(history->size_class)) return count;
    for (int i = 0; i < count; i++)
        if (stands_for(access, history->others[i]) && follows(access, history->others[i])) return i;
    return count -
           (access->place.region->space == SPACE_GLOBAL && history->size_class >= LARGEST_GLOBAL_CLASS);
}

static inline void record(const Access *access, Cell *cell) {
    Launch *launch = access->warp->launch;
    const History *old = *cell;
    int count = old ? old->count : 0;
    if (old && old->write.time) judge(access, old->write);
    for (int i = 0; i < count && (access->site->writes || old->has_writes); i++)
        judge(access, old->others[i]);
    if (access->site->writes && access->site->scope == SCOPE_NONE) {
        History *history = own_history(launch, cell, 0, 0);
        history->write = access->stamp;
        history->count = history->has_writes = 0;
        return;
    }
    Stamp stamp = access->stamp;
    int entry = old ? entry_for(access, old, &stamp) : 0, room = count + (entry == count);
    bool has_writes = access->site->writes || (old && old->has_writes);
    History *history = own_history(launch, cell, count, room);
    history->others[entry] = stamp;
    history->count = room;
    history->has_writes = has_writes;
}

static inline bool repeat(Shadow *shadow, const Change *change, Stamp stamp, Cell *cell) {
    if (change->from != *cell || memcmp(&change->stamp, &stamp, sizeof stamp) != 0) return false;
    drop(shadow, *cell);
    *cell = keep(change->to);
    return true;
}

static void touch_cell(const Access *access, Cell *cell) {
    Shadow *shadow = access->warp->launch->shadow;
    if (*cell && (*cell)->references == 1) {
        record(access, cell);
        return;
    }
    Change *change = &shadow->changes[access->site->writes];
    drop(shadow, change->to);
    drop(shadow, change->from);
    *change = (Change){.from = keep(*cell)};
    record(access, cell);
    change->stamp = access->stamp;
    change->to = keep(*cell);
}

static bool knows_it_started(const Warp *warp, const Block *block) {
    if (warp->block->cluster->phase > 0) return true;
    for (int i = 0; warp->clock.near && i < warp->launch->block_warps; i++)
        if (warp->clock.near[block->warps[i].agent] >= block->cluster->birth) return true;
    return false;
}

void emu_visit(Warp *warp, Stamp stamp, Block *block) {
    if (block == warp->block || !block->visitors) return;
    if (!block->live_warps || !knows_it_started(warp, block))
        EMU_FAULT(warp, stamp.lane, STATUS_RACE, "the block of rank %d, whose shared memory this uses, %s",
                  block->rank, block->live_warps ? "may not have started" : "has exited");
    block->visitors[agent_in_cluster(block->cluster, stamp)] = stamp;
}

void emu_need_prior_over(Warp *warp, int lane, const char *what) {
    LaneMask lanes = lane == SEVERAL_LANES ? warp->active : lane_bit(lane);
    if (!warp->launch->checks || !warp->launch->shape.dependent || !(lanes & ~warp->after_prior)) return;
    VEC_EACH(wait, &warp->block->cluster->prior_waits) {
        if (!emu_knows_access(warp, lane, *wait, PLANE_VISIBLE)) continue;
        warp->after_prior |= lanes;
        return;
    }
    EMU_FAULT(warp, lane, STATUS_RACE,
              "%s of global memory may meet the launch before: no wait for it covers this", what);
}

// ptxas 13.0 moves a load of read-only memory above the wait, even across a barrier.
static void check_prior_over(Warp *warp, int lane, const Site *site) {
    emu_need_prior_over(warp, lane, site->writes ? "a write" : "a read");
    if (site->read_only)
        EMU_FAULT(
            warp, lane, STATUS_RACE,
            "a read of global memory may meet the launch before: it takes the memory to be read-only, so "
            "the assembler may move it above the wait");
}

void emu_touch(Warp *warp, Stamp stamp, Place place, uint64_t bytes) {
    Launch *launch = warp->launch;
    Space space = place.region->space;
    if (!launch->checks || space == SPACE_LOCAL || space == SPACE_PARAM) return;
    if (place.region->block && place.region->block != warp->block)
        emu_visit(warp, stamp, place.region->block);
    const Site *sites = launch->kernel->sites.items;
    const Site *site = &sites[stamp.site];
    if (space == SPACE_GLOBAL && launch->shape.dependent) check_prior_over(warp, stamp.lane, site);
    for (uint64_t width; bytes; bytes -= width, place.offset += width) {
        width = bytes;
        Cell *cell = cell_at(launch, place, &width);
        if (!repeat(launch->shadow, &launch->shadow->changes[site->writes], stamp, cell))
            touch_cell(&(Access){warp, stamp, site, sites, place}, cell);
    }
}

bool emu_repeats_write(const Warp *warp, Stamp stamp, Place place) {
    Stamp last = emu_last_write(place);
    return last.time && last.site == stamp.site && distance(warp, last) <= SCOPE_BLOCK &&
           !emu_knows(warp, stamp.lane, last, PLANE_ORDER);
}
