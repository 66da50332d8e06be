// Branches, calls, barriers, fences and register counts [PTX 9.7.12, 9.7.13, 9.7.19].
#include "decode.h"

enum { DEEPEST_CALL = 32, FEWEST_REGISTERS = 24, MOST_REGISTERS = 256 };

// ---- Branches and calls

static void jump(Decoder *d, int label) {
    d->inst.target = label;
    d->inst.flags |= INST_BRANCH | INST_ENDS_PATH;
    ptx_effect(d, emu_branch);
}

static void decode_branch(Decoder *d, int variant UNUSED) {
    ptx_take(d, "uni");
    jump(d, ptx_lookup(d, ptx_operand(d), SYMBOL_LABEL)->label);
}

// Turns the statement's guard into a jump past it, to the label returned.
static int lift_guard(Decoder *d) {
    int past = ptx_new_label(d);
    if (d->blank.guard == NO_SLOT) return past;
    d->inst.flags ^= INST_GUARD_NOT;
    d->blank.guard = NO_SLOT;
    d->blank.flags = 0;
    jump(d, past);
    return past;
}

static Step leave_table(Warp *warp, const Inst *inst UNUSED, LaneMask active) {
    EMU_FAULT(warp, first_lane(active), STATUS_OUT_OF_BOUNDS, "the index is past the list of labels");
}

static void decode_indexed_branch(Decoder *d, int variant UNUSED) {
    ptx_take(d, "uni");
    int past = lift_guard(d);
    Value index = ptx_next_source(d, PTX_B32);
    uint64_t position = 0;
    for (const Term *label = ptx_lookup(d, ptx_operand(d), SYMBOL_TARGETS)->statement->terms.first; label;
         label = label->next) {
        Value differs = ptx_helper(d, INT_XOR, TYPE_U32, index, ptx_constant(d, position++, 1));
        d->inst.guard = differs.slots[0];
        d->inst.flags |= INST_GUARD_NOT;
        jump(d, ptx_lookup(d, label, SYMBOL_LABEL)->label);
        d->statement_count++;
    }
    d->inst.flags |= INST_ENDS_PATH;
    ptx_effect(d, leave_table);
    ptx_place_label(d, past);
}

static void decode_return(Decoder *d, int exits) {
    ptx_take(d, "uni");
    d->inst.flags |= INST_ENDS_PATH;
    if (exits || d->return_label < 0)
        ptx_effect(d, emu_return);
    else
        jump(d, d->return_label);
}

// The function's names for its parameters stand for the caller's variables.
static void bind(Decoder *d, Names *names, StatementList formals, TermList actuals) {
    const Term *actual = actuals.first;
    const Statement *formal = formals.first;
    for (; formal && actual; formal = formal->next, actual = actual->next)
        map_put_text(d->scratch, &names->symbols, formal->name, ptx_lookup(d, actual, SYMBOL_MEMORY));
    if (formal || actual) ptx_fail(d, "the function has another number of parameters");
}

static void inline_call(Decoder *d, const Statement *function, TermList results, TermList arguments) {
    if (d->call_depth == DEEPEST_CALL) ptx_fail(d, "the emulator cannot run recursive calls");
    Names params = {.outer = d->globals}, *names = d->names;
    bind(d, &params, function->results, results);
    bind(d, &params, function->params, arguments);
    int return_label = d->return_label;
    const char *origin = d->origin;
    d->return_label = lift_guard(d);
    d->names = &params;
    d->call_depth++;
    ptx_decode_block(d, function->body);
    ptx_place_label(d, d->return_label);
    d->call_depth--;
    d->names = names;
    d->origin = origin;
    d->return_label = return_label;
}

static TermList take_list(Decoder *d) {
    return d->operand && d->operand->kind == TERM_LIST ? ptx_operand(d)->items : (TermList){0};
}

static void decode_call(Decoder *d, int variant UNUSED) {
    ptx_take(d, "uni");
    TermList results = take_list(d);
    const Statement *function = ptx_lookup(d, ptx_operand(d), SYMBOL_FUNCTION)->statement;
    TermList arguments = take_list(d);
    if (d->operand || d->modifier_count) return;
    if (function->has_body)
        inline_call(d, function, results, arguments);
    else if (!ptx_call_runtime(d, function->name, results, arguments))
        ptx_fail(d, "'%s' has no body", function->name);
}

// ---- Barriers

static void decode_block_barrier(Decoder *d, int always_aligned) {
    ptx_take(d, "cta");
    bool aligned = ptx_take(d, "aligned") || always_aligned;
    int op = ptx_need(d, "sync arrive red");
    if (op == BARRIER_COUNT_TRUE) {
        op += ptx_need(d, "popc and or");
        ptx_write(d, ptx_need(d, "u32 pred") ? PTX_PREDICATE : PTX_B32);
    }
    ptx_read(d, PTX_B32);
    bool has_count = d->operand && (op < BARRIER_COUNT_TRUE || d->operand->next);
    if (has_count || op == BARRIER_ARRIVE)
        ptx_read(d, PTX_B32);
    else
        ptx_input(d, ptx_constant(d, 0, 1));
    if (op >= BARRIER_COUNT_TRUE) ptx_read(d, PTX_PREDICATE);
    d->inst.op = (uint8_t)op;
    d->inst.mode = MODE_ACQUIRE | MODE_RELEASE | (aligned ? MODE_ONE_PLACE : 0);
    d->inst.flags |= INST_ALIGNED;
    ptx_protocol(d, emu_block_barrier);
}

