// Turns the roles of a grid into flat lists of steps, leaving out all that cannot bear on synchronization,
// and finds the rings, and who uses each mbarrier and buffer.
#include "schedule.h"

// ---- Rings

static const Value *ring_root(const Model *model, const Value *value) {
    while (info_of(model, value)->partner) {
        ValueInfo *info = info_of(model, value);
        if (info_of(model, info->partner)->partner) info->partner = info_of(model, info->partner)->partner;
        value = info->partner;
    }
    return value;
}

static void same_ring(Model *model, const Value *a, const Value *b) {
    a = ring_root(model, a);
    b = ring_root(model, b);
    if (a != b) info_of(model, a)->partner = b;
}

// The ring of a declaration, whose slots must agree with those of the others in it.
static int join_ring(Model *model, const Op *op) {
    ValueInfo *root = info_of(model, ring_root(model, result(op, 0)));
    if (!root->ring) {
        VEC_PUSH(model->arena, &model->rings, (Ring){.slots = op->at.slots, .reference = NONE});
        root->ring = model->rings.count;
    }
    int slots = model->rings.items[root->ring - 1].slots;
    if (op->at.slots != slots)
        schedule_fault(model->checker, op, "this has %d slots, but is used with a ring of %d", op->at.slots,
                       slots);
    if (slots < 1 || slots > MAX_SLOTS)
        schedule_fault(model->checker, op, "a ring has 1 to %d slots", MAX_SLOTS);
    return root->ring - 1;
}

// ---- Declarations

// The index of a declaration among those of its kind, or NONE after a fault.
static int declared(Model *model, const Op *user, const Value *value, Opcode code) {
    const Op *op = defined_by(value, code);
    const Op *scope = code == OP_CURSOR ? enclosing(user, OP_ROLE) : model->grid;
    if (!op || !defined_inside(value, scope) ||
        (code == OP_BUFFER && !defined_by(operand(op, 0), OP_CHANNEL))) {
        schedule_fault(model->checker, user, "this needs a '%s' that is declared in its %s",
                       op_table[code].text, op_table[scope->code].text);
        return NONE;
    }
    ValueInfo *info = info_of(model, value);
    if (info->object) return info->object - 1;
    if (code == OP_CURSOR) {
        VEC_PUSH(model->arena, &model->cursors, (Cursor){.op = op});
        info->object = model->cursors.count;
    } else if (code == OP_MBARRIERS) {
        VEC_PUSH(model->arena, &model->barriers, (Barrier){.op = op});
        info->object = model->barriers.count;
    } else {
        const Op *channel = operand(op, 0)->op;
        Buffer buffer = {op, channel, .start = channel->at.offset + op->at.offset};
        buffer.bytes = (int)max_of(op->at.bytes, type_bytes(value->type));
        VEC_PUSH(model->arena, &model->buffers, buffer);
        info->object = model->buffers.count;
    }
    return info->object - 1;
}

int64_t buffer_end(const Buffer *buffer) {
    return buffer->start + (int64_t)(buffer->channel->at.slots - 1) * buffer->channel->at.bytes +
           buffer->bytes;
}

bool buffers_overlap(const Buffer *a, const Buffer *b) {
    if (a->channel->at.tensor_memory != b->channel->at.tensor_memory) return false;
    if (a->channel == b->channel) return a->start < b->start + b->bytes && b->start < a->start + a->bytes;
    return a->start < buffer_end(b) && b->start < buffer_end(a);
}

// ---- Which values and ops matter

static bool is_asynchronous_issue(const Op *op) {
    return op->code == OP_ISSUE && op->at.asynchronous;
}

// A cursor that is declared in a loop starts again on each trip.
static bool restarts(const Op *op) {
    return op->code == OP_CURSOR && enclosing(op, OP_FOR) != enclosing(enclosing(op, OP_ROLE), OP_FOR);
}

