// The arguments of an entry, on which the backends and the launch plan must agree.
#include "heddle/ir.h"

static Element passed_as(Element element) {
    if (element_is_float(element)) return element == F64 ? F64 : F32;
    return element_bits(element) < 32 ? I32 : element;
}

Arguments entry_arguments(const Kernel *entry) {
    Arena *arena = &entry->cx->arena;
    Arguments all = {0};
    for (int i = 0; i < entry->params.count; i++) {
        const Param *param = &entry->params.items[i];
        if (param->fixed) continue;
        if (!param_is_tensor(param)) {
            VEC_PUSH(arena, &all, (Argument){ARGUMENT_SCALAR, i, .element = passed_as(param->element)});
            continue;
        }
        VEC_PUSH(arena, &all, (Argument){ARGUMENT_POINTER, i, .element = param->element});
        for (int dimension = 0; param->strided && dimension < param->rank - 1; dimension++)
            VEC_PUSH(arena, &all, (Argument){ARGUMENT_STRIDE, i, dimension, .element = I64});
    }
    EACH_OP(op, entry->body)
        if (op->code == OP_TENSOR_MAP)
            VEC_PUSH(arena, &all,
                     (Argument){ARGUMENT_MAP, access_tensor(op)->at.param,
                                .element = operand(op, 0)->type.element, .map = op});
    return all;
}
