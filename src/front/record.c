// Records ops. A scalar that depends only on constants and parameters goes to the kernel's outermost region,
// wherever it was written, so that `require`, `scratch` and the launcher can use it.
#include "elaborator.h"

static const Shape scalar_shape = {0};

static Value *mark_at_launch(Elaborator *e, Value *value) {
    while (e->at_launch.count <= value->id) VEC_PUSH(&e->arena, &e->at_launch, false);
    e->at_launch.items[value->id] = true;
    return value;
}

bool known_at_launch(const Elaborator *e, const Value *value) {
    return value->id < e->at_launch.count && e->at_launch.items[value->id];
}

Builder launch_builder(const Elaborator *e) {
    return (Builder){e->kernel, e->outermost ? e->outermost : e->kernel->body->last, e->b.loc};
}

// Each constant is recorded once, at the kernel's start, so that equal constants are one value.
Value *record_constant(Elaborator *e, Element element, uint64_t bits) {
    const uint64_t key[] = {element, bits};
    Value *value = map_get(&e->constants, key, sizeof key);
    if (value) return value;
    Builder b = {e->kernel, e->last_constant ? e->last_constant->next : e->kernel->body->first, e->b.loc};
    value = build_bits(&b, element, bits);
    e->last_constant = value->op;
    map_put(&e->arena, &e->constants, key, sizeof key, value);
    return mark_at_launch(e, value);
}

Value *record_int(Elaborator *e, Element element, int64_t number) {
    return record_constant(e, element, bits_from_int(element, number));
}

// Moves the op that has just made `value` out to the kernel's body, if the launcher can compute it.
static Value *placed(Elaborator *e, Value *value) {
    Op *op = value->op;
    if (is_tile(value) || (op->code != OP_PARAM && !op_is(op, ELEMENTWISE))) return value;
    VEC_EACH(x, &op->operands)
        if (!known_at_launch(e, *x)) return value;
    op_move_before(op, launch_builder(e).before);
    return mark_at_launch(e, value);
}

Value *record_value(Elaborator *e, Opcode code, Type type, int count, Value *const *operands) {
    return placed(e, build_value(&e->b, code, type, count, operands));
}

Value *record_binary(Elaborator *e, Opcode code, Value *x, Value *y) {
    return placed(e, build_binary(&e->b, code, x, y));
}

Value *record_cast(Elaborator *e, Value *x, Element element) {
    return x->type.element == element ? x : placed(e, build_cast(&e->b, x, element));
}

Value *record_span_op(Elaborator *e, Opcode code, Value *x, Value *y, int width) {
    return placed(e, build_span_op(&e->b, code, x, y, width));
}

Op *record_effect(Elaborator *e, Opcode code, int count, Value *const *operands) {
    if (e->setting.in_combiner)
        complain(e, "the function of a 'reduce' or 'scan' may only compute; it cannot %s",
                 code == OP_ATOMIC ? "store" : op_table[code].text);
    e->effects++;
    return build_op(&e->b, code, count, operands);
}

Outside enter_region(Elaborator *e, Region *region) {
    Outside outside = {e->b.before, e->outermost};
    if (++e->region_depth > MAX_REGION_DEPTH)
        give_up(e,
                "run-time branches and loops are nested more than %d deep here; each conditional jump nests "
                "the rest of its block",
                MAX_REGION_DEPTH);
    if (!e->outermost) e->outermost = region->owner;
    e->b.before = region->last;
    return outside;
}

void leave_region(Elaborator *e, Outside outside) {
    e->region_depth--;
    e->b.before = outside.before;
    e->outermost = outside.outermost;
}

// Poison yields a placeholder value, since a kernel with errors is thrown away.
Value *value_of(Elaborator *e, Object x) {
    x = typed(e, x);
    if (x.kind == KIND_DATA) return x.value;
    return x.kind == KIND_CONSTANT ? record_constant(e, x.element, x.bits) : record_constant(e, I32, 0);
}

Object scalar_object(Value *value) {
    return (Object){KIND_DATA, value->type.element, .value = value, .shape = &scalar_shape};
}

bool may_make_tile(Elaborator *e, const Shape *shape) {
    double elements = 1;
    for (const Axis *axis = shape->axes; axis < shape->axes + shape->rank; axis++)
        // A width that the compiler picks may end up as 1.
        if (e->widths || !axis->extent || !axis->extent->free) elements *= axis->width;
    if (e->setting.in_combiner)
        complain(e, "the function of a 'reduce' or 'scan' works on scalars, not tiles");
    else if (!e->setting.in_grid)
        complain(e, "a tile belongs inside a grid; outside one, a kernel has only scalars");
    else if (elements > MAX_SOURCE_ELEMENTS)
        complain(e, "the tile %s has %.0f elements, and the limit is %d; loop over smaller tiles",
                 describe_shape(e, shape), elements, MAX_SOURCE_ELEMENTS);
    else
        return true;
    return false;
}

Object data_object(Elaborator *e, Value *value, const Shape *shape) {
    if (!shape->rank) return scalar_object(value);
    if (!may_make_tile(e, shape)) return POISON;
    return (Object){KIND_DATA, value->type.element, .value = value,
                    .shape = arena_copy(&e->arena, shape, sizeof *shape)};
}

const Shape *shape_of(Object x) {
    return x.kind == KIND_DATA ? x.shape : &scalar_shape;
}

Type shaped_type(Element element, const Shape *shape) {
    Type type = {.element = element, .rank = shape->rank};
    for (int i = 0; i < shape->rank; i++) type.shape[i] = shape->axes[i].width;
    return type;
}
