// Verifies the rules of single ops that the op table cannot express: types, shapes and attributes. Each
// message is worded to follow the op's name.
#include "verify.h"

static Type operand_type(const Op *op, int i) {
    return operand(op, i)->type;
}

static Type result_type(const Op *op) {
    return result(op, 0)->type;
}

static bool is_scalar_of(Type type, Element element) {
    return type_equal(type, scalar_type(element));
}

static bool has_float_arithmetic(Element element) {
    return element_is_float(element) && !element_is_storage_only(element);
}

static bool has_axis(Type type, int axis) {
    return axis >= 0 && axis < type.rank;
}

// Whether two lists have the same types once the first `skip_a` and `skip_b` items are left out.
static bool types_match(const Values *a, int skip_a, const Values *b, int skip_b) {
    if (a->count < skip_a || a->count - skip_a != b->count - skip_b) return false;
    for (int i = 0; i < a->count - skip_a; i++)
        if (!type_equal(a->items[skip_a + i]->type, b->items[skip_b + i]->type)) return false;
    return true;
}

// ---- Arguments and elementwise ops

static const char *verify_param_use(const Kernel *kernel, const Op *op) {
    NEED(op->at.param >= 0 && op->at.param < kernel->params.count, "names no parameter");
    const Param *param = &kernel->params.items[op->at.param];
    Type type = result_type(op);
    NEED(param_is_tensor(param) == (op->code == OP_TENSOR), "names the wrong kind of parameter");
    const Value *last = op->operands.count ? operand(op, op->operands.count - 1) : NULL;
    const Op *owner = last ? defined_by(last, OP_TENSOR) : NULL;
    NEED(type.element == param->element && (owner || type.rank == param->rank),
         "must have its parameter's type");
    NEED(!param->fixed, "reads a fixed parameter, which is a constant");
    NEED(op->operands.count - (owner != NULL) == type.rank, "needs one operand for each dimension");
    NEED(!owner || (owner->at.param == op->at.param && !is_alias(owner) && !param->strided),
         "can be an alias only of its own parameter, and of a dense one");
    return NULL;
}

static bool takes_element(Opcode code, Element element) {
    bool integer = element_is_integer(element) && !element_is_storage_only(element);
    bool real = has_float_arithmetic(element);
    switch (code) {
    case OP_SELECT:
    case OP_CAST:
    case OP_BITCAST: return true;
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_NOT: return integer || element == BOOL;
    case OP_COPYSIGN:
    case OP_FMA: return real;
    case OP_POPCOUNT:
    case OP_CDIV:
    case OP_SHL:
    case OP_SHR: return integer;
    case OP_TRIPS:
    case OP_STEP:
    case OP_SPAN_END: return element == I32;
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE:
    case OP_MIN:
    case OP_MAX: return integer || real || element == BOOL;
    default: return real || (integer && !(op_table[code].traits & ON_REALS));
    }
}

static const char *verify_elementwise(const Op *op) {
    Type type = result_type(op);
    Element from = operand_type(op, op->operands.count - 1).element;
    for (int i = 0; i < op->operands.count; i++) {
        bool condition = op->code == OP_SELECT && i == 0;
        NEED(shape_equal(operand_type(op, i), type), "needs operands of its result's shape");
        NEED(operand_type(op, i).element == (condition ? BOOL : from),
             condition ? "needs a bool condition" : "needs operands of one element type");
    }
    NEED(takes_element(op->code, from), "does not take this element type");
    if (op->code == OP_BITCAST)
        NEED(element_bits(from) == element_bits(type.element), "must keep the size of an element");
    else if (op->code != OP_CAST)
        NEED(type.element == (op_is(op, COMPARES) ? BOOL : from), "has a result of the wrong element type");
    if (op->code == OP_TRIPS || op->code == OP_STEP || op->code == OP_SPAN_END)
        NEED(op->at.width > 0, "needs a positive width");
    return NULL;
}

// ---- Shapes

static const char *verify_broadcast(Type from, Type to) {
    NEED(!from.rank || from.rank == to.rank, "must keep the rank of a tile");
    for (int axis = 0; axis < from.rank; axis++)
        NEED(from.shape[axis] == 1 || from.shape[axis] == to.shape[axis], "stretches only axes of width 1");
    return NULL;
}

