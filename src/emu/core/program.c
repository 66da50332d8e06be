// Builds kernels for the decoders, and ranks their instructions so that diverged lanes meet again.
#include "device.h"

#include <string.h>

KernelBuilder emu_builder(Arena *arena, const Gpu *gpu, const char *name) {
    Kernel *kernel = NEW(arena, Kernel);
    *kernel = (Kernel){.name = name, .gpu = gpu, .slot_count = 1};
    VEC_PUSH(arena, &kernel->sites, (Site){0});
    return (KernelBuilder){.arena = arena, .kernel = kernel};
}

Slot emu_new_slots(KernelBuilder *builder, int count) {
    Kernel *kernel = builder->kernel;
    Slot first = (Slot)kernel->slot_count;
    kernel->slot_count = (int)min_of((int64_t)kernel->slot_count + count, MAX_SLOTS + 1);
    return first;
}

Slot emu_preset(KernelBuilder *builder, PresetKind kind, uint32_t value) {
    uint32_t key[] = {kind, value};
    Slot *slot = map_get(&builder->presets, key, sizeof key);
    if (slot) return *slot;
    slot = NEW(builder->arena, Slot);
    *slot = emu_new_slots(builder, 1);
    map_put(builder->arena, &builder->presets, key, sizeof key, slot);
    VEC_PUSH(builder->arena, &builder->kernel->presets, (Preset){kind, value, *slot});
    return *slot;
}

Slot emu_constant(KernelBuilder *builder, uint32_t value) {
    return emu_preset(builder, PRESET_CONSTANT, value);
}

uint16_t emu_site(KernelBuilder *builder, Site site) {
    Kernel *kernel = builder->kernel;
    site.inst = kernel->code.count;
    kernel->uses_async_proxy |= site.async_proxy;
    VEC_PUSH(builder->arena, &kernel->sites, site);
    return (uint16_t)(kernel->sites.count - 1);
}

static bool operands_overlap(const Inst *inst) {
    for (int i = 0; i < inst->out_count; i++)
        for (int j = 0; j < inst->in_count; j++)
            if (inst->out[i] == inst->in[j]) return true;
    return false;
}

void emu_append(KernelBuilder *builder, Inst inst) {
    inst.in = arena_copy(builder->arena, inst.in, inst.in_count * sizeof(Slot));
    inst.out = arena_copy(builder->arena, inst.out, inst.out_count * sizeof(Slot));
    if (inst.compute && operands_overlap(&inst)) inst.flags |= INST_OVERLAPS;
    builder->kernel->queues |= 1U << inst.queue;
    VEC_PUSH(builder->arena, &builder->kernel->code, inst);
}

// Ranks follow a topological order of the strongly connected components, and the same again inside each once
// its entry is taken out. A join then ranks after all its branches, and a loop's exit after its whole body,
// wherever the code generator placed them.
typedef struct Ranker {
    Inst *code;
    int *order; // instructions; the range being ranked is rearranged in place
    int *range; // of each instruction: the range that it belongs to now
    int *number, *low, *edge, *stack, *trail, *sorted;
    bool *closes; // at each position of `order`: the last of its component
    int range_count;
} Ranker;

enum { UNSEEN = 0, PLACED = INT32_MAX, DEEPEST_LOOP = 32 };

static int successor(const Inst *code, int pc, int which) {
    const Inst *inst = &code[pc];
    if (which == 0) return inst->flags & INST_BRANCH ? inst->target : -1;
    return inst->flags & INST_ENDS_PATH && inst->guard == NO_SLOT ? -1 : pc + 1;
}

// Tarjan's algorithm from one root. Components come out last first, so `*end` moves down.
static void place_components(Ranker *r, int root, int *end) {
    int depth = 0, height = 0, counter = 0;
    r->trail[depth++] = root;
    while (depth) {
        int pc = r->trail[depth - 1];
        if (r->number[pc] == UNSEEN) {
            r->number[pc] = r->low[pc] = ++counter;
            r->stack[height++] = pc;
        }
        if (r->edge[pc] < 2) {
            int next = successor(r->code, pc, r->edge[pc]++);
            if (next < 0 || r->range[next] != r->range[root]) continue;
            if (r->number[next] == UNSEEN)
                r->trail[depth++] = next;
            else
                r->low[pc] = (int)min_of(r->low[pc], r->number[next]);
            continue;
        }
        if (--depth) r->low[r->trail[depth - 1]] = (int)min_of(r->low[r->trail[depth - 1]], r->low[pc]);
        if (r->low[pc] != r->number[pc]) continue;
        for (bool last = true; r->number[pc] != PLACED; last = false) {
            int member = r->stack[--height];
            r->number[member] = PLACED;
            r->sorted[--*end] = member;
            r->closes[*end] = last;
        }
    }
}

static void rank_range(Ranker *r, int begin, int end, int depth) {
    if (end - begin < 2 || depth > DEEPEST_LOOP) return;
    int range = ++r->range_count, free_end = end;
    for (int i = begin; i < end; i++) {
        int pc = r->order[i];
        r->range[pc] = range;
        r->number[pc] = r->edge[pc] = 0;
    }
    for (int i = begin; i < end; i++)
        if (r->number[r->order[i]] == UNSEEN) place_components(r, r->order[i], &free_end);
    memcpy(r->order + begin, r->sorted + begin, (size_t)(end - begin) * sizeof(int));
    for (int first = begin, i = begin; i < end; i++) {
        if (!r->closes[i]) continue;
        rank_range(r, first + 1, i + 1, depth + 1);
        first = i + 1;
    }
}

static void rank_instructions(Kernel *kernel) {
    Arena scratch = {0};
    int count = kernel->code.count;
    Ranker r = {.code = kernel->code.items, .closes = NEW_ARRAY(&scratch, bool, count)};
    int **arrays[] = {&r.order, &r.range, &r.number, &r.low, &r.edge, &r.stack, &r.trail, &r.sorted};
    for (int i = 0; i < COUNT_OF(arrays); i++) *arrays[i] = NEW_ARRAY(&scratch, int, count);
    for (int pc = 0; pc < count; pc++) r.order[pc] = pc;
    rank_range(&r, 0, count, 0);
    for (int i = 0; i < count; i++) r.code[r.order[i]].rank = i;
    arena_free(&scratch);
}

const char *emu_finish(KernelBuilder *builder) {
    Kernel *kernel = builder->kernel;
    emu_append(builder, (Inst){.effect = emu_return, .flags = INST_ENDS_PATH | INST_HELPER, .text = "end"});
    if (kernel->slot_count > MAX_SLOTS) return "it has too many registers";
    if (kernel->sites.count > MAX_SITES) return "it has too many memory instructions";
    kernel->max_dynamic_bytes = (int)max_of(kernel->gpu->default_shared_bytes - kernel->shared_bytes, 0);
    rank_instructions(kernel);
    return NULL;
}
