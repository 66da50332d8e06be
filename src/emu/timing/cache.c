// Caches and footprints. See cache.h.
#include "cache.h"

#include <string.h>

enum { WAYS = 8, PAGE_LINES = 1 << 12 };

Cache new_cache(Arena *arena, double bytes) {
    uint64_t sets = (uint64_t)max_of((int64_t)(bytes / (WAYS * LINE_BYTES)), 1);
    return (Cache){NEW_ARRAY(arena, CacheLine, sets * WAYS), sets};
}

CacheLine *cache_line(Cache *cache, uint64_t key) {
    CacheLine *set = cache->lines + (scramble(key) * cache->sets >> 32) * WAYS;
    int way = 0;
    while (way < WAYS - 1 && set[way].key != key) way++;
    CacheLine line = set[way].key == key ? set[way] : (CacheLine){.key = key};
    memmove(set + 1, set, (size_t)way * sizeof *set);
    *set = line;
    return set;
}

Footprint *new_footprint(Arena *arena, const Region *region) {
    Footprint *footprint = NEW(arena, Footprint);
    *footprint =
        (Footprint){region, NEW_ARRAY(arena, uint8_t *, region->bytes / LINE_BYTES / PAGE_LINES + 2)};
    return footprint;
}

uint8_t *footprint_line(Arena *arena, Footprint *footprint, uint64_t line) {
    line -= footprint->region->base / LINE_BYTES;
    uint8_t **page = &footprint->pages[line / PAGE_LINES];
    if (!*page) *page = arena_alloc(arena, PAGE_LINES);
    return *page + line % PAGE_LINES;
}
