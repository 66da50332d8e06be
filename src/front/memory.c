// Tensors, their subscripts, and loads, stores and atomics.
#include "elaborator.h"

static const Param *param_of(const Elaborator *e, const Tensor *tensor) {
    return &e->kernel->params.items[tensor->param];
}

static const char *view_prefix(const Tensor *tensor) {
    return tensor->view ? "this view of " : "";
}

// Converts an integer to an index type of the IR. A u64 that becomes negative was out of bounds already.
static Object as_index(Elaborator *e, Object x) {
    if (x.kind == KIND_INTEGER)
        return implicit_cast(e, x, fits_element(x.integer, I32) ? I32 : I64, false, "an index");
    return explicit_cast(e, x, element_bits(x.element) < 32 || x.element == I32 ? I32 : I64);
}

// ---- Tensors

static Object as_dimension(Elaborator *e, Object x) {
    int fixed;
    if (!is_integer_number(x) || rank_of(x)) return complain_of(e, x, "a dimension", "an integer scalar");
    if (x.kind != KIND_DATA)
        return need_integer(e, x, "a dimension", 0, INT32_MAX, &fixed) ? i32_object(fixed) : POISON;
    if (known_at_launch(e, x.value)) return as_index(e, x);
    return complain(
        e, "a dimension may depend only on constants, sizes and scalar parameters, since the launcher "
           "must know it");
}

Object declare_tensor(Elaborator *e, int param, Object dimensions) {
    if (is_poison(dimensions)) return dimensions;
    if (dimensions.count > MAX_RANK) return complain(e, "a tensor may have at most %d dimensions", MAX_RANK);
    Object shape[MAX_RANK];
    Value *operands[MAX_RANK];
    for (int d = 0; d < dimensions.count; d++) {
        Object dimension = as_dimension(e, dimensions.items[d]);
        if (is_poison(dimension)) return dimension;
        operands[d] = value_of(e, dimension);
        shape[d] = explicit_cast(e, dimension, I32);
    }
    e->kernel->params.items[param].rank = dimensions.count;
    Type type = {TYPE_TENSOR, e->kernel->params.items[param].element, dimensions.count, {0}};
    Builder b = launch_builder(e);
    Tensor *tensor = NEW(&e->arena, Tensor);
    *tensor = (Tensor){param, build_value(&b, OP_TENSOR, type, dimensions.count, operands),
                       .shape = tuple_object(e, shape, dimensions.count)};
    tensor->value->op->at.param = param;
    return (Object){KIND_TENSOR, type.element, .tensor = tensor};
}

Object builtin_scratch(Elaborator *e, const Builtin *self, const Object *args) {
    if (e->setting.in_grid || e->setting.in_combiner)
        return complain(e, "'scratch' belongs outside any grid; inside one, a 'var' holds a tile");
    Object type = args[1].kind == KIND_UNSET ? type_object(F32) : args[1];
    if (!need_type(e, type, self->name)) return POISON;
    VEC_PUSH(&e->cx->arena, &e->kernel->params,
             {self->name, e->b.loc, PARAM_SCRATCH, type.element, .access = ACCESS_INOUT});
    return declare_tensor(e, e->kernel->params.count - 1,
                          args[0].kind == KIND_TUPLE ? args[0] : tuple_object(e, args, 1));
}

// ---- Subscripts

static Value *shifted(Elaborator *e, Value *position, Value *offset) {
    return offset ? record_binary(e, OP_ADD, record_cast(e, position, I64), offset) : position;
}

static bool select_span(Elaborator *e, Selection *selection, int d, Span span) {
    Value **subscript = &selection->operands[1 + 2 * d];
    const Extent *extent = span.axis.extent;
    if (extent) {
        subscript[0] = shifted(e, extent->start, span.offset);
        subscript[1] = shifted(e, extent->hi, span.offset);
    } else {
        subscript[0] = span.offset ? span.offset : record_int(e, I32, 0);
    }
    selection->axes.items[d] = selection->shape.rank;
    selection->offsets[d] = span.offset;
    return push_axis(e, &selection->shape, span.axis);
}

