// Finds basic blocks and loops, and solves which slots are live.
#include "flow.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_SPIN = 16 };

// ---- Blocks and loops

static void find_blocks(Arena *arena, Flow *flow) {
    int count = flow->kernel->code.count;
    bool *leads = NEW_ARRAY(arena, bool, count + 1);
    for (int pc = 0; pc < count; pc++) {
        if (flow->code[pc].flags & INST_BRANCH) leads[flow->code[pc].target] = true;
        leads[pc + 1] |= flow->actions[pc].kind >= ACT_BRANCH;
    }
    for (int pc = 0; pc < count; pc++) {
        if (!pc || leads[pc]) VEC_PUSH(arena, &flow->blocks, (BasicBlock){.first = pc});
        flow->block_of[pc] = flow->blocks.count - 1;
        flow->blocks.items[flow->blocks.count - 1].end = pc + 1;
    }
    VEC_EACH(block, &flow->blocks) {
        const Inst *last = &flow->code[block->end - 1];
        bool falls = block->end < count && (last->guard || !(last->flags & INST_ENDS_PATH));
        block->successors[0] = last->flags & INST_BRANCH ? flow->block_of[last->target] : NO_BLOCK;
        block->successors[1] = falls ? flow->block_of[block->end] : NO_BLOCK;
    }
}

static int rank_of(const Flow *flow, int block) {
    return flow->code[flow->blocks.items[block].first].rank;
}

static bool is_spin(const Flow *flow, const Loop *loop, const int *pc_of_rank) {
    int awaits = 0;
    if (loop->last - loop->first > LONGEST_SPIN) return false;
    for (int rank = loop->first; rank <= loop->last; rank++) {
        ActionKind kind = flow->actions[pc_of_rank[rank]].kind;
        if (kind > ACT_COMPUTE && kind != ACT_AWAIT && kind < ACT_BRANCH) return false;
        awaits += kind == ACT_AWAIT;
    }
    return awaits == 1;
}

// A loop's instructions have neighbouring ranks, so only an edge that closes a loop leads to a lower one.
static void find_loops(Arena *arena, Flow *flow) {
    int count = flow->kernel->code.count, ordered = 0;
    int *pc_of_rank = NEW_ARRAY(arena, int, count), *ends = NEW_ARRAY(arena, int, count);
    for (int pc = 0; pc < count; pc++) pc_of_rank[flow->code[pc].rank] = pc;
    VEC_EACH(block, &flow->blocks) {
        int last = flow->code[block->end - 1].rank;
        for (int i = 0; i < 2; i++) {
            int first = block->successors[i] == NO_BLOCK ? count : rank_of(flow, block->successors[i]);
            if (first <= last) ends[first] = (int)max_of(ends[first], last + 1);
        }
    }
    for (int rank = 0; rank < count; rank++) {
        int pc = pc_of_rank[rank];
        if (flow->blocks.items[flow->block_of[pc]].first == pc) flow->order[ordered++] = flow->block_of[pc];
        if (ends[rank]) VEC_PUSH(arena, &flow->loops, (Loop){rank, ends[rank] - 1, .is_innermost = true});
    }
    VEC_EACH(loop, &flow->loops) {
        loop->is_spin = is_spin(flow, loop, pc_of_rank);
        for (Loop *outer = flow->loops.items; outer < loop && !loop->is_spin; outer++)
            outer->is_innermost &= outer->last < loop->first;
        for (int rank = loop->first; rank <= loop->last; rank++)
            flow->blocks.items[flow->block_of[pc_of_rank[rank]]].loop = loop;
    }
}

Flow build_flow(Arena *arena, const Kernel *kernel) {
    int count = kernel->code.count;
    Flow flow = {.kernel = kernel,
                 .code = kernel->code.items,
                 .actions = NEW_ARRAY(arena, Action, count),
                 .block_of = NEW_ARRAY(arena, int, count),
                 .words = (int)ceil_div(kernel->slot_count, 64)};
    for (int pc = 0; pc < count; pc++)
        flow.actions[pc] = kernel->gpu->timing->describe(kernel->gpu, &flow.code[pc]);
    find_blocks(arena, &flow);
    flow.order = NEW_ARRAY(arena, int, flow.blocks.count);
    find_loops(arena, &flow);
    return flow;
}

// ---- Liveness

static int add_slot(uint64_t *set, Slot slot) {
    if (slot == NO_SLOT || has_slot(set, slot)) return 0;
    set[slot / 64] |= (uint64_t)1 << slot % 64;
    return 1;
}

int step_back(const Flow *flow, int pc, uint8_t *needs, uint64_t *live) {
    const Inst *inst = &flow->code[pc];
    bool is_move = inst->compute == emu_move, used[MAX_OPERANDS];
    int change = 0;
    for (int i = 0; i < inst->out_count; i++) {
        Slot slot = inst->out[i];
        if (!(used[i] = has_slot(live, slot))) continue;
        needs[pc] |= NEED_RUN;
        if (inst->guard) continue;
        live[slot / 64] &= ~((uint64_t)1 << slot % 64);
        change--;
    }
    if (!(needs[pc] & ~NEED_OPAQUE)) return change;
    bool reads_all = (needs[pc] & (NEED_RUN | NEED_OPAQUE)) == NEED_RUN;
    unsigned observed = needs[pc] & NEED_OBSERVED ? flow->actions[pc].observed : 0;
    for (int i = 0; i < inst->in_count; i++, observed >>= 1)
        if (is_move ? i < inst->out_count && used[i] : reads_all || observed & 1)
            change += add_slot(live, inst->in[i]);
    // A product in the background adds to its results.
    for (int i = 0; reads_all && flow->actions[pc].kind == ACT_GROUP_PRODUCT && i < inst->out_count; i++)
        change += add_slot(live, inst->out[i]);
    return change + add_slot(live, inst->guard);
}

uint64_t *spread_needs(Arena *arena, const Flow *flow, uint8_t *needs) {
    size_t words = (size_t)flow->words, all = words * (size_t)flow->blocks.count;
    uint64_t *before = NEW_ARRAY(arena, uint64_t, all), *after = NEW_ARRAY(arena, uint64_t, all);
    uint64_t *live = NEW_ARRAY(arena, uint64_t, words);
    for (bool first = true, grew = true; grew; first = false) {
        grew = false;
        for (int at = flow->blocks.count - 1; at >= 0; at--) {
            size_t index = (size_t)flow->order[at];
            const BasicBlock *block = &flow->blocks.items[index];
            memset(live, 0, words * sizeof *live);
            for (int i = 0; i < 2; i++)
                for (size_t word = 0; block->successors[i] != NO_BLOCK && word < words; word++)
                    live[word] |= before[(size_t)block->successors[i] * words + word];
            if (!first && !memcmp(after + index * words, live, words * sizeof *live)) continue;
            memcpy(after + index * words, live, words * sizeof *live);
            for (int pc = block->end - 1; pc >= block->first; pc--) step_back(flow, pc, needs, live);
            memcpy(before + index * words, live, words * sizeof *live);
            grew = true;
        }
    }
    return after;
}
