// The one software pipeliner. Each op of a loop's body has a {place} in the steady state and a {lag}: on its
// i-th pass, the new loop runs the op for trip i - lag. With a load at lag -1 and a product at lag 1:
//
//     for t { x = load(t); y = f(x); product(y) }
//
//     if count != 0 { x0 = load(0); x1 = load(1); y0 = f(x0)
//                     for i in 1..count { x = load(i + 1); product(y); y = f(x) }
//                     product(y) }
//
// Ops with a negative lag run past the last trip, so they must do no harm there: they stand under a branch,
// or else repeat the last trip with their tiles masked out. Ops at lag 1 get a first trip before the loop and
// a last after it. The epilogue stands inside the guard, since ptxas serializes products that are in flight
// where paths join.
// Needs: places that keep every dependence. Leaves: no place and no lag.
#include "pipeline.h"

#include <stdlib.h>

typedef enum { PROLOGUE, STEADY, EPILOGUE } Part;

// One pass over the ops.
typedef struct Pass {
    Part part;
    int number; // i, in the prologue
    Builder b;
    Map made; // by value and lag; or in the prologue, by value and trip
} Pass;

// A value that an earlier pass made for the trip at some lag, and that the new loop carries.
typedef struct Carried {
    Value *value;
    int lag;
    int index; // among the new loop's results
} Carried;

typedef struct Expander {
    Scheduler *s;
    Op *loop, *steady;
    Ops ops; // by place
    int least_lag, most_lag;
    int first;       // i, when the steady state starts
    Value *trip;     // i, in the steady state
    bool speculates; // the current ops run unguarded, even if their trip does not exist
    Pass prologue, body, epilogue;
    VEC(Carried) carried;
} Expander;

static Value *trip_count(const Expander *e) {
    return operand(e->loop, 0);
}

static Value *carried_value(Expander *e, const Pass *pass, Value *value, int lag);

// ---- Trips

// Whether the trip at this lag exists; NULL if it must.
static Value *trip_exists(const Expander *e, Pass *pass, int lag) {
    Value *count = trip_count(e);
    Facts facts = facts_of(e->s->facts, count);
    bool is_early = pass->part == PROLOGUE && pass->number - lag < max_of(facts.min, 1);
    if (lag >= 0 || is_early || is_constant(count, ENDLESS)) return NULL;
    Value *trip = pass->part == PROLOGUE ? build_int(&pass->b, count->type.element, 0) : e->trip;
    int distance = (pass->part == PROLOGUE ? pass->number : 0) - lag;
    if (facts.min < 0 || facts.max > INT32_MAX - distance) return has_trips(&pass->b, count, trip, distance);
    return build_binary(&pass->b, OP_LT, build_with_int(&pass->b, OP_ADD, trip, distance), count);
}

static Value *trip_at(Expander *e, Pass *pass, int lag) {
    Builder *b = &pass->b;
    Value *count = trip_count(e), *exists = e->speculates ? trip_exists(e, pass, lag) : NULL;
    Value *trip = pass->part == PROLOGUE   ? build_int(b, count->type.element, pass->number - lag)
                  : pass->part == EPILOGUE ? carried_value(e, pass, loop_trip(e->loop), lag)
                  : lag                    ? build_with_int(b, OP_ADD, e->trip, -lag)
                                           : e->trip;
    if (exists) trip = build_select(b, exists, trip, build_with_int(b, OP_SUB, count, 1));
    return trip == e->trip && !e->first ? trip : build_trip(b, trip, count);
}

// ---- Values

typedef struct Key {
    int value, trip;
} Key;

static Key key_of(const Pass *pass, const Value *value, int lag) {
    return (Key){value->id, pass->part == PROLOGUE ? pass->number - lag : lag};
}

static Value *remember(const Expander *e, Pass *pass, const Value *value, int lag, Value *made) {
    Key key = key_of(pass, value, lag);
    map_put(scratch(e->s), &pass->made, &key, sizeof key, made);
    return made;
}

