// Keeps the matrix unit busy from one trip of a loop to the next, by putting off the *tail* of each trip
// until the next one has started its own products:
//
//     if count != 0 { head(0); for t in 1..count { head(t), with tail(t - 1) inside it }; tail(count - 1) }
//
// Where a loop's products only add to what it carries, the tail is the wait for them and the release of their
// slots, so one trip's products are always in flight. Otherwise the tail is the last product with all that
// depends on it, and that runs beside the vector work on the product before it. For attention this gives
// QK(t), then PV(t - 1) beside softmax(t).
//
// The last wait stands inside the guard, since ptxas serializes products that are in flight where paths join.
// Needs: channels, in one sequential program.
#include "heddle/sched.h"

typedef struct Rotation {
    Scheduler *s;
    Op *loop;
    Ops issues;
    Map delayed; // the tail's ops and results, and the carried values that only it may read
    Ops head, tail;
    // The steady state runs head[..head_split], tail[..tail_split], head[..head_rest], then the rest of each.
    int head_split, tail_split, head_rest;
    Op *covering;    // the finish that leaves products in flight in the steady state
    int pending;     // how many
    Values crossing; // from a trip's head to its tail
} Rotation;

static Op *finish_of(const Op *issue) {
    return result(issue, 0)->uses.items[0].op;
}

// Whether the operand stays as it is while the next trip starts.
static bool outlasts_trip(const Op *loop, const Value *x) {
    if (x->type.kind != TYPE_VIEW) return !defined_inside(x, loop);
    return !defined_inside(operand(x->op, 1), loop) || viewed_channel(x)->at.slots > 1;
}

static bool reads_channel(const Op *issue, const Op *channel) {
    for (int i = 0; i < 2; i++)
        if (operand(issue, i)->type.kind == TYPE_VIEW && viewed_channel(operand(issue, i)) == channel)
            return true;
    return false;
}

static void delay(Rotation *r, const Op *op) {
    set_add(r->s, &r->delayed, op);
    VEC_EACH(value, &op->results) set_add(r->s, &r->delayed, *value);
}

static bool is_delayed(const Rotation *r, const void *op_or_value) {
    return set_has(&r->delayed, op_or_value);
}

// ---- Products that only accumulate

// Follows a carried value through the products that add to it, and counts them; 0 if anything else sees it.
static int chain_length(const Op *loop, int carried) {
    const Value *value = loop_argument(loop, carried);
    for (int length = 0, unit = 0; value->uses.count == 1; length++) {
        Use use = value->uses.items[0];
        if (use.op == loop->regions[0]->last) return use.operand == carried + 1 ? length : 0;
        if (use.op->code != OP_ISSUE || use.operand != 2 || (unit && unit != use.op->at.unit)) return 0;
        unit = use.op->at.unit;
        value = result(finish_of(use.op), 0);
    }
    return 0;
}

static bool plan_accumulation(Rotation *r) {
    Op *loop = r->loop;
    Region *body = loop->regions[0];
    int chained = 0;
    for (int i = 0; i < loop->results.count; i++) chained += chain_length(loop, i);
    if (chained != r->issues.count) return false;
    VEC_EACH(it, &r->issues)
        if (is_tile(operand(*it, 0)) && !outlasts_trip(loop, operand(*it, 0))) return false;
    VEC_EACH(it, &r->issues) {
        ir_replace(result(finish_of(*it), 0), result(*it, 0));
        op_remove(finish_of(*it));
    }
    ir_resolve(body);
    Builder end = builder_before(r->s->kernel, body->last);
    end.loc = r->issues.items[0]->loc;
    r->covering = build_op(&end, OP_FINISH, 0, NULL);
    op_remove(r->covering);
    VEC_PUSH(scratch(r->s), &r->tail, r->covering);
    // The tail comes as late as it can: last, or before the next trip needs a channel's only slot.
    bool is_due = false;
    for (Op *op = body->first; op != body->last; op = op->next) {
        bool moves = op->code == OP_ACQUIRE || op->code == OP_RELEASE, is_read = false;
        VEC_EACH(it, &r->issues) is_read |= moves && reads_channel(*it, channel_of(op));
        is_due |= is_read && op->code == OP_ACQUIRE && channel_of(op)->at.slots == 1;
        VEC_PUSH(scratch(r->s), is_read && op->code == OP_RELEASE ? &r->tail : &r->head, op);
        if (is_due) continue;
        r->head_split = r->head_rest = r->head.count;
        r->pending += op->code == OP_ISSUE;
    }
    return true;
}

