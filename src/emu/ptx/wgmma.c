// Hopper's products of a warpgroup [PTX 9.7.15]. Each warp computes its 16 rows when it issues them; the
// operands and results then count as in use until a wait covers them.
#include "decode.h"

#include <math.h>
#include <string.h>

enum { GROUP_M = 64, WARP_M = 16, MOST_N = 256, MOST_K = 32, A_REGISTERS = 4 };
enum { RECENT_VISITS = 256, RECENT_COMMITS = 16 };

// Inputs. A is a descriptor or a fragment. The results are the accumulators.
enum { IN_B = 0, IN_ACCUMULATES = 2, IN_A = 3 };

typedef struct GroupProduct {
    Product product;
    bool a_in_registers, a_mn_major, b_mn_major, negates;
} GroupProduct;

// ---- The four warps do the same

typedef struct Visit {
    const Inst *inst;
    uint64_t number, operands;
} Visit;

typedef struct Warpgroups {
    uint64_t counts[MOST_WARPS], commits;
    uint32_t committed_at[MOST_WARPS][RECENT_COMMITS]; // in each warp's own time
    Visit visits[MOST_WARPS / GROUP_WARPS][RECENT_VISITS];
} Warpgroups;

void ptx_reset_warpgroups(Block *block) {
    Warpgroups *groups = ptx_block(block)->warpgroups;
    if (groups) memset(groups, 0, sizeof *groups);
}

static Warpgroups *warpgroups_of(Warp *warp) {
    Launch *launch = warp->launch;
    if (warp->live != UINT32_MAX || (warp->index | (GROUP_WARPS - 1)) >= launch->block_warps)
        EMU_FAULT(warp, -1, STATUS_ILLEGAL_INSTRUCTION, "a whole warpgroup must run this");
    Warpgroups **groups = &ptx_block(warp->block)->warpgroups;
    if (!*groups) *groups = NEW(&launch->arena, Warpgroups);
    return *groups;
}

void ptx_join_warpgroup(Warp *warp, uint64_t operands) {
    Warpgroups *groups = warpgroups_of(warp);
    uint64_t number = ++groups->counts[warp->index];
    Visit *visit = &groups->visits[warp->index / GROUP_WARPS][number % RECENT_VISITS];
    if (visit->number < number) *visit = (Visit){warp->inst, number, operands};
    if (visit->number > number ||
        (visit->operands == operands && !strcmp(visit->inst->text, warp->inst->text)))
        return;
    emu_report(warp, -1, STATUS_ILLEGAL_INSTRUCTION,
               "the warps of a warpgroup differ in an instruction or its operands");
    emu_report_inst("another ran", visit->inst);
    emu_abort(warp->launch);
}

void ptx_check_warpgroups(Warp *last) {
    const Warpgroups *groups = ptx_block(last->block)->warpgroups;
    for (int i = 0; groups && i < last->launch->block_warps; i++) {
        uint64_t count = groups->counts[i];
        if (count <= groups->counts[i / GROUP_WARPS * GROUP_WARPS + (i + 1) % GROUP_WARPS]) continue;
        Warp *warp = &last->block->warps[i];
        warp->inst = groups->visits[i / GROUP_WARPS][count % RECENT_VISITS].inst;
        EMU_FAULT(warp, -1, STATUS_ILLEGAL_INSTRUCTION, "not all the warps of the warpgroup ran this");
    }
}

// ---- Registers

static void check_fenced(Warp *warp, Slot slot) {
    if (warp->register_fences && warp->flights[slot].written_at_fence <= warp->register_fences) return;
    EMU_FAULT(warp, -1, STATUS_RACE,
              "wgmma.fence is missing between a write of a register and its use in a product");
}

static bool chains(const Inst *earlier, const Inst *inst) {
    return earlier && earlier->effect == inst->effect && earlier->out_count == inst->out_count &&
           earlier->type == inst->type;
}

