// What holds for every op: links, dominance, well-formed types, layouts and attributes, and the signature in
// the op table. One walk, in linear time. verify_ops.c has the rules of single ops.
#include "verify.h"

#include <string.h>

typedef enum { UNSEEN, IN_SCOPE, OUT_OF_SCOPE } Scope;

typedef struct {
    const Value *value;
    Scope scope;
} Slot;

typedef struct {
    const Kernel *kernel;
    Slot *values;    // by id
    bool *ops_seen;  // by id
    bool *declared;  // for each parameter, whether its `tensor` op has been seen
    const Op *where; // the op being checked
} Verifier;

// What lies around a region.
typedef struct {
    int depth;
    bool in_grid, in_role, in_combiner;
} Around;

static const char *verify_type(Type type) {
    NEED(type.element < ELEMENT_COUNT && type.rank >= 0 && type.rank <= MAX_RANK, "has a malformed type");
    if (type.kind == TYPE_TENSOR) return NULL;
    int64_t elements = 1;
    for (int axis = 0; axis < type.rank; axis++) {
        NEED(type.shape[axis] > 0, "has a width that is not positive");
        elements *= type.shape[axis];
        NEED(elements <= MAX_ELEMENTS, "has a tile with too many elements");
    }
    return NULL;
}

// Whether the digits along an axis count in mixed radix, at least up to its width.
static bool spells_axis(const Layout *layout, int axis, int width) {
    int64_t reach = 1;
    int unused = 0;
    EACH_DIGIT(digit, layout) unused += digit->axis == axis;
    for (; unused; unused--) {
        const Digit *digit = layout->digits, *end = digit + layout->count;
        while (digit < end && (digit->axis != axis || digit->stride != reach)) digit++;
        if (digit == end) return false;
        reach *= digit->extent;
    }
    return reach >= width;
}

static const char *verify_layout(const Layout *layout, Type type) {
    NEED(layout->count >= 0 && layout->count <= MAX_DIGITS, "has a layout with too many digits");
    int64_t places = 1;
    for (int i = 0; i < layout->count; i++) {
        const Digit *digit = &layout->digits[i];
        NEED(digit->level < LEVEL_COUNT && (!i || digit[-1].level <= digit->level),
             "has a layout whose levels are out of order");
        NEED(digit->axis >= COPIES && digit->axis < type.rank, "has a layout for an axis that it lacks");
        NEED(digit->extent > 1 && (digit->axis != COPIES || !digit->stride), "has a malformed layout digit");
        NEED(digit->axis != COPIES || digit->level != LEVEL_REGISTER,
             "has a layout with copies in registers");
        places *= digit->extent;
        NEED(places <= INT32_MAX, "has a layout that is too large");
    }
    for (int axis = 0; axis < type.rank; axis++)
        NEED(spells_axis(layout, axis, type.shape[axis]),
             "has a layout that does not cover each element once");
    return NULL;
}

static const char *define_values(Verifier *v, const Values *values, const Op *op, const Region *region) {
    for (int i = 0; i < values->count; i++) {
        const Value *value = values->items[i];
        NEED(value->op == op && value->region == region && value->index == i,
             "has a value that does not point back at its place");
        NEED(value->id >= 0 && value->id < v->kernel->value_count && v->values[value->id].scope == UNSEEN,
             "has a value whose id is not its own");
        v->values[value->id] = (Slot){value, IN_SCOPE};
        CHECK(verify_type(value->type));
        if (value->layout) CHECK(verify_layout(value->layout, value->type));
    }
    return NULL;
}

static void forget_values(Verifier *v, const Values *values) {
    VEC_EACH(value, values) v->values[(*value)->id].scope = OUT_OF_SCOPE;
}

static const char *verify_use(const Verifier *v, const Value *value) {
    NEED(value, "has a null operand");
    NEED(!value->replacement, "uses a value that has been replaced");
    const Slot *slot = value->id >= 0 && value->id < v->kernel->value_count ? &v->values[value->id] : NULL;
    NEED(slot && slot->value == value, "uses a value that is not defined before it");
    NEED(slot->scope == IN_SCOPE, "uses a value outside the region that defines it");
    return NULL;
}

