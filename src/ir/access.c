// What the scheduler and the backends both ask of a load, store, atomic or copy.
#include "heddle/ir.h"

Type access_type(const Op *op) {
    const Value *tile = op->code == OP_LOAD ? result(op, 0) : access_extra(op, 0);
    return with_kind(tile->type, TYPE_DATA);
}

int access_width(const Op *op, int dimension) {
    int axis = op->at.axes.items[dimension];
    return axis < 0 ? 1 : access_type(op).shape[axis];
}

int access_contiguous_axis(const Op *op) {
    return access_rank(op) ? op->at.axes.items[access_rank(op) - 1] : -1;
}

bool access_reads_input(const Kernel *kernel, const Op *op) {
    const Param *param = &kernel->params.items[access_tensor(op)->at.param];
    return param->kind == PARAM_TENSOR && param->access == ACCESS_IN;
}

bool access_gathers(const Op *op) {
    for (int d = 0; d < access_rank(op); d++)
        if (is_tile(access_index(op, d))) return true;
    return false;
}

int access_possible_elements(const Op *op) {
    if (access_contiguous_axis(op) < 0) return 1;
    int width = access_width(op, access_rank(op) - 1);
    return (int)min_of(VECTOR_BYTES / element_bytes(access_type(op).element), width & -width);
}

int access_vector_elements(FactTable *table, const Op *op) {
    const Attributes *tensor = &access_tensor(op)->at;
    if (access_contiguous_axis(op) < 0 || (!tensor->aligned && !tensor->loose)) return 1;
    return (int)min_of(access_possible_elements(op),
                       facts_of(table, access_index(op, access_rank(op) - 1)).multiple);
}

Facts access_most_bytes(const Kernel *kernel, FactTable *table, const Op *op) {
    const int64_t far = (int64_t)1 << 31, bytes = element_bytes(access_type(op).element);
    const Op *tensor = access_tensor(op);
    Facts sum = {0, 0, 1}, stride = {bytes, bytes, 1};
    for (int d = access_rank(op) - 1; d >= 0; d--) {
        int width = op->at.axes.items[d] < 0 ? 0 : access_width(op, d);
        Facts size = facts_of(table, operand(tensor, d));
        sum.min = min_of(sum.min + width * stride.min, far);
        sum.max = min_of(sum.max + width * stride.max, far);
        bool given = kernel->params.items[tensor->at.param].strided;
        stride.min = given ? 0 : min_of(stride.min * min_of(max_of(size.min, 0), far), far);
        stride.max = given ? far : min_of(stride.max * min_of(max_of(size.max, 0), far), far);
    }
    return sum;
}
