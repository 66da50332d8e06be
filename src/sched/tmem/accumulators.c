// Moves the accumulators of products into tensor memory, which is one more kind of channel.
//
// A chain of products (see chains.h) keeps one slot from its first product to its last. A chain that starts
// from zero fills a ring, so its *issuer* may run ahead of the consumer that reads the accumulator:
//
//     s = acquire; for k { multiply a, b into s }; commit;   t = wait; acc = get t; release
//
// Any other chain has one slot, which the consumer initializes with the chain's first value, its *seed*:
//
//     acquire; put seed; commit;   wait; for k { multiply a, b }; release;   acquire; acc = get
//
// If a loop carries that accumulator into its next trip, it stays in the slot until that trip needs it. So
// attention's output is waited for only after the next softmax, and is then scaled in place.
//
// In a spatial grid, one warp issues the chains that wait only for loads, and a second those that wait for
// other roles, so neither holds the other up. Elsewhere a role issues its own products, and waits for each.
// Needs: channels, in one sequential program. Leaves: `multiply` for each `issue` on such a unit.
#include "chains.h"

// ---- Channel ops

static Value *build_move(Builder *b, Opcode code, const Pool *pool, int issuer) {
    Op *op = build_op(b, code, VALUES(pool->channel));
    op->at.issuer = issuer;
    if (code != OP_ACQUIRE && code != OP_WAIT) return NULL;
    Value *slot = add_result(b->kernel, op, scalar_type(I32));
    return pool->purpose == FOR_INITIALIZED || pool->alternates ? build_int(b, I32, 0) : slot;
}

static Value *build_tmem_view(const Placer *p, Builder *b, const Chain *chain, const Pool *pool, Value *slot,
                              Type type) {
    const Op *issue = chain->issues.items[0];
    Value *view = build_view(b, pool->buffer, slot, type);
    view->op->at = (Attributes){.unit = issue->at.unit, .width = band_columns(p->s, issue, type)};
    return view;
}

static void build_put(const Placer *p, Builder *b, const Chain *chain, const Pool *pool, Value *slot,
                      Value *tile) {
    if (pool->host || (pool->mixed && pool->purpose == FOR_INITIALIZED))
        build_op(b, OP_SYNC, 0, NULL)->at.consumer = pool->consumer;
    build_op(b, OP_PUT, VALUES(build_tmem_view(p, b, chain, pool, slot, tile->type), tile));
}

static Value *either(Builder *b, Value *x, Value *y) {
    return is_constant(x, false) ? y : is_constant(x, true) ? x : build_binary(b, OP_OR, x, y);
}

// Builds a flag that says whether a product has written the slot by the time of this value. A chain that
// starts from zero leaves its slot uninitialized until then.
static Value *is_written(Placer *p, const Chain *chain, const Value *value) {
    Kernel *kernel = p->s->kernel;
    bool is_link = map_get_pointer(&p->chain_of, value) == chain;
    Builder b = builder_before(kernel, chain->first);
    if (!is_link || defined_by(value, OP_FINISH)) return build_bits(&b, BOOL, is_link);
    Op *op = b.before = value->op ? value->op : value->region->owner;
    Value *flag = map_get_pointer(&p->flags, value);
    if (flag) return flag;
    int i = value->index;
    if (op->code == OP_IF) {
        Value *first = is_written(p, chain, operand(op->regions[0]->last, i));
        flag = branch_yield(kernel, op, first, is_written(p, chain, operand(op->regions[1]->last, i)));
    } else if (!value->op) {
        int carried = loop_carry(kernel, op, is_written(p, chain, *loop_initial(op, i - 1)));
        map_value(kernel, &p->flags, value, flag = loop_argument(op, carried));
        Value *next = is_written(p, chain, *loop_next(op, i - 1));
        *loop_next(op, carried) = next;
    } else {
        int carried = is_written(p, chain, loop_argument(op, i))->index - 1;
        flag = result(op, carried);
        if (is_constant(*loop_next(op, carried), true)) // The reader then needs no copy of the loop.
            flag = either(&b, *loop_initial(op, carried), build_with_int(&b, OP_NE, operand(op, 0), 0));
    }
    map_value(kernel, &p->flags, value, flag);
    return flag;
}

// Reads the accumulator into registers, or gives zeros unless `written`, which may be NULL for true.
static Value *build_fetch(const Placer *p, Op *before, const Chain *chain, Value *written) {
    Builder b = builder_before(p->s->kernel, before);
    b.loc = chain->issues.items[chain->issues.count - 1]->loc;
    const Pool *pool = chain->pool;
    Type type = chain->accumulator->type;
    Value *slot = build_move(&b, pool->purpose == FOR_INITIALIZED ? OP_ACQUIRE : OP_WAIT, pool, 0);
    Op *branch = written && !is_constant(written, true) ? build_if(&b, written) : NULL;
    Builder inside = branch ? builder_at_end(&b, branch->regions[0]) : b;
    Value *accumulator =
        build_value(&inside, OP_GET, type, VALUES(build_tmem_view(p, &inside, chain, pool, slot, type)));
    if (branch) {
        inside = builder_at_end(&b, branch->regions[1]);
        accumulator = branch_yield(b.kernel, branch, accumulator,
                                   build_splat(&inside, build_bits(&inside, type.element, 0), type));
    }
    if (pool->purpose == FOR_RING) build_move(&b, OP_RELEASE, pool, 0);
    // The other ring's products wait for this.
    if (pool->alternates) build_move(&b, OP_ACQUIRE, pool, chain->issuer);
    return accumulator;
}

