// See far.h. A node's height is not stored: leaves are at 0, and every root at the forest's.
#include "far.h"

#include <string.h>

enum { FAN_SHIFT = 3, FAN = 1 << FAN_SHIFT, REMEMBERED_SHIFT = 12 };

struct FarTree {
    uint64_t serial; // unlike its address, never used again
    int references;
    FarTree *next_free;
    FarTree *children[]; // a leaf has times here instead
};

typedef struct Join {
    uint64_t older, newer;
    FarTree *result;
    int height;
} Join;

struct Forest {
    Arena *arena;
    int height, agents;
    uint64_t serials;
    FarTree *free_leaves, *free_branches;
    Join *joins; // [1 << REMEMBERED_SHIFT], once there has been one
};

Forest *far_new_forest(Arena *arena, uint64_t clusters, int cluster_agents) {
    Forest *forest = NEW(arena, Forest);
    *forest = (Forest){.arena = arena, .agents = cluster_agents};
    for (uint64_t last = clusters - 1; last; last >>= FAN_SHIFT) forest->height++;
    return forest;
}

static uint32_t *times_of(const FarTree *leaf) {
    return (uint32_t *)leaf->children;
}

static int child_for(uint64_t cluster, int height) {
    return (int)(cluster >> FAN_SHIFT * (height - 1) & (FAN - 1));
}

// The caller fills it.
static FarTree *new_node(Forest *forest, int height) {
    FarTree **spare = height ? &forest->free_branches : &forest->free_leaves;
    size_t bytes = height ? FAN * sizeof(FarTree *) : (size_t)forest->agents * sizeof(uint32_t);
    FarTree *node = *spare ? *spare : arena_alloc(forest->arena, sizeof(FarTree) + bytes);
    *spare = node->next_free;
    *node = (FarTree){.serial = ++forest->serials, .references = 1};
    return node;
}

static FarTree *keep(FarTree *node) {
    if (node) node->references++;
    return node;
}

static void drop(Forest *forest, FarTree *node, int height) {
    if (!node || --node->references) return;
    for (int i = 0; height && i < FAN; i++) drop(forest, node->children[i], height - 1);
    FarTree **spare = height ? &forest->free_branches : &forest->free_leaves;
    node->next_free = *spare;
    *spare = node;
}

// ---- Joins. Each gives one of its operands if that knows it all, and the older if both do, so that trees
// which know the same become one.

static FarTree *joined(Forest *forest, FarTree *a, FarTree *b, int height);

static FarTree *joined_leaves(Forest *forest, FarTree *older, FarTree *newer) {
    const uint32_t *a = times_of(older), *b = times_of(newer);
    int agents = forest->agents, older_leads = 0, newer_leads = 0;
    for (int i = 0; i < agents; i++) older_leads |= a[i] > b[i], newer_leads |= b[i] > a[i];
    if (!older_leads || !newer_leads) return keep(newer_leads ? newer : older);
    FarTree *leaf = new_node(forest, 0);
    for (int i = 0; i < agents; i++) times_of(leaf)[i] = a[i] > b[i] ? a[i] : b[i];
    return leaf;
}

static FarTree *joined_branches(Forest *forest, FarTree *older, FarTree *newer, int height) {
    FarTree *branch = new_node(forest, height);
    for (int i = 0; i < FAN; i++)
        branch->children[i] = joined(forest, older->children[i], newer->children[i], height - 1);
    size_t bytes = FAN * sizeof(FarTree *);
    FarTree *same = !memcmp((void *)branch->children, (void *)older->children, bytes)   ? older
                    : !memcmp((void *)branch->children, (void *)newer->children, bytes) ? newer
                                                                                        : NULL;
    if (!same) return branch;
    drop(forest, branch, height);
    return keep(same);
}

static FarTree *joined(Forest *forest, FarTree *a, FarTree *b, int height) {
    if (!a || !b || a == b) return keep(a ? a : b);
    FarTree *older = a->serial < b->serial ? a : b, *newer = older == a ? b : a;
    if (!forest->joins) forest->joins = NEW_ARRAY(forest->arena, Join, 1 << REMEMBERED_SHIFT);
    uint64_t hash = (older->serial * 0x9E3779B97F4A7C15 + newer->serial) * 0xBF58476D1CE4E5B9;
    Join *join = &forest->joins[hash >> (64 - REMEMBERED_SHIFT)];
    if (join->older != older->serial || join->newer != newer->serial) {
        FarTree *result =
            height ? joined_branches(forest, older, newer, height) : joined_leaves(forest, older, newer);
        drop(forest, join->result, join->height);
        *join = (Join){older->serial, newer->serial, result, height};
    }
    return keep(join->result);
}

void far_join(Forest *forest, FarTree **into, FarTree *from) {
    if (!from || from == *into) return;
    FarTree *result = joined(forest, *into, from, forest->height);
    drop(forest, *into, forest->height);
    *into = result;
}

void far_learn(Forest *forest, FarTree **into, uint64_t cluster, const uint32_t *times) {
    FarTree *tree = new_node(forest, 0);
    memcpy(times_of(tree), times, (size_t)forest->agents * sizeof *times);
    for (int height = 1; height <= forest->height; height++) {
        FarTree *branch = new_node(forest, height);
        for (int i = 0; i < FAN; i++) branch->children[i] = i == child_for(cluster, height) ? tree : NULL;
        tree = branch;
    }
    far_join(forest, into, tree);
    far_clear(forest, &tree);
}

void far_clear(Forest *forest, FarTree **tree) {
    if (*tree) drop(forest, *tree, forest->height);
    *tree = NULL;
}

const uint32_t *far_times(const Forest *forest, const FarTree *tree, uint64_t cluster) {
    for (int height = forest->height; tree && height; height--)
        tree = tree->children[child_for(cluster, height)];
    return tree ? times_of(tree) : NULL;
}
