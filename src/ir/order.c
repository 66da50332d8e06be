// Proves inequalities between integers that ranges alone cannot, such as that a span ends inside a tensor.
//
// To show `K - start - 64 >= 0`, where `start` steps through `tiles(K, 64)` and 64 divides K: every term is a
// multiple of 64, so `K - start - 1 >= 0` is enough; `start` is at most `K - 1`; putting that in leaves 0.
// The search is bounded, so each question takes constant time.
#include "facts.h"

#include <stdlib.h>

enum { MAX_EXPANSION_DEPTH = 6, MAX_STEPS = 24, MAX_FACTOR = 1 << 30 };

static bool is_too_long(const Sum *sum) {
    return sum->count > MAX_TERMS;
}

static bool same_value(const Value *x, const Value *y) {
    const Op *a = defined_by(x, OP_PARAM), *b = defined_by(y, OP_PARAM);
    return x == y || (a && b && a->at.param == b->at.param);
}

static void add_term(Sum *sum, const Value *value, int64_t factor) {
    if (is_too_long(sum) || !factor) return;
    int i = 0;
    while (i < sum->count && !same_value(sum->terms[i].value, value)) i++;
    if (i < sum->count) factor += sum->terms[i].factor;
    if (i == MAX_TERMS || factor > MAX_FACTOR || factor < -MAX_FACTOR) {
        sum->count = MAX_TERMS + 1;
    } else if (!factor) {
        sum->terms[i] = sum->terms[--sum->count];
    } else {
        sum->count += i == sum->count;
        sum->terms[i].value = value;
        sum->terms[i].factor = factor;
    }
}

static void expand(FactTable *table, Sum *sum, const Value *value, int64_t factor, int depth) {
    value = resolved((Value *)value);
    Range range = range_of(table, value);
    if (range.min == range.max) {
        sum->constant += range.min * factor;
        return;
    }
    const Op *op = value->op;
    Opcode code = op && !range.may_wrap && depth < MAX_EXPANSION_DEPTH ? op->code : OP_COUNT;
    Range scale = code == OP_MUL ? range_of(table, operand(op, 1)) : range;
    Wide scaled = scale.min * factor;
    if (code == OP_ADD || code == OP_SUB) {
        expand(table, sum, operand(op, 0), factor, depth + 1);
        expand(table, sum, operand(op, 1), code == OP_ADD ? factor : -factor, depth + 1);
    } else if (scale.min == scale.max && wide_max(scaled, -scaled) <= MAX_FACTOR) {
        expand(table, sum, operand(op, 0), (int64_t)scaled, depth + 1);
    } else if ((code == OP_CAST && value->type.element != BOOL && is_countable(operand(op, 0))) ||
               (code == OP_BROADCAST && !is_tile(operand(op, 0)))) {
        expand(table, sum, operand(op, 0), factor, depth + 1);
    } else {
        add_term(sum, value, factor);
    }
}

void sum_add(FactTable *table, Sum *sum, const Value *value, int64_t factor) {
    expand(table, sum, value, factor, 0);
}

static bool is_exact_step(FactTable *table, const Op *step) {
    return step_limit(step) ||
           (!range_of(table, result(step, 0)).may_wrap && range_of(table, operand(step, 1)).min >= 0);
}

void sum_add_fully(FactTable *table, Sum *sum, const Value *value, int64_t factor) {
    sum_add(table, sum, value, factor);
    for (int i = 0; i < sum->count && !is_too_long(sum);) {
        Addend term = sum->terms[i];
        const Op *step = defined_by(term.value, OP_STEP);
        Sum rest = *sum;
        rest.terms[i] = rest.terms[--rest.count];
        bool opens = step && is_exact_step(table, step) && llabs(term.factor * step->at.width) <= MAX_FACTOR;
        if (opens) sum_add(table, &rest, operand(step, 1), term.factor * step->at.width);
        sum_add(table, &rest, opens ? operand(step, 0) : term.value, term.factor);
        bool changed = true;
        for (int j = 0; j < rest.count && !is_too_long(&rest); j++)
            changed &= rest.terms[j].value != term.value;
        if (changed) *sum = rest;
        i = changed ? 0 : i + 1;
    }
}

Sum sum_difference(FactTable *table, const Value *x, const Value *y) {
    Sum sum = {0};
    sum_add(table, &sum, x, 1);
    sum_add(table, &sum, y, -1);
    return sum;
}

Sum sum_minus(Sum x, const Sum *y) {
    if (is_too_long(y)) return *y;
    x.constant -= y->constant;
    for (int i = 0; i < y->count; i++) add_term(&x, y->terms[i].value, -y->terms[i].factor);
    return x;
}

// ---- The search

typedef struct Search {
    FactTable *table;
    int steps_left;
} Search;

static bool follows_from_ranges(FactTable *table, const Sum *sum) {
    if (is_too_long(sum)) return false;
    Wide least = sum->constant;
    for (int i = 0; i < sum->count; i++) {
        Range range = range_of(table, sum->terms[i].value);
        least += sum->terms[i].factor * (sum->terms[i].factor > 0 ? range.min : range.max);
    }
    return least >= 0;
}

// Raises the constant as far as it can go without changing whether the sum is negative.
static void relax(FactTable *table, Sum *sum) {
    int64_t multiple = MAX_MULTIPLE;
    for (int i = 0; i < sum->count; i++) {
        int64_t factor = sum->terms[i].factor;
        multiple = min_of(multiple, (factor & -factor) * range_of(table, sum->terms[i].value).multiple);
    }
    sum->constant |= multiple - 1;
}

static bool not_negative(Search *search, Sum sum);

