// Orders the nodes of each region that has asynchronous products, so that the matrix unit works while the
// warps do something else. For attention it finds, with a prime for the trip before:
//
//     QK, rescale', PV', finish QK, softmax, finish PV', cast
//
// A candidate is a lag of 0 or 1 for each node, and a list of priorities. Any list is legal, because a node
// pulls the nodes that it needs in front of itself. The lags to try are none, and all that follow from one
// node. Each candidate is played for a few trips, and the best ones are improved by moving single nodes.
// Needs: channels, in one sequential program. Leaves: places and lags in loops, and other regions reordered.
#include "pipeline.h"

#include <math.h>
#include <string.h>

enum {
    PLAYED_TRIPS = 4,
    IMPROVED_ORDERS = 2,
    MAX_PLAYS = 200,     // for each improved order
    MOVED_REGISTERS = 8, // a tile of up to this many registers may be copied from trip to trip
};

// What a more complex order must gain before it is preferred, since the model lacks some of its costs.
static const double price_of_lags = 1.03, price_of_unrolling = 1.04, price_of_full_wait = 1.001;
static const double price_of_all_registers = 0.03; // an assembler with no spare registers makes worse code

typedef struct Order {
    int *sequence, *lags; // the first is a list of nodes, and the second is by node
    double cost;
    bool unrolled;
} Order;

typedef struct Orderer {
    Scheduler *s;
    Graph graph;
    int count;  // of nodes
    int budget; // of registers
    bool may_lag, may_cross, may_unroll, heeds_async;
    // The remaining fields describe the current candidate.
    const int *lags;
    int *sequence, length;
    int *position; // of each node: -1 at first, and -2 while its inputs are placed
    double *ends;  // by trip and node
    int *live;
} Orderer;

static const Node *node_at(const Orderer *o, int node) {
    return &o->graph.nodes.items[node];
}

static int *new_list(const Orderer *o, const int *model) {
    int *list = NEW_ARRAY(scratch(o->s), int, o->count + 1);
    if (model) memcpy(list, model, (size_t)o->count * sizeof *list);
    return list;
}

// ---- From priorities to a sequence

// Whether a finish waits for the previous trip's product, after this trip's product has been issued onto it.
static bool crosses_trips(const Orderer *o, int node) {
    return node_at(o, node)->kind == NODE_FINISH && o->lags[node] > o->lags[node_at(o, node)->partner];
}

// The node that must come before `node` in the same pass because of this input, or -1.
static int tight_input(const Orderer *o, int node, Edge input) {
    if (input.distance && node_at(o, input.node)->continued == node)
        input.node = node_at(o, input.node)->partner;
    return o->lags[input.node] == o->lags[node] + input.distance ? input.node : -1;
}

static bool is_ready(const Orderer *o, int node) {
    VEC_EACH(input, &node_at(o, node)->inputs)
        if (tight_input(o, node, *input) >= 0 && o->position[tight_input(o, node, *input)] < 0) return false;
    return o->position[node] == -1;
}

static void append(Orderer *o, int node) {
    o->sequence[o->position[node] = o->length++] = node;
}

// Products complete in order, so a finish is followed by those of older products. Releases follow at once.
static void append_followers(Orderer *o, int node) {
    int product = node_at(o, node)->partner;
    bool finishes = node_at(o, node)->kind == NODE_FINISH && !crosses_trips(o, node);
    if (node_at(o, node)->kind == NODE_PRODUCT) return;
    for (int other = 0; finishes && other < o->count; other++) {
        if (node_at(o, other)->kind != NODE_FINISH || !is_ready(o, other)) continue;
        if (crosses_trips(o, other) || o->position[node_at(o, other)->partner] < o->position[product])
            append(o, other);
    }
    for (int other = 0; other < o->count; other++)
        if (node_at(o, other)->kind == NODE_RELEASE && is_ready(o, other)) append(o, other);
}

static void place_node(Orderer *o, int node) {
    if (o->position[node] != -1) return;
    o->position[node] = -2;
    VEC_EACH(input, &node_at(o, node)->inputs)
        if (tight_input(o, node, *input) >= 0) place_node(o, tight_input(o, node, *input));
    append(o, node);
    if (o->graph.contracted && node_at(o, node)->kind != NODE_SCALAR) append_followers(o, node);
}

