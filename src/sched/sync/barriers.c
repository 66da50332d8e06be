// Turns acquire, commit, wait and release into what the hardware has.
//
// Between roles, a channel has a `full` and an `empty` mbarrier for each slot, and each side keeps a cursor.
// Within a role, waiting is a barrier among its warps after their copies have landed, and acquiring is
// another, unless nothing has been read since the last.
// A matrix role signals only once its products complete. Any other role waits for its own on an mbarrier.
// Needs: roles. Leaves: channels that are only memory, with no channel ops.
#include "heddle/sched.h"

typedef struct Protocol {
    Op *channel;
    Op *writer;                             // a role
    Ops readers;                            // each waits for every slot, and releases it
    Value *write, *read;                    // cursors, within a role
    Ops moves;                              // its acquires, commits, waits and releases, in order
    bool by_tma, by_threads, by_async_copy; // how it is filled
    bool by_unit, by_loads;                 // how it is read: in the background, or by threads
} Protocol;

typedef struct Protocols {
    Scheduler *s;
    Map by_channel;
} Protocols;

static Protocol *protocol_of(Protocols *all, const Op *channel) {
    return map_get_pointer(&all->by_channel, channel);
}

static bool holds(const Ops *ops, const Op *op) {
    VEC_EACH(it, ops)
        if (*it == op) return true;
    return false;
}

static void note_op(Protocols *all, Op *op) {
    if (is_channel_op(op)) {
        Protocol *p = protocol_of(all, channel_of(op));
        Op *role = enclosing(op, OP_ROLE);
        if (op->code == OP_ACQUIRE) p->writer = role;
        if (op->code == OP_WAIT && !holds(&p->readers, role)) VEC_PUSH(scratch(all->s), &p->readers, role);
        VEC_PUSH(scratch(all->s), &p->moves, op);
    }
    VEC_EACH(value, &op->operands) {
        if ((*value)->type.kind != TYPE_VIEW || in_tensor_memory(*value)) continue;
        Protocol *p = protocol_of(all, viewed_channel(*value));
        if (op->code == OP_COPY && op->at.engine == ENGINE_TMA)
            p->by_tma = true;
        else if (op->code == OP_COPY || op->code == OP_PUT)
            p->by_threads = true;
        else
            *(op->at.asynchronous ? &p->by_unit : &p->by_loads) = true;
        p->by_async_copy |= op->code == OP_COPY && op->at.engine == ENGINE_ASYNC;
    }
}

static Op *build_plain(Builder *b, Opcode code) {
    return build_op(b, code, 0, NULL);
}

// The async proxy sees what threads wrote only after a fence by each of them.
static void fence_writes(const Protocol *p, Builder *b) {
    if (p->by_threads && (p->by_unit || p->by_tma)) build_plain(b, OP_PROXY_FENCE);
}

static Value *build_cursor(const Protocol *p, Kernel *kernel, Op *before) {
    Builder b = builder_before(kernel, before);
    return build_handle(&b, OP_CURSOR, p->channel->at.slots);
}

// ---- Between roles

typedef struct Signals {
    Value *full, *empty;
    Value *write; // a cursor
    bool single;  // the writer is one warp that only issues TMA copies
} Signals;

static Value *build_mbarriers(const Protocol *p, Kernel *kernel, int arrivals, const char *name) {
    Builder b = builder_after(kernel, p->channel);
    Value *barriers = build_handle(&b, OP_MBARRIERS, p->channel->at.slots);
    barriers->op->at.arrivals = arrivals;
    barriers->op->at.text = arena_printf(&kernel->cx->arena, "%s %s", p->channel->at.text, name);
    return barriers;
}

// Whether the reader ever waits for a slot while it holds another.
static bool holds_two(const Protocol *p, const Op *reader) {
    const Op *open = NULL;
    VEC_EACH(it, &p->moves) {
        if (enclosing(*it, OP_ROLE) != reader) continue;
        if ((*it)->code == OP_WAIT && open) return true;
        if ((*it)->code == OP_WAIT) open = *it;
        if ((*it)->code != OP_RELEASE) continue;
        if (!open || open->parent != (*it)->parent) return true;
        open = NULL;
    }
    return false;
}