// ---- A last product that can wait

static bool uses_delayed(const Rotation *r, const Op *op) {
    VEC_EACH(value, &op->operands)
        if (is_delayed(r, *value)) return true;
    for (int i = 0; i < op_table[op->code].regions; i++)
        EACH_OP(inner, op->regions[i])
            if (uses_delayed(r, inner)) return true;
    return false;
}

// Delays all that depends on the product, in this trip or the next. False if the head needs any of it.
static bool delay_dependents(Rotation *r, const Op *last) {
    const Op *loop = r->loop;
    delay(r, last);
    delay(r, finish_of(last));
    for (size_t before = 0; before != r->delayed.count;) {
        before = r->delayed.count;
        EACH_OP(op, loop->regions[0]) {
            if (op->code == OP_YIELD || is_delayed(r, op) || !uses_delayed(r, op)) continue;
            if (op_effects(op) || op->regions[0]) return false;
            delay(r, op);
        }
        for (int i = 0; i < loop->results.count; i++)
            if (is_delayed(r, *loop_next(loop, i))) set_add(r->s, &r->delayed, loop_argument(loop, i));
    }
    return !is_delayed(r, *loop_again(loop));
}

// The producer then fills slots in the order in which they are read, and so never waits for the wrong one.
static void delay_fill(Rotation *r, const Op *channel) {
    const Region *body = r->loop->regions[0];
    EACH_OP(op, body) {
        if ((op->code != OP_ACQUIRE && op->code != OP_COMMIT) || channel_of(op) != channel) continue;
        delay(r, op);
        if (op->code == OP_COMMIT) continue;
        VEC_EACH(view, &result(op, 0)->uses) {
            delay(r, view->op);
            VEC_EACH(copy, &result(view->op, 0)->uses) delay(r, ancestor_in(body, copy->op));
        }
    }
}

static void delay_channel_ops(Rotation *r, const Op *last) {
    for (int i = 0; i < 2; i++)
        if (operand(last, i)->type.kind == TYPE_VIEW) delay(r, operand(last, i)->op);
    EACH_OP(op, r->loop->regions[0]) {
        if ((op->code != OP_WAIT && op->code != OP_RELEASE) || !reads_channel(last, channel_of(op))) continue;
        bool only_tail = true;
        if (op->code == OP_WAIT)
            VEC_EACH(use, &result(op, 0)->uses) only_tail &= is_delayed(r, use->op);
        if (only_tail) delay(r, op);
        if (only_tail && op->code == OP_WAIT) delay_fill(r, channel_of(op));
    }
}

// Every accumulator of a trip is live at once, and so is the last product's operand.
static bool fits_registers(const Rotation *r, const Op *last) {
    int warps = warps_at(last);
    int64_t registers = SPARE_REGISTERS;
    VEC_EACH(it, &r->issues) registers += tile_registers(result(*it, 0));
    if (is_tile(operand(last, 0)))
        registers += ceil_div(type_bytes(operand(last, 0)->type), 4LL * warps * r->s->target->warp_size);
    return registers <= register_budget(r->s->target, warps);
}

