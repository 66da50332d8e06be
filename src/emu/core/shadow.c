// Finds races. Each cell of memory remembers its last weak write and the accesses since that do not
// follow one another. A page's cells start 16 bytes wide, and split when a narrower access comes.
#include "machine.h"

#include <string.h>

enum { PAGE_SHIFT = 9, PAGE_BYTES = 1 << PAGE_SHIFT, WIDEST_SHIFT = 4 };

// Thousands of warps may read one global cell, so it keeps only this many besides the first.
enum { GLOBAL_READERS = 3 };

// A read, or a strong write.
typedef struct Reader {
    Stamp stamp;
    struct Reader *next;
} Reader;

typedef struct Cell {
    Stamp write;
    Reader readers; // its stamp is empty if there are none
} Cell;

typedef struct ShadowPage {
    Cell *cells;
    int shift;
} ShadowPage;

typedef struct Access {
    Warp *warp;
    Stamp stamp;
    const Site *site, *sites;
    Place place;
    Plane fenced;
} Access;

Stamp emu_stamp(const Warp *warp, QueueKind queue, uint16_t site, int lane) {
    int agent = warp->block->cluster->first_agent + warp->agent + warp->launch->queue_agent[queue];
    return (Stamp){.time = warp->queues[queue].time, .agent = agent, .site = site, .lane = lane};
}

// ---- Pages

static Reader *new_reader(Launch *launch, Stamp stamp, Reader *next) {
    Reader *reader = launch->free_readers ? launch->free_readers : NEW(&launch->arena, Reader);
    launch->free_readers = reader->next;
    *reader = (Reader){stamp, next};
    return reader;
}

static void clear_readers(Launch *launch, Cell *cell) {
    for (Reader *reader = cell->readers.next, *next; reader; reader = next) {
        next = reader->next;
        reader->next = launch->free_readers;
        launch->free_readers = reader;
    }
    cell->readers = (Reader){0};
}

// Spare pages of cells are chained through their first cell.
static Cell *new_cells(Launch *launch, int shift) {
    Cell *cells = launch->free_cells[shift];
    if (!cells) return NEW_ARRAY(&launch->arena, Cell, PAGE_BYTES >> shift);
    launch->free_cells[shift] = (Cell *)cells->readers.next;
    return memset(cells, 0, (PAGE_BYTES >> shift) * sizeof(Cell));
}

static void free_page(Launch *launch, ShadowPage *page) {
    if (!page->cells) return;
    for (int i = 0; i < PAGE_BYTES >> page->shift; i++) clear_readers(launch, &page->cells[i]);
    page->cells->readers.next = (Reader *)launch->free_cells[page->shift];
    launch->free_cells[page->shift] = page->cells;
    page->cells = NULL;
}

static void split_page(Launch *launch, ShadowPage *page, int shift) {
    Cell *cells = new_cells(launch, shift);
    for (int i = 0; page->cells && i < PAGE_BYTES >> shift; i++) {
        const Cell *whole = &page->cells[i >> (page->shift - shift)];
        cells[i] = (Cell){whole->write, {whole->readers.stamp, NULL}};
        for (const Reader *reader = whole->readers.next; reader; reader = reader->next)
            cells[i].readers.next = new_reader(launch, reader->stamp, cells[i].readers.next);
    }
    free_page(launch, page);
    *page = (ShadowPage){cells, shift};
}

static uint64_t page_count(const Region *region) {
    return (region->bytes >> PAGE_SHIFT) + 1;
}

// The cell that starts at the place and is no wider than `*bytes`, which is set to its width.
static inline Cell *cell_at(Launch *launch, Place place, uint64_t *bytes) {
    Region *region = place.region;
    if (!region->pages) {
        region->pages = NEW_ARRAY(&launch->arena, ShadowPage, page_count(region));
        VEC_PUSH(&launch->arena, &launch->shadowed, region);
    }
    ShadowPage *page = &region->pages[place.offset >> PAGE_SHIFT];
    int shift = (int)min_of(__builtin_ctzll(place.offset | 1U << WIDEST_SHIFT), floor_log2((int64_t)*bytes));
    if (!page->cells || page->shift > shift) split_page(launch, page, shift);
    *bytes = (uint64_t)1 << page->shift;
    return &page->cells[place.offset % PAGE_BYTES >> page->shift];
}

void emu_drop_shadow(Launch *launch, Region *region) {
    for (uint64_t i = 0; region->pages && i < page_count(region); i++) free_page(launch, &region->pages[i]);
}

void emu_forget(Launch *launch, Place place, uint64_t bytes) {
    for (uint64_t width; launch->checks && bytes; bytes -= width, place.offset += width) {
        width = bytes;
        Cell *cell = cell_at(launch, place, &width);
        clear_readers(launch, cell);
        cell->write = (Stamp){0};
    }
}

Stamp emu_last_write(Place place) {
    const ShadowPage *page = place.region->pages ? &place.region->pages[place.offset >> PAGE_SHIFT] : NULL;
    return page && page->cells ? page->cells[place.offset % PAGE_BYTES >> page->shift].write : (Stamp){0};
}

