// The op table, and questions about ops and values that change nothing.
#include "heddle/ir.h"

const OpInfo op_table[OP_COUNT] = {
#define OP(id, ...) {__VA_ARGS__},
#include "heddle/ops.def"
#undef OP
};

const char *schedule_name(Schedule schedule) {
    static const char *const names[] = {"auto", "static", "temporal", "spatial"};
    return names[schedule];
}

unsigned op_effects(const Op *op) {
    unsigned effects = op_table[op->code].traits;
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP_DEEP(inner, op->regions[r])
            if (inner->code != OP_YIELD) effects |= op_table[inner->code].traits;
    return effects & EFFECTS;
}

static Op *op_around(const Op *op) {
    return op->parent ? op->parent->owner : NULL;
}

Op *enclosing(const Op *op, Opcode code) {
    Op *around = op_around(op);
    while (around && around->code != code) around = op_around(around);
    return around;
}

Op *ancestor_in(const Region *region, const Op *op) {
    while (op && op->parent != region) op = op_around(op);
    return (Op *)op;
}

bool defined_inside(const Value *value, const Op *op) {
    for (const Region *region = region_of(value); region && region->owner; region = region->owner->parent)
        if (region->owner == op) return true;
    return false;
}

bool constant_bits(const Value *value, uint64_t *bits) {
    while (defined_by(value, OP_BROADCAST)) value = operand(value->op, 0);
    if (!defined_by(value, OP_CONST)) return false;
    *bits = value->op->at.bits;
    return true;
}

bool constant_int(const Value *value, int64_t *number) {
    uint64_t bits = 0;
    if (element_is_float(value->type.element) || !constant_bits(value, &bits)) return false;
    *number = bits_to_int(value->type.element, bits);
    return true;
}

bool has_no_bits_set(const Value *value) {
    uint64_t bits;
    return constant_bits(value, &bits) && !bits;
}

bool is_constant(const Value *value, int64_t number) {
    Element element = value->type.element;
    uint64_t bits = 0;
    if (!constant_bits(value, &bits)) return false;
    if (!element_is_float(element)) return bits_to_int(element, bits) == number;
    return bits == bits_from_int(element, number) && bits_to_double(element, bits) == (double)number;
}

Op *next_op_deep(const Op *op, const Region *root) {
    if (op->regions[0]) return op->regions[0]->first;
    for (; !op->next; op = parent_op(op)) {
        if (op->parent == root) return NULL;
        const Region *second = parent_op(op)->regions[1];
        if (second && second != op->parent) return second->first;
    }
    return op->next;
}

Ops ops_with(Kernel *kernel, const Region *region, Opcode code) {
    Ops ops = {0};
    EACH_OP_DEEP(op, region)
        if (op->code == code) VEC_PUSH(&kernel->cx->scratch, &ops, op);
    return ops;
}
