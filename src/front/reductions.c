// Reductions and scans. Each is recorded one axis at a time, with its identity in the missing elements.
#include "elaborator.h"

#include "heddle/rewrite.h"

#include <math.h>

// One `reduce` or `scan` op, before it is recorded.
typedef struct Fold {
    Opcode code;
    const char *what;
    int axis;
    bool reverse;
    Object tiles, identities; // bundles
    Object function;          // combines two bundles of scalars
    Opcode combiner;          // combines two scalars, if `function` is unset
} Fold;

// A *bundle* is a tuple, or one value that stands for a tuple of one.
static int part_count(Object bundle) {
    return bundle.kind == KIND_TUPLE ? bundle.count : 1;
}

static Object part_of(Object bundle, int i) {
    return bundle.kind == KIND_TUPLE ? bundle.items[i] : bundle;
}

static Object bundle_like(Elaborator *e, Object like, Object *parts) {
    return like.kind == KIND_TUPLE ? with_items(e, like, parts) : parts[0];
}

static Object new_arguments(Elaborator *e, const Fold *fold, Region *region) {
    Object *parts = new_items(e, part_count(fold->tiles));
    for (int i = 0; i < part_count(fold->tiles); i++)
        parts[i] =
            scalar_object(add_argument(e->kernel, region, scalar_type(part_of(fold->tiles, i).element)));
    return bundle_like(e, fold->tiles, parts);
}

static bool yield_combined(Elaborator *e, const Fold *fold, Region *region, Object combined) {
    if (is_poison(combined)) return false;
    if ((combined.kind == KIND_TUPLE) != (fold->tiles.kind == KIND_TUPLE) ||
        part_count(combined) != part_count(fold->tiles)) {
        complain(e, "the function of '%s' must return %s, not %s", fold->what,
                 fold->tiles.kind == KIND_TUPLE ? describe(e, fold->tiles) : "a scalar",
                 describe(e, combined));
        return false;
    }
    for (int i = 0; i < part_count(combined); i++) {
        const char *what = "the function's result";
        Object part = implicit_cast(e, part_of(combined, i), part_of(fold->tiles, i).element, false, what);
        if (is_poison(part)) return false;
        add_operand(e->kernel, region->last, value_of(e, part));
    }
    return true;
}

static bool record_combiner(Elaborator *e, const Fold *fold, Region *region) {
    Setting setting = e->setting;
    e->setting = fenced_setting(e, "the function of a 'reduce' or 'scan'");
    e->setting.in_combiner = true;
    Outside outside = enter_region(e, region);
    Object pair[2];
    for (int i = 0; i < 2; i++) pair[i] = new_arguments(e, fold, region);
    Object combined = fold->function.kind == KIND_UNSET
                          ? apply_binary(e, fold->combiner, fold->what, pair[0], pair[1])
                          : call_object(e, fold->function, pair, 2);
    bool done = yield_combined(e, fold, region, combined);
    leave_region(e, outside);
    e->setting = setting;
    return done;
}

// Records the op. A reduced axis remains in the result, with width 1.
static Object record_fold(Elaborator *e, const Fold *fold) {
    if (is_poison(fold->tiles) || is_poison(fold->identities)) return POISON;
    int count = part_count(fold->tiles);
    Object *parts = new_items(e, count);
    for (int i = 0; i < count; i++)
        parts[i] = mask_axes(e, part_of(fold->tiles, i), 1U << fold->axis, part_of(fold->identities, i));
    Op *op = build_op(&e->b, fold->code, 0, NULL);
    op->at.axis = fold->axis;
    op->at.reverse = fold->reverse;
    for (int i = 0; i < count; i++) add_operand(e->kernel, op, parts[i].value);
    for (int i = 0; i < count; i++) add_operand(e->kernel, op, value_of(e, part_of(fold->identities, i)));
    if (!record_combiner(e, fold, op->regions[0])) return POISON;
    Shape shape = *parts[0].shape;
    if (fold->code == OP_REDUCE) shape.axes[fold->axis] = (Axis){1, NULL};
    for (int i = 0; i < count; i++)
        parts[i] = data_object(e, add_result(e->kernel, op, shaped_type(parts[i].element, &shape)), &shape);
    return bundle_like(e, fold->tiles, parts);
}

// ---- Sets of axes, as bits

