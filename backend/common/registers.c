// A layout's registers, grouped and ordered at compile time.
#include "lower.h"

int register_digit(const Layout *layout, int axis, int stride) {
    for (int d = 0; d < layout->count && layout->digits[d].level == LEVEL_REGISTER; d++) {
        const Digit *digit = &layout->digits[d];
        if (digit->axis == axis && digit->stride == stride && digit->extent == 2) return d;
    }
    return -1;
}

static int add_digit(const Layout *layout, int d, int *order, int length) {
    int weight = 1;
    for (int i = 0; i < d; i++) weight *= layout->digits[i].extent;
    for (int i = length; i < length * layout->digits[d].extent; i++) order[i] = order[i - length] + weight;
    return length * layout->digits[d].extent;
}

int *register_order(Lowering *l, const Layout *layout, int count, const int *digits) {
    int *order = NEW_ARRAY(l->arena, int, layout_size(layout, LEVEL_REGISTER)), length = 1;
    bool taken[MAX_DIGITS] = {0};
    for (int i = 0; i < count; i++) {
        length = add_digit(layout, digits[i], order, length);
        taken[digits[i]] = true;
    }
    for (int d = 0; d < layout->count && layout->digits[d].level == LEVEL_REGISTER; d++)
        if (!taken[d]) length = add_digit(layout, d, order, length);
    return order;
}

// Whether all digits along the axis but those inside a vector move by whole vectors.
static bool keeps_vectors(const Layout *layout, int axis, int vector_width) {
    int inside = 0;
    for (int d = 0; d < layout->count; d++)
        inside += layout->digits[d].axis == axis && layout->digits[d].stride % vector_width;
    return inside == floor_log2(vector_width);
}

int widest_vector(const Layout *layout, int axis, int most_elements) {
    int vector_width = 1;
    while (2 * vector_width <= most_elements && register_digit(layout, axis, vector_width) >= 0 &&
           keeps_vectors(layout, axis, 2 * vector_width))
        vector_width *= 2;
    return vector_width;
}

int *vector_order(Lowering *l, const Layout *layout, int axis, int vector_width) {
    int digits[MAX_DIGITS], count = 0;
    for (int stride = 1; stride < vector_width; stride *= 2)
        digits[count++] = register_digit(layout, axis, stride);
    return register_order(l, layout, count, digits);
}

Layout layout_rolled(const Layout *layout, int most) {
    Layout rolled = {0};
    Digit trips[MAX_DIGITS];
    int trip_digits = 0, kept = 1;
    for (int d = 0; d < layout->count; d++) {
        Digit digit = layout->digits[d];
        if (digit.level == LEVEL_REGISTER && kept * digit.extent > most) {
            digit.level = LEVEL_WARP;
            trips[trip_digits++] = digit;
            continue;
        }
        if (digit.level == LEVEL_REGISTER) kept *= digit.extent;
        rolled.digits[rolled.count++] = digit;
    }
    for (int d = 0; d < trip_digits; d++) rolled.digits[rolled.count++] = trips[d];
    return rolled;
}

int fragment_registers(const Layout *layout, const Layout *fragment, int row, int column, int *numbers) {
    int count = layout_size(fragment, LEVEL_REGISTER), place[MAX_RANK];
    for (int i = 0; i < count; i++) {
        layout_place(fragment, LEVEL_REGISTER, i, place);
        place[0] += row;
        place[1] += column;
        numbers[i] = layout_register_at(layout, place);
        if (numbers[i] < 0) internal_error("a product's layout lacks a fragment");
    }
    return count;
}