static const char *verify_transpose(Type from, Type to, IntList axes) {
    NEED(axes.count == from.rank && to.rank == from.rank, "needs one of 'axes' for each axis");
    unsigned seen = 0;
    for (int i = 0; i < axes.count; i++) {
        NEED(has_axis(from, axes.items[i]) && !(seen >> axes.items[i] & 1), "needs a permutation as 'axes'");
        seen |= 1U << axes.items[i];
        NEED(to.shape[i] == from.shape[axes.items[i]], "has a result of the wrong shape");
    }
    return NULL;
}

static const char *verify_along_axis(const Op *op) {
    Type from = operand_type(op, 0), to = result_type(op);
    int axis = op->at.axis;
    NEED(has_axis(from, axis), "names an axis that its operand lacks");
    NEED(shape_equal(with_width(from, axis, to.shape[axis]), to), "must keep the other axes");
    if (op->code == OP_SLICE) {
        NEED(op->at.offset >= 0 && op->at.offset <= from.shape[axis] - to.shape[axis], "leaves its operand");
    } else if (op->code == OP_MASK) {
        NEED(shape_equal(from, to), "must keep its operand's shape");
        NEED(is_scalar_of(operand_type(op, 3), to.element), "needs a scalar of its element type as the fill");
    } else {
        int64_t width = 0;
        VEC_EACH(part, &op->operands) {
            NEED(type_equal(with_width((*part)->type, axis, to.shape[axis]), to), "joins tiles that differ");
            width += (*part)->type.shape[axis];
        }
        NEED(width == to.shape[axis], "has a result of the wrong shape");
    }
    return NULL;
}

static const char *verify_gather(const Op *op) {
    Type from = operand_type(op, 0), to = result_type(op);
    NEED(from.rank && to.rank && from.element == to.element, "takes and gives tiles of one element type");
    NEED(type_equal(operand_type(op, 1), with_element(to, I32)), "needs i32 positions of its result's shape");
    return NULL;
}

static const char *verify_shape_op(const Op *op) {
    Type from = operand_type(op, 0), to = result_type(op);
    NEED(from.element == to.element, "must keep the element type");
    switch (op->code) {
    case OP_BROADCAST: return verify_broadcast(from, to);
    case OP_TRANSPOSE: return verify_transpose(from, to, op->at.axes);
    case OP_RESHAPE:
        return type_elements(from) == type_elements(to) ? NULL : "must keep the number of elements";
    default: return verify_along_axis(op);
    }
}

// ---- Across elements

static const char *verify_combiner(const Op *op) {
    int count = op->results.count;
    const Region *region = op->regions[0];
    NEED(op->operands.count == 2 * count, "needs a tile and an identity for each result");
    NEED(region->arguments.count == 2 * count && region->last->operands.count == count,
         "needs a region that takes two scalars, and yields one, for each result");
    NEED(has_axis(operand_type(op, 0), op->at.axis), "names an axis that its operand lacks");
    for (int i = 0; i < count; i++) {
        Type tile = operand_type(op, i), scalar = scalar_type(tile.element);
        NEED(shape_equal(tile, operand_type(op, 0)), "needs tiles of one shape");
        NEED(type_equal(result(op, i)->type, op->code == OP_SCAN ? tile : with_width(tile, op->at.axis, 1)),
             "has a result of the wrong type");
        NEED(type_equal(operand_type(op, count + i), scalar) &&
                 type_equal(argument(region, i)->type, scalar) &&
                 type_equal(argument(region, count + i)->type, scalar) &&
                 type_equal(operand_type(region->last, i), scalar),
             "must combine scalars of each tile's element type");
    }
    return NULL;
}

