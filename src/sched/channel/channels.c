// Sends through shared memory the operands that a product takes from there, and the loads that are worth
// running ahead. Tiles that are first and last needed at the same places share a channel.
// Needs: units, warps and products that fit. Leaves: one sequential program, with `issue` and `finish` for
// `dot`, in which each channel is acquired, filled, committed, waited for, read and released within one
// region.
#include "channels.h"

enum { LEAST_PREFETCHED_BYTES = 2048, MAX_SCALE_OPS = 6 };

// ---- Products

static bool is_steady_load(const Stager *st, const Value *value) {
    return defined_by(value, OP_LOAD) && !set_has(&st->written, access_owner(value->op));
}

Passage *add_passage(Stager *st, Value *tile, Op *load, Op *place, int axis) {
    Passage *passage = NEW(scratch(st->s), Passage);
    *passage = (Passage){.tile = tile, .load = load, .place = place, .room = tile->type, .axis = axis};
    passage->consumer = tile->op ? tile->op->at.consumer : 0;
    if (!load) set_add(st->s, &st->put, tile);
    VEC_PUSH(scratch(st->s), &st->passages, passage);
    return passage;
}

// Finds the first of the views that directly precede a product. Nothing may be inserted between them, or
// their slots would be released before the product has read them.
static Op *first_view_before(Op *op) {
    while (op->previous && op->previous->code == OP_VIEW) op = op->previous;
    return op;
}

// A copy moves whole bytes.
static bool can_copy(const Stager *st, const Op *load, int required) {
    return least_elements(access_type(load).element) == 1 ||
           (access_covers_bytes(st->s->facts, load) && access_contiguous_axis(load) == required);
}

// `required` is the axis that must be contiguous, or -1.
static Passage *passage_for(Stager *st, Op *issue, Value *tile, int required, Form form) {
    Builder b = builder_before(st->s->kernel, first_view_before(issue));
    const Op *defining = tile->op ? tile->op : tile->region->last;
    Passage *known = map_get_pointer(&st->by_tile, tile);
    bool shareable = st->s->placement->operands != OPERANDS_LATE &&
                     enclosing(defining, OP_ASYNC) == enclosing(issue, OP_ASYNC);
    if (shareable && known && known->form == form && (required < 0 || required == known->axis)) return known;
    bool private = !shareable || known;
    if (private && is_steady_load(st, tile)) {
        tile = result(clone_op(&b, tile->op, &(Map){0}), 0);
        private = false;
    }
    Op *load = private ? NULL : defined_by(tile, OP_LOAD);
    if (load && !can_copy(st, load, required)) load = NULL;
    int natural = load && access_contiguous_axis(load) >= 0 ? access_contiguous_axis(load) : 1;
    Op *place = private ? NULL : load ? load : tile->op ? tile->op->next : tile->region->first;
    Passage *passage = add_passage(st, tile, load, place, required < 0 ? natural : required);
    passage->form = form;
    passage->is_small = form != FORM_TILE;
    if (!private) map_put_pointer(scratch(st->s), &st->by_tile, tile, passage);
    return passage;
}

Value *add_view(Stager *st, Passage *passage, Op *reader, Type type) {
    Builder b = builder_before(st->s->kernel, reader);
    Value *view = build_value(&b, OP_VIEW, with_kind(type, TYPE_VIEW), 0, NULL);
    VEC_PUSH(scratch(st->s), &passage->views, view->op);
    return view;
}

// Scales that are stored in groups are copied as they lie.
static bool stage_groups(Stager *st, Op *issue, int which) {
    const Value *scales = operand(issue, which);
    int outer = outer_axis(which);
    const Op *load = load_of_groups(scales, outer);
    if (!load || layout_reach(result(issue, 0)->layout, outer) > scales->type.shape[outer]) return false;
    Passage *passage = passage_for(st, issue, result(load, 0), 2, FORM_SCALES);
    passage->is_operand = true;
    passage->for_issuer |= !enclosing(issue, OP_ASYNC);
    Value *view = issue->operands.items[which] = add_view(st, passage, issue, passage->tile->type);
    if (!passage->place) passage->place = view->op;
    return true;
}

