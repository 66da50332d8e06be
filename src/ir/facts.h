// What facts.c and order.c share with each other and with the simplifier.
#ifndef HEDDLE_IR_FACTS_H
#define HEDDLE_IR_FACTS_H

#include "heddle/ir.h"

// A range holds mathematical integers, not bits, so a u64 is no special case.
typedef struct Range {
    Wide min, max;
    int64_t multiple;
    bool may_wrap; // the op that defines the value may have overflowed
} Range;

enum { MAX_MULTIPLE = 1 << 30 };

typedef struct Divisible {
    const Value *value;
    int64_t divisor;
} Divisible;

struct FactTable {
    Arena *arena;
    VEC(struct CachedRange) cache; // by value id
    int generation;                // cached ranges of an earlier one are stale
    Map assumed;                   // value to Range
    Range **assumed_params;
    VEC(Sum) not_negative;
    VEC(Divisible) divisible;
    VEC(const Value *) pending;
};

// A table that assumes only that sizes are not negative, for the checks that make the other facts true.
FactTable *facts_unassuming(Kernel *kernel);
Range range_of(FactTable *table, const Value *value);
Range range_of_element(Element element);
// The count of which `value` is a trip, or NULL.
const Value *count_above(const Value *value);
// The `hi` that a `step` stays below because its trip is one of `trips(lo, hi)`, or NULL.
const Value *step_limit(const Op *step);

static inline bool is_countable(const Value *value) {
    return value->type.kind == TYPE_DATA && !element_is_float(value->type.element);
}
static inline Value *current_operand(const Op *op, int i) {
    return resolved(operand(op, i));
}
static inline Wide wide_min(Wide a, Wide b) {
    return a < b ? a : b;
}
static inline Wide wide_max(Wide a, Wide b) {
    return a > b ? a : b;
}
static inline Wide floor_quotient(Wide a, Wide b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

Sum sum_difference(FactTable *table, const Value *x, const Value *y); // x - y
Sum sum_minus(Sum x, const Sum *y);
bool sum_at_least(FactTable *table, Sum sum, Wide bound); // provably

#endif
