// Ranges and power-of-two divisibility of integers.
//
// A value's range follows from its operands' alone, never from the branches around it, so it stays true
// wherever the op is moved. Each op is first worked out in exact integers; a result that leaves its type may
// have wrapped, which loses the range and keeps the divisibility.
#include "facts.h"

typedef struct CachedRange {
    Range range;
    int generation;
} CachedRange;

enum { MAX_CLUSTER_BLOCKS = 16 };       // on any target
static const Wide far = (Wide)1 << 100; // beyond every element type

// ---- Ranges

static Range between(Wide min, Wide max, int64_t multiple) {
    return (Range){.min = min, .max = max, .multiple = min_of(multiple, MAX_MULTIPLE)};
}

static Range anything(int64_t multiple) {
    return between(-far, far, multiple);
}

static Range exactly(Wide number) {
    int64_t low = (int64_t)(number & (MAX_MULTIPLE - 1));
    return between(number, number, low ? low & -low : MAX_MULTIPLE);
}

Range range_of_element(Element element) {
    Wide count = (Wide)1 << value_bits(element);
    return element_is_signed(element) ? between(-count / 2, count / 2 - 1, 1) : between(0, count - 1, 1);
}

static int64_t common_multiple(Range a, Range b) {
    return min_of(a.multiple, b.multiple);
}

static Range either(Range a, Range b) {
    return between(wide_min(a.min, b.min), wide_max(a.max, b.max), common_multiple(a, b));
}

// Intersects two ranges. If they contradict each other the code never runs, and the result is `a`.
static Range both(Range a, Range b) {
    int64_t multiple = max_of(a.multiple, b.multiple);
    Wide min = -(-wide_max(a.min, b.min) & -(Wide)multiple), max = wide_min(a.max, b.max) & -(Wide)multiple;
    if (min > max) return a;
    return min == max ? exactly(min) : between(min, max, multiple);
}

static Range negated(Range a) {
    return between(-a.max, -a.min, a.multiple);
}

static Range added(Range a, Range b) {
    return between(a.min + b.min, a.max + b.max, common_multiple(a, b));
}

static Wide magnitude(Range a) {
    return wide_max(a.max, -a.min);
}

static Range multiplied(Range a, Range b) {
    int64_t multiple = a.multiple * b.multiple;
    Wide largest;
    if (__builtin_mul_overflow(magnitude(a), magnitude(b), &largest) || largest > far)
        return anything(multiple);
    Wide p = a.min * b.min, q = a.min * b.max, r = a.max * b.min, s = a.max * b.max;
    return between(wide_min(wide_min(p, q), wide_min(r, s)), wide_max(wide_max(p, q), wide_max(r, s)),
                   multiple);
}

static Range divided(Range a, Range b) {
    if (b.min < 0) return between(-magnitude(a), magnitude(a), 1);
    Wide least = wide_max(b.min, 1), most = wide_max(b.max, 1);
    bool evenly = b.min == b.max && b.min > 0 && a.multiple % b.min == 0;
    Range range = between(wide_min(floor_quotient(a.min, least), floor_quotient(a.min, most)),
                          wide_max(floor_quotient(a.max, least), floor_quotient(a.max, most)),
                          evenly ? (int64_t)(a.multiple / b.min) : 1);
    return b.min == 0 ? either(range, exactly(0)) : range;
}

static Range remainder_of(Range a, Range b) {
    Range range = between(wide_min(b.min + 1, 0), wide_max(b.max - 1, 0), common_multiple(a, b));
    if (b.min == b.max && b.min && a.multiple % b.min == 0) return exactly(0);
    if (a.min >= 0 && b.min >= 0) range.max = wide_min(range.max, a.max);
    return range;
}

static Range lesser(Range a, Range b) {
    return between(wide_min(a.min, b.min), wide_min(a.max, b.max), common_multiple(a, b));
}

static Range greater(Range a, Range b) {
    return negated(lesser(negated(a), negated(b)));
}