static bool flow(Model *model, const Value *from, const Value *to) {
    Track track = info_of(model, from)->track;
    if (track == TRACK_SLOT) same_ring(model, from, to);
    if (!track || info_of(model, to)->track) return false;
    info_of(model, to)->track = track;
    return true;
}

// Follows slots and products in flight through the op's results. Returns whether it found a new one.
static bool track_results(Model *model, const Op *op) {
    bool changed = false;
    if (op->code == OP_POSITION || is_asynchronous_issue(op))
        info_of(model, result(op, 0))->track = op->code == OP_POSITION ? TRACK_SLOT : TRACK_PRODUCT;
    for (int i = 0; i < op->results.count; i++) {
        if (op->code == OP_FINISH && op->at.pending) changed |= flow(model, operand(op, i), result(op, i));
        for (int arm = 0; op->code == OP_IF && arm < 2; arm++)
            changed |= flow(model, operand(op->regions[arm]->last, i), result(op, i));
        if (op->code != OP_FOR) continue;
        changed |= flow(model, *loop_initial(op, i), loop_argument(op, i));
        changed |= flow(model, *loop_next(op, i), loop_argument(op, i));
        changed |= flow(model, loop_argument(op, i), result(op, i));
    }
    return changed;
}

static bool track_region(Model *model, const Region *region) {
    bool changed = false;
    EACH_OP(op, region) {
        changed |= track_results(model, op);
        if (!op->regions[0]) continue;
        for (int i = 0; i < 2 && op->regions[i]; i++) changed |= track_region(model, op->regions[i]);
        changed |= track_results(model, op);
    }
    return changed;
}

static bool any_tracked(const Model *model, const Values *values) {
    VEC_EACH(value, values)
        if (info_of(model, *value)->track) return true;
    return false;
}

static void mark_relevant(Model *model, const Role *role) {
    while (track_region(model, role->op->regions[0])) continue;
    EACH_OP_DEEP(op, role->op->regions[0]) {
        if (!op_is(op, SYNCS | SHARED) && !restarts(op) && !any_tracked(model, &op->operands)) continue;
        for (const Op *around = op; around != role->op && !notes_of(model, around)->relevant;
             around = parent_op(around))
            notes_of(model, around)->relevant = true;
    }
}

// ---- Steps

typedef struct Writer {
    Model *model;
    int role;
    Values tracked;
    VEC(const Value *) used; // the tracked values, once for each step that mentions one
} Writer;

static int here(const Writer *w) {
    return w->model->steps.count;
}

static Step *add_step(Writer *w, StepKind kind, const Op *op) {
    Model *model = w->model;
    Step step = {kind, op, w->role, .barrier = NONE, .cursor = NONE, .buffer = NONE, .next_tied = here(w)};
    VEC_PUSH(model->arena, &model->steps, step);
    return &model->steps.items[model->steps.count - 1];
}

// Records that the latest step defines or uses the value.
static void mention(Writer *w, const Value *value) {
    ValueInfo *info = info_of(w->model, value);
    if (!info->track) return;
    if (!info->first_step) {
        info->first_step = here(w);
        VEC_PUSH(w->model->arena, &w->tracked, (Value *)value);
    }
    info->last_step = here(w) - 1;
    VEC_PUSH(w->model->arena, &w->used, value);
}

static void mention_all(Writer *w, Value *const *values, int count) {
    for (int i = 0; i < count; i++) mention(w, values[i]);
}

static void add_move(Writer *w, const Op *op, Value *const *from, Value *const *to, int count) {
    Values sources = {0}, targets = {0};
    for (int i = 0; i < count; i++) {
        if (!info_of(w->model, to[i])->track) continue;
        VEC_PUSH(w->model->arena, &sources, from[i]);
        VEC_PUSH(w->model->arena, &targets, to[i]);
    }
    if (!targets.count) return;
    Step *step = add_step(w, STEP_MOVE, op);
    step->from = sources.items;
    step->to = targets.items;
    step->move_count = targets.count;
    mention_all(w, sources.items, sources.count);
    mention_all(w, targets.items, targets.count);
}