// Reads an `axis` argument: one axis, a tuple of them, or `all`, which is the default.
bool need_axes(Elaborator *e, Object given, int rank, const char *what, unsigned *axes) {
    *axes = (1U << rank) - 1;
    bool is_all = given.kind == KIND_BUILTIN && given.builtin->call == builtin_reduction &&
                  given.builtin->code == OP_AND;
    if (given.kind == KIND_UNSET || is_all) return true;
    *axes = 0;
    for (int i = 0; i < part_count(given); i++) {
        int axis;
        if (!need_axis(e, part_of(given, i), rank, what, &axis)) return false;
        if (*axes >> axis & 1) {
            complain(e, "'%s' names axis %d twice", what, axis);
            return false;
        }
        *axes |= 1U << axis;
    }
    return true;
}

// Reads an `axis` argument that names one axis. It may be omitted if `x` has only one.
static bool need_sole_axis(Elaborator *e, Object given, Object x, const char *what, int *axis) {
    *axis = 0;
    if (given.kind != KIND_UNSET) return need_axis(e, given, rank_of(x), what, axis);
    if (rank_of(x) != 1) complain(e, "'%s' of %s needs an axis", what, describe(e, x));
    return rank_of(x) == 1;
}

static Object drop_axes(Elaborator *e, Object x, void *axes) {
    Shape shape = {0};
    for (int i = 0; i < rank_of(x); i++)
        if (!(*(unsigned *)axes >> i & 1)) shape.axes[shape.rank++] = x.shape->axes[i];
    return reshaped(e, x, &shape);
}

static Object fold_axes(Elaborator *e, Fold fold, unsigned axes, bool keeps_axes) {
    for (fold.axis = MAX_RANK - 1; fold.axis >= 0; fold.axis--)
        if (axes >> fold.axis & 1) fold.tiles = record_fold(e, &fold);
    return keeps_axes ? fold.tiles : map_leaves(e, fold.tiles, drop_axes, &axes);
}

// ---- Runs

// A reduction with `run` gives each run an axis of its own, and reduces that.
static Object open_runs(Elaborator *e, Object run, Object tiles, Object identities, unsigned *axes) {
    if (run.kind == KIND_UNSET || is_poison(tiles)) return tiles;
    if (!is_power_of_two(*axes))
        return complain(e, "'run' needs one axis to reduce along, as in 'axis = -1'");
    Object *parts = new_items(e, part_count(tiles));
    for (int i = 0; i < part_count(tiles); i++)
        parts[i] = split_into_runs(e, mask_axes(e, part_of(tiles, i), *axes, part_of(identities, i)),
                                   floor_log2(*axes), run);
    *axes <<= 1;
    return bundle_like(e, tiles, parts);
}

// ---- The built-in reductions

Object identity_of(Opcode combiner, Element element) {
    double infinity = combiner == OP_MIN || combiner == OP_FMIN || combiner == OP_AND ? INFINITY : -INFINITY;
    if (combiner == OP_ADD || combiner == OP_OR || combiner == OP_XOR) return constant_object(element, 0);
    if (combiner == OP_MUL) return constant_object(element, bits_from_int(element, 1));
    return constant_object(element, element == BOOL ? infinity > 0 : bits_from_double(element, infinity));
}

Object reduce_with(Elaborator *e, const char *what, Opcode combiner, Object x, unsigned axes,
                   bool keeps_axes) {
    Fold fold = {OP_REDUCE,         what,
                 .tiles = x,        .identities = identity_of(combiner, x.element),
                 .function = UNSET, .combiner = combiner};
    return fold_axes(e, fold, axes, keeps_axes);
}

Object reducible(Elaborator *e, const char *what, Opcode combiner, Object x) {
    x = typed(e, x);
    if (!is_number(x)) return complain_of(e, x, what, "a tile");
    if (element_is_storage_only(x.element)) return complain_of_storage(e, x.element, what);
    if ((combiner == OP_AND || combiner == OP_OR) && x.element != BOOL)
        return apply_binary(e, OP_NE, what, x, integer_object(0));
    if ((combiner != OP_ADD && combiner != OP_MUL) || element_bits(x.element) >= 32) return x;
    return explicit_cast(e, x, element_is_float(x.element) ? F32 : I32);
}