static Range bitwise(Opcode code, Range a, Range b) {
    Wide ones = 0;
    while (ones < wide_max(wide_max(a.max, ~a.min), wide_max(b.max, ~b.min))) ones = 2 * ones + 1;
    Range range = between(a.min < 0 || b.min < 0 ? ~ones : 0, ones, common_multiple(a, b));
    if (code == OP_OR && range.min == 0) range.min = wide_max(a.min, b.min);
    if (code != OP_AND) return range;
    if (a.min >= 0) range = between(0, wide_min(range.max, a.max), 1);
    if (b.min >= 0) range = between(0, wide_min(range.max, b.max), 1);
    range.multiple = max_of(a.multiple, b.multiple);
    return range;
}

static Range shifted(Opcode code, Range a, Range count, int bits) {
    if (count.min < 0 || count.max >= bits)
        return code == OP_SHL ? anything(a.multiple) : between(wide_min(a.min, 0), wide_max(a.max, 0), 1);
    Range scale = between((Wide)1 << count.min, (Wide)1 << count.max, 1 << (int)wide_min(count.min, 30));
    return code == OP_SHL ? multiplied(a, scale) : divided(a, scale);
}

static Range compared(Opcode code, Range a, Range b) {
    if (code == OP_LT) return between(a.max < b.min, a.min < b.max, 1);
    if (code == OP_LE) return between(a.max <= b.min, a.min <= b.max, 1);
    bool may_equal = a.min <= b.max && b.min <= a.max, must_equal = a.min == b.max && a.max == b.min;
    return code == OP_EQ ? between(must_equal, may_equal, 1) : between(!may_equal, !must_equal, 1);
}

static Range quotient_up(Range a, Range b) {
    return negated(divided(negated(a), b));
}

static Range binary_range(const Op *op, Range a, Range b) {
    Range width = exactly(op->at.width);
    switch (op->code) {
    case OP_ADD: return added(a, b);
    case OP_SUB: return added(a, negated(b));
    case OP_MUL: return multiplied(a, b);
    case OP_DIV: return divided(a, b);
    case OP_CDIV: return quotient_up(a, b);
    case OP_MOD: return remainder_of(a, b);
    case OP_AND:
    case OP_OR:
    case OP_XOR: return bitwise(op->code, a, b);
    case OP_SHL:
    case OP_SHR: return shifted(op->code, a, b, value_bits(result(op, 0)->type.element));
    case OP_MIN:
    case OP_FMIN: return lesser(a, b);
    case OP_MAX:
    case OP_FMAX: return greater(a, b);
    case OP_TRIPS: return quotient_up(greater(added(b, negated(a)), exactly(0)), width);
    case OP_STEP: return added(a, multiplied(b, width));
    case OP_SPAN_END: return greater(a, lesser(b, added(a, width)));
    default: return op_is(op, COMPARES) ? compared(op->code, a, b) : anything(1);
    }
}

static Range unary_range(const Op *op, Range a) {
    Element element = result(op, 0)->type.element;
    switch (op->code) {
    case OP_NEG: return negated(a);
    case OP_NOT:
        return added(negated(a), exactly(element_is_signed(element) ? -1 : range_of_element(element).max));
    case OP_ABS: return between(wide_max(wide_max(a.min, -a.max), 0), magnitude(a), a.multiple);
    case OP_CAST: return element == BOOL ? compared(OP_NE, a, exactly(0)) : a;
    case OP_BITCAST: return element == BOOL ? anything(1) : a;
    default: return anything(1);
    }
}

// ---- From operands to results

static CachedRange *cached(FactTable *table, const Value *value) {
    while (table->cache.count <= value->id) VEC_PUSH(table->arena, &table->cache, (CachedRange){0});
    return &table->cache.items[value->id];
}

// The range of a value that another depends on. One that is not known yet is queued, and the caller's answer
// thrown away: that keeps long chains off the C stack.
static Range input(FactTable *table, const Value *value) {
    value = resolved((Value *)value);
    const CachedRange *entry = cached(table, value);
    if (entry->generation == table->generation) return entry->range;
    VEC_PUSH(table->arena, &table->pending, value);
    return exactly(0);
}

const Value *count_above(const Value *value) {
    if (defined_by(value, OP_TRIP)) return current_operand(value->op, 1);
    const Op *loop = value->region && value->index == 0 ? value->region->owner : NULL;
    return loop && loop->code == OP_FOR ? current_operand(loop, 0) : NULL;
}

