// Runs one warp: picks among its diverged paths, masks results, and tracks which register bits are
// uninitialized and which registers are in flight.
#include "machine.h"

#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { GARBAGE = 0x7EADBEEF };

LaneMask emu_nonzero_lanes(const uint32_t *values, int lanes) {
    LaneMask mask = 0;
#ifdef __SSE2__
    for (int lane = 0; lane < lanes; lane += 16) {
        const __m128i *words = (const __m128i *)(values + lane);
        __m128i low = _mm_packs_epi32(_mm_loadu_si128(words), _mm_loadu_si128(words + 1));
        __m128i high = _mm_packs_epi32(_mm_loadu_si128(words + 2), _mm_loadu_si128(words + 3));
        int zeros = _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_packs_epi16(low, high), _mm_setzero_si128()));
        mask |= (LaneMask)(~zeros & 0xFFFF) << lane;
    }
#else
    EACH_LANE(lane, lanes) mask |= (LaneMask)(values[lane] != 0) << lane;
#endif
    return mask;
}

static void blend(uint32_t *restrict into, const uint32_t *restrict from, LaneMask mask, int lanes) {
    for (int base = 0; base < lanes; base += 32) {
        uint32_t half = (uint32_t)(mask >> base);
        for (int i = 0; i < 32; i++) {
            uint32_t taken = -(half >> i & 1);
            into[base + i] = (from[base + i] & taken) | (into[base + i] & ~taken);
        }
    }
}

// ---- Uninitialized bits. A slot's row of them is valid only on the lanes that are not `defined`, and only
// once it has a `blame`; until then those lanes are garbage throughout.

static uint32_t *undefined_bits(Warp *warp, Slot slot) {
    uint32_t *bits = warp->undefined + (size_t)slot * (size_t)warp->lanes;
    static const uint32_t zeros[MAX_LANES];
    if (!warp->blame[slot]) {
        memset(bits, 0xFF, (size_t)warp->lanes * sizeof *bits);
        EACH_ACTIVE(lane, ~warp->defined[slot] & warp->live) emu_slot(warp, slot)[lane] = GARBAGE;
    }
    blend(bits, zeros, warp->defined[slot], warp->lanes);
    return bits;
}

const uint32_t *emu_undefined(Warp *warp, Slot slot, LaneMask lanes) {
    return warp->launch->checks && lanes & ~warp->defined[slot] ? undefined_bits(warp, slot) : NULL;
}

static void set_undefined(Warp *warp, Slot slot, LaneMask lanes, const uint32_t *bits, const Inst *blame) {
    LaneMask spoiled = bits ? emu_nonzero_lanes(bits, warp->lanes) & lanes : 0;
    warp->defined[slot] |= lanes;
    if (!spoiled) return;
    blend(undefined_bits(warp, slot), bits, lanes, warp->lanes);
    warp->defined[slot] &= ~spoiled;
    warp->blame[slot] = blame;
}

void emu_write(Warp *warp, Slot slot, LaneMask lanes, const uint32_t *values, const uint32_t *undefined) {
    if (slot == NO_SLOT) return;
    if (lanes == warp->live)
        copy_lanes(emu_slot(warp, slot), values, warp->lanes);
    else
        blend(emu_slot(warp, slot), values, lanes, warp->lanes);
    if (warp->launch->checks) set_undefined(warp, slot, lanes, undefined, warp->inst);
}

void emu_write_uniform(Warp *warp, Slot slot, LaneMask lanes, uint32_t value) {
    uint32_t values[MAX_LANES];
    EACH_LANE(lane, MAX_LANES) values[lane] = value;
    emu_write(warp, slot, lanes, values, NULL);
}

void emu_need_defined(Warp *warp, Slot slot, LaneMask lanes, uint32_t bits, const char *use) {
    const uint32_t *undefined = emu_undefined(warp, slot, lanes);
    if (!undefined) return;
    EACH_ACTIVE(lane, lanes) {
        if (!(undefined[lane] & bits)) continue;
        emu_report(warp, lane, STATUS_UNINITIALIZED, "data that was never written reaches %s", use);
        if (warp->blame[slot]) emu_report_inst("first read", warp->blame[slot]);
        emu_abort(warp->launch);
    }
}