// Whether each user rebuilds the op instead of carrying it. A view cannot be carried, and the others would
// waste registers.
static bool is_remade(const Op *op) {
    return op->code == OP_VIEW || op->code == OP_BROADCAST || op->code == OP_CONST || op->code == OP_IOTA;
}

static Value *value_at(Expander *e, Pass *pass, Value *value, int lag);

static void map_operands(Expander *e, Pass *pass, const Op *op, int lag, Map *map) {
    VEC_EACH(value, &op->operands)
        if (!set_has(map, *value)) map_value(e->s->kernel, map, *value, value_at(e, pass, *value, lag));
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP(inner, op->regions[r]) map_operands(e, pass, inner, lag, map);
}

static Op *clone_at(Expander *e, Pass *pass, const Op *op, int lag) {
    Map map = {0};
    pass->b.loc = op->loc;
    map_operands(e, pass, op, lag, &map);
    Op *copy = clone_op(&pass->b, op, &map);
    copy->at.place = copy->at.lag = 0;
    return copy;
}

static Value *carried_value(Expander *e, const Pass *pass, Value *value, int lag) {
    Key key = {value->id, lag};
    Value *argument = map_get(&e->body.made, &key, sizeof key);
    if (!argument) {
        Value *initial = value_at(e, &e->prologue, value, lag - 1);
        int index = loop_carry(e->s->kernel, e->steady, initial);
        VEC_PUSH(scratch(e->s), &e->carried, (Carried){value, lag, index});
        argument = remember(e, &e->body, value, lag, loop_argument(e->steady, index));
    }
    return pass->part == STEADY ? argument : result(e->steady, argument->index - 1);
}

static Value *value_at(Expander *e, Pass *pass, Value *value, int lag) {
    if (region_of(value) != e->loop->regions[0]) return value;
    if (value->op && is_channel_op(value->op) && value->op->at.lag != lag &&
        channel_of(value->op)->at.slots == 1)
        return build_int(&pass->b, I32, 0);
    Key key = key_of(pass, value, lag);
    Value *made = map_get(&pass->made, &key, sizeof key);
    if (made) return made;
    if (value == loop_trip(e->loop)) return trip_at(e, pass, lag);
    if (value->op && is_remade(value->op)) return result(clone_at(e, pass, value->op, lag), 0);
    if (!value->op) {
        Value *next = *loop_next(e->loop, value->index - 1);
        if (pass->part == PROLOGUE && !key.trip) return *loop_initial(e->loop, value->index - 1);
        bool just_made = next->op && next->op->at.lag == lag + 1 && !is_remade(next->op);
        if (pass->part == PROLOGUE || lag < e->first || just_made) return value_at(e, pass, next, lag + 1);
    }
    if (pass->part == PROLOGUE || (value->op && value->op->at.lag >= lag))
        internal_error("the places of a loop's ops break a dependence");
    return carried_value(e, pass, value, lag);
}

// ---- Ops

// Makes an access of a tile read nothing unless its trip exists.
static void mask_access(const Expander *e, Op *access, Value *exists) {
    if (!is_access(access) || !access_type(access).rank) return;
    int moving = 0; // the dimension whose limit costs least to change
    for (int d = 0; d < access_rank(access); d++)
        if (e->steady && defined_inside(access_index(access, d), e->steady)) moving = d;
    Builder b = builder_before(e->s->kernel, access);
    bool has_end = access->at.axes.items[moving] < 0 || access->at.exact >> moving & 1;
    Value *end = has_end ? access_end(access, moving) : operand(access_tensor(access), moving);
    access->operands.items[2 + 2 * moving] =
        build_select(&b, exists, end, build_int(&b, end->type.element, 0));
    access->at.exact |= 1 << moving;
}

