// Rules for elementwise ops. Integer rules hold under wrapping, and float rules for -0 and NaN too.
#include "simplify.h"

#include <math.h>

enum { MAX_CHAINED_PRODUCTS = 8 };

static Value *constant_like(Simplifier *s, const Value *like, uint64_t bits) {
    return build_splat(s->b, build_bits(s->b, like->type.element, bits), like->type);
}

static Value *number_like(Simplifier *s, const Value *like, int64_t number) {
    return constant_like(s, like, bits_from_int(like->type.element, number));
}

static bool is_any_constant(const Value *value) {
    return constant_bits(value, &(uint64_t){0});
}

static Value *fold(Simplifier *s, const Op *op) {
    Value *value = result(op, 0);
    uint64_t bits[3] = {0};
    int count = 0;
    while (count < op->operands.count && constant_bits(operand(op, count), &bits[count])) count++;
    if (count == op->operands.count) {
        Element from = operand(op, count - 1)->type.element;
        return constant_like(s, value, fold_element(op->code, from, value->type.element, op->at.width, bits));
    }
    if (!is_countable(value)) return NULL;
    Range range = range_of(s->facts, value);
    return range.min == range.max ? number_like(s, value, (int64_t)range.min) : NULL;
}

// ---- Casts

static bool fits(Range range, Element element) {
    Range room = range_of_element(element);
    return range.min >= room.min && range.max <= room.max;
}

static bool cast_is_exact(Simplifier *s, const Op *cast) {
    const Value *x = operand(cast, 0);
    Element from = x->type.element, to = result(cast, 0)->type.element;
    if (!element_is_float(from)) return !element_is_float(to) && fits(range_of(s->facts, x), to);
    // A cast from e5m2 is not undone exactly, since its infinities would saturate on the way back.
    return (to == F32 || to == F64) && from != E5M2 && from != F64;
}

// Whether an i64 is a constant or a widened narrower integer, with a value that fits an i32.
static bool is_narrow(Simplifier *s, const Value *value) {
    if (value->type.element != I64) return false;
    if (defined_by(value, OP_BROADCAST)) value = operand(value->op, 0);
    const Value *source = defined_by(value, OP_CAST) ? operand(value->op, 0) : NULL;
    bool widened = source && is_countable(source) && element_bits(source->type.element) <= 32;
    return (widened || defined_by(value, OP_CONST)) && fits(range_of(s->facts, value), I32);
}

Value *narrowed(Simplifier *s, Value *value) {
    return is_narrow(s, value) ? build_cast(s->b, value, I32) : NULL;
}

static bool has_narrow_operands(Simplifier *s, const Op *op) {
    return op->operands.count == 2 && is_narrow(s, operand(op, 0)) && is_narrow(s, operand(op, 1));
}

static Value *build_narrow(Simplifier *s, const Op *op) {
    Value *x = build_cast(s->b, operand(op, 0), I32);
    return build_binary(s->b, op->code, x, build_cast(s->b, operand(op, 1), I32));
}

static Value *narrow(Simplifier *s, const Op *op) {
    Value *value = result(op, 0);
    if (op->code == OP_SHL || op->code == OP_SHR || !has_narrow_operands(s, op)) return NULL;
    return fits(range_of(s->facts, value), I32) ? build_cast(s->b, build_narrow(s, op), value->type.element)
                                                : NULL;
}

static Value *simplify_cast(Simplifier *s, const Op *op) {
    Value *x = operand(op, 0);
    Element to = result(op, 0)->type.element;
    if (x->type.element == to) return x;
    const Op *source = x->op;
    if (!source) return NULL;
    if (op->code == OP_BITCAST) {
        // A bool or a tf32 does not keep every bit.
        bool keeps_bits = source->code == OP_BITCAST && x->type.element != BOOL && x->type.element != TF32;
        return keeps_bits && operand(source, 0)->type.element == to ? operand(source, 0) : NULL;
    }
    if (source->code == OP_CAST && cast_is_exact(s, source)) return build_cast(s->b, operand(source, 0), to);
    bool wraps_alike = source->code == OP_ADD || source->code == OP_SUB || source->code == OP_MUL;
    return to == I32 && wraps_alike && has_narrow_operands(s, source) ? build_narrow(s, source) : NULL;
}

// ---- Choices

