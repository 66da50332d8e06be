// Moves the accumulators of products into tensor memory, which is one more kind of channel.
//
// A *chain* is a run of products that add to one accumulator, through loops and branches, while nothing else
// looks at it. It keeps one slot from its first product to its last. A chain that starts from zero fills a
// ring, so its *issuer* may run ahead of whoever reads the sums:
//
//     s = acquire; for k { multiply a, b into s }; commit;   t = wait; sums = get t; release
//
// Any other is *lent* the one slot of a channel by the threads that have its first value:
//
//     acquire; put seed; commit;   wait; for k { multiply a, b }; release;   acquire; sums = get
//
// If a loop carries those sums into its next trip, they stay in the slot until that trip needs them. So
// attention's output is waited for only after the next softmax, and is then scaled where it lies.
//
// In a spatial grid, one warp issues the chains that wait only for loads, and a second those that wait for
// other roles, so neither holds the other up. Elsewhere a role issues its own products, and waits for each.
// Needs: channels, in one sequential program. Leaves: `multiply` for each `issue` on such a unit.
#include "channels.h"

enum { COLUMN_STEP = 16, MAX_RING_SLOTS = 4 };

typedef enum { FOR_RING, FOR_LOAN, FOR_OPERAND } Purpose;

// A channel in tensor memory. Stays that never overlap share one.
typedef struct Pool {
    Purpose purpose;
    int issuer;
    const Op *task;
    int columns, slots, stays;
    int free_from; // the number of the op before which its last stay ends
    Type type;     // of its first stay
    int unit;
    bool mixed; // others have other types or units, so different warps may touch one cell
    Loc loc;
    Value *channel, *buffer;
} Pool;

typedef struct Chain {
    Op *first; // an issue or a loop
    int seed;  // which of its operands the sums start from
    Value *sums;
    Ops issues;
    Values links; // all that it passes through
    int issuer;
    Op *keeper; // the loop that carries `sums` into its next trip, in their slot
    int carried;
    Pool *pool, *operands;
} Chain;

typedef struct Placer {
    Scheduler *s;
    Op *grid;
    bool frugal; // each chain is lent a slot, for no longer than it must
    Map numbers;
    Map chain_of; // by link
    Map flags;    // by link: whether a product has written it
    VEC(Chain *) chains;
    VEC(Pool *) pools;
} Placer;

static bool is_tensor_issue(const Scheduler *s, const Op *op) {
    return op->code == OP_ISSUE && uses_tensor_memory(s->target, product_unit(s->target, op));
}

static Value *seed_of(const Chain *chain) {
    return resolved(operand(chain->first, chain->seed));
}

// ---- Chains

static bool follow_op(Placer *p, Chain *chain, Op *op, int position);

// Extends the chain as far as it goes in the region. Returns which operand of the yield it ends as, or -1.
static int follow(Placer *p, Chain *chain, const Region *region) {
    for (;;) {
        Op *user = NULL;
        int position = -1, count = 0;
        VEC_EACH(use, &chain->sums->uses) {
            Op *op = ancestor_in(region, use->op);
            if (!op) continue; // It is in the other arm of a branch.
            if (user && op != user) return -1;
            user = op;
            position = !count++ && op == use->op ? use->operand : -1;
        }
        if (user == region->last) return position;
        if (!user || !follow_op(p, chain, user, position)) return -1;
    }
}

static void add_link(Placer *p, Chain *chain, Value *value) {
    VEC_PUSH(scratch(p->s), &chain->links, chain->sums = value);
}

// Passes through an op that takes the sums as that operand, or for -1, in its regions.
static bool follow_op(Placer *p, Chain *chain, Op *op, int position) {
    Chain before = *chain;
    Value *next = NULL;
    if (is_tensor_issue(p->s, op) && position == 2) {
        if (chain->issues.count && chain->issues.items[0]->at.unit != op->at.unit) return false;
        VEC_PUSH(scratch(p->s), &chain->issues, op);
        next = result(op->next, 0);
    } else if (op->code == OP_FOR && position > 0) {
        add_link(p, chain, loop_argument(op, position - 1));
        if (follow(p, chain, op->regions[0]) == position) next = result(op, position - 1);
    } else if (op->code == OP_IF) {
        int yielded = follow(p, chain, op->regions[0]);
        chain->sums = before.sums;
        if (yielded >= 0 && follow(p, chain, op->regions[1]) == yielded) next = result(op, yielded);
    }
    if (next)
        add_link(p, chain, next);
    else
        *chain = before;
    return next;
}

