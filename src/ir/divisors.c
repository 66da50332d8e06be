// What provably divides an integer. Ranges know only powers of two, and not that `lo + 64 * i - lo` is a
// multiple of anything. This reads a value as a sum instead, and ignores overflow, which no position in a
// tensor has.
#include "facts.h"

enum { MAX_DEPTH = 12 };

// All its numbers are modulo `modulus`.
typedef struct Combination {
    int64_t modulus, constant;
    VEC(Addend) terms;
} Combination;

static bool is_wide_integer(const Value *value) {
    return element_is_integer(value->type.element) && element_bits(value->type.element) >= 32;
}

// The front end asks before equal ops have been merged.
static bool are_equal(const Value *a, const Value *b, int depth) {
    const Op *x = a->op, *y = b->op;
    if (a == b) return true;
    if (!x || !y || depth == MAX_DEPTH || x->code != y->code || !op_is(x, ELEMENTWISE) ||
        !type_equal(a->type, b->type) || !attributes_equal(&x->at, &y->at))
        return false;
    for (int i = 0; i < x->operands.count; i++)
        if (!are_equal(operand(x, i), operand(y, i), depth + 1)) return false;
    return true;
}

static void add_term(FactTable *table, Combination *sum, const Value *value, int64_t factor, int depth) {
    const Op *op = depth++ < MAX_DEPTH ? value->op : NULL;
    Opcode code = op ? op->code : OP_COUNT;
    int64_t number;
    factor %= sum->modulus;
    if (constant_int(value, &number)) {
        sum->constant = (sum->constant + number % sum->modulus * factor) % sum->modulus;
    } else if (code == OP_ADD || code == OP_SUB || code == OP_STEP) {
        add_term(table, sum, operand(op, 0), factor, depth);
        add_term(table, sum, operand(op, 1),
                 factor * (code == OP_STEP  ? op->at.width
                           : code == OP_SUB ? -1
                                            : 1),
                 depth);
    } else if (code == OP_NEG ||
               (code == OP_CAST && is_wide_integer(value) && is_wide_integer(operand(op, 0)))) {
        add_term(table, sum, operand(op, 0), code == OP_NEG ? -factor : factor, depth);
    } else {
        for (int i = 0; code == OP_MUL && i < 2; i++) {
            if (!constant_int(operand(op, i), &number)) continue;
            add_term(table, sum, operand(op, !i), number % sum->modulus * factor, depth);
            return;
        }
        VEC_EACH(term, &sum->terms) {
            if (!are_equal(term->value, value, 0)) continue;
            term->factor = (term->factor + factor) % sum->modulus;
            return;
        }
        VEC_PUSH(table->arena, &sum->terms, {value, factor});
    }
}

// The greatest divisor of `modulus` that divides both of these divisors' least common multiple.
static int64_t joined(int64_t a, int64_t b, int64_t modulus) {
    a = gcd_of(a, modulus);
    b = gcd_of(b, modulus);
    return a / gcd_of(a, b) * b;
}

// What is known of the value itself, or of one that is written alike in a dimension or a `require`.
static int64_t own_divisor(FactTable *table, const Kernel *kernel, const Value *value, int64_t modulus) {
    int64_t divisor = gcd_of(range_of(table, value).multiple, modulus);
    VEC_EACH(known, &table->divisible)
        if (are_equal(known->value, value, 0)) divisor = joined(divisor, known->divisor, modulus);
    for (const Op *op = kernel->body->first; op && divisor < modulus; op = op->next)
        if (op_is(op, ELEMENTWISE) && are_equal(result(op, 0), value, 0))
            divisor = joined(divisor, range_of(table, result(op, 0)).multiple, modulus);
    const Op *product = defined_by(value, OP_MUL);
    for (int i = 0; product && divisor < modulus && i < 2; i++)
        if (!defined_by(operand(product, i), OP_MUL))
            divisor = joined(divisor, own_divisor(table, kernel, operand(product, i), modulus), modulus);
    return divisor;
}

int64_t facts_divisor(FactTable *table, const Kernel *kernel, const Value *value, int number,
                      const Value **culprit) {
    Combination sum = {.modulus = number};
    add_term(table, &sum, value, 1, 0);
    int64_t divisor = gcd_of(sum.constant, number);
    *culprit = NULL;
    VEC_EACH(term, &sum.terms) {
        if (!term->factor) continue;
        int64_t own = gcd_of(term->factor * own_divisor(table, kernel, term->value, number), number);
        if (own < number) *culprit = *culprit || sum.constant ? value : term->value;
        divisor = gcd_of(divisor, own);
    }
    return divisor == number ? divisor : joined(divisor, own_divisor(table, kernel, value, number), number);
}
