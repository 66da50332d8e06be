// The temporal schedule where a block has one barrier and no warps to spare for loads. A loop of products is
// cut into *phases*, each of which ends in a product and a barrier. A ring is refilled in the phase after the
// last that reads it, and waited for in the phase before the first, so younger loads always stay in flight:
//
//     for t { fill V(t + 1); read K; wait V(t);     multiply; barrier
//             fill K(t + 2); read V; wait K(t + 1); multiply; barrier }
//
// A fill that no engine can do in the background puts a tile that was loaded into registers a trip earlier,
// so one slot is enough for it.
//
// With the target's `phase_warps`, operands are read into registers before their product starts, and half of
// the warps run half a phase behind: each group multiplies while the other moves memory. Products are cut
// along K until those operands fit.
// Needs: channels, in one sequential program. Leaves: the loops that it takes with cursors and barriers.
#include "../channel/copies.h"

enum {
    MAX_PARTS = 4, // of a product; the barriers of more would outweigh their work
    MAX_TRACED_OPS = 256,
    EXCHANGE_BYTES = 8192, // left to the role's own use, where shared memory is short
    SMALL_LOAD_LANES = 512,
    SMALL_LOAD_REGISTERS = 8, // a guess, since there are no layouts yet
};

typedef struct Fill {
    Op *copy; // detached
    bool by_registers;
    Value *tile; // that waits in registers
    int carried;
} Fill;

typedef struct Ring {
    Op *channel, *wait;
    VEC(Fill) fills;
    bool asynchronous;   // some fill is
    int first, last;     // phases that read it
    int phase, ahead;    // that phase fills the slot of so many trips later
    Value *write, *read; // cursors; NULL for one slot
} Ring;

typedef struct Phaser {
    Scheduler *s;
    Op *loop, *start;   // of its prologue
    const Map *written; // tensors
    VEC(Ring) rings;
    Ops ends;        // of each phase, its product; or NULL
    Ops small_loads; // that go through no ring
    int registers;   // that a thread has left
    bool staggered;
} Phaser;

// ---- Which loops

// Whether a later trip's value can be worked out from that trip's number alone.
static bool follows_trip(const Phaser *p, const Value *value, int *budget) {
    const Op *loop = p->loop;
    if (!defined_inside(value, loop) || value == loop_trip(loop)) return true;
    if (!value->op || value->op->regions[0] || is_anchored(value->op, p->written) || --*budget < 0)
        return false;
    VEC_EACH(x, &value->op->operands)
        if (!follows_trip(p, *x, budget)) return false;
    return true;
}

static bool can_run_ahead(const Phaser *p, const Op *access) {
    for (int i = 1, budget = MAX_TRACED_OPS; i <= 2 * access_rank(access); i++)
        if (!follows_trip(p, operand(access, i), &budget)) return false;
    return true;
}

static Ring *ring_of(const Phaser *p, const Value *view) {
    VEC_EACH(ring, &p->rings)
        if (view->type.kind == TYPE_VIEW && ring->channel == viewed_channel(view)) return ring;
    return NULL;
}

static bool find_rings(Phaser *p) {
    Arena *arena = scratch(p->s);
    Region *body = p->loop->regions[0];
    bool read_last = false;
    EACH_OP_DEEP(op, body) {
        bool is_plain = op->parent == body;
        if (op->code == OP_ACQUIRE && channel_of(op)->at.ahead) {
            if (loop_around(op) == p->loop) VEC_PUSH(arena, &p->rings, (Ring){.channel = channel_of(op)});
            if (!is_plain) return false;
        }
        VEC_EACH(ring, &p->rings)
            if (op->code == OP_WAIT && channel_of(op) == ring->channel) ring->wait = op;
        VEC_EACH(value, &op->operands) {
            Ring *ring = ring_of(p, *value);
            if (ring && !is_plain) return false;
            if (ring && op->code == OP_COPY) VEC_PUSH(arena, &ring->fills, (Fill){.copy = op});
            read_last |= ring != NULL;
        }
        if (op->code != OP_ISSUE || !is_plain) continue;
        VEC_PUSH(arena, &p->ends, op);
        read_last = false;
    }
    VEC_EACH(ring, &p->rings)
        VEC_EACH(fill, &ring->fills)
            if (!can_run_ahead(p, fill->copy)) return false;
    return p->rings.count && !read_last;
}

