// Lets values take turns in a slot. SSA form gives each its own, which for a whole block of waves is more
// memory than a cache holds.
//
// A slot's span runs from its first mention in the code to its last. It is free outside that span if the
// first mention writes it, and no jump leads from outside the span to anywhere past that mention.
#include "program.h"

typedef struct Span {
    int first, last;
    bool seen, lasting;
    Slot renamed;
} Span;

// The jumps to one instruction, and the next instruction that has any.
typedef struct Landing {
    int earliest, latest, next;
} Landing;

static void mention(Span *span, int pc, bool defines) {
    if (!span->seen) *span = (Span){.first = pc, .seen = true, .lasting = !defines};
    span->last = pc;
}

static void find_spans(const Kernel *kernel, Span *spans) {
    for (int pc = 0; pc < kernel->code.count; pc++) {
        const Inst *inst = &kernel->code.items[pc];
        mention(&spans[inst->guard], pc, false);
        for (int i = 0; i < inst->in_count; i++) mention(&spans[inst->in[i]], pc, false);
        for (int i = 0; i < inst->out_count; i++) mention(&spans[inst->out[i]], pc, inst->guard == NO_SLOT);
    }
}

static Landing *find_landings(const Kernel *kernel, Arena *arena) {
    int count = kernel->code.count;
    Landing *landings = NEW_ARRAY(arena, Landing, count + 1);
    for (int pc = 0; pc <= count; pc++) landings[pc] = (Landing){INT32_MAX, -1, count};
    for (int pc = 0; pc < count; pc++) {
        if (!(kernel->code.items[pc].flags & INST_BRANCH)) continue;
        Landing *landing = &landings[kernel->code.items[pc].target];
        landing->earliest = (int)min_of(landing->earliest, pc);
        landing->latest = pc;
    }
    for (int pc = count - 1; pc >= 0; pc--)
        landings[pc].next = landings[pc + 1].latest >= 0 ? pc + 1 : landings[pc + 1].next;
    return landings;
}

static bool can_be_entered(const Landing *landings, const Span *span) {
    for (int pc = landings[span->first].next; pc <= span->last; pc = landings[pc].next)
        if (landings[pc].earliest < span->first || landings[pc].latest > span->last) return true;
    return false;
}

typedef struct Renamer {
    Span *spans;
    Slot *free_slots;
    int free_count, slot_count;
} Renamer;

// A lasting slot starts uninitialized, so it never follows another.
static Slot rename_slot(Renamer *r, Slot slot) {
    Span *span = &r->spans[slot];
    if (slot != NO_SLOT && !span->renamed)
        span->renamed =
            r->free_count && !span->lasting ? r->free_slots[--r->free_count] : (Slot)r->slot_count++;
    return span->renamed;
}

static void release_if_last(Renamer *r, Slot slot, int pc) {
    Span *span = &r->spans[slot];
    if (slot == NO_SLOT || span->lasting || span->last != pc) return;
    r->free_slots[r->free_count++] = span->renamed;
    span->lasting = true;
}

// Slots are freed after all the instruction's results have theirs, so that none aliases an input.
static void rename_operands(Renamer *r, Inst *inst, int pc) {
    Slot old[2 * MAX_OPERANDS + 1], *in = (Slot *)inst->in, *out = (Slot *)inst->out;
    int count = 0;
    inst->guard = rename_slot(r, old[count++] = inst->guard);
    for (int i = 0; i < inst->in_count; i++) in[i] = rename_slot(r, old[count++] = in[i]);
    for (int i = 0; i < inst->out_count; i++) out[i] = rename_slot(r, old[count++] = out[i]);
    while (count) release_if_last(r, old[--count], pc);
}

void emu_share_slots(Kernel *kernel) {
    Arena arena = {0};
    Renamer r = {NEW_ARRAY(&arena, Span, kernel->slot_count), NEW_ARRAY(&arena, Slot, kernel->slot_count), 0,
                 1};
    find_spans(kernel, r.spans);
    const Landing *landings = find_landings(kernel, &arena);
    for (Span *span = r.spans; span < r.spans + kernel->slot_count; span++)
        span->lasting = span->lasting || !span->seen || can_be_entered(landings, span);
    VEC_EACH(it, &kernel->presets) it->slot = rename_slot(&r, it->slot);
    for (int pc = 0; pc < kernel->code.count; pc++) rename_operands(&r, &kernel->code.items[pc], pc);
    kernel->slot_count = r.slot_count;
    arena_free(&arena);
}