static int use_barrier(Writer *w, const Op *op, const Value *handle, Agents agents) {
    Model *model = w->model;
    int index = declared(model, op, handle, OP_MBARRIERS);
    if (index == NONE) return NONE;
    Barrier *barrier = &model->barriers.items[index];
    barrier->users |= crosses_blocks(op) ? agents : own_block(agents);
    barrier->clustered |= op->at.cluster > 1 || op->at.pair;
    bool from_first = model->roles.items[w->role].op->at.pair && op->code != OP_MBARRIER_WAIT;
    barrier->in_first_block |= op->at.pair || (from_first && op->at.cluster <= 1);
    barrier->mirrored |= from_first && op->at.cluster > 1;
    barrier->signalled_late |= op->at.products;
    if (op->code == OP_MBARRIER_WAIT) barrier->waiters |= agents;
    return index;
}

// Numbers an access's pattern in tensor memory. The view alone decides which warp touches which cells, and
// products run in order if they have one shape and one accumulator (PTX 9.7.16.6.2).
static int pattern_of(Model *model, const Op *op, const Op *view) {
    if (view->operands.count > 2) return 0; // The view's first column varies.
    Type type = result(view, 0)->type;
    int key[] = {op->at.unit, view->at.unit, view->at.width, (int)type.element, type.shape[0], type.shape[1]};
    int *pattern = map_get(&model->patterns, key, sizeof key);
    if (!pattern) {
        pattern = NEW(model->arena, int);
        *pattern = (int)model->patterns.count + 1;
        map_put(model->arena, &model->patterns, key, sizeof key, pattern);
    }
    return *pattern;
}

// Warp w of a block reaches only quarter w % 4 of tensor memory's lanes (PTX 9.7.16.8.1).
static void use_tensor_memory(Model *model, Step *step, const Op *view) {
    const Attributes *role = &model->roles.items[step->role].op->at;
    if (step->op->code == OP_COPY)
        schedule_fault(model->checker, step->op, "a copy cannot reach tensor memory");
    else if (step->means == BY_THREADS &&
             (role->first_warp % WARPS_PER_GROUP || role->warps % WARPS_PER_GROUP))
        schedule_fault(model->checker, step->op,
                       "only whole groups of four warps reach all lanes of tensor memory");
    else if (step->means == BY_THREADS || step->means == BY_MULTIPLY)
        step->pattern = pattern_of(model, step->op, view);
}

static Means means_of(const Op *op) {
    if (op->code == OP_MULTIPLY) return BY_MULTIPLY;
    if (op->code != OP_COPY) return is_asynchronous_issue(op) ? BY_PRODUCT : BY_THREADS;
    return op->at.engine == ENGINE_TMA ? BY_TMA : op->at.engine == ENGINE_ASYNC ? BY_ASYNC_COPY : BY_THREADS;
}

Agents agents_of_access(const Model *model, const Step *step) {
    Agents agents = model->roles.items[step->role].agents;
    if (step->means == BY_TMA || step->means == BY_MULTIPLY) agents = leaders_of(agents);
    bool paired = notes_of(model, model->buffers.items[step->buffer].channel)->paired;
    return paired || crosses_blocks(step->op) ? agents : own_block(agents);
}

