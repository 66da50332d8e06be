// Finds where an `out` tensor is read, or updated, although nothing can have stored to it.
//
// Positions are not compared: any store counts that may come first, on some path or on an earlier trip of a
// loop. One in another iteration of the same grid does not, since that would be a race. Nor does an *update*,
// such as `Y[i] += x`, which only passes on what the element held.
#include "elaborator.h"

enum { MAX_UPDATE_OPS = 64 };

typedef struct Search {
    int param;
    const Op *fault;
} Search;

static bool accesses(const Op *op, int param) {
    return op_is(op, READS | WRITES) && access_tensor(op)->at.param == param;
}

static bool same_elements(const Op *a, const Op *b) {
    for (int i = 0; i < 1 + 2 * access_rank(a); i++)
        if (operand(a, i) != operand(b, i)) return false;
    for (int d = 0; d < access_rank(a); d++)
        if (a->at.axes.items[d] != b->at.axes.items[d]) return false;
    return true;
}

// Returns whether `value` is a sum, minimum or maximum that includes the elements that `store` overwrites.
// The search stops at a product or a choice, since either may discard them on a loop's first trip.
static bool takes_in_old(const Op *store, const Value *value, int *budget) {
    const Op *op = value->op;
    if (!op || --*budget < 0) return false;
    switch (op->code) {
    case OP_LOAD: return same_elements(op, store);
    case OP_DOT: return takes_in_old(store, operand(op, 2), budget);
    case OP_ADD:
    case OP_SUB:
    case OP_XOR:
    case OP_MIN:
    case OP_MAX:
    case OP_CAST:
        VEC_EACH(x, &op->operands)
            if (takes_in_old(store, *x, budget)) return true;
        return false;
    default: return false;
    }
}

static bool initializes(const Op *op) {
    if (op->code == OP_ATOMIC) return op->at.atomic == ATOMIC_EXCHANGE;
    return op->code == OP_STORE && !takes_in_old(op, access_extra(op, 0), &(int){MAX_UPDATE_OPS});
}

static bool reads(const Op *op) {
    return op_is(op, READS) && (!initializes(op) || result(op, 0)->uses.count);
}

static bool holds_store(const Region *region, int param) {
    EACH_OP_DEEP(op, region)
        if (accesses(op, param) && initializes(op)) return true;
    return false;
}

// Walks a region that starts with nothing stored. Returns whether something may be stored by its end.
static bool search_region(Search *search, const Region *region, bool in_loop) {
    EACH_OP(op, region) {
        bool repeats = op->code == OP_FOR && !op->at.parallel, stores = false;
        if (repeats && !in_loop && holds_store(op->regions[0], search->param)) return true;
        for (int r = 0; r < op_table[op->code].regions; r++)
            stores |= search_region(search, op->regions[r], in_loop || repeats);
        if (accesses(op, search->param)) {
            if (reads(op) && !search->fault) search->fault = op;
            stores = initializes(op);
        }
        if (stores) return true;
    }
    return false;
}

// The search runs on a simplified copy, which has no dead loads (as in `Y[i].shape`), and in which equal
// subscripts are one value.
void check_unwritten_reads(Elaborator *e) {
    Kernel *kernel = kernel_clone(e->cx, e->kernel);
    simplify(kernel);
    ir_find_uses(kernel, kernel->body);
    for (int i = 0; i < kernel->params.count; i++) {
        const Param *param = &kernel->params.items[i];
        Search search = {.param = i};
        if (param->access == ACCESS_OUT) search_region(&search, kernel->body, false);
        if (!search.fault) continue;
        locate(e, search.fault->loc);
        complain(e, "this %s the 'out' tensor '%s', but nothing can have stored to it",
                 search.fault->code == OP_ATOMIC ? "updates" : "reads", param->name);
        advise(e, param->loc,
               "store to it first, or declare it 'inout' to start from what the caller passes");
    }
}
