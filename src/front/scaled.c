// `scaled(x, s)`, and the products of such tiles.
//
// A scaled tile is an ordinary f32 tile, which any op may use. The elaborator also remembers its two factors,
// and `@` multiplies those instead. The f32 tile is then dead.
#include "elaborator.h"

// ---- `scaled`

// Full axes that divide are no clash here, so the scales are repeated to their width first.
static Object spread_scales(Elaborator *e, Object s, const Shape *elements) {
    Shape shape = *shape_of(s);
    for (int i = 1; i <= shape.rank && i <= elements->rank; i++) {
        Axis *own = &shape.axes[shape.rank - i], whole = elements->axes[elements->rank - i];
        if (!own->extent && !whole.extent && own->width > 1 && whole.width % own->width == 0) *own = whole;
    }
    return stretch(e, s, &shape);
}

static Object scale_values(Elaborator *e, Object s) {
    Object values = explicit_cast(e, s, F32);
    return s.element == E4M3 ? apply_unary(e, OP_ABS, "scaled", values) : values;
}

static Object unit_tile(Elaborator *e, Object scalar, int rank) {
    Shape ones = {.rank = rank};
    for (int i = 0; i < rank; i++) ones.axes[i].width = 1;
    return stretch(e, scalar, &ones);
}

Object scaled_tile(Elaborator *e, Object x, Object s) {
    Object tile = apply_binary(e, OP_MUL, "scaled", explicit_cast(e, x, F32),
                               spread_scales(e, scale_values(e, s), shape_of(x)));
    int rank = rank_of(tile);
    if (!rank) return tile;
    Scaled scaled = {stretch(e, x, tile.shape),
                     rank_of(s) ? align_axes(e, s, rank - rank_of(s), rank) : unit_tile(e, s, rank)};
    map_put_pointer(&e->arena, &e->scaled, tile.value, arena_copy(&e->arena, &scaled, sizeof scaled));
    return tile;
}

Object builtin_scaled(Elaborator *e, const Builtin *self, const Object *args) {
    Object x = args[0], s = typed(e, args[1]);
    if (!is_number(x) || is_literal(x) || x.element == BOOL || element_bits(x.element) > 16)
        return is_number(x) && x.element != BOOL
                   ? complain(
                         e,
                         "'scaled' takes numbers of 16 bits or fewer, not %s; cast it, or multiply with '*'",
                         describe(e, x))
                   : complain_of(e, x, self->name, "numbers");
    if (!is_number(s) || s.element == BOOL) return complain_of(e, s, self->name, "numbers as its scales");
    if (!element_is_float(s.element) || element_bits(s.element) > 16) s = explicit_cast(e, s, F32);
    return scaled_tile(e, x, s);
}

// ---- Products

static bool is_scaled(Elaborator *e, const Value *tile) {
    while (defined_by(tile, OP_TRANSPOSE)) tile = operand(tile->op, 0);
    return map_get_pointer(&e->scaled, tile);
}

bool find_factors(Elaborator *e, Object x, Scaled *factors) {
    const Value *tile = x.value;
    IntList order = {.count = rank_of(x)};
    for (int i = 0; i < order.count; i++) order.items[i] = i;
    for (; defined_by(tile, OP_TRANSPOSE); tile = operand(tile->op, 0))
        for (int i = 0; i < order.count; i++) order.items[i] = tile->op->at.axes.items[order.items[i]];
    const Scaled *own = map_get_pointer(&e->scaled, tile);
    if (own) *factors = (Scaled){permuted(e, own->elements, order), permuted(e, own->scales, order)};
    return own;
}

static bool is_narrow_float(Element element) {
    return element_is_float(element) && element_bits(element) <= 16 && element != E8M0;
}

bool is_scaled_product(Elaborator *e, Object a, Object b) {
    bool left = is_scaled(e, a.value), right = is_scaled(e, b.value);
    return (left && (right || is_narrow_float(b.element))) || (right && is_narrow_float(a.element));
}

// A plain operand has scales of 1, of the same type as the other's.
static Scaled operand_factors(Elaborator *e, Object x, Object other) {
    Scaled factors = {x, UNSET};
    if (find_factors(e, x, &factors) || !find_factors(e, other, &factors)) return factors;
    Element element = factors.scales.element;
    return (Scaled){x, unit_tile(e, constant_object(element, bits_from_int(element, 1)), 2)};
}

// A scale that does not exist may be NaN, and would spoil the zeros that it multiplies.
static Object mask_runs(Elaborator *e, Object s, int axis, Axis inner, int run) {
    Object zero = constant_object(s.element, 0);
    if (s.shape->axes[axis].extent || !inner.extent || !run) return mask_axes(e, s, 1U << axis, zero);
    Value *count = record_binary(e, OP_CDIV, value_of(e, axis_size(e, inner)), record_int(e, I32, run));
    Value *masked = record_value(e, OP_MASK, s.value->type,
                                 VALUES(s.value, record_int(e, I32, 0), count, value_of(e, zero)));
    masked->op->at.axis = axis;
    return data_object(e, masked, s.shape);
}

// The mask goes before any transpose, where the simplifier can fold it into a load.
static Value *masked_scales(Elaborator *e, Object s, int axis, Axis inner, int run) {
    if (!defined_by(s.value, OP_TRANSPOSE)) return mask_runs(e, s, axis, inner, run).value;
    return transposed(e, mask_runs(e, transposed(e, s, UNSET), !axis, inner, run), UNSET).value;
}

Object scaled_product(Elaborator *e, Object a, Object b, Axis inner) {
    Shape shape = {2, {a.shape->axes[0], b.shape->axes[1]}};
    Object c = stretch(e, constant_object(F32, 0), &shape);
    if (is_poison(c)) return c;
    Value *operands[] = {NULL, NULL, c.value, NULL, NULL};
    int common_run = 0;
    for (int which = 0; which < 2; which++) {
        Scaled x = operand_factors(e, which ? b : a, which ? a : b);
        int axis = !which, run = run_between(x.scales.shape->axes[axis], x.elements.shape->axes[axis]);
        Shape own = shape;
        own.axes[axis] = inner;
        operands[which] =
            mask_axes(e, stretch(e, x.elements, &own), 1U << axis, constant_object(x.elements.element, 0))
                .value;
        operands[FIRST_SCALES + which] = masked_scales(e, x.scales, axis, inner, run);
        common_run = (int)gcd_of(common_run, run);
    }
    Value *product = record_value(e, OP_DOT, c.value->type, COUNT_OF(operands), operands);
    product->op->at.width = common_run;
    return data_object(e, product, &shape);
}