uint32_t emu_uniform_input(Warp *warp, const Inst *inst, int input, LaneMask lanes) {
    const uint32_t *values = emu_slot(warp, inst->in[input]);
    uint32_t first = values[first_lane(lanes)], differences[MAX_LANES];
    EACH_LANE(lane, warp->lanes) differences[lane] = values[lane] ^ first;
    LaneMask others = emu_nonzero_lanes(differences, warp->lanes) & lanes;
    if (others)
        EMU_FAULT(warp, first_lane(others), STATUS_ILLEGAL_INSTRUCTION,
                  "an operand must be the same on all lanes, but is both %#x and %#x", first,
                  values[first_lane(others)]);
    return first;
}

// ---- Registers in flight

void emu_put_in_flight(Warp *warp, Slot slot, QueueKind queue, bool read_only) {
    if (!warp->flights) return;
    warp->flights[slot] = (Flight){
        .time = warp->queues[queue].time, .queue = queue, .read_only = read_only, .inst = warp->inst};
}

static bool in_flight(const Warp *warp, Slot slot) {
    return warp->flights && warp->flights[slot].time > warp->queues[warp->flights[slot].queue].done;
}

void emu_check_landed(Warp *warp, Slot slot, bool writing) {
    if (!in_flight(warp, slot) || (warp->flights[slot].read_only && !writing)) return;
    emu_report(warp, -1, STATUS_RACE, "a register is %s while in flight: no wait covers it",
               writing ? "written" : "read");
    emu_report_inst("in use by", warp->flights[slot].inst);
    emu_abort(warp->launch);
}

static void track_flights(Warp *warp, const Inst *inst) {
    if (inst->flags & INST_MOVE) {
        for (int i = 0; i < inst->out_count; i++) {
            Flight source = warp->flights[inst->in[i * inst->in_count / inst->out_count]];
            if (!source.inst) emu_check_landed(warp, inst->out[i], true);
            warp->flights[inst->out[i]] = source.read_only ? (Flight){0} : source;
        }
        return;
    }
    for (int i = 0; i < inst->in_count; i++) emu_check_landed(warp, inst->in[i], false);
    for (int i = 0; i < inst->out_count; i++) {
        emu_check_landed(warp, inst->out[i], true);
        warp->flights[inst->out[i]] = (Flight){.written_at_fence = warp->register_fences + 1};
    }
}

// ---- Pure instructions

typedef uint32_t Row[MAX_LANES];

// Adds to `spoiled` the result bits that change when the garbage in the inputs does.
static void try_other_garbage(Warp *warp, const Inst *inst, const uint32_t *const *undefined, Row *spoiled) {
    Launch *launch = warp->launch;
    Operands *io = &launch->operands;
    Row *results = launch->staging, *inputs = spoiled + MAX_OPERANDS, *others = inputs + MAX_OPERANDS;
    for (int i = 0; i < inst->out_count; i++) io->out[i] = others[i];
    // All zeros, all ones (a NaN in every format, which even a zero factor lets through), the largest
    // positive integer, and the complement.
    static const uint32_t patterns[][2] = {{0, 0}, {~0U, 0}, {0x7F7F7F7F, 0}, {~0U, ~0U}};
    for (int trial = 0; trial < COUNT_OF(patterns); trial++) {
        for (int i = 0; i < inst->in_count; i++) {
            if (!undefined[i]) continue;
            const uint32_t *values = emu_slot(warp, inst->in[i]);
            EACH_LANE(lane, warp->lanes) {
                uint32_t garbage = patterns[trial][0] ^ (patterns[trial][1] & values[lane]);
                inputs[i][lane] = (values[lane] & ~undefined[i][lane]) | (garbage & undefined[i][lane]);
            }
            io->in[i] = inputs[i];
        }
        inst->compute(inst, io);
        for (int i = 0; i < inst->out_count; i++)
            EACH_LANE(lane, warp->lanes) spoiled[i][lane] |= others[i][lane] ^ results[i][lane];
    }
}

// A few samples could miss the one value that makes a comparison true, so those spoil by rule.
static void spoil_strictly(Warp *warp, const Inst *inst, const uint32_t *const *undefined, Row *spoiled) {
    int bits = 8 * type_bytes(inst->from);
    uint32_t relevant = bits < 32 ? (1U << bits) - 1 : ~0U;
    for (int i = 0; i < inst->in_count; i++)
        for (int j = 0; undefined[i] && j < inst->out_count; j++)
            EACH_LANE(lane, warp->lanes) spoiled[j][lane] |= (undefined[i][lane] & relevant) != 0;
}

