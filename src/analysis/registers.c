#include "heddle/analysis.h"

int tile_registers(const Value *value) {
    return (int)ceil_div(
        (int64_t)layout_size(value->layout, LEVEL_REGISTER) * element_bytes(value->type.element), 4);
}

int register_budget(const Target *target, int warps) {
    int groups = (int)ceil_div(warps, WARPGROUP);
    int all = target->register_file / (WARPGROUP * target->warp_size);
    int start = all / (groups + 1) / REGISTER_STEP * REGISTER_STEP;
    int share = (start * (groups + 1) - PRODUCER_REGISTERS) / groups;
    return (int)min_of(share / REGISTER_STEP * REGISTER_STEP, target->thread_registers);
}

// ---- Tiles that are live at once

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
    Map numbers = number_ops(scratch(s), region);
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

// ---- A loop of products, before there are layouts

int operand_registers(const Scheduler *s, const Op *issue, int depth) {
    int bytes = 0;
    for (int i = 0; i < 2; i++) {
        Layout layout = layout_operand(product_unit(s->target, issue), result(issue, 0)->layout, i, depth);
        if (!is_tile(operand(issue, i)))
            bytes += layout_size(&layout, LEVEL_REGISTER) * element_bytes(operand(issue, i)->type.element);
    }
    return bytes / 4;
}

int step_registers(const Scheduler *s, const Op *loop) {
    int most = 0;
    EACH_OP_DEEP(op, loop->regions[0])
        if (op->code == OP_ISSUE && op->at.unit)
            most = (int)max_of(most, operand_registers(s, op, product_unit(s->target, op)->k));
    return most;
}

int registers_left(const Scheduler *s, const Op *loop) {
    const Target *target = s->target;
    int warps = warps_at(loop), threads = warps * target->warp_size;
    // A block of few warps leaves room for another.
    int left = target->register_file /
                   ((int)max_of(round_up(warps, WARPGROUP), 2LL * WARPGROUP) * target->warp_size) -
               SPARE_REGISTERS;
    EACH_OP_DEEP(op, loop->regions[0]) {
        if (op->code != OP_ISSUE) continue;
        if (!defined_by(operand(op, 2), OP_ISSUE)) left -= tile_registers(result(op, 0));
        if (is_tile(operand(op, 0))) left -= (int)(type_bytes(operand(op, 0)->type) / (4LL * threads));
    }
    // One that needs the registers of two blocks may as well use them.
    return left < SPARE_REGISTERS + step_registers(s, loop) && warps <= WARPGROUP
               ? left + target->thread_registers / 2
               : left;
}

int prefetch_registers(const Scheduler *s, const Op *copy) {
    Type type = access_type(copy);
    int lanes = access_vector_lanes(s->facts, copy);
    int64_t vectors = ceil_div(type_lanes(type), (int64_t)lanes * warps_at(copy) * s->target->warp_size);
    int address = access_tensor(copy)->at.loose ? 2 : 0; // Each has one of its own, of 64 bits.
    return (int)(vectors * (ceil_div((int64_t)lanes * element_bytes(type.element), 4) + address));
}