static bool has_priority(const Orderer *o, int node) {
    return node_at(o, node)->kind != NODE_SCALAR && node_at(o, node)->kind != NODE_RELEASE;
}

static void start_sequence(Orderer *o, const int *lags) {
    o->lags = lags;
    o->length = 0;
    for (int node = 0; node < o->count; node++) o->position[node] = -1;
}

static void arrange(Orderer *o, const int *priorities, const int *lags) {
    start_sequence(o, lags);
    for (int i = 0; i < o->count; i++)
        if (has_priority(o, priorities[i])) place_node(o, priorities[i]);
    for (int node = 0; node < o->count; node++) place_node(o, node);
}

// ---- Playing a sequence

static double *end_of(const Orderer *o, int pass, int node) {
    return &o->ends[pass * o->count + node];
}

// A ring's slot is taken from the start of its fill to its release, and each trip needs one.
static double ring_cycles(const Orderer *o, int release) {
    const Node *node = node_at(o, release);
    const Op *channel = channel_of(node->ops.items[0]);
    int last = PLAYED_TRIPS - 1;
    double held = *end_of(o, last, release) -
                  *end_of(o, last - o->lags[release] + o->lags[node->partner], node->partner);
    return (held + fill_cycles(o->s->target, channel->at.bytes)) / channel->at.slots;
}

// The cycles of one trip in the steady state.
static double play(const Orderer *o) {
    double now = 0, unit_free = 0, halfway = 0;
    int passes = o->graph.loop ? PLAYED_TRIPS : 1;
    for (int pass = 0; pass < passes; pass++) {
        for (int i = 0; i < o->count; i++) {
            int at = o->sequence[i];
            const Node *node = node_at(o, at);
            VEC_EACH(input, &node->inputs) {
                const Node *source = node_at(o, input->node);
                int when = pass - o->lags[at] - input->distance + o->lags[input->node];
                bool waits = source->kind == NODE_PRODUCT ? node->kind == NODE_FINISH : source->latency > 0;
                if (waits && when >= 0) now = fmax(now, *end_of(o, when, input->node) + source->latency);
            }
            now += node->cycles;
            if (node->busy) unit_free = fmax(unit_free, now) + node->busy;
            *end_of(o, pass, at) = node->busy ? unit_free : now;
        }
        if (pass == PLAYED_TRIPS / 2 - 1) halfway = now;
    }
    if (!o->graph.loop) return now;
    double cycles = (now - halfway) / (PLAYED_TRIPS / 2.0);
    for (int at = 0; at < o->count; at++)
        if (node_at(o, at)->kind == NODE_RELEASE && node_at(o, at)->partner >= 0)
            cycles = fmax(cycles, ring_cycles(o, at));
    return cycles;
}

static bool must_stay_put(const LiveRange *range) {
    return range->in_flight || range->registers > MOVED_REGISTERS;
}

// The most registers that are live at once. Sets `twice` if a tile is still live when the next trip defines
// it.
static int count_registers(const Orderer *o, bool *twice) {
    int *changes = memset(o->live, 0, (size_t)(o->count + 1) * sizeof *o->live),
        live = o->graph.fixed_registers, most = 0;
    VEC_EACH(range, &o->graph.ranges) {
        int start = o->position[range->definer], length = 0;
        VEC_EACH(user, &range->users) {
            int passes = o->lags[user->node] + user->distance - o->lags[range->definer];
            length = (int)max_of(length, passes * o->count + o->position[user->node] - start);
        }
        *twice |= length > o->count && must_stay_put(range);
        // A product's operand needs neighbouring registers, and so cannot be made in those of its source.
        if (range->in_flight && node_at(o, range->definer)->kind == NODE_VECTOR && length < o->count) {
            start = (start + o->count - 1) % o->count;
            length++;
        }
        live += (start + length) / o->count * range->registers;
        changes[start] += range->registers;
        changes[(start + length) % o->count] -= range->registers;
    }
    for (int i = 0; i < o->count; i++) most = (int)max_of(most, live += changes[i]);
    return most;
}