static Form form_of(const MatrixUnit *unit, int which, Element element) {
    if (which >= FIRST_SCALES) return unit->asynchronous ? FORM_TENSOR_SCALES : FORM_SCALES;
    return unit && unit->asynchronous && element_bits(element) < element_bits(unit->element) ? FORM_SPREAD
                                                                                             : FORM_TILE;
}

static void stage_operand(Stager *st, Op *issue, int which) {
    const MatrixUnit *unit = product_unit(st->s->target, issue);
    Value *value = operand(issue, which);
    bool transposed = defined_by(value, OP_TRANSPOSE) && value->op->at.axes.items[0] == 1;
    Value *tile = transposed ? operand(value->op, 0) : value;
    // A matrix unit ignores the low bits of an f32, which is a valid cast to tf32.
    if (unit && only_narrows_to_tf32(tile) && defined_by(operand(tile->op, 0), OP_LOAD))
        tile = operand(tile->op, 0);
    if (!which && takes_a_from_registers(st->s, issue, result(issue, 0)->layout, tile)) return;
    Form form = form_of(unit, which, value->type.element);
    if (form == FORM_SCALES && !defined_by(tile, OP_LOAD)) return;
    if (form == FORM_TENSOR_SCALES && stage_groups(st, issue, which)) return;
    int outer = outer_axis(which) != transposed; // the tile's axis that is not contracted
    bool k_major = form == FORM_TILE ? unit && unit->k_major : form != FORM_SCALES;
    Passage *passage = passage_for(st, issue, tile, k_major ? !outer : -1, form);
    int *room = &passage->room.shape[outer];
    *room = (int)max_of(*room, layout_reach(result(issue, 0)->layout, outer_axis(which)));
    passage->is_operand = true;
    passage->for_issuer |= uses_tensor_memory(st->s->target, unit) && !enclosing(issue, OP_ASYNC);
    Value *view = issue->operands.items[which] = add_view(st, passage, issue, value->type);
    view->op->at.transposed = transposed;
    if (!passage->place) passage->place = view->op;
}

static Op *start_product(Stager *st, Op *dot) {
    Builder b = builder_before(st->s->kernel, dot);
    const MatrixUnit *unit = product_unit(st->s->target, dot);
    Value *value = build_value(&b, OP_ISSUE, result(dot, 0)->type, dot->operands.count, dot->operands.items);
    Op *issue = value->op;
    issue->at = dot->at;
    issue->at.asynchronous = unit && unit->asynchronous;
    value->layout = layout_keep(b.kernel, product_layout(st->s, dot, st->s->placement->rows == ROWS_WHOLE));
    ir_replace(result(dot, 0), issue->at.asynchronous ? build_unary(&b, OP_FINISH, value) : value);
    op_remove(dot);
    return issue;
}

// ---- Loads that run ahead

// Whether a tile becomes a product's scales by a few cheap ops.
static bool becomes_scales(const Stager *st, const Value *tile, int budget) {
    const Passage *passage = map_get_pointer(&st->by_tile, tile);
    if (passage) return passage->form >= FORM_SCALES;
    VEC_EACH(use, &tile->uses) {
        const Op *op = use->op;
        if (op->code == OP_ISSUE && use->operand >= FIRST_SCALES) return true;
        if (budget && !op_is(op, EFFECTS) && !op->regions[0] && op->results.count == 1 &&
            becomes_scales(st, result(op, 0), budget - 1))
            return true;
    }
    return false;
}

static bool is_worth_prefetching(const Stager *st, const Op *load) {
    Type type = result(load, 0)->type;
    bool is_index = type.element == I32 || type.element == I64;
    bool is_scales = element_bits(type.element) == 8 && type_bytes(type) >= SCALE_ROWS &&
                     becomes_scales(st, result(load, 0), MAX_SCALE_OPS);
    if ((type_bytes(type) < LEAST_PREFETCHED_BYTES && !is_scales) || access_contiguous_axis(load) < 0)
        return false;
    if ((is_index && st->s->multiplying_grids) || !access_covers_bytes(st->s->facts, load)) return false;
    // Beside a loop of products, shared memory is better spent on their stages.
    const Op *loop = loop_around(load);
    // A vector from an earlier grid would keep a whole group of warps waiting for that grid.
    if (!loop && type.rank == 1 && st->s->has_several_runs && !access_reads_input(st->s->kernel, load))
        return false;
    return !st->multiplies_in_loop || (loop && contains(loop, OP_ISSUE));
}