// The TMA copies into the slot that this op acquires.
static Ops tma_copies(Protocols *all, const Op *acquire) {
    Ops copies = {0};
    VEC_EACH(view, &result(acquire, 0)->uses)
        VEC_EACH(use, &result(view->op, 0)->uses)
            if (use->op->code == OP_COPY && use->op->at.engine == ENGINE_TMA)
                VEC_PUSH(scratch(all->s), &copies, use->op);
    return copies;
}

static void lower_acquire(Protocols *all, const Signals *signals, Builder *b, Op *op) {
    build_op(b, OP_MBARRIER_WAIT, VALUES(signals->empty, signals->write))->at.inverted = true;
    ir_replace(result(op, 0), build_slot(b, OP_POSITION, signals->write));
    Op *arrive = signals->single ? build_op(b, OP_ARRIVE, VALUES(signals->full, signals->write)) : NULL;
    Ops copies = tma_copies(all, op);
    VEC_EACH(copy, &copies) {
        Builder before = builder_before(b->kernel, *copy);
        Op *expect = arrive ? arrive : build_op(&before, OP_EXPECT, VALUES(signals->full, signals->write));
        expect->at.pair = (*copy)->at.pair;
        expect->at.bytes += (int)type_bytes(access_type(*copy)) * (expect->at.pair ? 2 : 1);
        add_operand(b->kernel, *copy, signals->full);
    }
}

// Whether the role signals when its products complete. A matrix role reads scalars like any other role.
static bool signals_by_products(const Protocol *p, const Op *role) {
    return role->at.issuer && (p->by_unit || p->channel->at.tensor_memory);
}

// Builds one arrival from each of the role's warps. In a pair, the first block's matrix role signals both
// blocks, and both blocks signal it.
static void build_signal(const Protocol *p, Builder *b, const Op *role, Value *barriers, Value *cursor,
                         bool frees) {
    bool late = signals_by_products(p, role);
    bool to_first = p->channel->at.pair && !role->at.pair, to_all = role->at.pair || (frees && !to_first);
    build_op(b, OP_ARRIVE, VALUES(barriers, cursor))->at =
        (Attributes){.each_warp = !late,
                     .copies = p->by_async_copy && !frees,
                     .products = late,
                     .cluster = to_all ? p->channel->at.cluster : 0,
                     .pair = to_first};
}

// Writers never wait for their own asynchronous copies, which keep the phase open until they complete. So the
// readers issue the proxy fence for those copies.
static void lower_writer(Protocols *all, const Protocol *p, const Signals *signals) {
    VEC_EACH(it, &p->moves) {
        Builder b = builder_before(all->s->kernel, *it);
        if ((*it)->code == OP_ACQUIRE) lower_acquire(all, signals, &b, *it);
        if ((*it)->code != OP_COMMIT) continue;
        fence_writes(p, &b);
        if (!signals->single) build_signal(p, &b, p->writer, signals->full, signals->write, false);
        build_op(&b, OP_ADVANCE, VALUES(signals->write));
    }
}

static void lower_reader(Protocols *all, const Protocol *p, const Signals *signals, const Op *reader) {
    Kernel *kernel = all->s->kernel;
    Value *read = build_cursor(p, kernel, reader->regions[0]->first);
    Value *free = holds_two(p, reader) ? build_cursor(p, kernel, reader->regions[0]->first) : read;
    VEC_EACH(it, &p->moves) {
        if (enclosing(*it, OP_ROLE) != reader) continue;
        Builder b = builder_before(kernel, *it);
        if ((*it)->code == OP_WAIT) {
            build_op(&b, OP_MBARRIER_WAIT, VALUES(signals->full, read));
            ir_replace(result(*it, 0), build_slot(&b, OP_POSITION, read));
            if (p->by_async_copy && p->by_unit) build_plain(&b, OP_PROXY_FENCE);
            if (free != read) build_op(&b, OP_ADVANCE, VALUES(read));
        } else if ((*it)->code == OP_RELEASE) {
            if (p->by_loads && p->by_tma && !reader->at.issuer) build_plain(&b, OP_PROXY_FENCE);
            build_signal(p, &b, reader, signals->empty, free, true);
            build_op(&b, OP_ADVANCE, VALUES(free));
        }
    }
}

