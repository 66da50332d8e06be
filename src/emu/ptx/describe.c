// Tells the clock what each PTX instruction asks of an SM. The pipes follow the table of throughputs in the
// CUDA programming guide, and the counts of instructions are those that ptxas makes.
#include "tensor_memory.h"

#include <string.h>

typedef struct Row {
    const char *name; // the opcode's first words
    Action action;
} Row;

static bool is_named(const Inst *inst, const char *name) {
    size_t length = strlen(name);
    return !strncmp(inst->text, name, length) && strchr(".:", inst->text[length]);
}

static bool has(const Inst *inst, const char *text) {
    return strstr(inst->text, text) != NULL;
}

static Action look_up(const Inst *inst, const Row *row) {
    while (row->name && !is_named(inst, row->name)) row++;
    return row->action;
}

// ---- Arithmetic

#define ON(pipe, instructions, ...) {ACT_COMPUTE, pipe, .count = instructions, __VA_ARGS__}

static Action describe_integer(const Inst *inst) {
    static const Row rows[] = {
        {"add", ON(PIPE_INTEGER, 1, .form = FORM_ADD, .absorbs = FORM_ADD | FORM_SCALE | FORM_WIDEN)},
        {"sub", ON(PIPE_INTEGER, 1, .form = FORM_ADD, .absorbs = FORM_ADD | FORM_SCALE)},
        {"mul", ON(PIPE_FLOAT, 1, .form = FORM_SCALE, .absorbs = FORM_WIDEN)},
        {"shl", ON(PIPE_FLOAT, 1, .form = FORM_SCALE, .absorbs = FORM_WIDEN)},
        {"mad", ON(PIPE_FLOAT, 1)},
        {"and", ON(PIPE_INTEGER, 1, .form = FORM_LOGIC, .absorbs = FORM_LOGIC)},
        {"or", ON(PIPE_INTEGER, 1, .form = FORM_LOGIC, .absorbs = FORM_LOGIC)},
        {"xor", ON(PIPE_INTEGER, 1, .form = FORM_LOGIC, .absorbs = FORM_LOGIC)},
        {"not", ON(PIPE_INTEGER, 1, .form = FORM_LOGIC, .absorbs = FORM_LOGIC)},
        {"div", ON(PIPE_INTEGER, 18, .special = 3)},
        {"rem", ON(PIPE_INTEGER, 18, .special = 3)},
        {"popc", ON(PIPE_SPECIAL, 1)},
        {"clz", ON(PIPE_SPECIAL, 1)},
        {"bfind", ON(PIPE_SPECIAL, 1)},
        {"brev", ON(PIPE_SPECIAL, 1)},
        {NULL, ON(PIPE_INTEGER, 1)},
    };
    Action action = look_up(inst, rows);
    action.is_scalar_if_uniform = !action.special;
    if (has(inst, "64"))
        action.count *= action.special || is_named(inst, "mul") || is_named(inst, "mad") ? 3 : 2;
    // A comparison takes in the predicate that its result is combined with.
    if (has(inst, ".pred")) action.count = 0.5F;
    return action;
}

static Action describe_float(const Inst *inst) {
    static const Row rows[] = {
        {"add", ON(PIPE_FLOAT, 1, .absorbs = FORM_TIMES)},
        {"sub", ON(PIPE_FLOAT, 1, .absorbs = FORM_TIMES)},
        {"mul", ON(PIPE_FLOAT, 1, .form = FORM_TIMES)},
        {"fma", ON(PIPE_FLOAT, 1)},
        {"mad", ON(PIPE_FLOAT, 1)},
        {"min", ON(PIPE_INTEGER, 1, .form = FORM_EXTREME)},
        {"max", ON(PIPE_INTEGER, 1, .form = FORM_EXTREME)},
        {"neg", ON(PIPE_FLOAT, 1, .form = FORM_SIGN)},
        {"abs", ON(PIPE_FLOAT, 1, .form = FORM_SIGN)},
        {"div.approx", ON(PIPE_FLOAT, 2, .special = 1)},
        {"div.full", ON(PIPE_FLOAT, 3, .special = 1)},
        {"div", ON(PIPE_FLOAT, 10, .special = 1)},
        {"rcp.approx", ON(PIPE_SPECIAL, 1)},
        {"rcp", ON(PIPE_FLOAT, 8, .special = 1)},
        {"sqrt.approx", ON(PIPE_SPECIAL, 1)},
        {"sqrt", ON(PIPE_FLOAT, 8, .special = 1)},
        {"rsqrt", ON(PIPE_SPECIAL, 1)},
        {"ex2", ON(PIPE_SPECIAL, 1)},
        {"lg2", ON(PIPE_SPECIAL, 1)},
        {"tanh", ON(PIPE_SPECIAL, 1)},
        {"sin", ON(PIPE_FLOAT, 2, .special = 1)},
        {"cos", ON(PIPE_FLOAT, 2, .special = 1)},
        {NULL, ON(PIPE_INTEGER, 1)},
    };
    Action action = look_up(inst, rows);
    // The assembler contracts only where no rounding is named.
    if (has(inst, ".r")) action.form &= ~FORM_TIMES, action.absorbs = 0;
    action.absorbs |= FORM_SIGN;
    if (has(inst, "f64") && action.pipe != PIPE_SPECIAL && !is_named(inst, "selp")) action.pipe = PIPE_DOUBLE;
    if (action.pipe != PIPE_SPECIAL) return action;
    // The special-function pipe takes one value at a time, and a subnormal f32 must be scaled for it.
    if (has(inst, "16x2")) action.count = 2;
    if (has(inst, "f32") && !has(inst, ".ftz") && !is_named(inst, "tanh"))
        return (Action)ON(PIPE_FLOAT, 4, .special = 1, .absorbs = FORM_SIGN);
    return action;
}

