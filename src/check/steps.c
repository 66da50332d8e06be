// What each step does to a state, and the faults that it can meet there.
#include "schedule.h"

#define FAULT(state, step, ...) schedule_fault((state)->model->checker, (step)->op, __VA_ARGS__)

static const char *noun(const State *state, const Op *op) {
    return schedule_noun(state->model->checker, op);
}

static const Role *role_of(const State *state, const Step *step) {
    return &state->model->roles.items[step->role];
}

// The role's first warp, in each block.
static Agents leaders(const State *state, const Step *step) {
    return leaders_of(role_of(state, step)->agents);
}

static bool held_for(const Fact *fact, const Step *step, Hold hold) {
    return fact->key.hold == hold && role_of_agent(fact->key.agent) == step->role;
}

// ---- Values

static Binding *binding_of(State *state, const Value *value) {
    VEC_EACH(binding, &state->bindings)
        if (binding->id == value->id) return binding;
    return NULL;
}

// Unbinds the value, and the role's dead values too. A move keeps those, since it may give a loop new uses.
static void unbind(State *state, const Step *step, const Value *value) {
    const Model *model = state->model;
    int kept = 0, here = (int)(step - model->steps.items);
    VEC_EACH(binding, &state->bindings) {
        int last = model->checker->values[binding->id].last_step;
        bool dead = step->kind != STEP_MOVE && last < here && model->steps.items[last].role == step->role;
        if (binding->id != value->id && !dead) state->bindings.items[kept++] = *binding;
    }
    state->bindings.count = kept;
}

static void bind(State *state, const Step *step, const Value *value, int number) {
    unbind(state, step, value);
    VEC_PUSH(state->model->arena, &state->bindings, (Binding){value->id, number});
}

// Rebinds all the values simultaneously, as a yield does.
static void move(State *state, const Step *step, Value *const *from, Value *const *to, int count) {
    Binding old[count + 1];
    for (int i = 0; i < count; i++) {
        const Binding *binding = binding_of(state, from[i]);
        old[i] = binding ? *binding : (Binding){.id = NONE};
    }
    for (int i = 0; i < count; i++) {
        if (old[i].id == NONE)
            unbind(state, step, to[i]);
        else
            bind(state, step, to[i], old[i].number);
    }
}

static bool is_own_product(const State *state, const Step *step, const Binding *binding) {
    const ValueInfo *info = &state->model->checker->values[binding->id];
    return info->track == TRACK_PRODUCT && state->model->steps.items[info->last_step].role == step->role;
}

static bool use(State *state, const Step *step) {
    const Binding *binding = binding_of(state, step->value);
    if (!binding) return true;
    if (binding->number == LANDED)
        return FAULT(state, step,
                     "a product's result is used without passing through the finish that covers it");
    return FAULT(state, step, "a product's result is used while the product may be in flight");
}

// ---- Mbarriers

static Phase *phase_at(State *state, int barrier, int sequence) {
    const Barrier *b = &state->model->barriers.items[barrier];
    return &state->phases[b->first_phase + wrap(sequence, b->op->at.slots)];
}

static int slots_of(const State *state, int barrier) {
    return state->model->barriers.items[barrier].op->at.slots;
}

static FactKey phase_key(const State *state, FactKind kind, int barrier, int sequence, int agent) {
    int slot = wrap(sequence, slots_of(state, barrier));
    return (FactKey){.kind = kind, .object = barrier, .slot = slot, .sequence = sequence, .agent = agent};
}

static bool is_of_phase(const Fact *fact, FactKind kind, int barrier, int sequence) {
    return fact->key.kind == kind && fact->key.object == barrier && fact->key.sequence == sequence;
}

static const Fact *phase_fact(const State *state, FactKind kind, int barrier, int sequence) {
    VEC_EACH(fact, &state->facts)
        if (is_of_phase(fact, kind, barrier, sequence)) return fact;
    return NULL;
}

// Whether all these agents know that the phase before this one has ended.
static bool know_begun(const State *state, Agents agents, int barrier, int sequence) {
    const Fact *fact = phase_fact(state, FACT_COMPLETED, barrier, sequence - slots_of(state, barrier));
    return !fact || !(agents & ~fact->known);
}