static bool select_dimension(Elaborator *e, Selection *selection, int d, Object subscript) {
    Span span = {0};
    Object dimension = selection->tensor->shape.items[d];
    if (is_integer_number(subscript)) {
        subscript = as_index(e, subscript);
        selection->operands[1 + 2 * d] = value_of(e, subscript);
        return !is_poison(subscript);
    }
    if (may_be_span(subscript))
        return need_span(e, subscript, "a subscript", &span) && select_span(e, selection, d, span);
    if (subscript.kind == KIND_NEW)
        complain(e, "'new' adds an axis to a tile, not to a tensor; load first, as in 'A[i][:, new]'");
    else if (subscript.kind != KIND_COLON)
        complain_of(e, subscript, "a subscript", "an integer, a span, ':' or an integer tile");
    else if (dimension.kind != KIND_CONSTANT)
        complain(e,
                 "':' needs a dimension known at compile time, and dimension %d of %s'%s' is not; use "
                 "'span(n, W)', loop over 'tiles(n, W)', or fix it with -D",
                 d, view_prefix(selection->tensor), param_of(e, selection->tensor)->name);
    else
        return need_integer(e, dimension, "the dimension under ':'", 1, INT32_MAX, &span.axis.width) &&
               select_span(e, selection, d, span);
    return false;
}

static bool is_gather(Object subscript) {
    return rank_of(subscript) && is_integer_number(subscript);
}

// Gives an index tile the shape of the whole access. Elements that do not exist get -1, which is outside any
// tensor.
static Object spread_index(Elaborator *e, Object index, int end, const Shape *shape) {
    index = as_index(e, index);
    index = mask_axes(e, index, ~0U, constant_object(index.element, bits_from_int(index.element, -1)));
    return stretch(e, align_axes(e, index, end - rank_of(index), shape->rank), shape);
}

Object select_elements(Elaborator *e, Tensor *tensor, const Object *subscripts, int count) {
    int rank = tensor->shape.count, gathered_end = 0;
    if (count != rank)
        return complain(e, "%s'%s' has %d %s, and needs a subscript for each, but has %d%s",
                        view_prefix(tensor), param_of(e, tensor)->name, rank,
                        plural(rank, "dimension", "dimensions"), count,
                        count < rank ? "; '.at[...]' takes a part of a tensor" : "");
    Shape gathered = {0};
    for (int d = 0; d < rank; d++)
        if (is_gather(subscripts[d]) && !combine_shapes(e, &gathered, subscripts[d].shape, "[]", &gathered))
            return POISON;

    Selection *selection = NEW(&e->arena, Selection);
    *selection = (Selection){tensor, .axes.count = rank, .operands = {tensor->value}};
    for (int d = 0; d < rank; d++) {
        selection->axes.items[d] = -1;
        selection->operands[2 + 2 * d] =
            tensor->view ? value_of(e, tensor->shape.items[d]) : operand(tensor->value->op, d);
        if (!is_gather(subscripts[d])) {
            if (!select_dimension(e, selection, d, subscripts[d])) return POISON;
        } else if (!gathered_end) {
            for (int i = 0; i < gathered.rank; i++)
                if (!push_axis(e, &selection->shape, gathered.axes[i])) return POISON;
            gathered_end = selection->shape.rank;
        }
    }
    for (int d = 0; d < rank; d++) {
        if (!is_gather(subscripts[d])) continue;
        Object index = spread_index(e, subscripts[d], gathered_end, &selection->shape);
        if (is_poison(index)) return index;
        selection->operands[1 + 2 * d] = index.value;
    }
    return (Object){KIND_SELECTION, param_of(e, tensor)->element, .selection = selection};
}

// ---- Accesses

Object record_access(Elaborator *e, const Selection *selection, const AccessRequest *request) {
    int count = 1 + 2 * selection->axes.count;
    bool loads = request->code == OP_LOAD;
    Op *op = loads ? build_op(&e->b, OP_LOAD, count, selection->operands)
                   : record_effect(e, request->code, count, selection->operands);
    for (int i = 0; i < request->count; i++) add_operand(e->kernel, op, value_of(e, request->values[i]));
    op->at = (Attributes){
        .axes = selection->axes, .exact = loads ? selection->exact : 0, .atomic = request->atomic};
    if (request->code == OP_STORE) return NOTHING;
    Type type = shaped_type(param_of(e, selection->tensor)->element, &selection->shape);
    return data_object(e, add_result(e->kernel, op, type), &selection->shape);
}

static Object access_selection(Elaborator *e, const Selection *selection, const AccessRequest *request) {
    return (selection->tensor->view ? access_view : record_access)(e, selection, request);
}

Object load_selection(Elaborator *e, const Selection *selection) {
    Tensor *tensor = owner_of(selection->tensor);
    tensor->read = true;
    if (e->setting.in_range) {
        tensor->range_grid = e->grid_count;
        tensor->range_loc = e->b.loc;
    }
    return access_selection(e, selection, &(AccessRequest){.code = OP_LOAD});
}