// Whether each product that the source starts with `async` stands before the work that follows it there.
static bool follows_async(const Orderer *o) {
    for (int product = 0; product < o->count; product++) {
        if (!node_at(o, product)->ops.items[0]->at.eager) continue;
        for (int later = product + 1; later < o->count; later++) {
            bool is_before = o->lags[later] != o->lags[product] ? o->lags[later] < o->lags[product]
                                                                : o->position[later] < o->position[product];
            if (node_at(o, later)->kind == NODE_VECTOR && is_before) return false;
        }
    }
    return true;
}

static int count_full_waits(const Orderer *o) {
    int count = 0;
    for (int i = 0, youngest = -1; i < o->count; i++) {
        const Node *node = node_at(o, o->sequence[i]);
        if (node->kind == NODE_PRODUCT) youngest = o->sequence[i];
        count += node->kind == NODE_FINISH && node->partner == youngest && !crosses_trips(o, o->sequence[i]);
    }
    return count;
}

// Replaces `best` by the current candidate if that is better.
static bool consider(const Orderer *o, Order *best) {
    bool twice = false, lags = false, crosses = false;
    int registers = count_registers(o, &twice) + SPARE_REGISTERS;
    for (int node = 0; node < o->count; node++) {
        lags |= o->lags[node];
        crosses |= crosses_trips(o, node);
    }
    twice &= lags;
    if ((twice && (crosses || !o->may_unroll)) || (o->heeds_async && !follows_async(o))) return false;
    double cost = play(o) * spill_factor(registers, o->budget) * pow(price_of_full_wait, count_full_waits(o));
    cost = cost * (lags ? price_of_lags : 1) * (twice ? price_of_unrolling : 1) *
           (1 + price_of_all_registers * pow(registers / (double)o->budget, 4));
    if (cost >= best->cost) return false;
    *best = (Order){new_list(o, o->sequence), new_list(o, o->lags), cost, twice};
    return true;
}

// ---- Candidates

// Whether the node would make a tile while the one of the trip before is still needed.
static bool would_double(const Orderer *o, int node) {
    VEC_EACH(range, &o->graph.ranges) {
        if (range->definer != node || !must_stay_put(range)) continue;
        VEC_EACH(user, &range->users)
            if (user->node != node && o->position[user->node] < 0 &&
                o->lags[user->node] + user->distance > o->lags[node])
                return true;
    }
    return false;
}

// Each product starts as soon as it can, and is waited for only when nothing else is left to do. With
// `saves_registers`, a tile is defined only once the previous trip's is dead.
static void list_schedule(Orderer *o, const int *lags, bool saves_registers, int *priorities) {
    static const int ranks[] = {
        [NODE_SCALAR] = 0, [NODE_RELEASE] = 1, [NODE_PRODUCT] = 2, [NODE_VECTOR] = 3, [NODE_FINISH] = 4};
    start_sequence(o, lags);
    while (o->length < o->count) {
        int chosen = -1, best = INT32_MAX;
        for (int node = 0; node < o->count; node++) {
            if (ranks[node_at(o, node)->kind] >= best || !is_ready(o, node)) continue;
            int rank = ranks[node_at(o, node)->kind] +
                       (saves_registers && would_double(o, node) ? COUNT_OF(ranks) : 0);
            if (rank < best) chosen = node;
            best = (int)min_of(best, rank);
        }
        if (chosen < 0) internal_error("a loop's dependences form a cycle");
        append(o, chosen);
    }
    memcpy(priorities, o->sequence, (size_t)o->count * sizeof *priorities);
}

// The source's order, in which a product is waited for only where its result is needed.
static void source_order(const Orderer *o, int *priorities) {
    for (int finishes = 0, length = 0; finishes < 2; finishes++)
        for (int node = 0; node < o->count; node++)
            if ((node_at(o, node)->kind == NODE_FINISH) == finishes) priorities[length++] = node;
}