static bool complete_phase(State *state, const Step *step, Phase *phase) {
    int barrier = step->barrier, slots = slots_of(state, barrier), sequence = phase->sequence;
    if (phase->arrivals) return true;
    if (phase->bytes < 0)
        return FAULT(state, step, "a phase gets %d more bytes than it expects", -phase->bytes);
    if (phase->bytes) return true;
    const Fact *late = phase_fact(state, FACT_WAITED, barrier, sequence - slots);
    if (late)
        return schedule_fault(
            state->model->checker, late->op,
            "a waiter can fall two phases behind: nothing holds back %s until it has passed",
            noun(state, step->op));
    phase->sequence += slots;
    phase->arrivals = state->model->barriers.items[barrier].op->at.arrivals;
    facts_expire(state, barrier, sequence - slots);
    Fact *fact = fact_add(state, phase_key(state, FACT_COMPLETED, barrier, sequence, 0), 0, step->op);
    fact_publish(state, fact, (Carrier){barrier, false, sequence});
    return true;
}

// The phase that `agents` of this block's cluster signal, or NULL if that depends on timing.
static Phase *signalled_phase(State *state, const Step *step, Agents agents, int sequence, const char *what) {
    Phase *phase = phase_at(state, step->barrier, sequence);
    if (know_begun(state, agents, step->barrier, phase->sequence)) return phase;
    FAULT(state, step, "%s may count towards the wrong phase: nothing shows that the one before has ended",
          what);
    return NULL;
}

static bool publishes(const Step *step, const Fact *fact) {
    if (!fact_is_access(fact)) return !fact_is_content(fact);
    if (step->op->code == OP_COPY) return false; // A copy publishes only facts about phases.
    // One lane commits the products, so that arrival says nothing of what the other lanes have accessed.
    return !(step->op->at.products && held_for(fact, step, HOLD_NOTHING));
}

// Publishes on the phase what its signallers know.
static void publish(State *state, const Step *step, Agents agents, int sequence) {
    bool everywhere = crosses_blocks(step->op);
    VEC_EACH(fact, &state->facts) {
        Agents knowing = fact->known & agents;
        if (!knowing || !publishes(step, fact)) continue;
        if (everywhere || own_block(knowing))
            fact_publish(state, fact, (Carrier){step->barrier, false, sequence});
        if (everywhere || peer_block(knowing))
            fact_publish(state, fact, (Carrier){step->barrier, true, sequence});
    }
}

// A phase cannot complete before an arrival, so it also follows the waits and expects that the arriver knows
// of.
static void settle(State *state, int barrier, int sequence, Agents agents) {
    int kept = 0, before = sequence - slots_of(state, barrier);
    VEC_EACH(fact, &state->facts) {
        bool awaited = is_of_phase(fact, FACT_WAITED, barrier, before) ||
                       is_of_phase(fact, FACT_EXPECTED, barrier, sequence);
        if (!awaited || !(fact->known & agents)) state->facts.items[kept++] = *fact;
    }
    state->facts.count = kept;
}

// Publishes asynchronous work on the phase. Even the thread that started it must wait there to know it is
// over.
static void publish_work(State *state, const Step *step, Hold hold, int sequence) {
    VEC_EACH(fact, &state->facts) {
        if (!held_for(fact, step, hold)) continue;
        bool everywhere = step->op->at.cluster > 1, own = fact->key.agent < PEER;
        if (everywhere || own) fact_publish(state, fact, (Carrier){step->barrier, false, sequence});
        if (everywhere || !own) fact_publish(state, fact, (Carrier){step->barrier, true, sequence});
    }
}

