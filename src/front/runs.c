// Runs: `k / V`, the span whose every index stands for V neighbouring indices of `k`.
//
// A run must not straddle two tiles, which asks something of `k`'s width and of its start. A width is checked
// here. A start may rest on a `require` further down, so multiples.c checks it once the kernel is complete.
#include "elaborator.h"

static bool is_free(Axis axis) {
    return axis.extent && axis.extent->free;
}

// A span of runs is divided as the span that it came from.
static Span undivided(Elaborator *e, Span span, int64_t *run) {
    const Extent *extent = span.axis.extent;
    if (!extent || !extent->run) return span;
    *run *= extent->run;
    Value *offset =
        span.offset ? record_binary(e, OP_MUL, span.offset, record_int(e, I64, extent->run)) : NULL;
    return (Span){extent->whole, offset};
}

bool stands_for_runs(Axis coarse, Axis fine) {
    if (!coarse.extent || !coarse.extent->run) return false;
    if (same_axis(coarse.extent->whole, fine)) return true;
    return fine.extent && fine.extent->run && same_axis(coarse.extent->whole, fine.extent->whole) &&
           coarse.extent->run % fine.extent->run == 0;
}

int run_between(Axis coarse, Axis fine) {
    if (!stands_for_runs(coarse, fine))
        return coarse.width == 1 && !coarse.extent ? 0 : fine.width / coarse.width;
    return coarse.extent->run / (fine.extent && fine.extent->run ? fine.extent->run : 1);
}

// ---- The axis

static bool starts_on_run(const Extent *extent, int width, int run) {
    int64_t lo;
    return constant_int(extent->lo, &lo) && lo % run == 0 && (width % run == 0 || !extent->may_be_empty);
}

// The bounds stand in the outermost region that has the whole span's, so that they serve every later `k / V`.
static void record_bounds(Elaborator *e, Extent *runs) {
    const Extent *whole = runs->whole.extent;
    Op *before = e->b.before;
    for (Op *outer; (outer = parent_op(e->b.before)) && !defined_inside(resolved(whole->start), outer) &&
                    !defined_inside(resolved(whole->hi), outer);)
        e->b.before = outer;
    Value *run = record_int(e, I32, runs->run);
    runs->lo = runs->start = record_binary(e, OP_DIV, whole->start, run);
    runs->hi = starts_on_run(whole, runs->whole.width, runs->run)
                   ? record_binary(e, OP_CDIV, whole->hi, run)
                   : record_binary(e, OP_ADD, runs->start,
                                   record_binary(e, OP_CDIV, value_of(e, axis_size(e, runs->whole)), run));
    e->b.before = before;
}

// While the compiler has yet to pick the width of `whole`, its runs count as one.
static Axis axis_of_runs(Elaborator *e, Axis whole, int run) {
    int width = is_free(whole) && !e->widths ? 1 : (int)ceil_div(whole.width, run);
    if (!whole.extent && width == 1) return (Axis){1, NULL};
    Extent **first = whole.extent ? &whole.extent->runs : &e->full_runs, *runs = *first;
    while (runs && (runs->run != run || runs->whole.width != whole.width)) runs = runs->next;
    if (runs) return (Axis){width, runs};
    runs = NEW(&e->arena, Extent);
    *runs = (Extent){.loc = e->b.loc, .free = is_free(whole), .whole = whole, .run = run, .next = *first};
    *first = runs;
    if (whole.extent) {
        record_bounds(e, runs);
        if (whole.extent->name) runs->name = arena_printf(&e->arena, "%s / %d", whole.extent->name, run);
    } else {
        runs->lo = runs->start = record_int(e, I32, 0);
        runs->hi = record_int(e, I32, width);
        runs->name = arena_printf(&e->arena, "(0..%d) / %d", whole.width, run);
    }
    return (Axis){width, runs};
}

// ---- Spans

bool need_runs(Elaborator *e, Span span, int64_t run, bool whole, const char *what) {
    span = undivided(e, span, &run);
    int width = span.axis.width;
    if (run > INT32_MAX) {
        complain(e, "%s makes runs of %lld indices, and the limit is 2^31 - 1", what, (long long)run);
        return false;
    }
    if (!(is_free(span.axis) && !e->widths) && width % run && (whole || run % width)) {
        complain(e, "%s needs a width that is a multiple%s of %d, but has %s; make it %lld", what,
                 whole ? "" : " or a divisor", (int)run, describe_axis(e, span.axis),
                 (long long)round_up(width, run));
        if (span.axis.extent) advise(e, span.axis.extent->loc, "the span is made here");
        return false;
    }
    Value *start = span.axis.extent ? span.axis.extent->lo : record_int(e, I32, 0);
    if (span.offset) start = record_binary(e, OP_ADD, record_cast(e, start, I64), span.offset);
    need_multiple(e, (Multiple){start, (int)run, .axis = span.axis, .whole = whole, .what = what});
    return true;
}

static Value *offset_of_runs(Elaborator *e, Span span, int run) {
    const Extent *extent = span.axis.extent;
    Value *divisor = record_int(e, I64, run);
    if (!extent || (span.axis.width % run == 0 && starts_on_run(extent, span.axis.width, run)))
        return record_binary(e, OP_DIV, span.offset, divisor);
    Value *start = record_cast(e, extent->start, I64);
    Value *moved = record_binary(e, OP_DIV, record_binary(e, OP_ADD, start, span.offset), divisor);
    return record_binary(e, OP_SUB, moved, record_binary(e, OP_DIV, start, divisor));
}

static Span span_of_runs(Elaborator *e, Span span, int64_t run) {
    span = undivided(e, span, &run);
    if (run == 1) return span;
    return (Span){axis_of_runs(e, span.axis, (int)run),
                  span.offset ? offset_of_runs(e, span, (int)run) : NULL};
}

Object divide_span(Elaborator *e, Object x, Object divisor) {
    Span span;
    int run;
    if (!need_span(e, x, "/", &span) || !need_integer(e, divisor, "a span's divisor", 1, INT32_MAX, &run) ||
        !need_runs(e, span, run, false, arena_printf(&e->arena, "dividing a span by %d", run)))
        return POISON;
    span = span_of_runs(e, span, run);
    return span_object(e, span.axis, span.offset);
}

// ---- Reductions

Object split_into_runs(Elaborator *e, Object x, int axis, Object run) {
    Axis whole = x.shape->axes[axis];
    int length;
    if (!need_integer(e, run, "'run'", 1, INT32_MAX, &length) ||
        !need_runs(e, (Span){whole, NULL}, length, true, arena_printf(&e->arena, "'run = %d'", length)))
        return POISON;
    Axis runs =
        whole.extent ? span_of_runs(e, (Span){whole, NULL}, length).axis : (Axis){whole.width / length, NULL};
    Shape split = {0};
    for (int i = 0; i < x.shape->rank; i++)
        if (!push_axis(e, &split, i == axis ? runs : x.shape->axes[i]) ||
            (i == axis && !push_axis(e, &split, (Axis){length, NULL})))
            return POISON;
    return reshaped(e, x, &split);
}