Object builtin_reduction(Elaborator *e, const Builtin *self, const Object *args) {
    Opcode combiner = (Opcode)self->code;
    Integer axis;
    if ((combiner == OP_MAX || combiner == OP_MIN) && is_number(args[1]) &&
        !(rank_of(args[0]) && integer_in(args[1], &axis)))
        return complain(e, "'%s' reduces a tile along an axis; '%simum(a, b)' compares two values",
                        self->name, self->name);
    Object x = reducible(e, self->name, combiner, args[0]);
    unsigned axes;
    bool keeps_axes;
    if (is_poison(x) || !need_axes(e, args[1], rank_of(x), self->name, &axes) ||
        !need_flag(e, args[2], "keepdims", &keeps_axes))
        return POISON;
    x = open_runs(e, args[3], x, identity_of(combiner, x.element), &axes);
    return is_poison(x)
               ? x
               : reduce_with(e, self->name, combiner, x, axes, keeps_axes && args[3].kind == KIND_UNSET);
}

Object builtin_cumulative(Elaborator *e, const Builtin *self, const Object *args) {
    Opcode combiner = (Opcode)self->code;
    Object x = reducible(e, self->name, combiner, args[0]);
    Fold fold = {OP_SCAN,           self->name,
                 .tiles = x,        .identities = identity_of(combiner, x.element),
                 .function = UNSET, .combiner = combiner};
    if (is_poison(x) || !need_sole_axis(e, args[1], x, self->name, &fold.axis) ||
        !need_flag(e, args[2], "reverse", &fold.reverse))
        return POISON;
    return record_fold(e, &fold);
}

static Object count_elements(Elaborator *e, const Shape *shape, unsigned axes) {
    Object count = UNSET;
    for (int i = 0; i < shape->rank; i++) {
        if (!(axes >> i & 1)) continue;
        Object size = axis_size(e, shape->axes[i]);
        count = count.kind == KIND_UNSET ? size : apply_binary(e, OP_MUL, "size", count, size);
    }
    return count.kind == KIND_UNSET ? i32_object(1) : count;
}

Object builtin_size(Elaborator *e, const Builtin *self, const Object *args) {
    unsigned axes;
    if (!is_number(args[0])) return complain_of(e, args[0], self->name, "a tile");
    return need_axes(e, args[1], rank_of(args[0]), self->name, &axes)
               ? count_elements(e, shape_of(args[0]), axes)
               : POISON;
}

// Numbers the elements that exist along these axes, in row-major order.
static Object positions_along(Elaborator *e, const Shape *shape, unsigned axes) {
    Object position = UNSET;
    for (int i = 0; i < shape->rank; i++) {
        if (!(axes >> i & 1)) continue;
        Object indices = align_axes(e, element_indices(e, shape->axes[i]), i, shape->rank);
        if (position.kind != KIND_UNSET)
            indices =
                apply_binary(e, OP_ADD, "+",
                             apply_binary(e, OP_MUL, "*", position, axis_size(e, shape->axes[i])), indices);
        position = indices;
    }
    return position.kind == KIND_UNSET ? i32_object(0) : position;
}

// `argmax` and `argmin`: the least position of an element that equals the extreme, or is NaN.
Object builtin_arg_extreme(Elaborator *e, const Builtin *self, const Object *args) {
    const char *what = self->name;
    Object x = reducible(e, what, (Opcode)self->code, args[0]), none = identity_of(OP_MIN, I32);
    unsigned axes;
    bool keeps_axes;
    if (is_poison(x) || !need_axes(e, args[1], rank_of(x), what, &axes) ||
        !need_flag(e, args[2], "keepdims", &keeps_axes))
        return POISON;
    if (is_poison(x = open_runs(e, args[3], x, identity_of((Opcode)self->code, x.element), &axes))) return x;
    keeps_axes &= args[3].kind == KIND_UNSET;
    Object wins = apply_binary(e, OP_EQ, what, x, reduce_with(e, what, (Opcode)self->code, x, axes, true));
    if (element_is_float(x.element))
        wins = apply_binary(e, OP_OR, what, wins, apply_binary(e, OP_NE, what, x, x));
    Object candidates = apply_select(e, wins, positions_along(e, shape_of(x), axes), none);
    Object first = reduce_with(e, what, OP_MIN, candidates, axes, keeps_axes);
    return apply_select(e, apply_binary(e, OP_EQ, what, first, none), i32_object(0), first);
}

// Moves the axes of `x` from `axis` on to the right by `count`, with axes of width 1 in the gap.
static Object open_gap(Elaborator *e, Object x, int axis, int count) {
    Shape shape = {0};
    for (int i = 0; i < x.shape->rank + count; i++) {
        bool in_gap = i >= axis && i < axis + count;
        if (!push_axis(e, &shape, in_gap ? (Axis){1, NULL} : x.shape->axes[i < axis ? i : i - count]))
            return POISON;
    }
    return reshaped(e, x, &shape);
}

