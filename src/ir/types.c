// Element types and the types of values.
#include "heddle/ir.h"

#include <math.h>
#include <string.h>

typedef enum { CLASS_BOOL, CLASS_SIGNED, CLASS_UNSIGNED, CLASS_FLOAT } ElementClass;

static const struct {
    const char *name;
    int bits;
    ElementClass class;
    FloatFormat format;
} elements[ELEMENT_COUNT] = {
    [BOOL] = {"bool", 8, .class = CLASS_BOOL},
    [I8] = {"i8", 8, .class = CLASS_SIGNED},
    [I16] = {"i16", 16, .class = CLASS_SIGNED},
    [I32] = {"i32", 32, .class = CLASS_SIGNED},
    [I64] = {"i64", 64, .class = CLASS_SIGNED},
    [U8] = {"u8", 8, .class = CLASS_UNSIGNED},
    [U16] = {"u16", 16, .class = CLASS_UNSIGNED},
    [U32] = {"u32", 32, .class = CLASS_UNSIGNED},
    [U64] = {"u64", 64, .class = CLASS_UNSIGNED},
    [F16] = {"f16", 16, .class = CLASS_FLOAT, .format = FLOAT_F16},
    [BF16] = {"bf16", 16, .class = CLASS_FLOAT, .format = FLOAT_BF16},
    [F32] = {"f32", 32, .class = CLASS_FLOAT, .format = FLOAT_F32},
    [F64] = {"f64", 64, .class = CLASS_FLOAT},
    [TF32] = {"tf32", 32, .class = CLASS_FLOAT, .format = FLOAT_TF32},
    [E4M3] = {"f8e4m3", 8, .class = CLASS_FLOAT, .format = FLOAT_E4M3},
    [E5M2] = {"f8e5m2", 8, .class = CLASS_FLOAT, .format = FLOAT_E5M2},
    [E4M3_FNUZ] = {"f8e4m3fnuz", 8, .class = CLASS_FLOAT, .format = FLOAT_E4M3_FNUZ},
    [E5M2_FNUZ] = {"f8e5m2fnuz", 8, .class = CLASS_FLOAT, .format = FLOAT_E5M2_FNUZ},
    [E2M1] = {"f4e2m1", 4, .class = CLASS_FLOAT, .format = FLOAT_E2M1},
    [E8M0] = {"f8e8m0", 8, .class = CLASS_FLOAT, .format = FLOAT_E8M0},
    [I4] = {"i4", 4, .class = CLASS_SIGNED},
    [U4] = {"u4", 4, .class = CLASS_UNSIGNED},
};

const char *element_name(Element element) {
    return elements[element].name;
}

int element_bits(Element element) {
    return elements[element].bits;
}

int value_bits(Element element) {
    return element == BOOL ? 1 : elements[element].bits;
}

// A memcpy of a constant size is one move.
static void copy_bytes(void *to, const void *from, int bytes) {
    switch (bytes) {
    case 1: memcpy(to, from, 1); break;
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    default: memcpy(to, from, 8);
    }
}

static uint64_t element_mask(Element element) {
    return UINT64_MAX >> (64 - element_bits(element));
}

uint64_t element_at(const void *data, Element element, int64_t position) {
    uint64_t bits = 0;
    copy_bytes(&bits, (const char *)data + byte_of(element, position), element_bytes(element));
    return element == BOOL ? bits != 0 : bits >> position * element_bits(element) % 8 & element_mask(element);
}

void set_element(void *data, Element element, int64_t position, uint64_t bits) {
    char *place = (char *)data + byte_of(element, position);
    int shift = (int)(position * element_bits(element) % 8);
    uint64_t mask = element_mask(element) << shift;
    bits = (bits << shift & mask) | ((uint8_t)*place & ~mask);
    copy_bytes(place, &bits, element_bytes(element));
}

Element element_named(const char *name) {
    Element element = 0;
    while (element < ELEMENT_COUNT && strcmp(elements[element].name, name) != 0) element++;
    return element;
}

bool element_is_float(Element element) {
    return elements[element].class == CLASS_FLOAT;
}

bool element_is_storage_only(Element element) {
    return element == TF32 || element_bits(element) < 8 ||
           (element_is_float(element) && element_bits(element) == 8);
}

bool element_is_integer(Element element) {
    return elements[element].class == CLASS_SIGNED || elements[element].class == CLASS_UNSIGNED;
}

bool element_is_signed(Element element) {
    return elements[element].class == CLASS_SIGNED;
}

FloatFormat element_format(Element element) {
    return elements[element].format;
}

Element unsigned_element(int bits) {
    Element element = 0;
    while (elements[element].class != CLASS_UNSIGNED || elements[element].bits != bits) element++;
    return element;
}

// A type that saturates overflows where halving the number does not halve what it rounds to.
bool overflows_element(Element element, double number) {
    double rounded = fabs(bits_to_double(element, bits_from_double(element, number)));
    if (element_bits(element) > 8) return isinf(rounded) && !isinf(number);
    double largest = bits_to_double(element, bits_from_double(element, INFINITY));
    return fabs(number) > largest &&
           (2 * fabs(bits_to_double(element, bits_from_double(element, number / 2))) != rounded ||
            fabs(number) > 2 * rounded);
}

static bool is_small_float(Element element) {
    return element_is_float(element) && element_bits(element) <= 8 && element != E8M0;
}

bool can_multiply(Element a, Element b) {
    if (is_small_float(a) && is_small_float(b)) return true;
    if ((a == I8 && b == U8) || (a == U8 && b == I8)) return true;
    return a == b && a != BOOL && (a == TF32 || !element_is_storage_only(a));
}

bool shape_equal(Type a, Type b) {
    if (a.rank != b.rank) return false;
    for (int axis = 0; axis < a.rank; axis++)
        if (a.shape[axis] != b.shape[axis]) return false;
    return true;
}

bool type_equal(Type a, Type b) {
    return a.kind == b.kind && a.element == b.element && shape_equal(a, b);
}

int64_t type_elements(Type type) {
    int64_t count = 1;
    for (int axis = 0; axis < type.rank; axis++) count *= type.shape[axis];
    return count;
}

int64_t type_stride(Type type, int axis) {
    int64_t count = 1;
    while (++axis < type.rank) count *= type.shape[axis];
    return count;
}

int64_t type_bytes(Type type) {
    return bytes_for(type.element, type_elements(type));
}
