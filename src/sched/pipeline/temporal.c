// Places the ops of a loop under the temporal schedule, where the warps that compute also load. Barriers cut
// a trip into *intervals*: one for the whole trip, or one for each product. A ring is waited for at the start
// of the first interval that reads it, and refilled in the interval after the last, so one barrier serves
// both, and younger loads always stay in flight:
//
//     for t { wait K(t); barrier; fill V(t + 1); multiply
//             wait V(t); barrier; fill K(t + 2); multiply }
//
// A fill that no engine can do in the background puts a tile that was loaded into registers a trip earlier.
//
// With wave groups, a product's operands are read into registers before the barrier that ends its interval,
// and half of the waves run half an interval behind: each group multiplies while the other moves memory.
// Needs: channels, in one sequential program. Leaves: places and lags, and no channel marked {ahead}.
#include "../channel/copies.h"
#include "pipeline.h"

enum { FEW_REGISTERS = 2 };  // cost less than waiting for a load, even if there is no room
enum { MAX_INTERVALS = 16 }; // bounds the work, since each ring's fill starts as a copy of the loop's body

typedef struct Ring {
    Op *channel;
    Ops direct, staged; // its copies: straight to shared memory, and through registers
    bool asynchronous;  // whether any of its copies is asynchronous
    int first, last;    // the first and last intervals that read it
    int interval, lead; // it is filled in `interval`, for the trip that is `lead` trips later
    Op *acquire, *commit, *wait, *release;
    Ops fill, reload; // the ops that write the slot, and those that load the next tiles into registers
} Ring;

typedef struct Planner {
    Scheduler *s;
    Op *loop;
    VEC(Ring) rings;
    Ops ends;      // the product that ends each interval, or NULL
    int registers; // how many a thread has to spare
    bool wave_groups;
    Op *lagging;     // the last step of the last product, if it runs on into the next trip
    Ops first_reads; // the loads of that product's first fragments
    int place;
} Planner;

static Ring *ring_of(const Planner *p, const Op *channel) {
    VEC_EACH(ring, &p->rings)
        if (ring->channel == channel) return ring;
    return NULL;
}

static int intervals(const Planner *p) {
    return p->ends.count;
}

// ---- Rings

static void find_rings(Planner *p) {
    Scheduler *s = p->s;
    p->registers =
        register_budget(s, warps_at(p->loop)) - registers_needed(s->kernel, s->target, p->loop).most;
    EACH_OP_DEEP(op, p->loop->regions[0]) {
        if (op->code == OP_ACQUIRE && channel_of(op)->at.ahead && loop_around(op) == p->loop)
            VEC_PUSH(scratch(s), &p->rings, (Ring){.channel = channel_of(op), .first = -1});
        Ring *ring = op->code == OP_COPY ? ring_of(p, viewed_channel(view_of(op))) : NULL;
        if (!ring) continue;
        bool asynchronous = op->at.engine == ENGINE_ASYNC;
        bool staged = !asynchronous && staging_registers(s, op) <= max_of(p->registers, FEW_REGISTERS);
        if (staged) p->registers -= staging_registers(s, op);
        if (!asynchronous && !staged)
            diag_remark(s->kernel->cx, op->loc,
                        "this load of '%s' is waited for at once: the registers have no room for it; smaller "
                        "tiles would leave some",
                        tensor_name(s->kernel, op));
        ring->asynchronous |= asynchronous;
        VEC_PUSH(scratch(s), staged ? &ring->staged : &ring->direct, op);
    }
}

static void note_reads(Planner *p, const Op *op, int interval) {
    VEC_EACH(value, &op->operands) {
        Ring *ring = (*value)->type.kind == TYPE_VIEW && op->code != OP_COPY
                         ? ring_of(p, viewed_channel(*value))
                         : NULL;
        if (ring && ring->first < 0) ring->first = interval;
        if (ring) ring->last = interval;
    }
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP(inner, op->regions[r]) note_reads(p, inner, interval);
}

// ---- Products in steps