static void start_chain(Placer *p, Op *op, int seed, const Value *link) {
    Chain chain = {.first = op, .seed = seed};
    if (!is_tile(link) || set_has(&p->chain_of, link)) return;
    if (!follow_op(p, &chain, op, seed) || !chain.issues.count) return;
    follow(p, &chain, op->parent);
    Chain *kept = arena_copy(scratch(p->s), &chain, sizeof chain);
    VEC_PUSH(scratch(p->s), &p->chains, kept);
    VEC_EACH(value, &chain.links) map_put_pointer(scratch(p->s), &p->chain_of, *value, kept);
}

static void find_chains(Placer *p) {
    EACH_OP_DEEP(op, p->grid->regions[0]) {
        if (is_tensor_issue(p->s, op)) start_chain(p, op, 2, result(op->next, 0));
        for (int i = 0; op->code == OP_FOR && i < op->results.count; i++)
            start_chain(p, op, i + 1, result(op, i));
    }
}

// ---- Who issues a chain, and how long it stays

static bool waits_for_threads(const Op *issue, const Value *x) {
    if (is_tile(x)) return true;
    const Op *loop = loop_around(issue);
    return !channel_of(x->op)->at.ahead && (!loop || defined_inside(operand(x->op, 1), loop));
}

static int choose_issuer(const Placer *p, const Chain *chain) {
    if (p->grid->at.schedule != SCHEDULE_SPATIAL || enclosing(chain->first, OP_ASYNC)) return 0;
    if (p->frugal || !is_constant(seed_of(chain), 0)) return 2;
    VEC_EACH(issue, &chain->issues)
        if (waits_for_threads(*issue, operand(*issue, 0)) || waits_for_threads(*issue, operand(*issue, 1)))
            return 2;
    return 1;
}

// Where a value that the chain leaves in its slot is fetched: as late as possible, if there is room.
static Op *reader_of(const Placer *p, const Value *value) {
    if (value->uses.count && !p->frugal) return ancestor_in(region_of(value), value->uses.items[0].op);
    return value->op->next;
}

static void find_keeper(const Placer *p, Chain *chain) {
    Op *loop = parent_op(chain->first);
    if (p->frugal || is_constant(seed_of(chain), 0) || !is_sequential_loop(loop)) return;
    if (chain->sums->uses.count != 1 || chain->sums->uses.items[0].op != loop->regions[0]->last) return;
    chain->keeper = loop;
    chain->carried = chain->sums->uses.items[0].operand - 1;
}

// ---- Columns

// Of one instruction's rows.
static int band_columns(const Scheduler *s, const Op *issue, Type type) {
    Layout layout = layout_in_tensor_memory(product_unit(s->target, issue), type, warps_at(issue));
    return layout_reach(&layout, 1) * element_bytes(type.element) / 4;
}

int tensor_memory_columns(const Scheduler *s, const Op *product, Type type) {
    int64_t bands = ceil_div(type.shape[0], product_unit(s->target, product)->m);
    return (int)round_up(bands * band_columns(s, product, type), COLUMN_STEP);
}

