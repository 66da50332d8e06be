// Ranges, their tiles, and spans.
#include "elaborator.h"

#include <string.h>

static Object sequence_object(Elaborator *e, Sequence sequence) {
    return (Object){KIND_SEQUENCE, .sequence = arena_copy(&e->arena, &sequence, sizeof sequence)};
}

Object span_object(Elaborator *e, Axis axis, Value *offset) {
    return (Object){KIND_SPAN, .span = arena_copy(&e->arena, &(Span){axis, offset}, sizeof(Span))};
}

static bool is_integer_scalar(Object x) {
    return is_integer_number(x) && !rank_of(x);
}

// ---- Ranges

static Object range_bound(Elaborator *e, Object x) {
    if (!is_integer_scalar(x)) return complain_of(e, x, "a range", "integer scalars");
    return implicit_cast(e, x, I32, false, "a range");
}

Object range_object(Elaborator *e, Object lo, Object hi) {
    lo = range_bound(e, lo);
    hi = range_bound(e, hi);
    return is_poison(lo) || is_poison(hi) ? POISON : sequence_object(e, (Sequence){lo, hi, .width = 0});
}

static bool is_plain_range(Object x) {
    return x.kind == KIND_SEQUENCE && !x.sequence->width && !x.sequence->reversed;
}

bool fixed_range(Object x, int *lo, int *hi) {
    if (!is_plain_range(x) || x.sequence->lo.kind != KIND_CONSTANT || x.sequence->hi.kind != KIND_CONSTANT)
        return false;
    *lo = (int)bits_to_int(I32, x.sequence->lo.bits);
    *hi = (int)bits_to_int(I32, x.sequence->hi.bits);
    return true;
}

static bool need_range(Elaborator *e, Object x, const char *what, Sequence *range) {
    if (is_integer_scalar(x)) x = range_object(e, integer_object(0), x);
    if (!is_plain_range(x)) {
        complain_of(e, x, what,
                    x.kind == KIND_SPAN ? "a range, such as 'k.start..k.end'" : "a range or an integer");
        return false;
    }
    *range = *x.sequence;
    return true;
}

Object builtin_tiles(Elaborator *e, const Builtin *self, const Object *args) {
    Sequence tiles;
    if (!need_range(e, args[0], self->name, &tiles)) return POISON;
    tiles.free = args[1].kind == KIND_UNSET;
    if (tiles.free && !e->widths)
        tiles.width = FIRST_PROBE_WIDTH + e->kernel->free_widths++;
    else if (tiles.free)
        tiles.width = e->widths[min_of(e->kernel->free_widths++, e->width_count - 1)];
    else if (!need_integer(e, args[1], "a span's width", 1, INT32_MAX, &tiles.width))
        return POISON;
    return sequence_object(e, tiles);
}

Object builtin_reversed(Elaborator *e, const Builtin *self, const Object *args) {
    if (args[0].kind != KIND_SEQUENCE) return complain_of(e, args[0], self->name, "a range or 'tiles(...)'");
    Sequence sequence = *args[0].sequence;
    sequence.reversed = !sequence.reversed;
    return sequence_object(e, sequence);
}

// ---- Spans

static Object new_span(Elaborator *e, const Sequence *tiles, Value *start, bool may_be_empty) {
    Extent *extent = NEW(&e->arena, Extent);
    *extent = (Extent){start,           value_of(e, tiles->hi), value_of(e, tiles->lo),
                       .loc = e->b.loc, .free = tiles->free,    .may_be_empty = may_be_empty};
    return span_object(e, (Axis){tiles->width, extent}, NULL);
}

Object builtin_span(Elaborator *e, const Builtin *self, const Object *args) {
    Object tiles = builtin_tiles(e, self, args);
    return is_poison(tiles) ? tiles : new_span(e, tiles.sequence, value_of(e, tiles.sequence->lo), true);
}

Value *sequence_trips(Elaborator *e, const Sequence *sequence) {
    return record_span_op(e, OP_TRIPS, value_of(e, sequence->lo), value_of(e, sequence->hi),
                          (int)max_of(sequence->width, 1));
}