static Value *simplify_select(Simplifier *s, const Op *op) {
    Value *condition = operand(op, 0), *x = operand(op, 1), *y = operand(op, 2);
    Range range = range_of(s->facts, condition);
    if (x == y || range.min == range.max) return range.min ? x : y;
    if (defined_by(condition, OP_NOT)) return build_select(s->b, operand(condition->op, 0), y, x);
    if (x->type.element != BOOL) return NULL;
    if (x == condition || is_constant(x, true)) return build_binary(s->b, OP_OR, condition, y);
    if (y == condition || is_constant(y, false)) return build_binary(s->b, OP_AND, condition, x);
    if (is_constant(x, false)) return build_binary(s->b, OP_AND, build_unary(s->b, OP_NOT, condition), y);
    if (is_constant(y, true)) return build_binary(s->b, OP_OR, build_unary(s->b, OP_NOT, condition), x);
    return NULL;
}

static Value *simplify_not(Simplifier *s, const Op *source) {
    if (source->code == OP_NOT) return operand(source, 0);
    if (!op_is(source, COMPARES)) return NULL;
    Value *x = operand(source, 0), *y = operand(source, 1);
    if (source->code == OP_EQ || source->code == OP_NE)
        return build_binary(s->b, source->code == OP_EQ ? OP_NE : OP_EQ, x, y);
    return is_countable(x) ? build_binary(s->b, source->code == OP_LT ? OP_LE : OP_LT, y, x) : NULL;
}

static Value *simplify_comparison(Simplifier *s, const Op *op) {
    Value *x = operand(op, 0), *y = operand(op, 1), *value = result(op, 0);
    if (op->code == OP_LT || op->code == OP_LE) {
        bool strict = op->code == OP_LT;
        if (facts_ordered(s->facts, x, strict, y)) return number_like(s, value, true);
        return facts_ordered(s->facts, y, !strict, x) ? number_like(s, value, false) : NULL;
    }
    bool equal = op->code == OP_EQ;
    if (x == y) return number_like(s, value, equal);
    if (x->type.element == BOOL && is_any_constant(y))
        return is_constant(y, equal) ? x : build_unary(s->b, OP_NOT, x);
    bool differ = facts_ordered(s->facts, x, 1, y) || facts_ordered(s->facts, y, 1, x);
    return differ ? number_like(s, value, !equal) : NULL;
}

// ---- Products

static bool accumulates_from_zero(const Simplifier *s, const Value *value) {
    const Region *region = s->b->before->parent;
    for (int i = 0; i < MAX_CHAINED_PRODUCTS; i++) {
        const Op *dot = defined_by(value, OP_DOT);
        if (!dot || !has_one_use(s, value) || dot->parent != region) return false;
        // The units for plain 8-bit floats keep too few bits when they accumulate.
        Element element = operand(dot, 0)->type.element;
        if (element_is_float(element) && element_bits(element) == 8 &&
            element_bits(operand(dot, 1)->type.element) == 8 && !scales_of(dot, 0))
            return false;
        value = operand(dot, 2);
        if (is_constant(value, 0)) return true;
    }
    return false;
}

static Value *accumulate_onto(Simplifier *s, const Op *dot, Value *x) {
    Value *c = operand(dot, 2);
    if (defined_by(c, OP_DOT)) x = accumulate_onto(s, c->op, x);
    s->b->loc = dot->loc;
    return rebuild(s, dot, c->type,
                   (Value *[]){operand(dot, 0), operand(dot, 1), x, scales_of(dot, 0), scales_of(dot, 1)});
}

static Value *add_into_product(Simplifier *s, const Op *op) {
    for (int i = 1; i >= 0; i--)
        if (accumulates_from_zero(s, operand(op, i)))
            return accumulate_onto(s, operand(op, i)->op, operand(op, 1 - i));
    return NULL;
}

// ---- Integers

// The value that a sum of several ops comes to, if it is a constant or one of their operands.
static Value *collapse_sum(Simplifier *s, Value *value) {
    Sum sum = {0};
    sum_add(s->facts, &sum, value, 1);
    if (!sum.count) return number_like(s, value, (int64_t)sum.constant);
    if (sum.count > 1 || sum.constant || sum.terms[0].factor != 1) return NULL;
    Value *term = (Value *)sum.terms[0].value;
    return term != value && type_equal(term->type, value->type) ? term : NULL;
}

static Value *simplify_difference(Simplifier *s, const Op *op) {
    Value *x = operand(op, 0), *y = operand(op, 1);
    int64_t number;
    if (x == y) return number_like(s, x, 0);
    if (constant_int(y, &number))
        return build_binary(s->b, OP_ADD, x, number_like(s, x, (int64_t)-(uint64_t)number));
    for (int i = 0; i < 2 && defined_by(x, OP_ADD); i++)
        if (operand(x->op, i) == y) return operand(x->op, 1 - i);
    const Op *span = defined_by(x, OP_SPAN_END);
    if (span && operand(span, 0) == y && facts_ordered(s->facts, y, span->at.width, x))
        return number_like(s, x, span->at.width);
    return collapse_sum(s, result(op, 0));
}

