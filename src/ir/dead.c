// Dead code removal, by mark and sweep: whatever no effect needs is dead, cycles of carried values included.
#include "heddle/ir.h"

typedef struct Liveness {
    Arena *arena;
    bool *ops, *values; // by id
    Values pending;
} Liveness;

// Whether each of the op's results is a yielded value, and so can be removed on its own.
static bool forwards_yields(const Op *op) {
    return op->code == OP_IF || op->code == OP_FOR || op->code == OP_ASYNC;
}

static void need_value(Liveness *live, Value *value) {
    if (live->values[value->id]) return;
    live->values[value->id] = true;
    VEC_PUSH(live->arena, &live->pending, value);
}

static void need_operands(Liveness *live, const Op *op) {
    VEC_EACH(value, &op->operands) need_value(live, *value);
}

static void need_op(Liveness *live, const Op *op) {
    for (; op && !live->ops[op->id]; op = parent_op(op)) {
        live->ops[op->id] = true;
        if (op->code == OP_FOR) need_value(live, *loop_again(op));
        if (!forwards_yields(op)) {
            need_operands(live, op);
            if (op->regions[0]) need_operands(live, op->regions[0]->last);
        } else if (op->operands.count) {
            need_value(live, operand(op, 0));
        }
    }
}

static void need_definition(Liveness *live, const Value *value) {
    const Op *op = value->op ? value->op : value->region->owner;
    need_op(live, op);
    if (op->code == OP_FOR) {
        int i = value->op ? value->index : value->index - 1;
        if (i < 0) return;
        need_value(live, loop_argument(op, i));
        need_value(live, *loop_initial(op, i));
        need_value(live, *loop_next(op, i));
    } else if (forwards_yields(op)) {
        for (int r = 0; r < op_table[op->code].regions; r++)
            need_value(live, operand(op->regions[r]->last, value->index));
    }
}

// Drops from `list` the entry of each dead result of `op`. The first result's entry is at `first`.
static void drop_dead_entries(const Liveness *live, const Op *op, Values *list, int first) {
    int kept = first;
    for (int i = 0; i < op->results.count; i++) {
        const Value *witness = op->code == OP_FOR ? loop_argument(op, i) : result(op, i);
        if (live->values[witness->id]) list->items[kept++] = list->items[first + i];
    }
    list->count = kept;
}

static void keep_live_values(const Liveness *live, Values *defined, int first) {
    int kept = first;
    for (int i = first; i < defined->count; i++) {
        Value *value = defined->items[i];
        if (!live->values[value->id]) continue;
        value->index = kept;
        defined->items[kept++] = value;
    }
    defined->count = kept;
}

static void drop_dead_results(Liveness *live, Op *op) {
    bool is_loop = op->code == OP_FOR;
    for (int r = 0; r < op_table[op->code].regions; r++)
        drop_dead_entries(live, op, &op->regions[r]->last->operands, is_loop);
    if (is_loop) {
        drop_dead_entries(live, op, &op->operands, 1);
        for (int i = 0; i < op->results.count; i++)
            live->values[result(op, i)->id] = live->values[loop_argument(op, i)->id];
        keep_live_values(live, &op->regions[0]->arguments, 1);
    }
    keep_live_values(live, &op->results, 0);
}

static void sweep(Liveness *live, Region *region) {
    EACH_OP(op, region) {
        if (op->code == OP_YIELD) continue;
        if (!live->ops[op->id]) {
            op_remove(op);
            continue;
        }
        if (forwards_yields(op)) drop_dead_results(live, op);
        for (int r = 0; r < op_table[op->code].regions; r++) sweep(live, op->regions[r]);
    }
}

void remove_dead_code(Kernel *kernel) {
    Arena arena = {0};
    Liveness live = {.arena = &arena,
                     .ops = NEW_ARRAY(&arena, bool, kernel->op_count),
                     .values = NEW_ARRAY(&arena, bool, kernel->value_count)};
    ir_resolve(kernel->body);
    EACH_OP_DEEP(op, kernel->body)
        if (op->code != OP_YIELD && op_is(op, WRITES | SHARED | SYNCS | KEPT) && !op_is(op, REMOVABLE))
            need_op(&live, op);
    while (live.pending.count) need_definition(&live, live.pending.items[--live.pending.count]);
    sweep(&live, kernel->body);
    arena_free(&arena);
}
