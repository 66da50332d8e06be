// A producer that starts in the grid before its own: see `head_start` in ops.def.
//
// Its role is lowered twice, and takes the same path both times. The first copy counts the slots that it
// takes, and leaves at the first that it may not. The second fills nothing until it has passed as many. The
// host initializes the mbarriers along with its own, so that its first barrier shows them to the whole
// cluster.
#include "nvptx.h"

#include "heddle/structure.h"

// A ring of the host, and where its producer's cursor stopped.
typedef struct GivenUp {
    const Op *channel;
    LLVMValueRef empty, slot, phase;
} GivenUp;

typedef struct HeadStart {
    const Op *op;
    VEC(GivenUp) rings;
    Escape escape;
} HeadStart;

static LLVMValueRef read_variable(Lowering *l, LLVMValueRef variable) {
    return LLVMBuildLoad2(l->e->builder, l->e->i32, variable, "");
}

static LLVMValueRef variable_of(Lowering *l, LLVMValueRef word) {
    LLVMValueRef variable = new_variable(l, l->e->i32);
    LLVMBuildStore(l->e->builder, word, variable);
    return variable;
}

void begin_head_starts(Lowering *l) {
    HeadStarts *state = l->state = NEW(l->arena, HeadStarts);
    state->mbarriers = l->shared;
    if (!l->launch->at.width) return;
    state->area = variable_of(l, i32_of(l->e, 0));
    state->handed_on = variable_of(l, i32_of(l->e, 0));
}

static bool is_guest(const Op *grid) {
    EACH_OP_DEEP(op, grid->regions[0])
        if (op->code == OP_CURSOR && op->at.eager) return true;
    return false;
}

LLVMValueRef take_head_start(Lowering *l, const Op *grid) {
    HeadStarts *state = l->state;
    if (!state->area || !contains(grid, OP_MBARRIERS)) return i1_of(l->e, false);
    LLVMValueRef area = read_variable(l, state->area);
    LLVMValueRef taken = l->backend->uniform(l, read_variable(l, state->handed_on));
    state->mbarriers = offset_pointer(l, l->shared, area);
    state->behind = variable_of(l, taken);
    LLVMBuildStore(l->e->builder, with_int(l->e, LLVMXor, area, l->launch->at.width), state->area);
    LLVMBuildStore(l->e->builder, i32_of(l->e, 0), state->handed_on);
    return is_guest(grid) ? compare_int(l->e, LLVMIntNE, taken, 0) : i1_of(l->e, false);
}

// ---- The way to the guest

static void bind(Lowering *l, Value *const *values, Value *const *to, int count) {
    LLVMValueRef **registers = NEW_ARRAY(l->arena, LLVMValueRef *, count + 1);
    for (int i = 0; i < count; i++) registers[i] = registers_of(l, to[i]);
    for (int i = 0; i < count; i++) l->values[values[i]->id] = registers[i];
}

// Goes where the program would at the start of a loop, or at the end of a trip. Returns the next op.
static const Op *take_turn_at_loop(Lowering *l, const Op *op, bool enters, const Escape *elsewhere) {
    const Op *loop = op->code == OP_FOR ? op : parent_op(op);
    LLVMValueRef trips = scalar_of(l, operand(loop, 0)), trip = int_of(LLVMTypeOf(trips), 0);
    if (op != loop) trip = index_with(l, LLVMAdd, scalar_of(l, loop_trip(loop)), 1);
    LLVMValueRef runs = index_compare(l, LLVMIntNE, trip, trips);
    if (op != loop) runs = both(l, runs, scalar_of(l, operand(op, 0)));
    escape_if(l, elsewhere, index_with(l, LLVMXor, runs, enters));
    bind(l, enters ? loop->regions[0]->arguments.items + 1 : loop->results.items, op->operands.items + 1,
         loop->results.count);
    *define(l, loop_trip(loop)) = trip;
    return enters ? loop->regions[0]->first : loop->next;
}

// Works out the scalars on the path, and leaves if the program will take another. Returns the guest.
static const Op *go_to_guest(Lowering *l, const Op *head_start, const Escape *elsewhere) {
    const Op *op = enclosing(head_start, OP_GRID)->next;
    uint64_t turns = head_start->at.bits;
    while (op->code != OP_GRID || !contains(op, OP_MBARRIERS)) {
        bool ends = op->code == OP_YIELD;
        const Op *control = ends ? parent_op(op) : contains(op, OP_GRID) ? op : NULL;
        if (!control) {
            if (op->code != OP_GRID && !op_is(op, SYNCS)) lower_op(l, op);
            op = op->next;
        } else if (control->code == OP_FOR) {
            op = take_turn_at_loop(l, op, turns & 1, elsewhere);
            turns >>= 1;
        } else if (ends) {
            bind(l, control->results.items, op->operands.items, op->operands.count);
            op = control->next;
        } else {
            escape_if(l, elsewhere,
                      index_with(l, LLVMXor, scalar_of(l, operand(op, 0)), (int64_t)(turns & 1)));
            op = op->regions[!(turns & 1)]->first;
            turns >>= 1;
        }
    }
    return op;
}

// Calls `visit` if the program will come to the guest, with the values and the mbarriers that it has there.
static void visit_guest(Lowering *l, HeadStart *start, void (*visit)(Lowering *l, const Op *guest)) {
    HeadStarts *state = l->state;
    HeadStarts own = *state;
    LLVMValueRef **values = l->values;
    Tensor *tensors = l->tensors;
    l->values = arena_copy(l->arena, (const void *)values, (size_t)l->kernel->value_count * sizeof *values);
    l->tensors = arena_copy(l->arena, tensors, (size_t)l->kernel->value_count * sizeof *tensors);
    start->escape = escape_begin(l);
    const Op *guest = go_to_guest(l, start->op, &start->escape);
    locate(l, guest->loc);
    state->mbarriers = offset_pointer(l, l->shared, read_variable(l, state->area));
    state->running = start;
    visit(l, guest);
    escape_end(l, &start->escape);
    *state = own;
    l->values = values;
    l->tensors = tensors;
}

