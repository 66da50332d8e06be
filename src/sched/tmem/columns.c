// Assigns the columns of tensor memory. Each chain, and each A operand that threads compute, has a live range
// in a pool. Every pool gets one slot, and what is left goes to the rings.
//
// Two consumers of attention would fill tensor memory with their scores and outputs alone. Scores move to
// registers at once, so the consumers' rings *alternate* in one slot, which also keeps the two half a trip
// apart. Failing that, an A operand overwrites the accumulator that was fetched just before it, whose slot is
// then held until that product completes.
#include "chains.h"

enum { MAX_RING_SLOTS = 4 };

// Adds a live range to the first suitable pool that is free, or to a new one. Needs: calls in order of
// `from`.
static Pool *add_live_range(Placer *p, const Chain *chain, Purpose purpose, Type type, const Op *from,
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
    pool->columns =
        (int)max_of(pool->columns, purpose == FOR_SCALES ? round_up(scale_columns(type), COLUMN_STEP)
                                                         : tensor_memory_columns(p->s, issue, type));
    pool->mixed |= !type_equal(pool->type, type) || pool->unit != issue->at.unit;
    pool->free_from = to ? number_of_op(&p->numbers, to) : 0;
    pool->live_ranges++;
    return pool;
}

static void add_live_ranges(Placer *p, Chain *chain) {
    bool consumer_initializes = p->short_live_ranges || !is_constant(seed_of(chain), 0);
    chain->pool =
        add_live_range(p, chain, consumer_initializes ? FOR_INITIALIZED : FOR_RING, chain->accumulator->type,
                       chain->carrying_loop ? chain->carrying_loop : chain->first, chain->reader);
    VEC_EACH(issue, &chain->issues)
        if (is_tile(operand(*issue, 0)))
            chain->operands = add_live_range(p, chain, FOR_OPERAND, operand(*issue, 0)->type, NULL, NULL);
    if (scales_of(chain->issues.items[0], 0))
        chain->scales = add_live_range(p, chain, FOR_SCALES, chain->accumulator->type, NULL, NULL);
}

static int column_budget(const Placer *p) {
    return p->s->target->tensor_columns / (int)next_power_of_two(p->s->placement->blocks);
}

// Whether another consumer, of this block or of a second one, has the matrix unit while this one waits.
static bool has_two_consumers(const Placer *p) {
    return p->s->placement->consumers > CONSUMERS_ONE || p->s->placement->blocks > 1;
}

static void report_overflow(Placer *p) {
    const Chain *largest = p->chains.items[0];
    int64_t columns = 0;
    VEC_EACH(chain, &p->chains)
        if ((*chain)->pool->columns > largest->pool->columns) largest = *chain;
    VEC_EACH(pool, &p->pools) columns += (*pool)->host ? 0 : (*pool)->columns;
    VEC_EACH(chain, &p->chains)
        if ((*chain)->pool->columns == largest->pool->columns)
            VEC_EACH(issue, &(*chain)->issues) p->s->attempt->culprit |= product_bit((*issue)->at.number);
    rule_out(p->s, MISS_TENSOR_MEMORY, "it needs %lld columns of tensor memory, and has %d",
             (long long)columns, column_budget(p));
}

// Whether the earlier accumulator is always fetched, and its slot still unused, when the product starts.
static bool can_overwrite(const Placer *p, const Chain *earlier, const Op *issue, const Pool *operands) {
    const Pool *accumulator = earlier->pool;
    if (accumulator->purpose != FOR_RING || accumulator->live_ranges > 1 || accumulator->is_host ||
        accumulator->host)
        return false;
    return accumulator->consumer == operands->consumer && accumulator->columns >= operands->columns &&
           earlier->reader->parent == issue->parent &&
           number_of_op(&p->numbers, earlier->reader) < number_of_op(&p->numbers, issue);
}

static void find_host(const Placer *p, const Chain *chain) {
    Pool *operands = chain->operands;
    if (!operands || operands->live_ranges > 1) return;
    VEC_EACH(issue, &chain->issues) {
        VEC_EACH(earlier, &p->chains) {
            if (!is_tile(operand(*issue, 0)) || !can_overwrite(p, *earlier, *issue, operands)) continue;
            operands->host = (*earlier)->pool;
            operands->host->is_host = true;
            return;
        }
    }
}

static bool can_alternate(const Chain *chain) {
    const Pool *pool = chain->pool;
    return pool->purpose == FOR_RING && pool->issuer && pool->live_ranges == 1 && !pool->alternates &&
           chain->first->code == OP_ISSUE;
}

// Lets two consumers' rings share one slot. Each accumulator is fetched as soon as it is complete, and the
// other's products start only then.
static void alternate_rings(const Placer *p) {
    for (int i = 0; i + 1 < p->chains.count; i++) {
        Chain *first = p->chains.items[i], *second = p->chains.items[i + 1];
        if (!can_alternate(first) || !can_alternate(second) || first->first->parent != second->first->parent)
            continue;
        if (first->pool->consumer == second->pool->consumer || first->issuer != second->issuer ||
            first->pool->columns != second->pool->columns ||
            number_of_op(&p->numbers, first->accumulator->op) > number_of_op(&p->numbers, second->first))
            continue;
        first->pool->alternates = second->pool->alternates = first->pool->is_host = true;
        second->pool->host = first->pool;
        first->reader = first->accumulator->op->next;
        second->reader = second->accumulator->op->next;
    }
}

static int64_t columns_left(const Placer *p) {
    int64_t left = column_budget(p);
    VEC_EACH(pool, &p->pools) left -= (*pool)->host ? 0 : (*pool)->columns;
    return left;
}

// Gives each pool its slots. Returns false if even one slot for each does not fit.
static bool assign_slots(Placer *p) {
    if (columns_left(p) < 0) alternate_rings(p);
    if (columns_left(p) < 0 && has_two_consumers(p))
        VEC_EACH(chain, &p->chains) find_host(p, *chain);
    int64_t left = columns_left(p);
    for (int slots = 2; slots <= MAX_RING_SLOTS; slots++) {
        for (Purpose purpose = FOR_RING; purpose <= FOR_OPERAND; purpose++) {
            VEC_EACH(it, &p->pools) {
                Pool *pool = *it;
                if (pool->purpose != purpose || purpose == FOR_INITIALIZED || !pool->issuer) continue;
                if (pool->host || pool->is_host || slots > 2 * pool->live_ranges || pool->columns > left)
                    continue;
                pool->slots++;
                left -= pool->columns;
            }
        }
    }
    return left >= 0;
}

static void declare_pools(Placer *p) {
    Kernel *kernel = p->s->kernel;
    int end = 0, counts[FOR_SCALES + 1] = {0};
    VEC_EACH(it, &p->pools) {
        Pool *pool = *it;
        Type cells = {TYPE_BUFFER, U32, 2, {TENSOR_MEMORY_LANES, pool->columns}};
        int bytes = (int)type_bytes(cells), kind = (int)max_of(pool->purpose, FOR_INITIALIZED),
            number = ++counts[kind];
        const char *name = kind == FOR_SCALES ? "scales" : kind == FOR_OPERAND ? "operand" : "accumulator";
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

bool assign_columns(Placer *p) {
    VEC_EACH(chain, &p->chains) add_live_ranges(p, *chain);
    bool fits = assign_slots(p);
    (fits ? declare_pools : report_overflow)(p);
    return fits;
}
