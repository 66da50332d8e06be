// Assigns the ops of a grid to roles, which is warp specialization. The producer owns the fills of the
// channels that run ahead, each task owns its body, each matrix role what is marked with its {issuer}, and
// the {consumer} owns every other effect. A role is a copy of the whole program with only its own effects,
// and all that they need. It recomputes the values that any thread can, and is sent the rest through a
// channel, so all roles take the same path.
// Needs: channels, in one sequential program. Leaves: declarations and roles in the grid, and no `async`.
#include "copies.h"

enum {
    PRODUCER,
    FIRST_ISSUER,
    FIRST_CONSUMER = FIRST_ISSUER + MAX_ISSUERS,
    FIRST_TASK = FIRST_CONSUMER + MAX_CONSUMERS,
    MAX_ROLES = FIRST_TASK + MAX_TASKS,
    SCALAR_SLOTS = 2,
};

typedef struct Need {
    int role;
    Value *value;
} Need;

typedef struct Splitter {
    Scheduler *s;
    Op *grid;
    Ops tasks;
    Map written;
    Map needed[MAX_ROLES]; // ops and values
    VEC(Need) pending, sent;
    Map owners;              // of the ops that send and receive, as pointers into `numbers`
    Map received[MAX_ROLES]; // from a value to the result of its get
    int numbers[MAX_ROLES];
} Splitter;

// The channel that threads write or read by this op, or NULL.
static const Op *channel_touched(const Op *op) {
    const Value *view = op->code == OP_SCALE ? operand(op, 0) : view_of(op);
    return view ? viewed_channel(view) : NULL;
}

static int owner_of(const Splitter *sp, const Op *op) {
    const int *assigned = map_get_pointer(&sp->owners, op);
    if (assigned) return *assigned;
    const Op *task = op->code == OP_ASYNC ? op : enclosing(op, OP_ASYNC);
    for (int i = 0; i < sp->tasks.count; i++)
        if (sp->tasks.items[i] == task) return FIRST_TASK + i;
    if (op->at.issuer) return FIRST_ISSUER + op->at.issuer - 1;
    const Op *channel = is_channel_op(op) ? channel_of(op) : channel_touched(op);
    bool fills = op->code == OP_ACQUIRE || op->code == OP_COMMIT || op->code == OP_COPY;
    if ((fills && channel->at.ahead) || (op->code == OP_ATOMIC && op->at.ahead)) return PRODUCER;
    return FIRST_CONSUMER + (channel ? channel : op)->at.consumer;
}

// ---- What each role needs

static void need_value(Splitter *sp, int role, Value *value) {
    if (defined_inside(value, sp->grid) && set_add(sp->s, &sp->needed[role], value))
        VEC_PUSH(scratch(sp->s), &sp->pending, (Need){role, value});
}

static void need_op(Splitter *sp, int role, const Op *op) {
    for (; op != sp->grid && set_add(sp->s, &sp->needed[role], op); op = parent_op(op)) {
        int count = op->code == OP_FOR ? 1 : op->operands.count;
        for (int i = 0; i < count; i++) need_value(sp, role, operand(op, i));
        if (op->code == OP_FOR) need_value(sp, role, *loop_again(op));
        if (op->code == OP_REDUCE || op->code == OP_SCAN)
            VEC_EACH(value, &op->regions[0]->last->operands) need_value(sp, role, *value);
    }
}

static void need_definition(Splitter *sp, Need need) {
    const Value *value = need.value;
    const Op *op = value->op ? value->op : value->region->owner;
    bool in_combiner = enclosing(op, OP_REDUCE) || enclosing(op, OP_SCAN);
    if (value->op && !in_combiner && is_anchored(op, &sp->written) && owner_of(sp, op) != need.role) {
        VEC_PUSH(scratch(sp->s), &sp->sent, need);
        need_value(sp, owner_of(sp, op), need.value);
        need_op(sp, need.role, parent_op(op));
        return;
    }
    need_op(sp, need.role, op);
    int i = value->op ? value->index : value->index - 1;
    if (op->code == OP_FOR && i >= 0) {
        need_value(sp, need.role, *loop_initial(op, i));
        need_value(sp, need.role, *loop_next(op, i));
    } else if (op->code == OP_IF || op->code == OP_ASYNC) {
        for (int r = 0; r < op_table[op->code].regions; r++)
            need_value(sp, need.role, operand(op->regions[r]->last, i));
    }
}