static void add_access(Writer *w, const Op *op, const Value *operand_view) {
    Model *model = w->model;
    const Op *view = operand_view->op;
    int index = declared(model, op, operand(view, 0), OP_BUFFER);
    if (index == NONE) return;
    Buffer *buffer = &model->buffers.items[index];
    Step *step = add_step(w, STEP_ACCESS, op);
    step->buffer = index;
    step->value = operand(view, 1);
    step->means = means_of(op);
    step->writes = op->code == OP_COPY || op->code == OP_PUT || op->code == OP_SCALE ||
                   (op->code == OP_MULTIPLY && operand_view == operand(op, 2));
    mention(w, step->value);
    if (info_of(model, step->value)->track == TRACK_SLOT)
        same_ring(model, step->value, result(buffer->channel, 0));
    Agents agents = agents_of_access(model, step);
    *(step->writes ? &buffer->writers : &buffer->readers) |= agents;
    if (buffer->channel->at.tensor_memory) {
        use_tensor_memory(model, step, view);
        // The checker does not follow the run-time flag that says whether a product accumulates.
        buffer->optional |= step->writes && op->code == OP_MULTIPLY && !defined_by(operand(op, 3), OP_CONST);
        return;
    }
    if (op->code == OP_COPY && op->at.cluster > 1 && notes_of(model, buffer->channel)->paired)
        schedule_fault(model->checker, op, "only the first block of a pair would wait for this copy");
    buffer->proxy_writes |= step->means == BY_TMA;
    buffer->proxy_reads |= step->means == BY_PRODUCT || step->means == BY_MULTIPLY;
    if (step->means != BY_TMA) return;
    const Value *handle = operand(op, op->operands.count - 1);
    step->barrier = use_barrier(w, op, handle, agents);
    if (step->barrier != NONE) same_ring(model, handle, result(buffer->channel, 0));
}

// A head start may take each slot of the rings that it names, and have TMA write there.
static void add_takeovers(Writer *w, const Op *op) {
    Model *model = w->model;
    for (int i = 0; i < op->operands.count; i += 3) {
        const Value *channel = operand(op, i), *empty = operand(op, i + 1), *cursor = operand(op, i + 2);
        for (int slot = 0; slot < min_of(channel->op->at.slots, MAX_SLOTS); slot++) {
            Step *step = add_step(w, STEP_OP, op);
            step->value = channel;
            step->distance = slot;
            step->means = BY_TMA;
            step->writes = true;
            step->barrier = declared(model, op, empty, OP_MBARRIERS);
            step->cursor = declared(model, op, cursor, OP_CURSOR);
        }
        if (model->checker->fault) return;
        model->barriers.items[info_of(model, empty)->object - 1].waiters |=
            model->roles.items[w->role].agents;
        same_ring(model, channel, empty);
        same_ring(model, channel, cursor);
        VEC_EACH(buffer, &model->buffers) buffer->proxy_writes |= buffer->channel == channel->op;
    }
}

static void add_own_step(Writer *w, const Op *op) {
    Model *model = w->model;
    if (op->code == OP_GRID_WAIT || op->code == OP_TILE_WAIT || op->code == OP_TILE_SIGNAL)
        return; // See grids.c.
    Step *step = add_step(w, STEP_OP, op);
    model->oldest_age = (int)max_of(model->oldest_age, min_of(op->at.pending, MAX_SLOTS));
    if (op->code == OP_FINISH) mention_all(w, op->operands.items, op->operands.count);
    mention_all(w, op->results.items, op->results.count);
    switch (op->code) {
    case OP_CURSOR: step->cursor = declared(model, op, result(op, 0), OP_CURSOR); break;
    case OP_POSITION: same_ring(model, result(op, 0), operand(op, 0)); // fall through
    case OP_ADVANCE: step->cursor = declared(model, op, operand(op, 0), OP_CURSOR); break;
    case OP_MBARRIER_WAIT:
    case OP_ARRIVE:
    case OP_EXPECT: {
        Agents agents = model->roles.items[w->role].agents;
        if (op->code != OP_MBARRIER_WAIT && !op->at.each_warp) agents = leaders_of(agents);
        step->barrier = use_barrier(w, op, operand(op, 0), agents);
        step->cursor = declared(model, op, operand(op, 1), OP_CURSOR);
        if (!model->checker->fault) same_ring(model, operand(op, 0), operand(op, 1));
        break;
    }
    default: break;
    }
}

