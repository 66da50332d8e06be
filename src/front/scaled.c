// `scaled(x, s)`, and the products of such tiles.
//
// A scaled tile is an ordinary f32 tile, which any op may use. The elaborator also remembers its two factors,
// and `@` multiplies those instead. The f32 tile is then dead.
#include "elaborator.h"

typedef struct Scaled {
    Object elements, scales; // of one rank
} Scaled;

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
    Object tile = apply_binary(e, OP_MUL, self->name, explicit_cast(e, x, F32),
                               spread_scales(e, scale_values(e, s), shape_of(x)));
    if (rank_of(tile) != 2) return tile;
    Shape ones = {2, {{1, NULL}, {1, NULL}}};
    Scaled scaled = {stretch(e, x, tile.shape),
                     rank_of(s) ? align_axes(e, s, 2 - rank_of(s), 2) : stretch(e, s, &ones)};
    map_put_pointer(&e->arena, &e->scaled, tile.value, arena_copy(&e->arena, &scaled, sizeof scaled));
    return tile;
}

// ---- Products

static const Scaled *factors_of(Elaborator *e, const Value *tile, bool *is_transposed) {
    for (*is_transposed = false; defined_by(tile, OP_TRANSPOSE); tile = operand(tile->op, 0))
        *is_transposed ^= tile->op->at.axes.items[0] == 1;
    return map_get_pointer(&e->scaled, tile);
}

static bool is_narrow_float(Element element) {
    return element_is_float(element) && element_bits(element) <= 16 && element != E8M0;
}

bool is_scaled_product(Elaborator *e, Object a, Object b) {
    bool left = factors_of(e, a.value, &(bool){0}), right = factors_of(e, b.value, &(bool){0});
    return (left && (right || is_narrow_float(b.element))) || (right && is_narrow_float(a.element));
}

// A plain operand has scales of 1, of the same type as the other's.
static Scaled operand_factors(Elaborator *e, Object x, Object other) {
    bool is_transposed;
    const Scaled *own = factors_of(e, x.value, &is_transposed);
    if (!own) {
        Element element = factors_of(e, other.value, &is_transposed)->scales.element;
        return (Scaled){x, stretch(e, constant_object(element, bits_from_int(element, 1)),
                                   &(Shape){2, {{1, NULL}, {1, NULL}}})};
    }
    if (!is_transposed) return *own;
    return (Scaled){transposed(e, own->elements, UNSET), transposed(e, own->scales, UNSET)};
}

// A scale that does not exist may be NaN, and would spoil the zeros that it multiplies.
static Value *masked_scales(Elaborator *e, Object s, int axis, Axis inner, int run) {
    Object zero = constant_object(s.element, 0);
    if (s.shape->axes[axis].extent || !inner.extent || !run) return mask_axes(e, s, 1U << axis, zero).value;
    Value *count = record_binary(e, OP_CDIV, value_of(e, axis_size(e, inner)), record_int(e, I32, run));
    Value *masked = record_value(e, OP_MASK, s.value->type,
                                 VALUES(s.value, record_int(e, I32, 0), count, value_of(e, zero)));
    masked->op->at.axis = axis;
    return masked;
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