// Reads a part of a view, or slices a part of a tile, into registers.
static Value *build_part(Builder *b, Value *x, int axis, int offset, int width) {
    Type type = with_width(with_kind(x->type, TYPE_DATA), axis, width);
    Value *part = build_value(b, is_tile(x) ? OP_SLICE : OP_GET, type, VALUES(x));
    part->op->at = (Attributes){.axis = axis, .offset = offset};
    return part;
}

static Value *part_along_k(Builder *b, Value *x, int axis, int offset, int depth) {
    return is_tile(x) && depth == x->type.shape[axis] ? x : build_part(b, x, axis, offset, depth);
}

static Op *build_issue(Builder *b, const Op *model, Value *const *operands) {
    const Value *c = operands[2];
    Value *accumulator = build_value(b, OP_ISSUE, c->type, model->operands.count, operands);
    accumulator->op->at = model->at;
    const Layout *layout = result(model, 0)->layout;
    bool whole = shape_equal(c->type, result(model, 0)->type);
    accumulator->layout =
        whole ? layout : layout_keep(b->kernel, layout_resized(layout, 0, c->type.shape[0]));
    return accumulator->op;
}

// Cuts a product along K into steps whose operands are in registers. The original op becomes the last step.
static void cut_along_k(Planner *p, Op *issue, int depth, Ops *steps) {
    Builder b = builder_before(p->s->kernel, issue);
    Value **operands = issue->operands.items, *uncut[FIRST_SCALES + 2];
    EACH_FACTOR(i, issue) uncut[i] = operands[i];
    for (int k = 0, whole = operands[0]->type.shape[1]; k < whole; k += depth) {
        EACH_FACTOR(i, issue) {
            int run = i < FIRST_SCALES ? 1 : issue->at.width;
            operands[i] = part_along_k(&b, uncut[i], !outer_axis(i), k / run, depth / run);
        }
        Op *step = k + depth < whole ? build_issue(&b, issue, operands) : issue;
        VEC_PUSH(scratch(p->s), steps, step);
        if (step != issue) operands[2] = result(step, 0);
    }
}

static bool can_halve_along_m(const Planner *p, const Op *issue) {
    const Value *accumulator = result(issue, 0);
    int half = accumulator->type.shape[0] / 2;
    if (accumulator->type.shape[0] % (2 * product_unit(p->s->target, issue)->m)) return false;
    Layout part = layout_resized(accumulator->layout, 0, half);
    return layout_same_threads(&part, accumulator->layout) && layout_reach(&part, 0) == half;
}

static void halve_along_m(Planner *p, Op *issue) {
    Builder b = builder_before(p->s->kernel, issue);
    int half = result(issue, 0)->type.shape[0] / 2;
    Value *accumulators[2];
    for (int i = 0; i < 2; i++) {
        Value *operands[FIRST_SCALES + 2];
        for (int j = 0; j < issue->operands.count; j++)
            operands[j] =
                outer_axis(j) == 1 ? operand(issue, j) : build_part(&b, operand(issue, j), 0, i * half, half);
        Op *part = build_issue(&b, issue, operands);
        VEC_PUSH(scratch(p->s), &p->ends, part);
        accumulators[i] = result(part, 0);
    }
    ir_replace(result(issue, 0), build_concat(&b, accumulators[0], accumulators[1], 0));
    op_remove(issue);
    ir_resolve(p->loop->regions[0]);
}

// The most of a product's depth whose operands fit in registers at once, but no less than one instruction's.
static int depth_at_once(const Planner *p, const Op *issue) {
    int whole = operand(issue, 0)->type.shape[1], step = product_unit(p->s->target, issue)->k, depth = whole;
    int room = p->registers + fragment_registers_for(p->s->target, issue, step);
    while (depth > step && (whole % depth || fragment_registers_for(p->s->target, issue, depth) > room))
        depth -= step;
    return depth;
}

