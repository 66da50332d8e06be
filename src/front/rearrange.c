// `rearrange`, as in einops: the left side of a pattern splits axes, and the right side moves and merges
// them.
#include "views.h"

#include <ctype.h>
#include <string.h>

enum { MAX_FACTORS = 2 * MAX_RANK, TMA_RANK = 5 };

// One side of a pattern. A *group* stands for one axis, and is the product of its *factors*; `1` and `()`
// have none.
typedef struct Side {
    const char *names[MAX_FACTORS];
    int count, group_count;
    int starts[MAX_RANK + 1]; // each group's first factor, and then `count`
} Side;

typedef struct Pattern {
    Elaborator *e;
    const char *text;
    Side from, to;
    Object sizes[MAX_FACTORS]; // of the left side's factors; unset until known
} Pattern;

// ---- Reading

static bool refuse(const Pattern *p, const char *why) {
    complain(p->e, "the pattern \"%.200s\" %s", p->text, why);
    return false;
}

static bool refuse_name(const Pattern *p, const char *name, const char *why) {
    return refuse(p, arena_printf(&p->e->arena, "has '%.*s' %s", *name == '.' ? 3 : 200, name, why));
}

static int find_factor(const Side *side, const char *name) {
    for (int i = 0; i < side->count; i++)
        if (strcmp(side->names[i], name) == 0) return i;
    return -1;
}

static bool end_group(const Pattern *p, Side *side) {
    if (side->group_count == MAX_RANK) return refuse(p, "has too many axes; a tile or tensor may have 8");
    side->starts[++side->group_count] = side->count;
    return true;
}

static bool add_factor(const Pattern *p, Side *side, const char *name, bool in_group) {
    if (strcmp(name, "1") == 0) return in_group || end_group(p, side);
    if (isdigit((unsigned char)*name))
        return refuse_name(p, name, "as an axis; name it, and give its size as in 'd = 64'");
    if (find_factor(side, name) >= 0) return refuse_name(p, name, "twice on one side");
    if (side->count == MAX_FACTORS) return refuse(p, "has too many names");
    side->names[side->count++] = name;
    return in_group || end_group(p, side);
}

// `...` stands for `dots` axes.
static bool read_side(const Pattern *p, const char *at, const char *end, int dots, Side *side) {
    Arena *arena = &p->e->arena;
    bool in_group = false, fine = true;
    *side = (Side){0};
    for (size_t length; at < end && fine && spend(p->e, 1); at += length) {
        for (length = 0; isalnum((unsigned char)at[length]) || at[length] == '_';) length++;
        if (length) {
            fine = add_factor(p, side, arena_strndup(arena, at, length), in_group);
        } else if (strncmp(at, "...", length = 3) == 0) {
            if (in_group && side == &p->from) return refuse(p, "has '...' in brackets on its left side");
            for (int i = 0; i < dots && fine; i++)
                fine = add_factor(p, side, arena_printf(arena, "...%d", i), in_group);
        } else if (length = 1, *at == (in_group ? ')' : '(')) {
            in_group = !in_group;
            fine = in_group || end_group(p, side);
        } else if (!isspace((unsigned char)*at)) {
            return refuse(p, "may hold only names, '1', '...', brackets that do not nest, and one '->'");
        }
    }
    return fine && (!in_group || refuse(p, "lacks a ')'"));
}

static bool read_pattern(Pattern *p, Object x, int rank) {
    const char *arrow = strstr(p->text, "->"), *dots = strstr(p->text, "...");
    if (!arrow) return refuse(p, "needs a '->', as in \"t (h d) -> h t d\"");
    if (!read_side(p, p->text, arrow, 0, &p->from)) return false;
    int named = p->from.group_count, others = dots && dots < arrow ? (int)max_of(rank - named, 0) : 0;
    if (named + others != rank)
        return refuse(p, arena_printf(&p->e->arena, "has %d %s on its left side, but %s has %d", named,
                                      plural(named, "axis", "axes"), describe(p->e, x), rank));
    if (dots && dots > arrow) return refuse_name(p, "...", "only on its right side");
    if (!read_side(p, p->text, arrow, others, &p->from) ||
        !read_side(p, arrow + 2, strchr(arrow, 0), others, &p->to))
        return false;
    for (int i = 0; i < p->from.count; i++)
        if (find_factor(&p->to, p->from.names[i]) < 0)
            return refuse_name(p, p->from.names[i],
                               "only on its left side; a subscript or a reduction drops an axis");
    for (int i = 0; i < p->to.count; i++)
        if (find_factor(&p->from, p->to.names[i]) < 0)
            return refuse_name(p, p->to.names[i], "only on its right side; 'broadcast_to' repeats a tile");
    return true;
}

// ---- Sizes

