// Finds the stores whose data reaches a load that steers. Shared memory is reused for all sorts of data, so
// each of its halfwords remembers its last writer. Elsewhere it is enough to know the range that each store
// has written.
#include "pass.h"

#include <string.h>

// A tile's stores come together, so the block's others of the same form are taken along. Each would cost
// a pass of its own.
static void add_feed(Pass *pass, Feed feed) {
    Surveyor *surveyor = pass->surveyor;
    int key[] = {feed.store, feed.load};
    if (map_get(&surveyor->known_feeds, key, sizeof key)) return;
    map_put(surveyor->arena, &surveyor->known_feeds, key, sizeof key, surveyor);
    const Flow *flow = surveyor->flow;
    const BasicBlock *block = &flow->blocks.items[flow->block_of[feed.store]];
    const Inst *store = &flow->code[feed.store];
    for (int pc = block->first; pc < block->end; pc++) {
        const Inst *other = &flow->code[pc];
        if (pc == feed.store || (flow->actions[pc].kind == ACT_STORE && other->space == store->space &&
                                 !strcmp(other->text, store->text)))
            VEC_PUSH(surveyor->arena, &surveyor->feeds, (Feed){pc, feed.load, feed.space});
    }
    // What steers through global memory, every block must store.
    const Slice *storer = feed.space == SPACE_GLOBAL && pass->groups ? &pass->lean : pass->slice;
    pass->is_outdated |=
        pass->groups && pass->lean.needs[feed.load] & NEED_RUN && !pass->lean.steers[feed.store];
    if (!(pass->slice->needs[feed.load] & NEED_RUN)) return;
    pass->is_outdated |= !storer->steers[feed.store] || (feed.space == SPACE_GLOBAL && !storer->communicates);
}

// ---- Global and local memory

static bool covers(Hull hull, Hull part) {
    return hull.begin <= part.begin && part.end <= hull.end;
}

static bool meets(Hull a, Hull b) {
    return a.begin < b.end && b.begin < a.end;
}

void watch_store(Pass *pass, const Subject *store, Hull part) {
    Surveyor *surveyor = pass->surveyor;
    Hull *hull = &surveyor->hulls[store->pc];
    if (covers(*hull, part)) return;
    if (!hull->end) VEC_PUSH(surveyor->arena, &surveyor->stores, store->pc);
    widen_hull(hull, part);
    surveyor->hull_changes++;
}

// Stores that have written among those that reach the load are taken along too. They fill the same array.
void watch_load(Pass *pass, Subject *load, Hull part) {
    const Surveyor *surveyor = pass->surveyor;
    if (load->checked_changes == surveyor->hull_changes && covers(load->cleared, part)) return;
    Hull array = {0};
    VEC_EACH(store, &surveyor->stores)
        if (meets(surveyor->hulls[*store], part)) widen_hull(&array, surveyor->hulls[*store]);
    VEC_EACH(store, &surveyor->stores)
        if (meets(surveyor->hulls[*store], array))
            add_feed(pass, (Feed){*store, load->pc, space_of_generic(part.begin)});
    load->checked_changes = surveyor->hull_changes;
    load->cleared = covers(array, part) ? array : part;
}

// ---- Shared memory

static size_t halfwords_of(const Pass *pass) {
    return pass->launch.clusters->blocks->shared.bytes / 2 + 1;
}

void forget_writers(Pass *pass, int place) {
    if (!pass->slice->watches_shared) return;
    size_t each = halfwords_of(pass) * (size_t)pass->launch.cluster_blocks;
    if (!pass->writers)
        pass->writers = NEW_ARRAY(&pass->launch.arena, uint16_t, each * pass->launch.cluster_count);
    memset(pass->writers + each * (size_t)place, 0, each * sizeof *pass->writers);
}

void watch_shared(Warp *warp, const Subject *subject, uint32_t address, int bytes, bool reads, bool writes) {
    Pass *pass = pass_of(warp);
    const Launch *launch = &pass->launch;
    if (!pass->slice->watches_shared) {
        pass->surveyor->reads_shared[subject->pc] |= reads;
        pass->is_outdated |= reads;
        return;
    }
    uint64_t rank = address >> RANK_SHIFT,
             offset = address % (1U << RANK_SHIFT) - (uint64_t)launch->gpu->shared_base;
    if (rank >= (uint64_t)launch->cluster_blocks || offset > warp->block->shared.bytes ||
        (uint64_t)bytes > warp->block->shared.bytes - offset)
        return;
    size_t block = (size_t)place_of_warp(warp) * (size_t)launch->cluster_blocks + rank;
    uint16_t *writers = pass->writers + block * halfwords_of(pass) + offset / 2,
             site = subject->inst.write_site;
    int count = (bytes + 1) / 2;
    // A store of one byte keeps the other, as if it had read it.
    for (int i = 0; (reads || bytes == 1) && i < count; i++)
        if (writers[i] && (reads || (writes && writers[i] != site)) && (!i || writers[i] != writers[i - 1]))
            add_feed(pass,
                     (Feed){pass->slice->kernel.sites.items[writers[i]].inst, subject->pc, SPACE_SHARED});
    for (int i = 0; writes && i < count; i++) writers[i] = site;
}
