// Variations of the reference: runs that take the freedoms of "Rounding" in docs/language.md at random. How
// far an output moves over a few of them shows how far a sound target may move it, through cancellation,
// branches, loops and memory alike. This is Monte Carlo arithmetic, confined to the ops whose rounding is
// free.
//
// The noise is a function of the value that it is added to, so equal computations stay equal, as they do on a
// GPU.
#include "interpreter.h"

#include <float.h>
#include <math.h>

// Noise in f32 and f64 is this many times what a target may err by. A result that a target's error tips over
// a tie or a threshold is then tipped by about every second variation.
enum { MARGIN = 8 };

// Errors are in units in the last place; docs/math.md has each function's figure.
static const double rounding_ulps = 0.5, function_ulps = 4, f64_pow_ulps = 12, exp_ulps_per_unit = 1.25;
static const double fp8_sum_epsilon = 0x1p-13, tf32_epsilon = 0x1p-10;

static double epsilon_of(Element element) {
    return element == F64 ? DBL_EPSILON : element == F16 ? 0x1p-10 : element == BF16 ? 0x1p-7 : FLT_EPSILON;
}

static double least_normal(Element element) {
    return element == F64 ? DBL_MIN : element == F16 ? 0x1p-14 : FLT_MIN;
}

// The relative noise that stands for one rounding. In 16 bits the full margin would leave little to compare.
static double rounding_noise(Element element) {
    return epsilon_of(element) * (element_bits(element) == 16 ? 1 : MARGIN * rounding_ulps);
}

// Sums of small whole numbers are exact in any order. Counts and indices that are held in floats rely on
// that.
static bool is_small_whole(double x, double epsilon) {
    return fabs(x) * epsilon < 1 && x == (double)(int64_t)x;
}

// ---- Random choices

// Returns a random number, uniform in -1..1.
static double draw(const Interpreter *in, uint64_t key) {
    return (double)(int64_t)mix_bits(key + mix_bits((uint64_t)in->run->variation)) * 0x1p-63;
}

// A target tends to treat all ops alike, so half of the variations do too.
static bool treats_ops_alike(const Interpreter *in) {
    return (in->run->variation - 1) % 4 < 2;
}

// Returns whether this variation applies a yes-or-no freedom, such as fusing, to the op.
static bool takes_freedom(const Interpreter *in, const Op *op) {
    return treats_ops_alike(in) ? in->run->variation % 2 : draw(in, (uint64_t)op->id) < 0;
}

static double flushed(const Interpreter *in, const Op *op, Element element, double x) {
    if (fabs(x) >= least_normal(element) || x == 0 || isnan(x)) return x;
    in->run->has_varied = true;
    return takes_freedom(in, op) ? copysign(0, x) : x;
}

static double with_noise(const Interpreter *in, double x, double amplitude) {
    if (!isfinite(x) || !isfinite(amplitude) || amplitude == 0) return x;
    in->run->has_varied = true;
    return x + amplitude * draw(in, bits_from_double(F64, x) + mix_bits(bits_from_double(F64, amplitude)));
}

// Matrix units truncate and approximations lean to one side, so a part of their error does not average out.
static double with_bias(const Interpreter *in, Opcode code, double x, double relative) {
    return x * (1 + relative / 4 * draw(in, ~(uint64_t)code));
}

// ---- Elementwise ops

void pass_origin(Interpreter *in, const Op *op) {
    Origin origin = {.is_quotient = op->code == OP_DIV || op->code == OP_SQRT};
    switch (op->code) {
    case OP_NEG:
    case OP_SELECT:
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_SLICE:
    case OP_CONCAT:
    case OP_GATHER:
    case OP_MASK:
        VEC_EACH(x, &op->operands) {
            origin.is_rounded_product |= in->origins[(*x)->id].is_rounded_product;
            origin.is_quotient |= in->origins[(*x)->id].is_quotient;
            origin.product_error = fmax(origin.product_error, in->origins[(*x)->id].product_error);
        }
        break;
    default: break;
    }
    if (op->results.count) in->origins[result(op, 0)->id] = origin;
}

