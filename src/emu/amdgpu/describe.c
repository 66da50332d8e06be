// Tells the clock what each instruction of the IR asks of a CU. The counts of instructions are those that
// LLVM's backend makes, and the waits follow AMDGPUUsage, "Memory Model".
#include "amdgpu.h"
#include "handlers.h"

#include <string.h>

typedef struct Row {
    const char *name; // how the opcode or the intrinsic starts
    Action action;
} Row;

static bool has(const Inst *inst, const char *text) {
    return strstr(inst->text, text) != NULL;
}

// ---- Arithmetic

#define VECTOR(instructions, ...) {ACT_COMPUTE, PIPE_FLOAT, .count = instructions, __VA_ARGS__}
#define EITHER(instructions, ...) VECTOR(instructions, .is_scalar_if_uniform = true, __VA_ARGS__)

static const Row rows[] = {
    {"add", EITHER(1, .form = FORM_ADD, .absorbs = FORM_ADD | FORM_SCALE)},
    {"getelementptr", EITHER(1, .form = FORM_ADD | FORM_SCALE, .absorbs = FORM_SCALE | FORM_WIDEN)},
    {"shl", EITHER(1, .form = FORM_SCALE, .absorbs = FORM_ADD)},
    {"mul", EITHER(2)},
    {"lshr", EITHER(1, .form = FORM_SHIFT)},
    {"and", EITHER(1, .form = FORM_LOGIC, .absorbs = FORM_SHIFT)},
    {"or", EITHER(1, .form = FORM_LOGIC | FORM_ADD, .absorbs = FORM_LOGIC | FORM_SCALE)},
    {"sext", EITHER(1, .form = FORM_WIDEN)},
    {"udiv", VECTOR(18, .special = 1)},
    {"sdiv", VECTOR(22, .special = 1)},
    {"urem", VECTOR(18, .special = 1)},
    {"srem", VECTOR(22, .special = 1)},
    {"fadd", VECTOR(1)},
    {"fsub", VECTOR(1)},
    {"fmul", VECTOR(1)},
    {"fcmp", VECTOR(1)},
    {"fdiv", VECTOR(10, .special = 1)},
    {"fneg", VECTOR(1, .form = FORM_SIGN)},
    {"llvm.fabs", VECTOR(1, .form = FORM_SIGN)},
    {"llvm.max", VECTOR(1, .form = FORM_EXTREME, .absorbs = FORM_EXTREME)},
    {"llvm.min", VECTOR(1, .form = FORM_EXTREME, .absorbs = FORM_EXTREME)},
    {"llvm.amdgcn.exp2", VECTOR(1, .special = 1)},
    {"llvm.amdgcn.log", VECTOR(1, .special = 1)},
    {"llvm.amdgcn.rcp", VECTOR(1, .special = 1)},
    {"llvm.amdgcn.rsq", VECTOR(1, .special = 1)},
    {"llvm.amdgcn.sqrt", VECTOR(1, .special = 1)},
    {"llvm.amdgcn.sin", VECTOR(1, .special = 1)},
    {"llvm.amdgcn.cos", VECTOR(1, .special = 1)},
    {"llvm.amdgcn.fdiv", VECTOR(5, .special = 1)},
    {"llvm.exp2", VECTOR(5, .special = 1)},
    {"llvm.log2", VECTOR(5, .special = 1)},
    {"llvm.exp", VECTOR(12, .special = 1)},
    {"llvm.log", VECTOR(12, .special = 1)},
    {"llvm.sqrt", VECTOR(14, .special = 1)},
    {"llvm.sin", VECTOR(3, .special = 1)},
    {"llvm.cos", VECTOR(3, .special = 1)},
    {"llvm.amdgcn.read", VECTOR(1, .gives_uniform = true)},
    {"llvm.amdgcn.ballot", VECTOR(1, .gives_uniform = true)},
    {"llvm.amdgcn.cvt.scalef32.pk32", VECTOR(16)}, // a guess: a pair at a time
    {"llvm.amdgcn.cvt.scalef32.2xpk16", VECTOR(16)},
    {"llvm.amdgcn.ds.read", {.kind = ACT_FREE}},
    {"llvm.amdgcn.ds.", {ACT_SHUFFLE, .count = 1}},
    {"llvm.amdgcn.", VECTOR(1)},
    {"llvm.f", VECTOR(1)},
    {"fp", VECTOR(1)},
    {"sitofp", VECTOR(1)},
    {"uitofp", VECTOR(1)},
    {"", EITHER(1)},
};