static void choose_engines(Phaser *p) {
    int reserved = step_registers(p->s, p->loop);
    VEC_EACH(ring, &p->rings) {
        VEC_EACH(fill, &ring->fills) {
            int registers = prefetch_registers(p->s, fill->copy);
            ring->asynchronous |= fill->copy->at.engine == ENGINE_ASYNC;
            fill->by_registers =
                fill->copy->at.engine != ENGINE_ASYNC && registers + reserved <= p->registers;
            p->registers -= fill->by_registers ? registers : 0;
            if (!fill->by_registers && fill->copy->at.engine != ENGINE_ASYNC)
                diag_remark(p->s->kernel->cx, fill->copy->loc,
                            "this load of '%s' is waited for at once: the registers have no room for it",
                            tensor_name(p->s->kernel, fill->copy));
        }
    }
}

// Loads end in order, so to wait for a trip's scales would be to wait for the fills of later trips.
static void choose_small_loads(Phaser *p) {
    EACH_OP(op, p->loop->regions[0]) {
        if (op->code != OP_LOAD || !is_tile(result(op, 0)) ||
            type_lanes(result(op, 0)->type) > SMALL_LOAD_LANES)
            continue;
        if (p->registers < SMALL_LOAD_REGISTERS + step_registers(p->s, p->loop) ||
            is_anchored(op, p->written) || !can_run_ahead(p, op))
            continue;
        p->registers -= SMALL_LOAD_REGISTERS;
        VEC_PUSH(scratch(p->s), &p->small_loads, op);
    }
}

// ---- Cutting products

// The most of a product's depth whose operands fit in registers at once, or 0.
static int depth_at_once(const Phaser *p, const Op *issue) {
    const MatrixUnit *unit = product_unit(p->s->target, issue);
    int whole = operand(issue, 0)->type.shape[1];
    for (int depth = whole; depth; depth -= unit->k)
        if (whole % depth == 0 && operand_registers(p->s, issue, depth) <= p->registers) return depth;
    return 0;
}

static const char *obstacle_to_staggering(const Phaser *p) {
    int wanted = p->s->target->phase_warps;
    if (warps_at(p->loop) != wanted)
        return arena_printf(scratch(p->s), "that takes %d warps, which larger tiles would have", wanted);
    VEC_EACH(ring, &p->rings)
        if (ring->asynchronous && p->s->limits->one_slot)
            return "shared memory has no room for a second trip's tiles";
    EACH_OP_DEEP(op, p->loop->regions[0])
        if (op->code == OP_ACQUIRE && !channel_of(op)->at.ahead)
            return "an operand that does not run ahead needs barriers of its own";
    VEC_EACH(issue, &p->ends) {
        if (!(*issue)->at.unit) return "a product runs without the matrix units";
        if (MAX_PARTS * depth_at_once(p, *issue) < operand(*issue, 0)->type.shape[1])
            return "the registers have no room for a product's operands";
    }
    return NULL;
}

// Of a view or a tile, in registers.
static Value *build_part(Builder *b, Value *x, int axis, int offset, int width) {
    if (is_tile(x) && width == x->type.shape[axis]) return x;
    Type type = with_width(with_kind(x->type, TYPE_DATA), axis, width);
    Value *part = build_value(b, is_tile(x) ? OP_SLICE : OP_GET, type, VALUES(x));
    part->op->at = (Attributes){.axis = axis, .offset = offset};
    return part;
}

static Op *build_issue(Builder *b, const Op *model, Value *x, Value *y, Value *c) {
    Value *sum = build_value(b, OP_ISSUE, c->type, VALUES(x, y, c));
    sum->op->at = model->at;
    const Layout *layout = result(model, 0)->layout;
    bool whole = shape_equal(c->type, result(model, 0)->type);
    sum->layout = whole ? layout : layout_keep(b->kernel, layout_resized(layout, 0, c->type.shape[0]));
    return sum->op;
}

