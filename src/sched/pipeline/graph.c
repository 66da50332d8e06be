// The dependence graph of a region with asynchronous products. It starts with one node for each op.
//
// Some ops are *anchors*, and stay nodes of their own: products, their finishes, the ops that make their
// register operands, and releases. Other ops that follow the same anchors and lead to the same ones are
// contracted into one node, since no order gains from separating them. Attention keeps about a dozen nodes.
#include "pipeline.h"

enum { MAX_ANCHORS = 63 };

static const uint64_t after_vector_work = (uint64_t)1 << MAX_ANCHORS;

typedef struct Signature {
    uint64_t follows, follows_earlier, leads; // sets of anchors; `follows_earlier` is of the last trip
} Signature;

typedef struct Vertex {
    Op *op;
    Edges inputs; // other vertices
    uint64_t anchor;
    Signature signature;
    int node;
} Vertex;

// The ops that use one channel or written tensor, or that must keep their order for another reason.
typedef struct Resource {
    VEC(int) users;
    const Op *channel;
} Resource;

typedef struct Grapher {
    Scheduler *s;
    Region *region;
    Graph graph;
    VEC(Vertex) vertices;
    Map numbers; // from an op of the region to its vertex
    Map written;
    Map by_object;
    VEC(Resource *) resources;
} Grapher;

static int vertex_of(const Grapher *g, const Op *op) {
    return number_of_op(&g->numbers, op);
}

static void add_edge(const Grapher *g, Edges *edges, Edge edge) {
    for (int i = (int)max_of(edges->count - MAX_ANCHORS, 0); i < edges->count; i++)
        if (edges->items[i].node == edge.node && edges->items[i].distance == edge.distance) return;
    VEC_PUSH(scratch(g->s), edges, edge);
}

static void depend(Grapher *g, int vertex, int on, int distance) {
    if (vertex != on && (!distance || g->graph.loop))
        add_edge(g, &g->vertices.items[vertex].inputs, (Edge){on, distance});
}

// The vertex that makes a value, and how many trips before; or -1 for one from outside, or from longer ago.
static Edge source_of(const Grapher *g, const Value *value) {
    bool carried = g->graph.loop && value->region == g->region && value->index;
    if (carried) value = *loop_next(g->graph.loop, value->index - 1);
    return (Edge){value->op && value->op->parent == g->region ? vertex_of(g, value->op) : -1, carried};
}

static bool is_product(const Op *op) {
    return op->code == OP_ISSUE && op->at.asynchronous;
}

// A product's finish directly follows it.
static int finish_of(const Grapher *g, int vertex) {
    return vertex + is_product(g->vertices.items[vertex].op);
}

// ---- Edges

static void use_resource(Grapher *g, int vertex, const void *object, const Op *channel) {
    Resource *resource = map_get_pointer(&g->by_object, object);
    if (!resource) {
        resource = NEW(scratch(g->s), Resource);
        resource->channel = channel;
        map_put_pointer(scratch(g->s), &g->by_object, object, resource);
        VEC_PUSH(scratch(g->s), &g->resources, resource);
    }
    if (!resource->users.count || resource->users.items[resource->users.count - 1] != vertex)
        VEC_PUSH(scratch(g->s), &resource->users, vertex);
}

static void note_op(Grapher *g, int vertex, const Op *op) {
    VEC_EACH(value, &op->operands) {
        Edge source = source_of(g, *value);
        if (source.node >= 0) depend(g, vertex, source.node, source.distance);
        if ((*value)->type.kind == TYPE_VIEW)
            use_resource(g, vertex, viewed_channel(*value), viewed_channel(*value));
    }
    if (is_channel_op(op)) use_resource(g, vertex, channel_of(op), channel_of(op));
    if (is_access(op) && set_has(&g->written, access_owner(op)))
        use_resource(g, vertex, access_owner(op), NULL);
    if (op->code != OP_YIELD && (op_is(op, WRITES | KEPT) || op->code == OP_ASYNC))
        use_resource(g, vertex, g, NULL);
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP(inner, op->regions[r]) note_op(g, vertex, inner);
}

static bool only_reads(const Grapher *g, const Resource *resource, int vertex) {
    Opcode code = g->vertices.items[vertex].op->code;
    return resource->channel && (code == OP_GET || code == OP_ISSUE);
}

