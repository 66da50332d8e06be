#include "common.h"

bool set_add(Scheduler *s, Map *set, const void *member) {
    if (set_has(set, member)) return false;
    map_put_pointer(scratch(s), set, member, (void *)member);
    return true;
}

bool step_down(Scheduler *s, const Op *grid, const char *why) {
    Limits *limits = s->limits;
    if (grid->at.schedule == SCHEDULE_STATIC && limits->frugal) return false;
    if (grid->at.schedule == SCHEDULE_STATIC) {
        limits->frugal = true;
    } else {
        limits->schedule = (Schedule)(grid->at.schedule - 1);
        limits->stages = 0;
        limits->why = why;
    }
    return s->restart = true;
}

// ---- Asking

bool is_sequential_loop(const Op *op) {
    return op->code == OP_FOR && !op->at.parallel;
}

Op *loop_around(const Op *op) {
    Op *loop = enclosing(op, OP_FOR);
    return loop && is_sequential_loop(loop) && enclosing(loop, OP_GRID) ? loop : NULL;
}

Op *inner_range(const Region *region) {
    EACH_OP(op, region)
        if (op->code == OP_FOR && op->at.parallel) return op;
    return NULL;
}

bool contains(const Op *outer, Opcode code) {
    for (int r = 0; r < op_table[outer->code].regions; r++)
        EACH_OP_DEEP(op, outer->regions[r])
            if (op->code == code) return true;
    return false;
}

bool is_effect(const Op *op) {
    return op->code != OP_YIELD && op_is(op, WRITES | SHARED | SYNCS | KEPT);
}

bool is_access(const Op *op) {
    return op_is(op, READS | WRITES);
}

bool only_narrows_to_tf32(const Value *value) {
    return defined_by(value, OP_CAST) && value->type.element == TF32 &&
           operand(value->op, 0)->type.element == F32;
}

const char *tensor_name(const Scheduler *s, const Op *access) {
    return s->kernel->params.items[access_tensor(access)->at.param].name;
}

Map tensors_written(Scheduler *s, const Op *scope) {
    Map written = {0};
    EACH_OP_DEEP(op, scope->regions[0])
        if (op_is(op, WRITES)) set_add(s, &written, operand(op, 0));
    return written;
}

Op *launch_of(const Kernel *kernel) {
    Op *launch = kernel->body->last->previous;
    if (!launch || launch->code != OP_LAUNCH) internal_error("this pass needs a kernel with a 'launch'");
    return launch;
}

int warps_at(const Op *op) {
    const Op *role = enclosing(op, OP_ROLE);
    if (role) return role->at.warps;
    return enclosing(op, OP_ASYNC) ? TASK_WARPS : (int)max_of(enclosing(op, OP_GRID)->at.warps, 1);
}

Map number_ops(Scheduler *s, const Region *region) {
    Map numbers = {0};
    int count = 0;
    EACH_OP_DEEP(op, region) {
        map_put_pointer(scratch(s), &numbers, op, arena_copy(scratch(s), &count, sizeof count));
        count++;
    }
    return numbers;
}

int number_of_op(const Map *numbers, const Op *op) {
    return *(const int *)map_get_pointer(numbers, op);
}

int tile_registers(const Value *value) {
    return (int)ceil_div(
        (int64_t)layout_size(value->layout, LEVEL_REGISTER) * element_bytes(value->type.element), 4);
}

int register_budget(const Target *target, int warps) {
    int groups = (int)ceil_div(warps, GROUP_WARPS),
        all = target->register_file / (GROUP_WARPS * target->warp_size);
    int share = (all / (groups + 1) / 8 * 8 * (groups + 1) - PRODUCER_REGISTERS) / groups;
    return (int)min_of(share / 8 * 8, target->thread_registers);
}

Op *channel_of(const Op *op) {
    const Op *handle = operand(op, 0)->op;
    return op->code == OP_VIEW ? operand(handle, 0)->op : (Op *)handle;
}

Value *view_of(const Op *op) {
    if (op->code == OP_COPY) return access_extra(op, 0);
    return op->code == OP_PUT || op->code == OP_GET ? operand(op, 0) : NULL;
}

// ---- Dependence

typedef struct Spread {
    Scheduler *s;
    SourceTest *is_source;
    const void *data;
    Map set;
} Spread;

static bool any_in(const Map *set, const Values *values) {
    VEC_EACH(value, values)
        if (set_has(set, *value)) return true;
    return false;
}

static void reach(Spread *spread, const Value *value, bool depends) {
    if (depends || spread->is_source(value, spread->data)) set_add(spread->s, &spread->set, value);
}