static bool may_write(Elaborator *e, const Tensor *tensor) {
    const Param *param = param_of(e, tensor);
    if (param->access == ACCESS_IN) {
        complain(e, "cannot store to read-only tensor '%s'", param->name);
        advise(e, param->loc, "declare it 'out' or 'inout'");
    } else if (!e->setting.in_grid) {
        complain(e, "a store belongs inside a grid; to store once, use 'grid _ in 0..1 { ... }'");
    } else if (e->setting.in_range) {
        complain(e, "a grid's range cannot store");
    } else if (tensor->range_grid == e->grid_count) {
        complain(e, "this grid cannot store to '%s', since one of its ranges depends on it", param->name);
        advise(e, tensor->range_loc, "the range reads it here");
    } else {
        return true;
    }
    return false;
}

// Two iterations must not write one byte.
static bool covers_bytes(Elaborator *e, const Selection *selection) {
    const Param *param = param_of(e, selection->tensor);
    int least = least_elements(param->element), last = selection->axes.count - 1;
    if (least == 1) return true;
    const char *what =
        arena_printf(&e->arena, "a store to '%s', which has two elements in each byte,", param->name);
    if (selection->tensor->view) last = packed_view_axis(e, selection->tensor, what);
    if (last < 0 || selection->axes.items[last] < 0) {
        complain(e, "%s needs a span %s, such as '(0..2) + 2 * i'", what,
                 selection->tensor->view ? "along that tensor's last dimension" : "as its last subscript");
        return false;
    }
    Axis axis = selection->shape.axes[selection->axes.items[last]];
    if (!need_runs(e, (Span){axis, selection->offsets[last]}, least, true, what)) return false;
    if (axis.extent)
        need_multiple(e, (Multiple){selection->operands[2 + 2 * last], least, .is_end = true, .what = what});
    return true;
}

// Records a store or an atomic, once its values have the tensor's type and the selection's shape.
static Object record_write(Elaborator *e, const Selection *selection, AccessRequest request) {
    const Param *param = param_of(e, selection->tensor);
    if (!may_write(e, owner_of(selection->tensor)) || !covers_bytes(e, selection)) return POISON;
    for (Object *x = request.values; x < request.values + request.count; x++) {
        *x = implicit_cast(e, *x, param->element, true, quoted_name(e, "the tensor", param->name));
        if (!is_poison(*x)) *x = fit_shape(e, *x, &selection->shape, "the destination");
        if (is_poison(*x)) return POISON;
    }
    owner_of(selection->tensor)->written = true;
    return access_selection(e, selection, &request);
}

void store_selection(Elaborator *e, const Selection *selection, Object x) {
    if (is_number(x) && element_of(x) == BOOL)
        x = explicit_cast(e, x, param_of(e, selection->tensor)->element);
    record_write(e, selection, (AccessRequest){OP_STORE, .count = 1, .values = {x}});
}

// Returns NULL if the atomic takes this element type, or else a description of the types that it does take.
static const char *atomic_refusal(AtomicKind kind, Element element) {
    if (element_is_integer(element) && element_bits(element) >= 32) return NULL;
    if (kind == ATOMIC_ADD)
        return element_is_float(element) && !element_is_storage_only(element)
                   ? NULL
                   : "32- and 64-bit integers, f16, bf16, f32 and f64";
    if (kind == ATOMIC_MAX || kind == ATOMIC_MIN)
        return element == F32 ? NULL : "32- and 64-bit integers, and f32";
    return "32- and 64-bit integers";
}

Object builtin_atomic(Elaborator *e, const Builtin *self, const Object *args) {
    if (args[0].kind != KIND_SELECTION)
        return complain(e, "'%s' needs a tensor with its subscripts, as in '%s(A[i], ...)', not %s",
                        self->name, self->name, describe(e, args[0]));
    const Selection *selection = args[0].selection;
    const char *refusal = atomic_refusal((AtomicKind)self->code, args[0].element);
    if (refusal)
        return complain(e, "'%s' takes %s, but not %s", self->name, refusal, element_name(args[0].element));
    int count = self->required - 1;
    owner_of(selection->tensor)->read = true;
    return record_write(e, selection,
                        (AccessRequest){OP_ATOMIC, (AtomicKind)self->code, count, {args[1], args[count]}});
}