static bool is_out_of_reach(const Value *value, const void *data) {
    const Stager *st = data;
    const Passage *passage = map_get_pointer(&st->by_tile, value);
    return (passage && passage->load) || (value->op && is_anchored(value->op, &st->written));
}

static bool opts_out(const Op *op) {
    for (const Op *loop = loop_around(op); loop; loop = loop_around(loop))
        if (loop->at.schedule == SCHEDULE_STATIC) return true;
    return enclosing(op, OP_ASYNC);
}

// Whether a load depends on results that are not ready early. A producer can be sent any scalar that it
// needs, but an earlier trip cannot.
static bool needs_later_results(Stager *st, const Op *load, Map *by_scope) {
    bool spatial = st->grid->at.schedule == SCHEDULE_SPATIAL;
    const Op *scope = spatial ? st->grid : loop_around(load);
    Map *late = map_get_pointer(by_scope, scope);
    if (!late) {
        late = NEW(scratch(st->s), Map);
        *late = dependent_values(st->s, scope, is_out_of_reach, st);
        map_put_pointer(scratch(st->s), by_scope, scope, late);
    }
    VEC_EACH(value, &load->operands)
        if (set_has(late, *value) && (!spatial || is_tile(*value))) return true;
    for (const Op *guard = parent_op(load); !spatial && guard != scope; guard = parent_op(guard))
        if (set_has(late, operand(guard, 0))) return true;
    return false;
}

static void find_loads_ahead(Stager *st) {
    Scheduler *s = st->s;
    EACH_OP_DEEP(op, st->grid->regions[0]) {
        if (op->code != OP_LOAD || set_has(&st->by_tile, result(op, 0)) || !result(op, 0)->uses.count)
            continue;
        if (!is_worth_prefetching(st, op)) continue;
        Passage *passage = add_passage(st, result(op, 0), op, op, access_contiguous_axis(op));
        passage->is_small = becomes_scales(st, passage->tile, MAX_SCALE_OPS);
        passage->form = passage->is_small ? FORM_SCALES : FORM_TILE;
        map_put_pointer(scratch(s), &st->by_tile, passage->tile, passage);
    }
    Map outer = outer_loops(st), by_scope = {0};
    VEC_EACH(it, &st->passages) {
        const Op *load = (*it)->load, *loop = load ? loop_around(load) : NULL;
        if (!load || opts_out(load)) continue;
        if (st->grid->at.schedule == SCHEDULE_TEMPORAL && (!loop || set_has(&outer, loop))) continue;
        const char *why = set_has(&st->written, access_owner(load)) ? "the grid also writes that tensor"
                          : needs_later_results(st, load, &by_scope)
                              ? "it depends on what is computed just before it"
                              : NULL;
        if (why && loop)
            diag_remark(s->kernel->cx, load->loc, "this load of '%s' cannot run ahead: %s",
                        tensor_name(s->kernel, load), why);
        (*it)->ahead = !why;
    }
}

// ---- Readers

// Whether a transpose, reshape or cast is dead because its only users were products that now read a view.
static bool is_unused(const Stager *st, const Op *op) {
    if ((op->code != OP_TRANSPOSE && op->code != OP_RESHAPE && op->code != OP_CAST) ||
        set_has(&st->put, result(op, 0)))
        return false;
    VEC_EACH(use, &result(op, 0)->uses)
        if (!is_unused(st, use->op)) return false;
    return true;
}

