// Reads one array of a .npz file, which is a zip archive of .npy files.
#include "headers.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <string.h>

enum { DEFLATE_MOST_RATIO = 1032 };

typedef struct {
    Arena *arena;
    const char *bytes;
    size_t length;
    struct archive *archive;
    struct archive_entry *member; // the current one
    const char *fault;
} Reader;

static const char *complaint(const Reader *reader) {
    const char *text = archive_error_string(reader->archive);
    return text ? arena_strndup(reader->arena, text, strcspn(text, "\n")) : "it ends early";
}

static void rewind_archive(Reader *reader) {
    archive_read_free(reader->archive);
    if (!(reader->archive = archive_read_new())) abandon(EXIT_FAULT, "heddle: error: out of memory\n");
    archive_read_support_format_zip_seekable(reader->archive);
    if (archive_read_open_memory(reader->archive, reader->bytes, reader->length))
        reader->fault = "is a zip archive that is cut off or damaged";
}

// Moves to the next .npy file, and returns its key; or NULL at the end, and after a fault.
static const char *next_key(Reader *reader) {
    while (!reader->fault) {
        int status = archive_read_next_header(reader->archive, &reader->member);
        if (status == ARCHIVE_EOF) break;
        const char *name = status < ARCHIVE_WARN ? NULL : archive_entry_pathname(reader->member);
        const char *extension = name ? strrchr(name, '.') : NULL;
        if (status < ARCHIVE_WARN)
            reader->fault = arena_printf(reader->arena, "is a zip archive that is cut off or damaged (%s)",
                                         complaint(reader));
        else if (name && strcmp(file_name(name), "data.pkl") == 0)
            reader->fault = "is a PyTorch checkpoint; save the tensor with safetensors or numpy.save";
        else if (extension && strcmp(extension, ".npy") == 0)
            return arena_strndup(reader->arena, name, (size_t)(extension - name));
    }
    return NULL;
}

static const char *read_member(const Reader *reader, const char *key, Array *array) {
    Arena *arena = reader->arena;
    size_t size = (size_t)archive_entry_size(reader->member);
    if (archive_entry_is_encrypted(reader->member)) return "cannot be unpacked: it is encrypted";
    if (size / DEFLATE_MOST_RATIO > reader->length)
        return "is damaged: a member claims more bytes than the archive can hold";
    if (!fits_in_memory(size)) return "holds an array that this computer has too little memory for";
    // Asking for one byte more reaches the member's end, which is where the checksum is compared.
    char *bytes = arena_alloc(arena, size + 1);
    if (archive_read_data(reader->archive, bytes, size + 1) != (la_ssize_t)size)
        return arena_printf(arena, "cannot be unpacked: %s", complaint(reader));
    const char *fault = npy_parse(arena, bytes, size, array);
    return fault ? arena_printf(arena, "has a member '%.100s.npy' that %s", key, fault) : NULL;
}

static const char *read_archive(Reader *reader, const char *key, Array *array) {
    Keys keys = {0};
    rewind_archive(reader);
    for (const char *each; (each = next_key(reader));) VEC_PUSH(reader->arena, &keys, each);
    if (reader->fault) return reader->fault;
    int found;
    const char *fault = keys_find(reader->arena, &keys, key, &found);
    if (fault) return fault;
    rewind_archive(reader);
    for (int i = 0; i <= found; i++) key = next_key(reader);
    return key ? read_member(reader, key, array) : reader->fault;
}

const char *npz_parse(Arena *arena, const char *bytes, size_t length, const char *key, Array *array) {
    // libarchive drops a name that the thread's locale cannot spell.
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), outer = uselocale(unicode);
    Reader reader = {arena, bytes, .length = length};
    const char *fault = read_archive(&reader, key, array);
    archive_read_free(reader.archive);
    uselocale(outer);
    if (unicode) freelocale(unicode);
    return fault;
}
