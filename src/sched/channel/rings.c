// Decides which channels share a ring, and how many slots each ring has: as hinted, or as many as fit.
#include "channels.h"

enum {
    USUAL_TEMPORAL_STAGES = 3,
    MAX_HINTED_STAGES = 64,
    MAX_DOUBLED_BYTES = 32 * 1024,
};

Map outer_loops(Stager *st) {
    Map outer = {0};
    VEC_EACH(it, &st->passages) {
        const Op *loop = (*it)->load ? loop_around((*it)->load) : NULL;
        while (loop && (loop = enclosing(loop, OP_FOR))) set_add(st->s, &outer, loop);
    }
    return outer;
}

// ---- Rings that several loops share

// Whether two groups feed consecutive products into one accumulator, on a unit that finishes the first before
// it starts the second.
static bool continues_product(const Group *earlier, const Group *group) {
    const Op *first = earlier->first->last, *second = group->first->last;
    return first->code == OP_ISSUE && second->code == OP_ISSUE && operand(second, 2) == result(first, 0);
}

// Whether a group can reuse the ring of an earlier one. Groups in one loop cannot, since its trips overlap.
static bool can_follow(const Group *earlier, const Group *group, const Map *numbers) {
    const Op *a = earlier->first->place, *b = group->first->place, *loop = loop_around(b);
    bool overlaps = loop && ancestor_in(loop->regions[0], a) && !continues_product(earlier, group);
    if (earlier->members.count != group->members.count || overlaps ||
        earlier->first->consumer != group->first->consumer ||
        number_of_op(numbers, earlier->first->last->next) > number_of_op(numbers, b) ||
        enclosing(a, OP_FOR)->at.stages != enclosing(b, OP_FOR)->at.stages)
        return false;
    for (int i = 0; i < group->members.count; i++) {
        const Value *x = earlier->members.items[i]->buffer, *y = group->members.items[i]->buffer;
        if (!type_equal(x->type, y->type) || !attributes_equal(&x->op->at, &y->op->at)) return false;
    }
    return true;
}

// Lets consecutive groups share a ring. All of a producer's rings are allocated at once, so an unrolled loop
// would otherwise leave each too few stages.
static void share_rings(Stager *st, const Map *numbers) {
    Map outer = outer_loops(st);
    VEC(Group *) latest = {0}; // of each ring
    VEC_EACH(it, &st->passages) {
        Group *group = (*it)->group, **earlier = latest.items;
        if (*it != group->first || !(*it)->ahead || set_has(&outer, enclosing((*it)->place, OP_FOR)))
            continue;
        int i = 0;
        while (i < latest.count && !can_follow(earlier[i], group, numbers)) i++;
        if (i == latest.count) {
            VEC_PUSH(scratch(st->s), &latest, group);
            continue;
        }
        group->channel = earlier[i]->channel;
        for (int m = 0; m < group->members.count; m++)
            group->members.items[m]->buffer = earlier[i]->members.items[m]->buffer;
        earlier[i] = group;
    }
}

// ---- Stages

static int stages_that_fit(const Stager *st, int64_t fixed_bytes, int64_t stage_bytes) {
    bool spatial = st->grid->at.schedule == SCHEDULE_SPATIAL;
    int64_t room = shared_budget(st->s) - fixed_bytes;
    int64_t stages = (room - (spatial ? SPATIAL_EPILOGUE_BYTES : RESERVED_BYTES)) / stage_bytes;
    // With one wave on each SIMD, only a second block fills its waits, and is worth more than a third stage.
    int64_t half = st->s->target->shared_bytes / 2 - fixed_bytes;
    if (st->s->target->wave_group_warps > st->grid->at.warps && half / stage_bytes == 2) stages = 2;
    return (int)min_of(max_of(stages, 2), spatial ? USUAL_SPATIAL_STAGES : USUAL_TEMPORAL_STAGES);
}

// With a second slot, threads can make the next operand while a matrix role's product reads this one.
static bool wants_second_slot(const Stager *st, const Passage *passage) {
    const Op *loop = loop_around(passage->place);
    if (!passage->for_issuer || passage->ahead || st->grid->at.schedule != SCHEDULE_SPATIAL) return false;
    return loop && !loop->at.stages && !st->s->asked->stages &&
           passage->group->channel->at.bytes <= MAX_DOUBLED_BYTES;
}

// Only the innermost loops get rings. A spatial grid holds all its rings at once, a temporal one those of a
// loop.
static void choose_stages(Stager *st) {
    Map outer = outer_loops(st), counted = {0};
    int64_t fixed_bytes = 0, stage_bytes = 1, run_bytes = 0;
    VEC(Passage *) rings = {0};
    const Op *current = NULL;
    VEC_EACH(it, &st->passages) {
        const Op *loop = enclosing((*it)->place, OP_FOR);
        int bytes = set_add(st->s, &counted, (*it)->buffer) ? (*it)->buffer->op->at.bytes : 0;
        if (!(*it)->ahead || set_has(&outer, loop)) {
            if (wants_second_slot(st, *it)) (*it)->group->channel->at.slots = 2;
            fixed_bytes += (int64_t)(*it)->group->channel->at.slots * bytes;
            continue;
        }
        if (loop != current && st->grid->at.schedule == SCHEDULE_TEMPORAL) run_bytes = 0;
        current = loop;
        run_bytes += bytes;
        stage_bytes = max_of(stage_bytes, run_bytes);
        VEC_PUSH(scratch(st->s), &rings, *it);
    }
    int usual = st->s->asked->stages ? st->s->asked->stages : stages_that_fit(st, fixed_bytes, stage_bytes);
    st->grid->at.stages = 1;
    VEC_EACH(it, &rings) {
        const Op *loop = enclosing((*it)->place, OP_FOR);
        int stages = loop->at.stages ? loop->at.stages : usual;
        if (stages > MAX_HINTED_STAGES)
            diag_error(st->s->kernel->cx, loop->loc, "a ring has at most %d stages", MAX_HINTED_STAGES);
        (*it)->group->channel->at.slots = stages;
        st->grid->at.stages = (int)max_of(st->grid->at.stages, stages);
    }
    if (rings.count)
        st->s->placement->stages = st->grid->at.stages;
    else if (st->s->attempt->has_hinted_stages)
        diag_aside(st->s->kernel->cx, st->grid->loc,
                   "the hint 'stages' changes nothing: no load here runs ahead");
}

void size_rings(Stager *st, const Map *numbers) {
    if (st->grid->at.schedule == SCHEDULE_SPATIAL) share_rings(st, numbers);
    choose_stages(st);
}
