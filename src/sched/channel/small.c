// Sends a loop's small loads, such as scales and row statistics, through the ring of the trip's first tile.
// They then run as far ahead as that does, and cost no wait of their own. In registers they could run only
// one trip ahead, which is less than memory's latency if trips are short. Needs: the extents of the other
// passages, and their `numbers`.
#include "channels.h"

enum { LEAST_BYTES = 32, MAX_TRACED_OPS = 16 };

// Whether the scalar can be worked out anywhere in the loop's body.
static bool follows_trip(const Value *value, const Op *loop, int *budget) {
    if (!defined_inside(value, loop) || value == loop_trip(loop)) return !is_tile(value);
    const Op *op = value->op;
    if (!op || is_tile(value) || op->regions[0] || op_is(op, EFFECTS) || --*budget < 0) return false;
    VEC_EACH(x, &op->operands)
        if (!follows_trip(*x, loop, budget)) return false;
    return true;
}

static bool suits_ring(const Stager *st, const Op *load, const Passage *host, const Map *numbers) {
    const Value *tile = result(load, 0);
    int axis = access_contiguous_axis(load), budget = MAX_TRACED_OPS;
    if (axis < 0 || !tile->uses.count || set_has(&st->by_tile, tile) ||
        set_has(&st->written, access_owner(load)) || type_bytes(tile->type) > MAX_SMALL_COPY_BYTES ||
        access_possible_elements(load) * element_bytes(tile->type.element) < VECTOR_BYTES ||
        type_bytes(tile->type) < LEAST_BYTES || tile->type.element == I32 || tile->type.element == I64)
        return false; // An integer is likely an index, which the producer needs itself.
    if (!access_covers_bytes(st->s->facts, load)) return false;
    VEC_EACH(x, &load->operands)
        if (!follows_trip(*x, parent_op(load), &budget)) return false;
    VEC_EACH(use, &tile->uses)
        if (enclosing(use->op, OP_ASYNC) || use->op->at.consumer != host->consumer ||
            number_of_op(numbers, use->op) < number_of_op(numbers, host->first))
            return false;
    return true;
}

static Value *copy_before(Builder *b, Value *value, const Op *loop, Map *map) {
    if (!value->op || !defined_inside(value, loop) || set_has(map, value)) return mapped(map, value);
    VEC_EACH(x, &value->op->operands) copy_before(b, *x, loop, map);
    return result(clone_op(b, value->op, map), 0);
}

// The load moves up to the host's, and is read just before the host is.
static void join_host(Stager *st, Op *load, Passage *host) {
    Builder b = builder_before(st->s->kernel, host->place);
    b.loc = load->loc;
    Value *tile = copy_before(&b, result(load, 0), parent_op(load), &(Map){0});
    Passage *passage = add_passage(st, tile, tile->op, tile->op, access_contiguous_axis(load));
    Op *first = host->first;
    Value *view = add_view(st, passage, first, tile->type);
    b.before = first;
    ir_replace(result(load, 0), build_value(&b, OP_GET, tile->type, VALUES(view)));
    passage->consumer = host->consumer;
    passage->ahead = passage->is_small = true;
    passage->first = first;
    passage->last = host->last;
    VEC_EACH(it, &st->passages) { // A tile that is put just before its product stays ahead of its wait.
        if ((*it)->place == first) (*it)->place = view->op;
        if ((*it)->first == first) (*it)->first = view->op;
    }
}

static bool may_host(const Passage *passage) {
    const Op *loop = parent_op(passage->place);
    return passage->ahead && is_sequential_loop(loop) && contains(loop, OP_ISSUE) &&
           !contains(loop, OP_FOR) && !passage->for_issuer;
}

bool stage_small_loads(Stager *st, const Map *numbers) {
    Scheduler *s = st->s;
    if (s->placement->small_loads != SMALL_LOADS_STAGED || s->target->async_chunk || !s->target->async_sizes)
        return false;
    Map hosts = {0};
    VEC_EACH(it, &st->passages) {
        const Passage *known = map_get_pointer(&hosts, (*it)->place->parent);
        if (may_host(*it) &&
            (!known || number_of_op(numbers, (*it)->first) < number_of_op(numbers, known->first)))
            map_put_pointer(scratch(s), &hosts, (*it)->place->parent, *it);
    }
    Ops loads = ops_with(s->kernel, st->grid->regions[0], OP_LOAD), chosen = {0};
    VEC_EACH(load, &loads) {
        const Passage *host = map_get_pointer(&hosts, (*load)->parent);
        if (host && suits_ring(st, *load, host, numbers)) VEC_PUSH(scratch(s), &chosen, *load);
    }
    VEC_EACH(load, &chosen) join_host(st, *load, map_get_pointer(&hosts, (*load)->parent));
    return chosen.count;
}
