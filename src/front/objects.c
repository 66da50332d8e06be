// Tuples and futures, and what can be asked of any value at compile time.
#include "elaborator.h"

#include <string.h>

Object *new_items(Elaborator *e, int count) {
    spend(e, count);
    return NEW_ARRAY(&e->arena, Object, count);
}

Object with_items(Elaborator *e, Object like, Object *items) {
    Object x = {like.kind, .items = items, .count = like.count};
    for (int i = 0; i < x.count; i++) {
        if (is_poison(items[i])) return POISON;
        x.depth = (int)max_of(x.depth, items[i].depth + 1);
    }
    if (x.depth > MAX_TUPLE_DEPTH)
        return complain(e, "tuples are nested more than %d deep here", MAX_TUPLE_DEPTH);
    return x;
}

Object tuple_object(Elaborator *e, const Object *items, int count) {
    Object *copy = new_items(e, count);
    for (int i = 0; i < count; i++) copy[i] = items[i];
    return with_items(e, (Object){KIND_TUPLE, .count = count}, copy);
}

Object future_object(Elaborator *e, Object awaited) {
    return with_items(e, (Object){KIND_FUTURE, .count = 1}, arena_copy(&e->arena, &awaited, sizeof awaited));
}

Object map_leaves(Elaborator *e, Object x, LeafMapper *map, void *state) {
    if (e->stopped) return POISON;
    if (!has_items(x)) return map(e, x, state);
    Object *items = new_items(e, x.count);
    for (int i = 0; i < x.count; i++) items[i] = map_leaves(e, x.items[i], map, state);
    return with_items(e, x, items);
}

bool known_at_compile_time(Elaborator *e, Object x) {
    switch (x.kind) {
    case KIND_DATA:
    case KIND_FUTURE:
    case KIND_SPAN:
    case KIND_AT:
    case KIND_TENSOR: return false;
    case KIND_SEQUENCE: return x.sequence->lo.kind != KIND_DATA && x.sequence->hi.kind != KIND_DATA;
    case KIND_TUPLE:
        for (int i = 0; i < x.count && spend(e, 1); i++)
            if (!known_at_compile_time(e, x.items[i])) return false;
        return true;
    default: return true;
    }
}

static bool same_sequence(Elaborator *e, const Sequence *a, const Sequence *b) {
    return same_object(e, a->lo, b->lo) && same_object(e, a->hi, b->hi) && a->width == b->width &&
           a->reversed == b->reversed && a->free == b->free;
}

bool same_object(Elaborator *e, Object x, Object y) {
    if (x.kind != y.kind || x.element != y.element) return false;
    switch (x.kind) {
    case KIND_INTEGER: return x.integer == y.integer;
    case KIND_REAL:
    case KIND_CONSTANT: return x.bits == y.bits;
    case KIND_DATA: return x.value == y.value && same_axes(x.shape, y.shape);
    case KIND_TUPLE:
    case KIND_FUTURE:
        for (int i = 0; x.count == y.count && x.items != y.items && i < x.count; i++)
            if (!spend(e, 1) || !same_object(e, x.items[i], y.items[i])) return false;
        return x.count == y.count;
    case KIND_STRING: return spend(e, (int64_t)strlen(x.string) / 64) && strcmp(x.string, y.string) == 0;
    case KIND_SEQUENCE: return same_sequence(e, x.sequence, y.sequence);
    case KIND_SPAN: return same_axis(x.span->axis, y.span->axis) && x.span->offset == y.span->offset;
    case KIND_AT:
    case KIND_TENSOR: return x.tensor == y.tensor;
    case KIND_FUNCTION: return x.function == y.function && x.frame == y.frame;
    case KIND_BUILTIN: return x.builtin == y.builtin;
    case KIND_MODULE: return x.module == y.module;
    default: return true;
    }
}

bool integer_in(Object x, Integer *number) {
    if (x.kind == KIND_INTEGER) {
        *number = x.integer;
        return true;
    }
    if (x.kind != KIND_CONSTANT || !element_is_integer(x.element)) return false;
    *number = element_is_signed(x.element) ? (Integer)bits_to_int(x.element, x.bits) : (Integer)x.bits;
    return true;
}

bool need_integer(Elaborator *e, Object x, const char *what, int64_t least, int64_t most, int *number) {
    Integer integer;
    if (!integer_in(x, &integer)) {
        complain_of(e, x, what, "an integer known at compile time");
        return false;
    }
    if (integer < least || integer > most) {
        complain(e, "%s must be at %s %lld, but is %s", what, integer < least ? "least" : "most",
                 (long long)(integer < least ? least : most), integer_text(&e->arena, integer));
        return false;
    }
    *number = (int)integer;
    return true;
}

bool need_flag(Elaborator *e, Object x, const char *what, bool *flag) {
    *flag = x.kind == KIND_CONSTANT && x.bits;
    if (x.kind == KIND_UNSET || (x.kind == KIND_CONSTANT && x.element == BOOL)) return true;
    complain_of(e, x, what, "'true' or 'false', known at compile time");
    return false;
}

bool need_type(Elaborator *e, Object x, const char *what) {
    if (x.kind != KIND_TYPE) complain_of(e, x, what, "an element type, such as 'f32'");
    return x.kind == KIND_TYPE;
}