static bool spread_lags(const Orderer *o, int *lags) {
    bool changed = false;
    int *pinned = new_list(o, NULL), *needed = new_list(o, NULL);
    for (int node = 0; node < o->count; node++) {
        VEC_EACH(input, &node_at(o, node)->inputs) {
            if (input->distance) continue;
            changed |= lags[input->node] > lags[node];
            lags[node] |= lags[input->node];
            needed[input->node] = true;
            pinned[input->node] |= !lags[node];
        }
        VEC_EACH(acquire, &node_at(o, node)->acquires) { // A fill stays whole, within one pass of the loop.
            changed |= lags[node] > lags[acquire->node];
            lags[acquire->node] |= lags[node];
        }
    }
    // A ring is waited for in the trip that reads it, so that the producer fills slots in the order of their
    // use.
    for (int node = 0; node < o->count; node++) {
        if (node_at(o, node)->kind != NODE_SCALAR || lags[node] || !needed[node] || pinned[node] ||
            node == o->graph.condition)
            continue;
        lags[node] = 1;
        changed = true;
    }
    return changed;
}

// Delays a node, if it is not -1, and all that need it; and with `crossing`, the finishes that may wait for
// the trip before. NULL if that is not allowed, or nothing new.
static int *lags_from(const Orderer *o, int seed, bool crossing) {
    int *lags = new_list(o, NULL);
    if (seed >= 0) lags[seed] = 1;
    while (spread_lags(o, lags)) {
    }
    bool crosses = false;
    for (int node = 0; node < o->count; node++) {
        if (!crossing || node_at(o, node)->continued < 0 || lags[node]) continue;
        lags[node] = 1;
        crosses = true;
    }
    while (spread_lags(o, lags)) {
    }
    for (int node = 0; node < o->count;
         node++) { // Only a product that is continued may be in flight at a trip's end.
        const Node *finish = node_at(o, node);
        if (finish->kind == NODE_FINISH && lags[node] > lags[finish->partner] && finish->continued < 0)
            return NULL;
    }
    return crosses == crossing && (o->graph.condition < 0 || !lags[o->graph.condition]) ? lags : NULL;
}

static void try_lags(Orderer *o, const int *lags, Order kept[IMPROVED_ORDERS]) {
    Order best = {.cost = INFINITY};
    int *priorities = new_list(o, NULL);
    if (!lags) return;
    source_order(o, priorities);
    arrange(o, priorities, lags);
    consider(o, &best);
    for (int saves_registers = 0; saves_registers < 2; saves_registers++) {
        list_schedule(o, lags, saves_registers, priorities);
        arrange(o, priorities, lags);
        consider(o, &best);
    }
    for (int i = 0; i < IMPROVED_ORDERS; i++) {
        if (best.cost >= kept[i].cost) continue;
        Order displaced = kept[i];
        kept[i] = best;
        best = displaced;
    }
}

// Moves single nodes earlier for as long as that helps.
static void improve(Orderer *o, Order *order) {
    int *priorities = new_list(o, NULL), plays = 0;
    for (bool improved = true; improved;) {
        improved = false;
        for (int from = 1; from < o->count; from++) {
            for (int to = from - 1; to >= 0 && has_priority(o, order->sequence[from]); to--) {
                if (!has_priority(o, order->sequence[to])) continue;
                if (++plays > MAX_PLAYS) return;
                memcpy(priorities, order->sequence, (size_t)o->count * sizeof *priorities);
                memmove(priorities + to + 1, priorities + to, (size_t)(from - to) * sizeof *priorities);
                priorities[to] = order->sequence[from];
                arrange(o, priorities, order->lags);
                if (memcmp(o->sequence, order->sequence, (size_t)o->count * sizeof *priorities) != 0)
                    improved |= consider(o, order);
            }
        }
    }
}

