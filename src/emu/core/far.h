// What a clock knows of other clusters. After a barrier over the grid, thousands of clocks know the same of
// hundreds of clusters, and hand it on at every synchronization. So that knowledge is a tree that never
// changes, and clocks share its nodes: joining two trees costs only where they differ.
#ifndef HEDDLE_EMU_FAR_H
#define HEDDLE_EMU_FAR_H

#include "heddle/support.h"

// Leads from a cluster's index in the grid to a time for each of its agents. NULL knows nothing. Whoever
// holds one owns a reference.
typedef struct FarTree FarTree;
// The nodes of a launch's trees, and the joins that were made lately.
typedef struct Forest Forest;

Forest *far_new_forest(Arena *arena, uint64_t clusters, int cluster_agents);
void far_join(Forest *forest, FarTree **into, FarTree *from);
void far_learn(Forest *forest, FarTree **into, uint64_t cluster, const uint32_t *times);
void far_clear(Forest *forest, FarTree **tree);
const uint32_t *far_times(const Forest *forest, const FarTree *tree, uint64_t cluster); // or NULL

#endif
