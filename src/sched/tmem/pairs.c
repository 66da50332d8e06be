// Makes the two blocks of a cluster multiply as one (`cta_group::2`), where each would otherwise get a copy
// of every B operand. Each block then loads only half of B's columns, so slots shrink and rings grow, and the
// first block's matrix role issues the products of both.
//
// An entry's products must all be paired or all unpaired, and signals from threads would have to cross
// between the blocks. So this applies only if all operands come by TMA, in every grid that uses tensor
// memory. Needs: accumulators in tensor memory, and loads that a cluster shares.
#include "../channel/copies.h"

enum { PAIR = 2, WIDEST_N = 256, N_STEP = 32 };

static Op *buffer_of(const Value *view) {
    return operand(view->op, 0)->op;
}

// The axis of its buffer along which a product's B operand has its columns.
static int column_axis(const Op *product) {
    return !operand(product, 1)->op->at.transposed;
}

static bool is_read_only_by_issuer(const Op *channel) {
    VEC_EACH(use, &result(channel, 0)->uses)
        if (use->op->code == OP_WAIT && !use->op->at.issuer) return false;
    return true;
}

static bool can_halve(const Op *product) {
    const Op *buffer = buffer_of(operand(product, 1));
    int axis = column_axis(product), n = operand(product, 1)->type.shape[1];
    if (n > WIDEST_N || n % N_STEP || operand(product, 2)->op->at.width != n) return false;
    if (result(buffer, 0)->type.shape[axis] != n) return false;
    if (axis == buffer->at.axis && n / PAIR % buffer_strip_elements(buffer)) return false;
    VEC_EACH(view, &result(buffer, 0)->uses) {
        VEC_EACH(use, &result(view->op, 0)->uses) {
            bool is_right = use->op->code == OP_MULTIPLY && use->operand == 1 && column_axis(use->op) == axis;
            if (!is_right && !(use->op->code == OP_COPY && use->op->at.cluster)) return false;
        }
    }
    return true;
}

static bool can_pair(const Scheduler *s, const Op *product) {
    if (product->at.issuer != 1 || scales_of(product, 0) ||
        product_unit(s->target, product)->m != TENSOR_MEMORY_LANES)
        return false;
    for (int i = 0; i < 2; i++) {
        const Op *channel = viewed_channel(operand(product, i));
        if (!channel->at.ahead || !is_read_only_by_issuer(channel)) return false;
    }
    return can_halve(product);
}

// The dimension of its tensor that a copy has along a tile's axis.
static int dimension_along(const Op *copy, int axis) {
    int d = 0;
    while (copy->at.axes.items[d] != axis) d++;
    return d;
}

// The tensor map for half of a copy, or NULL if the entry can take no more maps.
static Value *map_for_half(Scheduler *s, const Op *copy, int axis) {
    const Op *map = access_extra(copy, 1)->op;
    IntList box = map->at.box;
    int *width = &box.items[dimension_along(copy, axis)];
    *width = (int)min_of(*width, access_type(copy).shape[axis] / PAIR);
    return tensor_map_for(s, operand(copy, 0), box, map->at.swizzle);
}

static Ops copies_into(const Scheduler *s, const Op *buffer) {
    Ops copies = {0};
    VEC_EACH(view, &result(buffer, 0)->uses)
        VEC_EACH(use, &result(view->op, 0)->uses)
            if (use->op->code == OP_COPY) VEC_PUSH(scratch(s), &copies, use->op);
    return copies;
}

static bool has_maps(Scheduler *s, const Op *product) {
    Ops copies = copies_into(s, buffer_of(operand(product, 1)));
    VEC_EACH(copy, &copies)
        if (!map_for_half(s, *copy, column_axis(product))) return false;
    return true;
}

static void halve(Scheduler *s, Op *buffer, int axis) {
    Ops copies = copies_into(s, buffer);
    int half = result(buffer, 0)->type.shape[axis] /= PAIR;
    buffer->at.bytes /= PAIR;
    VEC_EACH(it, &copies) {
        Op *copy = *it;
        Builder b = builder_before(s->kernel, copy);
        copy->operands.items[copy->operands.count - 1] = map_for_half(s, copy, axis);
        // If this sum wraps, the start was near 2^31, and it is outside the tensor either way.
        Value **start = &copy->operands.items[1 + 2 * dimension_along(copy, axis)];
        Value *rank = build_value(&b, OP_CLUSTER_RANK, scalar_type(I32), 0, NULL);
        *start = build_binary(&b, OP_ADD, *start,
                              build_cast(&b, build_with_int(&b, OP_MUL, rank, half), (*start)->type.element));
    }
    VEC_EACH(view, &result(buffer, 0)->uses)
        result(view->op, 0)->type.shape[axis != view->op->at.transposed] = half;
}

// Closes the gaps in a slot, and spends the bytes that this saves on more slots.
static void repack(Scheduler *s, Op *grid, Op *channel) {
    int64_t before = (int64_t)channel->at.slots * channel->at.bytes;
    bool hinted = s->asked->stages;
    channel->at.bytes = 0;
    VEC_EACH(use, &result(channel, 0)->uses) {
        if (use->op->code == OP_WAIT) hinted |= enclosing(use->op, OP_FOR)->at.stages != 0;
        if (use->op->code != OP_BUFFER) continue;
        Ops copies = copies_into(s, use->op);
        VEC_EACH(copy, &copies) {
            (*copy)->at.cluster = 0;
            (*copy)->at.pair = true;
        }
        move_buffer(use->op, channel);
    }
    if (hinted || channel->at.slots == 1) return;
    channel->at.slots = (int)min_of(before / channel->at.bytes, USUAL_SPATIAL_STAGES);
    s->placement->stages = grid->at.stages = (int)max_of(grid->at.stages, channel->at.slots);
}

static bool can_pair_all(Scheduler *s) {
    Ops products = ops_with(s->kernel, s->kernel->body, OP_MULTIPLY);
    ir_find_uses(s->kernel, s->kernel->body);
    VEC_EACH(it, &products)
        if (enclosing(*it, OP_GRID)->at.cluster != PAIR || !can_pair(s, *it)) return false;
    VEC_EACH(it, &products)
        if (!has_maps(s, *it)) return false;
    return true;
}

void pair_blocks(Scheduler *s, Op *grid) {
    Ops products = ops_with(s->kernel, grid->regions[0], OP_MULTIPLY), channels = {0};
    if (!products.count || (!launch_of(s->kernel)->at.pair && !can_pair_all(s))) return;
    ir_find_uses(s->kernel, grid->regions[0]);
    Map halved = {0};
    VEC_EACH(it, &products) {
        Op *product = *it, *buffer = buffer_of(operand(product, 1));
        product->at.pair = true;
        if (set_add(s, &halved, buffer)) halve(s, buffer, column_axis(product));
        for (int i = 0; i < 3; i++) {
            Op *channel = viewed_channel(operand(product, i));
            if (i < 2 && !channel->at.pair) VEC_PUSH(scratch(s), &channels, channel);
            channel->at.pair = true;
            channel->at.cluster = PAIR;
        }
    }
    VEC_EACH(channel, &channels) repack(s, grid, *channel);
    launch_of(s->kernel)->at.pair = true;
}
