// Finds the chains of a grid, which role issues each, and its live range in tensor memory.
#include "chains.h"

static bool is_tensor_issue(const Scheduler *s, const Op *op) {
    return op->code == OP_ISSUE && uses_tensor_memory(s->target, product_unit(s->target, op));
}

static bool follow_op(Placer *p, Chain *chain, Op *op, int position);

// Extends the chain as far as it goes in the region. Returns which operand of the yield it ends as, or -1.
static int follow(Placer *p, Chain *chain, const Region *region) {
    for (;;) {
        Op *user = NULL;
        int position = -1, count = 0;
        VEC_EACH(use, &chain->accumulator->uses) {
            Op *op = ancestor_in(region, use->op);
            if (!op) continue; // The use is in the other arm of a branch.
            if (user && op != user) return -1;
            user = op;
            position = !count++ && op == use->op ? use->operand : -1;
        }
        if (user == region->last) return position;
        if (!user || !follow_op(p, chain, user, position)) return -1;
    }
}

static void add_link(Placer *p, Chain *chain, Value *value) {
    VEC_PUSH(scratch(p->s), &chain->links, chain->accumulator = value);
}

// Extends the chain through an op that takes the accumulator as operand `position`, or for -1, in its
// regions.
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
        chain->accumulator = before.accumulator;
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

// ---- Each chain's issuer and live range

static bool waits_for_threads(const Op *issue, const Value *x) {
    if (is_tile(x)) return true;
    const Op *loop = loop_around(issue);
    return !viewed_channel(x)->at.ahead && (!loop || defined_inside(operand(x->op, 1), loop));
}

static int choose_issuer(const Placer *p, const Chain *chain) {
    if (p->grid->at.schedule != SCHEDULE_SPATIAL || enclosing(chain->first, OP_ASYNC)) return 0;
    if (p->short_live_ranges || !is_constant(seed_of(chain), 0)) return 2;
    VEC_EACH(issue, &chain->issues) EACH_FACTOR(i, *issue)
    if (waits_for_threads(*issue, operand(*issue, i))) return 2;
    return 1;
}

// The op before which a chain's result is fetched: its first use, or at once if live ranges must be short.
static Op *reader_of(const Placer *p, const Value *value) {
    if (value->uses.count && !p->short_live_ranges)
        return ancestor_in(region_of(value), value->uses.items[0].op);
    return value->op->next;
}

static void find_carrying_loop(const Placer *p, Chain *chain) {
    Op *loop = parent_op(chain->first);
    if (p->short_live_ranges || is_constant(seed_of(chain), 0) || !is_sequential_loop(loop)) return;
    if (chain->accumulator->uses.count != 1 || chain->accumulator->uses.items[0].op != loop->regions[0]->last)
        return;
    chain->carrying_loop = loop;
    chain->carried = chain->accumulator->uses.items[0].operand - 1;
}

void find_chains(Placer *p) {
    EACH_OP_DEEP(op, p->grid->regions[0]) {
        if (is_tensor_issue(p->s, op)) start_chain(p, op, 2, result(op->next, 0));
        for (int i = 0; op->code == OP_FOR && i < op->results.count; i++)
            start_chain(p, op, i + 1, result(op, i));
    }
    VEC_EACH(it, &p->chains) {
        Chain *chain = *it;
        chain->issuer = choose_issuer(p, chain);
        find_carrying_loop(p, chain);
        chain->reader = reader_of(p, final_accumulator(chain));
    }
}