// Where even one instruction's depth does not fit in registers, A is read in halves.
static void cut_for_registers(Planner *p, Op *issue) {
    int depth = operand(issue, 0)->type.shape[1];
    if (p->registers >= 0 || depth > product_unit(p->s->target, issue)->k || !can_halve_along_m(p, issue)) {
        cut_along_k(p, issue, depth_at_once(p, issue), &p->ends);
        return;
    }
    Builder b = builder_before(p->s->kernel, issue);
    EACH_FACTOR(i, issue)
    if (outer_axis(i) == 1)
        issue->operands.items[i] =
            part_along_k(&b, operand(issue, i), 0, 0, operand(issue, i)->type.shape[0]);
    halve_along_m(p, issue);
    // The second half is read early and kept whole, so that it is long enough to cover the other group's
    // copies.
    Op *first = p->ends.items[intervals(p) - 2], *second = p->ends.items[intervals(p) - 1];
    if (!can_halve_along_m(p, first)) return;
    p->ends.count -= 2;
    halve_along_m(p, first);
    EACH_FACTOR(i, second)
    if (!outer_axis(i)) op_move_before(operand(second, i)->op, p->ends.items[intervals(p) - 1]);
    VEC_PUSH(scratch(p->s), &p->ends, second);
}

static bool is_warp_product(const Op *op) {
    return op->code == OP_ISSUE && op->at.unit && !op->at.asynchronous;
}

// Where a loop ends by adding a product of two rings to what it carries, the last step of that product runs
// in the next trip. It keeps the unit busy while that trip's copies start and its first fragments arrive.
static void lag_last_step(Planner *p, Op *issue) {
    const Value *accumulator = result(issue, 0);
    int step = product_unit(p->s->target, issue)->k;
    bool only_carried =
        accumulator->uses.count == 1 && accumulator->uses.items[0].op == p->loop->regions[0]->last;
    if (!only_carried || is_tile(operand(issue, 0)) || operand(issue, 0)->type.shape[1] == step) return;
    const Value *carried = loop_argument(p->loop, accumulator->uses.items[0].operand - 1);
    if (operand(issue, 2) != carried || carried->uses.count > 1) return;
    if (p->registers < fragment_registers_for(p->s->target, issue, step)) return;
    if (settle(&p->s->placement->overlap, OVERLAP_TRIPS) != OVERLAP_TRIPS) return;
    Ops steps = {0};
    cut_along_k(p, issue, step, &steps);
    for (int i = 1; i < steps.count; i++) // Each step's fragments are read during the step before.
        EACH_FACTOR(which, issue)
    op_move_before(operand(steps.items[i], which)->op, steps.items[i - 1]);
    EACH_FACTOR(which, issue) {
        Op *get = operand(steps.items[0], which)->op;
        if (get->code == OP_GET && ring_of(p, viewed_channel(view_of(get))))
            VEC_PUSH(scratch(p->s), &p->first_reads, get);
    }
    p->lagging = issue;
}

// ---- Intervals

static void find_intervals(Planner *p) {
    Scheduler *s = p->s;
    Placement *placement = s->placement;
    Ops products = {0};
    EACH_OP(op, p->loop->regions[0])
        if (is_warp_product(op)) VEC_PUSH(scratch(s), &products, op);
    bool few = products.count && products.count <= MAX_INTERVALS;
    if (few && warps_at(p->loop) == s->target->wave_group_warps)
        p->wave_groups = settle(&placement->groups, GROUPS_ALTERNATE) == GROUPS_ALTERNATE;
    if (!products.count && contains(p->loop, OP_ISSUE) && warps_at(p->loop) == s->target->wave_group_warps)
        diag_remark(s->kernel->cx, p->loop->loc,
                    "this loop has no wave groups: they need a product on the matrix unit in every trip");
    if (p->wave_groups) {
        VEC_EACH(issue, &products) cut_for_registers(p, *issue);
    } else if (few && products.count > 1 &&
               settle(&placement->barriers, s->target->loads_in_order ? BARRIERS_PRODUCT : BARRIERS_TRIP) ==
                   BARRIERS_PRODUCT) {
        p->ends = products;
        p->ends.items[products.count - 1] = NULL;
    } else {
        VEC_PUSH(scratch(s), &p->ends, NULL);
        if (products.count == 1 && !s->target->loads_in_order) lag_last_step(p, products.items[0]);
    }
}