static bool matches_letter(char letter, Type type) {
    bool data = type.kind == TYPE_DATA;
    switch (letter) {
    case 'd': return data;
    case 'i': return data && !type.rank && element_is_integer(type.element);
    case 'b': return type_equal(type, scalar_type(BOOL));
    case 't': return type.kind == TYPE_TENSOR;
    case 'h': return type.kind == TYPE_HANDLE;
    case 'u': return type.kind == TYPE_BUFFER;
    case 'v': return type.kind == TYPE_VIEW;
    case 'x': return data || type.kind == TYPE_VIEW;
    default: internal_error("the op table has an unknown letter '%c'", letter);
    }
}

static bool matches_signature(const char *letters, const Values *values) {
    int at = 0;
    for (; *letters; letters++) {
        char letter = *letters;
        int least = 1, most = 1;
        if (letter == 'S') {
            letter = 'd';
            least = most = 2 * values->items[at - 1]->type.rank;
        } else if (letters[1] == '*' || letters[1] == '?') {
            least = 0;
            most = *++letters == '*' ? values->count : 1;
        }
        int taken = 0;
        for (; taken < most && at < values->count && matches_letter(letter, values->items[at]->type); at++)
            taken++;
        if (taken < least) return false;
    }
    return at == values->count;
}

static bool may_carry(const Op *op, const AttributeInfo *info) {
    Word name = {(int)strlen(info->name), info->name};
    return word_index(op_table[op->code].attributes, name) >= 0 ||
           word_index("consumer issuer place lag", name) >= 0;
}

static const char *verify_attributes(const Verifier *v, const Op *op) {
    static const Attributes defaults;
    const Attributes *at = &op->at;
    for (const AttributeInfo *info = attribute_table; info < attribute_table + ATTRIBUTE_COUNT; info++) {
        if (attribute_equal(info, at, &defaults)) continue;
        bool is_signed = &FIELD(int, at, info) == &at->lag || &FIELD(int, at, info) == &at->place;
        if (info->kind == KIND_INT && !is_signed)
            NEED(FIELD(int, at, info) >= -1, "has a negative attribute");
        if (info->kind == KIND_WORD)
            NEED(word_at(info->words, FIELD(int, at, info)).text, "has an attribute with an unknown word");
        if (info->kind == KIND_LIST)
            NEED((unsigned)FIELD(IntList, at, info).count <= MAX_RANK, "has a list that is too long");
        NEED(may_carry(op, info), arena_printf(&v->kernel->cx->arena, "takes no attribute '%s'", info->name));
    }
    NEED(at->lag >= -MAX_OP_LEAD && at->lag <= 1, "has a lag that no loop can have");
    return NULL;
}

static const char *verify_place(const Op *op, Around around) {
    NEED((op->code == OP_YIELD) == !op->next,
         op->next ? "must be last in its region" : "must precede a yield");
    NEED(!around.in_combiner || !op_is(op, WRITES | SHARED | SYNCS | DECLARES),
         "cannot stand in a reduction or scan");
    switch (op->code) {
    case OP_TENSOR:
    case OP_REQUIRE:
    case OP_LAUNCH:
    case OP_TENSOR_MAP: NEED(!around.depth, "must be in the kernel's outermost region"); break;
    case OP_GRID: NEED(!around.in_grid && !around.in_combiner, "cannot be nested"); break;
    case OP_ROLE: NEED(!around.in_role && !around.in_combiner, "cannot be nested"); break;
    case OP_FOR: NEED(!op->at.parallel || around.in_grid, "is parallel outside a grid"); break;
    default: break;
    }
    return NULL;
}

static const char *verify_region(Verifier *v, const Region *region, const Op *owner, Around around);

