// Arenas, and the vectors and text that grow in them.
#include "heddle/support.h"

#include <stdlib.h>
#include <string.h>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#endif
#endif
#ifdef ASAN_POISON_MEMORY_REGION
enum { RED_ZONE_BYTES = 16 };
#else
enum { RED_ZONE_BYTES = 0 };
#define ASAN_POISON_MEMORY_REGION(at, bytes) ((void)(at), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(at, bytes) ((void)(at), (void)(bytes))
#endif

enum { CHUNK_BYTES = 64 << 10 };

typedef struct ArenaChunk {
    struct ArenaChunk *next;
    _Alignas(16) char data[];
} ArenaChunk;

static char *add_chunk(Arena *arena, size_t bytes) {
    ArenaChunk *chunk = bytes < SIZE_MAX / 2 ? calloc(1, sizeof *chunk + bytes) : NULL;
    if (!chunk) abandon(EXIT_FAULT, "heddle: error: out of memory (%zu more bytes were needed)\n", bytes);
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    arena->total_bytes += bytes;
    return chunk->data;
}

void *arena_alloc(Arena *arena, size_t bytes) {
    if (bytes > CHUNK_BYTES / 4) return add_chunk(arena, bytes);
    size_t taken = (bytes + 15) / 16 * 16 + RED_ZONE_BYTES;
    if (!arena->next || taken > (size_t)(arena->end - arena->next)) {
        arena->next = add_chunk(arena, CHUNK_BYTES);
        arena->end = arena->next + CHUNK_BYTES;
        ASAN_POISON_MEMORY_REGION(arena->next, CHUNK_BYTES);
    }
    char *block = arena->next;
    arena->next += taken;
    ASAN_UNPOISON_MEMORY_REGION(block, bytes);
    return block;
}

void *arena_copy(Arena *arena, const void *data, size_t bytes) {
    void *copy = arena_alloc(arena, bytes);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

char *arena_strndup(Arena *arena, const char *text, size_t length) {
    char *copy = arena_alloc(arena, length + 1);
    return length ? memcpy(copy, text, length) : copy;
}

static size_t formatted_length(const char *format, va_list arguments) {
    va_list copy;
    va_copy(copy, arguments);
    int length = vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    return length > 0 ? (size_t)length : 0;
}

char *arena_vprintf(Arena *arena, const char *format, va_list arguments) {
    size_t bytes = formatted_length(format, arguments) + 1;
    char *text = arena_alloc(arena, bytes);
    vsnprintf(text, bytes, format, arguments);
    return text;
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

void arena_free(Arena *arena) {
    for (ArenaChunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    *arena = (Arena){0};
}

void *vec_reserve(Arena *arena, void *items, int count, int *capacity, size_t item_bytes) {
    if (count < *capacity) return items;
    *capacity = count < 2 ? 4 : 2 * count;
    void *grown = arena_alloc(arena, (size_t)*capacity * item_bytes);
    return count ? memcpy(grown, items, (size_t)count * item_bytes) : grown;
}

// Makes room for `more` bytes and a NUL, and returns where they go.
static char *text_extend(Text *text, size_t more) {
    if (text->length + more >= text->capacity) {
        text->capacity = 2 * text->length + more + 64;
        char *grown = arena_alloc(text->arena, text->capacity);
        text->data = text->length ? memcpy(grown, text->data, text->length) : grown;
    }
    text->length += more;
    text->data[text->length] = '\0';
    return text->data + text->length - more;
}

void text_append(Text *text, const void *bytes, size_t length) {
    if (length) memcpy(text_extend(text, length), bytes, length);
}

void text_puts(Text *text, const char *string) {
    text_append(text, string, strlen(string));
}

void text_printf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = formatted_length(format, arguments);
    vsnprintf(text_extend(text, length), length + 1, format, arguments);
    va_end(arguments);
}

const char *text_string(const Text *text) {
    return text->data ? text->data : "";
}