static bool arrive(State *state, const Step *step) {
    const Attributes *at = &step->op->at;
    const Role *role = role_of(state, step);
    Agents agents = at->each_warp ? role->agents : leaders(state, step);
    Agents here = crosses_blocks(step->op) ? agents : own_block(agents);
    Phase *phase = signalled_phase(state, step, here, state->sequences[step->cursor], "an arrival");
    if (!phase) return false;
    int blocks = !peer_block(here) ? 1 : at->pair ? 2 : at->cluster;
    int count = (at->each_warp ? role->op->at.warps : 1) * blocks;
    if (count > phase->arrivals)
        return FAULT(state, step, "%d arrivals reach a phase that waits for only %d", count, phase->arrivals);
    phase->arrivals -= count;
    phase->bytes += count * at->bytes;
    if (state->rounds[step->role] == ROUND_HELD) phase->withheld |= 1 << step->role;
    settle(state, step->barrier, phase->sequence, here);
    const Fact *expected = phase_fact(state, FACT_EXPECTED, step->barrier, phase->sequence);
    if (expected && !phase->arrivals)
        return schedule_fault(state->model->checker, expected->op,
                              "the phase may end before it expects these bytes");
    publish(state, step, agents, phase->sequence);
    if (at->products) publish_work(state, step, HOLD_SIGNAL, phase->sequence);
    if (at->copies && at->each_warp) publish_work(state, step, HOLD_COPY_WAIT, phase->sequence);
    return complete_phase(state, step, phase);
}

static bool expect(State *state, const Step *step) {
    Agents first = first_warp_of(step->role);
    Phase *phase = signalled_phase(state, step, first, state->sequences[step->cursor], "an expect");
    if (!phase) return false;
    if (!phase->arrivals) return FAULT(state, step, "bytes are expected after the phase's last arrival");
    phase->bytes += step->op->at.bytes;
    fact_add(state,
             phase_key(state, FACT_EXPECTED, step->barrier, phase->sequence, first_agent_of(step->role)),
             first, step->op);
    return true;
}

// Each role that touches a buffer owes a fence once it learns that another's asynchronous copy has landed
// there.
static void owe_fences(State *state, const Step *step, Carrier phase) {
    Agents agents = own_block(role_of(state, step)->agents);
    for (int i = 0, count = state->facts.count; i < count; i++) {
        Fact fact = state->facts.items[i];
        bool unfenced = fact.key.for_proxy && fact.key.hold == HOLD_COPY_WAIT && !(fact.known & agents);
        if (!unfenced || !fact_is_carried(&fact, phase) || role_of_agent(fact.key.agent) == step->role ||
            !(state->model->buffers.items[fact.key.object].audience & agents))
            continue;
        fact.key.hold = HOLD_READERS_FENCE;
        fact.key.agent = first_agent_of(step->role);
        fact_add(state, fact.key, 0, fact.op);
    }
}

static bool wait_for_phase(State *state, const Step *step) {
    int barrier = step->barrier, slots = slots_of(state, barrier);
    bool for_last_round = step->op->at.inverted || step->op->code == OP_HEAD_START;
    int sequence = state->sequences[step->cursor] + step->distance - (for_last_round ? slots : 0);
    const Phase *phase = phase_at(state, barrier, sequence);
    Agents agents = role_of(state, step)->agents;
    if (phase->sequence == sequence || phase->withheld) return false;
    if (phase->sequence > sequence + slots)
        return FAULT(state, step,
                     "wrong phase: the mbarrier may be two phases past the one that this waits for");
    if (phase->sequence < sequence || !know_begun(state, own_block(agents), barrier, sequence))
        return FAULT(state, step, "wrong phase: this wait may pass before its phase has even begun");
    owe_fences(state, step, (Carrier){barrier, false, sequence});
    facts_learn(state, (Carrier){barrier, false, sequence}, own_block(agents));
    if (peer_block(agents)) facts_learn(state, (Carrier){barrier, true, sequence}, peer_block(agents));
    if (!state->model->barriers.items[barrier].mirrored) agents = own_block(agents);
    EACH_AGENT(agent, agents)
        fact_add(state, phase_key(state, FACT_WAITED, barrier, sequence, agent), only(agent), step->op);
    facts_retire(state);
    return true;
}

// ---- Shared memory

typedef struct Cell {
    const Buffer *buffer;
    int index, slot, sequence;
} Cell;

