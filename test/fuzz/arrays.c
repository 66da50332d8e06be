// Fuzzes the readers of .npy and safetensors files. What either accepts must be readable in full.
#include "heddle/data.h"

#include <stdlib.h>
#include <string.h>

static void read_back(Arena *arena, const Array *array) {
    size_t bytes = (size_t)(array_count(array) * array->element_bytes);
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
    if (!npy_parse(&arena, bytes, size, &array)) read_back(&arena, &array);
    if (!safetensors_parse(&arena, bytes, size, NULL, &array)) read_back(&arena, &array);
    if (!safetensors_parse(&arena, bytes, size, "x", &array)) read_back(&arena, &array);
    arena_free(&arena);
    return 0;
}