// The product itself becomes its last part.
static void cut_along_k(Phaser *p, Op *issue, int depth, Ops *parts) {
    Builder b = builder_before(p->s->kernel, issue);
    Value **operands = issue->operands.items;
    for (int k = 0, whole = operands[0]->type.shape[1]; k < whole; k += depth) {
        Value *x = build_part(&b, operands[0], 1, k, depth), *y = build_part(&b, operands[1], 0, k, depth);
        Op *part = k + depth < whole ? build_issue(&b, issue, x, y, operands[2]) : issue;
        VEC_PUSH(scratch(p->s), parts, part);
        if (part != issue) operands[2] = result(part, 0);
        part->operands.items[0] = x;
        part->operands.items[1] = y;
    }
}

static bool halves_along_m(const Phaser *p, const Op *issue) {
    const Value *sum = result(issue, 0);
    int half = sum->type.shape[0] / 2;
    if (sum->type.shape[0] % (2 * product_unit(p->s->target, issue)->m)) return false;
    Layout part = layout_resized(sum->layout, 0, half);
    return layout_same_threads(&part, sum->layout) && layout_reach(&part, 0) == half;
}

static void halve_along_m(Phaser *p, Op *issue) {
    Builder b = builder_before(p->s->kernel, issue);
    int half = result(issue, 0)->type.shape[0] / 2;
    Value *sums[2];
    for (int i = 0; i < 2; i++) {
        Value *x = build_part(&b, operand(issue, 0), 0, i * half, half);
        Op *part = build_issue(&b, issue, x, operand(issue, 1),
                               build_part(&b, operand(issue, 2), 0, i * half, half));
        VEC_PUSH(scratch(p->s), &p->ends, part);
        sums[i] = result(part, 0);
    }
    ir_replace(result(issue, 0), build_concat(&b, sums[0], sums[1], 0));
    op_remove(issue);
}

// One that reads no ring. Where the warps take turns, it gets half of the last product.
static void add_phase(Phaser *p) {
    Op *issue = p->ends.items[p->ends.count - 1];
    int depth = operand(issue, 0)->type.shape[1];
    if (p->staggered && depth % (2 * product_unit(p->s->target, issue)->k) == 0) {
        p->ends.count--;
        cut_along_k(p, issue, depth / 2, &p->ends);
    } else if (p->staggered && halves_along_m(p, issue)) {
        p->ends.count--;
        halve_along_m(p, issue);
    } else {
        VEC_PUSH(scratch(p->s), &p->ends, NULL);
    }
}

// ---- Timing

static void find_reads(Phaser *p) {
    int phase = 0;
    VEC_EACH(ring, &p->rings) ring->first = -1;
    EACH_OP(op, p->loop->regions[0]) {
        VEC_EACH(value, &op->operands) {
            Ring *ring = op->code == OP_COPY ? NULL : ring_of(p, *value);
            if (ring && ring->first < 0) ring->first = phase;
            if (ring) ring->last = phase;
        }
        phase += phase < p->ends.count && op == p->ends.items[phase];
    }
}

// Warps that do not take turns hide their loads behind another block's, if shared memory holds two.
static void choose_slots(Phaser *p) {
    int64_t bytes = 0, half = p->s->target->shared_bytes / 2;
    if (p->loop->at.stages || p->s->limits->hinted_stages) return;
    VEC_EACH(ring, &p->rings) bytes += ring->channel->at.bytes;
    VEC_EACH(ring, &p->rings) {
        int *slots = &ring->channel->at.slots;
        if (!p->staggered && 2 * bytes <= half) *slots = (int)min_of(*slots, half / bytes);
        if (p->rings.count > 1) *slots = (int)min_of(*slots, 2); // Each is refilled while another is read.
        if (!ring->asynchronous || p->s->limits->one_slot) *slots = 1;
    }
}