// Returns the relative noise that an addition has as part of a sum in free order, or 0.
static double reordering_noise(const Interpreter *in, Element element) {
    // The reference sums pairwise, while a thread may sum its share of a long line in sequence.
    return in->line_width
               ? rounding_noise(element) *
                     (element_bits(element) == 16 ? 1 : fmax(1, sqrt(sqrt((double)in->line_width)) / 2))
               : 0;
}

static double varied_sum(Interpreter *in, const Op *op, double sum, double x, double y) {
    Element element = result(op, 0)->type.element;
    Origin left = in->origins[operand(op, 0)->id], right = in->origins[operand(op, 1)->id];
    double fused = (left.is_rounded_product ? fabs(x) : 0) + (right.is_rounded_product ? fabs(y) : 0);
    if (fused > 0) sum = with_noise(in, sum, rounding_noise(element) * fmax(fused, least_normal(element)));

    double relative = fmax(left.product_error, right.product_error), epsilon = epsilon_of(element);
    bool is_exact =
        x == 0 || y == 0 ||
        (is_small_whole(x, epsilon) && is_small_whole(y, epsilon) && is_small_whole(sum, epsilon));
    if (!is_exact) relative = fmax(relative, reordering_noise(in, element));
    if (relative == 0) return sum;
    return with_noise(in, with_bias(in, OP_DOT, sum, relative), relative * fmax(fabs(x), fabs(y)));
}

static double varied_multiply(Interpreter *in, const Op *op, double product, double x, double y) {
    Element element = result(op, 0)->type.element;
    double rounded = bits_to_double(element, bits_from_double(element, product));
    bool is_inexact = isfinite(product) && (element == F64 ? fma(x, y, -product) != 0 : rounded != product);
    in->origins[result(op, 0)->id].is_rounded_product |= is_inexact;
    return is_inexact ? with_noise(in, product, reordering_noise(in, element) * fabs(product)) : product;
}

static double exact_result(const Op *op, double x, double y) {
    uint64_t operands[] = {bits_from_double(F64, x), bits_from_double(F64, y)};
    return bits_to_double(F64, fold_element(op->code, F64, F64, 0, operands));
}

// For a cast, this varies the quotient or root that the cast narrows.
static double varied_function(Interpreter *in, const Op *op, double x, double y) {
    Element element = result(op, 0)->type.element == F64 ? F64 : F32; // the type that the op is computed in
    x = flushed(in, op, element, x);
    double exact = op->code == OP_CAST ? x : exact_result(op, x, flushed(in, op, element, y));
    double ulps = op->code == OP_POW && element == F64 ? f64_pow_ulps : function_ulps;
    if (op->code == OP_EXP && element == F32 && exact > FLT_MIN) ulps += exp_ulps_per_unit * fabs(x);
    double relative = MARGIN * ulps * epsilon_of(element);
    if (isinf(exact)) return exact;
    return flushed(in, op, element,
                   with_noise(in, with_bias(in, op->code, exact, relative), relative * fabs(exact)));
}

// A cast to tf32 may round or truncate, and a target without the type multiplies in f32 and need do neither.
static double varied_tf32(Interpreter *in, const Op *op, double x) {
    const uint64_t dropped_bits = (1ULL << (DBL_MANT_DIG - 11)) - 1;
    double truncated = isfinite(x) ? bits_to_double(F64, bits_from_double(F64, x) & ~dropped_bits) : x;
    if (truncated == x || isnan(x)) return x;
    in->run->has_varied = true;
    if (!treats_ops_alike(in)) return with_noise(in, x, 2 * tf32_epsilon * fabs(x));
    return takes_freedom(in, op) ? truncated : x;
}