static void compute_on_garbage(Warp *warp, const Inst *inst, LaneMask active, LaneMask read) {
    Launch *launch = warp->launch;
    Row *results = launch->staging, *spoiled = results + MAX_OPERANDS;
    const uint32_t *undefined[MAX_OPERANDS];
    const Inst *blame = inst;
    for (int i = 0; i < inst->in_count; i++) {
        undefined[i] = emu_undefined(warp, inst->in[i], read);
        if (undefined[i] && warp->blame[inst->in[i]]) blame = warp->blame[inst->in[i]];
    }
    for (int i = 0; i < inst->out_count; i++) launch->operands.out[i] = results[i];
    inst->compute(inst, &launch->operands);
    memset(spoiled, 0, inst->out_count * sizeof(Row));
    if (inst->flags & INST_STRICT)
        spoil_strictly(warp, inst, undefined, spoiled);
    else
        try_other_garbage(warp, inst, undefined, spoiled);
    for (int i = 0; i < inst->out_count; i++) {
        if (inst->out[i] == NO_SLOT) continue;
        blend(emu_slot(warp, inst->out[i]), results[i], active, warp->lanes);
        set_undefined(warp, inst->out[i], active, spoiled[i], blame);
    }
}

static bool reads_garbage(const Warp *warp, const Inst *inst, LaneMask read) {
    LaneMask defined = ~(LaneMask)0;
    for (int i = 0; i < inst->in_count; i++) defined &= warp->defined[inst->in[i]];
    return read & ~defined;
}

static void compute(Warp *warp, const Inst *inst, LaneMask active) {
    Launch *launch = warp->launch;
    Operands *io = &launch->operands;
    // In locals, since any store to `io` might change them.
    const Slot *in = inst->in, *out = inst->out;
    uint32_t *values = warp->values;
    size_t lanes = (size_t)warp->lanes, in_count = inst->in_count, out_count = inst->out_count;
    bool checks = launch->checks;
    LaneMask read = inst->flags & INST_CROSS_LANE ? warp->live : active;
    io->active = active;
    for (size_t i = 0; i < in_count; i++) io->in[i] = values + in[i] * lanes;
    if (checks && reads_garbage(warp, inst, read)) {
        compute_on_garbage(warp, inst, active, read);
    } else if (active == warp->live && !(inst->flags & INST_OVERLAPS)) {
        for (size_t i = 0; i < out_count; i++) io->out[i] = values + out[i] * lanes;
        for (size_t i = 0; checks && i < out_count; i++) warp->defined[out[i]] = active;
        inst->compute(inst, io);
    } else {
        for (size_t i = 0; i < out_count; i++) io->out[i] = launch->staging[i];
        inst->compute(inst, io);
        for (size_t i = 0; i < out_count; i++) emu_write(warp, out[i], active, io->out[i], NULL);
    }
}

// ---- Paths

static void remove_path(Warp *warp, int index) {
    warp->paths[index] = warp->paths[--warp->path_count];
}

// Joins the running path with any other at the same instruction.
static void merge_path(Warp *warp) {
    Path *path = &warp->paths[warp->path];
    for (int i = 0; i < warp->path_count; i++) {
        if (i == warp->path || warp->paths[i].pc != path->pc) continue;
        warp->paths[i] = (Path){.pc = path->pc, .lanes = warp->paths[i].lanes | path->lanes};
        remove_path(warp, warp->path);
        return;
    }
}

// The lanes that did not jump or exit step to the next instruction.
static void advance_rest(Warp *warp, LaneMask gone) {
    Path *path = &warp->paths[warp->path];
    path->lanes &= ~gone;
    path->pc++;
    if (path->lanes)
        merge_path(warp);
    else
        remove_path(warp, warp->path);
}

// The path's other lanes go on.
Step emu_branch(Warp *warp, const Inst *inst, LaneMask active) {
    if (active != warp->paths[warp->path].lanes) {
        advance_rest(warp, active);
        warp->path = warp->path_count++;
        warp->paths[warp->path] = (Path){.lanes = active};
    }
    warp->paths[warp->path].pc = inst->target;
    merge_path(warp);
    return STEP_MOVED;
}

Step emu_return(Warp *warp, const Inst *inst UNUSED, LaneMask active) {
    advance_rest(warp, active);
    warp->live &= ~active;
    for (int i = 0; i < warp->path_count; i++) warp->paths[i].gathering = false;
    if (!warp->live) emu_warp_finished(warp);
    return STEP_MOVED;
}

