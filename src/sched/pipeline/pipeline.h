// What the passes that order a loop's ops share. expand.c explains places and lags.
#ifndef HEDDLE_SCHED_PIPELINE_H
#define HEDDLE_SCHED_PIPELINE_H

#include "heddle/costs.h"
#include "heddle/sched.h"

// ---- expand.c

bool has_places(const Op *loop);
void keep_program_order(const Op *loop); // numbers the ops' places in program order
// Whether a loop's trips may overlap. Its first trip is copied, so it may hold no inner loop and no task.
bool may_pipeline(const Op *loop);

// ---- peel.c

bool is_mask(const Op *op); // a `mask`, or a choice between a tile and a fill

// ---- graph.c: the dependences of a region that has asynchronous products

typedef enum {
    NODE_SCALAR,  // scalar ops and others that cost almost nothing, such as a ring's wait
    NODE_VECTOR,  // a run of work on tiles
    NODE_PRODUCT, // one `issue`
    NODE_FINISH,
    NODE_RELEASE,
} NodeKind;

typedef struct Edge {
    int node;
    int distance; // in trips: 0 or 1
} Edge;

typedef VEC(Edge) Edges;

typedef struct Node {
    NodeKind kind;
    Ops ops; // in program order
    Edges inputs;
    Edges acquires; // the nodes that take the producer's slots which this one commits
    double cycles;  // how long it occupies the role's warps
    double busy;    // how long it occupies the matrix unit
    double latency; // until its result is ready, after both
    int partner;    // of a finish, its product; of a ring's release, its wait; or -1
    int continued;  // of a finish whose result only the next trip's product adds to: that product; or -1
} Node;

// A tile in registers that passes between nodes.
typedef struct LiveRange {
    int registers;
    int definer;
    Edges users;
    bool in_flight; // a product reads or writes it in the background
} LiveRange;

typedef struct Graph {
    Op *loop;        // or NULL for a region that runs once
    VEC(Node) nodes; // by their first ops
    VEC(LiveRange) ranges;
    int fixed_registers; // of the tiles from outside
    int condition;       // the node that says whether the loop goes on, or -1
    bool contracted;     // false if there are too many products, and then each op is a node
} Graph;

Graph build_graph(Scheduler *s, Region *region);

#endif
