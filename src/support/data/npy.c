// NumPy's .npy files. Reads versions 1 to 3, in either order of axes and of bytes; writes version 1.
#include "headers.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, HEADER_ALIGNMENT = 64 };

typedef struct {
    const char *code, *type;
    int bytes;
} NpyType;

// NumPy saves the types of ml_dtypes as "V1" and "V2", with no name, but for float8_e5m2. The last row is the
// host's long double, which is narrowed as it is read.
static const NpyType types[] = {
    {"b1", "bool", 1}, {"i1", "i8", 1},  {"i2", "i16", 2},    {"i4", "i32", 4},
    {"i8", "i64", 8},  {"u1", "u8", 1},  {"u2", "u16", 2},    {"u4", "u32", 4},
    {"u8", "u64", 8},  {"f2", "f16", 2}, {"f4", "f32", 4},    {"f8", "f64", 8},
    {"V1", NULL, 1},   {"V2", NULL, 2},  {"f1", "f8e5m2", 1}, {"f16", "f64", 16},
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
    const NpyType *found = type_named(type);
    return found && strcmp(found->code, "f1") != 0;
}

// The header is a Python literal. It becomes JSON with other quotes, brackets and capitals, and without
// trailing commas and the L of Python 2's long integers.
static Text as_json(Arena *arena, const char *python, size_t length) {
    Text json = {.arena = arena};
    bool in_string = false, owes_comma = false;
    for (const char *c = python; c < python + length && *c; c++) {
        bool is_quote = *c == '\'' || *c == '"';
        in_string ^= is_quote;
        if (!in_string && (isspace((unsigned char)*c) || *c == 'L' || *c == ',')) {
            owes_comma |= *c == ',';
            continue;
        }
        if (owes_comma && !strchr(")]}", *c)) text_puts(&json, ",");
        owes_comma = false;
        text_printf(&json, "%c",
                    is_quote    ? '"'
                    : in_string ? *c
                    : *c == '(' ? '['
                    : *c == ')' ? ']'
                                : tolower((unsigned char)*c));
    }
    return json;
}

static const char *parse_header(Arena *arena, const char *text, size_t length, Header *header, Array *array) {
    Text json = as_json(arena, text, length);
    if (strstr(text_string(&json), "\"descr\":[")) return "holds records, not numbers";
    json_t *shape, *root = json_loads(text_string(&json), 0, NULL);
    const char *description;
    int fortran_order = false;
    bool is_whole = !json_unpack(root, "{s:s, s?b, s:o}", "descr", &description, "fortran_order",
                                 &fortran_order, "shape", &shape) &&
                    shape_from_json(shape, array);
    if (is_whole) *header = (Header){arena_printf(arena, "%s", description), fortran_order};
    json_decref(root);
    return is_whole ? NULL : "has a damaged header";
}

// Copies the elements into row-major order and little-endian bytes; a long double becomes an f64.
static const char *normalize(Arena *arena, Array *array, bool fortran_order, bool big_endian) {
    size_t count = (size_t)array_count(array), from_bytes = (size_t)array->element_bits / 8;
    size_t to_bytes = (size_t)min_of(array->element_bits / 8, sizeof(double));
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
        if (from_bytes > to_bytes) {
            if (isfinite(element.extended) && isinf((double)element.extended))
                return "holds a number beyond the range of f64";
            element.narrowed = (double)element.extended;
        }
        memcpy(copy + to * to_bytes, element.bytes, to_bytes);
    }
    array->data = copy;
    array->element_bits = 8 * (int)to_bytes;
    return NULL;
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
    array->element_bits = 8 * type->bytes;
    array->data = data;

    int64_t count = array_count(array);
    if (count < 0) return "has a shape that is too large";
    if ((uint64_t)(count * type->bytes) > length)
        return arena_printf(arena, "is cut off: its shape needs %" PRId64 " bytes of data, and it has %zu",
                            count * type->bytes, length);
    bool big_endian = header.description[0] == '>';
    if (header.fortran_order || big_endian || type->bytes > 8)
        return normalize(arena, array, header.fortran_order, big_endian);
    return NULL;
}

const char *npy_parse(Arena *arena, const char *bytes, size_t length, Array *array) {
    static const char cut_off[] = "is cut off inside its header";
    if (!length) return "is empty";
    if (memcmp(bytes, magic, (size_t)min_of((int64_t)length, MAGIC_BYTES)) != 0)
        return "is not a .npy, .npz or safetensors file";
    if (length < MAGIC_BYTES + 2) return cut_off;
    int version = (unsigned char)bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return arena_printf(arena, "is .npy version %d; only 1 to 3 are known", version);

    size_t length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + length_bytes, header_bytes = 0;
    if (length < start) return cut_off;
    memcpy(&header_bytes, bytes + start - length_bytes, length_bytes);
    if (header_bytes > length - start) return cut_off;
    Header header;
    const char *fault = parse_header(arena, bytes + start, header_bytes, &header, array);
    start += header_bytes;
    return fault ? fault : parse_data(arena, header, bytes + start, length - start, array);
}

void npy_print(Text *out, const Array *array) {
    Text header = {.arena = out->arena};
    text_printf(&header,
                "{'descr': '%c%s', 'fortran_order': False, 'shape': ", array->element_bits > 8 ? '<' : '|',
                type_named(array->type)->code);
    array_print_shape(&header, array->rank, array->shape);
    text_puts(&header, ", }");
    while ((MAGIC_BYTES + 4 + header.length + 1) % HEADER_ALIGNMENT) text_puts(&header, " ");
    text_puts(&header, "\n");

    text_puts(out, magic);
    text_append(out, (unsigned char[]){1, 0, header.length & 0xff, header.length >> 8}, 4);
    text_append(out, header.data, header.length);
    text_append(out, array->data, (size_t)array_bytes(array));
}
