// Reading whole files.
#include "heddle/support.h"

#include <errno.h>

enum { MAX_READ_BYTES = 255 << 20 }; // A pipe or a device may never end.

char *read_file(Arena *arena, const char *path, size_t *length) {
    FILE *file = fopen(path, "rb");
    if (!file) return NULL;
    Text text = {.arena = arena};
    char block[1 << 14];
    while (!feof(file) && !ferror(file) && text.length <= MAX_READ_BYTES)
        text_append(&text, block, fread(block, 1, sizeof block, file));
    bool failed = ferror(file) || text.length > MAX_READ_BYTES;
    int cause = ferror(file) ? errno : EFBIG;
    fclose(file);
    errno = cause;
    if (failed) return NULL;
    *length = text.length;
    return text.data ? text.data : arena_alloc(arena, 1);
}