// ---- Sending

static void assign_role(Splitter *sp, const Op *op, int role) {
    map_put_pointer(scratch(sp->s), &sp->owners, op, &sp->numbers[role]);
}

// The receiver waits only where the value is first used, which for a future is its `await`.
static void send(Splitter *sp, Need need) {
    Kernel *kernel = sp->s->kernel;
    Value *value = need.value;
    Builder b = builder_after(kernel, value->op);
    Value *channel = declare_channel(kernel, sp->grid, is_tile(value) ? 1 : SCALAR_SLOTS);
    channel->op->loc = b.loc;
    channel->op->at.text = value->op->code == OP_ASYNC ? "future" : value->op->at.ahead ? "ticket" : "value";
    int last = (int)max_of(value->type.rank - 1, 0), sender = owner_of(sp, value->op);
    Value *sent = build_own_bytes(&b, value);
    Value *buffer =
        add_buffer(sp->s, channel->op, sent->type, last, last && value->type.shape[0] >= SWIZZLE_ROWS);

    Value *slot = build_slot(&b, OP_ACQUIRE, channel);
    assign_role(sp, slot->op, sender);
    assign_role(sp, build_op(&b, OP_PUT, VALUES(build_view(&b, buffer, slot, sent->type), sent)), sender);
    assign_role(sp, build_op(&b, OP_COMMIT, VALUES(channel)), sender);

    if (value->op->code == OP_ASYNC) b.before = ancestor_in(value->op->parent, value->uses.items[0].op);
    slot = build_slot(&b, OP_WAIT, channel);
    Value *got = build_value(&b, OP_GET, sent->type, VALUES(build_view(&b, buffer, slot, sent->type)));
    assign_role(sp, slot->op, need.role);
    assign_role(sp, got->op, need.role);
    assign_role(sp, build_op(&b, OP_RELEASE, VALUES(channel)), need.role);
    map_value(kernel, &sp->received[need.role], value, build_from_own_bytes(&b, got, value->type.element));
}

// ---- Roles

// Copies the program into a role, and takes out the effects of others. What only they needed is then dead.
static void fill_role(Splitter *sp, int role, Op *into, const Region *program) {
    Kernel *kernel = sp->s->kernel;
    Builder b = builder_before(kernel, into->regions[0]->last);
    Map map = {0};
    clone_body(&b, program, &map);
    Ops foreign = {0}, own_tasks = {0};
    Op *copy = into->regions[0]->first;
    EACH_OP_DEEP(op, program) {
        bool owned = owner_of(sp, op) == role;
        if (op->code == OP_ASYNC || (is_effect(op) && !owned))
            VEC_PUSH(scratch(sp->s), owned ? &own_tasks : &foreign, copy);
        copy = next_op_deep(copy, into->regions[0]);
    }
    VEC_EACH(need, &sp->sent)
        if (need->role == role)
            ir_replace(mapped(&map, need->value), mapped(&map, mapped(&sp->received[role], need->value)));
    VEC_EACH(op, &foreign) op_remove(*op);
    VEC_EACH(op, &own_tasks) inline_region(*op);
}

static bool has_work(const Splitter *sp, int role) {
    return sp->needed[role].count;
}

// TMA takes one thread, and a small copy one warp. Larger copies by threads, and tiles of more than one
// warp's lanes, take a group of warps.
// Among other grids one warp goes further, since only such a producer can be split so that a part need not
// wait.
static int producer_warps(const Splitter *sp, const Region *program) {
    int small_bytes = MAX_SMALL_COPY_BYTES * (sp->s->has_several_runs ? WARPGROUP : 1);
    EACH_OP_DEEP(op, program) {
        if (op->code == OP_COPY && owner_of(sp, op) == PRODUCER && op->at.engine != ENGINE_TMA &&
            (op->at.engine == ENGINE_THREADS || type_bytes(access_type(op)) > small_bytes))
            return WARPGROUP;
        VEC_EACH(value, &op->results)
            if (type_elements((*value)->type) > sp->s->target->warp_size && is_tile(*value) &&
                set_has(&sp->needed[PRODUCER], *value))
                return WARPGROUP;
    }
    return 1;
}

