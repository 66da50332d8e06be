// Decides what the fast entry asks of its arguments. A tensor that is only read or written in small pieces,
// as indices, scales and masks are, must never keep a launch from taking that entry.
#include "heddle/sched.h"

enum { LEAST_TILE_BYTES = 1024 };

// Whether the value is an operand of a product, or with `as_scales`, its scales.
static bool feeds_product(const Value *value, bool as_scales) {
    VEC_EACH(use, &value->uses) {
        if (use->op->code == OP_DOT && (as_scales ? use->operand >= FIRST_SCALES : use->operand < 2))
            return true;
        bool passes = use->op->code == OP_TRANSPOSE || (as_scales && use->op->code == OP_MASK) ||
                      (use->op->code == OP_CAST && only_narrows_to_tf32(result(use->op, 0)));
        if (passes && feeds_product(result(use->op, 0), as_scales)) return true;
    }
    return false;
}

static bool gains_from_alignment(const Kernel *kernel, FactTable *facts, const Op *op) {
    if ((op->code != OP_LOAD && op->code != OP_STORE) || access_contiguous_axis(op) < 0) return false;
    const Op *tensor = access_tensor(op);
    Type type = access_type(op);
    int last = access_rank(op) - 1, elements = elements_in(type.element, VECTOR_BYTES);
    int64_t row = 0;
    if (last && !kernel->params.items[tensor->at.param].strided &&
        constant_int(operand(tensor, last), &row) && row % elements)
        return false; // No launch could meet the condition.
    if (access_width(op, last) % elements || (op->code == OP_LOAD && feeds_product(result(op, 0), true)))
        return false;
    // The producer tests an operand's start at run time.
    if (op->code == OP_LOAD && !access_gathers(op) && feeds_product(result(op, 0), false)) return true;
    return type_bytes(type) >= LEAST_TILE_BYTES &&
           facts_of(facts, access_index(op, last)).multiple >= elements;
}

bool assume_alignment(Kernel *kernel, const Target *target) {
    FactTable *facts = facts_new(kernel);
    bool any = false;
    ir_find_uses(kernel, kernel->body);
    EACH_OP_DEEP(op, kernel->body)
        if (gains_from_alignment(kernel, facts, op) && takes_vectors(target, op))
            any = access_tensor(op)->at.aligned = true;
    return any;
}

void loosen_tensors(Kernel *general, const Kernel *fast) {
    Op *twin = general->body->first;
    EACH_OP(op, fast->body) {
        twin->at.loose = op->code == OP_TENSOR && op->at.aligned;
        twin = twin->next;
    }
}
