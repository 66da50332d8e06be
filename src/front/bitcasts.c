// `bitcast`. Between widths it is written out in shifts, which is what a thread does with its registers
// anyway.
#include "elaborator.h"

static Object same_width_bitcast(Elaborator *e, Object x, Element element) {
    if (is_poison(x) || x.element == element) return x;
    if (x.kind == KIND_CONSTANT) return constant_object(element, x.bits);
    return data_object(e, record_value(e, OP_BITCAST, shaped_type(element, x.shape), VALUES(x.value)),
                       x.shape);
}

// Gives `x` a last axis of `width`, and if `parts` is not 0, one of that width after it.
static Object regrouped(Elaborator *e, Object x, int rank, int64_t width, int parts) {
    if (is_poison(x)) return x;
    Shape shape = *x.shape;
    shape.rank = rank;
    shape.axes[rank - 1].width = (int)width;
    return parts && !push_axis(e, &shape, (Axis){parts, NULL}) ? POISON : reshaped(e, x, &shape);
}

static Object split_words(Elaborator *e, Object x, Element narrow) {
    int rank = rank_of(x), count = element_bits(x.element) / element_bits(narrow);
    Object *parts = new_items(e, count);
    for (int i = 0; i < count; i++)
        parts[i] = explicit_cast(
            e, apply_binary(e, OP_SHR, "bitcast", x, integer_object((Integer)i * element_bits(narrow))),
            narrow);
    Object stacked = builtin_stack(e, &(Builtin){.name = "bitcast"},
                                   (Object[]){tuple_object(e, parts, count), integer_object(rank)});
    return regrouped(e, stacked, rank, (int64_t)x.shape->axes[rank - 1].width * count, 0);
}

static Object join_words(Elaborator *e, Object x, Element wide) {
    int rank = rank_of(x), bits = element_bits(x.element), count = element_bits(wide) / bits;
    int width = x.shape->axes[rank - 1].width;
    if (width % count)
        return complain(e,
                        "'bitcast' joins each %d elements of the last axis, so its width must be a multiple "
                        "of %d, but is %d",
                        count, count, width);
    Object subscripts[MAX_RANK + 1], joined = integer_object(0);
    x = regrouped(e, x, rank, width / count, count);
    for (int axis = 0; axis < rank; axis++) subscripts[axis] = (Object){.kind = KIND_COLON};
    for (int i = 0; i < count && !is_poison(x); i++) {
        subscripts[rank] = integer_object(i);
        Object part = explicit_cast(e, subscript_tile(e, x, subscripts, rank + 1), wide);
        joined = apply_binary(e, OP_OR, "bitcast", joined,
                              apply_binary(e, OP_SHL, "bitcast", part, integer_object((Integer)i * bits)));
    }
    return is_poison(x) ? x : joined;
}

Object apply_bitcast(Elaborator *e, Object x, Element element) {
    if (x.kind == KIND_INTEGER && element_bits(element) == 32 && fits_element(x.integer, U32))
        x = explicit_cast(e, x, U32); // a pattern of bits, such as 0xff800000
    x = typed(e, x);
    if (!is_number(x)) return complain_of(e, x, "bitcast", "a number");
    if (x.element == element) return x;
    if (x.element == BOOL || element == BOOL)
        return complain(e, "'bitcast' does not take bool; cast it instead");
    int from = element_bits(x.element), to = element_bits(element);
    if (from == to) return same_width_bitcast(e, x, element);
    if (!rank_of(x))
        return complain(e, "'bitcast' keeps the bits, but %s has %d and %s has %d", element_name(x.element),
                        from, element_name(element), to);
    Axis last = x.shape->axes[rank_of(x) - 1];
    if (last.extent)
        return complain(e,
                        "'bitcast' from %s to %s changes the last axis, which must be full and not %s; 'pad' "
                        "makes it full",
                        element_name(x.element), element_name(element), describe_axis(e, last));
    x = same_width_bitcast(e, x, unsigned_element(from));
    return same_width_bitcast(e, (from > to ? split_words : join_words)(e, x, unsigned_element(to)), element);
}