// Why the last product cannot run beside the next trip, or NULL.
static const char *plan_late_product(Rotation *r) {
    if (r->issues.count < 2)
        return is_tile(operand(r->issues.items[0], 0)) &&
                       !outlasts_trip(r->loop, operand(r->issues.items[0], 0))
                   ? "its left operand is computed in registers, which it reads until it ends"
                   : "its result is used in the same trip";
    Op *last = r->issues.items[r->issues.count - 1], *earlier = r->issues.items[r->issues.count - 2];
    for (int i = 0; i < 2; i++)
        if (operand(last, i)->type.kind == TYPE_VIEW && !outlasts_trip(r->loop, operand(last, i)))
            return "an operand is not in a ring of two or more stages";
    if (!delay_dependents(r, last)) return "the loop's other work needs its result";
    if (!fits_registers(r, last)) return "the accumulators would not fit in registers together";
    delay_channel_ops(r, last);
    // The operand's registers are in use until the product ends, so the next one is made only then.
    Op *cast = defined_by(operand(last, 0), OP_CAST);
    if (cast && (cast->parent != last->parent || is_delayed(r, cast) || result(cast, 0)->uses.count > 1))
        cast = NULL;
    EACH_OP(op, r->loop->regions[0]) {
        if (op->code == OP_YIELD || op == cast) continue;
        VEC_PUSH(scratch(r->s), is_delayed(r, op) ? &r->tail : &r->head, op);
        if (op == earlier) r->head_split = r->head.count;
        if (op == last) r->tail_split = r->tail.count;
    }
    r->head_rest = r->head.count;
    if (cast) VEC_PUSH(scratch(r->s), &r->head, cast);
    r->covering = finish_of(earlier);
    r->pending = 1;
    return NULL;
}

// ---- Rotating

// The tail stretches a broadcast itself, so that only its source is carried.
static void take_from_head(Rotation *r, Value *value, Map *seen, Ops *tail) {
    if (is_delayed(r, value) || region_of(value) != r->loop->regions[0] || !set_add(r->s, seen, value))
        return;
    if (!defined_by(value, OP_BROADCAST)) {
        VEC_PUSH(scratch(r->s), &r->crossing, value);
        return;
    }
    take_from_head(r, operand(value->op, 0), seen, tail);
    VEC_PUSH(scratch(r->s), tail, value->op);
}

static void find_crossing(Rotation *r) {
    Ops tail = {0};
    Map seen = {0};
    for (int i = 0, split = r->tail_split; i < r->tail.count; i++) {
        Op *op = r->tail.items[i];
        VEC_EACH(value, &op->operands) take_from_head(r, *value, &seen, &tail);
        for (int arm = 0; arm < op_table[op->code].regions; arm++)
            EACH_OP_DEEP(inner, op->regions[arm])
                VEC_EACH(value, &inner->operands) take_from_head(r, *value, &seen, &tail);
        VEC_PUSH(scratch(r->s), &tail, op);
        if (i + 1 == split) r->tail_split = tail.count;
    }
    r->tail = tail;
}

// Returns the copy of the covering finish, if it is among them.
static Op *clone_ops(const Rotation *r, Builder *b, const Ops *ops, int from, int to, Map *map) {
    Op *covering = NULL;
    for (int i = from; i < to; i++) {
        Op *copy = clone_op(b, ops->items[i], map);
        if (ops->items[i] == r->covering) covering = copy;
    }
    return covering;
}

// Binds the loop's arguments for a head and a tail to what the rotated loop carries.
static void bind_carried(const Rotation *r, Value *const *carried, Map *head, Map *tail) {
    Kernel *kernel = r->s->kernel;
    int count = r->loop->results.count;
    for (int i = 0; i < count; i++) {
        const Value *old = loop_argument(r->loop, i);
        map_value(kernel, is_delayed(r, old) ? tail : head, old, carried[i]);
    }
    for (int i = 0; i < r->crossing.count; i++)
        map_value(kernel, tail, r->crossing.items[i], carried[count + i]);
}

