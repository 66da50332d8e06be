// Remembers the values of a plan's terms. A plan that picks among tilings has hundreds, which would take
// longer than the launch. But a program launches the same few sizes again and again, and a new address
// changes only the terms that test its alignment.
#include "kernel.h"

#include <stdlib.h>
#include <string.h>

void term_cache_prepare(Arena *arena, TermCache *cache, const Plan *plan) {
    pthread_mutex_init(&cache->lock, NULL);
    bool *moves = NEW_ARRAY(arena, bool, plan->terms.count);
    for (int i = 0; i < plan->terms.count; i++) {
        const Term *term = &plan->terms.items[i];
        bool is_size = term->kind == TERM_STRIDE || plan_size_at(plan, i);
        moves[i] = !is_size && term->kind != TERM_CONSTANT && term->kind != TERM_OP;
        for (int j = 0; j < term->operand_count; j++) moves[i] |= moves[term->operands[j]];
        if (is_size) VEC_PUSH(arena, &cache->fixed_inputs, i);
        if (moves[i]) VEC_PUSH(arena, &cache->moving, i);
    }
}

static void update(const TermCache *cache, const Plan *plan, const PlanArgument *arguments,
                   uint64_t workspace, uint64_t *values) {
    bool changed[plan->terms.count];
    memset(changed, 0, sizeof changed);
    VEC_EACH(i, &cache->moving) {
        const Term *term = &plan->terms.items[*i];
        const int *x = term->operands;
        if (term->kind == TERM_OP && !(changed[x[0]] | changed[x[1]] | changed[x[2]])) continue;
        uint64_t value = plan_term_value(plan, term, values, arguments, workspace);
        changed[*i] = value != values[*i];
        values[*i] = value;
    }
}

void term_cache_evaluate(TermCache *cache, const Plan *plan, const PlanArgument *arguments,
                         uint64_t workspace, uint64_t *terms) {
    size_t bytes = sizeof *terms * (size_t)plan->terms.count;
    uint64_t hash = 0;
    VEC_EACH(i, &cache->fixed_inputs) {
        terms[*i] = plan_term_value(plan, &plan->terms.items[*i], NULL, arguments, workspace);
        hash = (hash ^ hash >> 32 ^ terms[*i]) * 0x9e3779b97f4a7c15;
    }
    uint64_t **slot = &cache->slots[hash >> (64 - floor_log2(TERM_CACHE_SLOTS))];
    pthread_mutex_lock(&cache->lock);
    bool hit = *slot;
    VEC_EACH(i, &cache->fixed_inputs) hit = hit && (*slot)[*i] == terms[*i];
    if (hit) {
        update(cache, plan, arguments, workspace, *slot);
        memcpy(terms, *slot, bytes);
    } else {
        memset(terms, 0, bytes);
        for (int i = 0; i < plan->terms.count; i++)
            terms[i] = plan_term_value(plan, &plan->terms.items[i], terms, arguments, workspace);
        if (*slot || (*slot = malloc(bytes))) memcpy(*slot, terms, bytes);
    }
    pthread_mutex_unlock(&cache->lock);
}

void term_cache_free(TermCache *cache) {
    for (int i = 0; i < TERM_CACHE_SLOTS; i++) free(cache->slots[i]);
}
