// Builds the kernel that a pass runs: the instructions that steer, with probes among them.
//
// Products give zeros, so nothing that feeds one is kept. Which stores reach a load is found as the slice
// runs, by the probes, and the slice is then built again. Warps synchronize only if data that steers passes
// between them, or for a record.
#include "pass.h"

#include <string.h>

enum { NO_PATH = INT32_MAX };

typedef struct Slicer {
    const Surveyor *surveyor;
    const Slice *other;
    Slice *made;
    const Flow *flow;
    Arena *arena;
    Kernel *slice;
    Slot *slots; // [the kernel's]
    Slot zero;
    int *starts; // [pc]: where it lies in the slice
    uint64_t *live;
    bool *is_opaque;       // [pc]
    int *barriers_to_read; // [pc]: the fewest on a path to a read of shared memory that steers
    bool *follows_read;    // [pc]: whether a path leads here from one
    bool synchronizes, lands_copies, watches_shared, watches_local;
} Slicer;

// ---- Choosing

static bool is_global(const Inst *inst) {
    return inst->space == SPACE_GLOBAL || inst->space == SPACE_GENERIC;
}

static bool writes_memory(ActionKind kind) {
    return kind == ACT_STORE || kind == ACT_ATOMIC || kind == ACT_COPY || kind == ACT_BULK;
}

static bool is_signal(const Inst *inst, ActionKind kind) {
    return is_access(kind) && inst->scope > SCOPE_BLOCK && is_global(inst) && !type_is_float(inst->type);
}

// A maximum over a product's zeros is zero too, which saves a softmax whose maximum steers.
static void find_opaque(Slicer *s) {
    bool *from_product = NEW_ARRAY(s->arena, bool, s->flow->kernel->slot_count);
    s->is_opaque = NEW_ARRAY(s->arena, bool, s->flow->kernel->code.count);
    for (int at = 0; at < s->flow->blocks.count; at++) {
        const BasicBlock *block = &s->flow->blocks.items[s->flow->order[at]];
        for (int pc = block->first; pc < block->end; pc++) {
            const Inst *inst = &s->flow->code[pc];
            const Action *action = &s->flow->actions[pc];
            bool any = false;
            for (int i = 0; i < inst->in_count; i++) any |= from_product[inst->in[i]];
            s->is_opaque[pc] = is_product(action->kind) || action->kind == ACT_TENSOR_ACCESS ||
                               (any && action->form & FORM_EXTREME);
            for (int i = 0; i < inst->out_count; i++)
                from_product[inst->out[i]] =
                    inst->out[i] &&
                    (inst->compute == emu_move ? from_product[inst->in[i]] : any || s->is_opaque[pc]);
        }
    }
}

static bool steers_by_shared(const Slicer *s, int pc) {
    ActionKind kind = s->flow->actions[pc].kind;
    Space space = s->flow->code[pc].space;
    bool reads =
        (kind == ACT_LOAD || kind == ACT_ATOMIC) && (space == SPACE_SHARED || space == SPACE_CLUSTER);
    return s->made->needs[pc] & NEED_RUN && (reads || s->surveyor->reads_shared[pc]);
}

// Where blocks communicate, no budget bounds what a missed store costs, so barriers in a row count as one.
static bool counts_as_barrier(const Slicer *s, const BasicBlock *block, int pc) {
    const Action *action = &s->flow->actions[pc];
    bool repeats = pc > block->first && action[-1].kind == ACT_BARRIER;
    return action->kind == ACT_BARRIER && !(repeats && s->made->communicates);
}

// These two facts only grow with the slice. Each function returns whether its own did.
static bool spread_from_reads(Slicer *s) {
    const Flow *flow = s->flow;
    bool grew = false;
    for (int at = 0; at < flow->blocks.count; at++) {
        const BasicBlock *block = &flow->blocks.items[flow->order[at]];
        bool follows = s->follows_read[block->first];
        for (int pc = block->first; pc < block->end; pc++)
            s->follows_read[pc] = follows |= steers_by_shared(s, pc);
        for (int i = 0; follows && i < 2; i++) {
            if (block->successors[i] == NO_BLOCK) continue;
            bool *next = &s->follows_read[flow->blocks.items[block->successors[i]].first];
            grew |= !*next;
            *next = true;
        }
    }
    return grew;
}