static Order search_orders(Orderer *o) {
    Order kept[IMPROVED_ORDERS];
    for (int i = 0; i < IMPROVED_ORDERS; i++) kept[i].cost = INFINITY;
    for (int seed = -1; seed < (o->may_lag ? o->count : 0); seed++) {
        if (seed >= 0 && node_at(o, seed)->kind != NODE_PRODUCT && node_at(o, seed)->kind != NODE_VECTOR)
            continue;
        for (int crossing = 0; crossing <= o->may_cross; crossing++)
            try_lags(o, lags_from(o, seed, crossing), kept);
    }
    Order *best = &kept[0];
    for (int i = 0; i < IMPROVED_ORDERS && kept[i].cost < INFINITY; i++) {
        improve(o, &kept[i]);
        if (kept[i].cost < best->cost) best = &kept[i];
    }
    return *best;
}

// The order for a region with too many products to search: the source's, with each wait as late as possible.
static Order plain_order(Orderer *o) {
    int *lags = lags_from(o, -1, false), *priorities = new_list(o, NULL);
    source_order(o, priorities);
    arrange(o, priorities, lags);
    return (Order){new_list(o, o->sequence), .lags = lags};
}

// ---- Regions

static bool same_order(const Orderer *o, const Order *a, const Order *b) {
    size_t bytes = (size_t)o->count * sizeof *a->lags;
    return !memcmp(a->sequence, b->sequence, bytes) && !memcmp(a->lags, b->lags, bytes);
}

// Serializes every input of the search, as a key for the memo.
static Text describe_problem(const Orderer *o) {
    Text key = {.arena = scratch(o->s)};
    int whole[] = {
        o->budget,    o->graph.fixed_registers, o->graph.condition, !o->graph.loop, o->may_lag, o->may_cross,
        o->may_unroll};
    text_append(&key, whole, sizeof whole);
    VEC_EACH(node, &o->graph.nodes) {
        const Attributes *ring =
            node->kind == NODE_RELEASE ? &channel_of(node->ops.items[0])->at : &(Attributes){0};
        double row[] = {node->kind,      node->cycles, node->busy,  node->latency,     node->partner,
                        node->continued, ring->slots,  ring->bytes, node->inputs.count};
        text_append(&key, row, sizeof row);
        VEC_EACH(edge, &node->inputs) text_append(&key, edge, sizeof *edge);
    }
    VEC_EACH(range, &o->graph.ranges) {
        int row[] = {range->registers, range->definer, range->in_flight, range->users.count};
        text_append(&key, row, sizeof row);
        VEC_EACH(edge, &range->users) text_append(&key, edge, sizeof *edge);
    }
    return key;
}

// Memoizes the search, since most placements of a grid give a loop the same graph.
static Order search_once(Orderer *o) {
    Memo *memo = o->s->orders;
    if (!memo) return search_orders(o);
    Text key = describe_problem(o);
    Order *order = map_get(&memo->map, key.data, key.length);
    if (order) return *order;
    Order found = search_orders(o);
    size_t bytes = (size_t)o->count * sizeof *found.lags;
    found.sequence = arena_copy(&memo->arena, found.sequence, bytes);
    found.lags = arena_copy(&memo->arena, found.lags, bytes);
    map_put(&memo->arena, &memo->map, key.data, key.length, arena_copy(&memo->arena, &found, sizeof found));
    return found;
}

static Order choose_order(Orderer *o) {
    if (!o->graph.contracted) return plain_order(o);
    Order free = search_once(o);
    VEC_EACH(node, &o->graph.nodes) o->heeds_async |= node->ops.items[0]->at.eager;
    if (!o->heeds_async) return free;
    start_sequence(o, free.lags);
    for (int i = 0; i < o->count; i++) append(o, free.sequence[i]);
    Order steered = follows_async(o) ? free : search_orders(o);
    if (steered.cost == INFINITY) steered = plain_order(o);
    VEC_EACH(node, &o->graph.nodes)
        if (node->ops.items[0]->at.eager && same_order(o, &steered, &free))
            diag_aside(o->s->kernel->cx, node->ops.items[0]->loc,
                       "this 'async' changes nothing: the product starts as early without it");
    return steered;
}

