// An entry's parameters, and the walk over its ops.
#include "lower.h"

int register_count(const Value *value) {
    if (!is_tile(value)) return 1;
    if (!value->layout) internal_error("a tile reached the backend with no layout");
    return layout_size(value->layout, LEVEL_REGISTER);
}

const Layout *layout_of(Lowering *l, const Value *value) {
    if (is_tile(value)) return value->layout;
    Layout *layout = NEW(l->arena, Layout);
    layout_extend(layout, LEVEL_LANE, COPIES, l->target->warp_size);
    layout_extend(layout, LEVEL_WARP, COPIES, l->warps);
    return layout;
}

LLVMValueRef *new_registers(Lowering *l, int count) {
    return NEW_ARRAY(l->arena, LLVMValueRef, count + 1);
}

LLVMValueRef *define(Lowering *l, const Value *value) {
    return l->values[value->id] = new_registers(l, register_count(value));
}

// ---- Parameters

static LLVMValueRef parameter(Lowering *l, ArgumentKind kind, int param, int dimension, const Op *map) {
    VEC_EACH(given, &l->arguments) {
        if (given->kind == kind && given->param == param && given->dimension == dimension &&
            given->map == map)
            return LLVMGetParam(l->function, (unsigned)(given - l->arguments.items));
    }
    internal_error("the entry %s does not take its parameter %d", l->kernel->name, param);
}

static LLVMValueRef lower_param(Lowering *l, const Op *op) {
    const Param *param = &l->kernel->params.items[op->at.param];
    Element element = result(op, 0)->type.element;
    if (param->fixed) return element_constant(l->e, element, param->fixed_bits);
    LLVMValueRef x = parameter(l, ARGUMENT_SCALAR, op->at.param, 0, NULL);
    if (element_bits(element) >= 32 && element != TF32) return x;
    return element_cast(l->e, x, element_is_float(element) ? F32 : I32, element);
}

static LLVMValueRef renamed(Lowering *l, LLVMValueRef word) {
    if (LLVMIsConstant(word)) return word;
    LLVMValueRef key[] = {word, LLVMBasicBlockAsValue(LLVMGetInsertBlock(l->e->builder))},
                 name = recall(l, (const void *)key, sizeof key);
    return name ? name : remember(l, (const void *)key, sizeof key, l->backend->opaque(l, word));
}

static void lower_tensor(Lowering *l, const Op *op, bool anew) {
    Tensor *tensor = &l->tensors[result(op, 0)->id];
    int last = result(op, 0)->type.rank - 1;
    tensor->pointer = parameter(l, ARGUMENT_POINTER, op->at.param, 0, NULL);
    LLVMValueRef dense = i64_of(l->e, 1);
    for (int d = last; d >= 0; d--) {
        bool given = l->kernel->params.items[op->at.param].strided && d < last;
        tensor->strides[d] = given ? parameter(l, ARGUMENT_STRIDE, op->at.param, d, NULL) : dense;
        LLVMValueRef size = index_cast(l, LLVMTrunc, scalar_of(l, operand(op, d)), l->e->i32);
        if (d)
            dense = index_op(l, LLVMMul, dense,
                             index_cast(l, LLVMZExt, anew ? renamed(l, size) : size, l->e->i64));
    }
}

static LLVMValueRef lower_position(Lowering *l, const Op *op) {
    bool clusters = l->launch->at.cluster > 1;
    LLVMValueRef x = i32_of(l->e, 0);
    Special count = clusters ? SPECIAL_CLUSTER_COUNT : SPECIAL_BLOCK_COUNT;
    if (op->code == OP_CLUSTER_ID) x = l->backend->special(l, clusters ? SPECIAL_CLUSTER : SPECIAL_BLOCK);
    if (op->code == OP_CLUSTER_COUNT) x = l->backend->special(l, count);
    if (op->code == OP_CLUSTER_ID && l->replica)
        x = index_op(l, LLVMAdd, x, index_op(l, LLVMMul, l->replica, l->backend->special(l, count)));
    if (op->code == OP_CLUSTER_COUNT && l->replica) x = index_with(l, LLVMMul, x, l->role->at.replicas);
    if (op->code == OP_CLUSTER_RANK && clusters) x = l->backend->special(l, SPECIAL_CLUSTER_RANK);
    return convert(l->e, LLVMZExt, x, element_type(l->e, result(op, 0)->type.element));
}

// ---- The walk

static void pass_operands_on(Lowering *l, const Op *op) {
    for (int i = 0; i < op->results.count; i++)
        l->values[result(op, i)->id] = registers_of(l, operand(op, i));
}