static Action describe_conversion(const Inst *inst) {
    bool from_float = type_is_float(inst->from), to_float = type_is_float(inst->type);
    if (!from_float && !to_float) {
        if (type_bytes(inst->type) <= type_bytes(inst->from)) return (Action){.kind = ACT_FREE};
        return (Action)ON(PIPE_INTEGER, 1, .form = FORM_WIDEN, .absorbs = FORM_PART,
                          .is_scalar_if_uniform = true);
    }
    bool is_slow = type_bytes(inst->from) == 8 || type_bytes(inst->type) == 8 || inst->mode & MODE_INTEGRAL ||
                   (!from_float && (inst->type != TYPE_F32 || type_bytes(inst->from) != 4));
    if (is_slow) return (Action)ON(PIPE_SPECIAL, 1, .absorbs = FORM_PART);
    if (type_bytes(inst->from) == 2 && inst->type == TYPE_F32)
        return (Action)ON(PIPE_FLOAT, 1, .absorbs = FORM_PART);
    return (Action)ON(PIPE_INTEGER, 1,
                      .form = inst->count == 1 && type_bytes(inst->type) == 2 ? FORM_NARROW : 0);
}

static Action describe_compute(const Inst *inst) {
    if (inst->compute == emu_pack)
        return (Action)ON(PIPE_INTEGER, inst->count / 2.0F, .absorbs = FORM_NARROW);
    if (inst->compute == emu_unpack) return (Action)ON(PIPE_INTEGER, inst->count / 2.0F, .form = FORM_PART);
    if (inst->flags & INST_HELPER || inst->compute == emu_move || is_named(inst, "cvta"))
        return (Action){.kind = ACT_FREE};
    if (is_named(inst, "shfl") || is_named(inst, "movmatrix") || is_named(inst, "match") ||
        is_named(inst, "redux"))
        return (Action){ACT_SHUFFLE, .count = 1, .gives_uniform = is_named(inst, "redux")};
    if (is_named(inst, "cvt")) return describe_conversion(inst);
    return has(inst, ".f16") || has(inst, ".bf16") || has(inst, ".f32") || has(inst, ".f64")
               ? describe_float(inst)
               : describe_integer(inst);
}

// ---- Everything else