static void add_plain_op(Writer *w, const Op *op) {
    for (int i = 0; i < op->operands.count; i++) {
        bool passes_on = op->code == OP_FINISH || (is_asynchronous_issue(op) && i == 2);
        if (passes_on || info_of(w->model, operand(op, i))->track != TRACK_PRODUCT) continue;
        add_step(w, STEP_USE, op)->value = operand(op, i);
        mention(w, operand(op, i));
    }
    if (op->code == OP_HEAD_START)
        add_takeovers(w, op);
    else if (op_is(op, SYNCS) || restarts(op) || is_asynchronous_issue(op))
        add_own_step(w, op);
    VEC_EACH(value, &op->operands)
        if ((*value)->type.kind == TYPE_VIEW) add_access(w, op, *value);
}

static void add_region(Writer *w, const Region *region);

static int add_leap(Writer *w, StepKind kind, const Op *op) {
    add_step(w, kind, op);
    if (kind == STEP_BRANCH) notes_of(w->model, op)->branch = here(w) - 1;
    return here(w) - 1;
}

// Sets the target of a jump or branch to the next step that is added.
static void land(Writer *w, int leap) {
    if (leap != NONE) w->model->steps.items[leap].target = here(w);
}

static void add_arm(Writer *w, const Op *op, int arm) {
    add_region(w, op->regions[arm]);
    add_move(w, op, op->regions[arm]->last->operands.items, op->results.items, op->results.count);
}

static void add_if(Writer *w, const Op *op) {
    int64_t constant;
    if (constant_int(operand(op, 0), &constant)) {
        notes_of(w->model, op)->branch = NONE;
        add_arm(w, op, !constant);
        return;
    }
    int branch = add_leap(w, STEP_BRANCH, op);
    add_arm(w, op, 0);
    int jump = add_leap(w, STEP_JUMP, op);
    land(w, branch);
    add_arm(w, op, 1);
    land(w, jump);
}

// A loop may end before any trip, but for one whose count is a constant other than 0.
static void add_loop(Writer *w, const Op *op) {
    const Region *body = op->regions[0];
    Value *const *carried = body->arguments.items + 1;
    int64_t count = 0;
    add_move(w, op, op->operands.items + 1, carried, op->results.count);
    int entry = constant_int(operand(op, 0), &count) && count ? add_leap(w, STEP_JUMP, op) : NONE;
    int head = add_leap(w, STEP_BRANCH, op), first_use = w->used.count;
    land(w, entry);
    mention_all(w, carried, op->results.count);
    add_region(w, body);
    int last_uses[op->results.count + 1];
    for (int i = 0; i < op->results.count; i++) last_uses[i] = info_of(w->model, carried[i])->last_step;
    add_move(w, op, body->last->operands.items + 1, carried, op->results.count);
    VEC_EACH(next, &body->last->operands)
        if ((*next)->region == body && (*next)->index) last_uses[(*next)->index - 1] = here(w) - 1;
    add_step(w, STEP_JUMP, op)->target = head;
    for (int i = first_use; i < w->used.count; i++) { // A value from outside the loop is live in every trip.
        ValueInfo *info = info_of(w->model, w->used.items[i]);
        if (!defined_inside(w->used.items[i], op)) info->last_step = here(w) - 1;
    }
    land(w, head);
    add_move(w, op, carried, op->results.items, op->results.count);
    // Between its last use and the end of a trip, a carried value is dead, however long an inner loop runs.
    for (int i = 0; i < op->results.count; i++) info_of(w->model, carried[i])->last_step = last_uses[i];
}

// A cursor that restarts on each trip is reset right after its last use, so that its final position does not
// multiply the number of later states.
static void add_restarts(Writer *w, const Op *op) {
    VEC_EACH(cursor, &notes_of(w->model, op)->ends_cursors) add_own_step(w, *cursor);
}