static void lower_portably(Lowering *l, const Op *op) {
    switch (op->code) {
    case OP_CONST:
        *define(l, result(op, 0)) = element_constant(l->e, result(op, 0)->type.element, op->at.bits);
        break;
    case OP_PARAM: *define(l, result(op, 0)) = lower_param(l, op); break;
    case OP_TENSOR: lower_tensor(l, op, false); break;
    case OP_TENSOR_MAP:
        *define(l, result(op, 0)) = parameter(l, ARGUMENT_MAP, access_tensor(op)->at.param, 0, op);
        break;
    case OP_CLUSTER_ID:
    case OP_CLUSTER_COUNT:
    case OP_CLUSTER_RANK: *define(l, result(op, 0)) = lower_position(l, op); break;
    case OP_TRIP:
    case OP_FINISH: pass_operands_on(l, op); break;
    case OP_IOTA:
    case OP_BROADCAST:
    case OP_TRANSPOSE:
    case OP_MASK: lower_shape_op(l, op); break;
    case OP_RESHAPE:
    case OP_SLICE:
    case OP_CONCAT:
    case OP_CONVERT: lower_move(l, op); break;
    case OP_GATHER: lower_gather(l, op); break;
    case OP_REDUCE:
    case OP_SCAN: lower_combine(l, op); break;
    case OP_LOAD: lower_load(l, op); break;
    case OP_STORE: lower_store(l, op); break;
    case OP_ATOMIC: lower_atomic(l, op); break;
    case OP_COPY: lower_copy(l, op); break;
    case OP_VIEW:
    case OP_GET:
    case OP_PUT: lower_view_op(l, op); break;
    case OP_ISSUE: lower_product(l, op); break;
    case OP_IF: lower_if(l, op); break;
    case OP_FOR: lower_for(l, op); break;
    case OP_GRID: lower_grid(l, op); break;
    case OP_GRID_ARRIVE: lower_grid_arrive(l, op, false); break;
    case OP_GRID_WAIT: lower_grid_wait(l, op); break;
    case OP_TILE_SIGNAL: lower_tile_signal(l, op); break;
    case OP_TILE_WAIT: lower_tile_wait(l, op); break;
    case OP_CURSOR:
    case OP_POSITION:
    case OP_ADVANCE: lower_cursor_op(l, op); break;
    case OP_SYNC: sync_role(l); break;
    case OP_PRINT: lower_print(l, op); break;
    case OP_ASSERT: lower_assert(l, op); break;
    case OP_REQUIRE:
    case OP_LAUNCH:
    case OP_ROLE:
    case OP_CHANNEL:
    case OP_BUFFER: break;
    default: internal_error("%s cannot lower '%s'", l->target->name, op_table[op->code].text);
    }
}

void lower_op(Lowering *l, const Op *op) {
    locate(l, op->loc);
    if (!l->backend->lower_op || !l->backend->lower_op(l, op))
        (op_is(op, ELEMENTWISE) ? lower_elementwise : lower_portably)(l, op);
    if (op->code == OP_GRID) count_run(l, op);
}

void lower_body(Lowering *l, const Region *region) {
    for (const Op *op = region->first; op != region->last;) {
        const Op *rest = lower_chain(l, op);
        if (rest == op) lower_op(l, op);
        op = rest == op ? op->next : rest;
    }
}

void lower_iteration(Lowering *l, const Region *body) {
    LLVMValueRef lane = l->lane, warp = l->warp;
    Tensor *tensors = l->tensors;
    if (l->backend->opaque) {
        l->lane = index_with(l, LLVMURem, renamed(l, lane), l->target->warp_size);
        l->warp = renamed(l, warp);
        l->tensors = NEW_ARRAY(l->arena, Tensor, l->kernel->value_count);
        EACH_OP(op, l->kernel->body)
            if (op->code == OP_TENSOR && tensors[result(op, 0)->id].pointer) lower_tensor(l, op, true);
    }
    lower_body(l, body);
    l->lane = lane;
    l->warp = warp;
    l->tensors = tensors;
}

void lower_entry(Lowering *l) {
    l->values = NEW_ARRAY(l->arena, LLVMValueRef *, l->kernel->value_count);
    l->tensors = NEW_ARRAY(l->arena, Tensor, l->kernel->value_count);
    VEC_PUSH(l->arena, &l->scope_is_open, true);
    LLVMPositionBuilderAtEnd(l->e->builder, LLVMAppendBasicBlockInContext(l->e->context, l->function, ""));
    locate(l, l->kernel->loc);
    l->backend->begin_entry(l);

    LLVMValueRef thread = l->backend->special(l, SPECIAL_THREAD);
    l->warps = l->launch->at.warps;
    l->lane = index_with(l, LLVMURem, thread, l->target->warp_size);
    l->block_warp = l->warps == 1
                        ? i32_of(l->e, 0)
                        : l->backend->uniform(l, index_with(l, LLVMUDiv, thread, l->target->warp_size));
    l->warp = l->block_warp;
    begin_grids(l);
    if (l->backend->begin_work) l->backend->begin_work(l);
    lower_body(l, l->kernel->body);
    LLVMBuildRetVoid(l->e->builder);
    if (l->backend->end_entry) l->backend->end_entry(l);
}
