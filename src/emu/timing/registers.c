// Registers and spills. The assembler says how many there are, and liveness says where the spills are likely
// to be. Where no assembler has spoken, liveness gives a guess at the registers too.
#include "graph.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SPARE_REGISTERS = 8, MOST_SPILLED_BYTES = 1 << 20, MOST_REGISTERS = 512, WORD_BYTES = 4 };

const char *timing_assembly(const Kernel *kernel, Assembly *assembly) {
    *assembly = (Assembly){0};
    for (const char *text = getenv("HEDDLE_EMU_REGISTERS"); text && *(text += strspn(text, ", "));) {
        size_t length = strcspn(text, "=,");
        long numbers[3] = {0};
        char *end = (char *)text + length;
        int count = 0;
        for (; count < 3 && *end == (count ? ':' : '=') && end[1] >= '0' && end[1] <= '9'; count++)
            numbers[count] = strtol(end + 1, &end, 10);
        if (count % 2 == 0 || !strchr(", ", *end) || numbers[0] < 1 || numbers[0] > MOST_REGISTERS ||
            max_of(numbers[1], numbers[2]) > MOST_SPILLED_BYTES)
            return text;
        bool is_named = length == strlen(kernel->name) && !strncmp(text, kernel->name, length);
        if (is_named || (length == 1 && *text == '*' && !assembly->registers))
            *assembly = (Assembly){(int)numbers[0], (int)numbers[1], (int)numbers[2]};
        text = end;
    }
    return NULL;
}

void find_live_slots(Arena *arena, KernelGraph *graph) {
    const Flow *flow = &graph->flow;
    graph->needs = NEW_ARRAY(arena, uint8_t, flow->kernel->code.count);
    for (int pc = 0; pc < flow->kernel->code.count; pc++) {
        const Inst *inst = &flow->code[pc];
        bool is_pure = inst->compute || (flow->actions[pc].kind == ACT_LOAD && !inst->scope);
        if (!is_pure && flow->actions[pc].kind != ACT_FREE) graph->needs[pc] = NEED_RUN;
    }
    graph->live = spread_needs(arena, flow, graph->needs);
}

// The most slots that are live at once in each block, constants aside.
static int *find_pressures(Arena *arena, const KernelGraph *graph) {
    const Flow *flow = &graph->flow;
    size_t words = (size_t)flow->words;
    int *pressures = NEW_ARRAY(arena, int, flow->blocks.count);
    uint64_t *live = NEW_ARRAY(arena, uint64_t, words);
    for (int index = 0; index < flow->blocks.count; index++) {
        memcpy(live, graph->live + (size_t)index * words, words * sizeof *live);
        VEC_EACH(preset, &flow->kernel->presets) live[preset->slot / 64] |= (uint64_t)1 << preset->slot % 64;
        int count = -flow->kernel->presets.count;
        for (size_t word = 0; word < words; word++) count += __builtin_popcountll(live[word]);
        for (int pc = flow->blocks.items[index].end - 1; pc >= flow->blocks.items[index].first; pc--) {
            pressures[index] = (int)max_of(pressures[index], count);
            count += step_back(flow, pc, graph->needs, live);
        }
    }
    return pressures;
}

void emu_guess_registers(Kernel *kernel) {
    if (!emu_timing()) return;
    Arena arena = {0};
    KernelGraph graph = {.flow = build_flow(&arena, kernel)};
    find_live_slots(&arena, &graph);
    const int *pressures = find_pressures(&arena, &graph);
    for (int i = 0; i < graph.flow.blocks.count; i++)
        kernel->registers = (int)max_of(kernel->registers, pressures[i] + SPARE_REGISTERS);
    arena_free(&arena);
}

int emu_timed_registers(const Kernel *kernel) {
    Assembly assembly = {0};
    if (emu_timing()) timing_assembly(kernel, &assembly);
    return assembly.registers;
}

// ---- Spills

// A block has the registers that the last resizing on the way to it left.
static int *find_budgets(Arena *arena, const Flow *flow, int registers) {
    int *budgets = NEW_ARRAY(arena, int, flow->blocks.count);
    budgets[0] = registers;
    for (int at = 0; at < flow->blocks.count; at++) {
        const BasicBlock *block = &flow->blocks.items[flow->order[at]];
        int *budget = &budgets[flow->order[at]];
        for (int pc = block->first; pc < block->end && flow->kernel->resizes_registers; pc++)
            if (flow->actions[pc].kind == ACT_RESIZE) *budget = (int)flow->code[pc].offset;
        for (int i = 0; i < 2; i++)
            if (block->successors[i] != NO_BLOCK && !budgets[block->successors[i]])
                budgets[block->successors[i]] = *budget;
    }
    return budgets;
}

static void spread_spills(Arena *arena, Schedule *schedule, int stores, int loads) {
    Schedule old = *schedule;
    schedule->nodes = (__typeof__(schedule->nodes)){0};
    for (int i = 0; i < old.nodes.count; i++) {
        for (int is_load = 0; is_load < 2; is_load++) {
            int64_t count = is_load ? loads : stores;
            for (int64_t n = count * i / old.nodes.count; n < count * (i + 1) / old.nodes.count; n++)
                VEC_PUSH(arena, &schedule->nodes,
                         (Node){.action = {is_load ? ACT_RELOAD : ACT_SPILL, .count = 1},
                                .issue = 1,
                                .note = NO_NOTE,
                                .pc = old.nodes.items[i].pc});
        }
        VEC_PUSH(arena, &schedule->nodes, old.nodes.items[i]);
    }
}

// Each block gets its share by its length and by how far its live values pass its registers. Liveness before
// allocation is rough, so the blocks that come closest count too.
void add_spills(Arena *arena, KernelGraph *graph, Assembly assembly) {
    if (!assembly.stored_bytes && !assembly.loaded_bytes) return;
    int count = graph->flow.blocks.count, highest = INT32_MIN;
    int *excess = find_pressures(arena, graph);
    const int *budgets = find_budgets(arena, &graph->flow, assembly.registers);
    for (int i = 0; i < count; i++) {
        excess[i] -= budgets[i] ? budgets[i] : MOST_REGISTERS;
        if (graph->schedules[i].nodes.count) highest = (int)max_of(highest, excess[i]);
    }
    double *sums = NEW_ARRAY(arena, double, count + 1);
    for (int i = 0; i < count; i++)
        sums[i + 1] = sums[i] + (double)max_of(excess[i] - min_of(highest, 0) + SPARE_REGISTERS, 0) *
                                    graph->schedules[i].nodes.count;
    double stores = assembly.stored_bytes / (WORD_BYTES * sums[count]);
    double loads = assembly.loaded_bytes / (WORD_BYTES * sums[count]);
    for (int i = 0; i < count && sums[count]; i++)
        spread_spills(arena, &graph->schedules[i],
                      (int)(lround(stores * sums[i + 1]) - lround(stores * sums[i])),
                      (int)(lround(loads * sums[i + 1]) - lround(loads * sums[i])));
}