static void find_last_uses(Model *model, const Role *role) {
    Map seen = {0};
    Ops users = {0};
    EACH_OP_DEEP(op, role->op->regions[0])
        if (op_is(op, SYNCS) && op->operands.count) VEC_PUSH(model->arena, &users, op);
    for (int i = users.count; i--;) {
        Op *user = users.items[i], *cursor = defined_by(operand(user, user->operands.count - 1), OP_CURSOR);
        if (!cursor || !defined_inside(result(cursor, 0), role->op) || !restarts(cursor)) continue;
        if (map_get_pointer(&seen, cursor)) continue;
        map_put_pointer(model->arena, &seen, cursor, cursor);
        Op *last = ancestor_in(cursor->parent, user);
        if (last->code == OP_FOR) VEC_PUSH(model->arena, &notes_of(model, last)->ends_cursors, cursor);
    }
}

static void add_region(Writer *w, const Region *region) {
    EACH_OP(op, region) {
        if (op == region->last || !notes_of(w->model, op)->relevant || w->model->checker->fault) continue;
        if (op->code == OP_IF)
            add_if(w, op);
        else if (op->code == OP_FOR)
            add_loop(w, op);
        else if (op->regions[0] && (op_effects(op) & (SYNCS | SHARED)))
            schedule_fault(w->model->checker, op,
                           "only 'if' and 'for' may hold synchronization within a role");
        else
            add_plain_op(w, op);
        add_restarts(w, op);
    }
}

// ---- What follows from the steps

static void find_rings(Model *model, const Values *tracked) {
    for (int i = 0; i < model->cursors.count; i++) {
        Cursor *cursor = &model->cursors.items[i];
        cursor->ring = join_ring(model, cursor->op);
        Ring *ring = &model->rings.items[cursor->ring];
        if (ring->reference == NONE) ring->reference = i;
    }
    VEC_EACH(barrier, &model->barriers) {
        barrier->ring = join_ring(model, barrier->op);
        barrier->first_phase = model->phase_count;
        model->phase_count += barrier->op->at.slots;
        if (barrier->op->at.arrivals < 1)
            schedule_fault(model->checker, barrier->op, "a phase needs an arrival");
        if (barrier->in_first_block && peer_block(barrier->waiters))
            schedule_fault(model->checker, barrier->op,
                           "deadlock: both blocks of a pair wait for this, but only the first is signalled");
    }
    VEC_EACH(buffer, &model->buffers) buffer->ring = join_ring(model, buffer->channel);
    VEC_EACH(value, tracked) info_of(model, *value)->ring = info_of(model, ring_root(model, *value))->ring;
    VEC_EACH(step, &model->steps) {
        if (step->kind == STEP_ACCESS && !info_of(model, step->value)->track) {
            Ring *ring = &model->rings.items[model->buffers.items[step->buffer].ring];
            ring->pinned |= ring->slots > 1;
        }
        if (step->kind != STEP_OP || step->cursor == NONE) continue;
        Cursor *cursor = &model->cursors.items[step->cursor];
        model->rings.items[cursor->ring].pinned |= restarts(step->op);
        if (step->barrier != NONE) cursor->clustered |= model->barriers.items[step->barrier].clustered;
    }
}

static bool is_under(const Op *branch, const Op *op) {
    return ancestor_in(branch->regions[0], op) || ancestor_in(branch->regions[1], op);
}

// A conditional fill counts as done where its slot is taken. Returns false if the condition covers that too.
static bool presume_fill(Model *model, int fill, const Op *guard) {
    Step *steps = model->steps.items;
    const Op *position = defined_by(steps[fill].value, OP_POSITION);
    if (!position || is_under(guard, position) || steps[fill].cursor != NONE) return false;
    Step *taken = &steps[fill];
    while (taken > steps && taken->op != position) taken--;
    if (taken->op != position) return false;
    steps[fill].next_presumed = taken->next_presumed;
    taken->next_presumed = fill;
    return true;
}

// A role that fills its own buffer under a condition may know more about its reads than the checker does.
static void find_optional_fills(Model *model) {
    const Op **next_read = NEW_ARRAY(model->arena, const Op *, model->buffers.count);
    for (int i = model->steps.count - 1; i >= 0; i--) {
        const Step *step = &model->steps.items[i];
        if (step->kind != STEP_ACCESS) continue;
        Buffer *buffer = &model->buffers.items[step->buffer];
        const Op *guard = enclosing(step->op, OP_IF), *read = next_read[step->buffer];
        if (!step->writes)
            next_read[step->buffer] = step->op;
        else if (guard && (buffer->readers & buffer->writers) && !(read && is_under(guard, read)))
            buffer->optional |= !presume_fill(model, i, guard);
    }
}

