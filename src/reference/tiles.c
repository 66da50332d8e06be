// The reference interpreter's ops across elements: shapes, reductions, scans and products.
#include "interpreter.h"

#include <math.h>
#include <string.h>

Axis axis_of(Type type, int axis) {
    Axis seen = {1, type.shape[axis], 1};
    for (int i = 0; i < axis; i++) seen.outer *= type.shape[i];
    for (int i = axis + 1; i < type.rank; i++) seen.inner *= type.shape[i];
    return seen;
}

// ---- Shapes

// Fills `to` from `axis` inwards, moving through `from` by `steps`. Returns the end of what it filled.
static uint64_t *copy_strided(uint64_t *to, const uint64_t *from, const Type *type, const int64_t *steps,
                              int axis) {
    for (int i = 0; i < type->shape[axis]; i++, from += steps[axis]) {
        if (axis + 1 < type->rank)
            to = copy_strided(to, from, type, steps, axis + 1);
        else
            *to++ = *from;
    }
    return to;
}

// A broadcast, transpose or slice: each axis of the result steps evenly through the operand.
static void run_strided(Interpreter *in, const Op *op) {
    Type from = operand(op, 0)->type, to = result(op, 0)->type;
    int64_t steps[MAX_RANK] = {0};
    for (int axis = 0; axis < from.rank; axis++) {
        Axis source = axis_of(from, op->code == OP_TRANSPOSE ? op->at.axes.items[axis] : axis);
        steps[axis] = source.width > 1 ? source.inner : 0;
    }
    int64_t start = op->code == OP_SLICE ? op->at.offset * steps[op->at.axis] : 0;
    copy_strided(elements_of(in, result(op, 0)), elements_of(in, operand(op, 0)) + start, &to, steps, 0);
}

static void run_concat(Interpreter *in, const Op *op) {
    uint64_t *to = elements_of(in, result(op, 0));
    for (int64_t outer = 0; outer < axis_of(result(op, 0)->type, op->at.axis).outer; outer++) {
        VEC_EACH(part, &op->operands) {
            Axis axis = axis_of((*part)->type, op->at.axis);
            int64_t run = axis.width * axis.inner;
            memcpy(to, elements_of(in, *part) + outer * run, (size_t)run * sizeof *to);
            to += run;
        }
    }
}

static void run_mask(Interpreter *in, const Op *op) {
    Axis axis = axis_of(result(op, 0)->type, op->at.axis);
    int64_t start = integer_of(in, operand(op, 1)), end = integer_of(in, operand(op, 2));
    uint64_t length = start < end ? (uint64_t)end - (uint64_t)start : 0;
    int64_t kept = length < (uint64_t)axis.width ? (int64_t)length : axis.width;
    const uint64_t *from = elements_of(in, operand(op, 0)), fill = *elements_of(in, operand(op, 3));
    uint64_t *to = elements_of(in, result(op, 0));
    for (int64_t outer = 0; outer < axis.outer; outer++)
        for (int64_t i = 0; i < axis.width * axis.inner; i++, from++)
            *to++ = i < kept * axis.inner ? *from : fill;
}

static void run_gather(Interpreter *in, const Op *op) {
    const uint64_t *from = elements_of(in, operand(op, 0)), *positions = elements_of(in, operand(op, 1));
    uint64_t *to = elements_of(in, result(op, 0)), count = (uint64_t)type_elements(operand(op, 0)->type);
    for (int64_t i = type_elements(result(op, 0)->type); i--;)
        to[i] = positions[i] < count ? from[positions[i]] : 0;
}

void run_shape_op(Interpreter *in, const Op *op) {
    uint64_t *to = elements_of(in, result(op, 0)), total = (uint64_t)type_elements(result(op, 0)->type);
    if (op->code == OP_IOTA)
        for (uint64_t i = 0; i < total; i++) to[i] = i;
    else if (op->code == OP_CONCAT)
        run_concat(in, op);
    else if (op->code == OP_GATHER)
        run_gather(in, op);
    else if (op->code == OP_MASK)
        run_mask(in, op);
    else if (op->code == OP_RESHAPE || !result(op, 0)->type.rank)
        memcpy(to, elements_of(in, operand(op, 0)), total * sizeof *to);
    else
        run_strided(in, op);
}

