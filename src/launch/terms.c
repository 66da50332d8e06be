// The terms of a plan: making them from IR, and evaluating them.
#include "terms.h"

#include <math.h>

static int recall(const Map *map, const void *key, size_t bytes) {
    return (int)(intptr_t)map_get(map, key, bytes) - 1;
}

static int remember(Terms *terms, Map *map, const void *key, size_t bytes, int x) {
    map_put(terms->scratch, map, key, bytes, (void *)(intptr_t)(x + 1));
    return x;
}

static Term term_at(const Terms *terms, int x) {
    return terms->plan->terms.items[x];
}

static bool term_is(const Terms *terms, int x, uint64_t bits) {
    return term_at(terms, x).kind == TERM_CONSTANT && term_at(terms, x).bits == bits;
}

static uint64_t fold_term(const Plan *plan, const Term *term, const uint64_t *operands) {
    Element from = plan->terms.items[term->operands[term->operand_count - 1]].element;
    return fold_element(term->code, from, term->element, term->width, operands);
}

// The operand that an op gives back unchanged, or NO_TERM.
static int kept_operand(const Terms *terms, const Term *term) {
    const int *x = term->operands;
    if (term->code == OP_SELECT)
        return term_is(terms, x[0], 1) || x[1] == x[2] ? x[1] : term_is(terms, x[0], 0) ? x[2] : NO_TERM;
    if (term->code == OP_CAST) return term_at(terms, x[0]).element == term->element ? x[0] : NO_TERM;
    if (element_is_float(term->element)) return NO_TERM;
    bool logical = term->element == BOOL && (term->code == OP_AND || term->code == OP_OR);
    if (!logical && term->code != OP_ADD && term->code != OP_MUL) return NO_TERM;
    bool identity = term->code == OP_AND || term->code == OP_MUL;
    for (int i = 0; i < 2; i++) {
        if (term_is(terms, x[i], identity) || (logical && x[0] == x[1])) return x[!i];
        if (term->code != OP_ADD && term_is(terms, x[i], !identity)) return x[i];
    }
    return NO_TERM;
}

int term_add(Terms *terms, Term term) {
    Plan *plan = terms->plan;
    if (term.kind == TERM_OP) {
        int kept = kept_operand(terms, &term), constants = 0;
        if (kept != NO_TERM) return kept;
        uint64_t operands[3] = {0};
        for (int i = 0; i < term.operand_count; i++) {
            constants += term_at(terms, term.operands[i]).kind == TERM_CONSTANT;
            operands[i] = term_at(terms, term.operands[i]).bits;
        }
        if (constants == term.operand_count)
            term = (Term){.element = term.element, .bits = fold_term(plan, &term, operands)};
    }
    _Static_assert(sizeof term == sizeof term.bits + 10 * sizeof(int), "a key may hold no padding");
    int known = recall(&terms->known, &term, sizeof term);
    if (known != NO_TERM) return known;
    VEC_PUSH(&plan->kernel->cx->arena, &plan->terms, term);
    return remember(terms, &terms->known, &term, sizeof term, plan->terms.count - 1);
}

static int term_op(Terms *terms, Opcode code, Element element, int count, int x, int y, int z) {
    return term_add(terms, (Term){.kind = TERM_OP,
                                  .code = code,
                                  .element = element,
                                  .operand_count = count,
                                  .operands = {x, y, z}});
}

int term_int(Terms *terms, Element element, int64_t number) {
    return term_add(terms, (Term){.element = element, .bits = bits_from_int(element, number)});
}

int term_cast(Terms *terms, int x, Element element) {
    return term_op(terms, OP_CAST, element, 1, x, 0, 0);
}

int term_not(Terms *terms, int x) {
    return term_op(terms, OP_NOT, BOOL, 1, x, 0, 0);
}

int term_binary(Terms *terms, Opcode code, int x, int y) {
    return term_op(terms, code, op_table[code].traits & COMPARES ? BOOL : term_at(terms, x).element, 2, x, y,
                   0);
}

int term_with(Terms *terms, Opcode code, int x, int64_t number) {
    return term_binary(terms, code, x, term_int(terms, term_at(terms, x).element, number));
}