static void spread_through(Spread *spread, const Op *op) {
    const Map *set = &spread->set;
    if (op->code == OP_FOR) {
        bool ends = set_has(set, operand(op, 0)) || set_has(set, *loop_again(op));
        reach(spread, loop_trip(op), false);
        for (int i = 0; i < op->results.count; i++) {
            reach(spread, loop_argument(op, i),
                  set_has(set, *loop_initial(op, i)) || set_has(set, *loop_next(op, i)));
            reach(spread, result(op, i), ends || set_has(set, loop_argument(op, i)));
        }
        return;
    }
    bool all = any_in(set, &op->operands);
    for (int i = 0; i < op->results.count; i++) {
        bool yielded = false;
        for (int r = 0; r < op_table[op->code].regions; r++)
            yielded |= set_has(set, operand(op->regions[r]->last, i));
        reach(spread, result(op, i), all || yielded);
    }
}

Map dependent_values(Scheduler *s, const Op *scope, SourceTest *is_source, const void *data) {
    Spread spread = {s, is_source, data, {0}};
    for (size_t before = SIZE_MAX; before != spread.set.count;) {
        before = spread.set.count;
        spread_through(&spread, scope);
        // An op with regions is seen again at each of their yields.
        EACH_OP_DEEP(op, scope->regions[0])
            spread_through(&spread, op->code == OP_YIELD ? parent_op(op) : op);
    }
    return spread.set;
}

bool is_anchored(const Op *op, const Map *written) {
    if (op->code == OP_LOAD) return set_has(written, operand(op, 0));
    if (op->code == OP_RESHAPE) return !is_tile(result(op, 0));
    if (op_is(op, ELEMENTWISE))
        return element_is_float(result(op, 0)->type.element) && op->code != OP_CAST &&
               op->code != OP_BITCAST && op->code != OP_SELECT;
    return op_is(op, WRITES | SHARED | SYNCS) || op->code == OP_REDUCE || op->code == OP_SCAN ||
           op->code == OP_DOT || op->code == OP_ASYNC;
}

// ---- Building

Op *build_if(Builder *b, Value *condition) {
    return build_op(b, OP_IF, VALUES(condition));
}

Value *branch_yield(Kernel *kernel, Op *branch, Value *if_true, Value *if_false) {
    add_operand(kernel, branch->regions[0]->last, if_true);
    add_operand(kernel, branch->regions[1]->last, if_false);
    Value *value = add_result(kernel, branch, if_true->type);
    value->layout = if_true->layout;
    return value;
}

void guard_op(Kernel *kernel, Op *op, Value *condition) {
    Builder b = builder_before(kernel, op);
    op_move_before(op, build_if(&b, condition)->regions[0]->last);
}

void splice_before(Region *region, Op *before) {
    while (region->first != region->last) op_move_before(region->first, before);
}

void inline_region(Op *op) {
    splice_before(op->regions[0], op);
    for (int i = 0; i < op->results.count; i++) ir_replace(result(op, i), operand(op->regions[0]->last, i));
    op_remove(op);
}

Value *add_workspace_tensor(Builder *b, const char *name, ParamKind kind, Element element, int rank,
                            Value *const *dimensions) {
    Kernel *kernel = b->kernel;
    Arena *arena = &kernel->cx->arena;
    Value *tensor = build_value(b, OP_TENSOR, (Type){.kind = TYPE_TENSOR, .element = element, .rank = rank},
                                rank, dimensions);
    tensor->op->at.param = kernel->params.count;
    name = arena_printf(arena, "%s_%d", name, kernel->params.count);
    VEC_PUSH(arena, &kernel->params, (Param){name, kernel->loc, kind, element, rank, .access = ACCESS_INOUT});
    return tensor;
}

Value *add_control_word(Scheduler *s, const char *name) {
    Builder b = builder_before(s->kernel, s->kernel->body->first);
    return add_workspace_tensor(&b, name, PARAM_CONTROL, U32, VALUES(build_int(&b, I32, 1)));
}

Value *build_with_int(Builder *b, Opcode code, Value *x, int64_t number) {
    return build_binary(b, code, x, build_int(b, x->type.element, number));
}

Value *build_trip(Builder *b, Value *x, Value *count) {
    return build_binary(b, OP_TRIP, build_cast(b, x, count->type.element), count);
}

Value *build_handle(Builder *b, Opcode code, int slots) {
    Value *handle = build_value(b, code, (Type){.kind = TYPE_HANDLE}, 0, NULL);
    handle->op->at.slots = slots;
    return handle;
}

Value *declare_channel(Kernel *kernel, const Op *grid, int slots) {
    Op *place = grid->regions[0]->first;
    while (op_is(place, DECLARES)) place = place->next;
    Builder b = builder_before(kernel, place);
    return build_handle(&b, OP_CHANNEL, slots);
}

Value *build_slot(Builder *b, Opcode code, Value *handle) {
    return build_value(b, code, scalar_type(I32), VALUES(handle));
}

Value *build_view(Builder *b, Value *buffer, Value *slot, Type tile) {
    return build_value(b, OP_VIEW, with_kind(tile, TYPE_VIEW), VALUES(buffer, slot));
}