static void find_needs(Splitter *sp) {
    Region *body = sp->grid->regions[0];
    for (int role = 0; role < MAX_ROLES; role++) sp->numbers[role] = role;
    EACH_OP_DEEP(op, body)
        if (is_effect(op)) need_op(sp, owner_of(sp, op), op);
    while (sp->pending.count) need_definition(sp, sp->pending.items[--sp->pending.count]);
    ir_find_uses(sp->s->kernel, body);
    VEC_EACH(need, &sp->sent) send(sp, *need);
}

// A matrix role is one warp, beside the producer's if that leaves room in its group.
static void add_matrix_roles(Splitter *sp, Builder *b, const Region *program, int *next_warp) {
    const Op *producer = b->before->previous;
    int warp = producer->at.ahead && producer->at.warps == 1 ? 1 : *next_warp, count = 0;
    for (int role = FIRST_ISSUER; role < FIRST_CONSUMER; role++) {
        if (!has_work(sp, role)) continue;
        Op *op = build_op(b, OP_ROLE, 0, NULL);
        op->at = (Attributes){.first_warp = warp++, .warps = 1, .ahead = true, .issuer = ++count};
        op->at.text = count > 1 ? "matrix 2" : "matrix";
        op->at.pair = launch_of(b->kernel)->at.pair;
        *next_warp = (int)round_up(warp, WARPGROUP);
        fill_role(sp, role, op, program);
    }
}

// Named barrier 0 is the block's, and 1 the producer's. A grid has either a second consumer or tasks.
static void add_role(Splitter *sp, Builder *b, int role, const Region *program, int *next_warp) {
    if (!has_work(sp, role)) return;
    Op *op = build_op(b, OP_ROLE, 0, NULL);
    if (role == PRODUCER) {
        op->at = (Attributes){
            .text = "producer", .warps = producer_warps(sp, program), .barrier = 1, .ahead = true};
    } else if (role < FIRST_TASK) {
        int consumer = role - FIRST_CONSUMER;
        op->at = (Attributes){.text = consumer ? "consumer 2" : "consumer",
                              .warps = sp->grid->at.warps,
                              .barrier = 2 + consumer};
    } else {
        op->at = (Attributes){
            .text = "task", .warps = TASK_WARPS, .barrier = 3 + role - FIRST_TASK, .asynchronous = true};
        op->loc = sp->tasks.items[role - FIRST_TASK]->loc;
    }
    op->at.first_warp = *next_warp;
    *next_warp += (int)round_up(op->at.warps, WARPGROUP);
    fill_role(sp, role, op, program);
}

void make_roles(Scheduler *s, Op *grid) {
    Region *body = grid->regions[0];
    Splitter sp = {.s = s,
                   .grid = grid,
                   .tasks = ops_with(s->kernel, body, OP_ASYNC),
                   .written = tensors_written(scratch(s), grid)};
    if (sp.tasks.count > MAX_TASKS) internal_error("a grid has too many tasks");
    if (grid->at.schedule == SCHEDULE_SPATIAL) find_needs(&sp);

    Builder b = builder_before(s->kernel, body->last);
    b.loc = grid->loc;
    Op *program = build_op(&b, OP_ROLE, 0, NULL);
    EACH_OP(op, body)
        if (op != program && op != body->last && !op_is(op, DECLARES))
            op_move_before(op, program->regions[0]->last);
    if (grid->at.schedule != SCHEDULE_SPATIAL) {
        program->at = (Attributes){.text = "block", .warps = grid->at.warps, .barrier = 1};
        return;
    }
    int next_warp = 0;
    add_role(&sp, &b, PRODUCER, program->regions[0], &next_warp);
    add_matrix_roles(&sp, &b, program->regions[0], &next_warp);
    for (int role = FIRST_CONSUMER; role < MAX_ROLES; role++)
        add_role(&sp, &b, role, program->regions[0], &next_warp);
    op_remove(program);
}
