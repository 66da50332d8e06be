// Makes every product fit the target: its depth a whole number of instructions, and its operands no larger
// than shared memory. A load that feeds a part of a product loads only that part.
// Needs: units and warps.
#include "heddle/windows.h"

enum { EXCHANGE_BYTES = 32 /* for each thread */, NARROWEST_PART = 16 };

typedef struct Splitter {
    Scheduler *s;
    Map written;
    bool whole_rows;
} Splitter;

static Op *clone_as(Builder *b, const Op *op, Type type) {
    Op *copy = clone_op(b, op, &(Map){0});
    result(copy, 0)->type = type;
    return copy;
}

// ---- Parts of a tile

typedef struct Part {
    int axis, offset, width;
} Part;

static Value *part_of(const Splitter *sp, Builder *b, Value *x, Part part) {
    return build_tile_part(b, &sp->written, x, part.axis, part.offset, part.width);
}

// ---- Padding

// A copy of a load, in which only the first `elements` (an i64) along an axis are not zero.
static Value *limited_load(Builder *b, const Op *load, Type type, int axis, Value *elements) {
    Op *copy = clone_as(b, load, type);
    Builder before = builder_before(b->kernel, copy);
    for (int d = 0; d < access_rank(load); d++) {
        if (load->at.axes.items[d] != axis) continue;
        Value *end = build_binary(&before, OP_ADD, build_cast(&before, access_index(load, d), I64), elements);
        if (load->at.exact >> d & 1)
            end = build_binary(&before, OP_MIN, end, build_cast(&before, access_end(load, d), I64));
        copy->operands.items[2 + 2 * d] = end;
        copy->at.exact |= 1 << d;
    }
    return result(copy, 0);
}

static Value *with_operand(Builder *b, const Op *op, Type type, Value *x) {
    Op *copy = clone_as(b, op, type);
    copy->operands.items[0] = x;
    return result(copy, 0);
}

// Folds a mask into the load that it masks, so that the operand need not pass through registers.
static Value *unmasked(const Splitter *sp, Builder *b, Value *x) {
    const Op *op = x->op;
    if (defined_by(x, OP_TRANSPOSE) || only_narrows_to_tf32(x)) {
        Value *inner = unmasked(sp, b, operand(op, 0));
        return inner == operand(op, 0) ? x : with_operand(b, op, x->type, inner);
    }
    const Op *load = defined_by(x, OP_MASK) ? defined_by(operand(op, 0), OP_LOAD) : NULL;
    if (!load || !has_no_bits_set(operand(op, 3)) || !repeats_windows(load, &sp->written) ||
        access_gathers(load))
        return x;
    Builder place = builder_before(b->kernel, x->op);
    Value *elements = build_binary(&place, OP_SUB, build_cast(&place, operand(op, 2), I64),
                                   build_cast(&place, operand(op, 1), I64));
    place.loc = load->loc;
    return limited_load(&place, load, x->type, op->at.axis, elements);
}

// Pads the tile with zeros along an axis. A load is widened instead, with a bound that makes it fill in
// zeros.
static Value *padded(Builder *b, Value *x, int axis, int width) {
    Op *op = x->op;
    Type type = with_width(x->type, axis, width);
    if (defined_by(x, OP_TRANSPOSE))
        return with_operand(b, op, type, padded(b, operand(op, 0), op->at.axes.items[axis], width));
    if (!defined_by(x, OP_LOAD) || access_gathers(op)) {
        Value *zeros = build_splat(b, build_bits(b, type.element, 0),
                                   with_width(type, axis, width - x->type.shape[axis]));
        return build_concat(b, x, zeros, axis);
    }
    Builder place = builder_before(b->kernel, op);
    return limited_load(&place, op, type, axis, build_int(&place, I64, x->type.shape[axis]));
}

// ---- Products

static int depth_step(const Target *target, const Op *dot) {
    const MatrixUnit *unit = product_unit(target, dot);
    return unit ? unit->k : 1;
}

static bool streams(const Op *dot, const Value *x) {
    while (defined_by(x, OP_TRANSPOSE) || only_narrows_to_tf32(x)) x = operand(x->op, 0);
    return defined_by(x, OP_LOAD) && loop_around(dot) && defined_inside(x, loop_around(dot));
}

static bool has_one_slot(const Scheduler *s) {
    return s->asked->stages == 1 && s->placement->schedule == SCHEDULE_TEMPORAL;
}

// The shared memory that a product's operands may take. A producer needs two slots to run ahead, unless
// halving would make the operands' rows too short.
static int room_for_operands(const Scheduler *s, const Op *dot) {
    Type a = operand(dot, 0)->type;
    const Op *grid = enclosing(dot, OP_GRID);
    bool is_deep = bytes_for(a.element, a.shape[1]) >= WIDEST_SWIZZLE;
    if (grid->at.schedule == SCHEDULE_SPATIAL && is_deep && streams(dot, operand(dot, 0)) &&
        streams(dot, operand(dot, 1)) && !grid->at.stages && !loop_around(dot)->at.stages)
        return (shared_budget(s) - SPATIAL_EPILOGUE_BYTES) / 2;
    if (s->placement->operands == OPERANDS_LATE) // The last resort leaves room for any exchange of elements.
        return shared_budget(s) -
               (int)max_of(RESERVED_BYTES, (int64_t)EXCHANGE_BYTES * s->target->warp_size * warps_at(dot));
    bool reserves = s->target->spatial || has_one_slot(s); // other targets first try without the reserve
    return shared_budget(s) - reserves * RESERVED_BYTES;
}

