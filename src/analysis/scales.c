// The types in which a scaled product can be multiplied, and the order in which its scales come.
#include "heddle/analysis.h"

// The bits of precision that a factor of this type adds to a product.
static int precision_of(Element element) {
    if (element == E8M0) return 0;
    if (element_is_float(element)) return float_precision(element_format(element));
    return element_bits(element) - element_is_signed(element);
}

static bool has_wide_range(Element element) {
    return element == BF16 || element == E8M0 || element_bits(element) > 16;
}

bool holds_values(Element wide, Element element) {
    return precision_of(element) <= precision_of(wide) && (has_wide_range(wide) || !has_wide_range(element));
}

bool holds_products(Element wide, Element x, Element scale) {
    bool in_range = has_wide_range(wide) || (element_bits(x) < 8 && scale == E4M3);
    return in_range && precision_of(x) + precision_of(scale) <= precision_of(wide);
}

// ---- Without a scaled unit

static bool is_plain(const Op *dot, int which) {
    return !scales_of(dot, which) || is_constant(scales_of(dot, which), 1);
}

static bool is_exact_in(Element wide, const Op *dot, int which) {
    Element element = operand(dot, which)->type.element;
    return is_plain(dot, which) ? holds_values(wide, element)
                                : holds_products(wide, element, scales_of(dot, which)->type.element);
}

Element widened_element(const Op *dot) {
    for (int i = 0; i < 2; i++) {
        Element element = operand(dot, i)->type.element;
        if (is_plain(dot, i) && !is_plain(dot, !i) && (element == F16 || element == BF16)) return element;
    }
    if (is_exact_in(F16, dot, 0) && is_exact_in(F16, dot, 1)) return F16;
    return is_exact_in(BF16, dot, 0) && is_exact_in(BF16, dot, 1) ? BF16 : F32;
}

Element summed_element(const Op *dot, int which) {
    Element own = operand(dot, which)->type.element, other = operand(dot, !which)->type.element;
    if (is_minifloat(own) && is_minifloat(other)) return own;
    if (element_is_integer(own) && element_is_integer(other) && element_bits(own) <= 8 &&
        element_bits(other) <= 8)
        return own == U8 ? U8 : I8;
    static const Element wider[] = {F16, BF16, TF32};
    for (int i = 0; i < COUNT_OF(wider); i++)
        if (holds_values(wider[i], own) && holds_values(wider[i], other)) return wider[i];
    return F32;
}

// ---- With one

static bool takes_scales(const MatrixUnit *unit, const Op *dot) {
    for (int i = 0; i < 2; i++)
        if (!is_plain(dot, i) && scales_of(dot, i)->type.element != unit->scale) return false;
    return unit->run && dot->at.width % unit->run == 0;
}

const MatrixUnit *scaled_unit(const Target *target, const Op *dot) {
    Element a = operand(dot, 0)->type.element, b = operand(dot, 1)->type.element;
    if (!scales_of(dot, 0) && a != E2M1 && b != E2M1) return NULL;
    for (const MatrixUnit *unit = target->units; unit < target->units + target->unit_count; unit++)
        if (takes_scales(unit, dot) && unit_takes(unit, 0, a) && unit_takes(unit, 1, b)) return unit;
    return NULL;
}

bool must_scale_sums(const Target *target, const Op *dot) {
    return scales_of(dot, 0) && !scaled_unit(target, dot) && widened_element(dot) == F32;
}

bool widens_operand(const Target *target, const Op *dot, int which) {
    Element element = operand(dot, which)->type.element;
    if (scaled_unit(target, dot) || (!scales_of(dot, 0) && element != E2M1)) return false;
    return element_bits(element) < element_bits(multiplied_element(target, dot)) ||
           (!must_scale_sums(target, dot) && !is_plain(dot, which));
}

Element multiplied_element(const Target *target, const Op *dot) {
    Element a = operand(dot, 0)->type.element, b = operand(dot, 1)->type.element;
    const MatrixUnit *unit = scaled_unit(target, dot);
    if (unit) return unit->element;
    if (!scales_of(dot, 0)) return a == E2M1 || b == E2M1 ? F16 : a;
    return must_scale_sums(target, dot) ? summed_element(dot, 0) : widened_element(dot);
}

// ---- Scales that lie in memory as tensor memory takes them

// Follows a row-major position back through reshapes and transposes.
static const Value *source_of(const Value *tile, int64_t *position) {
    for (; defined_by(tile, OP_RESHAPE) || defined_by(tile, OP_TRANSPOSE); tile = operand(tile->op, 0)) {
        int64_t from = 0;
        for (int axis = 0; axis < tile->op->at.axes.count; axis++)
            from += *position / type_stride(tile->type, axis) % tile->type.shape[axis] *
                    type_stride(operand(tile->op, 0)->type, tile->op->at.axes.items[axis]);
        if (tile->op->code == OP_TRANSPOSE) *position = from;
    }
    return tile;
}

Op *load_of_groups(const Value *scales, int which) {
    const Value *groups = source_of(scales, &(int64_t){0});
    int rows = scales->type.shape[which], runs = scales->type.shape[!which],
        bytes = SCALE_ROWS * SCALE_SWIZZLE;
    Type wanted = {.rank = 3, .shape = {rows / SCALE_ROWS, runs / SCALE_SWIZZLE, bytes}};
    if (!defined_by(groups, OP_LOAD) || !shape_equal(groups->type, wanted)) return NULL;
    for (int i = 0; i < rows * runs; i++) {
        int row = which ? i % rows : i / runs, run = which ? i / rows : i % runs;
        int64_t position = i, group = row / SCALE_ROWS * wanted.shape[1] + run / SCALE_SWIZZLE;
        source_of(scales, &position);
        if (position != group * bytes + scale_row_offset(row % SCALE_ROWS) + run % SCALE_SWIZZLE) return NULL;
    }
    return groups->op;
}