void prepare_head_starts(Lowering *l, const Op *grid) {
    Ops all = ops_with(l->kernel, grid->regions[0], OP_HEAD_START);
    VEC_EACH(op, &all) visit_guest(l, &(HeadStart){.op = *op}, set_up_grid);
}

// ---- The producer, early

static void run_producer(Lowering *l, const Op *guest) {
    HeadStarts *state = l->state;
    LLVMBuildStore(l->e->builder, i32_of(l->e, 1), state->handed_on);
    l->role = first_role(guest);
    l->warps = 1;
    l->warp = i32_of(l->e, 0);
    lower_body(l, l->role->regions[0]);
}

static void lower_head_start(Lowering *l, const Op *op) {
    HeadStart start = {.op = op};
    for (int i = 0; i < op->operands.count; i += 3) {
        GivenUp ring = {operand(op, i)->op, mbarrier_address(l, operand(op, i + 1), i32_of(l->e, 0)),
                        cursor_slot(l, operand(op, i + 2)), cursor_phase(l, operand(op, i + 2))};
        VEC_PUSH(l->arena, &start.rings, ring);
    }
    const Op *role = l->role;
    LLVMValueRef warp = l->warp;
    Branch first = branch_begin(l, index_test(l, LLVMIntEQ, warp, 0));
    visit_guest(l, &start, run_producer);
    branch_end(l, &first, 0, NULL);
    l->role = role;
    l->warps = role->at.warps;
    l->warp = warp;
}

// Waits for each slot of the ring that meets those bytes, as the host would before filling it again.
static void await_bytes(Lowering *l, const GivenUp *ring, LLVMValueRef start, int bytes) {
    const Attributes *at = &ring->channel->at;
    LLVMValueRef from = index_with(l, LLVMSub, start, at->offset), bounds[2];
    for (int i = 0; i < 2; i++) {
        LLVMValueRef edge =
            index_clamp(l, index_with(l, LLVMAdd, from, i ? bytes : 0), 0, (int64_t)at->slots * at->bytes);
        bounds[i] = index_with(l, LLVMUDiv, index_with(l, LLVMAdd, edge, i ? at->bytes - 1 : 0), at->bytes);
    }
    LLVMValueRef count = index_op(l, LLVMSub, bounds[1], bounds[0]);
    Branch any = branch_begin(l, index_test(l, LLVMIntNE, count, 0));
    Loop loop = loop_begin(l, l->e->i32, 0, NULL);
    LLVMValueRef slot = index_op(l, LLVMAdd, bounds[0], loop.trip);
    LLVMValueRef is_due = index_cast(l, LLVMZExt, index_compare(l, LLVMIntUGE, slot, ring->slot), l->e->i32);
    await_parity(l, offset_pointer(l, ring->empty, index_with(l, LLVMMul, slot, MBARRIER_BYTES)),
                 index_op(l, LLVMXor, ring->phase, is_due));
    loop_end(l, &loop, count, i1_of(l->e, true), 0, NULL);
    branch_end(l, &any, 0, NULL);
}

static void take_slot_early(Lowering *l, const HeadStarts *state, const Value *cursor) {
    const HeadStart *start = state->running;
    const Attributes *at = &channel_filled(cursor)->at;
    LLVMValueRef offset =
        index_with(l, LLVMAdd, index_with(l, LLVMMul, cursor_slot(l, cursor), at->bytes), at->offset);
    escape_if(l, &start->escape,
              index_op(l, LLVMOr, index_test(l, LLVMIntNE, cursor_phase(l, cursor), 0),
                       index_test(l, LLVMIntSGT, offset, start->op->at.bytes - at->bytes)));
    VEC_EACH(ring, &start->rings) await_bytes(l, ring, offset, at->bytes);
    LLVMBuildStore(l->e->builder, with_int(l->e, LLVMAdd, read_variable(l, state->handed_on), 1),
                   state->handed_on);
}

// ---- The producer, in its own grid

static void lower_unless_done(Lowering *l, HeadStarts *state, const Op *op) {
    LLVMValueRef behind = read_variable(l, state->behind);
    if (op->code == OP_MBARRIER_WAIT) {
        behind = index_op(l, LLVMSub, behind,
                          index_cast(l, LLVMZExt, index_test(l, LLVMIntNE, behind, 0), l->e->i32));
        LLVMBuildStore(l->e->builder, behind, state->behind);
    }
    Branch due = branch_begin(l, index_test(l, LLVMIntEQ, behind, 0));
    state->is_filling = true;
    lower_op(l, op);
    state->is_filling = false;
    branch_end(l, &due, 0, NULL);
}

bool lower_head_start_op(Lowering *l, const Op *op) {
    HeadStarts *state = l->state;
    if (!state->area || state->is_filling) return false;
    if (op->code == OP_HEAD_START && !state->running) lower_head_start(l, op);
    if (op->code == OP_HEAD_START) return true;
    const Value *cursor = cursor_of(op);
    bool is_eager = cursor && cursor->op->at.eager;
    if (!state->running) {
        if (is_eager) lower_unless_done(l, state, op);
        return is_eager;
    }
    if (is_eager && op->code == OP_MBARRIER_WAIT) take_slot_early(l, state, cursor);
    if (cursor) return !is_eager || op->code == OP_MBARRIER_WAIT;
    return op->code == OP_COPY_GROUP || op->code == OP_COPY_WAIT;
}
