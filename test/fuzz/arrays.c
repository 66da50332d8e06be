// Fuzzes the readers of .npy, .npz and safetensors files, and of an index of shards. What they accept must be
// readable in full.
#include "heddle/data.h"

#include <stdlib.h>
#include <string.h>

static void read_back(Arena *arena, const Array *array) {
    size_t bytes = (size_t)array_bytes(array);
    const void *data = arena_copy(arena, array->data, bytes);
    if (!array->type || !npy_has_type(array->type)) return;
    Text saved = {.arena = arena};
    Array again;
    npy_print(&saved, array);
    if (npy_parse(arena, saved.data, saved.length, &again) || again.rank != array->rank) abort();
    if (memcmp(again.data, data, bytes) != 0) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    Array array;
    const char *bytes = (const char *)data;
    if (!array_parse(&arena, bytes, size, NULL, &array)) read_back(&arena, &array);
    if (!array_parse(&arena, bytes, size, "x", &array)) read_back(&arena, &array);
    const char *key = size % 2 ? "x" : NULL, *shard = NULL;
    if (!shard_index_parse(&arena, bytes, size, &key, &shard) && (!key || !shard)) abort();
    arena_free(&arena);
    return 0;
}
