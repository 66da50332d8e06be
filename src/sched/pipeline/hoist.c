// Starts a streaming role's loads together, so that a thread has several in flight before it waits for the
// first. An assembler does not move a load across the branches and barriers that may stand between them.
// Needs: layouts, and no barriers yet for global memory.
#include "heddle/sched.h"

enum { MAX_REGISTERS = 32, MAX_SCALAR_DEPTH = 8 };

// Loads that stand next to each other.
typedef struct Batch {
    Scheduler *s;
    Op *last;
    int registers;
    Map later;   // the ops after `last`
    Map written; // the tensors that those ops write
} Batch;

static void append(Batch *batch, Op *op) {
    if (batch->last->next != op) op_move_before(op, batch->last->next);
    batch->last = op;
}

// Moves the scalar ops that compute a value up into the batch. Returns false if other ops are needed too.
static bool bring_forward(Batch *batch, const Value *value, int depth) {
    Op *op = value->op;
    if (!op || !set_has(&batch->later, op)) return true;
    if (is_tile(value) || !depth || !(op_is(op, ELEMENTWISE) || op->code == OP_CONST || op->code == OP_TRIP))
        return false;
    VEC_EACH(x, &op->operands)
        if (!bring_forward(batch, *x, depth - 1)) return false;
    append(batch, op);
    map_put_pointer(scratch(batch->s), &batch->later, op, NULL);
    return true;
}

static bool join(Batch *batch, Op *load) {
    int registers = batch->registers + tile_registers(batch->s->target, result(load, 0));
    if (!batch->last || registers > MAX_REGISTERS || set_has(&batch->written, access_owner(load)))
        return false;
    VEC_EACH(value, &load->operands)
        if (!bring_forward(batch, *value, MAX_SCALAR_DEPTH)) return false;
    append(batch, load);
    batch->registers = registers;
    return true;
}

static void hoist_in(Scheduler *s, const Region *region) {
    Batch batch = {.s = s};
    EACH_OP(op, region) {
        if (op->code == OP_LOAD && is_tile(result(op, 0))) {
            if (!join(&batch, op))
                batch = (Batch){.s = s, .last = op, .registers = tile_registers(s->target, result(op, 0))};
        } else if (op->code == OP_FOR || op->code == OP_IF || op_is(op, SYNCS)) {
            for (int r = 0; r < op_table[op->code].regions; r++) hoist_in(s, op->regions[r]);
            batch = (Batch){.s = s};
        } else {
            set_add(s, &batch.later, op);
            if (op_is(op, WRITES)) set_add(s, &batch.written, access_owner(op));
        }
    }
}

void hoist_loads(Scheduler *s, Op *grid) {
    if (contains(grid, OP_ISSUE) || contains(grid, OP_MULTIPLY)) return;
    EACH_OP(role, grid->regions[0])
        if (role->code == OP_ROLE) hoist_in(s, role->regions[0]);
}