static void claim_registers(Warp *warp, const Inst *inst, bool accumulates) {
    if (!warp->flights) return;
    for (int i = 0; i < inst->in_count; i++) emu_check_landed(warp, inst->in[i], false);
    for (int i = inst->needed; i < inst->in_count; i++) {
        check_fenced(warp, inst->in[i]);
        emu_put_in_flight(warp, inst->in[i], QUEUE_PRODUCT, true);
    }
    for (int i = 0; i < inst->out_count; i++) {
        const Flight *flight = &warp->flights[inst->out[i]];
        if (flight->read_only || !chains(flight->inst, inst)) emu_check_landed(warp, inst->out[i], true);
        if (accumulates || !warp->register_fences) check_fenced(warp, inst->out[i]);
        emu_put_in_flight(warp, inst->out[i], QUEUE_PRODUCT, false);
    }
}

// ---- Operands

static uint64_t uniform_descriptor(Warp *warp, const Inst *inst, int input) {
    return emu_uniform_input(warp, inst, input, warp->live) |
           (uint64_t)emu_uniform_input(warp, inst, input + 1, warp->live) << 32;
}

static SharedOperand describe(Warp *warp, uint64_t descriptor, ValueType type, bool mn_major) {
    static const int swizzles[] = {0, 128, 64, 32};
    if (descriptor >> 49 & 7) EMU_FAULT(warp, -1, STATUS_LIMIT, "a matrix descriptor has a base offset");
    return ptx_shared_operand(descriptor, swizzles[descriptor >> 62], type, mn_major);
}

// The manual does not say which warp reads which rows, so each one counts as reading them all.
static void read_shared_a(Warp *warp, Stamp stamp, const SharedOperand *operand, const Dense *a) {
    for (int i = 0; i < GROUP_WARPS; i++) {
        bool is_own = i == warp->index % GROUP_WARPS;
        if (is_own || warp->launch->checks)
            ptx_read_operand(warp, stamp, warp->block, operand, i * WARP_M, WARP_M, is_own ? a : NULL);
    }
}

static void read_register_a(Warp *warp, const Inst *inst, const Product *product, const Dense *a) {
    static const uint32_t none[WARP_LANES];
    const uint32_t *registers[A_REGISTERS], *undefined[A_REGISTERS];
    bool any_garbage = false;
    for (int i = 0; i < A_REGISTERS; i++) {
        registers[i] = emu_slot(warp, inst->in[IN_A + i]);
        undefined[i] = emu_undefined(warp, inst->in[IN_A + i], warp->live);
        any_garbage |= undefined[i] != NULL;
        if (!undefined[i]) undefined[i] = none;
    }
    ptx_gather_a(product, registers, a->values);
    if (!any_garbage) return;
    float marks[WARP_M * MOST_K];
    ptx_gather_a(product, undefined, marks);
    for (int i = 0; i < WARP_M * product->k; i++) {
        if (marks[i] == 0) continue;
        a->values[i] = NAN;
        a->garbage[i / product->k] = true;
    }
}

// ---- Uninitialized elements

// Garbage can be a NaN, so only an integer zero cancels it.
static bool spoils(const Product *product, const Dense *a, const Dense *b, int row, int column) {
    if (!a->garbage[row] && !b->garbage[column]) return false;
    if (product->d != TYPE_S32) return true;
    for (int k = 0; k < product->k; k++) {
        float x = a->values[row * product->k + k], y = b->values[k * product->n + column];
        if (x != 0 && y != 0 && isnan(x * y)) return true;
    }
    return false;
}

// An integer sum cannot take a NaN.
static void replace_nans(float *values, int count) {
    for (int i = 0; i < count; i++)
        if (isnan(values[i])) values[i] = 1;
}