// Adds an interval that reads no ring. Wave groups give it half of the last product.
static void add_interval(Planner *p) {
    Op *issue = p->ends.items[intervals(p) - 1];
    int depth = issue ? operand(issue, 0)->type.shape[1] : 0;
    if (issue && depth % (2 * product_unit(p->s->target, issue)->k) == 0) {
        p->ends.count--;
        cut_along_k(p, issue, depth / 2, &p->ends);
    } else if (issue && can_halve_along_m(p, issue)) {
        p->ends.count--;
        halve_along_m(p, issue);
    } else {
        VEC_PUSH(scratch(p->s), &p->ends, NULL);
    }
}

// A ring that passes through registers needs one slot, if a barrier has to follow its reads anyway. Rings
// that are refilled while another is read need two.
static void settle_slots(Planner *p) {
    if (p->loop->at.stages || p->s->asked->stages) return;
    VEC_EACH(ring, &p->rings) {
        int *slots = &ring->channel->at.slots;
        if (intervals(p) > 1 && p->rings.count > 1) *slots = (int)min_of(*slots, 2);
        if (!ring->asynchronous && p->s->target->loads_in_order) *slots = 1;
    }
}

static void time_fills(Planner *p) {
    int interval = 0;
    EACH_OP(op, p->loop->regions[0]) {
        note_reads(p, op, interval);
        interval += interval < intervals(p) && op == p->ends.items[interval];
    }
    bool reads_after_products = false, crowded = false;
    VEC_EACH(ring, &p->rings) reads_after_products |= ring->last == intervals(p);
    if (reads_after_products) VEC_PUSH(scratch(p->s), &p->ends, NULL);
    VEC_EACH(ring, &p->rings) {
        int fewest = ring->asynchronous && p->wave_groups ? 3 : 2;
        crowded |= ring->last - ring->first == intervals(p) - 1 && ring->channel->at.slots < fewest;
    }
    if (crowded) add_interval(p);
    VEC_EACH(ring, &p->rings) {
        ring->interval = (ring->last + 1) % intervals(p);
        ring->lead = ring->channel->at.slots - !ring->interval;
    }
}

// ---- Each ring gets channel ops of its own, outside any branch

static void absorb(Planner *p, Ring *into, const Ring *ring) {
    Arena *arena = scratch(p->s);
    into->channel->at.text =
        arena_printf(&p->s->kernel->cx->arena, "%s, %s", into->channel->at.text, ring->channel->at.text);
    into->asynchronous |= ring->asynchronous;
    VEC_EACH(copy, &ring->direct) VEC_PUSH(arena, &into->direct, *copy);
    VEC_EACH(copy, &ring->staged) VEC_PUSH(arena, &into->staged, *copy);
    VEC_EACH(use, &result(ring->channel, 0)->uses) {
        if (use->op->code == OP_BUFFER)
            move_buffer(use->op, into->channel);
        else
            use->op->operands.items[0] = result(into->channel, 0);
    }
}

static void merge_rings(Planner *p) {
    int kept = 0;
    VEC_EACH(ring, &p->rings) {
        Ring *twin = p->rings.items;
        while (twin < p->rings.items + kept &&
               (twin->first != ring->first || twin->last != ring->last || twin->lead != ring->lead))
            twin++;
        if (twin < p->rings.items + kept)
            absorb(p, twin, ring);
        else
            p->rings.items[kept++] = *ring;
    }
    p->rings.count = kept;
}

