// Tensor memory can hold an accumulator that the registers cannot. Where one only passes through elementwise
// ops into one store, that becomes a loop over strips of its columns, and the slot is released after the
// loop:
//
//     wait; x = get; release; store f(x)    ->    wait; for s { store f(get strip s) }; release
//
// Needs: accumulators in tensor memory, in one sequential program.
#include "heddle/sched.h"
#include "heddle/windows.h"

enum { MOST_REGISTERS = 128, WIDEST_STRIP = 64, NARROWEST_STRIP = 16, MAX_TRACED_OPS = 256 };

typedef struct Epilogue {
    Scheduler *s;
    Map written;
    Op *get, *store;
    Value *accumulator; // the get's result, or that of the branch around it
    int width;          // of a strip
    int budget;
    Builder b;
    Map strips;
} Epilogue;

// ---- What can be cut

static bool find_store(Epilogue *e, const Value *value) {
    VEC_EACH(use, &value->uses) {
        Op *op = use->op;
        if (--e->budget < 0) return false;
        if (op->code == OP_STORE && (!e->store || e->store == op))
            e->store = op;
        else if (!op_is(op, ELEMENTWISE) || !find_store(e, result(op, 0)))
            return false;
    }
    return true;
}

static bool can_cut_operands(Epilogue *e, const Op *op, const Window *w) {
    Window from = operand_window(op, w);
    VEC_EACH(it, &op->operands) {
        const Op *source = (*it)->op;
        if (*it == e->accumulator || !is_tile(*it) || is_whole((*it)->type, &from)) continue;
        if (--e->budget < 0 || !source || !repeats_windows(source, &e->written)) return false;
        if (!can_cut_operands(e, source, &from)) return false;
    }
    return true;
}

// The slot is held for longer, so no other channel op may come in between.
static bool follows_directly(const Epilogue *e) {
    const Op *end = ancestor_in(e->accumulator->op->parent, e->store);
    if (enclosing(e->store, OP_FOR) != enclosing(e->get, OP_FOR)) return false;
    for (const Op *op = e->accumulator->op->next; op != end->next; op = op->next) {
        bool frees_it = op->code == OP_RELEASE && op == e->accumulator->op->next;
        if (op->code == OP_ASYNC || (!frees_it && (op_effects(op) & (SYNCS | SHARED)))) return false;
    }
    return true;
}

static int registers_for(const Scheduler *s, const Op *get, int columns) {
    const Value *view = operand(get, 0);
    Type type = view->type;
    type.shape[1] = columns;
    Layout layout = layout_in_tensor_memory(product_unit(s->target, view->op), type, warps_at(get));
    return layout_reach(&layout, 1) == columns ? layout_size(&layout, LEVEL_REGISTER) : 0;
}

// ---- Cutting

static Op *build_strip(Epilogue *e, const Op *op, const Window *w) {
    Window from = operand_window(op, w);
    Values operands = {0};
    VEC_EACH(it, &op->operands) {
        Value *x =
            !is_tile(*it) || is_whole((*it)->type, &from) ? *it : recall_window(&e->strips, *it, &from);
        if (!x)
            x = remember_window(e->s, &e->strips, *it, &from, result(build_strip(e, (*it)->op, &from), 0));
        VEC_PUSH(scratch(e->s), &operands, x);
    }
    return build_in_window(&e->b, op, w, operands.items);
}

static void narrow(const Epilogue *e, Value *value) {
    value->type.shape[1] = e->width;
}

// The branch around a get holds only that, its view, and zeros.
static Value *fetch_strip(Epilogue *e, Value *first_column) {
    Op *view = operand(e->get, 0)->op;
    Map map = {0};
    if (e->accumulator->op == e->get) clone_op(&e->b, view, &map);
    const Op *copy = clone_op(&e->b, e->accumulator->op, &map);
    narrow(e, result(copy, 0));
    for (int arm = 0; arm < op_table[copy->code].regions; arm++)
        narrow(e, operand(copy->regions[arm]->last, 0));
    narrow(e, mapped(&map, result(view, 0)));
    add_operand(e->b.kernel, mapped(&map, result(view, 0))->op, first_column);
    return result(copy, 0);
}

static void cut(Epilogue *e) {
    Op *release = e->accumulator->op->next;
    Builder after = builder_after(e->s->kernel, ancestor_in(release->parent, e->store));
    if (release->code == OP_RELEASE) {
        op_move_before(release, after.before);
    } else { // Threads also initialize this slot, and a strip maps its cells to other threads.
        int consumer = viewed_channel(operand(e->get, 0))->at.consumer;
        Builder before = builder_before(e->s->kernel, release);
        build_op(&before, OP_SYNC, 0, NULL)->at.consumer = consumer;
        build_op(&after, OP_SYNC, 0, NULL)->at.consumer = consumer;
    }
    Builder outside = builder_before(e->s->kernel, e->store);
    Value *zero = build_int(&outside, I32, 0);
    Op *loop = build_for(&outside, build_int(&outside, I32, e->accumulator->type.shape[1] / e->width));
    e->b = builder_at_end(&outside, loop->regions[0]);
    Value *first_column = build_span_op(&e->b, OP_STEP, zero, loop_trip(loop), e->width);
    Window strip = window_along(e->accumulator->type, 1, first_column, e->width);
    remember_window(e->s, &e->strips, e->accumulator, &strip, fetch_strip(e, first_column));
    build_strip(e, e->store, &strip);
    op_remove(e->store);
}

void cut_epilogues(Scheduler *s, Op *grid) {
    if (!s->target->tensor_columns) return;
    Ops gets = ops_with(s->kernel, grid->regions[0], OP_GET);
    Map written = tensors_written(scratch(s), grid);
    ir_find_uses(s->kernel, grid->regions[0]);
    VEC_EACH(it, &gets) {
        Epilogue e = {
            .s = s, .written = written, .get = *it, .accumulator = result(*it, 0), .budget = MAX_TRACED_OPS};
        if (!in_tensor_memory(operand(e.get, 0))) continue;
        int columns = e.accumulator->type.shape[1];
        if (registers_for(s, e.get, columns) <= MOST_REGISTERS) continue;
        if (region_of(operand(operand(e.get, 0)->op, 1)) != e.get->parent)
            e.accumulator = result(parent_op(e.get), 0);
        for (e.width = WIDEST_STRIP; columns % e.width && e.width > NARROWEST_STRIP;) e.width /= 2;
        if (columns == e.width || !registers_for(s, e.get, e.width) || !find_store(&e, e.accumulator) ||
            !e.store)
            continue;
        Window strip = window_along(e.accumulator->type, 1, NULL, e.width);
        if (can_cut_operands(&e, e.store, &strip) && follows_directly(&e)) cut(&e);
    }
}