static bool takes_registers(const Scheduler *s, const Op *dot, const Layout *accumulator) {
    const Value *a = operand(dot, 0);
    return defined_by(a, OP_LOAD) && takes_a_from_registers(s, dot, accumulator, a);
}

static bool operands_fit(const Splitter *sp, const Op *dot) {
    const Scheduler *s = sp->s;
    Layout accumulator = product_layout(s, dot, true), other = product_layout(s, dot, false);
    int64_t elements = 0;
    for (int i = takes_registers(s, dot, sp->whole_rows ? &accumulator : &other); i < 2; i++)
        elements += max_of(layout_reach(&accumulator, i), layout_reach(&other, i));
    int depth = operand(dot, 0)->type.shape[1];
    int64_t row_bytes = 0;
    for (int i = 0; i < 2; i++)
        row_bytes =
            max_of(row_bytes, round_up(bytes_for(operand(dot, i)->type.element, depth), LEAST_SWIZZLE));
    if (scales_of(dot, 0)) row_bytes += round_up(depth / dot->at.width, SCALE_SWIZZLE);
    // With asynchronous copies, two halves of one slot each can still overlap a load with a product.
    if (has_one_slot(s) && s->target->async_sizes && s->attempt->products == 1) row_bytes *= 2;
    return round_up(elements, LEAST_SWIZZLE) * row_bytes <= room_for_operands(s, dot);
}

static Value *fitted(const Splitter *sp, Op *dot);

// Builds one of two parts of a product along M, N or K, which are axes 0, 1 and 2.
static Value *part_product(const Splitter *sp, Op *dot, Part part, Value *c) {
    Builder b = builder_before(sp->s->kernel, dot);
    Value *operands[FIRST_SCALES + 2] = {[2] = part.axis == 2 ? c : part_of(sp, &b, c, part)};
    EACH_FACTOR(i, dot) {
        int outer = outer_axis(i), run = i < FIRST_SCALES ? 1 : dot->at.width;
        Value *x = operand(dot, i);
        operands[i] = part.axis == 2 ? part_of(sp, &b, x, (Part){!outer, part.offset / run, part.width / run})
                      : part.axis == outer ? part_of(sp, &b, x, part)
                                           : x;
    }
    Value *product = build_value(&b, OP_DOT, operands[2]->type, dot->operands.count, operands);
    product->op->at = dot->at;
    return fitted(sp, product->op);
}

static Value *fitted(const Splitter *sp, Op *dot) {
    if (operands_fit(sp, dot)) return result(dot, 0);
    Type a = operand(dot, 0)->type, type = result(dot, 0)->type;
    int step = (int)max_of(depth_step(sp->s->target, dot), elements_in(a.element, LEAST_SWIZZLE));
    int axis = a.shape[1] > step ? 2 : type.shape[1] > type.shape[0];
    int width = axis == 2 ? a.shape[1] : type.shape[axis], half = (int)next_power_of_two(width) / 2;
    if (axis != 2 && width <= NARROWEST_PART) return result(dot, 0); // The placement will be ruled out.
    Value *first = part_product(sp, dot, (Part){axis, 0, half}, operand(dot, 2));
    Value *second =
        part_product(sp, dot, (Part){axis, half, width - half}, axis == 2 ? first : operand(dot, 2));
    if (axis == 2) return second;
    Builder b = builder_before(sp->s->kernel, dot);
    return build_concat(&b, first, second, axis);
}

void split_products(Scheduler *s, Op *grid) {
    Splitter sp = {s, tensors_written(scratch(s), grid), s->placement->rows == ROWS_WHOLE};
    Ops dots = ops_with(s->kernel, grid->regions[0], OP_DOT);
    VEC_EACH(it, &dots) {
        Op *dot = *it;
        Builder b = builder_before(s->kernel, dot);
        VEC_EACH(value, &dot->operands) *value = resolved(*value);
        EACH_FACTOR(i, dot) dot->operands.items[i] = unmasked(&sp, &b, operand(dot, i));
        int depth = operand(dot, 0)->type.shape[1], whole = (int)round_up(depth, depth_step(s->target, dot));
        EACH_FACTOR(i, dot) {
            int axis = !outer_axis(i), width = i < FIRST_SCALES ? whole : whole / dot->at.width;
            if (operand(dot, i)->type.shape[axis] != width)
                dot->operands.items[i] = padded(&b, operand(dot, i), axis, width);
        }
        if (operands_fit(&sp, dot)) continue;
        diag_remark(s->kernel->cx, dot->loc,
                    "this product is done in parts: its operands exceed %d bytes of shared memory",
                    room_for_operands(s, dot));
        ir_replace(result(dot, 0), fitted(&sp, dot));
    }
}