// Moves the rings' channel ops out of branches, since a trip takes its slots even if it skips its loads.
// Returns the trip's other ops.
static Ops hoist_channel_ops(Planner *p) {
    Region *body = p->loop->regions[0];
    Ops old = {0}, trip = {0};
    EACH_OP_DEEP(op, body)
        if (is_channel_op(op) && ring_of(p, channel_of(op))) VEC_PUSH(scratch(p->s), &old, op);
    VEC_EACH(op, &old) op_remove(*op);
    EACH_OP(op, body)
        if (op != body->last) VEC_PUSH(scratch(p->s), &trip, op);
    Builder top = builder_before(p->s->kernel, body->first), end = builder_before(p->s->kernel, body->last);
    VEC_EACH(ring, &p->rings) {
        Value *channel = result(ring->channel, 0);
        top.loc = end.loc = ring->channel->loc;
        ring->acquire = build_slot(&top, OP_ACQUIRE, channel)->op;
        ring->commit = build_op(&top, OP_COMMIT, VALUES(channel));
        ring->commit->at.asynchronous = ring->asynchronous;
        ring->wait = build_slot(&top, OP_WAIT, channel)->op;
        ring->release = build_op(&end, OP_RELEASE, VALUES(channel));
    }
    VEC_EACH(op, &old) {
        const Ring *ring = ring_of(p, channel_of(*op));
        if ((*op)->results.count)
            ir_replace(result(*op, 0), result((*op)->code == OP_WAIT ? ring->wait : ring->acquire, 0));
    }
    return trip;
}

// Copies a trip, with its own carried values, and keeps only the effects among `copies`. What those do not
// need is then dead. `twins` receives their clones.
static Ops slice_trip(Planner *p, const Ops *trip, const Ops *copies, Op *before, Ops *twins) {
    Kernel *kernel = p->s->kernel;
    Builder b = builder_before(kernel, before);
    Map map = {0}, wanted = {0};
    Ops slice = {0}, others = {0};
    int carried = p->loop->results.count;
    for (int i = 0; i < carried; i++)
        map_value(kernel, &map, loop_argument(p->loop, i),
                  loop_argument(p->loop, loop_carry(kernel, p->loop, *loop_initial(p->loop, i))));
    VEC_EACH(op, trip) VEC_PUSH(scratch(p->s), &slice, clone_op(&b, *op, &map));
    for (int i = 0; i < carried; i++)
        *loop_next(p->loop, carried + i) = mapped(&map, resolved(*loop_next(p->loop, i)));
    VEC_EACH(copy, copies) set_add(p->s, &wanted, mapped(&map, view_of(*copy)));
    for (Op *op = slice.items[0]; op != before; op = next_op_deep(op, p->loop->regions[0]))
        if (is_effect(op))
            VEC_PUSH(scratch(p->s), op->code == OP_COPY && set_has(&wanted, view_of(op)) ? twins : &others,
                     op);
    VEC_EACH(op, &others) op_remove(*op);
    return slice;
}

// Turns a copy into a load, which gives zeros on a trip that skips it, and a put at the loop's own level.
static void stage_in_registers(Planner *p, Ring *ring, Op *copy) {
    Kernel *kernel = p->s->kernel;
    const Value *view = view_of(copy);
    Builder b = builder_before(kernel, p->loop);
    Value *tile = load_instead(kernel, copy),
          *zeros = build_splat(&b, build_bits(&b, tile->type.element, 0), tile->type);
    b = (Builder){kernel, ring->commit, tile->op->loc};
    for (Op *op = tile->op; parent_op(op) != p->loop; op = parent_op(op)) {
        bool first = op->parent == parent_op(op)->regions[0];
        tile = branch_yield(kernel, parent_op(op), first ? tile : zeros, first ? zeros : tile);
    }
    Value *slot = build_view(&b, operand(view->op, 0), result(ring->acquire, 0), view->type);
    VEC_PUSH(scratch(p->s), &ring->fill, build_op(&b, OP_PUT, VALUES(slot, tile)));
}

static void separate_fills(Planner *p, const Ops *trip) {
    VEC_EACH(ring, &p->rings) {
        Ops twins = {0};
        if (ring->direct.count) ring->fill = slice_trip(p, trip, &ring->direct, ring->commit, &(Ops){0});
        if (!ring->staged.count) continue;
        Op *before = ring->commit->previous;
        slice_trip(p, trip, &ring->staged, ring->commit, &twins);
        VEC_EACH(copy, &twins) stage_in_registers(p, ring, *copy);
        for (Op *op = before->next; op != ring->commit; op = op->next)
            if (op->code != OP_PUT) VEC_PUSH(scratch(p->s), &ring->reload, op);
    }
    VEC_EACH(ring, &p->rings) {
        VEC_EACH(copy, &ring->direct) op_remove(*copy);
        VEC_EACH(copy, &ring->staged) op_remove(*copy);
    }
}