// Where the next product is issued before the finish, it takes the accumulator while that is still in flight.
static void bypass_finishes(const Orderer *o, const Order *order) {
    for (int i = 0, *seen = new_list(o, NULL); i < o->count; i++) {
        int at = order->sequence[i];
        const Node *node = node_at(o, at);
        seen[at] = true;
        if (node->continued < 0 || !seen[node->continued] ||
            order->lags[at] != order->lags[node->continued] + 1)
            continue;
        const Op *finish = node->ops.items[0];
        o->graph.loop->regions[0]->last->operands.items[result(finish, 0)->uses.items[0].operand] =
            operand(finish, 0);
    }
}

static void apply(const Orderer *o, Region *region, const Order *order) {
    bool lags = false;
    for (int node = 0; node < o->count; node++) lags |= order->lags[node];
    if (lags) bypass_finishes(o, order);
    if (lags) o->graph.loop->at.unrolled = order->unrolled;
    for (int i = 0, place = 0; i < o->count; i++) {
        VEC_EACH(op, &node_at(o, order->sequence[i])->ops) {
            if (!lags) op_move_before(*op, region->last);
            (*op)->at.place = lags ? ++place : 0;
            (*op)->at.lag = order->lags[order->sequence[i]];
        }
    }
}

static void order_region(Scheduler *s, Region *region) {
    Orderer o = {
        .s = s, .graph = build_graph(s, region), .budget = register_budget(s, warps_at(region->last))};
    EACH_OP_DEEP(op, region)
        if (op->code == OP_COPY && op->at.engine != ENGINE_TMA)
            o.budget = register_budget(s, warps_at(op)) - (COPYING_REGISTERS - PRODUCER_REGISTERS) / 2;
    Op *loop = o.graph.loop;
    o.count = o.graph.nodes.count;
    o.sequence = new_list(&o, NULL);
    o.position = new_list(&o, NULL);
    o.live = new_list(&o, NULL);
    o.ends = NEW_ARRAY(scratch(s), double, PLAYED_TRIPS *o.count);
    o.may_cross = o.may_lag = loop && may_pipeline(loop) && s->placement->overlap == OVERLAP_TRIPS;
    o.may_unroll = loop && is_constant(*loop_again(loop), true) && !is_constant(operand(loop, 0), ENDLESS);
    // A loop with masks gets two bodies already, and ptxas serializes products that are in flight where those
    // join.
    EACH_OP(op, region)
        if (is_mask(op) && element_is_float(result(op, 0)->type.element)) o.may_cross = o.may_unroll = false;
    Order order = choose_order(&o);
    apply(&o, region, &order);
}

static void remark_on_obstacles(Scheduler *s, const Op *issue) {
    const Op *loop = loop_around(issue);
    const char *why = !loop || enclosing(issue, OP_ASYNC) ? NULL
                      : parent_op(issue) != loop
                          ? "it stands under a condition; a loop over only the trips that multiply would"
                      : contains(loop, OP_ASYNC)
                          ? "the loop starts a task, which has one place in the program"
                          : NULL;
    if (why) diag_remark(s->kernel->cx, issue->loc, "this product does not overlap the next trip: %s", why);
}

void order_products(Scheduler *s, Op *grid) {
    EACH_OP_DEEP(op, grid->regions[0])
        if (op->code == OP_MULTIPLY && op->at.eager)
            diag_aside(s->kernel->cx, op->loc,
                       "this 'async' changes nothing: a product in tensor memory starts once its operands "
                       "are there");
    Ops issues = ops_with(s->kernel, grid->regions[0], OP_ISSUE);
    Map seen = {0};
    ir_find_uses(s->kernel, grid->regions[0]);
    VEC_EACH(it, &issues) {
        const Op *issue = *it;
        const char *why =
            !issue->at.asynchronous                 ? "its matrix unit does not work in the background"
            : grid->at.schedule != SCHEDULE_SPATIAL ? "products overlap only under the spatial schedule"
            : settle(&s->placement->overlap, OVERLAP_TRIPS) == OVERLAP_NONE ? "the placement has no overlap"
                                                                            : NULL;
        if (why && issue->at.eager)
            diag_aside(s->kernel->cx, issue->loc, "this 'async' changes nothing: %s", why);
        if (why || !set_add(s, &seen, issue->parent)) continue;
        remark_on_obstacles(s, issue);
        order_region(s, issue->parent);
    }
}