// ---- Reductions and scans. They work on one line along the axis at a time, as an array of tuples.

static bool combine(Interpreter *in, const Op *op, const uint64_t *earlier, const uint64_t *later,
                    uint64_t *out) {
    const Region *region = op->regions[0];
    int count = op->results.count;
    for (int i = 0; i < count; i++) {
        *elements_of(in, argument(region, i)) = earlier[i];
        *elements_of(in, argument(region, count + i)) = later[i];
    }
    if (!run_region(in, region)) return false;
    for (int i = 0; i < count; i++) out[i] = *elements_of(in, operand(region->last, i));
    return true;
}

// Reduces pairwise, so that the rounding error of a long sum stays small. The identity is stored just
// past the end of `line`.
static bool reduce_line(Interpreter *in, const Op *op, uint64_t *line, int64_t width) {
    int64_t count = op->results.count, end = width * count;
    for (int64_t apart = count; apart < end; apart *= 2)
        for (int64_t at = 0; at + apart < end; at += 2 * apart)
            if (!combine(in, op, line + at, line + at + apart, line + at)) return false;
    for (int i = 0; i < count; i++) line[end + i] = *elements_of(in, operand(op, (int)count + i));
    return combine(in, op, line + end, line, line);
}

// Brent and Kung's scan, which is pairwise too: it sums blocks of doubling width, then fills in between their
// ends.
static bool scan_line(Interpreter *in, const Op *op, uint64_t *line, int64_t width) {
    int64_t count = op->results.count, end = width * count, apart = count;
    for (; apart < end; apart *= 2)
        for (int64_t at = 2 * apart - count; at < end; at += 2 * apart)
            if (!combine(in, op, line + at - apart, line + at, line + at)) return false;
    for (; apart >= count; apart /= 2)
        for (int64_t at = 3 * apart - count; at < end; at += 2 * apart)
            if (!combine(in, op, line + at - apart, line + at, line + at)) return false;
    return true;
}

// Copies line `which` of each tile into `line`, or back out of it.
static void exchange_line(Interpreter *in, const Op *op, int64_t which, uint64_t *line, bool back) {
    int count = op->results.count;
    for (int i = 0; i < count; i++) {
        const Value *tile = back ? result(op, i) : operand(op, i);
        Axis axis = axis_of(tile->type, op->at.axis);
        uint64_t *first =
            elements_of(in, tile) + which / axis.inner * axis.width * axis.inner + which % axis.inner;
        for (int64_t at = 0; at < axis.width; at++) {
            uint64_t *in_tile = first + (op->at.reverse ? axis.width - 1 - at : at) * axis.inner;
            uint64_t *item = &line[at * count + i];
            *(back ? in_tile : item) = *(back ? item : in_tile);
        }
    }
}

bool run_combiner(Interpreter *in, const Op *op) {
    Axis axis = axis_of(operand(op, 0)->type, op->at.axis);
    uint64_t *line = spare_of(in, op, (axis.width + 1) * op->results.count * (int64_t)sizeof *line);
    int64_t outer_width = in->line_width;
    in->line_width = axis.width;
    for (int64_t which = 0; which < axis.outer * axis.inner; which++) {
        exchange_line(in, op, which, line, false);
        if (!(op->code == OP_SCAN ? scan_line : reduce_line)(in, op, line, axis.width)) return false;
        exchange_line(in, op, which, line, true);
    }
    in->line_width = outer_width;
    return true;
}

// ---- Products

enum { STRIP = 8 }; // the columns whose accumulators are in registers together

typedef struct Product {
    Interpreter *in;
    const Op *op;
    int64_t rows, depth, columns;
    Element from, to;
    const uint64_t *a, *b, *c;
    uint64_t *out;
} Product;