static bool find_cell(State *state, const Step *step, Cell *cell) {
    const Buffer *buffer = &state->model->buffers.items[step->buffer];
    int slots = buffer->channel->at.slots;
    const Binding *binding = binding_of(state, step->value);
    int64_t sequence = binding ? binding->number : 0;
    if (!binding && !(constant_int(step->value, &sequence) && sequence >= 0 && sequence < slots))
        return FAULT(state, step, "the slot is neither a cursor's position nor a constant within the ring");
    *cell = (Cell){buffer, step->buffer, wrap((int)sequence, slots), (int)sequence};
    // Ties rely on the n-th get of a scalar seeing the n-th put, so each side counts its own.
    if (step->cursor != NONE)
        cell->sequence = state->sequences[step->cursor]++;
    else if (!binding)
        cell->sequence = NO_SEQUENCE;
    return true;
}

static bool has_sequence(Cell cell) {
    return cell.sequence != NO_SEQUENCE;
}

// Slots are told apart only within one channel.
static bool touches(const State *state, const Fact *fact, Cell cell) {
    if (!fact_is_of_buffer(fact)) return false;
    if (fact->key.object == cell.index) return fact->key.slot == cell.slot;
    return buffers_overlap(&state->model->buffers.items[fact->key.object], cell.buffer);
}

static bool report_race(State *state, const Step *step, Cell cell, const Fact *fact) {
    const char *verb = !step->writes ? "read" : "overwritten", *other = noun(state, fact->op);
    const char *channel = noun(state, cell.buffer->channel);
    switch (fact->key.hold) {
    case HOLD_READERS_FENCE:
    case HOLD_FENCE:
        return FAULT(state, step, "%s is %s by the async proxy with no proxy fence after %s", channel, verb,
                     other);
    case HOLD_NOTHING: break;
    default: return FAULT(state, step, "%s is %s while %s may be in flight", channel, verb, other);
    }
    if (fact->key.for_proxy)
        return FAULT(state, step,
                     "%s is %s by the async proxy, but no barrier follows the proxy fence after %s", channel,
                     verb, other);
    return FAULT(state, step, "%s may be %s before %s has %s", channel, verb, other,
                 fact->key.kind == FACT_WRITE ? "landed" : "read it");
}

static bool keeps_order(const Step *step, Cell cell, const Fact *fact) {
    return step->pattern && fact->key.age == step->pattern && fact->key.object == cell.index &&
           role_of_agent(fact->key.agent) == step->role;
}

static bool check_races(State *state, const Step *step, Cell cell, Agents agents) {
    bool by_proxy = is_async_proxy(step->means);
    const Fact *found = NULL;
    VEC_EACH(fact, &state->facts) {
        if (fact->key.kind != FACT_WRITE && !(fact->key.kind == FACT_READ && step->writes)) continue;
        if (!(agents & ~fact->known) || (fact->key.for_proxy && !by_proxy) || !touches(state, fact, cell))
            continue;
        bool is_anothers_debt =
            fact->key.hold == HOLD_READERS_FENCE && !held_for(fact, step, HOLD_READERS_FENCE);
        if (keeps_order(step, cell, fact) || (is_anothers_debt && !step->writes)) continue;
        if (!found || found->key.for_proxy) found = fact;
    }
    return !found || report_race(state, step, cell, found);
}

static void add_content(State *state, const Step *step, FactKind kind, Cell cell) {
    facts_drop(state, kind, cell.index, cell.slot);
    fact_add(state, (FactKey){kind, cell.index, cell.slot, .sequence = cell.sequence}, 1, step->op);
}

static bool fill(State *state, const Step *step, Cell cell) {
    int kept = 0;
    VEC_EACH(fact, &state->facts) {
        if (fact_is_content(fact) && touches(state, fact, cell)) {
            if (fact->key.object == cell.index) {
                if (fact->key.kind == FACT_CONSUMED && has_sequence(cell) &&
                    fact->key.sequence >= cell.sequence)
                    return FAULT(state, step, "%s is filled only after %s has read the slot",
                                 noun(state, cell.buffer->channel), noun(state, fact->op));
                continue;
            }
            if (fact->key.sequence == NO_SEQUENCE) continue;
            if (fact->key.kind == FACT_FILLED) {
                fact->key.kind = FACT_CLOBBERED;
                fact->op = step->op;
            }
        }
        state->facts.items[kept++] = *fact;
    }
    state->facts.count = kept;
    add_content(state, step, FACT_FILLED, cell);
    return true;
}

