// Cuts a long sum of products into parts, for a launch whose tiles are too few to fill the GPU. The grid
// becomes two:
//
//     grid p, m, n { acc = 0; for k in part p { acc += A[m, k] @ B[k, n]; } sums[p, m, n] = acc; }
//     grid m, n    { acc = initial; for p { acc += sums[p, m, n]; } the rest of the iteration }
//
// The parts are added in order, so results repeat. The second grid comes from another elaboration of the
// kernel, whose narrower tiles spread its work too. Needs: kernels as elaborated.
#include "heddle/tile.h"

#include "heddle/plan.h"

enum { ALIGNED_ELEMENTS = 4, MOST_AT_ONCE = 16 };

// ---- Finding the sum

static bool is_product(const Value *value) {
    while (defined_by(value, OP_TRANSPOSE)) value = operand(value->op, 0);
    return defined_by(value, OP_DOT);
}

// Whether the loop only adds products to this carried value, which the language lets it do in any order.
static bool only_adds_products(const Op *loop, int i) {
    const Value *sum = loop_argument(loop, i);
    if (sum->type.rank != 2 || !shape_equal(sum->type, result(loop, 0)->type)) return false;
    while (sum != *loop_next(loop, i)) {
        const Use *use = sum->uses.items;
        if (sum->uses.count != 1 || use->op->code != OP_ADD || !is_product(operand(use->op, !use->operand)))
            return false;
        sum = result(use->op, 0);
    }
    return sum->uses.count == 1;
}

static bool is_plain_sum(const Op *loop) {
    if (!loop->results.count || (op_effects(loop) & ~READS) || !is_constant(*loop_again(loop), true))
        return false;
    for (int i = 0; i < loop->results.count; i++)
        if (!only_adds_products(loop, i)) return false;
    return is_host_value(operand(loop, 0)) && operand(loop, 0)->type.element == I32;
}

static Op *only_grid(const Kernel *kernel) {
    Op *grid = NULL;
    VEC_EACH(param, &kernel->params)
        if (param->kind == PARAM_SCRATCH) return NULL;
    EACH_OP(op, kernel->body) {
        if (op->code == OP_GRID && !grid && !op->at.dynamic)
            grid = op;
        else if (op->code != OP_TENSOR && op->code != OP_REQUIRE && op->next &&
                 (op->code == OP_GRID || contains(op, OP_GRID) || (op_effects(op) & ~READS)))
            return NULL;
    }
    return grid;
}

bool find_long_sum(Kernel *kernel, LongSum *sum) {
    *sum = (LongSum){only_grid(kernel), .axis_ranges = {-1, -1}};
    if (!sum->grid) return false;
    ir_find_uses(kernel, kernel->body);
    const Region *body = sum->grid->regions[0];
    for (Op *range; (range = inner_range(body)); body = range->regions[0]) {
        if (sum->range_count == MAX_RANK - 3 || !is_host_value(operand(range, 0))) return false;
        sum->ranges[sum->range_count++] = range;
    }
    for (Op *op = body->first; op && !sum->loop; op = op->next) {
        if (op->code == OP_FOR && contains(op, OP_DOT)) sum->loop = op;
        if (op_effects(op) & ~READS) return false;
    }
    return sum->loop && is_plain_sum(sum->loop);
}

bool match_sum_axes(LongSum *sum) {
    for (int axis = 0; axis < 2; axis++) {
        int width = result(sum->loop, 0)->type.shape[axis];
        for (int i = 0; i < sum->range_count; i++) {
            const Op *trips = defined_by(operand(sum->ranges[i], 0), OP_TRIPS);
            const Value *trip = loop_trip(sum->ranges[i]);
            bool counts_up = trip->uses.count == 1 && trip->uses.items[0].op->code == OP_STEP;
            if (trips && trips->at.width == width && width >= FIRST_PROBE_WIDTH && counts_up)
                sum->axis_ranges[axis] = i;
        }
        if (width >= FIRST_PROBE_WIDTH && sum->axis_ranges[axis] < 0) return false;
    }
    return sum->axis_ranges[0] != sum->axis_ranges[1];
}

// ---- The tensors of partial sums: [part, each other range..., rows, columns]

