// The algebra of layouts. layout.h explains it.
#include "heddle/layout.h"

#include <string.h>

// ---- Reading

int layout_size(const Layout *layout, Level level) {
    int size = 1;
    EACH_DIGIT(digit, layout) size *= digit->level == level ? digit->extent : 1;
    return size;
}

int layout_reach(const Layout *layout, int axis) {
    int reach = 1;
    EACH_DIGIT(digit, layout) reach *= digit->axis == axis ? digit->extent : 1;
    return reach;
}

// A thread's run ends at the stride of the axis's least significant lane or warp digit.
int layout_run(const Layout *layout, int axis) {
    int run = layout_reach(layout, axis);
    EACH_DIGIT(digit, layout)
        if (digit->axis == axis && digit->level != LEVEL_REGISTER) run = (int)min_of(run, digit->stride);
    return run;
}

bool layout_holds_bytes(const Layout *layout, int axis, Element element) {
    int held = 1;
    EACH_DIGIT(digit, layout)
        if (digit->axis == axis && digit->level == LEVEL_REGISTER && digit->stride == 1) held = digit->extent;
    return held % least_elements(element) == 0;
}

bool layout_has_copies(const Layout *layout) {
    return layout_reach(layout, COPIES) > 1;
}

static bool same_digits(const Layout *a, int first_a, const Layout *b, int first_b) {
    int count = a->count - first_a;
    return count == b->count - first_b &&
           !memcmp(a->digits + first_a, b->digits + first_b, (size_t)count * sizeof(Digit));
}

static int digits_through(const Layout *layout, Level level) {
    int count = 0;
    while (count < layout->count && layout->digits[count].level <= level) count++;
    return count;
}

bool layout_equal(const Layout *a, const Layout *b) {
    return same_digits(a, 0, b, 0);
}

bool layout_same_threads(const Layout *a, const Layout *b) {
    return same_digits(a, digits_through(a, LEVEL_REGISTER), b, digits_through(b, LEVEL_REGISTER));
}

void layout_place(const Layout *layout, Level level, int number, int coordinates[MAX_RANK]) {
    memset(coordinates, 0, MAX_RANK * sizeof *coordinates);
    EACH_DIGIT(digit, layout) {
        if (digit->level != level) continue;
        if (digit->axis != COPIES) coordinates[digit->axis] += number % digit->extent * digit->stride;
        number /= digit->extent;
    }
}

int layout_register_at(const Layout *layout, const int coordinates[MAX_RANK]) {
    int number = 0, weight = 1, found[MAX_RANK];
    EACH_DIGIT(digit, layout) {
        if (digit->level != LEVEL_REGISTER) break;
        number += coordinates[digit->axis] / digit->stride % digit->extent * weight;
        weight *= digit->extent;
    }
    if (number < 0) return -1;
    layout_place(layout, LEVEL_REGISTER, number, found);
    return memcmp(found, coordinates, sizeof found) ? -1 : number;
}

// ---- Making

static int least_factor(int number) {
    int factor = 2;
    while (number % factor) factor++;
    return factor;
}

void layout_insert(Layout *layout, Digit digit) {
    if (layout->count == MAX_DIGITS) internal_error("a layout has too many digits");
    int at = digits_through(layout, digit.level);
    memmove(layout->digits + at + 1, layout->digits + at, (size_t)(layout->count++ - at) * sizeof(Digit));
    layout->digits[at] = digit;
}

void layout_extend(Layout *layout, Level level, int axis, int extent) {
    while (extent > 1) {
        int factor = least_factor(extent);
        layout_insert(layout, (Digit){level, axis, factor, axis == COPIES ? 0 : layout_reach(layout, axis)});
        extent /= factor;
    }
}

static void cover_with_registers(Layout *layout, int axis, int width) {
    layout_extend(layout, LEVEL_REGISTER, axis, (int)ceil_div(width, layout_reach(layout, axis)));
}

// The i-th axis in this order: the contiguous one, then the others from the last to the first.
static int axis_in_order(Type type, int contiguous, int i) {
    if (!i) return contiguous;
    int axis = type.rank - i;
    return axis <= contiguous ? axis - 1 : axis;
}

// The axis for one more digit: the first that it pads by a quarter at most, or else the least padded.
static int roomy_axis(const Layout *layout, Type type, int contiguous, int extent) {
    int best = COPIES;
    double least = 0;
    for (int i = 0; i < type.rank; i++) {
        int axis = axis_in_order(type, contiguous, i), width = type.shape[axis];
        int64_t reach = layout_reach(layout, axis);
        if (reach >= width) continue;
        double growth = (double)round_up(width, reach * extent) / width;
        if (growth <= 1.25) return axis;
        if (best != COPIES && growth >= least) continue;
        best = axis;
        least = growth;
    }
    return best;
}

