// An estimate of the registers that a region's tiles need at once.
#include "common.h"

// A broadcast has none of its own, and indices are constants.
static int64_t words_of(const Value *value) {
    if (!is_tile(value) || defined_by(value, OP_BROADCAST) || defined_by(value, OP_IOTA)) return 0;
    return value->layout ? tile_registers(value) : ceil_div(type_bytes(value->type), 4);
}

// A use in a loop keeps a tile from outside until the loop ends.
static int last_needed(const Value *value, const Map *numbers) {
    int last = 0;
    VEC_EACH(use, &value->uses) {
        const Op *user = ancestor_in(region_of(value), use->op);
        last = (int)max_of(last, number_of_op(numbers, user == use->op ? user : user->next));
    }
    return last;
}

int64_t peak_words(Scheduler *s, Region *region) {
    Map numbers = number_ops(s, region);
    int64_t *changes = NEW_ARRAY(scratch(s), int64_t, numbers.count + 1), live = 0, peak = 0;
    ir_find_uses(s->kernel, region);
    EACH_OP_DEEP(op, region) {
        for (int i = 0; i < op->results.count * (op->code == OP_FOR ? 2 : 1); i++) {
            bool is_result = i < op->results.count;
            const Value *value = is_result ? result(op, i) : loop_argument(op, i - op->results.count);
            int first = number_of_op(&numbers, is_result ? op->next : op),
                last = last_needed(value, &numbers);
            if (last < first) continue;
            changes[first] += words_of(value);
            changes[last + 1] -= words_of(value);
        }
    }
    for (size_t i = 0; i < numbers.count; i++) peak = max_of(peak, live += changes[i]);
    return peak;
}
