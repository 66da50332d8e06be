#include "accuracy.h"

#include <math.h>
#include <string.h>

static const uint64_t EXPONENT_BITS = 0x7FFULL << 52;

static uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

// The power of two at or below a magnitude.
static double binade(double value) {
    uint64_t bits = bits_of(value) & EXPONENT_BITS;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double larger(double a, double b) {
    return a > b ? a : b;
}

// The distance between a type's values around this one.
static double spacing(ValueType type, double value) {
    static const double epsilons[] = {
        [TYPE_F16] = 0x1p-10, [TYPE_BF16] = 0x1p-7, [TYPE_F32] = 0x1p-23, [TYPE_F64] = 0x1p-52};
    return larger(binade(value), type_least_normal(type)) * epsilons[type];
}

static bool is_ordinary(double value) {
    return value != 0 && isfinite(value);
}

// The manuals give the results for zeros, infinities and NaNs. The subnormal of a tanh passes through.
static bool is_exact(const Inst *inst, double a, double b, double result) {
    const Accuracy *accuracy = inst->detail;
    if (!is_ordinary(a) || !is_ordinary(b) || !isfinite(result)) return true;
    if (inst->op == FLOAT_TANH) return fabs(a) < type_least_normal(inst->type);
    return accuracy->exact_powers && inst->op != FLOAT_DIV && fabs(result) == binade(result);
}

// Just below a power of two the values lie closer, and an ulp there is the smaller step.
static double bound_of(const Inst *inst, double a, double result) {
    const Accuracy *accuracy = inst->detail;
    double bound = larger(accuracy->ulps * spacing(inst->type, result * (1 - 0x1p-53)),
                          larger(accuracy->relative * fabs(result), accuracy->absolute));
    if (accuracy->beyond_a_turn == 0 || fabs(a) <= 2 * M_PI) return bound;
    return fmin(accuracy->beyond_a_turn * larger(fabs(a) / (100 * M_PI), 1), 1);
}

static bool errs_upwards(double a, double b) {
    uint64_t mixed = (bits_of(a) ^ bits_of(b) >> 23) * 0x9E3779B97F4A7C15;
    return (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93 >> 63;
}

// No error turns a result into an overflow or an underflow, or out of one.
void emu_err(const Inst *inst, const double *first, const double *second, double *results, int lanes) {
    const Accuracy *accuracy = inst->detail;
    ValueType type = inst->type;
    double least = inst->mode & MODE_FLUSH ? type_least_normal(type) : spacing(type, 0);
    double most = emu_decode(type, emu_encode(type, INFINITY) - 1);
    if (accuracy->absolute > 0) least = 0;
    EACH_LANE(lane, lanes) {
        double a = first[lane], b = second[lane];
        double result = accuracy->from_rounded ? (float)results[lane] : results[lane];
        if (is_exact(inst, a, b, result) || fabs(result) < least || fabs(result) > most) continue;
        bool upwards = errs_upwards(a, b);
        double bound = bound_of(inst, a, result), limit = upwards ? result + bound : result - bound;
        double step = spacing(type, limit),
               wrong = step * (upwards ? floor(limit / step) : ceil(limit / step));
        double magnitude = accuracy->absolute > 0 ? fabs(wrong) : result < 0 ? -wrong : wrong;
        if (fabs(wrong - result) <= bound && magnitude >= least && magnitude <= most) results[lane] = wrong;
    }
}