static void mark_results(Warp *warp, const Inst *inst, const Dense *a, const Dense *b, bool accumulates) {
    const Product *product = inst->detail;
    bool any_garbage = memchr(a->garbage, true, WARP_M) || memchr(b->garbage, true, (size_t)product->n);
    int per = product->d == TYPE_F16 ? 2 : 1;
    for (int i = 0; i < inst->out_count; i++) {
        Slot slot = inst->out[i];
        if (!any_garbage) {
            if (!accumulates) warp->defined[slot] = warp->live;
            continue;
        }
        uint32_t values[WARP_LANES], spoiled[WARP_LANES] = {0};
        const uint32_t *old = accumulates ? emu_undefined(warp, slot, warp->live) : NULL;
        if (old) memcpy(spoiled, old, sizeof spoiled);
        for (int j = 0; j < per; j++) {
            EACH_LANE(lane, WARP_LANES) {
                int element = ptx_result_element(product->n, lane, per * i + j);
                if (spoils(product, a, b, element / product->n, element % product->n))
                    spoiled[lane] |= per == 1 ? ~0U : 0xFFFFU << 16 * j;
            }
        }
        memcpy(values, emu_slot(warp, slot), sizeof values);
        emu_write(warp, slot, warp->live, values, spoiled);
    }
    if (any_garbage && product->d == TYPE_S32) {
        replace_nans(a->values, WARP_M * product->k);
        replace_nans(b->values, product->k * product->n);
    }
}

// ---- Instructions

static const char *major_name(const SharedOperand *operand) {
    return operand->mn_major ? "mn" : "k";
}

static Step multiply(Warp *warp, const Inst *inst, LaneMask active) {
    const GroupProduct *group = inst->detail;
    const Product *product = &group->product;
    bool accumulates = emu_uniform_input(warp, inst, IN_ACCUMULATES, active);
    uint64_t b_bits = uniform_descriptor(warp, inst, IN_B),
             a_bits = group->a_in_registers ? 0 : uniform_descriptor(warp, inst, IN_A);
    ptx_join_warpgroup(warp, (a_bits * 0x9E3779B97F4A7C15 + b_bits) * 3 + accumulates);
    claim_registers(warp, inst, accumulates);

    float a_values[WARP_M * MOST_K], b_values[MOST_K * MOST_N];
    bool a_garbage[WARP_M] = {0}, b_garbage[MOST_N] = {0};
    Dense a = {a_values, product->k, 1, a_garbage}, b = {b_values, 1, product->n, b_garbage};
    Stamp stamp = emu_stamp(warp, QUEUE_PRODUCT, inst->read_site, SEVERAL_LANES);
    SharedOperand a_shared = {0}, b_shared = describe(warp, b_bits, product->b, group->b_mn_major);
    if (!group->a_in_registers) a_shared = describe(warp, a_bits, product->a, group->a_mn_major);
    emu_note_form(warp, " a=%s a_swizzle=%d b=%s b_swizzle=%d%s",
                  group->a_in_registers ? "reg" : major_name(&a_shared), a_shared.swizzle,
                  major_name(&b_shared), b_shared.swizzle, group->negates ? " negated=1" : "");
    if (group->a_in_registers)
        read_register_a(warp, inst, product, &a);
    else
        read_shared_a(warp, stamp, &a_shared, &a);
    ptx_read_operand(warp, stamp, warp->block, &b_shared, 0, product->n, &b);
    for (int i = 0; group->negates && i < WARP_M * product->k; i++) a_values[i] = -a_values[i];

    if (warp->launch->checks) mark_results(warp, inst, &a, &b, accumulates);
    uint32_t *results[MAX_OPERANDS];
    for (int i = 0; i < inst->out_count; i++) results[i] = emu_slot(warp, inst->out[i]);
    ptx_multiply(product, a_values, b_values, (Scales){0},
                 accumulates ? (const uint32_t *const *)results : NULL, results);
    warp->queues[QUEUE_PRODUCT].busy |= active;
    return STEP_NEXT;
}

static Step fence(Warp *warp, const Inst *inst UNUSED, LaneMask active UNUSED) {
    warp->register_fences++;
    return STEP_NEXT;
}

static Step commit(Warp *warp, const Inst *inst, LaneMask active) {
    Warpgroups *groups = warpgroups_of(warp);
    groups->commits++;
    groups->committed_at[warp->index][warp->queues[QUEUE_PRODUCT].time % RECENT_COMMITS] =
        emu_tick(warp, &warp->queues[QUEUE_NONE].time);
    return emu_commit_group(warp, inst, active);
}

