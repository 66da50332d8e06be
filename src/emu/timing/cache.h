// Which sectors of global memory a launch has touched, and which of them a cache still holds.
#ifndef HEDDLE_EMU_CACHE_H
#define HEDDLE_EMU_CACHE_H

#include "figures.h"

// Sectors are bits, four for a line.
typedef struct CacheLine {
    uint64_t key;
    uint32_t filled_at;
    uint16_t filler; // the block that asked for it then
    uint8_t valid, dirty;
} CacheLine;

// Set-associative, and evicts the line that was used least recently.
typedef struct Cache {
    CacheLine *lines;
    uint64_t sets;
} Cache;

Cache new_cache(Arena *arena, double bytes);
CacheLine *cache_line(Cache *cache, uint64_t key); // one that was absent comes with no valid sector

// For each line of an allocation, the sectors that were touched, and above them those that were written.
typedef struct Footprint {
    const Region *region;
    uint8_t **pages;
} Footprint;

Footprint *new_footprint(Arena *arena, const Region *region);
uint8_t *footprint_line(Arena *arena, Footprint *footprint, uint64_t line);

static inline uint64_t scramble(uint64_t key) {
    key *= 0x9E3779B97F4A7C15;
    return (key ^ key >> 32) * 0xBF58476D1CE4E5B9 >> 32;
}
static inline int count_sectors(unsigned sectors) {
    return (int)(0x4332322132212110 >> 4 * sectors & 15);
}

#endif
