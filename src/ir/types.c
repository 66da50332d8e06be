// Element types and the types of values.
#include "heddle/ir.h"

#include <string.h>

typedef enum { CLASS_BOOL, CLASS_SIGNED, CLASS_UNSIGNED, CLASS_FLOAT } ElementClass;

static const struct {
    const char *name;
    int bytes;
    ElementClass class;
    FloatFormat format;
} elements[ELEMENT_COUNT] = {
    [BOOL] = {"bool", 1, .class = CLASS_BOOL},
    [I8] = {"i8", 1, .class = CLASS_SIGNED},
    [I16] = {"i16", 2, .class = CLASS_SIGNED},
    [I32] = {"i32", 4, .class = CLASS_SIGNED},
    [I64] = {"i64", 8, .class = CLASS_SIGNED},
    [U8] = {"u8", 1, .class = CLASS_UNSIGNED},
    [U16] = {"u16", 2, .class = CLASS_UNSIGNED},
    [U32] = {"u32", 4, .class = CLASS_UNSIGNED},
    [U64] = {"u64", 8, .class = CLASS_UNSIGNED},
    [F16] = {"f16", 2, .class = CLASS_FLOAT, .format = FLOAT_F16},
    [BF16] = {"bf16", 2, .class = CLASS_FLOAT, .format = FLOAT_BF16},
    [F32] = {"f32", 4, .class = CLASS_FLOAT, .format = FLOAT_F32},
    [F64] = {"f64", 8, .class = CLASS_FLOAT},
    [TF32] = {"tf32", 4, .class = CLASS_FLOAT, .format = FLOAT_TF32},
    [E4M3] = {"f8e4m3", 1, .class = CLASS_FLOAT, .format = FLOAT_E4M3},
    [E5M2] = {"f8e5m2", 1, .class = CLASS_FLOAT, .format = FLOAT_E5M2},
    [E4M3_FNUZ] = {"f8e4m3fnuz", 1, .class = CLASS_FLOAT, .format = FLOAT_E4M3_FNUZ},
    [E5M2_FNUZ] = {"f8e5m2fnuz", 1, .class = CLASS_FLOAT, .format = FLOAT_E5M2_FNUZ},
};

const char *element_name(Element element) {
    return elements[element].name;
}

int element_bytes(Element element) {
    return elements[element].bytes;
}

int element_bits(Element element) {
    return element == BOOL ? 1 : 8 * elements[element].bytes;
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
    return element == TF32 || (element_is_float(element) && element_bytes(element) == 1);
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
    return type_elements(type) * element_bytes(type.element);
}
