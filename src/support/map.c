// Hash maps with open addressing.
#include "heddle/support.h"

#include <string.h>

typedef struct MapEntry {
    const void *key; // NULL in an empty entry
    size_t key_bytes;
    uint64_t hash;
    void *value;
} MapEntry;

uint64_t hash_bytes(const void *data, size_t length) {
    const unsigned char *bytes = data;
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, length - at < 8 ? length - at : 8);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 32;
    }
    return hash;
}

static MapEntry *find(const Map *map, const void *key, size_t key_bytes, uint64_t hash) {
    for (size_t at = hash;; at++) {
        MapEntry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->key) return entry;
        if (entry->hash == hash && entry->key_bytes == key_bytes && memcmp(entry->key, key, key_bytes) == 0)
            return entry;
    }
}

static void grow(Arena *arena, Map *map) {
    Map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 8;
    map->entries = NEW_ARRAY(arena, MapEntry, map->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        const MapEntry *entry = &old.entries[i];
        if (entry->key) *find(map, entry->key, entry->key_bytes, entry->hash) = *entry;
    }
}

void *map_get(const Map *map, const void *key, size_t key_bytes) {
    return map->count ? find(map, key, key_bytes, hash_bytes(key, key_bytes))->value : NULL;
}

void map_put(Arena *arena, Map *map, const void *key, size_t key_bytes, void *value) {
    if (4 * (map->count + 1) > 3 * map->capacity) grow(arena, map);
    uint64_t hash = hash_bytes(key, key_bytes);
    MapEntry *entry = find(map, key, key_bytes, hash);
    if (!entry->key) {
        *entry = (MapEntry){arena_copy(arena, key, key_bytes), key_bytes, hash, NULL};
        map->count++;
    }
    entry->value = value;
}

void *map_get_text(const Map *map, const char *key) {
    return map_get(map, key, strlen(key));
}

void map_put_text(Arena *arena, Map *map, const char *key, void *value) {
    map_put(arena, map, key, strlen(key), value);
}

void *map_get_pointer(const Map *map, const void *key) {
    return map_get(map, (const void *)&key, sizeof key);
}

void map_put_pointer(Arena *arena, Map *map, const void *key, void *value) {
    map_put(arena, map, (const void *)&key, sizeof key, value);
}