// Stays come in the order of their starts.
static Pool *add_stay(Placer *p, const Chain *chain, Purpose purpose, Type type, const Op *from,
                      const Op *to) {
    const Op *issue = chain->issues.items[0], *task = enclosing(issue, OP_ASYNC);
    Pool *pool = NULL;
    VEC_EACH(it, &p->pools) {
        if ((*it)->purpose != purpose || (*it)->issuer != chain->issuer || (*it)->task != task) continue;
        if (!pool && (!from || (*it)->free_from <= number_of_op(&p->numbers, from))) pool = *it;
    }
    if (!pool) {
        pool = NEW(scratch(p->s), Pool);
        *pool =
            (Pool){purpose,          chain->issuer, task, .slots = 1, .type = type, .unit = issue->at.unit,
                   .loc = issue->loc};
        VEC_PUSH(scratch(p->s), &p->pools, pool);
    }
    pool->columns = (int)max_of(pool->columns, tensor_memory_columns(p->s, issue, type));
    pool->mixed |= !type_equal(pool->type, type) || pool->unit != issue->at.unit;
    pool->free_from = to ? number_of_op(&p->numbers, to) : 0;
    pool->stays++;
    return pool;
}

static void plan_chain(Placer *p, Chain *chain) {
    chain->issuer = choose_issuer(p, chain);
    find_keeper(p, chain);
    bool lent = p->frugal || !is_constant(seed_of(chain), 0);
    const Value *last = chain->keeper ? result(chain->keeper, chain->carried) : chain->sums;
    chain->pool = add_stay(p, chain, lent ? FOR_LOAN : FOR_RING, last->type,
                           chain->keeper ? chain->keeper : chain->first, reader_of(p, last));
    VEC_EACH(issue, &chain->issues)
        if (is_tile(operand(*issue, 0)))
            chain->operands = add_stay(p, chain, FOR_OPERAND, operand(*issue, 0)->type, NULL, NULL);
}

// First the chains make do with less, and then the largest gives up the unit.
static void give_way(Placer *p) {
    Limits *limits = p->s->limits;
    p->s->restart = true;
    limits->thrift = p->frugal ? THRIFT_NONE : (Thrift)(limits->thrift + 1);
    if (!p->frugal) return;
    limits->too_many_columns = 0;
    VEC_EACH(pool, &p->pools)
        limits->too_many_columns = (int)max_of(limits->too_many_columns, (*pool)->columns);
}

// Returns false if even one slot for each does not fit.
static bool deal_slots(Placer *p) {
    int64_t left = p->s->target->tensor_columns;
    VEC_EACH(pool, &p->pools) left -= (*pool)->columns;
    for (int slots = 2; slots <= MAX_RING_SLOTS; slots++) {
        for (Purpose purpose = FOR_RING; purpose <= FOR_OPERAND; purpose++) {
            VEC_EACH(it, &p->pools) {
                Pool *pool = *it;
                if (pool->purpose != purpose || purpose == FOR_LOAN || !pool->issuer) continue;
                if (slots > 2 * pool->stays || pool->columns > left) continue;
                pool->slots++;
                left -= pool->columns;
            }
        }
    }
    return left >= 0;
}

static void declare_pools(Placer *p) {
    Kernel *kernel = p->s->kernel;
    int end = 0, counts[2] = {0};
    VEC_EACH(it, &p->pools) {
        Pool *pool = *it;
        Type cells = {TYPE_BUFFER, U32, 2, {TENSOR_MEMORY_LANES, pool->columns}};
        int bytes = (int)type_bytes(cells), number = ++counts[pool->purpose == FOR_OPERAND];
        const char *name = pool->purpose == FOR_OPERAND ? "factor" : "sums";
        pool->channel = declare_channel(kernel, p->grid, pool->slots);
        Op *channel = pool->channel->op;
        channel->loc = pool->loc;
        channel->at =
            (Attributes){.slots = pool->slots, .offset = end, .bytes = bytes, .tensor_memory = true};
        channel->at.text = number > 1 ? arena_printf(&kernel->cx->arena, "%s %d", name, number) : name;
        Builder b = builder_after(kernel, channel);
        pool->buffer = build_value(&b, OP_BUFFER, cells, VALUES(pool->channel));
        pool->buffer->op->at = (Attributes){.axis = 1, .bytes = bytes};
        end += pool->slots * bytes;
    }
    Op *launch = launch_of(kernel);
    launch->at.columns = (int)max_of(max_of(launch->at.columns, LEAST_TENSOR_COLUMNS),
                                     next_power_of_two(end / TENSOR_COLUMN_BYTES));
}