static void build_op_at(Expander *e, Pass *pass, const Op *op, Value *exists) {
    Op *copy = clone_at(e, pass, op, op->at.lag);
    for (int i = 0; i < op->results.count; i++) remember(e, pass, result(op, i), op->at.lag, result(copy, i));
    if (!exists) return;
    mask_access(e, copy, exists);
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP_DEEP(inner, copy->regions[r]) mask_access(e, inner, exists);
}

// Whether ops that run past the last trip need a branch, or can be masked instead. Where loads complete in
// order, a branch would leave the number in flight unknown, and a load into registers would be waited for
// where the paths join.
static bool needs_branch(const Expander *e, Op *const *ops, int count) {
    for (int i = 0; i < count; i++) {
        bool copies = ops[i]->code == OP_COPY || contains(ops[i], OP_COPY);
        if (ops[i]->code == OP_FOR || contains(ops[i], OP_FOR) || (copies && !e->s->target->loads_in_order))
            return true;
    }
    return false;
}

static void build_under_branch(Expander *e, Pass *pass, Op *const *ops, int count, Value *exists) {
    Builder outside = pass->b;
    Op *branch = build_if(&outside, exists);
    pass->b = builder_at_end(&outside, branch->regions[0]);
    for (int i = 0; i < count; i++) build_op_at(e, pass, ops[i], NULL);
    Builder otherwise = builder_at_end(&outside, branch->regions[1]);
    for (int i = 0; i < count; i++) {
        VEC_EACH(value, &ops[i]->results) {
            Value *zero =
                build_splat(&otherwise, build_bits(&otherwise, (*value)->type.element, 0), (*value)->type);
            Value *made = value_at(e, pass, *value, ops[i]->at.lag);
            remember(e, pass, *value, ops[i]->at.lag, branch_yield(e->s->kernel, branch, made, zero));
        }
    }
    pass->b = outside;
}

// Builds consecutive ops of one lag. A channel op is built alone and unguarded, since every trip takes its
// slots, even one that does not exist.
static void build_run(Expander *e, Pass *pass, Op *const *ops, int count) {
    int lag = ops[0]->at.lag;
    if (pass->part == EPILOGUE && lag <= 0) return;
    if (pass->part == PROLOGUE && pass->number < lag) {
        // With empty groups for the trips before the first, as many are in flight as in the steady state.
        if (ops[0]->code == OP_COMMIT && ops[0]->at.asynchronous) build_op(&pass->b, OP_COPY_GROUP, 0, NULL);
        return;
    }
    Value *exists = is_channel_op(ops[0]) ? NULL : trip_exists(e, pass, lag);
    if (exists && needs_branch(e, ops, count)) {
        build_under_branch(e, pass, ops, count, exists);
        return;
    }
    e->speculates = true;
    for (int i = 0; i < count; i++) build_op_at(e, pass, ops[i], exists);
    e->speculates = false;
}

static void build_pass(Expander *e, Pass *pass) {
    Op *const *ops = e->ops.items;
    for (int first = 0, end; first < e->ops.count; first = end) {
        for (end = first + 1; end < e->ops.count && ops[end]->at.lag == ops[first]->at.lag; end++)
            if (is_channel_op(ops[first]) || is_channel_op(ops[end])) break;
        build_run(e, pass, ops + first, end - first);
    }
}

// ---- The loop

// A product of zeros changes nothing. So if only synchronous products have a lag, they run on zeros for a
// trip before the first, and the prologue needs no copy of the other ops.
static bool starts_from_zeros(Expander *e) {
    VEC_EACH(op, &e->ops)
        if ((*op)->at.lag > 0 && ((*op)->code != OP_ISSUE || (*op)->at.asynchronous)) return false;
    Pass *pass = &e->prologue;
    for (int i = 0; i < e->loop->results.count; i++) {
        const Op *product = defined_by(*loop_next(e->loop, i), OP_ISSUE);
        if (!product || product->at.lag <= 0) continue;
        EACH_FACTOR(which, product) {
            Type type = operand(product, which)->type;
            Value *zeros = build_splat(&pass->b, build_bits(&pass->b, type.element, 0), type);
            remember(e, pass, operand(product, which), pass->number + 1, zeros);
        }
        remember(e, pass, operand(product, 2), pass->number + 1, *loop_initial(e->loop, i));
    }
    return true;
}

