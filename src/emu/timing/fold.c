// Turns each block's instructions into nodes, less those that an assembler gets rid of: moves, dead code,
// repeated and loop-invariant arithmetic, and what a user's machine instruction includes for free.
#include "graph.h"

#include <string.h>

enum { FROM_OUTSIDE = -1, KEY_INPUTS = 6 };

// What is known of a slot, or of one result of an instruction.
typedef struct Fact {
    int node;        // that makes it in this block
    uint32_t number; // equal numbers are equal values. One from outside has its slot's.
    bool is_constant, is_invariant, is_divergent;
} Fact;

typedef struct Draft {
    Node node;
    VEC(Fact) inputs;
    uint32_t number; // of its first result
    int uses;
    bool has_absorbed, adds_constant;
} Draft;

typedef struct Folder {
    Arena *scratch;
    KernelGraph *graph;
    const Flow *flow;
    Fact *outside, *inside; // [slot]: as any block starts, and now
    int *written_in;        // [slot]: 1 + the block in which `inside` holds
    int *writers;           // [slot]: how many instructions of the current loop, or kernel, write it
    bool *hoisted;          // [slot]: its last writer left the loop
    const Loop *loop;       // the current one, if code leaves it
    int block;
    uint32_t numbers;
    VEC(Draft) drafts;
    VEC(Slot) written;
    Map repeats;
    bool grew;
} Folder;

static Fact fact_of(const Folder *f, Slot slot) {
    if (f->written_in[slot] == 1 + f->block) return f->inside[slot];
    Fact fact = f->outside[slot];
    fact.is_invariant =
        fact.is_constant || (f->loop && (!f->writers[slot] || (f->writers[slot] == 1 && f->hoisted[slot])));
    return fact;
}

static void define(Folder *f, Slot slot, Fact fact) {
    if (slot == NO_SLOT) return;
    if (f->written_in[slot] != 1 + f->block) VEC_PUSH(f->scratch, &f->written, slot);
    f->written_in[slot] = 1 + f->block;
    f->inside[slot] = fact;
    f->hoisted[slot] = fact.is_invariant;
}

static void add_input(Folder *f, Draft *draft, Fact fact) {
    if (fact.is_constant) return;
    VEC_PUSH(f->scratch, &draft->inputs, fact);
    if (fact.node != FROM_OUTSIDE) f->drafts.items[fact.node].uses++;
}

// ---- Absorbing

static bool can_absorb(const Draft *user, const Draft *maker) {
    unsigned forms = user->node.action.absorbs & maker->node.action.form;
    if (is_access(user->node.action.kind)) return maker->adds_constant;
    if (forms & (FORM_WIDEN | FORM_SIGN | FORM_PART)) return true;
    if (!forms || maker->uses > 1) return false;
    return forms & FORM_NARROW || (!user->has_absorbed && !maker->has_absorbed);
}

// The user reads the maker's inputs in place of its result.
static void absorb(Folder *f, Draft *user) {
    for (int i = 0, count = user->inputs.count; i < count; i++) {
        int index = user->inputs.items[i].node;
        Draft *maker = index == FROM_OUTSIDE ? NULL : &f->drafts.items[index];
        if (!maker || !maker->node.action.form) continue;
        int own = 0;
        for (int j = 0; j < count; j++) own += user->inputs.items[j].node == index;
        maker->uses -= own - 1;
        if (!can_absorb(user, maker)) {
            maker->uses += own - 1;
            continue;
        }
        maker->uses--;
        user->has_absorbed |= (user->node.action.absorbs & maker->node.action.form) < FORM_WIDEN;
        for (int j = 0; j < count; j++)
            if (user->inputs.items[j].node == index) user->inputs.items[j] = (Fact){.node = FROM_OUTSIDE};
        VEC_EACH(input, &maker->inputs) add_input(f, user, *input);
    }
}

static void drop_unused(Folder *f) {
    for (int i = f->drafts.count - 1; i >= 0; i--) {
        Draft *draft = &f->drafts.items[i];
        if (draft->uses || draft->node.action.kind != ACT_COMPUTE) continue;
        draft->node.action.kind = ACT_FREE;
        VEC_EACH(input, &draft->inputs)
            if (input->node != FROM_OUTSIDE) f->drafts.items[input->node].uses--;
    }
}

// ---- Instructions

// Returns the draft that already computes the same, or remembers that the next one does.
static const int *find_repeat(Folder *f, const Inst *inst) {
    if (inst->guard || inst->in_count > KEY_INPUTS || !inst->in_count) return NULL;
    uint64_t key[5 + KEY_INPUTS] = {(uintptr_t)inst->compute, (uint64_t)inst->offset, (uintptr_t)inst->detail,
                                    (uint64_t)inst->mode << 32 | inst->round << 16 | inst->out_count,
                                    (uint64_t)inst->op << 24 | inst->type << 16 | inst->from << 8 |
                                        inst->count};
    for (int i = 0; i < inst->in_count; i++) key[5 + i] = fact_of(f, inst->in[i]).number;
    const int *earlier = map_get(&f->repeats, key, sizeof key);
    if (!earlier)
        map_put(f->scratch, &f->repeats, key, sizeof key,
                arena_copy(f->scratch, &f->drafts.count, sizeof(int)));
    return earlier;
}