static void time_fills(Phaser *p) {
    bool crowded = false;
    find_reads(p);
    VEC_EACH(ring, &p->rings) {
        int fewest = ring->asynchronous && p->staggered ? 3 : 2;
        crowded |= ring->last - ring->first == p->ends.count - 1 && ring->channel->at.slots < fewest;
    }
    if (crowded) add_phase(p);
    VEC_EACH(ring, &p->rings) {
        ring->phase = (ring->last + 1) % p->ends.count;
        ring->ahead = ring->channel->at.slots - !ring->phase;
    }
}

// How many groups may stay in flight at the end of a phase, or -1 if the next one needs no new slot.
static int groups_pending(const Phaser *p, int phase) {
    int phases = p->ends.count, least = -1;
    VEC_EACH(ring, &p->rings) {
        if (!ring->asynchronous || ring->first != (phase + 1) % phases) continue;
        int filled = (!ring->first - ring->ahead) * phases + ring->phase, younger = 0;
        for (int time = filled; time <= phase; time++)
            VEC_EACH(other, &p->rings)
                younger += other->asynchronous && (time - other->phase) % phases == 0 &&
                           (time > filled || other > ring);
        least = least < 0 ? younger : (int)min_of(least, younger);
    }
    return least;
}

// ---- Fills

static Value *on_trip(const Phaser *p, Builder *b, Map *map, Value *value) {
    if (!defined_inside(value, p->loop) || set_has(map, value)) return mapped(map, value);
    VEC_EACH(x, &value->op->operands) on_trip(p, b, map, *x);
    clone_op(b, value->op, map);
    return mapped(map, value);
}

// Maps the loop's trip to the one `distance` after `trip`, or to the last. Returns whether that one exists.
static Value *map_later_trip(const Phaser *p, Builder *b, Map *map, Value *trip, int distance) {
    Value *count = operand(p->loop, 0), *later = build_with_int(b, OP_ADD, trip, distance);
    Facts facts = facts_of(p->s->facts, count);
    Value *exists = facts.min >= 0 && facts.max <= INT32_MAX - distance ? build_binary(b, OP_LT, later, count)
                                                                        : has_trips(b, count, trip, distance);
    later = build_select(b, exists, later, build_with_int(b, OP_SUB, count, 1));
    map_value(b->kernel, map, loop_trip(p->loop), build_trip(b, later, count));
    return exists;
}

// The copy of a later trip, into `view`. Past the last trip it reads nothing, but is still issued: a branch
// would leave the number of loads in flight unknown.
static Op *build_copy_ahead(const Phaser *p, Builder *b, const Op *copy, Value *view, Value *trip,
                            int distance) {
    Map map = {0};
    Value *exists = map_later_trip(p, b, &map, trip, distance);
    map_value(b->kernel, &map, access_extra(copy, 0), view);
    int moving = 0; // the dimension whose limit costs least to change
    for (int d = 0; d < access_rank(copy); d++) {
        if (defined_inside(access_index(copy, d), p->loop)) moving = d;
        on_trip(p, b, &map, access_index(copy, d));
        on_trip(p, b, &map, access_end(copy, d));
    }
    Op *made = clone_op(b, copy, &map);
    Builder before = builder_before(b->kernel, made);
    bool minded = copy->at.axes.items[moving] < 0 || copy->at.exact >> moving & 1;
    Value *end = minded ? access_end(made, moving) : operand(access_tensor(copy), moving);
    made->operands.items[2 + 2 * moving] =
        build_select(&before, exists, end, build_int(&before, end->type.element, 0));
    made->at.exact |= 1 << moving;
    return made;
}

