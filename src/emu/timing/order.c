// Orders a block's nodes as an assembler's list scheduler would: for one warp, with likely latencies, and
// never past an instruction that synchronizes. A node moves only so far, since registers hold its result.
#include "graph.h"

#include <math.h>
#include <string.h>

enum { WINDOW = 192, NONE = -1 };
// The pipes, and the path to memory as a quarter sees it.
enum { ACCESS_PIPE = PIPE_COUNT, ACCESS_CYCLES = 8 };

typedef struct Item {
    VEC(int) users;
    int follower; // the next access to the same memory
    int blockers;
    double latency, height, ready;
    bool is_placed;
} Item;

typedef struct Sorter {
    const KernelGraph *graph;
    const Node *nodes;
    Item *items;
    int count;
    double now, pipe_free[PIPE_COUNT + 1];
} Sorter;

// Polls and other strong accesses keep their places.
static bool is_fixed(const KernelGraph *graph, const Node *node) {
    const Inst *inst = &graph->flow.code[node->pc];
    return node->action.kind >= ACT_ORDER ||
           (inst->mode & (MODE_ACQUIRE | MODE_RELEASE) && is_access(node->action.kind));
}

static double likely_latency(const Sorter *s, const Node *node) {
    const Figures *figures = s->graph->figures;
    if (node->action.kind == ACT_SHUFFLE) return figures->shared_latency;
    if (!is_access(node->action.kind)) return node->latency;
    Space space = s->graph->flow.code[node->pc].space;
    return space == SPACE_SHARED || space == SPACE_CLUSTER ? figures->shared_latency : figures->l2_latency;
}

static int pipe_of(const Node *node) {
    return is_access(node->action.kind) || node->action.kind == ACT_SHUFFLE ? ACCESS_PIPE : node->action.pipe;
}

// Accesses to shared memory keep their order, and so do those to global memory, but for loads of what nothing
// writes.
static void chain_access(Sorter *s, int index, int last[2]) {
    const Node *node = &s->nodes[index];
    const Inst *inst = &s->graph->flow.code[node->pc];
    bool is_shared =
        inst->space == SPACE_SHARED || inst->space == SPACE_CLUSTER || node->action.kind == ACT_COPY;
    if (!is_access(node->action.kind) || s->graph->flow.kernel->sites.items[inst->read_site].read_only)
        return;
    if (last[is_shared] != NONE) {
        s->items[last[is_shared]].follower = index;
        s->items[index].blockers++;
    }
    last[is_shared] = index;
}

// Results are numbered in the order of their nodes.
static int maker_of(const Sorter *s, uint32_t value) {
    int low = 0, high = s->count - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (s->nodes[middle].result < value)
            low = middle + 1;
        else
            high = middle;
    }
    return s->nodes[low].result == value ? low : NONE;
}

static void link_items(Arena *arena, Sorter *s) {
    int last[2] = {NONE, NONE};
    for (int i = 0; i < s->count; i++) {
        s->items[i] = (Item){.follower = NONE, .latency = likely_latency(s, &s->nodes[i])};
        chain_access(s, i, last);
        VEC_EACH(value, &s->nodes[i].inputs) {
            int maker = maker_of(s, *value);
            if (maker == NONE) continue;
            VEC_PUSH(arena, &s->items[maker].users, i);
            s->items[i].blockers++;
        }
    }
    for (Item *item = s->items + s->count - 1; item >= s->items; item--) {
        VEC_EACH(user, &item->users) item->height = fmax(item->height, s->items[*user].height);
        item->height += item->latency;
        if (item->follower != NONE) item->height = fmax(item->height, s->items[item->follower].height + 1);
    }
}

static double start_of(const Sorter *s, int index) {
    const Node *node = &s->nodes[index];
    double start = fmax(s->now, fmax(s->items[index].ready, s->pipe_free[pipe_of(node)]));
    return node->special_hold ? fmax(start, s->pipe_free[PIPE_SPECIAL]) : start;
}

// Of those that can start first: one that keeps a slow pipe at work, or else the one with the longest way to
// go.
static int pick(const Sorter *s, int oldest) {
    int best = NONE;
    double best_start = INFINITY, best_priority = 0;
    for (int i = oldest; i < s->count && i < oldest + WINDOW; i++) {
        if (s->items[i].is_placed || s->items[i].blockers) continue;
        bool is_slow = s->nodes[i].special_hold || s->nodes[i].action.kind == ACT_PRODUCT;
        double start = start_of(s, i), priority = s->items[i].height + (is_slow ? 1e6 : 0);
        if (start > best_start || (start == best_start && priority <= best_priority)) continue;
        best = i;
        best_start = start;
        best_priority = priority;
    }
    return best;
}

static void place(Sorter *s, int index) {
    const Node *node = &s->nodes[index];
    Item *item = &s->items[index];
    double start = start_of(s, index);
    s->pipe_free[pipe_of(node)] = start + (pipe_of(node) == ACCESS_PIPE ? ACCESS_CYCLES : node->hold);
    if (node->special_hold) s->pipe_free[PIPE_SPECIAL] = start + node->special_hold;
    s->now = start + node->action.count * s->graph->figures->warp_cycles;
    item->is_placed = true;
    if (item->follower != NONE) s->items[item->follower].blockers--;
    VEC_EACH(user, &item->users) {
        s->items[*user].blockers--;
        s->items[*user].ready = fmax(s->items[*user].ready, start + item->latency);
    }
}

static void order_run(const KernelGraph *graph, Node *nodes, int count) {
    Arena scratch = {0};
    Sorter s = {.graph = graph,
                .nodes = arena_copy(&scratch, nodes, (size_t)count * sizeof *nodes),
                .items = NEW_ARRAY(&scratch, Item, count),
                .count = count};
    link_items(&scratch, &s);
    for (int placed = 0, oldest = 0; placed < count; placed++) {
        while (s.items[oldest].is_placed) oldest++;
        int index = pick(&s, oldest);
        place(&s, index);
        nodes[placed] = s.nodes[index];
    }
    arena_free(&scratch);
}

void order_nodes(const KernelGraph *graph, Schedule *schedule) {
    for (int first = 0, end = 0; first < schedule->nodes.count; first = ++end) {
        while (end < schedule->nodes.count && !is_fixed(graph, &schedule->nodes.items[end])) end++;
        if (end - first > 1) order_run(graph, schedule->nodes.items + first, end - first);
    }
}