// Gives a `get` to the users of a load that are not products. A task's `get` stands outside it, since a task
// reads none of the grid's channels and is sent what it needs.
static void add_gets(Stager *st, Passage *passage) {
    Op *get = NULL;
    VEC_EACH(use, &passage->tile->uses) {
        Op *user = use->op, *task = enclosing(user, OP_ASYNC);
        if (is_unused(st, user)) continue;
        Op *place = task && task != enclosing(passage->load, OP_ASYNC) ? task : user;
        if (!get || !ancestor_in(get->parent, user)) {
            place = first_view_before(place);
            Value *view = add_view(st, passage, place, passage->tile->type);
            Builder b = builder_before(st->s->kernel, place);
            get = build_value(&b, OP_GET, passage->tile->type, VALUES(view))->op;
        }
        user->operands.items[use->operand] = result(get, 0);
    }
}

static void find_extent(Passage *passage, const Map *numbers) {
    const Region *region = passage->place->parent;
    VEC_EACH(view, &passage->views) {
        Op *first = first_view_before(*view), *last = *view;
        while (last->code == OP_VIEW) last = last->next;
        if (last->at.asynchronous) last = last->next; // its finish
        first = ancestor_in(region, first);
        last = ancestor_in(region, last);
        if (!passage->first || number_of_op(numbers, first) < number_of_op(numbers, passage->first))
            passage->first = first;
        if (!passage->last || number_of_op(numbers, last) > number_of_op(numbers, passage->last))
            passage->last = last;
    }
    // Views and gets may have come between a tile and the place that was picked for its put.
    if (number_of_op(numbers, passage->first) < number_of_op(numbers, passage->place))
        passage->place = passage->first;
}

// ---- Channels

static void name_after(Stager *st, Op *channel, const Passage *passage) {
    const char *name = passage->load ? tensor_name(st->s->kernel, passage->load) : "operand";
    if (passage->consumer)
        name = arena_printf(&st->s->kernel->cx->arena, "%s %d", name, passage->consumer + 1);
    if (!channel->at.text) channel->loc = passage->tile->op ? passage->tile->op->loc : passage->place->loc;
    channel->at.text =
        channel->at.text ? arena_printf(&st->s->kernel->cx->arena, "%s, %s", channel->at.text, name) : name;
}

static Value *buffer_for(Stager *st, const Passage *passage, bool swizzled) {
    Op *channel = passage->group->channel;
    switch (passage->form) {
    case FORM_SPREAD: return add_spread_buffer(st->s, channel, passage->room, passage->axis);
    case FORM_TENSOR_SCALES: return add_scale_buffer(st->s, channel, passage->room, passage->axis);
    default:
        return add_buffer(st->s, channel, passage->room, passage->axis,
                          swizzled && passage->form == FORM_TILE);
    }
}

static void join_group(Stager *st, Passage *passage, Map *groups, const Map *numbers) {
    int key[] = {passage->first->id, passage->last->id, passage->ahead, passage->consumer};
    Group *group = map_get(groups, key, sizeof key);
    if (!group) {
        group = NEW(scratch(st->s), Group);
        *group = (Group){
            .channel = declare_channel(st->s->kernel, st->grid, 1)->op, .first = passage, .last = passage};
        group->channel->at.ahead = passage->ahead;
        group->channel->at.consumer = passage->consumer;
        map_put(scratch(st->s), groups, key, sizeof key, group);
    }
    if (number_of_op(numbers, passage->place) < number_of_op(numbers, group->first->place))
        group->first = passage;
    if (number_of_op(numbers, passage->place) >= number_of_op(numbers, group->last->place))
        group->last = passage;
    passage->group = group;
    VEC_PUSH(scratch(st->s), &group->members, passage);
    name_after(st, group->channel, passage);
    bool swizzled = passage->is_operand || (passage->room.rank > 1 &&
                                            type_elements(passage->room) >=
                                                (int64_t)SWIZZLE_ROWS * passage->room.shape[passage->axis]);
    passage->buffer = buffer_for(st, passage, swizzled);
}