// Before the loop, `distance` may be negative: that trip's slot needs no fill, but the next one's its load.
static void build_fill(const Phaser *p, Builder *b, Ring *ring, Value *trip, int distance) {
    Value *slot = ring->write ? build_slot(b, OP_POSITION, ring->write) : build_int(b, I32, 0);
    VEC_EACH(fill, &ring->fills) {
        const Value *model = access_extra(fill->copy, 0);
        b->loc = fill->copy->loc;
        Value *view = build_view(b, operand(model->op, 0), slot, model->type);
        if (distance >= 0 && !fill->by_registers) build_copy_ahead(p, b, fill->copy, view, trip, distance);
        if (distance >= 0 && fill->by_registers) build_op(b, OP_PUT, VALUES(view, fill->tile));
        if (distance >= -1 && fill->by_registers)
            fill->tile =
                load_instead(b->kernel, build_copy_ahead(p, b, fill->copy, view, trip, distance + 1));
    }
    if (ring->asynchronous) build_op(b, OP_COPY_GROUP, 0, NULL);
    if (ring->write && distance >= 0) build_op(b, OP_ADVANCE, VALUES(ring->write));
}

static void build_fills(const Phaser *p, Builder *b, int phase, Value *trip, int distance) {
    VEC_EACH(ring, &p->rings)
        if (ring->phase == phase) build_fill(p, b, ring, trip, distance + ring->ahead);
}

static void build_wait(const Phaser *p, Builder *b, int phase) {
    int pending = groups_pending(p, phase);
    if (pending >= 0) build_op(b, OP_COPY_WAIT, 0, NULL)->at.pending = pending;
}

// ---- The loop

static void take_over_rings(Phaser *p, Builder *b) {
    Builder top = builder_before(b->kernel, p->loop->regions[0]->first);
    VEC_EACH(ring, &p->rings) {
        int slots = ring->channel->at.slots;
        ring->write = slots > 1 ? build_handle(b, OP_CURSOR, slots) : NULL;
        ring->read = slots > 1 ? build_handle(b, OP_CURSOR, slots) : NULL;
        ir_replace(result(ring->wait, 0),
                   ring->read ? build_slot(&top, OP_POSITION, ring->read) : build_int(b, I32, 0));
        VEC_EACH(fill, &ring->fills) op_remove(fill->copy);
    }
    EACH_OP(op, p->loop->regions[0])
        if (is_ring_op(op)) op_remove(op);
    VEC_EACH(ring, &p->rings) ring->channel->at.ahead = false;
}

// The fills of the trips before the first, as if there were such.
static void build_prologue(Phaser *p, Builder *b) {
    int trips = 0;
    VEC_EACH(ring, &p->rings) trips = (int)max_of(trips, ring->ahead + 1);
    Value *zero = build_int(b, operand(p->loop, 0)->type.element, 0);
    p->start = build_op(b, OP_SYNC, 0, NULL);
    for (int trip = -trips; trip < 0; trip++)
        for (int phase = 0; phase < p->ends.count; phase++) build_fills(p, b, phase, zero, trip);
    b->loc = p->loop->loc;
    build_wait(p, b, p->ends.count - 1);
    build_op(b, OP_SYNC, 0, NULL);
    if (p->staggered) build_op(b, OP_STAGGER, 0, NULL);
    VEC_EACH(ring, &p->rings) {
        VEC_EACH(fill, &ring->fills) {
            if (!fill->by_registers) continue;
            fill->carried = loop_carry(b->kernel, p->loop, fill->tile);
            fill->tile = loop_argument(p->loop, fill->carried);
        }
    }
}

static void build_phases(Phaser *p) {
    Kernel *kernel = p->s->kernel;
    Builder b = builder_before(kernel, p->loop->regions[0]->first);
    for (int phase = 0; phase < p->ends.count; phase++) {
        Op *issue = p->ends.items[phase];
        build_fills(p, &b, phase, loop_trip(p->loop), 0);
        if (issue) b = p->staggered ? builder_before(kernel, issue) : builder_after(kernel, issue);
        build_wait(p, &b, phase);
        build_op(&b, p->staggered ? OP_SWAP : OP_SYNC, 0, NULL);
        if (!p->staggered) continue;
        if (issue) b = builder_after(kernel, issue);
        build_op(&b, OP_SWAP, 0, NULL)->at.edge = true;
    }
    b = builder_at_end(&b, p->loop->regions[0]);
    bool in_flight = false;
    VEC_EACH(ring, &p->rings) {
        in_flight |= ring->asynchronous;
        if (ring->read) build_op(&b, OP_ADVANCE, VALUES(ring->read));
        VEC_EACH(fill, &ring->fills)
            if (fill->by_registers) *loop_next(p->loop, fill->carried) = fill->tile;
    }
    b = builder_after(kernel, p->loop);
    if (p->staggered) build_op(&b, OP_STAGGER, 0, NULL)->at.edge = true;
    if (in_flight) build_op(&b, OP_COPY_WAIT, 0, NULL);
}

