// Prices each node by the GPU's figures, and sums up each block.
#include "graph.h"

#include <math.h>

// Weights, in a quarter's cycles, of the instructions whose time depends on their operands.
enum { ACCESS_WEIGHT = 16, BULK_WEIGHT = 256, UNIT_PRODUCT_WEIGHT = 256 };
enum { LONGEST_PREDICATED = 7 };

static double pipe_cycles(const Figures *figures, Pipe pipe) {
    const double cycles[PIPE_COUNT] = {[PIPE_FLOAT] = figures->float_cycles,
                                       [PIPE_INTEGER] = figures->integer_cycles,
                                       [PIPE_DOUBLE] = figures->double_cycles,
                                       [PIPE_SPECIAL] = figures->special_cycles};
    return cycles[pipe];
}

static void price_compute(const Figures *figures, Node *node) {
    Action *action = &node->action;
    if (action->pipe == PIPE_SPECIAL) action->special = action->count;
    node->hold = (float)((action->count - action->special) * pipe_cycles(figures, action->pipe));
    node->special_hold = (float)(action->special * figures->special_cycles);
    // The instructions that one node stands for mostly depend on each other, but overlap with the next
    // node's.
    node->latency = (float)(action->special ? figures->special_latency : figures->arithmetic_latency) +
                    fmaxf(action->count - 1, 0) * (float)figures->warp_cycles;
    if (!figures->one_pipe || action->pipe == PIPE_NONE) return;
    action->pipe = PIPE_FLOAT;
    node->hold += node->special_hold;
}

static void price_product(const Figures *figures, const Inst *inst, Node *node) {
    const Action *action = &node->action;
    double cycles = (double)inst->matrix_flops * action->cost * QUARTERS / figures->matrix_flops;
    if (action->kind == ACT_PRODUCT) cycles *= figures->warp_product_cost;
    node->hold = (float)fmax(cycles, action->operand_bytes / figures->shared_bytes);
    node->latency = node->hold + (float)figures->product_latency;
}

// An assembler lays blocks out as it likes, and predicates short ones. A spin's branch is part of its wait.
static void price_branch(const KernelGraph *graph, Node *node) {
    const Flow *flow = &graph->flow;
    const Inst *inst = &flow->code[node->pc];
    const BasicBlock *block = &flow->blocks.items[flow->block_of[node->pc]];
    int next = block->successors[1];
    bool skips_little = next != NO_BLOCK && flow->blocks.items[next].end == inst->target &&
                        graph->schedules[next].nodes.count <= LONGEST_PREDICATED;
    if (skips_little || (block->loop && block->loop->is_spin)) return;
    double share = flow->code[inst->target].rank <= inst->rank ? 1 : inst->guard ? 0.5 : 0;
    node->latency = (float)(share * graph->figures->branch_latency);
}

static bool needs_note(const Inst *inst, const Action *action) {
    if (action->kind <= ACT_PRODUCT || action->kind == ACT_GROUP_PRODUCT || action->kind >= ACT_BRANCH)
        return false;
    return action->observed || inst->guard;
}

static void price(KernelGraph *graph, Schedule *schedule, Node *node) {
    const Inst *inst = &graph->flow.code[node->pc];
    if (node->action.kind == ACT_COMPUTE) price_compute(graph->figures, node);
    if (node->action.kind == ACT_BRANCH) price_branch(graph, node);
    if (inst->matrix_flops) price_product(graph->figures, inst, node);
    node->issue = node->action.count;
    for (int kind = 0; kind < QUEUE_COUNT; kind++) node->waits |= node->action.waits[kind];
    node->note = graph->note_of[node->pc] = needs_note(inst, &node->action) ? schedule->notes++ : NO_NOTE;
}

static void sum_up(const KernelGraph *graph, const BasicBlock *block, Schedule *schedule) {
    schedule->weight = 1;
    for (int pc = block->first; pc < block->end; pc++)
        schedule->instructions += !(graph->flow.code[pc].flags & INST_HELPER);
    VEC_EACH(node, &schedule->nodes) {
        const Inst *inst = &graph->flow.code[node->pc];
        ActionKind kind = node->action.kind;
        schedule->weight += kind == ACT_BULK           ? BULK_WEIGHT
                            : kind == ACT_UNIT_PRODUCT ? UNIT_PRODUCT_WEIGHT
                            : is_access(kind)          ? ACCESS_WEIGHT
                                                       : fmaxf(node->action.count, node->hold);
        if (!is_product(kind)) continue;
        schedule->flops += (double)inst->matrix_flops;
        schedule->peak_flops += (double)inst->matrix_flops * node->action.peak_cost;
        schedule->matrix_cycles += node->hold;
    }
}

// Most slots only ever take results that are ready at once, so a warp need not keep their times.
static void number_values(Arena *arena, KernelGraph *graph) {
    uint32_t slots = (uint32_t)graph->flow.kernel->slot_count, kept = 1;
    uint32_t *numbers = NEW_ARRAY(arena, uint32_t, graph->value_count + 1);
    Schedule *end = graph->schedules + graph->flow.blocks.count;
    for (bool grew = true; grew;) {
        grew = false;
        for (Schedule *schedule = graph->schedules; schedule < end; schedule++)
            VEC_EACH(it, &schedule->exports) {
                if (numbers[it->slot] || (it->value < slots && !numbers[it->value])) continue;
                numbers[it->slot] = kept++;
                grew = true;
            }
    }
    for (uint32_t value = slots; value < (uint32_t)graph->value_count; value++) numbers[value] = kept++;
    graph->value_count = (int)kept + 1;
    for (Schedule *schedule = graph->schedules; schedule < end; schedule++) {
        int exports = 0;
        VEC_EACH(it, &schedule->exports)
            if (numbers[it->value])
                schedule->exports.items[exports++] = (Export){numbers[it->slot], numbers[it->value]};
        schedule->exports.count = exports;
        VEC_EACH(node, &schedule->nodes) {
            int inputs = 0;
            VEC_EACH(value, &node->inputs)
                if (numbers[*value]) node->inputs.items[inputs++] = numbers[*value];
            node->inputs.count = inputs;
            node->result = numbers[node->result];
        }
    }
}

KernelGraph build_graph(Arena *arena, const Kernel *kernel, const Figures *figures, Assembly assembly) {
    KernelGraph graph = {.flow = build_flow(arena, kernel), .figures = figures, .assembly = assembly};
    int blocks = graph.flow.blocks.count;
    graph.schedules = NEW_ARRAY(arena, Schedule, blocks);
    graph.note_of = NEW_ARRAY(arena, int, kernel->code.count);
    for (int pc = 0; pc < kernel->code.count; pc++) graph.note_of[pc] = NO_NOTE;
    find_live_slots(arena, &graph);
    fold_instructions(arena, &graph);
    for (Schedule *schedule = graph.schedules; schedule < graph.schedules + blocks; schedule++) {
        VEC_EACH(node, &schedule->nodes) price(&graph, schedule, node);
        order_nodes(&graph, schedule);
        graph.most_exports = (int)max_of(graph.most_exports, schedule->exports.count);
    }
    number_values(arena, &graph);
    add_spills(arena, &graph, assembly);
    for (int i = 0; i < blocks; i++) sum_up(&graph, &graph.flow.blocks.items[i], &graph.schedules[i]);
    return graph;
}