// ---- Channel ops

static Value *build_move(Builder *b, Opcode code, const Pool *pool, int issuer) {
    Op *op = build_op(b, code, VALUES(pool->channel));
    op->at.issuer = issuer;
    if (code != OP_ACQUIRE && code != OP_WAIT) return NULL;
    Value *slot = add_result(b->kernel, op, scalar_type(I32));
    return pool->purpose == FOR_LOAN ? build_int(b, I32, 0) : slot;
}

static Value *build_cells(const Placer *p, Builder *b, const Chain *chain, const Pool *pool, Value *slot,
                          Type type) {
    const Op *issue = chain->issues.items[0];
    Value *view = build_view(b, pool->buffer, slot, type);
    view->op->at = (Attributes){.unit = issue->at.unit, .width = band_columns(p->s, issue, type)};
    return view;
}

static void build_put(const Placer *p, Builder *b, const Chain *chain, const Pool *pool, Value *slot,
                      Value *tile) {
    if (pool->mixed && pool->purpose == FOR_LOAN) build_op(b, OP_SYNC, 0, NULL);
    build_op(b, OP_PUT, VALUES(build_cells(p, b, chain, pool, slot, tile->type), tile));
}

static Value *either(Builder *b, Value *x, Value *y) {
    return is_constant(x, false) ? y : is_constant(x, true) ? x : build_binary(b, OP_OR, x, y);
}

// Whether the slot holds this value of a chain that starts from zero. Until then it holds anything.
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

// `written` may be NULL, for true.
static Value *build_fetch(const Placer *p, Op *before, const Chain *chain, Value *written) {
    Builder b = builder_before(p->s->kernel, before);
    b.loc = chain->issues.items[chain->issues.count - 1]->loc;
    const Pool *pool = chain->pool;
    Type type = chain->sums->type;
    Value *slot = build_move(&b, pool->purpose == FOR_LOAN ? OP_ACQUIRE : OP_WAIT, pool, 0);
    Op *branch = written && !is_constant(written, true) ? build_if(&b, written) : NULL;
    Builder inside = branch ? builder_at_end(&b, branch->regions[0]) : b;
    Value *sums =
        build_value(&inside, OP_GET, type, VALUES(build_cells(p, &inside, chain, pool, slot, type)));
    if (branch) {
        inside = builder_at_end(&b, branch->regions[1]);
        sums = branch_yield(b.kernel, branch, sums,
                            build_splat(&inside, build_bits(&inside, type.element, 0), type));
    }
    if (pool->purpose == FOR_RING) build_move(&b, OP_RELEASE, pool, 0);
    return sums;
}

static void build_multiply(Placer *p, const Chain *chain, Op *issue, Value *slot, Value *adds) {
    Builder b = builder_before(p->s->kernel, issue), after = builder_after(p->s->kernel, issue->next);
    Value *a = operand(issue, 0);
    if (is_tile(a)) {
        const Pool *pool = chain->operands;
        build_put(p, &b, chain, pool, build_move(&b, OP_ACQUIRE, pool, 0), a);
        build_move(&b, OP_COMMIT, pool, 0);
        a = build_cells(p, &b, chain, pool, build_move(&b, OP_WAIT, pool, chain->issuer), a->type);
        build_move(&after, OP_RELEASE, pool, chain->issuer);
    }
    Value *sums = build_cells(p, &b, chain, chain->pool, slot, chain->sums->type);
    build_op(&b, OP_MULTIPLY, VALUES(a, operand(issue, 1), sums, adds))->at =
        (Attributes){.unit = issue->at.unit, .asynchronous = true, .issuer = chain->issuer};
    if (!chain->issuer) build_op(&b, OP_FINISH, 0, NULL);
}