// The decoder gives each element of a vector its own Inst, where the GPU may take two at once.
static bool has_twin(const Inst *inst) {
    const Inst *other = inst->flags & INST_HELPER ? inst - 1 : inst + 1;
    while (other->compute == amd_gather_bytes) other += other < inst ? -1 : 1;
    return other->compute == inst->compute && other->line == inst->line;
}

// Bytes of one register are a part that most users can pick for themselves. Those of two need a permute.
static Action describe_gather(const Inst *inst) {
    bool is_part = inst->in[0] == inst->in[1] && (inst->offset & 0xFF) && inst->in[3] != inst->in[0] &&
                   !(inst->offset >> 16);
    return (Action)EITHER(1, .form = is_part ? FORM_PART : 0, .absorbs = FORM_NARROW | FORM_PART);
}

static Action describe_compute(Chip chip, const Inst *inst) {
    if (inst->compute == emu_move) return (Action){.kind = ACT_FREE};
    if (inst->compute == amd_gather_bytes) return describe_gather(inst);
    const Row *row = rows;
    while (strncmp(inst->text, row->name, strlen(row->name)) != 0) row++;
    Action action = row->action;
    action.absorbs |= FORM_PART | (action.is_scalar_if_uniform ? 0 : FORM_SIGN);
    if (inst->compute == emu_select) action.count = inst->out_count;
    bool is_float = type_is_float(inst->type) && inst->compute == emu_float(inst);
    if (is_float && inst->op >= FLOAT_ADD && inst->op <= FLOAT_FMA && inst->type != TYPE_F64 &&
        has_twin(inst))
        action.count = 0.5F, action.form = inst->type == TYPE_F32 ? 0 : FORM_NARROW;
    // Only gfx950 rounds to bf16 with one instruction, which converts a pair.
    if (is_float && inst->op == FLOAT_CONVERT && inst->from == TYPE_F32 && type_bytes(inst->type) == 2) {
        if (chip == GFX950) action.form = FORM_NARROW;
        if (chip != GFX950 && inst->type == TYPE_BF16) action.count = 5;
    }
    return action;
}

// Beside gfx942's products of 16 bits, gfx950 doubles the rate only of those with operands twice as wide.
static Action describe_product(Chip chip, const Inst *inst) {
    int bits = amd_product_bits(inst);
    if (bits == 6) bits = 4; // the data sheet gives both the same rate
    float peak = bits == 64 || (bits == 32 && !has(inst, "xf32")) ? 8 : (float)bits / 16;
    if (chip == GFX90A) peak = bits >= 32 ? 4 : 1;
    if (chip == GFX950 && bits >= 32) peak *= 2;
    bool is_old = chip == GFX950 && bits < 32 && inst->in_count - inst->out_count <= 4;
    return (Action){ACT_PRODUCT, PIPE_MATRIX, .count = 1, .peak_cost = peak,
                    .cost = is_old ? 2 * peak : peak};
}

// ---- Memory and waits. Each access closes a group, since the counters count single accesses.

static Action describe_access(const Inst *inst) {
    bool is_shared = inst->space == SPACE_SHARED;
    Action action = {.kind = inst->mode & MODE_UPDATES  ? ACT_ATOMIC
                             : inst->mode & MODE_STORES ? ACT_STORE
                                                        : ACT_LOAD,
                     .count = 1,
                     .observed = first_inputs(inst->needed),
                     .skips_l1 = inst->scope > SCOPE_BLOCK,
                     .releases = inst->scope > SCOPE_BLOCK && inst->mode & MODE_RELEASE,
                     .is_scalar_if_uniform = inst->mode & MODE_MAYBE_SCALAR && !is_shared};
    // The decoder builds the hidden arguments in private memory, where they are read as constants.
    action.is_argument = inst->space == SPACE_PARAM || (inst->space == SPACE_LOCAL && has(inst, ".ptr")) ||
                         (inst->space == SPACE_GENERIC && inst->mode & MODE_INVARIANT);
    action.queues = action.commits = is_shared ? QUEUE_BIT(SHARED) : QUEUE_BIT(GLOBAL);
    if (is_shared && !(inst->mode & MODE_SCOPED)) action.waits[QUEUE_COPY] = 1;
    return action;
}

