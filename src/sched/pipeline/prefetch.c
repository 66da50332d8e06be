// The temporal schedule. The channels that run ahead in a loop become one ring, and each trip fills the slot
// of a later one, with a copy of the scalar work that its loads need:
//
//     for p in 0..n { acquire; if p < count { fill(p) }; commit }
//     for t { wait; acquire; if t + n < count { fill(t + n) }; commit; compute(t); release }
//
// A trip takes its slot whether or not a branch skips its loads. If the loop ends early, the fills that it
// leaves behind have only read memory that the grid does not write.
//
// Where no engine copies in the background, the channels stay as they are, with one slot each. A trip puts
// the tiles that the one before it loaded into registers, and then loads those of the next.
// Needs: channels, in one sequential program. Leaves: none marked `ahead`.
#include "../channel/copies.h"

typedef struct Prefetch {
    Scheduler *s;
    Op *loop, *ring; // no ring if tiles wait in registers
    Op *fills;       // a detached copy of the loop, which only fills
    Value *slot;     // stands in there for the slot to fill
} Prefetch;

static bool is_ring_fill(const Op *op) {
    return op->code == OP_COPY && viewed_channel(view_of(op))->at.ahead;
}

static Ops ops_that(Scheduler *s, const Region *region, bool (*accepts)(const Op *)) {
    Ops ops = {0};
    EACH_OP_DEEP(op, region)
        if (accepts(op)) VEC_PUSH(scratch(s), &ops, op);
    return ops;
}

static bool is_other_effect(const Op *op) {
    return is_effect(op) && !is_ring_fill(op);
}

// One trip's fills. `state` holds the loop's carried values for that trip, and then for the next. What the
// fills do not need is dead, although it may use the results of ops that are gone.
static void build_fills(const Prefetch *p, Builder *b, Value *trip, Value *exists, Value **state) {
    Kernel *kernel = b->kernel;
    const Op *fills = p->fills;
    Map map = {0};
    if (p->ring) map_value(kernel, &map, p->slot, build_slot(b, OP_ACQUIRE, result(p->ring, 0)));
    Op *branch = build_if(b, exists);
    Builder inside = builder_at_end(b, branch->regions[0]);
    map_value(kernel, &map, loop_trip(fills), build_trip(&inside, trip, operand(fills, 0)));
    for (int i = 0; i < fills->results.count; i++) map_value(kernel, &map, loop_argument(fills, i), state[i]);
    clone_body(&inside, fills->regions[0], &map);
    for (int i = 0; i < fills->results.count; i++)
        state[i] = branch_yield(kernel, branch, mapped(&map, resolved(*loop_next(fills, i))), state[i]);
    if (p->ring) build_op(b, OP_COMMIT, VALUES(result(p->ring, 0)));
}

static void separate_fills(Prefetch *p) {
    Scheduler *s = p->s;
    Builder b = builder_before(s->kernel, p->loop);
    p->slot = build_int(&b, I32, 0);
    p->fills = clone_op(&b, p->loop, &(Map){0});
    op_remove(p->fills);
    Ops others = ops_that(s, p->fills->regions[0], is_other_effect);
    VEC_EACH(op, &others) {
        if ((*op)->code == OP_ACQUIRE) ir_replace(result(*op, 0), p->slot);
        op_remove(*op);
    }
}

// Returns the slot that a trip reads.
static Value *merge_channels(Prefetch *p, const Ops *moves, const Ops *buffers) {
    Kernel *kernel = p->s->kernel;
    Builder top = builder_before(kernel, p->loop->regions[0]->first);
    Value *slot = build_slot(&top, OP_WAIT, result(p->ring, 0));
    VEC_EACH(it, moves) {
        Op *channel = channel_of(*it);
        if ((*it)->code == OP_WAIT) ir_replace(result(*it, 0), slot);
        if ((*it)->code == OP_WAIT && channel != p->ring) {
            p->ring->at.text = arena_printf(&kernel->cx->arena, "%s, %s", p->ring->at.text, channel->at.text);
            VEC_EACH(buffer, buffers)
                if (channel_of(*buffer) == channel) move_buffer(*buffer, p->ring);
        }
        op_remove(*it);
    }
    return slot;
}

static void prefetch_loop(Scheduler *s, Op *loop, const Ops *moves, const Ops *buffers) {
    Kernel *kernel = s->kernel;
    Prefetch p = {.s = s, .loop = loop, .ring = channel_of(moves->items[0])};
    int distance = p.ring->at.slots - 1, carried = loop->results.count;
    separate_fills(&p);
    Ops copies = ops_that(s, loop->regions[0], is_ring_fill);
    VEC_EACH(op, &copies) op_remove(*op);
    Op *wait = merge_channels(&p, moves, buffers)->op;
    wait->at.pending = distance - 1;

    Builder b = builder_before(kernel, loop);
    Value *count = operand(loop, 0), *zero = build_int(&b, count->type.element, 0);
    Value **state =
        arena_copy(scratch(s), (const void *)(loop->operands.items + 1), (size_t)carried * sizeof(Value *));
    for (int i = 0; i < distance; i++)
        build_fills(&p, &b, build_int(&b, count->type.element, i), has_trips(&b, count, zero, i), state);
    carry_values(kernel, loop, state, carried);
    b = builder_after(kernel, wait);
    build_fills(&p, &b, build_with_int(&b, OP_ADD, loop_trip(loop), distance),
                has_trips(&b, count, loop_trip(loop), distance), state);
    yield_values(loop, state, carried);
    b = builder_at_end(&b, loop->regions[0]);
    build_op(&b, OP_RELEASE, VALUES(result(p.ring, 0)));
}

