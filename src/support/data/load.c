// Finds the array that FILE or FILE:KEY names. A file's first bytes say what it is, since a pipe has no
// extension.
#include "heddle/data.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// Files that are often given in place of an array.
static const struct {
    const char *start, *fault;
} mistakes[] = {
    {"version https://git-lfs", "is a Git LFS pointer; fetch the file itself with 'git lfs pull'"},
    {"\x1f\x8b", "is compressed with gzip; unpack it first"},
    {"\x80\x02", "is a Python pickle; save the tensor with safetensors or numpy.save"},
    {"\x80\x03", "is a Python pickle; save the tensor with safetensors or numpy.save"},
    {"\x80\x04", "is a Python pickle; save the tensor with safetensors or numpy.save"},
    {"\x80\x05", "is a Python pickle; save the tensor with safetensors or numpy.save"},
};

static bool starts_with(const char *bytes, size_t length, const char *start) {
    return length >= strlen(start) && memcmp(bytes, start, strlen(start)) == 0;
}

const char *array_parse(Arena *arena, const char *bytes, size_t length, const char *key, Array *array) {
    if (starts_with(bytes, length, "PK\3\4") || starts_with(bytes, length, "PK\5\6"))
        return npz_parse(arena, bytes, length, key, array);
    if (is_safetensors(bytes, length)) return safetensors_parse(arena, bytes, length, key, array);
    for (int i = 0; i < COUNT_OF(mistakes); i++)
        if (starts_with(bytes, length, mistakes[i].start)) return mistakes[i].fault;
    const char *fault = npy_parse(arena, bytes, length, array);
    return !fault && key ? "holds one array, which has no key" : fault;
}

// A model's file may be far larger than the one tensor that is wanted, so it is mapped, and never unmapped.
static const char *file_bytes(Arena *arena, const char *path, size_t *length) {
    struct stat status;
    int file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0) return read_file(arena, path, length);
    const char *bytes = mmap(NULL, *length = (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return bytes == MAP_FAILED ? read_file(arena, path, length) : bytes;
}

// Both a path and a key may have colons, so the path is the longest that exists. Returns the key, or NULL.
static const char *split_word(Arena *arena, const char *word, const char **path) {
    for (const char *end = word + strlen(word); end; end = memrchr(word, ':', (size_t)(end - word))) {
        *path = arena_strndup(arena, word, (size_t)(end - word));
        if (access(*path, F_OK) == 0) return *end ? end + 1 : NULL;
    }
    *path = word;
    return NULL;
}

const char *array_load(Arena *arena, const char *word, const char **path, Array *array) {
    const char *key = split_word(arena, word, path);
    size_t length;
    const char *bytes = file_bytes(arena, *path, &length), *extension = strrchr(*path, '.');
    if (bytes && extension && strcmp(extension, ".json") == 0) {
        const char *shard, *fault = shard_index_parse(arena, bytes, length, &key, &shard);
        if (fault) return fault;
        *path = arena_printf(arena, "%.*s%s", (int)(file_name(*path) - *path), *path, shard);
        bytes = file_bytes(arena, *path, &length);
    }
    if (!bytes) return arena_printf(arena, "cannot be read: %s", strerror(errno));
    return array_parse(arena, bytes, length, key, array);
}