static Action describe_wait(const Inst *inst) {
    int vm = (int)((inst->offset & 15) | (inst->offset >> 14 & 3) << 4), lgkm = (int)(inst->offset >> 8 & 15);
    Action action = {ACT_WAIT, .count = 1};
    if (vm < ANY_VM) action.waits[QUEUE_GLOBAL] = (uint8_t)(1 + vm);
    if (lgkm < ANY_LGKM) action.waits[QUEUE_SHARED] = (uint8_t)(1 + lgkm);
    return action;
}

// The waves of a block share their L1, so a fence among them waits only for LDS.
static Action describe_fence(const Inst *inst) {
    if (inst->scope < SCOPE_BLOCK) return (Action){.kind = ACT_ORDER};
    bool is_wide = inst->scope > SCOPE_BLOCK && !(inst->mode & MODE_SKIPS_GLOBAL);
    Action action = {is_wide ? ACT_FENCE : ACT_WAIT, .count = inst->mode & MODE_RELEASE || is_wide};
    if (inst->mode & MODE_RELEASE && !(inst->mode & MODE_SKIPS_LDS))
        action.waits[QUEUE_SHARED] = action.waits[QUEUE_COPY] = 1;
    return action;
}

static Action describe_effect(const Inst *inst) {
    enum { QUEUE_MARKED = QUEUE_TENSOR_LOAD }; // any that a wave has no other use for
    if (inst->effect == amd_mark) return (Action){ACT_WAIT, .commits = QUEUE_BIT(MARKED)};
    if (inst->effect == amd_wait_for_marks)
        return (Action){ACT_WAIT, .count = 1,
                        .waits[QUEUE_MARKED] = (uint8_t)(1 + min_of(inst->offset, ANY_VM))};
    if (inst->effect == amd_load_to_lds && inst->mode & MODE_MARKED)
        return (Action){ACT_COPY, .count = 1, .observed = first_inputs(inst->needed),
                        .queues = QUEUE_BIT(GLOBAL) | QUEUE_BIT(MARKED), .commits = QUEUE_BIT(GLOBAL)};
    if (inst->effect == amd_access || inst->effect == amd_buffer_access) return describe_access(inst);
    if (inst->effect == amd_load_to_lds)
        return (Action){ACT_COPY, .count = 1, .observed = first_inputs(inst->needed),
                        .queues = QUEUE_BIT(GLOBAL) | QUEUE_BIT(COPY),
                        .commits = QUEUE_BIT(GLOBAL) | QUEUE_BIT(COPY)};
    if (inst->effect == amd_wait_counts) return describe_wait(inst);
    if (inst->effect == amd_fence) return describe_fence(inst);
    if (inst->effect == emu_block_barrier)
        return (Action){ACT_BARRIER, .count = 1, .observed = first_inputs(2)};
    if (inst->effect == emu_branch) return (Action){ACT_BRANCH, .count = inst->guard != NO_SLOT};
    if (inst->effect == emu_return || (inst->effect == emu_trap && !inst->guard))
        return (Action){.kind = ACT_END};
    return (Action){.kind = inst->effect == emu_nothing ? ACT_ORDER : ACT_FREE};
}

static Action describe(const Gpu *gpu, const Inst *inst) {
    Chip chip = ((const AmdGpu *)gpu)->chip;
    return inst->matrix_flops ? describe_product(chip, inst)
           : inst->compute    ? describe_compute(chip, inst)
                              : describe_effect(inst);
}

const Timing amd_timing = {describe, amd_observe};
