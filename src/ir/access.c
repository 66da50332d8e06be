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
    return (int)min_of(elements_in(access_type(op).element, VECTOR_BYTES), width & -width);
}

bool access_covers_bytes(FactTable *table, const Op *op) {
    int last = access_rank(op) - 1, least = least_elements(access_type(op).element);
    if (least == 1 || op->code == OP_STORE || op->code == OP_COPY) return true;
    if (access_possible_elements(op) < least) return false;
    for (int d = 0; d < last; d++)
        if (op->at.axes.items[d] == access_contiguous_axis(op)) return false;
    return facts_of(table, access_index(op, last)).multiple >= least &&
           (!(op->at.exact >> last & 1) || facts_of(table, access_end(op, last)).multiple >= least);
}

int access_vector_elements(FactTable *table, const Op *op) {
    const Attributes *tensor = &access_tensor(op)->at;
    int least = access_covers_bytes(table, op) ? least_elements(access_type(op).element) : 1;
    if (access_contiguous_axis(op) < 0 || (!tensor->aligned && !tensor->loose)) return least;
    int64_t multiple = facts_of(table, access_index(op, access_rank(op) - 1)).multiple;
    return (int)max_of(min_of(access_possible_elements(op), multiple), least);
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