static bool take_sizes(Pattern *p, Object given, bool of_tile) {
    Elaborator *e = p->e;
    for (int i = 0; i < p->from.count; i++) p->sizes[i] = UNSET;
    for (int i = 0; i < given.count; i++) {
        const char *name = given.items[i].items[0].string, *what = quoted_name(e, "the size", name);
        Object size = given.items[i].items[1];
        int factor = find_factor(&p->from, name), fixed;
        if (factor < 0) return refuse(p, quoted_name(e, "has no axis", name));
        if (p->sizes[factor].kind != KIND_UNSET) size = complain(e, "%s is given twice", what);
        if (of_tile || size.kind != KIND_DATA)
            size = need_integer(e, size, what, 1, INT32_MAX, &fixed) ? i32_object(fixed) : POISON;
        else if (!is_integer_number(size) || !known_at_launch(e, size.value))
            size = complain_of(e, size, what, "an integer made of constants, sizes and scalar parameters");
        p->sizes[factor] = implicit_cast(e, size, I32, false, what);
        if (is_poison(p->sizes[factor])) return false;
    }
    return true;
}

static const char *group_text(const Pattern *p, const Side *side, int group) {
    Text text = {.arena = &p->e->arena};
    for (int i = side->starts[group]; i < side->starts[group + 1]; i++)
        text_printf(&text, "%s%.*s", text.length ? " " : "", *side->names[i] == '.' ? 3 : 200,
                    side->names[i]);
    return arena_printf(text.arena, "(%s)", text_string(&text));
}

// Works out the one factor of a group that was not given, and has the compiler or the launcher check the
// rest.
static bool divide_group(Pattern *p, int group, Object size) {
    Elaborator *e = p->e;
    const char *what = "rearrange", *text = group_text(p, &p->from, group);
    int first = p->from.starts[group], end = p->from.starts[group + 1], missing = -1;
    if (end == first + 1 && p->sizes[first].kind == KIND_UNSET) return !is_poison(p->sizes[first] = size);
    if (size.kind == KIND_DATA && !known_at_launch(e, size.value))
        return refuse(p, arena_printf(&e->arena,
                                      "makes %s of an axis whose size the launcher cannot know; take "
                                      "the range afterwards, or give it a fixed size, as in '(0..64) + lo'",
                                      text));
    Object rest = size, holds = constant_object(BOOL, true), zero = i32_object(0),
           has_elements = i32_object(1);
    for (int i = first; i < end; i++) {
        if (p->sizes[i].kind == KIND_UNSET && missing >= 0)
            return refuse(p,
                          arena_printf(&e->arena, "needs the size of all but one of %s, as in '%.200s = 64'",
                                       text, p->from.names[i]));
        if (p->sizes[i].kind == KIND_UNSET) missing = i;
        if (missing == i) continue;
        Object divides = apply_binary(e, OP_EQ, what, apply_binary(e, OP_MOD, what, rest, p->sizes[i]), zero);
        if (p->sizes[i].kind == KIND_DATA) { // A size of 0 divides only 0.
            Object least = apply_binary(e, OP_MIN, what, rest, i32_object(1));
            divides =
                apply_binary(e, OP_AND, what, divides, apply_binary(e, OP_LE, what, least, p->sizes[i]));
        }
        holds = holds.kind == KIND_CONSTANT && holds.bits ? divides
                                                          : apply_binary(e, OP_AND, what, holds, divides);
        bool is_last = missing < 0 && i == end - 1;
        rest = apply_binary(e, is_last ? OP_SUB : OP_DIV, what, rest, p->sizes[i]);
        if (is_last) rest = apply_binary(e, OP_MUL, what, rest, has_elements); // After a 0, any size fits.
        has_elements = apply_binary(e, OP_MIN, what, has_elements, p->sizes[i]);
    }
    if (missing >= 0)
        p->sizes[missing] = rest;
    else
        holds = apply_binary(e, OP_AND, what, holds,
                             apply_binary(e, OP_EQ, what, rest, i32_object(first == end)));
    if (holds.kind == KIND_CONSTANT && !holds.bits)
        return refuse(p, arena_printf(&e->arena, "cannot make %s of an axis of size %d, with the sizes given",
                                      text, (int)size.bits));
    require_always(
        e, holds,
        arena_printf(&e->cx->arena, "the sizes of %s in \"%.200s\" must fit their axis", text, p->text));
    return true;
}

// ---- Tiles

static bool refuse_span(const Pattern *p, const char *verb, Axis axis) {
    return refuse(p, arena_printf(&p->e->arena,
                                  "%s %s, but only full axes can be; 'pad' makes it full, or "
                                  "'rearrange' the tensor instead",
                                  verb, describe_axis(p->e, axis)));
}

