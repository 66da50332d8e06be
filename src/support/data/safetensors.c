// Reads one tensor of a safetensors file: a 64-bit length, a JSON header of that length, then the data.
#include "scanner.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { KEYS_SHOWN = 8 };

static const struct {
    const char *code, *type;
    int bytes;
} types[] = {
    {"BOOL", "bool", 1},
    {"I8", "i8", 1},
    {"I16", "i16", 2},
    {"I32", "i32", 4},
    {"I64", "i64", 8},
    {"U8", "u8", 1},
    {"U16", "u16", 2},
    {"U32", "u32", 4},
    {"U64", "u64", 8},
    {"F16", "f16", 2},
    {"BF16", "bf16", 2},
    {"F32", "f32", 4},
    {"F64", "f64", 8},
    {"F8_E4M3", "f8e4m3", 1},
    {"F8_E5M2", "f8e5m2", 1},
    {"F8_E4M3FNUZ", "f8e4m3fnuz", 1},
    {"F8_E5M2FNUZ", "f8e5m2fnuz", 1},
};

static const char damaged[] = "has a damaged header";

static bool skip_value(Scanner *scanner) {
    int64_t depth = 0;
    do {
        if (scan_word(scanner, "{") || scan_word(scanner, "[")) {
            depth++;
        } else if (scan_word(scanner, "}") || scan_word(scanner, "]")) {
            depth--;
        } else if (!scan_string(scanner)) {
            if (scanner->at == scanner->end) return false;
            do scanner->at++;
            while (scanner->at < scanner->end &&
                   (isalnum((unsigned char)*scanner->at) || *scanner->at == '.'));
        }
    } while (depth > 0);
    return depth == 0;
}

// Moves to the value of an object's next member and returns its key. NULL at the end, or if `*broken`.
static const char *next_member(Scanner *scanner, bool first, bool *broken) {
    *broken = *broken || (first && !scan_word(scanner, "{"));
    if (*broken || scan_word(scanner, "}")) return NULL;
    const char *key = first || scan_word(scanner, ",") ? scan_string(scanner) : NULL;
    *broken = !key || !scan_word(scanner, ":");
    return *broken ? NULL : key;
}

static const char *parse_tensor(Scanner *scanner, const char *data, size_t length, Array *array) {
    const char *code = NULL, *key;
    int64_t offsets[2] = {-1, -1};
    bool broken = false;
    *array = (Array){.rank = -1};
    for (bool first = true; (key = next_member(scanner, first, &broken)); first = false) {
        if (strcmp(key, "dtype") == 0)
            code = scan_string(scanner);
        else if (strcmp(key, "shape") == 0)
            array->rank = scan_counts(scanner, "[", "]", array->shape, MAX_ARRAY_RANK);
        else if (strcmp(key, "data_offsets") == 0)
            broken = scan_counts(scanner, "[", "]", offsets, 2) != 2;
        else
            broken = !skip_value(scanner);
    }
    if (broken || !code || array->rank < 0 || offsets[0] < 0) return damaged;
    for (int i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(types[i].code, code) != 0) continue;
        array->type = types[i].type;
        array->element_bytes = types[i].bytes;
    }
    if (!array->type) return arena_printf(scanner->arena, "holds elements of the unknown type '%.20s'", code);
    int64_t count = array_count(array);
    if (count < 0 || count * array->element_bytes != offsets[1] - offsets[0])
        return "has a damaged header: the tensor's shape does not match its bytes";
    if ((uint64_t)offsets[1] > length)
        return arena_printf(scanner->arena,
                            "is cut off: the tensor ends at byte %" PRId64 " of the data, which has %zu",
                            offsets[1], length);
    array->data = data + offsets[0];
    return NULL;
}

const char *safetensors_parse(Arena *arena, const char *bytes, size_t length, const char *key, Array *array) {
    uint64_t header_bytes;
    if (!length) return "is empty";
    if (length <= sizeof header_bytes || bytes[sizeof header_bytes] != '{')
        return "is not a safetensors file";
    memcpy(&header_bytes, bytes, sizeof header_bytes);
    if (header_bytes > length - sizeof header_bytes) return "is cut off inside its header";
    const char *header = bytes + sizeof header_bytes;
    Scanner scanner = {arena, header, header + header_bytes}, found = {0};

    Text keys = {.arena = arena};
    int64_t count = 0;
    bool broken = false;
    const char *name;
    for (bool first = true; (name = next_member(&scanner, first, &broken)); first = false) {
        if (strcmp(name, "__metadata__") != 0) {
            if (!key || strcmp(name, key) == 0) found = scanner;
            if (count++ < KEYS_SHOWN) text_printf(&keys, "%s'%.100s'", count > 1 ? ", " : "", name);
        }
        broken = !skip_value(&scanner);
    }
    if (broken) return damaged;
    if (!count) return "holds no tensors";
    if (count > KEYS_SHOWN) text_printf(&keys, " and %" PRId64 " more", count - KEYS_SHOWN);
    if (!key && count > 1)
        return arena_printf(arena, "holds %s; name one as FILE.safetensors:KEY", keys.data);
    if (!found.at) return arena_printf(arena, "has no tensor '%s'; it holds %s", key, keys.data);
    return parse_tensor(&found, scanner.end, (size_t)(bytes + length - scanner.end), array);
}