// Like `count_above`, but also accepts a trip that is counted backwards, as `count - 1 - trip`.
static const Value *counted_by(const Value *value) {
    const Op *sub = defined_by(value, OP_SUB);
    if (!sub) return count_above(value);
    const Value *count = count_above(current_operand(sub, 1));
    const Op *last = current_operand(sub, 0)->op;
    if (!count || !last || (last->code != OP_ADD && last->code != OP_SUB)) return NULL;
    bool one_less = is_constant(current_operand(last, 1), last->code == OP_SUB ? 1 : -1);
    return one_less && current_operand(last, 0) == count ? count : NULL;
}

const Value *step_limit(const Op *step) {
    const Value *count = counted_by(current_operand(step, 1));
    const Op *trips = count ? defined_by(count, OP_TRIPS) : NULL;
    if (!trips || trips->at.width != step->at.width) return NULL;
    return current_operand(trips, 0) == current_operand(step, 0) ? current_operand(trips, 1) : NULL;
}

static Range trip_range(FactTable *table, const Value *trips) {
    Range count = input(table, trips);
    return count.min < 0 ? anything(1) : between(0, wide_max(count.max - 1, 0), 1);
}

// A loop-carried value with a fixed stride is a multiple of whatever divides both the stride and its start.
static Range carried_range(FactTable *table, const Op *loop, int i) {
    const Op *next = resolved(*loop_next(loop, i))->op;
    if (!next || (next->code != OP_ADD && next->code != OP_SUB)) return anything(1);
    const Value *stride = current_operand(next, 1);
    bool fixed = defined_by(stride, OP_CONST) || !defined_inside(stride, loop);
    if (!fixed || current_operand(next, 0) != loop_argument(loop, i)) return anything(1);
    return anything(common_multiple(input(table, *loop_initial(loop, i)), input(table, stride)));
}

static Range elementwise_range(FactTable *table, const Op *op) {
    if (!is_countable(operand(op, op->operands.count - 1))) return anything(1);
    if (op->code == OP_SELECT) return either(input(table, operand(op, 1)), input(table, operand(op, 2)));
    Range a = input(table, operand(op, 0));
    if (op->operands.count == 1) return unary_range(op, a);
    Range b = input(table, operand(op, 1)), range = binary_range(op, a, b);
    const Value *limit = op->code == OP_STEP ? step_limit(op) : NULL;
    if (!limit) return range;
    if (b.min < 0) range = anything(range.multiple); // the trip is unsigned
    return both(range, between(a.min, wide_max(a.min, input(table, limit).max - 1), 1));
}

static Range yielded_range(FactTable *table, const Op *op, int region, int i) {
    return input(table, operand(op->regions[region]->last, i));
}

static Range exact_range(FactTable *table, const Value *value) {
    const Op *op = value->op;
    const Value *count = counted_by(value);
    if (count) return trip_range(table, count);
    if (!op) {
        const Op *loop = value->region->owner;
        return loop->code == OP_FOR ? carried_range(table, loop, value->index - 1) : anything(1);
    }
    if (op_is(op, ELEMENTWISE)) return elementwise_range(table, op);
    int i = value->index;
    switch (op->code) {
    case OP_CONST: {
        int64_t number = bits_to_int(value->type.element, op->at.bits);
        return exactly(value->type.element == U64 ? (Wide)op->at.bits : number);
    }
    case OP_IOTA: return between(0, value->type.shape[0] - 1, 1);
    case OP_CLUSTER_ID: return between(0, INT32_MAX - 1, 1);
    case OP_CLUSTER_COUNT: return between(1, INT32_MAX, 1);
    case OP_CLUSTER_RANK: return between(0, MAX_CLUSTER_BLOCKS - 1, 1);
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_SLICE:
    case OP_CONVERT:
    case OP_AWAIT: return input(table, operand(op, 0));
    case OP_CONCAT: {
        Range range = input(table, operand(op, 0));
        VEC_EACH(part, &op->operands) range = either(range, input(table, *part));
        return range;
    }
    case OP_MASK: return either(input(table, operand(op, 0)), input(table, operand(op, 3)));
    case OP_IF: return either(yielded_range(table, op, 0, i), yielded_range(table, op, 1, i));
    case OP_FOR: return either(input(table, *loop_initial(op, i)), yielded_range(table, op, 0, i + 1));
    case OP_ASYNC: return yielded_range(table, op, 0, i);
    default: return anything(1);
    }
}

