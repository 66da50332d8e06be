// Reads one array of a .npz file, which is a zip archive of .npy files.
#include "headers.h"

#include <string.h>
#include <zip.h>

enum { DEFLATE_MOST_RATIO = 1032 };

static const char *read_member(Arena *arena, zip_t *archive, zip_uint64_t index, size_t archive_bytes,
                               Array *array) {
    zip_stat_t status;
    zip_file_t *member =
        zip_stat_index(archive, index, 0, &status) ? NULL : zip_fopen_index(archive, index, 0);
    if (!member) return arena_printf(arena, "cannot be unpacked: %s", zip_strerror(archive));
    const char *fault = NULL;
    if (status.size / DEFLATE_MOST_RATIO > archive_bytes) {
        fault = "is damaged: a member claims more bytes than the archive can hold";
    } else if (!fits_in_memory(status.size)) {
        fault = "holds an array that this computer has too little memory for";
    } else {
        // Asking for one byte more reaches the member's end, which is where libzip compares the checksum.
        char *bytes = arena_alloc(arena, status.size + 1);
        zip_int64_t length = zip_fread(member, bytes, status.size + 1);
        if (length < 0 || zip_fread(member, bytes + status.size, 1) < 0)
            fault = arena_printf(arena, "cannot be unpacked: %s", zip_file_strerror(member));
        else if ((fault = npy_parse(arena, bytes, (size_t)length, array)))
            fault = arena_printf(arena, "has a member '%.100s' that %s", status.name, fault);
    }
    zip_fclose(member);
    return fault;
}

static const char *read_archive(Arena *arena, zip_t *archive, size_t length, const char *key, Array *array) {
    Keys keys = {0};
    VEC(zip_uint64_t) members = {0};
    for (zip_uint64_t i = 0, count = (zip_uint64_t)zip_get_num_entries(archive, 0); i < count; i++) {
        const char *name = zip_get_name(archive, i, 0), *extension = name ? strrchr(name, '.') : NULL;
        if (name && strcmp(file_name(name), "data.pkl") == 0)
            return "is a PyTorch checkpoint; save the tensor with safetensors or numpy.save";
        if (!extension || strcmp(extension, ".npy") != 0) continue;
        VEC_PUSH(arena, &keys, arena_strndup(arena, name, (size_t)(extension - name)));
        VEC_PUSH(arena, &members, i);
    }
    int found;
    const char *fault = keys_find(arena, &keys, key, &found);
    return fault || !members.items ? fault : read_member(arena, archive, members.items[found], length, array);
}

const char *npz_parse(Arena *arena, const char *bytes, size_t length, const char *key, Array *array) {
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = zip_source_buffer_create(bytes, length, false, &error);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : NULL;
    const char *fault;
    if (archive) {
        fault = read_archive(arena, archive, length, key, array);
        zip_discard(archive);
    } else {
        fault = arena_printf(arena, "is a zip archive that is cut off or damaged (%s)",
                             zip_error_strerror(&error));
        zip_source_free(source);
    }
    zip_error_fini(&error);
    return fault;
}
