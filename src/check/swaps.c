// Checks wave groups. Between two `stagger` ops, half of a role's warps are one barrier behind the others, so
// it takes two barriers in a row to order what all of them do. The two ops of a swap are such a pair, and the
// search takes them for one barrier. That is right if nothing between them needs ordering.
#include "schedule.h"

static bool check_region(Checker *checker, const Region *region, bool staggered) {
    const Op *stagger = NULL, *swap = NULL; // the ones that are still open
    EACH_OP(op, region) {
        if (op->code == OP_SWAP && !stagger && !staggered)
            return schedule_fault(checker, op, "these wave groups swap, but are not staggered");
        if (op->code == OP_SWAP && op->at.edge != (swap != NULL))
            return schedule_fault(checker, op, "swaps are unbalanced: here %s is open",
                                  swap ? "one" : "none");
        if (op->code == OP_SWAP) {
            swap = op->at.edge ? NULL : op;
            continue;
        }
        bool in_registers = op->code == OP_ISSUE;
        VEC_EACH(value, &op->operands) in_registers &= is_tile(*value);
        if (swap && !in_registers && op_effects(op) & (READS | WRITES | SHARED | SYNCS))
            return schedule_fault(checker, op,
                                  "within a swap, nothing orders this against the other group's accesses");
        if (op->code == OP_STAGGER && (staggered || op->at.edge != (stagger != NULL)))
            return schedule_fault(checker, op,
                                  "deadlock: the wave groups count different numbers of barriers");
        if (op->code == OP_STAGGER) stagger = op->at.edge ? NULL : op;
        for (int r = 0; r < op_table[op->code].regions; r++)
            if (!check_region(checker, op->regions[r], staggered || stagger)) return false;
    }
    if (swap) return schedule_fault(checker, swap, "swaps are unbalanced: this one never ends");
    return !stagger || schedule_fault(checker, stagger, "deadlock: the wave groups never come level again");
}

bool model_check_swaps(Model *model) {
    return check_region(model->checker, model->grid->regions[0], false);
}