static const char *verify_product(const Op *op) {
    Type a = operand_type(op, 0), b = operand_type(op, 1), c = operand_type(op, 2);
    NEED(a.rank == 2 && b.rank == 2 && c.rank == 2, "needs tiles of rank 2");
    if (op->at.pair) b.shape[1] *= 2; // Each block of the pair holds half of the columns.
    NEED(a.shape[1] == b.shape[0] && c.shape[0] == a.shape[0] && c.shape[1] == b.shape[1],
         "needs the shapes [M, K], [K, N] and [M, N]");
    NEED(op->operands.count != FIRST_SCALES + 1 + (op->code == OP_MULTIPLY),
         "needs scales for both operands");
    for (int i = 0; i < 2 && scales_of(op, i); i++) {
        Type x = i ? b : a, scales = scales_of(op, i)->type;
        if (scales.kind == TYPE_VIEW && scales.rank == 3) { // It holds whole groups.
            Type groups = scales;
            scales = with_width(with_width(x, i, groups.shape[0] * SCALE_ROWS), !i,
                                groups.shape[1] * SCALE_SWIZZLE);
            scales.element = groups.element;
        }
        NEED(element_bits(x.element) <= 16 && x.element != BOOL, "scales only numbers of 16 bits or fewer");
        NEED(scales.rank == 2 && element_is_float(scales.element) && x.shape[i] % scales.shape[i] == 0 &&
                 x.shape[!i] % scales.shape[!i] == 0,
             "needs float scales whose widths divide their operand's");
    }
    NEED(scales_of(op, 0) || can_multiply(a.element, b.element), "multiplies numbers of one element type");
    Element widened = element_is_float(a.element) || scales_of(op, 0) ? F32 : I32;
    bool keeps_type = element_bits(a.element) == 64 || a.element == U32;
    NEED(c.element == (keeps_type ? a.element : widened), "accumulates in the wrong type");
    NEED(op->code == OP_MULTIPLY || type_equal(result_type(op), c), "must have its accumulator's type");
    return NULL;
}

// ---- Memory

static bool is_index(Type type) {
    return type.element == I32 || type.element == I64;
}

// `tile` is what is loaded or stored.
static const char *verify_access(const Kernel *kernel, const Op *op, Type tile) {
    const Param *param = &kernel->params.items[access_tensor(op)->at.param];
    NEED(!op_is(op, WRITES) || param->kind != PARAM_TENSOR || param->access != ACCESS_IN,
         "writes a read-only tensor");
    NEED(tile.element == param->element, "must have its tensor's element type");
    NEED(op->at.axes.count == access_rank(op), "needs one of 'axes' for each dimension");
    for (int dimension = 0; dimension < access_rank(op); dimension++) {
        Type index = access_index(op, dimension)->type, end = access_end(op, dimension)->type;
        int axis = op->at.axes.items[dimension];
        NEED(is_index(index) && is_index(end) && !end.rank, "needs an i32 or i64 index and a scalar end");
        NEED(axis == -1 || has_axis(tile, axis), "names an axis that its tile lacks");
        bool by_runs = op->at.width && index.rank == 1 && index.shape[0] * op->at.width == tile.shape[0];
        NEED(!index.rank || by_runs || (axis == -1 && shape_equal(index, tile)),
             "gathers only with an index of its own shape, and with no axis");
    }
    return NULL;
}

static bool atomic_takes(AtomicKind kind, Element element) {
    if (element_is_integer(element)) return element_bits(element) >= 32;
    if (kind == ATOMIC_ADD) return has_float_arithmetic(element);
    return element == F32 && (kind == ATOMIC_MAX || kind == ATOMIC_MIN);
}

static const char *verify_atomic(const Kernel *kernel, const Op *op) {
    int extras = op->operands.count - 1 - 2 * access_rank(op);
    NEED(extras == 1 + (op->at.atomic == ATOMIC_CAS),
         "takes an expected value if, and only if, it is a 'cas'");
    for (int i = 0; i < extras; i++)
        NEED(type_equal(access_extra(op, i)->type, result_type(op)), "needs values of its result's type");
    NEED(atomic_takes((AtomicKind)op->at.atomic, result_type(op).element), "does not take this element type");
    return verify_access(kernel, op, result_type(op));
}

// ---- Control