// Rewrites `(x op a) op b` as `x op (a op b)`, for constants a and b.
static Value *gather_constants(Simplifier *s, const Op *op) {
    const Op *inner = defined_by(operand(op, 0), op->code);
    if (!inner || !is_any_constant(operand(op, 1)) || !is_any_constant(operand(inner, 1))) return NULL;
    Value *both = build_binary(s->b, op->code, operand(inner, 1), operand(op, 1));
    return build_binary(s->b, op->code, operand(inner, 0), both);
}

// `x / divisor`, if `x` is a product that the divisor divides and that does not overflow.
static Value *exact_quotient(Simplifier *s, const Value *x, int64_t divisor) {
    const Op *op = x->op;
    int64_t factor = 0;
    if (!op || range_of(s->facts, x).may_wrap) return NULL;
    if (op->code == OP_STEP && is_constant(operand(op, 0), 0) && range_of(s->facts, operand(op, 1)).min >= 0)
        factor = op->at.width;
    else if (op->code != OP_MUL || !constant_int(operand(op, 1), &factor))
        return NULL;
    if (factor <= 0 || factor % divisor) return NULL;
    return build_binary(s->b, OP_MUL, operand(op, op->code == OP_STEP), number_like(s, x, factor / divisor));
}

static Value *simplify_division(Simplifier *s, const Op *op) {
    Value *x = operand(op, 0), *y = operand(op, 1);
    Range dividend = range_of(s->facts, x);
    if (op->code == OP_MOD && dividend.min >= 0 && facts_ordered(s->facts, x, 1, y)) return x;
    int64_t divisor;
    if (op->code == OP_MOD || !constant_int(y, &divisor) || divisor <= 0) return NULL;
    if (divisor == 1) return x;
    if (op->code == OP_CDIV && dividend.multiple % divisor == 0) return build_binary(s->b, OP_DIV, x, y);
    return exact_quotient(s, x, divisor);
}

static Value *simplify_bitwise(Simplifier *s, const Op *op) {
    Value *x = operand(op, 0), *y = operand(op, 1);
    uint64_t bits;
    if (x == y) return op->code == OP_XOR ? number_like(s, x, 0) : x;
    if (!constant_bits(y, &bits)) return NULL;
    if (!bits) return op->code == OP_AND ? y : x;
    if (bits == bits_from_int(x->type.element, -1))
        return op->code == OP_XOR ? build_unary(s->b, OP_NOT, x) : op->code == OP_AND ? x : y;
    Range range = range_of(s->facts, x);
    if (op->code == OP_AND && !(bits & (bits + 1)) && range.min >= 0 && range.max <= bits) return x;
    return gather_constants(s, op);
}

static Value *simplify_span(Simplifier *s, const Op *op) {
    Value *x = operand(op, 0), *y = operand(op, 1);
    int width = op->at.width;
    if (op->code == OP_SPAN_END) {
        if (range_of(s->facts, x).max + width <= INT32_MAX && facts_ordered(s->facts, x, width, y))
            return build_binary(s->b, OP_ADD, x, number_like(s, x, width));
        return facts_ordered(s->facts, x, 0, y) && facts_ordered(s->facts, y, -width, x) ? y : NULL;
    }
    if (op->code == OP_STEP && is_constant(y, 0)) return x;
    if (op->code == OP_STEP) return width == 1 && is_constant(x, 0) ? y : NULL;
    if (width == 1 && is_constant(x, 0) && range_of(s->facts, y).min >= 0) return y;
    Sum length = sum_difference(s->facts, y, x);
    return length.count ? NULL
                        : number_like(s, x, (int64_t)ceil_div(max_of((int64_t)length.constant, 0), width));
}