static void build_steady_state(Expander *e) {
    Builder *b = &e->prologue.b;
    Value *count = trip_count(e), *again = *loop_again(e->loop);
    if (e->first && !is_constant(count, ENDLESS)) count = build_with_int(b, OP_SUB, count, e->first);
    if (e->first && !is_constant(again, true))
        count =
            build_select(b, value_at(e, &e->prologue, again, 0), count, build_int(b, count->type.element, 0));
    bool staggers = contains(e->loop, OP_SWAP);
    Op *start = staggers ? build_op(b, OP_STAGGER, 0, NULL) : NULL;
    e->steady = build_for(b, count);
    e->steady->at = e->loop->at;
    if (staggers) build_op(b, OP_STAGGER, 0, NULL)->at.edge = true;
    e->epilogue = (Pass){EPILOGUE, .b = *b};
    e->body = (Pass){STEADY, .b = builder_at_end(b, e->steady->regions[0])};
    b->before = start ? start : e->steady;
    e->trip = loop_trip(e->steady);
    if (e->first) e->trip = build_with_int(&e->body.b, OP_ADD, e->trip, e->first);
    build_pass(e, &e->body);
    Value *goes_on = value_at(e, &e->body, again, 0);
    *loop_again(e->steady) = goes_on;
}

// Yields the next trip's version of each carried value, which may add further carried values.
static void close_steady_state(Expander *e) {
    for (int i = 0; i < e->carried.count; i++) {
        Carried carried = e->carried.items[i];
        Value *next = value_at(e, &e->body, carried.value, carried.lag - 1);
        *loop_next(e->steady, carried.index) = next;
    }
}

// Where a tile of one trip is still needed while the next trip's is made, two copies of the body let the two
// change roles, and neither has to be moved:
//
//     for j in 0..ceil(count / 2) { body(2 j); if 2 j + 1 != count { body(2 j + 1) } }
static void unroll_twice(Kernel *kernel, Op *loop) {
    Builder b = builder_before(kernel, loop);
    Value *count = operand(loop, 0), *odd = build_with_int(&b, OP_AND, count, 1);
    Value *half =
        build_with_int(&b, OP_SHR, build_cast(&b, count, count->type.element == I64 ? U64 : U32), 1);
    Op *pairs = build_for(&b, build_binary(&b, OP_ADD, build_cast(&b, half, count->type.element), odd));
    int carried = loop->results.count;
    Value **state = arena_copy(&kernel->cx->scratch, (const void *)loop_initial(loop, 0),
                               (size_t)carried * sizeof(Value *));
    carry_values(kernel, pairs, state, carried);
    b = builder_at_end(&b, pairs->regions[0]);
    Value *trip = build_with_int(&b, OP_MUL, loop_trip(pairs), 2);
    build_loop_body(&b, loop, trip, state, &(Map){0});
    trip = build_with_int(&b, OP_ADD, trip, 1);
    Op *second = build_if(&b, build_binary(&b, OP_NE, trip, count));
    Value **later = arena_copy(&kernel->cx->scratch, (const void *)state, (size_t)carried * sizeof(Value *));
    b = builder_at_end(&b, second->regions[0]);
    build_loop_body(&b, loop, trip, later, &(Map){0});
    for (int i = 0; i < carried; i++) state[i] = branch_yield(kernel, second, later[i], state[i]);
    yield_values(pairs, state, carried);
    for (int i = 0; i < carried; i++) ir_replace(result(loop, i), state[i]);
    op_remove(loop);
}