static bool follows_axis(const LongSum *sum, int range) {
    return range == sum->axis_ranges[0] || range == sum->axis_ranges[1];
}

static Value *add_sums(Builder *b, const LongSum *sum, Value *parts, Type type) {
    Value *dimensions[MAX_RANK] = {parts};
    int rank = 1;
    for (int i = 0; i < sum->range_count; i++)
        if (!follows_axis(sum, i)) dimensions[rank++] = operand(sum->ranges[i], 0);
    for (int axis = 0; axis < 2; axis++) {
        const Op *trips =
            sum->axis_ranges[axis] < 0 ? NULL : operand(sum->ranges[sum->axis_ranges[axis]], 0)->op;
        Value *extent = trips ? build_span_op(b, OP_TRIPS, operand(trips, 0), operand(trips, 1),
                                              axis ? ALIGNED_ELEMENTS : 1)
                              : build_int(b, I32, type.shape[axis]);
        dimensions[rank++] = trips && axis ? build_with_int(b, OP_MUL, extent, ALIGNED_ELEMENTS) : extent;
    }
    return add_workspace_tensor(b, "sums", PARAM_SCRATCH, type.element, rank, dimensions);
}

static Op *access_sums(Builder *b, Opcode code, const LongSum *sum, Value *tensor, Value *part) {
    Value *indices[MAX_RANK] = {part}, *zero = build_int(b, I32, 0);
    int rank = 1;
    for (int i = 0; i < sum->range_count; i++)
        if (!follows_axis(sum, i)) indices[rank++] = loop_trip(sum->ranges[i]);
    for (int axis = 0; axis < 2; axis++) {
        int range = sum->axis_ranges[axis], width = result(sum->loop, 0)->type.shape[axis];
        indices[rank++] =
            range < 0 ? zero : build_span_op(b, OP_STEP, zero, loop_trip(sum->ranges[range]), width);
    }
    Op *op = build_op(b, code, VALUES(tensor));
    op->at.axes.count = rank;
    for (int d = 0; d < rank; d++) {
        add_operand(b->kernel, op, indices[d]);
        add_operand(b->kernel, op, operand(tensor->op, d));
        op->at.axes.items[d] = (int)max_of(d + 2 - rank, -1);
    }
    return op;
}

// ---- The two grids

Value *build_part_count(Builder *b, Value *tiles, Value *trips, int blocks) {
    Value *room = build_binary(b, OP_DIV, build_int(b, I64, blocks), build_with_int(b, OP_MAX, tiles, 1));
    return build_with_int(
        b, OP_MAX, build_binary(b, OP_MIN, room, build_with_int(b, OP_DIV, trips, LEAST_PART_TRIPS)), 1);
}

static Value *count_parts(Builder *b, const LongSum *sum, int blocks) {
    Value *tiles = build_int(b, I64, 1);
    for (int i = 0; i < sum->range_count; i++) {
        Value *count = build_cast(b, build_cast(b, operand(sum->ranges[i], 0), U32), I64);
        tiles = build_with_int(b, OP_MIN, build_binary(b, OP_MUL, tiles, count), blocks);
    }
    Value *trips = build_cast(b, build_cast(b, operand(sum->loop, 0), U32), I64);
    return build_cast(b, build_part_count(b, tiles, trips, blocks), I32);
}

// The loop keeps its body, and runs only one part's trips.
static void keep_part(Builder *b, Op *loop, Value *part, Value *parts) {
    Value *trips = operand(loop, 0), *all = build_cast(b, trips, U32);
    Value *each = build_binary(b, OP_CDIV, all, build_cast(b, parts, U32));
    Value *first = build_binary(b, OP_MIN, build_binary(b, OP_MUL, build_cast(b, part, U32), each), all);
    loop->operands.items[0] =
        build_cast(b, build_binary(b, OP_MIN, each, build_binary(b, OP_SUB, all, first)), I32);
    Builder top = builder_before(b->kernel, loop->regions[0]->first);
    Value *trip =
        build_trip(&top, build_binary(&top, OP_ADD, loop_trip(loop), build_cast(&top, first, I32)), trips);
    VEC_EACH(use, &loop_trip(loop)->uses) use->op->operands.items[use->operand] = trip;
    for (int i = 0; i < loop->results.count; i++) {
        Type type = result(loop, i)->type;
        *loop_initial(loop, i) = build_splat(b, build_int(b, type.element, 0), type);
    }
}