// Whether the sum is not negative with `bound + offset` in place of term `i`.
static bool holds_with(Search *search, Sum sum, int i, const Value *bound, int64_t offset) {
    int64_t factor = sum.terms[i].factor;
    sum.terms[i] = sum.terms[--sum.count];
    sum.constant += (Wide)factor * offset;
    sum_add(search->table, &sum, bound, factor);
    return not_negative(search, sum);
}

// The same where term `i` is `x / divisor`, rounded up or down: the other terms are multiplied by the
// divisor.
static bool holds_with_dividend(Search *search, const Sum *sum, int i, const Value *x, Range divisor,
                                bool rounds_up) {
    if (divisor.min != divisor.max || divisor.min < 1 || divisor.min > MAX_FACTOR) return false;
    int64_t by = (int64_t)divisor.min, slack = range_of(search->table, x).multiple % by ? by - 1 : 0;
    Sum scaled = {.constant = sum->constant * by};
    for (int j = 0; j < sum->count; j++)
        add_term(&scaled, sum->terms[j].value, sum->terms[j].factor * (j == i ? 1 : by));
    bool lower = sum->terms[i].factor > 0;
    return !is_too_long(&scaled) && holds_with(search, scaled, i, x,
                                               lower == rounds_up ? 0
                                               : lower            ? -slack
                                                                  : slack);
}

// How far below its limit a step stays: a whole width, if that divides the range.
static int step_clearance(FactTable *table, const Op *step, const Value *limit) {
    int width = step->at.width;
    Sum length = sum_difference(table, limit, operand(step, 0));
    if (is_too_long(&length) || length.constant % width) return 1;
    for (int i = 0; i < length.count; i++) {
        const Value *value = length.terms[i].value;
        int64_t factor = length.terms[i].factor;
        bool divides = factor * range_of(table, value).multiple % width == 0;
        VEC_EACH(known, &table->divisible)
            divides |= same_value(known->value, value) && factor * known->divisor % width == 0;
        if (!divides) return 1;
    }
    return width;
}

// Tries the bounds that term `i` has by its definition: lower ones if it is added, else upper ones.
static bool holds_by_definition(Search *search, const Sum *sum, int i) {
    const Value *value = sum->terms[i].value;
    bool lower = sum->terms[i].factor > 0;
    const Op *op = value->op;
    const Value *count = count_above(value);
    if (count)
        return !lower && range_of(search->table, count).min >= 0 && holds_with(search, *sum, i, count, -1);
    if (!op) return false;
    if (op->code == OP_SELECT)
        return holds_with(search, *sum, i, operand(op, 1), 0) &&
               holds_with(search, *sum, i, operand(op, 2), 0);
    if (!op_is(op, ELEMENTWISE) || op->operands.count != 2) return false;
    const Value *x = operand(op, 0), *y = operand(op, 1);
    switch (op->code) {
    case OP_MIN:
    case OP_MAX:
        if ((op->code == OP_MAX) == lower)
            return holds_with(search, *sum, i, x, 0) || holds_with(search, *sum, i, y, 0);
        return holds_with(search, *sum, i, x, 0) && holds_with(search, *sum, i, y, 0);
    case OP_MOD: return !lower && range_of(search->table, y).min > 0 && holds_with(search, *sum, i, y, -1);
    case OP_DIV:
    case OP_CDIV:
        return holds_with_dividend(search, sum, i, x, range_of(search->table, y), op->code == OP_CDIV);
    case OP_TRIPS:
        return is_constant(resolved((Value *)x), 0) && range_of(search->table, y).min >= 0 &&
               holds_with_dividend(search, sum, i, y, (Range){.min = op->at.width, .max = op->at.width},
                                   true);
    case OP_SPAN_END: // max(x, min(y, x + width))
        if (holds_with(search, *sum, i, x, lower ? 0 : op->at.width)) return true;
        return holds_with(search, *sum, i, y, 0) && holds_with(search, *sum, i, x, lower ? op->at.width : 0);
    case OP_STEP: {
        const Value *limit = step_limit(op);
        if (!limit) return false;
        if (lower) return holds_with(search, *sum, i, x, 0);
        return holds_with(search, *sum, i, limit, -step_clearance(search->table, op, limit));
    }
    default: return false;
    }
}

// A value's bounds are made of earlier values, so terms cancel soonest if the latest is replaced first.
static void sort_latest_first(Sum *sum) {
    for (int i = 1; i < sum->count; i++) {
        for (int j = i; j && sum->terms[j - 1].value->id < sum->terms[j].value->id; j--) {
            Addend later = sum->terms[j];
            sum->terms[j] = sum->terms[j - 1];
            sum->terms[j - 1] = later;
        }
    }
}

static bool not_negative(Search *search, Sum sum) {
    if (is_too_long(&sum) || search->steps_left-- <= 0) return false;
    relax(search->table, &sum);
    if (follows_from_ranges(search->table, &sum)) return true;
    VEC_EACH(known, &search->table->not_negative) {
        Sum rest = sum_minus(sum, known);
        if (follows_from_ranges(search->table, &rest)) return true;
    }
    sort_latest_first(&sum);
    for (int i = 0; i < sum.count; i++)
        if (holds_by_definition(search, &sum, i)) return true;
    return false;
}

bool sum_at_least(FactTable *table, Sum sum, Wide bound) {
    sum.constant -= bound;
    return not_negative(&(Search){table, MAX_STEPS}, sum);
}

bool facts_ordered(FactTable *table, const Value *x, int64_t gap, const Value *y) {
    if (range_of(table, x).max + gap <= range_of(table, y).min) return true;
    return sum_at_least(table, sum_difference(table, y, x), gap);
}