static void take_slot(State *state, const Step *step) {
    const Model *model = state->model;
    int sequence = state->sequences[step->cursor];
    bind(state, step, result(step->op, 0), sequence);
    for (int i = step->next_presumed; i; i = model->steps.items[i].next_presumed) {
        const Step *access = &model->steps.items[i];
        const Buffer *buffer = &model->buffers.items[access->buffer];
        Cell cell = {buffer, access->buffer, wrap(sequence, buffer->channel->at.slots), sequence};
        add_content(state, access, FACT_FILLED, cell);
    }
}

static bool consume(State *state, const Step *step, Cell cell) {
    const Op *channel = cell.buffer->channel;
    bool filled = false;
    VEC_EACH(fact, &state->facts) {
        if (!fact_is_content(fact) || fact->key.object != cell.index || fact->key.slot != cell.slot) continue;
        bool timed = has_sequence(cell) && fact->key.sequence != NO_SEQUENCE;
        if (fact->key.kind == FACT_CLOBBERED && (!timed || fact->key.sequence == cell.sequence))
            return FAULT(state, step, "%s is read after %s has overwritten it", noun(state, channel),
                         noun(state, fact->op));
        if (fact->key.kind != FACT_FILLED) continue;
        if (timed && fact->key.sequence > cell.sequence)
            return FAULT(state, step, "%s is read after %s has filled the slot for a later read",
                         noun(state, channel), noun(state, fact->op));
        filled |= fact->known && (!timed || fact->key.sequence == cell.sequence);
    }
    if (!filled && !cell.buffer->optional)
        return FAULT(state, step, "%s is read, but the slot may not hold what was meant for this read",
                     noun(state, channel));
    if (has_sequence(cell) && !step->writes) add_content(state, step, FACT_CONSUMED, cell);
    return true;
}

static bool copy_by_tma(State *state, const Step *step, Cell cell, Agents issuers) {
    Phase *phase = signalled_phase(state, step, issuers, cell.slot, "a copy's bytes");
    if (!phase) return false;
    // The age distinguishes this fact from a write by the first warp's threads on another path.
    FactKey key = {FACT_WRITE, cell.index, cell.slot, .agent = first_agent_of(step->role), .age = 1};
    fact_publish(state, fact_add(state, key, 0, step->op), (Carrier){step->barrier, false, phase->sequence});
    publish(state, step, leaders(state, step), phase->sequence);
    phase->bytes -= (int)type_bytes(access_extra(step->op, 0)->type) * (step->op->at.pair ? 2 : 1);
    return complete_phase(state, step, phase);
}

static Hold hold_of(Means means) {
    switch (means) {
    case BY_ASYNC_COPY: return HOLD_COPY_WAIT;
    case BY_PRODUCT: return HOLD_FINISH;
    case BY_MULTIPLY: return HOLD_SIGNAL;
    default: return HOLD_NOTHING;
    }
}

// Each agent leaves a fact, and a second that waits for a fence if the async proxy may meet the access.
static void record_access(State *state, const Step *step, Cell cell, Agents agents) {
    FactKind kind = step->writes ? FACT_WRITE : FACT_READ;
    Hold hold = hold_of(step->means);
    bool needs_fence =
        !is_async_proxy(step->means) && (step->writes ? cell.buffer->fence_writes : cell.buffer->fence_reads);
    EACH_AGENT(agent, agents) {
        FactKey key = {kind, cell.index, cell.slot, .agent = agent, .hold = hold, .age = step->pattern};
        fact_add(state, key, hold ? 0 : only(agent), step->op);
        key.for_proxy = true;
        key.hold = hold ? hold : HOLD_FENCE;
        if (needs_fence) fact_add(state, key, 0, step->op);
        // An asynchronous copy stores by threads where its data is not aligned, and no reader can fence that.
        key.hold = HOLD_FENCE;
        if (needs_fence && step->means == BY_ASYNC_COPY) fact_add(state, key, 0, step->op);
    }
}

