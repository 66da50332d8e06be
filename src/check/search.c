// Explores a grid's states to a fixed point. States are stored only where no role can move without a branch.
#include "schedule.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_LEAD = 8,         // tied branches that a role may pass while another waits
    STATES_PER_STEP = 64, // more than this means that branches which belong together are not tied
};

typedef struct Stored {
    const int *key; // the state's words, its number of bindings, its bindings and its decisions
    int key_count;
    FactList facts;
    int64_t progress;
    bool queued;
} Stored;

typedef struct Search {
    Model *model;
    State state; // the one being worked on
    Map stored;
    VEC(Stored *) queue;
    VEC(int) key;
    int *shifts; // of each ring
} Search;

static const Step *next_step_of(const State *state, int role) {
    return &state->model->steps.items[state->next_step[role]];
}

static void start_state(State *state, Model *model) {
    int roles = model->roles.count, plain = 2 * roles + model->cursors.count;
    *state = (State){.model = model,
                     .word_count = plain + model->phase_count * (int)(sizeof(Phase) / sizeof(int))};
    state->words = NEW_ARRAY(model->arena, int, state->word_count);
    state->next_step = state->words;
    state->rounds = state->words + roles;
    state->sequences = state->words + 2 * roles;
    state->phases = (Phase *)(state->words + plain);
    for (int role = 0; role < roles; role++) state->next_step[role] = model->roles.items[role].first_step;
    VEC_EACH(barrier, &model->barriers)
        for (int slot = 0; slot < barrier->op->at.slots; slot++)
            state->phases[barrier->first_phase + slot] =
                (Phase){.sequence = slot, .arrivals = barrier->op->at.arrivals};
}

// ---- Running

static bool take_decision(State *state, int step, bool *taken) {
    VEC_EACH(decision, &state->decisions) {
        if (decision->id != step) continue;
        *taken = decision->number;
        Binding *end = state->decisions.items + --state->decisions.count;
        memmove(decision, decision + 1, (size_t)(end - decision) * sizeof(Binding));
        return true;
    }
    return false;
}

// Runs a role until it must wait, ends, or meets an undecided branch. Returns whether it moved.
static bool run_role(State *state, int role) {
    int *next = &state->next_step[role];
    for (bool moved = false;; moved = true) {
        const Step *step = next_step_of(state, role);
        bool taken = false;
        if (step->kind == STEP_END) return moved;
        if (step->kind == STEP_BRANCH) {
            if (!take_decision(state, *next, &taken)) return moved;
        } else if (step->kind != STEP_JUMP) {
            if (!step_run(state, step)) return moved;
            taken = true;
        }
        *next = taken ? *next + 1 : step->target;
    }
}

static bool run_roles(State *state) {
    const Model *model = state->model;
    for (bool moved = true; moved;) {
        moved = false;
        for (int role = 0; role < model->roles.count; role++) {
            moved |= run_role(state, role);
            if (model->checker->fault) return false;
        }
    }
    return true;
}

// How far deciding this branch would put its role ahead of those that it is tied to.
static int lead_of(const State *state, int branch) {
    const Step *steps = state->model->steps.items;
    int lead = 0;
    for (int tied = steps[branch].next_tied; tied != branch; tied = steps[tied].next_tied) {
        int behind = state->next_step[steps[tied].role] != tied;
        VEC_EACH(decision, &state->decisions) behind += steps[decision->id].role == steps[tied].role;
        lead = (int)max_of(lead, behind);
    }
    return lead;
}

// The branch to decide next, or NONE. Keeping the roles together keeps the states few.
static int choose_branch(const State *state) {
    int best = NONE, least = MAX_LEAD + 1;
    for (int role = 0; role < state->model->roles.count; role++) {
        if (next_step_of(state, role)->kind != STEP_BRANCH) continue;
        int lead = lead_of(state, state->next_step[role]);
        if (lead >= least) continue;
        best = state->next_step[role];
        least = lead;
    }
    return best;
}