static void decode_warp_barrier(Decoder *d, int variant UNUSED) {
    ptx_read(d, PTX_B32);
    d->inst.flags |= INST_MEMBERS;
    ptx_protocol(d, emu_warp_barrier);
}

static void decode_cluster_barrier(Decoder *d, int waits) {
    ptx_take(d, "aligned");
    if (waits)
        ptx_take(d, "acquire");
    else if (ptx_choose(d, "relaxed release") != 0)
        d->inst.mode = MODE_RELEASE;
    d->inst.flags |= INST_ALIGNED;
    ptx_protocol(d, waits ? emu_cluster_wait : emu_cluster_arrive);
}

// ---- Fences

// A fence that is restricted to some memory or some operations counts as a whole one.
static void decode_fence(Decoder *d, int variant UNUSED) {
    int side = ptx_choose(d, "acquire release sc acq_rel");
    ptx_take(d, "mbarrier_init sync_restrict::shared::cta sync_restrict::shared::cluster");
    d->inst.mode = side == 0 ? MODE_ACQUIRE : side == 1 ? MODE_RELEASE : MODE_ACQUIRE | MODE_RELEASE;
    d->inst.scope = ptx_scope(d, SCOPE_NONE);
    if (d->inst.scope == SCOPE_NONE) ptx_fail(d, "a fence needs a scope");
    ptx_protocol(d, emu_fence);
}

static Step fence_proxy(Warp *warp, const Inst *inst, LaneMask active UNUSED) {
    if (inst->space != SPACE_GLOBAL) emu_proxy_fence(warp, PLANE_FENCED_SHARED);
    if (inst->space == SPACE_GLOBAL || inst->space == SPACE_GENERIC)
        emu_proxy_fence(warp, PLANE_FENCED_GLOBAL);
    return STEP_NEXT;
}

static void decode_proxy_fence(Decoder *d, int is_restricted) {
    d->inst.space = is_restricted ? SPACE_SHARED : ptx_space(d);
    if (is_restricted) {
        ptx_need(d, "acquire release");
        ptx_need(d, "sync_restrict::shared::cta sync_restrict::shared::cluster");
        ptx_need(d, "cluster");
    }
    ptx_protocol(d, fence_proxy);
}

// ---- Register counts

static Step resize_registers(Warp *warp, const Inst *inst, LaneMask active UNUSED) {
    Block *block = warp->block;
    int64_t more = inst->offset - warp->registers;
    if (inst->op ? more < 0 : more > 0)
        EMU_FAULT(warp, -1, STATUS_ILLEGAL_INSTRUCTION,
                  "the warp has %d registers, so this would %s the count", warp->registers,
                  inst->op ? "lower" : "raise");
    if (more > (int64_t)block->free_registers) {
        emu_sleep(warp, &block->free_registers, "registers that no warp gives up", false);
        return STEP_RETRY;
    }
    block->free_registers -= (uint64_t)more;
    warp->registers = (int)inst->offset;
    ptx_join_warpgroup(warp, (uint64_t)inst->offset);
    return STEP_NEXT;
}

static void decode_resize_registers(Decoder *d, int variant UNUSED) {
    if (!d->is_specific) ptx_fail(d, "this needs a target such as sm_90a");
    d->inst.op = (uint8_t)ptx_need(d, "dec inc");
    ptx_need_aligned(d);
    ptx_need(d, "u32");
    d->inst.offset = ptx_immediate(d, FEWEST_REGISTERS, MOST_REGISTERS);
    if (d->inst.offset % 8) ptx_fail(d, "the count must be a multiple of 8");
    d->builder.kernel->resizes_registers = d->fixes_registers;
    ptx_protocol(d, d->fixes_registers ? resize_registers : emu_nothing);
}

// ---- The rest

static void decode_trap(Decoder *d, int variant UNUSED) {
    d->inst.flags |= INST_ENDS_PATH;
    ptx_effect(d, emu_trap);
}

// Caches and clocks are not emulated.
static void decode_hint(Decoder *d, int yields) {
    d->modifier_count = 0;
    d->operand = NULL;
    ptx_effect(d, yields ? emu_yield : emu_nothing);
}

const Opcode ptx_control_opcodes[] = {
    {"bra", decode_branch, 0, 0},
    {"brx.idx", decode_indexed_branch, 0, 0},
    {"call", decode_call, 0, 0},
    {"ret", decode_return, false, 0},
    {"exit", decode_return, true, 0},
    {"bar", decode_block_barrier, true, 0},
    {"barrier", decode_block_barrier, false, 0},
    {"bar.warp.sync", decode_warp_barrier, 0, 0},
    {"barrier.cluster.arrive", decode_cluster_barrier, false, 90},
    {"barrier.cluster.wait", decode_cluster_barrier, true, 90},
    {"fence", decode_fence, 0, 0},
    {"membar", decode_fence, 0, 0},
    {"fence.proxy.async", decode_proxy_fence, false, 90},
    {"fence.proxy.async::generic", decode_proxy_fence, true, 90},
    {"setmaxnreg", decode_resize_registers, 0, 90},
    {"trap", decode_trap, 0, 0},
    {"brkpt", decode_trap, 0, 0},
    {"nanosleep", decode_hint, true, 70},
    {"applypriority", decode_hint, false, 80},
    {"pmevent", decode_hint, false, 0},
    {0},
};