static bool run_access(State *state, const Step *step) {
    Cell cell = {0};
    Agents agents = agents_of_access(state->model, step);
    if (!find_cell(state, step, &cell) || !check_races(state, step, cell, agents)) return false;
    bool adds =
        step->op->code == OP_SCALE || (step->means == BY_MULTIPLY && is_constant(operand(step->op, 3), true));
    if ((!step->writes || adds) && !consume(state, step, cell)) return false;
    if (step->writes && !fill(state, step, cell)) return false;
    if (step->means == BY_TMA) return copy_by_tma(state, step, cell, agents);
    record_access(state, step, cell, agents);
    return true;
}

static bool take_over_slot(State *state, const Step *step) {
    const Model *model = state->model;
    if (!wait_for_phase(state, step)) return false;
    Agents agents = crosses_blocks(step->op) ? leaders(state, step) : own_block(leaders(state, step));
    int sequence = state->sequences[step->cursor] + step->distance;
    for (int i = 0; i < model->buffers.count; i++) {
        const Buffer *buffer = &model->buffers.items[i];
        Cell cell = {buffer, i, wrap(sequence, buffer->channel->at.slots), sequence};
        if (buffer->channel == step->value->op && !check_races(state, step, cell, agents)) return false;
    }
    return true;
}

// ---- Work in flight

static int older(const State *state, int age) {
    return (int)min_of(age + 1, state->model->oldest_age + 1);
}

static void age_work(State *state, const Step *step, Hold hold) {
    VEC_EACH(fact, &state->facts)
        if (held_for(fact, step, hold)) fact->key.age = older(state, fact->key.age);
}

static void land_work(State *state, const Step *step, Hold hold, int least_age) {
    VEC_EACH(fact, &state->facts) {
        if (!held_for(fact, step, hold) || fact->key.age < least_age) continue;
        fact->key.age = 0;
        fact->key.hold = fact->key.for_proxy && hold != HOLD_FENCE ? HOLD_FENCE : HOLD_NOTHING;
        if (!fact->key.hold) fact->known = only(fact->key.agent);
    }
}

static void fence_proxies(State *state, const Step *step) {
    int kept = 0;
    VEC_EACH(fact, &state->facts)
        if (!held_for(fact, step, HOLD_READERS_FENCE)) state->facts.items[kept++] = *fact;
    state->facts.count = kept;
    land_work(state, step, HOLD_FENCE, 0);
}

// Runs before the product's accesses, so that those are the youngest.
static void issue(State *state, const Step *step) {
    age_work(state, step, HOLD_FINISH);
    VEC_EACH(binding, &state->bindings)
        if (is_own_product(state, step, binding) && binding->number != LANDED)
            binding->number = older(state, binding->number);
    bind(state, step, result(step->op, 0), 0);
}

static void finish(State *state, const Step *step) {
    const Op *op = step->op;
    land_work(state, step, HOLD_FINISH, op->at.pending);
    VEC_EACH(binding, &state->bindings)
        if (is_own_product(state, step, binding) && binding->number >= op->at.pending)
            binding->number = LANDED;
    move(state, step, op->operands.items, op->results.items, op->results.count);
    for (int i = 0; i < op->results.count; i++) {
        const Binding *binding = binding_of(state, result(op, i));
        if (binding && binding->number == LANDED) unbind(state, step, result(op, i));
    }
}

// ---- Within a role

static bool synchronize(State *state, const Step *step) {
    if (state->rounds[step->role] == ROUND_HELD)
        return FAULT(state, step,
                     "deadlock: a replica waits at a barrier for others that wait for its ping-pong turn");
    Agents agents = role_of(state, step)->agents;
    facts_share(state, own_block(agents));
    if (peer_block(agents)) facts_share(state, peer_block(agents));
    facts_retire(state);
    return true;
}