static void decide(State *state, int branch, bool taken) {
    const Step *steps = state->model->steps.items;
    int tied = branch;
    do {
        VEC_PUSH(state->model->arena, &state->decisions, (Binding){tied, taken != steps[tied].flipped});
        tied = steps[tied].next_tied;
    } while (tied != branch);
}

// Checks a state that has no branch to decide: every role must have ended, or else it is a deadlock.
static bool check_stop(State *state) {
    const Model *model = state->model;
    const Step *stuck = NULL;
    Text others = {.arena = model->arena};
    for (int role = 0; role < model->roles.count; role++) {
        const Step *step = next_step_of(state, role);
        if (step->kind == STEP_END || step->kind == STEP_BRANCH) continue;
        if (stuck)
            text_printf(&others, ", and so does %s at %s",
                        schedule_noun(model->checker, model->roles.items[role].op),
                        schedule_noun(model->checker, step->op));
        else
            stuck = step;
    }
    if (stuck)
        return schedule_fault(model->checker, stuck->op, "deadlock: %s may wait here for ever%s",
                              schedule_noun(model->checker, model->roles.items[stuck->role].op),
                              text_string(&others));
    for (int role = 0; role < model->roles.count; role++)
        if (next_step_of(state, role)->kind != STEP_END)
            return schedule_fault(model->checker, next_step_of(state, role)->op,
                                  "the roles take their branches in different orders");
    return steps_check_end(state);
}

// ---- Storing

// Cursors that keep step stay within a few laps of each other. Without a bound, the states would never end.
static bool check_drift(const Model *model, const Op *op, int ring, int sequence) {
    if (abs(sequence) <= 4 * model->rings.items[ring].slots + 4) return true;
    return schedule_fault(model->checker, op, "this drifts ever further from the other cursors of its ring");
}

static bool shift_phases(State *state, const Barrier *barrier, int shift) {
    int slots = barrier->op->at.slots;
    Phase *phases = &state->phases[barrier->first_phase], old[slots];
    memcpy(old, phases, sizeof old);
    for (int slot = 0; slot < slots; slot++) {
        phases[slot] = old[wrap(slot + shift, slots)];
        phases[slot].sequence -= shift;
        if (!check_drift(state->model, barrier->op, barrier->ring, phases[slot].sequence)) return false;
    }
    return true;
}

static int compare_bindings(const void *a, const void *b) {
    return ((const Binding *)a)->id - ((const Binding *)b)->id;
}

static bool shift_bindings(State *state, const int *shifts) {
    Model *model = state->model;
    int kept = 0;
    VEC_EACH(binding, &state->bindings) {
        const ValueInfo *info = &model->checker->values[binding->id];
        const Step *last = &model->steps.items[info->last_step];
        int here = state->next_step[last->role];
        if (here < info->first_step || here > info->last_step) continue;
        if (info->track == TRACK_SLOT) {
            binding->number -= shifts[info->ring - 1];
            if (!check_drift(model, last->op, info->ring - 1, binding->number)) return false;
        }
        state->bindings.items[kept++] = *binding;
    }
    state->bindings.count = kept;
    if (kept) qsort(state->bindings.items, kept, sizeof(Binding), compare_bindings);
    return true;
}

// Rotates each ring back until its first cursor is at the start, or for a pinned ring, by whole double laps.
static bool normalize(Search *search) {
    State *state = &search->state;
    const Model *model = search->model;
    facts_retire(state);
    for (int i = 0; i < model->rings.count; i++) {
        const Ring *ring = &model->rings.items[i];
        int sequence = ring->reference == NONE ? 0 : state->sequences[ring->reference];
        search->shifts[i] = ring->pinned ? sequence - wrap(sequence, 2 * ring->slots) : sequence;
    }
    for (int i = 0; i < model->cursors.count; i++) {
        const Cursor *cursor = &model->cursors.items[i];
        state->sequences[i] -= search->shifts[cursor->ring];
        if (!check_drift(model, cursor->op, cursor->ring, state->sequences[i])) return false;
    }
    VEC_EACH(barrier, &model->barriers)
        if (!shift_phases(state, barrier, search->shifts[barrier->ring])) return false;
    facts_shift(state, search->shifts);
    return shift_bindings(state, search->shifts);
}