static bool may_round_freely(const Interpreter *in, const Op *op) {
    Element from = operand(op, 0)->type.element, to = result(op, 0)->type.element;
    if (!element_is_float(to)) return false;
    if (op->code == OP_CAST && to == TF32) return from != TF32;
    if (op->code == OP_CAST)
        return element_bits(to) == 16 && from == F32 && in->origins[operand(op, 0)->id].is_quotient;
    if (op->code == OP_DIV || op->code == OP_SQRT) return element_bits(to) == 16;
    if (op->code != OP_ADD && op->code != OP_SUB)
        return op->code == OP_MUL || op->code == OP_POW || op_is(op, ON_REALS);
    Origin left = in->origins[operand(op, 0)->id], right = in->origins[operand(op, 1)->id];
    return in->line_width || left.is_rounded_product || right.is_rounded_product || left.product_error > 0 ||
           right.product_error > 0;
}

void vary_elementwise(Interpreter *in, const Op *op) {
    if (!may_round_freely(in, op)) return;
    Element from = operand(op, 0)->type.element, to = result(op, 0)->type.element;
    const uint64_t *xs = elements_of(in, operand(op, 0)),
                   *ys = elements_of(in, operand(op, op->operands.count - 1));
    uint64_t *out = elements_of(in, result(op, 0));
    for (int64_t i = 0, total = type_elements(result(op, 0)->type); i < total; i++) {
        double x = bits_to_double(from, xs[i]), y = bits_to_double(from, ys[i]), varied;
        switch (op->code) {
        case OP_ADD: varied = varied_sum(in, op, x + y, x, y); break;
        case OP_SUB: varied = varied_sum(in, op, x - y, x, y); break;
        case OP_MUL: varied = varied_multiply(in, op, x * y, x, y); break;
        default: varied = to == TF32 ? varied_tf32(in, op, x) : varied_function(in, op, x, y);
        }
        out[i] = bits_from_double(to, varied);
    }
}

// ---- Atomics and products

uint64_t varied_atomic_sum(Interpreter *in, const Op *atomic, uint64_t old, uint64_t added) {
    Element element = result(atomic, 0)->type.element;
    double x = flushed(in, atomic, element, bits_to_double(element, old)), epsilon = epsilon_of(element);
    double y = flushed(in, atomic, element, bits_to_double(element, added)), sum = x + y;
    if (y != 0 && !(is_small_whole(y, epsilon) && is_small_whole(sum, epsilon)))
        sum = with_noise(in, sum, rounding_noise(element) * fmax(fabs(x), fabs(y)));
    return bits_from_double(element, flushed(in, atomic, element, sum));
}

// Beside a plain 16-bit float, a scaled operand may be rounded to that type.
double varied_operand(const Interpreter *in, const Op *dot, int which, double x) {
    Element element = operand(dot, which)->type.element, other = operand(dot, !which)->type.element;
    const Value *other_scales = scales_of(dot, !which);
    if (other_scales && is_constant(other_scales, 1) && (other == F16 || other == BF16)) {
        double rounded = bits_to_double(element = other, bits_from_double(other, x));
        in->run->has_varied |= rounded != x;
        if (takes_freedom(in, dot)) x = rounded;
    }
    return flushed(in, dot, element, x);
}

double varied_product(Interpreter *in, const Op *dot, double sum, double magnitudes) {
    Type left = operand(dot, 0)->type;
    Element element = result(dot, 0)->type.element;
    bool is_fp8 = element_is_float(left.element) && element_bits(left.element) == 8 &&
                  element_bits(operand(dot, 1)->type.element) == 8;
    double epsilon = is_fp8 ? fp8_sum_epsilon : epsilon_of(element), root_of_depth = sqrt(left.shape[1]);
    if (!isfinite(sum) || (is_small_whole(sum, epsilon) && is_small_whole(magnitudes, epsilon))) return sum;
    // Each term is rounded into a partial sum, and those errors add up as a random walk.
    double relative = rounding_noise(element) * fmax(1, root_of_depth / 2);
    in->origins[result(dot, 0)->id].product_error = relative;
    if (is_fp8) relative = fp8_sum_epsilon * root_of_depth / 2;
    double partial_sum = fmax(fabs(sum), magnitudes / root_of_depth);
    return flushed(in, dot, element,
                   with_noise(in, with_bias(in, OP_DOT, sum, relative), relative * partial_sum));
}