// Sends an A operand that threads have computed to the issuer, and makes the product read its view.
static void hand_over_operand(const Placer *p, const Chain *chain, Op *issue) {
    Builder b = builder_before(p->s->kernel, issue), after = builder_after(p->s->kernel, issue->next);
    const Pool *pool = chain->operands;
    Value **a = &issue->operands.items[0];
    build_put(p, &b, chain, pool, build_move(&b, OP_ACQUIRE, pool, 0), *a);
    build_move(&b, OP_COMMIT, pool, 0);
    *a = build_tmem_view(p, &b, chain, pool, build_move(&b, OP_WAIT, pool, chain->issuer), (*a)->type);
    build_move(&after, OP_RELEASE, pool, chain->issuer);
    if (!pool->host) return;
    build_move(&b, OP_WAIT, pool->host, chain->issuer);
    build_move(&after, OP_RELEASE, pool->host, chain->issuer);
}

static void build_multiply(Placer *p, const Chain *chain, Op *issue, Value *slot, Value *adds) {
    Builder b = builder_before(p->s->kernel, issue);
    Value *accumulator = build_tmem_view(p, &b, chain, chain->pool, slot, chain->accumulator->type);
    Op *product = build_op(&b, OP_MULTIPLY, VALUES(operand(issue, 0), operand(issue, 1), accumulator, adds));
    product->at = (Attributes){
        .unit = issue->at.unit, .asynchronous = true, .issuer = chain->issuer, .eager = issue->at.eager};
    for (int i = 0; i < 2 && chain->scales; i++) add_operand(b.kernel, product, scales_of(issue, i));
    if (chain->scales) product->at.offset = chain->scales->channel->op->at.offset / TENSOR_COLUMN_BYTES;
    if (!chain->issuer) build_op(&b, OP_FINISH, 0, NULL);
}

// If the seed is only the loop's carried accumulator scaled row by row, and nothing else reads that
// accumulator, returns the scale factors in order.
static Values row_factors(const Placer *p, const Chain *chain) {
    Values factors = {0};
    for (const Value *x = loop_argument(chain->carrying_loop, chain->carried);
         x->uses.count == 1 && x->type.element == F32;) {
        if (x == seed_of(chain)) return factors;
        Use use = x->uses.items[0];
        const Op *stretch =
            use.op->code == OP_MUL ? defined_by(operand(use.op, !use.operand), OP_BROADCAST) : NULL;
        if (!stretch || (is_tile(operand(stretch, 0)) && operand(stretch, 0)->type.shape[1] != 1)) break;
        VEC_PUSH(scratch(p->s), &factors, operand(stretch, 0));
        x = result(use.op, 0);
    }
    return (Values){0};
}

static void build_scale(Builder *b, Value *cells, const Values *factors) {
    Type column = with_width(with_kind(cells->type, TYPE_DATA), 1, 1);
    Op *scale = build_op(b, OP_SCALE, VALUES(cells));
    Builder before = builder_before(b->kernel, scale);
    VEC_EACH(it, factors)
        add_operand(
            b->kernel, scale,
            type_equal((*it)->type, column) ? *it : build_value(&before, OP_BROADCAST, column, VALUES(*it)));
}

// Initializes the slot before the loop, so that it holds the carried accumulator at the start of every trip.
static void fill_before_trips(const Placer *p, const Chain *chain) {
    Builder b = builder_before(p->s->kernel, chain->carrying_loop);
    Value *slot = build_move(&b, OP_ACQUIRE, chain->pool, 0);
    build_put(p, &b, chain, chain->pool, slot, *loop_initial(chain->carrying_loop, chain->carried));
}

// Fetches the carried accumulator in each trip. This runs before any chain is placed, since an earlier chain
// of the trip may start from the fetched value.
static void fetch_in_trips(const Placer *p, const Chain *chain) {
    Op *loop = chain->carrying_loop, *reader = chain->first;
    Value *carried = loop_argument(loop, chain->carried);
    Op *user = carried->uses.count ? ancestor_in(loop->regions[0], carried->uses.items[0].op) : reader;
    if (number_of_op(&p->numbers, user) < number_of_op(&p->numbers, reader)) reader = user;
    ir_replace(carried, build_fetch(p, reader, chain, NULL));
}