static Fact combine_inputs(const Folder *f, const Inst *inst, const Action *action) {
    bool is_pure = (inst->compute && action->kind <= ACT_COMPUTE) || action->kind == ACT_FREE;
    Fact all = {FROM_OUTSIDE, 0, is_pure && inst->in_count, is_pure, !inst->in_count || inst->matrix_flops};
    // A guard chooses between the new results and the old ones.
    for (int i = inst->guard ? -1 - inst->out_count : 0; i < inst->in_count; i++) {
        Fact fact = fact_of(f, i >= 0 ? inst->in[i] : i == -1 ? inst->guard : inst->out[-2 - i]);
        all.is_constant &= fact.is_constant;
        all.is_invariant &= fact.is_invariant;
        all.is_divergent |= fact.is_divergent;
    }
    if (inst->flags & INST_CROSS_LANE || action->kind == ACT_ATOMIC) all.is_divergent = true;
    all.is_divergent &= !action->gives_uniform;
    return all;
}

static void add_draft(Folder *f, int pc, Fact *result) {
    const Inst *inst = &f->flow->code[pc];
    Draft draft = {.node = {.action = f->flow->actions[pc], .pc = pc}, .number = result->number};
    Action *action = &draft.node.action;
    if (f->graph->figures->one_pipe && action->is_scalar_if_uniform && !result->is_divergent) {
        action->pipe = PIPE_NONE;
        action->queues = action->commits = 0;
    }
    for (int i = 0; i < inst->in_count; i++) add_input(f, &draft, fact_of(f, inst->in[i]));
    draft.adds_constant = action->form & FORM_ADD && draft.inputs.count <= inst->out_count && !inst->guard;
    if (inst->guard) add_input(f, &draft, fact_of(f, inst->guard));
    // A guarded result may be the old one. A product in the background starts from it.
    for (int i = 0; (inst->guard || action->kind == ACT_GROUP_PRODUCT) && i < inst->out_count; i++)
        if (action->kind <= ACT_COMPUTE || action->kind == ACT_GROUP_PRODUCT) {
            Fact old = fact_of(f, inst->out[i]);
            bool is_chained =
                old.node != FROM_OUTSIDE && f->drafts.items[old.node].node.action.kind == ACT_GROUP_PRODUCT;
            if (!is_chained && (inst->guard || old.node != FROM_OUTSIDE)) add_input(f, &draft, old);
        }
    result->node = f->drafts.count;
    VEC_PUSH(f->scratch, &f->drafts, draft);
}

static void fold_move(Folder *f, const Inst *inst) {
    Fact facts[MAX_OPERANDS];
    for (int i = 0; i < inst->out_count; i++)
        facts[i] = fact_of(f, inst->in_count ? inst->in[min_of(i, inst->in_count - 1)] : NO_SLOT);
    for (int i = 0; i < inst->out_count; i++) define(f, inst->out[i], facts[i]);
}

static void fold_instruction(Folder *f, int pc) {
    const Inst *inst = &f->flow->code[pc];
    const Action *action = &f->flow->actions[pc];
    bool is_free = action->kind == ACT_FREE, reads_parameter = action->is_argument;
    if (!(f->graph->needs[pc] & NEED_RUN) || (is_free && !inst->out_count)) return;
    if (is_free && !inst->guard) {
        fold_move(f, inst);
        return;
    }
    Fact result = combine_inputs(f, inst, action);
    result.number = f->numbers;
    f->numbers += inst->out_count;
    reads_parameter &= !result.is_divergent || !inst->out_count;
    result.is_invariant |= reads_parameter;
    if (!result.is_constant && !reads_parameter && !(result.is_invariant && f->loop)) {
        const int *earlier = action->kind == ACT_COMPUTE ? find_repeat(f, inst) : NULL;
        if (earlier) {
            result.node = *earlier;
            result.number = f->drafts.items[*earlier].number;
        } else {
            add_draft(f, pc, &result);
        }
        if (is_free) f->drafts.items[result.node].node.action = (Action){ACT_COMPUTE, PIPE_FLOAT, .count = 1};
    }
    for (int i = 0; i < inst->out_count; i++, result.number++) define(f, inst->out[i], result);
}

// ---- Blocks

static uint32_t value_of(const Folder *f, Fact fact) {
    uint32_t slots = (uint32_t)f->flow->kernel->slot_count;
    return fact.node != FROM_OUTSIDE ? slots + (uint32_t)fact.node : fact.number < slots ? fact.number : 0;
}