// `take` is a reduction over the bits of the selected element, so every float comes through unchanged.
Object builtin_take(Elaborator *e, const Builtin *self, const Object *args) {
    const char *what = self->name;
    Object x = args[0], index = args[1], zero = integer_object(0);
    int axis = 0;
    if (!rank_of(x)) return complain_of(e, x, what, "a tile");
    if (!is_integer_number(index)) return complain_of(e, index, what, "an integer as the index");
    if (is_poison(index = typed(e, index))) return index;
    if (!need_sole_axis(e, args[2], x, what, &axis)) return POISON;

    Axis along = x.shape->axes[axis];
    int added = rank_of(index), rank = rank_of(x) + added;
    Element element = x.element, bits = element == BOOL ? BOOL : unsigned_element(element_bits(element)),
            word = own_byte_element(bits);
    if (is_poison(x = open_gap(e, x, axis, added))) return x;
    if (index.element != I32) index = as_i64(e, index);
    Object from_end = apply_binary(e, OP_ADD, what, index, axis_size(e, along));
    index = align_axes(e, apply_select(e, apply_binary(e, OP_LT, what, index, zero), from_end, index), axis,
                       rank);
    Object wanted =
        apply_binary(e, OP_EQ, what, align_axes(e, element_indices(e, along), axis + added, rank), index);
    Object kept =
        apply_select(e, wanted, explicit_cast(e, apply_bitcast(e, x, bits), word), constant_object(word, 0));
    return apply_bitcast(
        e, explicit_cast(e, reduce_with(e, what, OP_OR, kept, 1U << (axis + added), false), bits), element);
}

// ---- `reduce` and `scan`

// Broadcasts the tiles together, and gives each identity its tile's type.
static bool align_bundles(Elaborator *e, Fold *fold) {
    int count = part_count(fold->tiles);
    if (!count || (fold->identities.kind == KIND_TUPLE) != (fold->tiles.kind == KIND_TUPLE) ||
        part_count(fold->identities) != count) {
        complain(e, "'%s' needs one identity for each tile, but has %s for %s", fold->what,
                 describe(e, fold->identities), describe(e, fold->tiles));
        return false;
    }
    Shape shape = {0};
    for (int i = 0; i < count; i++) {
        Object tile = part_of(fold->tiles, i), identity = part_of(fold->identities, i);
        if (!rank_of(tile) || rank_of(identity)) {
            complain_of(e, rank_of(tile) ? identity : tile, fold->what,
                        rank_of(tile) ? "a scalar as the identity" : "a tile");
            return false;
        }
        if (!combine_shapes(e, &shape, tile.shape, fold->what, &shape)) return false;
    }
    Object *tiles = new_items(e, count), *identities = new_items(e, count);
    for (int i = 0; i < count; i++) {
        tiles[i] = stretch(e, part_of(fold->tiles, i), &shape);
        identities[i] = implicit_cast(e, part_of(fold->identities, i), part_of(fold->tiles, i).element, false,
                                      "the identity");
    }
    fold->tiles = bundle_like(e, fold->tiles, tiles);
    fold->identities = bundle_like(e, fold->identities, identities);
    return !is_poison(fold->tiles) && !is_poison(fold->identities);
}

Object builtin_fold(Elaborator *e, const Builtin *self, const Object *args) {
    Fold fold = {(Opcode)self->code, self->name, .tiles = args[0], .identities = args[2],
                 .function = args[3]};
    unsigned axes;
    bool option;
    if (!is_callable(fold.function))
        return complain_of(e, fold.function, self->name, "a function, such as 'fn(a, b) => a + b'");
    if (!align_bundles(e, &fold) || !need_flag(e, args[4], self->formals[4], &option)) return POISON;
    int rank = rank_of(part_of(fold.tiles, 0));
    if (fold.code == OP_REDUCE) {
        if (!need_axes(e, args[1], rank, self->name, &axes)) return POISON;
        fold.tiles = open_runs(e, args[5], fold.tiles, fold.identities, &axes);
        return is_poison(fold.tiles) ? POISON
                                     : fold_axes(e, fold, axes, option && args[5].kind == KIND_UNSET);
    }
    fold.reverse = option;
    return need_axis(e, args[1], rank, self->name, &fold.axis) ? record_fold(e, &fold) : POISON;
}