static void build_fill(Stager *st, const Passage *passage) {
    Builder b = builder_before(st->s->kernel, passage->place);
    Value *view = build_view(&b, passage->buffer, passage->group->written, passage->tile->type);
    if (!passage->load) {
        build_op(&b, OP_PUT, VALUES(view, passage->tile));
        return;
    }
    Engine best = passage->ahead && !passage->is_small && st->grid->at.schedule == SCHEDULE_SPATIAL
                      ? ENGINE_TMA
                  : is_steady_load(st, passage->tile) ? ENGINE_ASYNC
                                                      : ENGINE_THREADS;
    build_copy(st->s, &b, passage->load, view, best);
}

// Each step runs for all passages before the next, since several may go before one and the same op.
static void build_channel_ops(Stager *st) {
    Kernel *kernel = st->s->kernel;
    VEC_EACH(it, &st->passages) {
        Group *group = (*it)->group;
        Builder b = builder_before(kernel, (*it)->place);
        if (*it == group->first) group->written = build_slot(&b, OP_ACQUIRE, result(group->channel, 0));
    }
    VEC_EACH(it, &st->passages) build_fill(st, *it);
    VEC_EACH(it, &st->passages) {
        Builder b = builder_before(kernel, (*it)->place);
        if (*it == (*it)->group->last) build_op(&b, OP_COMMIT, VALUES(result((*it)->group->channel, 0)));
    }
    VEC_EACH(it, &st->passages) {
        Group *group = (*it)->group;
        Builder before = builder_before(kernel, (*it)->first), after = builder_after(kernel, (*it)->last);
        if (!group->read) {
            group->read = build_slot(&before, OP_WAIT, result(group->channel, 0));
            build_op(&after, OP_RELEASE, VALUES(result(group->channel, 0)));
        }
        VEC_EACH(view, &(*it)->views) {
            add_operand(kernel, *view, (*it)->buffer);
            add_operand(kernel, *view, group->read);
        }
    }
}

// A pipelined schedule with nothing to run ahead is the static one.
static void confirm_schedule(Stager *st) {
    Op *grid = st->grid;
    VEC_EACH(it, &st->passages)
        if ((*it)->ahead) return;
    if (grid->at.schedule == SCHEDULE_STATIC || contains(grid, OP_ASYNC)) return;
    const char *why = grid->at.schedule == SCHEDULE_SPATIAL ? "no load can run ahead"
                                                            : "no loop has a load that can run ahead";
    if (st->s->asked->schedule > SCHEDULE_STATIC)
        diag_remark(st->s->kernel->cx, grid->loc,
                    "this grid steps down from the %s schedule to the static: %s",
                    schedule_name((Schedule)grid->at.schedule), why);
    grid->at.schedule = st->s->placement->schedule = SCHEDULE_STATIC;
}

void make_channels(Scheduler *s, Op *grid) {
    Stager st = {.s = s, .grid = grid, .written = tensors_written(scratch(s), grid)};
    Region *body = grid->regions[0];
    Ops products = ops_with(s->kernel, body, OP_DOT);
    VEC_EACH(it, &products) *it = start_product(&st, *it);
    VEC_EACH(it, &products) st.multiplies_in_loop |= loop_around(*it) != NULL;
    ir_resolve(body);
    VEC_EACH(it, &products) EACH_FACTOR(i, *it) stage_operand(&st, *it, i);
    ir_find_uses(s->kernel, body);
    if (grid->at.schedule != SCHEDULE_STATIC) find_loads_ahead(&st);
    int kept = 0;
    VEC_EACH(it, &st.passages) {
        if ((*it)->load && ((*it)->is_operand || (*it)->ahead)) add_gets(&st, *it);
        if ((*it)->views.count) st.passages.items[kept++] = *it;
    }
    st.passages.count = kept;
    Map numbers = number_ops(scratch(s), body), groups = {0};
    VEC_EACH(it, &st.passages) find_extent(*it, &numbers);
    if (stage_small_loads(&st, &numbers)) numbers = number_ops(scratch(s), body);
    VEC_EACH(it, &st.passages) join_group(&st, *it, &groups, &numbers);
    confirm_schedule(&st);
    size_rings(&st, &numbers);
    build_channel_ops(&st);
}