static void leave_block(Folder *f, Arena *arena, Schedule *schedule) {
    const uint64_t *live = f->graph->live + (size_t)f->block * (size_t)f->flow->words;
    VEC_EACH(slot, &f->written) {
        Fact fact = f->inside[*slot];
        if (!has_slot(live, *slot)) continue;
        f->grew |= fact.is_divergent && !f->outside[*slot].is_divergent;
        f->outside[*slot].is_divergent |= fact.is_divergent;
        ActionKind kind = fact.node == FROM_OUTSIDE ? ACT_LOAD : f->drafts.items[fact.node].node.action.kind;
        if (fact.node != FROM_OUTSIDE) f->drafts.items[fact.node].uses++;
        uint32_t value = value_of(f, fact);
        bool is_slow = kind == ACT_SHUFFLE || kind == ACT_LOAD || kind == ACT_ATOMIC;
        if (schedule && is_slow && value && value != *slot)
            VEC_PUSH(arena, &schedule->exports, (Export){*slot, value});
    }
}

static void keep_nodes(Folder *f, Arena *arena, Schedule *schedule) {
    VEC_EACH(draft, &f->drafts) absorb(f, draft);
    drop_unused(f);
    for (int i = 0; i < f->drafts.count; i++) {
        const Draft *draft = &f->drafts.items[i];
        Node node = draft->node;
        if (node.action.kind == ACT_FREE) continue;
        node.result = value_of(f, (Fact){.node = i});
        VEC_EACH(input, &draft->inputs) {
            uint32_t value = value_of(f, *input);
            bool is_new = value != 0;
            VEC_EACH(known, &node.inputs) is_new &= *known != value;
            if (is_new) VEC_PUSH(arena, &node.inputs, value);
        }
        VEC_PUSH(arena, &schedule->nodes, node);
    }
    f->graph->value_count = (int)max_of(f->graph->value_count, f->flow->kernel->slot_count + f->drafts.count);
}

// Registers are too few to keep all that an outer loop could leave out.
static void enter_loop(Folder *f, const Loop *loop) {
    if (loop && loop->is_spin) return;
    if (loop && !loop->is_innermost) loop = NULL;
    if (loop == f->loop || !(f->loop = loop)) return;
    memset(f->writers, 0, (size_t)f->flow->kernel->slot_count * sizeof *f->writers);
    memset(f->hoisted, 0, (size_t)f->flow->kernel->slot_count * sizeof *f->hoisted);
    VEC_EACH(inst, &f->flow->kernel->code)
        for (int i = 0; inst->rank >= loop->first && inst->rank <= loop->last && i < inst->out_count; i++)
            f->writers[inst->out[i]]++;
}

// With no arena, it only finds which slots differ among the lanes.
static void fold_blocks(Folder *f, Arena *arena) {
    memset(f->written_in, 0, (size_t)f->flow->kernel->slot_count * sizeof *f->written_in);
    for (int at = 0; at < f->flow->blocks.count; at++) {
        const BasicBlock *block = &f->flow->blocks.items[f->block = f->flow->order[at]];
        Schedule *schedule = arena ? &f->graph->schedules[f->block] : NULL;
        if (arena) enter_loop(f, block->loop);
        f->numbers = (uint32_t)f->flow->kernel->slot_count;
        f->drafts.count = f->written.count = 0;
        f->repeats = (Map){0};
        for (int pc = block->first; pc < block->end; pc++) fold_instruction(f, pc);
        leave_block(f, arena, schedule);
        if (arena) keep_nodes(f, arena, schedule);
    }
}

void fold_instructions(Arena *arena, KernelGraph *graph) {
    Arena scratch = {0};
    const Kernel *kernel = graph->flow.kernel;
    int slots = kernel->slot_count;
    Folder f = {.scratch = &scratch,
                .graph = graph,
                .flow = &graph->flow,
                .outside = NEW_ARRAY(&scratch, Fact, slots),
                .inside = NEW_ARRAY(&scratch, Fact, slots),
                .written_in = NEW_ARRAY(&scratch, int, slots),
                .writers = NEW_ARRAY(&scratch, int, slots),
                .hoisted = NEW_ARRAY(&scratch, bool, slots),
                .grew = graph->figures->one_pipe != 0};
    for (int slot = 0; slot < slots; slot++)
        f.outside[slot] = (Fact){.node = FROM_OUTSIDE, .number = (uint32_t)slot};
    f.outside[NO_SLOT].is_constant = true;
    VEC_EACH(preset, &kernel->presets) {
        f.outside[preset->slot].is_constant = preset->kind <= PRESET_DYNAMIC_ADDRESS;
        f.outside[preset->slot].is_divergent =
            preset->kind == PRESET_THREAD || preset->kind == PRESET_LANE || preset->kind == PRESET_LANE_MASK;
    }
    while (f.grew) {
        f.grew = false;
        fold_blocks(&f, NULL);
    }
    fold_blocks(&f, arena);
    arena_free(&scratch);
}