// Each is issued a trip early, ahead of that trip's fills.
static void carry_small_loads(const Phaser *p) {
    Kernel *kernel = p->s->kernel;
    if (!p->small_loads.count) return;
    Builder before = builder_before(kernel, p->start),
            top = builder_before(kernel, p->loop->regions[0]->first);
    Map first = {0}, next = {0};
    map_later_trip(p, &before, &first, build_int(&before, operand(p->loop, 0)->type.element, 0), 0);
    map_later_trip(p, &top, &next, loop_trip(p->loop), 1);
    VEC_EACH(load, &p->small_loads) {
        Value *tile = result(*load, 0);
        int i = loop_carry(kernel, p->loop, on_trip(p, &before, &first, tile));
        *loop_next(p->loop, i) = on_trip(p, &top, &next, tile);
    }
    // Only now, since one may need another's value on a different trip.
    for (int i = 0, first_carried = p->loop->results.count - p->small_loads.count; i < p->small_loads.count;
         i++)
        ir_replace(result(p->small_loads.items[i], 0), loop_argument(p->loop, first_carried + i));
}

static void phase_loop(Phaser *p) {
    p->registers = registers_left(p->s, p->loop);
    choose_engines(p);
    choose_small_loads(p);
    const char *obstacle = obstacle_to_staggering(p);
    if (obstacle)
        diag_remark(p->s->kernel->cx, p->loop->loc, "this loop's warps do not swap phases: %s", obstacle);
    p->staggered = !obstacle;
    choose_slots(p);
    if (p->staggered) {
        Ops whole = p->ends;
        p->ends = (Ops){0};
        VEC_EACH(issue, &whole) cut_along_k(p, *issue, depth_at_once(p, *issue), &p->ends);
    }
    time_fills(p);
    Value *count = operand(p->loop, 0);
    Builder b = builder_before(p->s->kernel, p->loop);
    if (facts_of(p->s->facts, count).min <= 0)
        p->loop = guard_loop(b.kernel, p->loop, build_with_int(&b, OP_NE, count, 0));
    b = builder_before(b.kernel, p->loop);
    take_over_rings(p, &b);
    build_prologue(p, &b);
    build_phases(p);
    carry_small_loads(p);
}

void make_phases(Scheduler *s, Op *grid) {
    if (grid->at.schedule != SCHEDULE_TEMPORAL || !s->target->phase_warps) return;
    int64_t bytes = EXCHANGE_BYTES;
    EACH_OP(op, grid->regions[0]) bytes += op->code == OP_CHANNEL ? op->at.bytes : 0;
    if (s->limits->one_slot && bytes > s->target->shared_bytes) {
        diag_remark(
            s->kernel->cx, grid->loc,
            "this grid's warps do not swap phases: a trip's tiles do not fit in shared memory at once");
        return;
    }
    Map written = tensors_written(scratch(s), grid);
    Ops loops = ops_with(s->kernel, grid->regions[0], OP_FOR);
    VEC_EACH(loop, &loops) {
        Phaser p = {.s = s, .loop = *loop, .written = &written};
        if (!is_sequential_loop(*loop) || (*loop)->at.stages == 1 || s->limits->hinted_stages == 1) continue;
        VEC_EACH(value, &(*loop)->operands) *value = resolved(*value);
        ir_resolve((*loop)->regions[0]);
        if (find_rings(&p))
            phase_loop(&p);
        else if (p.rings.count && contains(*loop, OP_ISSUE) && warps_at(*loop) == s->target->phase_warps)
            diag_remark(s->kernel->cx, (*loop)->loc,
                        "this loop's warps do not swap phases: not every trip loads and multiplies alike");
    }
}