static Action describe_effect(const Inst *inst) {
    static const Row rows[] = {
        {"ld", {.kind = ACT_LOAD}},
        {"ldu", {.kind = ACT_LOAD}},
        {"ldmatrix", {.kind = ACT_LOAD}},
        {"st.async", {.kind = ACT_ARRIVE}},
        {"st", {ACT_STORE, .queues = QUEUE_BIT(GLOBAL)}},
        {"stmatrix", {.kind = ACT_STORE}},
        {"atom", {ACT_ATOMIC, .queues = QUEUE_BIT(GLOBAL)}},
        {"red", {ACT_ATOMIC, .queues = QUEUE_BIT(GLOBAL)}},
        {"cp.async.ca", {ACT_COPY, .queues = QUEUE_BIT(COPY)}},
        {"cp.async.cg", {ACT_COPY, .queues = QUEUE_BIT(COPY), .skips_l1 = true}},
        {"cp.async.mbarrier", {ACT_ARRIVE, .after = QUEUE_COPY}},
        {"cp.async.bulk.commit_group", {ACT_WAIT, .commits = QUEUE_BIT(BULK_READ) | QUEUE_BIT(BULK_WRITE)}},
        {"cp.async.bulk.wait_group", {.kind = ACT_WAIT}},
        {"cp.async.bulk.prefetch", {.kind = ACT_FREE}},
        {"cp.async.bulk", {.kind = ACT_BULK}},
        {"cp.reduce", {.kind = ACT_BULK}},
        {"cp.async", {.kind = ACT_WAIT}},
        {"mbarrier.init", {.kind = ACT_SETUP}},
        {"mbarrier.inval", {.kind = ACT_SETUP}},
        {"mbarrier.test_wait", {.kind = ACT_AWAIT}},
        {"mbarrier.try_wait", {.kind = ACT_AWAIT}},
        {"mbarrier", {.kind = ACT_ARRIVE}},
        {"tensormap", {.kind = ACT_MAP}},
        {"bar.warp", {.kind = ACT_ORDER}},
        {"barrier.cluster.arrive", {.kind = ACT_CLUSTER_ARRIVE}},
        {"barrier.cluster.wait", {.kind = ACT_CLUSTER_WAIT}},
        {"bar", {.kind = ACT_BARRIER}},
        {"barrier", {.kind = ACT_BARRIER}},
        {"fence.proxy.async", {.kind = ACT_PROXY_FENCE}},
        {"fence.proxy", {.kind = ACT_FENCE}},
        {"fence.mbarrier_init", {.kind = ACT_ORDER}},
        {"fence", {.kind = ACT_FENCE}},
        {"membar", {.kind = ACT_FENCE}},
        {"wgmma.mma_async", {ACT_GROUP_PRODUCT, .queues = QUEUE_BIT(PRODUCT)}},
        {"wgmma.commit_group", {ACT_WAIT, .commits = QUEUE_BIT(PRODUCT)}},
        {"wgmma.wait_group", {.kind = ACT_WAIT}},
        {"wgmma.fence", {.kind = ACT_ORDER}},
        {"tcgen05.mma", {ACT_UNIT_PRODUCT, .queues = QUEUE_BIT(PRODUCT)}},
        {"tcgen05.cp", {ACT_UNIT_PRODUCT, .queues = QUEUE_BIT(PRODUCT)}},
        {"tcgen05.commit", {ACT_ARRIVE, .after = QUEUE_PRODUCT}},
        {"tcgen05.ld", {ACT_TENSOR_ACCESS, .queues = QUEUE_BIT(TENSOR_LOAD)}},
        {"tcgen05.st", {ACT_TENSOR_ACCESS, .queues = QUEUE_BIT(TENSOR_STORE)}},
        {"tcgen05.wait", {.kind = ACT_WAIT}},
        {"tcgen05.alloc", {.kind = ACT_ALLOCATE}},
        {"tcgen05.dealloc", {.kind = ACT_ALLOCATE}},
        {"tcgen05", {.kind = ACT_ORDER}},
        {"setmaxnreg", {.kind = ACT_RESIZE}},
        {NULL, {.kind = ACT_FREE}},
    };
    if (inst->effect == emu_branch) return (Action){ACT_BRANCH, .count = inst->guard != NO_SLOT};
    // Of the driver's two functions, the one that reports a failed assertion has more arguments.
    if (inst->flags & INST_ENDS_PATH || (is_named(inst, "call") && inst->in_count > 3))
        return (Action){.kind = ACT_END};
    if (inst->flags & INST_HELPER && !inst->in_count && inst->out_count) return (Action){.kind = ACT_FREE};
    Action action = look_up(inst, rows);
    action.count = action.kind != ACT_FREE;
    return action;
}

static void describe_waits(const Inst *inst, Action *action) {
    bool commits_too = inst->effect == tensor_wait;
    if (inst->effect == emu_commit_group || commits_too) action->commits = (uint16_t)(1 << inst->queue);
    if (action->kind == ACT_WAIT && (!action->commits || commits_too))
        action->waits[inst->queue] = (uint8_t)(1 + min_of(inst->offset, MOST_PENDING - 1));
    if (action->kind == ACT_BULK && has(inst, "bulk_group"))
        action->queues = QUEUE_BIT(BULK_READ) | QUEUE_BIT(BULK_WRITE);
    if (inst->space == SPACE_SHARED && is_access(action->kind) && action->kind != ACT_COPY)
        action->queues = 0;
}

