// Finds a ticket's trip in a ragged range, such as an expert or a sequence, without walking those before it.
// Each lane counts the tickets of one trip, a scan adds them up, and a ticket's trip is then the number of
// lanes whose sums it has reached. Every warp does that for itself, so there is no barrier.
#include "ragged.h"

enum { FEWEST_TRIPS = 5, MAX_WIDENED_OPS = 64 };

static const int64_t too_many = (int64_t)1 << 31; // tickets

// ---- Scalar code, for a trip in each lane

static bool can_widen(const Value *value, const Op *range, int *budget) {
    const Op *op = value->op;
    if (!op || op->code == OP_CONST || !defined_inside(value, range)) return true;
    if (--*budget < 0 || (!op_is(op, ELEMENTWISE) && op->code != OP_LOAD)) return false;
    for (int d = 0; op->code == OP_LOAD && d < access_rank(op); d++)
        if (defined_inside(access_end(op, d), range)) return false;
    // A role that is sent a float must not round it anew.
    if (element_is_float(value->type.element)) return false;
    VEC_EACH(input, &op->operands)
        if (!can_widen(*input, range, budget)) return false;
    return true;
}

bool can_count_in_lanes(Scheduler *s, const Op *range, const Values *counts) {
    Facts trips = facts_of(s->facts, operand(range, 0));
    Map written = tensors_written(scratch(s), enclosing(range, OP_GRID));
    int budget = MAX_WIDENED_OPS;
    VEC_EACH(count, counts)
        if (!can_widen(*count, range, &budget)) return false;
    EACH_OP(op, range->regions[0]) {
        if (op->at.parallel || op->code == OP_YIELD) continue;
        if (op->code == OP_LOAD ? set_has(&written, access_owner(op)) : op_effects(op)) return false;
    }
    return trips.min < 0 || trips.max >= FEWEST_TRIPS;
}

typedef struct Widener {
    Builder *b;
    const Op *range;
    Type lanes;
    Map tiles;
} Widener;

static Value *with_number(Builder *b, Opcode code, Value *tile, int64_t number) {
    return build_binary(b, code, tile, build_splat(b, build_int(b, tile->type.element, number), tile->type));
}

// The ops on spans take only scalars.
static Value *widen_span_op(Builder *b, const Op *op, Value *x, Value *y) {
    x = build_cast(b, x, I64);
    y = build_cast(b, y, I64);
    if (op->code == OP_STEP) return build_binary(b, OP_ADD, x, with_number(b, OP_MUL, y, op->at.width));
    Value *length = with_number(b, OP_MAX, build_binary(b, OP_SUB, y, x), 0);
    if (op->code == OP_TRIPS) return with_number(b, OP_CDIV, build_cast(b, length, U32), op->at.width);
    return build_binary(b, OP_ADD, x, with_number(b, OP_MIN, length, op->at.width));
}

static Value *widen(Widener *w, Value *scalar) {
    if (set_has(&w->tiles, scalar)) return mapped(&w->tiles, scalar);
    const Op *op = scalar->op;
    Element element = scalar->type.element;
    if (!defined_inside(scalar, w->range)) return build_splat(w->b, scalar, w->lanes);
    if (op->code == OP_CONST) return build_splat(w->b, build_bits(w->b, element, op->at.bits), w->lanes);
    Value *inputs[1 + 2 * MAX_RANK] = {0}, *tile;
    for (int i = 0; i < op->operands.count; i++)
        inputs[i] = op->code == OP_LOAD && i % 2 == 0 ? operand(op, i) : widen(w, operand(op, i));
    if (op->at.width) {
        tile = build_cast(w->b, widen_span_op(w->b, op, inputs[0], inputs[1]), element);
    } else {
        tile = build_value(w->b, op->code, with_element(w->lanes, element), op->operands.count, inputs);
        tile->op->at = op->at;
    }
    map_value(w->b->kernel, &w->tiles, scalar, tile);
    return tile;
}

// ---- Groups

// A scan or a reduction of numbers that are not negative.
static Value *fold_lanes(Builder *b, Opcode code, Opcode combiner, Value *tile) {
    Type scalar = scalar_type(tile->type.element);
    Op *op = build_value(b, code, code == OP_SCAN ? tile->type : with_width(tile->type, 0, 1),
                         VALUES(tile, build_int(b, scalar.element, 0)))
                 ->op;
    op->at.ahead = true;
    Builder inner = builder_at_end(b, op->regions[0]);
    Value *earlier = add_argument(b->kernel, op->regions[0], scalar);
    Value *later = add_argument(b->kernel, op->regions[0], scalar);
    add_operand(b->kernel, op->regions[0]->last, build_binary(&inner, combiner, earlier, later));
    return code == OP_SCAN ? result(op, 0) : build_value(b, OP_RESHAPE, scalar, VALUES(result(op, 0)));
}

static Value *where(Builder *b, Value *condition, Value *tile) {
    return build_select(b, condition, tile, build_splat(b, build_int(b, tile->type.element, 0), tile->type));
}

Op *build_group_loop(Scheduler *s, Builder *b, const Op *range) {
    Value *count = build_with_int(b, OP_CDIV, build_cast(b, operand(range, 0), U32), s->target->warp_size);
    Op *loop = build_for(b, build_cast(b, count, I32));
    loop->at.parallel = true;
    return loop;
}

Value *count_group(Scheduler *s, Builder *b, Group *group, const Values *counts) {
    Widener w = {b, group->range, .lanes = {.element = I32, .rank = 1, .shape = {s->target->warp_size}}};
    Value *trip = loop_trip(group->range), *number = build_cast(b, loop_trip(parent_op(b->before)), U32);
    group->first = build_with_int(b, OP_MUL, number, s->target->warp_size);
    Value *trips = build_binary(b, OP_ADD, build_splat(b, group->first, w.lanes),
                                build_cast(b, build_value(b, OP_IOTA, w.lanes, 0, NULL), U32));
    map_value(b->kernel, &w.tiles, trip, build_cast(b, trips, trip->type.element));
    Value *all = build_splat(b, build_cast(b, operand(group->range, 0), U32), w.lanes);
    Value *tickets = build_cast(b, build_binary(b, OP_LT, trips, all), I64);
    VEC_EACH(count, counts) {
        tickets = build_binary(b, OP_MUL, tickets, build_cast(b, build_cast(b, widen(&w, *count), U32), I64));
        tickets = with_number(b, OP_MIN, tickets, too_many);
    }
    group->ends = fold_lanes(b, OP_SCAN, OP_ADD, build_cast(b, tickets, U32));
    return fold_lanes(b, OP_REDUCE, OP_ADD, tickets);
}

Value *enter_trip(Builder *b, const Group *group, Value *ticket) {
    Value *reached = build_binary(b, OP_LE, group->ends, build_splat(b, ticket, group->ends->type));
    Value *before = fold_lanes(b, OP_REDUCE, OP_MAX, where(b, reached, group->ends));
    Value *trip =
        build_binary(b, OP_ADD, group->first, fold_lanes(b, OP_REDUCE, OP_ADD, build_cast(b, reached, U32)));
    ir_replace(loop_trip(group->range), build_trip(b, trip, operand(group->range, 0)));
    op_remove(group->range);
    splice_before(group->range->regions[0], b->before);
    return build_binary(b, OP_SUB, ticket, before);
}