static const char *verify_op(Verifier *v, const Op *op, Around around) {
    const OpInfo *info = &op_table[op->code];
    NEED(op->id >= 0 && op->id < v->kernel->op_count && !v->ops_seen[op->id],
         "has an id that is not its own");
    v->ops_seen[op->id] = true;
    CHECK(verify_place(op, around));
    CHECK(verify_attributes(v, op));
    VEC_EACH(value, &op->operands) CHECK(verify_use(v, *value));
    NEED(matches_signature(info->operands, &op->operands), "has the wrong number or kinds of operands");
    NEED(matches_signature(info->results, &op->results), "has the wrong number or kinds of results");
    around.depth++;
    around.in_grid |= op->code == OP_GRID;
    around.in_role |= op->code == OP_ROLE;
    around.in_combiner |= op->code == OP_REDUCE || op->code == OP_SCAN;
    for (int r = 0; r < COUNT_OF(op->regions); r++) {
        NEED(!op->regions[r] == (r >= info->regions), "has the wrong number of regions");
        if (op->regions[r]) CHECK(verify_region(v, op->regions[r], op, around));
        v->where = op;
    }
    CHECK(define_values(v, &op->results, op, NULL));
    CHECK(verify_op_rules(v->kernel, op));
    if (op->code == OP_TENSOR && !is_alias(op)) {
        NEED(!v->declared[op->at.param], "repeats another for the same parameter");
        v->declared[op->at.param] = true;
    }
    return NULL;
}

static const char *verify_region(Verifier *v, const Region *region, const Op *owner, Around around) {
    NEED(around.depth <= MAX_NESTING, "is nested too deeply");
    NEED(region->owner == owner && region->first, "has a malformed region");
    CHECK(define_values(v, &region->arguments, NULL, region));
    // The rules of the ops inside follow a tensor, a handle or a view to the op that made it.
    NEED(matches_signature("d*", &region->arguments), "has a region whose arguments are not data");
    const Op *previous = NULL;
    for (const Op *op = region->first; op; previous = op, op = op->next) {
        v->where = op;
        NEED(op->parent == region && op->previous == previous && (op->next || op == region->last),
             "is linked wrongly");
        CHECK(verify_op(v, op, around));
    }
    forget_values(v, &region->arguments);
    EACH_OP(op, region) forget_values(v, &op->results);
    return NULL;
}

static const char *verify_param(const Param *param, bool declared) {
    CHECK(verify_type((Type){.kind = TYPE_TENSOR, .element = param->element, .rank = param->rank}));
    if (param_is_tensor(param)) {
        NEED(declared, "has no 'tensor' op");
        NEED(!param->fixed, "is a tensor with a fixed value");
        return NULL;
    }
    NEED(!param->rank && !param->strided && param->access == ACCESS_IN, "is a scalar marked like a tensor");
    NEED(param->kind != PARAM_SIZE || param->element == I32, "is a size, which must be i32");
    NEED(!param->fixed || bits_fit(param->element, param->fixed_bits), "is fixed to bits that do not fit");
    return NULL;
}

static const char *verify_kernel(Verifier *v) {
    const Kernel *kernel = v->kernel;
    Arena *messages = &kernel->cx->arena;
    NEED(!kernel->body->arguments.count && !v->where->operands.count,
         "a kernel's body takes and yields nothing");
    const char *fault = verify_region(v, kernel->body, NULL, (Around){0});
    if (fault) return arena_printf(messages, "'%s' %s", op_table[v->where->code].text, fault);
    v->where = kernel->body->last;
    NEED(kernel->free_widths >= 0, "the count of free widths is negative");
    for (int i = 0; i < kernel->params.count; i++) {
        fault = verify_param(&kernel->params.items[i], v->declared[i]);
        if (fault) return arena_printf(messages, "parameter '%s' %s", kernel->params.items[i].name, fault);
    }
    return NULL;
}

const char *ir_verify(const Kernel *kernel, const Op **where) {
    Arena arena = {0};
    Verifier v = {
        .kernel = kernel,
        .values = NEW_ARRAY(&arena, Slot, kernel->value_count),
        .ops_seen = NEW_ARRAY(&arena, bool, kernel->op_count),
        .declared = NEW_ARRAY(&arena, bool, kernel->params.count),
        .where = kernel->body->last,
    };
    const char *fault = verify_kernel(&v);
    *where = fault ? v.where : NULL;
    arena_free(&arena);
    return fault;
}