static bool take_or_pass_turn(State *state, const Step *step) {
    static const char *const standing[] = {"no round has started", "no turn is held", "a turn is held"};
    bool takes = step->op->code == OP_TAKE_TURN, edge = step->op->at.edge;
    int *round = &state->rounds[step->role];
    if (*round != (takes ? ROUND_OPEN : edge ? ROUND_CLOSED : ROUND_HELD))
        return FAULT(state, step, "ping-pong is unbalanced: here %s", standing[*round]);
    *round = !takes ? ROUND_OPEN : edge ? ROUND_CLOSED : ROUND_HELD;
    for (int i = 0; i < state->model->phase_count; i++) state->phases[i].withheld &= ~(1 << step->role);
    if (!edge) return true;
    FactKey key = {.kind = FACT_ROUND_ENDED, .object = step->role};
    if (takes) {
        fact_add(state, key, first_warp_of(step->role), step->op);
        return true;
    }
    // A warp must not arrive twice at a named barrier before it resets (PTX 9.7.13.1).
    facts_retire(state);
    if (!phase_fact(state, FACT_ROUND_ENDED, step->role, 0)) return true;
    return FAULT(state, step, "a ping-pong round may start before the first replica has ended the last one");
}

static void restart_cursor(State *state, const Step *step) {
    const Model *model = state->model;
    int ring = model->cursors.items[step->cursor].ring, kept = 0;
    state->sequences[step->cursor] = 0;
    VEC_EACH(fact, &state->facts)
        if (!fact_is_content(fact) || model->buffers.items[fact->key.object].ring != ring)
            state->facts.items[kept++] = *fact;
    state->facts.count = kept;
}

static bool run_op(State *state, const Step *step) {
    switch (step->op->code) {
    case OP_MBARRIER_WAIT: return wait_for_phase(state, step);
    case OP_HEAD_START: return take_over_slot(state, step);
    case OP_ARRIVE: return arrive(state, step);
    case OP_EXPECT: return expect(state, step);
    case OP_SYNC: return synchronize(state, step);
    case OP_SWAP: return !step->op->at.edge || synchronize(state, step);
    case OP_STAGGER: break;
    case OP_TAKE_TURN:
    case OP_PASS_TURN: return take_or_pass_turn(state, step);
    case OP_CURSOR: restart_cursor(state, step); break;
    case OP_POSITION: take_slot(state, step); break;
    case OP_ADVANCE: state->sequences[step->cursor]++; break;
    case OP_ISSUE: issue(state, step); break;
    case OP_FINISH: finish(state, step); break;
    case OP_COPY_GROUP: age_work(state, step, HOLD_COPY_WAIT); break;
    case OP_COPY_WAIT: land_work(state, step, HOLD_COPY_WAIT, step->op->at.pending + 1); break;
    case OP_PROXY_FENCE: fence_proxies(state, step); break;
    default:
        return FAULT(state, step, "the checker does not know what '%s' does here",
                     op_table[step->op->code].text);
    }
    return true;
}

bool step_run(State *state, const Step *step) {
    switch (step->kind) {
    case STEP_MOVE: move(state, step, step->from, step->to, step->move_count); return true;
    case STEP_USE: return use(state, step);
    case STEP_ACCESS: return run_access(state, step);
    default: return run_op(state, step);
    }
}

bool steps_check_end(State *state) {
    const Model *model = state->model;
    VEC_EACH(fact, &state->facts)
        if (fact_is_access(fact) && !fact->key.for_proxy && !fact->known)
            return schedule_fault(model->checker, fact->op, "this may still be in flight when its role ends");
    VEC_EACH(barrier, &model->barriers)
        for (int slot = 0; slot < barrier->op->at.slots; slot++)
            if (state->phases[barrier->first_phase + slot].bytes)
                return schedule_fault(model->checker, barrier->op,
                                      "the grid ends with a phase's bytes unbalanced");
    VEC_EACH(fact, &state->facts)
        if (fact->key.kind == FACT_COMPLETED && model->barriers.items[fact->key.object].signalled_late &&
            !own_block(fact->known))
            return schedule_fault(
                model->checker, fact->op,
                "nothing waits for this phase, so products may signal it after the grid has ended");
    for (int role = 0; role < model->roles.count; role++)
        if (state->rounds[role] != ROUND_CLOSED)
            return schedule_fault(model->checker, model->roles.items[role].op,
                                  "ping-pong is unbalanced: the role ends within a round");
    return true;
}
