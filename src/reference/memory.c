// The reference interpreter's tensors, loads, stores and atomics. Elements take effect in row-major order.
#include "interpreter.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// These replace the offset of an element that is not accessed. If both apply, the lesser wins.
enum { READS_ZERO = -2, READS_ANYTHING = -1 };

bool run_tensor(Interpreter *in, const Op *op) {
    const Param *param = &in->kernel->params.items[op->at.param];
    const RunArgument *given = &in->arguments[op->at.param];
    Tensor *tensor = spare_of(in, op, sizeof *tensor);
    int rank = result(op, 0)->type.rank;
    int64_t elements = 1;
    for (int d = rank - 1; d >= 0; d--) {
        int64_t dimension = tensor->shape[d] = integer_of(in, operand(op, d));
        if (dimension < 0 || dimension > INT32_MAX) {
            diag_error(in->cx, op->loc, "dimension %d of '%s' is %" PRId64 ", outside 0..2^31", d,
                       param->name, dimension);
            return false;
        }
        tensor->strides[d] = param->strided && d < rank - 1 ? given->strides[d] : elements;
        if (__builtin_mul_overflow(elements, dimension, &elements)) elements = INT64_MAX;
    }
    if (param->kind == PARAM_TENSOR || is_alias(op)) {
        tensor->data = param->kind == PARAM_TENSOR ? given->data : in->scratch[op->at.param];
        return true;
    }
    tensor->data = in->scratch[op->at.param] =
        calloc((size_t)max_of(elements, 1), (size_t)element_bytes(param->element));
    if (!tensor->data) diag_error(in->cx, op->loc, "there is not enough memory for this scratch tensor");
    return tensor->data;
}

static const Tensor *tensor_of(const Interpreter *in, const Op *access) {
    return in->spare[access_tensor(access)->id];
}

// Adds one dimension's share to each element's offset.
static void add_dimension(Interpreter *in, const Op *op, Type tile, int d, int64_t *offsets) {
    const Tensor *tensor = tensor_of(in, op);
    const Value *index = access_index(op, d);
    const uint64_t *indices = elements_of(in, index);
    int64_t end = integer_of(in, access_end(op, d)), total = type_elements(tile);
    int64_t past_end = op->at.exact >> d & 1 ? READS_ZERO : READS_ANYTHING;
    bool gathers = index->type.rank;
    Axis axis = gathers ? (Axis){1, total, 1} : (Axis){1, 1, total};
    if (op->at.axes.items[d] >= 0) axis = axis_of(tile, op->at.axes.items[d]);
    for (int64_t i = 0; i < axis.width; i++) {
        // Unsigned, so that a negative position is beyond any dimension.
        uint64_t position = (uint64_t)bits_to_int(index->type.element, indices[gathers ? i : 0]);
        position += gathers ? 0 : (uint64_t)i;
        int64_t share = READS_ZERO;
        if (position < (uint64_t)tensor->shape[d])
            share = (int64_t)position < end ? (int64_t)position * tensor->strides[d] : past_end;
        for (int64_t outer = 0; outer < axis.outer; outer++) {
            int64_t *run = offsets + (outer * axis.width + i) * axis.inner;
            for (int64_t j = 0; j < axis.inner; j++)
                run[j] = run[j] < 0 || share < 0 ? min_of(run[j], share) : run[j] + share;
        }
    }
}

static uint64_t updated(Interpreter *in, const Op *atomic, int64_t at, uint64_t old) {
    static const Opcode opcodes[] = {[ATOMIC_ADD] = OP_ADD, [ATOMIC_MAX] = OP_MAX, [ATOMIC_MIN] = OP_MIN,
                                     [ATOMIC_AND] = OP_AND, [ATOMIC_OR] = OP_OR,   [ATOMIC_XOR] = OP_XOR};
    Element element = result(atomic, 0)->type.element;
    uint64_t first = elements_of(in, access_extra(atomic, 0))[at];
    if (in->run->variation && atomic->at.atomic == ATOMIC_ADD && element_is_float(element))
        return varied_atomic_sum(in, atomic, old, first);
    switch (atomic->at.atomic) {
    case ATOMIC_EXCHANGE: return first;
    case ATOMIC_CAS: return old == first ? elements_of(in, access_extra(atomic, 1))[at] : old;
    default: return fold_element(opcodes[atomic->at.atomic], element, element, 0, (uint64_t[]){old, first});
    }
}

// Returns the result of a load that may yield anything: a value that shows in the output if a mask is
// missing.
static uint64_t poison(Element element) {
    return bits_from_double(element, element_is_float(element) && element != E2M1 ? NAN : 1);
}

// Updates the tensor's `stored` flags. A load of an unwritten element is only noted, since it may yet be
// masked.
static bool track_access(Interpreter *in, const Op *op, const int64_t *offsets, int64_t count) {
    int param = access_tensor(op)->at.param;
    if (in->kernel->params.items[param].kind != PARAM_TENSOR) return true;
    const RunArgument *given = &in->arguments[param];
    bool reads = given->is_blank && op->code != OP_STORE;
    for (int64_t i = 0; given->stored && i < count; i++) {
        if (offsets[i] < 0 || given->stored[offsets[i]]) continue;
        if (reads && op->code == OP_ATOMIC && op->at.atomic != ATOMIC_EXCHANGE) {
            diag_error(
                in->cx, op->loc,
                "this updates an element of '%s' that nothing has stored to; store to it first, or make "
                "the tensor 'inout'",
                in->kernel->params.items[param].name);
            return false;
        }
        if (reads && !in->run->blank_load) in->run->blank_load = op;
        given->stored[offsets[i]] = op->code != OP_LOAD;
    }
    return true;
}

bool run_access(Interpreter *in, const Op *op) {
    const Value *value = op->code == OP_STORE ? access_extra(op, 0) : result(op, 0);
    Type tile = value->type;
    int64_t count = type_elements(tile), *offsets = spare_of(in, op, count * (int64_t)sizeof *offsets);
    memset(offsets, 0, (size_t)count * sizeof *offsets);
    for (int d = 0; d < access_rank(op); d++) add_dimension(in, op, tile, d, offsets);

    char *data = tensor_of(in, op)->data;
    uint64_t *elements = elements_of(in, value), anything = op->code == OP_LOAD ? poison(tile.element) : 0;
    for (int64_t i = 0; i < count; i++) {
        if (op->code != OP_STORE) elements[i] = offsets[i] == READS_ANYTHING ? anything : 0;
        if (offsets[i] < 0) continue;
        if (op->code == OP_STORE) {
            set_element(data, tile.element, offsets[i], elements[i]);
            continue;
        }
        elements[i] = element_at(data, tile.element, offsets[i]);
        if (op->code == OP_ATOMIC)
            set_element(data, tile.element, offsets[i], updated(in, op, i, elements[i]));
    }
    return track_access(in, op, offsets, count);
}