static void append_bindings(Search *search, const Bindings *bindings) {
    VEC_EACH(binding, bindings) {
        VEC_PUSH(search->model->arena, &search->key, binding->id);
        VEC_PUSH(search->model->arena, &search->key, binding->number);
    }
}

static void copy_facts(Arena *arena, FactList *into, const FactList *from) {
    into->count = 0;
    VEC_EACH(fact, from) VEC_PUSH(arena, into, *fact);
}

static void store(Search *search) {
    const State *state = &search->state;
    Arena *arena = search->model->arena;
    search->key.count = 0;
    for (int i = 0; i < state->word_count; i++) VEC_PUSH(arena, &search->key, state->words[i]);
    VEC_PUSH(arena, &search->key, state->bindings.count);
    append_bindings(search, &state->bindings);
    append_bindings(search, &state->decisions);
    size_t bytes = (size_t)search->key.count * sizeof(int);
    Stored *stored = map_get(&search->stored, search->key.items, bytes);
    if (!stored) {
        stored = NEW(arena, Stored);
        stored->key = arena_copy(arena, search->key.items, bytes);
        stored->key_count = search->key.count;
        for (int role = 0; role < search->model->roles.count; role++)
            stored->progress += state->next_step[role];
        copy_facts(arena, &stored->facts, &state->facts);
        map_put(arena, &search->stored, stored->key, bytes, stored);
    } else if (!facts_join(search->model, &stored->facts, &state->facts) || stored->queued) {
        return;
    }
    stored->queued = true;
    VEC_PUSH(arena, &search->queue, stored);
}

static void load(Search *search, const Stored *stored) {
    State *state = &search->state;
    Arena *arena = search->model->arena;
    memcpy(state->words, stored->key, (size_t)state->word_count * sizeof(int));
    int bound = stored->key[state->word_count];
    state->bindings.count = state->decisions.count = 0;
    for (int i = state->word_count + 1; i < stored->key_count; i += 2) {
        Bindings *list = state->bindings.count < bound ? &state->bindings : &state->decisions;
        VEC_PUSH(arena, list, (Binding){stored->key[i], stored->key[i + 1]});
    }
    copy_facts(arena, &state->facts, &stored->facts);
}

// The state that is least far along, so that paths join and loops settle before what follows them is run.
static Stored *dequeue(Search *search) {
    Stored **least = search->queue.items;
    VEC_EACH(stored, &search->queue)
        if ((*stored)->progress < (*least)->progress) least = stored;
    Stored *found = *least;
    *least = search->queue.items[--search->queue.count];
    found->queued = false;
    return found;
}

static bool run_and_store(Search *search) {
    if (!run_roles(&search->state)) return false;
    if (choose_branch(&search->state) == NONE) return check_stop(&search->state);
    if (!normalize(search)) return false;
    store(search);
    return true;
}

bool model_search(Model *model) {
    Search search = {.model = model, .shifts = NEW_ARRAY(model->arena, int, model->rings.count)};
    start_state(&search.state, model);
    if (!run_and_store(&search)) return false;
    while (search.queue.count) {
        if (search.stored.count > (size_t)model->steps.count * STATES_PER_STEP)
            return schedule_fault(model->checker, model->grid,
                                  "the roles can be in too many states to check");
        const Stored *stored = dequeue(&search);
        for (int taken = 0; taken < 2; taken++) {
            load(&search, stored);
            decide(&search.state, choose_branch(&search.state), taken);
            if (!run_and_store(&search)) return false;
        }
    }
    return true;
}