// ---- Judging a pair of accesses

static Plane plane_between(const Access *access, const Site *earlier) {
    if (earlier->async_proxy) return PLANE_ORDER;
    if (access->site->async_proxy && (!earlier->feeds_async || access->warp->launch->strict))
        return access->fenced;
    return earlier->writes ? PLANE_VISIBLE : PLANE_ORDER;
}

static inline bool follows(const Access *access, Stamp earlier) {
    Plane plane = plane_between(access, &access->sites[earlier.site]);
    return emu_knows(access->warp, access->stamp.lane, earlier, plane);
}

// The narrowest scope that holds both the warp and the agent.
static Scope distance(const Warp *warp, Stamp stamp) {
    const Launch *launch = warp->launch;
    const Cluster *cluster = warp->block->cluster;
    int agent = (int)stamp.agent - cluster->first_agent;
    if (agent < 0 || agent >= launch->cluster_agents || stamp.time < cluster->birth) return SCOPE_DEVICE;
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
    if (site->reserves && warp->launch->strict)
        why = "it holds a barrier that was not invalidated";
    else if (site->read_only || access->site->read_only)
        why = "one takes the memory to be read-only";
    else if (emu_knows(warp, access->stamp.lane, earlier, PLANE_ORDER))
        why = access->site->async_proxy ? "a proxy fence is missing between them"
                                        : "their scopes are too narrow";
    emu_report(warp, access->stamp.lane, STATUS_RACE, "a %s of %s meets an earlier %s: %s",
               access->site->writes ? "write" : "read", emu_describe(warp->launch, access->place),
               site->writes ? "write" : "read", why);
    emu_report_stamp(warp->launch, "earlier:", earlier);
    emu_abort(warp->launch);
}

// Returns whether the access follows the earlier one. Faults if it conflicts with it instead.
static inline bool judge(const Access *access, Stamp earlier) {
    const Site *site = &access->sites[earlier.site];
    bool conflicts = site->writes || access->site->writes;
    bool reserved = site->reserves && access->warp->launch->strict;
    if (conflicts && (reserved || site->read_only || access->site->read_only)) report_race(access, earlier);
    if (follows(access, earlier)) return true;
    if (conflicts && !morally_strong(access, earlier)) report_race(access, earlier);
    return false;
}

static void add_reader(const Access *access, Cell *cell) {
    Launch *launch = access->warp->launch;
    Reader *spare = NULL, *last = NULL;
    Stamp stamp = access->stamp;
    int count = 0;
    for (Reader *reader = &cell->readers; reader; last = reader, reader = reader->next, count++) {
        Stamp old = reader->stamp;
        const Site *site = &access->sites[old.site];
        bool ordered = judge(access, old);
        if (spare || site->writes != access->site->writes || site->read_only > access->site->read_only)
            continue;
        if (ordered && site->scope >= access->site->scope) {
            spare = reader;
        } else if (old.agent == stamp.agent && old.time >= access->warp->block->cluster->birth &&
                   site->scope == access->site->scope) {
            spare = reader;
            if (old.lane != stamp.lane) stamp.lane = SEVERAL_LANES;
        }
    }
    if (!spare && access->place.region->space == SPACE_GLOBAL && count > GLOBAL_READERS) spare = last;
    if (spare)
        spare->stamp = stamp;
    else
        cell->readers.next = new_reader(launch, stamp, cell->readers.next);
}

static inline void touch_cell(const Access *access, Cell *cell) {
    if (cell->write.time) judge(access, cell->write);
    if (access->site->writes && access->site->scope == SCOPE_NONE) {
        for (const Reader *reader = &cell->readers; reader && reader->stamp.time; reader = reader->next)
            judge(access, reader->stamp);
        clear_readers(access->warp->launch, cell);
        cell->write = access->stamp;
    } else if (cell->readers.stamp.time) {
        add_reader(access, cell);
    } else {
        cell->readers.stamp = access->stamp;
    }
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
    block->visitors[(int)stamp.agent - block->cluster->first_agent] = stamp;
}

void emu_touch(Warp *warp, Stamp stamp, Place place, uint64_t bytes) {
    Launch *launch = warp->launch;
    Space space = place.region->space;
    if (!launch->checks || space == SPACE_LOCAL || space == SPACE_PARAM) return;
    if (place.region->block && place.region->block != warp->block)
        emu_visit(warp, stamp, place.region->block);
    const Site *sites = launch->kernel->sites.items;
    Access access = {warp,  stamp, &sites[stamp.site],
                     sites, place, space == SPACE_GLOBAL ? PLANE_FENCED_GLOBAL : PLANE_FENCED_SHARED};
    for (uint64_t width; bytes; bytes -= width, access.place.offset += width) {
        width = bytes;
        touch_cell(&access, cell_at(launch, access.place, &width));
    }
}

bool emu_repeats_write(const Warp *warp, Stamp stamp, Place place) {
    Stamp last = emu_last_write(place);
    return last.time && last.site == stamp.site && distance(warp, last) <= SCOPE_BLOCK &&
           !emu_knows(warp, stamp.lane, last, PLANE_ORDER);
}