static bool spread_to_reads(Slicer *s) {
    const Flow *flow = s->flow;
    bool grew = false;
    for (int at = flow->blocks.count - 1; at >= 0; at--) {
        const BasicBlock *block = &flow->blocks.items[flow->order[at]];
        int64_t barriers = NO_PATH;
        for (int i = 0; i < 2; i++)
            if (block->successors[i] != NO_BLOCK)
                barriers =
                    min_of(barriers, s->barriers_to_read[flow->blocks.items[block->successors[i]].first]);
        for (int pc = block->end - 1; pc >= block->first; pc--) {
            barriers += barriers != NO_PATH && counts_as_barrier(s, block, pc);
            if (steers_by_shared(s, pc)) barriers = 0;
            grew |= barriers < s->barriers_to_read[pc];
            s->barriers_to_read[pc] = (int)barriers;
        }
    }
    return grew;
}

// A slice that only counts beside a record, which watches everything, skips the stores that come too late.
static bool watches_shared_at(const Slicer *s, int pc) {
    return s->watches_shared && !(s->other && s->follows_read[pc] && s->barriers_to_read[pc] == NO_PATH);
}

static uint8_t need_of(const Slicer *s, int pc) {
    const Inst *inst = &s->flow->code[pc];
    ActionKind kind = s->flow->actions[pc].kind;
    PassKind pass = s->made->kind;
    uint8_t need = s->is_opaque[pc] ? NEED_OPAQUE : 0;
    bool moves_global = kind == ACT_COPY || kind == ACT_BULK || (is_access(kind) && is_global(inst));
    bool may_be_local = inst->space == SPACE_LOCAL || inst->space == SPACE_GENERIC;
    bool is_watched = writes_memory(kind) && (kind >= ACT_COPY || inst->space != SPACE_GLOBAL) &&
                      (watches_shared_at(s, pc) || (s->watches_local && may_be_local && kind < ACT_COPY));
    if (kind == ACT_BRANCH || (kind == ACT_END && inst->effect == emu_return)) return NEED_RUN;
    if (kind == ACT_END) return NEED_GUARD;
    if ((s->surveyor->survey->graph->note_of[pc] != NO_NOTE ||
         (s->flow->actions[pc].is_argument && is_watched)) &&
        (pass == PASS_RECORD || kind == ACT_UNIT_PRODUCT || is_watched ||
         (pass == PASS_TRAFFIC && moves_global)))
        need |= NEED_OBSERVED;
    bool stores_shared = kind == ACT_STORE && inst->space == SPACE_SHARED;
    if (stores_shared && s->barriers_to_read[pc] <= 1 && s->surveyor->keeps_near_stores) need |= NEED_RUN;
    if (kind == ACT_AWAIT) return need | (s->synchronizes ? NEED_OBSERVED | NEED_RUN : NEED_OPAQUE);
    // Lanes that spin on flags of their own leave the spin one by one.
    if (inst->effect == emu_warp_barrier && s->made->communicates) need |= NEED_RUN;
    if (kind == ACT_MAP && (pass != PASS_COUNT || s->synchronizes)) need |= NEED_RUN;
    if (kind == ACT_WAIT && s->lands_copies && inst->queue != QUEUE_PRODUCT) need |= NEED_RUN;
    bool signals = kind == ACT_BULK && !s->flow->actions[pc].queues;
    if (s->synchronizes && (signals || (kind >= ACT_SETUP && kind <= ACT_CLUSTER_WAIT))) need |= NEED_RUN;
    return need;
}

static bool is_needed(const Slicer *s, const Feed *feed) {
    return (s->made->needs[feed->load] |
            (s->other && feed->space == SPACE_GLOBAL ? s->other->needs[feed->load] : 0)) &
           NEED_RUN;
}

static bool steers(const Slicer *s, int pc) {
    if (s->flow->actions[pc].kind != ACT_BULK) return s->made->needs[pc] & NEED_RUN;
    VEC_EACH(feed, &s->surveyor->feeds)
        if (feed->store == pc && is_needed(s, feed)) return true;
    return false;
}

