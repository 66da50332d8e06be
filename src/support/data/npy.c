// NumPy's .npy files. Reads versions 1 to 3, in either order of axes and of bytes; writes version 1.
#include "scanner.h"

#include <inttypes.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, HEADER_ALIGNMENT = 64 };

typedef struct {
    const char *code, *type;
    int bytes;
} NpyType;

// The rows with no type are how NumPy saves the types of ml_dtypes, whose names it does not record. The
// last is the host's long double, which is narrowed as it is read.
static const NpyType types[] = {
    {"b1", "bool", 1}, {"i1", "i8", 1},  {"i2", "i16", 2}, {"i4", "i32", 4},
    {"i8", "i64", 8},  {"u1", "u8", 1},  {"u2", "u16", 2}, {"u4", "u32", 4},
    {"u8", "u64", 8},  {"f2", "f16", 2}, {"f4", "f32", 4}, {"f8", "f64", 8},
    {"V1", NULL, 1},   {"V2", NULL, 2},  {"f1", NULL, 1},  {"f16", "f64", 16},
};

typedef struct {
    const char *description;
    bool fortran_order;
} Header;

static const NpyType *type_named(const char *name) {
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i].type && strcmp(types[i].type, name) == 0) return &types[i];
    return NULL;
}

bool npy_has_type(const char *type) {
    return type_named(type);
}

static const char *parse_header(Scanner *scanner, Header *header, Array *array) {
    static const char damaged[] = "has a damaged header";
    array->rank = -1;
    if (!scan_word(scanner, "{")) return damaged;
    for (bool more = true; !scan_word(scanner, "}"); more = scan_word(scanner, ",")) {
        const char *key = more ? scan_string(scanner) : NULL;
        if (!key || !scan_word(scanner, ":")) return damaged;
        if (strcmp(key, "descr") == 0) {
            if (scan_word(scanner, "[")) return "holds records, not numbers";
            header->description = scan_string(scanner);
        } else if (strcmp(key, "shape") == 0) {
            array->rank = scan_counts(scanner, "(", ")", array->shape, MAX_ARRAY_RANK);
        } else if (strcmp(key, "fortran_order") == 0) {
            header->fortran_order = scan_word(scanner, "True");
            if (!header->fortran_order && !scan_word(scanner, "False")) return damaged;
        }
    }
    return header->description && array->rank >= 0 ? NULL : damaged;
}

// Copies the elements into row-major order and little-endian bytes; a long double becomes an f64.
static void normalize(Arena *arena, Array *array, bool fortran_order, bool big_endian) {
    size_t count = (size_t)array_count(array), from_bytes = (size_t)array->element_bytes;
    size_t to_bytes = (size_t)min_of(array->element_bytes, sizeof(double));
    char *copy = arena_alloc(arena, count * to_bytes);
    for (size_t to = 0; to < count; to++) {
        size_t from = fortran_order ? 0 : to, rest = to;
        for (int axis = array->rank - 1; fortran_order && axis >= 0; axis--) {
            size_t width = (size_t)array->shape[axis];
            from = from * width + rest % width;
            rest /= width;
        }
        union {
            char bytes[16];
            long double extended;
            double narrowed;
        } element;
        const char *source = (const char *)array->data + from * from_bytes;
        for (size_t i = 0; i < from_bytes; i++)
            element.bytes[i] = source[big_endian ? from_bytes - 1 - i : i];
        if (from_bytes > to_bytes) element.narrowed = (double)element.extended;
        memcpy(copy + to * to_bytes, element.bytes, to_bytes);
    }
    array->data = copy;
    array->element_bytes = (int)to_bytes;
}

static const char *parse_data(Arena *arena, Header header, const char *data, size_t length, Array *array) {
    const char *code = header.description + (header.description[0] && strchr("<>|=", header.description[0]));
    const NpyType *type = NULL;
    for (int i = 0; i < COUNT_OF(types); i++)
        if (strcmp(types[i].code, code) == 0) type = &types[i];
    if (!type && *code == 'c') return "holds complex numbers; save the real and imaginary parts apart";
    if (!type)
        return arena_printf(arena, "holds elements of type '%.20s', which are not numbers",
                            header.description);
    array->type = type->type;
    array->element_bytes = type->bytes;
    array->data = data;

    int64_t count = array_count(array);
    if (count < 0) return "has a shape that is too large";
    if ((uint64_t)(count * type->bytes) > length)
        return arena_printf(arena, "is cut off: its shape needs %" PRId64 " bytes of data, and it has %zu",
                            count * type->bytes, length);
    bool big_endian = header.description[0] == '>';
    if (header.fortran_order || big_endian || type->bytes > 8)
        normalize(arena, array, header.fortran_order, big_endian);
    return NULL;
}

const char *npy_parse(Arena *arena, const char *bytes, size_t length, Array *array) {
    static const char cut_off[] = "is cut off inside its header";
    if (!length) return "is empty";
    if (length >= 2 && memcmp(bytes, "PK", 2) == 0)
        return "is a zip archive, such as .npz; save one array with numpy.save";
    if (memcmp(bytes, magic, (size_t)min_of((int64_t)length, MAGIC_BYTES)) != 0) return "is not a .npy file";
    if (length < MAGIC_BYTES + 2) return cut_off;
    int version = (unsigned char)bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return arena_printf(arena, "is .npy version %d; only 1 to 3 are known", version);

    size_t length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + length_bytes, header_bytes = 0;
    if (length < start) return cut_off;
    memcpy(&header_bytes, bytes + start - length_bytes, length_bytes);
    if (header_bytes > length - start) return cut_off;
    Scanner scanner = {arena, bytes + start, bytes + start + header_bytes};
    Header header = {0};
    const char *fault = parse_header(&scanner, &header, array);
    return fault ? fault : parse_data(arena, header, scanner.end, length - start - header_bytes, array);
}

void npy_print(Text *out, const Array *array) {
    Text header = {.arena = out->arena};
    text_printf(&header,
                "{'descr': '%c%s', 'fortran_order': False, 'shape': ", array->element_bytes > 1 ? '<' : '|',
                type_named(array->type)->code);
    array_print_shape(&header, array->rank, array->shape);
    text_puts(&header, ", }");
    while ((MAGIC_BYTES + 4 + header.length + 1) % HEADER_ALIGNMENT) text_puts(&header, " ");
    text_puts(&header, "\n");

    text_puts(out, magic);
    text_append(out, (unsigned char[]){1, 0, header.length & 0xff, header.length >> 8}, 4);
    text_append(out, header.data, header.length);
    text_append(out, array->data, (size_t)(array_count(array) * array->element_bytes));
}
