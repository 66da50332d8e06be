// Starts a loop's small loads a trip before they are needed: its scalars, indices and scales. They wait in
// registers meanwhile. Where loads end in order, waiting for one in its own trip would also wait for the
// fills of later trips.
// A streaming loop among grids of products has no other block to hide its loads. On a target with no
// producers, its tiles start early too. Needs: channels, in one sequential program, and any places that the
// loop is to have.
#include "pipeline.h"

enum {
    MAX_TRACED_OPS = 256,
    MAX_PREFETCHED_ELEMENTS = 512, // in a loop
    MAX_STREAMED_BYTES = 128,      // in a loop, for each thread
};

typedef struct Prefetcher {
    Scheduler *s;
    const Map *written;
    Op *loop;
    int place; // of the next copy
} Prefetcher;

// Whether any trip's value can be worked out from that trip's number alone.
static bool follows_trip(const Prefetcher *p, const Value *value, int *budget) {
    if (!defined_inside(value, p->loop) || value == loop_trip(p->loop)) return true;
    if (!value->op || value->op->regions[0] || is_anchored(value->op, p->written) || --*budget < 0)
        return false;
    VEC_EACH(x, &value->op->operands)
        if (!follows_trip(p, *x, budget)) return false;
    return true;
}

static Value *copy_at_lag(Prefetcher *p, Builder *b, Map *map, Value *value, int lag) {
    if (!value->op || !defined_inside(value, p->loop) || set_has(map, value)) return mapped(map, value);
    VEC_EACH(x, &value->op->operands) copy_at_lag(p, b, map, *x, lag);
    Op *copy = clone_op(b, value->op, map);
    copy->at.place = p->place++;
    copy->at.lag = lag;
    return result(copy, 0);
}

static Ops small_loads(const Prefetcher *p) {
    Ops loads = {0};
    int64_t elements = 0;
    EACH_OP(op, p->loop->regions[0]) {
        int budget = MAX_TRACED_OPS;
        if (op->code != OP_LOAD || elements + type_elements(result(op, 0)->type) > MAX_PREFETCHED_ELEMENTS)
            continue;
        bool fills_ring = result(op, 0)->uses.items[0].op->code == OP_PUT && op->at.lag;
        if (fills_ring || !follows_trip(p, result(op, 0), &budget)) continue;
        elements += type_elements(result(op, 0)->type);
        VEC_PUSH(scratch(p->s), &loads, op);
    }
    return loads;
}

static Ops streamed_loads(const Prefetcher *p) {
    Ops loads = {0};
    int64_t room = (int64_t)MAX_STREAMED_BYTES * warps_at(p->loop) * p->s->target->warp_size;
    EACH_OP(op, p->loop->regions[0]) {
        int budget = MAX_TRACED_OPS;
        if (op->code != OP_LOAD || type_bytes(access_type(op)) > room ||
            !follows_trip(p, result(op, 0), &budget))
            continue;
        room -= type_bytes(access_type(op));
        VEC_PUSH(scratch(p->s), &loads, op);
    }
    return loads;
}

// Returns the first of the places that it frees for the loads: before all other ops, or with wave groups
// after the last wait. That counts only the copies behind it, and so would wait for these loads too.
static int open_places(const Op *loop) {
    const int room = MAX_TRACED_OPS * MAX_PREFETCHED_ELEMENTS;
    int last = 0;
    EACH_OP(op, loop->regions[0])
        if (op->code == OP_WAIT && op->at.lag < 0) last = (int)max_of(last, op->at.place);
    if (!last || !contains(loop, OP_SWAP)) return -room;
    EACH_OP(op, loop->regions[0])
        if (op->at.place > last) op->at.place += room;
    return last + 1;
}

static void prefetch_in_loop(Prefetcher *p, Ops loads) {
    if (!loads.count || settle(&p->s->placement->small_loads, SMALL_LOADS_AHEAD) == SMALL_LOADS_IN_PLACE)
        return;
    if (!has_places(p->loop)) keep_program_order(p->loop);
    Builder top = builder_before(p->s->kernel, p->loop->regions[0]->first);
    p->place = open_places(p->loop);
    Map made = {0};
    for (int i = 0, lag = 0; i < loads.count; i++) {
        if (min_of(loads.items[i]->at.lag, 0) - 1 != lag) made = (Map){0};
        lag = (int)min_of(loads.items[i]->at.lag, 0) - 1;
        ir_replace(result(loads.items[i], 0), copy_at_lag(p, &top, &made, result(loads.items[i], 0), lag));
    }
}

void prefetch_small_loads(Scheduler *s, Op *grid) {
    bool streams = grid->at.schedule == SCHEDULE_STATIC;
    if (streams &&
        (s->target->spatial || !s->multiplying_grids || contains(grid, OP_ISSUE) || s->asked->schedule))
        return;
    Map written = tensors_written(scratch(s), grid);
    Ops loops = ops_with(s->kernel, grid->regions[0], OP_FOR);
    ir_find_uses(s->kernel, grid->regions[0]);
    VEC_EACH(loop, &loops) {
        Prefetcher p = {s, &written, .loop = *loop};
        if (!may_pipeline(*loop) || (*loop)->at.schedule == SCHEDULE_STATIC) continue;
        if (streams || contains(*loop, OP_COMMIT))
            prefetch_in_loop(&p, streams ? streamed_loads(&p) : small_loads(&p));
    }
}
