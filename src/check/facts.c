// The facts of a state: how knowledge of them spreads, when they may be forgotten, and how two states join.
#include "schedule.h"

#include <stdlib.h>
#include <string.h>

// ---- Sets of carriers

static int carrier_count(const Carriers *set) {
    return set ? set->count : 0;
}

static int compare_carriers(const void *a, const void *b) {
    return memcmp(a, b, sizeof(Carrier));
}

static bool carries(const Carriers *set, Carrier carrier) {
    for (int i = 0; i < carrier_count(set); i++)
        if (!compare_carriers(&set->items[i], &carrier)) return true;
    return false;
}

static const Carriers *intern(Model *model, Carrier *items, int count) {
    if (!count) return NULL;
    size_t bytes = (size_t)count * sizeof(Carrier);
    qsort(items, count, sizeof(Carrier), compare_carriers);
    Carriers *set = map_get(&model->carrier_sets, items, bytes);
    if (!set) {
        set = arena_alloc(model->arena, sizeof(Carriers) + bytes);
        set->count = count;
        memcpy(set->items, items, bytes);
        map_put(model->arena, &model->carrier_sets, items, bytes, set);
    }
    return set;
}

// Whether some agent that may wait for the phase does not know the fact yet.
static bool is_news(const Model *model, const Fact *fact, Carrier carrier) {
    Agents waiters = model->barriers.items[carrier.barrier].waiters;
    return (carrier.peer ? peer_block(waiters) : own_block(waiters)) & ~fact->known;
}

static const Carrier no_phase = {.barrier = NONE};

// Drops the carriers that tell no waiter anything new, and the phase `expired` in either block.
static void prune_carriers(Model *model, Fact *fact, Carrier expired) {
    int count = carrier_count(fact->carriers), kept = 0;
    Carrier items[count + 1];
    for (int i = 0; i < count; i++) {
        Carrier carrier = fact->carriers->items[i];
        if (carrier.barrier == expired.barrier && carrier.sequence == expired.sequence) continue;
        if (is_news(model, fact, carrier)) items[kept++] = carrier;
    }
    if (kept < count) fact->carriers = intern(model, items, kept);
}

// ---- Spreading knowledge

static int compare_facts(const void *a, const void *b) {
    return memcmp(&((const Fact *)a)->key, &((const Fact *)b)->key, sizeof(FactKey));
}

Fact *fact_add(State *state, FactKey key, Agents known, const Op *op) {
    Fact fresh = {.key = key, .known = known, .op = op};
    VEC_EACH(fact, &state->facts) {
        if (fact->key.object != key.object || compare_facts(fact, &fresh)) continue;
        *fact = fresh;
        return fact;
    }
    VEC_PUSH(state->model->arena, &state->facts, fresh);
    return &state->facts.items[state->facts.count - 1];
}

void facts_drop(State *state, FactKind kind, int object, int slot) {
    int kept = 0;
    VEC_EACH(fact, &state->facts)
        if (fact->key.kind != kind || fact->key.object != object || fact->key.slot != slot)
            state->facts.items[kept++] = *fact;
    state->facts.count = kept;
}

void fact_publish(State *state, Fact *fact, Carrier carrier) {
    if (!is_news(state->model, fact, carrier) || carries(fact->carriers, carrier)) return;
    int count = carrier_count(fact->carriers);
    Carrier items[count + 1];
    for (int i = 0; i < count; i++) items[i] = fact->carriers->items[i];
    items[count] = carrier;
    fact->carriers = intern(state->model, items, count + 1);
}

bool fact_is_carried(const Fact *fact, Carrier carrier) {
    return carries(fact->carriers, carrier);
}

void facts_learn(State *state, Carrier carrier, Agents agents) {
    VEC_EACH(fact, &state->facts) {
        if (!carries(fact->carriers, carrier)) continue;
        fact->known |= agents;
        prune_carriers(state->model, fact, no_phase);
    }
}

void facts_share(State *state, Agents agents) {
    VEC_EACH(fact, &state->facts)
        if (!fact_is_content(fact) && (fact->known & agents)) fact->known |= agents;
}

void facts_expire(State *state, int barrier, int sequence) {
    VEC_EACH(fact, &state->facts)
        if (fact->carriers)
            prune_carriers(state->model, fact, (Carrier){.barrier = barrier, .sequence = sequence});
}

// ---- Forgetting

// The ring that the fact's sequence number belongs to, or NONE.
static int ring_of(const Model *model, const Fact *fact) {
    if (fact->key.kind == FACT_ROUND_ENDED) return NONE;
    if (fact_is_of_buffer(fact)) return model->buffers.items[fact->key.object].ring;
    return model->barriers.items[fact->key.object].ring;
}