static Range *assumption(const FactTable *table, const Value *value) {
    const Op *param = defined_by(value, OP_PARAM);
    return param ? table->assumed_params[param->at.param] : map_get_pointer(&table->assumed, value);
}

static Range derive(FactTable *table, const Value *value) {
    if (!is_countable(value)) return range_of_element(I64);
    Range exact = exact_range(table, value), range = range_of_element(value->type.element);
    Wide period = range.max - range.min + 1;
    bool fits = exact.min >= range.min && exact.max <= range.max;
    range = both(range, fits ? exact : anything(exact.multiple));
    const Range *assumed = assumption(table, value);
    if (assumed) range = both(range, *assumed);
    // Wrapping changes a value by a multiple of the type's period, which an assumed range may rule out.
    bool may_wrap = exact.max - range.min >= period || range.max - exact.min >= period;
    if (!may_wrap) range = both(range, exact);
    range.may_wrap = may_wrap;
    return range;
}

Range range_of(FactTable *table, const Value *value) {
    input(table, value);
    while (table->pending.count) {
        int count = table->pending.count;
        const Value *top = table->pending.items[count - 1];
        if (cached(table, top)->generation != table->generation) {
            Range range = derive(table, top);
            if (table->pending.count > count) continue;
            *cached(table, top) = (CachedRange){range, table->generation};
        }
        table->pending.count--;
    }
    return input(table, value);
}

Facts facts_of(FactTable *table, const Value *value) {
    Range range = range_of(table, value);
    if (range.max > INT64_MAX) return (Facts){INT64_MIN, INT64_MAX, range.multiple};
    return (Facts){(int64_t)range.min, (int64_t)range.max, range.multiple};
}

// ---- What the launcher has checked

enum { MAX_ASSUMED_DEPTH = 32, MAX_RELATIONS = 16, MAX_CONDITION_PARTS = 256, ALIGNED_BYTES = 16 };

static void assume_range(FactTable *table, const Value *value, Range range, int depth) {
    Range *known = assumption(table, value);
    if (!known) {
        known = NEW(table->arena, Range);
        *known = anything(1);
        map_put_pointer(table->arena, &table->assumed, value, known);
    }
    *known = both(*known, range);
    cached(table, value)->generation = 0;

    // An assumption about `K + 1` or `i64(K)` also bounds K.
    const Op *op = value->op;
    if (!op || depth == MAX_ASSUMED_DEPTH || range_of(table, value).may_wrap) return;
    if (op->code == OP_CAST && value->type.element != BOOL && is_countable(operand(op, 0)))
        assume_range(table, current_operand(op, 0), range, depth + 1);
    if (op->code != OP_ADD && op->code != OP_SUB) return;
    Range other = range_of(table, operand(op, 1));
    range = added(range_of(table, value), op->code == OP_ADD ? negated(other) : other);
    assume_range(table, current_operand(op, 0), range, depth + 1);
}

static void assume_ordered(FactTable *table, const Value *x, int gap, const Value *y) {
    assume_range(table, x, between(-far, range_of(table, y).max - gap, 1), 0);
    assume_range(table, y, between(range_of(table, x).min + gap, far, 1), 0);
    Sum slack = sum_difference(table, y, x);
    slack.constant -= gap;
    if (slack.count > 1 && table->not_negative.count < MAX_RELATIONS)
        VEC_PUSH(table->arena, &table->not_negative, slack);
}

static void assume_zero(FactTable *table, const Op *op) {
    if (!op || (op->code != OP_MOD && op->code != OP_AND)) return;
    const Value *x = current_operand(op, 0);
    Range y = range_of(table, operand(op, 1));
    if (op->code == OP_AND && y.min == y.max)
        assume_range(table, x, anything(exactly(y.min + 1).multiple), 0);
    if (op->code != OP_MOD || y.min <= 0) return;
    assume_range(table, x, anything(y.multiple), 0);
    if (y.min == y.max && y.max <= INT32_MAX && table->divisible.count < MAX_RELATIONS)
        VEC_PUSH(table->arena, &table->divisible, (Divisible){x, (int64_t)y.max});
}

