// Picks a tile's elements by their positions: `take_along_axis`, `flip`, `tril` and `triu`.
#include "elaborator.h"

Object lanes_along(Elaborator *e, const Shape *shape, int axis) {
    return align_axes(e, element_indices(e, shape->axes[axis]), axis, shape->rank);
}

Object gather_tile(Elaborator *e, Object x, const Object *coordinates, Object is_inside, const Shape *shape) {
    const char *what = "take_along_axis";
    if (least_elements(x.element) > 1) { // Shared memory addresses nothing less than a byte.
        Object wide = explicit_cast(e, x, element_is_float(x.element) ? F16 : I8);
        return explicit_cast(e, gather_tile(e, wide, coordinates, is_inside, shape), x.element);
    }
    Object position = i32_object(0);
    for (int i = 0; i < rank_of(x); i++) {
        int width = x.shape->axes[i].width;
        if (width == 1) continue;
        position = apply_binary(e, OP_MUL, what, position, i32_object(width));
        position =
            apply_binary(e, OP_ADD, what, position,
                         coordinates[i].kind == KIND_UNSET ? lanes_along(e, shape, i) : coordinates[i]);
    }
    position = stretch(e, apply_select(e, is_inside, position, i32_object(-1)), shape);
    if (is_poison(position)) return position;
    return data_object(
        e, record_value(e, OP_GATHER, shaped_type(x.element, shape), VALUES(x.value, position.value)), shape);
}

Object builtin_take_along_axis(Elaborator *e, const Builtin *self, const Object *args) {
    const char *what = self->name;
    Object x = args[0], index = args[1], zero = i32_object(0), coordinates[MAX_RANK];
    int rank = rank_of(x), axis = rank - 1;
    if (!rank) return complain_of(e, x, what, "a tile");
    if (!is_integer_number(index)) return complain_of(e, index, what, "an integer tile as the indices");
    if (rank_of(index) != rank)
        return complain(
            e,
            "'%s' needs indices with as many axes as %s, not %s; 'new' adds one, and 'take' picks the "
            "same for every row",
            what, describe(e, x), describe(e, index));
    if (args[2].kind != KIND_UNSET && !need_axis(e, args[2], rank, what, &axis)) return POISON;
    Shape shape = *x.shape;
    shape.axes[axis] = index.shape->axes[axis];
    if (!combine_shapes(e, &shape, index.shape, what, &shape)) return POISON;

    Object size = axis_size(e, x.shape->axes[axis]);
    index =
        mask_axes(e, tame_index(e, index), ~0U, zero); // An element that does not exist may hold anything.
    index = apply_select(e, apply_binary(e, OP_LT, what, index, zero),
                         apply_binary(e, OP_ADD, what, index, size), index);
    for (int i = 0; i < rank; i++) coordinates[i] = i == axis ? index : UNSET;
    return gather_tile(
        e, x, coordinates,
        apply_binary(e, OP_LT, what, explicit_cast(e, index, U32), explicit_cast(e, size, U32)), &shape);
}

Object builtin_flip(Elaborator *e, const Builtin *self, const Object *args) {
    Object x = args[0], coordinates[MAX_RANK];
    unsigned axes;
    if (!rank_of(x)) return complain_of(e, x, self->name, "a tile");
    if (!need_axes(e, args[1], rank_of(x), self->name, &axes)) return POISON;
    for (int i = 0; i < rank_of(x); i++) {
        coordinates[i] = UNSET;
        if (!(axes >> i & 1)) continue;
        Object last = apply_binary(e, OP_SUB, self->name, axis_size(e, x.shape->axes[i]), i32_object(1));
        coordinates[i] = apply_binary(e, OP_SUB, self->name, last, lanes_along(e, x.shape, i));
    }
    return gather_tile(e, x, coordinates, constant_object(BOOL, true), x.shape);
}

Object builtin_triangle(Elaborator *e, const Builtin *self, const Object *args) {
    Object x = args[0], diagonal = args[1].kind == KIND_UNSET ? i32_object(0) : args[1];
    int rank = rank_of(x);
    if (rank < 2) return complain_of(e, x, self->name, "a tile of two axes or more");
    if (!is_integer_number(diagonal) || rank_of(diagonal))
        return complain_of(e, diagonal, self->name, "an integer scalar as 'k'");
    Object columns = lanes_along(e, x.shape, rank - 1), rows = lanes_along(e, x.shape, rank - 2);
    Object kept = apply_operator(e, (Operator)self->code, apply_binary(e, OP_SUB, self->name, columns, rows),
                                 tame_index(e, diagonal));
    return apply_select(e, kept, x, constant_object(x.element, 0));
}