// Returns whether that calls for more instructions.
static bool draw_conclusions(Slicer *s) {
    uint8_t *needs = s->made->needs;
    bool grew = false, polls = s->other && s->other->communicates;
    Slicer before = *s;
    bool communicated = s->made->communicates;
    VEC_EACH(feed, &s->surveyor->feeds) {
        if (!is_needed(s, feed)) continue;
        grew |= !(needs[feed->store] & NEED_RUN);
        needs[feed->store] |= NEED_RUN;
        s->synchronizes |= feed->space != SPACE_LOCAL;
        s->lands_copies |= s->flow->actions[feed->store].kind >= ACT_COPY;
        s->made->communicates |= feed->space == SPACE_GLOBAL;
    }
    for (int pc = 0; pc < s->flow->kernel->code.count; pc++) {
        const Inst *inst = &s->flow->code[pc];
        ActionKind kind = s->flow->actions[pc].kind;
        if (!(needs[pc] & NEED_RUN)) continue;
        s->synchronizes |= kind == ACT_BARRIER || kind == ACT_MAP;
        s->made->makes_maps |= kind == ACT_MAP;
        s->watches_shared |= s->surveyor->reads_shared[pc];
        s->synchronizes |= s->watches_shared;
        if (kind != ACT_LOAD && kind != ACT_ATOMIC) continue;
        s->watches_local |= inst->space == SPACE_LOCAL || inst->space == SPACE_GENERIC;
        s->watches_shared |= inst->space == SPACE_SHARED || inst->space == SPACE_CLUSTER;
        polls |= inst->scope > SCOPE_BLOCK && is_global(inst);
    }
    // A pass may end before the store that a poll waits for has run once.
    for (int pc = 0; polls && pc < s->flow->kernel->code.count; pc++) {
        ActionKind kind = s->flow->actions[pc].kind;
        if (!writes_memory(kind) || !is_signal(&s->flow->code[pc], kind)) continue;
        grew |= !(needs[pc] & NEED_RUN);
        needs[pc] |= NEED_RUN;
        s->synchronizes = s->made->communicates = true;
    }
    while (spread_from_reads(s)) grew = true;
    while (spread_to_reads(s)) grew = true;
    return grew || s->synchronizes != before.synchronizes || s->lands_copies != before.lands_copies ||
           s->watches_shared != before.watches_shared || s->watches_local != before.watches_local ||
           s->made->communicates != communicated;
}

static void choose_instructions(Slicer *s) {
    int count = s->flow->kernel->code.count;
    uint8_t *needs = s->made->needs = NEW_ARRAY(s->arena, uint8_t, count);
    s->follows_read = NEW_ARRAY(s->arena, bool, count);
    s->barriers_to_read = NEW_ARRAY(s->arena, int, count);
    for (int pc = 0; pc < count; pc++) s->barriers_to_read[pc] = NO_PATH;
    do {
        for (int pc = 0; pc < count; pc++) needs[pc] = (needs[pc] & ~NEED_OPAQUE) | need_of(s, pc);
        s->live = spread_needs(s->arena, s->flow, needs);
    } while (draw_conclusions(s));
}

// ---- Building. The slice numbers its slots anew, since every resident warp of the GPU has a copy.

static Slot slot_in_slice(Slicer *s, Slot slot) {
    if (slot != NO_SLOT && !s->slots[slot]) s->slots[slot] = (Slot)s->slice->slot_count++;
    return s->slots[slot];
}

// Inputs outside `wanted` become no operand. The last bit stands for all later inputs.
static Inst renamed(Slicer *s, const Inst *original, int64_t wanted, bool has_results) {
    Inst inst = *original;
    Slot *in = NEW_ARRAY(s->arena, Slot, inst.in_count), *out = NEW_ARRAY(s->arena, Slot, inst.out_count);
    for (int i = 0; i < inst.in_count; i++, wanted >>= 1)
        in[i] = wanted & 1 ? slot_in_slice(s, inst.in[i]) : NO_SLOT;
    for (int i = 0; has_results && i < inst.out_count; i++) out[i] = slot_in_slice(s, inst.out[i]);
    inst.in = in;
    inst.out = out;
    inst.guard = slot_in_slice(s, inst.guard);
    inst.flags &= ~(INST_LISTED | INST_HELPER);
    inst.matrix_flops = 0;
    return inst;
}

// Keeps the results that are live. Those of an opaque instruction become zeros.
static Inst pruned_move(Slicer *s, const Inst *original, const uint64_t *live, bool is_opaque) {
    Inst inst = renamed(s, original, 0, false);
    Slot *in = NEW_ARRAY(s->arena, Slot, inst.out_count), *out = (Slot *)inst.out;
    int count = 0;
    for (int i = 0; i < inst.out_count; i++) {
        if (!has_slot(live, original->out[i])) continue;
        in[count] = is_opaque ? s->zero : slot_in_slice(s, original->in[i]);
        out[count++] = slot_in_slice(s, original->out[i]);
    }
    inst.compute = emu_move;
    inst.effect = NULL;
    inst.in = in;
    inst.in_count = inst.out_count = (uint16_t)count;
    inst.flags &= INST_GUARD_NOT | INST_OVERLAPS;
    return inst;
}

static Step pass_await(Warp *warp, const Inst *inst, LaneMask active) {
    emu_write_uniform(warp, inst->out[0], active, 1);
    return STEP_NEXT;
}

static Inst probe_of(Slicer *s, int pc, Effect effect) {
    const Inst *original = &s->flow->code[pc];
    Subject *subject = NEW(s->arena, Subject);
    *subject = (Subject){.inst = renamed(s, original, s->flow->actions[pc].observed, effect == await_subject),
                         .pc = pc,
                         .steers = steers(s, pc)};
    Inst probe = subject->inst;
    probe.compute = NULL;
    probe.effect = effect;
    probe.detail = subject;
    probe.needed = 0;
    probe.flags &= INST_GUARD_NOT | INST_ALIGNED;
    return probe;
}