static int compare_places(const void *a, const void *b) {
    const Op *x = *(Op *const *)a, *y = *(Op *const *)b;
    return x->at.place - y->at.place;
}

static void sort_by_place(Expander *e) {
    EACH_OP(op, e->loop->regions[0]) {
        if (op->code == OP_YIELD || is_remade(op)) continue;
        e->least_lag = (int)min_of(e->least_lag, op->at.lag);
        e->most_lag = (int)max_of(e->most_lag, op->at.lag);
        VEC_PUSH(scratch(e->s), &e->ops, op);
    }
    if (e->ops.count) qsort((void *)e->ops.items, (size_t)e->ops.count, sizeof(Op *), compare_places);
}

// Where the loop around has places too, the ops from `first` on take this loop's among them.
static void inherit_place(const Op *loop, Op *first) {
    int count = 0;
    for (const Op *op = first; op != loop; op = op->next) count++;
    EACH_OP(op, loop->parent)
        if (op->at.place > loop->at.place) op->at.place += count;
    for (int i = 0; i < count; i++, first = first->next) {
        first->at.place = loop->at.place + i;
        first->at.lag = loop->at.lag;
    }
}

static void expand_loop(Scheduler *s, Op *loop) {
    Expander e = {.s = s, .loop = loop};
    Builder outside = builder_before(s->kernel, loop);
    const Op *before = loop->previous;
    Value *count = operand(loop, 0);
    sort_by_place(&e);
    Op *guard = facts_of(s->facts, count).min > 0
                    ? NULL
                    : build_if(&outside, build_with_int(&outside, OP_NE, count, 0));
    e.prologue =
        (Pass){PROLOGUE, e.least_lag, .b = guard ? builder_at_end(&outside, guard->regions[0]) : outside};
    e.first = starts_from_zeros(&e) ? 0 : e.most_lag;
    for (; e.prologue.number < e.first; e.prologue.number++) build_pass(&e, &e.prologue);
    e.prologue.number = e.first - 1;
    build_steady_state(&e);
    build_pass(&e, &e.epilogue);
    for (int i = 0; i < loop->results.count; i++) {
        if (!result(loop, i)->uses.count) continue;
        Value *last = value_at(&e, &e.epilogue, loop_argument(loop, i), 0);
        const Op *product = defined_by(*loop_next(loop, i), OP_ISSUE);
        if (product && product->at.asynchronous) last = build_unary(&e.epilogue.b, OP_FINISH, last);
        ir_replace(result(loop, i),
                   guard ? branch_yield(s->kernel, guard, last, *loop_initial(loop, i)) : last);
    }
    close_steady_state(&e);
    if (loop->at.unrolled) unroll_twice(s->kernel, e.steady);
    if (loop->at.place) inherit_place(loop, before ? before->next : loop->parent->first);
    op_remove(loop);
}

bool has_places(const Op *loop) {
    EACH_OP(op, loop->regions[0])
        if (op->at.place) return true;
    return false;
}

void keep_program_order(const Op *loop) {
    int place = 0;
    EACH_OP(op, loop->regions[0])
        if (op->code != OP_YIELD) op->at.place = ++place;
}

bool may_pipeline(const Op *loop) {
    return is_sequential_loop(loop) && !contains(loop, OP_FOR) && !contains(loop, OP_ASYNC) &&
           !enclosing(loop, OP_ASYNC);
}

void expand_loops(Scheduler *s, Op *grid) {
    Ops loops = ops_with(s->kernel, grid->regions[0], OP_FOR);
    ir_find_uses(s->kernel, grid->regions[0]);
    for (int i = loops.count; i--;) { // An inner loop goes first, since the one around it may be copied.
        if (!has_places(loops.items[i])) continue;
        VEC_EACH(value, &loops.items[i]->operands) *value = resolved(*value);
        ir_resolve(loops.items[i]->regions[0]);
        expand_loop(s, loops.items[i]);
    }
}