static bool split_tile_axes(Pattern *p, const Shape *own, Shape *split) {
    for (int g = 0; g < own->rank; g++) {
        int first = p->from.starts[g], end = p->from.starts[g + 1];
        Axis axis = own->axes[g];
        if (axis.extent && (end != first + 1 || p->sizes[first].kind != KIND_UNSET))
            return refuse_span(p, "splits", axis);
        if (!divide_group(p, g, i32_object(axis.width))) return false;
        for (int i = first; i < end; i++)
            if (!push_axis(p->e, split, axis.extent ? axis : (Axis){.width = (int)p->sizes[i].bits}))
                return false;
    }
    return true;
}

static Object rearrange_tile(Pattern *p, Object x) {
    Shape split = {0}, merged = {.rank = p->to.group_count};
    IntList order = {0};
    if (!split_tile_axes(p, shape_of(x), &split)) return POISON;
    for (int g = 0; g < merged.rank; g++) {
        int first = p->to.starts[g], end = p->to.starts[g + 1];
        merged.axes[g] = (Axis){.width = 1};
        for (int i = first; i < end; i++) {
            Axis axis = split.axes[order.items[order.count++] = find_factor(&p->from, p->to.names[i])];
            if (axis.extent && end > first + 1 && !refuse_span(p, "merges", axis)) return POISON;
            axis.width *= merged.axes[g].width;
            merged.axes[g] = axis;
        }
    }
    return reshaped(p->e, permuted(p->e, reshaped(p->e, x, &split), order), &merged);
}

// ---- Tensors

static bool split_view(Pattern *p, View *view) {
    Elaborator *e = p->e;
    // A base of higher rank would lose TMA, but only the base's own dimensions can merge.
    int most_rank = p->to.count > p->to.group_count ? MAX_RANK : TMA_RANK;
    for (int g = p->from.group_count - 1; g >= 0; g--) {
        if (!divide_group(p, g, view->axes[g]->size)) return false;
        int first = p->from.starts[g], end = p->from.starts[g + 1];
        if (first == end) fix_view_axis(e, view, g, i32_object(0));
        for (int i = end - 1; i > first; i--) {
            Object outer = p->sizes[first];
            for (int j = first + 1; j < i; j++)
                outer = apply_binary(e, OP_MUL, "rearrange", outer, p->sizes[j]);
            split_view_axis(e, view, g, outer, p->sizes[i], most_rank);
        }
    }
    return true;
}

// A new axis of size 1 is split from the first axis, and then moves to its place.
static bool add_unit_axis(const Pattern *p, View *view, int at) {
    if (!view->rank)
        return refuse(p, "adds an axis to a tensor that has none; load it, and add one with 'new'");
    split_view_axis(p->e, view, 0, i32_object(1), view->axes[0]->size, TMA_RANK);
    const Part *unit = view->axes[0];
    for (int i = 0; i < at; i++) view->axes[i] = view->axes[i + 1];
    view->axes[at] = unit;
    return true;
}

static Object rearrange_tensor(Pattern *p, Tensor *tensor) {
    View view = view_of_tensor(p->e, tensor);
    if (!split_view(p, &view)) return POISON;
    const View split = view;
    for (int i = 0; i < p->to.count; i++) view.axes[i] = split.axes[find_factor(&p->from, p->to.names[i])];
    for (int g = p->to.group_count - 1; g >= 0; g--) {
        for (int i = p->to.starts[g] + 1; i < p->to.starts[g + 1]; i++) {
            if (merge_view_axes(p->e, &view, p->to.starts[g])) continue;
            refuse(p, arena_printf(&p->e->arena,
                                   "merges %s, but those axes are not contiguous in memory; load a tile, and "
                                   "'rearrange' that",
                                   group_text(p, &p->to, g)));
            return POISON;
        }
    }
    for (int g = 0; g < p->to.group_count; g++)
        if (p->to.starts[g] == p->to.starts[g + 1] && !add_unit_axis(p, &view, g)) return POISON;
    return view_object(p->e, &view);
}

Object builtin_rearrange(Elaborator *e, const Builtin *self, const Object *args) {
    Object x = args[0];
    bool of_tile = is_number(x);
    if (!of_tile && x.kind != KIND_TENSOR) return complain_of(e, x, self->name, "a tile or a tensor");
    if (args[1].kind != KIND_STRING)
        return complain_of(e, args[1], self->name, "a pattern, such as \"t (h d) -> h t d\"");
    Pattern p = {e, .text = args[1].string};
    if (!read_pattern(&p, x, of_tile ? rank_of(x) : x.tensor->shape.count) ||
        !take_sizes(&p, args[2], of_tile))
        return POISON;
    return of_tile ? rearrange_tile(&p, x) : rearrange_tensor(&p, x.tensor);
}