// Completes a layout by distributing the remaining lanes, warps and then registers, along `axis` first.
static Layout completed(Layout layout, Type type, int axis, int warp_size, int warps) {
    for (Level level = LEVEL_LANE; level <= LEVEL_WARP; level++) {
        for (int left = level == LEVEL_LANE ? warp_size : warps; left > 1; left /= least_factor(left)) {
            int extent = least_factor(left);
            layout_extend(&layout, level, roomy_axis(&layout, type, axis, extent), extent);
        }
    }
    for (int i = 0; i < type.rank; i++) {
        int next = axis_in_order(type, axis, i);
        cover_with_registers(&layout, next, type.shape[next]);
    }
    return layout;
}

Layout layout_blocked(Type type, int axis, int run, int warp_size, int warps) {
    Layout layout = {0};
    layout_extend(&layout, LEVEL_REGISTER, axis, run);
    return completed(layout, type, axis, warp_size, warps);
}

Layout layout_transposing(Type type, int axis, int run, int warp_size, int warps) {
    enum { LINE_BYTES = 128 };
    int rows = elements_in(type.element, VECTOR_BYTES), lanes = 1;
    while (rows > least_elements(type.element) &&
           (type.shape[!axis] % rows || type_elements(type) < (int64_t)rows * run * warp_size * warps))
        rows /= 2;
    while (lanes < warp_size && run * lanes < elements_in(type.element, LINE_BYTES) &&
           type.shape[axis] % (2 * run * lanes) == 0)
        lanes *= 2;
    Layout layout = {0};
    layout_extend(&layout, LEVEL_REGISTER, axis, run);
    layout_extend(&layout, LEVEL_REGISTER, !axis, rows);
    layout_extend(&layout, LEVEL_LANE, axis, lanes);
    return completed(layout, type, !axis, warp_size / lanes, warps);
}

Layout layout_transposed(const Layout *layout, IntList axes) {
    Layout out = *layout;
    for (int d = 0; d < layout->count; d++)
        for (int i = 0; i < axes.count; i++)
            if (layout->digits[d].axis == axes.items[i]) out.digits[d].axis = i;
    return out;
}

// Keeps the axis's digits whose stride is below `limit`. Its other lane and warp digits make copies.
static Layout cut_axis(const Layout *layout, int axis, int limit) {
    Layout out = {0};
    EACH_DIGIT(digit, layout) {
        if (digit->axis != axis || digit->stride < limit)
            out.digits[out.count++] = *digit;
        else if (digit->level != LEVEL_REGISTER)
            out.digits[out.count++] = (Digit){digit->level, COPIES, digit->extent, 0};
    }
    return out;
}

Layout layout_without(const Layout *layout, int axis) {
    return cut_axis(layout, axis, 1);
}

Layout layout_resized(const Layout *layout, int axis, int width) {
    int threads_reach = 1;
    EACH_DIGIT(digit, layout)
        if (digit->axis == axis && digit->level != LEVEL_REGISTER)
            threads_reach = (int)max_of(threads_reach, (int64_t)digit->stride * digit->extent);
    Layout out = cut_axis(layout, axis, (int)min_of(threads_reach, width));
    cover_with_registers(&out, axis, width);
    return out;
}

// Moves a digit to the axis of `to` that holds its stride. A padding digit follows the elements before it.
static bool regroup_digit(Digit *digit, Type from, Type to) {
    int64_t inner = type_stride(from, digit->axis), outer = inner * from.shape[digit->axis];
    int64_t stride = digit->stride * inner, last = min_of(stride, outer - 1);
    bool pads = stride * digit->extent > outer;
    if (from.shape[digit->axis] == 1) return false;
    int axis = 0;
    while (type_stride(to, axis) > last) axis++;
    int64_t step = type_stride(to, axis), end = step * to.shape[axis];
    bool ends_alike = end == outer;
    if (stride % step || (!ends_alike && (pads || end % (stride * digit->extent)))) return false;
    digit->axis = axis;
    digit->stride = (int)(stride / step);
    return true;
}

bool layout_reshaped(const Layout *layout, Type from, Type to, Layout *out) {
    *out = *layout;
    EACH_DIGIT(digit, out)
        if (digit->axis != COPIES && !regroup_digit(digit, from, to)) return false;
    return true;
}

const Layout *layout_keep(Kernel *kernel, Layout layout) {
    return arena_copy(&kernel->cx->arena, &layout, sizeof layout);
}

// ---- Tiles in shared memory

int buffer_strip_elements(const Op *buffer) {
    Type type = result(buffer, 0)->type;
    if (buffer->at.swizzle) return elements_in(buffer->at.spread ? U8 : type.element, buffer->at.swizzle);
    return type.rank ? type.shape[buffer->at.axis] : 1;
}

int buffer_rows(const Op *buffer) {
    Type type = result(buffer, 0)->type;
    return type.rank ? (int)(type_elements(type) / type.shape[buffer->at.axis]) : 1;
}

int buffer_alignment(const Op *buffer) {
    return (int)max_of(128, 8LL * buffer->at.swizzle);
}