// The column by which the seed multiplies the rows of what the loop carries, if it is all that reads those.
static Value *row_factors(const Chain *chain) {
    const Value *carried = loop_argument(chain->keeper, chain->carried), *seed = seed_of(chain);
    if (!defined_by(seed, OP_MUL) || seed->type.element != F32 || seed->uses.count != 1) return NULL;
    if (carried->uses.count != 1 || carried->uses.items[0].op != seed->op) return NULL;
    const Op *stretch = defined_by(operand(seed->op, !carried->uses.items[0].operand), OP_BROADCAST);
    Type column = seed->type;
    column.shape[1] = 1;
    return stretch && type_equal(operand(stretch, 0)->type, column) ? operand(stretch, 0) : NULL;
}

// The loop's value is in the slot at the start of every trip, and after the last.
static void fill_before_trips(const Placer *p, const Chain *chain) {
    Builder b = builder_before(p->s->kernel, chain->keeper);
    Value *slot = build_move(&b, OP_ACQUIRE, chain->pool, 0);
    build_put(p, &b, chain, chain->pool, slot, *loop_initial(chain->keeper, chain->carried));
}

// These come first, since an earlier chain of the trip may start from what they fetch.
static void fetch_in_trips(const Placer *p, const Chain *chain) {
    Op *loop = chain->keeper, *reader = chain->first;
    Value *carried = loop_argument(loop, chain->carried);
    Op *user = carried->uses.count ? ancestor_in(loop->regions[0], carried->uses.items[0].op) : reader;
    if (number_of_op(&p->numbers, user) < number_of_op(&p->numbers, reader)) reader = user;
    ir_replace(carried, build_fetch(p, reader, chain, NULL));
}

static void place_chain(Placer *p, const Chain *chain, Op *reader) {
    Kernel *kernel = p->s->kernel;
    const Pool *pool = chain->pool;
    bool lent = pool->purpose == FOR_LOAN, seeded = !is_constant(seed_of(chain), 0);
    if (chain->keeper) fill_before_trips(p, chain);
    Builder b = builder_before(kernel, chain->first), after = builder_after(kernel, chain->sums->op);
    Value *factors = chain->keeper ? row_factors(chain) : NULL;
    Value *slot = chain->keeper && !factors ? build_int(&b, I32, 0) // It was acquired for the fetch.
                                            : build_move(&b, OP_ACQUIRE, pool, lent ? 0 : chain->issuer);
    if (factors)
        build_op(&b, OP_SCALE, VALUES(build_cells(p, &b, chain, pool, slot, chain->sums->type), factors));
    else if (seeded)
        build_put(p, &b, chain, pool, slot, seed_of(chain));
    if (lent) {
        build_move(&b, OP_COMMIT, pool, 0);
        slot = build_move(&b, OP_WAIT, pool, chain->issuer);
    }
    build_move(&after, lent ? OP_RELEASE : OP_COMMIT, pool, chain->issuer);
    VEC_EACH(it, &chain->issues)
        build_multiply(p, chain, *it, slot,
                       seeded ? build_bits(&b, BOOL, true) : is_written(p, chain, operand(*it, 2)));
    Value *last = chain->keeper ? result(chain->keeper, chain->carried) : chain->sums;
    ir_replace(last, build_fetch(p, reader, chain, seeded ? NULL : is_written(p, chain, chain->sums)));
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
    Placer p = {
        .s = s, .grid = grid, .frugal = s->limits->thrift == THRIFT_SUMS, .numbers = number_ops(s, body)};
    Ops channels = ops_with(s->kernel, body, OP_CHANNEL), readers = {0};
    ir_find_uses(s->kernel, body);
    find_chains(&p);
    if (!p.chains.count) return;
    VEC_EACH(chain, &p.chains) plan_chain(&p, *chain);
    if (!deal_slots(&p)) {
        give_way(&p);
        return;
    }
    declare_pools(&p);
    VEC_EACH(it, &p.chains)
        VEC_PUSH(scratch(s), &readers,
                 reader_of(&p, (*it)->keeper ? result((*it)->keeper, (*it)->carried) : (*it)->sums));
    VEC_EACH(chain, &p.chains)
        if ((*chain)->keeper && !row_factors(*chain)) fetch_in_trips(&p, *chain);
    for (int i = 0; i < p.chains.count; i++) place_chain(&p, p.chains.items[i], readers.items[i]);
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
