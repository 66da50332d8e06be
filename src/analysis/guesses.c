// Likely values of a kernel's integers, from which the model of time takes trip counts and the ways that
// branches go. All arithmetic is done in 64 bits, so that a large launch does not wrap.
#include "heddle/costs.h"

enum { THIN_WIDTH = 16 };

static Guess likely_size(const Guesses *guesses, const Value *value) {
    Facts facts = facts_of(guesses->facts, value);
    int64_t likely = guesses->kernel->params.items[value->op->at.param].likely;
    return (Guess){true, min_of(max_of(likely ? likely : LIKELY_SIZE, facts.min), facts.max)};
}

static Guess guess_result(const Guesses *guesses, const Op *op) {
    const Value *out = result(op, 0);
    int64_t number = 0;
    if (constant_int(out, &number)) return (Guess){true, number};
    if (op->code == OP_PARAM) return out->type.element == BOOL ? (Guess){0} : likely_size(guesses, out);
    if (op->code == OP_CLUSTER_ID || op->code == OP_CLUSTER_RANK) return (Guess){true, 0};
    if (op->code == OP_TRIP || op->code == OP_CAST) return *guess_of(guesses, operand(op, 0));
    if (!op_is(op, ELEMENTWISE)) return (Guess){0};
    if (op->code == OP_SELECT) {
        const Guess *condition = guess_of(guesses, operand(op, 0));
        return *guess_of(guesses, operand(op, !condition->known || condition->number ? 1 : 2));
    }
    uint64_t bits[2] = {0};
    bool known = true;
    for (int i = 0; i < op->operands.count; i++) {
        known &= guess_of(guesses, operand(op, i))->known;
        bits[i] = (uint64_t)guess_of(guesses, operand(op, i))->number;
    }
    if (op->code == OP_TRIPS && !known) return (Guess){true, ceil_div(LIKELY_SIZE, op->at.width)};
    if (!known) return (Guess){0};
    Element from = operand(op, 0)->type.element;
    bool keeps_type = from == BOOL || op->code == OP_TRIPS || op->code == OP_STEP || op->code == OP_SPAN_END;
    Element to = keeps_type || out->type.element == BOOL ? out->type.element : I64;
    for (int i = 0; keeps_type && i < 2; i++) bits[i] = bits_from_int(from, (int64_t)bits[i]);
    return (Guess){true,
                   bits_to_int(to, fold_element(op->code, keeps_type ? from : I64, to, op->at.width, bits))};
}

void guess_op(Guesses *guesses, const Op *op) {
    const Value *out = op->results.count == 1 && !op->regions[0] ? result(op, 0) : NULL;
    if (out && out->type.kind == TYPE_DATA && !is_tile(out) && !element_is_float(out->type.element))
        *guess_of(guesses, out) = guess_result(guesses, op);
}

static bool is_thin_side(const Op *dot, int width) {
    const int *shape = result(dot, 0)->type.shape;
    return width <= THIN_WIDTH && width == min_of(shape[0], shape[1]) && shape[0] != shape[1];
}

void expect_thin_sizes(Kernel *kernel) {
    Ops dots = ops_with(kernel, kernel->body, OP_DOT);
    VEC_EACH(dot, &dots) {
        for (const Op *range = enclosing(*dot, OP_FOR); range; range = enclosing(range, OP_FOR)) {
            const Op *trips = range->at.parallel ? defined_by(operand(range, 0), OP_TRIPS) : NULL;
            const Op *size =
                trips && is_thin_side(*dot, trips->at.width) ? defined_by(operand(trips, 1), OP_PARAM) : NULL;
            int64_t *likely = size ? &kernel->params.items[size->at.param].likely : NULL;
            if (likely && !*likely) *likely = trips->at.width;
        }
    }
}

Guesses guess_values(Kernel *kernel) {
    Guesses guesses = {kernel, facts_new(kernel),
                       NEW_ARRAY(&kernel->cx->scratch, Guess, kernel->value_count)};
    EACH_OP_DEEP(op, kernel->body) {
        guess_op(&guesses, op);
        if (op->code != OP_FOR) continue;
        *guess_of(&guesses, loop_trip(op)) = (Guess){true, 0};
        for (int i = 0; i < op->results.count; i++)
            *guess_of(&guesses, loop_argument(op, i)) = *guess_of(&guesses, *loop_initial(op, i));
    }
    return guesses;
}