// Keeps a resource's users in order, except among readers of a channel. Returns how many are channel ops.
static int order_users(Grapher *g, const Resource *resource) {
    int moves = 0;
    for (int i = 0, last = -1; i < resource->users.count; i++) {
        int vertex = resource->users.items[i];
        if (last >= 0) depend(g, vertex, resource->users.items[last], 0);
        if (only_reads(g, resource, vertex)) continue;
        for (int j = last + 1; j < i; j++) depend(g, vertex, finish_of(g, resource->users.items[j]), 0);
        const Op *op = g->vertices.items[vertex].op;
        moves += is_channel_op(op) || (op_effects(op) & SYNCS);
        last = i;
    }
    return moves;
}

// With a second slot, a trip may use a channel before the previous trip has released it.
static void order_resource(Grapher *g, const Resource *resource) {
    int moves = order_users(g, resource), last = resource->users.items[resource->users.count - 1];
    const Op *end = g->vertices.items[last].op;
    bool is_ring =
        resource->channel && resource->channel->at.slots > 1 && moves == 4 && end->code == OP_RELEASE;
    if (!is_ring && moves + !resource->channel) depend(g, resource->users.items[0], last, 1);
}

// An op that holds products or loops of its own starts with none in flight.
static void order_around_regions(Grapher *g) {
    for (int i = 0, last = -1; i < g->vertices.count; i++) {
        const Op *op = g->vertices.items[i].op;
        if (last >= 0 && is_product(op)) depend(g, i, last, 0);
        if (op->code != OP_FOR && !contains(op, OP_FOR) && !contains(op, OP_ISSUE)) continue;
        for (int j = last + 1; j < i; j++)
            if (g->vertices.items[j].op->code == OP_FINISH) depend(g, i, j, 0);
        if (last >= 0) depend(g, i, last, 0);
        last = i;
    }
}

static bool can_add_in_flight(const Op *issue, const Op *earlier) {
    return is_product(issue) && issue->at.unit == earlier->at.unit &&
           layout_equal(result(issue, 0)->layout, result(earlier, 0)->layout);
}

// The product that alone takes this value, as its accumulator; or NULL.
static Op *continuation(const Grapher *g, const Value *value, const Op *earlier) {
    if (value->uses.count != 1) return NULL;
    Use use = value->uses.items[0];
    return use.op->parent == g->region && use.operand == 2 && can_add_in_flight(use.op, earlier) ? use.op
                                                                                                 : NULL;
}

// The next trip's product that continues this accumulator, or -1. The finished product must not read an A
// operand that this trip computed in registers.
static int next_continuation(const Grapher *g, const Op *finish) {
    const Value *accumulator = result(finish, 0), *a = operand(finish->previous, 0);
    if (!g->graph.loop || accumulator->uses.count != 1 || accumulator->uses.items[0].op != g->region->last)
        return -1;
    if (is_tile(a) && defined_inside(a, g->graph.loop)) return -1;
    const Op *next = continuation(g, loop_argument(g->graph.loop, accumulator->uses.items[0].operand - 1),
                                  finish->previous);
    return next ? vertex_of(g, next) : -1;
}

// The unit keeps the order of products with one accumulator, so the second need not wait for the first.
static void chain_products(const Grapher *g) {
    EACH_OP(op, g->region) {
        Op *next = is_product(op) ? continuation(g, result(op->next, 0), op) : NULL;
        if (next) next->operands.items[2] = result(op, 0);
    }
}

// ---- Contracting

static bool works_on_tiles(const Op *op) {
    if (op->code == OP_COPY) return !viewed_channel(view_of(op))->at.ahead;
    if (op->code == OP_IF && !op->results.count && !(op_effects(op) & ~(unsigned)(READS | SHARED)) &&
        contains(op, OP_COPY))
        return works_on_tiles(op->regions[0]->last->previous);
    if (op->code == OP_PUT || op->regions[0] || op_is(op, WRITES)) return true;
    return op->results.count && is_tile(result(op, 0)) && op->code != OP_BROADCAST && op->code != OP_IOTA;
}

static void find_anchors(Grapher *g) {
    int count = 0;
    Map operands = {0};
    EACH_OP(op, g->region)
        if (is_product(op) && is_tile(operand(op, 0)) && operand(op, 0)->op)
            set_add(g->s, &operands, operand(op, 0)->op);
    VEC_EACH(v, &g->vertices) {
        bool is_anchor = is_product(v->op) || v->op->code == OP_FINISH || v->op->code == OP_RELEASE ||
                         set_has(&operands, v->op);
        if (is_anchor && count++ < MAX_ANCHORS) v->anchor = (uint64_t)1 << (count - 1);
    }
    g->graph.contracted = count <= MAX_ANCHORS;
}