static bool pick_path(Warp *warp) {
    const Inst *code = warp->launch->kernel->code.items;
    int64_t best = INT64_MAX;
    for (int i = 0; i < warp->path_count; i++) {
        const Path *path = &warp->paths[i];
        int64_t order = code[path->pc].rank + ((int64_t)path->gave_way << 32);
        if (path->gathering || order >= best) continue;
        best = order;
        warp->path = i;
    }
    if (best == INT64_MAX) return false;
    if (warp->paths[warp->path].gave_way)
        for (int i = 0; i < warp->path_count; i++) warp->paths[i].gave_way = false;
    return true;
}

// ---- One instruction

static LaneMask apply_guard(Warp *warp, const Inst *inst, LaneMask lanes) {
    if (warp->flights) emu_check_landed(warp, inst->guard, false);
    if (warp->launch->checks && lanes & ~warp->defined[inst->guard])
        emu_need_defined(warp, inst->guard, lanes, 1, inst->flags & INST_BRANCH ? "a branch" : "a guard");
    LaneMask set = emu_nonzero_lanes(emu_slot(warp, inst->guard), warp->lanes);
    return lanes & (inst->flags & INST_GUARD_NOT ? ~set : set);
}

// Whether all the lanes that run a collective instruction together have reached it.
static bool gathered(Warp *warp, const Inst *inst, LaneMask here, LaneMask active) {
    LaneMask members = warp->live;
    if (inst->flags & INST_MEMBERS) {
        const uint32_t *masks = emu_slot(warp, inst->in[inst->in_count - 1]);
        members = 0;
        EACH_ACTIVE(lane, active) {
            if (!(masks[lane] >> lane & 1))
                EMU_FAULT(warp, lane, STATUS_ILLEGAL_INSTRUCTION, "the lane is not in its own member mask");
            members |= masks[lane] & warp->live;
        }
    }
    if (members & ~here) return false;
    if (members & ~active)
        EMU_FAULT(warp, first_lane(members & ~active), STATUS_ILLEGAL_INSTRUCTION,
                  "a guard keeps the lane out of an instruction that the warp must run together");
    return true;
}

static Step execute(Warp *warp, const Inst *inst, LaneMask active) {
    warp->active = active;
    if (warp->flights && !(inst->flags & INST_OWN_FLIGHT)) track_flights(warp, inst);
    if (inst->flags & INST_LISTED) emu_note_form(warp, "%s", "");
    warp->launch->stats.matrix_flops += (uint64_t)inst->matrix_flops;
    if (inst->compute) {
        compute(warp, inst, active);
        return STEP_NEXT;
    }
    for (int i = 0; warp->launch->checks && i < inst->needed; i++)
        if (active & ~warp->defined[inst->in[i]])
            emu_need_defined(warp, inst->in[i], active, ~0U, "an address or a control operand");
    return inst->effect(warp, inst, active);
}

void emu_run_warp(Warp *warp, int budget) {
    static const uint64_t never = 0;
    const Inst *code = warp->launch->kernel->code.items;
    warp->yields = false;
    while (budget-- > 0 && warp->live && !warp->yields) {
        if (warp->path_count == 1 && !warp->paths[0].gathering) {
            warp->path = 0;
            warp->paths[0].gave_way = false;
        } else if (!pick_path(warp)) {
            emu_sleep(warp, &never, "lanes that are at another instruction", false);
            return;
        }
        Path *path = &warp->paths[warp->path];
        const Inst *inst = warp->inst = &code[path->pc];
        LaneMask active = inst->guard ? apply_guard(warp, inst, path->lanes) : path->lanes;
        if (active && inst->flags & (INST_ALIGNED | INST_MEMBERS) &&
            !gathered(warp, inst, path->lanes, active)) {
            path->gathering = true;
            continue;
        }
        Step step = active ? execute(warp, inst, active) : STEP_NEXT;
        if (step == STEP_RETRY) return;
        warp->launch->stats.instructions += !(inst->flags & INST_HELPER);
        if (step == STEP_MOVED) continue;
        path->pc++;
        if (warp->path_count > 1) merge_path(warp);
    }
}

Step emu_trap(Warp *warp, const Inst *inst UNUSED, LaneMask active) {
    EMU_FAULT(warp, first_lane(active), STATUS_TRAP, "the kernel stopped itself");
}

Step emu_nothing(Warp *warp UNUSED, const Inst *inst UNUSED, LaneMask active UNUSED) {
    return STEP_NEXT;
}

Step emu_yield(Warp *warp, const Inst *inst UNUSED, LaneMask active UNUSED) {
    warp->yields = true;
    return STEP_NEXT;
}