static void find_audiences(Model *model) {
    VEC_EACH(buffer, &model->buffers) {
        VEC_EACH(other, &model->buffers) {
            if (!buffers_overlap(buffer, other)) continue;
            buffer->audience |= other->readers | other->writers;
            buffer->fence_reads |= other->proxy_writes;
            buffer->fence_writes |= other->proxy_writes || other->proxy_reads;
        }
    }
}

static const Op *channel_of_view(const Value *view) {
    const Op *buffer = operand(view->op, 0)->op;
    return operand(buffer, 0)->op;
}

// An entry's products must all use one block, or all use a pair (PTX 9.7.16.5).
static bool note_pairing(Model *model, const Op *op) {
    Checker *checker = model->checker;
    bool paired = checker->launch && checker->launch->at.pair && checker->launch->at.cluster == 2;
    if (op->at.pair && !paired)
        return schedule_fault(checker, op, "this is for a pair of blocks, which the launch does not have");
    if (!op_is(op, SHARED) || !paired) return true;
    bool multiplies = op->code == OP_MULTIPLY;
    if (multiplies != enclosing(op, OP_ROLE)->at.pair || (multiplies && !op->at.pair))
        return schedule_fault(
            checker, op,
            "a pair's first block must issue the products of both, from a role that does nothing else");
    VEC_EACH(value, &op->operands)
        if (multiplies && (*value)->type.kind == TYPE_VIEW)
            notes_of(model, channel_of_view(*value))->paired = true;
    return true;
}

static bool find_roles(Model *model) {
    Checker *checker = model->checker;
    int blocks = checker->launch ? checker->launch->at.cluster : 0;
    bool clustered = false;
    EACH_OP_DEEP(op, model->grid->regions[0]) {
        if (op_is(op, SYNCS | SHARED) && !enclosing(op, OP_ROLE) && op->code != OP_GRID_ARRIVE)
            return schedule_fault(checker, op, "this stands in no role");
        if (op->code == OP_ROLE && parent_op(op) != model->grid)
            return schedule_fault(checker, op, "a role must stand directly in its grid");
        if (op->code == OP_ROLE) VEC_PUSH(model->arena, &model->roles, (Role){.op = op});
        if (!note_pairing(model, op)) return false;
        clustered |= op->at.pair;
        if (!op_is(op, SYNCS | SHARED) || op->at.cluster <= 1) continue;
        if (op->at.cluster != blocks)
            return schedule_fault(checker, op, "this is for a cluster of %d, which the launch does not have",
                                  op->at.cluster);
        clustered = true;
    }
    if (model->roles.count > MAX_ROLES)
        return schedule_fault(checker, model->grid, "a grid has at most %d roles", MAX_ROLES);
    for (int i = 0; i < model->roles.count; i++) {
        Role *role = &model->roles.items[i];
        role->agents = first_warp_of(i);
        if (role->op->at.warps > 1) role->agents |= only(first_agent_of(i) + 1);
        if (clustered && !role->op->at.pair) role->agents |= role->agents << PEER;
    }
    return true;
}

bool model_build(Model *model) {
    if (!find_roles(model)) return false;
    Writer w = {.model = model};
    VEC_EACH(role, &model->roles) {
        mark_relevant(model, role);
        find_last_uses(model, role);
        role->first_step = here(&w);
        add_region(&w, role->op->regions[0]);
        add_step(&w, STEP_END, role->op);
        w.role++;
    }
    if (model->checker->fault) return false;
    find_rings(model, &w.tracked);
    find_optional_fills(model);
    find_audiences(model);
    return !model->checker->fault;
}