// Along every edge within a trip, what a vertex follows only grows and what it leads to only shrinks. So
// contracting makes no cycle.
static void find_signatures(Grapher *g) {
    Vertex *vertices = g->vertices.items;
    VEC_EACH(v, &g->vertices) {
        v->signature.follows = v->anchor | (works_on_tiles(v->op) ? after_vector_work : 0);
        VEC_EACH(edge, &v->inputs)
            if (!edge->distance) v->signature.follows |= vertices[edge->node].signature.follows;
    }
    VEC_EACH(v, &g->vertices) {
        VEC_EACH(edge, &v->inputs) {
            const Vertex *input = &vertices[edge->node];
            v->signature.follows_earlier |= edge->distance ? input->anchor : input->signature.follows_earlier;
        }
    }
    for (int i = g->vertices.count; i--;) {
        vertices[i].signature.leads |= vertices[i].anchor;
        VEC_EACH(edge, &vertices[i].inputs)
            if (!edge->distance) vertices[edge->node].signature.leads |= vertices[i].signature.leads;
    }
}

// A tile that depends only on indices and scalars is cheapest to compute in place, so it joins its user's
// node.
static void sink_index_tiles(Grapher *g) {
    Map derived = {0};
    VEC_EACH(v, &g->vertices) {
        const Op *op = v->op;
        bool is_derived = !v->anchor && !op_effects(op) && !op->regions[0] && is_tile(result(op, 0));
        VEC_EACH(value, &op->operands)
            is_derived &= !is_tile(*value) || set_has(&derived, *value) || region_of(*value) != g->region;
        if (is_derived) set_add(g->s, &derived, result(op, 0));
    }
    for (int i = g->vertices.count; i--;) {
        const Value *tile =
            g->vertices.items[i].op->results.count ? result(g->vertices.items[i].op, 0) : NULL;
        const Op *user = set_has(&derived, tile) && tile->uses.count == 1
                             ? ancestor_in(g->region, tile->uses.items[0].op)
                             : NULL;
        const Vertex *host = user && user != g->region->last ? &g->vertices.items[vertex_of(g, user)] : NULL;
        if (host && !host->anchor) g->vertices.items[i].signature = host->signature;
    }
}

static NodeKind kind_of(const Op *op) {
    if (is_product(op)) return NODE_PRODUCT;
    if (op->code == OP_FINISH) return NODE_FINISH;
    return op->code == OP_RELEASE ? NODE_RELEASE : works_on_tiles(op) ? NODE_VECTOR : NODE_SCALAR;
}

static void contract(Grapher *g) {
    Map by_signature = {0};
    VEC_EACH(v, &g->vertices) {
        const Vertex *twin =
            g->graph.contracted ? map_get(&by_signature, &v->signature, sizeof v->signature) : NULL;
        v->node = twin ? twin->node : g->graph.nodes.count;
        if (!twin) {
            map_put(scratch(g->s), &by_signature, &v->signature, sizeof v->signature, v);
            VEC_PUSH(scratch(g->s), &g->graph.nodes, (Node){.partner = -1, .continued = -1});
        }
        Node *node = &g->graph.nodes.items[v->node];
        node->kind = (NodeKind)max_of(node->kind, kind_of(v->op));
        VEC_PUSH(scratch(g->s), &node->ops, v->op);
    }
}

static int node_of(const Grapher *g, int vertex) {
    return vertex < 0 ? -1 : g->vertices.items[vertex].node;
}

static void connect_nodes(Grapher *g) {
    VEC_EACH(v, &g->vertices) {
        Node *node = &g->graph.nodes.items[v->node];
        int vertex = (int)(v - g->vertices.items);
        if (node->kind == NODE_FINISH) {
            node->partner = node_of(g, vertex - 1);
            node->continued = node_of(g, next_continuation(g, v->op));
        }
        VEC_EACH(edge, &v->inputs)
            if (node_of(g, edge->node) != v->node)
                add_edge(g, &node->inputs, (Edge){node_of(g, edge->node), edge->distance});
        bool commits = v->op->code == OP_COMMIT;
        if ((!commits && node->kind != NODE_RELEASE) || !channel_of(v->op)->at.ahead) continue;
        const Resource *ring = map_get_pointer(&g->by_object, channel_of(v->op));
        int opener = -1;
        VEC_EACH(user, &ring->users)
            if (*user < vertex && g->vertices.items[*user].op->code == (commits ? OP_ACQUIRE : OP_WAIT))
                opener = node_of(g, *user);
        if (!commits) node->partner = opener;
        if (commits && opener >= 0) add_edge(g, &node->acquires, (Edge){opener, 0});
    }
}

