// Making kernels, ops and values. Everything lives in the arena of the kernel's context.
#include "heddle/ir.h"

static Op *op_new(Kernel *kernel, Opcode code, Loc loc) {
    Op *op = NEW(&kernel->cx->arena, Op);
    op->code = code;
    op->id = kernel->op_count++;
    op->loc = loc;
    return op;
}

static Region *region_new(Kernel *kernel, Op *owner, Loc loc) {
    Region *region = NEW(&kernel->cx->arena, Region);
    region->owner = owner;
    region->first = region->last = op_new(kernel, OP_YIELD, loc);
    region->last->parent = region;
    return region;
}

// Appends a new value to an op's results or a region's arguments.
static Value *value_new(Kernel *kernel, Values *list, Type type) {
    Value *value = NEW(&kernel->cx->arena, Value);
    value->type = type;
    value->id = kernel->value_count++;
    value->index = list->count;
    VEC_PUSH(&kernel->cx->arena, list, value);
    return value;
}

Kernel *kernel_new(Context *cx, const char *name, Loc loc) {
    Kernel *kernel = NEW(&cx->arena, Kernel);
    *kernel = (Kernel){.cx = cx, .name = name, .loc = loc};
    kernel->body = region_new(kernel, NULL, loc);
    return kernel;
}

void add_operand(Kernel *kernel, Op *op, Value *value) {
    VEC_PUSH(&kernel->cx->arena, &op->operands, value);
}

Value *add_result(Kernel *kernel, Op *op, Type type) {
    Value *value = value_new(kernel, &op->results, type);
    value->op = op;
    return value;
}

Value *add_argument(Kernel *kernel, Region *region, Type type) {
    Value *value = value_new(kernel, &region->arguments, type);
    value->region = region;
    return value;
}

Builder builder_before(Kernel *kernel, Op *op) {
    return (Builder){kernel, op, op->loc};
}

Builder builder_after(Kernel *kernel, Op *op) {
    return (Builder){kernel, op->next, op->loc};
}

Builder builder_at_end(const Builder *b, Region *region) {
    return (Builder){b->kernel, region->last, b->loc};
}

Op *build_op(Builder *b, Opcode code, int operand_count, Value *const *operands) {
    Op *op = op_new(b->kernel, code, b->loc);
    for (int i = 0; i < operand_count; i++) add_operand(b->kernel, op, operands[i]);
    for (int r = 0; r < op_table[code].regions; r++) op->regions[r] = region_new(b->kernel, op, b->loc);
    op_move_before(op, b->before);
    return op;
}

Value *build_value(Builder *b, Opcode code, Type type, int operand_count, Value *const *operands) {
    return add_result(b->kernel, build_op(b, code, operand_count, operands), type);
}

Value *build_bits(Builder *b, Element element, uint64_t bits) {
    Value *value = build_value(b, OP_CONST, scalar_type(element), 0, NULL);
    value->op->at.bits = bits;
    return value;
}

Value *build_int(Builder *b, Element element, int64_t number) {
    return build_bits(b, element, bits_from_int(element, number));
}

Value *build_splat(Builder *b, Value *scalar, Type shape) {
    if (!shape.rank) return scalar;
    Type type = with_kind(with_element(shape, scalar->type.element), TYPE_DATA);
    return build_value(b, OP_BROADCAST, type, VALUES(scalar));
}

Value *build_unary(Builder *b, Opcode code, Value *x) {
    return build_value(b, code, x->type, VALUES(x));
}

Value *build_binary(Builder *b, Opcode code, Value *x, Value *y) {
    Type type = op_table[code].traits & COMPARES ? with_element(x->type, BOOL) : x->type;
    return build_value(b, code, type, VALUES(x, y));
}

Value *build_select(Builder *b, Value *condition, Value *x, Value *y) {
    return build_value(b, OP_SELECT, x->type, VALUES(condition, x, y));
}

Value *build_cast(Builder *b, Value *x, Element element) {
    if (x->type.element == element) return x;
    return build_value(b, OP_CAST, with_element(x->type, element), VALUES(x));
}

Value *build_bitcast(Builder *b, Value *x, Element element) {
    if (x->type.element == element) return x;
    return build_value(b, OP_BITCAST, with_element(x->type, element), VALUES(x));
}

static Type with_axis_after(Type type, int axis, int width) {
    for (int i = type.rank++; i > axis + 1; i--) type.shape[i] = type.shape[i - 1];
    return with_width(type, axis + 1, width);
}

// A tile that has no room for another axis is seen as three: the one that is repeated, and all on either
// side.
static Value *repeat_along(Builder *b, Value *x, int axis, int run) {
    Type seen = x->type, stretched = with_width(seen, axis, seen.shape[axis] * run);
    if (seen.rank == MAX_RANK) {
        int inner = (int)type_stride(seen, axis);
        seen =
            (Type){.element = seen.element, .rank = 2, .shape = {(int)(type_elements(seen) / inner), inner}};
        axis = 0;
    }
    x = build_value(b, OP_RESHAPE, with_axis_after(seen, axis, 1), VALUES(x));
    x = build_value(b, OP_BROADCAST, with_axis_after(seen, axis, run), VALUES(x));
    return build_value(b, OP_RESHAPE, stretched, VALUES(x));
}

Value *build_repeat(Builder *b, Value *x, Type shape) {
    for (int axis = 0; axis < x->type.rank; axis++)
        if (x->type.shape[axis] > 1 && x->type.shape[axis] < shape.shape[axis])
            x = repeat_along(b, x, axis, shape.shape[axis] / x->type.shape[axis]);
    if (shape_equal(x->type, shape)) return x;
    return build_value(b, OP_BROADCAST, with_element(shape, x->type.element), VALUES(x));
}

Value *repeated_tile(const Value *value) {
    const Op *stretch =
        defined_by(value, OP_RESHAPE) ? defined_by(operand(value->op, 0), OP_BROADCAST) : NULL;
    const Op *opening = stretch ? defined_by(operand(stretch, 0), OP_RESHAPE) : NULL;
    Value *x = opening ? operand(opening, 0) : NULL;
    for (int axis = 0; x && x->type.rank < MAX_RANK && axis < x->type.rank; axis++) {
        int run = value->type.shape[axis] / x->type.shape[axis];
        if (type_equal(result(opening, 0)->type, with_axis_after(x->type, axis, 1)) &&
            type_equal(result(stretch, 0)->type, with_axis_after(x->type, axis, run)) &&
            type_equal(value->type, with_width(x->type, axis, run * x->type.shape[axis])))
            return x;
    }
    return NULL;
}

Value *build_span_op(Builder *b, Opcode code, Value *x, Value *y, int width) {
    Value *value = build_binary(b, code, x, y);
    value->op->at.width = width;
    return value;
}

Op *build_for(Builder *b, Value *count) {
    Value *again = build_bits(b, BOOL, true);
    Op *loop = build_op(b, OP_FOR, VALUES(count));
    add_argument(b->kernel, loop->regions[0], count->type);
    add_operand(b->kernel, loop->regions[0]->last, again);
    return loop;
}

int loop_carry(Kernel *kernel, Op *loop, Value *initial) {
    Value *inside = add_argument(kernel, loop->regions[0], initial->type);
    Value *after = add_result(kernel, loop, initial->type);
    inside->layout = after->layout = initial->layout;
    add_operand(kernel, loop, initial);
    add_operand(kernel, loop->regions[0]->last, inside);
    return after->index;
}