static const char *verify_branches(const Op *op) {
    for (int r = 0; r < op_table[op->code].regions; r++) {
        NEED(!op->regions[r]->arguments.count, "needs regions that take no arguments");
        NEED(types_match(&op->regions[r]->last->operands, 0, &op->results, 0),
             "must yield its results' types");
    }
    return NULL;
}

static const char *verify_loop(const Op *op) {
    const Region *body = op->regions[0];
    NEED(types_match(&op->operands, 1, &op->results, 0), "needs an initial value for each result");
    NEED(types_match(&op->operands, 0, &body->arguments, 0),
         "needs a region that takes the trip and its values");
    NEED(types_match(&body->last->operands, 1, &op->results, 0) &&
             is_scalar_of((*loop_again(op))->type, BOOL),
         "must yield a bool, and then its results' types");
    return NULL;
}

static const char *verify_print(const Op *op) {
    NEED(op->at.text, "needs a text");
    int at = 0;
    for (const char *c = op->at.text; *c; c++) {
        if (*c != '%' || c[1] == '%') {
            c += *c == '%';
            continue;
        }
        NEED(at < op->operands.count, "has too few operands for its text");
        for (int lengths = operand_type(op, at++).rank; lengths; lengths--)
            NEED(at < op->operands.count && is_scalar_of(operand_type(op, at++), I32),
                 "needs an i32 after a tile for each of its axes");
    }
    return at == op->operands.count ? NULL : "has too many operands for its text";
}

// ---- Scheduled ops

// The op that must define the `i`-th of an op's handles, or OP_COUNT if any may.
static Opcode handle_source(Opcode code, int i) {
    switch (code) {
    case OP_STORE:
    case OP_COPY: return i ? OP_MBARRIERS : OP_TENSOR_MAP;
    case OP_BUFFER:
    case OP_ACQUIRE:
    case OP_COMMIT:
    case OP_WAIT:
    case OP_RELEASE: return OP_CHANNEL;
    case OP_POSITION:
    case OP_ADVANCE: return OP_CURSOR;
    case OP_MBARRIER_WAIT:
    case OP_ARRIVE:
    case OP_EXPECT: return i ? OP_CURSOR : OP_MBARRIERS;
    default: return OP_COUNT;
    }
}

static const char *verify_handles(const Op *op) {
    int seen = 0;
    VEC_EACH(value, &op->operands) {
        if ((*value)->type.kind != TYPE_HANDLE) continue;
        Opcode source = handle_source(op->code, seen++);
        NEED(source == OP_COUNT || defined_by(*value, source), "has the wrong kind of handle");
    }
    return NULL;
}

static const char *verify_viewed(Type view, Type tile) {
    return type_equal(with_kind(view, TYPE_DATA), tile) ? NULL : "needs a tile of its view's type";
}

static const char *verify_get(const Op *op) {
    Type view = operand_type(op, 0), part = result_type(op);
    int axis = op->at.axis;
    if (axis >= 0 && axis < view.rank && op->at.offset >= 0 &&
        op->at.offset <= view.shape[axis] - part.shape[axis])
        view.shape[axis] = part.shape[axis];
    else
        NEED(!op->at.offset, "reaches past its view");
    return verify_viewed(view, part);
}