int term_select(Terms *terms, int condition, int x, int y) {
    return term_op(terms, OP_SELECT, term_at(terms, x).element, 3, condition, x, y);
}

// ---- From IR

// The values that a host computes this one from; -1 if it cannot. An `if` is read as a `select`.
static int host_operands(const Value *value, const Value **operands) {
    const Op *op = value->op;
    if (!op || value->type.kind != TYPE_DATA || value->type.rank) return -1;
    if (op->code != OP_CONST && op->code != OP_PARAM && op->code != OP_IF && !op_is(op, ELEMENTWISE))
        return -1;
    int count = 0;
    VEC_EACH(x, &op->operands) operands[count++] = resolved(*x);
    for (int i = 0; op->code == OP_IF && i < 2; i++)
        operands[count++] = resolved(operand(op->regions[i]->last, value->index));
    return count;
}

static bool reaches_only_host_values(Arena *arena, Map *seen, const Value *value) {
    if (map_get_pointer(seen, value)) return true;
    map_put_pointer(arena, seen, value, seen);
    const Value *operands[3];
    int count = host_operands(value, operands);
    for (int i = 0; i < count; i++)
        if (!reaches_only_host_values(arena, seen, operands[i])) return false;
    return count >= 0;
}

bool is_host_value(const Value *value) {
    Arena arena = {0};
    bool is_host = reaches_only_host_values(&arena, &(Map){0}, value);
    arena_free(&arena);
    return is_host;
}

int term_of(Terms *terms, const Value *value) {
    int known = recall(&terms->of_value, (const void *)&value, sizeof value);
    if (known != NO_TERM) return known;
    const Value *operands[3];
    Term term = {.element = value->type.element, .operand_count = host_operands(value, operands)};
    if (term.operand_count < 0) return NO_TERM;
    for (int i = 0; i < term.operand_count; i++)
        if ((term.operands[i] = term_of(terms, operands[i])) == NO_TERM) return NO_TERM;
    const Op *op = value->op;
    if (op->code == OP_CONST) {
        term.bits = op->at.bits;
    } else if (op->code == OP_PARAM) {
        term.kind = TERM_ARGUMENT;
        term.param = op->at.param;
    } else {
        term.kind = TERM_OP;
        term.code = op->code == OP_IF ? OP_SELECT : op->code;
        term.width = op->at.width;
    }
    return remember(terms, &terms->of_value, (const void *)&value, sizeof value, term_add(terms, term));
}

// ---- Overflow. An integer op is done again in f64, which does not wrap, and is exact near the limits of
// every type but the 64-bit ones. There it errs by one part in 2^53.

// The op's result computed in f64, or NO_TERM for an op that cannot overflow.
static int unwrapped(Terms *terms, Term term) {
    if (!element_is_integer(term.element)) return NO_TERM;
    int x = term.operands[0], y = term.operands[term.operand_count - 1];
    Element from = term_at(terms, x).element;
    switch (term.code) {
    case OP_CAST: {
        bool widens = element_bits(from) < element_bits(term.element) && element_is_signed(term.element);
        return element_is_integer(from) && !widens ? term_cast(terms, x, F64) : NO_TERM;
    }
    case OP_NEG:
    case OP_ABS: return term_op(terms, term.code, F64, 1, term_cast(terms, x, F64), 0, 0);
    case OP_SHL:
        y = term_binary(terms, OP_SHL, term_int(terms, U64, 1),
                        term_cast(terms, term_with(terms, OP_MIN, y, 63), U64));
        term.code = OP_MUL;
        break;
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_POW: break;
    default: return NO_TERM;
    }
    x = term_cast(terms, x, F64);
    return term_binary(terms, term.code, x, term_cast(terms, y, F64));
}

static int term_f64(Terms *terms, double number) {
    return term_add(terms, (Term){.element = F64, .bits = bits_from_double(F64, number)});
}

static int fits(Terms *terms, int number, Element element) {
    double beyond = ldexp(1, element_bits(element) - element_is_signed(element));
    int high = term_f64(terms, beyond), low = term_f64(terms, element_is_signed(element) ? -beyond : 0);
    int above_low = term_binary(terms, OP_LE, low, number);
    return term_binary(terms, OP_AND, above_low, term_binary(terms, OP_LT, number, high));
}