// Appends what stands for the instruction, last first. `live` holds the slots after it.
static void add_backward(Slicer *s, int pc, const uint64_t *live) {
    const Inst *original = &s->flow->code[pc];
    ActionKind kind = s->flow->actions[pc].kind;
    uint8_t need = s->made->needs[pc];
    Inst inst = {0};
    if (kind == ACT_AWAIT && s->synchronizes) {
        inst = probe_of(s, pc, await_subject);
        need = 0;
    } else if (kind == ACT_AWAIT && need & NEED_RUN) {
        inst = renamed(s, original, 0, true);
        inst.effect = pass_await;
        inst.needed = 0;
    } else if (need & NEED_RUN && (need & NEED_OPAQUE || original->compute == emu_move)) {
        inst = pruned_move(s, original, live, need & NEED_OPAQUE);
    } else if (need & NEED_RUN) {
        inst = renamed(s, original, -1, true);
        if (kind == ACT_BULK && !steers(s, pc)) inst.flags |= INST_HOLLOW;
    } else if (kind == ACT_END) {
        inst = renamed(s, original, 0, false);
        inst.effect = emu_trap;
        inst.needed = 0;
    }
    inst.rank = 3 * original->rank + 2;
    if (inst.compute || inst.effect) VEC_PUSH(s->arena, &s->slice->code, inst);
    // A load that steers is watched for the stores that reach it, and such a store is taken back in the end.
    bool is_watched =
        need && steers(s, pc) && (is_access(kind) || kind == ACT_BULK) && original->space != SPACE_PARAM;
    if (!(need & NEED_OBSERVED) && !is_watched) return;
    inst = probe_of(s, pc, observe_subject);
    inst.rank = 3 * original->rank + 1;
    VEC_PUSH(s->arena, &s->slice->code, inst);
}

static void add_block(Slicer *s, int index) {
    const BasicBlock *block = &s->flow->blocks.items[index];
    uint64_t *live = s->live + (size_t)index * (size_t)s->flow->words;
    s->starts[block->first] = s->slice->code.count;
    for (int pc = block->end - 1; pc >= block->first; pc--) {
        add_backward(s, pc, live);
        step_back(s->flow, pc, s->made->needs, live);
    }
    const Inst *first = &s->flow->code[block->first];
    VEC_PUSH(s->arena, &s->slice->code,
             (Inst){.effect = visit_block,
                    .offset = index,
                    .rank = 3 * first->rank,
                    .line = first->line,
                    .text = first->text});
    Inst *low = s->slice->code.items + s->starts[block->first];
    for (Inst *high = s->slice->code.items + s->slice->code.count - 1; low < high; low++, high--) {
        Inst swapped = *low;
        *low = *high;
        *high = swapped;
    }
}

Slice build_slice(Arena *arena, const Surveyor *surveyor, PassKind kind, const Slice *other) {
    const Flow *flow = surveyor->flow;
    const Kernel *kernel = flow->kernel;
    Slice made = {.kind = kind, .kernel = *kernel, .steers = NEW_ARRAY(arena, bool, kernel->code.count)};
    Slicer s = {.surveyor = surveyor,
                .other = other,
                .made = &made,
                .flow = flow,
                .arena = arena,
                .slice = &made.kernel,
                .slots = NEW_ARRAY(arena, Slot, kernel->slot_count),
                .zero = 1,
                .starts = NEW_ARRAY(arena, int, kernel->code.count),
                .synchronizes = kind == PASS_RECORD};
    find_opaque(&s);
    choose_instructions(&s);
    for (int pc = 0; pc < kernel->code.count; pc++) made.steers[pc] = steers(&s, pc);
    made.watches_shared = s.watches_shared;
    memset(&s.slice->code, 0, sizeof s.slice->code);
    memset(&s.slice->presets, 0, sizeof s.slice->presets);
    s.slice->slot_count = (int)s.zero + 1;
    VEC_PUSH(arena, &s.slice->presets, (Preset){PRESET_CONSTANT, 0, s.zero});
    for (int i = 0; i < flow->blocks.count; i++) add_block(&s, i);
    VEC_EACH(inst, &s.slice->code)
        if (inst->flags & INST_BRANCH) inst->target = s.starts[inst->target];
    VEC_EACH(preset, &kernel->presets)
        if (s.slots[preset->slot])
            VEC_PUSH(arena, &s.slice->presets, (Preset){preset->kind, preset->value, s.slots[preset->slot]});
    emu_share_slots(s.slice);
    return made;
}