static Value *simplify_integer(Simplifier *s, const Op *op) {
    Value *x = operand(op, 0), *y = operand(op, op->operands.count - 1), *simpler;
    switch (op->code) {
    case OP_ADD:
        if (is_constant(y, 0)) return x;
        if ((simpler = add_into_product(s, op)) || (simpler = gather_constants(s, op))) return simpler;
        return collapse_sum(s, result(op, 0));
    case OP_SUB: return simplify_difference(s, op);
    case OP_MUL: return is_constant(y, 1) ? x : gather_constants(s, op);
    case OP_DIV:
    case OP_MOD:
    case OP_CDIV: return simplify_division(s, op);
    case OP_AND:
    case OP_OR:
    case OP_XOR: return simplify_bitwise(s, op);
    case OP_SHL:
    case OP_SHR: return is_constant(y, 0) ? x : NULL;
    case OP_MIN:
    case OP_MAX:
        if (facts_ordered(s->facts, x, 0, y)) return op->code == OP_MIN ? x : y;
        if (facts_ordered(s->facts, y, 0, x)) return op->code == OP_MIN ? y : x;
        return NULL;
    case OP_ABS: return range_of(s->facts, x).min >= 0 ? x : NULL;
    case OP_FLOOR:
    case OP_CEIL:
    case OP_RINT: return x;
    case OP_TRIPS:
    case OP_STEP:
    case OP_SPAN_END: return simplify_span(s, op);
    default: return op_is(op, COMPARES) ? simplify_comparison(s, op) : NULL;
    }
}

// ---- Floats

static bool constant_float(const Value *value, double *number) {
    uint64_t bits;
    if (!constant_bits(value, &bits)) return false;
    *number = bits_to_double(value->type.element, bits);
    return true;
}

static bool has_exact_reciprocal(Element element, double number) {
    if (!isnormal(number) || !isnormal(1 / number) || fabs(frexp(number, &(int){0})) != 0.5) return false;
    return bits_to_double(element, bits_from_double(element, 1 / number)) == 1 / number;
}

// The reciprocal of an e8m0 that was widened and moved about, or NULL. Its code is the mirror image, and
// NaN's is its own.
static Value *reciprocal_of_power(Simplifier *s, const Value *y) {
    const Op *op = y->op;
    if (defined_by(y, OP_BROADCAST) || defined_by(y, OP_RESHAPE) || defined_by(y, OP_TRANSPOSE)) {
        Value *source = reciprocal_of_power(s, operand(op, 0));
        return source ? rebuild(s, op, y->type, &source) : NULL;
    }
    if (!defined_by(y, OP_CAST) || operand(op, 0)->type.element != E8M0 || y->type.element != F32)
        return NULL;
    Value *code = build_bitcast(s->b, operand(op, 0), U8);
    code = build_binary(s->b, OP_SUB, constant_like(s, code, UINT8_MAX - 1), code);
    return build_cast(s->b, build_bitcast(s->b, code, E8M0), F32);
}

static Value *simplify_quotient(Simplifier *s, Value *x, Value *y, double number) {
    Value *reciprocal = has_exact_reciprocal(y->type.element, number)
                            ? constant_like(s, y, bits_from_double(y->type.element, 1 / number))
                            : reciprocal_of_power(s, y);
    return reciprocal ? build_binary(s->b, OP_MUL, x, reciprocal) : NULL;
}

static Value *simplify_float(Simplifier *s, const Op *op) {
    Value *x = operand(op, 0), *y = operand(op, op->operands.count - 1);
    double number = NAN;
    constant_float(y, &number);
    switch (op->code) {
    case OP_ADD: return number == 0 && signbit(number) ? x : add_into_product(s, op);
    case OP_SUB: return number == 0 && !signbit(number) ? x : NULL;
    case OP_MUL: return number == 1 ? x : NULL;
    case OP_DIV: return simplify_quotient(s, x, y, number);
    case OP_MIN: return x == y || number == INFINITY ? x : NULL;
    case OP_MAX: return x == y || number == -INFINITY ? x : NULL;
    case OP_POW: return number == 1 ? x : number == 2 ? build_binary(s->b, OP_MUL, x, x) : NULL;
    default: return NULL;
    }
}

Value *simplify_elementwise(Simplifier *s, Op *op) {
    Value *x = operand(op, 0), *simpler = fold(s, op);
    if (simpler || (simpler = sink_shape_ops(s, op))) return simpler;
    if (op_is(op, COMMUTES) && is_any_constant(x)) {
        op->operands.items[0] = operand(op, 1);
        op->operands.items[1] = x;
        return result(op, 0);
    }
    switch (op->code) {
    case OP_SELECT: return simplify_select(s, op);
    case OP_CAST:
    case OP_BITCAST: return simplify_cast(s, op);
    case OP_NOT: return x->op ? simplify_not(s, x->op) : NULL;
    case OP_NEG: return defined_by(x, OP_NEG) ? operand(x->op, 0) : NULL;
    default: break;
    }
    if (!is_countable(x)) return simplify_float(s, op);
    simpler = simplify_integer(s, op);
    return simpler ? simpler : narrow(s, op);
}