static bool matters(const State *state, const Fact *fact) {
    const Model *model = state->model;
    switch (fact->key.kind) {
    case FACT_WRITE:
    case FACT_READ: return model->buffers.items[fact->key.object].audience & ~fact->known;
    case FACT_COMPLETED: {
        const Barrier *barrier = &model->barriers.items[fact->key.object];
        int open = state->phases[barrier->first_phase + fact->key.slot].sequence;
        return (barrier->users & ~fact->known) && fact->key.sequence >= open - 2 * barrier->op->at.slots;
    }
    case FACT_ROUND_ENDED: return own_block(model->roles.items[fact->key.object].agents) & ~fact->known;
    case FACT_WAITED:
    case FACT_EXPECTED: return true;
    default: { // No cursor lags by more than a few laps, so older sequence numbers cannot be met again.
        const Ring *ring = &model->rings.items[ring_of(model, fact)];
        return ring->reference == NONE ||
               fact->key.sequence >= state->sequences[ring->reference] - 2 * ring->slots - 2;
    }
    }
}

void facts_retire(State *state) {
    int kept = 0;
    VEC_EACH(fact, &state->facts)
        if (matters(state, fact)) state->facts.items[kept++] = *fact;
    state->facts.count = kept;
}

// ---- Storing and joining

static const Carriers *shifted(Model *model, const Carriers *set, const int *shifts) {
    int count = carrier_count(set);
    Carrier items[count + 1];
    bool moved = false;
    for (int i = 0; i < count; i++) {
        int shift = shifts[model->barriers.items[set->items[i].barrier].ring];
        items[i] = set->items[i];
        items[i].sequence -= shift;
        moved |= shift != 0;
    }
    return moved ? intern(model, items, count) : set;
}

// Merges two facts with one key from different paths. A phase remains a carrier if, on the other path, its
// waiters already know the fact.
static Fact meet(Model *model, const Fact *a, const Fact *b) {
    Fact both = *a;
    both.known &= b->known;
    if (a->carriers == b->carriers) return both;
    Carrier items[carrier_count(a->carriers) + carrier_count(b->carriers)];
    int count = 0;
    for (int i = 0; i < carrier_count(a->carriers); i++) {
        Carrier carrier = a->carriers->items[i];
        if (carries(b->carriers, carrier) || !is_news(model, b, carrier)) items[count++] = carrier;
    }
    for (int i = 0; i < carrier_count(b->carriers); i++) {
        Carrier carrier = b->carriers->items[i];
        if (!carries(a->carriers, carrier) && !is_news(model, a, carrier)) items[count++] = carrier;
    }
    both.carriers = intern(model, items, count);
    return both;
}

void facts_shift(State *state, const int *shifts) {
    Model *model = state->model;
    FactList *facts = &state->facts;
    if (!facts->count) return;
    VEC_EACH(fact, facts) {
        fact->carriers = shifted(model, fact->carriers, shifts);
        prune_carriers(model, fact, no_phase);
        int ring = ring_of(model, fact);
        if (ring == NONE) continue;
        fact->key.slot = wrap(fact->key.slot - shifts[ring], model->rings.items[ring].slots);
        if (!fact_is_access(fact) && fact->key.sequence != NO_SEQUENCE) fact->key.sequence -= shifts[ring];
    }
    qsort(facts->items, facts->count, sizeof(Fact), compare_facts);
    int kept = 1; // Facts that aged or landed may have come to share a key.
    for (int i = 1; i < facts->count; i++) {
        Fact *last = &facts->items[kept - 1];
        if (compare_facts(last, &facts->items[i]))
            facts->items[kept++] = facts->items[i];
        else
            *last = meet(model, last, &facts->items[i]);
    }
    facts->count = kept;
}

// Weakens a fact that the other path lacks. Returns whether that changed it.
static bool hold_on_one_path(Fact *fact) {
    if (!fact_is_content(fact) || !fact->known) return false;
    fact->known = 0;
    return true;
}

bool facts_join(Model *model, FactList *into, const FactList *other) {
    int count = into->count, i = 0;
    bool changed = false;
    VEC_EACH(fact, other) {
        for (; i < count && compare_facts(&into->items[i], fact) < 0; i++)
            changed |= hold_on_one_path(&into->items[i]);
        if (i == count || compare_facts(&into->items[i], fact)) {
            VEC_PUSH(model->arena, into, *fact);
            hold_on_one_path(&into->items[into->count - 1]);
            continue;
        }
        Fact *old = &into->items[i++], both = meet(model, old, fact);
        changed |= both.known != old->known || both.carriers != old->carriers;
        *old = both;
    }
    for (; i < count; i++) changed |= hold_on_one_path(&into->items[i]);
    if (into->count == count) return changed;
    qsort(into->items, into->count, sizeof(Fact), compare_facts);
    return true;
}