static const char *verify_scheduled(const Kernel *kernel, const Op *op) {
    switch (op->code) {
    case OP_LAUNCH: return op->next->code == OP_YIELD ? NULL : "must be last";
    case OP_TENSOR_MAP:
        return op->at.box.count == access_rank(op) ? NULL : "needs a width for each dimension";
    case OP_ROLE: return verify_branches(op);
    case OP_TILE_SIGNAL: return op->operands.count % 2 ? "needs a count for each trip" : NULL;
    case OP_HEAD_START:
        NEED(op->operands.count % 3 == 0, "needs three operands for each ring");
        for (int i = 0; i < op->operands.count; i += 3)
            NEED(defined_by(operand(op, i), OP_CHANNEL) && defined_by(operand(op, i + 1), OP_MBARRIERS) &&
                     defined_by(operand(op, i + 2), OP_CURSOR),
                 "needs a channel, mbarriers and a cursor for each ring");
        return NULL;
    case OP_TILE_WAIT:
        for (int r = 0; r < op->at.box.count; r++) NEED(op->at.box.items[r] >= 0, "has a negative width");
        return op->operands.count == 2 + 3 * op->at.box.count ? NULL : "needs three operands for each range";
    case OP_COPY: return verify_access(kernel, op, access_extra(op, 0)->type);
    case OP_PUT: return verify_viewed(operand_type(op, 0), operand_type(op, 1));
    case OP_GET: return verify_get(op);
    case OP_ISSUE: return verify_product(op);
    case OP_SCALE:
        NEED(in_tensor_memory(operand(op, 0)) && operand_type(op, 0).rank == 2 &&
                 operand_type(op, 0).element == F32,
             "needs an f32 accumulator in tensor memory");
        for (int i = 2; i < op->operands.count; i++)
            NEED(type_equal(operand_type(op, i), operand_type(op, 1)), "needs columns of one type");
        return verify_viewed(with_width(operand_type(op, 0), 1, 1), operand_type(op, 1));
    case OP_MULTIPLY:
        NEED(in_tensor_memory(operand(op, 2)) && !in_tensor_memory(operand(op, 1)),
             "needs its accumulator in tensor memory, and its B operand in shared memory");
        return verify_product(op);
    case OP_VIEW:
        NEED(op->operands.count == 2 || in_tensor_memory(result(op, 0)),
             "takes a column only in tensor memory");
        return type_bytes(result_type(op)) <= type_bytes(operand_type(op, 0)) ? NULL
                                                                              : "is larger than its buffer";
    case OP_TRIP:
        NEED(type_equal(operand_type(op, 0), operand_type(op, 1)), "needs a count of its operand's type");
        return type_equal(operand_type(op, 0), result_type(op)) ? NULL : "must keep its operand's type";
    case OP_MBARRIERS:
    case OP_CURSOR: return op->at.slots > 0 ? NULL : "needs a positive number of slots";
    case OP_CLUSTER_ID:
    case OP_CLUSTER_COUNT:
    case OP_CLUSTER_RANK:
    case OP_ACQUIRE:
    case OP_WAIT:
    case OP_POSITION:
        return !result_type(op).rank && is_index(result_type(op)) ? NULL : "gives an i32 or i64 scalar";
    default: return NULL;
    }
}

const char *verify_op_rules(const Kernel *kernel, const Op *op) {
    if (op_is(op, ELEMENTWISE)) return verify_elementwise(op);
    CHECK(verify_handles(op));
    switch (op->code) {
    case OP_CONST:
        NEED(!result_type(op).rank, "gives a scalar");
        return bits_fit(result_type(op).element, op->at.bits) ? NULL : "has more bits than its type";
    case OP_PARAM:
    case OP_TENSOR: return verify_param_use(kernel, op);
    case OP_IOTA:
        return result_type(op).rank == 1 && result_type(op).element == I32 ? NULL
                                                                           : "gives an i32 tile of rank 1";
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_SLICE:
    case OP_CONCAT:
    case OP_MASK: return verify_shape_op(op);
    case OP_GATHER: return verify_gather(op);
    case OP_REDUCE:
    case OP_SCAN: return verify_combiner(op);
    case OP_DOT: return verify_product(op);
    case OP_LOAD: return verify_access(kernel, op, result_type(op));
    case OP_STORE:
        NEED(!op->at.adds || atomic_takes(ATOMIC_ADD, access_type(op).element),
             "cannot add this element type");
        return verify_access(kernel, op, access_extra(op, 0)->type);
    case OP_ATOMIC: return verify_atomic(kernel, op);
    case OP_IF:
    case OP_GRID:
    case OP_ASYNC: return verify_branches(op);
    case OP_FOR: return verify_loop(op);
    case OP_AWAIT:
    case OP_CONVERT:
    case OP_FINISH:
        return types_match(&op->operands, 0, &op->results, 0) ? NULL : "must keep its operands' types";
    case OP_PRINT: return verify_print(op);
    case OP_ASSERT: return operand_type(op, 0).element == BOOL ? NULL : "needs a bool";
    default: return verify_scheduled(kernel, op);
    }
}