// ---- Costs

static void add_costs(const Grapher *g, Cost *cost, const Op *op) {
    bool by_producer = op->code == OP_COPY && viewed_channel(view_of(op))->at.ahead;
    if (!by_producer) cost_add(cost, op_cost(g->s->target, op));
    if (op->code == OP_IF || op->code == OP_FOR)
        EACH_OP(inner, op->regions[0]) add_costs(g, cost, inner);
}

static void cost_nodes(const Grapher *g) {
    VEC_EACH(node, &g->graph.nodes) {
        Cost cost = {0};
        VEC_EACH(op, &node->ops) add_costs(g, &cost, *op);
        node->latency = cost.latency;
        node->busy = node->kind == NODE_PRODUCT ? product_cycles(cost) : 0;
        node->cycles =
            node->kind == NODE_PRODUCT ? cost.stall : run_cycles(cost, warps_at(node->ops.items[0]));
    }
}

static void note_use(Grapher *g, Map *ranges, const Value *value, int user, bool in_flight) {
    if (!is_tile(value)) return;
    while (defined_by(value, OP_BROADCAST) && is_tile(operand(value->op, 0))) value = operand(value->op, 0);
    Edge source = source_of(g, value);
    int registers = tile_registers(g->s->target, value);
    if (source.node < 0) {
        if (!defined_inside(value, g->region->owner) && set_add(g->s, ranges, value))
            g->graph.fixed_registers += registers;
        return;
    }
    if (source.distance) value = *loop_next(g->graph.loop, value->index - 1);
    if (defined_by(value, OP_FINISH)) { // The registers are taken when the product starts.
        value = operand(value->op, 0);
        source.node--;
    }
    const int *known = map_get_pointer(ranges, value);
    int index = known ? *known : g->graph.ranges.count;
    if (!registers || (node_of(g, source.node) == user && !source.distance)) return;
    if (!known) {
        map_put_pointer(scratch(g->s), ranges, value, arena_copy(scratch(g->s), &index, sizeof index));
        VEC_PUSH(scratch(g->s), &g->graph.ranges, (LiveRange){registers, .definer = node_of(g, source.node)});
    }
    g->graph.ranges.items[index].in_flight |= in_flight || is_product(value->op);
    add_edge(g, &g->graph.ranges.items[index].users, (Edge){user, source.distance});
}

static void note_uses(Grapher *g, Map *ranges, const Op *op, int vertex) {
    for (int i = 0; i < op->operands.count; i++) {
        bool read_late = is_product(op) && op->parent == g->region && i < 2;
        if (op->code != OP_FINISH)
            note_use(g, ranges, operand(op, i), node_of(g, vertex + read_late), read_late);
    }
    for (int r = 0; r < op_table[op->code].regions; r++)
        EACH_OP(inner, op->regions[r]) note_uses(g, ranges, inner, vertex);
}

Graph build_graph(Scheduler *s, Region *region) {
    Grapher g = {
        .s = s, .region = region, .written = tensors_written(scratch(s), enclosing(region->last, OP_GRID))};
    g.graph.loop = is_sequential_loop(region->owner) ? region->owner : NULL;
    chain_products(&g);
    EACH_OP(op, region) {
        if (op == region->last) break;
        map_put_pointer(scratch(s), &g.numbers, op, arena_copy(scratch(s), &g.vertices.count, sizeof(int)));
        VEC_PUSH(scratch(s), &g.vertices, (Vertex){.op = op});
    }
    for (int i = 0; i < g.vertices.count; i++) note_op(&g, i, g.vertices.items[i].op);
    VEC_EACH(resource, &g.resources) order_resource(&g, *resource);
    order_around_regions(&g);
    find_anchors(&g);
    find_signatures(&g);
    sink_index_tiles(&g);
    contract(&g);
    connect_nodes(&g);
    cost_nodes(&g);
    Map ranges = {0};
    for (int i = 0; i < g.vertices.count; i++) note_uses(&g, &ranges, g.vertices.items[i].op, i);
    g.graph.condition = g.graph.loop ? node_of(&g, source_of(&g, *loop_again(g.graph.loop)).node) : -1;
    return g.graph;
}