// Makes the writer wait for every slot's release. A matrix role's last releases arrive after it has ended,
// and their mbarriers must outlive them.
static void drain(Protocols *all, const Protocol *p, const Signals *signals) {
    Builder b = builder_before(all->s->kernel, p->writer->regions[0]->last);
    b.loc = p->channel->loc;
    for (int slot = 0; slot < p->channel->at.slots; slot++) {
        if (slot) build_op(&b, OP_ADVANCE, VALUES(signals->write));
        build_op(&b, OP_MBARRIER_WAIT, VALUES(signals->empty, signals->write))->at.inverted = true;
    }
}

static void lower_between_roles(Protocols *all, const Protocol *p) {
    Kernel *kernel = all->s->kernel;
    int blocks = (int)max_of(p->channel->at.cluster, 1), releases = 0;
    bool released_late = false;
    VEC_EACH(reader, &p->readers) {
        releases += (*reader)->at.warps * ((*reader)->at.pair ? 1 : blocks);
        released_late |= signals_by_products(p, *reader);
    }
    Signals signals = {.single = p->writer->at.warps == 1 && p->by_tma && !p->by_threads};
    signals.empty = build_mbarriers(p, kernel, releases, "empty");
    signals.full = build_mbarriers(p, kernel, p->writer->at.warps, "full");
    signals.write = build_cursor(p, kernel, p->writer->regions[0]->first);
    lower_writer(all, p, &signals);
    VEC_EACH(reader, &p->readers) lower_reader(all, p, &signals, *reader);
    if (released_late) drain(all, p, &signals);
    VEC_EACH(op, &p->moves) op_remove(*op);
}

// ---- Within a role

static bool is_within_role(const Protocol *p) {
    return !p->readers.count || (p->readers.count == 1 && p->writer == p->readers.items[0]);
}

// Whether a barrier comes, or another wait that brings one, before anything reads shared memory.
static bool precedes_barrier(Protocols *all, const Op *op) {
    for (op = op->next; op->code != OP_YIELD && !(op_effects(op) & SHARED); op = op->next) {
        if (op->code == OP_SWAP || op->code == OP_SYNC) return true;
        if (op->code == OP_WAIT && is_within_role(protocol_of(all, channel_of(op)))) return true;
    }
    return false;
}

// The committed groups of asynchronous copies, oldest first. Each entry is the group's channel, or NULL once
// the group has been waited for.
typedef VEC(const Op *) Groups;

static int younger_groups(Groups *groups, const Op *channel) {
    for (int i = 0; i < groups->count; i++) {
        if (groups->items[i] != channel) continue;
        groups->items[i] = NULL;
        return groups->count - 1 - i;
    }
    return 0;
}

static Value *next_slot(Builder *b, Value *cursor) {
    if (!cursor) return build_int(b, I32, 0);
    Value *slot = build_slot(b, OP_POSITION, cursor);
    build_op(b, OP_ADVANCE, VALUES(cursor));
    return slot;
}

static void lower_move(Protocols *all, Protocol *p, Op *op, Groups *groups) {
    Builder b = builder_before(all->s->kernel, op);
    // A ring's cursors restart with its loop, so fills that a `break` left unread do no harm.
    if (p->channel->at.slots > 1 && !p->write) {
        p->write = build_cursor(p, b.kernel, op);
        p->read = build_cursor(p, b.kernel, op);
    }
    if (op->code == OP_ACQUIRE) {
        if (!follows_barrier(op)) build_plain(&b, OP_SYNC);
        ir_replace(result(op, 0), next_slot(&b, p->write));
    } else if (op->code == OP_COMMIT && p->by_async_copy) {
        build_plain(&b, OP_COPY_GROUP);
        VEC_PUSH(scratch(all->s), groups, p->channel);
    } else if (op->code == OP_WAIT) {
        if (p->by_async_copy) build_plain(&b, OP_COPY_WAIT)->at.pending = younger_groups(groups, p->channel);
        fence_writes(p, &b);
        if (!precedes_barrier(all, op)) build_plain(&b, OP_SYNC);
        ir_replace(result(op, 0), next_slot(&b, p->read));
    }
    op_remove(op);
}