static Op *build_steady_state(const Rotation *r, Builder *b, const Map *first) {
    const Op *loop = r->loop;
    Kernel *kernel = b->kernel;
    Value *count = operand(loop, 0),
          *rest = is_constant(count, ENDLESS) ? count : build_with_int(b, OP_SUB, count, 1);
    if (!is_constant(*loop_again(loop), true))
        rest = build_select(b, mapped(first, *loop_again(loop)), rest, build_int(b, count->type.element, 0));
    Op *steady = build_for(b, rest);
    steady->at = loop->at;
    for (int i = 0; i < loop->results.count; i++)
        loop_carry(kernel, steady,
                   is_delayed(r, loop_argument(loop, i)) ? *loop_initial(loop, i)
                                                         : mapped(first, *loop_next(loop, i)));
    VEC_EACH(value, &r->crossing) loop_carry(kernel, steady, mapped(first, *value));

    Builder body = builder_at_end(b, steady->regions[0]);
    Map head = {0}, tail = {0};
    bind_carried(r, steady->regions[0]->arguments.items + 1, &head, &tail);
    map_value(kernel, &head, loop_trip(loop),
              build_trip(&body, build_with_int(&body, OP_ADD, loop_trip(steady), 1), count));
    clone_ops(r, &body, &r->head, 0, r->head_split, &head);
    clone_ops(r, &body, &r->tail, 0, r->tail_split, &tail);
    Op *in_head = clone_ops(r, &body, &r->head, r->head_split, r->head_rest, &head);
    Op *in_tail = clone_ops(r, &body, &r->tail, r->tail_split, r->tail.count, &tail);
    clone_ops(r, &body, &r->head, r->head_rest, r->head.count, &head);
    (in_head ? in_head : in_tail)->at.pending = r->pending;

    *loop_again(steady) = mapped(&head, *loop_again(loop));
    for (int i = 0; i < loop->results.count; i++)
        *loop_next(steady, i) =
            mapped(is_delayed(r, loop_argument(loop, i)) ? &tail : &head, *loop_next(loop, i));
    for (int i = 0; i < r->crossing.count; i++)
        *loop_next(steady, loop->results.count + i) = mapped(&head, r->crossing.items[i]);
    return steady;
}

static void rotate(Rotation *r) {
    Op *loop = r->loop;
    Kernel *kernel = r->s->kernel;
    Builder outside = builder_before(kernel, loop);
    Op *guard = build_if(&outside, build_with_int(&outside, OP_NE, operand(loop, 0), 0));
    Builder b = builder_at_end(&outside, guard->regions[0]);
    Map first = {0}, last = {0};
    find_crossing(r);
    map_value(kernel, &first, loop_trip(loop), build_int(&b, operand(loop, 0)->type.element, 0));
    for (int i = 0; i < loop->results.count; i++)
        map_value(kernel, &first, loop_argument(loop, i), *loop_initial(loop, i));
    clone_ops(r, &b, &r->head, 0, r->head.count, &first);
    Op *steady = build_steady_state(r, &b, &first);
    bind_carried(r, steady->results.items, &(Map){0}, &last);
    Op *drain = clone_ops(r, &b, &r->tail, 0, r->tail.count, &last);
    for (int i = 0; i < loop->results.count; i++) {
        Value *value =
            is_delayed(r, loop_argument(loop, i)) ? mapped(&last, *loop_next(loop, i)) : result(steady, i);
        if (drain && defined_by(*loop_next(loop, i), OP_ISSUE)) {
            add_operand(kernel, drain, value);
            value = add_result(kernel, drain, value->type);
        }
        ir_replace(result(loop, i), branch_yield(kernel, guard, value, *loop_initial(loop, i)));
    }
    op_remove(loop);
}

static void overlap_loop(Scheduler *s, Op *loop) {
    Rotation r = {.s = s, .loop = loop};
    const char *why = NULL;
    EACH_OP_DEEP(op, loop->regions[0]) {
        if (op->code != OP_ISSUE) continue;
        if (loop_around(op) != loop || enclosing(op, OP_ASYNC)) return;
        if (op->parent != loop->regions[0]) why = "one of the loop's products stands under a condition";
        if (!op->at.asynchronous) return;
        VEC_PUSH(scratch(s), &r.issues, op);
    }
    if (!r.issues.count) return;
    if (contains(loop, OP_ASYNC)) why = "the loop starts a task, which has one place in the program";
    ir_resolve(loop->regions[0]);
    ir_find_uses(s->kernel, loop->regions[0]);
    if (!why && !plan_accumulation(&r)) why = plan_late_product(&r);
    if (why)
        diag_remark(s->kernel->cx, r.issues.items[r.issues.count - 1]->loc,
                    "this product does not overlap the next trip: %s", why);
    else
        rotate(&r);
}

void overlap_products(Scheduler *s, Op *grid) {
    if (grid->at.schedule != SCHEDULE_SPATIAL) return;
    Ops loops = ops_with(s->kernel, grid->regions[0], OP_FOR);
    VEC_EACH(loop, &loops)
        if (is_sequential_loop(*loop)) overlap_loop(s, *loop);
}