// ---- Places

static void place(Planner *p, Op *op, int lag) {
    if (op->at.place) return;
    op->at.place = ++p->place;
    op->at.lag = lag;
}

static void place_waits(Planner *p, int interval) {
    VEC_EACH(ring, &p->rings)
        if (ring->first == interval % intervals(p)) place(p, ring->wait, -(interval / intervals(p)));
}

static void place_reload(Planner *p, const Ring *ring) {
    VEC_EACH(op, &ring->reload) place(p, *op, -ring->lead - 1);
}

static void place_fills(Planner *p, int interval) {
    VEC_EACH(ring, &p->rings)
        if (ring->interval == interval) place(p, ring->acquire, -ring->lead);
    VEC_EACH(op, &p->first_reads) place(p, *op, 0); // Reads cannot be moved past a later copy.
    VEC_EACH(ring, &p->rings) {
        if (ring->interval != interval) continue;
        VEC_EACH(op, &ring->fill) place(p, *op, -ring->lead);
        place(p, ring->commit, -ring->lead);
        if (!ring->asynchronous || !p->wave_groups) place_reload(p, ring);
    }
}

static void place_swap(Planner *p, bool edge) {
    Builder b = builder_before(p->s->kernel, p->loop->regions[0]->last);
    Op *swap = build_op(&b, OP_SWAP, 0, NULL);
    swap->at.edge = edge;
    place(p, swap, 0);
}

static void place_trip(Planner *p, const Ops *trip) {
    Op *const *next = trip->items, *const *last = trip->items + trip->count;
    for (int interval = 0; interval < intervals(p); interval++) {
        Op *end = p->ends.items[interval];
        if (!p->wave_groups) place_waits(p, interval);
        place_fills(p, interval);
        if (p->lagging) place(p, p->lagging, 1);
        while (next < last && *next != end) place(p, *next++, 0);
        if (p->wave_groups) place_waits(p, interval + 1);
        VEC_EACH(ring, &p->rings) // A wait counts only copies, so it would cover as many of these loads more.
            if (ring->interval == interval) place_reload(p, ring);
        if (p->wave_groups) place_swap(p, false);
        if (end) place(p, *next++, 0);
        if (p->wave_groups) place_swap(p, true);
        VEC_EACH(ring, &p->rings)
            if (ring->last == interval) place(p, ring->release, 0);
    }
    while (next < last) place(p, *next++, 0);
}

static void plan_loop(Planner *p) {
    find_intervals(p);
    settle_slots(p);
    time_fills(p);
    merge_rings(p);
    Ops trip = hoist_channel_ops(p);
    separate_fills(p, &trip);
    place_trip(p, &trip);
    bool in_flight = false;
    VEC_EACH(ring, &p->rings) in_flight |= ring->asynchronous;
    Builder after = builder_after(p->s->kernel, p->loop);
    if (in_flight) build_op(&after, OP_COPY_WAIT, 0, NULL);
}

void plan_temporal_loops(Scheduler *s, Op *grid) {
    if (grid->at.schedule != SCHEDULE_TEMPORAL) return;
    Region *body = grid->regions[0];
    Ops loops = ops_with(s->kernel, body, OP_FOR);
    ir_find_uses(s->kernel, body);
    VEC_EACH(loop, &loops) {
        Planner p = {.s = s, .loop = *loop};
        if (is_sequential_loop(*loop)) find_rings(&p);
        if (p.rings.count) plan_loop(&p);
    }
    grid->at.stages = 1;
    remove_dead_code(s->kernel);
    EACH_OP(op, body) {
        if (op->code != OP_CHANNEL) continue;
        op->at.ahead = false;
        grid->at.stages = (int)max_of(grid->at.stages, op->at.slots);
    }
    s->placement->stages = grid->at.stages;
}
