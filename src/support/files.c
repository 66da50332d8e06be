// Reading whole files, and their names.
#include "heddle/support.h"

#include <errno.h>
#include <string.h>

enum { MAX_FILE_BYTES = 255 << 20 };

char *read_file_until(Arena *arena, const char *path, size_t limit_bytes, size_t *length) {
    FILE *file = fopen(path, "rb");
    if (!file) return NULL;
    Text text = {.arena = arena};
    char block[1 << 14];
    while (!feof(file) && !ferror(file) && text.length <= limit_bytes)
        text_append(&text, block, fread(block, 1, sizeof block, file));
    bool failed = ferror(file);
    int cause = errno;
    fclose(file);
    errno = cause;
    if (failed) return NULL;
    *length = text.length;
    return text.data ? text.data : arena_alloc(arena, 1);
}

char *read_file(Arena *arena, const char *path, size_t *length) {
    char *bytes = read_file_until(arena, path, MAX_FILE_BYTES, length);
    if (!bytes || *length <= MAX_FILE_BYTES) return bytes;
    errno = EFBIG;
    return NULL;
}

const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