// A loop starts each trip with as many groups in flight as its first. Groups that a branch or a loop closes
// only add to those that are counted after it.
static void lower_within_roles(Protocols *all, const Region *region, Groups outer) {
    Groups groups = {0};
    VEC_EACH(group, &outer)
        if (*group || groups.count) VEC_PUSH(scratch(all->s), &groups, *group);
    EACH_OP(op, region) {
        if (op->code == OP_COPY_GROUP) VEC_PUSH(scratch(all->s), &groups, NULL);
        for (int r = 0; r < op_table[op->code].regions; r++) lower_within_roles(all, op->regions[r], groups);
        if (is_channel_op(op)) lower_move(all, protocol_of(all, channel_of(op)), op, &groups);
    }
}

// No thread may end while its copies are in flight.
static void await_last_copies(Kernel *kernel, const Op *role) {
    bool copies = false;
    EACH_OP_DEEP(op, role->regions[0]) copies |= op->code == OP_ARRIVE && op->at.copies;
    if (!copies) return;
    Builder b = builder_before(kernel, role->regions[0]->last);
    build_plain(&b, OP_COPY_GROUP);
    build_plain(&b, OP_COPY_WAIT);
}

// Makes a role wait for its own products in tensor memory. The barrier before each keeps the issuing warp
// from completing a phase before the other warps have seen the previous one.
static void finish_own_products(Protocols *all, Op *role) {
    Kernel *kernel = all->s->kernel;
    Ops products = ops_with(kernel, role->regions[0], OP_MULTIPLY);
    if (role->at.issuer || !products.count) return;
    Op *place = parent_op(role)->regions[0]->first;
    Builder b = builder_before(kernel, place), top = builder_before(kernel, role->regions[0]->first);
    b.loc = products.items[0]->loc;
    Value *done = build_handle(&b, OP_MBARRIERS, 1), *cursor = build_handle(&top, OP_CURSOR, 1);
    done->op->at.arrivals = 1;
    done->op->at.text = "products done";
    VEC_EACH(it, &products) {
        Op *finish = (*it)->next;
        b = builder_before(kernel, *it);
        if (!follows_barrier(*it)) build_plain(&b, OP_SYNC);
        b = builder_before(kernel, finish);
        build_op(&b, OP_ARRIVE, VALUES(done, cursor))->at.products = true;
        build_op(&b, OP_MBARRIER_WAIT, VALUES(done, cursor));
        build_op(&b, OP_ADVANCE, VALUES(cursor));
        op_remove(finish);
    }
}

void lower_channels(Scheduler *s, Op *grid) {
    Protocols all = {.s = s};
    Region *body = grid->regions[0];
    Ops channels = ops_with(s->kernel, body, OP_CHANNEL);
    VEC_EACH(channel, &channels) {
        Protocol *p = NEW(scratch(s), Protocol);
        p->channel = *channel;
        map_put_pointer(scratch(s), &all.by_channel, *channel, p);
    }
    ir_find_uses(s->kernel, body);
    EACH_OP_DEEP(op, body) note_op(&all, op);
    VEC_EACH(channel, &channels) {
        const Protocol *p = protocol_of(&all, *channel);
        if (!is_within_role(p)) lower_between_roles(&all, p);
    }
    lower_within_roles(&all, body, (Groups){0});
    EACH_OP(op, body) {
        if (op->code != OP_ROLE) continue;
        finish_own_products(&all, op);
        await_last_copies(s->kernel, op);
    }
}
