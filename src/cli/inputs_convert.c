// Converts the user's numbers to a parameter's type. Rounding to a float is the only change that a number may
// undergo.
#include "inputs.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold every i64 and u64");

static long double number_of(Element element, uint64_t bits) {
    if (element_is_float(element)) return bits_to_double(element, bits);
    return element_is_signed(element) ? (long double)bits_to_int(element, bits) : (long double)bits;
}

static const char *out_of_range(Arena *arena, Element element) {
    return arena_printf(arena, "within the range of %s", element_name(element));
}

// Converts a number in place. Returns NULL, or a description of what the number would have to be.
static const char *convert_number(Arena *arena, Element from, Element to, uint64_t *bits) {
    const uint64_t e5m2_infinity = 0x7c, e5m2_sign = 0x80;
    long double number = number_of(from, *bits);
    *bits = fold_element(OP_CAST, from, to, 0, (uint64_t[]){*bits, 0, 0});
    if (to == E5M2 && isinf(number)) {
        *bits = e5m2_infinity | (*bits & e5m2_sign);
        return NULL;
    }
    if ((to == E2M1 && isnan(number)) || (to == E8M0 && number < 0)) return out_of_range(arena, to);
    if (element_is_float(to)) return overflows_element(to, (double)number) ? out_of_range(arena, to) : NULL;
    if (number_of(to, *bits) == number) return NULL;
    return to == BOOL ? "0 or 1" : number != floorl(number) ? "a whole number" : out_of_range(arena, to);
}

const char *position_text(Arena *arena, int rank, const int64_t *shape, int64_t i) {
    int64_t position[MAX_RANK];
    for (int d = rank - 1; d >= 0; i /= shape[d--]) position[d] = i % shape[d];
    Text text = {.arena = arena};
    array_print_shape(&text, rank, position);
    return text.data;
}

const char *convert_array(Arena *arena, const Array *array, Element to, void *data) {
    Element from = array->type ? element_named(array->type) : to;
    for (int64_t i = 0, count = array_count(array); i < count; i++) {
        // NumPy gives each element a byte of its own, however narrow.
        uint64_t given = element_at(array->data, from, i * (array->element_bits / element_bits(from))),
                 bits = given;
        const char *fault = from == to ? NULL : convert_number(arena, from, to, &bits);
        if (fault)
            return arena_printf(arena, "holds %.*Lg at %s, which is not %s",
                                from == F64              ? DBL_DIG + 1
                                : element_is_float(from) ? FLT_DIG + 2
                                                         : 20,
                                number_of(from, given), position_text(arena, array->rank, array->shape, i),
                                fault);
        set_element(data, to, i, bits);
    }
    return NULL;
}

const char *parse_scalar(Arena *arena, const char *word, Element element, uint64_t *bits) {
    Text plain = {.arena = arena};
    for (const char *c = word; *c; c++) text_append(&plain, c, *c != '_');
    bool is_true = strcasecmp(word, "true") == 0, is_bool = is_true || strcasecmp(word, "false") == 0;
    const char *digits = is_bool ? (is_true ? "1" : "0") : text_string(&plain);
    char *end;
    long double number = strtold(digits, &end);
    if (*end || end == digits) return element == BOOL ? "true or false" : "a number";
    if (element_is_float(element)) {
        double nearest = strtod(digits, NULL);
        if (isinf(nearest) && !strpbrk(digits, "iI")) return out_of_range(arena, element);
        *bits = bits_from_double(F64, nearest);
        return convert_number(arena, F64, element, bits);
    }
    if (number != floorl(number)) return "a whole number";
    if (number < -0x1p63L || number >= 0x1p64L) return out_of_range(arena, element);
    *bits = number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
    return convert_number(arena, number < 0 ? I64 : U64, element, bits);
}
