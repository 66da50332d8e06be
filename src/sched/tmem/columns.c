// Deals the columns of tensor memory. Each chain, and each left operand that threads compute, has a *stay* in
// a pool. Every pool gets one slot, and what is left goes to the rings.
//
// Two consumers of attention fill tensor memory with their scores and outputs alone. There a left operand
// overwrites the sums that were fetched just before it, whose slot is then held until that product is over.
// The other consumer has the matrix unit meanwhile.
#include "chains.h"

enum { MAX_RING_SLOTS = 4 };

// Stays come in the order of their starts.
static Pool *add_stay(Placer *p, const Chain *chain, Purpose purpose, Type type, const Op *from,
                      const Op *to) {
    const Op *issue = chain->issues.items[0], *task = enclosing(issue, OP_ASYNC);
    Pool *pool = NULL;
    VEC_EACH(it, &p->pools) {
        if ((*it)->purpose != purpose || (*it)->issuer != chain->issuer || (*it)->task != task ||
            (*it)->consumer != issue->at.consumer)
            continue;
        if (!pool && (!from || (*it)->free_from <= number_of_op(&p->numbers, from))) pool = *it;
    }
    if (!pool) {
        pool = NEW(scratch(p->s), Pool);
        *pool = (Pool){.purpose = purpose,
                       .issuer = chain->issuer,
                       .consumer = issue->at.consumer,
                       .task = task,
                       .slots = 1,
                       .type = type,
                       .unit = issue->at.unit,
                       .loc = issue->loc};
        VEC_PUSH(scratch(p->s), &p->pools, pool);
    }
    pool->columns = (int)max_of(pool->columns, tensor_memory_columns(p->s, issue, type));
    pool->mixed |= !type_equal(pool->type, type) || pool->unit != issue->at.unit;
    pool->free_from = to ? number_of_op(&p->numbers, to) : 0;
    pool->stays++;
    return pool;
}

static void add_stays(Placer *p, Chain *chain) {
    bool lent = p->frugal || !is_constant(seed_of(chain), 0);
    chain->pool = add_stay(p, chain, lent ? FOR_LOAN : FOR_RING, chain->sums->type,
                           chain->keeper ? chain->keeper : chain->first, chain->reader);
    VEC_EACH(issue, &chain->issues)
        if (is_tile(operand(*issue, 0)))
            chain->operands = add_stay(p, chain, FOR_OPERAND, operand(*issue, 0)->type, NULL, NULL);
}

static bool has_two_consumers(const Placer *p) {
    VEC_EACH(pool, &p->pools)
        if ((*pool)->consumer) return true;
    return false;
}

// First the chains make do with less, then with one consumer, and then the largest gives up the unit.
static void give_way(Placer *p) {
    Limits *limits = p->s->limits;
    p->s->restart = true;
    limits->thrift = p->frugal ? THRIFT_NONE : (Thrift)(limits->thrift + 1);
    if (!p->frugal) return;
    if (has_two_consumers(p)) {
        limits->one_consumer = "their accumulators do not fit tensor memory";
        return;
    }
    limits->too_many_columns = 0;
    VEC_EACH(pool, &p->pools)
        limits->too_many_columns = (int)max_of(limits->too_many_columns, (*pool)->columns);
}

// Whether the sums have been fetched, and nothing has taken their slot since, whenever the product starts.
static bool can_overwrite(const Placer *p, const Chain *earlier, const Op *issue, const Pool *operands) {
    const Pool *sums = earlier->pool;
    if (sums->purpose != FOR_RING || sums->stays > 1 || sums->is_host) return false;
    return sums->consumer == operands->consumer && sums->columns >= operands->columns &&
           earlier->reader->parent == issue->parent &&
           number_of_op(&p->numbers, earlier->reader) < number_of_op(&p->numbers, issue);
}

static void find_host(const Placer *p, const Chain *chain) {
    Pool *operands = chain->operands;
    if (!operands || operands->stays > 1) return;
    VEC_EACH(issue, &chain->issues) {
        VEC_EACH(earlier, &p->chains) {
            if (!is_tile(operand(*issue, 0)) || !can_overwrite(p, *earlier, *issue, operands)) continue;
            operands->host = (*earlier)->pool;
            operands->host->is_host = true;
            return;
        }
    }
}

static int64_t columns_left(const Placer *p) {
    int64_t left = p->s->target->tensor_columns;
    VEC_EACH(pool, &p->pools) left -= (*pool)->host ? 0 : (*pool)->columns;
    return left;
}

// Returns false if even one slot for each does not fit.
static bool deal_slots(Placer *p) {
    if (columns_left(p) < 0 && has_two_consumers(p))
        VEC_EACH(chain, &p->chains) find_host(p, *chain);
    int64_t left = columns_left(p);
    for (int slots = 2; slots <= MAX_RING_SLOTS; slots++) {
        for (Purpose purpose = FOR_RING; purpose <= FOR_OPERAND; purpose++) {
            VEC_EACH(it, &p->pools) {
                Pool *pool = *it;
                if (pool->purpose != purpose || purpose == FOR_LOAN || !pool->issuer) continue;
                if (pool->host || pool->is_host || slots > 2 * pool->stays || pool->columns > left) continue;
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
        channel->at = (Attributes){.slots = pool->slots,
                                   .offset = end,
                                   .consumer = pool->consumer,
                                   .bytes = bytes,
                                   .tensor_memory = true};
        channel->at.text = number > 1 ? arena_printf(&kernel->cx->arena, "%s %d", name, number) : name;
        Builder b = builder_after(kernel, channel);
        pool->buffer = build_value(&b, OP_BUFFER, cells, VALUES(pool->channel));
        pool->buffer->op->at = (Attributes){.axis = 1, .bytes = bytes};
        if (!pool->host) end += pool->slots * bytes;
    }
    VEC_EACH(pool, &p->pools)
        if ((*pool)->host) (*pool)->channel->op->at.offset = (*pool)->host->channel->op->at.offset;
    Op *launch = launch_of(kernel);
    launch->at.columns = (int)max_of(max_of(launch->at.columns, LEAST_TENSOR_COLUMNS),
                                     next_power_of_two(end / TENSOR_COLUMN_BYTES));
}

bool deal_columns(Placer *p) {
    VEC_EACH(chain, &p->chains) add_stays(p, *chain);
    bool fits = deal_slots(p);
    (fits ? declare_pools : give_way)(p);
    return fits;
}
