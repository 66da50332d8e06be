// Reads one tensor of a safetensors file: a 64-bit length, a JSON header of that length, then the data.
// A checkpoint of several such files has an index, in JSON, that says which holds each tensor.
#include "headers.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const struct {
    const char *code, *type;
    int bits;
} types[] = {
    {"BOOL", "bool", 8},
    {"I8", "i8", 8},
    {"I16", "i16", 16},
    {"I32", "i32", 32},
    {"I64", "i64", 64},
    {"U8", "u8", 8},
    {"U16", "u16", 16},
    {"U32", "u32", 32},
    {"U64", "u64", 64},
    {"F16", "f16", 16},
    {"BF16", "bf16", 16},
    {"F32", "f32", 32},
    {"F64", "f64", 64},
    {"F8_E4M3", "f8e4m3", 8},
    {"F8_E5M2", "f8e5m2", 8},
    {"F8_E4M3FNUZ", "f8e4m3fnuz", 8},
    {"F8_E5M2FNUZ", "f8e5m2fnuz", 8},
    {"F8_E8M0", "f8e8m0", 8},
    {"F4", "f4e2m1", 4},
};

static const char *read_tensor(Arena *arena, json_t *entry, const char *data, size_t length, Array *array) {
    const char *code;
    json_t *shape;
    json_int_t start, end;
    *array = (Array){.may_be_packed = true};
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &code, "shape", &shape, "data_offsets", &start,
                    &end) ||
        !shape_from_json(shape, array) || start < 0 || end < start)
        return "has a damaged header: the tensor lacks a proper dtype, shape or data_offsets";
    for (int i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(types[i].code, code) != 0) continue;
        array->type = types[i].type;
        array->element_bits = types[i].bits;
    }
    if (!array->type) return arena_printf(arena, "holds elements of the unknown type '%.20s'", code);
    int64_t count = array_count(array);
    if (count < 0 || array_bytes(array) != end - start)
        return "has a damaged header: the tensor's shape does not match its bytes";
    if ((uint64_t)end > length)
        return arena_printf(arena,
                            "is cut off: the tensor ends at byte %" PRId64 " of the data, which has %zu",
                            (int64_t)end, length);
    array->data = data + start;
    return NULL;
}

// Sets a NULL key to the only one.
static const char *find_member(Arena *arena, json_t *object, const char **key, json_t **member) {
    Keys keys = {0};
    const char *name;
    json_object_foreach(object, name, *member) {
        if (strcmp(name, "__metadata__") != 0) VEC_PUSH(arena, &keys, arena_printf(arena, "%s", name));
    }
    int found;
    const char *fault = keys_find(arena, &keys, *key, &found);
    if (!fault && keys.items) *member = json_object_get(object, *key = keys.items[found]);
    return fault;
}

bool is_safetensors(const char *bytes, size_t length) {
    uint64_t header_bytes;
    size_t at = sizeof header_bytes;
    if (length <= at) return false;
    memcpy(&header_bytes, bytes, sizeof header_bytes);
    while (at < length && isspace((unsigned char)bytes[at])) at++;
    return header_bytes <= UINT32_MAX && (at == length || bytes[at] == '{');
}

const char *safetensors_parse(Arena *arena, const char *bytes, size_t length, const char *key, Array *array) {
    uint64_t header_bytes;
    if (!is_safetensors(bytes, length)) return "is not a safetensors file";
    memcpy(&header_bytes, bytes, sizeof header_bytes);
    if (header_bytes > length - sizeof header_bytes) return "is cut off inside its header";
    const char *text = bytes + sizeof header_bytes, *data = text + header_bytes;
    json_error_t error;
    // Some writers pad the header with NULs.
    json_t *entry, *header = json_loadb(text, strnlen(text, header_bytes),
                                        JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!header) return arena_printf(arena, "has a damaged header: %s", error.text);
    const char *fault = find_member(arena, header, &key, &entry);
    if (!fault) fault = read_tensor(arena, entry, data, (size_t)(bytes + length - data), array);
    json_decref(header);
    return fault;
}

const char *shard_index_parse(Arena *arena, const char *bytes, size_t length, const char **key,
                              const char **shard) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t skipped = sizeof byte_order_mark - 1;
    if (length < skipped || memcmp(bytes, byte_order_mark, skipped) != 0) skipped = 0;
    json_error_t error;
    json_t *name = NULL,
           *index = json_loadb(bytes + skipped, length - skipped, JSON_REJECT_DUPLICATES, &error);
    if (!index) return arena_printf(arena, "is not valid JSON: %s, in line %d", error.text, error.line);
    json_t *map = json_object_get(index, "weight_map");
    const char *fault = json_is_object(map) ? find_member(arena, map, key, &name)
                                            : "is not a checkpoint's index, since it has no \"weight_map\"";
    if (!fault && !json_is_string(name)) fault = arena_printf(arena, "names no file for '%s'", *key);
    if (!fault) *shard = arena_printf(arena, "%s", json_string_value(name));
    json_decref(index);
    return fault;
}