static void multiply_integers(const Product *p) {
    // Flipping the sign bit and taking it away again extends the sign.
    Element right = operand(p->op, 1)->type.element;
    uint64_t sign = element_is_signed(right) ? (uint64_t)1 << (element_bits(right) - 1) : 0;
    uint64_t kept = bits_from_int(p->to, -1);
    for (int64_t row = 0; row < p->rows; row++) {
        uint64_t *accumulators = p->out + row * p->columns;
        memcpy(accumulators, p->c + row * p->columns, (size_t)p->columns * sizeof *accumulators);
        for (int64_t k = 0; k < p->depth; k++) {
            uint64_t a = (uint64_t)bits_to_int(p->from, p->a[row * p->depth + k]);
            const uint64_t *b = p->b + k * p->columns;
            for (int64_t j = 0; j < p->columns; j++)
                accumulators[j] = (accumulators[j] + a * ((b[j] ^ sign) - sign)) & kept;
        }
    }
}

// Multiplies `a` by `strip`, which holds the columns of b from `first` on. Both are already decoded to
// doubles.
static void multiply_strip(const Product *p, const double *a, const double *strip, int64_t first) {
    bool varies = p->in->run->variation;
    for (int64_t row = 0; row < p->rows; row++, a += p->depth) {
        double accumulators[STRIP] = {0}, magnitudes[STRIP] = {0};
        for (int64_t k = 0; k < p->depth; k++) {
#pragma GCC unroll 8
            for (int j = 0; j < STRIP; j++) accumulators[j] += a[k] * strip[k * STRIP + j];
        }
        for (int64_t k = 0; varies && k < p->depth; k++) {
#pragma GCC unroll 8
            for (int j = 0; j < STRIP; j++) magnitudes[j] += fabs(a[k] * strip[k * STRIP + j]);
        }
        for (int64_t j = 0, at = row * p->columns + first; j < min_of(STRIP, p->columns - first); j++, at++) {
            double sum = accumulators[j] + bits_to_double(p->to, p->c[at]);
            p->out[at] =
                bits_from_double(p->to, varies ? varied_product(p->in, p->op, sum, magnitudes[j]) : sum);
        }
    }
}

static double scale_at(const Product *p, int which, int64_t row, int64_t column) {
    const Value *scales = scales_of(p->op, which);
    const int *whole = operand(p->op, which)->type.shape, *own = scales->type.shape;
    int64_t at = row / (whole[0] / own[0]) * own[1] + column / (whole[1] / own[1]);
    double scale = bits_to_double(scales->type.element, elements_of(p->in, scales)[at]);
    return scales->type.element == E4M3 ? fabs(scale) : scale;
}

static double decode_operand(const Product *p, int which, int64_t row, int64_t column) {
    const Type *type = &operand(p->op, which)->type;
    double x = bits_to_double(type->element, (which ? p->b : p->a)[row * type->shape[1] + column]);
    if (scales_of(p->op, which)) x *= scale_at(p, which, row, column);
    return p->in->run->variation ? varied_operand(p->in, p->op, which, x) : x;
}

// Sums in f64 and rounds once, which is at least as close as any order that a target may choose.
static void multiply_floats(const Product *p, double *spare) {
    double *a = spare, *strip = spare + p->rows * p->depth;
    for (int64_t row = 0; row < p->rows; row++)
        for (int64_t k = 0; k < p->depth; k++) a[row * p->depth + k] = decode_operand(p, 0, row, k);
    for (int64_t first = 0; first < p->columns; first += STRIP) {
        for (int64_t k = 0; k < p->depth; k++)
            for (int64_t j = 0; j < min_of(STRIP, p->columns - first); j++)
                strip[k * STRIP + j] = decode_operand(p, 1, k, first + j);
        multiply_strip(p, a, strip, first);
    }
}

void run_dot(Interpreter *in, const Op *op) {
    Type a = operand(op, 0)->type, c = operand(op, 2)->type;
    Product p = {.in = in,
                 .op = op,
                 .rows = a.shape[0],
                 .depth = a.shape[1],
                 .columns = c.shape[1],
                 .from = a.element,
                 .to = c.element};
    p.a = elements_of(in, operand(op, 0));
    p.b = elements_of(in, operand(op, 1));
    p.c = elements_of(in, operand(op, 2));
    p.out = elements_of(in, result(op, 0));
    if (element_is_float(p.to))
        multiply_floats(&p, spare_of(in, op, (p.rows + STRIP) * p.depth * (int64_t)sizeof(double)));
    else
        multiply_integers(&p);
}