int term_is_exact(Terms *terms, int x) {
    Term term = term_at(terms, x);
    if (term.kind != TERM_OP) return term_int(terms, BOOL, true);
    int exact = recall(&terms->exact, &x, sizeof x);
    if (exact != NO_TERM) return exact;
    int parts[3], count = term.operand_count;
    for (int i = 0; i < count; i++) parts[i] = term_is_exact(terms, term.operands[i]);
    if (term.code == OP_SELECT) { // The operand that is not selected may overflow.
        parts[1] = term_select(terms, term.operands[0], parts[1], parts[2]);
        count = 2;
    }
    int number = unwrapped(terms, term);
    exact = number == NO_TERM ? term_int(terms, BOOL, true) : fits(terms, number, term.element);
    for (int i = 0; i < count; i++) exact = term_binary(terms, OP_AND, exact, parts[i]);
    return remember(terms, &terms->exact, &x, sizeof x, exact);
}

// ---- Compacting

typedef struct Mover {
    Plan *plan;
    const Term *old;
    int *moved; // each old term's new position plus one
} Mover;

static void keep(Mover *mover, int *x) {
    if (!mover->moved[*x]) {
        Term term = mover->old[*x];
        for (int i = 0; i < term.operand_count; i++) keep(mover, &term.operands[i]);
        mover->plan->terms.items[mover->plan->terms.count++] = term;
        mover->moved[*x] = mover->plan->terms.count;
    }
    *x = mover->moved[*x] - 1;
}

void terms_compact(Terms *terms) {
    Plan *plan = terms->plan;
    Mover mover = {plan,
                   arena_copy(terms->scratch, plan->terms.items, sizeof(Term) * (size_t)plan->terms.count),
                   NEW_ARRAY(terms->scratch, int, plan->terms.count)};
    plan->terms.count = 0;
    for (int i = 0; i < plan->param_count; i++)
        for (int d = 0; d < plan->kernel->params.items[i].rank; d++)
            keep(&mover, &plan->shapes[i].dimensions[d]);
    VEC_EACH(check, &plan->checks) keep(&mover, &check->holds);
    keep(&mover, &plan->workspace_bytes);
    keep(&mover, &plan->entry);
    VEC_EACH(entry, &plan->entries) {
        keep(&mover, &entry->iterations);
        keep(&mover, &entry->zeroed_bytes);
        VEC_EACH(x, &entry->arguments) keep(&mover, x);
        VEC_EACH(map, &entry->maps) {
            keep(&mover, &map->address);
            for (int d = 0; d < map->box.count; d++) keep(&mover, &map->dimensions[d]);
            for (int d = 0; d < map->box.count - 1; d++) keep(&mover, &map->stride_bytes[d]);
        }
    }
}

// ---- Evaluating

uint64_t plan_term_value(const Plan *plan, const Term *term, const uint64_t *values,
                         const PlanArgument *arguments, uint64_t workspace) {
    const int *x = term->operands;
    switch (term->kind) {
    case TERM_CONSTANT: return term->bits;
    case TERM_ARGUMENT:
    case TERM_POINTER: return arguments[term->param].bits;
    case TERM_STRIDE: return (uint64_t)arguments[term->param].strides[term->dimension];
    case TERM_WORKSPACE: return workspace;
    default: return fold_term(plan, term, (uint64_t[]){values[x[0]], values[x[1]], values[x[2]]});
    }
}

uint64_t *plan_evaluate(Arena *arena, const Plan *plan, const PlanArgument *arguments, uint64_t workspace) {
    uint64_t *values = NEW_ARRAY(arena, uint64_t, plan->terms.count);
    for (int i = 0; i < plan->terms.count; i++)
        values[i] = plan_term_value(plan, &plan->terms.items[i], values, arguments, workspace);
    return values;
}

const PlanCheck *plan_failed_check(const Plan *plan, const uint64_t *terms) {
    VEC_EACH(check, &plan->checks) {
        if (!terms[check->holds]) return check;
    }
    return NULL;
}