// CUTLASS frees a slot on the word of one warp, so only strict checks deny that its wait speaks for the other
// three. All four count the same times.
static Step wait(Warp *warp, const Inst *inst, LaneMask active) {
    Launch *launch = warp->launch;
    Warpgroups *groups = warpgroups_of(warp);
    emu_wait(warp, QUEUE_PRODUCT, active, (int)inst->offset);
    uint32_t done = warp->queues[QUEUE_PRODUCT].done;
    for (int i = 0; i < GROUP_WARPS && !(launch->rules & RULE_OWN_WAIT); i++) {
        const Warp *other = &warp->block->warps[warp->index / GROUP_WARPS * GROUP_WARPS + i];
        if (other->queues[QUEUE_PRODUCT].time <= done) {
            emu_sleep(warp, &groups->commits, "the rest of its warpgroup", false);
            return STEP_RETRY;
        }
        clock_learn(launch, &warp->clock, other->agent + launch->queue_agent[QUEUE_PRODUCT], done);
        if (other != warp && done >= warp->block->cluster->birth)
            clock_learn_order(launch, &warp->clock, other->agent,
                              groups->committed_at[other->index][done % RECENT_COMMITS]);
    }
    emu_converge(warp);
    return STEP_NEXT;
}

// ---- Decoding

static void begin(Decoder *d) {
    if (d->sm != 90 || !d->is_specific) ptx_fail(d, "this needs sm_90a");
    ptx_need_aligned(d);
    d->inst.queue = QUEUE_PRODUCT;
}

static void read_signs_and_orders(Decoder *d, GroupProduct *group, int bits) {
    if (group->product.d == TYPE_S32) return;
    int64_t sign = ptx_immediate(d, -1, 1);
    sign *= ptx_immediate(d, -1, 1);
    if (!sign) ptx_fail(d, "a scale must be 1 or -1");
    group->negates = sign < 0;
    if (bits != 16) return;
    if (!group->a_in_registers) group->a_mn_major = ptx_immediate(d, 0, 1);
    group->b_mn_major = ptx_immediate(d, 0, 1);
}

static void decode_multiply(Decoder *d, int variant UNUSED) {
    GroupProduct *group = NEW(d->builder.arena, GroupProduct);
    Product *product = &group->product;
    begin(d);
    int bits = ptx_take_product(d, product, false), n = product->n;
    if (bits < 8 || bits > 32 || product->a > TYPE_E5M2 || product->b > TYPE_E5M2 || product->m != GROUP_M ||
        product->k * bits != 8 * MOST_K || n < 8 || n > MOST_N ||
        n % (product->d == TYPE_S32 && n > 32 ? 16 : 8))
        ptx_fail(d, "there is no product of this shape");
    product->m = WARP_M;
    product->is_coarse = product->a >= TYPE_E4M3;
    ptx_write_vector(d, PTX_B32, product->d == TYPE_F16 ? n / 4 : n / 2);
    const Term *a = ptx_operand(d);
    ptx_read(d, PTX_B64);
    ptx_read(d, PTX_PREDICATE);
    group->a_in_registers = a->kind == TERM_VECTOR;
    ptx_input_vector(d, a, group->a_in_registers ? PTX_B32 : PTX_B64,
                     group->a_in_registers ? A_REGISTERS : 1);
    read_signs_and_orders(d, group, bits);
    d->builder.kernel->uses_flight = true;
    d->inst.needed = group->a_in_registers ? IN_A : d->inst.in_count;
    d->inst.type = product->d;
    d->inst.detail = group;
    d->inst.matrix_flops = 2LL * WARP_M * n * product->k;
    d->inst.flags |= INST_OWN_FLIGHT;
    d->inst.read_site = ptx_site(d, (Site){.async_proxy = true});
    ptx_effect(d, multiply);
}

enum { FENCE, COMMIT, WAIT };

static void decode_ordering(Decoder *d, int variant) {
    begin(d);
    if (variant == WAIT) d->inst.offset = ptx_immediate(d, 0, INT32_MAX);
    ptx_protocol(d, variant == FENCE ? fence : variant == COMMIT ? commit : wait);
}

const Opcode ptx_wgmma_opcodes[] = {
    {"wgmma.mma_async", decode_multiply, 0, 90},
    {"wgmma.fence", decode_ordering, FENCE, 90},
    {"wgmma.commit_group", decode_ordering, COMMIT, 90},
    {"wgmma.wait_group", decode_ordering, WAIT, 90},
    {0},
};