static void place_chain(Placer *p, const Chain *chain) {
    Kernel *kernel = p->s->kernel;
    const Pool *pool = chain->pool;
    bool consumer_initializes = pool->purpose == FOR_INITIALIZED, seeded = !is_constant(seed_of(chain), 0);
    if (chain->carrying_loop) fill_before_trips(p, chain);
    VEC_EACH(it, &chain->issues) // A operands go first, which frees their registers for the accumulator.
        if (is_tile(operand(*it, 0))) hand_over_operand(p, chain, *it);
    Builder b = builder_before(kernel, chain->first), after = builder_after(kernel, chain->accumulator->op);
    Values factors = chain->carrying_loop ? row_factors(p, chain) : (Values){0};
    bool is_held = pool->alternates || (chain->carrying_loop && !factors.count); // acquired by the last fetch
    Value *slot = is_held ? build_int(&b, I32, 0)
                          : build_move(&b, OP_ACQUIRE, pool, consumer_initializes ? 0 : chain->issuer);
    if (pool->alternates) {
        Builder top = builder_before(kernel, ancestor_in(p->grid->regions[0], chain->first));
        build_move(&top, OP_ACQUIRE, pool, chain->issuer);
    }
    if (factors.count)
        build_scale(&b, build_tmem_view(p, &b, chain, pool, slot, chain->accumulator->type), &factors);
    else if (seeded)
        build_put(p, &b, chain, pool, slot, seed_of(chain));
    if (consumer_initializes) {
        build_move(&b, OP_COMMIT, pool, 0);
        slot = build_move(&b, OP_WAIT, pool, chain->issuer);
    }
    build_move(&after, consumer_initializes ? OP_RELEASE : OP_COMMIT, pool, chain->issuer);
    VEC_EACH(it, &chain->issues)
        build_multiply(p, chain, *it, slot,
                       seeded ? build_bits(&b, BOOL, true) : is_written(p, chain, operand(*it, 2)));
    ir_replace(
        final_accumulator(chain),
        build_fetch(p, chain->reader, chain, seeded ? NULL : is_written(p, chain, chain->accumulator)));
}

// ---- Operands in shared memory

static Op *release_of(const Op *wait) {
    Op *op = wait->next;
    while (op->code != OP_RELEASE || operand(op, 0) != operand(wait, 0)) op = op->next;
    return op;
}

static int reading_issuer(const Op *view) {
    return result(view, 0)->uses.count ? result(view, 0)->uses.items[0].op->at.issuer : -1;
}

// Each role that reads a channel waits for every slot of it, and releases it.
static void share_slots(Placer *p, const Op *channel) {
    bool reads[1 + MAX_ISSUERS] = {0};
    Ops waits = {0};
    VEC_EACH(use, &result(channel, 0)->uses)
        if (use->op->code == OP_WAIT) VEC_PUSH(scratch(p->s), &waits, use->op);
    VEC_EACH(wait, &waits)
        VEC_EACH(view, &result(*wait, 0)->uses)
            if (reading_issuer(view->op) >= 0) reads[reading_issuer(view->op)] = true;
    VEC_EACH(it, &waits) {
        Op *wait = *it, *release = release_of(wait);
        Builder b = builder_before(p->s->kernel, wait), end = builder_before(p->s->kernel, release);
        for (int issuer = 0; issuer <= MAX_ISSUERS; issuer++) {
            if (!reads[issuer]) continue;
            Op *own = clone_op(&b, wait, &(Map){0});
            own->at.issuer = clone_op(&end, release, &(Map){0})->at.issuer = issuer;
            VEC_EACH(view, &result(wait, 0)->uses)
                if (reading_issuer(view->op) == issuer) view->op->operands.items[1] = result(own, 0);
        }
        op_remove(wait);
        op_remove(release);
    }
}

void place_accumulators(Scheduler *s, Op *grid) {
    if (!s->target->tensor_columns) return;
    Region *body = grid->regions[0];
    Placer p = {.s = s,
                .grid = grid,
                .short_live_ranges = s->placement->tmem == TMEM_LEAST,
                .numbers = number_ops(scratch(s), body)};
    Ops channels = ops_with(s->kernel, body, OP_CHANNEL);
    ir_find_uses(s->kernel, body);
    find_chains(&p);
    if (!p.chains.count || !assign_columns(&p)) return;
    VEC_EACH(chain, &p.chains)
        if ((*chain)->carrying_loop && !row_factors(&p, *chain).count) fetch_in_trips(&p, *chain);
    VEC_EACH(chain, &p.chains) place_chain(&p, *chain);
    VEC_EACH(chain, &p.chains) {
        VEC_EACH(issue, &(*chain)->issues) {
            op_remove((*issue)->next);
            op_remove(*issue);
        }
    }
    ir_resolve(body);
    ir_find_uses(s->kernel, body);
    VEC_EACH(channel, &channels) share_slots(&p, *channel);
}