// ---- Through registers

// Makes the loop of fills carry what a copy would have written. A trip that skips it keeps the tile as it is.
static Value *carry_instead(const Prefetch *p, Builder *b, Op *copy) {
    Kernel *kernel = b->kernel;
    Value *zeros = build_splat(b, build_bits(b, access_type(copy).element, 0), access_type(copy));
    int i = loop_carry(kernel, p->fills, zeros);
    Value *tile = load_instead(kernel, copy), *kept = loop_argument(p->fills, i);
    for (Op *op = tile->op; parent_op(op) != p->fills; op = parent_op(op)) {
        bool first = op->parent == parent_op(op)->regions[0];
        tile = branch_yield(kernel, parent_op(op), first ? tile : kept, first ? kept : tile);
    }
    *loop_next(p->fills, i) = tile;
    return zeros;
}

static void prefetch_in_registers(Scheduler *s, Op *loop, const Ops *copies) {
    Kernel *kernel = s->kernel;
    Prefetch p = {.s = s, .loop = loop};
    int carried = loop->results.count, all = carried + copies->count;
    separate_fills(&p);
    Builder b = builder_before(kernel, loop);
    Ops twins = ops_that(s, p.fills->regions[0], is_ring_fill);
    Value **state = NEW_ARRAY(scratch(s), Value *, all);
    for (int i = 0; i < all; i++)
        state[i] = i < carried ? *loop_initial(loop, i) : carry_instead(&p, &b, twins.items[i - carried]);
    Value *count = operand(loop, 0), *zero = build_int(&b, count->type.element, 0);
    build_fills(&p, &b, zero, has_trips(&b, count, zero, 0), state);
    carry_values(kernel, loop, state, all);

    Op *put = NULL;
    for (int i = 0; i < copies->count; i++) {
        b = builder_before(kernel, copies->items[i]);
        put = build_op(&b, OP_PUT, VALUES(view_of(copies->items[i]), state[carried + i]));
        op_remove(copies->items[i]);
    }
    b = builder_after(kernel, ancestor_in(loop->regions[0], put));
    build_fills(&p, &b, build_with_int(&b, OP_ADD, loop_trip(loop), 1),
                has_trips(&b, count, loop_trip(loop), 1), state);
    yield_values(loop, state, all);
}

// Returns whether the loop's channels are left with one slot.
static bool try_registers(Scheduler *s, Op *loop, const Ops *moves) {
    Ops copies = ops_that(s, loop->regions[0], is_ring_fill);
    int registers = 0;
    bool in_background = false;
    VEC_EACH(copy, &copies) {
        registers += prefetch_registers(s, *copy);
        in_background |= (*copy)->at.engine == ENGINE_ASYNC;
    }
    if (!s->target->phase_warps || loop->at.stages || s->limits->hinted_stages) return false;
    if (in_background && !s->limits->one_slot) return false;
    VEC_EACH(move, moves) channel_of(*move)->at.slots = 1;
    if (registers + step_registers(s, loop) <= registers_left(s, loop))
        prefetch_in_registers(s, loop, &copies);
    else
        diag_remark(s->kernel->cx, loop->loc,
                    "this loop's loads do not run ahead: neither shared memory nor the registers have room "
                    "for another trip's tiles");
    return true;
}

void prefetch_loops(Scheduler *s, Op *grid) {
    if (grid->at.schedule != SCHEDULE_TEMPORAL) return;
    Region *body = grid->regions[0];
    Ops loops = ops_with(s->kernel, body, OP_FOR), buffers = ops_with(s->kernel, body, OP_BUFFER);
    VEC_EACH(loop, &loops) {
        Ops moves = ops_that(s, (*loop)->regions[0], is_ring_op);
        bool has_ring =
            moves.count && loop_around(moves.items[0]) == *loop && channel_of(moves.items[0])->at.slots > 1;
        if (has_ring && !try_registers(s, *loop, &moves)) prefetch_loop(s, *loop, &moves, &buffers);
    }
    grid->at.stages = 1;
    EACH_OP(op, body) {
        if (op->code != OP_CHANNEL) continue;
        op->at.ahead = false;
        grid->at.stages = (int)max_of(grid->at.stages, op->at.slots);
    }
}
