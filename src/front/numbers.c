// The element types of numbers: what a literal becomes, where two types meet, and casts.
#include "elaborator.h"

#include <math.h>

Element element_of(Object x) {
    return x.kind == KIND_INTEGER ? I32 : x.kind == KIND_REAL ? F32 : x.element;
}

bool fits_element(Integer number, Element element) {
    bool is_signed = element_is_signed(element);
    Integer beyond = (Integer)1 << (value_bits(element) - is_signed);
    return number < beyond && number >= (is_signed ? -beyond : 0);
}

// ---- Literals

static uint64_t literal_bits(Object x, Element element) {
    if (x.kind == KIND_REAL) return bits_from_double(element, x.real);
    if (element == BOOL) return x.integer != 0;
    if (fits_element(x.integer, I64) || element_is_integer(element))
        return bits_from_int(element, (int64_t)x.integer);
    if (fits_element(x.integer, U64))
        return fold_element(OP_CAST, U64, element, 0, &(uint64_t){(uint64_t)x.integer});
    return bits_from_double(element, (double)x.integer);
}

static Object convert_literal(Elaborator *e, Object x, Element element) {
    const char *name = element_name(element);
    if (element == BOOL) return complain(e, "%s is not a bool; write 'true' or 'false'", describe(e, x));
    if (!may_become(e, x, element)) return POISON;
    Object converted = constant_object(element, literal_bits(x, element));
    if (element_is_integer(element)) {
        if (x.kind == KIND_REAL)
            return complain(e, "%s does not fit in %s without a cast", describe(e, x), name);
        if (fits_element(x.integer, element)) return converted;
        return complain(e, "%s does not fit in %s; a cast gives it, or the other operand, a wider type",
                        describe(e, x), name);
    }
    double number = x.kind == KIND_REAL ? x.real : (double)x.integer;
    double rounded = bits_to_double(element, converted.bits);
    if (rounded == 0 && number != 0)
        return complain(e, "%s would round to 0 in %s; compute in a wider type", describe(e, x), name);
    if (!isinf(number) && overflows_element(element, number))
        return complain(e, "%s %s in %s; compute in a wider type", describe(e, x),
                        isinf(rounded) ? "would round to infinity" : "does not fit", name);
    return converted;
}

Object typed(Elaborator *e, Object x) {
    return is_literal(x) ? convert_literal(e, x, element_of(x)) : x;
}

// ---- Types

static bool meet_integers(Element a, Element b, Element *both) {
    if (element_is_signed(a) == element_is_signed(b)) {
        *both = element_bits(a) > element_bits(b) ? a : b;
        return true;
    }
    Element with_sign = element_is_signed(a) ? a : b, without = element_is_signed(a) ? b : a;
    *both = element_bits(with_sign) > element_bits(without) ? with_sign : without == U8 ? I16 : I32;
    return element_bits(*both) > element_bits(without);
}

static bool meet_elements(Element a, Element b, Element *both) {
    *both = a;
    if (a == b) return true;
    if (a == BOOL || b == BOOL || element_is_storage_only(a) || element_is_storage_only(b)) return false;
    if (element_is_integer(a) && element_is_integer(b)) return meet_integers(a, b, both);
    if (element_is_float(a) && element_is_float(b)) {
        *both = a == F64 || b == F64 ? F64 : F32;
        return true;
    }
    Element real = element_is_float(a) ? a : b, integer = element_is_float(a) ? b : a;
    *both = element_bits(real) == 16 && element_bits(integer) > 8 ? F32 : real;
    return true;
}

Object explicit_cast(Elaborator *e, Object x, Element element) {
    if (!is_number(x)) return complain_of(e, x, element_name(element), "a number");
    if (!may_become(e, x, element)) return POISON;
    if (is_literal(x)) return constant_object(element, literal_bits(x, element));
    if (x.kind == KIND_CONSTANT)
        return constant_object(element, fold_element(OP_CAST, x.element, element, 0, &x.bits));
    return data_object(e, record_cast(e, x.value, element), x.shape);
}

Object implicit_cast(Elaborator *e, Object x, Element element, bool rounds, const char *what) {
    if (!is_number(x)) return complain_of(e, x, what, "a number");
    if (is_literal(x)) return convert_literal(e, x, element);
    Element both;
    bool widens = meet_elements(x.element, element, &both) && both == element;
    if (x.element == I4 || x.element == U4)
        widens |= element_is_integer(element) && element_bits(element) >= 8 &&
                  (x.element == U4 || element_is_signed(element));
    if (widens || (rounds && element_is_float(element) && x.element != BOOL))
        return explicit_cast(e, x, element);
    return complain(e, "%s has type %s, and %s becomes that only by a cast: write '%s(...)'", what,
                    element_name(element), element_name(x.element), element_name(element));
}

Object tame_index(Elaborator *e, Object index) {
    if (index.kind != KIND_INTEGER && (element_bits(index.element) < 32 || index.element == I32))
        return explicit_cast(e, index, I32);
    index = apply_binary(e, OP_MAX, "a subscript", as_i64(e, index), integer_object(INT32_MIN));
    return explicit_cast(e, apply_binary(e, OP_MIN, "a subscript", index, integer_object(INT32_MAX)), I32);
}

// A u64 is clamped to a bound far beyond any tensor or axis, which leaves room to add to it.
Object as_i64(Elaborator *e, Object x) {
    if (is_literal(x)) return convert_literal(e, x, I64);
    if (x.element == U64) x = apply_binary(e, OP_MIN, "minimum", x, integer_object((Integer)1 << 62));
    return explicit_cast(e, x, I64);
}

Object complain_of_storage(Elaborator *e, Element element, const char *what) {
    return complain(e, "%s is only for storage%s; cast it before '%s', as in '%s(x)'", element_name(element),
                    can_multiply(element, element) ? ", casts and '@'" : " and casts", what,
                    element_is_float(element) ? "f32" : "i32");
}

static bool refuse_meeting(Elaborator *e, Element a, Element b, const char *what) {
    Element odd = a == BOOL || element_is_storage_only(a) ? a : b;
    if (odd == BOOL)
        complain(e, "'%s' cannot mix bool with a number; cast it first, as in 'i32(x)'", what);
    else if (element_is_storage_only(odd))
        complain_of_storage(e, odd, what);
    else
        complain(e, "'%s' cannot mix %s with %s, since neither holds the other; cast one of them", what,
                 element_name(a), element_name(b));
    return false;
}

bool unify_elements(Elaborator *e, Object *x, Object *y, const char *what) {
    if (!is_number(*x) || !is_number(*y)) {
        if (!is_poison(*x) && !is_poison(*y)) complain_of(e, is_number(*x) ? *y : *x, what, "numbers");
        return false;
    }
    Element a = element_of(*x), b = element_of(*y), both;
    if (is_literal(*x) && !is_literal(*y) && b != BOOL && (x->kind == KIND_INTEGER || element_is_float(b)))
        a = b;
    if (is_literal(*y) && !is_literal(*x) && a != BOOL && (y->kind == KIND_INTEGER || element_is_float(a)))
        b = a;
    if (!meet_elements(a, b, &both)) return refuse_meeting(e, a, b, what);
    *x = is_literal(*x) ? convert_literal(e, *x, both) : explicit_cast(e, *x, both);
    *y = is_literal(*y) ? convert_literal(e, *y, both) : explicit_cast(e, *y, both);
    return !is_poison(*x) && !is_poison(*y);
}
