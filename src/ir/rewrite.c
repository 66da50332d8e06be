// Pieces of IR that several passes build.
#include "heddle/rewrite.h"

Op *build_if(Builder *b, Value *condition) {
    return build_op(b, OP_IF, VALUES(condition));
}

Value *branch_yield(Kernel *kernel, Op *branch, Value *if_true, Value *if_false) {
    add_operand(kernel, branch->regions[0]->last, if_true);
    add_operand(kernel, branch->regions[1]->last, if_false);
    Value *value = add_result(kernel, branch, if_true->type);
    value->layout = if_true->layout;
    return value;
}

void guard_op(Kernel *kernel, Op *op, Value *condition) {
    Builder b = builder_before(kernel, op);
    op_move_before(op, build_if(&b, condition)->regions[0]->last);
}

Op *guard_loop(Kernel *kernel, Op *loop, Value *condition) {
    Builder b = builder_before(kernel, loop);
    Op *branch = build_if(&b, condition);
    b = builder_at_end(&b, branch->regions[0]);
    Op *guarded = build_for(&b, operand(loop, 0));
    guarded->at = loop->at;
    guarded->regions[0] = loop->regions[0];
    guarded->regions[0]->owner = guarded;
    for (int i = 0; i < loop->results.count; i++) {
        Value *initial = *loop_initial(loop, i), *last = add_result(kernel, guarded, initial->type);
        add_operand(kernel, guarded, initial);
        ir_replace(result(loop, i), branch_yield(kernel, branch, last, initial));
    }
    op_remove(loop);
    return guarded;
}

void carry_values(Kernel *kernel, Op *loop, Value **values, int count) {
    for (int i = 0; i < count; i++) values[i] = loop_argument(loop, loop_carry(kernel, loop, values[i]));
}

void yield_values(Op *loop, Value **values, int count) {
    for (int i = 0, first = loop->results.count - count; i < count; i++) {
        *loop_next(loop, first + i) = values[i];
        values[i] = result(loop, first + i);
    }
}

void build_loop_body(Builder *b, const Op *loop, Value *trip, Value **state, Map *map) {
    map_value(b->kernel, map, loop_trip(loop), build_trip(b, trip, operand(loop, 0)));
    for (int i = 0; i < loop->results.count; i++) map_value(b->kernel, map, loop_argument(loop, i), state[i]);
    clone_body(b, loop->regions[0], map);
    for (int i = 0; i < loop->results.count; i++) state[i] = mapped(map, resolved(*loop_next(loop, i)));
}

void splice_before(Region *region, Op *before) {
    while (region->first != region->last) op_move_before(region->first, before);
}

void inline_region(Op *op) {
    splice_before(op->regions[0], op);
    for (int i = 0; i < op->results.count; i++) ir_replace(result(op, i), operand(op->regions[0]->last, i));
    op_remove(op);
}

Value *add_workspace_tensor(Builder *b, const char *name, ParamKind kind, Element element, int rank,
                            Value *const *dimensions) {
    Kernel *kernel = b->kernel;
    Arena *arena = &kernel->cx->arena;
    Value *tensor = build_value(b, OP_TENSOR, (Type){.kind = TYPE_TENSOR, .element = element, .rank = rank},
                                rank, dimensions);
    tensor->op->at.param = kernel->params.count;
    name = arena_printf(arena, "%s_%d", name, kernel->params.count);
    VEC_PUSH(arena, &kernel->params, (Param){name, kernel->loc, kind, element, rank, .access = ACCESS_INOUT});
    return tensor;
}

Value *add_control_word(Kernel *kernel, const char *name) {
    Builder b = builder_before(kernel, kernel->body->first);
    return add_workspace_tensor(&b, name, PARAM_CONTROL, U32, VALUES(build_int(&b, I32, 1)));
}

Value *build_with_int(Builder *b, Opcode code, Value *x, int64_t number) {
    return build_binary(b, code, x, build_int(b, x->type.element, number));
}

Value *build_trip(Builder *b, Value *x, Value *count) {
    return build_binary(b, OP_TRIP, build_cast(b, x, count->type.element), count);
}

Value *build_handle(Builder *b, Opcode code, int slots) {
    Value *handle = build_value(b, code, (Type){.kind = TYPE_HANDLE}, 0, NULL);
    handle->op->at.slots = slots;
    return handle;
}

Value *declare_channel(Kernel *kernel, const Op *grid, int slots) {
    Op *place = grid->regions[0]->first;
    while (op_is(place, DECLARES)) place = place->next;
    Builder b = builder_before(kernel, place);
    return build_handle(&b, OP_CHANNEL, slots);
}

Value *build_slot(Builder *b, Opcode code, Value *handle) {
    return build_value(b, code, scalar_type(I32), VALUES(handle));
}

Value *build_view(Builder *b, Value *buffer, Value *slot, Type tile) {
    return build_value(b, OP_VIEW, with_kind(tile, TYPE_VIEW), VALUES(buffer, slot));
}

Value *has_trips(Builder *b, Value *count, Value *trip, int distance) {
    Value *left = build_binary(b, OP_SUB, count, trip);
    left = build_cast(b, left, left->type.element == I64 ? U64 : U32);
    return build_binary(b, OP_LT, build_int(b, left->type.element, distance), left);
}

Value *build_slice(Builder *b, Value *tile, int axis, int offset, int width) {
    Value *slice = build_value(b, OP_SLICE, with_width(tile->type, axis, width), VALUES(tile));
    slice->op->at = (Attributes){.axis = axis, .offset = offset};
    return slice;
}

Element own_byte_element(Element element) {
    return least_elements(element) > 1 ? U8 : element;
}

Value *build_own_bytes(Builder *b, Value *x) {
    if (least_elements(x->type.element) == 1) return x;
    return build_cast(b, build_bitcast(b, x, unsigned_element(element_bits(x->type.element))), U8);
}

Value *build_from_own_bytes(Builder *b, Value *bytes, Element element) {
    if (least_elements(element) == 1) return bytes;
    return build_bitcast(b, build_cast(b, bytes, unsigned_element(element_bits(element))), element);
}

Value *build_concat(Builder *b, Value *first, Value *second, int axis) {
    Type type = with_width(first->type, axis, first->type.shape[axis] + second->type.shape[axis]);
    Value *joined = build_value(b, OP_CONCAT, type, VALUES(first, second));
    joined->op->at.axis = axis;
    return joined;
}