Object sequence_item(Elaborator *e, const Sequence *sequence, Value *trip, Value *trips) {
    if (sequence->reversed)
        trip = record_binary(e, OP_SUB, record_binary(e, OP_SUB, trips, record_int(e, I32, 1)), trip);
    Value *start =
        record_span_op(e, OP_STEP, value_of(e, sequence->lo), trip, (int)max_of(sequence->width, 1));
    return sequence->width ? new_span(e, sequence, start, false) : scalar_object(start);
}

bool need_span(Elaborator *e, Object x, const char *what, Span *span) {
    int lo, hi;
    if (x.kind == KIND_SPAN) {
        *span = *x.span;
        return true;
    }
    if (!fixed_range(x, &lo, &hi)) {
        complain_of(e, x, what,
                    is_plain_range(x) ? "a span, such as 'span(lo..hi, 64)' or '(0..64) + lo'" : "a span");
        return false;
    }
    if (hi <= lo || (int64_t)hi - lo > INT32_MAX) {
        complain(e, "the range %d..%d is too %s to be an axis", lo, hi, hi <= lo ? "short" : "long");
        return false;
    }
    *span = (Span){{hi - lo, NULL}, lo ? record_int(e, I64, lo) : NULL};
    return true;
}

Object move_span(Elaborator *e, Object x, Opcode code, Object distance) {
    if (!is_integer_scalar(distance))
        return complain_of(e, distance, "moving a span",
                           rank_of(distance) ? "a scalar ('index(k)' is a tile)" : "an integer scalar");
    int lo, hi;
    Integer by;
    if (fixed_range(x, &lo, &hi) && integer_in(distance, &by) && fits_element(by, I32)) {
        by = code == OP_SUB ? -by : by;
        if (fits_element(lo + by, I32) && fits_element(hi + by, I32))
            return range_object(e, integer_object(lo + by), integer_object(hi + by));
    }
    Span span;
    if (!need_span(e, x, code == OP_SUB ? "-" : "+", &span) || is_poison(distance = as_i64(e, distance)))
        return POISON;
    if (span.offset)
        return span_object(e, span.axis, record_binary(e, code, span.offset, value_of(e, distance)));
    return span_object(e, span.axis,
                       value_of(e, code == OP_SUB ? apply_unary(e, OP_NEG, "-", distance) : distance));
}

// Adds the span's offset to `position`, an i32 position on the span's axis.
static Object moved_position(Elaborator *e, const Span *span, Value *position) {
    if (!span->offset) return scalar_object(position);
    return scalar_object(record_binary(e, OP_ADD, position, record_cast(e, span->offset, I32)));
}

static Object span_start(Elaborator *e, const Span *span) {
    return moved_position(e, span, span->axis.extent ? span->axis.extent->start : record_int(e, I32, 0));
}

static Object range_member(Elaborator *e, Object x, const char *name) {
    int lo, hi;
    if (!is_plain_range(x)) return UNSET;
    if (strcmp(name, "start") == 0) return x.sequence->lo;
    if (strcmp(name, "end") == 0) return x.sequence->hi;
    if (!fixed_range(x, &lo, &hi)) return UNSET;
    Object size = integer_object(max_of((int64_t)hi - lo, 0));
    return strcmp(name, "size") == 0 ? typed(e, size) : strcmp(name, "width") == 0 ? size : UNSET;
}

Object span_member(Elaborator *e, Object x, const char *name) {
    if (x.kind == KIND_SEQUENCE) return range_member(e, x, name);
    Axis axis = x.span->axis;
    const Extent *extent = axis.extent;
    if (strcmp(name, "start") == 0) return span_start(e, x.span);
    if (strcmp(name, "size") == 0) return axis_size(e, axis);
    if (strcmp(name, "end") == 0)
        return moved_position(e, x.span,
                              extent ? record_span_op(e, OP_SPAN_END, extent->start, extent->hi, axis.width)
                                     : record_int(e, I32, axis.width));
    if (strcmp(name, "width") != 0) return UNSET;
    return may_show_width(e, axis, ".width") ? integer_object(axis.width) : POISON;
}

Object builtin_index(Elaborator *e, const Builtin *self, const Object *args) {
    Span span;
    if (!need_span(e, args[0], self->name, &span)) return POISON;
    Object indices = element_indices(e, span.axis);
    if (!span.axis.extent && !span.offset) return indices;
    return apply_binary(e, OP_ADD, self->name, span_start(e, &span), indices);
}