static void store_parts(Kernel *kernel, const LongSum *sum, Value *parts, Value *const *tensors) {
    Builder b = builder_before(kernel, sum->ranges[0]);
    Op *range = build_for(&b, parts), *loop = sum->loop;
    range->at.parallel = true;
    op_move_before(sum->ranges[0], range->regions[0]->last);
    b = builder_before(kernel, loop);
    keep_part(&b, loop, loop_trip(range), parts);
    while (loop->next != loop->parent->last) op_remove(loop->next);
    b = builder_after(kernel, loop);
    for (int i = 0; i < loop->results.count; i++)
        add_operand(kernel, access_sums(&b, OP_STORE, sum, tensors[i], loop_trip(range)), result(loop, i));
}

// Each trip loads several parts before it adds them. One past the last reads as 0.
static void add_parts(Kernel *kernel, const LongSum *sum, Value *parts, Value *const *tensors, int at_once) {
    Builder b = builder_before(kernel, sum->loop);
    Op *loop = build_for(&b, build_with_int(&b, OP_CDIV, parts, at_once));
    b = builder_at_end(&b, loop->regions[0]);
    for (int i = 0; i < sum->loop->results.count; i++) {
        Value *loaded[MOST_AT_ONCE], *first = build_with_int(&b, OP_MUL, loop_trip(loop), at_once);
        loop_carry(kernel, loop, *loop_initial(sum->loop, i));
        for (int p = 0; p < at_once; p++) {
            Op *load = access_sums(&b, OP_LOAD, sum, tensors[i], build_with_int(&b, OP_ADD, first, p));
            loaded[p] = add_result(kernel, load, result(loop, i)->type);
        }
        for (int p = 0; p < at_once; p++)
            *loop_next(loop, i) = build_binary(&b, OP_ADD, *loop_next(loop, i), loaded[p]);
        ir_replace(result(sum->loop, i), result(loop, i));
    }
    op_remove(sum->loop);
}

// Copies the other kernel's grid, with the scalars that it needs, to the end of this one.
static LongSum append_grid(Kernel *kernel, Kernel *other, const LongSum *like) {
    LongSum sum;
    find_long_sum(other, &sum);
    Builder b = builder_before(kernel, kernel->body->last);
    Map map = {0};
    Ops tensors = ops_with(kernel, kernel->body, OP_TENSOR);
    int seen = 0;
    EACH_OP(op, other->body) {
        if (op->code == OP_TENSOR) map_value(kernel, &map, result(op, 0), result(tensors.items[seen++], 0));
        if (op == sum.grid) clone_op(&b, op, &map)->at = (Attributes){0};
        if (op != sum.grid && op->code != OP_TENSOR && op->code != OP_REQUIRE && op->next)
            clone_op(&b, op, &map);
    }
    sum.loop = mapped(&map, result(sum.loop, 0))->op;
    for (int i = 0; i < sum.range_count; i++)
        sum.ranges[i] = mapped(&map, loop_trip(sum.ranges[i]))->region->owner;
    for (int axis = 0; axis < 2; axis++) sum.axis_ranges[axis] = like->axis_ranges[axis];
    return sum;
}

void cut_sum(Kernel *kernel, Kernel *narrow, const LongSum *probed, int blocks, int likely_parts) {
    LongSum sum;
    find_long_sum(kernel, &sum);
    for (int axis = 0; axis < 2; axis++) sum.axis_ranges[axis] = probed->axis_ranges[axis];
    LongSum second = append_grid(kernel, narrow, &sum);
    Builder b = builder_before(kernel, sum.grid);
    Value *parts = count_parts(&b, &sum, blocks);
    Value **tensors = NEW_ARRAY(&kernel->cx->scratch, Value *, sum.loop->results.count);
    for (int i = 0; i < sum.loop->results.count; i++)
        tensors[i] = add_sums(&b, &sum, parts, result(sum.loop, i)->type);
    store_parts(kernel, &sum, parts, tensors);
    add_parts(kernel, &second, parts, tensors, (int)min_of(likely_parts, MOST_AT_ONCE));
    ir_resolve(kernel->body);
}
