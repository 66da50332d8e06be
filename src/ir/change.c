// Moving, removing, replacing and cloning, and the snapshot of uses.
#include "heddle/ir.h"

void op_remove(Op *op) {
    if (!op->parent) return;
    *(op->previous ? &op->previous->next : &op->parent->first) = op->next;
    *(op->next ? &op->next->previous : &op->parent->last) = op->previous;
    op->parent = NULL;
    op->previous = op->next = NULL;
}

void op_move_before(Op *op, Op *before) {
    if (op == before) return;
    op_remove(op);
    op->parent = before->parent;
    op->previous = before->previous;
    op->next = before;
    *(op->previous ? &op->previous->next : &op->parent->first) = op;
    before->previous = op;
}

void ir_replace(Value *old, Value *replacement) {
    replacement = resolved(replacement);
    if (old != replacement) old->replacement = replacement;
}

Value *resolved(Value *value) {
    Value *last = value;
    while (last->replacement) last = last->replacement;
    while (value != last) { // shortens the chain, so that a sweep takes linear time
        Value *next = value->replacement;
        value->replacement = last;
        value = next;
    }
    return last;
}

void ir_resolve(Region *region) {
    EACH_OP_DEEP(op, region)
        VEC_EACH(value, &op->operands) *value = resolved(*value);
}

static void forget_uses(const Values *values) {
    VEC_EACH(value, values) (*value)->uses = (__typeof__((*value)->uses)){0};
}

void ir_find_uses(Kernel *kernel, Region *region) {
    forget_uses(&region->arguments);
    EACH_OP_DEEP(op, region) {
        forget_uses(&op->operands);
        forget_uses(&op->results);
        for (int r = 0; r < op_table[op->code].regions; r++) forget_uses(&op->regions[r]->arguments);
    }
    EACH_OP_DEEP(op, region)
        for (int i = 0; i < op->operands.count; i++)
            VEC_PUSH(&kernel->cx->scratch, &operand(op, i)->uses, (Use){op, i});
}

Value *mapped(const Map *map, Value *value) {
    Value *found = map_get_pointer(map, value);
    return found ? found : value;
}

void map_value(Kernel *kernel, Map *map, const Value *old, Value *replacement) {
    map_put_pointer(&kernel->cx->scratch, map, old, replacement);
}

static void clone_operands(Kernel *kernel, Op *copy, const Op *op, const Map *map) {
    VEC_EACH(value, &op->operands) add_operand(kernel, copy, mapped(map, resolved(*value)));
}

static void adopt(Kernel *kernel, Map *map, const Value *old, Value *copy) {
    copy->layout = old->layout;
    map_value(kernel, map, old, copy);
}

static void clone_region(Kernel *kernel, Region *copy, const Region *region, Map *map) {
    VEC_EACH(old, &region->arguments) adopt(kernel, map, *old, add_argument(kernel, copy, (*old)->type));
    Builder inside = builder_before(kernel, copy->last);
    clone_body(&inside, region, map);
    clone_operands(kernel, copy->last, region->last, map);
    copy->last->loc = region->last->loc;
}

Op *clone_op(Builder *b, const Op *op, Map *map) {
    Op *copy = build_op(b, op->code, 0, NULL);
    copy->loc = op->loc;
    copy->at = op->at;
    clone_operands(b->kernel, copy, op, map);
    for (int r = 0; r < op_table[op->code].regions; r++)
        clone_region(b->kernel, copy->regions[r], op->regions[r], map);
    VEC_EACH(old, &op->results) adopt(b->kernel, map, *old, add_result(b->kernel, copy, (*old)->type));
    return copy;
}

void clone_body(Builder *b, const Region *region, Map *map) {
    // The last op is noted first, since the copies may be appended to this same region.
    const Op *final = region->last->previous;
    for (const Op *op = region->first; final; op = op->next) {
        clone_op(b, op, map);
        if (op == final) break;
    }
}

Kernel *kernel_clone(Context *cx, const Kernel *kernel) {
    Kernel *copy = kernel_new(cx, kernel->name, kernel->loc);
    copy->free_widths = kernel->free_widths;
    copy->cycles = kernel->cycles;
    copy->is_extra = kernel->is_extra;
    VEC_EACH(param, &kernel->params) VEC_PUSH(&cx->arena, &copy->params, *param);
    Map map = {0};
    clone_region(copy, copy->body, kernel->body, &map);
    return copy;
}