static void describe_ordering(const Inst *inst, Action *action) {
    bool is_wide = inst->scope > SCOPE_BLOCK || action->kind == ACT_CLUSTER_ARRIVE;
    if (action->kind == ACT_PROXY_FENCE && inst->space != SPACE_SHARED && inst->space != SPACE_CLUSTER)
        action->kind = ACT_FENCE;
    if (inst->effect == emu_fence && (!is_wide || has(inst, "sync_restrict")) && action->kind == ACT_FENCE)
        action->kind = ACT_PROXY_FENCE;
    action->releases = is_wide && inst->mode & MODE_RELEASE && inst->effect != emu_fence;
    action->skips_l1 |= action->kind == ACT_BULK || is_wide || has(inst, ".cg") || has(inst, ".cv");
}

// The four warps of a group read B together, and A too unless it is in registers.
static void describe_product(const Inst *inst, Action *action) {
    enum { DEPTH_BYTES = 32 };
    const Product *product = inst->detail;
    if (inst->compute) *action = (Action){ACT_PRODUCT, PIPE_MATRIX, .count = 1};
    action->peak_cost = action->cost = product->a == TYPE_F64 ? 16 : (float)type_bytes(product->a) / 2;
    if (product->a == TYPE_E2M1 && product->k > DEPTH_BYTES) action->peak_cost = action->cost = 0.25F;
    if (!inst->compute)
        action->operand_bytes =
            DEPTH_BYTES * (product->n + (inst->needed == inst->in_count ? GROUP_WARPS * product->m : 0));
}

static uint16_t observed_inputs(const Inst *inst, ActionKind kind) {
    switch (kind) {
    case ACT_LOAD:
    case ACT_STORE:
    case ACT_ATOMIC: return first_inputs(emu_address_slots(inst));
    case ACT_UNIT_PRODUCT: return inst->effect == tensor_product ? 1 << IN_DESCRIPTOR : 0;
    case ACT_ALLOCATE: return (uint16_t)(1 << (inst->in_count - 1));
    case ACT_BARRIER: return first_inputs(2);
    case ACT_COPY:
    case ACT_BULK:
    case ACT_SETUP:
    case ACT_ARRIVE:
    case ACT_AWAIT: return first_inputs(is_named(inst, "st") ? 4 : inst->in_count);
    default: return 0;
    }
}

static Action describe(const Gpu *gpu, const Inst *inst) {
    Action action = inst->compute ? describe_compute(inst) : describe_effect(inst);
    if (inst->matrix_flops) describe_product(inst, &action);
    // Blackwell's minimum and maximum take three operands.
    if (action.form & FORM_EXTREME && gpu->version / 10 == 10 && inst->in_count == 2)
        action.absorbs |= FORM_EXTREME;
    if (inst->compute) return action;
    describe_waits(inst, &action);
    describe_ordering(inst, &action);
    action.is_argument = action.kind == ACT_LOAD && inst->space == SPACE_PARAM;
    action.observed = observed_inputs(inst, action.kind);
    return action;
}

// ---- What depends on the operands

// Eight lanes give the rows of each matrix that ldmatrix or stmatrix moves.
static void observe_access(Probe *probe, const Warp *warp, const Inst *inst, const Action *action,
                           LaneMask active) {
    uint64_t addresses[WARP_LANES];
    EACH_LANE(lane, WARP_LANES) addresses[lane] = emu_address(warp, inst, lane);
    bool is_plain = inst->effect == emu_load || inst->effect == emu_store || inst->effect == emu_atomic;
    probe_lanes(probe, inst->space, is_plain ? active : active & (lane_bit(8 * inst->count) - 1), addresses,
                is_plain ? type_bytes(inst->type) * inst->count : CHUNK_BYTES, action->kind != ACT_LOAD);
}

static void observe(Probe *probe, Warp *warp, const Inst *inst, const Action *action, LaneMask active) {
    if (action->kind == ACT_ALLOCATE) {
        int columns = (int)emu_input(warp, inst, inst->in_count - 1, first_lane(active));
        probe_columns(probe, inst->effect == tensor_free ? -columns : columns);
    } else if (inst->queue == QUEUE_PRODUCT) {
        tensor_observe(probe, warp, inst, active);
    } else if (action->kind == ACT_COPY || action->kind == ACT_BULK ||
               (action->kind == ACT_ARRIVE && is_named(inst, "st"))) {
        ptx_observe_copy(probe, warp, inst, active);
    } else if (is_access(action->kind)) {
        observe_access(probe, warp, inst, action, active);
    } else {
        ptx_observe_mbarrier(probe, warp, inst, active);
    }
}

const Timing ptx_timing = {describe, observe};