static void assume_equal(FactTable *table, const Value *x, const Value *y) {
    assume_ordered(table, x, 0, y);
    assume_range(table, x, range_of(table, y), 0);
    if (is_constant(y, 0)) assume_zero(table, x->op);
}

static void assume_unequal(FactTable *table, const Value *x, const Value *y) {
    if (range_of(table, x).min >= range_of(table, y).max) assume_ordered(table, y, 1, x);
}

static void assume_comparison(FactTable *table, const Op *op, bool truth) {
    const Value *x = current_operand(op, 0), *y = current_operand(op, 1);
    if (!is_countable(x)) return;
    if (op->code == OP_LT || op->code == OP_LE) {
        assume_ordered(table, truth ? x : y, (op->code == OP_LT) == truth, truth ? y : x);
    } else if ((op->code == OP_EQ) == truth) {
        assume_equal(table, x, y);
        assume_equal(table, y, x);
    } else {
        assume_unequal(table, x, y);
        assume_unequal(table, y, x);
    }
}

// `budget` bounds the work, since conditions may share their parts.
static void assume(FactTable *table, Value *condition, bool truth, int *budget) {
    condition = resolved(condition);
    const Op *op = condition->op;
    if (!op || --*budget < 0) return;
    assume_range(table, condition, exactly(truth), MAX_ASSUMED_DEPTH);
    if (op_is(op, COMPARES)) {
        assume_comparison(table, op, truth);
    } else if (op->code == OP_NOT) {
        assume(table, operand(op, 0), !truth, budget);
    } else if (op->code == (truth ? OP_AND : OP_OR)) {
        VEC_EACH(part, &op->operands) assume(table, *part, truth, budget);
    } else if (op->code == OP_IF || op->code == OP_SELECT) {
        // A short circuit: one arm cannot give this answer, so the other was taken.
        Value *arms[2];
        for (int i = 0; i < 2; i++)
            arms[i] =
                op->code == OP_IF ? operand(op->regions[i]->last, condition->index) : operand(op, 1 + i);
        for (int i = 0; i < 2; i++) {
            if (!is_constant(resolved(arms[1 - i]), !truth)) continue;
            assume(table, operand(op, 0), i == 0, budget);
            assume(table, arms[i], truth, budget);
        }
    }
}

static void assume_dimensions(FactTable *table, const Kernel *kernel, const Op *tensor) {
    const Param *param = &kernel->params.items[tensor->at.param];
    int rank = result(tensor, 0)->type.rank;
    bool aligned_rows = tensor->at.aligned && !param->strided && rank > 1;
    for (int i = 0; i < rank; i++) {
        int multiple = aligned_rows && i == rank - 1 ? elements_in(param->element, ALIGNED_BYTES)
                       : i == rank - 1               ? least_elements(param->element)
                                                     : 1;
        assume_range(table, current_operand(tensor, i), between(0, INT32_MAX, multiple), 0);
    }
}

FactTable *facts_unassuming(Kernel *kernel) {
    Arena *arena = &kernel->cx->scratch;
    FactTable *table = NEW(arena, FactTable);
    *table = (FactTable){.arena = arena, .generation = 1};
    table->cache.count = table->cache.capacity = kernel->value_count + kernel->value_count / 4;
    table->cache.items = NEW_ARRAY(arena, CachedRange, table->cache.count);
    table->assumed_params = NEW_ARRAY(arena, Range *, kernel->params.count);
    for (int i = 0; i < kernel->params.count; i++) {
        Range range = kernel->params.items[i].kind == PARAM_SIZE ? between(0, INT32_MAX, 1) : anything(1);
        table->assumed_params[i] = arena_copy(arena, &range, sizeof range);
    }
    return table;
}

FactTable *facts_new(Kernel *kernel) {
    FactTable *table = facts_unassuming(kernel);
    // The second pass lets each `require` use the facts from those after it.
    for (int pass = 0; pass < 2; pass++) {
        table->not_negative.count = table->divisible.count = 0;
        EACH_OP(op, kernel->body) {
            int budget = MAX_CONDITION_PARTS;
            if (op->code == OP_REQUIRE) assume(table, operand(op, 0), true, &budget);
            if (op->code == OP_TENSOR) assume_dimensions(table, kernel, op);
        }
        table->generation++;
    }
    return table;
}
